//! The hand that takes an ejected CD out. QEMU, like many drives, would close the tray on it at the next reset.

use serde_json::json;

use super::{Vm, eventually_says};

impl Vm {
    /// The arguments that a machine needs for [`Self::reboot_taking_out_an_ejected_cd`].
    pub const PAUSE_AT_REBOOT: &str = "-action reboot=shutdown,shutdown=pause";

    /// Waits for the guest to reboot. The CD stays in unless the guest has opened the tray.
    pub fn reboot_taking_out_an_ejected_cd(&mut self) {
        self.await_state("shutdown");
        let drives = self.command("query-block", json!({}));
        if drives
            .as_array()
            .unwrap()
            .iter()
            .any(|drive| drive["device"] == "cd" && drive["tray_open"] == true)
        {
            self.command("human-monitor-command", json!({"command-line": "eject cd"}));
        }
        self.command("set-action", json!({"reboot": "reset"}));
        self.command("system_reset", json!({}));
        self.await_state("prelaunch");
        self.command("cont", json!({}));
    }

    fn await_state(&mut self, state: &str) {
        eventually_says(state, || self.command("query-status", json!({}))["status"].to_string());
    }
}
