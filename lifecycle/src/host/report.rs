//! From the lifecycle's view of a host to its Agent's status.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use muster_assisted_api::hostname;
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::RenewalStep;
use muster_assisted_api::resources::{Agent, AgentStatus, Conditions, DebugInfo, InstallProgress};
use muster_assisted_api::rest::Stage;

use super::{binding, health, phase, readoption, recall, role, validations};
use crate::{
    Assessment, BootTarget, Context, Erasure, Failure, Host, Install, Outcome, Phase, Purpose,
    Request, Role, WaitKind, actions, assess, holds,
};

/// Servers can spend ten minutes in their firmware.
const BOOT_ALLOWANCE: SignedDuration = SignedDuration::from_mins(20);

const RETURNED: &str = "The host booted the discovery image instead of its installed disk, which is left as it is. \
    Take the ISO out or put the disk first in the boot order, and reboot";
const OVERDUE: &str = "The installed system has not called back. Look at its console. Likely causes: the firmware \
    does not boot this disk; the image has no cloud-init or Ignition, or no driver for the disk or NIC; the system \
    cannot reach the service";
pub(crate) const JOIN_FAILS: &str = "A join has failed, and the host tries again";
const NOT_JOINED: &str = "The installed system has called back, and its Node is not Ready. On the host, see `journalctl -u muster-join`. \
    A Node that has registered may lack a network plugin";
const RELEASED: &str = "The host has left its pool and still has the system that it had there. Boot it from the discovery image to use it again";
const FENCED: &str = "A repair has switched the host off and replaced it. To switch it on again, put it in maintenance or approve it again";
const REIMAGED: &str = "Its pool reimages the host, which has yet to boot the discovery image";
const RECALLED: &str = "The host is being retired, and has yet to boot the discovery image. Nothing is erased until its disks are named there";
const RETIRING: &str = "The host is being retired, and is in the discovery image. Nothing is erased until its disks are named in spec.erase.disks";

fn overdue(install: &Install) -> (&'static str, &'static str) {
    if install.has_booted { ("NodeNotReady", NOT_JOINED) } else { ("NoCallBack", OVERDUE) }
}

/// Whether the installed system should have called back by `now`.
pub fn is_overdue(phase: &Phase, now: Timestamp) -> bool {
    matches!(phase, Phase::Booting(install) | Phase::Joining(install)
        if now.duration_since(install.stage_start_time) > BOOT_ALLOWANCE)
}

/// The status of `agent` that shows `host`, which has been settled with `request`.
pub fn status(agent: &Agent, host: Host, request: &Request, context: &Context) -> AgentStatus {
    let record = &host.record;
    let is_retire_refused = request.retire && record.binding.is_some();
    let request = &*binding::effective(record, request);
    let assessment = assess(&host, request, context);
    // Once its install is spent a host is judged by that, until the operator asks for another or erases it.
    let spent = record.install().filter(|install| {
        record.released.is_none()
            && !install.is_overwritten
            && (install.stage.may_write() || !record.can_spend(request.generation))
    });
    let is_connected = phase::is_connected(record, context);
    let report = Report {
        host: &host,
        request,
        context,
        assessment: &assessment,
        spent,
        is_connected,
        is_retire_refused,
    };

    let previous = agent.status.as_ref();
    let mut conditions =
        Conditions::after(previous.map_or(&[], |status| &status.conditions), context.now);
    report.spec_synced(&mut conditions);
    report.connected(&mut conditions);
    report.validated(&mut conditions);
    report.requirements_met(&mut conditions);
    report.installed(&mut conditions);
    report.bound(&mut conditions);
    report.warnings(&mut conditions);
    health::report(record, request, context, &mut conditions);
    let holds = [request.holds.as_slice(), &context.holds].concat();
    holds::report(&mut conditions, &holds, &holds::ignored_of_agent(&agent.spec));

    let mut validations_info = BTreeMap::<String, Vec<_>>::new();
    for validation in assessment.validations.iter().filter(|_| spent.is_none()) {
        validations_info
            .entry(validations::category(validation).into())
            .or_default()
            .push(validation.clone());
    }
    let requested_role =
        Role::parse(role::in_effect(record, request, context)).unwrap_or(Role::AutoAssign).name();
    AgentStatus {
        observed_generation: agent.metadata.generation,
        role: spent.map_or(requested_role, |install| &install.role).to_owned(),
        installation_disk_id: spent
            .map(|install| &install.disk)
            .or(record.approved_disk())
            .or(record.install().map(|install| &install.disk))
            .map(|d| d.id.clone()),
        validations_info: validations_info.into(),
        progress: spent.map(progress),
        debug_info: report.state(),
        conditions: conditions.finish(),
        actions: actions(&host, request, context),
        notices: previous.map(|status| status.notices.clone()).unwrap_or_default(),
        presence: agent.presence(),
        inventory: host.hardware,
        record: host.record,
    }
}

/// What is known of a finished install, and since when. Nothing says that its system still runs.
fn outcome(install: &Install) -> String {
    let time = install.stage_start_time;
    match install.first_boot {
        _ if install.cluster_id.is_some() => format!("The Node was Ready at {time}"),
        FirstBootKind::None => install.info.clone(),
        FirstBootKind::CloudInit | FirstBootKind::Ignition => {
            format!("The installed system called back at {time}")
        }
    }
}

fn progress(install: &Install) -> InstallProgress {
    InstallProgress {
        current_stage: install.stage.name().into(),
        progress_info: if install.stage == Stage::Done {
            outcome(install)
        } else {
            install.info.clone()
        },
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
    is_connected: bool,
    is_retire_refused: bool,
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
        install.returned_to_iso && (self.is_connected || install.stage != Stage::Done)
    }

    /// For a host that is not heard: since when.
    fn silence(&self) -> Option<String> {
        let contact = self.host.record.contact.as_ref().filter(|_| !self.is_connected)?;
        Some(format!("The host has been silent since {}", contact.time))
    }

    /// For a host that is not in the live image: the disk that it writes when it gets there.
    fn pending(&self) -> Option<String> {
        self.host.record.approved_disk().filter(|_| !self.is_connected && self.spent.is_none())?;
        let hindrance = self.context.bmc.as_ref();
        let hindrance = hindrance
            .filter(|bmc| bmc.finding.health == muster_assisted_api::record::Health::Unknown);
        phase::needs_no_operator(self.host, self.request, self.context).then(|| {
            format!(
                "the disk {} will be overwritten when the host next boots the discovery image{}; to call that off, \
                 set spec.approved to false",
                muster_assisted_api::pin::ids(self.host.record.approved_disks()),
                hindrance.map(|bmc| format!(", but {}", bmc.finding.message)).unwrap_or_default()
            )
        })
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

    /// Upstream's state, and the same in words.
    fn state(&self) -> DebugInfo {
        let record = &self.host.record;
        let unbound = match () {
            _ if record.binding.is_some() => "binding",
            _ if !self.is_connected => "disconnected-unbound",
            _ if self.has_outcome(Outcome::Pending) => "discovering-unbound",
            _ if self.has_outcome(Outcome::Failure) => "insufficient-unbound",
            _ => "known-unbound",
        };
        let resumes = |work| {
            self.silence().map(|since| {
                format!("{since}. {work} starts again when it next boots the discovery image")
            })
        };
        let (state, state_info) = match record.phase() {
            Phase::Installing(install) => (
                if install.stage == Stage::Starting {
                    "installing"
                } else {
                    "installing-in-progress"
                },
                resumes("The install").unwrap_or(install.stage.name().into()),
            ),
            Phase::Erasing(erasure) => {
                (unbound, resumes("The erasure").unwrap_or(erased(erasure).2))
            }
            Phase::Failed(Failure::Erasure(erasure)) => {
                (unbound, format!("The erasure failed: {}", erased(erasure).2))
            }
            Phase::Retired => (unbound, "The disks that were named are erased".into()),
            Phase::Recalling(_) if let Some(why) = recall::failure(record) => {
                (unbound, format!("The host has not come back: {why}"))
            }
            Phase::Recalling(Purpose::Retirement) => (unbound, RECALLED.into()),
            Phase::Recalling(Purpose::Rollout) => (unbound, REIMAGED.into()),
            Phase::Discovering | Phase::Available if record.is_at(RenewalStep::Recalling) => {
                (unbound, "Its pool reimages the host once its Node is removed".into())
            }
            _ if record.released.is_some() && record.life.boot_target() == BootTarget::Nothing => {
                ("unbinding-pending-user-action", FENCED.into())
            }
            Phase::Discovering | Phase::Available if record.is_retiring() => {
                (unbound, RETIRING.into())
            }
            _ if self.runs_old_system() => ("unbinding-pending-user-action", RELEASED.into()),
            Phase::Failed(Failure::Install(install)) => ("error", failure(install)),
            Phase::Booting(install) | Phase::Joining(install) | Phase::Running(install)
                if self.spent.is_some() =>
            {
                self.after_write(install)
            }
            Phase::Booting(_)
            | Phase::Joining(_)
            | Phase::Running(_)
            | Phase::Discovering
            | Phase::Available
            | Phase::Recalling(Purpose::Reinstall | Purpose::Release) => {
                let waits: Vec<_> =
                    self.pending().into_iter().chain(self.waits(|_| true)).collect();
                (
                    unbound,
                    if waits.is_empty() {
                        "Ready to install".into()
                    } else {
                        format!("Waiting: {}", waits.join(" | "))
                    },
                )
            }
        };
        DebugInfo { state: state.into(), state_info }
    }

    fn after_write(&self, install: &Install) -> (&'static str, String) {
        const BUSY: &str = "installing-in-progress";
        match install.stage {
            _ if self.is_stuck_in_iso(install) => {
                ("installing-pending-user-action", RETURNED.into())
            }
            Stage::Rebooting if let Some(why) = &install.join_failure => {
                (BUSY, format!("{JOIN_FAILS}; `muster host log` has more: {why}"))
            }
            _ if is_overdue(self.host.record.phase(), self.context.now) => {
                (BUSY, overdue(install).1.into())
            }
            Stage::Done if install.cluster_id.is_some() => {
                ("added-to-existing-cluster", outcome(install))
            }
            Stage::Done => ("installed", outcome(install)),
            _ if install.has_booted => (BUSY, install.info.clone()),
            stage => (BUSY, stage.name().into()),
        }
    }

    fn spec_synced(&self, conditions: &mut Conditions<'_>) {
        let request = self.request;
        let mistake = match self.spent {
            Some(install) => {
                let approval = self.host.record.approval.as_ref();
                let is_edited = (!request.hostname.is_empty()
                    && request.hostname != install.hostname)
                    || (!role::is_open(&request.role) && request.role != install.role)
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
                self.waits(|kind| kind == WaitKind::Mistake)
                    .or(bad_hostname.map(|why| why.to_string()))
            }
        };
        let refused_erase = self.host.record.erasure().and_then(|erasure| erasure.refused.clone());
        let refused_retire = self.is_retire_refused.then(|| {
            "a pool's node is not retired; delete its Machine first, which drains it".into()
        });
        match mistake.or(refused_erase).or(refused_retire) {
            Some(why) => conditions.set("SpecSynced", false, "InputError", why),
            None => conditions.set("SpecSynced", true, "SyncOK", "The spec has been applied"),
        }
    }

    fn connected(&self, conditions: &mut Conditions<'_>) {
        let (reason, message) = match (self.is_connected, self.host.record.has_left()) {
            (true, _) => ("AgentIsConnected", "The agent is connected"),
            (false, true) => {
                ("AgentIsDisconnected", "The host has left the discovery image, as it should")
            }
            (false, false) => {
                ("AgentIsDisconnected", "The agent is silent; look at the host's power and console")
            }
        };
        conditions.set("Connected", self.is_connected, reason, message);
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
                (true, "InstallationCompleted", outcome(install))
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
            self.spent.filter(|_| is_overdue(record.phase(), self.context.now)).map(overdue)
        {
            conditions.set("BootOverdue", true, reason, message);
        }
        if let Some(why) = recall::failure(record).filter(|_| !self.is_connected) {
            conditions.set("RecallFailed", true, "ResidentFailed", why);
        }
        if let Some(message) = self.pending() {
            conditions.set("InstallPending", true, "AwaitingBoot", message);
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
        } else if let Some(offer) = readoption::offer(record) {
            conditions.set("ReadoptionOffered", true, "SharedFacts", offer);
        }
        if let Some(erasure) = record.erasure().filter(|erasure| erasure.request.is_some()) {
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
    match (&erasure.refused, erasure.pending(), erasure.failure()) {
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
