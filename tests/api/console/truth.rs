//! The console claims no more than it knows, and finds what it says it finds.

use serde_json::json;

use super::console;
use crate::api::bare_metal::Rack;
use crate::api::operators::Operator;
use crate::api::populated;
use crate::lab::{Browser, SERVICE, key};

/// The value of `expression`, in which `it` is one of the console's modules.
fn evaluate(browser: &Browser, module: &str, expression: &str) -> serde_json::Value {
    browser.run(&format!("return import('./{module}.js').then((it) => {expression})"), "")
}

#[test]
fn a_dead_service_shows_wherever_the_list_is_scrolled_to() {
    let (_hosts, mut site) = populated(&[], 50);
    let browser = console(&site);
    browser.await_text("footer", "1–50 of 50");
    let show =
        "Object.defineProperty(document, 'hidden', {value: !!arguments[0], configurable: true});
        document.dispatchEvent(new Event('visibilitychange'))";
    browser.run(show, "hidden");
    browser.await_text("header", "Catching up");
    browser.run(show, "");
    browser.await_text("header", "Live");
    site.kill_service();
    browser.await_text("header", "Not connected");
    let place = "scrollTo(0, 1e6); return [scrollY > 500, document.querySelector('.top').getBoundingClientRect().top]";
    assert_eq!(browser.run(place, ""), json!([true, 0]));
}

#[test]
fn searches_messages_and_sign_in_take_what_people_give() {
    let (_hosts, site) = populated(&[], 18);
    let (agent, token) = (site.await_agents(18).remove(0), site.admin_token());
    let browser = Browser::open(&site, "/console/");
    for pasted in [
        format!("Bearer {token}"),
        format!("\"{token}\""),
        format!("{SERVICE}/console/#token={token}"),
    ] {
        browser.fill("Token or kubeconfig", &format!("{pasted}{}", key::ENTER));
        browser.await_text("header", "Live");
        browser.click("Sign out");
    }
    browser.fill("Token or kubeconfig", &format!("{token}{}", key::ENTER));
    let serial = site.await_status(&agent, |it| it["inventory"].is_object())["inventory"]["disks"]
        [0]["serial"]
        .take();
    for (search, host) in
        [("1100", "sim-17"), ("11-00", "sim-17"), (serial.as_str().unwrap(), "sim-0")]
    {
        browser.fill("Search", search);
        browser.await_text("footer", "1–1 of 1");
        browser.await_text("tbody", host);
    }
    browser.click("sim-0");
    browser.click("Retire…");
    assert!(!browser.await_text("dialog", "Choose the disks to erase.").contains("Left out"));

    let host = "{macs: [], addresses: [], switchPorts: [], diskSerials: [], labels: {}, pool: 'web', poolNamespace}";
    let search = format!(
        "it.matching(['a', 'b'].map((poolNamespace) => ({host})), 'pool=b/web').map((it) => it.poolNamespace)"
    );
    assert_eq!(evaluate(&browser, "search", &search), json!(["b"]));
    assert_eq!(
        evaluate(
            &browser,
            "search",
            "it.matching([{labels: {rack: 'r40'}}, {labels: {}}], 'rack=r40').length"
        ),
        1
    );
    let said = evaluate(
        &browser,
        "format",
        "['sda is gone', 'spec.role is x', 'nvme0n1 fails', 'it is. Off', 'at 2030-06-15T12:00:00Z'].map(it.sentence).join('|')",
    );
    let said = said.as_str().unwrap();
    assert!(
        said.starts_with("sda is gone|spec.role is x|nvme0n1 fails|It is. Off|At Jun 15, 2030"),
        "{said}"
    );
}

#[test]
fn what_a_token_may_not_see_is_not_said_to_be_absent() {
    let (_hosts, site) = populated(&[], 1);
    let browser = Browser::signed_in(&site, &Operator::new(&site, "outside -n default").token());
    for (page, kind) in
        [("Pools", "NodePools"), ("Expected", "BareMetalHosts"), ("InfraEnvs", "InfraEnvs")]
    {
        browser.click(page);
        browser.await_text("main", &format!("No {kind} that this token may see"));
    }
}

#[test]
fn a_phone_shows_every_button_and_an_install_one_percentage() {
    let rack = Rack::new(|_| {});
    rack.create(|_| {});
    let browser = console(&rack.site);
    let waiting = "({bmc: 'a', isOn: false, wantsPower: true, whyMissing: 'It is off'})";
    assert_eq!(
        evaluate(&browser, "views/machines", &format!("it.powerBadge({waiting}).children[0]")),
        "Switching on"
    );
    rack.await_truth(|truth| truth.running);
    let _host =
        rack.site.simulate("host", &rack.site.config("lab"), "--hosts 1 --write-seconds 600");
    browser.click("worker-0");
    let card = browser.await_text("[aria-label=Install]", "%");
    assert_eq!(card.matches('%').count(), 1, "{card}");

    browser.resize(375, 700);
    for (page, last) in
        [("Expected", "Switch off…"), ("InfraEnvs", "Delete…"), ("Profiles", "Delete…")]
    {
        browser.go(&format!("/console/#/{}", page.to_lowercase()));
        browser.await_text("main", last);
        let cut = "return [...document.querySelectorAll('main button')].filter((it) => it.getBoundingClientRect().right > 375).length";
        assert_eq!(browser.run(cut, ""), 0, "{page}");
    }
}
