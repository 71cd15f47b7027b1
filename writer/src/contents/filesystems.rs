//! Recognises filesystems, swap and encrypted volumes by their superblocks.
//!
//! Checksums are not verified: a damaged filesystem is still somebody's data.

use std::io;

use super::volume::{Found, Recogniser, Volume, uuid_at};
use crate::disk::MIB;
use crate::fat::Entry;
use crate::fields::{has, le16, le32, le64, text, utf16};

/// A format that a magic number and two fixed fields describe. Offsets count from the volume's start.
struct Plain {
    kind: &'static str,
    magic: (usize, &'static [u8]),
    uuid: Option<usize>,
    label: Option<(usize, usize)>,
}

const PLAIN: [Plain; 8] = [
    Plain { kind: "xfs", magic: (0, b"XFSB"), uuid: Some(32), label: Some((108, 12)) },
    Plain {
        kind: "btrfs",
        magic: (0x1_0040, b"_BHRfS_M"),
        uuid: Some(0x1_0020),
        label: Some((0x1_012b, 256)),
    },
    Plain {
        kind: "erofs",
        magic: (1024, b"\xe2\xe1\xf5\xe0"),
        uuid: Some(1072),
        label: Some((1088, 16)),
    },
    Plain { kind: "f2fs", magic: (1024, b"\x10\x20\xf5\xf2"), uuid: Some(1132), label: None },
    Plain { kind: "squashfs", magic: (0, b"hsqs"), uuid: None, label: None },
    Plain { kind: "exfat", magic: (3, b"EXFAT   "), uuid: None, label: None },
    Plain { kind: "BitLocker", magic: (3, b"-FVE-FS-"), uuid: None, label: None },
    Plain {
        kind: "ceph_bluestore",
        magic: (0, b"bluestore block device"),
        uuid: None,
        label: None,
    },
];

const OTHERS: [Recogniser; 7] = [ext, vfat, ntfs, iso9660, swap, luks, vmfs];

pub(super) fn recognise(volume: &Volume) -> io::Result<Vec<Found>> {
    let head = &volume.head;
    let plain =
        PLAIN.iter().filter(|format| has(head, format.magic.0, format.magic.1)).map(|format| {
            Found {
                kind: format.kind,
                label: format.label.and_then(|(at, length)| text(head, at, length)),
                uuid: format.uuid.and_then(|at| uuid_at(head, at)),
            }
        });
    let mut found: Vec<_> = plain.collect();
    for recognise in OTHERS {
        found.extend(recognise(volume)?);
    }
    Ok(found)
}

fn ext(volume: &Volume) -> io::Result<Option<Found>> {
    const HAS_JOURNAL: u32 = 0x4;
    const IS_JOURNAL: u32 = 0x8;
    const EXT3_INCOMPATIBLE: u32 = 0x16;
    const EXT3_READ_ONLY: u32 = 0x7;
    let block = volume.head.get(1024..).unwrap_or_default();
    // The magic is only two bytes, so the block size must make sense too.
    if le16(block, 56) != 0xef53 || le32(block, 24) > 6 {
        return Ok(None);
    }
    let (compatible, incompatible, read_only) =
        (le32(block, 92), le32(block, 96), le32(block, 100));
    let kind = if incompatible & IS_JOURNAL != 0 {
        "jbd"
    } else if incompatible & !EXT3_INCOMPATIBLE != 0 || read_only & !EXT3_READ_ONLY != 0 {
        "ext4"
    } else if compatible & HAS_JOURNAL != 0 {
        "ext3"
    } else {
        "ext2"
    };
    Ok(Some(Found { kind, label: text(block, 120, 16), uuid: uuid_at(block, 104) }))
}

fn vfat(volume: &Volume) -> io::Result<Option<Found>> {
    let Some(fat) = volume.as_fat() else { return Ok(None) };
    // The root folder's label is the one that Windows keeps up to date.
    let label = fat.root()?.iter().find_map(Entry::as_label);
    Ok(Some(Found {
        kind: "vfat",
        label,
        uuid: Some(format!("{:04X}-{:04X}", fat.serial >> 16, fat.serial & 0xffff)),
    }))
}

fn ntfs(volume: &Volume) -> io::Result<Option<Found>> {
    const VOLUME_RECORD: u64 = 3;
    let boot = &volume.head;
    if !has(boot, 3, b"NTFS    ") || boot.len() < 512 {
        return Ok(None);
    }
    // Both sizes are counts where small, and negated powers of two where not.
    let scaled = |byte: u8, unit: u64| {
        if byte > 0x80 { 1 << byte.wrapping_neg().min(20) } else { u64::from(byte) * unit }
    };
    let cluster = scaled(boot[13], 1) * u64::from(le16(boot, 11));
    let record_size = scaled(boot[64], cluster).min(4096);
    let offset = le64(boot, 48).saturating_mul(cluster).saturating_add(VOLUME_RECORD * record_size);
    let label = ntfs_label(&volume.read(offset, record_size as usize)?);
    Ok(Some(Found { kind: "ntfs", label, uuid: Some(format!("{:016X}", le64(boot, 72))) }))
}

fn ntfs_label(record: &[u8]) -> Option<String> {
    const VOLUME_NAME: u32 = 0x60;
    let mut attribute =
        record.get(usize::from(le16(record, 20))..).filter(|_| has(record, 0, b"FILE"))?;
    while le32(attribute, 0) != VOLUME_NAME {
        attribute = attribute.get(le32(attribute, 4).max(8) as usize..)?;
    }
    let name =
        attribute.get(usize::from(le16(attribute, 20))..)?.get(..le32(attribute, 16) as usize)?;
    Some(utf16(name)).filter(|name| !name.is_empty())
}

fn iso9660(volume: &Volume) -> io::Result<Option<Found>> {
    let descriptor = volume.head.get(32768..).unwrap_or_default();
    // A timestamp stands in for a UUID: that of the last change, else that of creation.
    let stamp = |at| {
        let digits =
            text(descriptor, at, 16).filter(|digits| digits.len() == 16 && digits.is_ascii())?;
        let parts = [0..4, 4..6, 6..8, 8..10, 10..12, 12..14, 14..16].map(|part| &digits[part]);
        digits.bytes().any(|digit| digit != b'0').then(|| parts.join("-"))
    };
    let found = || Found {
        kind: "iso9660",
        label: text(descriptor, 40, 32),
        uuid: stamp(830).or_else(|| stamp(813)),
    };
    Ok(has(descriptor, 1, b"CD001").then(found))
}

fn swap(volume: &Volume) -> io::Result<Option<Found>> {
    let head = &volume.head;
    let ends_a_page = |magic: &[u8]| {
        [4096, 8192, 16384, 32768, 65536].iter().any(|page| has(head, page - 10, magic))
    };
    let kind = [("swap", b"SWAPSPACE2".as_slice()), ("swsuspend", b"S1SUSPEND")]
        .into_iter()
        .find(|(_, magic)| ends_a_page(magic));
    Ok(kind.map(|(kind, _)| Found { kind, label: text(head, 1052, 16), uuid: uuid_at(head, 1036) }))
}

fn luks(volume: &Volume) -> io::Result<Option<Found>> {
    // LUKS2 still opens from its second header, which normally follows 16 KiB after the first.
    let headers = [(0, b"LUKS\xba\xbe"), (16384, b"SKUL\xba\xbe")];
    Ok(headers.into_iter().find(|(at, magic)| has(&volume.head, *at, *magic)).map(|(at, _)| {
        let header = &volume.head[at..];
        let label = text(header, 24, 48).filter(|_| has(header, 6, &[0, 2]));
        Found { kind: "crypto_LUKS", label, uuid: text(header, 168, 40) }
    }))
}

fn vmfs(volume: &Volume) -> io::Result<Option<Found>> {
    let info = volume.read(2 * MIB, 512)?;
    let uuid = || {
        let node = hex::encode(info.get(19..25)?);
        Some(format!(
            "{:08x}-{:08x}-{:04x}-{node}",
            le32(&info, 9),
            le32(&info, 13),
            le16(&info, 17)
        ))
    };
    Ok(has(&info, 0, b"\x5e\xf1\xab\x2f").then(|| Found {
        kind: "VMFS",
        label: text(&info, 29, 128),
        uuid: uuid(),
    }))
}
