//! A host's life, as a pure function.

pub(crate) mod actions;
mod approval;
pub(crate) mod binding;
pub(crate) mod choice;
mod cover;
pub(crate) mod diagram;
pub(crate) mod erasure;
pub(crate) mod expectation;
mod health;
pub(crate) mod inputs;
pub(crate) mod install;
pub(crate) mod keeping;
pub(crate) mod mirror;
mod phase;
mod protection;
mod reach;
pub(crate) mod readiness;
pub(crate) mod readoption;
pub(crate) mod recall;
mod renewal;
pub(crate) mod report;
mod role;
pub(crate) mod system;
pub(crate) mod validations;

use jiff::Timestamp;
use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::Receipt;
use muster_assisted_api::resident::SystemReport;
use muster_assisted_api::resources::{Agent, AgentStatus};
use muster_assisted_api::rest::Stage;

use crate::managers::Editor;
use crate::{Context, PoolEvent, Record, Request, Resemblance, assess};

/// All that is stored about a host, apart from the operator's request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// What it last reported.
    pub hardware: Option<Hardware>,
    /// What has been decided and done.
    pub record: Record,
}

impl Host {
    /// What is stored of `agent`.
    pub fn of(agent: &Agent) -> Self {
        let stored = |status: &AgentStatus| Self {
            hardware: status.inventory.clone(),
            record: status.record.clone(),
        };
        agent.status.as_ref().map(stored).unwrap_or_default()
    }
}

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// The request, the context or the time changed.
    Tick,
    /// A machine takes the record, as [`place`](crate::enrolment::place) decided.
    Enrolled {
        /// The machine.
        enrolment: Enrolment,
        /// The record of another machine that proposed the same id.
        collides_with: Option<String>,
        /// Whether all of that machine's facts are the same too.
        is_twin: bool,
    },
    /// A second machine proposed this record's id, and got the record `other`.
    Collided {
        /// The second machine's record.
        other: String,
        /// Whether all of its facts are the same too.
        is_twin: bool,
    },
    /// The machine got a new record although an older one has some of its facts.
    Resembles(Resemblance),
    /// The request to take an older record back cannot be granted, for this reason.
    ReadoptionRefused(String),
    /// The operator says that the machine of the record `from` is this record's, as [`judge_readoption`](crate::judge_readoption) allowed.
    Readopted {
        /// The record that it leaves.
        from: String,
        /// The facts that it has now.
        identity: Identity,
    },
    /// The host reported its hardware.
    Inventory(Box<Hardware>),
    /// The operator lets an approval that was given sight unseen cover a disk that is not blank.
    Consent(Editor),
    /// The service has frozen the first-boot data and wants the install recorded.
    Start {
        /// The id that the install leaves on the disk.
        install_id: String,
        /// The hash of the token that the installed system calls back with.
        callback_hash: String,
    },
    /// The host reported on an install.
    Progress {
        /// Which install.
        install_id: String,
        /// Its stage.
        stage: Stage,
        /// What the host is doing, or why it failed.
        info: String,
        /// How much of the stage is done.
        percent: u8,
    },
    /// An installed system called back.
    CalledBack {
        /// The hash of the token that it gave.
        token_hash: String,
    },
    /// An installed system could not join its cluster.
    JoinFailed {
        /// The hash of the token that it gave.
        token_hash: String,
        /// What the join printed, without secrets.
        output: String,
    },
    /// The resident of an installed system has news.
    Resident {
        /// The hash of the token that it gave.
        token_hash: String,
        /// How the system stands.
        report: Box<SystemReport>,
    },
    /// A pool acts.
    Pool(PoolEvent),
    /// A pool wants to know whether the host can reach each of these, as `HOST:PORT`.
    Check(Vec<String>),
    /// The host has found out.
    Checked {
        /// The step.
        step_id: String,
        /// What failed; empty if nothing did.
        failure: String,
    },
    /// The host is about to write for an erase step, or is still at it.
    Erasing {
        /// The step.
        step_id: String,
        /// How much is done.
        percent: u8,
    },
    /// The host finished an erase step.
    Erased {
        /// The step.
        step_id: String,
        /// The receipt, or why there is none.
        outcome: Result<Receipt, String>,
    },
}

/// Something that an operator should be able to look up later. It becomes a Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether it needs attention.
    pub is_warning: bool,
    /// One word, in CamelCase.
    pub reason: &'static str,
    /// What happened.
    pub message: String,
}

impl Notice {
    /// Something that went as it should.
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason, message: message.into() }
    }

    /// Something that needs attention.
    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, reason, message: message.into() }
    }
}

/// Why something cannot be done to a host, with the way out. The host stays as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(pub String);

impl From<String> for Rejection {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<&str> for Rejection {
    fn from(why: &str) -> Self {
        Self(why.into())
    }
}

/// Applies `event` to `host`.
pub fn step(
    mut host: Host,
    request: &Request,
    context: &Context,
    event: Event,
) -> Result<(Host, Vec<Notice>), Rejection> {
    let mut notices = Vec::new();
    // First against the hardware that the operator saw: by the next inventory, /dev/sda may be another disk.
    reconcile(&mut host, request, context, &mut notices);
    let is_binding = matches!(event, Event::Pool(PoolEvent::Bind(_)));
    match event {
        Event::Tick => return Ok((host, notices)),
        Event::Enrolled { enrolment, collides_with, is_twin } => {
            host.record.has_twin |= is_twin;
            enrol(&mut host.record, enrolment, collides_with, context.now, &mut notices)
        }
        Event::Collided { other, is_twin } => {
            notices.push(collision(&other));
            host.record.collides_with = Some(other);
            host.record.has_twin |= is_twin;
        }
        Event::Resembles(resemblance) => host.record.resembles = Some(resemblance),
        Event::ReadoptionRefused(why) => {
            notices.push(readoption::refuse(&mut host.record, request, why));
        }
        Event::Readopted { from, identity } => {
            readoption::accept(&mut host.record, &from, identity, context, &mut notices);
        }
        Event::Inventory(hardware) => {
            host.hardware = Some(*hardware);
            (host.record.inventory_is_current, host.record.inventory_time) =
                (true, Some(context.now));
        }
        Event::Consent(editor) => notices.push({
            let request = binding::effective(&host.record, request);
            approval::consent(&mut host, &request, context, &editor)?
        }),
        Event::Start { install_id, callback_hash } => {
            notices.push(install::start(&mut host, request, context, install_id, callback_hash)?);
        }
        Event::Progress { install_id, stage, info, percent } => {
            notices.extend(install::progress(
                &mut host.record,
                &install_id,
                stage,
                &info,
                percent,
                context.now,
            )?);
        }
        Event::CalledBack { token_hash } => {
            notices.extend(install::call_back(&mut host.record, &token_hash, context.now)?)
        }
        Event::JoinFailed { token_hash, output } => {
            notices.extend(install::call_back(&mut host.record, &token_hash, context.now)?);
            notices.extend(install::fail_join(&mut host.record, &output));
        }
        Event::Resident { token_hash, report } => {
            health::hear_resident(&mut host.record, &token_hash, *report)?
        }
        Event::Pool(event) => notices.extend(binding::apply(&mut host, request, context, event)?),
        Event::Check(targets) => reach::ask(&mut host.record, targets, context.now),
        Event::Checked { step_id, failure } => reach::answer(&mut host.record, &step_id, &failure),
        Event::Erasing { step_id, percent } => {
            erasure::progress(&mut host.record, &step_id, percent)?
        }
        Event::Erased { step_id, outcome } => {
            notices.extend(erasure::finish(&mut host.record, &step_id, outcome, context.now)?);
        }
    }
    reconcile(&mut host, request, context, &mut notices);
    let waits = if is_binding { assess(&host, request, context).waits } else { Vec::new() };
    if !waits.is_empty() {
        return Err(Rejection(
            waits.into_iter().map(|wait| wait.message).collect::<Vec<_>>().join(" | "),
        ));
    }
    Ok((host, notices))
}

fn reconcile(host: &mut Host, request: &Request, context: &Context, notices: &mut Vec<Notice>) {
    let request = &*binding::effective(&host.record, request);
    if let Some(binding) = host
        .record
        .binding
        .as_ref()
        .filter(|binding| binding.initialises && host.record.may_have_joined())
    {
        host.record.founded = Some(binding.cluster_id.clone());
    }
    if !request.approved {
        notices.extend(install::cancel(
            &mut host.record,
            "the approval was withdrawn",
            context.now,
        ));
    }
    let is_held = !request.holds.is_empty() || !context.holds.is_empty();
    if is_held && host.record.running_install().is_some_and(|install| !install.begun) {
        notices.extend(install::cancel(&mut host.record, "a field holds the install", context.now));
    }
    if host.record.running_install().is_some_and(|it| it.mirror.is_some())
        && !mirror::agent_can_mirror(&host.record)
    {
        notices.extend(install::cancel(
            &mut host.record,
            "the host booted an ISO that is too old to write a mirror",
            context.now,
        ));
    }
    notices.extend(protection::stop_writes(host, request, context));
    notices.extend(keeping::reconcile(host, request, context));
    notices.extend(install::end_unjoined(&mut host.record, context.now));
    host.record
        .refused_readoption
        .take_if(|refused| request.readopt.as_ref() != Some(&refused.agent));
    approval::reconcile(host, request, context, notices);
    notices.extend(erasure::reconcile_retirement(&mut host.record, request, context));
    notices.extend(erasure::reconcile(host, request, context));
    notices.extend(renewal::reconcile(&mut host.record, request, context));
    phase::reconcile(host, request, context);
    notices.extend(health::reconcile(&mut host.record, context));
    notices.extend(recall::reconcile(&mut host.record, request, context));
}

fn enrol(
    record: &mut Record,
    mut enrolment: Enrolment,
    collides_with: Option<String>,
    now: Timestamp,
    notices: &mut Vec<Notice>,
) {
    let message = format!("The machine enrolled through the InfraEnv {}", enrolment.infra_env);
    // The machine is still that BMC's when it boots some other way, unless this boot may be its twin's.
    let former = record.enrolment.as_ref().filter(|_| !record.has_twin);
    enrolment.booted_by = enrolment.booted_by.or(former.and_then(|it| it.booted_by.clone()));
    let is_reclaim = record.enrolment.replace(enrolment).is_some();
    record.inventory_is_current = false;
    record.reach.clear();
    if let Some(released) = &mut record.released {
        (released.runs_old_system, released.is_recalled, released.is_fenced) =
            (false, false, false);
    }
    if let Some(other) = collides_with {
        notices.push(collision(&other));
        record.collides_with = Some(other);
    }
    if !is_reclaim {
        notices.push(Notice::normal("Enrolled", message));
        return;
    }
    notices.push(Notice::normal(
        "Reclaimed",
        "The machine booted the discovery image again, and has a new key",
    ));
    record.life.edit(|install, _| {
        install.iter_mut().for_each(|install| install.returned_to_iso = install.is_written());
    });
    if record.has_twin {
        let why = "a machine with the same identity facts exists, and this boot may be that one";
        notices.extend(distrust(record, why, now));
    }
}

/// Withdraws all leave to write from a record that comes from a backup: the operator may have done so since.
pub fn restore(record: &mut Record, request: &Request, now: Timestamp) -> Vec<Notice> {
    if request.approved {
        record.approval.get_or_insert_default();
    }
    // A host that a pool has released may be bound again on the approval that it has.
    let is_unspent = record.can_spend(binding::effective(record, request).generation)
        || record.running_install().is_some()
        || record.released.is_some()
        || record.binding.as_ref().is_some_and(|binding| binding.leaving.is_some());
    record.released.iter_mut().for_each(|released| released.is_recalled = false);
    record.binding.iter_mut().for_each(|binding| binding.renewal = None);
    (record.ordered_boot, record.node, record.resident) = (None, None, None);
    record.is_restored =
        record.install().is_some_and(|it| it.has_resident) || record.binding.is_some();
    let why = "the service's data was restored from a copy";
    erasure::abandon(record, why);
    let notices = if is_unspent { distrust(record, why, now) } else { Vec::new() };
    phase::end_recall(record);
    [notices, binding::stop_leaving(record, now)].concat()
}

fn distrust(record: &mut Record, why: &str, now: Timestamp) -> Vec<Notice> {
    erasure::abandon(record, why);
    approval::suspend(record, why.into())
        .into_iter()
        .chain(install::cancel(record, why, now))
        .collect()
}

fn collision(other: &str) -> Notice {
    let message =
        format!("This machine and {other} propose the same id, so each has a record of its own");
    Notice::warning("IdentityCollision", message)
}
