//! Reads a disk's answer about its health.

use muster_assisted_api::inventory::DiskHealth;

use crate::inventory::facts::{HealthAnswer, HealthProtocol, Reading};

/// Bits of NVMe's Critical Warning. Bit 1, the temperature, comes and goes and is left out.
const NVME_WARNINGS: [(u8, &str); 5] = [
    (0, "its spare capacity is nearly used up"),
    (2, "its reliability is degraded"),
    (3, "it has made itself read-only"),
    (4, "its power-loss protection has failed"),
    (5, "its persistent memory region is unreliable"),
];
const PREDICTED: &str = "it predicts its own failure";

/// The verdict, and notes on it.
pub fn verdict(answer: Option<&Reading<HealthAnswer>>) -> (DiskHealth, Vec<String>) {
    let answer = match answer {
        None => return (DiskHealth::NotReported, Vec::new()),
        Some(Reading::Unreadable { unreadable }) => {
            return (DiskHealth::Unreadable, vec![unreadable.clone()]);
        }
        Some(Reading::Value(answer)) => answer,
    };
    let bytes = hex::decode(&answer.bytes).unwrap_or_default();
    let faults = match answer.protocol {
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
    };
    match faults {
        None => (DiskHealth::NotReported, Vec::new()),
        Some(faults) if faults.is_empty() => (DiskHealth::Passed, Vec::new()),
        Some(faults) => (DiskHealth::Failing, faults.into_iter().map(str::to_owned).collect()),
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
