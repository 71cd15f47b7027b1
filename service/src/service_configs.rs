//! The AgentServiceConfig controller, which only says that there is nothing to do.

use std::sync::Arc;

use kube::Api;
use muster_assisted_api::resources::{AgentServiceConfig, AgentServiceConfigStatus, Conditions};
use serde_json::json;

use crate::cluster::{self, Again, Cluster};

pub(crate) async fn start(cluster: Cluster) {
    let (objects, replicas) = (cluster.mirror("").await, Arc::clone(&cluster.replicas));
    cluster::control(&objects, &[&replicas.changes], move |object| {
        reconcile(cluster.clone(), object)
    });
}

async fn reconcile(cluster: Cluster, object: Arc<AgentServiceConfig>) -> kube::Result<Again> {
    let status = status(&object);
    if cluster.replicas.is_leader() {
        cluster::store_status(&Api::all(cluster.client), &*object, object.status.as_ref(), &status)
            .await?;
    }
    Ok(None)
}

fn status(object: &AgentServiceConfig) -> AgentServiceConfigStatus {
    let previous = object.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let mut conditions = Conditions::after(previous, cluster::now());
    conditions.set(
        "ReconcileCompleted",
        true,
        "ReconcileSucceeded",
        "Muster needs no AgentServiceConfig",
    );
    conditions.set("DeploymentsHealthy", true, "DeploymentSucceeded", "Muster is running");
    let spec = json!(object.spec);
    let fields = spec.as_object().into_iter().flat_map(|fields| fields.keys());
    conditions.name_ignored(&fields.map(|name| (name.as_str(), true)).collect::<Vec<_>>());
    let mut status = AgentServiceConfigStatus::default();
    (status.observed_generation, status.conditions) =
        (object.metadata.generation, conditions.finish());
    status
}
