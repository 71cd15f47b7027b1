//! Where each project publishes its programs.

use anyhow::ensure;
use muster_assisted_api::Architecture;
use muster_assisted_api::resources::{Distribution, Download};
use muster_lifecycle::clusters::release::Version;

const GITHUB: &str = "https://github.com";
const CONTAINERD: &str = "2.1.4";
const RUNC: &str = "1.3.3";
const CNI_PLUGINS: &str = "1.8.0";
const FLANNEL: &str = "0.27.4";

/// The downloads of one version. `text` is that version as it was given, which for k3s and RKE2 may name a build.
pub(super) fn downloads(
    distribution: Distribution,
    text: &str,
    architecture: Architecture,
) -> anyhow::Result<Vec<Download>> {
    let version: Version = text.parse()?;
    let arch = architecture.debian();
    let download = |name: &str, url: String, checksum: Option<String>| Download {
        name: name.into(),
        architecture: architecture.name().into(),
        url,
        checksum,
    };
    let asset = |name: &str, folder: &str, file: &str, sums: &str| {
        download(name, format!("{folder}/{file}"), Some(format!("{folder}/{sums}")))
    };
    let tagged = |project: &str, tag: &str| format!("{GITHUB}/{project}/releases/download/v{tag}");
    let build = |first: &str| {
        format!("{version}%2B{}", text.trim().split_once('+').map_or(first, |(_, build)| build))
    };
    let sums = format!("sha256sum-{arch}.txt");
    Ok(match distribution {
        Distribution::K3s => {
            let (folder, images) =
                (tagged("k3s-io/k3s", &build("k3s1")), format!("k3s-airgap-images-{arch}.tar.zst"));
            let program = if arch == "amd64" { "k3s" } else { "k3s-arm64" };
            vec![asset("k3s", &folder, program, &sums), asset(&images, &folder, &images, &sums)]
        }
        Distribution::Rke2 => {
            let (folder, images) = (
                tagged("rancher/rke2", &build("rke2r1")),
                format!("rke2-images.linux-{arch}.tar.zst"),
            );
            vec![
                asset("rke2", &folder, &format!("rke2.linux-{arch}"), &sums),
                asset(&images, &folder, &images, &sums),
            ]
        }
        Distribution::Kubeadm => {
            ensure!(
                !text.contains('+'),
                "{text} is a build of k3s or RKE2; give --distribution too"
            );
            let folder = format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}");
            let own = [
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kubeadm",
                "kubelet",
            ];
            let etcd = if version.minor < 34 { "3.5.21" } else { "3.6.5" };
            let store = format!("etcd-v{etcd}-linux-{arch}.tar.gz");
            let runtime = format!("containerd-static-{CONTAINERD}-linux-{arch}.tar.gz");
            let plugins = format!("cni-plugins-linux-{arch}-v{CNI_PLUGINS}.tgz");
            let others = [
                asset(&store, &tagged("etcd-io/etcd", etcd), &store, "SHA256SUMS"),
                asset(
                    &runtime,
                    &tagged("containerd/containerd", CONTAINERD),
                    &runtime,
                    &format!("{runtime}.sha256sum"),
                ),
                asset(
                    "runc",
                    &tagged("opencontainers/runc", RUNC),
                    &format!("runc.{arch}"),
                    "runc.sha256sum",
                ),
                asset(
                    &plugins,
                    &tagged("containernetworking/plugins", CNI_PLUGINS),
                    &plugins,
                    &format!("{plugins}.sha256"),
                ),
                // Flannel publishes no checksum for it.
                download(
                    "kube-flannel.yml",
                    format!("{}/kube-flannel.yml", tagged("flannel-io/flannel", FLANNEL)),
                    None,
                ),
            ];
            own.into_iter()
                .map(|name| asset(name, &folder, name, &format!("{name}.sha256")))
                .chain(others)
                .collect()
        }
    })
}
