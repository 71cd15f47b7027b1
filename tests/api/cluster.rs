//! Installing on a real Kubernetes cluster.

use serde_json::{Value, json};

use super::{approval, populate};
use crate::lab::{Run, SERVICE, Site, eventually, eventually_says};

/// A definition as another operator would install it.
fn foreign(kind: &str, plural: &str, group: &str, version: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

#[test]
fn the_manifest_installs_everything_and_status_follows_each_step() {
    let mut site = Site::bare_cluster();
    assert!(
        site.muster("status")
            .fail()
            .contains("error: kinds: the CRD agents.agent-install.openshift.io does not exist")
    );
    let definitions = site.muster("manifest --crds-only").succeed();
    let applied = site.kubectl("apply -o name -f -").attempt_with(definitions.as_bytes()).unwrap();
    assert!(applied.lines().all(|line| line.starts_with("customresourcedefinition")), "{applied}");
    assert!(
        site.muster("status")
            .fail()
            .contains("error: service: no replica leads; there is no Deployment")
    );

    site.install(
        "manifest --advertise https://192.0.2.1:30443 --media-advertise http://192.0.2.1:30080",
        1,
    );
    site.cluster().start_controllers();
    // The namespace admits only pods that meet the restricted standard.
    eventually(|| {
        let pods = site.kubectl("-n muster-system get pods -o name").succeed();
        (pods.lines().count() == 2)
            .then_some(())
            .ok_or_else(|| site.kubectl("-n muster-system get events").succeed())
    });
    assert_eq!(
        site.kubectl("-n muster-system get service muster -o jsonpath={..nodePort}").succeed(),
        "30443 30080"
    );
    assert!(site.muster("status").fail().contains("describe deployment,pods"));
    site.start_service();
    assert!(site.muster("status").succeed().ends_with("which answers\nconnected"));

    site.enter_namespace();
    let _hosts = populate(&site, "--hosts 1");
    let agent = site.await_agent();
    site.patch(&agent.object(), approval());
    site.await_stage(&agent, "Done");
    assert!(site.muster("token create a").fail().contains("own users and RBAC decide"));

    site.kubectl("create serviceaccount scraper").succeed();
    let token = site.kubectl("create token scraper").succeed();
    let metrics = |token: &str| {
        site.curl(&format!("{SERVICE}/metrics")).args(["--oauth2-bearer", token]).attempt()
    };
    assert!(metrics("guess").unwrap_err().contains("401"));
    assert!(
        metrics(&token)
            .unwrap_err()
            .contains("RBAC does not let system:serviceaccount:lab:scraper get /metrics")
    );
    site.kubectl("create clusterrole metrics --verb get --non-resource-url /metrics").succeed();
    site.kubectl(
        "create clusterrolebinding metrics --clusterrole metrics --serviceaccount lab:scraper",
    )
    .succeed();
    assert!(eventually(|| metrics(&token)).contains("muster_hosts{state=\"installed\"} 1"));
    assert!(!site.log().contains("forbidden"), "{}", site.log());
}

#[test]
fn a_confined_service_has_no_right_and_no_effect_elsewhere() {
    let mut site = Site::bare_cluster();
    site.kubectl("apply -f -").attempt_with(site.muster("manifest").succeed().as_bytes()).unwrap();
    for name in ["lab", "second"] {
        site.kubectl(&format!("create namespace {name}")).succeed();
    }
    site.install("manifest --only-namespace lab,second", 1);
    let arguments =
        site.kubectl("-n muster-system get deployment muster -o jsonpath={..args[*]}").succeed();
    site.flags.extend(
        arguments.split(' ').filter(|flag| flag.starts_with("--only-namespace")).map(String::from),
    );
    site.start_service();
    for namespace in ["default", "second"] {
        site.kubectl(&format!("config set-context --current --namespace={namespace}")).succeed();
        site.infra_env("lab", json!({}));
    }
    site.iso_url("lab");
    site.enter_namespace();
    let _hosts = populate(&site, "--hosts 1");
    let agent = site.await_agent();
    site.patch(&agent.object(), approval());
    site.await_stage(&agent, "Done");

    assert_eq!(site.get("-n default infraenv/lab").get("status"), None);
    for wish in [
        "get secrets -n default",
        "list secrets -n muster-system",
        "list agents -A",
        "patch infraenvs -n lab",
        "update crds",
    ] {
        site.kubectl(&format!("auth can-i {wish} --as system:serviceaccount:muster-system:muster"))
            .fail();
    }
    assert!(!site.log().contains("forbidden"), "{}", site.log());
}

#[test]
fn another_operators_kinds_are_neither_replaced_nor_acted_on() {
    let mut site = Site::bare_cluster();
    site.apply(&foreign("BareMetalHost", "baremetalhosts", "metal3.io", "v1alpha1"));
    for command in ["manifest", "manifest --crds-only"] {
        let output = site.muster(command).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(
            String::from_utf8_lossy(&output.stderr)
                .contains("another operator's baremetalhosts.metal3.io")
        );
    }
    site.install("manifest --skip-foreign", 1);
    // Even with every right, it must leave them alone.
    site.kubectl("create clusterrolebinding all --clusterrole cluster-admin --serviceaccount muster-system:muster").succeed();
    site.enter_namespace();
    site.apply(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "theirs"}, "spec": {"online": true}}));
    site.start_service();
    let remark = "the CRD baremetalhosts.metal3.io belongs to another operator";
    assert!(site.log().contains(remark) && site.muster("status").succeed().contains(remark));
    let _hosts = populate(&site, "--hosts 1");
    site.await_agent();
    assert_eq!(site.get("baremetalhost/theirs").get("status"), None);

    // Server-side, so that Muster's labels and annotations would stay.
    let assisted = foreign("Agent", "agents", "agent-install.openshift.io", "v1beta1").to_string();
    site.kubectl("apply --server-side --force-conflicts -f -")
        .attempt_with(assisted.as_bytes())
        .unwrap();
    assert!(!site.take_replica(0).await_end());
    eventually_says("the CRD agents.agent-install.openshift.io has changed hands", || site.log());
    assert!(site.serve(0).fail().contains("belongs to another operator"));
    assert!(site.muster("manifest --skip-foreign").fail().contains("use another cluster"));
}

#[test]
fn an_agent_service_config_is_accepted_and_its_fields_are_named() {
    let site = Site::start();
    let volume =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let spec = json!({"databaseStorage": volume, "filesystemStorage": volume, "osImages": [{"openshiftVersion": "4.10", "url": "https://example.com/a.iso"}]});
    site.apply(&json!({"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "AgentServiceConfig", "metadata": {"name": "agent"}, "spec": spec}));
    site.await_condition(
        "agentserviceconfig/agent",
        "FieldsIgnored",
        "spec.databaseStorage, spec.filesystemStorage, spec.osImages",
    );
    site.kubectl("wait agentserviceconfig/agent --for condition=DeploymentsHealthy").succeed();
}
