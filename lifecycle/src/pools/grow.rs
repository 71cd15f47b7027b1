//! Giving Machines their hosts: the initialiser first, then one server at a time, then the workers.

use kube::ResourceExt;

use super::fit::{self, Choice, Way};
use super::roster::{Member, Roster};
use super::terms::node_labels;
use super::{Action, PoolsPlan, node_name};
use crate::{Parting, PoolEvent};
use muster_assisted_api::resources::{Agent, Initialiser, NodePool, address};
use muster_assisted_api::rest::Stage;

/// Takes the next step for a host that is on its way into the cluster.
pub(super) fn go_on(
    roster: &Roster<'_>,
    pool: &NodePool,
    member: &Member<'_>,
    plan: &mut PoolsPlan,
) {
    let (situation, machine) = (roster.situation, member.binding.machine.clone());
    let is_chosen = plan
        .cluster
        .initialiser
        .as_ref()
        .is_some_and(|chosen| chosen.agent == member.agent.name_any());
    let is_out_of_turn = situation.is_forming() && !is_chosen;
    let is_unused = !member.record.may_have_joined() && !member.record.is_rebound();
    if is_unused && (!member.agent.shows_connected() || is_out_of_turn) {
        return plan.tell(member, PoolEvent::Release(machine, Parting::Unused));
    }
    // A kubelet may not give itself every label.
    let mut labels = node_labels(pool, Some(member.agent));
    labels.retain(|key, value| member.node.is_some_and(|node| node.labels.get(key) != Some(value)));
    match member.node {
        Some(node) if !labels.is_empty() => {
            plan.actions.push(Action::Label(node.name.clone(), labels))
        }
        Some(node) if node.is_ready && (node.is_server || !member.is_server()) => {
            plan.tell(member, PoolEvent::Joined(machine))
        }
        None if situation.control_plane.is_ok()
            && member
                .record
                .bound_install()
                .is_some_and(|install| install.stage != Stage::Failed) =>
        {
            plan.actions.push(Action::Admit { agent: member.agent.name_any(), machine });
        }
        _ => {}
    }
}

/// Binds hosts to the pool's vacant Machines, as far as it is their turn.
pub(super) fn fill<'a>(
    roster: &Roster<'a>,
    pool: &NodePool,
    choice: &mut Choice<'a>,
    plan: &mut PoolsPlan,
) {
    let (situation, mut vacant) = (roster.situation, roster.vacant(pool));
    if vacant.is_empty() || roster.staying(pool).len() > plan.wanted(pool) {
        return;
    }
    if situation.is_forming() {
        return if pool.is_master() {
            form(roster, pool, &vacant[0].name_any(), choice, plan)
        } else {
            plan.hold(pool, "the workers wait for the first server")
        };
    }
    let Ok(control_plane) = situation.control_plane else { return };
    let joining = roster.members.iter().find(|member| member.is_server() && member.is_joining());
    if let Some(server) = joining {
        return plan.hold(
            pool,
            &format!("it waits for the server of the Machine {} to join", server.binding.machine),
        );
    }
    if plan.changes_servers {
        return plan.hold(pool, "it waits for a server to join or leave");
    }
    let check = |agent: &Agent| Action::Check {
        agent: address(agent),
        targets: control_plane.targets.clone(),
    };
    plan.actions.extend(choice.to_check_again.iter().map(|agent| check(agent)));
    if choice.fitting.len() < vacant.len() {
        plan.lack(pool, vacant.len() - choice.fitting.len(), &choice.unfit, situation.cluster);
    }
    vacant.truncate(if pool.is_master() { 1 } else { usize::MAX });
    for machine in vacant {
        let mut candidates = std::iter::from_fn(|| choice.take());
        let Some(host) = candidates.find(|host| plan.taken.insert(node_name(host.agent))) else {
            return;
        };
        plan.changes_servers |= pool.is_master();
        match host.way {
            Way::Open => plan.tell_agent(
                host.agent,
                PoolEvent::Bind(fit::binding(situation, pool, &machine.name_any()).into()),
            ),
            Way::Unknown => plan.actions.push(check(host.agent)),
            Way::BeingChecked => {}
        }
    }
}

/// Chooses the initialiser in one round, and binds it in a later one, when the choice is known to be stored.
fn form(
    roster: &Roster<'_>,
    pool: &NodePool,
    machine: &str,
    choice: &mut Choice<'_>,
    plan: &mut PoolsPlan,
) {
    let situation = roster.situation;
    if !roster.members.is_empty() || plan.changes_servers {
        return plan.hold(pool, "it waits for the first server");
    }
    let has_founded = |agent: &Agent| {
        agent
            .record()
            .is_some_and(|record| record.founded.as_deref() == Some(situation.cluster.id()))
    };
    let stored = situation.cluster.status.as_ref().and_then(|status| status.initialiser.as_ref());
    let chosen = stored.map(|stored| {
        situation.hosts.iter().find(|agent| agent.uid().as_ref() == Some(&stored.uid))
    });
    if matches!(chosen, Some(None)) || situation.hosts.iter().any(|agent| has_founded(agent)) {
        let why = "the first server may have formed the cluster and is lost, so no other is chosen; bring it back, or give it up with `muster cluster retry`";
        return plan.hold(pool, why);
    }
    match chosen.flatten() {
        Some(agent) if choice.fitting.iter().any(|host| std::ptr::eq(host.agent, &**agent)) => {
            let mut binding = fit::binding(situation, pool, machine);
            binding.initialises = true;
            plan.cluster.initialiser = stored.cloned();
            plan.tell_agent(agent, PoolEvent::Bind(binding.into()));
            plan.changes_servers = true;
        }
        // Another master pool may yet take it in this round.
        Some(_) => plan.cluster.initialiser = None,
        None => match choice.take() {
            Some(host) => {
                plan.cluster.initialiser = Some(Initialiser {
                    agent: host.agent.name_any(),
                    uid: host.agent.uid().unwrap_or_default(),
                });
                plan.changes_servers = true;
            }
            None => plan.lack(pool, roster.vacant(pool).len(), &choice.unfit, situation.cluster),
        },
    }
}
