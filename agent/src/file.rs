//! Reading a file that the user names.

use std::io::Read;
use std::path::Path;

use anyhow::ensure;

/// The whole file, unless it has more than `limit` bytes: the path may be a device's.
pub fn read_bounded(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is larger than {} MiB", limit >> 20);
    Ok(bytes)
}
