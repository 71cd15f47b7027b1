//! Real nodes are rolled from one image to the next with no BMC, and a dead one is repaired through a BMC.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::networks::static_infra_env;
use super::nodes::boot_disk_after_install;
use crate::lab::{
    Daemon, Disk, Firmware, HOST, Machine, Run, Site, Vm, eventually, eventually_says,
    release_folder,
};
use crate::vm::sushy::{UUID, bare_metal_host, start_emulator};

/// A Node is not Ready without a pod network.
const NETWORK: &str = r#"mkdir -p /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/pods.conflist"#;

/// Before the first partition, where the image holds nothing.
const MARK_SECTOR: u32 = 1000;

fn start_cluster(workers: usize) -> Site {
    let (programs, image) = (release_folder("1.34 --node"), Site::debian_folder());
    let site = Site::start();
    site.profile("debian", &site.publish_debian(&image), json!({}));
    site.infra_env("lab", json!({"agentApproval": {"autoApprove": true}}));
    site.release("v1", &programs);
    site.muster("cluster create prod --hosted --release v1 --profile debian --skip-add-on kube-proxy --skip-add-on coredns").succeed();
    site.patch("nodepool/prod", json!({"replicas": workers, "preJoinCommands": [NETWORK]}));
    site
}

/// One pod on each Node, at the port 8080 of its host, of which one must stay.
fn start_web_servers(site: &Site) {
    let container = json!({
        "name": "own", "image": "localhost/busybox", "imagePullPolicy": "Never", "ports": [{"containerPort": 8080}],
        "command": ["/bin/sh", "-c", "trap exit TERM; echo served >/page; httpd -f -p 8080 -h / & wait"],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 3, "timeoutSeconds": 20},
    });
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"hostNetwork": true, "containers": [container]}});
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    site.inside("prod", "create -f -").attempt_with(web.to_string().as_bytes()).unwrap();
    site.inside("prod", "create poddisruptionbudget web --selector app=web --min-available 1")
        .succeed();
    eventually_says("2/2", || site.inside("prod", "get deployment web").succeed());
}

#[test]
fn two_hosts_with_no_bmc_roll_to_the_next_image_while_a_deployment_answers() {
    let site = start_cluster(2);
    let data = Disk::with_data(&site, "data", 64);
    let bytes = data.digest();
    let machines = [(1, Firmware::Bios), (2, Firmware::SecureBoot)].map(|(number, firmware)| {
        let disk = Disk::blank(&site, &format!("disk-{number}"), 8192);
        let mut machine = Machine::new(&site, number, firmware).with("-m 1536");
        machine.user_network = Some(format!(",hostfwd=tcp:127.0.0.1:808{number}-:8080"));
        let machine =
            machine.with_disk(&disk, &format!("virtio-blk-pci,serial=DISK{number},bootindex=2"));
        if number == 1 { machine.with_disk(&data, "scsi-hd,serial=DATA") } else { machine }
    });
    site.patch("installprofile/debian", json!({"rootDeviceHints": {"deviceName": "/dev/vda"}}));
    // The address that DHCP would give too, so that only the prefix tells them apart.
    let ipv4 = json!({"enabled": true, "address": [{"ip": "10.0.2.15", "prefix-length": 25}]});
    let route =
        json!({"destination": "0.0.0.0/0", "next-hop-address": HOST, "next-hop-interface": "eno1"});
    let port = json!({"name": "eno1", "type": "ethernet", "state": "up", "ipv4": ipv4});
    let network = json!({"interfaces": [port], "routes": {"config": [route]}});
    static_infra_env(&site, &[("eno1", &machines[0].mac())], network);
    site.patch("infraenv/lab", json!({"agentApproval": {"autoApprove": true}}));
    let iso = site.download_iso("lab");
    let live =
        machines.each_ref().map(|it| it.clone().with_cd(&iso).with(Vm::PAUSE_AT_REBOOT).power_on());
    let mark = format!("printf next | dd of=next.raw seek={MARK_SECTOR} conv=notrunc status=none");
    site.shell(&format!(
        "cd www; zstd -qd debian/debian.raw.zst -o next.raw; {mark}; zstd -q1 --rm next.raw"
    ))
    .succeed();
    site.profile(
        "next",
        &site.published("next.raw.zst"),
        json!({"rootDeviceHints": {"deviceName": "/dev/vda"}}),
    );
    let mut agents = site.await_agents(2);
    agents.sort_by_key(|agent| {
        site.status(agent)["inventory"]["interfaces"][0]["macAddress"].to_string()
    });
    let hosts = live.into_iter().zip(&agents).zip(&machines);
    let vms = Vec::from_iter(
        hosts.map(|((live, agent), machine)| boot_disk_after_install(&site, agent, live, machine)),
    );
    agents.iter().for_each(|agent| drop(site.await_stage(agent, "Done")));
    start_web_servers(&site);
    let names = site.inside("prod", "get nodes -o name").succeed();

    let mut rollout = Daemon::start(
        &mut site.muster("pool rollout prod --profile next --yes"),
        &site.path("rollout.log"),
    );
    let answers = |port: u16| {
        let mut curl = Command::new("curl");
        curl.args([
            "-s",
            "--noproxy",
            "*",
            "--max-time",
            "20",
            &format!("http://127.0.0.1:{port}/page"),
        ])
        .attempt()
        .is_ok()
    };
    let mut order = [8082, 8081];
    for _ in 0..1800 {
        if !answers(order[0]) {
            order.reverse();
            assert!(answers(order[0]), "nothing answers\n{}", rollout.log());
        }
        if rollout.log().contains("rolled out") || rollout.log().contains("has stopped") {
            break;
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    assert!(rollout.await_end(), "{}\n{}", rollout.log(), site.events());
    assert_eq!((site.inside("prod", "get nodes -o name").succeed(), data.digest()), (names, bytes));
    for (vm, agent) in vms.iter().zip(&agents) {
        assert_eq!(
            vm.run(
                "debian",
                &format!("sudo dd if=/dev/vda skip={MARK_SECTOR} count=1 status=none | head -c 4")
            ),
            "next"
        );
        site.await_condition(&agent.object(), "Healthy", "its resident answers");
        let memory = vm.run("debian", "awk '/VmHWM/ { print $2 }' /proc/$(systemctl show --value -p MainPID muster-resident)/status");
        eprintln!("the resident's peak is {memory} KiB");
    }
    assert_eq!(site.status(&agents[1])["inventory"]["boot"]["secureBootState"], "Enabled");
    let reported = site.status(&agents[0])["inventory"]["interfaces"][0]["ipV4Addresses"].take();
    assert_eq!(reported, json!(["10.0.2.15/25"]));
    // The other has no UEFI, and so only kexec.
    assert!(vms[1].console().contains("\"Muster discovery\""));
}

#[test]
fn a_node_that_is_killed_is_fenced_and_restarted_through_its_bmc() {
    let site = start_cluster(2);
    // Nothing is repaired while more than half of a cluster is down.
    let _other = site.simulate("hosts", &site.config("lab"), "--hosts 1 --join --resident");
    let disk = Disk::blank(&site, "system", 8192);
    let machine = Machine::new(&site, 1, Firmware::Bios).with(&format!("-m 1536 -uuid {UUID}"));
    let host = bare_metal_host(&site, &machine.mac());
    let (_emulator, server) =
        start_emulator(&site, machine.with_disk(&disk, "scsi-hd,serial=SYSTEM,bootindex=2"));
    site.apply(&host);
    site.await_condition("nodepool/prod", "Ready", "True");
    site.patch(
        "nodepool/prod",
        json!({"management": {"autoRepair": true, "unhealthyTimeout": "20s"}}),
    );
    let agent = format!("agent/{}", site.get("bmh/w0")["status"]["agent"].as_str().unwrap());
    let install = site.get(&agent)["status"]["install"]["id"].take();

    // The BMC goes on saying that it is on.
    server.lock().unwrap().vm = None;
    site.await_condition(&agent, "Healthy", "its Node is not Ready");
    let taints = || site.inside("prod", "get nodes -o jsonpath={..taints[*].key}").succeed();
    eventually_says("out-of-service", taints);
    assert_eq!(
        (site.get("bmh/w0")["status"]["poweredOn"].take(), site.events().contains("Fenced")),
        (false.into(), true)
    );
    site.await_condition(&agent, "Healthy", "True");
    eventually(|| if taints().is_empty() { Ok(()) } else { Err(taints()) });
    assert_eq!(
        (site.get(&agent)["status"]["install"]["id"].take(), server.lock().unwrap().power_ons),
        (install, 2)
    );
}
