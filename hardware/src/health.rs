//! A disk's own verdict on its health. No command here changes anything on it.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::ioctl::{self, ScsiReply};

/// How a disk is asked about its health.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthProtocol {
    /// By NVMe's log page.
    Nvme,
    /// By SMART.
    Ata,
    /// By SCSI's log page.
    Scsi,
}

/// What a disk said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HealthAnswer {
    /// How it was asked.
    pub protocol: HealthProtocol,
    /// In hex: a log page, or for ATA the sense data. Empty when the disk does not know the command.
    pub bytes: String,
}

/// ATA PASS-THROUGH (16) carrying SMART RETURN STATUS, with the result registers asked for as sense data.
const SMART_RETURN_STATUS: [u8; 16] =
    [0x85, 0x06, 0x2c, 0, 0xda, 0, 0, 0, 0, 0, 0x4f, 0, 0xc2, 0, 0xb0, 0];
/// LOG SENSE for the first bytes of the Informational Exceptions page.
const LOG_SENSE: [u8; 10] = [0x4d, 0, 0x40 | 0x2f, 0, 0, 0, 0, 0, PAGE_LENGTH, 0];
const PAGE_LENGTH: u8 = 12;
/// The warnings come first in NVMe's log. Counters follow.
const NVME_WARNING_BYTES: usize = 6;

/// Asks the opened `disk`.
pub fn read(disk: &File, protocol: HealthProtocol) -> io::Result<HealthAnswer> {
    let bytes = match protocol {
        HealthProtocol::Nvme => {
            ioctl::nvme_health_log(disk)?.map(|page| page[..NVME_WARNING_BYTES].to_vec())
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

/// Bits of NVMe's Critical Warning. Bit 1, the temperature, comes and goes and is left out.
const NVME_WARNINGS: [(u8, &str); 5] = [
    (0, "its spare capacity is nearly used up"),
    (2, "its reliability is degraded"),
    (3, "it has made itself read-only"),
    (4, "its power-loss protection has failed"),
    (5, "its persistent memory region is unreliable"),
];
const PREDICTED: &str = "it predicts its own failure";

/// What is wrong with the disk. `None` if it gives no verdict.
pub fn faults(answer: &HealthAnswer) -> Option<Vec<&'static str>> {
    let bytes = hex::decode(&answer.bytes).unwrap_or_default();
    match answer.protocol {
        HealthProtocol::Nvme => bytes.first().map(|warnings| {
            NVME_WARNINGS
                .iter()
                .filter(|(bit, _)| warnings >> bit & 1 == 1)
                .map(|(_, fault)| *fault)
                .collect()
        }),
        HealthProtocol::Ata => {
            ata_fails(&bytes).map(|fails| Vec::from_iter(fails.then_some(PREDICTED)))
        }
        HealthProtocol::Scsi => {
            scsi_fails(&bytes).map(|fails| Vec::from_iter(fails.then_some(PREDICTED)))
        }
    }
}

/// SMART RETURN STATUS answers in two LBA registers, which come back in either form of sense data.
fn ata_fails(sense: &[u8]) -> Option<bool> {
    const ERROR: u8 = 1;
    let (status, middle, high) = match (sense.first()? & 0x7f, sense.get(8)?) {
        (0x72, 0x09) => (*sense.get(21)?, sense[17], sense[19]),
        (0x70, _) if sense.get(12..14)? == [0x00, 0x1d] => (sense[4], sense[10], sense[11]),
        _ => return None,
    };
    match (status & ERROR, middle, high) {
        (0, 0x4f, 0xc2) => Some(false),
        (0, 0xf4, 0x2c) => Some(true),
        _ => None,
    }
}

fn scsi_fails(page: &[u8]) -> Option<bool> {
    const FAILURE_PREDICTED: u8 = 0x5d;
    match page {
        [code, _, _, 6..=255, 0, 0, _, _, sense_code, ..] if code & 0x3f == 0x2f => {
            Some(*sense_code == FAILURE_PREDICTED)
        }
        _ => None,
    }
}
