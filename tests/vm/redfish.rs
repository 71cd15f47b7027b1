//! From a BareMetalHost to a running Debian, through OpenStack's Redfish emulator.

use serde_json::{Value, json};

use super::sushy::{SYSTEM, UUID, bare_metal_host, start_emulator};
use crate::lab::{Disk, Firmware, Machine, Run, Site, eventually};

#[test]
fn a_bare_metal_host_ends_as_a_running_debian_with_no_other_command() {
    let site = Site::start();
    let disk = Disk::blank(&site, "system", 2048);
    let machine = Machine::new(&site, 1, Firmware::Bios)
        .with(&format!("-uuid {UUID}"))
        .with_disk(&disk, "scsi-hd,serial=SYSTEM,bootindex=2");
    let mac = machine.mac();
    let (_emulator, server) = start_emulator(&site, machine);

    site.profile("debian", &site.debian(), json!({}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "debian"}}));
    let host = bare_metal_host(&site, &mac);
    site.apply(&host);

    let agent = site.await_agent();
    let install = site.await_stage(&agent, "Done")["install"].take();
    let boot_id = || {
        server
            .lock()
            .unwrap()
            .vm
            .as_ref()
            .unwrap()
            .run("debian", "cat /etc/debian_version /proc/sys/kernel/random/boot_id")
    };
    let running = boot_id();
    let slot = site
        .curl(&format!("http://{SYSTEM}/VirtualMedia/Cd"))
        .args(["--user", "root:calvin"])
        .succeed();
    assert_eq!(serde_json::from_str::<Value>(&slot).unwrap()["Inserted"], false);
    assert_eq!(install.get("returnedToISO"), None);

    site.kubectl("delete bmh w0").succeed();
    site.apply(&host);
    site.await_condition("bmh/w0", "Provisioned", "True");
    eventually(|| {
        site.get("bmh/w0")["status"]["history"]
            .get("ejectedFor")
            .cloned()
            .ok_or("it is not settled".into())
    });
    assert_eq!((boot_id(), site.status(&agent)["install"].take()), (running, install));
    assert_eq!(server.lock().unwrap().power_ons, 1);
}
