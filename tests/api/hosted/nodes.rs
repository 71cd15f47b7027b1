//! An imaginary host of a hosted cluster. The test plays its kubelet, and runs its real scripts and its real resident.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::hosting;
use crate::api::pools::watch_installs;
use crate::lab::{
    Agent, Daemon, HOST, Page, Run, Site, eventually, eventually_says, program, release_folder,
    workspace,
};

/// What the install leaves in /etc/muster, without the parts that would change this machine.
fn play_install(site: &Site, agent: &Agent, install: &Value, folder: &Path) {
    let write = |name: &str, text: &str| {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), text).unwrap();
    };
    for file in install["joinFiles"].as_array().unwrap() {
        if let Some(name @ ("join/run" | "join/before")) =
            file["path"].as_str().unwrap().strip_prefix("/etc/muster/")
        {
            write(name, file["contents"].as_str().unwrap());
        }
    }
    let source = |path: &str| std::fs::read_to_string(workspace().join(path)).unwrap();
    write("join/install", &source("lifecycle/src/pools/join/install"));
    for name in ["call", "call.py"] {
        write(&format!("service/{name}"), &source(&format!("agent/src/session/callback/{name}")));
    }
    write("service/ca.crt", &std::fs::read_to_string(site.path("data/ca.crt")).unwrap());
    write("service/name", "service.muster.internal");
    write(
        "service/address",
        site.config("lab")["url"].as_str().unwrap().trim_start_matches("https://"),
    );
    write("service/path", &format!("/api/muster/v1/namespaces/lab/agents/{}/booted", agent.id));
    write(
        "service/authorization",
        &format!("Authorization: Bearer {}\n", install["callbackToken"].as_str().unwrap()),
    );
}

/// Gives `prod` an imaginary host, and runs the resident with what that host's install would have left.
pub fn link_resident(site: &Site) -> [Daemon; 2] {
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    site.iso_url("lab");
    site.patch("nodepool/prod", json!({"replicas": 1}));
    let (installs, hosts) =
        (watch_installs(site), site.simulate("hosts", &site.config("lab"), "--hosts 1"));
    let (agent, host) = (site.await_agent(), site.path("host"));
    site.await_status(&agent, |status| status["install"]["hasBooted"] == true);
    let log = eventually_says(&agent.id, || installs.log());
    play_install(site, &agent, &serde_json::from_str(log.lines().next().unwrap()).unwrap(), &host);
    let mut resident = program("muster-resident");
    [hosts, Daemon::start(resident.arg(host.join("service")), &site.path("resident.log"))]
}

/// Fetches a page of 1.3 MB from a pod of `prod`, for which the lab's web server stands.
pub fn through_api(site: &Site) -> Result<String, String> {
    std::fs::write(site.path("www/page"), "from the pod ".repeat(100_000)).unwrap();
    // They may exist.
    let _ = site.inside("prod", "create serviceaccount default").attempt();
    let _ = site.inside("prod", "run web --image none").attempt();
    let place = json!({"status": {"podIP": HOST, "podIPs": [{"ip": HOST}]}});
    site.inside("prod", &format!("patch pod web --subresource status -p {place}")).attempt()?;
    site.inside("prod", "get --raw /api/v1/namespaces/default/pods/web:8000/proxy/page").attempt()
}

/// Whether the service approves a serving certificate for `names`, which the kubelet of `node` asks for.
fn is_approved(site: &Site, number: usize, node: &str, names: &str) -> bool {
    let subject = format!("/O=system:nodes/CN=system:node:{node}");
    let arguments =
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout /dev/null -subj";
    let request = Command::new("openssl")
        .args(arguments.split(' '))
        .args([&subject, "-addext", &format!("subjectAltName={names}")])
        .succeed();
    let name = format!("request-{number}");
    let object = json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name},
        "spec": {"request": BASE64_STANDARD.encode(request), "signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"]},
    });
    let mut create = site.inside("prod", &format!("create -f - --as system:node:{node} --as-group system:nodes --as-group system:authenticated"));
    create.attempt_with(object.to_string().as_bytes()).unwrap();
    let verdict = eventually(|| {
        let signed = site
            .inside("prod", &format!("get csr {name} -o jsonpath={{.status.certificate}}"))
            .succeed();
        let listed = site.muster("cluster list").succeed();
        if signed.is_empty() && !listed.contains(&format!("{name} is left pending")) {
            Err(listed)
        } else {
            Ok(!signed.is_empty())
        }
    });
    site.inside("prod", &format!("delete csr {name}")).succeed();
    verdict
}

#[test]
fn a_bound_host_takes_programs_reports_a_failed_join_and_carries_the_api_servers_connections() {
    let site = hosting("1.34", "--skip-add-on kube-proxy --skip-add-on coredns");
    assert_eq!(site.inside("prod", "get daemonsets,deployments -A -o name").succeed(), "");
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let failing = "(echo cannot fetch https://me:hunter2@example.test with abcdef.0123456789abcdef; exit 22) | cat";
    site.patch("nodepool/prod", json!({"replicas": 1, "preJoinCommands": [failing]}));
    let (installs, _hosts) =
        (watch_installs(&site), site.simulate("hosts", &site.config("lab"), "--hosts 1"));
    let agent = site.await_agent();
    let status = site.await_status(&agent, |status| status["install"]["hasBooted"] == true);
    let install = eventually_says(&agent.id, || installs.log());
    let (install, host): (Value, _) =
        (serde_json::from_str(install.lines().next().unwrap()).unwrap(), site.path("host"));
    play_install(&site, &agent, &install, &host);

    let files = site.get("kubernetesrelease/v1")["status"]["files"].take();
    let kubeadm = files.as_array().unwrap().iter().find(|file| file["name"] == "kubeadm").unwrap()
        ["sha256"]
        .as_str()
        .unwrap();
    assert!(install.to_string().contains(&format!("{kubeadm} /opt/bin/kubeadm\\n")));
    let downloads = format!("{kubeadm} {}/bin/kubeadm\n", host.display());
    std::fs::write(host.join("join/downloads"), downloads).unwrap();
    Command::new("sh").arg(host.join("join/run")).fail();
    assert!(Command::new(host.join("bin/kubeadm")).arg("version").succeed().contains("v1.34."));
    assert!(host.join("join/install.done").exists() && !host.join("join/before.done").exists());
    let cause = "cannot fetch [hidden] with [hidden] / (before ended with status 22)";
    site.await_condition("nodepool/prod", "Ready", cause);
    assert!(site.status(&agent)["debugInfo"]["stateInfo"].as_str().unwrap().ends_with(cause));
    assert!(
        site.get("machines")["items"][0]["status"]["message"].as_str().unwrap().ends_with(cause)
    );
    assert!(site.muster("host log sim-0").succeed().contains("cannot fetch [hidden]"));
    let path = format!("/api/muster/v1/namespaces/lab/agents/{}/programs/{kubeadm}", agent.id);
    let by_python = format!("python3 call.py GET {path} /dev/null | sha256sum");
    assert!(
        Command::new("sh")
            .args(["-c", &by_python])
            .current_dir(host.join("service"))
            .succeed()
            .starts_with(kubeadm)
    );
    assert!(site.curl(&format!("https://{HOST}:8443{path}")).fail().contains("401"));

    let address = status["inventory"]["interfaces"][0]["ipV4Addresses"][0]
        .as_str()
        .unwrap()
        .split('/')
        .next()
        .unwrap();
    assert!(is_approved(&site, 1, "sim-0", &format!("DNS:sim-0,IP:{address}")));
    assert!(!is_approved(&site, 2, "sim-0", &format!("DNS:sim-0,IP:{HOST}")));
    assert!(!is_approved(&site, 3, "sim-0", "DNS:kubernetes.default.svc"));
    assert!(!is_approved(&site, 4, "stranger", "DNS:stranger"));

    let through_api = || through_api(&site);
    assert!(through_api().unwrap_err().contains("no node of this cluster has its resident linked"));
    let hook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "own"},
        "webhooks": [{
            "name": "own.example.test", "clientConfig": {"url": "https://127.0.0.1:8443/"}, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates", "secrets"]}],
        }],
    });
    site.inside("prod", "create -f -").attempt_with(hook.to_string().as_bytes()).unwrap();
    let admit = || {
        site.inside("prod", "create secret generic a --dry-run=server")
            .attempt()
            .err()
            .unwrap_or_default()
    };
    eventually_says("no node of this cluster has its resident linked", admit);
    site.inside("prod", "delete validatingwebhookconfiguration own").succeed();

    let resident = Daemon::start(
        program("muster-resident").arg(host.join("service")),
        &site.path("resident.log"),
    );
    assert_eq!(eventually(through_api).len(), 1_299_999);

    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "sim-0"}, "spec": {"providerID": format!("agent://{}", agent.id)},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    site.inside("prod", "create -f -").attempt_with(node.to_string().as_bytes()).unwrap();
    assert!(site.await_stage(&agent, "Done")["install"].get("joinFailure").is_none());
    let shown = eventually_says("Running", || site.muster("cluster describe prod").succeed());
    assert!(shown.contains("sim-0") && !shown.contains(&agent.id), "{shown}");

    assert!(site.muster("pool delete prod --yes").succeed().contains("It has 1 host: sim-0."));
    eventually_says("403 Forbidden", || resident.log());
    through_api().unwrap_err();
}

#[test]
fn the_manuals_steps_give_ready_nodes_of_imaginary_hosts_and_take_one_away() {
    let programs = release_folder("1.34");
    let site = Site::start();
    std::os::unix::fs::symlink(programs, site.path("www/programs")).unwrap();
    site.profile("debian", &site.tiny_image("tiny.raw"), json!({}));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 3 --join");
    let mut page = Page::open(&site, "docs/clusters.md");
    let shown = page
        .let_stand("--version 1.34.3", &format!("--from {}", site.url_of("programs")))
        .run("cluster create");
    assert!(shown.ends_with("prod is ready."), "{shown}");
    // The slow tier upgrades a control plane.
    page.take("cluster upgrade");
    let nodes = || site.inside("prod", "get nodes --no-headers").succeed();
    assert_eq!(nodes().matches(" Ready ").count(), 2, "{}", nodes());

    eventually_says("sim-", || {
        site.inside("prod", "get pods -n kube-system -l k8s-app=kube-dns -o wide").succeed()
    });
    site.muster("pool scale prod 0").succeed();
    site.await_condition("nodepool/prod", "Ready", "True");
    assert_eq!(nodes(), "");
}

#[test]
fn the_guides_two_namespaces_need_no_patch() {
    let programs = release_folder("1.34");
    let site = Site::start();
    site.release("v1", &programs);
    site.kubectl("config set-context --current --namespace=default").succeed();
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    let create = "cluster create prod --hosted --release v1 --profile tiny --agent-namespace lab --workers 2";
    assert!(
        site.muster(create).succeed().contains("the pools of default may take its approved hosts")
    );
    site.enter_namespace();
    let approval = json!({"autoApprove": true});
    site.infra_env("lab", json!({"agentApproval": approval, "allowedPoolNamespaces": ["other"]}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2 --join");
    site.await_agents(2);
    site.muster("pool scale prod 1 -n default").succeed();
    site.await_condition(
        "nodepool/prod -n default",
        "Ready",
        "it lacks 1 of its hosts. No other host is free",
    );
    site.patch("infraenv/lab", json!({"allowedPoolNamespaces": null}));
    site.await_condition("nodepool/prod -n default", "Ready", "True");
}
