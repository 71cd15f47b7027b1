//! The BareMetalHost controller. The decisions are in `muster_lifecycle::bare_metal`.

mod act;
mod bmc;
mod ipmi;
mod login;
mod pair;
mod reconciler;
mod redfish;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kube::ResourceExt;
use kube::runtime::controller::Action;
use muster_assisted_api::resources::BareMetalHost;
use muster_lifecycle::bare_metal;

use self::reconciler::BareMetalHostReconciler;
use crate::controllers::hosts::Hosts;
use crate::platform::Platform;
use crate::platform::controller::Builder;
use crate::platform::k8s::{self, Address, lock};
use crate::platform::site::links::Link;

struct Context {
    hosts: Arc<Hosts>,
    links: Arc<[Link]>,
    /// Those that are between two rounds.
    reconcilers: Mutex<HashMap<Address, BareMetalHostReconciler>>,
}

/// `links` are those on which the service answers network boots.
pub(crate) fn start(hosts: &Arc<Hosts>, links: Arc<[Link]>) {
    let (platform, objects) = (&hosts.platform, &hosts.platform.bare_metal_hosts);
    let controller = Builder::of(objects, &platform.replicas);
    let with_hosts = (controller.queue.clone(), Arc::clone(hosts));
    hosts.changes.add(&with_hosts, |(queue, hosts), change| {
        change.versions().for_each(|agent| queue.add_all(hosts.bare_metal_hosts_for(agent)));
    });
    objects.changes.add(&with_hosts, |(queue, hosts), change| {
        change.edits().for_each(|host| queue.add_all(lookalikes(&hosts.platform, host)));
    });
    platform.infra_envs.changes.add(&with_hosts, |(queue, hosts), change| {
        for (namespace, name) in change.versions().take(1).map(k8s::address) {
            queue.add_all(hosts.platform.bare_metal_hosts.by_key(&namespace, &name));
        }
    });

    let context =
        Arc::new(Context { hosts: Arc::clone(hosts), links, reconcilers: Mutex::default() });
    objects.changes.add(&context, |context, change| {
        if let (Some(deleted), None) = (&change.old, &change.new) {
            lock(&context.reconcilers).remove(&k8s::address(&**deleted));
        }
    });
    platform.replicas.changes.add(&context, |context, ()| {
        if !context.hosts.platform.replicas.is_leader() {
            lock(&context.reconcilers).clear();
        }
    });
    // A reconciler that is dropped ends its session, of which a BMC has few.
    hosts.stops.add(&context, |context, ()| lock(&context.reconcilers).clear());
    controller.run(0, context, reconcile);
}

/// Rounds go by name, so a recreated object waits until the old one's round has let go of the BMC.
async fn reconcile(context: Arc<Context>, object: Arc<BareMetalHost>) -> kube::Result<Action> {
    let (platform, address) = (&context.hosts.platform, k8s::address(&*object));
    let known =
        lock(&context.reconcilers).remove(&address).filter(|it| it.object.uid() == object.uid());
    let mut reconciler = known
        .unwrap_or_else(|| BareMetalHostReconciler::new(&context.hosts, &context.links, &object));
    let Some(next) = platform.replicas.while_leading(reconciler.round(object)).await else {
        return Ok(Action::await_change());
    };
    if platform.bare_metal_hosts.get(&address.0, &address.1).is_some() {
        lock(&context.reconcilers).insert(address, reconciler);
    }
    next
}

/// The BareMetalHosts that may stand for the same machine as `host`, which is among them.
fn lookalikes(platform: &Platform, host: &BareMetalHost) -> Vec<Arc<BareMetalHost>> {
    let (namespace, _) = k8s::address(host);
    bare_metal::keys(host)
        .iter()
        .flat_map(|key| platform.bare_metal_hosts.by_key(&namespace, key))
        .collect()
}
