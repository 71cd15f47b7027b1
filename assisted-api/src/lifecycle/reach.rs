//! Whether a host can reach a control plane, as the host itself has found.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::text;

/// Several clusters may want one host.
const KEPT: usize = 8;

/// One check, in the host's present boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reach {
    /// Each is `HOST:PORT`.
    pub targets: Vec<String>,
    /// When it was asked for.
    pub time: Timestamp,
    /// What failed, or nothing if all answered; absent until the host has replied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Reach {
    /// The id of the step that asks for it.
    pub fn step_id(&self) -> String {
        let mut tag =
            crate::config::Secret::new(format!("{} {:?}", self.time, self.targets)).hash();
        tag.truncate(16);
        format!("{}-{tag}", crate::rest::step::REACH)
    }
}

pub(super) fn ask(record: &mut Record, targets: Vec<String>, now: Timestamp) {
    record.reach.retain(|earlier| earlier.targets != targets);
    record.reach.insert(0, Reach { targets, time: now, failure: None });
    record.reach.truncate(KEPT);
}

pub(super) fn answer(record: &mut Record, step_id: &str, failure: &str) {
    if let Some(reach) = record.reach.iter_mut().find(|reach| reach.step_id() == step_id) {
        reach.failure = Some(text::plain(failure));
    }
}
