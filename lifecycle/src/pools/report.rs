//! The statuses of Machines and pools.

use jiff::Timestamp;

use super::observed::provider_id;
use super::roster::Roster;
use crate::Notice;
use crate::host::report::JOIN_FAILS;
use muster_assisted_api::resources::{
    Conditions, Machine, MachineStatus, NodePool, NodePoolStatus, Phase, RolloutState,
    RolloutTarget, Unfit,
};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::text;

const MAX_UNFIT: usize = 100;

/// What stands in a pool's way.
#[derive(Default)]
pub(super) struct Obstacle {
    pub(super) reason: &'static str,
    pub(super) message: String,
    pub(super) unfit: Vec<Unfit>,
}

impl Obstacle {
    pub(super) fn shortfall(
        missing: usize,
        unfit: &[Unfit],
        cluster: &muster_assisted_api::resources::HostedCluster,
    ) -> Self {
        let mut message = format!("it lacks {missing} of its hosts. ");
        message += &match unfit.first() {
            Some(Unfit { agent, reason }) => {
                format!("{} do not fit, as status.unfit says; {agent}: {reason}", unfit.len())
            }
            None => "No other host is free".into(),
        };
        // Whether there are any such hosts is the other namespace's own affair.
        if Some(cluster.agent_namespace()) != cluster.metadata.namespace.as_deref() {
            message += &format!(
                ". Hosts of another namespace count only if their InfraEnv lists this one in spec.allowedPoolNamespaces, or that namespace has the Secret {}",
                super::consent_secret(cluster.metadata.namespace.as_deref().unwrap_or_default())
            );
        }
        Self {
            reason: "NotEnoughHosts",
            message,
            unfit: unfit.iter().take(MAX_UNFIT).cloned().collect(),
        }
    }
}

/// `step` is what is being done to its host, if that is leaving, is being renewed or is in maintenance.
pub(super) fn machine(
    roster: &Roster<'_>,
    pool: &NodePool,
    machine: &Machine,
    target: Option<&RolloutTarget>,
    step: Option<String>,
) -> MachineStatus {
    let previous = machine.status.clone().unwrap_or_default();
    let Some(member) = roster.member_of(machine) else {
        return match previous.provider_id {
            Some(_) => {
                let message = "Its Agent was deleted, or is no longer bound to it. Delete its Node, and then this Machine to get another host".into();
                MachineStatus { phase: Phase::Failed, message, empty_since: None, ..previous }
            }
            None => MachineStatus {
                message: "It waits for a host; its NodePool says why".into(),
                ..MachineStatus::default()
            },
        };
    };
    let (install, agent) = (member.record.bound_install(), member.agent.metadata.name.clone());
    let hosts_word = || {
        member
            .agent
            .status
            .as_ref()
            .map(|status| status.debug_info.state_info.clone())
            .unwrap_or_default()
    };
    let is_blind = roster.situation.control_plane.is_err();
    let is_drained = step.as_deref() == Some(super::care::DRAINED);
    let (phase, message) = match (step, install.map(|install| install.stage)) {
        (Some(step), _) if member.binding.leaving.is_some() => (Phase::Deleting, step),
        (Some(step), _) if member.binding.renewal.is_some() => (Phase::Provisioning, step),
        (Some(step), _) => {
            (if member.is_ready() { Phase::Running } else { Phase::Provisioned }, step)
        }
        (None, Some(Stage::Done)) if is_blind => {
            (Phase::Unknown, "The cluster does not answer".into())
        }
        (None, Some(Stage::Done)) if member.is_ready() => (Phase::Running, String::new()),
        (None, Some(Stage::Done)) if member.node.is_none() => {
            (Phase::Failed, "Its Node was deleted. Delete this Machine to get another host".into())
        }
        (None, Some(Stage::Done | Stage::Rebooting)) if member.node.is_some() => {
            (Phase::Provisioned, "Its Node is not Ready".into())
        }
        (None, Some(Stage::Rebooting)) => (Phase::Provisioned, hosts_word()),
        (None, Some(Stage::Failed)) if member.binding.initialises => {
            (Phase::Failed, format!("{}, or give it up with `muster cluster retry`", hosts_word()))
        }
        (None, Some(Stage::Failed)) => {
            (Phase::Failed, format!("{}, or delete this Machine to get another host", hosts_word()))
        }
        (None, _) => (Phase::Provisioning, hosts_word()),
    };
    let is_empty = pool.spec.autoscaling.is_some()
        && member.record.has_joined()
        && member.is_left_alone()
        && member.node.is_some_and(|node| roster.pods_on(node).is_empty());
    MachineStatus {
        phase,
        message,
        is_drained,
        up_to_date: target.map(|target| member.record.has_joined() && !member.is_outdated(target)),
        provider_id: agent
            .as_deref()
            .filter(|_| member.record.may_have_joined() || member.record.is_rebound())
            .map(provider_id),
        agent,
        node_name: member
            .node
            .map(|node| node.name.clone())
            .or(previous.node_name.filter(|_| is_blind)),
        version: member
            .node
            .map(|node| node.version.clone())
            .or(previous.version.filter(|_| is_blind)),
        empty_since: is_empty.then(|| previous.empty_since.unwrap_or(roster.situation.now)),
    }
}

/// `hosts` counts those that are bound to it, also without a Machine, and `wanted` those that it is to have.
pub(super) fn pool(
    pool: &NodePool,
    machines: &[&MachineStatus],
    (hosts, wanted): (usize, usize),
    obstacle: Option<Obstacle>,
    now: Timestamp,
) -> NodePoolStatus {
    let previous = pool.status.clone().unwrap_or_default();
    let running: Vec<_> =
        machines.iter().filter(|machine| machine.phase == Phase::Running).collect();
    let failing = machines.iter().find(|machine| machine.message.starts_with(JOIN_FAILS));
    // The server that the others wait for may be the one whose join fails.
    let obstacle = obstacle.filter(|it| it.reason != "WaitingForServers" || failing.is_none());
    let obstacle = obstacle.or_else(|| {
        let failed = machines.iter().filter(|machine| machine.phase == Phase::Failed).count();
        let (reason, message) = match failed {
            0 if running.len() == wanted && hosts == wanted => return None,
            0 if hosts > wanted => {
                ("ScalingDown", format!("{} of its hosts are leaving", hosts - wanted))
            }
            0 => {
                let ready = format!("{} of {wanted} Nodes are Ready", running.len());
                match failing {
                    Some(machine) => ("JoinFailing", format!("{ready}. {}", machine.message)),
                    None => ("WaitingForNodes", ready),
                }
            }
            _ => ("MachinesFailed", format!("{failed} of its Machines have failed")),
        };
        Some(Obstacle { reason, message, unfit: Vec::new() })
    });
    let mut conditions = Conditions::after(&previous.conditions, now);
    match &obstacle {
        Some(Obstacle { reason, message, .. }) => {
            conditions.set("Ready", false, reason, text::plain(message))
        }
        None => conditions.set("Ready", true, "AsExpected", ""),
    }
    conditions.set("AllMachinesReady", running.len() == machines.len(), "AsExpected", "");
    conditions.set("AutoscalingEnabled", pool.spec.autoscaling.is_some(), "AsExpected", "");
    let repairs = pool.spec.management.as_ref().is_some_and(|it| it.auto_repair);
    conditions.set("AutorepairEnabled", repairs, "AsExpected", "");
    NodePoolStatus {
        observed_generation: pool.metadata.generation,
        replicas: running.len() as i32,
        version: running.iter().filter_map(|machine| machine.version.clone()).min(),
        unfit: obstacle.map(|obstacle| obstacle.unfit).unwrap_or_default(),
        conditions: conditions.finish(),
        ..previous
    }
}

/// The Events that tell how `pool` has come to the status `new`.
pub fn notices(pool: &NodePool, new: &NodePoolStatus) -> Vec<Notice> {
    let rollout = new.rollout.as_ref().filter(|it| {
        pool.rollout().is_none_or(|old| (old.number, old.state) != (it.number, it.state))
    });
    let rollout = rollout.map(|it| {
        let said = |what: &str| {
            format!("Rollout {} of the InstallProfile {} {what}", it.number, it.target.profile)
        };
        match it.state {
            RolloutState::Running => Notice::normal("RolloutRunning", said("is running")),
            RolloutState::Paused => Notice::normal("RolloutPaused", said("is paused")),
            RolloutState::Cancelled => Notice::normal("RolloutCancelled", said("is called off")),
            RolloutState::Completed => {
                Notice::normal("RolloutCompleted", said(&format!("is done: {}", it.message)))
            }
            RolloutState::Stopped => {
                Notice::warning("RolloutStopped", said(&format!("has stopped: {}", it.message)))
            }
        }
    });
    let old = pool.status.as_ref().and_then(|status| status.withheld_repair.as_ref());
    let withheld = new.withheld_repair.as_ref().filter(|it| old != Some(it));
    rollout.into_iter().chain(withheld.map(|why| Notice::warning("RepairWithheld", why))).collect()
}
