//! A cluster's hosts, each with its Machine and its Node.

use std::collections::HashMap;

use kube::ResourceExt;

use super::observed::{Membership, Node, Pod};
use super::{Situation, node_name};
use crate::{Binding, Record};
use muster_assisted_api::record::RenewalStep;
use muster_assisted_api::resources::{Agent, Machine, NodePool, RolloutTarget};

/// A host that is bound to the cluster.
pub(super) struct Member<'a> {
    pub(super) agent: &'a Agent,
    pub(super) record: &'a Record,
    pub(super) binding: &'a Binding,
    pub(super) node_name: String,
    /// `None` once it has been deleted.
    pub(super) machine: Option<&'a Machine>,
    pub(super) node: Option<&'a Node>,
}

impl Member<'_> {
    pub(super) fn is_server(&self) -> bool {
        self.binding.role == "master"
    }

    pub(super) fn is_joining(&self) -> bool {
        !self.record.has_joined() && self.binding.leaving.is_none()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.node.is_some_and(|node| node.is_ready)
    }

    /// Whether it takes work, and nothing is about to change that.
    pub(super) fn is_in_service(&self) -> bool {
        self.record.has_joined() && self.is_ready() && self.is_left_alone()
    }

    /// Whether it is not leaving, being renewed or in maintenance.
    pub(super) fn is_left_alone(&self) -> bool {
        self.binding.leaving.is_none()
            && self.binding.renewal.is_none()
            && self.record.maintenance.is_none()
    }

    /// Whether it is being switched off or restarted, which its Node shows only later.
    fn is_going_down(&self) -> bool {
        let step = self.binding.renewal.as_ref().map(|it| it.step);
        matches!(
            step,
            Some(RenewalStep::Fencing | RenewalStep::Restarting | RenewalStep::Recalling)
        )
    }

    /// Whether it was given something other than `target`.
    pub(super) fn is_outdated(&self, target: &RolloutTarget) -> bool {
        super::rollout::is_outdated(self.record, target)
    }
}

pub(super) struct Roster<'a> {
    pub(super) situation: &'a Situation<'a>,
    pub(super) members: Vec<Member<'a>>,
    by_machine: HashMap<&'a str, usize>,
    pods_by_node: HashMap<&'a str, Vec<&'a Pod>>,
}

impl<'a> Roster<'a> {
    pub(super) fn new(situation: &'a Situation<'a>) -> Self {
        let mut this = Self {
            situation,
            members: Vec::new(),
            by_machine: HashMap::new(),
            pods_by_node: HashMap::new(),
        };
        let nodes: HashMap<_, _> = this.nodes().iter().map(|node| (&node.agent, node)).collect();
        let machines: HashMap<_, _> =
            situation.machines.iter().map(|machine| (machine.name_any(), machine)).collect();
        for agent in situation.hosts {
            let Some((record, binding)) = agent.record().zip(agent.binding()) else { continue };
            if binding.cluster_id == situation.cluster.id() {
                // One from before this binding is a leftover, and no sign that the host has joined.
                let is_its = record.may_have_joined() || record.is_at(RenewalStep::Recalling);
                let node = nodes.get(&agent.metadata.name).copied().filter(|_| is_its);
                let machine = machines.get(&binding.machine).copied();
                this.by_machine.insert(&binding.machine, this.members.len());
                this.members.push(Member {
                    agent,
                    record,
                    binding,
                    node_name: node_name(agent),
                    machine,
                    node,
                });
            }
        }
        for pod in this.pods() {
            this.pods_by_node.entry(&pod.node).or_default().push(pod);
        }
        this
    }

    pub(super) fn nodes(&self) -> &'a [Node] {
        self.situation.control_plane.map_or(&[], |control_plane| &control_plane.nodes)
    }

    pub(super) fn pods(&self) -> &'a [Pod] {
        self.situation.control_plane.map_or(&[], |control_plane| &control_plane.pods)
    }

    pub(super) fn pods_on(&self, node: &Node) -> &[&'a Pod] {
        self.pods_by_node.get(node.name.as_str()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn members_of<'b>(
        &'b self,
        pool: &'b NodePool,
    ) -> impl Iterator<Item = &'b Member<'a>> {
        self.members.iter().filter(|member| member.binding.pool_id == pool.id())
    }

    pub(super) fn member_of(&self, machine: &Machine) -> Option<&Member<'a>> {
        self.by_machine.get(machine.metadata.name.as_deref()?).map(|index| &self.members[*index])
    }

    pub(super) fn machines_of(&self, pool: &NodePool) -> Vec<&'a Machine> {
        let is_its = |machine: &&Machine| {
            machine.spec.pool_id == pool.id()
                && machine.spec.cluster_id == self.situation.cluster.id()
        };
        self.situation.machines.iter().filter(is_its).collect()
    }

    /// Those that count as its replicas.
    pub(super) fn staying(&self, pool: &NodePool) -> Vec<&'a Machine> {
        let stays = |machine: &&Machine| {
            self.member_of(machine).is_none_or(|member| member.binding.leaving.is_none())
        };
        self.machines_of(pool).into_iter().filter(stays).collect()
    }

    /// Those that wait for a host. One whose host vanished after writing gets no other: its Node may still run.
    pub(super) fn vacant(&self, pool: &NodePool) -> Vec<&'a Machine> {
        let is_vacant = |machine: &&Machine| {
            self.member_of(machine).is_none()
                && machine.status.as_ref().is_none_or(|status| status.provider_id.is_none())
        };
        self.machines_of(pool).into_iter().filter(is_vacant).collect()
    }

    pub(super) fn free(&self) -> impl Iterator<Item = &'a Agent> + use<'a> {
        self.situation.hosts.iter().map(|agent| &**agent).filter(|agent| agent.binding().is_none())
    }

    pub(super) fn other_servers<'b>(
        &'b self,
        member: &'b Member<'a>,
    ) -> impl Iterator<Item = &'b Member<'a>> {
        self.members
            .iter()
            .filter(|other| other.is_server() && !std::ptr::eq(other.agent, member.agent))
    }

    fn is_up(&self, node: &Node) -> bool {
        let is_its = |member: &&Member<'_>| {
            member.is_server() && member.node.is_some_and(|it| it.name == node.name)
        };
        node.is_ready && !self.members.iter().find(is_its).is_some_and(Member::is_going_down)
    }

    /// Whether this Node can go down while it is still a member of etcd.
    pub(super) fn can_lose(&self, node: &Node) -> bool {
        let voters = || self.nodes().iter().filter(|it| it.membership != Membership::None);
        let up = voters().filter(|it| {
            it.name != node.name && it.membership == Membership::Member && self.is_up(it)
        });
        self.can_spare(node)
            && (node.membership == Membership::None || up.count() * 2 > voters().count())
    }

    /// Whether the cluster would have a server, and etcd its quorum, without this Node.
    pub(super) fn can_spare(&self, node: &Node) -> bool {
        if !node.is_server {
            return true;
        }
        let others = || self.nodes().iter().filter(|other| other.name != node.name);
        let voters: Vec<_> =
            others().filter(|other| other.membership == Membership::Member).collect();
        let has_quorum = voters.iter().filter(|voter| self.is_up(voter)).count() * 2 > voters.len();
        others().any(|other| other.is_server && self.is_up(other))
            && (node.membership == Membership::None || has_quorum)
    }
}
