//! Recognises the members of RAID sets, volume groups and pools.

use std::io;

use super::volume::{Found, Recogniser, Volume, uuid_at};
use crate::disk::MIB;
use crate::fields::{be32, be64, has, le32, le64, text};

pub(super) const ALL: [Recogniser; 7] = [md_1, md_0_90, firmware_raid, bcache, lvm, zfs, vmfs];

const MD_MAGIC: u32 = 0xa92b_4efc;

fn md_1(volume: &Volume) -> io::Result<Option<Found>> {
    // Versions 1.1, 1.2 and 1.0.
    for offset in [0, 4096, (volume.size & !4095).saturating_sub(8192)] {
        let block = volume.read(offset, 256)?;
        if le32(&block, 0) == MD_MAGIC && le32(&block, 4) == 1 && le64(&block, 144) == offset / 512
        {
            return Ok(Some(Found {
                kind: "linux_raid_member",
                label: text(&block, 32, 32),
                uuid: uuid_at(&block, 16),
            }));
        }
    }
    Ok(None)
}

fn md_0_90(volume: &Volume) -> io::Result<Option<Found>> {
    let block = volume.read((volume.size & !0xffff).saturating_sub(0x1_0000), 64)?;
    let uuid = [20, 52, 56, 60].map(|at| le32(&block, at).to_be_bytes()).concat();
    let found = Found { kind: "linux_raid_member", label: None, uuid: uuid_at(&uuid, 0) };
    Ok((le32(&block, 0) == MD_MAGIC && le32(&block, 4) == 0).then_some(found))
}

fn firmware_raid(volume: &Volume) -> io::Result<Option<Found>> {
    let from_end: [(_, _, &[u8]); 4] = [
        ("isw_raid_member", 2 * volume.sector_size(), b"Intel Raid ISM Cfg Sig. "),
        ("ddf_raid_member", 512, b"\xde\x11\xde\x11"),
        ("ddf_raid_member", 257 * 512, b"\xde\x11\xde\x11"),
        ("lsi_mega_raid_member", 512, b"$XIDE$"),
    ];
    for (kind, distance, magic) in from_end {
        if has(&volume.read(volume.size.saturating_sub(distance), 512)?, 0, magic) {
            return Ok(Some(Found { kind, label: None, uuid: None }));
        }
    }
    Ok(None)
}

fn bcache(volume: &Volume) -> io::Result<Option<Found>> {
    const MAGIC: &[u8] = b"\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81";
    Ok(has(&volume.head, 4120, MAGIC).then(|| Found {
        kind: "bcache",
        label: None,
        uuid: uuid_at(&volume.head, 4136),
    }))
}

fn lvm(volume: &Volume) -> io::Result<Option<Found>> {
    let label = volume
        .head
        .chunks(512)
        .take(4)
        .find(|sector| has(sector, 0, b"LABELONE") && has(sector, 24, b"LVM2 001"));
    Ok(label.map(|label| {
        let id = text(label, 32, 32).filter(|id| id.len() == 32 && id.is_ascii());
        let uuid = id.map(|id| {
            [0..6, 6..10, 10..14, 14..18, 18..22, 22..26, 26..32].map(|part| &id[part]).join("-")
        });
        Found { kind: "LVM2_member", label: None, uuid }
    }))
}

fn zfs(volume: &Volume) -> io::Result<Option<Found>> {
    const LABEL: u64 = 256 << 10;
    const PAIRS: u64 = 16 << 10;
    let end = volume.size / LABEL * LABEL;
    for label in [0, LABEL, end.saturating_sub(2 * LABEL), end.saturating_sub(LABEL)] {
        let list = volume.read(label + PAIRS, 16 << 10)?;
        // Every member has a GUID and a state; spares and caches name no pool.
        if zfs_value(&list, "guid").is_some() && zfs_value(&list, "state").is_some() {
            let label =
                zfs_value(&list, "name").and_then(|value| text(value, 4, be32(value, 0) as usize));
            let uuid = zfs_value(&list, "pool_guid").map(|value| be64(value, 0).to_string());
            return Ok(Some(Found { kind: "zfs_member", label, uuid }));
        }
    }
    Ok(None)
}

/// A top-level value of an XDR name-value list.
fn zfs_value<'a>(list: &'a [u8], name: &str) -> Option<&'a [u8]> {
    const XDR: &[u8] = &[1];
    let mut pair = list.get(12..).filter(|_| has(list, 0, XDR))?;
    while be32(pair, 0) >= 20 {
        if be32(pair, 8) as usize == name.len() && has(pair, 12, name.as_bytes()) {
            // The name is padded, and a type and a count precede the value.
            return pair.get(12 + name.len().next_multiple_of(4) + 8..);
        }
        pair = pair.get(be32(pair, 0) as usize..)?;
    }
    None
}

fn vmfs(volume: &Volume) -> io::Result<Option<Found>> {
    let info = volume.read(MIB, 1024)?;
    Ok(has(&info, 0, b"\x0d\xd0\x01\xc0").then(|| Found {
        kind: "VMFS_volume_member",
        label: None,
        uuid: text(&info, 532, 35),
    }))
}
