//! `EFI_LOAD_OPTION` and the device paths inside it (UEFI specification, 3.1.3 and 10.3.5).

use uuid::Uuid;

use crate::fields::{array, has, le16};

const HARD_DRIVE: [u8; 2] = [4, 1];
const END: [u8; 2] = [0x7f, 0xff];
/// A hard drive node ends with the kind of table and the kind of signature.
const ON_GPT: [u8; 2] = [2, 2];

/// The GPT partition that an entry boots from, if it names one. efivar's parser panics on a damaged entry.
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
