//! Taking back an approval, with whatever was asked of the host and has not been done.

use serde_json::{Value, json};

use super::Proposal;
use super::forecast::Forecast;
use crate::{BootTarget, Phase, Rejection};
use muster_assisted_api::bare_metal::{REBOOT, RETIRED};
use muster_assisted_api::resources::Agent;

/// The edits that leave a host as it is.
#[derive(Clone, Debug, PartialEq)]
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
    if agent.spec.recall.is_some() {
        spec_patch["recall"] = Value::Null;
    }
    // A later, plain approval must not inherit the leave to overwrite a system.
    if record.can_spend(agent.spec.install_generation.unwrap_or(1)) {
        if let Some(last) = record.install() {
            spec_patch["installGeneration"] = last.generation.into();
        }
        if record.install().is_some() || agent.spec.replace_install_id.is_some() {
            (spec_patch["replaceInstallID"], notes[REBOOT]) = (Value::Null, Value::Null);
        }
    }
    if record.running_install().is_some() {
        notes[REBOOT] = Value::Null;
    }
    let mut bare_metal_patch = json!({});
    if record.wants_erasing() {
        (spec_patch["erase"], spec_patch["retire"]) = (Value::Null, Value::Null);
        (notes[REBOOT], notes[RETIRED]) = (Value::Null, Value::Null);
        bare_metal_patch["spec"] = json!({"retired": null});
    } else if record.erasure().is_some_and(|erasure| erasure.refused.is_some()) {
        spec_patch["erase"] = Value::Null;
    }
    let is_needed = notes != json!({});
    bare_metal_patch["metadata"] = json!({"annotations": notes});
    Withdrawal { spec_patch, bare_metal_patch: is_needed.then_some(bare_metal_patch) }
}

/// Fills in `proposal` with what a withdrawal does.
pub(super) fn plan(forecast: &mut Forecast<'_>, proposal: &mut Proposal) -> Result<(), Rejection> {
    let stopped = match forecast.host.record.phase() {
        Phase::Installing(_) => {
            "the install stops; a disk that it has begun to write does not boot"
        }
        Phase::Erasing(_) => {
            "a disk that is being erased is finished, and the others are left as they are"
        }
        _ if forecast.host.record.wants_erasing() => "the retirement is called off",
        _ => "the host is not installed until it is approved again",
    };
    proposal.notes.push(stopped.into());
    let Withdrawal { spec_patch, bare_metal_patch } = withdraw(forecast.agent);
    forecast.patch(spec_patch)?;
    proposal.bare_metal_patch =
        bare_metal_patch.filter(|_| forecast.surroundings.bare_metal_host.is_some());
    if forecast.agent.is_live() && forecast.host.record.life.boot_target() == BootTarget::Disk {
        proposal.notes.push("it stays in the discovery image until you restart it".into());
    }
    Ok(())
}
