//! The AgentServiceConfig controller, which only says that there is nothing to do.

use std::sync::Arc;

use kube::Api;
use muster_assisted_api::resources::AgentServiceConfig;
use muster_lifecycle::statuses::service_config::status;

use crate::platform::Platform;
use crate::platform::controller::Builder;
use crate::platform::k8s;
use kube::runtime::controller::Action;

pub(crate) async fn start(platform: Arc<Platform>) {
    Builder::of(&platform.scope.reflect("").await, &platform.replicas).run(0, platform, reconcile);
}

async fn reconcile(
    platform: Arc<Platform>,
    object: Arc<AgentServiceConfig>,
) -> kube::Result<Action> {
    if platform.replicas.is_leader() {
        let api = Api::all(platform.client.clone());
        k8s::store_status(&platform.client, &*object, &status(&object, k8s::now())).await?;
        k8s::drop_upstreams_finalizers(&api, &*object).await?;
    }
    Ok(Action::await_change())
}
