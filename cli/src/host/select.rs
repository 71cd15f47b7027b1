//! From the names and selectors that an operator gives to hosts.

use anyhow::{Context, bail, ensure};
use kube::ResourceExt;
use kube::api::ListParams;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::bare_metal::{is_paired_with, may_be};
use muster_lifecycle::operator::{HostSummary, Standing};

use super::words;
use crate::connection::Site;

/// A shorter start of an id is more likely a slip than a choice.
const SHORTEST_PREFIX: usize = 4;

#[derive(Default, PartialEq, clap::Args)]
pub(super) struct Selection {
    /// Hosts, each by hostname, serial number, MAC address or the start of its id
    #[arg(value_name = "HOST")]
    pub(super) names: Vec<String>,
    /// The hosts with these labels, such as rack=40,role!=spare
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "names", value_parser = selector)]
    pub(super) selector: Option<String>,
    /// The hosts in this state, such as unapproved or failed
    #[arg(long, value_name = "STATE", conflicts_with = "names", value_parser = state)]
    pub(super) state: Option<Standing>,
    /// Every host of the namespace
    #[arg(long, conflicts_with_all = ["names", "selector", "state"])]
    all: bool,
}

/// An empty one, as an unset variable gives, would select every host.
fn selector(text: &str) -> anyhow::Result<String> {
    text.contains(char::is_alphanumeric).then(|| text.into()).context("give labels, or --all")
}

fn state(text: &str) -> anyhow::Result<Standing> {
    let known = Standing::ALL.iter().copied().find(|it| it.to_string().eq_ignore_ascii_case(text));
    let all: Vec<_> = Standing::ALL.iter().map(|it| it.to_string().to_lowercase()).collect();
    known.with_context(|| format!("give one of {}", all.join(", ")))
}

impl Selection {
    /// Whether `host` is in the state that is asked for, and, if it is among many, has one of the names.
    pub(super) fn covers(&self, host: &HostSummary) -> bool {
        self.state.is_none_or(|state| state == host.standing)
            && (self.names.is_empty() || self.names.iter().any(|name| answers_to(host, name)))
    }

    /// The hosts, by hostname; all of them if nothing is given.
    pub(super) async fn find(&self, site: &Site) -> anyhow::Result<Vec<Agent>> {
        let options = ListParams::default().labels(self.selector.as_deref().unwrap_or_default());
        let mut agents = site.api::<Agent>().list(&options).await?.items;
        agents.sort_by_cached_key(|agent| (words::sort_key(&agent.hostname()), agent.name_any()));
        let rows: Vec<_> = agents.iter().map(HostSummary::of).collect();
        let mut is_chosen: Vec<bool> =
            rows.iter().map(|row| self.names.is_empty() && self.covers(row)).collect();
        // An operator who may not list these can still name the hosts that have appeared.
        let expected: Vec<BareMetalHost> =
            if self.names.is_empty() { Vec::new() } else { site.list_if_allowed().await? };
        for name in &self.names {
            is_chosen
                [pick(&agents, &rows, &expected, name)?.with_context(|| unknown(site, name))?] =
                true;
        }
        Ok(agents.into_iter().zip(is_chosen).filter(|it| it.1).map(|it| it.0).collect())
    }

    /// The same for a command that changes hosts, where saying nothing must not mean all of them.
    pub(super) async fn given(&self, site: &Site) -> anyhow::Result<Vec<Agent>> {
        let is_given =
            self.all || self.selector.is_some() || self.state.is_some() || !self.names.is_empty();
        ensure!(is_given, "name a host, or give --selector, --state or --all");
        self.find(site).await
    }

    /// The same where selecting no host is a mistake.
    pub(super) async fn required(&self, site: &Site) -> anyhow::Result<Vec<Agent>> {
        let agents = self.given(site).await?;
        ensure!(!agents.is_empty(), "no host of the namespace {} is selected", site.namespace);
        Ok(agents)
    }
}

pub(super) async fn one(site: &Site, name: &str) -> anyhow::Result<Agent> {
    let selection = Selection { names: vec![name.into()], ..Selection::default() };
    selection.find(site).await?.pop().with_context(|| unknown(site, name))
}

/// A machine that has appeared, or is expected, or both.
pub(super) struct Known {
    pub(super) name: String,
    pub(super) agent: Option<Agent>,
    pub(super) bare_metal_host: Option<BareMetalHost>,
}

/// The machines with these names, whether or not they have appeared.
pub(super) async fn known(site: &Site, names: &[String]) -> anyhow::Result<Vec<Known>> {
    let agents = Selection::default().find(site).await?;
    let rows: Vec<_> = agents.iter().map(HostSummary::of).collect();
    let expected = site.list::<BareMetalHost>().await?;
    let find = |name: &String| {
        let agent = pick(&agents, &rows, &expected, name)?.map(|index| &agents[index]);
        let mut own = expected.iter().filter(|host| match agent {
            Some(agent) => is_paired_with(host, agent),
            None => host.is_named(name),
        });
        let host = own.next().cloned();
        ensure!(own.next().is_none(), "{name} fits several BareMetalHosts; give the name of one");
        let name = agent
            .map(|agent| words::name(&HostSummary::of(agent)))
            .or(host.as_ref().map(|host| host.name_any()))
            .with_context(|| unknown(site, name))?;
        Ok(Known { name, agent: agent.cloned(), bare_metal_host: host })
    };
    names.iter().map(find).collect()
}

fn unknown(site: &Site, name: &str) -> String {
    let namespace = &site.namespace;
    format!(
        "there is no host {name} in the namespace {namespace}; see `muster host list`, or give -n"
    )
}

fn answers_to(host: &HostSummary, name: &str) -> bool {
    host.is_named(name)
        || (name.len() >= SHORTEST_PREFIX && host.id.starts_with(&name.to_lowercase()))
}

/// Hosts report their own names, so one that two answer to is never settled by a guess.
fn pick(
    agents: &[Agent],
    hosts: &[HostSummary],
    expected: &[BareMetalHost],
    name: &str,
) -> anyhow::Result<Option<usize>> {
    let fitting: Vec<usize> = (0..hosts.len()).filter(|&at| answers_to(&hosts[at], name)).collect();
    if let Some(&exact) = fitting.iter().find(|&&at| hosts[at].id == name) {
        return Ok(Some(exact));
    }
    if fitting.len() > 1 {
        let some = fitting
            .iter()
            .take(5)
            .map(|&at| format!("{} is {}", hosts[at].id, words::name(&hosts[at])));
        let some = some.collect::<Vec<_>>().join("; ");
        bail!("{} hosts answer to {name}; give an id: {some}", fitting.len());
    }
    let Some(&found) = fitting.first() else { return Ok(None) };
    let is_another = |it: &&BareMetalHost| it.is_named(name) && !may_be(it, &agents[found]);
    if let Some(other) = expected.iter().find(is_another) {
        bail!(
            "both {} and the expected host {} answer to {name}; give a MAC address or a whole id",
            words::name(&hosts[found]),
            other.name_any()
        );
    }
    Ok(Some(found))
}
