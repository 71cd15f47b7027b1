//! Gathers raw facts from the running machine. Nothing here writes to a device.

mod medium;
mod netlink;
mod sysfs;
mod system;
mod uses;
mod watchdog;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use medium::wire_contents;
use watchdog::{Failure, Watchdog};

use super::facts::{self, Capture, Device, Reading};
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
    add_devices(
        &mut capture,
        CONTROLLER_CLASSES.into_iter().flat_map(sysfs::list).chain(pci_devices()),
    );
    add_devices(
        &mut capture,
        ["/sys/class/net", "/sys/bus/scsi/devices"].into_iter().flat_map(sysfs::list),
    );
    let disks = gather(&mut capture, "the list of disks", block_utils::get_block_devices);
    let in_sysfs = |node: &PathBuf| {
        Path::new("/sys/block")
            .join(node.to_string_lossy().trim_start_matches("/dev/").replace('/', "!"))
    };
    let disks = disks
        .map_or_else(|| sysfs::list("/sys/block"), |nodes| nodes.iter().map(in_sysfs).collect());
    add_devices(
        &mut capture,
        disks.into_iter().filter(|disk| !interpret::is_memory_or_file(&sysfs::file_name(disk))),
    );
    capture.udev = capture.udev.max(sysfs::udev_state());

    capture.system =
        gather(&mut capture, "processors and memory", system::summary).unwrap_or_default();
    capture.files = gather(&mut capture, "firmware tables", || Ok::<_, Failure>(system::files()))
        .unwrap_or_default();
    capture.network = network();
    capture.uses = uses::read().into();
    read_media(&mut capture);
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
/// link, address or route changed. Take it before the survey that it stands for.
pub fn change_token() -> u64 {
    let mut hasher = DefaultHasher::new();
    sysfs::text("/sys/kernel/uevent_seqnum").hash(&mut hasher);
    for controller in CONTROLLER_CLASSES.into_iter().flat_map(sysfs::list) {
        sysfs::text(controller.join("state")).hash(&mut hasher);
    }
    (sysfs::udev_state(), WATCHDOG.late_returns(), uses::read().ok(), network()).hash(&mut hasher);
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

/// A server has hundreds of PCI functions, and few are of interest.
fn pci_devices() -> impl Iterator<Item = PathBuf> {
    let all = sysfs::list("/sys/bus/pci/devices").into_iter();
    all.filter(|device| interpret::PciRole::of(&sysfs::text(device.join("class"))).is_some())
}

fn add_devices(capture: &mut Capture, links: impl IntoIterator<Item = PathBuf>) {
    let paths: Vec<_> = links.into_iter().filter_map(|link| sysfs::resolve(&link)).collect();
    let calls = paths
        .iter()
        .cloned()
        .map(|path| (path.to_string_lossy().into_owned(), move || sysfs::family(&path)));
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
    let disks: Vec<_> = interpret::worth_opening(capture).collect();
    let answers = WATCHDOG.ask_each(disks.iter().map(|disk| {
        let target = medium::Target::new(*disk);
        (format!("the medium in {}", disk.path), move || target.read())
    }));
    capture.media = disks
        .iter()
        .zip(answers)
        .map(|(disk, answer)| (disk.path.to_owned(), reading(answer)))
        .collect();
}
