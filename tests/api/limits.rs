//! What one ISO, or one host, can ask of the service.

use std::process::Command;

use serde_json::json;

use super::access::{Puppet, site_with_user_data};
use super::populated;
use crate::lab::{Run, SERVICE, Site, eventually_says};

/// How many of `count` requests on one connection were told to slow down.
fn refusals(mut curl: Command, count: usize) -> usize {
    let url = curl
        .get_args()
        .find(|argument| argument.to_string_lossy().starts_with("https:"))
        .unwrap()
        .to_owned();
    curl.args(["--write-out", "\nstatus=%{http_code}\n"]).args(vec![url; count - 1]);
    curl.attempt().unwrap_or_else(|output| output).matches("status=429").count()
}

#[test]
fn hosts_beyond_the_limit_of_unapproved_ones_wait_for_an_approval() {
    let (hosts, site) = populated(&["--max-unapproved", "3"], 20);
    eventually_says("the InfraEnv has 3 hosts that are not approved", || hosts.log());
    eventually_says("raise --max-unapproved", || site.events());
    site.patch(&site.await_agents(3)[0].object(), json!({"approved": true}));
    site.await_agents(4);

    site.infra_env("other", json!({}));
    let _others = site.simulate("others", &site.config("other"), "--hosts 1 --first 100");
    site.await_agents(5);
}

#[test]
fn enrolments_are_limited_in_rate_and_a_stranger_uses_none_of_it() {
    let site = Site::start_with(&["--max-enrolment-rate", "1"]);
    site.infra_env("lab", json!({}));
    let config = site.config("lab");
    let enrol = |token: &str| {
        let mut curl = site.curl(&format!(
            "{SERVICE}/api/assisted-install/v2/infra-envs/{}/hosts",
            config["infra_env_id"].as_str().unwrap()
        ));
        curl.args(["--json", "{}", "-H", &format!("X-Secret-Key: {token}")]);
        curl
    };
    let token = config["token"].as_str().unwrap();
    assert_eq!(refusals(enrol("guess"), 100), 0);
    assert_eq!(refusals(enrol(token), 5), 0);
    assert_ne!(refusals(enrol(token), 200), 0);
}

#[test]
fn a_host_that_floods_the_service_slows_no_other() {
    let site = site_with_user_data(&[]);
    let report = |number| {
        let mut curl = Puppet::enrol(&site, number).call("/instructions");
        curl.args(["--json", "{}"]);
        curl
    };
    assert_ne!(refusals(report(1), 2000), 0);
    assert_eq!(refusals(report(2), 50), 0);
    std::fs::write(site.path("headers"), format!("X-Long: {}\n", "a".repeat(50_000)).repeat(4))
        .unwrap();
    site.curl(&format!("{SERVICE}/readyz"))
        .args(["-H", &format!("@{}", site.path("headers").display())])
        .fail();
}
