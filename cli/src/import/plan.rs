//! What an import would change and set going, and how that is shown before it is agreed to.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display, Formatter};

use kube::ResourceExt;
use muster_assisted_api::resources::{
    Agent, BareMetalHost, InfraEnvSpec, LocalReference, NmStateConfig,
};
use muster_assisted_api::text;
use muster_lifecycle::Role;

use super::differences;
use super::list::{RackList, Row};
use super::objects::{Objects, Settings};
use super::stored::Stored;
use crate::output::count;

pub(super) struct ImportPlan {
    /// The hosts that are added or changed.
    pub(super) edits: Vec<Edit>,
    /// The NMStateConfigs of deleted hosts, whose names or MAC addresses the file now gives out anew.
    pub(super) leftovers: Vec<String>,
    unchanged: usize,
    retired: Vec<String>,
    /// The InfraEnv's hosts that the file does not list.
    absent: Vec<String>,
}

pub(super) struct Edit {
    pub(super) before: Option<Objects>,
    pub(super) after: Objects,
    differences: Vec<String>,
    fate: Option<Fate>,
}

/// What becomes of a machine that has had no install, with no further word from anyone.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Installed,
    Approved,
    Waiting,
}

impl ImportPlan {
    pub(super) fn of(list: &RackList, settings: &Settings, stored: &Stored) -> Self {
        let listed: HashSet<&String> = list.rows.iter().map(|row| &row.hostname).collect();
        let absent = stored.hosts.iter().filter(|(name, host)| {
            host.infra_env() == Some(&settings.infra_env)
                && !host.is_retired()
                && !listed.contains(name)
        });
        let absent = absent.map(|(name, _)| name.clone()).collect();
        let mut plan = Self {
            edits: Vec::new(),
            leftovers: leftovers(list, stored),
            unchanged: 0,
            retired: Vec::new(),
            absent,
        };
        let agents = stored.agents_by_mac();
        for row in &list.rows {
            let before = stored.objects_of(&row.hostname);
            let after = Objects::of(row, &list.header, settings, before.as_ref());
            let differences = before.as_ref().map(|before| differences::between(before, &after));
            if after.host.is_retired() {
                plan.retired.push(row.hostname.clone());
            } else if differences.as_ref().is_some_and(Vec::is_empty) {
                plan.unchanged += 1;
            } else {
                let paired = || stored.agents.get(after.host.status.as_ref()?.agent.as_ref()?);
                let agent = match after.host.boot_mac() {
                    Some(mac) => agents.get(mac.as_str()).copied(),
                    None => paired(),
                };
                let fate = fate(&after.host, agent, &stored.infra_env);
                plan.edits.push(Edit {
                    before,
                    after,
                    differences: differences.unwrap_or_default(),
                    fate,
                });
            }
        }
        plan
    }

    fn names(&self, test: impl Fn(&Edit) -> bool) -> Vec<String> {
        self.edits.iter().filter(|edit| test(edit)).map(|edit| edit.after.host.name_any()).collect()
    }
}

impl Edit {
    pub(super) fn changes_network(&self) -> bool {
        let before = self.before.as_ref().and_then(|before| before.network.as_ref());
        before.map(|it| &it.spec) != self.after.network.as_ref().map(|it| &it.spec)
    }
}

fn leftovers(list: &RackList, stored: &Stored) -> Vec<String> {
    let rows: HashMap<_, _> = list.rows.iter().map(|row| (&row.hostname, row)).collect();
    let macs: HashSet<_> = list.rows.iter().flat_map(Row::macs).collect();
    let is_in_the_way = |(name, network): &(&String, &NmStateConfig)| {
        let has_port =
            || network.spec.interfaces.iter().any(|port| macs.contains(&port.mac_address));
        stored.is_left_over(network)
            && rows.get(name).map_or_else(has_port, |row| row.network.is_none())
    };
    stored.networks.iter().filter(is_in_the_way).map(|(name, _)| name.clone()).collect()
}

fn fate(host: &BareMetalHost, agent: Option<&Agent>, infra_env: &InfraEnvSpec) -> Option<Fate> {
    let record = agent.and_then(Agent::record);
    if host.infra_env().is_none() || record.is_some_and(|record| record.install().is_some()) {
        return None;
    }
    let approves_all = infra_env.agent_approval.as_ref().is_some_and(|it| it.auto_approve);
    let is_approved = agent.map_or(approves_all, |agent| agent.spec.approved)
        || (host.approves() && record.is_none_or(|record| !record.was_approved));
    let role = host.agent_field("role").or(agent.map(|agent| agent.spec.role.as_str()));
    let has_role =
        role.and_then(|role| Role::parse(role).ok()).is_some_and(|it| it != Role::AutoAssign);
    // An approval from a release that left a host without a role waiting still does.
    let approval = record.and_then(|record| record.approval.as_ref());
    let has_role = has_role || approval.is_none_or(|given| given.allows_default_role);
    let own_profile =
        agent.and_then(|agent| LocalReference::name_in(&agent.spec.install_profile_ref));
    let profile = own_profile.or(LocalReference::name_in(&infra_env.install_profile_ref));
    Some(match is_approved {
        true if has_role && profile.is_some() => Fate::Installed,
        true => Fate::Approved,
        false => Fate::Waiting,
    })
}

impl Display for ImportPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for Edit { before, after: Objects { host, .. }, differences, .. } in &self.edits {
            if before.is_some() {
                writeln!(out, "~ {}", host.name_any())?;
                differences.iter().try_for_each(|line| writeln!(out, "    {line}"))?;
            } else {
                let bmc = host.spec.bmc.as_ref().map_or("no BMC", |bmc| &bmc.address);
                let role = host.agent_field("role").unwrap_or("no role");
                let mac = host.boot_mac().unwrap_or("no MAC".into());
                let disk = differences::disk(host).map(|disk| format!("  {}", text::plain(&disk)));
                writeln!(
                    out,
                    "+ {}  {mac}  {role}  {bmc}{}",
                    host.name_any(),
                    disk.unwrap_or_default()
                )?;
            }
        }
        let added = self.edits.iter().filter(|edit| edit.before.is_none()).count();
        let (changed, unchanged) = (self.edits.len() - added, self.unchanged);
        writeln!(out, "{added} to add, {changed} to change, {unchanged} unchanged.")?;

        let fated = |fate| self.names(|edit| edit.fate == Some(fate));
        let is_driven =
            |Edit { after: Objects { host, .. }, .. }: &Edit| host.is_managed() && host.spec.online;
        let had_bmc = |edit: &Edit| edit.before.as_ref().is_some_and(|it| it.host.has_bmc());
        for (names, what) in [
            (self.retired.clone(), "Retired, and left as they are"),
            (self.absent.clone(), "Stored but not in the file, and kept"),
            (
                self.leftovers.clone(),
                "Forgotten earlier; their networks are in the way, and are deleted",
            ),
            (
                self.names(|edit| is_driven(edit) && (!had_bmc(edit) || edit.fate.is_some())),
                "Switched on if they are off, with the ISO unless they are installed. A running machine is restarted only with a separate consent",
            ),
            (
                self.names(|edit| !edit.after.host.has_bmc() && edit.before.is_none()),
                "Without a BMC, so you boot them from the ISO or by the network",
            ),
            (
                self.names(|edit| edit.changes_network() && edit.before.is_some()),
                "Their networks change the ISO. Download it again, and boot again those that run the old one",
            ),
            (
                self.names(|edit| {
                    edit.changes_network() && edit.before.is_none() && !edit.after.host.has_bmc()
                }),
                "Their networks go into the ISO, so download it after this import",
            ),
            (fated(Fate::Waiting), "Not installed until you approve them"),
            (
                fated(Fate::Approved),
                "Approved as they appear, and installed once they have a profile, or a pool takes them",
            ),
            (
                fated(Fate::Installed),
                "INSTALLED with no further question, on a disk that is blank or that you have approved. To look first, use --no-approve",
            ),
        ] {
            // The lines above have named them.
            if names.len() > 5 && names == self.names(|_| true) {
                writeln!(out, "\n{what}: all {} above.", names.len())?;
            } else if !names.is_empty() {
                writeln!(out, "\n{what} ({}):\n  {}", count(names.len(), "host"), names.join(" "))?;
            }
        }
        Ok(())
    }
}
