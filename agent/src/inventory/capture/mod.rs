//! Gathers raw facts from the running machine. Nothing here writes to a device.

mod bmc;
mod ioctl;
mod kernel_log;
mod lldp;
pub mod medium;
mod memory;
mod netlink;
mod sysfs;
mod system;
mod uses;
mod watchdog;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use medium::wire_contents;
use watchdog::{Failure, Watchdog};

use super::facts::{self, Capture, Device, Node, Reading};
use super::interpret;

/// Long enough for a sleeping hard disk to spin up.
static WATCHDOG: Watchdog = Watchdog::new(Duration::from_secs(20));

/// Classes whose state tells whether a storage controller has finished starting.
const CONTROLLER_CLASSES: [&str; 2] = ["/sys/class/nvme", "/sys/class/scsi_host"];

/// Everything about this machine.
pub fn machine() -> Capture {
    let mut capture = Capture {
        capture_version: facts::VERSION,
        udev: sysfs::udev_state(),
        ..Capture::default()
    };
    // Controllers come before disks, so that one seen as ready has its disks in the list.
    add_devices(&mut capture, pci_devices());
    add_devices(&mut capture, CONTROLLER_CLASSES.into_iter().flat_map(sysfs::list));
    add_devices(
        &mut capture,
        ["/sys/class/net", "/sys/class/scsi_device", "/sys/bus/node/devices"]
            .into_iter()
            .flat_map(sysfs::list),
    );
    let disks = gather(&mut capture, "the list of disks", whole_disks);
    add_devices(&mut capture, disks.unwrap_or_else(|| hardware_under("/sys/block").collect()));
    capture.udev = capture.udev.max(sysfs::udev_state());

    capture.system =
        gather(&mut capture, "processors and memory", system::summary).unwrap_or_default();
    capture.files = gather(&mut capture, "firmware tables", || Ok::<_, Failure>(system::files()))
        .unwrap_or_default();
    capture.network = network();
    capture.neighbors = neighbors();
    capture.firmware_messages = kernel_log::firmware_messages().into();
    capture.bmc = WATCHDOG
        .ask("the BMC", bmc::read)
        .unwrap_or_else(|failure| Err(io::Error::other(failure)))
        .transpose()
        .map(Reading::from);
    capture.uses = uses::read().into();
    memory::frugally(|| read_media(&mut capture));
    read_health(&mut capture);
    capture
}

/// The firmware's tables, the network controllers and the network.
pub fn without_disks() -> Capture {
    let mut capture = Capture::default();
    add_devices(&mut capture, pci_devices().chain(sysfs::list("/sys/class/net")));
    capture.files = gather(&mut capture, "firmware tables", || Ok::<_, Failure>(system::files()))
        .unwrap_or_default();
    capture.network = network();
    capture.firmware_messages = kernel_log::firmware_messages().into();
    capture
}

/// The block devices alone, as sysfs and udev describe them.
pub fn unopened_disks() -> Capture {
    let mut capture =
        Capture { udev: sysfs::udev_state(), uses: uses::read().into(), ..Capture::default() };
    add_devices(&mut capture, sysfs::list("/sys/block"));
    capture
}

/// Differs when a device came or went, a controller or a hung device answered, a disk was mounted or released, or a
/// link, address, route or neighbour changed. Take it before the survey that it stands for.
pub fn change_token() -> u64 {
    let mut hasher = DefaultHasher::new();
    sysfs::text("/sys/kernel/uevent_seqnum").hash(&mut hasher);
    for controller in CONTROLLER_CLASSES.into_iter().flat_map(sysfs::list) {
        sysfs::text(controller.join("state")).hash(&mut hasher);
    }
    (sysfs::udev_state(), WATCHDOG.late_returns(), uses::read().ok(), network(), neighbors())
        .hash(&mut hasher);
    hasher.finish()
}

/// A device number as sysfs writes it.
pub fn device_number(device: u64) -> String {
    format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device))
}

fn reading<T, E: std::fmt::Display>(answer: Result<Result<T, E>, Failure>) -> Reading<T> {
    answer.map_or_else(|failure| Err::<T, _>(failure).into(), Reading::from)
}

/// Makes one call under the watchdog, and notes in the capture if it fails.
fn gather<T, E>(capture: &mut Capture, subject: &str, call: fn() -> Result<T, E>) -> Option<T>
where
    T: Send + 'static,
    E: std::fmt::Display + 'static,
{
    match reading(WATCHDOG.ask(subject, move || call().map_err(|error| error.to_string()))) {
        Reading::Value(value) => Some(value),
        Reading::Unreadable { unreadable } => {
            capture.failures.insert(subject.into(), unreadable);
            None
        }
    }
}

fn network() -> Reading<facts::Network> {
    reading(WATCHDOG.ask("the network", netlink::read))
}

fn neighbors() -> Reading<Vec<facts::LinkNeighbors>> {
    reading(WATCHDOG.ask("systemd-networkd", lldp::read))
}

fn hardware_under(folder: &str) -> impl Iterator<Item = PathBuf> {
    let all = sysfs::list(folder).into_iter();
    all.filter(|device| !interpret::is_memory_or_file(&sysfs::file_name(device)))
}

/// block-utils is asked about each block device, as its own list comes from a scan of every device of any kind.
fn whole_disks() -> block_utils::BlockResult<Vec<PathBuf>> {
    let mut disks = Vec::new();
    for device in hardware_under("/sys/class/block") {
        match block_utils::get_block_dev_property(&device, "DEVTYPE") {
            Ok(kind) if kind.as_deref() == Some("partition") => {}
            Ok(_) => disks.push(device),
            Err(error) if device.exists() => return Err(error),
            // It was unplugged meanwhile.
            Err(_) => {}
        }
    }
    Ok(disks)
}

/// A server has hundreds of PCI functions, and few are of interest.
fn pci_devices() -> impl Iterator<Item = PathBuf> {
    let all = sysfs::list("/sys/bus/pci/devices").into_iter();
    all.filter(|device| interpret::PciRole::of(&sysfs::text(device.join("class"))).is_some())
}

fn add_devices(capture: &mut Capture, links: impl IntoIterator<Item = PathBuf>) {
    let paths: Vec<_> = links.into_iter().filter_map(|link| sysfs::resolve(&link)).collect();
    let known: Arc<BTreeSet<_>> = Arc::new(capture.devices.keys().map(PathBuf::from).collect());
    let calls = paths.iter().cloned().map(|path| {
        let known = known.clone();
        (path.to_string_lossy().into_owned(), move || sysfs::family(&path, &known))
    });
    for (path, answer) in paths.iter().zip(WATCHDOG.ask_each(calls)) {
        let hung = || Device { subsystem: sysfs::subsystem(path), hung: true, ..Device::default() };
        for (path, device) in
            answer.unwrap_or_else(|_| [(path.to_string_lossy().into_owned(), hung())].into())
        {
            capture.devices.entry(path).or_insert(device);
        }
    }
}

fn read_media(capture: &mut Capture) {
    let reads = interpret::worth_opening(capture).map(|disk| (disk, medium::Target::read));
    for (path, answer) in ask_disks("the contents", reads) {
        if matches!(answer, Err(Failure::NoAnswer)) {
            capture.devices.entry(path.clone()).and_modify(|disk| disk.hung = true);
        }
        capture.media.insert(path, reading(answer));
    }
}

fn read_health(capture: &mut Capture) {
    let questions = interpret::worth_opening(capture).filter_map(|disk| {
        let protocol = interpret::health_protocol(disk)?;
        Some((disk, move |target: &medium::Target| {
            muster_hardware::health::read(&target.open(0)?, protocol)
        }))
    });
    capture.health = ask_disks("the health", questions)
        .into_iter()
        .map(|(path, answer)| (path, reading(answer)))
        .collect();
}

/// Gives each answer with the disk's path in sysfs. A disk that has hung is not troubled further.
fn ask_disks<'a, T, F>(
    topic: &str,
    questions: impl Iterator<Item = (Node<'a>, F)>,
) -> Vec<(String, Result<T, Failure>)>
where
    T: Send + 'static,
    F: FnOnce(&medium::Target) -> T + Send + 'static,
{
    let calls = questions.filter(|(disk, _)| !disk.device.hung).map(|(disk, question)| {
        let target = medium::Target::new(disk);
        (disk.path.to_owned(), (format!("{topic} of {}", disk.path), move || question(&target)))
    });
    let (paths, calls): (Vec<_>, Vec<_>) = calls.unzip();
    paths.into_iter().zip(WATCHDOG.ask_each(calls)).collect()
}
