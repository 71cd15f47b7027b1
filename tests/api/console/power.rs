//! Expected hosts, and their power, with a mock BMC that knows what happened to its machine.

use muster_redfish::mock::Boot;

use super::console;
use crate::api::bare_metal::{HOST, Rack};

#[test]
fn a_missing_host_is_named_and_is_switched_only_after_asking() {
    let rack = Rack::new(|options| options.running = true);
    rack.create(|_| {});
    let browser = console(&rack.site);
    browser.await_text("main", "0 of 1 expected hosts are here. Missing: w0.");
    browser.click("See why");
    browser.await_text("tbody", "It is running, and may be in use.");

    browser.click("Restart w0");
    browser.await_text("dialog", "loses its power at once");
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
