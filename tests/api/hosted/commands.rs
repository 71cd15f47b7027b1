//! Releases and clusters that run no control plane.

use std::process::Command;

use serde_json::json;

use crate::lab::{Run, Site, eventually_says};

/// A folder whose k3s is not a real one.
fn k3s_folder(site: &Site) -> String {
    let make = "mkdir k3s; cd k3s; echo one >k3s; echo >README; mkdir -p bin; echo two >bin/bridge; echo >bin/LICENSE
        tar -czf plugins.tgz bin; sha256sum k3s README plugins.tgz >SHA256SUMS";
    Command::new("sh").args(["-ec", make]).current_dir(site.path("www")).succeed();
    site.url_of("k3s")
}

#[test]
fn a_release_is_checked_and_only_an_administrator_makes_one() {
    let site = Site::start();
    let create = format!(
        "release create k3s-1.34 --from {} --version 1.34.3 --allow-namespace other",
        k3s_folder(&site)
    );
    std::fs::write(
        site.path("team"),
        site.muster("token create team --only-namespace lab").succeed(),
    )
    .unwrap();
    let as_team =
        |arguments: &str| site.muster(arguments).env("KUBECONFIG", site.path("team")).attempt();
    assert!(as_team(&create).unwrap_err().contains("confined to the namespace lab"));

    std::fs::write(site.path("www/k3s/k3s"), "changed\n").unwrap();
    let refusal = site.muster(&create).fail();
    assert!(
        refusal.contains("cannot fetch k3s") && refusal.contains("no use for them: README."),
        "{refusal}"
    );
    std::fs::write(site.path("www/k3s/k3s"), "one\n").unwrap();
    let made = site.muster(&format!("{create} --replace")).succeed();
    assert!(made.ends_with("good for Kubernetes 1.34.3. It has k3s, bridge."), "{made}");
    assert!(as_team("release list").unwrap().contains("k3s-1.34   k3s            1.34.3    Ready"));
    as_team("release delete k3s-1.34").unwrap_err();

    as_team("cluster create edge --distribution k3s --release k3s-1.34 --api-server-address 10.0.2.2 --profile none").unwrap();
    site.await_condition("nodepool/edge-servers", "Ready", "is not offered to the namespace lab");
    let hosted =
        as_team("cluster create prod --hosted --release k3s-1.34 --profile none").unwrap_err();
    assert!(hosted.contains("is not offered to the namespace lab"), "{hosted}");
    site.patch("kubernetesrelease/k3s-1.34", json!({"allowedNamespaces": null}));
    site.await_condition(
        "hostedcluster/prod",
        "Available",
        "is for k3s, and the cluster for kubeadm",
    );
    site.await_condition("nodepool/edge-servers", "Ready", "it lacks 1 of its hosts");

    as_team(
        "pool create gpu --cluster edge --profile none --replicas 2 -l gpu=true --min-memory 64Gi",
    )
    .unwrap();
    let refusal =
        as_team("pool create more --cluster prod --profile none --role master").unwrap_err();
    assert!(refusal.contains("only pools of the role worker"), "{refusal}");
    assert!(
        site.shell("muster pool set gpu --profile typo 2>&1")
            .succeed()
            .contains("There is no profile typo")
    );
    as_team("pool set gpu --profile other --node-label team=a").unwrap();
    let spec = site.get("nodepool/gpu")["spec"].take();
    assert_eq!(
        json!([
            spec["installProfileRef"]["name"],
            spec["nodeLabels"],
            spec["agentLabelSelector"],
            spec["minMemory"],
            spec["replicas"]
        ]),
        json!(["other", {"team": "a"}, {"matchLabels": {"gpu": "true"}}, "64Gi", 2])
    );
    eventually_says("k3s on its servers", || as_team("cluster list").unwrap());
}

#[test]
fn each_distributions_upstream_downloads_make_a_valid_release() {
    let site = Site::start();
    for (flags, url) in [
        ("--version v1.34.3", "/v1.34.3/bin/linux/amd64/kubelet.sha256"),
        ("--version 1.34.3 --distribution k3s --architecture aarch64", "/v1.34.3%2Bk3s1/k3s-arm64"),
        ("--version 1.34.3 --architecture arm64 --architecture amd64", "/linux/arm64/kubelet"),
        ("--version 1.34.3+rke2r2 --distribution rke2", "/v1.34.3%2Brke2r2/rke2.linux-amd64"),
    ] {
        let manifest = site.muster(&format!("release create v1.34 --dry-run {flags}")).succeed();
        assert!(manifest.contains(url), "{manifest}");
        site.kubectl("create --dry-run=server -f -").attempt_with(manifest.as_bytes()).unwrap();
    }
    let folder = k3s_folder(&site);
    let both = format!("release create a --from {folder} --arm64-from {folder}");
    assert!(site.muster(&both).succeed().ends_with("It has k3s, bridge."));
    let built_for = "get kubernetesrelease a -o jsonpath={.status.files[*].architecture}";
    assert_eq!(site.kubectl(built_for).succeed(), "x86_64 x86_64 aarch64 aarch64");
    assert!(site.muster("release create a --version 1.34").fail().contains("such as 1.34.3"));
}

#[test]
fn hypershifts_manifests_are_converted_and_what_is_lost_is_named() {
    let site = Site::start();
    let theirs = "apiVersion: v1\nkind: Namespace\nmetadata: {name: clusters}\n---
apiVersion: v1\nkind: Secret\nmetadata: {name: example-pull-secret, namespace: clusters}\ndata: {a: aHVudGVyMg==}\n---
apiVersion: hypershift.openshift.io/v1beta1\nkind: HostedCluster\nmetadata: {name: example, namespace: clusters}
spec:
  autoscaling: {}
  fips: false
  networking: {clusterNetwork: [{cidr: 10.132.0.0/14}], serviceNetwork: [{cidr: 172.31.0.0/16}], networkType: OVNKubernetes}
  platform: {type: Agent, agent: {agentNamespace: clusters-example}}
  release: {image: 'example.test/ocp:4.20'}
  services: [{service: APIServer, servicePublishingStrategy: {type: NodePort, nodePort: {address: api.example.test}}}]
status: {}\n---
apiVersion: hypershift.openshift.io/v1beta1\nkind: NodePool\nmetadata: {name: example, namespace: clusters}
spec: {clusterName: example, replicas: 2, nodeDrainTimeout: 0s, platform: {type: Agent, agent: {agentLabelSelector: {matchLabels: {a: b}}}}}\n---\n";
    std::fs::write(site.path("theirs.yaml"), theirs.replace('\n', "\r\n")).unwrap();
    site.shell("muster cluster convert theirs.yaml --release v1.34 --profile debian 2>lost | kubectl apply -f -").succeed();
    let lost = "No counterpart: the Secret example-pull-secret.
No counterpart: of the HostedCluster example: networking.networkType, release.image, services.
No counterpart: of the NodePool example: nodeDrainTimeout.\n";
    assert_eq!(std::fs::read_to_string(site.path("lost")).unwrap(), lost);
    let spec = site.get("hostedcluster/example -n clusters")["spec"].take();
    assert_eq!(spec["hosted"], json!({"podCIDR": "10.132.0.0/14", "serviceCIDR": "172.31.0.0/16"}));
    assert_eq!(spec["agentNamespace"], "clusters-example");
    assert_eq!(spec["apiServerAddress"], "api.example.test");
    site.kubectl("get secret allow-pools-from-clusters -n clusters-example").succeed();
    for (right, wrong, cause) in [
        ("replicas: 2", "replicas: '2'", "cannot convert the NodePool example: invalid type"),
        ("{name: example, namespace", "{namespace", "a HostedCluster has no usable metadata.name"),
    ] {
        std::fs::write(site.path("theirs.yaml"), theirs.replace(right, wrong)).unwrap();
        let refusal =
            site.shell("muster cluster convert theirs.yaml --release a --profile a").fail();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(
        site.get("nodepool/example -n clusters")["spec"]["agentLabelSelector"],
        json!({"matchLabels": {"a": "b"}})
    );
    site.await_condition(
        "hostedcluster/example -n clusters",
        "Available",
        "the KubernetesRelease v1.34 does not exist",
    );
}
