use std::fs;
use std::path::Path;

use muster_writer::boot_entry::{self, BootEntryError};
use muster_writer::disk::MIB;
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::{DEBIAN, DOS, ESP_GUID, FileDisk, run, shell};

const ARCH: &str = if cfg!(target_arch = "aarch64") { "aa64" } else { "x64" };

pub fn variable(efivars: &Path, name: &str) -> String {
    format!("{}/{name}-8be4df61-93ca-11d2-aa0d-00e098032b8c", efivars.display())
}

pub fn bootable(script: &str, offset_mib: u64) -> FileDisk {
    let disk = FileDisk::partitioned(16 * MIB, 512, script);
    let esp = format!("-i $1@@{offset_mib}M");
    let format = format!("mkfs.fat --offset {} $1 4096", offset_mib * 2048);
    shell(
        &format!(
            "{format}; mmd {esp} ::EFI ::EFI/BOOT; echo MZ | mcopy {esp} - ::EFI/BOOT/boot{ARCH}.efi"
        ),
        &disk.path,
    );
    disk
}

/// Entries 0 to 2: the network, the old system on the target, and a system on another disk. Also the old GUID.
pub fn firmware() -> (TempDir, Uuid) {
    let efivars = tempfile::tempdir().unwrap();
    let network = b"\x07\0\0\0\x01\0\0\0\x04\0P\0X\0E\0\0\0\x7f\xff\x04\0";
    fs::write(variable(efivars.path(), "Boot0000"), network).unwrap();
    fs::write(variable(efivars.path(), "BootOrder"), b"\x07\0\0\0\0\0").unwrap();
    for (label, ending) in [("old", "aaaa"), ("other", "bbbb")] {
        boot_entry::install(
            efivars.path(),
            &bootable(&DEBIAN.replace("5515", ending), 2),
            label,
            &[],
        )
        .unwrap();
    }
    (efivars, ESP_GUID.to_string().replace("5515", "aaaa").parse().unwrap())
}

fn menu(efivars: &TempDir) -> String {
    let folder = format!("EFIVARFS_PATH={}/", efivars.path().display());
    run(&["env", &folder, "LIBEFIVAR_OPS=efivarfs", "efibootmgr", "--verbose"])
}

#[test]
fn our_entry_goes_first_and_only_that_disks_dead_entries_are_pruned() {
    let (efivars, old) = firmware();
    let entry =
        boot_entry::install(efivars.path(), &bootable(DEBIAN, 2), "Muster", &[old]).unwrap();
    assert_eq!((entry.number, entry.pruned), (1, vec![1]));

    let menu = menu(&efivars);
    let drive = format!("Boot0001* Muster\tHD(15,GPT,{ESP_GUID},0x1000,0x2000)/");
    let loader = format!(r"\EFI\BOOT\BOOT{}.EFI", ARCH.to_uppercase());
    for expected in [
        "BootNext: 0001",
        "BootOrder: 0001,0002,0000",
        "Boot0000* PXE",
        "Boot0002* other",
        &drive,
        &loader,
    ] {
        assert!(menu.contains(expected), "no {expected} in\n{menu}");
    }
    assert!(!menu.contains("* old"), "{menu}");
}

#[test]
fn reinstalling_the_same_image_reuses_its_entry() {
    let ((efivars, _), disk) = (firmware(), bootable(DEBIAN, 2));
    let first = boot_entry::install(efivars.path(), &disk, "Muster", &[]).unwrap();
    let before = menu(&efivars);
    assert_eq!(boot_entry::install(efivars.path(), &disk, "Muster", &[ESP_GUID]).unwrap(), first);
    assert_eq!(menu(&efivars), before);
}

#[test]
fn an_erased_disks_entries_can_be_pruned() {
    let (efivars, old) = firmware();
    assert_eq!(boot_entry::prune(efivars.path(), &[old]).unwrap(), [1]);
    assert!(menu(&efivars).contains("BootOrder: 0002,0000\n"));
}

#[test]
fn an_mbr_disk_is_named_by_its_id() {
    let (efivars, _) = firmware();
    boot_entry::install(efivars.path(), &bootable(DOS, 1), "Muster", &[]).unwrap();
    assert!(menu(&efivars).contains("HD(1,MBR,0x1234abcd,0x800,0x2000)"), "{}", menu(&efivars));
}

#[test]
fn shim_is_found_on_each_kind_of_fat_where_there_is_no_default_loader() {
    for (bits, per_cluster) in [(12, 32), (16, 2), (32, 1)] {
        let disk =
            FileDisk::partitioned(64 * MIB, 512, "label: gpt\nstart=1MiB, size=40MiB, type=U\n");
        // So many files come first that the folder takes several clusters.
        let script = format!(
            "mkfs.fat -F {bits} -s {per_cluster} --offset 2048 $1 40960; mkdir -p $1.d/EFI/fedora; cd $1.d/EFI/fedora
             for n in $(seq 100); do echo >$n.mod; done; mcopy -s -i $1@@1M $1.d/EFI ::
             for name in grub shim; do echo MZ | mcopy -i $1@@1M - ::EFI/fedora/${{name}}{ARCH}.efi; done"
        );
        shell(&script, &disk.path);
        let entry =
            boot_entry::install(tempfile::tempdir().unwrap().path(), &disk, "Muster", &[]).unwrap();
        assert_eq!(entry.loader, format!(r"\EFI\FEDORA\SHIM{}.EFI", ARCH.to_uppercase()));
    }
}

#[test]
fn a_disk_without_a_loader_changes_nothing() {
    let (efivars, old) = firmware();
    let before = menu(&efivars);
    let result = boot_entry::install(
        efivars.path(),
        &FileDisk::partitioned(16 * MIB, 512, DEBIAN),
        "Muster",
        &[old],
    );
    assert!(matches!(result, Err(BootEntryError::NoLoader)));
    assert_eq!(menu(&efivars), before);
}

#[test]
fn damaged_entries_are_left_alone() {
    let (efivars, old) = firmware();
    let whole = fs::read(variable(efivars.path(), "Boot0001")).unwrap();
    for length in 0..whole.len() {
        fs::write(variable(efivars.path(), &format!("Boot01{length:02X}")), &whole[..length])
            .unwrap();
    }
    assert_eq!(boot_entry::prune(efivars.path(), &[old]).unwrap(), [1]);
}

#[test]
fn missing_variables_are_an_error_that_says_what_to_do() {
    let disk = bootable(DEBIAN, 2);
    let error =
        boot_entry::install(&disk.folder.path().join("absent"), &disk, "Muster", &[]).unwrap_err();
    assert!(error.to_string().contains("firmware's boot menu"), "{error}");
}
