//! The controllers of what a deleted cluster or pool leaves behind. No Node is touched, and no host is restarted.

use std::sync::Arc;

use kube::api::{DeleteParams, ListParams};
use kube::runtime::controller::Action;
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::{Agent, HostedCluster, Machine, NodePool};
use muster_lifecycle::pools::{self, is_upheld};
use muster_lifecycle::{Binding, Event, Parting, PoolEvent};

use super::Pools;
use crate::controllers::hosts::{AgentName, Hosts, UpdateError};
use crate::platform::controller::{Builder, Queue, RETRY};
use crate::platform::k8s;

impl Pools {
    pub(super) fn control_leftovers(self: &Arc<Self>) {
        let platform = &self.hosts.platform;
        let pools = Builder::of(&platform.pools, &platform.replicas);
        let context = (pools.queue.clone(), Arc::clone(&platform.pools));
        platform.hosted_clusters.changes.add(&context, |(queue, pools), change| {
            change
                .edits()
                .map(k8s::address)
                .for_each(|(space, name)| queue.add_all(pools.by_key(&space, &name)));
        });
        pools.run(0, Arc::clone(self), Self::reconcile_pool_without_cluster);

        let bindings = Builder::new(self.hosts.names());
        let context = (bindings.queue.clone(), Arc::clone(&self.hosts));
        platform.replicas.changes.add(&context, |context, ()| queue_bound(context));
        // Nothing can be bound to a cluster or a pool that has no id yet.
        platform.hosted_clusters.changes.add(&context, |context, change| {
            let mut changed = change.edits().chain(change.versions_if(HostedCluster::id));
            if changed.any(|cluster| !cluster.id().is_empty()) {
                queue_bound(context);
            }
        });
        platform.pools.changes.add(&context, |context, change| {
            if change.edits().any(|pool| !pool.id().is_empty()) {
                queue_bound(context);
            }
        });
        self.hosts.changes.add(&bindings.queue, |queue, change| {
            change
                .versions_if(Agent::binding)
                .filter(|it| it.binding().is_some())
                .for_each(|it| queue.add(k8s::address(it)));
        });
        queue_bound(&context);
        bindings.run(0, Arc::clone(self), Self::release_if_abandoned);
    }

    async fn release_if_abandoned(self: Arc<Self>, name: Arc<AgentName>) -> kube::Result<Action> {
        let (platform, address) = (&self.hosts.platform, k8s::address(&*name));
        let binding = self.hosts.get(&address).and_then(|slot| slot.agent().binding().cloned());
        let is_ours =
            |it: &Binding| platform.replicas.is_leader() && platform.scope.covers(&it.namespace);
        let Some(binding) = binding.filter(is_ours) else { return Ok(Action::await_change()) };
        let Binding { namespace, cluster, pool, machine, .. } = &binding;
        let known =
            (platform.hosted_clusters.get(namespace, cluster), platform.pools.get(namespace, pool));
        if is_upheld(&binding, known.0.as_deref(), known.1.as_deref()) {
            return Ok(Action::await_change());
        }
        // The reflectors may lag, and do not show what is being restored.
        let cluster = Api::<HostedCluster>::namespaced(platform.client.clone(), namespace)
            .get_opt(cluster)
            .await?;
        let pool =
            Api::<NodePool>::namespaced(platform.client.clone(), namespace).get_opt(pool).await?;
        let is_restoring =
            cluster.iter().any(k8s::is_restoring) || pool.iter().any(k8s::is_restoring);
        if !is_restoring && !is_upheld(&binding, cluster.as_ref(), pool.as_ref()) {
            let event = Event::Pool(PoolEvent::Release(machine.clone(), Parting::Abandoned));
            if let Err(UpdateError::Store(error)) = self.tell(&address, event).await {
                return Err(error);
            }
        }
        Ok(Action::requeue(RETRY))
    }

    async fn reconcile_pool_without_cluster(
        self: Arc<Self>,
        pool: Arc<NodePool>,
    ) -> kube::Result<Action> {
        let (platform, name) = (&self.hosts.platform, &pool.spec.cluster_name);
        let (client, status) = (&platform.client, pools::status_without_cluster(&pool, k8s::now()));
        if !platform.replicas.is_leader()
            || pool.status.as_ref() == Some(&status)
            || platform.hosted_clusters.get(&k8s::address(&*pool).0, name).is_some()
        {
            return Ok(Action::await_change());
        }
        if !name.is_empty()
            && k8s::namespaced_api::<HostedCluster>(client, &*pool).get_opt(name).await?.is_some()
        {
            return Ok(Action::requeue(RETRY));
        }
        self.delete_machines(&pool).await?;
        k8s::store_status(client, &*pool, &status).await?;
        Ok(Action::await_change())
    }

    async fn delete_machines(&self, pool: &NodePool) -> kube::Result<()> {
        // A pool gets its id from its cluster's round, and has no Machine before that.
        if pool.id().is_empty() {
            return Ok(());
        }
        let machines = k8s::namespaced_api::<Machine>(&self.hosts.platform.client, pool);
        for machine in machines
            .list(&ListParams::default())
            .await?
            .iter()
            .filter(|it| it.spec.pool_id == pool.id())
        {
            machines.delete(&machine.name_any(), &DeleteParams::default()).await?;
        }
        Ok(())
    }
}

fn queue_bound((queue, hosts): &(Queue, Arc<Hosts>)) {
    queue.add_all(hosts.agents().into_iter().filter(|agent| agent.binding().is_some()));
}
