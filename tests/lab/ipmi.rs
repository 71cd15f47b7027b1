//! OpenIPMI's simulator of a BMC, on the lab's loopback.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Daemon, Run, Site, eventually, eventually_says};

const SETTINGS: &str = r#"name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 6230
  priv_limit admin
  allowed_auths_admin md5
  guid 00112233445566778899aabbccddeeff
endlan
user 2 true "root" "calvin" admin 10 md5
chassis_control "sh chassis"
sol "tcp:127.0.0.1:6231" 115200
"#;

/// The simulator runs this to read and to change its machine.
const CHASSIS: &str = r#"
if [ $1 = get ]; then echo "$2:$(cat $2)"; exit; fi
echo "$2=$3" >>commands
if [ $2 = shutdown ]; then echo 0 >power; else echo $3 >$2; fi
"#;

pub struct IpmiSimulator {
    folder: PathBuf,
    _process: Daemon,
}

/// A FRU with a product area, as the Platform Management FRU Information Storage Definition lays it out.
fn fru(serial: &str) -> String {
    let sealed = |mut area: Vec<u8>| {
        area.push(area.iter().fold(0, |sum: u8, byte| sum.wrapping_sub(*byte)));
        area
    };
    let mut product = vec![1, 8, 0];
    for field in ["Acme", "Server", "", "", serial, "", ""] {
        product.extend([0xc0 | field.len() as u8].into_iter().chain(field.bytes()));
    }
    product.push(0xc1);
    product.resize(63, 0);
    [sealed(vec![1, 0, 0, 0, 1, 0, 0]), sealed(product)]
        .concat()
        .iter()
        .map(|byte| format!(" {byte:#04x}"))
        .collect()
}

impl IpmiSimulator {
    pub const ADDRESS: &str = "ipmi://127.0.0.1:6230?ciphersuite=3";

    /// Its machine is off.
    pub fn start(site: &Site, serial: &str) -> Self {
        let folder = site.path("ipmi");
        std::fs::create_dir(&folder).unwrap();
        let machine = format!(
            "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nsel_enable 0x20 100 0x0a\n\
             mc_add_fru_data 0x20 0 128 data{}\nmc_enable 0x20\n",
            fru(serial)
        );
        for (name, text) in [
            ("settings", SETTINGS),
            ("machine", &machine),
            ("chassis", CHASSIS),
            ("power", "0"),
            ("commands", ""),
        ] {
            std::fs::write(folder.join(name), text).unwrap();
        }
        let mut simulator = Command::new("ipmi_sim");
        simulator.args("-n -c settings -f machine -s .".split(' ')).current_dir(&folder);
        let this = Self { _process: Daemon::start(&mut simulator, &site.path("ipmi.log")), folder };
        eventually(|| Self::ipmitool("mc info").attempt());
        this
    }

    pub fn ipmitool(arguments: &str) -> Command {
        let mut ipmitool = Command::new("ipmitool");
        ipmitool.args(
            format!("-I lanplus -H 127.0.0.1 -p 6230 -C 3 -U root -P calvin {arguments}")
                .split(' '),
        );
        ipmitool
    }

    /// All that has been done to the machine, such as `boot=pxe power=1`.
    pub fn commands(&self) -> String {
        std::fs::read_to_string(self.folder.join("commands")).unwrap().trim().replace('\n', " ")
    }

    #[track_caller]
    pub fn await_commands(&self, wanted: &str) -> String {
        eventually_says(wanted, || self.commands())
    }

    /// The manifest of its machine, whose Secret is stored.
    pub fn bare_metal_host(site: &Site, mac: &str) -> Value {
        site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc"}, "stringData": {"username": "root", "password": "calvin"}}));
        json!({
            "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost",
            "metadata": {"name": "w0", "labels": {"infraenvs.agent-install.openshift.io": "lab"}},
            "spec": {"online": true, "bootMACAddress": mac, "bmc": {"address": Self::ADDRESS, "credentialsName": "bmc"}},
        })
    }
}
