//! Which hosts a pool can have, and which it takes first.

use std::collections::HashMap;

use jiff::SignedDuration;
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::observed::Size;
use super::roster::Roster;
use super::terms::{Terms, node_labels};
use super::{Situation, node_name};
use crate::Binding;
use crate::Rejection;
use crate::clusters::virtual_ip;
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::resources::{Agent, NodePool, Unfit, labels};
use muster_assisted_api::{hostname, quantity};

/// How long a host may take to answer a check before another is taken in its place.
const REACH_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// How long a failed check stands, and a passed one.
const REACH_RETRY: SignedDuration = SignedDuration::from_secs(60);
const REACH_VALIDITY: SignedDuration = SignedDuration::from_mins(5);

const DEFAULT_TOPOLOGY: &str = "topology.kubernetes.io/zone";

/// What is known of a host's way to the control plane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Open,
    Unknown,
    BeingChecked,
}

pub(super) struct Candidate<'a> {
    pub(super) agent: &'a Agent,
    pub(super) size: Size,
    pub(super) way: Way,
}

/// The free hosts, as one pool sees them.
#[derive(Default)]
pub(super) struct Choice<'a> {
    /// The smallest first.
    pub(super) fitting: Vec<Candidate<'a>>,
    /// Those that come nearest first.
    pub(super) unfit: Vec<Unfit>,
    /// Those whose failed check is due to be repeated.
    pub(super) to_check_again: Vec<&'a Agent>,
    /// How many of the pool's hosts have each value of the topology label.
    spread: HashMap<Option<&'a String>, usize>,
    topology_key: &'a str,
}

pub(super) fn binding(situation: &Situation<'_>, pool: &NodePool, machine: &str) -> Binding {
    let cluster = situation.cluster;
    Binding {
        namespace: cluster.namespace().unwrap_or_default(),
        cluster: cluster.name_any(),
        cluster_id: cluster.id().into(),
        pool: pool.name_any(),
        pool_id: pool.id().into(),
        machine: machine.into(),
        role: pool.spec.role.clone(),
        profile: pool.spec.install_profile_ref.name.clone(),
        takes_programs: cluster.release().is_some(),
        is_hosted: cluster.is_hosted(),
        version: (situation.target_of)(pool).and_then(|target| target.version),
        rollout: pool.rollout().map(|rollout| rollout.number),
        ..Binding::default()
    }
}

/// The label whose values are a pool's failure domains.
pub(super) fn topology_key(pool: &NodePool) -> &str {
    pool.spec.topology_key.as_deref().unwrap_or(DEFAULT_TOPOLOGY)
}

/// How many free hosts `pool` could take.
pub(super) fn spares<'a>(roster: &Roster<'a>, pool: &'a NodePool) -> usize {
    Terms::of(pool, roster.situation.cluster)
        .map_or(0, |terms| Choice::of(roster, pool, &terms).fitting.len())
}

impl<'a> Choice<'a> {
    pub(super) fn of(roster: &Roster<'a>, pool: &'a NodePool, terms: &Terms) -> Self {
        let situation = roster.situation;
        let topology_key = topology_key(pool);
        let mut this = Self { topology_key, ..Self::default() };
        for member in roster.members_of(pool).filter(|member| member.binding.leaving.is_none()) {
            *this.spread.entry(member.agent.labels().get(topology_key)).or_default() += 1;
        }
        let (trial, mut unfit) = (binding(situation, pool, ""), Vec::new());
        for agent in roster.free() {
            // From the farthest to the nearest miss.
            let judged = meets_terms(agent, terms)
                .map_err(|why| (2, why.0))
                .and_then(|size| {
                    let is_sound = (situation.try_binding)(agent, &trial)
                        .and_then(|()| can_be_named(roster, pool, agent));
                    is_sound.map(|()| size).map_err(|why| (1, why.0))
                })
                .and_then(|size| {
                    Ok(Candidate {
                        agent,
                        size,
                        way: this.way(roster, agent).map_err(|why| (0, why.0))?,
                    })
                });
            match judged {
                Ok(candidate) => this.fitting.push(candidate),
                Err((distance, reason)) => unfit.push((distance, agent.name_any(), reason)),
            }
        }
        unfit.sort();
        this.unfit = unfit.into_iter().map(|(_, agent, reason)| Unfit { agent, reason }).collect();
        this.fitting.sort_by_key(|host| {
            (host.size.memory as u64, host.size.cpus as u64, &host.agent.metadata.name)
        });
        this
    }

    /// The smallest host where the pool has the fewest.
    pub(super) fn next(&self) -> Option<usize> {
        let crowding = |host: &Candidate<'a>| {
            self.spread.get(&host.agent.labels().get(self.topology_key)).copied().unwrap_or(0)
        };
        (0..self.fitting.len()).min_by_key(|index| crowding(&self.fitting[*index]))
    }

    pub(super) fn take(&mut self) -> Option<Candidate<'a>> {
        let taken = self.fitting.remove(self.next()?);
        *self.spread.entry(taken.agent.labels().get(self.topology_key)).or_default() += 1;
        Some(taken)
    }

    fn way(&mut self, roster: &Roster<'_>, agent: &'a Agent) -> Result<Way, Rejection> {
        let Ok(control_plane) = roster.situation.control_plane else { return Ok(Way::Open) };
        let mut checks = agent.record().into_iter().flat_map(|record| &record.reach);
        let Some(check) = checks.find(|check| check.targets == control_plane.targets) else {
            return Ok(Way::Unknown);
        };
        let age = roster.situation.now.duration_since(check.time);
        match check.failure.as_deref() {
            None if age < REACH_PATIENCE => Ok(Way::BeingChecked),
            Some("") => Ok(if age < REACH_VALIDITY { Way::Open } else { Way::Unknown }),
            failure => {
                self.to_check_again.extend((age >= REACH_RETRY).then_some(agent));
                Err(Rejection(format!(
                    "the host cannot reach the control plane: {}",
                    failure.unwrap_or("it has not answered the check")
                )))
            }
        }
    }
}

/// The checks that cost little, since thousands of hosts may fail them in each round.
fn meets_terms(agent: &Agent, terms: &Terms) -> Result<Size, Rejection> {
    if !terms.selector.matches(agent.labels()) {
        return Err("the host's labels do not match spec.agentLabelSelector".into());
    }
    let Hardware { cpu, memory, .. } =
        agent.hardware().ok_or("the host has not reported its hardware")?;
    let bytes = u64::try_from(memory.physical_bytes.max(memory.usable_bytes)).unwrap_or(0);
    if cpu.count < terms.cpus {
        return Err(Rejection(format!(
            "the host has {} CPUs, and spec.minCPU is {}",
            cpu.count, terms.cpus
        )));
    }
    if bytes < terms.memory_bytes {
        return Err(Rejection(format!(
            "the host has {} of RAM, and spec.minMemory is {}",
            quantity::decimal(bytes),
            quantity::decimal(terms.memory_bytes)
        )));
    }
    terms.virtual_ip.map_or(Ok(()), |address| virtual_ip::check_server(agent, address))?;
    if !agent.spec.approved {
        return Err("the host is not approved".into());
    }
    if !agent.shows_connected() {
        return Err("the host is not connected".into());
    }
    Ok(Size { cpus: cpu.count as f64, memory: memory.usable_bytes as f64 })
}

fn can_be_named(roster: &Roster<'_>, pool: &NodePool, agent: &Agent) -> Result<(), Rejection> {
    let name = node_name(agent);
    hostname::check(&name)
        .map_err(|_| "the host's spec.nodeName is not a name that a host could have")?;
    // A second Node of one name would take over the first, and in etcd it would be refused.
    let mut nodes = roster.nodes().iter();
    if let Some(node) = nodes.find(|node| node.name == name || node.agent == agent.metadata.name) {
        return Err(Rejection(format!(
            "the cluster still has a Node {}; delete that, or give the host another name",
            node.name
        )));
    }
    if let Some(other) = roster.members.iter().find(|member| member.node_name == name) {
        return Err(Rejection(format!(
            "the Node name {name} is that of {}; set spec.nodeName",
            other.agent.name_any()
        )));
    }
    for (key, value) in &node_labels(pool, Some(agent)) {
        labels::check(key, value).map_err(|why| format!("the host's spec.nodeLabels: {why}"))?;
    }
    let own: Vec<_> = agent
        .addresses()
        .filter_map(|address| address.split('/').next()?.parse::<std::net::IpAddr>().ok())
        .collect();
    let mut wanted = agent
        .spec
        .node_address
        .iter()
        .flat_map(|list| list.split(','))
        .filter(|address| !address.is_empty());
    match wanted.find(|address| !address.parse().is_ok_and(|address| own.contains(&address))) {
        Some(address) => Err(Rejection(format!(
            "the host's spec.nodeAddress names {:?}, which is none of its addresses",
            muster_assisted_api::text::plain(address)
        ))),
        None => Ok(()),
    }
}
