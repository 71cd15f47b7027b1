//! Reads the SMBIOS table. Types and offsets are those of DMTF's DSP0134.

use smbioslib::{SMBiosData, UndefinedStruct};

use crate::inventory::facts::Capture;

const PROCESSOR: u8 = 4;
const MEMORY_ARRAY: u8 = 16;
const MEMORY_DEVICE: u8 = 17;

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
    fn memory_slots(&self) -> impl Iterator<Item = &UndefinedStruct> {
        const SYSTEM_MEMORY: u8 = 3;
        self.structures(MEMORY_DEVICE).filter(|slot| {
            let array = self
                .structures(MEMORY_ARRAY)
                .find(|array| array.get_field_word(2) == slot.get_field_word(4));
            array.is_none_or(|array| array.get_field_byte(5) == Some(SYSTEM_MEMORY))
        })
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

/// Zero for an empty slot or an unknown size.
fn module_bytes(slot: &UndefinedStruct) -> u64 {
    match slot.get_field_word(0x0c).unwrap_or_default() {
        0xffff => 0,
        0x7fff => u64::from(slot.get_field_dword(0x1c).unwrap_or_default() & 0x7fff_ffff) << 20,
        kibibytes @ 0x8000.. => u64::from(kibibytes & 0x7fff) << 10,
        mebibytes => u64::from(mebibytes) << 20,
    }
}
