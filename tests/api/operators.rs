//! Operators' tokens on the embedded store, and what the service tells those who run it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{approval, populated};
use crate::lab::{Daemon, Run, SERVICE, Site, eventually_says};

/// The holder of a token of `muster token create`.
pub(super) struct Operator<'a> {
    site: &'a Site,
    kubeconfig: PathBuf,
}

impl<'a> Operator<'a> {
    pub(super) fn new(site: &'a Site, arguments: &str) -> Self {
        let kubeconfig = site.path(arguments.split(' ').next().unwrap());
        std::fs::write(&kubeconfig, site.muster(&format!("token create {arguments}")).succeed())
            .unwrap();
        Self { site, kubeconfig }
    }

    pub(super) fn runs(&self, mut command: Command) -> Command {
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    pub(super) fn kubectl(&self, arguments: &str) -> Command {
        self.runs(self.site.kubectl(arguments))
    }

    pub(super) fn token(&self) -> String {
        self.kubectl("config view --raw -o jsonpath={.users[0].user.token}").succeed()
    }
}

#[test]
fn a_read_only_token_changes_nothing_and_sees_no_secret_and_no_iso_url() {
    let (_hosts, site) = populated(&[], 1);
    let (agent, reader) = (site.await_agent(), Operator::new(&site, "reader --read-only"));
    assert!(reader.kubectl("get agents").succeed().contains(&agent.id));
    for command in [
        "get secrets",
        "get secret lab-muster-enrolment",
        "get secrets -A",
        "delete agents --all",
        "label infraenv lab a=b",
        "create namespace x",
    ] {
        assert!(
            reader.kubectl(command).fail().contains("the token reader is read-only"),
            "{command}"
        );
    }
    for command in ["infraenv config lab", "backup -", "token create more"] {
        assert!(reader.runs(site.muster(command)).fail().contains("read-only"), "{command}");
    }

    let key = site.media_key("lab");
    let watch = Daemon::start(
        &mut reader.kubectl("get infraenvs --watch -o yaml"),
        &site.path("watch.log"),
    );
    let forms = ["get infraenvs -A -o json", "get infraenv lab -o wide", "describe infraenv lab"];
    let mut shown = forms.map(|form| reader.kubectl(form).succeed()).to_vec();
    eventually_says("discovery.iso", || watch.log());
    site.kubectl("label infraenv lab changed=now").succeed();
    shown.push(eventually_says("changed: now", || watch.log()));
    for text in shown {
        assert!(
            text.contains("hidden-from-a-read-only-operator/discovery.iso") && !text.contains(&key),
            "{text}"
        );
    }
    assert!(reader.runs(site.muster("status")).succeed().ends_with("connected"));
}

#[test]
fn a_confined_token_works_in_its_namespace_alone_until_it_is_revoked() {
    let (_hosts, site) = populated(&[], 1);
    let (agent, team) = (site.await_agent(), Operator::new(&site, "team -n lab"));
    team.kubectl(&format!(
        "patch {} --type merge -p {}",
        agent.object(),
        json!({"spec": approval()})
    ))
    .succeed();
    site.await_stage(&agent, "Done");
    assert!(team.kubectl("describe agents").succeed().contains("InstallStarted"));
    for command in [
        "get agents -A",
        "get secrets -n muster-system",
        "get namespaces",
        "delete namespace lab",
        "get agentserviceconfigs",
        "patch infraenv lab --subresource status --type merge -p {}",
    ] {
        assert!(
            team.kubectl(command).fail().contains("confined to the namespace lab"),
            "{command}"
        );
    }
    assert!(
        site.muster("token create sly -n muster-system").fail().contains("would confine nothing")
    );
    assert!(site.muster("token create team").fail().contains("there is a token named team"));
    assert_eq!(
        site.muster("token list").succeed(),
        "NAME    ACCESS       NAMESPACE   ROLE    EXPIRES\n\
         admin   read-write   (all)       admin   never\n\
         team    read-write   lab         admin   never"
    );
    assert!(!site.kubectl("get secrets -A -o json").succeed().contains(&team.token()));

    let mut curl = site.curl(&format!("{SERVICE}/api/v1/namespaces/lab/events?watch=true"));
    let mut watch = Daemon::start(
        curl.args(["--no-buffer", "--oauth2-bearer", &team.token()]),
        &site.path("watch.log"),
    );
    eventually_says("Installed", || watch.log());
    site.muster("token revoke team").succeed();
    assert!(team.kubectl("get agents").fail().contains("You must be logged in"));
    assert!(watch.await_end());
    assert!(site.muster("token revoke admin").fail().contains("restart the service"));
}

#[test]
fn metrics_and_json_logs_are_read_by_other_programs() {
    let (_hosts, mut site) = populated(&["--log-format", "json"], 3);
    let agents = site.await_agents(3);
    site.patch(&agents[0].object(), approval());
    site.await_stage(&agents[0], "Done");
    let parse = "import sys; from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse
for family in parse(sys.stdin.read()):
    for sample in family.samples: print(sample.name, *sample.labels.values(), int(sample.value))";
    let samples = || {
        Command::new("/usr/bin/python3")
            .args(["-c", parse])
            .attempt_with((site.api("/metrics").succeed() + "\n").as_bytes())
            .unwrap()
    };
    for sample in [
        "muster_hosts installed 1",
        "muster_hosts known-unbound 2",
        "muster_leader 1",
        "muster_events_total Enrolled 3",
        "muster_http_requests_total /api/assisted-install/v2/infra-envs/{infra_env_id}/hosts 201 3",
    ] {
        eventually_says(sample, samples);
    }

    assert_eq!(site.curl(&format!("{SERVICE}/healthz")).succeed(), "ok");
    let service = site.stop_replica(0);
    let lines: Vec<Value> =
        service.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().all(|line| line["timestamp"].is_string() && line["level"] == "INFO"),
        "{lines:?}"
    );
    assert_eq!(lines.last().unwrap()["message"], "stopping");
}

#[test]
fn status_names_the_step_that_fails() {
    let mut site = Site::start_with(&["--advertise", "https://10.0.2.2:9"]);
    assert!(
        site.muster("status")
            .fail()
            .contains("error: address: hosts dial https://10.0.2.2:9, which does not answer")
    );
    assert!(site.muster("status --kubeconfig /nonexistent").fail().contains("error: kubeconfig: "));
    site.kill_service();
    let said = site.muster("status").fail();
    let lines: Vec<_> = said.lines().skip(1).collect();
    assert!(matches!(lines[..], [_, error] if error.starts_with("error: api: ")), "{said}");
}

#[test]
fn a_copy_of_an_infra_envs_secret_in_another_namespace_gets_neither_its_hosts_nor_its_url() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let (config, url, secret) =
        (site.config("lab"), site.iso_url("lab"), site.get("secret/lab-muster-enrolment"));
    site.kubectl("config set-context --current --namespace=default").succeed();
    site.infra_env("lab", json!({}));
    site.iso_url("lab");
    site.kubectl("patch secret lab-muster-enrolment -p")
        .arg(json!({"data": secret["data"]}).to_string())
        .succeed();
    site.patch("infraenv/lab", json!({"agentLabels": {"edited": "now"}}));
    let copy = site.config("lab");
    assert!(copy["token"] == config["token"] && copy["infra_env_id"] != config["infra_env_id"]);
    assert_ne!(site.iso_url("lab"), url);
}

#[test]
fn a_saved_token_is_private_and_works_by_any_name_of_the_service() {
    let site = Site::start();
    let script = "umask 022; muster token create me --server https://127.0.0.9:8443 >me
        export KUBECONFIG=me; kubectl get agents >&2; muster host list >&2; stat -c %a me";
    assert_eq!(site.shell(script).succeed(), "600");
}
