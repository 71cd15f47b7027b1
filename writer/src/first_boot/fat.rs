//! Formats a small FAT12 volume with a few files in its root (Microsoft's FAT specification).

use super::FirstBootError;
use crate::fat::{LONG_NAME, VOLUME_LABEL};
use crate::fields::put;

/// Every region is a whole number of these, so one layout serves both sector sizes.
const CLUSTER: usize = 4096;
/// The boot sector's cluster, and one for the install mark.
const RESERVED: usize = 2 * CLUSTER;
const TABLES: [usize; 2] = [RESERVED, RESERVED + CLUSTER];
const ROOT: usize = RESERVED + 2 * CLUSTER;
const DATA: usize = ROOT + CLUSTER;

const FIRST_CLUSTER: usize = 2;
const FIXED_DISK: u8 = 0xf8;
const END_OF_CHAIN: u16 = 0xfff;
const ENTRY: usize = 32;
const ARCHIVE: u8 = 0x20;
/// 1 January 1980: the host's clock may be wrong, and the same data should give the same bytes.
const DATE: u16 = 0x21;

pub(super) struct Volume {
    pub(super) label: &'static [u8; 11],
    pub(super) serial: u32,
    pub(super) sector_size: u32,
}

impl Volume {
    /// `image` is zeros, and under 10 MiB so that one cluster holds its table. Names are short ASCII.
    pub(super) fn format(
        &self,
        image: &mut [u8],
        files: &[(&str, Vec<u8>)],
    ) -> Result<(), FirstBootError> {
        let needed: usize =
            files.iter().map(|(_, contents)| contents.len().next_multiple_of(CLUSTER)).sum();
        let room = image.len() - DATA;
        if needed > room {
            return Err(FirstBootError::Invalid(format!(
                "the first-boot data takes {needed} bytes, over the limit of {room}"
            )));
        }
        self.write_boot_sector(image);

        let mut table = vec![0xf00 | u16::from(FIXED_DISK), END_OF_CHAIN];
        let mut root = entry(self.label, VOLUME_LABEL, 0, 0).to_vec();
        for (index, (name, contents)) in files.iter().enumerate() {
            let (first, clusters) = (table.len(), contents.len().div_ceil(CLUSTER));
            put(image, DATA + (first - FIRST_CLUSTER) * CLUSTER, contents);
            table.extend(
                (1..=clusters).map(|next| {
                    if next == clusters { END_OF_CHAIN } else { (first + next) as u16 }
                }),
            );
            let short = format!("SEED~{index:<6}");
            root.extend(long_name(name, short.as_bytes()));
            root.extend(entry(
                short.as_bytes(),
                ARCHIVE,
                if clusters == 0 { 0 } else { first as u16 },
                contents.len() as u32,
            ));
        }
        put(image, ROOT, &root);
        for (index, pair) in table.chunks(2).enumerate() {
            let packed = u32::from(pair[0]) | u32::from(pair.get(1).copied().unwrap_or(0)) << 12;
            TABLES
                .iter()
                .for_each(|start| put(image, start + index * 3, &packed.to_le_bytes()[..3]));
        }
        Ok(())
    }

    fn write_boot_sector(&self, image: &mut [u8]) {
        let sectors = |bytes: usize| ((bytes / self.sector_size as usize) as u16).to_le_bytes();
        let sector = [
            &b"\xeb\x3c\x90MUSTER  "[..],
            &(self.sector_size as u16).to_le_bytes(),
            &sectors(CLUSTER)[..1],
            &sectors(RESERVED),
            &[TABLES.len() as u8],
            &((CLUSTER / ENTRY) as u16).to_le_bytes(),
            &sectors(image.len()),
            &[FIXED_DISK],
            &sectors(CLUSTER),
            // A nominal geometry, then no hidden sectors and no 32-bit size.
            &[32, 0, 2, 0],
            &[0; 8],
            // The drive's number, clean, and "a serial, a label and a type follow".
            &[0x80, 0, 0x29],
            &self.serial.to_le_bytes(),
            self.label,
            b"FAT12   ",
            // Boot code that hands back to the BIOS.
            b"\xcd\x18",
        ]
        .concat();
        put(image, 0, &sector);
        put(image, 510, &[0x55, 0xaa]);
    }
}

fn entry(short_name: &[u8], attributes: u8, cluster: u16, size: u32) -> [u8; ENTRY] {
    let mut entry = [0; ENTRY];
    put(&mut entry, 0, short_name);
    entry[11] = attributes;
    put(&mut entry, 24, &DATE.to_le_bytes());
    put(&mut entry, 26, &cluster.to_le_bytes());
    put(&mut entry, 28, &size.to_le_bytes());
    entry
}

/// The entries that precede a short one, last part first.
fn long_name(name: &str, short_name: &[u8]) -> Vec<u8> {
    const PLACES: [usize; 13] = [1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30];
    const LAST_PART: u8 = 0x40;
    let checksum =
        short_name.iter().fold(0_u8, |sum, &byte| sum.rotate_right(1).wrapping_add(byte));
    let parts = name.len().div_ceil(PLACES.len());
    let mut letters = name.encode_utf16().chain([0]).chain(std::iter::repeat(0xffff));
    let mut entries = vec![[0; ENTRY]; parts];
    for (number, entry) in (1..).zip(entries.iter_mut().rev()) {
        entry[0] = if usize::from(number) == parts { number | LAST_PART } else { number };
        entry[11] = LONG_NAME;
        entry[13] = checksum;
        PLACES
            .iter()
            .zip(&mut letters)
            .for_each(|(&at, letter)| put(entry, at, &letter.to_le_bytes()));
    }
    entries.concat()
}
