//! The static networks that an InfraEnv's ISO carries.

use anyhow::{anyhow, bail};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use muster_assisted_api::resources::{InfraEnv, NmStateConfig, labels};
use muster_assisted_api::static_network::StaticNetwork;
use muster_writer::network::Network;

/// Settings that Muster cannot carry out, and that change how a host is reached.
const WEIGHTY: [&str; 4] = [".route-rules", ".802.1x", ".mac-address", ".copy-mac-from"];

/// The NMStateConfigs that an InfraEnv selects.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Selected {
    /// Those that its ISO carries.
    pub(super) networks: Vec<StaticNetwork>,
    /// Their settings that have no effect.
    pub(super) unused: Vec<String>,
    /// Those whose hosts must not be installed, each with the reason. A faulty one costs no other host its ISO.
    pub(super) held: Vec<(StaticNetwork, String)>,
}

impl Selected {
    /// Fails if any of those that `is_refusable` names is left out of the ISO.
    pub(super) fn whole(self, is_refusable: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        let is_carried =
            |network: &StaticNetwork| self.networks.iter().any(|it| it.name == network.name);
        match self
            .held
            .iter()
            .find(|(network, _)| is_refusable(&network.name) && !is_carried(network))
        {
            Some((_, why)) => bail!("{why}"),
            None => Ok(self),
        }
    }
}

/// Tells by its labels whether an NMStateConfig is selected by `object`, or was imported into it. As upstream, an
/// empty selector selects none.
fn selects(object: &InfraEnv) -> anyhow::Result<impl Fn(&BTreeMap<String, String>) -> bool> {
    let selector =
        Selector::try_from(object.spec.nm_state_config_label_selector.clone().unwrap_or_default());
    let selector = selector.map_err(|why| anyhow!("spec.nmStateConfigLabelSelector: {why}"))?;
    Ok(move |labels: &BTreeMap<String, String>| {
        let is_imported = labels
            .get(labels::IMPORTED_INTO)
            .is_some_and(|it| Some(it) == object.metadata.name.as_ref());
        is_imported || (!selector.selects_all() && selector.matches(labels))
    })
}

/// The same for one NMStateConfig. Every InfraEnv is asked at each change, so most are ruled out before a selector is built.
pub(super) fn is_selected(object: &InfraEnv, labels: &BTreeMap<String, String>) -> bool {
    let selector = object.spec.nm_state_config_label_selector.as_ref();
    let required = selector.and_then(|selector| selector.match_labels.as_ref());
    let may_match =
        required.is_none_or(|all| all.iter().all(|(key, value)| labels.get(key) == Some(value)));
    (may_match || labels.contains_key(labels::IMPORTED_INTO))
        && selects(object).is_ok_and(|selects| selects(labels))
}

/// Checks those of `all` that `object` [`selects`].
pub(super) fn select(
    object: &InfraEnv,
    mut all: Vec<Arc<NmStateConfig>>,
) -> anyhow::Result<Selected> {
    let selects = selects(object)?;
    all.retain(|config| {
        config.metadata.namespace == object.metadata.namespace && selects(config.labels())
    });
    all.sort_by_key(|config| config.name_any());

    let all: Vec<_> = all.iter().map(|config| config.network()).collect();
    let mut owners = HashMap::<_, Vec<_>>::new();
    for network in &all {
        macs(network).for_each(|mac| owners.entry(mac).or_default().push(network.name.clone()));
    }
    let mut selected = Selected::default();
    for network in all {
        let name = &network.name;
        match check(&network, &owners) {
            Err(why) => selected.held.push((network, why.to_string())),
            Ok(unused) => {
                if let Some(path) =
                    unused.iter().find(|path| WEIGHTY.iter().any(|it| path.ends_with(it)))
                {
                    let why = format!(
                        "in the NMStateConfig {name}, Muster cannot carry out {path}; move it to the profile's user data"
                    );
                    selected.held.push((network.clone(), why));
                }
                selected.unused.extend(unused.iter().map(|path| format!("{path} of {name}")));
                selected.networks.push(network);
            }
        }
    }
    Ok(selected)
}

fn macs(network: &StaticNetwork) -> impl Iterator<Item = String> {
    network.interfaces.iter().map(|port| port.mac_address.to_ascii_lowercase())
}

/// Gives the settings that have no effect. `owners` has the names that list each MAC address.
fn check(
    network: &StaticNetwork,
    owners: &HashMap<String, Vec<String>>,
) -> anyhow::Result<Vec<String>> {
    let name = &network.name;
    if network.interfaces.is_empty() {
        bail!(
            "the NMStateConfig {name} lists no port, so no host would take it; fill in spec.interfaces"
        );
    }
    for mac in macs(network) {
        if let Some([first, second, ..]) = owners.get(&mac).map(Vec::as_slice) {
            bail!("{mac} is listed in the NMStateConfig {first} and again in {second}; keep one");
        }
    }
    let read = network.ports().and_then(|ports| Network::from_nmstate(&network.config, &ports));
    Ok(read.map_err(|why| anyhow!("in the NMStateConfig {name}, {why}"))?.1)
}
