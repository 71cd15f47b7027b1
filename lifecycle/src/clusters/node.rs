//! What makes a stock image a node: the programs that it takes from the service, and their units and settings.

use std::sync::Arc;

use muster_assisted_api::Architecture;
use muster_assisted_api::config::Secret;
use muster_assisted_api::hardware::IMAGINARY_PRODUCT;
use muster_assisted_api::orders::BundleFile;
use muster_assisted_api::record::SystemFacts;
use muster_assisted_api::resources::{
    Agent, Distribution, HostedCluster, InstallProfile, KubernetesRelease, NodePool, ReleaseFile,
};
use serde_json::json;
use url::Url;

use super::release::{self, Use, Version};
use super::virtual_ip;
use crate::Rejection;

/// `/usr` is read-only on Flatcar and Fedora CoreOS.
const PROGRAMS: &str = "/opt/bin";

const CONTAINERD: &str = r#"version = 2

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
"#;

const KUBELET: &str = "kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";

/// Its containers outlive a restart of the program that runs them.
const RUNTIME: &str = "Type=notify\nDelegate=yes\nKillMode=process\nTimeoutStartSec=0\nLimitNOFILE=1048576\nTasksMax=infinity";

fn mirror(cluster: &HostedCluster) -> Result<Option<Url>, Rejection> {
    let read = |text: &String| {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.filter(|url| url.username().is_empty() && cluster.release().is_some())
            .ok_or("spec.registryMirror must be an HTTP or HTTPS URL with no login, and needs spec.releaseRef".into())
    };
    cluster.spec.registry_mirror.as_ref().map(read).transpose()
}

/// Whether `hosts` are all imaginary, and so join whatever their image holds.
pub fn need_no_programs(hosts: &[Arc<Agent>]) -> bool {
    let is_imaginary = |host: &Arc<Agent>| {
        host.hardware().is_some_and(|it| it.system_vendor.product_name == IMAGINARY_PRODUCT)
    };
    !hosts.is_empty() && hosts.iter().all(is_imaginary)
}

/// Refuses a pool whose hosts would be installed and could then never join.
pub fn check(
    cluster: &HostedCluster,
    pool: &NodePool,
    profile: Option<&InstallProfile>,
    release: Option<&KubernetesRelease>,
) -> Result<(), Rejection> {
    mirror(cluster)?;
    if cluster.release().is_some() {
        let status = release::usable(cluster, release)?;
        let minor = |version: Option<&String>| Some(version?.parse::<Version>().ok()?.minor);
        let running = minor(cluster.status.as_ref().and_then(|it| it.version.as_ref()));
        // Servers are the control plane, and take it up by one minor version at a time.
        if let Some((theirs, running)) = minor(status.version.as_ref())
            .zip(running)
            .filter(|(a, b)| *a > b + u32::from(pool.is_master()))
        {
            return Err(format!("a node cannot run 1.{theirs} while the control plane runs 1.{running}; upgrade that first").into());
        }
    }
    check_image(cluster, pool, profile, release, Architecture::default())
}

/// Refuses the image that a host of `architecture` would get, if the host could never join with it.
pub fn check_image(
    cluster: &HostedCluster,
    pool: &NodePool,
    profile: Option<&InstallProfile>,
    release: Option<&KubernetesRelease>,
    architecture: Architecture,
) -> Result<(), Rejection> {
    let Some(profile) = profile else { return Ok(()) };
    let (listed, _) = profile.spec.image_for(architecture);
    let image = profile.status.as_ref().and_then(|status| status.image_under(listed));
    let Some(SystemFacts { programs: Some(found), .. }) = image.map(|image| &image.system) else {
        return Ok(());
    };
    let (program, field) = (cluster.spec.distribution.name(), listed.either("image", "arm64Image"));
    // A release that cannot be used yet is no fault of the image, and holds the whole pool.
    let gives = |name: &str| {
        release::usable(cluster, release)
            .ok()
            .is_none_or(|it| it.files.iter().any(|file| file.name == name))
    };
    let is_given = cluster.release().is_some()
        && gives(program)
        && (cluster.spec.distribution != Distribution::Kubeadm || gives("kubelet"));
    let (has, name) =
        (|name| found.iter().any(|it| it == name), &pool.spec.install_profile_ref.name);
    let may_be_installed = profile.spec.user_data_ref.is_some()
        || pool.spec.pre_join_commands.iter().flatten().count() > 0;
    if !has("systemctl") {
        Err(format!("the {field} of the InstallProfile {name} has no systemd, so its hosts could not join; use another").into())
    } else if !is_given && !has(program) && !may_be_installed {
        Err(format!(
            "the {field} of the InstallProfile {name} has no {program}, so its hosts could not join; give the cluster a \
             release with the programs of a node, or install them with spec.preJoinCommands"
        )
        .into())
    } else {
        Ok(())
    }
}

/// Refuses a host if `release` has a node's programs only for other processors than the host's.
pub fn check_processors(agent: &Agent, release: &KubernetesRelease) -> Result<(), Rejection> {
    let (files, ours) = (release.status.iter().flat_map(|it| &it.files), agent.architecture());
    let is_only_for_others = |program: &&str| {
        let mut builds = files.clone().filter(|file| file.name == *program).peekable();
        builds.peek().is_some() && builds.all(|file| file.architecture != ours.name())
    };
    match [release.spec.distribution.name(), "kubelet"].into_iter().find(is_only_for_others) {
        Some(program) => Err(Rejection(format!(
            "the cluster's release has no {program} for {ours}; make it again with both architectures"
        ))),
        None => Ok(()),
    }
}

/// The parts of a node that the service supplies.
#[derive(Default)]
pub struct Supplies {
    /// Each line has what to ask the service for, and where to put it.
    pub downloads: String,
    /// The commands that put them to work.
    pub commands: String,
    /// Their units and settings.
    pub files: Vec<BundleFile>,
}

impl Supplies {
    /// `files` are those of the cluster's release that are for the host's processors.
    pub fn of(
        cluster: &HostedCluster,
        pool: &NodePool,
        files: &[&ReleaseFile],
    ) -> Result<Self, Rejection> {
        let (distribution, mut this) = (cluster.spec.distribution, Self::default());
        let (program, is_kubeadm) = (distribution.name(), distribution == Distribution::Kubeadm);
        if pool.is_master() {
            let state = format!("/var/lib/rancher/{program}/server");
            // A member that was removed from etcd leaves that file, and would join afresh at its next start.
            this.file(
                &format!(
                    "/etc/systemd/system/{}.service.d/muster.conf",
                    rancher_unit(distribution, pool)
                ),
                &format!(
                    "[Service]\nExecCondition=/bin/sh -c 'test ! -e {state}/db/etcd/tombstone'\n"
                ),
            );
            if let Some(address) = virtual_ip::address(cluster)? {
                let path = format!("{state}/manifests/muster-kube-vip.yaml");
                this.file(&path, &virtual_ip::manifest(cluster, address));
            }
        }
        if cluster.release().is_none() {
            return Ok(this);
        }
        let has = |name| files.iter().any(|file| file.name == name);
        // kube-proxy sets nf_conntrack's sysctls before anything of its own would load it.
        this.file("/etc/modules-load.d/kubernetes.conf", "overlay\nbr_netfilter\nnf_conntrack\n");
        this.file(
            "/etc/sysctl.d/90-kubernetes.conf",
            "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\nnet.bridge.bridge-nf-call-ip6tables = 1\n",
        );
        this.run("modprobe -a overlay br_netfilter nf_conntrack\nsysctl -q -p /etc/sysctl.d/90-kubernetes.conf");
        if is_kubeadm && has("containerd") {
            this.file("/etc/containerd/config.toml", CONTAINERD);
            this.unit("containerd", "containerd", RUNTIME);
            this.run("systemctl enable containerd\nsystemctl restart containerd");
        }
        if is_kubeadm && has("kubelet") {
            this.unit("kubelet", KUBELET, "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-/etc/default/kubelet");
        } else if !is_kubeadm && has(program) {
            let role = if pool.is_master() { "server" } else { "agent" };
            this.unit(&rancher_unit(distribution, pool), &format!("{program} {role}"), RUNTIME);
        }
        match mirror(cluster)? {
            Some(url) if is_kubeadm => this.file(
                "/etc/containerd/certs.d/_default/hosts.toml",
                &format!(
                    "[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n",
                    json!(url.as_str().trim_end_matches('/'))
                ),
            ),
            Some(url) => this.file(
                &format!("/etc/rancher/{program}/registries.yaml"),
                &json!({"mirrors": {"*": {"endpoint": [url.as_str().trim_end_matches('/')]}}})
                    .to_string(),
            ),
            None => {}
        }
        for ReleaseFile { name, sha256, .. } in files {
            let folder = match Use::of(name) {
                Some(Use::Node) => PROGRAMS.into(),
                Some(Use::NetworkPlugin) => "/opt/cni/bin".into(),
                Some(Use::Images) if is_kubeadm => {
                    this.run(&format!(
                        "ctr --namespace k8s.io images import /var/lib/muster/{name}"
                    ));
                    "/var/lib/muster".into()
                }
                Some(Use::Images) => format!("/var/lib/rancher/{program}/agent/images"),
                _ => continue,
            };
            this.downloads += &format!("{sha256} {folder}/{name}\n");
        }
        Ok(this)
    }

    fn run(&mut self, commands: &str) {
        self.commands += &format!("{commands}\n");
    }

    fn file(&mut self, path: &str, contents: &str) {
        self.files.push(BundleFile {
            path: path.into(),
            mode: 0o644,
            contents: Secret::new(contents),
        });
    }

    fn unit(&mut self, name: &str, command: &str, settings: &str) {
        let text = format!(
            "[Unit]\nDescription={name}, from Muster\nWants=network-online.target\nAfter=network-online.target\n\
             StartLimitIntervalSec=0\n\n[Service]\n\
             Environment=PATH={PROGRAMS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n\
             ExecStart={PROGRAMS}/{command}\nRestart=always\nRestartSec=5\n{settings}\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        self.file(&format!("/etc/systemd/system/{name}.service"), &text);
    }
}

/// The unit that runs k3s or RKE2 on a host of `pool`, by the name that their own installers give it.
pub(crate) fn rancher_unit(distribution: Distribution, pool: &NodePool) -> String {
    match (distribution, pool.is_master()) {
        (Distribution::K3s, true) => "k3s".into(),
        (_, true) => format!("{}-server", distribution.name()),
        (_, false) => format!("{}-agent", distribution.name()),
    }
}
