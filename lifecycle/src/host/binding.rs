//! How a host joins a node pool, and leaves it.

use std::borrow::Cow;

use jiff::Timestamp;

use muster_assisted_api::record::{NodeReport, NodeState, Renewal, RenewalCause, RenewalStep};
use muster_assisted_api::rest::step;

use super::{approval, install, renewal};
use crate::{
    Binding, Context, Event, Host, Leaving, Notice, Record, Rejection, Released, Request, Role,
};

/// How a binding ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// The host was lost before it was given leave to write.
    Unused,
    /// It has left, and its Node is gone.
    Removed,
    /// Its pool or cluster was deleted. It goes on running as it is.
    Abandoned,
}

/// What a pool does to a host. All but the first name the Machine, and are refused if the host has another.
#[derive(Clone, Debug, PartialEq)]
pub enum PoolEvent {
    /// Bind it, if it could then be installed at once. One that was recalled to be reimaged is bound again.
    Bind(Box<Binding>),
    /// Its Node is Ready.
    Joined(String),
    /// Begin to take it out of the cluster.
    Leave {
        /// The Machine.
        machine: String,
        /// As in [`Leaving`].
        is_scale_down: bool,
    },
    /// End the binding.
    Release(String, Parting),
    /// Begin a renewal, or take it to this step.
    Renew(String, Renewal),
    /// End the renewal, with the reason if it has failed.
    EndRenewal(String, Option<String>),
    /// Its Node stands so.
    NodeSeen(String, NodeState),
    /// Its Node has been Ready for long enough that its repairs are forgotten.
    Mended(String),
}

/// Says why `binding` would be refused, if it would. A host that is bound is judged as if it had been recalled.
pub fn try_binding(
    mut host: Host,
    request: &Request,
    context: &Context,
    binding: &Binding,
) -> Result<(), Rejection> {
    let (record, mut context) = (&mut host.record, Cow::Borrowed(context));
    if let Some(present) = &mut record.binding {
        present.renewal = Some(Renewal { step: RenewalStep::Recalling, ..Renewal::default() });
        if !super::phase::is_connected(record, &context) || !record.inventory_is_current {
            // It will boot the present ISO, and be classified afresh.
            context.to_mut().expectations.retain(|it| it.hardware.is_some());
            (context.to_mut().connected, context.to_mut().static_network) = (true, None);
            let steps = [step::IMAGE_FILES, step::KEEP_PARTITIONS, step::KEPT_ROUTE, step::MIRROR]
                .map(String::from);
            if let Some(enrolment) = &mut record.enrolment {
                enrolment.steps = [&enrolment.steps[..], &steps].concat().into();
            }
            record.inventory_is_current = true;
            record.life.edit(|install, _| {
                install.iter_mut().for_each(|it| it.returned_to_iso = it.is_written())
            });
        }
    }
    super::step(host, request, &context, Event::Pool(PoolEvent::Bind(binding.clone().into())))
        .map(drop)
}

/// The operator's request, with what the binding decides in its place.
pub(crate) fn effective<'a>(record: &Record, request: &'a Request) -> Cow<'a, Request> {
    let Some(binding) = &record.binding else { return Cow::Borrowed(request) };
    // Only its pool reinstalls a node: any other way would go past the drain and the quorum.
    let is_final = record.has_joined() || binding.leaving.is_some();
    let generation = if is_final {
        record.spent_generation()
    } else {
        binding.generation.max(request.generation)
    };
    let (own, pools) = (request.replace_install_id.clone(), binding.replaces.clone());
    Cow::Owned(Request {
        role: binding.role.clone(),
        hostname: binding
            .kept_hostname
            .clone()
            .filter(|_| request.hostname.is_empty())
            .unwrap_or_else(|| request.hostname.clone()),
        profile: Some(binding.profile.clone()),
        replace_install_id: if generation == binding.generation {
            pools.or(own)
        } else {
            own.or(pools)
        },
        generation,
        retire: false,
        ..request.clone()
    })
}

pub(super) fn apply(
    host: &mut Host,
    request: &Request,
    context: &Context,
    event: PoolEvent,
) -> Result<Vec<Notice>, Rejection> {
    let (record, now) = (&mut host.record, context.now);
    let bound_to = |record: &Record, machine: &str| {
        let binding = record.binding.clone().filter(|binding| binding.machine == machine);
        binding.ok_or_else(|| Rejection(format!("the host is not that of the Machine {machine}")))
    };
    match event {
        PoolEvent::Bind(binding) => {
            bind(host, request, context, *binding).map(|notice| vec![notice])
        }
        PoolEvent::Joined(machine) => {
            bound_to(record, &machine)?;
            let is_due = record.bound_install().is_some_and(|install| install.begun);
            let notice = record.life.edit(|last, _| {
                let last = last.as_mut().filter(|_| is_due)?;
                Some(install::finish(last, "The Node is Ready", now))
            });
            let notice = notice.ok_or(Rejection("the host has not been installed".into()))?;
            if record.is_at(RenewalStep::Installing) {
                renewal::end(record, None);
            }
            record.node = Some(NodeReport { state: NodeState::Ready, since: now });
            Ok(Vec::from_iter(notice))
        }
        PoolEvent::Renew(machine, next) => {
            bound_to(record, &machine)?;
            Ok(vec![renewal::advance(record, next, now)?])
        }
        PoolEvent::EndRenewal(machine, failure) => {
            bound_to(record, &machine)?;
            Ok(Vec::from_iter(renewal::end(record, failure)))
        }
        PoolEvent::NodeSeen(machine, state) => {
            bound_to(record, &machine)?;
            record.node.take_if(|node| node.state != state);
            record.node.get_or_insert(NodeReport { state, since: now });
            Ok(Vec::new())
        }
        PoolEvent::Mended(machine) => {
            record.binding =
                Some(Binding { last_repair: None, ..*bound_to(record, &machine)? }.into());
            Ok(Vec::new())
        }
        PoolEvent::Leave { machine, is_scale_down } => {
            let mut binding = bound_to(record, &machine)?;
            binding.leaving.get_or_insert(Leaving { since: now, is_scale_down });
            // One that is fenced stays off: its pods may have been started elsewhere.
            binding.renewal.take_if(|it| it.step != RenewalStep::Fencing);
            let notice = Notice::normal(
                "Unbinding",
                format!("The host is leaving the cluster {}", binding.cluster),
            );
            record.binding = Some(binding);
            Ok([notice]
                .into_iter()
                .chain(install::cancel(record, "the host is leaving its pool", now))
                .collect())
        }
        PoolEvent::Release(machine, parting) => {
            release(*bound_to(record, &machine)?, record, parting, now)
        }
    }
}

fn bind(
    host: &mut Host,
    request: &Request,
    context: &Context,
    mut binding: Binding,
) -> Result<Notice, Rejection> {
    let record = &mut host.record;
    let refuse = |why: String| Err(Rejection(why));
    if let Some(maintenance) = &record.maintenance {
        return refuse(format!("the host is in maintenance: {}", maintenance.reason));
    }
    let former = record.binding.clone();
    if let Some(former) = &former {
        let is_recalled = former.machine == binding.machine && former.leaving.is_none();
        let Some(recall) =
            former.renewal.as_ref().filter(|it| is_recalled && it.step == RenewalStep::Recalling)
        else {
            return refuse(format!("the host is bound to the NodePool {}", former.pool));
        };
        let rollout = recall.rollout.and(binding.rollout);
        binding.renewal = Some(Renewal {
            step: RenewalStep::Installing,
            since: context.now,
            rollout,
            ..recall.clone()
        });
        binding.kept_hostname = record.install().map(|last| last.hostname.clone());
        binding.last_repair = former.last_repair.filter(|_| recall.cause != RenewalCause::Rollout);
        // That holds it to the disk that it has.
        record
            .approval
            .iter_mut()
            .for_each(|approval| approval.kept_for = Some(binding.cluster_id.clone()));
    } else if request.profile.is_some() || context.infra_env_profile.is_some() {
        return refuse("the host has an InstallProfile of its own or of its InfraEnv".into());
    }
    if Role::parse(&request.role) != Ok(Role::AutoAssign) && request.role != binding.role {
        return refuse(format!("the host has the role {}", request.role));
    }
    if request.retire || request.erase.is_some() {
        return refuse("the host is being retired, as spec.retire or spec.erase is set".into());
    }
    // Only what a pool put there. Any other install is overwritten on the operator's word alone.
    let last = record.install().filter(|install| install.cluster_id.is_some());
    let marks: Vec<_> = host
        .hardware
        .iter()
        .flat_map(|hardware| &hardware.disks)
        .filter_map(|disk| disk.install_id())
        .collect();
    let mut ours =
        last.into_iter().flat_map(|install| std::iter::once(&install.id).chain(&install.replaces));
    binding.replaces = ours.find(|id| marks.contains(&id.as_str())).cloned();
    binding.generation = request.generation.max(record.spent_generation().saturating_add(1));
    binding.leaving = None;
    let message = match former {
        None => format!(
            "The NodePool {} binds the host to the Machine {}",
            binding.pool, binding.machine
        ),
        Some(_) => format!(
            "The NodePool {} reimages the host with the InstallProfile {}",
            binding.pool, binding.profile
        ),
    };
    (record.binding, record.released, record.node) = (Some(binding.into()), None, None);
    Ok(Notice::normal("Bound", message))
}

fn release(
    binding: Binding,
    record: &mut Record,
    parting: Parting,
    now: Timestamp,
) -> Result<Vec<Notice>, Rejection> {
    let was_used = record.may_have_joined();
    let suspension = match (parting, &binding.leaving) {
        (Parting::Unused, _) if was_used => {
            return Err(Rejection("the host has begun to write its disk".into()));
        }
        (Parting::Removed, None) => {
            return Err(Rejection("the host has not left its cluster".into()));
        }
        (Parting::Unused, None)
        | (Parting::Unused | Parting::Removed, Some(Leaving { is_scale_down: true, .. })) => None,
        (Parting::Unused | Parting::Removed, Some(_)) => Some("its Machine was deleted"),
        (Parting::Abandoned, _) => Some("its NodePool or HostedCluster was deleted"),
    };
    let runs_old_system = record
        .bound_install()
        .is_some_and(|install| install.is_written() && !install.returned_to_iso);
    let mut notices = vec![Notice::normal(
        "Unbound",
        format!("The NodePool {} has released the host", binding.pool),
    )];
    notices.extend(install::cancel(record, "the host was released from its pool", now));
    notices.extend(suspension.and_then(|why| approval::suspend(record, why.into())));
    if let Some(approval) = record.approval.as_mut().filter(|_| was_used) {
        approval.kept_for = Some(binding.cluster_id.clone());
    }
    let is_fenced =
        record.is_at(RenewalStep::Fencing) && parting == Parting::Removed && suspension.is_some();
    (record.binding, record.node) = (None, None);
    record.released = Some(Released {
        is_fenced,
        removed_from: (parting == Parting::Removed).then_some(binding.cluster_id),
        runs_old_system,
        is_recalled: runs_old_system && suspension.is_none(),
    });
    Ok(notices)
}

/// Ends a binding that a backup caught while its host was leaving: the host may have joined again since.
pub(super) fn stop_leaving(record: &mut Record, now: Timestamp) -> Vec<Notice> {
    let binding = record.binding.clone().filter(|binding| binding.leaving.is_some());
    binding
        .and_then(|binding| release(*binding, record, Parting::Abandoned, now).ok())
        .unwrap_or_default()
}

/// Why the approval of a host that a pool has used does not cover what is now asked of it.
pub(super) fn check_reuse(record: &Record) -> Result<(), &'static str> {
    let Some(cluster_id) = record.approval.as_ref().and_then(|approval| approval.kept_for.as_ref())
    else {
        return Ok(());
    };
    let is_same = |last: &crate::Install| {
        record.approved_disks().map(|it| &it.identity).eq(last.disks().map(|it| &it.identity))
    };
    if record.binding.as_ref().is_none_or(|binding| binding.cluster_id != *cluster_id) {
        Err("the approval holds only for the cluster that the host has left")
    } else if !record.install().is_some_and(is_same) {
        Err("the approval holds only for the disk that the host had in its cluster")
    } else {
        Ok(())
    }
}
