//! Whole lives of a host, with manifests from every source, refused requests, silences and crashes. After each step no
//! disk has been written without cover, what is shown agrees with the machine, and every offered action is accepted.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use muster_assisted_api::resources::{Action, Agent};
use muster_lifecycle::operator::{DiskView, Standing};
use muster_lifecycle::{BootTarget, Event, Host, TRANSITIONS};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::desk::{BY_HAND, Desk, MANIFESTS, Source, read};
use crate::world::{Holds, Write, data};

const NAMES: [&str; 4] = ["/dev/sda", "/dev/sdb", "A", "B"];

#[derive(Clone, Debug)]
enum Step {
    /// An edit of the spec about the disk at this place in [`NAMES`].
    Edit(Source, Fields, usize),
    /// Takes one of the offered actions.
    Decide(usize, usize),
    RefusedErase,
    PowerOff,
    /// Time passes, so that a live image that has left is missed.
    Wait,
    /// Boots what the service says, unless the ISO is forced on it.
    Boot {
        is_forced: bool,
    },
    Work(Ending),
    /// The service is killed, and reads the Agent again.
    Crash,
    Format(usize),
    SwapNames,
}

#[derive(Clone, Copy, Debug)]
enum Fields {
    Approve,
    ApproveByFingerprint,
    Withdraw,
    NameDisk,
    Reinstall,
    Erase,
    Retire(bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Success,
    Error,
    PowerCut,
    OnlyRecorded,
}

fn step() -> impl Strategy<Value = Step> {
    use Ending::*;
    use Fields::*;
    let source = prop_oneof![select(&MANIFESTS[..]), select(&BY_HAND[..])];
    let fields = &[
        Approve,
        Approve,
        ApproveByFingerprint,
        Withdraw,
        NameDisk,
        Reinstall,
        Erase,
        Retire(true),
        Retire(false),
    ];
    prop_oneof![
        6 => (source, select(&fields[..]), 0..4_usize).prop_map(|(source, fields, disk)| Step::Edit(source, fields, disk)),
        6 => (0..12_usize, 0..4_usize).prop_map(|(action, disk)| Step::Decide(action, disk)),
        1 => Just(Step::RefusedErase),
        1 => Just(Step::PowerOff),
        1 => Just(Step::Wait),
        5 => proptest::bool::weighted(0.3).prop_map(|is_forced| Step::Boot { is_forced }),
        8 => select(&[Success, Success, Success, Error, PowerCut, OnlyRecorded][..]).prop_map(Step::Work),
        1 => Just(Step::Crash),
        1 => (0..2_usize).prop_map(Step::Format),
        1 => Just(Step::SwapNames),
    ]
}

/// The truth, kept apart from anything that the lifecycle stores.
struct Life {
    desk: Desk,
    runs_iso: bool,
    /// The serial and contents of each disk that an operator had in sight when choosing it.
    seen: HashSet<(String, String)>,
    /// Every fingerprint that a request has named.
    named: HashSet<String>,
    /// The serials of the disks that someone else has written since Muster last did.
    tampered: HashSet<String>,
}

impl Life {
    fn shown(&self, name: &str) -> Option<muster_assisted_api::hardware::Disk> {
        self.desk
            .world
            .host
            .hardware
            .as_ref()?
            .disks
            .iter()
            .find(|disk| disk.has_name(name))
            .cloned()
    }

    fn see(&mut self, name: &str) {
        self.seen
            .extend(self.shown(name).map(|disk| (disk.serial, disk.contents.unwrap().fingerprint)));
    }

    fn edit(&mut self, source: Source, fields: Fields, name: &str) {
        let contents = self.shown(name).unwrap().contents.unwrap();
        let last = self.desk.world.host.record.install().cloned();
        let patch = match fields {
            Fields::Approve => {
                json!({"approved": true, "role": "worker", "installation_disk_id": name, "diskFingerprint": null})
            }
            Fields::ApproveByFingerprint => {
                json!({"approved": true, "role": "worker", "installation_disk_id": name, "diskFingerprint": contents.fingerprint})
            }
            Fields::Withdraw => json!({"approved": false}),
            Fields::NameDisk => json!({"installation_disk_id": name}),
            Fields::Reinstall => json!({
                "installGeneration": last.as_ref().map_or(1, |it| it.generation + 1), "replaceInstallID": last.as_ref().map(|it| &it.id),
            }),
            Fields::Erase => {
                json!({"erase": {"agentUID": "uid", "disks": [name], "installIDs": Vec::from_iter(contents.install_id)}})
            }
            Fields::Retire(is_asked) => json!({"retire": is_asked}),
        };
        self.named.extend(patch["diskFingerprint"].as_str().map(str::to_owned));
        match (BY_HAND.contains(&source), fields, last) {
            (
                true,
                Fields::Approve | Fields::ApproveByFingerprint | Fields::NameDisk | Fields::Erase,
                _,
            ) => self.see(name),
            (true, Fields::Reinstall, Some(last)) => {
                self.see(&last.disk.id);
                self.seen
                    .insert((last.disk.identity.serial, format!("{:?}", Holds::Install(last.id))));
            }
            _ => {}
        }
        self.desk.send(source, &patch);
    }

    /// The ways to ask for `action`, of which one must be accepted. They begin with the disk at `first`.
    fn intents(action: Action, first: usize) -> impl Iterator<Item = Value> {
        let names = NAMES.into_iter().cycle().skip(first).take(NAMES.len());
        names.map(move |name| json!({"action": action, "disk": name, "disks": [name]}))
    }

    fn decide(&mut self, number: usize, disk: usize) {
        let offered = self.desk.summary().actions;
        let Some(action) = offered.get(number % offered.len().max(1)) else { return };
        let intent =
            Self::intents(*action, disk).find(|it| self.desk.propose(it.clone()).is_ok()).unwrap();
        for DiskView { id, serial, install_id, .. } in self.desk.decide(intent).erases {
            self.see(&id);
            self.seen.extend(install_id.map(|id| (serial, format!("{:?}", Holds::Install(id)))));
        }
        let (one, several) =
            (&self.desk.spec["diskFingerprint"], &self.desk.spec["erase"]["fingerprints"]);
        let named = several.as_array().into_iter().flatten().chain([one]);
        self.named.extend(named.filter_map(Value::as_str).map(str::to_owned));
    }

    fn work(&mut self, ending: Ending) {
        let world = &mut self.desk.world;
        world.obey_erase_with(if ending == Ending::Error {
            Err("I/O error".into())
        } else {
            Ok(Default::default())
        });
        world.start();
        if ending == Ending::OnlyRecorded || world.host.record.running_install().is_none() {
            return;
        }
        world.obey(ending == Ending::Success);
        match ending {
            Ending::Error => {
                world.report();
                world.progress(&world.install_id(), muster_assisted_api::rest::Stage::Failed);
            }
            Ending::PowerCut => self.take(&Step::PowerOff, 0),
            _ => self.runs_iso = !world.host.record.has_left(),
        }
    }

    fn take(&mut self, step: &Step, number: usize) {
        match *step {
            Step::Edit(source, fields, disk) => self.edit(source, fields, NAMES[disk]),
            Step::Decide(action, disk) => self.decide(action, disk),
            Step::RefusedErase if self.desk.spec["erase"].is_null() => {
                let before = (self.desk.boot_target(), self.desk.standing());
                self.desk.patch(&json!({"erase": {"agentUID": "wrong", "disks": ["A"]}}));
                assert_eq!(
                    (self.desk.boot_target(), self.desk.standing()),
                    before,
                    "a refused request changed something"
                );
            }
            Step::PowerOff => {
                self.runs_iso = false;
                self.desk.fall_silent();
            }
            Step::Wait if !self.runs_iso => self.desk.fall_silent(),
            Step::Boot { is_forced }
                if is_forced || self.desk.boot_target() == BootTarget::Discovery =>
            {
                self.runs_iso = true;
                self.desk.boot();
            }
            Step::Boot { .. } => {
                self.take(&Step::PowerOff, number);
                if self.desk.boot_target() == BootTarget::Disk && self.has_latest_system() {
                    self.desk.world.send(Event::CalledBack { token_hash: "token".into() });
                }
            }
            Step::Work(ending) if self.runs_iso => self.work(ending),
            Step::Crash => {
                let host = Host::of(&read::<Agent>(json!(self.desk.agent())));
                assert_eq!(host, self.desk.world.host, "the record did not come back as it was");
                self.desk.world.send(Event::Tick);
                assert_eq!(host, self.desk.world.host, "a restart changed the record");
            }
            Step::Format(index) => {
                let drive = &mut self.desk.world.drives[index];
                drive.holds = data(&format!("data {number}"));
                self.tampered.insert(drive.serial.clone());
            }
            Step::SwapNames if !self.runs_iso => self.desk.world.drives.swap(0, 1),
            Step::RefusedErase | Step::Wait | Step::Work(_) | Step::SwapNames => {}
        }
    }

    fn has_latest_system(&self) -> bool {
        let world = &self.desk.world;
        world.host.record.install().is_some_and(|it| {
            world.drives.iter().any(|drive| drive.holds == Holds::Install(it.id.clone()))
        })
    }

    fn check_cover(&mut self, write: &Write) {
        self.tampered.remove(&write.serial);
        if matches!(write.destroyed, Holds::Nothing | Holds::Debris) {
            return;
        }
        let held = format!("{:?}", write.destroyed);
        let is_seen = !self.desk.world.context.requires_fingerprint
            && self.seen.contains(&(write.serial.clone(), held.clone()));
        assert!(is_seen || self.named.contains(&held), "nothing covers {write:?}");
    }

    fn check_what_is_shown(&self) {
        let (summary, world) = (self.desk.summary(), &self.desk.world);
        let is_untouched = self.tampered.is_empty();
        let has_system = world.drives.iter().any(|drive| matches!(drive.holds, Holds::Install(_)));
        let would_write = || {
            let mut next = self.desk.clone();
            next.boot();
            !next.world.run().is_empty()
        };
        let is_as_reported = world.host.hardware == Some(world.hardware());
        let agrees = match summary.standing {
            Standing::Maintenance => world.request.maintenance.is_some(),
            Standing::Installed | Standing::Unhealthy | Standing::Rebooting | Standing::Stuck => {
                self.has_latest_system() || !is_untouched
            }
            Standing::Discovering
            | Standing::Unapproved
            | Standing::Waiting
            | Standing::Installing
            | Standing::Erasing => self.runs_iso,
            Standing::Offline => !(self.runs_iso || is_as_reported && would_write()),
            Standing::Pending | Standing::Recalling => {
                !self.runs_iso && (!is_as_reported || would_write())
            }
            Standing::Interrupted => !self.runs_iso,
            Standing::Erased => {
                world.writes.last().is_some_and(|write| write.install.is_none()) && !would_write()
            }
            Standing::Retiring => !would_write(),
            Standing::Failed => !summary.waits.is_empty(),
        };
        assert!(agrees, "{:?} is false: {:?}", summary.standing, summary.waits);
        assert_eq!(summary.is_connected, self.runs_iso);
        assert!(
            self.desk.boot_target() != BootTarget::Disk || has_system || !is_untouched,
            "it is sent to an empty disk"
        );
        assert!(!summary.actions.is_empty(), "{:?} is a dead end", summary.standing);
        for action in summary.actions {
            let accepted = Self::intents(action, 0).any(|intent| self.desk.propose(intent).is_ok());
            let refusals = || {
                Self::intents(action, 0)
                    .filter_map(|it| self.desk.propose(it).err())
                    .collect::<Vec<_>>()
            };
            assert!(
                accepted,
                "{action:?} is offered to a host that is {:?}, and refused: {:?}",
                summary.standing,
                refusals()
            );
        }
    }
}

#[test]
fn no_life_has_a_write_without_cover_a_false_state_or_a_dead_end() {
    let config = Config {
        cases: 250,
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..Config::default()
    };
    let disk = || prop_oneof![Just(Holds::Nothing), Just(data("old"))];
    let lives = (
        [disk(), disk()],
        any::<bool>(),
        proptest::bool::weighted(0.2),
        prop::collection::vec(step(), 1..50),
    );
    let reached = RefCell::new((BTreeSet::new(), BTreeSet::new(), 0));
    let outcome = TestRunner::new(config).run(&lives, |(disks, is_paired, is_strict, steps)| {
        let mut desk = if is_paired { Desk::new(&disks).paired() } else { Desk::new(&disks) };
        if is_strict {
            desk.require_fingerprints();
        }
        let mut life = Life {
            desk,
            runs_iso: true,
            seen: HashSet::new(),
            named: HashSet::new(),
            tampered: HashSet::new(),
        };
        for (number, step) in steps.iter().enumerate() {
            let before = life.desk.world.writes.len();
            life.take(step, number);
            life.desk.world.writes.clone()[before..]
                .iter()
                .for_each(|write| life.check_cover(write));
            life.check_what_is_shown();
            reached.borrow_mut().1.insert(life.desk.standing().to_string());
        }
        let (transitions, _, losses) = &mut *reached.borrow_mut();
        transitions.extend(life.desk.world.transitions);
        *losses += life
            .desk
            .world
            .writes
            .iter()
            .filter(|it| matches!(it.destroyed, Holds::Data(_) | Holds::Install(_)))
            .count();
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));

    // The rules prove nothing unless the histories reach everything. Only a pool's host joins, in the pools' histories.
    let (transitions, standings, losses) = reached.into_inner();
    for (from, to, _) in
        TRANSITIONS.into_iter().filter(|(from, to, _)| ![*from, *to].contains(&"Joining"))
    {
        assert!(transitions.contains(&(from, to)), "no host went from {from} to {to}");
    }
    // A host reports its hardware in the step in which it boots, and the pools' histories have health and maintenance.
    let elsewhere = [Standing::Discovering, Standing::Unhealthy, Standing::Maintenance];
    for standing in Standing::ALL.iter().filter(|it| !elsewhere.contains(it)) {
        assert!(standings.contains(&standing.to_string()), "no host was {standing}");
    }
    assert!(losses > 100, "only {losses} disks that held something were written");
}
