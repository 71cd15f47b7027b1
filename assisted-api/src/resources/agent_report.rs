//! From the lifecycle's view of a host to its Agent's status.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Agent, AgentStatus, Conditions, DebugInfo, InstallProgress};
use crate::hostname;
use crate::lifecycle::{
    self, Assessment, Context, Erasure, Host, Install, Outcome, Request, Role, WaitKind,
};
use crate::rest::Stage;

/// Servers can spend ten minutes in their firmware.
const BOOT_ALLOWANCE: SignedDuration = SignedDuration::from_mins(20);

const RETURNED: &str = "The host booted the discovery image instead of its installed disk, which is left as it is. \
    Take the ISO out or put the disk first in the boot order, and reboot";
const OVERDUE: &str = "The installed system has not called back. Look at its console. Likely causes: the firmware \
    does not boot this disk; the image has no cloud-init or Ignition, or no driver for the disk or NIC; the system \
    cannot reach the service";
const NOT_JOINED: &str = "The installed system runs, and its Node is not Ready. On the host, see `journalctl -u muster-join`. \
    A Node that has registered may lack a network plugin";
const RELEASED: &str = "The host has left its pool and still runs the system that it had there. Boot it from the discovery image to use it again";

fn overdue(install: &Install) -> (&'static str, &'static str) {
    if install.has_booted { ("NodeNotReady", NOT_JOINED) } else { ("NoCallBack", OVERDUE) }
}

impl Install {
    /// Whether the installed system should have called back by `now`.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.stage == Stage::Rebooting && now.duration_since(self.stage_start_time) > BOOT_ALLOWANCE
    }
}

impl Agent {
    /// The status that shows `host`.
    pub fn status_for(&self, host: Host, context: &Context) -> AgentStatus {
        let request = host.record.effective(&self.spec.request()).into_owned();
        let assessment = lifecycle::assess(&host, &request, context);
        // Once its install is spent a host is judged by that, until the operator asks for another.
        let spent = host.record.install.as_ref().filter(|_| {
            host.record.released.is_none()
                && (host.record.running_install().is_some()
                    || !host.record.can_spend(request.generation))
        });
        let report =
            Report { host: &host, request: &request, context, assessment: &assessment, spent };

        let previous = self.status.as_ref();
        let mut conditions =
            Conditions::after(previous.map_or(&[], |status| &status.conditions), context.now);
        report.spec_synced(&mut conditions);
        report.connected(&mut conditions);
        report.validated(&mut conditions);
        report.requirements_met(&mut conditions);
        report.installed(&mut conditions);
        report.bound(&mut conditions);
        report.warnings(&mut conditions);
        conditions.name_ignored(&self.spec.ignored_fields());

        let mut validations_info = BTreeMap::<String, Vec<_>>::new();
        for validation in assessment.validations.iter().filter(|_| spent.is_none()) {
            validations_info
                .entry(validation.category().into())
                .or_default()
                .push(validation.clone());
        }
        let requested_role = Role::parse(&request.role).unwrap_or(Role::AutoAssign).name();
        AgentStatus {
            observed_generation: self.metadata.generation,
            role: spent.map_or(requested_role, |install| &install.role).to_owned(),
            installation_disk_id: spent
                .map(|install| &install.disk)
                .or(host.record.approved_disk())
                .map(|d| d.id.clone()),
            validations_info,
            progress: spent.map(progress),
            debug_info: report.state(),
            conditions: conditions.finish(),
            presence: self.presence(),
            inventory: host.hardware,
            record: host.record,
        }
    }
}

fn progress(install: &Install) -> InstallProgress {
    InstallProgress {
        current_stage: install.stage.name().into(),
        progress_info: install.info.clone(),
        progress_stages: Stage::SEQUENCE.map(|stage| stage.name().into()).into(),
        installation_percentage: install.percent.into(),
        stage_start_time: install.stage_start_time,
        stage_update_time: install.stage_update_time,
    }
}

struct Report<'a> {
    host: &'a Host,
    request: &'a Request,
    context: &'a Context,
    assessment: &'a Assessment,
    spent: Option<&'a Install>,
}

impl Report<'_> {
    /// The waits of the kinds that `wanted` accepts, as sentences.
    fn waits(&self, wanted: impl Fn(WaitKind) -> bool) -> Option<String> {
        let waits = self.assessment.waits.iter().filter(|wait| wanted(wait.kind));
        let messages: Vec<&str> = waits.map(|wait| wait.message.as_str()).collect();
        (!messages.is_empty()).then(|| messages.join(" | "))
    }

    fn has_outcome(&self, outcome: Outcome) -> bool {
        self.assessment.validations.iter().any(|validation| validation.status == outcome)
    }

    fn is_stuck_in_iso(&self, install: &Install) -> bool {
        install.returned_to_iso && (self.context.connected || install.stage != Stage::Done)
    }

    fn runs_old_system(&self) -> bool {
        self.host.record.released.as_ref().is_some_and(|released| released.runs_old_system)
    }

    fn bound(&self, conditions: &mut Conditions<'_>) {
        let (holds, reason, message) = match &self.host.record.binding {
            Some(binding) if binding.leaving.is_some() => {
                (false, "Unbinding", format!("The host is leaving the cluster {}", binding.cluster))
            }
            Some(binding) => (
                true,
                "Bound",
                format!("The host is the Machine {}/{}", binding.namespace, binding.machine),
            ),
            None if self.runs_old_system() => {
                (false, "UnbindingPendingUserAction", RELEASED.into())
            }
            None => (false, "Unbound", "The host belongs to no cluster".into()),
        };
        conditions.set("Bound", holds, reason, message);
    }

    fn state(&self) -> DebugInfo {
        let waiting = || {
            self.waits(|_| true)
                .map_or("Ready to install".into(), |waits| format!("Waiting: {waits}"))
        };
        let (state, state_info) = match self.spent {
            None if self.runs_old_system() => ("unbinding-pending-user-action", RELEASED.into()),
            Some(install) if self.is_stuck_in_iso(install) => {
                ("installing-pending-user-action", RETURNED.into())
            }
            Some(install) if install.is_overdue(self.context.now) => {
                ("installing-in-progress", overdue(install).1.into())
            }
            Some(install) => match install.stage {
                Stage::Starting => ("installing", install.stage.name().into()),
                Stage::Rebooting if install.has_booted => {
                    ("installing-in-progress", install.info.clone())
                }
                Stage::Writing | Stage::Rebooting => {
                    ("installing-in-progress", install.stage.name().into())
                }
                Stage::Done if install.cluster_id.is_some() => {
                    ("added-to-existing-cluster", install.info.clone())
                }
                Stage::Done => ("installed", install.info.clone()),
                Stage::Failed => ("error", failure(install)),
            },
            None if self.host.record.binding.is_some() => ("binding", waiting()),
            None if !self.context.connected => ("disconnected-unbound", waiting()),
            None if self.has_outcome(Outcome::Pending) => ("discovering-unbound", waiting()),
            None if self.has_outcome(Outcome::Failure) => ("insufficient-unbound", waiting()),
            None => ("known-unbound", waiting()),
        };
        DebugInfo { state: state.into(), state_info }
    }

    fn spec_synced(&self, conditions: &mut Conditions<'_>) {
        let request = self.request;
        let mistake = match self.spent {
            Some(install) => {
                let approval = self.host.record.approval.as_ref();
                let is_edited = (!request.hostname.is_empty()
                    && request.hostname != install.hostname)
                    || request.role != install.role
                    || approval.is_some_and(|approval| {
                        approval
                            .choice
                            .as_ref()
                            .is_none_or(|choice| choice.disk.identity != install.disk.identity)
                            && install.stage.may_write()
                    });
                is_edited.then(|| "role, hostname and disk were fixed when the install started; edits reach the next one".into())
            }
            None => {
                let bad_hostname = hostname::check(&request.hostname)
                    .err()
                    .filter(|_| !request.hostname.is_empty());
                self.waits(|kind| kind == WaitKind::Mistake).or(bad_hostname)
            }
        };
        let refused_erase =
            self.host.record.erasure.as_ref().and_then(|erasure| erasure.refused.clone());
        match mistake.or(refused_erase) {
            Some(why) => conditions.set("SpecSynced", false, "InputError", why),
            None => conditions.set("SpecSynced", true, "SyncOK", "The spec has been applied"),
        }
    }

    fn connected(&self, conditions: &mut Conditions<'_>) {
        let (reason, message) = match (
            self.context.connected,
            self.spent.is_some_and(Install::is_written) || self.runs_old_system(),
        ) {
            (true, _) => ("AgentIsConnected", "The agent is connected"),
            (false, true) => {
                ("AgentIsDisconnected", "The host has left the discovery image, as it should")
            }
            (false, false) => {
                ("AgentIsDisconnected", "The agent is silent; look at the host's power and console")
            }
        };
        conditions.set("Connected", self.context.connected, reason, message);
    }

    fn validated(&self, conditions: &mut Conditions<'_>) {
        let (holds, reason, message) = match self.waits(|kind| kind == WaitKind::Validation) {
            _ if self.spent.is_some() => {
                (Some(true), "ValidationsPassing", "All passed when the install started".into())
            }
            None => (Some(true), "ValidationsPassing", "All validations pass".into()),
            Some(why) if self.has_outcome(Outcome::Failure) => {
                (Some(false), "ValidationsFailing", why)
            }
            Some(why) => (None, "ValidationsUnknown", why),
        };
        conditions.set("Validated", holds, reason, message);
    }

    fn requirements_met(&self, conditions: &mut Conditions<'_>) {
        let is_unapproved = self.waits(|kind| kind == WaitKind::Approval).is_some();
        let (holds, reason, message) =
            match (self.spent.map(|install| install.stage), self.waits(|_| true)) {
                (Some(Stage::Done | Stage::Failed), _) => {
                    (true, "AgentInstallationStopped", "The install has ended".into())
                }
                (Some(_), _) => (true, "AgentAlreadyInstalling", "The install has started".into()),
                (None, None) => (true, "AgentIsReady", "The host is ready to be installed".into()),
                (None, Some(waits)) if is_unapproved => (false, "AgentIsNotApproved", waits),
                (None, Some(waits)) => (false, "AgentNotReady", waits),
            };
        conditions.set("RequirementsMet", holds, reason, message);
    }

    fn installed(&self, conditions: &mut Conditions<'_>) {
        let (holds, reason, message) = match self.spent {
            None => (false, "InstallationNotStarted", "The install has not started".into()),
            Some(install) if install.stage == Stage::Done => {
                (true, "InstallationCompleted", install.info.clone())
            }
            Some(install) if install.stage == Stage::Failed => {
                (false, "InstallationFailed", failure(install))
            }
            Some(_) => (false, "InstallationInProgress", self.state().state_info),
        };
        conditions.set("Installed", holds, reason, message);
    }

    fn warnings(&self, conditions: &mut Conditions<'_>) {
        let record = &self.host.record;
        if let Some((reason, message)) =
            self.spent.filter(|install| install.is_overdue(self.context.now)).map(overdue)
        {
            conditions.set("BootOverdue", true, reason, message);
        }
        if let Some(network) =
            self.host.hardware.as_ref().and_then(|hardware| hardware.static_network.as_ref())
        {
            match network.problems.as_slice() {
                [] => conditions.set(
                    "StaticNetworkApplied",
                    true,
                    "Applied",
                    format!("The host has the NMStateConfig {}", network.name),
                ),
                problems => conditions.set(
                    "StaticNetworkApplied",
                    false,
                    "PartlyApplied",
                    problems.join(" | "),
                ),
            }
        }
        if let Some(other) = &record.collides_with {
            let message = format!(
                "This machine and {other} propose the same id; tell them apart by MAC or disk serial"
            );
            conditions.set("IdentityCollision", true, "SameHostID", message);
        }
        if let Some(refused) = &record.refused_readoption {
            conditions.set("ReadoptionOffered", false, "ReadoptionRefused", &refused.why);
        } else if let Some(offer) = record.readoption_offer() {
            conditions.set("ReadoptionOffered", true, "SharedFacts", offer);
        }
        if let Some(erasure) = record.erasure.as_ref().filter(|erasure| erasure.request.is_some()) {
            let (holds, reason, message) = erased(erasure);
            conditions.set("DisksErased", holds, reason, message);
        }
    }
}

fn failure(install: &Install) -> String {
    let next = install.generation.saturating_add(1);
    format!(
        "The install failed: {}. To try again, set spec.installGeneration to {next}",
        install.info
    )
}

fn erased(erasure: &Erasure) -> (bool, &'static str, String) {
    let failed = erasure
        .disks
        .iter()
        .find_map(|disk| Some(format!("{}: {}", disk.disk.id, disk.error.as_ref()?)));
    match (&erasure.refused, erasure.disks.iter().find(|disk| disk.is_pending()), failed) {
        (Some(why), ..) => (false, "EraseRefused", why.clone()),
        (None, Some(next), _) => {
            (false, "EraseInProgress", format!("{}: {}%", next.disk.id, next.percent.unwrap_or(0)))
        }
        (None, None, Some(why)) => (false, "EraseFailed", why),
        (None, None, None) => {
            (true, "EraseCompleted", "The receipts are in status.erasure.disks".into())
        }
    }
}
