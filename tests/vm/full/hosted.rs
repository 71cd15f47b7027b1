//! From the ISO and a Debian that holds no Kubernetes to pods, with a hosted control plane and no way out of the lab.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::nodes::boot_disk_after_install;
use crate::lab::{
    Disk, Firmware, Machine, Run, Site, Vm, eventually, eventually_says, release_folder,
};

/// No pod network's image can be had, so this makes one of CNI's bridge, and routes over a wire between the two nodes.
const NETWORK: &str = r#"
own=$(hostname | tr -dc 12); other=$((3 - own))
wire=$(ip -brief link | awk '/52:54:00:00:01:/ { print $1 }')
ip link set "$wire" up; ip address replace "192.168.50.$own/24" dev "$wire"
ip route replace "10.244.$other.0/24" via "192.168.50.$other"
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.$own.0/24"}}]}
END"#;

fn create(site: &Site, object: Value) {
    eventually(|| site.inside("prod", "create -f -").attempt_with(object.to_string().as_bytes()));
}

fn pod_spec(node: u8, command: Value) -> Value {
    let container = json!({"name": "own", "image": "localhost/busybox", "imagePullPolicy": "Never", "command": command});
    json!({"nodeName": format!("worker-{node}.example.test"), "containers": [container]})
}

/// The lab's CoreDNS is older than kubeadm's Corefile, and its pod network does not masquerade.
pub fn adapt_add_ons(site: &Site) {
    let corefile = ".:53 {\n health\n ready\n kubernetes cluster.local\n}\n";
    let patch = json!({"data": {"Corefile": corefile}}).to_string();
    site.inside("prod", "patch configmap coredns -n kube-system -p").arg(patch).succeed();
    site.inside("prod", "scale deployment coredns -n kube-system --replicas 1").succeed();
    let proxy = site.inside("prod", "get configmap kube-proxy -n kube-system -o json").succeed();
    let proxy = proxy.replace("masqueradeAll: false", "masqueradeAll: true");
    site.inside("prod", "replace -f -").attempt_with(proxy.as_bytes()).unwrap();
}

#[test]
fn two_stock_hosts_become_a_cluster_with_services_logs_exec_and_a_webhook() {
    let (programs, image) = (release_folder("1.34 --node"), Site::debian_folder());
    let site = Site::start();
    site.profile("debian", &site.publish_debian(&image), json!({}));
    site.infra_env("lab", json!({}));
    site.muster(
        "cluster create bare --distribution k3s --api-server-address 10.0.2.9 --profile debian",
    )
    .succeed();
    site.await_condition(
        "nodepool/bare-servers",
        "Ready",
        "has no k3s, so its hosts could not join",
    );
    site.muster("cluster delete bare --yes").succeed();

    let machines = [1_u8, 2].map(|number| {
        let disk = Disk::blank(&site, &format!("disk-{number}"), 8192);
        let wire = format!("socket,id=wire,udp=127.0.0.1:700{},localaddr=127.0.0.1:700{number}", 3 - number);
        Machine::new(&site, number, Firmware::Bios)
            .with(&format!("-m 1536 -netdev {wire} -device virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:01:0{number}"))
            .with_disk(&disk, &format!("scsi-hd,serial=DISK{number},bootindex=2"))
    });
    let iso = site.download_iso("lab");
    let live =
        machines.each_ref().map(|it| it.clone().with_cd(&iso).with(Vm::PAUSE_AT_REBOOT).power_on());
    site.release("v1.34", &programs);
    site.muster("cluster create prod --hosted --release v1.34 --profile debian --workers 2")
        .succeed();
    site.patch("nodepool/prod", json!({"preJoinCommands": [NETWORK]}));
    adapt_add_ons(&site);
    let mut agents = site.await_agents(2);
    agents.sort_by_key(|agent| site.status(agent)["inventory"]["disks"][0]["serial"].to_string());
    for (agent, number) in agents.iter().zip(1..) {
        let name = format!("worker-{number}.example.test");
        site.patch(&agent.object(), json!({"approved": true, "hostname": name}));
    }
    let hosts = live.into_iter().zip(&agents).zip(&machines);
    let _vms = Vec::from_iter(
        hosts.map(|((live, agent), machine)| boot_disk_after_install(&site, agent, live, machine)),
    );
    agents.iter().for_each(|agent| drop(site.await_stage(agent, "Done")));

    let serve =
        json!(["/bin/sh", "-c", "echo started; echo served >/page; exec httpd -f -p 8080 -h /"]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod_spec(1, serve)});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    create(
        &site,
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
    );
    site.inside("prod", "expose deployment web --port 8080").succeed();
    start_webhook(&site);

    // The guests' networks are QEMU's own, so the API server has no way to them but the residents.
    let say = |arguments: &str| site.inside("prod", arguments).attempt().unwrap_or_else(|why| why);
    eventually_says("started", || say("logs deployment/web"));
    eventually_says("served", || {
        say("exec hook -- wget -q -O - http://web.default.svc.cluster.local:8080/page")
    });
    eventually_says("the pod says no", || say("create secret generic refused --dry-run=server"));
}

/// On the second node, with the Python of its host.
fn start_webhook(site: &Site) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout hook.key -out hook.crt -subj /CN=hook -addext subjectAltName=DNS:hook.default.svc";
    Command::new("openssl").args(arguments.split(' ')).current_dir(site.path("")).succeed();
    let [certificate, key] =
        ["hook.crt", "hook.key"].map(|name| std::fs::read_to_string(site.path(name)).unwrap());
    let mut spec = pod_spec(
        2,
        json!([
            "chroot",
            "/host",
            "/usr/bin/python3",
            "-c",
            include_str!("hosted/webhook.py"),
            certificate,
            key
        ]),
    );
    spec["volumes"] = json!([{"name": "host", "hostPath": {"path": "/"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "host", "mountPath": "/host"}]);
    create(
        site,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hook", "labels": {"app": "hook"}}, "spec": spec}),
    );
    site.inside("prod", "expose pod hook --port 443 --target-port 8443").succeed();
    let client = json!({"service": {"namespace": "default", "name": "hook"}, "caBundle": BASE64_STANDARD.encode(certificate)});
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
    let hook = json!({"name": "hook.example.test", "clientConfig": client, "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let kind = "ValidatingWebhookConfiguration";
    create(
        site,
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "hook"}, "webhooks": [hook]}),
    );
}
