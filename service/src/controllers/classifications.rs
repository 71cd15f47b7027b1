//! The AgentClassification controller, which counts the labels that `hosts` has given.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use muster_assisted_api::resources::{Agent, AgentClassification};
use muster_lifecycle::statuses::classification::{LABEL_PREFIX, status};

use crate::controllers::hosts::Hosts;
use crate::platform::controller::{Builder, RETRY};
use crate::platform::k8s;

/// The labels that change within this long are counted together.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn start(hosts: &Arc<Hosts>) {
    let objects = &hosts.platform.classifications;
    let controller = Builder::of(objects, &hosts.platform.replicas);
    hosts.changes.add(
        &(controller.queue.clone(), Arc::clone(objects)),
        |(queue, objects), change| {
            let is_classified =
                |agent: &&Agent| agent.labels().keys().any(|key| key.starts_with(LABEL_PREFIX));
            if let Some(agent) = change.versions_if(Agent::labels).find(is_classified) {
                queue.add_all(objects.within(&k8s::address(agent).0));
            }
        },
    );
    controller.run(0, Arc::clone(hosts), reconcile);
}

async fn reconcile(hosts: Arc<Hosts>, object: Arc<AgentClassification>) -> kube::Result<Action> {
    if !hosts.platform.replicas.is_leader() {
        return Ok(Action::await_change());
    }
    let api = k8s::namespaced_api(&hosts.platform.client, &*object);
    k8s::drop_upstreams_finalizers(&api, &*object).await?;
    let Some(status) =
        status(&object, hosts.queries.standing(&object), &hosts.agents(), k8s::now())
    else {
        return Ok(Action::requeue(PAUSE));
    };
    k8s::store_status(&hosts.platform.client, &*object, &status).await?;
    tokio::time::sleep(PAUSE).await;
    // A query that fails can turn out too costly with no change of a label.
    Ok(if status.error_count > 0 { Action::requeue(RETRY) } else { Action::await_change() })
}
