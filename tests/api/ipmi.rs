//! IPMI, through the real ipmitool and against OpenIPMI's simulator.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;

use crate::lab::{IpmiSimulator, Run, Site, eventually_says};

const MAC: &str = "02:00:00:00:00:00";

#[test]
fn a_machine_is_started_by_the_network_paired_installed_and_switched() {
    let mut site = Site::start();
    let bmc = IpmiSimulator::start(&site, "SIM00000000");
    site.tiny_lab();
    site.apply(&IpmiSimulator::bare_metal_host(&site, ""));
    site.await_condition("bmh/w0", "Manageable", "set spec.bootMACAddress");
    let mut host = IpmiSimulator::bare_metal_host(&site, MAC);
    host["spec"]["bmc"]["address"] = "127.0.0.1:6230".into();
    site.apply(&host);
    site.await_condition("bmh/w0", "Provisioned", "start that with --netboot");
    assert_eq!(bmc.commands(), "boot=pxe power=1");

    let _agent = site.simulate("host", &site.config("lab"), "--hosts 1");
    site.await_stage(&site.await_agent(), "Done");
    site.kill_service();
    site.start_service();
    site.muster("host power restart w0 --yes").succeed();
    assert_eq!(bmc.commands(), "boot=pxe power=1 boot=default shutdown=1 power=1");
    assert_eq!(site.get("bmh/w0")["status"]["health"]["status"], "OK");

    site.kubectl("patch secret bmc -p").arg(r#"{"stringData": {"password": "hunter2"}}"#).succeed();
    site.patch("bmh/w0", json!({"online": false}));
    eventually_says("rejected the user name or password", || {
        site.get("bmh/w0")["status"].to_string()
    });
    assert!(!(site.log() + &site.events()).contains("hunter2"));
}

#[test]
fn the_command_line_switches_describes_and_opens_the_console() {
    let site = Site::empty(&[]);
    let serial_port = TcpListener::bind("127.0.0.1:6231").unwrap();
    let bmc = IpmiSimulator::start(&site, "S1234");
    std::fs::write(site.path("password"), "calvin\r\n").unwrap();
    let muster = |command: &str| {
        let mut muster = site.muster(&format!(
            "bmc {command} --address {} --username root --password-file",
            IpmiSimulator::ADDRESS
        ));
        muster.arg(site.path("password"));
        muster
    };
    let info = muster("info").succeed();
    assert!(
        info.contains("Acme, Server") && info.contains("S1234") && info.contains("Off"),
        "{info}"
    );
    assert!(muster("boot --iso http://127.0.0.1/a.iso").fail().contains("--network"));
    muster("boot --network").succeed();
    assert!(muster("boot --network --no-restart").fail().contains("running"));
    muster("eject --boot-from-disk").succeed();
    assert_eq!(muster("power off").succeed(), "Off");
    assert_eq!(bmc.commands(), "boot=pxe power=1 boot=default power=0");

    let mut console =
        muster("console").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let (mut machine, mut keys, mut heard) =
        (serial_port.accept().unwrap().0, console.stdin.take().unwrap(), [0; 6]);
    keys.write_all(b"hello\r").unwrap();
    machine.read_exact(&mut heard).unwrap();
    assert_eq!(&heard, b"hello\r");
    let arguments = std::process::Command::new("ps")
        .args(["-o", "args=", "--ppid", &console.id().to_string()])
        .succeed();
    assert!(arguments.contains("sol activate") && !arguments.contains("calvin"), "{arguments}");
    keys.write_all(b"~.").unwrap();
    assert!(console.wait().unwrap().success());

    std::fs::write(site.path("password"), "wrong").unwrap();
    assert!(muster("power").fail().contains("rejected the user name or password"));
    drop(bmc);
    assert!(muster("power").fail().contains("does not answer IPMI"));
}
