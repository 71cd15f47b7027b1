//! Muster's service, given what the stock agent was recorded to send, and judged by upstream's schema.

use serde_json::{Value, json};

use crate::api::assisted::stock_agent::with_token;
use crate::api::assisted::{BASE, Rest, lab_path, text};
use crate::api::populated;
use crate::lab::{Agent, Run, client_tool, upstream, workspace};

#[test]
fn the_recorded_agent_enrols_and_every_answer_fits_upstreams_schema() {
    let (_hosts, site) = populated(&[], 1);
    let (ours, lab) = (site.await_agent(), lab_path(&site));
    let recorded = std::fs::read_to_string(upstream("day2-install.jsonl")).unwrap();
    let recorded: Vec<Value> =
        recorded.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let their_lab = format!("{BASE}/infra-envs/{}", text(&recorded[0]["response_body"]["id"]));
    let [registered, steps, _] = [2, 3, 4].map(|index| {
        let exchange = &recorded[index];
        let route = format!(
            "{} {}",
            text(&exchange["method"]),
            text(&exchange["path"]).replace(&their_lab, &lab)
        );
        with_token(&site).expect(
            exchange["status"].as_u64().unwrap() as u16,
            &route,
            exchange["request_body"].clone(),
        )
    });
    let stock = Agent { id: text(&registered["id"]).into() };
    let status = site.status(&stock);
    assert_eq!(status["inventory"]["cpu"]["count"], 32);
    let checks = status["validationsInfo"]["hardware"].as_array().unwrap();
    let failed: Vec<_> = checks
        .iter()
        .filter(|check| check["status"] != "success")
        .map(|check| &check["id"])
        .collect();
    assert_eq!(failed, ["compatible-agent"]);

    let (rest, host) = (Rest::as_admin(&site), format!("{lab}/hosts/{}", ours.id));
    let mut answers = vec![
        ("host_registration_response", registered),
        ("steps", steps),
        ("infra-env", rest.expect(201, "POST /infra-envs", recorded[0]["request_body"].clone())),
        ("infra-env-list", rest.get("/infra-envs")),
        ("presigned-url", rest.get(&format!("{lab}/downloads/image-url"))),
        ("host", rest.expect(201, &format!("PATCH {host}"), json!({"host_role": "worker"}))),
        ("host", rest.expect(202, &format!("POST {host}/actions/install"), Value::Null)),
        ("error", rest.expect(501, "GET /clusters", Value::Null)),
        (
            "infra_error",
            Rest::as_operator(&site, "guess").expect(401, "GET /infra-envs", Value::Null),
        ),
    ];
    site.await_stage(&ours, "Done");
    let hosts = rest.get(&format!("{lab}/hosts"));
    for host in hosts.as_array().unwrap() {
        answers.push(("inventory", serde_json::from_str(text(&host["inventory"])).unwrap()));
    }
    answers.extend([("host-list", hosts), ("event-list", rest.get("/events"))]);
    let mut judge = client_tool("python");
    judge.arg(workspace().join("tests/lab/stock/swagger.py")).arg(upstream("swagger.yaml"));
    judge.attempt_with(json!(answers).to_string().as_bytes()).unwrap();
}
