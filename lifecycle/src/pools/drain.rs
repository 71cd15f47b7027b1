//! Taking a Node's work away, and taking the Node out of its cluster.

use jiff::SignedDuration;

use super::observed::{Membership, Node};
use super::roster::Roster;
use super::{Action, PoolsPlan};

/// A drain that has not ended.
pub(super) struct Draining {
    pub(super) message: String,
    /// Whether it has taken longer than it may.
    pub(super) is_overdue: bool,
}

/// Cordons `node` and evicts its pods, as far as their disruption budgets allow. `None` once it has none.
pub(super) fn drain(
    roster: &Roster<'_>,
    node: &Node,
    timeout: SignedDuration,
    plan: &mut PoolsPlan,
) -> Option<Draining> {
    let Some(cordoned_at) = node.cordoned_at.filter(|_| node.is_cordoned) else {
        plan.actions.push(Action::Cordon(node.name.clone()));
        return Some(Draining { message: "Its Node is being cordoned".into(), is_overdue: false });
    };
    // A kubelet that is down never reports that its pods have ended.
    let pods: Vec<_> =
        roster.pods_on(node).iter().filter(|pod| node.is_ready || !pod.is_terminating).collect();
    let first = pods.first()?;
    let is_overdue = roster.situation.now.duration_since(cordoned_at) >= timeout;
    let to_evict = pods.iter().filter(|pod| !pod.is_terminating && !is_overdue);
    plan.actions.extend(
        to_evict
            .map(|pod| Action::Evict { namespace: pod.namespace.clone(), pod: pod.name.clone() }),
    );
    let message = format!(
        "Its Node is being drained of {} pods, such as {}/{}",
        pods.len(),
        first.namespace,
        first.name
    );
    Some(Draining { message, is_overdue })
}

/// Takes `node` out of etcd if it `has_turn`, and then deletes it.
pub(super) fn remove(roster: &Roster<'_>, node: &Node, has_turn: bool, plan: &mut PoolsPlan) {
    // A server that is joining may be in etcd before it has a Node, where it cannot be counted.
    let is_in_flux = roster.nodes().iter().any(|other| other.membership == Membership::Removing)
        || (node.is_ready
            && roster.members.iter().any(|other| other.is_server() && other.is_joining()));
    match node.membership {
        Membership::None => {
            plan.actions.push(Action::DeleteNode { name: node.name.clone(), uid: node.uid.clone() })
        }
        Membership::Member if has_turn && !is_in_flux => {
            plan.actions.push(Action::RemoveMember(node.name.clone()))
        }
        Membership::Member | Membership::Removing => {}
    }
}
