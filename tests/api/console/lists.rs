//! What the console shows, and that it stays true.

use serde_json::json;

use super::{console, used_disk};
use crate::api::access::{Puppet, site_with_user_data};
use crate::api::populated;
use crate::lab::{Daemon, Run, SERVICE, Site, eventually, eventually_says};

#[test]
fn markup_from_a_host_stays_text() {
    let site = site_with_user_data(&[]);
    let (browser, host) = (console(&site), Puppet::enrol(&site, 1));
    let [hostname, model, label, log] = ["hostname", "model", "label", "log"]
        .map(|it| format!("\"><img id=forged src=/{it} onerror=alert(1)><b>{it}</b>"));
    let (vendor, disks) = (json!({"product_name": model}), [used_disk("sda", &label)]);
    host.report_inventory(&json!({"hostname": hostname, "system_vendor": vendor, "disks": disks}));
    host.send_log(&format!("</pre><script>alert(1)</script>\n{log}"));

    let shows = |selector, texts: &[&String]| {
        texts.iter().for_each(|text| _ = browser.await_text(selector, text));
        assert_eq!(browser.count("#forged, b, body script"), 0);
    };
    shows("tbody", &[&hostname, &model]);
    browser.click(&hostname);
    shows("main", &[&hostname, &model, &label, &log]);
    browser.click("Retire…");
    browser.click("Erase sda");
    shows("dialog", &[&hostname, &model, &label]);
    browser.assert_well_behaved();

    // A mistake in the console itself would not make markup either.
    let attempt =
        "try { document.body.innerHTML = arguments[0] } catch (error) { return error.message }";
    assert!(browser.run(attempt, &log).to_string().contains("TrustedHTML"));
}

#[test]
fn the_lists_are_searched_and_paged_and_follow_every_change() {
    let (hosts, mut site) = populated(&["--media-listen", "0.0.0.0:8080"], 60);
    let (agents, browser) = (site.await_agents(60), console(&site));
    assert_eq!(browser.run("return [location.hash, document.cookie]", ""), json!(["", ""]));
    browser.await_text("footer", "1–50 of 60");
    browser.click("Next");
    browser.await_text("tbody tr:first-child", "sim-50");
    assert_eq!(browser.count("tbody tr"), 10);

    // These are in the order of text, so the third is sim-10.
    let tenth = &agents[2];
    site.kubectl(&format!("label {} rack=r4", tenth.object())).succeed();
    site.kubectl(&format!("label {} rack=r40", agents[0].object())).succeed();
    let macs = ["02:00:00:00:0a:00", "02-00-00-00-0A-01", "0200.0000.0a02", "020000000A03"];
    for search in
        ["SIM-10", "sim00000010", "10.0.0.10", &tenth.id[..8], "rack=r4"].iter().chain(&macs)
    {
        browser.fill("Search the hosts", "§");
        browser.await_text("main", "No host matches");
        browser.fill("Search the hosts", search);
        browser.await_text("footer", "1–1 of 1");
        assert_eq!(browser.text("tbody th a"), "sim-10", "{search}");
    }

    browser.click("InfraEnvs");
    browser.await_text("[aria-label=lab]", "60 hosts");
    browser.click("Download ISO");
    let saved =
        eventually(|| std::fs::read(site.path("downloads/lab.iso")).map_err(|it| it.to_string()));
    assert!(saved == std::fs::read(site.download_iso("lab")).unwrap());
    assert!(site.curl("http://10.0.2.2:8080/console/").fail().contains("404"));

    browser.click("Pools");
    browser.await_text("main", "No pools");
    let spec = json!({"clusterName": "prod", "replicas": 3, "installProfileRef": {"name": "tiny"}});
    site.apply(&json!({"apiVersion": "muster.internal/v1", "kind": "NodePool", "metadata": {"name": "fast"}, "spec": spec}));
    browser.await_text("[aria-label=fast]", "0 of 3 nodes ready");

    browser.go(&format!("/console/#/hosts/lab/{}", tenth.id));
    browser.await_text("h1", "sim-10");
    drop(hosts);
    site.kill_service();
    browser.await_text("[role=alert]", "This page is not live.");
    site.start_service();
    site.kubectl(&format!("delete {}", tenth.object())).succeed();
    browser.await_text("main", "This host is gone");
    assert_eq!(browser.count("[role=alert]"), 0);
    browser.assert_well_behaved();
}

#[test]
fn after_its_first_rows_the_feed_holds_only_changes() {
    let site = Site::start();
    site.infra_env("lab", json!({}));
    let hosts = [0, 1, 2].map(|number| Puppet::enrol(&site, number));
    hosts
        .iter()
        .for_each(|host| _ = site.await_condition(&host.agent.object(), "Validated", "True"));
    let mut curl = site.curl(&format!("{SERVICE}/console/api/feed"));
    curl.args(["--no-buffer", "--oauth2-bearer", &site.admin_token()]);
    let feed = Daemon::start(&mut curl, &site.path("feed.log"));
    let first = eventually_says("overview", || feed.log());
    site.kubectl(&format!("label {} rack=r4", hosts[1].agent.object())).succeed();
    let later = eventually_says("r4", || feed.log().split_off(first.len()));
    let named = |text: &str| ["puppet-0", "puppet-1", "puppet-2"].map(|name| text.contains(name));
    assert_eq!((named(&first), named(&later)), ([true; 3], [false, true, false]));
}
