//! Muster's own Deployment and a control plane's pods, under a real kubelet. A first Muster makes the cluster for them.

use std::process::Command;

use serde_json::{Value, json};

use super::hosted::adapt_add_ons;
use super::nodes::boot_disk_after_install;
use crate::api::hosted::{add_secret, await_secret, link_resident, through_api};
use crate::lab::{
    Daemon, Disk, Firmware, Folder, HOST, Machine, Run, Site, Vm, build_container_image, buildah,
    eventually, eventually_says, ip, release_folder,
};

const NODE: &str = "10.0.2.15";

/// The lab's files, at an address that is a Service's in the cluster.
const FILES: &str = "10.96.0.80";

const PREPARE: &str = r#"
mkdir -p /etc/cni/net.d /srv/0 /srv/1 /srv/2 /srv/3 /srv/4 /srv/5 /srv/6
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}' >/etc/cni/net.d/pods.conflist"#;

/// Makes a cluster of one node that has Muster's image, and points the site's kubeconfig at it.
fn become_management_cluster(site: &Site, image: &Folder, folders: [String; 2]) -> Vm {
    let [programs, debian] = folders;
    site.profile("debian", &site.publish_debian(&debian), json!({}));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let disk = Disk::blank(site, "disk", 16384);
    let mut machine = Machine::new(site, 1, Firmware::Bios)
        .with("-m 6144 -smp 2")
        .with_disk(&disk, "scsi-hd,serial=DISK,bootindex=2");
    machine.user_network =
        Some([30443, 30643].map(|it| format!(",hostfwd=tcp::{it}-:{it}")).concat());
    ip(&format!("route add local {NODE} dev lo src {HOST} table local"));
    let live =
        machine.clone().with_cd(&site.download_iso("lab")).with(Vm::PAUSE_AT_REBOOT).power_on();

    site.shell(&format!("mkdir node; ln -s {programs}/* node; rm node/SHA256SUMS")).succeed();
    let archive = site.path("node/muster-images.tar");
    buildah(
        image,
        &format!("push muster docker-archive:{}:localhost/muster:test", archive.display()),
    )
    .succeed();
    site.shell("cd node; sums=$(sha256sum -- *); echo \"$sums\" >SHA256SUMS").succeed();
    site.release("node", site.path("node").to_str().unwrap());
    site.muster("cluster create prod --hosted --release node --profile debian").succeed();
    site.patch("nodepool/prod", json!({"replicas": 1, "preJoinCommands": [PREPARE]}));
    adapt_add_ons(site);
    let agent = site.await_agent();
    let vm = boot_disk_after_install(site, &agent, live, &machine);
    site.await_stage(&agent, "Done");
    std::fs::rename(site.path("prod.kubeconfig"), site.path("data/kubeconfig")).unwrap();
    site.enter_namespace();
    vm
}

fn add_volumes_and_files(site: &Site) {
    for number in 0..7 {
        let anywhere =
            json!([{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]);
        let spec = json!({
            "capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": format!("/srv/{number}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": anywhere}},
        });
        site.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("v{number}")}, "spec": spec}));
    }
    ip(&format!("address add {FILES}/32 dev lo"));
    let (metadata, ports) = (
        json!({"name": "files", "labels": {"kubernetes.io/service-name": "files"}}),
        json!([{"port": 8001}]),
    );
    site.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": FILES, "ports": ports}}));
    site.apply(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata,
        "addressType": "IPv4", "endpoints": [{"addresses": [HOST]}], "ports": ports,
    }));
}

/// An emulated machine cannot bear three of each, and it is etcd whose replicas know of each other.
fn await_version(site: &Site, version: &str) {
    eventually(|| {
        for name in site
            .kubectl("get deployments -o jsonpath={.items[?(@.spec.replicas==3)].metadata.name}")
            .succeed()
            .split_whitespace()
        {
            site.kubectl(&format!("scale deployment {name} --replicas 1")).succeed();
        }
        let plane = site.get("hostedcluster/prod")["status"]["controlPlane"].take();
        let is_there =
            plane["state"] == "Running" && plane["version"].as_str().unwrap().starts_with(version);
        if is_there { Ok(()) } else { Err(plane.to_string()) }
    });
    site.await_condition("hostedcluster/prod", "Available", "True");
}

fn lose_volumes(site: &Site, members: &[u8]) {
    let claims = site.kubectl("get pvc -o name").succeed();
    let of = |member: &u8| claims.lines().find(|it| it.ends_with(&format!("-{member}"))).unwrap();
    site.kubectl("delete --wait=false").args(members.iter().map(of)).succeed();
    site.kubectl("delete pod").args(members.iter().map(|it| format!("prod-etcd-{it}"))).succeed();
}

#[test]
fn muster_and_a_control_plane_of_three_members_run_as_pods() {
    let (image, releases) = (Folder::new(), ["1.33", "1.34"].map(|it| (it, release_folder(it))));
    build_container_image(&image);
    let folders = [release_folder("1.34 --node"), Site::debian_folder()];
    let site = Site::start();
    let vm = become_management_cluster(&site, &image, folders);
    site.shell(&format!("muster manifest --image localhost/muster:test --advertise https://{NODE}:30443 | kubectl apply -f -")).succeed();
    site.kubectl("label namespace lab pod-security.kubernetes.io/enforce=restricted").succeed();
    add_volumes_and_files(&site);
    let mut web = Command::new("python3");
    let _web = Daemon::start(
        web.args(["-m", "http.server", "8001"]).current_dir(site.path("www")),
        &site.path("files.log"),
    );
    eventually_says("2 replicas run", || site.muster("status").attempt().unwrap_or_default());
    let ca = site.get("secret/muster-ca -n muster-system")["data"]["ca.crt"].take();
    site.shell(&format!("echo {ca} | base64 -d >data/ca.crt")).succeed();
    for (name, folder) in releases {
        std::os::unix::fs::symlink(folder, site.path(&format!("www/{name}"))).unwrap();
        site.muster(&format!("release create v{name} --from http://{FILES}:8001/{name}")).succeed();
    }
    let mut tiny = site.tiny_image("tiny.raw");
    tiny.url = format!("http://{FILES}:8001/tiny.raw");
    site.profile("tiny", &tiny, json!({}));

    let create = "muster cluster create prod --hosted --release v1.33 --profile tiny --control-plane-replicas 3 --dry-run";
    site.shell(&format!("{create} | sed 's/^  hosted:/&\\n    port: 30643/' | kubectl apply -f -"))
        .succeed();
    await_version(&site, "1.33");
    add_secret(&site);
    assert!(site.muster("cluster logs prod").succeed().contains("Serving securely"));
    let _host = link_resident(&site);
    assert_eq!(eventually(|| through_api(&site)).len(), 1_299_999);

    let await_members = || {
        eventually(|| match site.get("statefulset/prod-etcd")["status"]["readyReplicas"].take() {
            ready if ready == 3 => Ok(()),
            _ => Err(site.kubectl("get pods,pvc").succeed()),
        })
    };
    lose_volumes(&site, &[1]);
    await_members();
    site.patch("hostedcluster/prod", json!({"releaseRef": {"name": "v1.34"}}));
    await_version(&site, "1.34");
    await_secret(&site);
    await_members();
    assert_eq!(
        vm.run("debian", "sudo sh -c 'ls /srv/*/before-upgrade/member/snap/db'").lines().count(),
        3
    );
    for program in ["kube-controller-manager", "kube-scheduler"] {
        eventually_says("acquired lease", || {
            site.muster(&format!("cluster logs prod {program}")).succeed()
        });
    }

    site.shell("muster backup backup").succeed();
    lose_volumes(&site, &[0, 1, 2]);
    site.await_condition("hostedcluster/prod", "Available", "its data is missing from the volumes");
    assert!(
        site.shell("muster restore backup").succeed().contains("lab/prod starts from its snapshot")
    );
    await_members();
    await_secret(&site);

    site.muster("cluster delete prod --yes").succeed();
    eventually(|| match site.get("pods,pvc,statefulsets,deployments")["items"].take() {
        Value::Array(left) if left.is_empty() => Ok(()),
        _ => Err(site.kubectl("get pods,pvc").succeed()),
    });
}
