//! Each credential opens what it is for, and nothing else.

use std::process::Command;

use serde_json::{Value, json};

use super::operators::Operator;
use super::{approval, populated};
use crate::lab::{Agent, Run, SERVICE, Site, eventually_says};

/// A host driven by curl, so that a test can stop at any point of the protocol.
pub(super) struct Puppet<'a> {
    site: &'a Site,
    pub(super) agent: Agent,
    key: String,
    url: String,
}

impl<'a> Puppet<'a> {
    pub(super) fn enrol(site: &'a Site, number: u8) -> Self {
        let config = site.config("lab");
        let hosts = format!(
            "{SERVICE}/api/assisted-install/v2/infra-envs/{}/hosts",
            config["infra_env_id"].as_str().unwrap()
        );
        let (id, key) = (
            format!("00000000-0000-4000-8000-0000000000{number:02}"),
            format!("key-{number}-").repeat(8),
        );
        let identity: String = json!({"boardSerial": id})
            .to_string()
            .bytes()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let mut enrol = site.curl(&hosts);
        enrol.args(["-H", &format!("X-Secret-Key: {}", config["token"].as_str().unwrap())]);
        enrol.args([
            "-H",
            &format!("X-Muster-Host-Key: {key}"),
            "-H",
            &format!("X-Muster-Identity: {identity}"),
        ]);
        enrol
            .args([
                "-H",
                "X-Muster-Steps: muster-install",
                "--json",
                &json!({"host_id": id}).to_string(),
            ])
            .succeed();

        let puppet = Self { site, url: format!("{hosts}/{id}"), agent: Agent { id }, key };
        let disk = json!({
            "id": "/dev/sda", "path": "/dev/sda", "serial": "S", "size_bytes": 1 << 30,
            "installation_eligibility": {"eligible": true}, "contents": {"blank": true},
        });
        let inventory =
            json!({"hostname": format!("puppet-{number}"), "disks": [disk]}).to_string();
        puppet
            .call("/instructions")
            .args(["--json", &json!({"step_type": "inventory", "output": inventory}).to_string()])
            .succeed();
        puppet
    }

    pub(super) fn call(&self, path: &str) -> Command {
        let mut curl = self.site.curl(&format!("{}{path}", self.url));
        curl.args(["-H", &format!("X-Muster-Host-Key: {}", self.key)]);
        curl
    }

    pub(super) fn await_install(&self) -> String {
        self.site.await_stage(&self.agent, "Starting installation")["install"]["id"]
            .as_str()
            .unwrap()
            .into()
    }

    pub(super) fn report(&self, install: &str, stage: &str) -> Command {
        let mut curl = self.call("/progress");
        curl.args(["-X", "PUT", "-H", &format!("X-Muster-Install: {install}"), "--json"]);
        curl.arg(json!({"current_stage": stage, "progress_info": "one\n\u{1b}[2Jtwo"}).to_string());
        curl
    }
}

pub(super) fn site_with_user_data(flags: &[&str]) -> Site {
    let site = Site::start_with(flags);
    site.kubectl("create secret generic mine")
        .arg("--from-literal=userData=#!/bin/sh\necho first")
        .succeed();
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({"userDataRef": {"name": "mine"}}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "tiny"}}));
    site
}

#[test]
fn a_wrong_or_foreign_token_is_explained_at_both_ends() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    site.infra_env("other", json!({}));
    let with = |key: &str, value: Value| {
        let mut config = site.config("lab");
        config[key] = value;
        config
    };
    let stranger = Command::new("openssl")
        .args("req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=stranger".split(' '))
        .succeed();
    for (name, config, cause) in [
        ("wrong", with("token", "guess".into()), "the token is wrong"),
        (
            "foreign",
            with("token", site.config("other")["token"].take()),
            "belongs to another InfraEnv",
        ),
        (
            "unknown",
            with("infra_env_id", "nowhere".into()),
            "this ISO's InfraEnv does not exist here",
        ),
        ("impostor", with("ca", stranger.into()), "certificate"),
    ] {
        let mut host = site.simulate(name, &config, "--hosts 1");
        let log = eventually_says(cause, || host.log());
        assert!(
            log.contains("still trying") && !log.contains(config["token"].as_str().unwrap()),
            "{log}"
        );
        host.assert_running();
    }
    assert_eq!(
        eventually_says("EnrolmentRefused", || site.events()).matches("EnrolmentRefused").count(),
        1
    );
    assert_eq!(site.get("agents")["items"], json!([]));
}

#[test]
fn no_route_opens_to_another_kind_of_credential() {
    let site = site_with_user_data(&[]);
    let (host, other) = (Puppet::enrol(&site, 1), Puppet::enrol(&site, 2));
    site.patch(&host.agent.object(), approval());
    let install = host.await_install();
    let bundle: Value =
        serde_json::from_str(&host.call(&format!("/muster/installs/{install}")).succeed()).unwrap();

    let iso_token = site.config("lab")["token"].as_str().unwrap().to_owned();
    let operator = site.admin_token();
    let callback = bundle["callback_token"].as_str().unwrap().to_owned();
    site.infra_env("other", json!({}));
    site.muster("infraenv token create lab old").succeed();
    let token_of = |arguments: &str| site.config(arguments)["token"].as_str().unwrap().to_owned();
    let (foreign, revoked) = (token_of("other"), token_of("lab --token old"));
    site.muster("infraenv token revoke lab old").succeed();
    let media_key = site.media_key("lab");
    let [dismissed, confined] = ["dismissed", "confined --only-namespace default"]
        .map(|arguments| Operator::new(&site, arguments).token());
    site.muster("token revoke dismissed").succeed();
    let credentials = [
        &String::new(),
        &media_key,
        &iso_token,
        &foreign,
        &revoked,
        &operator,
        &dismissed,
        &confined,
        &callback,
        &host.key,
        &other.key,
    ];
    let (hosts, _) = host.url.rsplit_once('/').unwrap();
    let (infra_env, _) = hosts.rsplit_once('/').unwrap();
    let base = format!("{SERVICE}/api/assisted-install/v2");
    let foreign_infra_env =
        format!("{base}/infra-envs/{}", site.config("other")["infra_env_id"].as_str().unwrap());
    let console = format!("{SERVICE}/console/api/namespaces/lab");
    let routes = [
        ("GET", infra_env.to_owned(), &operator),
        ("PATCH", infra_env.to_owned(), &operator),
        ("GET", format!("{infra_env}/downloads/image-url"), &operator),
        ("GET", hosts.to_owned(), &operator),
        ("GET", host.url.clone(), &operator),
        ("PATCH", host.url.clone(), &operator),
        ("DELETE", format!("{hosts}/none"), &operator),
        ("POST", format!("{}/actions/install", host.url), &operator),
        (
            "GET",
            format!("{base}/events?infra_env_id={}", infra_env.rsplit('/').next().unwrap()),
            &operator,
        ),
        ("POST", host.url.rsplit_once('/').unwrap().0.to_owned(), &iso_token),
        ("GET", format!("{}/muster/token", host.url.rsplit_once("/hosts").unwrap().0), &iso_token),
        ("PUT", format!("{}/muster/log", host.url), &host.key),
        ("GET", format!("{}/instructions", host.url), &host.key),
        ("POST", format!("{}/instructions", host.url), &host.key),
        ("PUT", format!("{}/progress", host.url), &host.key),
        ("PUT", format!("{}/muster/steps/any/progress", host.url), &host.key),
        ("GET", format!("{}/muster/installs/{install}", host.url), &host.key),
        ("GET", format!("{}/muster/installs/{install}/image", host.url), &host.key),
        ("POST", format!("{SERVICE}{}", bundle["callback_path"].as_str().unwrap()), &callback),
        ("GET", format!("{SERVICE}/api/v1/namespaces/lab/secrets"), &operator),
        ("GET", format!("{SERVICE}/apis/agent-install.openshift.io/v1beta1/agents"), &operator),
        ("DELETE", format!("{SERVICE}/api/v1/namespaces/lab/secrets/none"), &operator),
        ("GET", format!("{SERVICE}/metrics"), &operator),
        ("GET", format!("{console}/hosts/{}", host.agent.id), &operator),
        ("GET", format!("{console}/hosts/{}/events", host.agent.id), &operator),
        ("GET", format!("{console}/hosts/{}/log", host.agent.id), &operator),
        ("POST", format!("{console}/previews"), &operator),
        ("POST", format!("{console}/decisions"), &operator),
        ("POST", format!("{console}/machines/none/power"), &operator),
    ];
    let discovery = "/version /version/ /api /api/ /api/v1 /api/v1/ /apis /apis/ /openapi/v2 /openapi/v3 /openapi/v3/api/v1";
    let routes = routes.into_iter().map(|(method, url, right)| (method, url, vec![right]));
    let routes = routes.chain(
        discovery
            .split(' ')
            .map(|path| ("GET", format!("{SERVICE}{path}"), vec![&operator, &confined])),
    );
    // The operator deletes that InfraEnv, so the confined token is then told only that there is none.
    let routes = routes.chain(
        [
            ("GET", format!("{base}/infra-envs")),
            ("POST", format!("{base}/infra-envs")),
            ("DELETE", foreign_infra_env),
            // Its body never ends.
            ("HEAD", format!("{SERVICE}/console/api/feed")),
        ]
        .map(|(method, url)| (method, url, vec![&operator, &confined])),
    );
    for (method, url, right) in routes {
        for credential in credentials {
            let mut curl = site.curl(&url);
            for header in ["X-Secret-Key:", "X-Muster-Host-Key:", "Authorization: Bearer"] {
                curl.args(["-H", &format!("{header} {credential}")]);
            }
            let answer = curl
                .args((method == "HEAD").then_some("--head"))
                .args(["-X", method, "--output", "/dev/null", "--write-out", "status=%{http_code}"])
                .attempt();
            let is_refused = answer.is_err_and(|answer| {
                answer.contains("status=401") || answer.contains("status=403")
            });
            assert_eq!(is_refused, !right.contains(&credential), "{method} {url}");
        }
    }
    for credential in &credentials[2..] {
        for path in ["discovery.iso", "tag/discovery.iso"] {
            assert!(
                site.curl(&format!("{SERVICE}/images/{credential}/{path}")).fail().contains("404")
            );
        }
    }
    let shown = [
        site.api("/metrics").succeed(),
        site.log(),
        site.events(),
        site.get("agents").to_string(),
        site.get("infraenvs").to_string(),
    ]
    .concat();
    assert!(credentials[2..].iter().all(|credential| !shown.contains(*credential)));
}

#[test]
fn first_boot_data_is_frozen_at_the_start_and_gone_after_the_write() {
    let site = site_with_user_data(&[]);
    let host = Puppet::enrol(&site, 1);
    site.patch(&host.agent.object(), approval());
    let install = host.await_install();
    site.kubectl("delete secret mine").succeed();
    site.profile("tiny", &site.tiny_image("newer.raw"), json!({}));

    let mut bundle = host.call(&format!("/muster/installs/{install}"));
    // This is the user data's Base64.
    assert!(bundle.succeed().contains("IyEvYmluL3NoCmVjaG8gZmlyc3Q="));
    host.report(&install, "Rebooting").succeed();
    host.report(&install, "Rebooting").succeed();
    assert!(bundle.fail().contains("no such install under way"));
    assert!(host.report(&install, "Writing image to disk").fail().contains("409"));
    assert_eq!(site.status(&host.agent)["progress"]["progressInfo"], "one  [2Jtwo");
}

#[test]
fn no_more_hosts_write_at_once_than_the_limit() {
    let site = site_with_user_data(&["--max-installs", "1"]);
    let (first, second) = (Puppet::enrol(&site, 1), Puppet::enrol(&site, 2));
    site.patch(&first.agent.object(), approval());
    let install = first.await_install();
    site.patch(&second.agent.object(), approval());
    site.await_waiting(&second.agent, "which is the limit");
    first.report(&install, "Rebooting").succeed();
    second.await_install();
}

#[test]
fn an_oversized_or_malformed_report_changes_nothing() {
    let site = site_with_user_data(&[]);
    let host = Puppet::enrol(&site, 1);
    let nested = json!({"step_type": "inventory", "output": "[".repeat(100_000)}).to_string();
    for (body, cause) in
        [("{".to_owned(), "400"), (nested, "400"), (" ".repeat(2 << 20), "at most 1 MiB")]
    {
        let refusal = host
            .call("/instructions")
            .args(["--json", "@-"])
            .attempt_with(body.as_bytes())
            .unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(site.status(&host.agent)["inventory"]["hostname"], "puppet-1");
}

#[test]
fn deleting_the_enrolment_secret_replaces_the_token_and_spares_enrolled_hosts() {
    let (_hosts, site) = populated(&[], 1);
    let (agent, old) = (site.await_agent(), site.config("lab"));
    site.kubectl("delete secret lab-muster-enrolment").succeed();
    crate::lab::eventually(|| site.muster("infraenv config lab").attempt());
    assert_ne!(site.config("lab")["token"], old["token"]);
    let late = site.simulate("late", &old, "--hosts 1 --first 1");
    eventually_says("the token is wrong", || late.log());
    site.patch(&agent.object(), approval());
    site.await_stage(&agent, "Done");
}
