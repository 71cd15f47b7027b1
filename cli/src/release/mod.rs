//! `muster release`.

mod folder;
mod upstream;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use indicatif::ProgressBar;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::{
    Condition, Distribution, HostedCluster, KubernetesRelease, KubernetesReleaseSpec, NodePool,
};
use muster_assisted_api::{Architecture, hostname, text};
use muster_lifecycle::clusters::control_plane::PROGRAMS;
use muster_lifecycle::clusters::release::{self, Use};
use serde_json::json;

use crate::connection::{Connection, Site};
use crate::objects::{self, Objects};
use crate::output::{Output, print};
use crate::{ask, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a release, and wait until the service has fetched and checked its programs. Only an administrator can.
    #[command(after_help = "Examples:
  muster release create v1.34 --version 1.34.3
  muster release create v1.34 --from https://files.example.com/kubernetes-1.34/")]
    Create(Create),
    /// List the releases.
    List(Output),
    /// Delete a release. Control planes and nodes that have its programs go on running, and no more hosts join.
    Delete {
        /// The release
        name: String,
        /// Do not ask, although clusters use it
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Create {
    /// The release
    #[arg(value_parser = name)]
    name: String,
    /// Take this version from its makers, such as 1.34.3. With --from, it only says which version the folder holds
    #[arg(long, value_name = "VERSION", required_unless_present = "from")]
    version: Option<String>,
    /// A folder that holds programs under their usual names, and a SHA256SUMS
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// What hosts join with [default: what the folder holds, else kubeadm]
    #[arg(long, value_parser = ["kubeadm", "k3s", "rke2"])]
    distribution: Option<String>,
    /// The processors that the programs are for: x86_64, or aarch64 (arm64). With --version, it can be repeated
    #[arg(long, value_parser = architecture, default_value = "x86_64")]
    architecture: Vec<Architecture>,
    /// A second folder, with the programs for arm64
    #[arg(long, value_name = "URL", requires = "from", conflicts_with = "architecture")]
    arm64_from: Option<String>,
    /// Offer it to this namespace only. It can be repeated [default: to all]
    #[arg(long, value_name = "NAME", value_parser = objects::name)]
    allow_namespace: Vec<String>,
    /// Overwrite the release if it exists. That upgrades the control planes which use it
    #[arg(long)]
    replace: bool,
    /// Do not ask, where a pool's policy rolls the new version out
    #[arg(long, short, requires = "replace")]
    yes: bool,
    /// Do not wait for the programs
    #[arg(long)]
    no_wait: bool,
    /// Print the object, and write nothing. It needs no service
    #[arg(long)]
    dry_run: bool,
}

/// Unlike other names, it may have dots.
pub(crate) fn name(text: &str) -> anyhow::Result<String> {
    let is_name = hostname::is_dns_name(text) && !text.contains(char::is_uppercase);
    is_name.then(|| text.into()).context("give lower-case letters, digits, and inner '-' and '.'")
}

fn architecture(name: &str) -> anyhow::Result<Architecture> {
    Architecture::parse(name).context("give x86_64, or aarch64 (arm64)")
}

pub(crate) fn api(site: &Site) -> Api<KubernetesRelease> {
    Api::all(site.client.clone())
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Create(create) if create.dry_run => create.objects().await?.print(),
        Command::Create(create) => {
            let (objects, site) = (create.objects().await?, connection.open().await?);
            if create.replace {
                let clusters = users(&site, &create.name).await?;
                let mut pools = Api::<NodePool>::all(site.client.clone())
                    .list(&ListParams::default())
                    .await?
                    .items;
                pools
                    .retain(|pool| clusters.contains(&in_namespace(pool, &pool.spec.cluster_name)));
                crate::pool::confirm_policies_of(&site, &pools, create.yes)?;
            }
            // Its status would still tell of the last try, if the spec is the same. It holds no program to lose.
            let old = api(&site).get_opt(&create.name).await?;
            if create.replace && old.is_some_and(|old| release::ready(&old).is_err()) {
                api(&site).delete(&create.name, &DeleteParams::default()).await?;
            }
            objects.create(&site, create.replace).await?;
            if create.no_wait { Ok(()) } else { await_programs(&site, &create.name).await }
        }
        Command::List(output) => {
            let all = api(&connection.open().await?).list(&ListParams::default()).await?.items;
            output.print(&all, |all| {
                table::render(["NAME", "DISTRIBUTION", "VERSION", "STATE"], all.iter().map(row))
            })
        }
        Command::Delete { name, yes } => {
            let site = connection.open().await?;
            let users = users(&site, &name).await?;
            if !users.is_empty() {
                print(&format!(
                    "These clusters use it: {}. No more hosts could join them, and on Kubernetes no new pod of their control planes could start.\n",
                    users.join(", ")
                ))?;
                ensure!(
                    ask::confirm(&format!("Delete the release {name}?"), yes)?,
                    "nothing was deleted"
                );
            }
            api(&site).delete(&name, &DeleteParams::default()).await?;
            print(&format!("kubernetesrelease/{name} deleted\n"))
        }
    }
}

/// The clusters of all namespaces that use the release, as `NAMESPACE/NAME`.
async fn users(site: &Site, name: &str) -> kube::Result<Vec<String>> {
    let clusters =
        Api::<HostedCluster>::all(site.client.clone()).list(&ListParams::default()).await?;
    let users = clusters.iter().filter(|it| it.release() == Some(name));
    Ok(users.map(|it| in_namespace(it, &it.name_any())).collect())
}

fn in_namespace(of: &impl ResourceExt, name: &str) -> String {
    format!("{}/{name}", of.namespace().unwrap_or_default())
}

impl Create {
    async fn objects(&self) -> anyhow::Result<Objects> {
        let mut distribution: Option<Distribution> =
            serde_json::from_value(json!(self.distribution))?;
        let mut programs = Vec::new();
        if let Some(url) = &self.from {
            let [architecture] = self.architecture[..] else {
                bail!("a folder holds one architecture; name the other's with --arm64-from");
            };
            let second = self.arm64_from.as_ref().map(|url| (url, Architecture::Aarch64));
            for (url, architecture) in [(url, architecture)].into_iter().chain(second) {
                let (held, unused) = folder::read(url, architecture.name()).await?;
                if !unused.is_empty() {
                    eprintln!("Left out, as Muster has no use for them: {}.", unused.join(", "));
                }
                programs.extend(held);
            }
            let is_held = |it: &Distribution| programs.iter().any(|file| file.name == it.name());
            distribution =
                distribution.or([Distribution::K3s, Distribution::Rke2].into_iter().find(is_held));
        } else {
            let (made, version) = (distribution.unwrap_or_default(), self.version.as_deref());
            for architecture in BTreeSet::from_iter(&self.architecture) {
                programs.extend(upstream::downloads(made, version.unwrap_or(""), *architecture)?);
            }
        }
        // A manifest is for the whole cluster.
        let mut manifests = BTreeSet::new();
        programs.retain(|file| {
            Use::of(&file.name) != Some(Use::Manifest) || manifests.insert(file.name.clone())
        });
        let spec = KubernetesReleaseSpec {
            distribution: distribution.unwrap_or_default(),
            version: self.version.clone(),
            programs,
            allowed_namespaces: Some(self.allow_namespace.clone()).filter(|all| !all.is_empty()),
        };
        release::check(&spec)?;
        let mut objects = Objects::default();
        objects.add::<KubernetesRelease>(&self.name, json!({"spec": spec}));
        Ok(objects)
    }
}

fn row(object: &KubernetesRelease) -> [String; 4] {
    let version = object.status.as_ref().and_then(|status| status.version.clone());
    let state = release::ready(object).map_or_else(|why| why.0, |_| "Ready".into());
    [object.name_any(), object.spec.distribution.name().into(), version.unwrap_or_default(), state]
}

/// What a kubeadm release with these files is no good for.
fn lacks(files: &[&str]) -> impl Iterator<Item = String> {
    let restorer = if files.contains(&"etcdctl") { "etcdctl" } else { "etcdutl" };
    let needs: [(&[&str], _); 4] = [
        (&PROGRAMS, "it cannot run a hosted control plane"),
        (&["kubeadm"], "no host can join a hosted control plane"),
        (&[restorer], "a backup of a hosted control plane cannot be restored"),
        (&["kubelet", "containerd", "runc"], "the hosts' image must bring that"),
    ];
    let lacks = needs.map(|(programs, loss)| {
        let missing = Vec::from_iter(programs.iter().copied().filter(|name| !files.contains(name)));
        (!missing.is_empty()).then(|| format!("It lacks {}, so {loss}.", missing.join(", ")))
    });
    lacks.into_iter().flatten()
}

async fn await_programs(site: &Site, name: &str) -> anyhow::Result<()> {
    let spinner = ProgressBar::new_spinner().with_message("Waiting for the service");
    loop {
        let object = api(site).get_opt(name).await?.context("it was deleted")?;
        if let Ok(status) = release::ready(&object) {
            spinner.finish_and_clear();
            let version = status
                .version
                .as_ref()
                .map(|it| format!(" for Kubernetes {it}"))
                .unwrap_or_default();
            let mut files = Vec::from_iter(status.files.iter().map(|file| &*file.name));
            let mut named = BTreeSet::new();
            files.retain(|name| named.insert(*name));
            if object.spec.distribution == Distribution::Kubeadm {
                lacks(&files).for_each(|lack| eprintln!("{lack}"));
            }
            let files = files.join(", ");
            return print(&format!("The release is good{version}. It has {files}.\n"));
        }
        let status =
            object.status.filter(|it| it.observed_generation == object.metadata.generation);
        match status.as_ref().and_then(|status| Condition::find(&status.conditions, "Ready")) {
            Some(ready) if ready.reason != "Fetching" => {
                spinner.finish_and_clear();
                bail!(
                    "{}. The service keeps trying; to change it, give --replace",
                    text::plain(&ready.message)
                );
            }
            Some(ready) => spinner.set_message(text::plain(&ready.message)),
            None => spinner.tick(),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
