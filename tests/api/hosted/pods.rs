//! A control plane as pods, with two replicas of the service. The test plays the kubelet for etcd and the API server.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{add_secret, await_secret, link_resident, through_api};
use crate::lab::{
    Daemon, HOST, Run, Site, eventually, eventually_says, isolate_mounts, program, release_folder,
};

fn await_object(site: &Site, object: &str) -> Value {
    eventually(|| site.kubectl(&format!("get {object}")).attempt());
    site.get(object)
}

/// Runs the containers of a workload's one pod in `folder`. The API server listens at its node port.
fn run_pod(site: &Site, object: &str, folder: &Path) -> Vec<Daemon> {
    let workload = await_object(site, object);
    std::fs::create_dir_all(folder.join("config")).unwrap();
    std::fs::create_dir_all(folder.join("etcd")).unwrap();
    for (name, data) in site.get("secret/prod-control-plane-config")["data"].as_object().unwrap() {
        let contents = BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap();
        std::fs::write(folder.join("config").join(name), contents).unwrap();
    }
    let run = |container: &Value| {
        let words =
            [&container["command"], &container["args"]].into_iter().flat_map(Value::as_array);
        let words = words.flatten().skip(1).map(|word| {
            word.as_str()
                .unwrap()
                .replace("$(POD_NAME)", "prod-etcd-0")
                .replace("port=6443", "port=30643")
        });
        let log = folder.join(format!("{}.log", container["name"].as_str().unwrap()));
        Daemon::start(program("muster").args(words).current_dir(folder), &log)
    };
    workload["spec"]["template"]["spec"]["containers"].as_array().unwrap().iter().map(run).collect()
}

fn mark_ready(site: &Site, object: &str) {
    let generation = await_object(site, object)["metadata"]["generation"].take();
    let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1});
    let patch = json!({"status": status});
    site.kubectl(&format!("patch {object} --subresource status --type merge -p {patch}")).succeed();
}

#[test]
fn a_control_planes_pods_take_their_programs_reach_nodes_and_are_restored() {
    let programs = release_folder("1.34");
    isolate_mounts();
    let mut site = Site::bare_cluster();
    std::fs::write(site.path("hosts"), "127.0.0.1 localhost prod-etcd-0.prod-etcd.lab.svc\n")
        .unwrap();
    Command::new("mount").arg("--bind").arg(site.path("hosts")).arg("/etc/hosts").succeed();
    site.install("manifest", 2);
    site.flags.push("--control-plane-image=first".into());
    site.start_service();
    site.enter_namespace();
    site.kubectl("label namespace lab pod-security.kubernetes.io/warn=restricted").succeed();
    site.release("v1", &programs);
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    let refusal = site.muster("cluster create prod --hosted --release v1 --profile tiny").fail();
    assert!(refusal.contains("name a node of that in spec.apiServerAddress"), "{refusal}");
    site.patch("hostedcluster/prod", json!({"apiServerAddress": HOST, "hosted": {"port": 30643}}));

    site.await_condition("hostedcluster/prod", "Available", "0 of 1 pods of etcd are ready");
    assert_eq!(site.kubectl("get deployments -o name").succeed(), "");
    let etcd = run_pod(&site, "statefulset/prod-etcd", &site.path("etcd"));
    mark_ready(&site, "statefulset/prod-etcd");
    let api = run_pod(&site, "deployment/prod-kube-apiserver", &site.path("api"));
    for program in ["apiserver", "controller-manager", "scheduler"] {
        mark_ready(&site, &format!("deployment/prod-kube-{program}"));
    }
    site.await_condition("hostedcluster/prod", "Available", "True");
    add_secret(&site);
    let server =
        site.get("deployment/prod-kube-apiserver")["spec"]["template"]["spec"]["containers"][0]
            .take();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let url =
            format!("https://{HOST}:30643{}", server[probe]["httpGet"]["path"].as_str().unwrap());
        eventually_says("ok", || site.curl(&url).arg("--insecure").attempt().unwrap_or_default());
    }
    let slice = "get endpointslice kubernetes -o jsonpath={..addresses[0]}:{..port}";
    assert_eq!(site.inside("prod", slice).succeed(), format!("{HOST}:30643"));
    let all = site.kubectl("get statefulsets,deployments -o json").succeed();
    let mut as_restricted = site.kubectl("replace --dry-run=server --warnings-as-errors -f -");
    as_restricted.attempt_with(all.as_bytes()).unwrap();

    let _host = link_resident(&site);
    assert_eq!(eventually(|| through_api(&site)).len(), 1_299_999);
    let id = site.get("hostedcluster/prod")["status"]["id"].take();
    let data =
        format!("https://{HOST}:8443/api/muster/v1/control-planes/{}/data", id.as_str().unwrap());
    eventually_says("401", || site.curl(&data).args(["--oauth2-bearer", "other"]).fail());
    // The pods' routes open to no role, not even to the cluster's own admin.
    let admin = site.admin_token();
    assert!(!admin.is_empty());
    for (method, route) in [("GET", "data"), ("GET", "programs/etcd"), ("POST", "egress")] {
        let (url, flags) = (
            data.replace("/data", &format!("/{route}")),
            ["--request", method, "--oauth2-bearer", &admin],
        );
        // The replica that does not lead answers 503.
        eventually_says("401", || site.curl(&url).args(flags).fail());
    }

    // A new image of the service restarts no pod, and the links move to the new leader.
    site.kill_service();
    *site.flags.last_mut().unwrap() = "--control-plane-image=second".into();
    site.start_service();
    assert_eq!(eventually(|| through_api(&site)).len(), 1_299_999);
    site.patch("hostedcluster/prod", json!({"hosted": {"replicas": 3}}));
    eventually_says("its etcd has 1 members", || site.muster("cluster list").succeed());
    site.patch("hostedcluster/prod", json!({"hosted": {"replicas": 1}}));
    eventually_says("0 of 1   Available\n", || site.muster("cluster list").succeed() + "\n");
    assert_eq!(site.kubectl("get statefulsets,deployments -o json").succeed(), all);

    let saved = site.shell("muster backup backup 2>&1").succeed();
    assert!(saved.contains("the data of 1 control plane"), "{saved}");
    assert!(site.shell("muster restore backup").succeed().contains("lab/prod was not used"));
    drop((etcd, api));
    let _etcd = run_pod(&site, "statefulset/prod-etcd", &site.path("new-etcd"));
    site.await_condition("hostedcluster/prod", "Available", "its data is missing from the volumes");
    assert!(
        site.shell("muster restore backup").succeed().contains("lab/prod starts from its snapshot")
    );
    let _api = run_pod(&site, "deployment/prod-kube-apiserver", &site.path("api"));
    await_secret(&site);
    assert!(!site.log().contains("forbidden"), "{}", site.log());
}
