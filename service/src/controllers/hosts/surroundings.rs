//! What the lifecycle is told of all that is outside a host's own record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_assisted_api::resources::{
    Agent, BareMetalHost, InfraEnv, InstallProfile, LocalReference,
};
use muster_lifecycle::{
    self as lifecycle, Binding, Context, Host, Profile, Rejection, Request, bare_metal,
};

use super::{Hosts, Slot, UpdateError};
use crate::platform::k8s::{self, lock};

/// A host's surroundings at one moment, with the objects that they were read from.
pub(super) struct Snapshot {
    pub(super) context: Context,
    pub(super) infra_env: Option<Arc<InfraEnv>>,
    pub(super) profiles: BTreeMap<String, Arc<InstallProfile>>,
}

impl Hosts {
    /// `binding` is the one that the host has, or is about to get.
    pub(super) async fn snapshot(
        &self,
        slot: &Slot,
        agent: &Agent,
        binding: Option<&Binding>,
    ) -> Result<Snapshot, UpdateError> {
        let is_new_approval =
            agent.spec.approved && agent.record().is_none_or(|record| record.approval.is_none());
        let infra_env = match agent.infra_env() {
            // An approval records the InfraEnv's profile, which may have been set a moment before.
            Some(name) if is_new_approval => {
                k8s::namespaced_api(&self.platform.client, agent).get_opt(name).await?.map(Arc::new)
            }
            name => name.and_then(|name| self.platform.infra_envs.get(&slot.address.0, name)),
        };
        Ok(self.snapshot_with(slot, agent, binding, infra_env))
    }

    /// Says why the lifecycle would refuse `binding`, if it would. Nothing is stored.
    pub(crate) fn try_binding(&self, agent: &Agent, binding: &Binding) -> Result<(), Rejection> {
        let slot = self.get(&k8s::address(agent)).ok_or(Rejection("the host is gone".into()))?;
        let infra_env =
            agent.infra_env().and_then(|name| self.platform.infra_envs.get(&slot.address.0, name));
        let context = self.snapshot_with(&slot, agent, Some(binding), infra_env).context;
        lifecycle::try_binding(Host::of(agent), &Request::of(agent), &context, binding)
    }

    /// The one that `agent` is paired with. An approval may come before the pairing, so until then one that may be.
    fn bare_metal_host(&self, agent: &Agent) -> Option<Arc<BareMetalHost>> {
        let hosts = &self.platform.bare_metal_hosts;
        let paired = agent.paired_with().and_then(|name| hosts.get(&k8s::address(agent).0, name));
        let is_urgent = agent.spec.approved && agent.record()?.installed().is_none();
        let claims = |host: &Arc<BareMetalHost>| {
            host.infra_env() == agent.infra_env() && bare_metal::may_be(host, agent)
        };
        paired.or_else(|| {
            is_urgent.then(|| self.bare_metal_hosts_for(agent).into_iter().find(claims))?
        })
    }

    /// The BareMetalHosts that `agent` is paired with or could be.
    pub(crate) fn bare_metal_hosts_for(&self, agent: &Agent) -> Vec<Arc<BareMetalHost>> {
        let (hosts, (namespace, _)) = (&self.platform.bare_metal_hosts, k8s::address(agent));
        bare_metal::keys_of_agent(agent)
            .iter()
            .flat_map(|key| hosts.by_key(&namespace, key))
            .collect()
    }

    fn snapshot_with(
        &self,
        slot: &Slot,
        agent: &Agent,
        binding: Option<&Binding>,
        infra_env: Option<Arc<InfraEnv>>,
    ) -> Snapshot {
        let namespace = &slot.address.0;
        let shared = infra_env
            .as_ref()
            .and_then(|object| LocalReference::name_in(&object.spec.install_profile_ref));
        let own = LocalReference::name_in(&agent.spec.install_profile_ref)
            .or(shared)
            .map(|name| (namespace, name));
        let named = binding.map(|binding| (&binding.namespace, binding.profile.as_str())).or(own);
        let pool = binding.and_then(|it| self.platform.pools.get(&it.namespace, &it.pool));
        let pools_profile = pool.map(|pool| pool.spec.install_profile_ref.name.clone());
        let pools = binding.map(|it| &it.namespace).zip(pools_profile.as_deref());
        let profiles =
            BTreeMap::from_iter(named.into_iter().chain(pools).filter_map(|(namespace, name)| {
                Some((name.to_owned(), self.platform.profiles.get(namespace, name)?))
            }));

        let machine = self.bare_metal_host(agent);
        let mut context = Context::of(agent, infra_env.as_deref(), machine.as_deref());
        context.now = k8s::now();
        context.connected = slot.is_connected();
        let silence = lock(&slot.presence).silence(Instant::now());
        context.last_heard =
            silence.and_then(|it| context.now.checked_sub(Duration::from_secs(it.as_secs())).ok());
        (context.hears_resident, context.pools_profile) = (slot.hears_resident(), pools_profile);
        let (queue, address) = (self.queue.clone(), slot.address.clone());
        let classes = self.platform.classifications.within(namespace);
        context.expectations =
            self.queries.expectations(&classes, agent, move || queue.add(address.clone()));
        context.names_users = self.platform.names_users;
        context.profiles = profiles
            .iter()
            .map(|(name, object)| (name.clone(), Profile::for_host(object, agent.architecture())))
            .collect();
        context.hostname_rival =
            lock(&self.registry).hostname_rival(&slot.address, &agent.hostname());
        if let Some(enrolment) = agent.enrolment() {
            let infra_env = (namespace.clone(), enrolment.infra_env.clone());
            let (network, hold) =
                self.infra_envs.static_network(&infra_env, &enrolment.identity.mac_addresses);
            context.static_network = network;
            context.holds.extend(hold);
        }
        Snapshot { context, infra_env, profiles }
    }
}
