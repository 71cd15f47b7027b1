//! A running Debian with a static address is taken into discovery, and reinstalled.

use serde_json::json;

use crate::lab::{Agent, Disk, Firmware, Machine, Run, Site};

/// The address that DHCP gives too, so that only the prefix tells them apart.
const STATIC: &str = "10.0.2.15/25";

fn assert_is_static(site: &Site, agent: &Agent) {
    let inventory =
        site.await_status(agent, |it| it["inventoryIsCurrent"] == true)["inventory"].take();
    assert_eq!(inventory["interfaces"][0]["ipV4Addresses"], json!([STATIC]));
    assert_eq!(inventory["staticNetwork"].get("problems"), None);
}

#[test]
fn a_running_debian_is_taken_over_with_its_address_and_reinstalled() {
    let site = Site::start();
    let (image, disk) = (site.debian(), Disk::blank(&site, "system", 2048));
    site.profile("debian", &image, json!({"resident": true}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "debian"}}));
    site.shell(&format!(
        "muster-agent write --image {} --checksum {} --disk system.disk --yes
        mkdir seed; : >seed/user-data
        echo \"{{instance-id: rented, local-hostname: rented, public-keys: [$(cat key.pub)]}}\" >seed/meta-data
        xorriso -as mkisofs -quiet -V cidata -r -o seed.iso seed",
        image.url, image.checksum
    ))
    .succeed();
    let machine = Machine::new(&site, 1, Firmware::Bios)
        .with("-m 1024 -smbios type=1,serial=S1234")
        .with_cd(&site.path("seed.iso"));
    let mut vm = machine.with_disk(&disk, "scsi-hd,serial=SYSTEM,bootindex=2").power_on();
    vm.run("debian", "sudo cloud-init status --wait");
    vm.command("human-monitor-command", json!({"command-line": "eject -f cd"}));
    let network =
        format!("[Match]\nName=en*\n[Network]\nAddress={STATIC}\nGateway=10.0.2.2\nDNS=10.0.2.3\n");
    vm.ssh("debian", "sudo tee /etc/systemd/network/00-static.network && sudo networkctl reload")
        .attempt_with(network.as_bytes())
        .unwrap();
    vm.ssh("debian", "cat >takeover.sh")
        .attempt_with(site.muster("infraenv takeover lab").succeed().as_bytes())
        .unwrap();

    let answered =
        |name: &str| format!("echo {name} | script -qec 'sudo sh takeover.sh' /dev/null");
    for (command, cause) in [
        ("sh takeover.sh".into(), "needs root"),
        ("sudo sh takeover.sh".into(), "no terminal"),
        (answered("other"), "not its name"),
        ("sed 's,/images/,&0,' takeover.sh | sudo sh -s -- --yes".into(), "cannot fetch"),
        ("sed 's,systemctl kexec,false,' takeover.sh | sudo sh -s -- --yes".into(), "not restart"),
    ] {
        let refusal = vm.ssh("debian", &command).fail();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(
        vm.run("debian", "cat /sys/kernel/kexec_loaded; grep -c takeover /proc/mounts || true"),
        "0\n0"
    );
    // The connection may end before the command does.
    let said = vm.ssh("debian", &answered("rented")).attempt().unwrap_or_else(|text| text);
    assert!(
        said.contains("This is rented")
            && said.contains(STATIC)
            && !said.contains("Nothing was changed"),
        "{said}"
    );
    let agent = site.await_agent();
    assert_is_static(&site, &agent);

    site.muster("host approve S1234 --disk SYSTEM --hostname ours --yes").succeed();
    site.await_stage(&agent, "Done");
    assert!(vm.run("debian", "hostname; ip -o -4 address").contains(STATIC));
    site.await_condition(&agent.object(), "Healthy", "its resident answers");
    site.muster("host retire ours --disk SYSTEM --yes").succeed();
    site.await_condition(&agent.object(), "Connected", "True");
    assert_is_static(&site, &agent);
}
