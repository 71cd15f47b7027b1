//! Following hosts as they change.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{Stream, StreamExt, stream};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::SignedDuration;
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use muster_assisted_api::resources::Agent;
use muster_lifecycle::operator::{HostSummary, Standing};

use super::select::Selection;
use super::{list, words};
use crate::connection::Site;
use crate::output::{Format, Output, count, print};
use crate::table;

/// More would not fit on a screen.
const MAX_BARS: usize = 20;

enum Change {
    Seen(Box<Agent>),
    Gone(String),
}

/// Every Agent, and then every change. It outlasts a restart of the service, but not a refusal.
fn changes(site: &Site, labels: &str) -> impl Stream<Item = anyhow::Result<Change>> + use<> {
    let events = watcher(site.api::<Agent>(), watcher::Config::default().labels(labels));
    let (mut present, mut unseen) = (BTreeSet::new(), BTreeSet::new());
    events.default_backoff().flat_map(move |event| {
        let mut gone = BTreeSet::new();
        let change = match event {
            Ok(Event::Init) => {
                unseen = present.clone();
                None
            }
            Ok(Event::InitApply(agent) | Event::Apply(agent)) => {
                unseen.remove(&agent.name_any());
                present.insert(agent.name_any());
                Some(Ok(Change::Seen(Box::new(agent))))
            }
            Ok(Event::InitDone) => {
                gone = std::mem::take(&mut unseen);
                None
            }
            Ok(Event::Delete(agent)) => {
                gone.insert(agent.name_any());
                None
            }
            Err(
                watcher::Error::InitialListFailed(kube::Error::Api(status))
                | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
            ) if matches!(status.code, 400..=404) => Some(Err(anyhow::Error::msg(status.message))),
            Err(error) => {
                tracing::warn!("trying again: {}", crate::explain(&error.into()));
                None
            }
        };
        present.retain(|name| !gone.contains(name));
        stream::iter(gone.into_iter().map(|name| Ok(Change::Gone(name))).chain(change))
    })
}

pub(super) async fn watch(
    site: &Site,
    selection: &Selection,
    output: Output,
) -> anyhow::Result<()> {
    let first = if selection.names.is_empty() { selection.find(site).await? } else { Vec::new() };
    let mut shown: BTreeMap<String, HostSummary> =
        first.iter().map(|agent| (agent.name_any(), HostSummary::of(agent))).collect();
    let (mut columns, mut head) = (table::Columns::default(), Some(list::HEAD.map(String::from)));
    let rows: Vec<_> = first.iter().map(HostSummary::of).collect();
    let mut show = |hosts: &[HostSummary], is_gone: bool| match output.format {
        Format::Text => {
            print(&columns.render(head.take().into_iter().chain(hosts.iter().map(|host| {
                let mut row = list::row(host);
                if is_gone {
                    (row[7], row[8]) = ("Gone".into(), String::new());
                }
                row
            }))))
        }
        format => hosts.iter().try_for_each(|host| {
            let change = serde_json::json!({"isGone": is_gone, "host": host});
            match format {
                Format::Yaml => print(&format!("---\n{}", muster_service::yaml(&change)?)),
                _ => print(&format!("{change}\n")),
            }
        }),
    };
    show(&rows, false)?;
    let mut changes = pin!(changes(site, selection.selector.as_deref().unwrap_or_default()));
    while let Some(change) = changes.next().await {
        match change? {
            Change::Gone(id) => show(shown.remove(&id).as_slice(), true)?,
            Change::Seen(agent) => {
                let host = HostSummary::of(&agent);
                let before = shown.get(&host.id);
                let is_news = before.is_none_or(|before| list::row(before) != list::row(&host));
                if is_news && (before.is_some() || selection.covers(&host)) {
                    show(std::slice::from_ref(&host), false)?;
                    shown.insert(host.id.clone(), host);
                }
            }
        }
    }
    Ok(())
}

/// `agent`, once it passes `test`.
pub(super) async fn until(
    site: &Site,
    agent: &Agent,
    test: fn(&Agent) -> bool,
) -> anyhow::Result<Agent> {
    let mut changes = pin!(changes(site, ""));
    loop {
        match changes.next().await.context("the watch has ended")?? {
            Change::Gone(id) if id == agent.name_any() => bail!("its record has been deleted"),
            Change::Seen(now) if now.uid() == agent.uid() && test(&now) => return Ok(*now),
            _ => {}
        }
    }
}

/// Shows each host's progress until it is installed, is erased, or needs an operator.
pub(super) async fn wait(
    site: &Site,
    agents: &[Agent],
    timeout: Option<SignedDuration>,
) -> anyhow::Result<()> {
    let mut pending: BTreeMap<_, _> =
        agents.iter().map(|agent| (agent.name_any(), (HostSummary::of(agent), None))).collect();
    let (screen, mut bars) = (MultiProgress::new(), BTreeMap::<String, ProgressBar>::new());
    let style = ProgressStyle::with_template("{prefix:24!} {bar:30} {wide_msg}")?;
    let total = screen
        .add(ProgressBar::new(agents.len() as u64).with_style(style.clone()).with_prefix("All"));
    let mut failures = Vec::new();
    let follow = async {
        let mut changes = pin!(changes(site, ""));
        while !pending.is_empty() {
            total.set_message(format!("{} to go", pending.len()));
            let agent = match changes.next().await.context("the watch has ended")?? {
                Change::Seen(agent) => agent,
                Change::Gone(id) => {
                    let gone = pending.remove(&id).map(|(host, _)| words::name(&host));
                    failures
                        .extend(gone.map(|name| format!("{name}: its record has been deleted")));
                    continue;
                }
            };
            let Some((host, said)) =
                pending.get_mut(&agent.name_any()).filter(|_| agent.is_settled())
            else {
                continue;
            };
            *host = HostSummary::of(&agent);
            let (name, state) =
                (words::name(host), format!("{} {}", words::state(host), words::causes(host)));
            let has_failed = matches!(host.standing, Standing::Failed | Standing::Stuck);
            // An installed host waits if it is asked for a reinstall that cannot begin.
            let is_done = matches!(host.standing, Standing::Installed | Standing::Erased)
                && host.waits.is_empty()
                || matches!(host.standing, Standing::Unhealthy | Standing::Maintenance)
                    && host.image.is_some();
            let has_ended = has_failed || is_done;
            if (has_ended || screen.is_hidden())
                && said.replace(host.standing) != Some(host.standing)
            {
                screen.suspend(|| eprintln!("{name}: {}", words::sentence(&state)));
            }
            if has_ended {
                let why = host.waits.first().filter(|_| has_failed);
                failures.extend(why.map(|why| format!("{name}: {}", words::sentence(why))));
                bars.remove(&agent.name_any()).inspect(|bar| screen.remove(bar));
                pending.remove(&agent.name_any());
                total.inc(1);
            } else if bars.len() < MAX_BARS || bars.contains_key(&host.id) {
                let new = || screen.add(ProgressBar::new(100).with_style(style.clone()));
                let bar = bars.entry(host.id.clone()).or_insert_with(new);
                bar.set_prefix(words::sentence(&host.hostname));
                bar.set_position(host.percent.unwrap_or(0).into());
                bar.set_message(words::sentence(&state));
            }
        }
        anyhow::Ok(())
    };
    let timeout = timeout.map_or(Duration::MAX, |span| span.unsigned_abs());
    let outcome = tokio::time::timeout(timeout, follow).await;
    screen.clear()?;
    outcome.unwrap_or(Ok(()))?;
    failures.extend(pending.values().map(|(host, _)| {
        format!(
            "{}: the time is up; {} {}",
            words::name(host),
            words::state(host),
            words::sentence(&words::causes(host))
        )
    }));
    ensure!(
        failures.is_empty(),
        "{} not done\n{}",
        count(failures.len(), "host"),
        failures.join("\n")
    );
    Ok(())
}
