//! What the agent may do only in the live image.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use muster_assisted_api::config::{LIVE_MARKER_PATH, Secret};
use muster_writer::boot_entry::EFIVARS;
use rustix::system::{RebootCommand, reboot};
use rustix::time::{ClockId, Timespec, clock_settime};

/// In RAM, so it lasts exactly as long as this boot.
const KEY_PATH: &str = "/run/muster/key";

/// The start-up scripts copy the agent's output to the second, and move that to the first when it is full.
const LOG_PATHS: [&str; 2] = ["/run/muster/agent.log.1", "/run/muster/agent.log"];

const SYSTEM_TRUST_PATH: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Proof that this is the live image, where nobody else's work can be disturbed.
#[derive(Clone, Copy, Debug)]
pub struct Live(());

impl Live {
    /// The marker alone could have been copied, so the root must also be the kernel's initial RAM filesystem.
    pub fn detect() -> Option<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
        let is_root = |line: &&str| line.split(' ').nth(1) == Some("/");
        let is_in_ram = mounts.lines().rfind(is_root)?.split(' ').nth(2) == Some("rootfs");
        (is_in_ram && Path::new(LIVE_MARKER_PATH).exists()).then_some(Self(()))
    }

    /// The key of this boot, which an agent that is started again finds.
    pub fn key(self) -> io::Result<Secret> {
        if let Some(key) = fs::read_to_string(KEY_PATH).ok().filter(|key| !key.is_empty()) {
            return Ok(Secret::new(key));
        }
        let key = Secret::generate();
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(KEY_PATH)?;
        file.write_all(key.expose().as_bytes())?;
        Ok(key)
    }

    /// Sets the system's clock, and the hardware's, which the installed system starts from.
    pub fn set_clock(self, time: Timestamp) -> io::Result<()> {
        let (tv_sec, tv_nsec) = (time.as_second(), time.subsec_nanosecond().into());
        clock_settime(ClockId::Realtime, Timespec { tv_sec, tv_nsec })?;
        if !Command::new("hwclock").args(["-w", "-u"]).status().is_ok_and(|end| end.success()) {
            tracing::warn!("cannot set the hardware clock; set it in the firmware's menu");
        }
        Ok(())
    }

    /// Has the live system's other programs trust the CAs in `bundle`.
    pub fn trust(self, bundle: &str) -> io::Result<()> {
        if bundle.is_empty() || fs::read_to_string(SYSTEM_TRUST_PATH)?.contains(bundle) {
            return Ok(());
        }
        write!(OpenOptions::new().append(true).open(SYSTEM_TRUST_PATH)?, "\n{bundle}")
    }

    /// The last `limit` bytes that the console has shown.
    pub fn log(self, limit: usize) -> Vec<u8> {
        let mut log = LOG_PATHS.map(|path| fs::read(path).unwrap_or_default()).concat();
        log.split_off(log.len().saturating_sub(limit))
    }

    /// Where the firmware's variables are, on UEFI.
    pub fn efi_variables(self) -> Option<&'static Path> {
        Some(Path::new(EFIVARS)).filter(|folder| folder.exists())
    }

    /// Opens the tray of the drive at `path`.
    #[allow(unsafe_code)]
    pub fn eject(self, path: &str) -> io::Result<()> {
        const CDROMEJECT: libc::Ioctl = 0x5309;
        let drive = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        // SAFETY: the request takes no argument, and the descriptor is open for the whole call.
        if unsafe { libc::ioctl(drive.as_raw_fd(), CDROMEJECT) } == 0 {
            Ok(())
        } else {
            Err(io::Error::last_os_error())
        }
    }

    /// Returns only if it fails.
    pub fn reboot(self) -> io::Result<()> {
        rustix::fs::sync();
        Ok(reboot(RebootCommand::Restart)?)
    }
}
