//! Edits of an Agent's spec, played through the lifecycle itself, so that a preview cannot differ from the deed.

use std::collections::BTreeMap;

use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, AgentSpec};
use serde_json::{Value, json};

use super::Surroundings;
use crate::Rejection;
use crate::managers::{self, Editor};
use crate::statuses::classification::label;
use crate::{Assessment, Context, Event, Expectation, Host, Profile, Request, assess, step};

#[derive(Clone)]
pub(super) struct Forecast<'a> {
    /// The Agent as it is stored.
    pub(super) agent: &'a Agent,
    pub(super) surroundings: &'a Surroundings,
    /// The spec and the host after `patches`.
    pub(super) spec: AgentSpec,
    pub(super) host: Host,
    pub(super) patches: Vec<Value>,
    pub(super) context: Context,
    editors: BTreeMap<String, Editor>,
}

impl<'a> Forecast<'a> {
    pub(super) fn new(agent: &'a Agent, surroundings: &'a Surroundings) -> Self {
        let profiles = surroundings.profile.iter();
        let expectations = surroundings.classes.iter().filter_map(|class| {
            let ((key, value, _), hardware) = (label(class), class.spec.expected_hardware.clone()?);
            (agent.labels().get(&key)? == value)
                .then(|| Expectation { class: class.name_any(), hardware: Some(hardware) })
        });
        let context = Context {
            expectations: expectations.collect(),
            connected: agent.shows_connected(),
            profiles: profiles
                .map(|object| (object.name_any(), Profile::for_host(object, agent.architecture())))
                .collect(),
            ..Context::of(
                agent,
                surroundings.infra_env.as_ref(),
                surroundings.bare_metal_host.as_ref(),
            )
        };
        let (spec, host, editors) =
            (agent.spec.clone(), Host::of(agent), managers::of_spec(&agent.metadata));
        Self { agent, surroundings, spec, host, patches: Vec::new(), context, editors }
    }

    pub(super) fn request(&self) -> Request {
        Request::read(self.agent, &self.spec, self.editors.clone())
    }

    /// Plays one merge patch, whose values are replaced whole.
    pub(super) fn patch(&mut self, patch: Value) -> Result<(), Rejection> {
        let mut spec = json!(self.spec);
        for (field, value) in patch.as_object().into_iter().flatten() {
            if std::mem::replace(&mut spec[field], value.clone()) != *value {
                self.editors.insert(field.clone(), Editor::deliberate(""));
            }
        }
        self.spec = serde_json::from_value(spec).map_err(|error| error.to_string())?;
        let host = std::mem::take(&mut self.host);
        (self.host, _) = step(host, &self.request(), &self.context, Event::Tick)?;
        self.patches.push(patch);
        Ok(())
    }

    /// Has the resident bring a host that has no BMC to the discovery image, and says whether it will.
    pub(super) fn recall_by_resident(&mut self) -> Result<bool, Rejection> {
        let resident =
            self.host.record.live_resident().filter(|it| it.report.cannot_return.is_none());
        if let Some(boot_id) =
            resident.filter(|_| !self.surroundings.has_bmc()).map(|it| it.report.boot_id.clone())
        {
            self.patch(json!({"recall": boot_id}))?;
        }
        Ok(self.host.record.ordered_boot.is_some())
    }

    pub(super) fn assess(&self) -> Assessment {
        assess(&self.host, &self.request(), &self.context)
    }
}
