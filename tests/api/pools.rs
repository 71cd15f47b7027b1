//! Node pools with imaginary hosts and a real API server. The tests register the Nodes.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::lab::{Agent, Daemon, HOST, Kubernetes, Run, Site, eventually, eventually_says};

/// Imaginary hosts that are approved and have no profile, and a record of all first-boot data.
struct Fleet {
    agents: Vec<Agent>,
    installs: Daemon,
    hosts: Daemon,
}

/// It ends when the service does.
pub fn watch_installs(site: &Site) -> Daemon {
    let mut watch = site.kubectl("get secrets -l muster.internal/secret=install --watch -o");
    Daemon::start(
        watch.arg(r#"go-template={{index .data "install.json" | base64decode}}{{"\n"}}"#),
        &site.path("installs.log"),
    )
}

impl Fleet {
    fn start(site: &Site, count: usize) -> Self {
        site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
        site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
        let installs = watch_installs(site);
        let hosts = site.simulate(
            "hosts",
            &site.config("lab"),
            &format!("--hosts {count} --write-seconds 2"),
        );
        Self { agents: site.await_agents(count), installs, hosts }
    }

    /// Waits until a host has booted, and gives the files that it was sent, by name.
    fn await_boot(&self, site: &Site, agent: &Agent) -> BTreeMap<String, String> {
        site.await_status(agent, |status| status["install"]["hasBooted"] == true);
        let log = eventually_says(&agent.id, || self.installs.log());
        let install: Value =
            serde_json::from_str(log.lines().rfind(|line| line.contains(&agent.id)).unwrap())
                .unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        install["joinFiles"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| {
                (text(&file["path"]).rsplit('/').next().unwrap().into(), text(&file["contents"]))
            })
            .collect()
    }
}

/// The Agents of the Machines in this phase.
fn await_machines(site: &Site, phase: &str, count: usize) -> Vec<Agent> {
    eventually(|| {
        let machines = site.get("machines")["items"].take();
        let statuses = machines.as_array().unwrap().iter().map(|machine| &machine["status"]);
        let agents: Vec<_> = statuses
            .filter(|status| status["phase"] == phase)
            .map(|status| Agent { id: status["agent"].as_str().unwrap_or_default().into() })
            .collect();
        if agents.len() == count {
            Ok(agents)
        } else {
            Err(site.kubectl("get hostedclusters,nodepools,machines -o wide").succeed())
        }
    })
}

fn head(table: &str) -> String {
    table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Muster runs on the cluster that its hosts join, so this also shows that the manifest's rights are enough.
#[test]
fn scaling_a_kubeadm_pool_binds_joins_drains_and_releases() {
    let mut site = Site::on_cluster(1);
    site.cluster().start_controllers();
    let (fleet, cluster) = (Fleet::start(&site, 3), site.kubernetes());
    site.join(cluster, "tiny");
    let taint = json!({"key": "team", "value": "a", "effect": "NoSchedule"});
    site.patch(
        "nodepool/example",
        json!({"nodeLabels": {"team": "a", "node-role.kubernetes.io/db": ""}, "taints": [taint]}),
    );
    site.patch("hostedcluster/example", json!({"apiServerAddress": format!("{HOST}:6444")}));
    site.oc("scale NodePool example --replicas=2").succeed();
    site.await_condition(
        "nodepool/example",
        "Ready",
        &format!(
            "cannot reach the control plane: port 6444 of {HOST} is closed (connection refused)"
        ),
    );
    site.patch("hostedcluster/example", json!({"apiServerAddress": "api.nowhere.test"}));
    site.await_condition("nodepool/example", "Ready", "the name api.nowhere.test does not resolve");
    site.patch("hostedcluster/example", json!({"apiServerAddress": null}));

    let (bound, mut tokens) = (await_machines(&site, "Provisioned", 2), Vec::new());
    for (agent, name) in bound.iter().zip(["first", "second"]) {
        let files = fleet.await_boot(&site, agent);
        std::fs::write(
            site.path("kubeadm.yaml"),
            files["kubeadm.yaml"].replace("/etc/muster/join/", site.path("").to_str().unwrap()),
        )
        .unwrap();
        std::fs::write(site.path("cluster.yaml"), &files["cluster.yaml"]).unwrap();
        Command::new("kubeadm")
            .args(["config", "validate", "--config"])
            .arg(site.path("kubeadm.yaml"))
            .succeed();
        let config: Value = serde_json::from_str(&files["kubeadm.yaml"]).unwrap();
        let labels = "muster.internal/cluster=example,muster.internal/pool=example,team=a";
        let arguments = json!([{"name": "provider-id", "value": format!("agent://{}", agent.id)}, {"name": "node-labels", "value": labels}]);
        assert_eq!(
            (
                &config["nodeRegistration"]["kubeletExtraArgs"],
                &config["nodeRegistration"]["taints"][0]
            ),
            (&arguments, &taint)
        );
        tokens.push(config["discovery"]["tlsBootstrapToken"].as_str().unwrap().to_owned());
        let whoami = eventually(|| {
            cluster.kubectl(&format!("auth whoami --token {}", tokens.last().unwrap())).attempt()
        });
        assert!(whoami.contains("system:bootstrappers:kubeadm:default-node-token"));
        assert_eq!(site.status(agent)["progress"]["currentStage"], "Rebooting");
        cluster.register(name, &agent.id, json!({}));
        site.await_stage(agent, "Done");
    }
    assert_ne!(tokens[0], tokens[1]);
    assert_eq!(cluster.kubectl("get secrets -n kube-system -o name").succeed(), "");
    assert!(cluster.kubectl("get nodes").succeed().contains("db,worker"));
    site.kubectl("wait nodepool/example --for condition=Ready --timeout 10m").succeed();
    assert_eq!(
        head(&site.oc("get machines").succeed()),
        "NAME CLUSTER NODENAME PROVIDERID PHASE AGE VERSION"
    );
    assert_eq!(
        head(&site.oc("get nodepools").succeed()),
        "NAME CLUSTER DESIRED NODES CURRENT NODES AUTOSCALING AUTOREPAIR VERSION UPDATINGVERSION UPDATINGCONFIG MESSAGE"
    );
    assert_eq!(
        site.oc("get agents").succeed().matches("example   true       worker        Done").count(),
        2
    );

    cluster.kubectl("create serviceaccount default").succeed();
    for (pod, node) in [("one", "first"), ("two", "first"), ("guarded", "second")] {
        let spec = json!({"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "a", "image": "a"}]});
        cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod, "labels": {"name": pod}}, "spec": spec}));
    }
    cluster
        .kubectl(r#"patch pod guarded --subresource status -p {"status":{"phase":"Running"}}"#)
        .succeed();
    cluster
        .kubectl("create poddisruptionbudget guard --selector name=guarded --min-available 1")
        .succeed();
    site.oc("scale NodePool example --replicas=1").succeed();
    eventually_says("being drained of 1 pods, such as default/guarded", || {
        site.kubectl("get machines -o wide").succeed()
    });
    assert_eq!(
        cluster.kubectl("get nodes --field-selector spec.unschedulable=true -o name").succeed(),
        "node/second"
    );
    cluster.kubectl("delete poddisruptionbudget guard").succeed();
    site.await_condition(&bound[1].object(), "Bound", "False UnbindingPendingUserAction");
    assert_eq!(cluster.kubectl("get nodes,pods -o name").succeed(), "node/first\npod/one\npod/two");

    site.kubectl("delete nodepool example").succeed();
    site.await_waiting(
        &bound[0],
        "the approval is suspended: its NodePool or HostedCluster was deleted",
    );
    assert_eq!(
        cluster.kubectl("get nodes --field-selector spec.unschedulable=false -o name").succeed(),
        "node/first"
    );
    assert_eq!(fleet.hosts.log().matches("writes its disk").count(), 2);
    assert!(
        !site.log().contains("forbidden")
            && tokens.iter().all(|token| !site.log().contains(&token[7..])),
        "{}",
        site.log()
    );
}

/// kube-apiserver stands in for the first server, with the CAs that its host was sent.
fn form_a_cluster(program: &str) {
    let mut site = Site::start();
    let mut fleet = Fleet::start(&site, 5);
    site.muster(&format!("cluster create edge --distribution {program} --api-server-address {HOST} --profile tiny --servers 3 --workers 1")).succeed();
    let config_of = |files: &BTreeMap<String, String>| {
        serde_json::from_str::<Value>(&files["50-muster.yaml"]).unwrap()
    };
    let first = await_machines(&site, "Provisioned", 1).remove(0);
    let files = fleet.await_boot(&site, &first);
    let initial = config_of(&files);
    assert_eq!(
        (initial.get("server"), &initial["tls-san+"], initial["cluster-init"] == true),
        (None, &json!([HOST]), program == "k3s")
    );
    assert!(site.muster("kubeconfig edge").fail().contains("has not formed yet"));

    site.kill_service();
    site.start_service();
    assert_eq!(site.get("hostedcluster/edge")["status"]["initialiser"]["agent"], first.id);
    fleet.installs = watch_installs(&site);
    await_machines(&site, "Pending", 3);
    let folder = site.path("edge");
    std::fs::create_dir(&folder).unwrap();
    files.iter().for_each(|(name, contents)| std::fs::write(folder.join(name), contents).unwrap());
    let _supervisor = std::net::TcpListener::bind((HOST, 9345)).unwrap();
    let cluster = Kubernetes::start_under_authorities(&folder);
    let etcd = json!({"node-role.kubernetes.io/etcd": "true"});
    cluster.register("node-0", &first.id, etcd.clone());

    let ca_hash =
        Command::new("sha256sum").arg(folder.join("server-ca.crt")).succeed()[..64].to_owned();
    let server = format!("https://{HOST}:{}", if program == "rke2" { 9345 } else { 6443 });
    assert_eq!(serde_json::from_str::<Value>(&files["formed.yaml"]).unwrap()["server"], server);
    let mut joined = vec![first];
    for (number, user, password) in
        [(1, "server", "token"), (2, "server", "token"), (3, "node", "agent-token")]
    {
        await_machines(&site, "Running", number);
        let next = await_machines(&site, "Provisioned", 1).remove(0);
        let files = fleet.await_boot(&site, &next);
        await_machines(&site, "Pending", 3 - number);
        let config = config_of(&files);
        assert_eq!(
            config["token"],
            format!("K10{ca_hash}::{user}:{}", initial[password].as_str().unwrap())
        );
        assert_eq!(
            (&config["server"], config.get("cluster-init"), files.get("server-ca.key")),
            (&json!(server), None, None)
        );
        assert_eq!(config["kubelet-arg+"], json!([format!("provider-id=agent://{}", next.id)]));
        assert_eq!(files["join"].contains("-agent"), user == "node");
        cluster.register(
            &format!("node-{number}"),
            &next.id,
            if user == "node" { json!({}) } else { etcd.clone() },
        );
        joined.push(next);
    }
    await_machines(&site, "Running", 4);
    std::fs::write(site.path("edge.kubeconfig"), site.muster("kubeconfig edge").succeed()).unwrap();
    assert_eq!(
        site.kubectl("get nodes -o name")
            .env("KUBECONFIG", site.path("edge.kubeconfig"))
            .succeed()
            .lines()
            .count(),
        4
    );

    // After a restore too, a spare takes a dead server's name only once that name has left etcd.
    site.muster("backup").arg(site.path("backup")).succeed();
    site.kill_service();
    std::fs::remove_dir_all(site.path("data")).unwrap();
    site.start_service();
    site.muster("restore").arg(site.path("backup")).succeed();
    eventually(|| site.muster("status").attempt());
    site.enter_namespace();
    fleet.installs = watch_installs(&site);
    let spare = fleet.agents.iter().find(|agent| !joined.contains(agent)).unwrap();
    [false, true].into_iter().for_each(|approved| {
        site.patch(&spare.object(), json!({"approved": approved, "nodeName": "node-1"}));
        site.await_waiting(spare, if approved { "AgentNotReady" } else { "is not approved" });
    });
    cluster
        .kubectl(&format!("create secret generic -n kube-system node-1.node-password.{program}"))
        .succeed();
    site.kubectl(&format!(
        "delete machine {}",
        site.status(&joined[1])["binding"]["machine"].as_str().unwrap()
    ))
    .succeed();
    eventually_says(&format!("etcd.{program}.cattle.io/remove: \"true\""), || {
        cluster.kubectl("get node node-1 -o yaml").succeed()
    });
    assert_eq!(site.status(spare).get("binding"), None);
    cluster
        .kubectl(&format!(
            "annotate node node-1 etcd.{program}.cattle.io/removed-node-name=node-1-a1b2"
        ))
        .succeed();
    assert_eq!(config_of(&fleet.await_boot(&site, spare))["node-name"], "node-1");
    assert_eq!(
        cluster.kubectl("get nodes,secrets -n kube-system -o name").succeed(),
        "node/node-0\nnode/node-2\nnode/node-3"
    );

    site.kubectl("delete namespace lab").succeed();
    assert_eq!(
        cluster
            .kubectl("get nodes --field-selector spec.unschedulable=false -o name")
            .succeed()
            .lines()
            .count(),
        3
    );
}

#[test]
fn a_k3s_cluster_forms_from_one_initialiser_and_replaces_a_server() {
    form_a_cluster("k3s");
}

#[test]
fn a_first_server_holds_the_virtual_ip_and_can_be_given_up() {
    let site = Site::start();
    let fleet = Fleet::start(&site, 2);
    site.muster("cluster create edge --distribution k3s --virtual-ip 203.0.113.9 --profile tiny")
        .succeed();
    site.await_condition(
        "nodepool/edge-servers",
        "Ready",
        "no address in the network of the virtual IP",
    );
    assert!(site.muster("cluster retry edge --yes").fail().contains("has no first server yet"));
    let own =
        site.status(&fleet.agents[0])["inventory"]["interfaces"][0]["ipV4Addresses"][0].take();
    let free = format!("{}.250", own.as_str().unwrap().rsplit_once('.').unwrap().0);
    site.patch("hostedcluster/edge", json!({"apiServerAddress": free}));
    let first = await_machines(&site, "Provisioned", 1).remove(0);
    let files = fleet.await_boot(&site, &first);
    assert!(
        files["muster-kube-vip.yaml"]
            .contains(&format!(r#"{{"name":"address","value":"{free}"}}"#))
    );
    let judge = Kubernetes::start(&site.path("judge"));
    let mut apply = judge.kubectl("apply --validate=strict --warnings-as-errors -f -");
    assert_eq!(
        apply.attempt_with(files["muster-kube-vip.yaml"].as_bytes()).unwrap().lines().count(),
        4
    );

    let (_, condition) = files["muster.conf"].split_once("ExecCondition=").unwrap();
    let may_start =
        || site.shell(&condition.replace("/var/lib/rancher/k3s/server/db/etcd/", "")).attempt();
    may_start().unwrap();
    std::fs::write(site.path("tombstone"), "").unwrap();
    may_start().unwrap_err();

    assert!(site.muster("cluster retry edge").fail().contains("give --yes"));
    site.muster("cluster retry edge --yes").succeed();
    site.await_waiting(&first, "the approval is suspended");
    let second = fleet.agents.iter().find(|agent| **agent != first).unwrap();
    let again = fleet.await_boot(&site, second);
    assert!(
        again["50-muster.yaml"].contains("cluster-init")
            && again["server-ca.key"] != files["server-ca.key"]
    );
}

mod full {
    #[test]
    fn so_does_an_rke2_cluster() {
        super::form_a_cluster("rke2");
    }
}

#[test]
fn a_pool_takes_another_namespaces_hosts_only_if_their_infra_env_allows_it() {
    let site = Site::start();
    let (_fleet, image) = (Fleet::start(&site, 1), site.published("tiny.raw"));
    site.kubectl("config set-context --current --namespace=default").succeed();
    site.profile("theirs", &image, json!({}));
    site.muster("cluster create edge --distribution k3s --api-server-address 10.0.2.2 --profile theirs --agent-namespace lab").succeed();
    let lacking =
        site.await_condition("nodepool/edge-servers", "Ready", "spec.allowedPoolNamespaces");
    site.muster("cluster create idle --distribution k3s --api-server-address 10.0.2.2 --profile theirs --agent-namespace empty").succeed();
    let same = site.await_condition("nodepool/idle-servers", "Ready", "spec.allowedPoolNamespaces");
    assert_eq!(lacking, same, "the pool tells whether another namespace has hosts");
    site.kubectl("delete hostedcluster idle").succeed();
    site.patch("-n lab infraenv/lab", json!({"allowedPoolNamespaces": ["default"]}));
    await_machines(&site, "Provisioned", 1);

    site.kubectl("delete hostedcluster edge").succeed();
    site.await_condition("nodepool/edge-servers", "Ready", "the HostedCluster edge does not exist");
    eventually_says("UnbindingPendingUserAction", || site.get("-n lab agents").to_string());
    assert_eq!(site.kubectl("get machines,secrets -o name").succeed(), "");
}

#[test]
fn a_faulty_cluster_or_pool_says_what_to_change() {
    let site = Site::start();
    let kubeconfig = |user: Value| {
        let cluster = json!({"name": "a", "cluster": {"server": format!("https://{HOST}:9")}});
        let context = json!({"name": "a", "context": {"cluster": "a", "user": "a"}});
        json!({"current-context": "a", "clusters": [cluster], "contexts": [context], "users": [{"name": "a", "user": user}]}).to_string()
    };
    std::fs::write(site.path("given"), "").unwrap();
    site.muster("cluster create a --distribution kubeadm --profile none --existing")
        .arg(site.path("given"))
        .succeed();
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [site.path("has-run")]}});
    for (text, cause) in [
        ("token: [hunter2".into(), "cannot be read as one"),
        (kubeconfig(plugin), "runs a login plugin"),
        (kubeconfig(json!({"tokenFile": site.path("key")})), "names files"),
        (
            kubeconfig(json!({"token": "hunter2"})),
            "its API does not answer the service: Connection refused",
        ),
    ] {
        site.kubectl("patch secret a-kubeconfig -p")
            .arg(json!({"stringData": {"kubeconfig": text}}).to_string())
            .succeed();
        assert!(!site.await_condition("hostedcluster/a", "Available", cause).contains("hunter2"));
    }
    assert!(!site.path("has-run").exists());
    for (spec, cause) in [
        (json!({"minMemory": "lots"}), "spec.minMemory"),
        (json!({"nodeLabels": {"a": "b c"}}), "is not a label"),
        (json!({"nodeDrainTimeout": "soon"}), "spec.nodeDrainTimeout"),
        (
            json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 1}}),
            "minReplicas is above maxReplicas",
        ),
        (json!({"role": "master"}), "only pools of the role worker"),
    ] {
        site.patch("nodepool/a", spec);
        site.await_condition("nodepool/a", "Ready", cause);
    }
    assert!(
        site.muster("cluster create a --distribution k3s --profile p --api-server-address a.test")
            .fail()
            .contains("exists; choose another name")
    );
    assert!(
        site.muster("cluster create b --distribution k3s --profile p --api-server-address a/b")
            .fail()
            .contains("must be a name or an address")
    );
    assert_eq!(site.kubectl("get nodepools -o name").succeed(), "nodepool.muster.internal/a");
}
