//! How a host's objects change, in the file's terms.

use kube::ResourceExt;
use muster_assisted_api::resources::{
    BareMetalHost, BmcAccess, LocalReference, NmStateConfig, labels,
};
use muster_assisted_api::text;
use serde_json::{Value, json};

use super::objects::{Objects, entry};

/// One line for each field that differs.
pub(super) fn between(before: &Objects, after: &Objects) -> Vec<String> {
    let shown = |value: &str| if value.is_empty() { "(none)".into() } else { text::plain(value) };
    let changed = |before: Vec<(&str, String)>, after: Vec<(&str, String)>| -> Vec<String> {
        let pairs = before.into_iter().zip(after).filter(|(old, new)| old != new);
        pairs
            .map(|((field, old), (_, new))| format!("{field}: {} -> {}", shown(&old), shown(&new)))
            .collect()
    };
    let mut lines = changed(host_fields(before), host_fields(after));
    if entry(before.secret.as_ref(), "password") != entry(after.secret.as_ref(), "password") {
        lines.push("password: changed".into());
    }
    let [old, new] = [before, after].map(|objects| objects.network.as_ref());
    let network = changed(network_fields(old), network_fields(new));
    if network.is_empty() && old.map(|it| &it.spec.config) != new.map(|it| &it.spec.config) {
        lines.push("network: edits to its NMStateConfig are replaced".into());
    }
    lines.extend(network);
    lines
}

fn host_fields(Objects { host, secret, .. }: &Objects) -> Vec<(&'static str, String)> {
    let bmc = host.spec.bmc.as_ref();
    // One that was stored by other means may hold a login.
    let address = bmc.and_then(|bmc| bmc.address.rsplit('@').next());
    let approval = match host.annotations().contains_key(labels::MANUAL_APPROVAL) {
        true => "by an operator",
        false if host.has_bmc() => "by pairing",
        // Pairing approves only a machine that has a BMC.
        false => "as the InfraEnv says",
    };
    let fields = [
        ("infraenv", host.labels().get(labels::INFRA_ENV).cloned()),
        ("hostname", host.agent_field("hostname").map(Into::into)),
        ("mac", host.boot_mac()),
        ("bmc", address.map(Into::into)),
        ("username", Some(entry(secret.as_ref(), "username").into())),
        ("certificate", bmc.map(trust)),
        ("serial", host.serial().map(Into::into)),
        ("role", host.agent_field("role").map(Into::into)),
        ("disk", disk(host)),
        ("labels", labels::list(&labels::listed(host.annotations()))),
        ("approval", Some(approval.into())),
    ];
    fields.into_iter().map(|(field, value)| (field, value.unwrap_or_default())).collect()
}

/// As the file would give it.
pub(super) fn disk(host: &BareMetalHost) -> Option<String> {
    let hints = json!(host.spec.root_device_hints);
    let pairs = hints.as_object()?.iter().map(|(key, value)| format!("{key}={}", word(value)));
    Some(pairs.collect::<Vec<_>>().join(","))
}

fn trust(bmc: &BmcAccess) -> String {
    match (&bmc.certificate_fingerprint, LocalReference::name_in(&bmc.ca_ref)) {
        (Some(fingerprint), _) => fingerprint.clone(),
        (None, Some(name)) => format!("the CAs in {name}"),
        (None, None) if bmc.disable_certificate_verification == Some(true) => "any".into(),
        (None, None) => "the system's CAs".into(),
    }
}

fn network_fields(network: Option<&NmStateConfig>) -> Vec<(&'static str, String)> {
    let config = network.map_or(&Value::Null, |network| &network.spec.config);
    let joined = |values: Vec<&Value>| {
        let given = values.into_iter().filter(|value| !value.is_null());
        given.map(word).collect::<Vec<_>>().join(" ")
    };
    let addresses =
        addresses(config).map(|it| format!("{}/{}", word(&it["ip"]), it["prefix-length"]));
    let bonds = || items(&config["interfaces"]).map(|it| &it["link-aggregation"]);
    let bonded = bonds().flat_map(|bond| items(&bond["port"])).map(word).map(|name| {
        let mut listed = network.iter().flat_map(|network| &network.spec.interfaces);
        listed.find(|port| port.name == name).map_or(name, |port| port.mac_address.clone())
    });
    vec![
        ("ip", addresses.collect::<Vec<_>>().join(" ")),
        (
            "gateway",
            joined(items(&config["routes"]["config"]).map(|it| &it["next-hop-address"]).collect()),
        ),
        ("dns", joined(items(&config["dns-resolver"]["config"]["server"]).collect())),
        ("vlan", joined(items(&config["interfaces"]).map(|it| &it["vlan"]["id"]).collect())),
        ("bond", joined(bonds().map(|bond| &bond["mode"]).collect())),
        ("bond ports", bonded.collect::<Vec<_>>().join(" ")),
    ]
}

/// Each entry with an `ip` and a `prefix-length` in an nmstate document.
pub(super) fn addresses(config: &Value) -> impl Iterator<Item = &Value> {
    let families = items(&config["interfaces"]).flat_map(|it| [&it["ipv4"], &it["ipv6"]]);
    families.flat_map(|family| items(&family["address"]))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
