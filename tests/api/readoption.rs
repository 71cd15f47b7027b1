//! A machine whose board was replaced goes back to the Agent that it had.

use serde_json::json;

use crate::lab::{Agent, Run, SERVICE, Site, eventually_says};

/// The first imaginary host as it once was: with another board, and one of its present NICs.
fn enrol_with_old_board(site: &Site) -> Agent {
    let (config, id) = (site.config("lab"), "00000000-0000-4000-8000-000000000001");
    let text = |field: &str| config[field].as_str().unwrap();
    let identity = json!({"boardSerial": "OLD", "macAddresses": ["02:00:00:00:00:01"]});
    let identity: String = identity.to_string().bytes().map(|byte| format!("{byte:02x}")).collect();
    site.curl(&format!(
        "{SERVICE}/api/assisted-install/v2/infra-envs/{}/hosts",
        text("infra_env_id")
    ))
    .args(["-H", &format!("X-Secret-Key: {}", text("token"))])
    .args(["-H", &format!("X-Muster-Host-Key: {}", "key".repeat(16))])
    .args(["-H", &format!("X-Muster-Identity: {identity}")])
    .args(["--json", &json!({"host_id": id}).to_string()])
    .succeed();
    Agent { id: id.into() }
}

#[test]
fn a_changed_machine_is_offered_its_old_agent_and_gets_it_without_its_approval() {
    let site = Site::start();
    site.tiny_lab();
    let old = enrol_with_old_board(&site);
    site.patch(&old.object(), json!({"approved": true, "role": "worker", "hostname": "rack4-07"}));
    let first_boot = site.simulate("first", &site.config("lab"), "--hosts 1");
    let new = site.await_agent();
    assert_eq!(site.get(&new.object())["spec"]["approved"], false);
    let await_answer =
        |wanted: &str| site.await_condition(&new.object(), "ReadoptionOffered", wanted);
    await_answer(&format!("shares MAC 02:00:00:00:00:01 with the Agent {}", old.id));

    for (name, why) in [("nobody", "there is no such Agent"), (&new.id, "heard in the last minute")]
    {
        site.patch(&new.object(), json!({"readopt": name}));
        await_answer(&format!("False ReadoptionRefused: The machine cannot take {name} back"));
        await_answer(why);
    }
    site.patch(&new.object(), json!({"readopt": null}));
    await_answer("True");

    site.await_condition(&old.object(), "Connected", "False");
    site.patch(&new.object(), json!({"readopt": old.id}));
    let status = site.await_status(&old, |status| status["inventoryIsCurrent"] == true);
    assert_eq!(site.await_agent(), old);
    site.await_waiting(&old, "re-adopted");
    eventually_says("Readopted", || site.events());

    // Its facts lead to another id, so only the record's own facts can bring it back at the next boot.
    drop(first_boot);
    let _second_boot = site.simulate("second", &site.config("lab"), "--hosts 1");
    site.await_status(&old, |now| {
        now["enrolment"]["keyHash"] != status["enrolment"]["keyHash"]
            && now["inventoryIsCurrent"] == true
    });
    assert_eq!((site.await_agent(), site.status(&old).get("install")), (old.clone(), None));
    site.patch(&old.object(), json!({"approved": false}));
    site.await_waiting(&old, "the host is not approved");
    site.patch(&old.object(), json!({"approved": true}));
    assert_eq!(site.await_stage(&old, "Done")["install"]["hostname"], "rack4-07");
}
