//! What a pool's spec allows to be done to its running hosts.

use jiff::{SignedDuration, Timestamp};
use muster_assisted_api::resources::{Management, NodePool};

use crate::Rejection;

/// `spec.management`, `spec.pausedUntil` and `spec.nodeDrainTimeout`, checked and with their defaults.
pub(super) struct Policy {
    /// If every change is rolled out: at what pace.
    pub(super) standing_pace: Option<Pace>,
    pub(super) paused_until: Option<Timestamp>,
    pub(super) repairs: bool,
    pub(super) max_unhealthy: usize,
    pub(super) unhealthy_timeout: SignedDuration,
    pub(super) startup_timeout: SignedDuration,
    pub(super) drain_timeout: SignedDuration,
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) max_unavailable: usize,
    pub(super) uses_spares: bool,
}

impl Pace {
    pub(super) fn new(max_unavailable: Option<u32>, uses_spares: bool) -> Self {
        Self { max_unavailable: max_unavailable.unwrap_or(1) as usize, uses_spares }
    }
}

pub(super) fn span(
    text: &Option<String>,
    field: &str,
    minutes: i64,
) -> Result<SignedDuration, Rejection> {
    let Some(text) = text else { return Ok(SignedDuration::from_mins(minutes)) };
    let span = text.trim().parse().ok().filter(SignedDuration::is_positive);
    span.ok_or_else(|| format!("spec.{field} must be a span above zero, such as 90s or 2h").into())
}

pub(super) fn drain_timeout(pool: &NodePool) -> Result<SignedDuration, Rejection> {
    span(&pool.spec.node_drain_timeout, "nodeDrainTimeout", 10)
}

impl Policy {
    pub(super) fn of(pool: &NodePool) -> Result<Self, Rejection> {
        let given: Management = pool.spec.management.clone().unwrap_or_default();
        let replace = given.replace.unwrap_or_default();
        let standing_pace = match given.upgrade_type.as_deref() {
            Some("InPlace") => {
                Some(Pace::new(given.in_place.and_then(|it| it.max_unavailable), false))
            }
            Some("Replace") if replace.strategy.as_deref() != Some("OnDelete") => {
                Some(Pace::new(replace.rolling_update.and_then(|it| it.max_unavailable), true))
            }
            _ => None,
        };
        let paused_until = match pool.spec.paused_until.as_deref().map(str::trim) {
            None | Some("" | "false") => None,
            Some("true") => Some(Timestamp::MAX),
            Some(time) => Some(time.parse().map_err(
                |_| "spec.pausedUntil must be true, or a time such as 2027-01-31T22:00:00Z",
            )?),
        };
        Ok(Self {
            standing_pace,
            paused_until,
            repairs: given.auto_repair,
            max_unhealthy: given.max_unhealthy.unwrap_or(2) as usize,
            unhealthy_timeout: span(&given.unhealthy_timeout, "management.unhealthyTimeout", 5)?,
            startup_timeout: span(
                &given.node_startup_timeout,
                "management.nodeStartupTimeout",
                30,
            )?,
            drain_timeout: drain_timeout(pool)?,
        })
    }
}
