//! The web console, in a real browser.

mod deciding;
mod forms;
mod lists;
mod power;
mod rights;
mod truth;

use serde_json::{Value, json};

use super::access::Puppet;
use crate::lab::{Browser, Run, Site};

fn console(site: &Site) -> Browser {
    Browser::signed_in(site, &site.admin_token())
}

/// A disk that holds a filesystem with `label`.
fn used_disk(name: &str, label: &str) -> Value {
    let filesystem =
        json!({"type": "xfs", "partition": 1, "sizeBytes": 3e9 as u64, "label": label});
    json!({
        "id": format!("/dev/{name}"), "path": format!("/dev/{name}"), "name": name,
        "serial": name.to_uppercase(), "size_bytes": 4e9 as u64,
        "installation_eligibility": {"eligible": true},
        "contents": {"fingerprint": label, "signatures": [filesystem]},
    })
}

impl Puppet<'_> {
    fn report_inventory(&self, inventory: &Value) {
        let reply = json!({"step_type": "inventory", "output": inventory.to_string()});
        self.call("/instructions").args(["--json", &reply.to_string()]).succeed();
    }

    fn send_log(&self, log: &str) {
        self.call("/muster/log").args(["-X", "PUT", "--data-raw", log]).succeed();
    }

    fn page(&self) -> String {
        format!("/console/#/hosts/lab/{}", self.agent.id)
    }
}
