//! `EFI_LOAD_OPTION` and the device paths inside it (UEFI specification, 3.1.3 and 10.3.5).

use uuid::Uuid;

use crate::fields::{array, has, le16};
use crate::table::Partition;

const ACTIVE: u32 = 1;
const MAX_LABEL: usize = 64;

const HARD_DRIVE: [u8; 2] = [4, 1];
const FILE_PATH: [u8; 2] = [4, 4];
const END: [u8; 2] = [0x7f, 0xff];
/// A hard drive node ends with the kind of table and the kind of signature.
const ON_GPT: [u8; 2] = [2, 2];
const ON_MBR: [u8; 2] = [1, 1];

/// An entry that names the partition and not the controller, so that it survives a move to another slot.
pub(super) fn encode(
    label: &str,
    esp: &Partition,
    sector_size: u32,
    mbr_disk_id: u32,
    loader: &str,
) -> Vec<u8> {
    let (signature, kind) = match esp.guid {
        Some(guid) => (guid.to_bytes_le(), ON_GPT),
        None => (u128::from(mbr_disk_id).to_le_bytes(), ON_MBR),
    };
    let sectors = |bytes: u64| (bytes / u64::from(sector_size)).to_le_bytes();
    let drive = [
        &esp.number.to_le_bytes()[..],
        &sectors(esp.start_bytes),
        &sectors(esp.size_bytes),
        &signature,
        &kind,
    ]
    .concat();
    let path = [node(HARD_DRIVE, &drive), node(FILE_PATH, &ucs2(loader)), node(END, &[])].concat();
    let label: String =
        label.chars().filter(|letter| !letter.is_control()).take(MAX_LABEL).collect();
    [&ACTIVE.to_le_bytes()[..], &(path.len() as u16).to_le_bytes(), &ucs2(&label), &path].concat()
}

fn node(kind: [u8; 2], body: &[u8]) -> Vec<u8> {
    [&kind, &(body.len() as u16 + 4).to_le_bytes(), body].concat()
}

fn ucs2(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// The GPT partition that an entry boots from, if it names one.
pub(super) fn partition_guid(entry: &[u8]) -> Option<Uuid> {
    let label_units = entry.get(6..)?.chunks_exact(2).position(|unit| unit == [0, 0])? + 1;
    let mut path = entry.get(6 + 2 * label_units..)?.get(..le16(entry, 4).into())?;
    while !has(path, 0, &END) {
        let (node, rest) = path.split_at_checked(le16(path, 2).max(4).into())?;
        if has(node, 0, &HARD_DRIVE) && has(node, 40, &ON_GPT) {
            return Some(Uuid::from_bytes_le(array(node, 24)));
        }
        path = rest;
    }
    None
}
