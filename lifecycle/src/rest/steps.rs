//! What a poll is answered with, and what the replies to its steps mean.

use kube::ResourceExt;
use muster_assisted_api::config::Secret;
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::resources::Agent;
use muster_assisted_api::rest::{StatusLine, Step, StepReply, step};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::edits::EditError;
use crate::{Event, Request};

/// All that the host should be doing, of the kinds that its agent listed when it enrolled.
pub fn steps(agent: &Agent, known_tag: &str) -> Vec<Step> {
    fn with(step_type: &str, step_id: String, argument: &impl Serialize) -> Step {
        Step {
            step_type: step_type.into(),
            step_id,
            args: serde_json::to_string(argument).into_iter().collect(),
        }
    }
    let Some(status) = &agent.status else { return Vec::new() };
    let (record, request) = (&status.record, Request::of(agent));
    let mut steps = Vec::new();

    let (state, info) = (status.debug_info.state.clone(), status.debug_info.state_info.clone());
    let mut tag = Secret::new(format!("{state} {info}")).hash();
    tag.truncate(16);
    if tag != known_tag {
        let line =
            StatusLine { namespace: agent.namespace().unwrap_or_default(), state, info, tag };
        steps.push(with(step::STATUS, format!("{}-{}", step::STATUS, line.tag), &line));
    }
    if !record.inventory_is_current {
        steps.push(Step {
            step_type: step::INVENTORY.into(),
            step_id: step::INVENTORY.into(),
            args: vec![agent.name_any()],
        });
    }
    if let Some(order) = crate::install_order(record, &request) {
        steps.push(with(step::INSTALL, format!("{}-{}", step::INSTALL, order.install_id), &order));
    }
    if let Some((step_id, order)) = crate::erase_order(record, &request) {
        steps.push(with(step::ERASE, step_id, &order));
    }
    let unanswered = record.reach.iter().filter(|reach| reach.failure.is_none());
    steps.extend(unanswered.map(|reach| with(step::REACH, reach.step_id(), &reach.targets)));
    steps.retain(|step| agent.enrolment().is_some_and(|it| it.knows(&step.step_type)));
    steps
}

/// What `reply` tells the lifecycle.
pub fn event(reply: StepReply) -> Result<Event, EditError> {
    fn output<T: DeserializeOwned>(reply: &StepReply) -> Result<T, EditError> {
        serde_json::from_str(&reply.output)
            .map_err(|why| EditError::Invalid(format!("the output is not valid: {why}")))
    }
    Ok(match (reply.step_type.as_str(), reply.exit_code) {
        (step::INVENTORY, 0) => {
            let mut hardware = Hardware::from(output::<Inventory>(&reply)?);
            // Thousands may wait for their turn at once.
            hardware.disks.shrink_to_fit();
            Event::Inventory(hardware.into())
        }
        (step::ERASE, 0) => Event::Erased { outcome: Ok(output(&reply)?), step_id: reply.step_id },
        (step::ERASE, _) => Event::Erased { outcome: Err(reply.error), step_id: reply.step_id },
        (step::REACH, 0) => Event::Checked { step_id: reply.step_id, failure: String::new() },
        (step::REACH, _) if !reply.error.is_empty() => {
            Event::Checked { step_id: reply.step_id, failure: reply.error }
        }
        (other, code) => {
            return Err(EditError::Invalid(format!(
                "no reply to {other:?} with exit code {code} is expected"
            )));
        }
    })
}
