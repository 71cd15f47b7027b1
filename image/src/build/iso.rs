//! Lays out the ISO: ISOLINUX for BIOS, shim and GRUB for UEFI, and partition tables so that it boots from a stick.

use std::path::Path;

use muster_assisted_api::Architecture;

use super::debian::{self, DebianParts};
use super::error::BuildError;
use super::host::{self, Tool};
use crate::arguments::{CommandLine, SLOT_SIZE};
use crate::manifest::{Extent, Layout};

pub(super) const TOOLS: [Tool; 3] = [host::MFORMAT, host::MCOPY, host::XORRISO];

const OVERLAY_SIZE: usize = 1 << 20;
const SECTOR_SIZE: u64 = 2048;

/// `@ARGUMENTS@` and its line's end become the slot that personalising overwrites.
const ISOLINUX_CONFIG: &str = include_str!("../../live/isolinux.cfg");
const GRUB_CONFIG: &str = include_str!("../../live/grub.cfg");
const SLOT_MARK: &str = "@ARGUMENTS@\n";
const GRUB_STICK_CONFIG: &str = include_str!("../../live/grub-stick.cfg");

/// A hybrid image is padded to a whole MiB anyway, and the 300 KiB of `-pad` serve only burnt CDs.
const X86_OPTIONS: &str = "
    -no-pad -isohybrid-mbr isohdpfx.bin -eltorito-catalog isolinux/boot.cat
    -eltorito-boot isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table
    -eltorito-alt-boot -e boot/efi.img -no-emul-boot -isohybrid-gpt-basdat";
const ARM_OPTIONS: &str =
    "-e boot/efi.img -no-emul-boot -efi-boot-part --efi-boot-image --protective-msdos-label";

fn mkisofs_options(architecture: Architecture) -> String {
    format!(
        "-rational-rock -volid MUSTER_LIVE {} -output base.iso iso",
        architecture.either(X86_OPTIONS, ARM_OPTIONS)
    )
}

/// All that shapes the ISO besides its content.
pub(super) fn recipe(architecture: Architecture) -> String {
    let settings = format!("{OVERLAY_SIZE} {SLOT_SIZE} {:?}", default_arguments(architecture));
    [ISOLINUX_CONFIG, GRUB_CONFIG, GRUB_STICK_CONFIG, &mkisofs_options(architecture), &settings]
        .join("\0")
}

/// An Arm server's firmware names its serial console to the kernel.
pub(super) fn default_arguments(architecture: Architecture) -> Vec<String> {
    let line = architecture.either("console=ttyS0,115200 console=tty0 quiet", "console=tty0 quiet");
    line.split(' ').map(String::from).collect()
}

/// Gives the ISO's bytes. `segments` follow Debian's in the initrd.
pub(super) fn make(
    parts: &DebianParts,
    segments: &[&[u8]],
    work: &Path,
) -> Result<(Vec<u8>, Layout), BuildError> {
    let (architecture, has_bios) = (parts.architecture, parts.architecture == Architecture::X86_64);
    let arguments = CommandLine::trusted(default_arguments(architecture));
    let (isolinux_config, isolinux_slot) = with_slot(ISOLINUX_CONFIG, &arguments.isolinux_slot());
    let (grub_config, grub_slot) = with_slot(GRUB_CONFIG, &arguments.grub_slot());
    for (path, content) in [
        ("muster/vmlinuz", parts.read(debian::KERNEL)?),
        ("muster/initrd", [parts.read(debian::INITRD)?, segments.concat()].concat()),
        ("muster/overlay", vec![0; OVERLAY_SIZE]),
        ("boot/grub/grub.cfg", grub_config),
        ("boot/efi.img", efi_partition(parts, work)?),
        // Signed GRUB looks for this file if it cannot tell where it was loaded from.
        (".disk/info", b"Muster live image\n".into()),
    ] {
        host::write(&work.join("iso").join(path), content)?;
    }
    if has_bios {
        host::write(&work.join("iso/isolinux/isolinux.bin"), parts.read(debian::ISOLINUX)?)?;
        host::write(&work.join("iso/isolinux/ldlinux.c32"), parts.read(debian::ISOLINUX_CORE)?)?;
        host::write(&work.join("iso/isolinux/isolinux.cfg"), isolinux_config)?;
        host::write(&work.join("isohdpfx.bin"), parts.read(debian::HYBRID_MBR)?)?;
    }

    let xorriso = |options: &str| {
        host::run(
            host::XORRISO
                .command()
                .current_dir(work)
                .arg("-no_rc")
                .args(options.split_whitespace()),
        )
    };
    xorriso(&format!(
        "-as mkisofs --set_all_file_dates ={} {}",
        host::EPOCH,
        mkisofs_options(architecture)
    ))?;
    let report = xorriso("-indev base.iso -find / -type f -exec report_lba")?;
    let slot = |path, start| {
        locate(&report, path)
            .map(|file| Extent { offset: file.offset + start, size: SLOT_SIZE as u64 })
    };
    let iso = host::read(&work.join("base.iso"))?;
    // mtools leaves each file of a new filesystem in one piece.
    let find = |file: Vec<u8>| {
        Some(Extent { offset: memchr::memmem::find(&iso, &file)? as u64, size: file.len() as u64 })
    };
    let loaders = find(parts.read(debian::SHIM)?).zip(find(parts.read(debian::GRUB)?));
    let layout = Layout {
        loaders: loaders.map(Into::into),
        kernel: locate(&report, "/muster/vmlinuz")?,
        initrd: locate(&report, "/muster/initrd")?,
        overlay: locate(&report, "/muster/overlay")?,
        isolinux_arguments: has_bios
            .then(|| slot("/isolinux/isolinux.cfg", isolinux_slot))
            .transpose()?,
        grub_arguments: slot("/boot/grub/grub.cfg", grub_slot)?,
    };
    Ok((iso, layout))
}

/// A configuration file, and where its slot starts.
fn with_slot(template: &str, slot: &[u8]) -> (Vec<u8>, u64) {
    let (before, after) = template.split_once(SLOT_MARK).unwrap_or((template, ""));
    ([before.as_bytes(), slot, after.as_bytes()].concat(), before.len() as u64)
}

fn efi_partition(parts: &DebianParts, work: &Path) -> Result<Vec<u8>, BuildError> {
    let efi = parts.architecture.efi();
    let files = [
        (format!("EFI/BOOT/BOOT{}.EFI", efi.to_uppercase()), parts.read(debian::SHIM)?),
        (format!("EFI/BOOT/grub{efi}.efi"), parts.read(debian::GRUB)?),
        ("boot/grub/grub.cfg".into(), GRUB_STICK_CONFIG.into()),
    ];
    let content_size: usize = files.iter().map(|(_, content)| content.len()).sum();
    // Tracks of 32 sectors, with 128 KiB to spare for the filesystem's own tables.
    let tracks = (content_size.div_ceil(32 * 512) + 8).to_string();
    let mtools = |tool: Tool, arguments: &[&str]| {
        host::run(tool.command().current_dir(work).args(["-i", "efi.img"]).args(arguments))
    };
    mtools(host::MFORMAT, &["-C", "-t", &tracks, "-h", "1", "-s", "32", "-N", "4d555354", "::"])?;
    for (path, content) in files {
        host::write(&work.join("efi").join(path), content)?;
    }
    mtools(host::MCOPY, &["-s", "efi/EFI", "efi/boot", "::"])?;
    host::read(&work.join("efi.img"))
}

/// Reads a line of xorriso's report: `File data lba: extent , first sector , sectors , bytes , 'path'`.
fn locate(report: &str, path: &str) -> Result<Extent, BuildError> {
    let quoted = format!("'{path}'");
    let extent = report.lines().find_map(|line| {
        match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [_, sector, _, size, name] if name == quoted => Some(Extent {
                offset: sector.parse::<u64>().ok()?.checked_mul(SECTOR_SIZE)?,
                size: size.parse().ok()?,
            }),
            _ => None,
        }
    });
    extent.ok_or_else(|| {
        BuildError::Program("xorriso".into(), format!("it did not report where {path} lies"))
    })
}
