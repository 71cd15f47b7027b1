//! The store, the machines and the clusters that they make.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::resources::{
    Agent, BareMetalHost, HostedCluster, Machine, NodePool, Phase, RolloutTarget,
};
use muster_assisted_api::rest::{Stage, step};
use muster_lifecycle::pools::{
    self, Absence, Action, ControlPlane, Membership, Node, Pod, PoolsPlan, Situation, Size,
};
use muster_lifecycle::{self as lifecycle, Binding, Context, Event, ImageFacts, Profile, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// What a disk does when it is booted.
#[derive(Clone)]
pub struct System {
    pub install: String,
    pub binding: Binding,
    pub image: String,
    pub has_run: bool,
}

pub struct Host {
    pub agent: Agent,
    pub is_on: bool,
    pub runs_iso: bool,
    pub disk: Option<System>,
    pub cpus: i64,
    pub closed_port: Option<&'static str>,
    pub writes: usize,
    pub bmc: Option<BareMetalHost>,
    /// It counts the boots of its installed systems.
    pub boots: usize,
    /// While this is above 0 its kubelet is down. A restart takes 1 off, and an install 2.
    pub sickness: usize,
    /// Whether its firmware ignores the resident's boot entry.
    pub is_stubborn: bool,
}

pub struct Cluster {
    pub object: HostedCluster,
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub is_cut_off: bool,
    /// Whether disruption budgets refuse every eviction.
    pub holds_pods: bool,
    /// The hosts whose disks were written to form it.
    pub founders: Vec<usize>,
    pub removals: usize,
}

impl Cluster {
    fn voters(&self) -> (usize, usize) {
        let voters = || self.nodes.iter().filter(|node| node.membership != Membership::None);
        (voters().filter(|node| node.is_ready).count(), voters().count())
    }

    pub fn has_quorum(&self) -> bool {
        let (up, all) = self.voters();
        !self.object.is_own() || up * 2 > all
    }
}

#[derive(Default)]
pub struct World {
    pub hosts: Vec<Host>,
    pub clusters: Vec<Cluster>,
    pub pools: Vec<NodePool>,
    pub machines: Vec<Machine>,
    pub now: Timestamp,
    /// Each change of a host's phase so far.
    pub transitions: BTreeSet<(&'static str, &'static str)>,
    /// The checksum of the image of every profile but `bad`, whose system never boots.
    pub image: String,
    /// Whether the service is still fetching that image.
    pub is_fetching: bool,
    pub has_residents: bool,
    /// The Nodes that are down and still show as Ready.
    pub unnoticed: BTreeSet<String>,
    counter: usize,
}

impl World {
    /// `count` approved hosts with blank disks, an existing cluster `old`, and a k3s cluster `new` that is to be formed.
    pub fn new(count: usize) -> Self {
        let mut this = Self::default();
        for (name, spec) in [
            ("old", json!({"kubeconfigRef": {"name": "k"}})),
            ("new", json!({"distribution": "k3s"})),
        ] {
            let object =
                from(json!({"metadata": {"name": name}, "spec": spec, "status": {"id": name}}));
            this.clusters.push(Cluster {
                object,
                nodes: vec![],
                pods: vec![],
                is_cut_off: false,
                holds_pods: false,
                founders: vec![],
                removals: 0,
            });
        }
        for index in 0..count {
            let by_hand = json!([{"manager": "kubectl-patch", "operation": "Update", "fieldsV1": {"f:spec": {"f:approved": {}, "f:installation_disk_id": {}}}}]);
            let metadata = json!({"name": format!("h{index}"), "uid": format!("h{index}"), "managedFields": by_hand});
            let agent = from(json!({"metadata": metadata, "spec": {"approved": true}}));
            this.hosts.push(Host {
                agent,
                is_on: true,
                runs_iso: true,
                disk: None,
                cpus: 8,
                closed_port: None,
                writes: 0,
                bmc: None,
                boots: 0,
                sickness: 0,
                is_stubborn: false,
            });
            this.boot_iso(index);
        }
        this
    }

    pub fn add_pool(&mut self, name: &str, cluster: &str, mut spec: Value) {
        (spec["clusterName"], spec["installProfileRef"]) = (cluster.into(), json!({"name": "os"}));
        self.pools
            .push(from(json!({"metadata": {"name": name}, "spec": spec, "status": {"id": name}})));
    }

    fn context(&self, host: &Host) -> Context {
        let mut context = Context::default();
        (context.now, context.connected) = (self.now, host.is_on && host.runs_iso);
        context.hears_resident = self.has_residents && host.runs_system();
        context.bmc = host.bmc.as_ref().and_then(lifecycle::bare_metal::health::view);
        for name in ["os", "next", "bad"] {
            let image = ImageFacts {
                checksum: self.target(name).image_checksum,
                sector_size: 512,
                boot_modes: vec!["bios".into()],
                ..ImageFacts::default()
            };
            let profile = Profile {
                image: Ok(image),
                first_boot: Default::default(),
                hints: Default::default(),
                minimums: [].into(),
                mirror_hints: Default::default(),
                has_kernel_arguments: false,
                skipped_checks: Vec::new(),
                has_resident: self.has_residents,
            };
            context.profiles.insert(name.into(), profile);
        }
        context
    }

    fn target(&self, profile: &str) -> RolloutTarget {
        let image_checksum = if profile == "bad" { "bad".into() } else { self.image.clone() };
        RolloutTarget { profile: profile.into(), image_checksum, ..Default::default() }
    }

    /// True if the event was taken.
    pub fn send(&mut self, index: usize, event: Event) -> bool {
        let context = self.context(&self.hosts[index]);
        let agent = &mut self.hosts[index].agent;
        let outcome =
            lifecycle::step(lifecycle::Host::of(agent), &Request::of(agent), &context, event);
        let Ok((host, _)) = outcome else { return false };
        self.transitions
            .extend(agent.record().map(|old| (old.phase().name(), host.record.phase().name())));
        agent.status = Some(lifecycle::status(agent, host, &Request::of(agent), &context));
        true
    }

    pub fn report(&mut self, index: usize) {
        let Host { disk, cpus, .. } = &self.hosts[index];
        let mark = disk.as_ref().map(|system| &system.install);
        let disk = json!({
            "id": "a", "serial": "A", "sizeBytes": 1_u64 << 40, "logicalSectorSize": 512, "driveType": "SSD", "installationEligibility": {"eligible": true},
            "contents": {"blank": mark.is_none(), "fingerprint": format!("{mark:?}"), "installID": mark},
        });
        let memory = json!({"physicalBytes": cpus << 30, "usableBytes": cpus << 30});
        self.send(index, Event::Inventory(from(json!({"hostname": format!("h{index}"), "cpu": {"count": cpus}, "memory": memory, "disks": [disk]}))));
    }

    pub fn boot_iso(&mut self, index: usize) {
        self.power(index, false);
        (self.hosts[index].is_on, self.hosts[index].runs_iso) = (true, true);
        let enrolment = Enrolment {
            steps: [step::INSTALL, step::KEPT_ROUTE].into_iter().map(String::from).collect(),
            ..Enrolment::default()
        };
        self.send(index, Event::Enrolled { enrolment, collides_with: None, is_twin: false });
        self.report(index);
    }

    pub fn power(&mut self, index: usize, is_on: bool) {
        self.hosts[index].is_on = is_on;
        let (name, runs) = (
            Some(format!("h{index}")),
            self.hosts[index].runs_system() && self.hosts[index].sickness == 0,
        );
        self.clusters
            .iter_mut()
            .flat_map(|cluster| &mut cluster.nodes)
            .filter(|node| node.agent == name)
            .for_each(|node| node.is_ready = runs);
        self.send(index, Event::Tick);
    }

    pub fn approve_again(&mut self, index: usize) {
        for approved in [false, true] {
            self.hosts[index].agent.spec.approved = approved;
            self.send(index, Event::Tick);
        }
    }

    fn cluster_of(&mut self, binding: &Binding) -> &mut Cluster {
        self.clusters.iter_mut().find(|cluster| cluster.object.id() == binding.cluster_id).unwrap()
    }

    /// The host does the next thing that it has to. `is_heard` is whether its last report arrives.
    pub fn work(&mut self, index: usize, is_heard: bool) {
        let (host, name) = (&mut self.hosts[index], format!("h{index}"));
        let record = lifecycle::Host::of(&host.agent).record;
        if !host.is_on || !(host.runs_iso || host.runs_system()) {
            return;
        }
        let is_sick = host.sickness > 0;
        if let Some(system) = host.disk.clone().filter(|system| !host.runs_iso && !system.has_run) {
            let cluster = self.cluster_of(&system.binding);
            if system.binding.initialises || cluster.has_quorum() {
                let mut node = Node::default();
                (node.name, node.agent, node.is_ready, node.is_server) =
                    (name.clone(), Some(name.clone()), !is_sick, system.binding.role == "master");
                (node.membership, node.size) = (
                    if node.is_server { Membership::Member } else { Membership::None },
                    Size { cpus: 8., memory: 8e9 },
                );
                assert!(
                    cluster.nodes.iter().all(|other| other.name != name),
                    "a second Node {name}"
                );
                cluster.nodes.push(node);
                self.hosts[index].disk = Some(System { has_run: true, ..system.clone() });
            }
            self.send(index, Event::CalledBack { token_hash: system.install });
        } else if !host.runs_iso {
        } else if let Some(check) = record.reach.iter().find(|check| check.failure.is_none()) {
            let failure = host.closed_port.unwrap_or_default().into();
            self.send(index, Event::Checked { step_id: check.step_id(), failure });
        } else if let Some(order) = lifecycle::install_order(&record, &Request::of(&host.agent)) {
            assert!(host.disk.iter().all(|old| order.warrant.replaces.contains(&old.install)
                || old.install == order.install_id));
            let progress = |stage| Event::Progress {
                install_id: order.install_id.clone(),
                stage,
                info: String::new(),
                percent: 0,
            };
            assert!(self.send(index, progress(Stage::Writing)));
            let (install, binding) = (record.install().unwrap().clone(), record.binding.unwrap());
            assert_eq!(
                install.authorisation.disks,
                std::slice::from_ref(&order.warrant.disk),
                "no Authorisation names the disk"
            );
            assert!(
                self.clusters.iter().flat_map(|it| &it.nodes).all(|node| node.name != name)
                    || binding.renewal.is_none(),
                "{name} is overwritten while it has a Node"
            );
            self.hosts[index].sickness = self.hosts[index].sickness.saturating_sub(2);
            if binding.initialises && !self.cluster_of(&binding).founders.contains(&index) {
                self.cluster_of(&binding).founders.push(index);
            }
            self.hosts[index].disk = Some(System {
                install: order.install_id.clone(),
                binding: *binding,
                image: install.image_checksum,
                has_run: false,
            });
            self.hosts[index].writes += 1;
            if is_heard {
                self.report(index);
                self.send(index, progress(Stage::Rebooting));
            }
            self.hosts[index].runs_iso = false;
        } else {
            self.counter += 1;
            let id = format!("install-{}", self.counter);
            self.send(index, Event::Start { install_id: id.clone(), callback_hash: id });
        }
    }

    pub fn plan(&self, index: usize) -> PoolsPlan {
        let cluster = &self.clusters[index];
        let pools: Vec<_> = self
            .pools
            .iter()
            .filter(|pool| pool.spec.cluster_name == cluster.object.name_any())
            .cloned()
            .collect();
        let hosts: Vec<_> = self.hosts.iter().map(|host| Arc::new(host.agent.clone())).collect();
        let pods = if pools::needs_pods(&pools, &self.machines, &hosts) {
            cluster.pods.clone()
        } else {
            vec![]
        };
        let mut seen = ControlPlane {
            targets: vec![cluster.object.name_any()],
            nodes: cluster.nodes.clone(),
            pods,
        };
        seen.nodes.iter_mut().for_each(|node| node.is_ready |= self.unnoticed.contains(&node.name));
        let silent = Absence::Silent("no answer".into());
        let try_binding = &|agent: &Agent, binding: &Binding| {
            let context = self.context(&self.hosts[number(&agent.name_any())]);
            lifecycle::try_binding(
                lifecycle::Host::of(agent),
                &Request::of(agent),
                &context,
                binding,
            )
        };
        let control_plane =
            if cluster.has_quorum() && !cluster.is_cut_off { Ok(&seen) } else { Err(&silent) };
        pools::plan(&Situation {
            cluster: &cluster.object,
            pools: &pools,
            machines: &self.machines,
            hosts: &hosts,
            control_plane,
            try_binding,
            check_join: &|_| Ok(()),
            target_of: &|pool| {
                (!self.is_fetching).then(|| self.target(&pool.spec.install_profile_ref.name))
            },
            now: self.now,
        })
    }

    /// Stores the statuses, and takes the actions whose bit in `succeeding` is set.
    pub fn carry_out(&mut self, index: usize, mut plan: PoolsPlan, succeeding: u64) {
        self.clusters[index].object.status = Some(plan.cluster.clone());
        for machine in &mut self.machines {
            machine.status = plan.machines.remove(&machine.name_any()).or(machine.status.take());
        }
        for pool in &mut self.pools {
            pool.status = plan.pools.remove(&pool.name_any()).or(pool.status.take());
        }
        for (_, action) in
            plan.actions.into_iter().enumerate().filter(|(at, _)| succeeding >> (at % 64) & 1 == 1)
        {
            self.take(index, action);
        }
    }

    fn take(&mut self, index: usize, action: Action) {
        let cluster = &mut self.clusters[index];
        let at =
            |nodes: &[Node], name: &str| nodes.iter().position(|node| node.name == name).unwrap();
        match action {
            Action::AddMachines(pool, count) => {
                for _ in 0..count {
                    self.counter += 1;
                    let metadata = json!({"name": format!("{pool}-{}", self.counter)});
                    self.machines.push(from(json!({"metadata": metadata, "spec": {"clusterID": cluster.object.id(), "poolID": pool}})));
                }
            }
            Action::DeleteMachine(name) => {
                self.machines.retain(|machine| machine.name_any() != name)
            }
            Action::Scale(name, replicas) => {
                let now = self.now;
                let pool = self.pool(&name);
                (pool.spec.replicas, pool.status.as_mut().unwrap().last_scale_time) =
                    (replicas, Some(now));
            }
            Action::Tell((_, name), event) => _ = self.send(number(&name), Event::Pool(event)),
            Action::Check { agent: (_, name), targets } => {
                self.send(number(&name), Event::Check(targets));
            }
            Action::Admit { .. } => {}
            Action::Label(name, labels) => {
                let at = at(&cluster.nodes, &name);
                cluster.nodes[at].labels.extend(labels);
            }
            Action::Cordon(name) => {
                let at = at(&cluster.nodes, &name);
                (cluster.nodes[at].is_cordoned, cluster.nodes[at].cordoned_at) =
                    (true, Some(self.now));
            }
            Action::Uncordon(name) => {
                let at = at(&cluster.nodes, &name);
                (cluster.nodes[at].is_cordoned, cluster.nodes[at].cordoned_at) = (false, None);
            }
            Action::MarkOutOfService(name) => {
                assert!(
                    !self.hosts[number(&name)].is_on,
                    "{name} is marked out of service while it is on"
                );
                let at = at(&cluster.nodes, &name);
                cluster.nodes[at].out_of_service_at = Some(self.now);
                cluster.pods.retain(|pod| pod.node != name);
            }
            Action::ReturnToService(name) => {
                cluster
                    .nodes
                    .iter_mut()
                    .filter(|node| node.name == name)
                    .for_each(|node| node.out_of_service_at = None);
            }
            Action::Evict { pod, .. } => {
                cluster.pods.retain(|other| cluster.holds_pods || other.name != pod)
            }
            Action::RemoveMember(name) => {
                let at = at(&cluster.nodes, &name);
                cluster.nodes[at].membership = Membership::None;
                cluster.removals += 1;
                assert!(cluster.has_quorum(), "removing {name} has lost the quorum");
            }
            Action::DeleteNode { name, .. } => {
                let node = cluster.nodes.remove(at(&cluster.nodes, &name));
                assert!(
                    (node.is_cordoned || !node.is_ready) && node.membership == Membership::None,
                    "{name} is deleted too early"
                );
                cluster.pods.retain(|pod| pod.node != name);
                self.unnoticed.remove(&name);
            }
        }
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        self.unnoticed.clear();
    }

    /// Lets the service and the hosts do all that they will. No time passes.
    pub fn settle(&mut self) {
        self.settle_in(40);
    }

    pub fn settle_in(&mut self, rounds: usize) {
        for _ in 0..rounds {
            (0..self.clusters.len())
                .for_each(|index| self.carry_out(index, self.plan(index), u64::MAX));
            (0..self.hosts.len()).for_each(|index| self.work(index, true));
            (0..self.hosts.len()).for_each(|index| self.serve(index));
        }
    }

    pub fn pool(&mut self, name: &str) -> &mut NodePool {
        self.pools.iter_mut().find(|pool| pool.name_any() == name).unwrap()
    }

    pub fn scale(&mut self, name: &str, replicas: i32) {
        self.pool(name).spec.replicas = replicas;
        self.settle();
    }

    /// What the pool says in `Ready`, and of each host that does not fit.
    pub fn says(&mut self, name: &str) -> String {
        let status = self.pool(name).status.clone().unwrap();
        let unfit = status.unfit.iter().map(|unfit| format!("\n{}: {}", unfit.agent, unfit.reason));
        status.conditions[0].message.clone() + &unfit.collect::<String>()
    }

    /// The hosts of the pool's Machines that are Running, by number.
    pub fn running(&self, pool: &str) -> Vec<usize> {
        let statuses = self
            .machines
            .iter()
            .filter(|machine| machine.spec.pool_id == pool)
            .filter_map(|machine| machine.status.as_ref());
        let mut hosts: Vec<_> = statuses
            .filter(|status| status.phase == Phase::Running)
            .map(|status| number(status.agent.as_ref().unwrap()))
            .collect();
        hosts.sort();
        hosts
    }

    pub fn delete_machine_of(&mut self, index: usize) {
        let name = self.hosts[index].agent.binding().unwrap().machine.clone();
        self.machines.retain(|machine| machine.name_any() != name);
    }

    pub fn state(&self, index: usize) -> &str {
        &self.hosts[index].agent.status.as_ref().unwrap().debug_info.state
    }

    pub fn add_pod(&mut self, name: &str, mut spec: Value) {
        let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
        spec["containers"] =
            json!([{"name": "a", "resources": {"requests": spec["requests"].take()}}]);
        let status = if spec.get("nodeName").is_some() { json!({}) } else { status };
        self.clusters[0].pods.extend(Pod::read(from(
            json!({"metadata": {"name": name}, "spec": spec, "status": status}),
        )));
    }
}

fn number(name: &str) -> usize {
    name[1..].parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}
