//! A BareMetalHost's status, and the pause after a failure.

use std::time::Duration;

use jiff::Timestamp;
use muster_assisted_api::resources::{BareMetalHost, BareMetalHostStatus, Conditions};
use muster_assisted_api::text;

use super::{Action, PowerPlan, conditions};
use crate::{Notice, holds};

/// The first and the longest pause after a failure.
const BACKOFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));

/// Metal3's types of error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorType {
    /// The BMC cannot be asked about its machine.
    Registration,
    /// The machine cannot be paired or booted.
    Provisioning,
    /// The machine cannot be switched.
    Power,
}

impl ErrorType {
    /// The type that a failure of `action` has.
    pub fn of(action: &Action) -> Self {
        match action {
            Action::PowerOn
            | Action::PowerOff { .. }
            | Action::Reboot { .. }
            | Action::Fence(_)
            | Action::EndReboot => Self::Power,
            Action::BootIso
            | Action::RestartIntoIso
            | Action::Eject(_)
            | Action::RestartIntoDisk(_) => Self::Provisioning,
        }
    }

    /// Its name in a status.
    pub(super) fn name(self) -> &'static str {
        self.names().0
    }

    /// Its name in a status, and the reason of its Event.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Registration => ("registration error", "RegistrationError"),
            Self::Provisioning => ("provisioning error", "ProvisioningError"),
            Self::Power => ("power management error", "PowerManagementError"),
        }
    }
}

/// Records a round that came to `plan`, which is `None` for a host whose BMC is not used.
pub fn succeed(
    host: &BareMetalHost,
    status: &mut BareMetalHostStatus,
    plan: Option<&PowerPlan>,
    now: Timestamp,
) {
    let stuck = plan.filter(|plan| plan.is_stuck);
    status.error_type = stuck.map(|_| ErrorType::Provisioning.name().into());
    status.error_message = stuck.map(|plan| text::plain(&plan.message)).unwrap_or_default();
    status.error_count = stuck.is_some().into();
    show(host, status, plan, now);
}

/// Records a round that failed, and gives the pause before the next. Only a failure that troubled the BMC lengthens it.
pub fn fail(
    host: &BareMetalHost,
    status: &mut BareMetalHostStatus,
    kind: ErrorType,
    cause: &str,
    asked_bmc: bool,
    now: Timestamp,
) -> Duration {
    let message = text::plain(cause);
    status.error_count += i64::from(asked_bmc || message != status.error_message);
    (status.error_type, status.error_message) = (Some(kind.name().into()), message);
    (status.operational_status, status.observed_generation) =
        ("error".into(), host.metadata.generation);
    renew_conditions(host, status, now);
    let doublings = if asked_bmc { (status.error_count - 1).clamp(0, 16) } else { 0 };
    (BACKOFF.0 * (1 << doublings)).min(BACKOFF.1)
}

/// Records that the BMC is about to be asked for the first time.
pub fn register(host: &BareMetalHost, status: &mut BareMetalHostStatus, now: Timestamp) {
    status.provisioning.state = "registering".into();
    renew_conditions(host, status, now);
}

/// Brings Metal3's conditions in line with `status`, in a round that has come to no plan.
fn renew_conditions(host: &BareMetalHost, status: &mut BareMetalHostStatus, now: Timestamp) {
    let mut renewed = Conditions::after(&status.conditions, now);
    renewed.keep_all_but(&conditions::KINDS);
    conditions::set(&mut renewed, host, status);
    status.conditions = renewed.finish();
}

/// Whether the stored status shows that the BMC took the login when it was last asked.
pub fn is_registered(host: &BareMetalHost) -> bool {
    host.status.as_ref().is_some_and(|status| {
        status.observed_generation == host.metadata.generation
            && ["OK", "error"].contains(&status.operational_status.as_str())
            && status.error_type.as_deref() != Some(ErrorType::Registration.name())
    })
}

/// The Event that tells of the error in `status`, if it has one.
pub fn warning(status: &BareMetalHostStatus) -> Option<Notice> {
    let all =
        [ErrorType::Registration, ErrorType::Provisioning, ErrorType::Power].map(ErrorType::names);
    let (_, reason) =
        all.into_iter().find(|(name, _)| status.error_type.as_deref() == Some(name))?;
    Some(Notice::warning(reason, &status.error_message))
}

/// Puts `plan` in the status, and leaves its error as it is.
pub fn show(
    host: &BareMetalHost,
    status: &mut BareMetalHostStatus,
    plan: Option<&PowerPlan>,
    now: Timestamp,
) {
    let previous = std::mem::take(&mut status.conditions);
    let mut conditions = Conditions::after(&previous, now);
    status.operational_status = match plan {
        Some(plan) => {
            conditions.set(
                "Provisioned",
                plan.state == "provisioned",
                plan.reason,
                text::plain(&plan.message),
            );
            status.provisioning.state = plan.state.into();
            if status.error_type.is_some() { "error" } else { "OK" }
        }
        None if host.is_detached() => "detached",
        None => {
            status.provisioning.state = "unmanaged".into();
            "discovered"
        }
    }
    .into();
    holds::report(
        &mut conditions,
        &holds::of_bare_metal_host(host, None),
        &host.spec.ignored_fields(),
    );
    conditions::set(&mut conditions, host, status);
    status.conditions = conditions.finish();
    status.observed_generation = host.metadata.generation;
}
