//! Making the discovery image the next thing that this machine boots, and only the next.
//!
//! A UEFI boot entry comes first. It resets the hardware, and under Secure Boot the firmware trusts Debian's shim
//! where another distribution's kernel would not trust Debian's kernel.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use hyper::Method;
use muster_assisted_api::Architecture;
use muster_assisted_api::static_network::TAKEN_OVER_PATH;
use muster_hardware::efi::{self, EFIVARS, Variables};
use rustix::fs::{major, minor};

use crate::service::{Connection, PATIENCE};
use crate::survey::read;

const LABEL: &str = "Muster discovery";

/// Below the EFI system partition.
const FOLDER: &str = "EFI/muster";

/// The first place where the discovery image's GRUB, which is built for CDs, looks. No installed GRUB reads it.
const SCRIPT: &str =
    Architecture::NATIVE.either("boot/grub/x86_64-efi/grub.cfg", "boot/grub/arm64-efi/grub.cfg");

const SHIM: &str = Architecture::NATIVE.either("shimx64.efi", "shimaa64.efi");
const GRUB: &str = Architecture::NATIVE.either("grubx64.efi", "grubaa64.efi");

/// For kexec, which needs its files only while it loads them.
const SCRATCH: &str = "/var/tmp/muster-discovery";

/// A kernel that panics then restarts the machine, which boots its old system.
const ON_PANIC: &str = "panic=30";

const NO_ESP: &str = "no EFI system partition of a GPT disk is mounted at /boot/efi, /efi or /boot, or the machine booted by BIOS";

/// Where the EFI system partition is mounted, and how the firmware names it.
fn system_partition() -> Option<(PathBuf, efi::Partition)> {
    let mounts = Path::new(EFIVARS).exists().then(|| read("/proc/mounts"))?;
    let is_fat =
        |place: &&str| mounts.lines().any(|line| line.contains(&format!(" {place} vfat ")));
    let place = ["/boot/efi", "/efi", "/boot"].into_iter().find(is_fat)?;
    let device = fs::metadata(place).ok()?.dev();
    let number = |file: &str| {
        read(format!("/sys/dev/block/{}:{}/{file}", major(device), minor(device)))
            .parse::<u64>()
            .ok()
    };
    let mut links = fs::read_dir("/dev/disk/by-partuuid").ok()?.flatten();
    let link = links.find(|link| fs::metadata(link.path()).is_ok_and(|it| it.rdev() == device))?;
    // sysfs counts in 512 bytes, and the firmware in the disk's own sectors.
    let sector = number("../queue/logical_block_size")? / 512;
    let partition = efi::Partition {
        number: number("partition")?.try_into().ok()?,
        sectors: (number("start")?.checked_div(sector)?, number("size")?.checked_div(sector)?),
        signature: Ok(link.file_name().to_str()?.parse().ok()?),
    };
    Some((place.into(), partition))
}

fn load_option(partition: &efi::Partition) -> Vec<u8> {
    efi::load_option(LABEL, partition, &format!("/{FOLDER}/{SHIM}").replace('/', "\\"))
}

/// Why neither way is open, where that is known without trying.
pub fn obstacle() -> Option<String> {
    let has_kexec = Path::new("/sys/kernel/kexec_loaded").exists()
        && read("/proc/sys/kernel/kexec_load_disabled") != "1";
    (!has_kexec && system_partition().is_none())
        .then(|| format!("its kernel allows no kexec, and {NO_ESP}"))
}

/// Removes what an attempt has left, which holds the InfraEnv's token.
pub fn clean_up() {
    let _ = fs::remove_dir_all(SCRATCH);
    let Some((place, partition)) = system_partition() else { return };
    if fs::remove_dir_all(place.join(FOLDER)).is_ok() {
        let _ = fs::remove_file(place.join(SCRIPT));
        remove_boot_entry(&Variables::at(EFIVARS.as_ref()), &load_option(&partition));
    }
}

/// Removes the boot entry `own`, and `BootNext` if it names that entry.
fn remove_boot_entry(variables: &Variables<'_>, own: &[u8]) {
    let next = variables.get("BootNext").ok().flatten().unwrap_or_default();
    for (number, _) in
        variables.boot_entries().into_iter().flatten().filter(|(_, entry)| *entry == own)
    {
        if next == number.to_le_bytes() {
            let _ = variables.remove("BootNext");
        }
        let _ = variables.remove(&efi::entry_name(number));
    }
}

/// Gives the command of systemctl that then boots the discovery image.
pub async fn prepare(connection: &mut Connection<'_>) -> anyhow::Result<&'static str> {
    let mut arguments = Vec::new();
    connection
        .fetch((Method::GET, "discovery/arguments"), Vec::new(), PATIENCE, &mut arguments)
        .await?;
    let arguments = format!("{ON_PANIC} {}", String::from_utf8(arguments)?);
    let Err(by_uefi) = add_boot_entry(connection, &arguments).await else { return Ok("reboot") };
    clean_up();
    let by_kexec = load_for_kexec(connection, &arguments).await;
    let _ = fs::remove_dir_all(SCRATCH);
    by_kexec
        .map(|()| "kexec")
        .map_err(|why| anyhow!("by kexec: {why:#}; by a UEFI boot entry: {by_uefi:#}"))
}

async fn download(
    connection: &mut Connection<'_>,
    folder: &Path,
    name: &str,
) -> anyhow::Result<()> {
    let path = folder.join(name);
    let work = async {
        fs::create_dir_all(folder)?;
        let mut file = File::create(&path)?;
        connection
            .fetch((Method::GET, &format!("discovery/{name}")), Vec::new(), PATIENCE, &mut file)
            .await?;
        if name == "initrd" {
            add_network(&mut file, TAKEN_OVER_PATH.as_ref())?;
        }
        anyhow::Ok(file.sync_all()?)
    };
    work.await.with_context(|| format!("cannot fetch {}", path.display()))
}

async fn add_boot_entry(connection: &mut Connection<'_>, arguments: &str) -> anyhow::Result<()> {
    let (place, partition) = system_partition().context(NO_ESP)?;
    ensure!(!place.join(SCRIPT).exists(), "{SCRIPT} on the EFI system partition is another's");
    let folder = place.join(FOLDER);
    for name in [SHIM, GRUB, "vmlinuz", "initrd"] {
        download(connection, &folder, name).await?;
    }
    // GRUB puts double quotes of its own around an argument with a space, and goes on after a command that fails.
    let mut is_quoted = false;
    let words = arguments.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    let words = words
        .filter(|word| !word.is_empty())
        .map(|word| format!("'{}'", word.replace(['"', '\''], "")));
    let arguments = Vec::from_iter(words).join(" ");
    let script = format!(
        "if linux /{FOLDER}/vmlinuz {arguments}; then\nif initrd /{FOLDER}/initrd; then boot; fi\nfi\nreboot\n"
    );
    let path = place.join(SCRIPT);
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, script)?;
    rustix::fs::syncfs(File::open(&folder)?)?;
    Variables::at(EFIVARS.as_ref()).boot_next(&load_option(&partition))?;
    Ok(())
}

/// Has the live image find the static network in the file `network`, if that exists.
fn add_network(initrd: &mut File, network: &Path) -> anyhow::Result<()> {
    if !network.exists() {
        return Ok(());
    }
    let text = fs::read(network)?;
    let mut entry = cpio::NewcBuilder::new(&TAKEN_OVER_PATH[1..])
        .mode(0o100_644)
        .write(initrd, text.len().try_into()?);
    entry.write_all(&text)?;
    Ok(cpio::newc::trailer(entry.finish()?).map(drop)?)
}

/// The takeover script's part: loads what that has put in `folder`. It starts nothing.
pub fn load_from(folder: &Path) -> anyhow::Result<()> {
    add_network(
        &mut File::options().append(true).open(folder.join("initrd"))?,
        &folder.join("network.json"),
    )?;
    load(folder, &format!("{ON_PANIC} {}", fs::read_to_string(folder.join("arguments"))?))
}

async fn load_for_kexec(connection: &mut Connection<'_>, arguments: &str) -> anyhow::Result<()> {
    // It must be new and private: any user can make a folder there, and the initrd holds the InfraEnv's token.
    let _ = fs::remove_dir_all(SCRATCH);
    let made = fs::DirBuilder::new().mode(0o700).create(SCRATCH);
    made.with_context(|| format!("cannot create {SCRATCH}"))?;
    for name in ["vmlinuz", "initrd"] {
        download(connection, SCRATCH.as_ref(), name).await?;
    }
    load(SCRATCH.as_ref(), arguments)
}

#[allow(unsafe_code, reason = "kexec_file_load has no safe wrapper")]
fn load(folder: &Path, arguments: &str) -> anyhow::Result<()> {
    let (kernel, initrd) =
        (File::open(folder.join("vmlinuz"))?, File::open(folder.join("initrd"))?);
    let line = CString::new(arguments)?;
    let (length, flags): (_, libc::c_ulong) = (line.as_bytes_with_nul().len(), 0);
    // SAFETY: both descriptors are open, and `line` has that length and outlives the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_kexec_file_load,
            kernel.as_raw_fd(),
            initrd.as_raw_fd(),
            length,
            line.as_ptr(),
            flags,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(std::io::Error::last_os_error()).context("the kernel refuses it")
    }
}

/// Unloads whichever kernel is loaded for kexec, so the caller must know that it is the discovery image's.
#[allow(unsafe_code, reason = "kexec_file_load has no safe wrapper")]
pub fn unload() {
    let (no_file, length): (libc::c_int, usize) = (-1, 0);
    let (line, flags) =
        (std::ptr::null::<libc::c_char>(), libc::KEXEC_FILE_UNLOAD as libc::c_ulong);
    // SAFETY: with this flag the kernel uses none of the other arguments.
    let result =
        unsafe { libc::syscall(libc::SYS_kexec_file_load, no_file, no_file, length, line, flags) };
    if result != 0 {
        eprintln!("cannot unload the discovery kernel: {}", std::io::Error::last_os_error());
    }
}

#[cfg(test)]
mod tests {
    use muster_hardware::efi::Variables;

    #[test]
    fn boot_next_goes_with_the_entry_that_it_names_and_no_other() {
        for (order, expected) in [(["other", "own"], None), (["own", "other"], Some(vec![1, 0]))] {
            let folder = tempfile::tempdir().unwrap();
            let variables = Variables::at(folder.path());
            for entry in order {
                variables.boot_next(entry.as_bytes()).unwrap();
            }
            super::remove_boot_entry(&variables, b"own");
            assert_eq!(variables.get("BootNext").unwrap(), expected);
            let left = Vec::from_iter(variables.boot_entries().unwrap().into_values());
            assert_eq!(left, [b"other".to_vec()]);
        }
    }
}
