//! Reads the SMBIOS table. Types and offsets are those of DMTF's DSP0134.

use muster_assisted_api::inventory::Dimm;
use smbioslib::{SMBiosData, UndefinedStruct};

use super::placeholder;
use crate::inventory::facts::Capture;

const PROCESSOR: u8 = 4;
const MEMORY_ARRAY: u8 = 16;
const MEMORY_DEVICE: u8 = 17;
const MEMORY_TYPES: [(u8, &str); 14] = [
    (0x03, "DRAM"),
    (0x07, "RAM"),
    (0x13, "DDR2"),
    (0x18, "DDR3"),
    (0x1a, "DDR4"),
    (0x1d, "LPDDR3"),
    (0x1e, "LPDDR4"),
    (0x1f, "Logical non-volatile device"),
    (0x20, "HBM"),
    (0x21, "HBM2"),
    (0x22, "DDR5"),
    (0x23, "LPDDR5"),
    (0x24, "HBM3"),
    (0x25, "MRDIMM"),
];

pub struct Table(SMBiosData);

impl Table {
    pub fn of(capture: &Capture) -> Self {
        Self(SMBiosData::from_vec_and_version(
            capture.files.bytes("/sys/firmware/dmi/tables/DMI"),
            None,
        ))
    }

    fn structures(&self, kind: u8) -> impl Iterator<Item = &UndefinedStruct> {
        self.0.iter().filter(move |structure| structure.header.struct_type() == kind)
    }

    /// The processors' speed when the machine started.
    pub fn cpu_megahertz(&self) -> Option<u16> {
        self.structures(PROCESSOR)
            .filter_map(|processor| processor.get_field_word(0x16))
            .find(|speed| *speed > 0)
    }

    /// Slots for system memory. Some boards list their flash chip as a memory device too.
    pub fn memory_slots(&self) -> impl Iterator<Item = &UndefinedStruct> {
        const SYSTEM_MEMORY: u8 = 3;
        self.structures(MEMORY_DEVICE).filter(|slot| {
            let array = self
                .structures(MEMORY_ARRAY)
                .find(|array| array.get_field_word(2) == slot.get_field_word(4));
            array.is_none_or(|array| array.get_field_byte(5) == Some(SYSTEM_MEMORY))
        })
    }

    pub fn dimms(&self) -> Vec<Dimm> {
        let fitted = self
            .memory_slots()
            .filter(|slot| slot.get_field_word(0x0c).is_some_and(|size| size != 0));
        fitted.map(dimm).collect()
    }

    pub fn installed_memory(&self) -> u64 {
        // Persistent memory says how much of it serves as RAM.
        let volatile =
            |slot: &UndefinedStruct| match (slot.get_field_qword(0x34), slot.get_field_qword(0x3c))
            {
                (Some(persistent @ 1..), Some(volatile))
                    if persistent.max(volatile) != u64::MAX =>
                {
                    volatile
                }
                _ => module_bytes(slot),
            };
        self.memory_slots().map(volatile).fold(0, u64::saturating_add)
    }
}

fn dimm(slot: &UndefinedStruct) -> Dimm {
    let text = |offset| {
        slot.get_field_string(offset).to_utf8_lossy().unwrap_or_default().trim().to_owned()
    };
    let real = |offset| placeholder::real(&text(offset)).to_owned();
    let speed = |short, long| match slot.get_field_word(short)? {
        0 => None,
        0xffff => slot.get_field_dword(long),
        speed => Some(speed.into()),
    };
    let kind = MEMORY_TYPES.iter().find(|(code, _)| slot.get_field_byte(0x12) == Some(*code));
    Dimm {
        slot: text(0x10),
        bank: real(0x11),
        size_bytes: module_bytes(slot),
        kind: kind.map_or("", |(_, name)| name).into(),
        speed_mts: speed(0x20, 0x58).or_else(|| speed(0x15, 0x54)).unwrap_or_default(),
        manufacturer: real(0x17),
        part_number: real(0x1a),
        serial_number: real(0x18),
    }
}

/// Zero for an empty slot or an unknown size.
fn module_bytes(slot: &UndefinedStruct) -> u64 {
    match slot.get_field_word(0x0c).unwrap_or_default() {
        0xffff => 0,
        0x7fff => u64::from(slot.get_field_dword(0x1c).unwrap_or_default() & 0x7fff_ffff) << 20,
        kibibytes @ 0x8000.. => u64::from(kibibytes & 0x7fff) << 10,
        mebibytes => u64::from(mebibytes) << 20,
    }
}
