//! The manual, held against the programs.

mod pages;
mod reference;
mod text;
mod week;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::{Kubernetes, Run, Site};

/// Runs `work` while every host that boots into a pool registers a Ready Node, as its kubelet would.
fn with_kubelets<T: Send>(site: &Site, cluster: &Kubernetes, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let (work, mut registered) = (scope.spawn(work), BTreeSet::new());
        let nodes = cluster.kubectl("get nodes -o jsonpath={.items[*].spec.providerID}").succeed();
        while !work.is_finished() {
            let agents: Value =
                serde_json::from_str(&site.shell("kubectl get agents -o json").succeed()).unwrap();
            for agent in agents["items"].as_array().unwrap() {
                let (id, install) =
                    (agent["metadata"]["name"].as_str().unwrap(), &agent["status"]["install"]);
                let is_due = install["hasBooted"] == true && install["stage"] != "Done";
                if is_due && !nodes.contains(id) && registered.insert(id.to_owned()) {
                    let etcd = (install["role"] == "master")
                        .then_some(("node-role.kubernetes.io/etcd", "true"));
                    let labels = json!(std::collections::BTreeMap::from_iter(etcd));
                    cluster.register(install["hostname"].as_str().unwrap(), id, labels);
                }
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        work.join().unwrap()
    })
}

/// kube-apiserver in the place of the first server of the k3s cluster `edge`, with that cluster's CAs.
fn first_server(site: &Site) -> Kubernetes {
    let script = r#"mkdir -p edge
        for file in server-ca.crt server-ca.key client-ca.crt; do
            kubectl get secret edge-muster-join -o go-template="{{index .data \"$file\" | base64decode}}" >edge/$file
        done
        kubectl get machines | grep Provisioned"#;
    crate::lab::eventually(|| site.shell(script).attempt());
    Kubernetes::start_under_authorities(&site.path("edge"))
}

/// Runs `work`, which forms the cluster `edge` and waits for it.
fn forming_edge<T: Send>(site: &Site, work: impl FnOnce() -> T + Send) -> (Kubernetes, T) {
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        let cluster = first_server(site);
        let outcome = with_kubelets(site, &cluster, || work.join().unwrap());
        (cluster, outcome)
    })
}
