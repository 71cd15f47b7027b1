//! How this system stands, from sysfs and from its disks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_assisted_api::resident::{ArrayReport, DiskReport, SystemReport};
use muster_hardware::health::{self, HealthProtocol};

const BETWEEN_HEALTH_CHECKS: Duration = Duration::from_secs(600);

/// What lies below these comes and goes: volumes that are attached for pods, and sticks.
const VISITORS: [&str; 4] = ["/session", "/rport-", "/nvme-fabrics/", "/usb"];

/// A file of sysfs, or nothing where that cannot be read.
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// The entries of a folder of sysfs that stand for hardware, by name.
fn devices(folder: &str) -> BTreeMap<String, PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let all = all.filter(|entry| entry.path().join("device").exists());
    all.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).collect()
}

fn disks() -> impl Iterator<Item = (String, PathBuf)> {
    devices("/sys/block").into_iter().filter(|(_, path)| {
        let place = fs::canonicalize(path).unwrap_or_default();
        read(path.join("removable")) == "0"
            && read(path.join("hidden")) != "1"
            && !VISITORS.iter().any(|it| place.to_string_lossy().contains(it))
    })
}

fn arrays() -> Vec<ArrayReport> {
    let all = fs::read_dir("/sys/block").into_iter().flatten().flatten();
    let mut arrays = Vec::from_iter(all.filter_map(|entry| {
        let missing: u32 = read(entry.path().join("md/degraded")).parse().ok()?;
        Some(ArrayReport {
            name: entry.file_name().to_string_lossy().into(),
            is_degraded: missing > 0,
        })
    }));
    arrays.sort_by(|a, b| a.name.cmp(&b.name));
    arrays
}

fn faults(name: &str, path: &Path) -> Option<Vec<&'static str>> {
    let protocol = match read(path.join("device/vendor")).as_str() {
        _ if name.starts_with("nvme") => HealthProtocol::Nvme,
        "ATA" => HealthProtocol::Ata,
        _ if name.starts_with("sd") => HealthProtocol::Scsi,
        _ => return None,
    };
    health::faults(&health::read(&File::open(format!("/dev/{name}")).ok()?, protocol).ok()?)
}

/// Each disk's faults, by name. A thread of its own asks for them, as a disk that hangs must not silence the host.
pub struct Survey(Arc<Mutex<BTreeMap<String, Vec<&'static str>>>>);

impl Survey {
    pub fn start() -> Self {
        let (this, shared) = {
            let known = Arc::default();
            (Self(Arc::clone(&known)), known)
        };
        std::thread::spawn(move || {
            loop {
                for (name, path) in disks() {
                    let found = faults(&name, &path).unwrap_or_default();
                    Mutex::lock(&shared)
                        .unwrap_or_else(PoisonError::into_inner)
                        .insert(name, found);
                }
                std::thread::sleep(BETWEEN_HEALTH_CHECKS);
            }
        });
        this
    }

    pub fn report(&self) -> SystemReport {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let disk = |(name, path): (String, PathBuf)| {
            let ids = ["wwid", "device/wwid", "serial"].map(|file| read(path.join(file)));
            let faults = known.get(&name).into_iter().flatten().map(|it| (*it).into()).collect();
            let id = ids.into_iter().find(|id| !id.is_empty()).unwrap_or(name);
            DiskReport { id: Vec::from_iter(id.split_whitespace()).join(" "), faults }
        };
        let mut disks = Vec::from_iter(disks().map(disk));
        disks.sort_by(|a, b| a.id.cmp(&b.id));
        // A virtual function leaves for a pod's network.
        let links = devices("/sys/class/net").into_iter();
        let links = links.filter(|(_, it)| {
            read(it.join("carrier")) == "1" && !it.join("device/physfn").exists()
        });
        SystemReport {
            boot_id: read("/proc/sys/kernel/random/boot_id"),
            kernel: read("/proc/sys/kernel/osrelease"),
            disks,
            arrays: arrays(),
            links: links.map(|(name, _)| name).collect(),
            ..SystemReport::default()
        }
    }
}
