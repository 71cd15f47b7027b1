//! From an InfraEnv to Ready Nodes, with the real kubeadm, kubelet and containerd.

use serde_json::json;

use crate::lab::{
    Agent, Disk, Firmware, Kubernetes, Machine, Run, Site, Vm, eventually, eventually_says,
};

/// Waits until the Ready Nodes are just these, each as its name and provider id.
fn await_nodes(cluster: &Kubernetes, wanted: &[(usize, &Agent)]) {
    let columns = r#"jsonpath={range .items[*]}{.metadata.name} {.spec.providerID} {.status.conditions[?(@.type=="Ready")].status};{end}"#;
    let wanted: String = wanted
        .iter()
        .map(|(number, agent)| {
            format!("worker-{number}.example.krnl.es agent://{} True;", agent.id)
        })
        .collect();
    eventually(|| {
        let found = cluster.kubectl("get nodes -o").arg(columns).succeed();
        if found == wanted { Ok(()) } else { Err(found) }
    });
}

/// Switches the machine off at its reboot, and on again without the CD.
pub fn boot_disk_after_install(site: &Site, agent: &Agent, live: Vm, machine: &Machine) -> Vm {
    site.await_status(agent, |status| {
        status["binding"].is_object() && status["progress"]["currentStage"] == "Rebooting"
    });
    live.await_console("Restarting system");
    drop(live);
    machine.power_on()
}

#[test]
fn scaling_a_pool_gives_ready_nodes_and_a_pending_pod_grows_it() {
    let image = Site::debian_folder_with("--node");
    let site = Site::start();
    let cluster = Kubernetes::start_for_kubeadm(&site.path("cluster"));
    site.profile("node", &site.publish_debian(&image), json!({}));
    site.infra_env("lab", json!({}));
    site.join(&cluster, "node");
    let commands = json!({"preJoinCommands": ["test ! -e /etc/kubernetes/kubelet.conf", "echo before >/etc/order"], "postJoinCommands": ["test -e /etc/kubernetes/kubelet.conf", "echo after >>/etc/order"]});
    site.patch("nodepool/example", commands);
    site.patch("nodepool/example", json!({"nodeLabels": {"team": "a"}, "taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}));

    let iso = site.download_iso("lab");
    let machines = [1, 2].map(|number| {
        let disk = Disk::blank(&site, &format!("disk-{number}"), 4096);
        Machine::new(&site, number, Firmware::Bios)
            .with("-m 1024")
            .with_disk(&disk, &format!("scsi-hd,serial=DISK{number},bootindex=2"))
    });
    let boot_iso =
        |machine: &Machine| machine.clone().with_cd(&iso).with(Vm::PAUSE_AT_REBOOT).power_on();
    let live = machines.each_ref().map(boot_iso);
    let mut agents = site.await_agents(2);
    agents.sort_by_key(|agent| {
        site.status(agent)["inventory"]["interfaces"][0]["macAddress"].to_string()
    });
    for (number, agent) in agents.iter().enumerate() {
        let spec = json!({"installation_disk_id": "/dev/sda", "approved": true, "hostname": format!("worker-{number}.example.krnl.es"), "role": "worker"});
        site.oc(&format!("patch agent {} -p {} --type merge", agent.id, json!({"spec": spec})))
            .succeed();
        site.await_waiting(agent, "or let a NodePool bind the host");
    }
    site.patch(&agents[0].object(), json!({"nodeAddress": "10.0.2.15"}));
    site.oc("scale NodePool example --replicas=2").succeed();
    let install =
        |(number, live)| boot_disk_after_install(&site, &agents[number], live, &machines[number]);
    let mut vms: Vec<_> = live.into_iter().enumerate().map(install).collect();
    agents.iter().for_each(|agent| drop(site.await_stage(agent, "Done")));
    await_nodes(&cluster, &[(0, &agents[0]), (1, &agents[1])]);
    let nodes = site
        .oc("get nodes -l team=a,muster.internal/cluster=example")
        .env("KUBECONFIG", site.path("example.kubeconfig"))
        .succeed();
    assert_eq!(nodes.matches("Ready    worker").count(), 2, "{nodes}");
    assert_eq!(
        cluster.kubectl("get nodes -o jsonpath={..taints[?(@.key==\"team\")].value}").succeed(),
        "a a"
    );
    eventually_says("before\nafter", || vms[0].run("debian", "cat /etc/order"));

    // Each pod takes most of a Node.
    let add_pod = |name: &str, selector| {
        let container = json!({"name": "a", "image": "localhost/none", "imagePullPolicy": "Never", "resources": {"requests": {"cpu": "600m"}}});
        let spec = json!({"containers": [container], "tolerations": [{"key": "team", "operator": "Exists"}], "nodeSelector": selector});
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
        );
    };
    let await_place = |pod: &str, node: &str| {
        eventually_says(node, || {
            cluster.kubectl(&format!("get pod {pod} -o jsonpath={{.spec.nodeName}}")).succeed()
        })
    };
    add_pod("first", json!({"kubernetes.io/hostname": "worker-0.example.krnl.es"}));
    await_place("first", "worker-0");
    site.oc("scale NodePool example --replicas=1").succeed();
    site.await_status(&agents[1], |status| {
        status["debugInfo"]["state"] == "unbinding-pending-user-action"
    });
    await_nodes(&cluster, &[(0, &agents[0])]);

    vms.pop();
    let live = boot_iso(&machines[1]);
    site.await_condition(&agents[1].object(), "Bound", "False Unbound");
    site.patch("nodepool/example", json!({"autoscaling": {"minReplicas": 1, "maxReplicas": 2}}));
    add_pod("second", json!({"team": "a"}));
    vms.push(install((1, live)));
    await_place("second", "worker-1");
    await_nodes(&cluster, &[(0, &agents[0]), (1, &agents[1])]);
    assert_eq!(site.get("nodepool/example")["spec"]["replicas"], 2);
}
