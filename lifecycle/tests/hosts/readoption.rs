//! A machine whose facts changed is offered its old record, and gets it only on request and without its approval.

use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::rest::{Stage, step};
use muster_lifecycle::{Event, Record, judge_readoption, resemblance};

use crate::world::Holds::Nothing;
use crate::world::World;

fn enrolment(uuid: &str, macs: &[&str]) -> Enrolment {
    let mac_addresses = macs.iter().map(|mac| mac.to_string()).collect();
    let identity = Identity { system_uuid: uuid.into(), mac_addresses, ..Identity::default() };
    Enrolment { identity, steps: vec![step::INSTALL.to_owned()].into(), ..Enrolment::default() }
}

fn enrolled(macs: &[&str]) -> World {
    let mut world = World::new(&[Nothing]);
    world.send(Event::Enrolled {
        enrolment: enrolment("", macs),
        collides_with: None,
        is_twin: false,
    });
    world.report();
    world
}

fn judge(new: &Record, old: &Record) -> Result<Event, &'static str> {
    judge_readoption("new", (new, true), (old, false))
}

#[test]
fn the_record_with_the_most_shared_facts_is_offered_and_empty_facts_are_not_shared() {
    let records = [
        ("clone".to_owned(), enrolment("u", &["x"])),
        ("before".to_owned(), enrolment("u", &["a", "b"])),
        ("stranger".to_owned(), enrolment("", &["y"])),
    ];
    let found = resemblance(&enrolment("u", &["b"]), &records).unwrap();
    assert_eq!((&*found.agent, found.shared_facts.join(", ")), ("before", "UUID u, MAC b".into()));
    assert_eq!(resemblance(&enrolment("", &["z"]), &records), None);
    let elsewhere = Enrolment { infra_env: "other".into(), ..enrolment("u", &["b"]) };
    assert_eq!(resemblance(&elsewhere, &records), None);
}

#[test]
fn a_readopted_record_writes_nothing_until_it_is_approved_again() {
    let (mut old, new) = (enrolled(&["a", "b"]), enrolled(&["b"]));
    old.approve("");
    old.send(judge(&new.host.record, &old.host.record).unwrap());
    assert_eq!(old.host.record.enrolment, new.host.record.enrolment);
    old.boot();
    old.assert_waits("re-adopted");
    old.approve_again();
    assert_eq!(old.run(), ["A"]);
}

#[test]
fn readoption_stops_the_old_records_install() {
    let (mut old, new) = (enrolled(&["a", "b"]), enrolled(&["b"]));
    old.approve("");
    assert!(old.start());
    old.send(judge(&new.host.record, &old.host.record).unwrap());
    old.boot();
    assert_eq!((old.run(), old.stage()), (vec![], Stage::Failed));
}

#[test]
fn readoption_is_refused_where_it_could_join_two_machines_or_lose_an_install() {
    let (old, mut new) = (enrolled(&["a", "b"]).host.record, enrolled(&["b"]));
    let record = new.host.record.clone();
    let mut twinned = record.clone();
    twinned.has_twin = true;
    new.approve("");
    new.run();
    for (judged, why) in [
        (judge_readoption("new", (&record, true), (&old, true)), "heard in the last minute"),
        (judge_readoption("new", (&record, false), (&old, false)), "not connected"),
        (judge(&enrolled(&["c"]).host.record, &old), "shares no identity fact"),
        (judge(&record, &Record::default()), "shares no identity fact"),
        (judge(&twinned, &old), "all of this one's facts"),
        (judge(&new.host.record, &old), "has an install"),
    ] {
        assert!(judged.as_ref().is_err_and(|refusal| refusal.contains(why)), "{why}: {judged:?}");
    }
}
