//! What to do with a machine that has a BMC, as pure functions.

mod conditions;
mod expected;
mod handover;
mod hardware;
pub mod health;
pub mod netboot;
mod pairing;
mod plan;
pub mod report;
pub mod upgrade;

pub use expected::{expect, wants_waking};
pub use handover::{Handover, agent_patch, consent, consent_lapses, handover, relabel};
pub use hardware::hardware_details;
pub use pairing::{
    BmcFacts, NotPaired, conflict, is_paired_with, keys, keys_of_agent, mac_key, may_be, pair,
};
pub use plan::{Action, PowerPlan, Situation, Way, delays_reboot, is_gentle, plan};
