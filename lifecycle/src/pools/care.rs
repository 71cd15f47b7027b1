//! Looking after the hosts that a pool keeps: what their Nodes say, maintenance, and what a renewal leaves behind.

use jiff::SignedDuration;
use muster_assisted_api::record::{NodeState, RenewalStep};
use muster_assisted_api::resources::Condition;

use super::roster::{Member, Roster};
use super::{Action, PoolsPlan, drain};
use crate::PoolEvent;

/// An API that is silent for less, as at its own restart, costs no write for each host.
const BLINK: SignedDuration = SignedDuration::from_secs(60);

/// A Node that fails again within this long gets the next step of the repair, and not the same one.
const PROBATION: SignedDuration = SignedDuration::from_hours(1);

/// For a host in maintenance, it says how far the drain has come.
pub(super) fn go_on(
    roster: &Roster<'_>,
    member: &Member<'_>,
    plan: &mut PoolsPlan,
) -> Option<String> {
    note_node(roster, member, plan);
    let node = member.node?;
    let is_fenced = member.binding.renewal.as_ref().is_some_and(|it| it.fenced_at.is_some());
    if node.out_of_service_at.is_some() && !is_fenced {
        plan.actions.push(Action::ReturnToService(node.name.clone()));
    }
    if member.binding.leaving.is_some() {
        return None;
    }
    if member.is_left_alone() && node.cordoned_at.is_some() {
        plan.actions.push(Action::Uncordon(node.name.clone()));
    }
    member.record.maintenance.as_ref()?;
    let draining = drain::drain(roster, node, SignedDuration::MAX, plan);
    Some(draining.map_or(DRAINED.into(), |it| it.message))
}

pub(super) const DRAINED: &str = "Its host is in maintenance, and its Node is drained";

fn note_node(roster: &Roster<'_>, member: &Member<'_>, plan: &mut PoolsPlan) {
    let (situation, known, machine) =
        (roster.situation, member.record.node.as_ref(), || member.binding.machine.clone());
    if !member.record.has_joined()
        || member.binding.leaving.is_some()
        || member.record.is_at(RenewalStep::Recalling)
    {
        return;
    }
    let state = match member.node {
        _ if situation.control_plane.is_err() => {
            let since = Condition::find(&plan.cluster.conditions, "Available")
                .and_then(|it| it.last_transition_time);
            if since.is_none_or(|since| situation.now.duration_since(since) < BLINK) {
                return;
            }
            NodeState::Unseen
        }
        Some(node) if node.is_ready => NodeState::Ready,
        Some(_) => NodeState::NotReady,
        None => NodeState::Missing,
    };
    match known.filter(|known| known.state == state) {
        None => plan.tell(member, PoolEvent::NodeSeen(machine(), state)),
        Some(known)
            if member.binding.last_repair.is_some()
                && member.is_in_service()
                && situation.now.duration_since(known.since) >= PROBATION =>
        {
            plan.tell(member, PoolEvent::Mended(machine()))
        }
        Some(_) => {}
    }
}
