//! Releases, and what is refused for a node or a control plane before anything runs.

use std::sync::Arc;

use muster_assisted_api::Architecture::{Aarch64, X86_64};
use muster_assisted_api::resources::{
    Distribution, HostedCluster, InstallProfile, KubernetesRelease, NodePool,
};
use muster_lifecycle::clusters::control_plane::Networks;
use muster_lifecycle::clusters::node::{self, Supplies};
use muster_lifecycle::clusters::release::{self, check_upgrade};
use muster_lifecycle::clusters::virtual_ip;
use muster_lifecycle::pools::{Membership, Node};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn object<K: DeserializeOwned>(spec: Value, status: Value) -> K {
    serde_json::from_value(
        json!({"metadata": {"name": "a", "namespace": "lab"}, "spec": spec, "status": status}),
    )
    .unwrap()
}

fn pool(mut spec: Value) -> NodePool {
    (spec["clusterName"], spec["installProfileRef"]) = ("a".into(), json!({"name": "os"}));
    object(spec, Value::Null)
}

fn release_of(distribution: &str, names: &[&str]) -> KubernetesRelease {
    let mut object: KubernetesRelease =
        object(json!({"distribution": distribution, "programs": []}), Value::Null);
    let files = json!(Vec::from_iter(
        names.iter().map(|name| json!({"name": name, "architecture": "x86_64", "sha256": "00"}))
    ));
    let outcome = Ok((serde_json::from_value(files).unwrap(), "1.34.3".parse().ok()));
    object.status = Some(release::status(&object, outcome, jiff::Timestamp::UNIX_EPOCH));
    object
}

#[test]
fn a_pool_whose_hosts_could_never_join_is_refused() {
    let verdict = |programs: Value, given: &[&str], pool_spec: Value, running: &str| {
        let cluster = object(json!({"releaseRef": {"name": "a"}}), json!({"version": running}));
        let image = json!({"image": {"url": "", "checksum": ""}});
        let profile: InstallProfile =
            object(image, json!({"image": {"system": {"programs": programs}}}));
        node::check(&cluster, &pool(pool_spec), Some(&profile), Some(&release_of("kubeadm", given)))
            .err()
            .map(|why| why.0)
    };
    let (stock, whole) = (json!(["systemctl"]), ["kubeadm", "kubelet"]);
    assert_eq!(verdict(stock.clone(), &whole, json!({}), "v1.34.0"), None);
    assert_eq!(verdict(json!(["systemctl", "kubeadm"]), &[], json!({}), "v1.34.0"), None);
    assert_eq!(verdict(Value::Null, &[], json!({}), "v1.34.0"), None);
    assert_eq!(
        verdict(
            stock.clone(),
            &[],
            json!({"preJoinCommands": ["apt-get install kubeadm"]}),
            "v1.34.0"
        ),
        None
    );
    assert!(
        verdict(stock.clone(), &["kubeadm"], json!({}), "v1.34.0")
            .unwrap()
            .contains("has no kubeadm")
    );
    assert!(verdict(json!([]), &whole, json!({}), "v1.34.0").unwrap().contains("has no systemd"));
    assert!(
        verdict(stock, &whole, json!({}), "v1.33.9").unwrap().contains("cannot run 1.34 while")
    );
}

#[test]
fn a_host_is_refused_if_the_image_for_its_processors_could_never_join() {
    let verdict = |architecture, programs: &[&str], release: Option<&KubernetesRelease>| {
        let cluster = object(json!({"releaseRef": {"name": "a"}}), Value::Null);
        let source = json!({"url": "", "checksum": ""});
        let facts = |programs: &[&str]| json!({"system": {"programs": programs}});
        let profile: InstallProfile = object(
            json!({"image": source, "arm64Image": source}),
            json!({"image": facts(&["systemctl", "kubeadm"]), "arm64Image": facts(programs)}),
        );
        node::check_image(&cluster, &pool(json!({})), Some(&profile), release, architecture)
    };
    let (empty, whole) =
        (release_of("kubeadm", &[]), release_of("kubeadm", &["kubeadm", "kubelet"]));
    assert_eq!(verdict(X86_64, &[], Some(&empty)), Ok(()));
    assert_eq!(verdict(Aarch64, &["systemctl"], Some(&whole)), Ok(()));
    assert_eq!(verdict(Aarch64, &["systemctl"], None), Ok(()));
    let why = verdict(Aarch64, &[], Some(&whole)).unwrap_err().0;
    assert!(why.starts_with("the arm64Image of the InstallProfile os has no systemd"), "{why}");
    assert!(
        verdict(Aarch64, &["systemctl"], Some(&empty)).unwrap_err().0.contains("has no kubeadm")
    );
}

#[test]
fn a_host_is_refused_if_the_release_has_its_programs_only_for_other_processors() {
    let verdict = |processors: &str, given: &[&str]| {
        let inventory = json!({"inventory": {"cpu": {"architecture": processors}}});
        node::check_processors(&object(json!({}), inventory), &release_of("kubeadm", given))
    };
    assert_eq!(verdict("x86_64", &["kubeadm", "kubelet"]), Ok(()));
    assert_eq!(verdict("aarch64", &["etcd"]), Ok(()));
    assert!(verdict("aarch64", &["kubeadm"]).unwrap_err().0.contains("no kubeadm for aarch64"));
}

#[test]
fn a_k3s_server_gets_its_unit_its_images_and_the_mirror() {
    let spec = json!({"distribution": "k3s", "releaseRef": {"name": "a"}, "registryMirror": "https://mirror.example.test/"});
    let release =
        release_of("k3s", &["k3s", "k3s-airgap-images-amd64.tar.zst", "etcd"]).status.unwrap();
    let files = Vec::from_iter(&release.files);
    let supplies =
        Supplies::of(&object(spec, Value::Null), &pool(json!({"role": "master"})), &files).unwrap();
    assert_eq!(
        supplies.downloads,
        "00 /opt/bin/k3s\n00 /var/lib/rancher/k3s/agent/images/k3s-airgap-images-amd64.tar.zst\n"
    );
    let file =
        |path| supplies.files.iter().find(|file| file.path == path).unwrap().contents.expose();
    assert!(file("/etc/systemd/system/k3s.service").contains("\nExecStart=/opt/bin/k3s server\n"));
    assert_eq!(
        file("/etc/rancher/k3s/registries.yaml"),
        r#"{"mirrors":{"*":{"endpoint":["https://mirror.example.test"]}}}"#
    );
}

#[test]
fn a_name_that_could_leave_a_path_or_a_script_has_no_use() {
    for name in ["../kubelet", "a b images.tar", "$(x)images.tar", "-images.tar", ".yaml", "README"]
    {
        assert_eq!(release::Use::of(name), None, "{name}");
    }
}

#[test]
fn a_control_plane_moves_up_by_one_minor_version_at_most() {
    let step = |from: &str, to: &str| {
        check_upgrade(from.parse().unwrap(), to.parse().unwrap()).map_err(|why| why.0)
    };
    assert_eq!(step("v1.33.9", "1.34.0+k3s1"), Ok(()));
    assert_eq!(step("1.33.9", "1.33.10"), Ok(()));
    assert!(step("1.33.9", "1.35.0").unwrap_err().ends_with("go to 1.34 first"));
    assert!(step("1.33.9", "1.33.8").unwrap_err().contains("cannot be downgraded"));
}

#[test]
fn networks_must_fit_and_cannot_change_under_data() {
    let verdict = |hosted: Value, settled: &str| {
        let cluster: HostedCluster =
            object(json!({"hosted": hosted}), json!({"controlPlane": {"networks": settled}}));
        Networks::of(&cluster).map(|it| it.to_string()).map_err(|why| why.0)
    };
    let usual = verdict(json!({}), "").unwrap();
    assert_eq!(verdict(json!({"podCIDR": " 10.244.0.1/16"}), &usual), Ok(usual.clone()));
    assert!(
        verdict(json!({"podCIDR": "10.1.0.0/16"}), &usual)
            .unwrap_err()
            .contains("cannot be changed")
    );
    assert!(verdict(json!({"podCIDR": "10.0.0.0/8"}), "").unwrap_err().contains("overlap"));
    assert!(
        verdict(json!({"serviceCIDR": "10.96.0.0/12 --token-auth-file=x"}), "")
            .unwrap_err()
            .contains("IPv4 network")
    );
}

#[test]
fn a_k3s_server_whose_removal_was_reset_is_a_member() {
    let membership = |asked: &str| {
        let metadata = json!({"labels": {"node-role.kubernetes.io/etcd": "true"}, "annotations": {"etcd.k3s.cattle.io/remove": asked}});
        Node::read(
            serde_json::from_value(json!({"metadata": metadata})).unwrap(),
            Distribution::K3s,
        )
        .membership
    };
    assert_eq!(["true", "false"].map(membership), [Membership::Removing, Membership::Member]);
}

#[test]
fn a_virtual_ip_must_be_free_and_no_networks_own() {
    let cluster = |name: &str, address: &str| {
        let spec = json!({"distribution": "k3s", "apiServerAddress": address, "virtualIP": {}});
        let mut cluster: HostedCluster = object(spec, Value::Null);
        cluster.metadata.name = Some(name.into());
        Arc::new(cluster)
    };
    let inventory = json!({"inventory": {"interfaces": [{"ipV4Addresses": ["192.0.2.7/24"]}]}});
    let hosts = [Arc::new(object(json!({"hostname": "w7"}), inventory))];
    let all = [cluster("a", "192.0.2.50"), cluster("b", "192.0.2.50"), cluster("c", "192.0.2.7")];
    let [first, second, third] = all.each_ref().map(|it| virtual_ip::check_free(it, &hosts, &all));
    assert_eq!(first, Ok(()));
    assert!(second.unwrap_err().0.contains("of the cluster a;"));
    assert!(third.unwrap_err().0.contains("of the host w7;"));
    let fits =
        |address: &str| virtual_ip::check_server(&hosts[0], address.parse().unwrap()).is_ok();
    assert_eq!(["192.0.2.50", "192.0.2.255", "192.0.2.0"].map(fits), [true, false, false]);
}
