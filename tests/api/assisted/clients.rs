//! Upstream's clients against Muster.

use std::process::Command;

use serde_json::{Value, json};

use super::{BASE, Rest, lab_path, text};
use crate::api::operators::Operator;
use crate::api::{populate, populated};
use crate::lab::{Run, SERVICE, Site, client_tool, eventually_says, workspace};

fn as_client(site: &Site, program: &str) -> Command {
    let mut client = client_tool(program);
    client.env("HOME", site.path("")).env("SSL_CERT_FILE", site.path("data/ca.crt"));
    client.env("AI_TOKEN", format!("Bearer {}", site.admin_token())).current_dir(site.path(""));
    client
}

#[test]
fn aicli_works_on_the_objects_that_kubectl_sees() {
    let site = Site::start_with(&["--rest-namespace", "lab"]);
    let aicli = |arguments: &str| {
        as_client(&site, "aicli").args(["-U", SERVICE]).args(arguments.split(' ')).succeed()
    };
    std::fs::write(
        site.path("pull.json"),
        r#"{"auths":{"registry.example.test":{"auth":"cHVsbDpzZWNyZXQ="}}}"#,
    )
    .unwrap();

    aicli(
        "create infraenv -P pull_secret=pull.json -P public_key=key.pub -P image_type=minimal-iso lab",
    );
    let key = std::fs::read_to_string(site.path("key.pub")).unwrap();
    assert_eq!(site.get("infraenv/lab")["spec"]["sshAuthorizedKey"], key.trim());
    let config = site.config("lab");
    assert!(aicli("list infraenvs").contains(text(&config["infra_env_id"])));

    let hosts = site.simulate("hosts", &config, "--hosts 2");
    let agents = site.await_agents(2);
    let name = site.status(&agents[1])["inventory"]["hostname"].take();
    let listed = aicli("list hosts");
    assert!(
        agents.iter().all(|agent| listed.contains(&agent.id)) && listed.contains("known-unbound"),
        "{listed}"
    );
    assert!(
        aicli(&format!("info host {}", text(&name))).contains(&format!("id: {}", agents[1].id))
    );

    aicli(&format!("update host -P name=worker-a {}", text(&name)));
    aicli("update host -P role=worker worker-a");
    aicli("update host -P disk=sda worker-a");
    let agent = site.get(&agents[1].object());
    let disk = &agent["status"]["inventory"]["disks"][0]["byID"];
    assert_eq!(
        agent["spec"],
        json!({"approved": false, "hostname": "worker-a", "role": "worker", "installation_disk_id": disk})
    );

    std::fs::create_dir(site.path("downloads")).unwrap();
    aicli("download iso -p downloads lab");
    Command::new("cmp").arg(site.path("downloads/lab.iso")).arg(site.download_iso("lab")).succeed();

    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    site.patch("infraenv/lab", json!({"installProfileRef": {"name": "tiny"}}));
    site.await_condition("infraenv/lab", "ImageCreated", "True");
    aicli("start host worker-a");
    site.await_stage(&agents[1], "Done");
    assert_eq!(site.get(&agents[0].object())["spec"]["approved"], false);

    drop(hosts);
    aicli("delete host -y worker-a");
    assert_eq!(site.await_agent(), agents[0]);
    let stored = [
        site.get("secrets").to_string(),
        site.get("infraenvs").to_string(),
        site.events(),
        site.log(),
    ]
    .concat();
    assert!(
        stored.contains("The pull secret is not stored") && !stored.contains("cHVsbDpzZWNyZXQ")
    );
}

#[test]
fn upstreams_python_client_reads_every_answer_on_a_cluster_and_rbac_decides() {
    let site = Site::on_cluster(1);
    let _hosts = populate(&site, "--hosts 1");
    let agent = site.await_agent();
    let script = workspace().join("tests/api/assisted/client.py");
    as_client(&site, "python").arg(script).arg(SERVICE).arg(site.path("data/ca.crt")).succeed();
    assert_eq!(site.get("agents")["items"], json!([]), "{}", agent.id);

    site.kubectl("create serviceaccount viewer").succeed();
    let viewer = Rest::as_operator(&site, &site.kubectl("create token viewer").succeed());
    let lab = lab_path(&site);
    assert_eq!(viewer.get("/infra-envs"), json!([]));
    viewer.is_refused(403, &format!("GET {lab}"), Value::Null, "RBAC");
    site.kubectl("create role viewer --verb get,list --resource infraenvs").succeed();
    site.kubectl("create rolebinding viewer --role viewer --serviceaccount lab:viewer").succeed();
    eventually_says("\"lab\"", || viewer.get("/infra-envs").to_string());
    viewer.is_refused(403, &format!("DELETE {lab}"), Value::Null, "RBAC");
    viewer.is_refused(403, &format!("GET {lab}/hosts"), Value::Null, "RBAC");
}

#[test]
fn a_mistake_is_refused_in_upstreams_shape_and_changes_nothing() {
    let (_hosts, site) = populated(&["--rest-namespace", "lab"], 1);
    let (rest, agent, lab) = (Rest::as_admin(&site), site.await_agent(), lab_path(&site));
    let host = format!("{lab}/hosts/{}", agent.id);
    let (edit_lab, edit_host) = (format!("PATCH {lab}"), format!("PATCH {host}"));
    let disk = |id: &str| json!({"id": id, "role": "install"});
    let network = json!([{"network_yaml": "[", "mac_interface_map": []}]);
    let before =
        [site.get("infraenv/lab")["spec"].take(), site.get(&agent.object())["spec"].take()];
    for (status, route, body, cause) in [
        (400, "POST /infra-envs", json!({}), "name is required"),
        (409, "POST /infra-envs", json!({"name": "lab"}), "has an InfraEnv named lab"),
        (400, "POST /infra-envs", json!({"name": "Not_A_Name"}), "Not_A_Name"),
        (400, "POST /infra-envs", json!({"name": "x", "cluster_id": "c"}), "cluster_id"),
        (400, "POST /infra-envs", json!({"name": "x", "cpu_architecture": "s390x"}), "only x86_64"),
        (
            400,
            "POST /infra-envs",
            json!({"name": "x", "static_network_config": network}),
            "static network 1",
        ),
        (400, &edit_lab, json!({"ssh_authorized_key": "secret"}), "not a public key"),
        (
            400,
            &edit_lab,
            json!({"kernel_arguments": [{"operation": "append", "value": "a\nb"}]}),
            "kernel argument",
        ),
        (400, &edit_host, json!({"host_name": "Not A Name"}), "lower-case"),
        (400, &edit_host, json!({"host_role": "boss"}), "boss"),
        (
            400,
            &edit_host,
            json!({"disks_selected_config": [disk("/dev/sdz")]}),
            "/dev/sdz names no one disk",
        ),
        (
            400,
            &edit_host,
            json!({"disks_selected_config": [disk("/dev/sda"), disk("/dev/sda")]}),
            "only one disk",
        ),
        (400, "GET /events?cluster_id=c", Value::Null, "cluster_id"),
        (404, "GET /infra-envs/none", Value::Null, "no InfraEnv"),
        (404, &format!("GET {lab}/hosts/none"), Value::Null, "no host"),
        (501, "GET /clusters", Value::Null, "Muster does not have the route GET"),
        (501, &format!("POST {host}/actions/bind"), Value::Null, "openapi.json"),
        (501, &format!("PUT {lab}"), Value::Null, "does not have the route PUT"),
    ] {
        rest.is_refused(status, route, body, cause);
    }
    assert_eq!(rest.get("/infra-envs").as_array().unwrap().len(), 1);
    assert_eq!(
        [site.get("infraenv/lab")["spec"].take(), site.get(&agent.object())["spec"].take()],
        before
    );

    rest.expect(201, &edit_host, json!({"host_role": "worker"}));
    rest.expect(202, &format!("POST {host}/actions/install"), Value::Null);
    site.await_stage(&agent, "Done");
    rest.is_refused(
        409,
        &format!("POST {host}/actions/install"),
        Value::Null,
        "its install is spent",
    );
}

#[test]
fn a_token_has_the_limits_that_it_has_with_kubectl() {
    let (_hosts, site) = populated(&[], 1);
    let (agent, lab) = (site.await_agent(), lab_path(&site));
    let [reader, confined] = ["reader --read-only", "confined --only-namespace default"]
        .map(|arguments| Rest::as_operator(&site, &Operator::new(&site, arguments).token()));

    assert!(Rest::as_admin(&site).get(&lab)["download_url"].is_string());
    let seen =
        json!([reader.get("/infra-envs"), reader.get(&lab), reader.get(&format!("{lab}/hosts"))])
            .to_string();
    assert!(seen.contains(&agent.id) && !seen.contains("/images/"), "{seen}");
    let install = format!("POST {lab}/hosts/{}/actions/install", agent.id);
    for route in [
        &format!("GET {lab}/downloads/image-url"),
        &format!("DELETE {lab}"),
        &install,
        "POST /infra-envs",
    ] {
        reader.is_refused(403, route, Value::Null, "read-only");
    }

    assert_eq!([confined.get("/infra-envs"), confined.get("/events")], [json!([]), json!([])]);
    assert_eq!(
        confined.expect(201, "POST /infra-envs", json!({"name": "mine"}))["namespace"],
        "default"
    );
    assert_eq!(confined.get("/infra-envs").as_array().unwrap().len(), 1);
    Rest::as_operator(&site, "guess").is_refused(
        401,
        "GET /infra-envs",
        Value::Null,
        "bearer token",
    );
}

#[test]
fn the_openapi_document_is_valid_and_lists_only_routes_that_are_served() {
    let site = Site::start();
    let document = site.curl(&format!("{SERVICE}{BASE}/openapi.json")).succeed();
    client_tool("openapi-spec-validator").arg("-").attempt_with(document.as_bytes()).unwrap();
    site.infra_env("lab", json!({}));
    let (document, id): (Value, _) =
        (serde_json::from_str(&document).unwrap(), site.config("lab")["infra_env_id"].take());
    let mut refusals = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let url = format!(
            "{SERVICE}{}",
            path.replace("{infra_env_id}", text(&id)).replace(['{', '}'], "")
        );
        for (method, operation) in methods.as_object().unwrap() {
            let answer = site.curl(&url).args(["-X", &method.to_uppercase()]).attempt();
            let is_refused = answer.as_ref().is_err_and(|answer| answer.contains(r#""code":401"#));
            assert!(
                if operation["security"].is_null() { answer.is_ok() } else { is_refused },
                "{method} {path}: {answer:?}"
            );
            refusals += usize::from(is_refused);
        }
    }
    assert!(refusals > 20);
}
