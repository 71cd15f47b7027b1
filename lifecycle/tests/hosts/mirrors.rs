//! The second disk of a mirror is under the same rules as the first.

use muster_assisted_api::record::MirrorSupport;
use muster_assisted_api::rest::{Stage, step};
use muster_lifecycle::RootDeviceHints;
use serde_json::{Value, json};

use crate::desk::{Desk, FLUX};
use crate::world::Holds::{self, Nothing};
use crate::world::data;

fn desk(disks: &[Holds]) -> Desk {
    let mut desk = Desk::new(disks);
    set_support(&mut desk, Some(MirrorSupport::Automatic));
    desk
}

fn set_support(desk: &mut Desk, support: Option<MirrorSupport>) {
    desk.world.profile().image.as_mut().unwrap().system.mirror = support;
    let status = desk.surroundings.profile.as_mut().unwrap().status.as_mut().unwrap();
    status.image.as_mut().unwrap().system.mirror = support;
}

fn pair() -> Value {
    json!({"approved": true, "role": "worker", "installation_disk_id": "A", "mirrorDisk": "B"})
}

fn erased(proposal: &muster_lifecycle::operator::Proposal) -> Vec<&str> {
    proposal.erases.iter().map(|disk| disk.serial.as_str()).collect()
}

#[test]
fn a_pair_is_previewed_written_reinstalled_and_retired_together() {
    let mut desk = desk(&[Nothing, data("old"), data("precious")]);
    assert_eq!(
        erased(&desk.decide(json!({"action": "approve", "disk": "A", "mirrorDisk": "B"}))),
        ["A", "B"]
    );
    assert_eq!(desk.world.run(), ["A", "B"]);

    desk.world.drives.reverse();
    desk.boot();
    assert_eq!(desk.world.run(), [""; 0]);
    assert_eq!(erased(&desk.decide(json!({"action": "reinstall"}))), ["B", "A"]);
    assert_eq!(desk.world.run(), ["A", "B"]);

    desk.boot();
    let half = desk.propose(json!({"action": "retire", "disks": ["A"]})).unwrap_err();
    assert!(half.contains("would keep all of its data"), "{half}");
    desk.decide(json!({"action": "retire", "disks": ["A", "B"]}));
    assert_eq!(desk.world.run(), ["A", "B"]);
}

#[test]
fn a_manifest_covers_a_mirror_only_if_it_is_blank_or_named_by_its_fingerprint() {
    let mut desk = desk(&[Nothing, data("precious")]);
    desk.send(FLUX, &pair());
    desk.world.assert_waits("set spec.mirrorDiskFingerprint");
    desk.send(FLUX, &json!({"mirrorDiskFingerprint": desk.fingerprint(1)}));
    assert_eq!(desk.world.run(), ["A", "B"]);
}

#[test]
fn a_mirror_that_is_added_behind_the_operators_back_is_not_covered() {
    let waiting = || {
        let mut desk = desk(&[Nothing, data("precious")]);
        desk.patch(&json!({"approved": true, "installation_disk_id": "A"}));
        desk
    };
    let mut by_manifest = waiting();
    by_manifest.send(FLUX, &json!({"mirrorDisk": "B"}));
    let mut by_profile = waiting();
    by_profile.world.profile().mirror_hints =
        RootDeviceHints { serial_number: Some("B".into()), ..Default::default() };
    let mut at_the_same_moment = desk(&[Nothing, data("precious")]);
    at_the_same_moment.store(FLUX, &json!({"mirrorDisk": "B"}));
    at_the_same_moment.patch(&json!({"approved": true, "installation_disk_id": "A"}));
    for mut desk in [by_manifest, by_profile, at_the_same_moment] {
        desk.patch(&json!({"role": "worker"}));
        desk.world.assert_waits("is not blank");
        desk.world.approve_again();
        assert_eq!(desk.world.run(), ["A", "B"]);
    }
}

#[test]
fn what_would_end_as_one_disk_or_as_the_wrong_one_is_refused_before_any_write() {
    type Change = fn(&mut Desk);
    let cases: [(Change, &str); 9] = [
        (|desk| set_support(desk, Some(MirrorSupport::Absent)), "cannot assemble a mirror"),
        (|desk| set_support(desk, None), "could not be read"),
        (|desk| set_support(desk, Some(MirrorSupport::ByArgument)), "needs a kernel argument"),
        (|desk| desk.world.boot_agent(&[step::INSTALL]), "too old to write a mirror"),
        (|desk| desk.patch(&json!({"mirrorDisk": "A"})), "its own mirror"),
        (|desk| desk.patch(&json!({"protectedDisks": ["B"]})), "protectedDisks"),
        (|desk| desk.patch(&json!({"keepPartitions": ["data"]})), "can keep no partition"),
        (|desk| desk.world.drives[1].holds = data("new"), "has changed since it was approved"),
        (|desk| desk.world.drives.truncate(1), "is gone"),
    ];
    for (change, cause) in cases {
        let mut desk = desk(&[Nothing, Nothing]);
        desk.patch(&pair());
        change(&mut desk);
        desk.world.report();
        desk.world.assert_waits(cause);
    }
}

#[test]
fn an_install_that_is_cut_short_resumes_on_both_but_not_under_an_agent_that_knows_one() {
    let cut_short = || {
        let mut desk = desk(&[data("old"), data("older")]);
        desk.patch(&pair());
        desk.world.start();
        desk.world.obey(false);
        desk
    };
    let mut resumed = cut_short();
    resumed.boot();
    assert_eq!(resumed.world.run(), ["A", "B"]);

    let mut outdated = cut_short();
    outdated.world.boot_agent(&[step::INSTALL]);
    assert_eq!(outdated.world.run(), [""; 0]);
    assert_eq!(outdated.world.host.record.install().unwrap().stage, Stage::Failed);
    outdated.boot();
    outdated.decide(json!({"action": "retry"}));
    assert_eq!(outdated.world.run(), ["A", "B"]);
}

#[test]
fn a_disk_of_the_pair_can_be_replaced_or_left_out() {
    for (wish, written) in [("C", vec!["A", "C"]), ("none", vec!["A"])] {
        let mut desk = desk(&[Nothing, Nothing, Nothing]);
        desk.patch(&pair());
        desk.world.run();
        desk.world.drives.remove(1);
        desk.boot();
        assert!(
            desk.propose(json!({"action": "reinstall"})).unwrap_err().contains("spec.mirrorDisk")
        );
        desk.decide(json!({"action": "reinstall", "mirrorDisk": wish}));
        assert_eq!(desk.world.run(), written);
    }
}
