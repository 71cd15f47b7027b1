//! The console shows and does no more than its token could with kubectl.

use std::process::Command;

use serde_json::json;

use crate::api::access::{Puppet, site_with_user_data};
use crate::api::operators::Operator;
use crate::api::populate;
use crate::lab::{Browser, Daemon, Run, SERVICE, Site, eventually_says, key};

fn call(site: &Site, token: &str, path: &str) -> Command {
    let mut curl = site.curl(&format!("{SERVICE}/console/api/{path}"));
    curl.args(["--no-buffer", "--oauth2-bearer", token]);
    curl
}

/// All that the feed first sends to the bearer of `token`.
fn first_rows(site: &Site, token: &str, name: &str) -> String {
    let feed = Daemon::start(&mut call(site, token, "feed"), &site.path(name));
    eventually_says("overview", || feed.log())
}

#[test]
fn limited_tokens_get_no_more_than_they_may_have_and_a_revoked_one_is_signed_out() {
    let site = site_with_user_data(&[]);
    let host = Puppet::enrol(&site, 1);
    host.send_log("the host's log");
    let media_key = site.media_key("lab");
    let [reader, inside, outside] =
        ["reader --read-only", "inside --only-namespace lab", "outside --only-namespace default"]
            .map(|arguments| Operator::new(&site, arguments).token());

    let rows = first_rows(&site, &reader, "reader.log");
    assert!(rows.contains("puppet-1") && !rows.contains(&media_key), "{rows}");
    let rows = first_rows(&site, &outside, "outside.log");
    assert!(!rows.contains("lab") && !rows.contains("puppet-1"), "{rows}");
    for path in ["previews", "decisions", "machines/any/power"] {
        let mut curl = call(&site, &reader, &format!("namespaces/lab/{path}"));
        assert!(curl.args(["--json", "{}"]).fail().contains("is read-only"), "{path}");
    }
    let too_many = json!({"intent": {"action": "retry"}, "hosts": vec![json!({"id": "a"}); 101]});
    let mut curl = call(&site, &inside, "namespaces/lab/previews");
    assert!(curl.args(["--json", &too_many.to_string()]).fail().contains("at most 100 hosts"));

    let browser = Browser::signed_in(&site, &reader);
    browser.await_text("tbody", "puppet-1");
    assert!(!browser.offers("Select"));
    browser.click("puppet-1");
    browser.await_text("[aria-label=Log]", "is read-only, which excludes Secrets");
    assert!(!browser.offers("Approve") && !browser.offers("Retire"));
    browser.click("InfraEnvs");
    browser.await_text("main", "Only an admin's token can download the ISO.");

    site.muster("token revoke reader").succeed();
    site.kubectl("label infraenv lab changed=now").succeed();
    browser.await_text("[role=alert]", "has been revoked");
    browser.paste(&format!("users:\n- user:\n    token: {inside}\n- user:\n    token: {outside}"));
    browser.press(key::ENTER);
    browser.await_text("[role=alert]", "several tokens");
    browser.fill("Token or kubeconfig", &format!("{inside}{}", key::ENTER));
    browser.await_text("header", "Namespace lab");
    browser.go(&host.page());
    browser.await_text("[aria-label=Log]", "the host's log");
    browser.click("Approve…");
    browser.click("Approve 1 host");
    host.await_install();
    browser.assert_well_behaved();
}

#[test]
fn on_a_cluster_its_rbac_decides() {
    let site = Site::on_cluster(1);
    let _hosts = populate(&site, "--hosts 1");
    let agent = site.await_agent();
    let [viewer, operator] =
        [("viewer", "get,list"), ("operator", "get,list,patch")].map(|(name, verbs)| {
            for command in [
                format!("create serviceaccount {name}"),
                format!("create role {name} --verb {verbs} --resource agents,events"),
                format!("create rolebinding {name} --role {name} --serviceaccount lab:{name}"),
            ] {
                site.kubectl(&command).succeed();
            }
            site.kubectl(&format!("create token {name}")).succeed()
        });
    let rows = first_rows(&site, &viewer, "viewer.log");
    assert!(rows.contains("sim-0") && !rows.contains("discovery.iso"), "{rows}");
    assert!(rows.contains(r#""mayDecideIn":[]"#), "{rows}");
    let mut curl = call(&site, &viewer, "namespaces/lab/decisions");
    assert!(curl.args(["--json", "{}"]).fail().contains("RBAC does not let"));

    let browser = Browser::signed_in(&site, &operator);
    browser.click("sim-0");
    browser.await_text("[aria-label=Log]", "get secrets");
    browser.click("Approve…");
    browser.click("Approve 1 host");
    browser.await_text("[aria-current=step]", "Done");
    browser.await_text("[aria-label=Events]", "InstallStarted");
    site.await_stage(&agent, "Done");
    browser.assert_well_behaved();
}
