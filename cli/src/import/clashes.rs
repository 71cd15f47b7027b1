//! Where a list contradicts what is stored.

use std::collections::{HashMap, HashSet};

use kube::ResourceExt;
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::{Agent, BareMetalHost, NmStateConfig, labels};
use muster_assisted_api::text;

use super::claims::{Claim, Claims};
use super::differences;
use super::list::{Field, RackList, Row};
use super::objects::{Objects, Settings};
use super::stored::{Stored, is_imported, macs_of};
use crate::host::export::spelt_out;

type Clash = (Field, String);

/// Adds each clash to the list's problems.
pub(super) fn find(list: &mut RackList, settings: &Settings, stored: &Stored) {
    let site = Index::of(list, stored);
    let mut found = Vec::new();
    let is_read =
        |row: &&Row| !row.hostname.is_empty() && row.mac.is_empty() != list.header.has(&Field::Mac);
    for row in list.rows.iter().filter(is_read) {
        let before = stored.objects_of(&row.hostname);
        let after = Objects::of(row, &list.header, settings, before.as_ref());
        let mut clashes = Vec::from_iter(
            before.as_ref().and_then(|it| site.replacement(row, &it.host, &after.host)),
        );
        if !before.is_some_and(|before| before.host.is_retired()) {
            clashes.extend(
                site.taken(row).chain(site.renaming(row)).chain(site.overwriting(row, &after)),
            );
        }
        clashes.dedup_by(|next, first| next.0 == first.0);
        found.extend(clashes.into_iter().map(|clash| (row.number, clash)));
    }
    for (row, (field, text)) in found {
        list.refuse(row, &field, &text);
    }
}

/// Who has something, in words, and the hostname whose row may have it too.
struct Holder {
    words: String,
    hostname: String,
}

struct Index<'a> {
    stored: &'a Stored,
    claims: Claims<Holder>,
    agents_by_mac: HashMap<&'a str, &'a Agent>,
    agents_by_hostname: HashMap<&'a str, &'a Agent>,
    networks_by_mac: HashMap<String, &'a NmStateConfig>,
    secret_users: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Index<'a> {
    fn of(list: &RackList, stored: &'a Stored) -> Self {
        let listed: HashSet<&str> = list.rows.iter().map(|row| row.hostname.as_str()).collect();
        let is_retired = |name: &str| stored.hosts.get(name).is_some_and(BareMetalHost::is_retired);
        // What the file sets anew is free, so that two rows can swap values that were mixed up.
        let is_reset = |name: &str, field: &Field| {
            listed.contains(name) && list.header.has(field) && !is_retired(name)
        };
        let (mut claims, mut secret_users) = (Claims::default(), HashMap::<_, Vec<_>>::new());
        for (name, host) in &stored.hosts {
            for (_, claim) in claims_of(host).filter(|(field, _)| !is_reset(name, field)) {
                claims.insert(
                    claim,
                    Holder { words: format!("the BareMetalHost {name}"), hostname: name.clone() },
                );
            }
            if let Some(bmc) = &host.spec.bmc {
                secret_users.entry(bmc.credentials_name.as_str()).or_default().push(name.as_str());
            }
        }
        for host in &stored.elsewhere {
            let (name, namespace) = (host.name_any(), host.namespace().unwrap_or_default());
            for (_, claim) in
                claims_of(host).filter(|(field, _)| matches!(field, Field::Mac | Field::Bmc))
            {
                let words = format!("the BareMetalHost {name} in the namespace {namespace}");
                claims.insert(claim, Holder { words, hostname: String::new() });
            }
        }
        let mut networks_by_mac = HashMap::new();
        for (name, network) in &stored.networks {
            if stored.is_left_over(network) || (is_imported(network) && is_reset(name, &Field::Ip))
            {
                continue;
            }
            let ports = network.spec.interfaces.iter();
            networks_by_mac.extend(ports.map(|port| (port.mac_address.to_lowercase(), network)));
            let addresses =
                differences::addresses(&network.spec.config).filter(|_| !is_retired(name));
            for address in addresses.filter_map(|entry| entry["ip"].as_str()?.parse().ok()) {
                let words = format!("the NMStateConfig {name}");
                claims.insert(Claim::ip(address), Holder { words, hostname: name.clone() });
            }
        }
        let named = stored
            .agents
            .values()
            .filter_map(|agent| Some((agent.spec.hostname.as_deref()?, agent)));
        let (agents_by_mac, agents_by_hostname) = (stored.agents_by_mac(), named.collect());
        Self { stored, claims, agents_by_mac, agents_by_hostname, networks_by_mac, secret_users }
    }

    fn taken(&self, row: &Row) -> impl Iterator<Item = Clash> {
        row.claims().into_iter().filter_map(|(field, claim)| {
            let holder = self.claims.holders(&claim).find(|it| it.hostname != row.hostname)?;
            Some((
                field,
                format!(
                    "belongs to {}; correct the row, or first `muster host forget` that host",
                    holder.words
                ),
            ))
        })
    }

    /// Whether the row would make another machine of a stored host, which would inherit its history and consents.
    fn replacement(
        &self,
        row: &Row,
        before: &BareMetalHost,
        after: &BareMetalHost,
    ) -> Option<Clash> {
        let name = &row.hostname;
        let way_out = format!("for another machine, first run `muster host forget {name}`");
        let address =
            |host: &'_ BareMetalHost| host.spec.bmc.as_ref().map(|bmc| bmc.address.clone());
        let is_new_mac = before.boot_mac().is_some() && before.boot_mac() != after.boot_mac();
        let agent =
            before.status.as_ref().and_then(|it| self.stored.agents.get(it.agent.as_ref()?));
        let moved = if is_new_mac {
            Some(Field::Mac)
        } else {
            (address(before) != address(after)).then_some(Field::Bmc)
        };
        match before.labels().get(labels::INFRA_ENV) {
            Some(theirs) if Some(theirs) != after.labels().get(labels::INFRA_ENV) => Some((
                Field::Hostname,
                format!("is a host of the InfraEnv {theirs}; import into that one, or first run `muster host forget {name}`"),
            )),
            _ if before.is_retired() => {
                is_new_mac.then(|| (Field::Mac, format!("is not that of the retired {name}; {way_out}")))
            }
            _ if is_new_mac && agent.is_some_and(|agent| !macs_of(agent).contains(&row.mac)) => {
                Some((Field::Mac, format!("is no port of the machine that {name} is paired with; {way_out}")))
            }
            _ if before.has_consent() || before.annotations().contains_key(REBOOT) => moved.map(|field| {
                (field, format!("has changed while {name} holds a consent to restart or erase it; {way_out}"))
            }),
            _ => None,
        }
    }

    /// Whether the row would give an Agent a second name, or a name to a second Agent.
    fn renaming(&self, row: &Row) -> Option<Clash> {
        if let Some(agent) = self.agents_by_mac.get(row.mac.as_str()) {
            let installed = agent.record().and_then(|record| record.install());
            let installed = installed.map(|install| install.hostname.as_str());
            let paired = agent.paired_with().filter(|name| self.stored.hosts.contains_key(*name));
            let known = paired
                .or(installed.filter(|_| agent.spec.hostname.as_ref() != Some(&row.hostname)));
            if let Some(known) = known.filter(|known| *known != row.hostname) {
                let known = text::plain(known);
                return Some((
                    Field::Mac,
                    format!("is a port of the host {known}; give the row that name, or correct it"),
                ));
            }
        }
        let namesake = self.agents_by_hostname.get(row.hostname.as_str())?;
        let (is_same, difference) = match row.mac.is_empty() {
            true => (namesake.paired_with() == Some(&row.hostname), "is not paired with this host"),
            false => (macs_of(namesake).contains(&row.mac), "lacks the row's MAC address"),
        };
        (!is_same).then(|| {
            let id = namesake.name_any();
            (Field::Hostname, format!("belongs to the Agent {id}, which {difference}; correct the row, or first run `muster host forget {id}`"))
        })
    }

    /// Whether the row's objects would replace or contradict ones that were made for something else.
    fn overwriting(&self, row: &Row, after: &Objects) -> impl Iterator<Item = Clash> {
        let name = row.hostname.as_str();
        let secret = after.secret.as_ref().and_then(|wanted| {
            let stored = self.stored.secrets.get(&wanted.name_any()).filter(|it| *it != wanted)?;
            let users = self.secret_users.get(wanted.name_any().as_str());
            let is_own = users.map_or(is_imported(stored), |users| users[..] == [name]);
            let cause = format!("would overwrite the Secret {}, which is not this host's alone; rename or delete that", wanted.name_any());
            (!is_own).then_some((Field::Password, cause))
        });
        let namesake = self.stored.networks.get(name).filter(|it| !is_imported(*it));
        let rival = row
            .macs()
            .filter_map(|mac| self.networks_by_mac.get(mac).copied())
            .find(|it| it.name_any() != name);
        let network = namesake.or(rival).filter(|_| row.network.is_some()).map(|other| {
            let other = other.name_any();
            (Field::Ip, format!("is set by the NMStateConfig {other} too; empty the row's network, or delete that first"))
        });
        network.into_iter().chain(secret)
    }
}

fn claims_of(host: &BareMetalHost) -> impl Iterator<Item = (Field, Claim)> {
    let all = [
        (Field::Hostname, host.agent_field("hostname").and_then(Claim::hostname)),
        (Field::Mac, host.boot_mac().and_then(|mac| Claim::mac(&mac))),
        (Field::Bmc, host.spec.bmc.as_ref().and_then(|bmc| Claim::bmc(&spelt_out(&bmc.address)))),
        (Field::Serial, host.serial().and_then(Claim::serial)),
    ];
    all.into_iter().filter_map(|(field, claim)| Some((field, claim?)))
}
