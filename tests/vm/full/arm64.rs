//! An emulated arm64 machine, served beside x86-64 ones.

use serde_json::json;

use super::netboot::{cabled, start_rack};
use crate::lab::{Disk, Firmware, Machine, Run, Site, Vm};

#[test]
fn from_the_iso_to_a_debian_that_calls_back_and_returns() {
    let folder = Site::debian_folder_with("--arm64");
    let site = Site::start();
    site.profile("debian", &site.debian(), json!({"resident": true}));
    site.infra_env(
        "lab",
        json!({"cpuArchitecture": "aarch64", "installProfileRef": {"name": "debian"}}),
    );
    let disk = Disk::blank(&site, "system", 2048);
    let machine = Machine::new(&site, 1, Firmware::Arm64)
        .with("-m 1024")
        .with_disk(&disk, "nvme,serial=SYSTEM");
    let live =
        machine.clone().with_cd(&site.download_iso("lab")).with(Vm::PAUSE_AT_REBOOT).power_on();
    let (agent, untouched) = (site.await_agent(), disk.last_write());
    site.patch(&agent.object(), json!({"approved": true, "role": "worker", "hostname": "arm"}));
    site.await_waiting(&agent, "built for x86_64 and the host is aarch64");
    assert_eq!(disk.last_write(), untouched);

    std::os::unix::fs::symlink(folder, site.path("www/arm")).unwrap();
    let image = json!({"url": site.url_of("arm/debian.raw.zst"), "checksum": site.url_of("arm/SHA256SUMS")});
    site.patch("installprofile/debian", json!({"arm64Image": image}));
    assert!(
        site.await_stage(&agent, "Rebooting")["progress"]
            .to_string()
            .contains("UEFI's first boot entry")
    );
    live.await_console("Restarting system");
    drop(live);
    let vm = machine.power_on();
    site.await_stage(&agent, "Done");
    assert_eq!(vm.run("debian", "uname -nm"), "arm aarch64");

    site.await_condition(&agent.object(), "Healthy", "its resident answers");
    site.muster("host retire arm --disk SYSTEM --yes").succeed();
    site.await_condition(&agent.object(), "Connected", "True");
}

#[test]
fn by_the_network_the_request_chooses_the_architecture() {
    let (site, _rack) = start_rack();
    site.muster("infraenv create x86 --network-boot AnyMachine").succeed();
    site.muster("infraenv create arm --network-boot AnyMachine --architecture arm64").succeed();
    let _vm = cabled(&site, Firmware::Arm64, "").power_on();
    let status = site.status(&site.await_agent());
    assert_eq!(
        (&status["enrolment"]["infraEnv"], &status["inventory"]["cpu"]["architecture"]),
        (&json!("arm"), &json!("aarch64"))
    );
}
