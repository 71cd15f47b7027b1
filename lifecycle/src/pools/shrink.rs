//! Taking hosts out of a cluster: cordon, drain, leave etcd, delete the Node, release.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::observed::Membership;
use super::policy::drain_timeout;
use super::roster::{Member, Roster};
use super::{Action, PoolsPlan, drain};
use crate::{Parting, PoolEvent};
use muster_assisted_api::resources::{Agent, Machine, NodePool};
use muster_assisted_api::rest::Stage;

const NO_QUORUM: &str = "a server stays, because the cluster would lose its last one or etcd its quorum; add a server, or mend or delete those that are down";

/// Picks the hosts that are to leave: those whose Machine is gone, and the surplus.
pub(super) fn choose(roster: &Roster<'_>, pool: &NodePool, plan: &mut PoolsPlan) {
    let mut staying = roster.staying(pool);
    let Some(surplus) = staying.len().checked_sub(plan.wanted(pool)) else {
        // The replacement comes first. A namespace that is being deleted refuses it, and so loses no Node.
        return;
    };
    for orphan in roster
        .members_of(pool)
        .filter(|member| member.machine.is_none() && member.binding.leaving.is_none())
    {
        begin(roster, pool, orphan, false, plan);
    }
    staying.sort_by_key(|machine| worth(roster, machine));
    for machine in &staying[..surplus] {
        match roster.member_of(machine) {
            Some(member) if member.record.maintenance.is_some() => plan.obstruct(
                pool,
                "Maintenance",
                "a host that is in maintenance stays; end that, or delete its Machine",
            ),
            Some(member) => begin(roster, pool, member, true, plan),
            None => plan.actions.push(Action::DeleteMachine(machine.name_any())),
        }
    }
}

/// The least first: no host, being renewed, the longest empty in an autoscaled pool, not joined, not Ready, outdated,
/// fewest pods, newest. Those in maintenance come last.
fn worth<'a>(roster: &Roster<'_>, machine: &'a Machine) -> impl Ord + use<'a> {
    let member = roster.member_of(machine);
    let pods = member.and_then(|member| member.node).map_or(0, |node| roster.pods_on(node).len());
    let empty_since = machine.status.as_ref().and_then(|status| status.empty_since);
    let progress = member.map(|member| {
        (member.record.may_have_joined(), member.record.has_joined(), member.is_ready())
    });
    (
        member
            .map(|member| (member.record.maintenance.is_some(), member.binding.renewal.is_none())),
        empty_since.unwrap_or(Timestamp::MAX),
        progress,
        machine.status.as_ref().and_then(|status| status.up_to_date),
        pods,
        Reverse(&machine.metadata.creation_timestamp),
        &machine.metadata.name,
    )
}

pub(super) fn begin(
    roster: &Roster<'_>,
    pool: &NodePool,
    member: &Member<'_>,
    is_scale_down: bool,
    plan: &mut PoolsPlan,
) {
    if is_blind(roster, member) {
        return;
    }
    if member.is_server() {
        // It votes before it has a Node, and only a Node can be taken out of etcd.
        let situation = roster.situation;
        let is_booting = member.record.bound_install().is_some_and(|install| {
            install.stage == Stage::Rebooting
                && !crate::is_overdue(member.record.phase(), situation.now)
        });
        if is_booting && situation.has_formed() && member.node.is_none_or(|node| !node.is_server) {
            return plan.hold(
                pool,
                "a server that may be in etcd already can leave only once it has a Node",
            );
        }
        if member.node.is_some_and(|node| !roster.can_spare(node)) {
            return plan.hold(pool, NO_QUORUM);
        }
        // Losing one that is down costs nothing, and may be what the others wait for.
        let is_another_leaving = roster
            .other_servers(member)
            .any(|other| other.binding.leaving.is_some() || other.binding.renewal.is_some());
        if member.is_ready() && (is_another_leaving || plan.changes_servers) {
            return;
        }
        plan.changes_servers = true;
    }
    plan.tell(member, PoolEvent::Leave { machine: member.binding.machine.clone(), is_scale_down });
}

/// Whether the host may have a Node that cannot be seen now.
fn is_blind(roster: &Roster<'_>, member: &Member<'_>) -> bool {
    roster.situation.control_plane.is_err()
        && member.record.may_have_joined()
        && roster.situation.has_formed()
}

/// Takes the next step for a host that is leaving, and says what that is.
pub(super) fn go_on(
    roster: &Roster<'_>,
    pool: &NodePool,
    member: &Member<'_>,
    plan: &mut PoolsPlan,
) -> String {
    if is_blind(roster, member) {
        return "Its Node cannot be removed while the cluster does not answer".into();
    }
    let Some(node) = member.node else {
        match member.machine {
            Some(machine) => plan.actions.push(Action::DeleteMachine(machine.name_any())),
            None => plan
                .tell(member, PoolEvent::Release(member.binding.machine.clone(), Parting::Removed)),
        }
        return "Its Node is gone".into();
    };
    if node.is_terminating {
        return "Its Node is deleted, and a finalizer holds it".into();
    }
    if node.membership != Membership::Removing && !roster.can_spare(node) {
        plan.hold(pool, NO_QUORUM);
        return "Its Node cannot be spared".into();
    }
    let is_first = !(member.is_server() && std::mem::replace(&mut plan.changes_servers, true));
    let timeout = drain_timeout(pool).unwrap_or(SignedDuration::MAX);
    if let Some(draining) = drain::drain(roster, node, timeout, plan).filter(|it| !it.is_overdue) {
        return draining.message;
    }
    drain::remove(roster, node, is_first, plan);
    "Its Node is being removed".into()
}

/// Keeps work away from a host that was removed and has registered again.
pub(super) fn hold_strays(roster: &Roster<'_>, plan: &mut PoolsPlan) {
    let was_removed = |agent: &&Agent| {
        agent.record().and_then(|record| record.released.as_ref()?.removed_from.as_deref())
            == Some(roster.situation.cluster.id())
    };
    for agent in roster.free().filter(was_removed) {
        let stray = roster
            .nodes()
            .iter()
            .find(|node| node.agent == agent.metadata.name && !node.is_cordoned);
        plan.actions.extend(stray.map(|node| Action::Cordon(node.name.clone())));
    }
}
