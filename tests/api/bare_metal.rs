//! BareMetalHosts, with mock BMCs that know what really happened to their machines.

use muster_redfish::mock::{Boot, Fault, MockOptions, PASSWORD, Quirk, Truth, USERNAME};
use serde_json::{Value, json};

use super::assisted::iso::config_in;
use crate::lab::{Agent, Daemon, RedfishMock, Run, Site, eventually, eventually_says};

/// That of the first imaginary host.
const MAC: &str = "02:00:00:00:00:00";
pub(super) const HOST: &str = "bmh/w0";

pub(super) struct Rack {
    pub(super) bmc: RedfishMock,
    pub(super) site: Site,
}

impl Rack {
    pub(super) fn new(change: impl FnOnce(&mut MockOptions)) -> Self {
        let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
        site.tiny_lab();
        let rack = Self { bmc: RedfishMock::of_host(0, change), site };
        rack.set_password(PASSWORD);
        rack
    }

    fn set_password(&self, password: &str) {
        let data = json!({"username": USERNAME, "password": format!("{password}\n")});
        self.site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc"}, "stringData": data}));
    }

    pub(super) fn create(&self, change: impl FnOnce(&mut Value)) {
        let annotations = json!({
            "bmac.agent-install.openshift.io/role": "worker",
            "bmac.agent-install.openshift.io/hostname": "worker-0",
            "bmac.agent-install.openshift.io.agent-label.rack": "r40",
        });
        let mut host = json!({
            "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost",
            "metadata": {"name": "w0", "labels": {"infraenvs.agent-install.openshift.io": "lab"}, "annotations": annotations},
            "spec": {"online": true, "bootMACAddress": MAC, "bmc": {"address": self.bmc.address(), "credentialsName": "bmc"}},
        });
        change(&mut host);
        self.site.apply(&host);
    }

    pub(super) fn boot_agent(&self) -> Daemon {
        self.site.simulate("host", &self.site.config("lab"), "--hosts 1")
    }

    /// Leaves the machine running its installed system.
    pub(super) fn install(&self) -> Agent {
        self.create(|_| {});
        self.await_truth(|truth| truth.running);
        let _host = self.boot_agent();
        let agent = self.site.await_agent();
        self.site.await_stage(&agent, "Done");
        self.site.await_condition(HOST, "Provisioned", "True");
        agent
    }

    #[track_caller]
    pub(super) fn await_truth(&self, test: impl Fn(&Truth) -> bool) -> Truth {
        eventually(|| {
            Some(self.bmc.truth())
                .filter(&test)
                .ok_or_else(|| format!("{:?} {}", self.bmc.truth(), self.status()))
        })
    }

    fn status(&self) -> Value {
        self.site.get(HOST)["status"].take()
    }

    #[track_caller]
    fn await_status(&self, field: &str, text: &str) {
        eventually_says(text, || self.status()[field].to_string());
    }

    pub(super) fn annotate(&self, annotation: &str) {
        self.site.kubectl(&format!("annotate {HOST} {annotation}")).succeed();
    }
}

#[test]
fn a_host_is_booted_paired_installed_and_then_left_alone() {
    let mut rack = Rack::new(|options| {
        (options.quirks, options.fetches_images) = (vec![Quirk::IgnoresOnce], true)
    });
    rack.create(|host| host["spec"]["rootDeviceHints"] = json!({"model": "Imaginary"}));
    rack.await_truth(|truth| matches!(truth.boots[..], [Boot::Iso(_)]));
    rack.site.await_condition(HOST, "Provisioned", "Its BMC has fetched the ISO");
    rack.site.kill_service();
    rack.bmc.expire_sessions();
    rack.site.start_service();

    let _host = rack.boot_agent();
    let agent = rack.site.await_agent();
    let status = rack.site.await_stage(&agent, "Done");
    // An imaginary host calls back the moment that it may reboot.
    assert_eq!(rack.bmc.truth().mounted, [""; 0], "the host was let go with the ISO still in");
    assert_eq!(
        (&status["install"]["hostname"], &status["role"]),
        (&json!("worker-0"), &json!("worker"))
    );
    let labels = rack.site.get(&agent.object())["metadata"]["labels"].take();
    assert_eq!(
        (&labels["rack"], &labels["agent-install.openshift.io/bmh"]),
        (&json!("r40"), &json!("w0"))
    );
    assert_eq!(rack.bmc.reboot(), Boot::Disk);
    rack.site.await_condition(HOST, "Provisioned", "True");
    let table = rack.site.kubectl("get bmh").succeed();
    assert_eq!(
        table.split_whitespace().take(9).collect::<Vec<_>>().join(" "),
        "NAME STATE CONSUMER ONLINE ERROR AGE w0 provisioned true"
    );

    rack.site.kubectl(&format!("delete {HOST}")).succeed();
    rack.create(|_| {});
    rack.await_status("history", "ejectedFor");
    assert_eq!(rack.await_truth(|truth| truth.open_sessions == 1).resets, ["On"]);

    rack.annotate("reboot.metal3.io=");
    rack.await_truth(|truth| truth.boots.len() == 3 && truth.boots[2] == Boot::Disk);
    assert!(
        !rack.site.get(HOST)["metadata"]["annotations"]
            .as_object()
            .unwrap()
            .contains_key("reboot.metal3.io")
    );
    rack.site.patch(HOST, json!({"online": false}));
    rack.await_truth(|truth| !truth.running);
    rack.await_status("poweredOn", "false");
}

#[test]
fn a_host_with_no_role_installs_as_a_worker_and_shows_metal3s_hardware_and_conditions() {
    let rack = Rack::new(|_| {});
    let site = &rack.site;
    rack.create(|host| host["metadata"]["annotations"] = json!({}));
    site.await_condition(HOST, "Progressing", "True Provisioning");
    assert_eq!(rack.status().get("hardware"), None);
    let _host = rack.boot_agent();
    let agent = site.await_agent();
    let status = site.await_stage(&agent, "Done");
    assert_eq!([&status["role"], &status["install"]["role"]], ["worker"; 2]);
    assert_eq!(site.get(&agent.object())["spec"]["role"], "");

    site.kubectl(&format!("wait {HOST} --for condition=Ready --timeout 2m")).succeed();
    let (hardware, inventory) = (&rack.status()["hardware"], &status["inventory"]);
    assert_eq!(hardware["systemVendor"]["serialNumber"], "SIM00000000");
    assert_eq!(hardware["nics"][0]["mac"], MAC);
    assert_eq!(hardware["storage"][0]["sizeBytes"], inventory["disks"][0]["sizeBytes"]);
    let bytes = inventory["memory"]["physicalBytes"].as_u64().unwrap();
    assert_eq!(hardware["ramMebibytes"], bytes / (1024 * 1024));

    site.patch(HOST, json!({"bmc": {"credentialsName": "absent"}}));
    site.await_condition(HOST, "Manageable", "False RegistrationFailed");
    site.await_condition(HOST, "Ready", "False Error");
}

#[test]
fn a_running_machine_is_restarted_only_with_consent() {
    let rack = Rack::new(|options| options.running = true);
    rack.create(|_| {});
    let waiting = rack.site.await_condition(HOST, "Provisioned", "False ConsentNeeded");
    assert_eq!(rack.bmc.truth().writes, [""; 0]);
    rack.site.kubectl(waiting.split_once("kubectl ").unwrap().1).succeed();
    rack.site.await_condition(HOST, "Provisioned", "Its BMC has never fetched the ISO");
    let Some(Boot::Iso(url)) = rack.bmc.truth().boots.pop() else { panic!("no ISO") };

    // Under the host's tag, only its own InfraEnv's ISO counts as fetched.
    let tagged = format!("/{}/discovery.iso", url.rsplit('/').nth(1).unwrap());
    let fetch = |infra_env: &str| {
        let url = rack.site.iso_url(infra_env).replace("/discovery.iso", &tagged);
        rack.site.curl(&url).args(["--range", "0-0", "--output", "/dev/null"]).succeed();
    };
    rack.site.infra_env("other", json!({}));
    fetch("other");
    assert_ne!(rack.status()["history"]["isoFetched"], true);
    fetch("lab");
    rack.site.await_condition(HOST, "Provisioned", "Its BMC has fetched the ISO");
}

#[test]
fn another_machines_bmc_is_not_touched() {
    let rack = Rack::new(|options| options.mac = "52:54:00:00:00:99".into());
    rack.create(|_| {});
    rack.await_status("errorMessage", "52:54:00:00:00:99");
    assert_eq!(rack.bmc.truth().writes, [""; 0]);
}

#[test]
fn a_doubtful_match_approves_nothing() {
    let rack =
        Rack::new(|options| (options.serial_number, options.running) = ("OTHER".into(), true));
    let _host = rack.boot_agent();
    let agent = rack.site.await_agent();
    rack.create(|_| {});
    rack.await_status("errorMessage", "its serial number is SIM00000000, and the BMC's is OTHER");
    rack.create(|host| host["metadata"]["name"] = "w1".into());
    rack.site.await_condition(
        "bmh/w1",
        "Provisioned",
        "the BareMetalHost w0 has the same boot MAC address",
    );
    assert_eq!(rack.site.get(&agent.object())["spec"]["approved"], false);
}

#[test]
fn a_wrong_password_is_tried_once_until_the_secret_changes() {
    let mut rack = Rack::new(|_| {});
    rack.set_password("mistyped");
    rack.create(|_| {});
    rack.await_status("errorType", "registration error");
    rack.site.kill_service();
    rack.site.start_service();
    rack.site.patch(HOST, json!({"description": "edited"}));
    rack.await_status("observedGeneration", "2");
    assert_eq!(rack.bmc.truth().failed_logins, 1);
    rack.set_password(PASSWORD);
    rack.await_truth(|truth| truth.running);
    let shown = [rack.site.log(), rack.site.events(), rack.status().to_string()].concat();
    assert!(!shown.contains("mistyped") && !shown.contains(PASSWORD));
}

/// A running machine, of which only the power is managed.
fn registered(change: impl FnOnce(&mut Value)) -> Rack {
    let rack = Rack::new(|options| options.running = true);
    rack.create(|host| {
        host["spec"]["externallyProvisioned"] = true.into();
        change(host);
    });
    rack.await_status("operationalStatus", "OK");
    rack
}

#[test]
fn one_session_is_kept_and_a_stray_401_stops_no_host() {
    let mut rack = registered(|_| {});
    let switch = |rack: &Rack, online: bool| {
        rack.site.patch(HOST, json!({"online": online}));
        rack.await_status("poweredOn", &online.to_string());
        rack.bmc.truth()
    };
    switch(&rack, false);
    assert_eq!(switch(&rack, true).logins, 1);

    rack.bmc.expire_sessions();
    rack.bmc.reject_next(1);
    assert_eq!(switch(&rack, false).failed_logins, 1);

    rack.site.kill_service();
    rack.bmc.expire_sessions();
    rack.bmc.reject_next(1);
    rack.site.start_service();
    rack.await_truth(|truth| truth.logins == 3);
    assert_eq!(switch(&rack, true).failed_logins, 2);

    rack.annotate("baremetalhost.metal3.io/detached=");
    rack.await_truth(|truth| truth.open_sessions == 0);
}

#[test]
fn a_machine_that_must_stay_on_is_rebooted_with_its_power_on_and_only_on_a_fresh_request() {
    let mut rack = registered(|host| host["spec"]["disablePowerOff"] = true.into());
    rack.annotate("reboot.metal3.io=");
    assert_eq!(rack.await_truth(|truth| truth.boots.len() == 1).resets, ["GracefulRestart"]);

    // Pausing keeps the annotation there until the service has started anew.
    rack.annotate("baremetalhost.metal3.io/paused= reboot.metal3.io=");
    rack.site.kill_service();
    rack.site.start_service();
    rack.annotate("baremetalhost.metal3.io/paused-");
    eventually_says("RebootDropped", || rack.site.events());
    assert_eq!(rack.site.get(HOST)["metadata"]["annotations"].get("reboot.metal3.io"), None);
    assert_eq!(rack.bmc.truth().resets.len(), 1);
}

#[test]
fn a_host_that_the_release_refused_for_its_scheme_is_left_alone_until_it_is_edited() {
    let mut rack = Rack::new(|_| {});
    rack.create(|host| {
        host["spec"]["bmc"]["address"] = rack.bmc.address().replace("-virtualmedia", "").into();
        host["metadata"]["annotations"] = json!({"baremetalhost.metal3.io/paused": ""});
    });
    let message = "spec.bmc.address: the BMC address has an unsupported scheme; use one of";
    let status = json!({"status": {"observedGeneration": 1, "errorType": "registration error", "errorMessage": message}});
    let patch = rack.site.path("status.json");
    std::fs::write(&patch, status.to_string()).unwrap();
    let words =
        format!("patch {HOST} --subresource status --type merge --patch-file {}", patch.display());
    rack.site.kubectl(&words).succeed();
    rack.site.kill_service();
    rack.site.start_service();
    rack.annotate("baremetalhost.metal3.io/paused-");
    rack.await_status("errorMessage", "left alone");
    assert_eq!(rack.bmc.truth().requests, 0);
    rack.site.patch(HOST, json!({"description": "edited"}));
    rack.await_truth(|truth| matches!(truth.boots[..], [Boot::Iso(_)]));
}

#[test]
fn paused_detached_and_externally_provisioned_hosts_get_no_iso() {
    let rack = Rack::new(|_| {});
    rack.create(|host| {
        host["spec"]["externallyProvisioned"] = true.into();
        host["metadata"]["annotations"] =
            json!({"baremetalhost.metal3.io/paused": "", "baremetalhost.metal3.io/detached": ""});
    });
    rack.site.await_condition("installprofile/tiny", "Ready", "True");
    assert_eq!(rack.status(), Value::Null);
    rack.annotate("baremetalhost.metal3.io/paused-");
    rack.await_status("operationalStatus", "detached");
    assert_eq!(rack.bmc.truth().requests, 0);
    rack.annotate("baremetalhost.metal3.io/detached-");
    assert_eq!(rack.await_truth(|truth| truth.running).boots, [Boot::Disk]);
    rack.await_status("provisioning", "externally provisioned");
}

#[test]
fn a_dead_bmc_holds_up_neither_its_object_nor_its_namespace() {
    let rack = Rack::new(|_| {});
    rack.bmc.set_faults(&[Fault::Silent]);
    rack.create(|host| host["spec"]["bmc"]["address"] = "irmc://127.0.0.1".into());
    rack.await_status("errorMessage", "redfish-virtualmedia");
    rack.create(|_| {});
    rack.await_truth(|truth| truth.requests > 0);
    rack.site.kubectl("delete namespace lab --timeout 5m").succeed();
    assert_eq!(rack.site.get("bmh --all-namespaces")["items"], json!([]));
}

#[test]
fn a_pool_that_shrinks_has_the_bmc_boot_the_host_into_discovery_once() {
    let rack = Rack::new(|_| {});
    let (site, cluster) = (&rack.site, crate::lab::Kubernetes::start(&rack.site.path("cluster")));
    site.patch("infraenv/lab", json!({"installProfileRef": null}));
    site.join(&cluster, "tiny");
    site.kubectl("scale nodepool example --replicas 1").succeed();
    rack.create(|_| {});
    rack.await_truth(|truth| truth.boots.len() == 1);
    let _host = rack.boot_agent();
    let agent = site.await_agent();
    site.await_status(&agent, |status| status["install"]["hasBooted"] == true);
    assert_eq!(rack.bmc.reboot(), Boot::Disk);
    cluster.register("worker-0", &agent.id, json!({}));
    site.await_stage(&agent, "Done");

    site.kubectl("scale nodepool example --replicas 0").succeed();
    rack.await_truth(|truth| matches!(truth.boots[..], [_, Boot::Disk, Boot::Iso(_)]));
    assert_eq!(cluster.kubectl("get nodes -o name").succeed(), "");
    rack.await_status("history", "isoBootTime");
    assert_eq!(
        (rack.status()["history"].get("ejectedFor"), rack.bmc.truth().boots.len()),
        (None, 3)
    );
}

#[test]
fn a_reinstall_does_not_restart_the_machine_that_its_bare_metal_host_names_by_now() {
    let rack = Rack::new(|_| {});
    rack.install();
    let power = || {
        let preview = rack.site.muster("host reinstall SIM00000000 --dry-run").succeed();
        preview.contains("RESTARTS")
    };
    assert!(power());

    let silent = json!({"address": "redfish-virtualmedia+http://127.0.0.1:9/"});
    rack.site.patch(HOST, json!({"bootMACAddress": "02:00:00:00:99:00", "bmc": silent}));
    rack.await_status("errorType", "registration error");
    assert!(!power());
    rack.site.muster("host reinstall SIM00000000 --yes").succeed();
    assert!(rack.site.get(HOST)["metadata"]["annotations"]["reboot.metal3.io"].is_null());
}

#[test]
fn a_reinstall_or_a_retirement_says_what_it_erases_and_can_be_called_off() {
    let rack = Rack::new(|_| {});
    let (site, agent) = (&rack.site, rack.install());
    // So that each restart stays asked for.
    rack.bmc.set_faults(&[Fault::Silent]);
    let is_restarting = || !site.get(HOST)["metadata"]["annotations"]["reboot.metal3.io"].is_null();
    let preview = site.muster("host retire worker-0 --all-disks --dry-run").succeed();
    assert!(preview.contains("THEN ERASES") && preview.contains("1 NOT BLANK"), "{preview}");
    assert!(!preview.contains("keeps"), "{preview}");
    assert!(
        site.muster("host retire worker-0 --disk TYPO --yes").fail().contains("matches no disk")
    );
    assert!(!is_restarting());

    let call_off = |decision: &str| {
        let _asked = Daemon::start(&mut site.muster(decision), &site.path("asked.log"));
        eventually(|| is_restarting().then_some(()).ok_or(decision.into()));
        site.muster("host withdraw worker-0").succeed();
        assert!(!is_restarting(), "{decision}");
    };
    call_off("host retire worker-0 --all-disks --yes");
    eventually_says("Installed", || site.muster("host list").succeed());
    assert!(site.get(&agent.object())["spec"]["erase"].is_null());
    call_off("host reinstall worker-0 --yes");
}

#[test]
fn a_bmc_that_has_another_machine_is_not_switched_off() {
    let rack = Rack::new(|options| options.running = true);
    rack.create(|host| host["metadata"]["annotations"]["muster.internal/serial"] = "OTHER".into());
    rack.site.await_condition(HOST, "Provisioned", "OTHER is expected");
    assert!(rack.site.muster("host power off w0 --yes").fail().contains("another machine's"));
    assert!(rack.bmc.truth().running);
}

#[test]
fn an_expected_hosts_name_is_not_taken_for_the_start_of_an_id() {
    let rack = Rack::new(|_| {});
    let name = rack.install().id[..4].to_owned();
    let spec = json!({"online": true, "bootMACAddress": "02:00:00:00:99:00"});
    rack.site.apply(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name}, "spec": spec}));
    for command in ["power off", "reinstall", "forget"] {
        let refusal = rack.site.muster(&format!("host {command} {name} --yes")).fail();
        assert!(refusal.contains("and the expected host"), "{refusal}");
    }
}

#[test]
fn the_host_that_boots_a_bmcs_own_iso_is_paired_with_no_mac_and_no_other_is() {
    let rack = Rack::new(|_| {});
    let site = &rack.site;
    rack.create(|host| host["spec"]["bootMACAddress"] = Value::Null);
    let Boot::Iso(url) = rack.await_truth(|truth| truth.boots.len() == 1).boots.remove(0) else {
        panic!("no ISO")
    };
    site.curl(&url).arg("--output").arg(site.path("own.iso")).succeed();
    let mut config = config_in(site, &site.path("own.iso"));
    let token = config["token"].as_str().unwrap().to_owned();

    config["token"] = token.replace(".w0", ".w1").into();
    let forger = site.simulate("forger", &config, "--hosts 1 --first 2");
    eventually_says("the token is wrong", || forger.log());
    config["token"] = token.into();
    let _hosts = [
        site.simulate("stranger", &site.config("lab"), "--hosts 1 --first 1"),
        site.simulate("own", &config, "--hosts 1"),
    ];
    let agents = site.await_agents(2);
    assert_eq!(site.await_stage(&agents[0], "Done")["install"]["hostname"], "worker-0");
    assert_eq!(site.get(&agents[1].object())["spec"]["approved"], false);
    assert!(site.muster("host reinstall w0 --dry-run").succeed().contains("RESTARTS"));

    site.patch("infraenv/lab", json!({"enrolmentTokens": [{"name": "another"}]}));
    eventually(|| {
        site.curl(&url).arg("--head").attempt().err().ok_or("a revoked ISO is served".into())
    });
}

#[test]
fn a_host_that_booted_another_infra_envs_iso_is_not_approved() {
    let rack = Rack::new(|options| options.running = true);
    rack.site.infra_env("other", json!({"installProfileRef": {"name": "tiny"}}));
    let _host = rack.site.simulate("host", &rack.site.config("other"), "--hosts 1");
    let agent = rack.site.await_agent();
    rack.create(|_| {});
    rack.site.await_condition(HOST, "Provisioned", "it booted the ISO of the InfraEnv other");
    assert_eq!(rack.site.get(&agent.object())["spec"]["approved"], false);
}

#[test]
fn a_bare_metal_hosts_array_holds_its_machine_and_only_an_operators_consent_covers_data() {
    let rack = Rack::new(|_| {});
    let (site, disks) = (&rack.site, rack.site.path("disks"));
    std::fs::create_dir(&disks).unwrap();
    std::fs::write(
        disks.join("0.json"),
        r#"{"fingerprint":"v1-db","signatures":[{"type":"xfs"}]}"#,
    )
    .unwrap();
    let hinted = |host: &mut Value| {
        host["spec"]["rootDeviceHints"] = json!({"model": "Imaginary"});
        host["spec"]["raid"] = json!({"softwareRAIDVolumes": [{"level": "1"}]});
    };
    rack.create(hinted);
    let uid = site.get(HOST)["metadata"]["uid"].take();
    rack.create(|host| {
        hinted(host);
        host["spec"]["eraseOnce"] = uid.clone();
    });
    let _host = site.simulate(
        "host",
        &site.config("lab"),
        &format!("--hosts 1 --disks {}", disks.display()),
    );
    let agent = site.await_agent();
    site.await_condition(HOST, "Provisioned", "as one from a manifest or a pairing always is");

    site.patch(HOST, json!({"eraseOnce": null}));
    site.patch(HOST, json!({"eraseOnce": uid}));
    // The array may ask to keep what the disk holds, so the consent pins nothing yet.
    site.await_condition(HOST, "Provisioned", "spec.raid holds the install");
    assert_eq!(site.status(&agent)["approval"].get("choice"), None);
    site.patch(HOST, json!({"raid": null}));
    assert_eq!(site.await_stage(&agent, "Done")["install"]["authorisation"]["basis"], "Consent");
}

#[test]
fn forgetting_a_host_warns_unless_its_bmc_has_confirmed_that_it_is_off() {
    for is_confirmed in [false, true] {
        let rack = Rack::new(|_| {});
        rack.install();
        rack.bmc.set_faults(if is_confirmed { &[] } else { &[Fault::Silent] });
        rack.site
            .muster("host power off worker-0 --yes")
            .args((!is_confirmed).then_some("--no-wait"))
            .succeed();
        let output = rack.site.muster("host forget worker-0 --yes").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() && said.contains("the machine may still run") != is_confirmed,
            "{said}"
        );
    }
}
