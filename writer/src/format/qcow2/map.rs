//! Where in a qcow2 file each part of the disk is stored.

use super::header::Header;
use crate::buffer::{PIECE, steps};
use crate::error::{Cause, Result};
use crate::fields::be64;
use crate::source::{BLOCK, Sampler};

/// 48 MiB of map: 128 GiB of data in compressed clusters of the usual size, or 2 TiB uncompressed.
const MAX_EXTENTS: usize = 1 << 21;
const MAX_TABLES: usize = 1 << 18;

const OFFSET_MASK: u64 = 0x00ff_ffff_ffff_fe00;
const COMPRESSED: u64 = 1 << 62;
const READS_AS_ZEROS: u64 = 1;
const SUBCLUSTERS: u64 = 32;

/// One compressed cluster, or a run of plain bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub(super) in_file: u64,
    pub(super) on_disk: u64,
    /// Its length in the file. That of a compressed cluster may reach into its neighbour.
    pub(super) stored: u32,
    pub(super) compressed: bool,
}

impl Extent {
    pub(super) fn file_end(&self) -> u64 {
        self.in_file + u64::from(self.stored)
    }

    pub(super) fn disk_end(&self, header: &Header) -> u64 {
        let length = if self.compressed { header.cluster_size() } else { self.stored.into() };
        header.size.min(self.on_disk + length)
    }
}

/// All extents, in the disk's order.
pub(super) fn read(header: &Header, file: &mut Sampler) -> Result<Vec<Extent>> {
    let mut map = Map { header, file_length: file.length(), extents: Vec::new() };
    for (table_offset, table_start) in read_l1(header, file)? {
        let table = file.read(table_offset, header.cluster_size() as usize, "an L2 table")?;
        let clusters = (table_start..header.size).step_by(header.cluster_size() as usize);
        for (entry, on_disk) in table.chunks_exact(header.l2_entry_size()).zip(clusters) {
            map.add_cluster(be64(entry, 0), be64(entry, 8), on_disk)?;
        }
    }
    map.extents.sort_unstable_by_key(|extent| extent.on_disk);
    Ok(map.extents)
}

/// Each L2 table's offset in the file and the first disk offset that it maps, in the file's order.
fn read_l1(header: &Header, file: &mut Sampler) -> Result<Vec<(u64, u64)>> {
    let mut tables = Vec::new();
    for part in steps(0..header.tables() * 8, BLOCK) {
        let offset = header.l1_offset.saturating_add(part.start);
        let entries = file.read(offset, (part.end - part.start) as usize, "the L1 table")?;
        for (entry, index) in entries.chunks_exact(8).zip(part.start / 8..) {
            match cluster_offset(header, be64(entry, 0))? {
                0 => {}
                _ if tables.len() == MAX_TABLES => return Err(too_fragmented()),
                offset => tables.push((offset, index * header.table_span())),
            }
        }
    }
    tables.sort_unstable();
    if tables.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(Cause::Corrupt("it uses one L2 table twice".into()));
    }
    Ok(tables)
}

fn cluster_offset(header: &Header, entry: u64) -> Result<u64> {
    let offset = entry & OFFSET_MASK;
    if !offset.is_multiple_of(header.cluster_size()) {
        return Err(Cause::Corrupt(format!(
            "a table points into the middle of a cluster, at {offset}"
        )));
    }
    Ok(offset)
}

fn too_fragmented() -> Cause {
    let limits = format!("{MAX_EXTENTS} extents or {MAX_TABLES} L2 tables");
    Cause::Unsupported(format!(
        "it is a qcow2 with more than {limits}; convert it to raw and compress that"
    ))
}

struct Map<'a> {
    header: &'a Header,
    file_length: u64,
    extents: Vec<Extent>,
}

impl Map<'_> {
    fn add_cluster(&mut self, entry: u64, bitmap: u64, on_disk: u64) -> Result<()> {
        let cluster = self.header.cluster_size();
        if entry & COMPRESSED != 0 {
            let offset_bits = 62 - (self.header.cluster_bits - 8);
            let in_file = entry & ((1 << offset_bits) - 1);
            let sectors = ((entry & (COMPRESSED - 1)) >> offset_bits) + 1;
            return self.add(Extent {
                in_file,
                on_disk,
                stored: (sectors * 512 - in_file % 512) as u32,
                compressed: true,
            });
        }
        let in_file = cluster_offset(self.header, entry)?;
        let (parts, allocated) = if self.header.extended_l2 {
            let (allocated, zeros) = (bitmap & 0xffff_ffff, bitmap >> SUBCLUSTERS);
            if allocated & zeros != 0 || allocated != 0 && in_file == 0 {
                return Err(Cause::Corrupt(format!(
                    "the subclusters at {on_disk} contradict themselves"
                )));
            }
            (SUBCLUSTERS, allocated)
        } else {
            (1, u64::from(in_file != 0 && entry & READS_AS_ZEROS == 0))
        };
        let length = cluster / parts;
        (0..parts).filter(|part| allocated >> part & 1 == 1).try_for_each(|part| {
            let skip = part * length;
            self.add(Extent {
                in_file: in_file + skip,
                on_disk: on_disk + skip,
                stored: length as u32,
                compressed: false,
            })
        })
    }

    fn add(&mut self, extent: Extent) -> Result<()> {
        if extent.on_disk >= self.header.size {
            return Ok(());
        }
        if extent.in_file >= self.file_length {
            return Err(Cause::Corrupt(format!(
                "the data for offset {} lies beyond its end",
                extent.on_disk
            )));
        }
        let full = self.extents.len() == MAX_EXTENTS;
        match self.extents.last_mut() {
            Some(last)
                if !(last.compressed || extent.compressed)
                    && (last.file_end(), last.disk_end(self.header))
                        == (extent.in_file, extent.on_disk)
                    && (last.stored + extent.stored) as usize <= PIECE =>
            {
                last.stored += extent.stored;
            }
            _ if full => return Err(too_fragmented()),
            _ => self.extents.push(extent),
        }
        Ok(())
    }
}
