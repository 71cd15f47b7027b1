//! What to do for one cluster and its pools, as a pure function.
//!
//! [`plan`] keeps nothing between rounds, and no action of a round depends on another's success. So the service may
//! stop at any point, and any action may fail or be repeated.

mod autoscale;
mod batch;
mod care;
mod drain;
mod fit;
mod grow;
pub mod join;
mod observed;
mod policy;
mod renew;
mod repair;
mod report;
mod rollout;
mod roster;
mod shrink;
mod terms;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
pub use observed::{
    CORDONED_AT, Membership, Node, OUT_OF_SERVICE, Pod, Size, TAINT_VALUE, removal_annotation,
};
pub use report::notices;
pub use rollout::{is_due, restore};
pub use terms::{Endpoint, check};

use self::fit::Choice;
use self::policy::Policy;
use self::renew::Keeper;
use self::report::Obstacle;
use self::roster::{Member, Roster};
use self::terms::Terms;
use crate::clusters::release;
use crate::{Binding, PoolEvent, Profile, Rejection};
use muster_assisted_api::record::RenewalStep;
use muster_assisted_api::resources::{
    Agent, Conditions, ControlPlaneState, HostedCluster, HostedClusterStatus, InstallProfile,
    KubernetesRelease, Machine, MachineStatus, NodePool, NodePoolStatus, RolloutTarget, Unfit,
    address,
};

/// A cluster whose API answers.
#[derive(Clone, Debug, Default)]
pub struct ControlPlane {
    /// As [`Endpoint::targets`] gives them.
    pub targets: Vec<String>,
    /// Its Nodes.
    pub nodes: Vec<Node>,
    /// Its pods. They may be left out unless [`needs_pods`].
    pub pods: Vec<Pod>,
}

/// Why there is no [`ControlPlane`].
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    /// The HostedCluster or one of its Secrets is wrong.
    Invalid(String),
    /// Its API does not answer.
    Silent(String),
}

/// All that a round is decided on. The cluster and the pools have their ids.
pub struct Situation<'a> {
    /// The cluster.
    pub cluster: &'a HostedCluster,
    /// Its pools.
    pub pools: &'a [NodePool],
    /// The Machines of its namespace.
    pub machines: &'a [Machine],
    /// The hosts that it has, and those that it may bind.
    pub hosts: &'a [Arc<Agent>],
    /// What its API says.
    pub control_plane: Result<&'a ControlPlane, &'a Absence>,
    /// Says why the lifecycle would refuse a binding, if it would.
    pub try_binding: &'a dyn Fn(&Agent, &Binding) -> Result<(), Rejection>,
    /// Says why a pool's hosts could not join once they are installed, if that is known.
    pub check_join: &'a dyn Fn(&NodePool) -> Result<(), Rejection>,
    /// What a pool would install, as [`target`] gives it.
    pub target_of: &'a dyn Fn(&NodePool) -> Option<RolloutTarget>,
    /// The time.
    pub now: Timestamp,
}

impl Situation<'_> {
    fn has_formed(&self) -> bool {
        !self.cluster.is_own()
            || self.control_plane.is_ok()
            || self.cluster.status.as_ref().is_some_and(|status| status.formed)
    }

    fn is_forming(&self) -> bool {
        !self.has_formed() && matches!(self.control_plane, Err(Absence::Silent(_)))
    }
}

/// One thing to do. An Agent is named by its namespace and name.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Give the pool this many more Machines.
    AddMachines(String, usize),
    /// Delete a Machine.
    DeleteMachine(String),
    /// Set a pool's `spec.replicas`.
    Scale(String, i32),
    /// Apply an event to an Agent.
    Tell((String, String), PoolEvent),
    /// Have a host check that it can reach the control plane.
    Check {
        /// Its Agent.
        agent: (String, String),
        /// What it must reach.
        targets: Vec<String>,
    },
    /// Keep the way open for a host that is about to join.
    Admit {
        /// Its Agent's name.
        agent: String,
        /// Its Machine.
        machine: String,
    },
    /// Give a Node labels.
    Label(String, BTreeMap<String, String>),
    /// Keep new pods off a Node, and note the time in [`CORDONED_AT`].
    Cordon(String),
    /// Undo that.
    Uncordon(String),
    /// Give a Node whose host is known to be off the taint [`OUT_OF_SERVICE`].
    MarkOutOfService(String),
    /// Undo that.
    ReturnToService(String),
    /// Evict a pod, if its disruption budget allows that.
    Evict {
        /// Its namespace.
        namespace: String,
        /// Its name.
        pod: String,
    },
    /// Have RKE2 or k3s take a Node out of etcd.
    RemoveMember(String),
    /// Delete a Node.
    DeleteNode {
        /// Its name.
        name: String,
        /// Its uid.
        uid: String,
    },
}

/// What a round comes to.
#[derive(Default)]
pub struct PoolsPlan {
    /// The cluster's status. It must be stored before any action is taken.
    pub cluster: HostedClusterStatus,
    /// What to do.
    pub actions: Vec<Action>,
    /// Each pool's status, by name.
    pub pools: BTreeMap<String, NodePoolStatus>,
    /// Each Machine's status, by name.
    pub machines: BTreeMap<String, MachineStatus>,
    obstacles: HashMap<String, Obstacle>,
    /// The Node names of the hosts that are spoken for in this round.
    taken: HashSet<String>,
    /// Whether a server is leaving or being bound, so that no other may be.
    changes_servers: bool,
    /// Whether a repair begins in this round.
    is_repairing: bool,
    /// By pool: how many spares its rollout takes beyond its replicas, and how many hosts leave for them in this round.
    surges: HashMap<String, usize>,
    departures: HashMap<String, usize>,
    /// By Machine: what is being done to its host, if that is leaving, is being renewed or is in maintenance.
    steps: HashMap<String, String>,
}

impl PoolsPlan {
    /// How many Machines `pool` is to have.
    fn wanted(&self, pool: &NodePool) -> usize {
        pool.spec.replicas.unsigned_abs() as usize
            + self.surges.get(&pool.name_any()).copied().unwrap_or(0)
    }

    fn tell(&mut self, member: &Member<'_>, event: PoolEvent) {
        self.tell_agent(member.agent, event);
    }

    fn tell_agent(&mut self, agent: &Agent, event: PoolEvent) {
        self.actions.push(Action::Tell(address(agent), event));
    }

    fn obstruct(&mut self, pool: &NodePool, reason: &'static str, message: &str) {
        self.obstacles.entry(pool.name_any()).or_insert(Obstacle {
            reason,
            message: message.into(),
            unfit: Vec::new(),
        });
    }

    fn hold(&mut self, pool: &NodePool, why: &str) {
        self.obstruct(pool, "WaitingForServers", why);
    }

    fn lack(&mut self, pool: &NodePool, missing: usize, unfit: &[Unfit], cluster: &HostedCluster) {
        self.obstacles
            .entry(pool.name_any())
            .or_insert(Obstacle::shortfall(missing, unfit, cluster));
    }
}

/// The name that a host's Node has, or would have.
pub fn node_name(agent: &Agent) -> String {
    let installed = agent
        .record()
        .and_then(|record| record.bound_install())
        .map(|install| install.hostname.clone());
    agent
        .spec
        .node_name
        .clone()
        .filter(|name| !name.is_empty())
        .or(installed)
        .unwrap_or_else(|| agent.hostname())
}

/// What a pool of `cluster` would install, once its profile and the cluster's release are ready.
pub fn target(
    cluster: &HostedCluster,
    profile: Option<&InstallProfile>,
    release: Option<&KubernetesRelease>,
) -> Option<RolloutTarget> {
    let version = match cluster.release() {
        Some(_) => release::usable(cluster, release).ok()?.version.clone(),
        None => None,
    };
    let image_checksum = Profile::of(profile?).image.ok()?.checksum;
    let arm64_image_checksum =
        profile?.status.as_ref()?.arm64_image.as_ref().map(|it| it.checksum.clone());
    Some(RolloutTarget {
        profile: profile?.name_any(),
        image_checksum,
        arm64_image_checksum,
        version,
    })
}

/// Whether a round with these pools, Machines and hosts looks at pods.
pub fn needs_pods(pools: &[NodePool], machines: &[Machine], hosts: &[Arc<Agent>]) -> bool {
    let has_surplus = |pool: &NodePool| {
        machines.iter().filter(|machine| machine.spec.pool_id == pool.id()).count() as i64
            > pool.spec.replicas.into()
    };
    let is_undrained = |binding: &Binding| {
        let machine =
            machines.iter().find(|it| it.metadata.name.as_ref() == Some(&binding.machine));
        machine.and_then(|it| it.status.as_ref()).is_none_or(|status| !status.is_drained)
    };
    pools.iter().any(|pool| pool.spec.autoscaling.is_some() || has_surplus(pool))
        || hosts.iter().filter_map(|agent| agent.record().zip(agent.binding())).any(
            |(record, binding)| {
                binding.leaving.is_some()
                    || record.is_at(RenewalStep::Draining)
                    || (record.maintenance.is_some() && is_undrained(binding))
            },
        )
}

/// Whether the cluster and the pool that now have the names in `binding` are still those that made it.
pub fn is_upheld(
    binding: &Binding,
    cluster: Option<&HostedCluster>,
    pool: Option<&NodePool>,
) -> bool {
    cluster.zip(pool).is_some_and(|(cluster, pool)| {
        (cluster.id(), pool.id(), &*pool.spec.cluster_name)
            == (&binding.cluster_id, &binding.pool_id, &binding.cluster)
            && cluster.metadata.deletion_timestamp.is_none()
            && pool.metadata.deletion_timestamp.is_none()
    })
}

/// The status with which a cluster begins, if it has not begun or is to begin again. A new id ends every binding.
pub fn fresh_start(
    cluster: &HostedCluster,
    id: impl FnOnce() -> String,
) -> Option<HostedClusterStatus> {
    let (status, formation_attempt) =
        (cluster.status.clone().unwrap_or_default(), cluster.spec.formation_attempt);
    let is_given_up =
        cluster.is_own() && !status.formed && formation_attempt > status.formation_attempt;
    (status.id.is_empty() || is_given_up).then(|| HostedClusterStatus {
        id: id(),
        initialiser: None,
        formation_attempt,
        ..status
    })
}

/// The Secret by which a namespace lets the pools of `namespace` take its hosts.
pub fn consent_secret(namespace: &str) -> String {
    format!("allow-pools-from-{namespace}")
}

/// The status of a pool whose cluster does not exist.
pub fn status_without_cluster(pool: &NodePool, now: Timestamp) -> NodePoolStatus {
    let message = format!(
        "the HostedCluster {} does not exist in this namespace; create it",
        pool.spec.cluster_name
    );
    report::pool(
        pool,
        &[],
        (0, 0),
        Some(Obstacle { reason: "NoCluster", message, unfit: Vec::new() }),
        now,
    )
}

/// Decides one round.
pub fn plan(situation: &Situation<'_>) -> PoolsPlan {
    let roster = Roster::new(situation);
    let mut plan = PoolsPlan { cluster: cluster_status(situation), ..PoolsPlan::default() };
    let mut pools: Vec<_> = situation.pools.iter().collect();
    pools.sort_by_key(|pool| (!pool.is_master(), &pool.metadata.name));

    // Servers that are down go first: they are what the others may be waiting for.
    let mut members: Vec<_> = roster.members.iter().collect();
    members.sort_by_key(|member| member.is_ready());
    for member in members {
        let Some(pool) = pools.iter().find(|pool| pool.id() == member.binding.pool_id) else {
            continue;
        };
        let mut step = care::go_on(&roster, member, &mut plan);
        if member.binding.leaving.is_some() {
            step = Some(shrink::go_on(&roster, pool, member, &mut plan));
        } else if member.is_joining() && !member.record.is_at(RenewalStep::Recalling) {
            grow::go_on(&roster, pool, member, &mut plan);
        }
        plan.steps.extend(step.map(|step| (member.binding.machine.clone(), step)));
    }
    let mut upkeep = HashMap::new();
    for pool in &pools {
        // Nothing is begun or carried on by a spec that cannot be read.
        let Ok(policy) = Policy::of(pool) else {
            plan.surges.insert(pool.name_any(), pool.rollout().map_or(0, |it| it.surge as usize));
            continue;
        };
        let keeper = Keeper { roster: &roster, pool, policy, target: (situation.target_of)(pool) };
        upkeep.insert(pool.name_any(), (keeper.repair(&mut plan), keeper.roll_out(&mut plan)));
    }
    plan.changes_servers |= roster
        .members
        .iter()
        .any(|it| it.is_server() && it.record.is_at(RenewalStep::Recalling) && it.is_ready());
    shrink::hold_strays(&roster, &mut plan);
    pools.iter().for_each(|pool| shrink::choose(&roster, pool, &mut plan));

    let mut homeless: Vec<_> =
        roster.pods().iter().filter(|pod| pod.is_unschedulable && pod.node.is_empty()).collect();
    for pool in &pools {
        size(&roster, pool, &mut homeless, &mut plan);
        let machines = roster.machines_of(pool);
        let target = (situation.target_of)(pool);
        for machine in &machines {
            let status = report::machine(
                &roster,
                pool,
                machine,
                target.as_ref(),
                plan.steps.remove(&machine.name_any()),
            );
            plan.machines.insert(machine.name_any(), status);
        }
        let obstacle = plan.obstacles.remove(&pool.name_any());
        let statuses: Vec<_> =
            machines.iter().filter_map(|machine| plan.machines.get(&machine.name_any())).collect();
        let hosts = (roster.members_of(pool).count(), plan.wanted(pool));
        let mut status = report::pool(pool, &statuses, hosts, obstacle, situation.now);
        let updated = statuses.iter().filter(|machine| machine.up_to_date == Some(true));
        status.updated_replicas = target.map(|_| updated.count() as i32);
        if let Some(news) = upkeep.remove(&pool.name_any()) {
            (status.withheld_repair, status.rollout) = news;
        }
        plan.pools.insert(pool.name_any(), status);
    }
    plan
}

/// Makes the pool's missing Machines, fills the vacant ones, and autoscales it.
fn size<'a>(
    roster: &Roster<'a>,
    pool: &'a NodePool,
    homeless: &mut Vec<&'a Pod>,
    plan: &mut PoolsPlan,
) {
    let situation = roster.situation;
    let is_of_former_cluster = |machine: &&Machine| {
        machine.spec.pool_id == pool.id() && machine.spec.cluster_id != situation.cluster.id()
    };
    plan.actions.extend(
        situation
            .machines
            .iter()
            .filter(is_of_former_cluster)
            .map(|machine| Action::DeleteMachine(machine.name_any())),
    );
    let missing = plan.wanted(pool).saturating_sub(roster.staying(pool).len());
    plan.actions.extend((missing > 0).then(|| Action::AddMachines(pool.name_any(), missing)));

    let terms = match Terms::of(pool, situation.cluster) {
        Ok(terms) => terms,
        Err(why) => return plan.obstruct(pool, "InvalidSpec", &why.0),
    };
    if situation.control_plane.is_err() && !situation.is_forming() {
        let (_, why) = availability(situation);
        plan.obstruct(pool, "ClusterUnavailable", &format!("its cluster is not available: {why}"));
    }
    if let (Err(why), false) = ((situation.check_join)(pool), roster.vacant(pool).is_empty()) {
        return plan.obstruct(pool, "CannotJoin", &why.0);
    }
    let is_looking = !roster.vacant(pool).is_empty()
        || (pool.spec.autoscaling.is_some() && !homeless.is_empty());
    let mut choice = if is_looking { Choice::of(roster, pool, &terms) } else { Choice::default() };
    let wanted = pool
        .spec
        .autoscaling
        .as_ref()
        .map(|bounds| autoscale::replicas(roster, pool, bounds, &choice, homeless));
    match wanted.filter(|wanted| *wanted != pool.spec.replicas) {
        Some(wanted) => plan.actions.push(Action::Scale(pool.name_any(), wanted)),
        None => grow::fill(roster, pool, &mut choice, plan),
    }
}

/// The reason and the message of the cluster's condition `Available`.
fn availability(situation: &Situation<'_>) -> (&'static str, String) {
    let cluster = situation.cluster;
    let hosted = cluster.is_hosted().then(|| cluster.control_plane().cloned().unwrap_or_default());
    match (situation.control_plane, hosted.map(|it| (it.state, it.message))) {
        (Err(_), Some((ControlPlaneState::Failed, why))) => return ("ControlPlaneFailed", why),
        (Err(Absence::Invalid(_)), Some((ControlPlaneState::Running, why))) if !why.is_empty() => {
            return ("InvalidSpec", why);
        }
        (Err(_), Some((ControlPlaneState::Starting, why))) if !why.is_empty() => {
            return ("Starting", why);
        }
        (Err(_), Some((ControlPlaneState::Starting, _))) => {
            return ("Starting", "its control plane is starting".into());
        }
        _ => {}
    }
    match (situation.control_plane, cluster.status.as_ref().and_then(|it| it.initialiser.as_ref()))
    {
        (Ok(_), _) => ("AsExpected", "The API answers".into()),
        (Err(Absence::Invalid(why)), _) => ("InvalidSpec", why.clone()),
        (Err(Absence::Silent(why)), _) if situation.has_formed() => ("Unreachable", why.clone()),
        (Err(Absence::Silent(why)), Some(first))
            if situation.pools.iter().any(NodePool::is_master) =>
        {
            (
                "Forming",
                format!(
                    "{} is forming it, and spec.apiServerAddress must lead there; {why}",
                    first.agent
                ),
            )
        }
        (Err(Absence::Silent(_)), _) => {
            ("WaitingForServer", "It waits for a NodePool of the role master to have a host; `muster pool list` says what that lacks".into())
        }
    }
}

fn cluster_status(situation: &Situation<'_>) -> HostedClusterStatus {
    let previous = situation.cluster.status.clone().unwrap_or_default();
    let mut conditions = Conditions::after(&previous.conditions, situation.now);
    let (reason, message) = availability(situation);
    conditions.set(
        "Available",
        situation.control_plane.is_ok(),
        reason,
        muster_assisted_api::text::plain(&message),
    );
    HostedClusterStatus {
        observed_generation: situation.cluster.metadata.generation,
        formed: previous.formed || situation.control_plane.is_ok(),
        conditions: conditions.finish(),
        ..previous
    }
}
