//! `muster cluster create`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use muster_assisted_api::resources::{Distribution, HostedCluster, NodePool};
use muster_lifecycle::clusters::control_plane::Networks;
use muster_lifecycle::pools::Endpoint;
use serde_json::json;

use crate::connection::Connection;
use crate::objects::{self, Objects};
use crate::output::print;
use crate::pool::Settings;
use crate::release;

#[derive(clap::Args)]
pub(super) struct Create {
    /// The cluster. Its pool of workers gets the same name, and its pool of servers NAME-servers
    #[arg(value_parser = objects::name)]
    name: String,
    /// Have the service run the control plane, and wait until its API answers
    #[arg(long, requires = "release", conflicts_with_all = ["existing", "servers"])]
    hosted: bool,
    /// The release whose programs hosts are given. Without it, the profile's image must hold them
    #[arg(long, value_name = "NAME", value_parser = release::name)]
    release: Option<String>,
    /// What hosts join with
    #[arg(long, value_parser = ["k3s", "rke2", "kubeadm"], required_unless_present = "hosted")]
    distribution: Option<String>,
    /// The InstallProfile
    #[arg(long, value_name = "NAME")]
    profile: String,
    /// The name or address that leads to the API [default: for a hosted one, the service's]
    #[arg(long, value_name = "HOST[:PORT]", required_unless_present_any = ["existing", "hosted", "virtual_ip"])]
    api_server_address: Option<String>,
    /// In its place: a free address of the servers' network, which they then hold themselves
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["existing", "hosted", "api_server_address"])]
    virtual_ip: Option<std::net::IpAddr>,
    /// How many servers [default: 1 for a new cluster, else 0]
    #[arg(long, value_name = "N")]
    servers: Option<u16>,
    /// How many workers
    #[arg(long, value_name = "N", default_value_t = 0)]
    workers: u16,
    #[command(flatten)]
    settings: Settings,
    /// Where the Agents are [default: in the cluster's namespace]
    #[arg(long, value_name = "NAME", value_parser = objects::name)]
    agent_namespace: Option<String>,
    /// Join an existing control plane, whose administrator's kubeconfig this is
    #[arg(long, value_name = "FILE")]
    existing: Option<PathBuf>,
    /// The token of an existing RKE2 or k3s cluster
    #[arg(long, value_name = "FILE", requires = "existing")]
    join_token_file: Option<PathBuf>,
    /// A registry that hosts try first for every container image
    #[arg(long, value_name = "URL", requires = "release")]
    registry_mirror: Option<String>,
    /// The pods' network [default: 10.244.0.0/16]
    #[arg(long, value_name = "CIDR", requires = "hosted")]
    pod_cidr: Option<String>,
    /// The Services' network [default: 10.96.0.0/12]
    #[arg(long, value_name = "CIDR", requires = "hosted")]
    service_cidr: Option<String>,
    /// Leave this add-on out, to bring your own. It can be repeated
    #[arg(long, value_name = "ADD-ON", value_parser = ["kube-proxy", "coredns", "pod-network"], requires = "hosted")]
    skip_add_on: Vec<String>,
    /// On Kubernetes: how many pods each program of the control plane has [default: 1]
    #[arg(long, value_name = "N", value_parser = ["1", "3"], requires = "hosted")]
    control_plane_replicas: Option<String>,
    /// On Kubernetes: the StorageClass of etcd's volumes [default: the cluster's default]
    #[arg(long, value_name = "NAME", requires = "hosted")]
    storage_class: Option<String>,
    /// Do not wait for a hosted control plane
    #[arg(long, requires = "hosted")]
    no_wait: bool,
    /// Print the objects, and write nothing. It needs no service
    #[arg(long)]
    dry_run: bool,
}

impl Create {
    pub(super) async fn run(self, connection: Connection) -> anyhow::Result<()> {
        let objects = self.objects()?;
        if self.dry_run {
            return objects.print();
        }
        let site = connection.open().await?;
        if let Some(name) = &self.release {
            let found = release::api(&site).get_opt(name).await?;
            found.with_context(|| {
                format!("there is no release {name}; `muster release list` shows those that exist")
            })?;
        }
        objects.create(&site, false).await?;
        crate::pool::remark_on_profile(&site, &self.profile).await?;
        if let Some(hosts) = self.agent_namespace.filter(|it| self.hosted && *it != site.namespace)
        {
            super::consent::give(&site, &hosts).await?;
        }
        if self.hosted && !self.no_wait {
            super::await_control_plane(&site, &self.name).await?;
        }
        print(&format!("Follow it with: muster pool list -n {}\n", site.namespace))
    }

    fn objects(&self) -> anyhow::Result<Objects> {
        let (mut all, name) = (Objects::default(), &self.name);
        let mut spec = json!({
            "distribution": self.distribution.as_deref().unwrap_or("kubeadm"),
            "apiServerAddress": self.api_server_address.clone().or(self.virtual_ip.map(|it| it.to_string())),
            "virtualIP": self.virtual_ip.map(|_| json!({})),
            "agentNamespace": self.agent_namespace,
            "releaseRef": self.release.as_ref().map(|name| json!({"name": name})),
            "registryMirror": self.registry_mirror,
        });
        if self.hosted {
            spec["hosted"] = json!({
                "podCIDR": self.pod_cidr, "serviceCIDR": self.service_cidr, "skipAddOns": self.skip_add_on,
                "replicas": self.control_plane_replicas.as_deref().map(str::parse::<u8>).transpose()?,
                "storageClassName": self.storage_class,
            });
        }
        for (file, field, key) in [
            (&self.existing, "kubeconfigRef", "kubeconfig"),
            (&self.join_token_file, "joinTokenRef", "token"),
        ] {
            if let Some(file) = file {
                let data = json!({"stringData": {key: crate::files::read_text(file)?}});
                all.add::<Secret>(&format!("{name}-{key}"), data);
                spec[field] = json!({"name": format!("{name}-{key}")});
            }
        }
        let cluster = HostedCluster::new(name, serde_json::from_value(spec)?);
        if self.hosted {
            Networks::of(&cluster)?;
        }
        let (is_kubeadm, servers) = (
            cluster.spec.distribution == Distribution::Kubeadm,
            self.servers.unwrap_or(cluster.is_own().into()),
        );
        ensure!(
            !is_kubeadm || (servers == 0 && !cluster.is_own()),
            "with kubeadm, hosts join as workers; give --hosted or --existing, and no --servers"
        );
        ensure!(
            is_kubeadm || cluster.is_own() || self.join_token_file.is_some(),
            "hosts need the existing cluster's token; give --join-token-file"
        );
        ensure!(servers > 0 || !cluster.is_own(), "a new cluster needs a server");
        if self.api_server_address.is_some() {
            Endpoint::of(&cluster, None).map_err(anyhow::Error::msg)?;
        }
        all.add::<HostedCluster>(name, json!({"spec": cluster.spec}));

        let pools = [
            (format!("{name}-servers"), "master", servers),
            (name.clone(), "worker", self.workers),
        ];
        for (pool, role, replicas) in pools.into_iter().skip((servers == 0).into()) {
            let own = json!({"clusterName": name, "role": role, "replicas": replicas, "installProfileRef": {"name": self.profile}});
            all.add::<NodePool>(&pool, json!({"spec": self.settings.spec(own)}));
        }
        Ok(all)
    }
}
