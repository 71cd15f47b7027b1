//! Taking back an approval, with whatever was asked of the host and has not been done.

use serde_json::{Value, json};

use crate::bare_metal::{REBOOT, RETIRED};
use crate::resources::Agent;

/// The edits that leave a host as it is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Withdrawal {
    /// A merge patch of the Agent's spec.
    pub spec_patch: Value,
    /// A merge patch of its BareMetalHost, which ends a restart that has not happened yet.
    pub bare_metal_patch: Option<Value>,
}

/// What withdraws the approval of `agent`, and calls off a reinstall or a retirement.
pub fn withdraw(agent: &Agent) -> Withdrawal {
    let (mut spec_patch, mut notes) = (json!({"approved": false}), json!({}));
    let record = agent.record().cloned().unwrap_or_default();
    // A later, plain approval must not inherit the leave to overwrite a system.
    if record.can_spend(agent.spec.request().generation) {
        if let Some(last) = &record.install {
            spec_patch["installGeneration"] = last.generation.into();
        }
        if record.install.is_some() || agent.spec.replace_install_id.is_some() {
            (spec_patch["replaceInstallID"], notes[REBOOT]) = (Value::Null, Value::Null);
        }
    }
    if record.running_install().is_some() {
        notes[REBOOT] = Value::Null;
    }
    if record.wants_erasing() {
        (spec_patch["erase"], notes[REBOOT]) = (Value::Null, Value::Null);
        notes[RETIRED] = Value::Null;
    }
    let bare_metal_patch =
        (notes != json!({})).then(|| json!({"metadata": {"annotations": notes}}));
    Withdrawal { spec_patch, bare_metal_patch }
}
