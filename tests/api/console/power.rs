//! Expected hosts, and their power, with a mock BMC that knows what happened to its machine.

use muster_redfish::mock::{Boot, Fault};

use super::console;
use crate::api::bare_metal::{HOST, Rack};
use crate::lab::{Run, eventually_says};

#[test]
fn a_missing_host_is_named_and_is_switched_only_after_asking() {
    let rack = Rack::new(|options| options.running = true);
    rack.create(|_| {});
    let browser = console(&rack.site);
    browser.await_text("main", "0 of 1 expected hosts are here. Missing: w0.");
    browser.click("See why");
    browser.await_text("tbody", "It is running, and may be in use.");

    browser.click("Restart w0");
    browser.await_text("dialog", "gets two minutes to shut down");
    rack.site.patch(HOST, serde_json::json!({"description": "edited meanwhile"}));
    browser.click("Restart");
    browser.await_text("dialog", "has changed meanwhile");
    browser.click("Cancel");
    assert_eq!(rack.bmc.truth().resets, [""; 0]);
    // The row has the edit once the next change has come through.
    rack.annotate("muster.internal/serial=SIM00000000");
    browser.await_text("tbody", "SIM00000000");

    browser.click("Restart w0");
    browser.click("Restart");
    rack.await_truth(|truth| matches!(truth.boots.last(), Some(Boot::Iso(_))));
    let _host = rack.boot_agent();
    browser.click("Hosts");
    browser.await_text("main", "1 of 1 expected hosts are here.");
    browser.await_text("tbody", "Installed");

    browser.click("worker-0");
    browser.click("Switch off w0");
    browser.click("Switch off");
    rack.await_truth(|truth| !truth.running);
    browser.await_text("[aria-label=Power] .badge", "Off");
    browser.click("Switch on w0");
    browser.click("Switch on");
    rack.await_truth(|truth| truth.running && truth.boots.last() == Some(&Boot::Disk));
    browser.assert_well_behaved();
}

#[test]
fn a_switch_that_waits_for_its_bmc_is_shown_can_be_called_off_and_expires() {
    let rack = Rack::new(|_| {});
    rack.install();
    let (browser, resets) = (console(&rack.site), rack.bmc.truth().resets);
    browser.click("Expected");
    rack.bmc.set_faults(&[Fault::Silent]);
    browser.click("Restart w0");
    browser.click("Restart");
    browser.await_text("tbody", "Restart pending");
    browser.click("Call off the request for w0");
    browser.click("Switch off w0");
    browser.click("Switch off");
    browser.await_text("tbody", "Switch-off pending");
    let past = "annotate --overwrite bmh/w0 muster.internal/switch-deadline=2020-01-01T00:00:00Z";
    rack.site.kubectl(past).succeed();
    rack.bmc.set_faults(&[]);
    eventually_says("SwitchExpired", || rack.site.events());
    rack.site.await_condition(HOST, "Manageable", "True");
    assert_eq!(rack.site.get(HOST)["spec"]["online"], true);
    assert_eq!((rack.bmc.truth().resets, rack.bmc.truth().running), (resets, true));

    // The request arrives, and its answer does not.
    let lose = "const real = fetch; window.fetch = async (to, how) => { const answer = await real(to, how);
        if (to.endsWith('/power')) throw new TypeError(); return answer; }";
    browser.run(lose, "");
    browser.click("Switch off w0");
    browser.click("Switch off");
    browser.await_text("dialog", "It may have been switched");
    browser.click("Cancel");
    browser.await_text("tbody .badge", "Enrolled\nOff");
    assert!(!rack.site.get(HOST).to_string().contains(r#""muster.internal/switch-deadline":"#));
}
