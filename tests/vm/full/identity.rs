//! Which record a machine gets when its firmware's facts are useless, shared or changed.

use serde_json::json;

use crate::lab::{Agent, Firmware, Machine, Run, Site, eventually};

const PLACEHOLDERS: &str = "-uuid ffffffff-ffff-ffff-ffff-ffffffffffff \
    -smbios type=1,serial=0123456789 -smbios type=2,serial=None";

fn machine(site: &Site, number: u8, smbios: &str) -> Machine {
    Machine::new(site, number, Firmware::Bios).with_cd(&site.download_iso("lab")).with(smbios)
}

fn await_second(site: &Site, first: &Agent) -> Agent {
    site.await_agents(2).into_iter().find(|agent| agent != first).unwrap()
}

#[test]
fn two_machines_with_one_uuid_get_two_records_and_one_approval() {
    const UUID: &str = "4c4c4544-0058-4b10-8034-b7c04f513933";
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let vm = machine(&site, 1, &format!("-uuid {UUID}")).power_on();
    let first = site.await_agent();
    assert_eq!(first.id, UUID);
    site.patch(&first.object(), json!({"approved": true}));
    let holder = site.status(&first)["enrolment"].take();

    let _second_vm = machine(&site, 2, &format!("-uuid {UUID}")).power_on();
    let second = await_second(&site, &first);
    assert_eq!(site.get(&second.object())["spec"]["approved"], false);
    assert_eq!(site.status(&first)["enrolment"], holder);
    site.await_condition(&second.object(), "IdentityCollision", &first.id);
    site.await_condition(&first.object(), "IdentityCollision", &second.id);

    // A mistaken request does not come true later, when the first machine is switched off.
    site.patch(&second.object(), json!({"readopt": first.id}));
    site.await_condition(&second.object(), "ReadoptionOffered", "heard in the last minute");
    drop(vm);
    site.await_condition(&first.object(), "Connected", "False");
    site.patch(&second.object(), json!({"role": "worker"}));
    site.await_condition(&second.object(), "ReadoptionOffered", "False ReadoptionRefused");
    assert_eq!(site.status(&first)["enrolment"], holder);
}

/// With placeholders for all else the id comes from the lowest MAC address, and that NIC is the one to be disabled.
#[test]
fn a_machine_with_placeholders_keeps_its_id_and_is_offered_it_back_after_losing_a_nic() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let without_nic = machine(&site, 1, PLACEHOLDERS);
    let whole = without_nic.clone().with("-device e1000,romfile=,mac=00:1b:21:00:00:01");
    let vm = whole.power_on();
    let agent = site.await_agent();
    let identity = site.status(&agent)["enrolment"]["identity"].take();
    let macs = ["00:1b:21:00:00:01".to_owned(), whole.mac()];
    assert_eq!(
        identity,
        json!({"systemUUID": "", "systemSerial": "", "boardSerial": "", "macAddresses": macs})
    );
    site.patch(&agent.object(), json!({"approved": true, "hostname": "rack4-07"}));
    let has_new_key = || {
        let old_key = site.status(&agent)["enrolment"]["keyHash"].take();
        move |status: &serde_json::Value| {
            status["enrolment"]["keyHash"] != old_key && status["inventoryIsCurrent"] == true
        }
    };
    drop(vm);

    let (has_rebooted, vm) = (has_new_key(), whole.power_on());
    assert_eq!(site.await_status(&agent, has_rebooted)["approval"].get("suspended"), None);
    assert_eq!(site.await_agent(), agent);
    drop(vm);

    let (is_back, _vm) = (has_new_key(), without_nic.power_on());
    let changed = await_second(&site, &agent);
    assert_eq!(site.get(&changed.object())["spec"]["approved"], false);
    let offer = site.await_condition(&changed.object(), "ReadoptionOffered", "True");
    assert!(offer.contains(&whole.mac()) && offer.contains(&agent.id), "{offer}");
    site.await_condition(&agent.object(), "Connected", "False");
    site.patch(&changed.object(), json!({"readopt": agent.id}));
    site.await_status(&agent, is_back);
    site.await_waiting(&agent, "suspended");
    assert_eq!(site.get(&agent.object())["spec"]["hostname"], "rack4-07");
    eventually(|| {
        site.kubectl(&format!("get {}", changed.object())).attempt().err().ok_or("it stays".into())
    });
}
