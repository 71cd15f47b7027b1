//! Upstream's agent against Muster, played by curl.

use serde_json::{Value, json};

use super::{Rest, lab_path, text};
use crate::api::{approval, populated};
use crate::lab::{Agent, Run, Site};

pub(super) fn with_token(site: &Site) -> Rest<'_> {
    Rest { site, header: format!("X-Secret-Key: {}", text(&site.config("lab")["token"])) }
}

fn inventory(mac: &str) -> Value {
    let disk = json!({"id": "/dev/sda", "path": "/dev/sda", "installation_eligibility": {"eligible": true, "not_eligible_reasons": null}});
    let nic = json!({"name": "eth0", "mac_address": mac, "ipv6_addresses": null});
    let output = json!({"hostname": "stock", "disks": [disk], "interfaces": [nic], "gpus": null});
    json!({"step_type": "inventory", "step_id": "inventory", "output": output.to_string()})
}

#[test]
fn the_stock_agent_reports_its_hardware_and_gets_nothing_else() {
    let (_hosts, site) = populated(&[], 1);
    let (ours, rest, hosts) =
        (site.await_agent(), with_token(&site), format!("{}/hosts", lab_path(&site)));
    let agent = Agent { id: "00000000-0000-4000-8000-000000000001".into() };
    let (register, host) = (format!("POST {hosts}"), format!("{hosts}/{}", agent.id));
    let (poll, reply) =
        (format!("GET {host}/instructions?timestamp=1"), format!("POST {host}/instructions"));
    rest.is_refused(401, &poll, Value::Null, "enrol again");

    for _boot in 0..2 {
        let answer = rest.expect(
            201,
            &register,
            json!({"host_id": agent.id, "discovery_agent_version": "stock/agent:1"}),
        );
        let runner: Value =
            serde_json::from_str(text(&answer["next_step_runner_command"]["args"][0])).unwrap();
        assert_eq!([&runner["host_id"], &runner["agent_version"]], [&agent.id, "stock/agent:1"]);
        assert_eq!(
            rest.expect(200, &poll, Value::Null)["instructions"][0]["args"],
            json!([agent.id])
        );
        rest.expect(204, &reply, inventory("02:00:00:00:00:01"));
    }
    site.await_agents(2);
    site.await_condition(&agent.object(), "Validated", "cannot write Muster's images");
    Rest::as_admin(&site).is_refused(
        409,
        &format!("POST {host}/actions/install"),
        Value::Null,
        "this agent is not Muster's",
    );
    site.patch(&agent.object(), approval());
    site.await_waiting(&agent, "cannot write Muster's images");
    assert_eq!(rest.expect(200, &poll, Value::Null)["instructions"].as_array().unwrap().len(), 1);

    rest.is_refused(409, &reply, inventory("02:00:00:00:00:02"), "other MAC addresses");
    rest.is_refused(401, &format!("PUT {host}/muster/log"), json!("log"), "host key");
    rest.is_refused(503, &register, json!({"host_id": ours.id}), "belongs to another agent");
    rest.is_refused(
        401,
        &format!("POST {hosts}/{}/instructions", ours.id),
        inventory(""),
        "host key",
    );
    let expired = json!({"name": "old", "expires": "2001-01-01T00:00:00Z"});
    site.patch("infraenv/lab", json!({"enrolmentTokens": [{"name": "default"}, expired]}));
    let header = format!("X-Secret-Key: {}", text(&site.config("lab --token old")["token"]));
    Rest { site: &site, header }.is_refused(401, &poll, Value::Null, "enrol again");
    site.muster("infraenv token revoke lab default").succeed();
    rest.is_refused(401, &poll, Value::Null, "enrol again");
}
