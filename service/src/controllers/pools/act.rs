//! Carrying out a plan.

use anyhow::Context;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use muster_assisted_api::resources::{Machine, MachineSpec, NodePool, labels};
use muster_assisted_api::text::label_value;
use muster_lifecycle::pools::{Action, CORDONED_AT, PoolsPlan};
use muster_lifecycle::{Event, Notice, PoolEvent};
use serde_json::json;

use super::Pools;
use super::view::View;
use super::workload::Workload;
use crate::controllers::hosts::{Holder, UpdateError};
use crate::platform::k8s::{self, Address};

impl Pools {
    /// Takes each action that can be taken, and says whether any has changed something.
    pub(super) async fn act(
        &self,
        view: &View,
        workload: Option<&Workload>,
        plan: &mut PoolsPlan,
    ) -> bool {
        let mut has_changed = false;
        for action in std::mem::take(&mut plan.actions) {
            if !self.hosts.platform.replicas.is_leader() {
                break;
            }
            let is_repeated = matches!(action, Action::Admit { .. } | Action::Evict { .. });
            match self.take(view, workload, action, plan).await {
                Ok(()) => has_changed |= !is_repeated,
                Err(error) if has_lost_a_race(&error) => {}
                Err(error) => tracing::warn!(
                    "the HostedCluster {} tries again: {error:#}",
                    view.cluster.name_any()
                ),
            }
        }
        has_changed
    }

    async fn take(
        &self,
        view: &View,
        workload: Option<&Workload>,
        action: Action,
        plan: &mut PoolsPlan,
    ) -> anyhow::Result<()> {
        let (client, object) = (&self.hosts.platform.client, &*view.cluster);
        let machines = k8s::namespaced_api::<Machine>(client, object);
        let pool = |name: &str| {
            view.pools.iter().find(|pool| pool.name_any() == name).context("there is no such pool")
        };
        let reachable = || workload.context("the cluster cannot be reached");
        match action {
            Action::AddMachines(name, count) => {
                let machine = new_machine(pool(&name)?, object.id());
                for _ in 0..count {
                    machines.create(&PostParams::default(), &machine).await?;
                }
            }
            Action::DeleteMachine(name) => {
                let machine = view.machines.iter().find(|machine| machine.name_any() == name);
                machines.delete(&name, &k8s::only_uid(machine.and_then(ResourceExt::uid))).await?;
            }
            Action::Scale(name, replicas) => {
                // The time first: without it, a restart in between would skip the cooldown.
                let (pool, api) = (pool(&name)?, k8s::namespaced_api::<NodePool>(client, object));
                let mut status = plan.pools.remove(&name).unwrap_or_default();
                status.last_scale_time = Some(k8s::now());
                let stamped =
                    k8s::patch_status(client, pool, &status).await?;
                let patch = json!({"metadata": {"resourceVersion": stamped.resource_version()}, "spec": {"replicas": replicas}});
                api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
                let message = format!(
                    "Autoscaling takes the pool from {} to {replicas} hosts",
                    pool.spec.replicas
                );
                k8s::publish(client, pool, Notice::normal("Scaled", message));
            }
            Action::Tell(agent, event) => {
                if let (
                    PoolEvent::Joined(machine) | PoolEvent::Release(machine, _),
                    Some(workload),
                ) = (&event, workload)
                {
                    workload.dismiss(&agent.1, machine).await;
                }
                self.tell(&agent, Event::Pool(event)).await?;
            }
            Action::Check { agent, targets } => self.tell(&agent, Event::Check(targets)).await?,
            Action::Admit { agent, machine } => reachable()?.admit(&agent, &machine).await?,
            Action::Label(node, labels) => {
                reachable()?.patch_node(&node, json!({"metadata": {"labels": labels}})).await?
            }
            Action::Cordon(node) => {
                reachable()?.patch_node(&node, json!({"metadata": {"annotations": {CORDONED_AT: k8s::now()}}, "spec": {"unschedulable": true}})).await?
            }
            Action::Uncordon(node) => {
                let patch = json!({"metadata": {"annotations": {CORDONED_AT: null}}, "spec": {"unschedulable": null}});
                reachable()?.patch_node(&node, patch).await?
            }
            Action::MarkOutOfService(node) => reachable()?.set_out_of_service(&node, true).await?,
            Action::ReturnToService(node) => reachable()?.set_out_of_service(&node, false).await?,
            Action::Evict { namespace, pod } => reachable()?.evict(&namespace, &pod).await?,
            Action::RemoveMember(node) => reachable()?.remove_member(&node).await?,
            Action::DeleteNode { name, uid } => {
                reachable()?.delete_node(&name, uid).await?;
                k8s::publish(
                    client,
                    object,
                    Notice::normal("NodeDeleted", format!("The Node {name} is deleted")),
                );
            }
        }
        Ok(())
    }

    pub(super) async fn tell(&self, agent: &Address, event: Event) -> Result<(), UpdateError> {
        self.hosts
            .apply(&self.hosts.get(agent).ok_or(UpdateError::Gone)?, Holder::Anyone, event)
            .await
    }
}

/// The next round sees what has happened instead.
fn has_lost_a_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(UpdateError::Gone | UpdateError::Rejected(_)))
        || error.downcast_ref().is_some_and(k8s::is_stale)
}

fn new_machine(pool: &NodePool, cluster_id: &str) -> Machine {
    let mut spec = MachineSpec::default();
    (spec.cluster_name, spec.cluster_id, spec.pool_id) =
        (pool.spec.cluster_name.clone(), cluster_id.into(), pool.id().into());
    let labels = [
        (labels::CLUSTER, label_value(&spec.cluster_name)),
        (labels::POOL, label_value(&pool.name_any())),
    ];
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-", pool.name_any())),
        labels: Some(labels.map(|(key, value)| (key.into(), value)).into()),
        owner_references: pool.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    Machine { metadata, spec, status: None }
}
