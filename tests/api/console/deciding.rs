//! Approving, reinstalling and retiring, each after its preview.

use serde_json::json;

use super::{console, used_disk};
use crate::api::access::{Puppet, site_with_user_data};
use crate::api::{populate, populated};
use crate::lab::{Browser, Run, Site, eventually, key};

#[test]
fn a_host_goes_from_appearing_to_done_by_keyboard_alone() {
    let site = Site::start();
    let browser = Browser::open(&site, "/");
    browser.await_text("h1", "Sign in");
    browser.paste(&std::fs::read_to_string(site.path("data/kubeconfig")).unwrap());
    browser.press(key::ENTER);
    browser.await_text("main", "Make an InfraEnv");

    let _hosts = populate(&site, "--hosts 1 --write-seconds 3");
    browser.await_text("tbody", "Needs approval");
    browser.tab_to("sim-0");
    browser.press(key::ENTER);
    browser.await_text("[aria-label=Disks]", "serial SIMDISK00000000");
    browser.await_text("[aria-label=Validations]", "✓");

    browser.tab_to("Approve…");
    browser.press(key::ENTER);
    browser.await_text("dialog", "1 disk will be erased. It is blank.");
    browser.press(key::ESCAPE);
    eventually(|| browser.is_on("Approve…").then_some(()).ok_or("the focus is lost".into()));
    browser.press(key::ENTER);
    browser.tab_to("Role");
    browser.press("m");
    browser.tab_to("Hostname");
    browser.press("rack4-07");
    let preview = browser.await_text("dialog", "Gets tiny as master, named rack4-07");
    assert!(preview.contains("SIMDISK00000000") && preview.contains("Will be erased"), "{preview}");
    let agent = site.await_agent();
    assert_ne!(site.get(&agent.object())["spec"]["approved"], true);

    browser.tab_to("Approve 1 host");
    browser.press(key::ENTER);
    browser.await_text("[aria-label=Install] .meter", "%");
    browser.await_text("[aria-current=step]", "Done");
    browser.await_text("[aria-label=Events]", "InstallStarted");
    let install = site.status(&agent)["install"].take();
    assert_eq!(
        json!([install["stage"], install["hostname"], install["role"]]),
        json!(["Done", "rack4-07", "master"])
    );

    browser.tab_to("Reinstall…");
    browser.press(key::ENTER);
    let preview = browser.await_text("dialog", "It is not blank.");
    assert!(preview.contains(install["id"].as_str().unwrap()), "{preview}");
    browser.tab_to("Reinstall 1 host");
    browser.press(key::ENTER);
    browser.await_text("body", "Reinstalling rack4-07.");
    let spec = site.get(&agent.object())["spec"].take();
    assert_eq!(
        (&spec["installGeneration"], &spec["replaceInstallID"]),
        (&json!(2), &install["id"])
    );
    browser.assert_well_behaved();
}

#[test]
fn only_the_selected_hosts_are_approved_and_only_a_confirmed_one_is_erased() {
    let (_hosts, site) = populated(&[], 4);
    let (agents, browser) = (site.await_agents(4), console(&site));
    browser.tab_to("Select every host");
    browser.press(&format!(" {} {}", key::DOWN.repeat(4), key::ENTER));
    assert!(browser.is_on("Approve…"));
    browser.press(key::ENTER);
    let preview = browser.await_text("dialog", "3 disks will be erased. All are blank.");
    for number in 0..4 {
        assert_eq!(preview.contains(&format!("SIMDISK0000000{number}")), number < 3, "{preview}");
    }
    browser.click("Approve 3 hosts");
    browser.await_text("[aria-label='Filter by state']", "Installed\n3");
    assert!(site.status(&agents[3])["install"].is_null());

    browser.click("sim-3");
    browser.click("Retire…");
    browser.click("Erase sda");
    browser.await_text("dialog", "To confirm, type SIM00000003");
    assert!(!browser.offers("Retire 1 host"));
    browser.fill("This cannot be undone", "SIM00000003");
    browser.click("Retire 1 host");
    browser.await_text("[aria-label='Erasure receipts']", "960,197,124,096 bytes");
    browser.assert_well_behaved();
}

#[test]
fn a_preview_that_went_stale_is_refused_and_a_failed_install_is_retried() {
    let site = site_with_user_data(&[]);
    let (browser, host) = (console(&site), Puppet::enrol(&site, 1));
    let holding = |label| json!({"hostname": "db", "disks": [used_disk("sda", label), used_disk("sdb", "spared")]});
    host.report_inventory(&holding("scratch"));
    browser.go(&host.page());
    browser.click("Approve…");
    browser.await_text("dialog", "Left out");
    assert!(!browser.offers("Approve"));
    browser.fill("Disk", "sda");
    let preview = browser.await_text("dialog", "Holds partition 1: xfs \"scratch\"");
    assert!(preview.contains("Not touched: sdb") && preview.contains("not blank"), "{preview}");

    host.report_inventory(&holding("payroll"));
    browser.click("Approve 1 host");
    browser.await_text("dialog", "It has changed since the preview");
    assert_ne!(site.get(&host.agent.object())["spec"]["approved"], true);
    browser.click("Preview again");
    browser.await_text("dialog", "xfs \"payroll\"");
    assert!(!browser.is_on("Approve 1 host"));
    browser.click("Approve 1 host");
    let first = host.await_install();

    host.report(&first, "Failed").succeed();
    browser.await_text("[aria-label=Install]", "It has failed.");
    browser.click("Retry…");
    browser.click("Retry 1 host");
    browser.await_text("[aria-current=step]", "Starting installation");
    assert_ne!(host.await_install(), first);
    browser.assert_well_behaved();
}

#[test]
fn what_is_left_of_a_bulk_decision_shows_what_it_still_asks_for() {
    let site = site_with_user_data(&[]);
    let (browser, hosts) = (console(&site), [1, 2].map(|number| Puppet::enrol(&site, number)));
    let holding = |name, label| json!({"hostname": name, "disks": [used_disk("sda", label), used_disk("sdb", "data")]});
    hosts[0].report_inventory(&holding("first", "old"));
    hosts[1].report_inventory(&holding("second", "old"));
    browser.await_text("tbody", "second");
    browser.click("Select every host");
    browser.click("Retire…");
    browser.click("Erase every disk");
    browser.fill("This cannot be undone", "erase 4 disks");
    hosts[1].report_inventory(&holding("second", "new"));
    browser.click("Retire 2 hosts");
    browser.click("Preview again");
    browser.await_text("dialog", "2 disks will be erased");
    browser.click("Erase every disk");
    browser.click("Erase sda");
    browser.await_text("dialog", "Not touched: sdb");
    browser.assert_well_behaved();
}

#[test]
fn closing_the_dialog_stops_a_bulk_decision_and_says_how_far_it_got() {
    let (_hosts, site) = populated(&[], 12);
    let (_, browser) = (site.await_agents(12), console(&site));
    browser.await_text("[aria-label='Filter by state']", "Needs approval\n12");
    browser.click("Select every host");
    browser.click("Approve…");
    browser.await_text("dialog", "12 disks will be erased");
    // In one go, so that no answer can come between the two.
    let both = "const dialog = document.querySelector('dialog');
        dialog.querySelector('footer button:last-child').click();
        dialog.querySelector('footer button').click()";
    browser.run(both, "");
    browser.await_text(".toast", "Approved 10 hosts. 2 hosts were left out.");
    let approved = site.kubectl("get agents -o jsonpath={.items[*].spec.approved}").succeed();
    assert_eq!(approved.matches("true").count(), 10);
}

#[test]
fn an_install_is_stopped_and_an_erased_host_is_approved_again() {
    let site = Site::start();
    let _hosts = populate(&site, "--hosts 1 --write-seconds 8");
    let (agent, browser) = (site.await_agent(), console(&site));
    browser.click("sim-0");
    browser.await_text("main", "Needs approval");
    assert!(!browser.offers("Withdraw…") && !browser.offers("Reinstall…"));
    // Held back, so that the dialog is open before the write begins.
    site.patch(&agent.object(), json!({"approved": true}));
    browser.await_text("main", "Withdraw…");
    browser.click("Withdraw…");
    browser.await_text("dialog", "is not installed until it is approved again");
    site.patch(&agent.object(), json!({"role": "worker"}));
    site.await_stage(&agent, "Writing image to disk");
    browser.click("Withdraw 1 host");
    browser.await_text("main", "the approval was withdrawn");

    site.muster("host retire sim-0 --all-disks --yes --wait").succeed();
    browser.await_text("main", "Erased");
    assert!(browser.offers("Reinstall…") && !browser.offers("Retry…"));
    browser.click("Approve…");
    browser.await_text("dialog", "1 disk will be erased. It is blank.");
    browser.click("Approve 1 host");
    browser.await_text("main", "Stop…");
    site.await_stage(&agent, "Done");
    browser.await_text("[aria-label=Disks]", "As the host reported them at");
    browser.assert_well_behaved();
}

#[test]
fn a_preview_shows_the_partition_that_is_kept() {
    let site = Site::start();
    let (_host, agent) = crate::api::life::host_with_partitions(&site);
    site.patch(&agent.object(), json!({"installation_disk_id": "/dev/sda"}));
    let browser = console(&site);
    browser.await_text("tbody", "Needs approval");
    for target in ["sim-0", "Approve…"] {
        browser.await_text("main", target);
        browser.tab_to(target);
        browser.press(key::ENTER);
    }
    browser.await_text("dialog", "It is not blank.");
    browser.tab_to("Partitions to keep");
    browser.press("data");
    let preview = browser.await_text("dialog", r#"Keeps partition 5 "data" (100 GB)"#);
    assert!(preview.contains(r#"Loses partition 1: xfs "root""#), "{preview}");
    browser.tab_to("Approve 1 host");
    browser.press(key::ENTER);
    site.await_stage(&agent, "Done");
    assert_eq!(site.status(&agent)["install"]["keep"]["partitions"][0]["number"], 5);
    browser.assert_well_behaved();
}
