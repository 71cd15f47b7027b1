//! Virtual machines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{Daemon, Run, Site, eventually, eventually_says};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Firmware {
    Bios,
    Uefi,
    /// UEFI that trusts only Microsoft's keys, as servers are shipped.
    SecureBoot,
    /// UEFI on an emulated arm64 machine.
    Arm64,
}

/// A file that a machine has as a disk.
#[derive(Clone)]
pub struct Disk {
    pub path: PathBuf,
}

impl Disk {
    pub fn blank(site: &Site, name: &str, mebibytes: u64) -> Self {
        let path = site.path(&format!("{name}.disk"));
        File::create(&path).unwrap().set_len(mebibytes << 20).unwrap();
        Self { path }
    }

    /// A disk with someone's filesystem on top of random bytes.
    pub fn with_data(site: &Site, name: &str, mebibytes: u64) -> Self {
        let disk = Self::blank(site, name, 0);
        let mut noise = File::open("/dev/urandom").unwrap().take(mebibytes << 20);
        std::io::copy(&mut noise, &mut File::create(&disk.path).unwrap()).unwrap();
        Command::new("mkfs.ext4")
            .args(["-q", "-F", "-E", "nodiscard", "-L", name])
            .arg(&disk.path)
            .succeed();
        disk
    }

    pub fn digest(&self) -> String {
        super::images::sha256(&self.path)
    }

    /// When it was last written. This tells as much as a digest, sooner, about a disk that must not be touched.
    pub fn last_write(&self) -> std::time::SystemTime {
        self.path.metadata().unwrap().modified().unwrap()
    }
}

/// A machine with 512 MiB of RAM, switched off. What is attached to it and its UEFI variables outlast power cuts.
#[derive(Clone)]
pub struct Machine {
    folder: PathBuf,
    key: PathBuf,
    number: u8,
    pub firmware: Firmware,
    /// What follows the options of the one NIC's user network; `None` for no such NIC.
    pub user_network: Option<String>,
    /// Where SSH reaches a machine that has no user network.
    pub address: Option<&'static str>,
    /// Without one, [`Vm::console`] stays empty.
    pub has_serial_port: bool,
    pub arguments: Vec<String>,
    drives: usize,
}

impl Machine {
    /// `number` tells the machines of one lab apart.
    pub fn new(site: &Site, number: u8, firmware: Firmware) -> Self {
        let folder = site.path(&format!("machine-{number}"));
        std::fs::create_dir(&folder).unwrap();
        let user_network = Some(String::new());
        Self {
            folder,
            key: site.path("key"),
            number,
            firmware,
            user_network,
            address: None,
            has_serial_port: true,
            arguments: Vec::new(),
            drives: 0,
        }
    }

    pub fn mac(&self) -> String {
        format!("52:54:00:00:00:{:02x}", self.number)
    }

    /// Adds QEMU arguments, separated by spaces.
    pub fn with(mut self, arguments: &str) -> Self {
        self.arguments.extend(arguments.split_whitespace().map(String::from));
        self
    }

    /// Attaches `disk` as `device`, such as `nvme,serial=A`. Its writes are slowed, so that a test can step in.
    pub fn with_disk(mut self, disk: &Disk, device: &str) -> Self {
        self.drives += 1;
        let (id, path) = (self.drives, disk.path.display());
        let options = "format=raw,cache=unsafe,discard=unmap,throttling.bps-write=100000000";
        self.with(&format!(
            "-drive if=none,id=drive{id},file={path},{options} -device {device},drive=drive{id}"
        ))
    }

    /// Attaches `iso` as a CD that comes first in the boot order.
    pub fn with_cd(self, iso: &Path) -> Self {
        let drive = format!("if=none,id=cd,media=cdrom,readonly=on,file={}", iso.display());
        let device = if self.firmware == Firmware::Arm64 { "scsi-cd" } else { "ide-cd,bus=ide.0" };
        self.with(&format!("-drive {drive} -device {device},drive=cd,bootindex=1"))
    }

    fn ssh_port(&self) -> u16 {
        2200 + u16::from(self.number)
    }

    pub fn power_on(&self) -> Vm {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        // /dev/kvm can exist where a guest would hang.
        let has_kvm = cpuinfo.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
            && File::options().write(true).open("/dev/kvm").is_ok();
        let is_arm = self.firmware == Firmware::Arm64;
        let mut qemu =
            Command::new(if is_arm { "qemu-system-aarch64" } else { "qemu-system-x86_64" });
        qemu.args([
            "-nodefaults",
            "-m",
            "512",
            "-display",
            "none",
            "-serial",
            if self.has_serial_port { "stdio" } else { "none" },
        ]);
        let board = match (is_arm, has_kvm) {
            (true, _) => "-machine virt -accel tcg -cpu cortex-a57",
            (false, true) => "-machine q35 -vga std -accel kvm -cpu host",
            // Emulating newer vector instructions is slower than doing without.
            (false, false) => "-machine q35 -vga std -accel tcg -cpu qemu64",
        };
        qemu.args(board.split(' '));
        qemu.args(["-device", "virtio-rng-pci", "-device", "virtio-scsi-pci,id=scsi"]);
        qemu.arg("-qmp")
            .arg(format!("unix:{},server=on,wait=off", self.folder.join("qmp").display()));
        if let Some(options) = &self.user_network {
            qemu.arg("-netdev")
                .arg(format!("user,id=net,hostfwd=tcp:127.0.0.1:{}-:22{options}", self.ssh_port()));
            qemu.arg("-device")
                .arg(format!("virtio-net-pci,netdev=net,romfile=,mac={}", self.mac()));
        }
        if self.firmware == Firmware::SecureBoot {
            qemu.args(["-machine", "smm=on"]);
            qemu.args(["-global", "driver=cfi.pflash01,property=secure,value=on"]);
        }
        if self.firmware != Firmware::Bios {
            let file = |part| match self.firmware {
                Firmware::Arm64 => format!("/usr/share/AAVMF/AAVMF_{part}.fd"),
                Firmware::SecureBoot => format!("/usr/share/OVMF/OVMF_{part}_4M.ms.fd"),
                _ => format!("/usr/share/OVMF/OVMF_{part}_4M.fd"),
            };
            let variables = self.folder.join("variables");
            if !variables.exists() {
                std::fs::copy(file("VARS"), &variables).unwrap();
            }
            qemu.arg("-drive")
                .arg(format!("if=pflash,format=raw,readonly=on,file={}", file("CODE")));
            qemu.arg("-drive").arg(format!("if=pflash,format=raw,file={}", variables.display()));
        }
        let unused = |boot: &PathBuf| !boot.exists();
        let console =
            (1..).map(|boot| self.folder.join(format!("console-{boot}.log"))).find(unused).unwrap();
        let mut process = Daemon::start(qemu.args(&self.arguments), &console);
        let monitor = eventually(|| {
            process.assert_running();
            UnixStream::connect(self.folder.join("qmp")).map_err(|error| error.to_string())
        });
        let mut vm = Vm { machine: self.clone(), process, monitor: BufReader::new(monitor) };
        vm.command("qmp_capabilities", json!({}));
        vm
    }
}

/// A running machine. Dropping it cuts its power.
pub struct Vm {
    machine: Machine,
    process: Daemon,
    monitor: BufReader<UnixStream>,
}

impl Vm {
    /// Runs a command of QEMU's machine protocol.
    pub fn command(&mut self, name: &str, arguments: Value) -> Value {
        writeln!(self.monitor.get_mut(), "{}", json!({"execute": name, "arguments": arguments}))
            .unwrap();
        let replies = (&mut self.monitor)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut reply = replies
            .into_iter()
            .find(|reply| reply.get("return").or(reply.get("error")).is_some())
            .unwrap();
        assert!(reply.get("error").is_none(), "{name}: {reply}");
        reply["return"].take()
    }

    /// All that the serial port has shown since the power came on.
    pub fn console(&self) -> String {
        self.process.log()
    }

    #[track_caller]
    pub fn await_console(&self, wanted: &str) -> String {
        eventually_says(wanted, || self.console())
    }

    /// SSH with the InfraEnv's key: as `root` in the live system, and as `debian` in the installed one.
    pub fn ssh(&self, user: &str, command: &str) -> Command {
        let mut ssh = Command::new("ssh");
        let forwarded = ("127.0.0.1", self.machine.ssh_port());
        let (host, port) = self.machine.address.map_or(forwarded, |address| (address, 22));
        ssh.args(["-F", "/dev/null", "-p", &port.to_string(), "-i"]).arg(&self.machine.key);
        for option in [
            "BatchMode=yes",
            "IdentitiesOnly=yes",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
            "ConnectTimeout=60",
            "ServerAliveInterval=30",
        ] {
            ssh.args(["-o", option]);
        }
        ssh.arg(format!("{user}@{host}")).arg(command);
        ssh
    }

    /// Runs `command` once `user` can log in.
    #[track_caller]
    pub fn run(&self, user: &str, command: &str) -> String {
        eventually(|| self.ssh(user, "true").attempt());
        self.ssh(user, command).succeed()
    }

    /// Has `user` reboot the installed system, and waits until it is back.
    #[track_caller]
    pub fn reboot(&self, user: &str) {
        const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";
        let before = self.run(user, BOOT_ID);
        // The connection may end before the command does.
        let _ = self.ssh(user, "sudo systemctl reboot").attempt();
        eventually(|| match self.ssh(user, BOOT_ID).attempt()? {
            now if now == before => Err("it has not rebooted".into()),
            _ => Ok(()),
        });
    }
}
