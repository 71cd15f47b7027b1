//! Metal3's conditions, which say again what a BareMetalHost's state and error do.

use muster_assisted_api::resources::{BareMetalHost, BareMetalHostStatus, Conditions};

use super::report::ErrorType;

/// Those that [`set`] gives. Metal3's `Provisioned` is the plan's, since it also says what the machine waits for.
pub(super) const KINDS: [&str; 5] =
    ["Manageable", "AvailableForProvisioning", "Ready", "Progressing", "Healthy"];

/// Sets each of [`KINDS`] from the other fields of `status`.
pub(super) fn set(
    conditions: &mut Conditions<'_>,
    host: &BareMetalHost,
    status: &BareMetalHostStatus,
) {
    let (state, error) = (status.provisioning.state.as_str(), status.error_message.as_str());
    let has_error = |kind: ErrorType| status.error_type.as_deref() == Some(kind.name());

    let manageable = match state {
        _ if !host.is_managed() => (false, "NotManaged", "Muster uses no BMC for this machine"),
        _ if has_error(ErrorType::Registration) => (false, "RegistrationFailed", error),
        _ if has_error(ErrorType::Power) => (false, "PowerFailure", error),
        "registering" => (false, "Registering", "The BMC has not answered yet"),
        _ => (true, "Manageable", ""),
    };
    let available = match state {
        "available" if manageable.0 && !host.is_retired() => (true, "Available", ""),
        _ => (false, "NotAvailable", ""),
    };
    let ready = match state {
        _ if host.is_detached() => (false, "Detached", ""),
        _ if status.error_type.is_some() => (false, "Error", error),
        "provisioned" | "externally provisioned" => (true, "Provisioned", ""),
        "provisioning" => (false, "Provisioning", ""),
        _ => (false, "NotProvisioned", ""),
    };
    let progressing = match state {
        _ if host.is_detached() => (false, "Detached", ""),
        "registering" => (true, "Registering", ""),
        "provisioning" => (true, "Provisioning", ""),
        _ => (false, "NotProgressing", ""),
    };
    let known = [manageable, available, ready, progressing];
    for (kind, (holds, reason, message)) in KINDS.into_iter().zip(known) {
        conditions.set(kind, holds, reason, message);
    }
    let health = status.health.as_ref().filter(|_| manageable.0);
    let (holds, reason, message) = match health.and_then(|it| it.status.as_deref()) {
        Some("OK") => (Some(true), "Healthy", ""),
        Some("Warning") => (Some(false), "Warning", "Its BMC reports a warning"),
        Some("Critical") => (Some(false), "CriticalError", "Its BMC reports a critical fault"),
        _ => (None, "Unknown", "No BMC tells of its health"),
    };
    conditions.set("Healthy", holds, reason, message);
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{Value, json};

    use super::super::{PowerPlan, report};
    use super::*;

    fn host(annotations: Value) -> BareMetalHost {
        let bmc = json!({"address": "redfish-virtualmedia://bmc", "credentialsName": "bmc"});
        let (metadata, spec) =
            (json!({"annotations": annotations}), json!({"online": true, "bmc": bmc}));
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn succeed(host: &BareMetalHost, status: &mut BareMetalHostStatus, state: &'static str) {
        let message = String::new();
        let plan = PowerPlan { state, reason: "Any", message, is_stuck: false, action: None };
        report::succeed(host, status, host.is_managed().then_some(&plan), Timestamp::UNIX_EPOCH);
    }

    fn true_ones(status: &BareMetalHostStatus) -> String {
        let holding = status.conditions.iter().filter(|condition| condition.is_true());
        Vec::from_iter(holding.map(|condition| condition.kind.as_str())).join(" ")
    }

    #[test]
    fn the_conditions_follow_the_state() {
        for (annotations, state, expected) in [
            (json!({}), "available", "Manageable AvailableForProvisioning"),
            (json!({"muster.internal/retired": ""}), "available", "Manageable"),
            (json!({}), "provisioning", "Manageable Progressing"),
            (json!({}), "provisioned", "Provisioned Manageable Ready"),
            (json!({}), "externally provisioned", "Manageable Ready"),
            (json!({"baremetalhost.metal3.io/detached": ""}), "provisioned", ""),
        ] {
            let mut status = BareMetalHostStatus::default();
            succeed(&host(annotations), &mut status, state);
            assert_eq!(true_ones(&status), expected, "{state}");
        }
    }

    #[test]
    fn health_is_the_bmcs_word_while_that_answers() {
        let host = host(json!({}));
        let mut status = BareMetalHostStatus {
            health: serde_json::from_value(json!({"status": "OK"})).unwrap(),
            ..Default::default()
        };
        succeed(&host, &mut status, "provisioned");
        assert_eq!(true_ones(&status), "Provisioned Manageable Ready Healthy");
        report::fail(&host, &mut status, ErrorType::Power, "lost", true, Timestamp::UNIX_EPOCH);
        assert_eq!(true_ones(&status), "Provisioned");
    }

    #[test]
    fn a_failure_shows_in_the_conditions_until_a_round_succeeds() {
        let (host, mut status) = (host(json!({})), BareMetalHostStatus::default());
        succeed(&host, &mut status, "provisioned");
        let sound = status.conditions.clone();
        for (kind, expected) in [
            (ErrorType::Registration, "Provisioned"),
            (ErrorType::Power, "Provisioned"),
            (ErrorType::Provisioning, "Provisioned Manageable"),
        ] {
            report::fail(&host, &mut status, kind, "it failed", true, Timestamp::UNIX_EPOCH);
            assert_eq!((&*true_ones(&status), status.conditions.len()), (expected, sound.len()));
        }
        succeed(&host, &mut status, "provisioned");
        assert_eq!(status.conditions, sound);
    }
}
