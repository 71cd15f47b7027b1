//! The real OpenTofu and its Kubernetes provider, on the embedded store.

use std::process::Command;

use serde_json::json;

use super::life::hosts_with_data;
use crate::lab::{Run, Site, workspace};

/// Starts a configuration, and gives what runs `tofu` on it.
fn configure<'a>(site: &'a Site, text: &str) -> impl Fn(&str) -> Command + use<'a> {
    std::fs::write(site.path("main.tf"), text).unwrap();
    let tofu = |arguments: &str| {
        let mut tofu = site.client(Command::new("tofu"), &format!("{arguments} -no-color"));
        tofu.current_dir(site.path("")).env_remove("TF_CLI_CONFIG_FILE");
        tofu.env("KUBE_CONFIG_PATH", site.path("data/kubeconfig"));
        tofu.env("TF_VAR_bmc_password", "hunter2").env("TF_INPUT", "0");
        tofu
    };
    tofu("init").arg("-plugin-dir").arg(workspace().join("target/tools/providers")).succeed();
    tofu
}

fn example() -> String {
    std::fs::read_to_string(workspace().join("docs/examples/main.tf")).unwrap()
}

#[test]
fn opentofu_makes_changes_and_destroys_and_a_second_plan_is_empty() {
    let site = Site::start();
    let tofu = configure(&site, &example());
    assert!(tofu("apply -auto-approve").succeed().contains("3 added"));
    site.iso_url("rack4");
    tofu("plan -detailed-exitcode").succeed();

    let changed = example()
        .replace("192.0.2.1\"", "192.0.2.2\"")
        .replace("= true\n      boot", "= false\n      boot");
    std::fs::write(site.path("main.tf"), changed).unwrap();
    assert!(tofu("apply -auto-approve").succeed().contains("0 added, 2 changed, 0 destroyed"));
    assert_eq!(site.get("infraenv/rack4")["spec"]["additionalNTPSources"], json!(["192.0.2.2"]));
    tofu("plan -detailed-exitcode").succeed();

    site.patch("bmh/rack4-07", json!({"online": true}));
    let refusal = tofu("apply -auto-approve").fail();
    assert!(
        refusal.contains("field manager conflict") && refusal.contains("kubectl-patch"),
        "{refusal}"
    );

    assert!(tofu("destroy -auto-approve").succeed().contains("3 destroyed"));
    assert_eq!(site.get("infraenvs,bmh")["items"], json!([]));
}

#[test]
fn an_approval_from_opentofu_covers_no_data_until_it_names_the_fingerprint() {
    let site = Site::start();
    let (hosts, agents) = hosts_with_data(&site, 1);
    let (agent, example) = (&agents[0], example());
    let text = |more: &str| {
        format!(
            r#"{head}
            import {{
              to = kubernetes_manifest.agent
              id = "apiVersion=agent-install.openshift.io/v1beta1,kind=Agent,namespace=lab,name={id}"
            }}
            resource "kubernetes_manifest" "agent" {{
              manifest = {{
                apiVersion = "agent-install.openshift.io/v1beta1", kind = "Agent"
                metadata = {{ name = "{id}", namespace = "lab" }}
                spec = {{ approved = true, role = "worker", installation_disk_id = "/dev/sda", {more} }}
              }}
              field_manager {{
                name = "any-name"
                force_conflicts = true
              }}
            }}"#,
            head = example.split_once("variable").unwrap().0,
            id = agent.id,
        )
    };
    let tofu = configure(&site, &text(""));
    tofu("apply -auto-approve").succeed();
    site.await_waiting(agent, "set spec.diskFingerprint to v1-0");
    assert!(!hosts.log().contains("writes its disk"));

    std::fs::write(site.path("main.tf"), text(r#"diskFingerprint = "v1-0""#)).unwrap();
    tofu("apply -auto-approve").succeed();
    let given = site.await_stage(agent, "Done")["install"]["authorisation"].take();
    assert_eq!(given["requester"], json!({"user": "admin", "fieldManager": "any-name"}));
    tofu("plan -detailed-exitcode").succeed();
}
