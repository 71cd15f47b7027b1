//! Roles, tokens that expire, the audit log, and the hosts as other programs read them.

use std::process::Command;

use serde_json::{Value, json};

use super::operators::Operator;
use super::{approval, populate, populated};
use crate::lab::{Run, SERVICE, Site, eventually, eventually_says};

fn machine(name: &str, address: &str) -> Value {
    let spec = json!({"online": false, "bmc": {"address": address, "credentialsName": "bmc"}});
    json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name}, "spec": spec})
}

/// Each command of kubectl's, and the least role that may run it: 0 is the viewer.
const RIGHTS: [(&str, usize); 16] = [
    ("get agents,bmh,nodepools,infraenvs,installprofiles,events", 0),
    ("label agents --all --overwrite rack=4", 1),
    (r#"patch bmh w0 --type merge -p {"spec":{"online":true}} --dry-run=server"#, 1),
    ("scale nodepool web --replicas 2 --dry-run=server", 1),
    ("delete bmh w0 --dry-run=server", 1),
    (
        r#"patch bmh w0 --type merge -p {"spec":{"bmc":{"address":"redfish://127.0.0.2:9"}}} --dry-run=server"#,
        2,
    ),
    (
        r#"patch bmh w0 --type merge -p {"spec":{"bmc":{"disableCertificateVerification":true}}} --dry-run=server"#,
        2,
    ),
    ("create -f thief.json --dry-run=server", 2),
    (
        r#"patch nodepool web --type merge -p {"spec":{"preJoinCommands":["id"]}} --dry-run=server"#,
        2,
    ),
    (
        r#"patch nodepool web --type merge -p {"spec":{"postJoinCommands":["id"]}} --dry-run=server"#,
        2,
    ),
    (
        r#"patch installprofile tiny --type merge -p {"spec":{"userDataRef":{"name":"bmc"}}} --dry-run=server"#,
        2,
    ),
    ("label infraenv lab a=b --dry-run=server", 2),
    ("get secret bmc", 2),
    ("get secrets", 2),
    ("create secret generic mine --dry-run=server", 2),
    (r#"patch bmh w0 --subresource status --type merge -p {"status":{}} --dry-run=server"#, 3),
];

/// `kubectl` runs as the role with that name.
fn check_rights(site: &Site, may_write_status: bool, kubectl: impl Fn(&str, &str) -> Command) {
    site.kubectl("create secret generic bmc --from-literal=password=hunter2").succeed();
    site.apply(&machine("w0", "redfish://127.0.0.1:9"));
    let spec = json!({"clusterName": "none", "installProfileRef": {"name": "tiny"}});
    site.apply(&json!({"apiVersion": "muster.internal/v1", "kind": "NodePool", "metadata": {"name": "web"}, "spec": spec}));
    std::fs::write(site.path("thief.json"), machine("w1", "ipmi://127.0.0.2").to_string()).unwrap();
    site.await_agent();
    for (rank, role) in ["viewer", "operator", "admin"].into_iter().enumerate() {
        for (command, least) in RIGHTS {
            let is_allowed = rank >= least || (rank == 2 && may_write_status);
            // A cluster takes a moment to load a policy.
            eventually(|| match kubectl(role, command).current_dir(site.path("")).attempt() {
                Ok(_) if is_allowed => Ok(()),
                Err(why)
                    if !is_allowed
                        && ["orbidden", "the token a-"].iter().any(|it| why.contains(it)) =>
                {
                    Ok(())
                }
                outcome => Err(format!("{role}: {command}: {outcome:?}")),
            });
        }
    }
}

#[test]
fn each_role_has_its_rights_and_no_more() {
    let (_hosts, site) = populated(&[], 1);
    let tokens = ["viewer", "operator", "admin"]
        .map(|role| (role, Operator::new(&site, &format!("a-{role} --role {role}"))));
    let of = |role: &str| &tokens.iter().find(|(it, _)| *it == role).unwrap().1;
    check_rights(&site, true, |role, command| of(role).kubectl(command));

    let operator = of("operator");
    let key = site.media_key("lab");
    assert!(!operator.kubectl("get infraenvs -o json").succeed().contains(&key));
    let rest = |path: &str| {
        let mut curl = site.curl(&format!("{SERVICE}/api/assisted-install/v2/infra-envs{path}"));
        curl.args(["--oauth2-bearer", &operator.token()]).attempt()
    };
    let all = rest("").unwrap();
    let id = serde_json::from_str::<Value>(&all).unwrap()[0]["id"].as_str().unwrap().to_owned();
    assert!(!all.contains(&key));
    assert!(rest(&format!("/{id}/downloads/image-url")).unwrap_err().contains("403"));
    for command in ["backup -", "token create more", "infraenv config lab"] {
        assert!(operator.runs(site.muster(command)).fail().contains("ask an admin"), "{command}");
    }
}

#[test]
fn a_clusters_roles_match() {
    let mut site = Site::bare_cluster();
    site.install("manifest", 1);
    site.start_service();
    site.enter_namespace();
    let _hosts = populate(&site, "--hosts 1");
    for role in ["viewer", "operator", "admin"] {
        site.kubectl(&format!(
            "create rolebinding {role} --clusterrole muster-{role} --user {role}"
        ))
        .succeed();
    }
    check_rights(&site, false, |role, command| site.kubectl(&format!("{command} --as {role}")));

    let agent = site.await_agent();
    site.patch(&agent.object(), approval());
    site.await_stage(&agent, "Done");
    let [install] = &audit(&site, "")[..] else { panic!("{:?}", audit(&site, "")) };
    assert_eq!(
        (&install["action"], &install["client"]),
        (&json!("install"), &json!("kubectl-patch"))
    );
}

#[test]
fn a_token_expires_and_its_watch_ends() {
    let site = Site::start();
    let guest = Operator::new(&site, "guest --role viewer --expires 5s");
    guest.kubectl("get agents --watch").succeed();
    assert!(guest.runs(site.muster("host list")).fail().contains("the token guest expired at"));
    assert!(
        site.muster("token create late --expires 2020-01-01T00:00Z").fail().contains("has passed")
    );
}

fn audit(site: &Site, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&site.muster(format!("audit -o json {arguments}").trim()).succeed())
        .unwrap()
}

#[test]
fn the_audit_log_says_who_erased_a_host_that_is_gone() {
    let (hosts, mut site) = populated(&[], 1);
    let (agent, alice) = (site.await_agent(), Operator::new(&site, "alice --role operator -n lab"));
    let muster = |command: &str| alice.runs(site.muster(command)).succeed();
    muster(&format!("host approve {} --disk /dev/sda --hostname w0 --yes --wait", agent.id));
    let serial = site.status(&agent)["install"]["disk"]["identity"]["serial"].take();
    site.kubectl("create secret generic bmc --from-literal=password=hunter2 --save-config")
        .succeed();
    site.kubectl("create namespace other").succeed();
    drop(hosts);
    let _again = site.simulate("again", &site.config("lab"), "--hosts 1 --first 1");
    let spare = site.await_agents(2).into_iter().find(|it| it.id != agent.id).unwrap();
    site.await_waiting(&spare, "approved");
    muster(&format!("host retire {} --disk /dev/sda --yes --wait", spare.id));
    assert!(muster("audit w0 install").contains(&format!("the disk {}", serial.as_str().unwrap())));
    assert!(!muster("audit").contains("namespace/other"));
    assert!(alice.runs(site.muster("audit -n other")).fail().contains("confined"));

    let told = |site: &Site| {
        let records = audit(site, &format!("--user alice --since 1h {}", spare.id));
        let words = records.iter().map(|it| {
            format!("{} {} {}", it["action"], it["address"], it["receipt"]["method"].is_string())
        });
        Vec::from_iter(words).join(", ")
    };
    let story = told(&site);
    assert!(story.starts_with(r#""change" "127.0.0.1" false, "#), "{story}");
    assert!(story.contains(r#""erase" null false, "erased" null true"#), "{story}");
    let all = json!(audit(&site, "")).to_string();
    assert!(
        all.contains("data.password") && !all.contains("hunter2") && !all.contains("aHVudGVyMg")
    );
    for command in [
        "delete auditrecords --all",
        r#"patch auditrecord NAME --type merge -p {"spec":{"user":"bob"}}"#,
        r#"patch auditrecord NAME --type merge -p {"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"a","uid":"a"}]}}"#,
    ] {
        let name = site.kubectl("get auditrecords -o jsonpath={.items[0].metadata.name}").succeed();
        assert!(
            site.kubectl(&command.replace("NAME", &name)).fail().contains("no token can change")
        );
    }

    let token = alice.token();
    site.kubectl("delete agents --all").succeed();
    site.muster("backup").arg(site.path("backup")).succeed();
    site.kill_service();
    std::fs::remove_dir_all(site.path("data")).unwrap();
    site.start_service();
    let said = site.muster("restore").arg(site.path("backup")).succeed();
    assert!(said.contains("These tokens work again: alice."), "{said}");
    eventually(|| site.muster("status").attempt());
    assert_eq!(told(&site), story);
    site.kubectl(&format!("-n lab get agents --token {token}")).succeed();
}

#[test]
fn the_hosts_list_imports_again_and_ansible_reads_it() {
    let (_hosts, site) = populated(&[], 2);
    let [first, second] = site.await_agents(2).try_into().unwrap();
    let list = "hostname,mac,bmc,username,password\nw0,02:00:00:00:00:00,,,\n";
    let import = |flags: &str, list: &str| {
        std::fs::write(site.path("rack.csv"), list).unwrap();
        site.muster(&format!("import --infraenv lab {flags}")).arg(site.path("rack.csv")).succeed()
    };
    import("--yes --wait 0", list);
    eventually_says("w0", || site.muster("host list").succeed());
    // As a machine could report them.
    let vendor = json!({"serialNumber": "=1+1", "productName": "{{ 6 * 7 }}"});
    let patch = json!({"status": {"inventory": {"systemVendor": vendor}}}).to_string();
    let other = [first, second]
        .into_iter()
        .find(|it| site.get(&it.object())["spec"]["hostname"] != "w0")
        .unwrap();
    site.kubectl(&format!("patch {} --subresource status --type merge -p", other.object()))
        .arg(patch)
        .succeed();

    let csv = site.muster("host list -o csv").succeed();
    assert!(
        csv.contains(",'=1+1,") && csv.contains("\nw0,02:00:00:00:00:00,,SIM00000000,"),
        "{csv}"
    );
    assert!(import("--dry-run", &csv).contains("muster.internal/serial: =1+1"));

    std::fs::write(site.path("hosts.yaml"), site.muster("host list -o ansible").succeed()).unwrap();
    let ansible = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C.UTF-8").env("ANSIBLE_HOME", site.path("ansible"));
        command.arg("-i").arg(site.path("hosts.yaml")).args(arguments).succeed()
    };
    let inventory: Value =
        serde_json::from_str(&ansible("ansible-inventory", &["--list"])).unwrap();
    assert_eq!(inventory["infraenv_lab"]["hosts"].as_array().unwrap().len(), 2);
    assert!(
        inventory["_meta"]["hostvars"]["w0"]["muster_disk_serials"][0].to_string().contains("SIM")
    );
    assert!(
        ansible("ansible", &["all", "-m", "debug", "-a", "msg={{muster_model}}"])
            .contains("{{ 6 * 7 }}")
    );
}
