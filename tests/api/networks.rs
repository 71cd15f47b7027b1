//! NMStateConfigs on their way into an ISO.

use serde_json::{Value, json};

use super::{approval, populated};
use crate::lab::{Run, Site, eventually_says};

fn apply(site: &Site, name: &str, label: &str, port: Value) {
    site.apply(&json!({
        "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "NMStateConfig",
        "metadata": {"name": name, "labels": {"site": label}},
        "spec": {"interfaces": [{"name": "eth0", "macAddress": "02:00:00:00:00:00"}], "config": {"interfaces": [port]}},
    }));
}

#[test]
fn a_static_network_is_never_replaced_by_dhcp_in_silence() {
    let (_hosts, site) = populated(&[], 1);
    let (agent, plain_iso) =
        (site.await_agent(), site.get("infraenv/lab")["status"]["isoETag"].take());
    site.patch(
        "infraenv/lab",
        json!({"nmStateConfigLabelSelector": {"matchLabels": {"site": "lab"}}}),
    );
    let ipv4 = json!({"enabled": true, "address": [{"ip": "192.0.2.5", "prefix-length": 24}]});
    apply(&site, "elsewhere", "other", json!({"name": "eth0", "ipv4": ipv4}));

    apply(&site, "mine", "lab", json!({"name": "br0", "type": "ovs-bridge"}));
    site.await_condition(
        "infraenv/lab",
        "NetworksRefused",
        r#"in the NMStateConfig mine, config.interfaces[0].type is "ovs-bridge""#,
    );

    assert!(site.condition("infraenv/lab", "ImageCreated").starts_with("True"));
    let preview = || site.muster("host approve sim-0 --disk /dev/sda --dry-run").succeed();
    eventually_says("its network holds the install", preview);
    std::fs::write(
        site.path("rack.csv"),
        "hostname,mac,ip\nother,52:54:00:00:04:01,192.0.2.9/24\n",
    )
    .unwrap();
    site.muster("import --infraenv lab --diff").arg(site.path("rack.csv")).succeed();
    site.patch(&agent.object(), approval());
    site.await_waiting(&agent, "its network holds the install: in the NMStateConfig mine");
    apply(&site, "mine", "lab", json!({"name": "eth0", "ipv4": ipv4, "802.1x": {"identity": "a"}}));
    site.await_waiting(&agent, "cannot carry out config.interfaces[0].802.1x");
    let cloned = json!({"name": "eth0", "ipv4": ipv4, "mac-address": "02:00:00:00:00:09"});
    apply(&site, "mine", "lab", cloned);
    site.await_waiting(&agent, "cannot carry out config.interfaces[0].mac-address");

    apply(&site, "mine", "lab", json!({"name": "eth0", "ipv4": ipv4, "ethtool": {}}));
    site.await_condition(
        "infraenv/lab",
        "NetworkSettingsIgnored",
        "config.interfaces[0].ethtool of mine",
    );
    assert_ne!(site.get("infraenv/lab")["status"]["isoETag"], plain_iso);
    assert_eq!(site.config("lab")["static_networks"].as_array().unwrap().len(), 1);

    site.await_waiting(&agent, "booted an ISO without the present NMStateConfig mine");

    apply(&site, "elsewhere", "lab", json!({"name": "eth0", "ipv4": ipv4}));
    site.await_condition(
        "infraenv/lab",
        "NetworksRefused",
        "listed in the NMStateConfig elsewhere and again in mine",
    );
    assert_eq!(site.status(&agent).get("install"), None);

    site.kubectl("delete nmstateconfigs --all").succeed();
    site.await_stage(&agent, "Done");
    eventually_says(plain_iso.as_str().unwrap().trim_matches('"'), || {
        site.get("infraenv/lab").to_string()
    });
}

#[test]
fn an_infra_env_follows_the_networks_that_enter_and_leave_it_and_its_secret() {
    let site = Site::start();
    for name in ["a", "b"] {
        site.infra_env(name, json!({"nmStateConfigLabelSelector": {"matchLabels": {"env": name}}}));
    }
    site.apply(&json!({
        "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "NMStateConfig",
        "metadata": {"name": "moved", "labels": {"env": "a"}},
        "spec": {
            "interfaces": [{"name": "eth0", "macAddress": "02:00:00:00:00:01"}],
            "config": {"interfaces": [{"name": "eth0", "type": "ethernet", "ipv4": {"enabled": true, "dhcp": true}}]},
        },
    }));
    let await_carriers = |wanted: [bool; 2]| {
        crate::lab::eventually(|| {
            let found = ["a", "b"].map(|name| site.config(name)["static_networks"].is_array());
            (found == wanted).then_some(()).ok_or(format!("{found:?}"))
        })
    };
    await_carriers([true, false]);
    site.kubectl("label nmstateconfig moved env=b --overwrite").succeed();
    await_carriers([false, true]);
    site.kubectl("delete nmstateconfig moved").succeed();
    await_carriers([false, false]);
    site.kubectl("delete secret a-muster-enrolment").succeed();
    crate::lab::eventually(|| site.kubectl("get secret a-muster-enrolment").attempt());
}
