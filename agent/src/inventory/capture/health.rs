//! Asks a disk for its own verdict on its health. No command here changes anything on it.

use std::fs::File;
use std::io;

use super::ioctl::{self, ScsiReply};
use crate::inventory::facts::{HealthAnswer, HealthProtocol};

/// ATA PASS-THROUGH (16) carrying SMART RETURN STATUS, with the result registers asked for as sense data.
const SMART_RETURN_STATUS: [u8; 16] =
    [0x85, 0x06, 0x2c, 0, 0xda, 0, 0, 0, 0, 0, 0x4f, 0, 0xc2, 0, 0xb0, 0];
/// LOG SENSE for the first bytes of the Informational Exceptions page.
const LOG_SENSE: [u8; 10] = [0x4d, 0, 0x40 | 0x2f, 0, 0, 0, 0, 0, PAGE_LENGTH, 0];
const PAGE_LENGTH: u8 = 12;
/// The warnings come first in NVMe's log. Counters follow.
const NVME_WARNINGS: usize = 6;

pub fn read(disk: &File, protocol: HealthProtocol) -> io::Result<HealthAnswer> {
    let bytes = match protocol {
        HealthProtocol::Nvme => {
            ioctl::nvme_health_log(disk)?.map(|page| page[..NVME_WARNINGS].to_vec())
        }
        HealthProtocol::Ata => match ioctl::scsi_query(disk, &SMART_RETURN_STATUS, &mut [])? {
            ScsiReply::Sense(registers) => Some(registers),
            ScsiReply::Good => None,
        },
        HealthProtocol::Scsi => {
            let mut page = [0; PAGE_LENGTH as usize];
            matches!(ioctl::scsi_query(disk, &LOG_SENSE, &mut page)?, ScsiReply::Good)
                .then(|| page.to_vec())
        }
    };
    Ok(HealthAnswer { protocol, bytes: hex::encode(bytes.unwrap_or_default()) })
}
