//! The qcow2 header, versions 2 and 3.

use crate::error::{Cause, Result};
use crate::fields::{be32, be64};
use crate::format::check_size;

pub(super) const HEADER_BYTES: usize = 112;

/// QEMU's own limit.
const MAX_L1_BYTES: u64 = 32 << 20;

const DIRTY: u64 = 1 << 0;
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA: u64 = 1 << 2;
const COMPRESSION_TYPE: u64 = 1 << 3;
const EXTENDED_L2: u64 = 1 << 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Deflate,
    Zstd,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) size: u64,
    pub(super) cluster_bits: u32,
    pub(super) l1_offset: u64,
    pub(super) extended_l2: bool,
    pub(super) codec: Codec,
}

impl Header {
    pub(super) fn parse(prefix: &[u8]) -> Result<Self> {
        let bytes = prefix
            .get(..HEADER_BYTES)
            .ok_or_else(|| Cause::Corrupt("it ends within its header".into()))?;
        let refuse = |what: &str| {
            Err(Cause::Unsupported(format!(
                "it is a qcow2 {what}; make a plain one with `qemu-img convert -O qcow2`"
            )))
        };
        let features = match be32(bytes, 4) {
            2 => 0,
            3 => be64(bytes, 72),
            version => return refuse(&format!("of version {version}")),
        };
        if be64(bytes, 8) != 0 && be32(bytes, 16) != 0 {
            return refuse("with a backing file");
        }
        if be32(bytes, 32) != 0 {
            return refuse("with encryption");
        }
        if features & EXTERNAL_DATA != 0 {
            return refuse("with an external data file");
        }
        if features & CORRUPT != 0 {
            return Err(Cause::Corrupt("QEMU has marked it as corrupt".into()));
        }
        // A dirty image's reference counts are stale, and reading needs none.
        if features & !(DIRTY | COMPRESSION_TYPE | EXTENDED_L2) != 0 {
            return refuse(&format!("with unknown features ({features:#x})"));
        }
        let codec = match (features & COMPRESSION_TYPE != 0, bytes[104]) {
            (false, _) => Codec::Deflate,
            (true, 1) => Codec::Zstd,
            (true, other) => return refuse(&format!("with compression type {other}")),
        };
        let extended_l2 = features & EXTENDED_L2 != 0;
        let cluster_bits = be32(bytes, 20);
        if !(if extended_l2 { 14 } else { 9 }..=21).contains(&cluster_bits) {
            return Err(Cause::Corrupt(format!("its clusters are 2^{cluster_bits} bytes")));
        }
        let size = check_size(be64(bytes, 24))?;
        let header = Self { size, cluster_bits, l1_offset: be64(bytes, 40), extended_l2, codec };
        if header.tables() > u64::from(be32(bytes, 36)).min(MAX_L1_BYTES / 8) {
            return Err(Cause::Corrupt("its L1 table does not suit its size".into()));
        }
        Ok(header)
    }

    pub(super) fn cluster_size(&self) -> u64 {
        1 << self.cluster_bits
    }

    pub(super) fn l2_entry_size(&self) -> usize {
        if self.extended_l2 { 16 } else { 8 }
    }

    /// How much of the disk one L2 table maps.
    pub(super) fn table_span(&self) -> u64 {
        self.cluster_size() / self.l2_entry_size() as u64 * self.cluster_size()
    }

    pub(super) fn tables(&self) -> u64 {
        self.size.div_ceil(self.table_span())
    }
}
