//! `muster pool rollout`.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::pin::PinnedDisk;
use muster_assisted_api::resources::{
    Agent, InstallProfile, NodePool, RolloutState, RolloutStatus, RolloutTarget,
};
use muster_assisted_api::{quantity, text};
use muster_lifecycle::{Profile, check_way_back, pools};
use serde_json::{Value, json};

use super::{agents, get, machines};
use crate::connection::Site;
use crate::output::{count, print};
use crate::{ask, table};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The pool
    name: String,
    /// Give the pool this InstallProfile first
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    profile: Option<String>,
    /// Give the pool the profile that most of its hosts had before the last rollout
    #[arg(long, conflicts_with = "profile")]
    undo: bool,
    /// How many hosts may be out of service at once, for whatever reason
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=5000))]
    max_unavailable: u32,
    /// Install spares first where there are some, and then release outdated hosts
    #[arg(long)]
    use_spares: bool,
    /// Take the hosts that are up to date too, as for new user data or kernel arguments
    #[arg(long)]
    all: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Do not stay until it has ended
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    steering: Steering,
}

#[derive(clap::Args)]
#[group(multiple = false, conflicts_with_all = ["profile", "undo", "max_unavailable", "use_spares", "all", "dry_run"])]
struct Steering {
    /// Take no more hosts until --resume. Those that have been drained are finished
    #[arg(long)]
    pause: bool,
    /// Go on after a pause
    #[arg(long)]
    resume: bool,
    /// Call the rollout off. Those that have been drained are finished
    #[arg(long)]
    cancel: bool,
    /// Follow the rollout that is under way
    #[arg(long)]
    follow: bool,
}

pub(super) async fn run(site: &Site, arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { name, steering, .. } = &arguments;
    let pool = get(site, name).await?;
    let is_by_policy = pool.is_rolling_out() && pool.rollout().is_some_and(|it| it.is_by_policy);
    let (spec, said) = match steering {
        Steering { pause: true, .. } => (json!({"pausedUntil": "true"}), "is paused"),
        Steering { resume: true, .. } => (json!({"pausedUntil": null}), "is not paused any more"),
        Steering { cancel: true, .. } if is_by_policy => {
            bail!(
                "spec.management.upgradeType has begun this rollout; remove that, or give --pause"
            )
        }
        Steering { cancel: true, .. } => (json!({"rollout": null}), "is called off"),
        Steering { follow: true, .. } => return follow(site, name, pool.metadata.generation).await,
        _ => return begin(site, pool, &arguments).await,
    };
    ensure!(
        pool.is_rolling_out()
            || pool.spec.paused_until.is_some()
            || (steering.pause && has_policy(&pool)),
        "the pool {name} has no rollout under way; `muster pool rollout {name}` begins one"
    );
    patch(site, &pool, spec).await?;
    print(&format!("The rollout of {name} {said}.\n"))
}

async fn patch(site: &Site, pool: &NodePool, spec: Value) -> kube::Result<NodePool> {
    let change = Patch::Merge(json!({"metadata": {"uid": pool.uid()}, "spec": spec}));
    site.api().patch(&pool.name_any(), &PatchParams::default(), &change).await
}

/// What the pool would install with the profile `name`, and whether that has the resident.
async fn target(site: &Site, pool: &NodePool, name: &str) -> anyhow::Result<(RolloutTarget, bool)> {
    let profile = site.api::<InstallProfile>().get_opt(name).await?;
    let profile = profile.with_context(|| {
        format!("there is no profile {name}; `muster profile list` shows those that exist")
    })?;
    Profile::of(&profile).image.map_err(|why| anyhow!("the profile {name} is not ready: {why}"))?;
    let cluster = crate::cluster::get(site, &pool.spec.cluster_name).await?;
    let release = match cluster.release() {
        Some(name) => crate::release::api(site).get_opt(name).await?,
        None => None,
    };
    let target = pools::target(&cluster, Some(&profile), release.as_ref())
        .context("the cluster's release is not ready; `muster release list` says why")?;
    Ok((target, cluster.is_hosted() || profile.spec.resident == Some(true)))
}

async fn begin(site: &Site, pool: NodePool, arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { name, max_unavailable, use_spares, all, .. } = arguments;
    let previous = || pool.rollout().and_then(|it| it.previous_profile.clone());
    let profile = match arguments.undo {
        true => previous().context(
            "no rollout has changed this pool's profile; name the old one with --profile",
        )?,
        false => arguments.profile.clone().unwrap_or(pool.spec.install_profile_ref.name.clone()),
    };
    let ((target, has_resident), mut hosts) =
        (target(site, &pool, &profile).await?, agents(site, &pool).await?);
    hosts.retain(|agent| agent.binding().is_some_and(|it| it.pool_id == pool.id()));
    let bound = machines(site, &pool).await?.into_iter().filter_map(|it| it.status?.agent).count();
    ensure!(
        bound == 0 || !hosts.is_empty(),
        "its Agents cannot be listed, so its disks cannot be shown; set spec.rollout instead"
    );
    hosts.retain(|agent| agent.record().is_some_and(|record| pools::is_due(record, &target, *all)));
    hosts.sort_by_key(Agent::hostname);
    if hosts.is_empty() && profile == pool.spec.install_profile_ref.name && !pool.is_rolling_out() {
        return print(&format!(
            "Every host of {name} is up to date. --all reimages them anyway.\n"
        ));
    }
    print(&table::render(
        ["HOST", "RUNS", "DISK TO ERASE", "RETURNS BY"],
        hosts.iter().filter_map(row),
    ))?;
    let is_taken = |agent: &Agent| {
        agent.spec.maintenance.is_none() && (*use_spares || check_way_back(agent).is_ok())
    };
    let spares = if *use_spares {
        " Where free hosts fit, THEIR disks are written instead, and these hosts are released."
    } else {
        ""
    };
    print(&format!(
        "{} to reimage with the profile {profile}, {max_unavailable} at a time. Their other disks stay as they are.{spares}\n",
        count(hosts.iter().filter(|it| is_taken(it)).count(), "host")
    ))?;
    // The console's seal covers only what is printed.
    for checksum in target.checksums() {
        print(&format!("  Image: {}\n", text::plain(checksum)))?;
    }
    if let Some(version) = &target.version {
        print(&format!("  Kubernetes: {}\n", text::plain(version)))?;
    }
    if !has_resident && hosts.iter().filter_map(Agent::record).any(|record| !record.has_bmc) {
        eprintln!(
            "The profile {profile} has no resident, so hosts with no BMC will need a person for their next reimage."
        );
    }
    if arguments.dry_run {
        return Ok(());
    }
    ensure!(ask::confirm("Go ahead?", arguments.yes)?, "nothing is changed");
    ensure!(
        get(site, name).await?.metadata.generation == pool.metadata.generation
            || pool.spec.autoscaling.is_some(),
        "the pool has been edited meanwhile; run this again"
    );
    let request = json!({
        "id": jiff::Timestamp::now(), "maxUnavailable": max_unavailable, "useSpares": use_spares, "all": all,
        "imageChecksum": target.checksums().join(" "),
    });
    let stored = patch(
        site,
        &pool,
        json!({"installProfileRef": {"name": profile}, "rollout": request, "pausedUntil": null}),
    )
    .await?;
    eprintln!(
        "The service rolls out, whether or not this command stays. `muster pool rollout {name} --follow` follows it."
    );
    if arguments.no_wait { Ok(()) } else { follow(site, name, stored.metadata.generation).await }
}

fn row(agent: &Agent) -> Option<[String; 4]> {
    let record = agent.record()?;
    let (install, way_back) = (record.install()?, check_way_back(agent));
    let disk = &install.disk.identity;
    let way = match (&record.maintenance, way_back) {
        (Some(_), _) => "LEFT OUT: it is in maintenance".into(),
        (None, Err(why)) => format!("LEFT OUT, unless a spare takes its place: {why}"),
        _ if agent.is_live() => "it is in the discovery image".into(),
        _ => if record.has_bmc { "its BMC" } else { "its resident" }.into(),
    };
    let name = |pin: &PinnedDisk| {
        if pin.identity.serial.is_empty() { &pin.id } else { &pin.identity.serial }.clone()
    };
    let name = Vec::from_iter(install.disks().map(name)).join(" and ");
    Some([
        agent.hostname(),
        install.profile.clone(),
        format!("{name} ({})", quantity::decimal(disk.size_bytes)),
        way,
    ])
}

/// Prints the rollout's progress, from the status that has taken up `generation`, until it has ended.
async fn follow(site: &Site, name: &str, generation: Option<i64>) -> anyhow::Result<()> {
    let mut said = String::new();
    loop {
        let pool = match site.api::<NodePool>().get(name).await {
            Err(kube::Error::Api(status)) if status.code < 500 => bail!(status.message),
            pool => pool.inspect_err(|error| tracing::warn!("trying again: {error}")).ok(),
        };
        let status = pool
            .as_ref()
            .and_then(|it| it.status.as_ref())
            .filter(|it| it.observed_generation >= generation);
        if let Some((pool, status)) = pool.as_ref().zip(status) {
            let is_taken_up = |it: &&RolloutStatus| {
                pool.spec.rollout.as_ref().is_none_or(|asked| asked.id == it.request)
            };
            ensure!(
                pool.spec.rollout.is_some() || status.rollout.is_some(),
                "the pool {name} has had no rollout"
            );
            let (state, message) = status.rollout.as_ref().filter(is_taken_up).map_or(
                (
                    RolloutState::Running,
                    "it waits for its profile or its release to be ready".into(),
                ),
                |it| (it.state, text::plain(&it.message)),
            );
            match state {
                RolloutState::Completed => {
                    return print(&format!("{name} is rolled out: {message}.\n"));
                }
                RolloutState::Stopped | RolloutState::Cancelled => {
                    bail!(
                        "the rollout has stopped: {message}\n`muster pool describe {name}` shows its hosts. Roll out again, or with --undo"
                    )
                }
                RolloutState::Running | RolloutState::Paused => {}
            }
            let line = format!(
                "{name}: {} of {} up to date; {message}",
                status.updated_replicas.unwrap_or(0),
                pool.spec.replicas
            );
            if std::mem::replace(&mut said, line) != said {
                eprintln!("{said}");
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn has_policy(pool: &NodePool) -> bool {
    pool.spec.management.as_ref().is_some_and(|it| it.upgrade_type.is_some())
}

/// Asks before a change that the pools for which `is_concerned` holds would roll out by themselves.
pub(crate) async fn confirm_policies(
    site: &Site,
    is_concerned: impl Fn(&NodePool) -> bool,
    is_agreed: bool,
) -> anyhow::Result<()> {
    let mut pools = site.list_if_allowed::<NodePool>().await?;
    pools.retain(is_concerned);
    confirm_policies_of(site, &pools, is_agreed)
}

/// The same for `pools`, which may be of any namespace.
pub(crate) fn confirm_policies_of(
    site: &Site,
    pools: &[NodePool],
    is_agreed: bool,
) -> anyhow::Result<()> {
    let name = |pool: &NodePool| match pool.namespace().filter(|it| *it != site.namespace) {
        Some(namespace) => format!("{namespace}/{}", pool.name_any()),
        None => pool.name_any(),
    };
    let names = Vec::from_iter(pools.iter().filter(|it| has_policy(it)).map(name));
    if !names.is_empty() {
        eprintln!(
            "These pools have spec.management.upgradeType, so this REIMAGES their hosts: {}.",
            names.join(", ")
        );
        ensure!(ask::confirm("Go ahead?", is_agreed)?, "nothing is changed");
    }
    Ok(())
}
