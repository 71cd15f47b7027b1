//! Records a release's fixtures from its programs. Only `scripts/pin-release` runs this.

use std::io::Write;
use std::process::Command;

use muster_redfish::mock::{PASSWORD, USERNAME};
use serde_json::{Value, json};

use super::{Bmc, STATE, copy, file, formats, items, objects, surface, text, upgrade_in_place};
use crate::lab::{Agent, Daemon, HOST, Kubernetes, Run, Site, eventually, workspace};

#[test]
#[ignore = "scripts/pin-release runs it"]
fn record() {
    let archive = std::env::var("MUSTER_PIN_TO").unwrap();
    let site = Site::start();
    ["released", "disks"].iter().for_each(|it| std::fs::create_dir(site.path(it)).unwrap());
    let site = record_site(site);
    formats::record(&site);

    // In a lab like the tests', so that the surface is measured in the same way then and now.
    let mut reopened = Site::empty(&[]);
    copy(&site.path("released"), &reopened.path("released"));
    upgrade_in_place(&mut reopened);
    surface::record(&reopened);
    Command::new("tar")
        .args(["--create", "--sparse", "--sort=name", "--use-compress-program=zstd -19", "--file"])
        .args([&archive, "released"])
        .current_dir(reopened.path(""))
        .succeed();
}

/// Leaves a host in every state and saves the site. It then lets the site go on, to record what the agents say next.
fn record_site(mut site: Site) -> Site {
    let (_relay, bmc) = (start_relay(&site), Bmc::start(&site, false));
    let cluster = furnish(&site);
    let mut running = vec![pair(&site, &bmc)];
    running.extend(pool_hosts(&site, &cluster));
    running.extend(hosts_at_rest(&site));

    let writing = Host::boot(&site, "mid-install", 9, 20);
    let erasing = Host::boot(&site, "erasing", 10, 20);
    writing.order(&site, "approve --disk /dev/sda --yes");
    erasing.order(&site, "retire --all-disks --yes");
    site.await_status(&writing.agent, |it| it["install"]["percent"].as_u64() > Some(5));
    writing.process.signal("STOP");
    site.await_status(&erasing.agent, |it| it["erasure"]["disks"][0]["percent"].as_u64() > Some(5));
    erasing.process.signal("STOP");
    drop(running);
    save(&mut site);

    site.start_service();
    [&writing, &erasing].iter().for_each(|host| host.process.signal("CONT"));
    site.await_stage(&writing.agent, "Done");
    site.await_condition(&erasing.agent.object(), "DisksErased", "True");
    drop((writing, erasing));
    keep_exchanges(&site, "resumed.jsonl");

    fill_disk(&site, 32);
    install(&site, "new", 30);
    fail(&site, "new-failed", 31);
    erase(&site, Host::boot(&site, "new-erased", 32, 0));
    keep_exchanges(&site, "newcomers.jsonl");
    site
}

fn openssl(site: &Site, rest: &str) {
    let arguments =
        format!("req -x509 -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {rest}");
    Command::new("openssl").args(arguments.split_whitespace()).current_dir(site.path("")).succeed();
}

fn start_relay(site: &Site) -> Daemon {
    openssl(site, "-subj /CN=relay -keyout relay-ca.key -out relay-ca.crt");
    openssl(
        site,
        "-subj /CN=leaf -keyout relay.key -out relay.crt -CA relay-ca.crt -CAkey relay-ca.key \
         -addext subjectAltName=DNS:service.muster.internal -addext basicConstraints=CA:FALSE",
    );
    let mut python = Command::new("python3");
    python.arg(workspace().join("tests/api/released/relay.py")).current_dir(site.path(""));
    Daemon::start(&mut python, &site.path("relay.log"))
}

/// Makes an object of every kind that needs no host, and gives the cluster that the pool's hosts join.
fn furnish(site: &Site) -> Kubernetes {
    site.kubectl("create secret generic mine").arg("--from-literal=userData=#!/bin/sh").succeed();
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({"userDataRef": {"name": "mine"}}));
    site.await_condition("installprofile/tiny", "Ready", "True");
    site.apply(&json!({
        "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "NMStateConfig",
        "metadata": {"name": "static", "labels": {"network": "lab"}},
        "spec": {
            "interfaces": [{"name": "eth0", "macAddress": "02:00:00:00:02:00"}],
            "config": {"interfaces": [{"name": "eth0", "type": "ethernet", "state": "up", "ipv4": {"enabled": true, "address": [{"ip": "192.0.2.2", "prefix-length": 24}]}}]},
        },
    }));
    site.apply(&json!({
        "apiVersion": "agent-install.openshift.io/v1beta1", "kind": "AgentClassification", "metadata": {"name": "large"},
        "spec": {"labelKey": "size", "labelValue": "large", "query": ".cpu.count >= 32"},
    }));
    let lab = json!({
        "installProfileRef": {"name": "tiny"}, "additionalNTPSources": [HOST], "agentLabels": {"rack": "r40"},
        "nmStateConfigLabelSelector": {"matchLabels": {"network": "lab"}},
    });
    site.infra_env("lab", lab);
    site.infra_env("spares", json!({"agentApproval": {"autoApprove": true}}));
    site.muster("infraenv token create lab second --expires 2999-01-01T00:00:00Z").succeed();
    site.muster("token create viewer --read-only").succeed();
    for name in ["lab", "spares"] {
        std::fs::write(file(site, &format!("{name}.json")), site.config(name).to_string()).unwrap();
    }

    // The API server would date its own certificate by the true clock, which is ahead of the service's.
    std::fs::create_dir_all(site.path("cluster/certificates")).unwrap();
    let name = "cluster/certificates/apiserver";
    openssl(
        site,
        &format!(
            "-subj /CN=api -keyout {name}.key -out api.crt -CA relay-ca.crt -CAkey relay-ca.key \
             -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE"
        ),
    );
    let chain = ["api.crt", "relay-ca.crt"].map(|it| std::fs::read(site.path(it)).unwrap());
    std::fs::write(site.path(&format!("{name}.crt")), chain.concat()).unwrap();
    let cluster = Kubernetes::start(&site.path("cluster"));
    site.join(&cluster, "tiny");
    cluster
}

/// An imaginary host that speaks through the relay. Those from 20 to 29 boot the ISO `spares`.
struct Host {
    agent: Agent,
    process: Daemon,
}

impl Host {
    fn boot(site: &Site, state: &str, number: u32, write_seconds: u32) -> Self {
        let mut config = site.config(if (20..30).contains(&number) { "spares" } else { "lab" });
        config["url"] = "https://127.0.0.1:9443".into();
        config["ca"] = std::fs::read_to_string(site.path("relay-ca.crt")).unwrap().into();
        let disks = site.path("disks");
        let arguments = format!(
            "--hosts 1 --first {number} --write-seconds {write_seconds} --disks {}",
            disks.display()
        );
        let process = site.simulate(state, &config, &arguments);
        let agent = eventually(|| {
            let (all, name) = (site.get("agents"), format!("sim-{number}"));
            let found = items(&all["items"])
                .iter()
                .find(|it| it["status"]["inventory"]["hostname"] == name);
            Ok(Agent { id: text(&found.ok_or("it has not reported")?["metadata"]["name"]).into() })
        });
        site.kubectl(&format!("label {} {STATE}={state}", agent.object())).succeed();
        Self { agent, process }
    }

    /// Runs `muster host`, and notes that among the exchanges.
    fn order(&self, site: &Site, arguments: &str) {
        let command = format!("host {arguments} {}", self.agent.id);
        let mut log =
            std::fs::File::options().append(true).open(file(site, "exchanges.jsonl")).unwrap();
        log.write_all(format!("{}\n", json!({"muster": command})).as_bytes()).unwrap();
        site.muster(&command).succeed();
    }
}

fn fill_disk(site: &Site, number: u32) {
    let contents = json!({"blank": false, "fingerprint": "v1-data", "signatures": [{"type": "xfs", "label": "data"}]});
    std::fs::write(site.path(&format!("disks/{number}.json")), contents.to_string()).unwrap();
}

fn install(site: &Site, state: &str, number: u32) -> Host {
    let host = Host::boot(site, state, number, 0);
    host.order(site, "approve --disk /dev/sda --yes");
    site.await_stage(&host.agent, "Done");
    host
}

fn fail(site: &Site, state: &str, number: u32) -> Host {
    let (host, obstacle) =
        (Host::boot(site, state, number, 0), site.path(&format!("disks/{number}.json")));
    std::fs::create_dir(&obstacle).unwrap();
    host.order(site, "approve --disk /dev/sda --yes");
    site.await_stage(&host.agent, "Failed");
    std::fs::remove_dir(obstacle).unwrap();
    host
}

fn erase(site: &Site, host: Host) -> Host {
    host.order(site, "retire --all-disks --yes");
    site.await_condition(&host.agent.object(), "DisksErased", "True");
    host
}

fn pair(site: &Site, bmc: &Bmc) -> Host {
    let login = json!({"username": USERNAME, "password": PASSWORD});
    site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc"}, "stringData": login}));
    let apply = |name: &str, spec: Value| {
        let metadata = json!({
            "name": name, "labels": {"infraenvs.agent-install.openshift.io": "lab"},
            "annotations": {"bmac.agent-install.openshift.io/role": "worker", "bmac.agent-install.openshift.io/hostname": name},
        });
        site.apply(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": metadata, "spec": spec}));
    };
    let access = json!({"address": bmc.address, "credentialsName": "bmc"});
    apply("paired", json!({"online": true, "bootMACAddress": "02:00:00:00:00:00", "bmc": access}));
    apply("expected", json!({"online": true, "bootMACAddress": "02:00:00:00:63:00"}));
    eventually(|| bmc.mock.truth().running.then_some(()).ok_or("the machine is off".into()));
    let host = Host::boot(site, "paired", 0, 0);
    site.await_stage(&host.agent, "Done");
    site.await_condition("bmh/paired", "Provisioned", "True");
    host
}

fn hosts_at_rest(site: &Site) -> Vec<Host> {
    let [_, reinstalled, recalled, _] =
        [("installed", 4), ("reinstall-pending", 5), ("recalled", 6), ("erased", 8)]
            .map(|(state, number)| install(site, state, number).agent);

    // Both lack only a role. The first has data on its disk, and the second gains some after its approval.
    fill_disk(site, 2);
    let [approved, first_boot] = [("approved", 2), ("suspended", 3)].map(|(state, number)| {
        let host = Host::boot(site, state, number, 0);
        site.patch(
            &host.agent.object(),
            json!({"approved": true, "installation_disk_id": "/dev/sda"}),
        );
        site.await_status(&host.agent, |it| it["approval"]["choice"].is_object());
        host
    });
    drop(first_boot);
    fill_disk(site, 3);
    let suspended = Host::boot(site, "suspended", 3, 0);
    site.await_status(&suspended.agent, |it| it["approval"]["suspended"].is_string());
    site.patch(&suspended.agent.object(), json!({"role": "worker"}));

    // Until then the service takes them to be in the live image.
    site.await_condition(&recalled.object(), "Connected", "False");
    site.await_condition(&reinstalled.object(), "Connected", "False");
    site.muster(&format!("host reinstall {} --yes", reinstalled.id)).succeed();
    // It stays, to erase the disks once the host has booted the ISO.
    let mut retire = site.muster(&format!("host retire {} --all-disks --yes", recalled.id));
    let retiring = Daemon::start(&mut retire, &site.path("retire.log"));
    site.await_status(&recalled, |it| it["erasure"].is_object());
    drop(retiring);

    let returned = Host::boot(site, "erased", 8, 0);
    site.await_status(&returned.agent, |it| {
        it["install"]["returnedToISO"] == true && it["inventoryIsCurrent"] == true
    });
    vec![
        Host::boot(site, "waiting", 1, 0),
        approved,
        suspended,
        fail(site, "failed", 7),
        erase(site, returned),
    ]
}

fn pool_hosts(site: &Site, cluster: &Kubernetes) -> Vec<Host> {
    let hosts = [("joined", 20), ("joining", 21)].map(|(state, it)| Host::boot(site, state, it, 0));
    site.muster("pool scale example 2").succeed();
    for host in &hosts {
        site.await_status(&host.agent, |it| it["install"]["hasBooted"] == true);
    }
    cluster.register("sim-20", &hosts[0].agent.id, json!({}));
    site.await_stage(&hosts[0].agent, "Done");
    hosts.into_iter().chain([Host::boot(site, "spare", 22, 0)]).collect()
}

/// Stops the service, and keeps all that it has stored.
fn save(site: &mut Site) {
    let definitions = site.get("crds");
    // A status can lag behind its cause, so the site must be seen to stand still.
    let stored = eventually(|| {
        let before = objects(site, &definitions);
        site.muster("backup").arg(file(site, "backup")).succeed();
        (objects(site, &definitions) == before).then_some(before).ok_or("it changes".into())
    });
    site.stop_replica(0);
    std::fs::write(file(site, "definitions.json"), definitions.to_string()).unwrap();
    std::fs::write(file(site, "objects.json"), stored.to_string()).unwrap();
    copy(&site.path("data"), &file(site, "data"));
    copy(&site.path("www/tiny.raw"), &file(site, "tiny.raw"));
    copy(&site.path("disks"), &file(site, "disks"));
    keep_exchanges(site, "earlier.jsonl");
}

fn keep_exchanges(site: &Site, name: &str) {
    std::fs::rename(file(site, "exchanges.jsonl"), file(site, name)).unwrap();
}
