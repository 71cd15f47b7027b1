//! A virtual machine behind OpenStack's Redfish emulator.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::lab::{Daemon, Machine, Run, Site, Vm, eventually, workspace};

pub const UUID: &str = "11111111-1111-1111-1111-111111111111";
pub const SYSTEM: &str = "127.0.0.1:8000/redfish/v1/Systems/11111111-1111-1111-1111-111111111111";

/// The machine behind the emulator, which reports each change of power and media.
pub struct Server {
    machine: Machine,
    pub vm: Option<Vm>,
    pub power_ons: usize,
    has_cd: bool,
    /// What the emulator last said. A machine that a test has killed stays dead until that has been off.
    is_on: bool,
}

impl Server {
    fn follow(&mut self, system: &Value) {
        let iso = system["boot_image"]["Cd"][0].as_str().filter(|_| system["boot_device"] == "Cd");
        let was_on = std::mem::replace(&mut self.is_on, system["power_state"] == "On");
        match (&mut self.vm, self.is_on) {
            (_, false) => self.vm = None,
            (None, true) if was_on => {}
            (None, true) => {
                let machine = iso.map_or(self.machine.clone(), |iso| {
                    self.machine.clone().with_cd(Path::new(iso))
                });
                (self.vm, self.has_cd) = (Some(machine.power_on()), iso.is_some());
                self.power_ons += 1;
            }
            (Some(vm), true) if self.has_cd && iso.is_none() => {
                vm.command("human-monitor-command", json!({"command-line": "eject -f cd"}));
                self.has_cd = false;
            }
            (Some(_), true) => {}
        }
    }
}

fn read_notification(connection: &TcpStream) -> Value {
    let mut reader = BufReader::new(connection);
    let headers: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = headers
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    serde_json::from_reader(reader.take(length.unwrap())).unwrap()
}

pub fn start_emulator(site: &Site, machine: Machine) -> (Daemon, Arc<Mutex<Server>>) {
    let folder = site.path("sushy");
    std::fs::create_dir(&folder).unwrap();
    let mut python = Command::new(workspace().join("target/tools/sushy/bin/python"));
    let hash = python
        .args(["-c", "import bcrypt; print(bcrypt.hashpw(b'calvin', bcrypt.gensalt(4)).decode())"])
        .succeed();
    std::fs::write(folder.join("htpasswd"), format!("root:{hash}\n")).unwrap();
    let config = format!(
        "SUSHY_EMULATOR_LISTEN_IP = '127.0.0.1'\nSUSHY_EMULATOR_LISTEN_PORT = 8000\nSUSHY_EMULATOR_FAKE_DRIVER = True\n\
         SUSHY_EMULATOR_STATE_DIR = '{0}/state'\nSUSHY_EMULATOR_AUTH_FILE = '{0}/htpasswd'\n\
         EXTERNAL_NOTIFICATION_URL = 'http://127.0.0.1:8001/'\n\
         SUSHY_EMULATOR_FAKE_SYSTEMS = [{{'uuid': '{UUID}', 'name': 'w0', 'power_state': 'Off', \
         'external_notifier': True, 'nics': [{{'mac': '{1}'}}]}}]\n",
        folder.display(),
        machine.mac()
    );
    std::fs::write(folder.join("config"), config).unwrap();

    let server = Arc::new(Mutex::new(Server {
        machine,
        vm: None,
        power_ons: 0,
        has_cd: false,
        is_on: false,
    }));
    let (listener, followed) =
        (TcpListener::bind("127.0.0.1:8001").unwrap(), Arc::downgrade(&server));
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            followed
                .upgrade()
                .inspect(|server| server.lock().unwrap().follow(&read_notification(&connection)));
            connection
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .unwrap();
        }
    });
    let mut emulator = Command::new("sushy-emulator");
    emulator.arg("--config").arg(folder.join("config")).env("TMPDIR", &folder).env("no_proxy", "*");
    let emulator = Daemon::start(&mut emulator, &site.path("sushy.log"));
    eventually(|| site.curl("http://127.0.0.1:8000/redfish/v1/").attempt());
    (emulator, server)
}

/// The manifest of the machine with this MAC address, whose Secret is stored.
pub fn bare_metal_host(site: &Site, mac: &str) -> Value {
    let credentials = json!({"username": "cm9vdA==", "password": "Y2Fsdmlu"});
    site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": {"name": "w0-bmc"}, "data": credentials}));
    let bmc = json!({"address": format!("redfish-virtualmedia+http://{SYSTEM}"), "credentialsName": "w0-bmc", "disableCertificateVerification": true});
    json!({
        "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost",
        "metadata": {
            "name": "w0",
            "labels": {"infraenvs.agent-install.openshift.io": "lab"},
            "annotations": {"inspect.metal3.io": "disabled", "bmac.agent-install.openshift.io/role": "worker"},
        },
        "spec": {"automatedCleaningMode": "disabled", "bmc": bmc, "bootMACAddress": mac, "online": true},
    })
}
