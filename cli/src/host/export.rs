//! The hosts for other programs: as a rack list in CSV, or as an inventory of Ansible's.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use muster_assisted_api::bare_metal::ROLE;
use muster_assisted_api::hostname;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_assisted_api::text::plain;
use muster_lifecycle::operator::HostSummary;
use serde_json::json;

use super::words;

/// What makes a spreadsheet take a cell for a formula.
pub(crate) const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

/// `muster import` reads the first five, and passes over the others.
const COLUMNS: [&str; 15] = [
    "hostname",
    "mac",
    "bmc",
    "serial",
    "role",
    "id",
    "state",
    "infraenv",
    "pool",
    "model",
    "cpus",
    "memory bytes",
    "reported addresses",
    "disk serials",
    "switch ports",
];

pub(super) struct Host<'a> {
    summary: HostSummary,
    machine: Option<&'a BareMetalHost>,
    own_role: &'a str,
}

/// A BMC's address with its scheme. Without one, a BareMetalHost means IPMI, and a rack list Redfish.
pub(crate) fn spelt_out(address: &str) -> String {
    if address.contains("://") { address.into() } else { format!("ipmi://{}", address.trim()) }
}

impl<'a> Host<'a> {
    pub(super) fn of(agent: &'a Agent, machines: &BTreeMap<String, &'a BareMetalHost>) -> Self {
        let summary = HostSummary::of(agent);
        let machine = summary.bare_metal_host.as_ref().and_then(|it| machines.get(it)).copied();
        Self { summary, machine, own_role: &agent.spec.role }
    }

    fn bmc(&self) -> String {
        let bmc = self.machine.and_then(|it| it.spec.bmc.as_ref());
        bmc.filter(|it| !it.address.is_empty()).map(|it| spelt_out(&it.address)).unwrap_or_default()
    }

    /// Where it has a BareMetalHost, that one's name, port and role, so that importing the row changes none of them.
    fn row(&self) -> [String; 15] {
        let host = &self.summary;
        let (name, mac, role) = match self.machine {
            Some(it) => (it.name_any(), it.boot_mac(), it.annotations().get(ROLE).cloned()),
            None => (host.hostname.clone(), host.macs.first().cloned(), Some(self.own_role.into())),
        };
        [
            name,
            mac.unwrap_or_default(),
            self.bmc(),
            host.serial.clone(),
            role.unwrap_or_default(),
            host.id.clone(),
            words::state(host),
            host.infra_env.clone(),
            host.pool.clone().unwrap_or_default(),
            host.model.clone(),
            host.cpus.to_string(),
            host.memory_bytes.to_string(),
            host.addresses.join(" "),
            host.disk_serials.join(" "),
            host.switch_ports.join("; "),
        ]
    }
}

pub(super) fn csv(hosts: &[Host<'_>]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for host in hosts {
        writer.write_record(host.row().map(|cell| {
            let cell = plain(cell.trim());
            if cell.starts_with(FORMULA_STARTS) { format!("'{cell}") } else { cell }
        }))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// YAML. Ansible would run a host's own words as a template, but for the tag `!unsafe`.
pub(super) fn ansible(hosts: &[Host<'_>]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    hosts.iter().for_each(|host| *counts.entry(&host.summary.hostname).or_default() += 1);
    let (mut text, mut groups) = (String::new(), BTreeMap::<String, BTreeSet<&str>>::new());
    for whole @ Host { summary: host, .. } in hosts {
        let is_usable = hostname::is_dns_name(&host.hostname) && counts[&*host.hostname] == 1;
        let name = if is_usable { &host.hostname } else { &host.id };
        let list = |all: &[String]| json!(Vec::from_iter(all.iter().map(|it| plain(it))));
        let address = host.addresses.iter().find_map(|it| it.parse().ok());
        let address = address.map(|it: std::net::IpAddr| ("ansible_host", json!(it)));
        let variables = [
            ("muster_id", json!(host.id)),
            ("muster_state", json!(host.standing)),
            ("muster_serial", json!(plain(&host.serial))),
            ("muster_model", json!(plain(&host.model))),
            ("muster_bmc", json!(plain(&whole.bmc()))),
            ("muster_macs", list(&host.macs)),
            ("muster_addresses", list(&host.addresses)),
            ("muster_switch_ports", list(&host.switch_ports)),
            ("muster_disk_serials", list(&host.disk_serials)),
            ("muster_labels", json!(host.labels)),
        ];
        text += &format!("    {}:\n", json!(name));
        for (key, value) in address.into_iter().chain(variables) {
            text += &format!("      {key}: !unsafe {value}\n");
        }
        let pool = host.pool.as_deref().unwrap_or_default();
        let state = json!(host.standing);
        let state = state.as_str().unwrap_or_default();
        for (kind, value) in
            [("role", &*host.role), ("infraenv", &host.infra_env), ("pool", pool), ("state", state)]
        {
            let value = value.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            if !value.is_empty() {
                groups.entry(format!("{kind}_{value}")).or_default().insert(name);
            }
        }
    }
    let children = groups.into_iter().map(|(group, names)| {
        let members = BTreeMap::from_iter(names.into_iter().map(|name| (name, ())));
        format!("    {group}: {}\n", json!({"hosts": members}))
    });
    format!("all:\n  hosts:\n{text}  children:\n{}", String::from_iter(children))
}
