//! One segment of an initramfs. The kernel unpacks segments in order, each over the last.

use std::collections::BTreeMap;
use std::io::{self, Write};

const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;

/// Files by path, all owned by root and undated, so that equal content gives equal bytes.
#[derive(Default)]
pub(crate) struct Archive {
    /// Sorted, which puts each folder before its content, as the kernel needs.
    entries: BTreeMap<String, (u32, Vec<u8>)>,
}

impl Archive {
    pub(crate) fn folder(&mut self, path: &str, mode: u32) {
        self.insert(path, FOLDER | mode, Vec::new());
    }

    pub(crate) fn file(&mut self, path: &str, mode: u32, content: impl Into<Vec<u8>>) {
        self.insert(path, FILE | mode, content.into());
    }

    pub(crate) fn link(&mut self, path: &str, target: &str) {
        self.insert(path, LINK | 0o777, target.into());
    }

    fn insert(&mut self, path: &str, mode: u32, content: Vec<u8>) {
        let path = path.trim_start_matches('/');
        for (end, _) in path.match_indices('/') {
            self.entries.entry(path[..end].to_owned()).or_insert((FOLDER | 0o755, Vec::new()));
        }
        self.entries.insert(path.to_owned(), (mode, content));
    }

    /// As a `newc` cpio archive. The kernel finds one only at a multiple of four bytes.
    pub(crate) fn plain(&self) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        for (inode, (path, (mode, content))) in (1..).zip(&self.entries) {
            let size = u32::try_from(content.len())
                .map_err(|_| io::Error::other(format!("{path} is over 4 GiB")))?;
            let mut entry =
                cpio::NewcBuilder::new(path).ino(inode).mode(*mode).write(&mut output, size);
            entry.write_all(content)?;
            entry.finish()?;
        }
        cpio::newc::trailer(output)
    }

    /// With zstd, and padded so that any segment may follow.
    pub(crate) fn compressed(&self, level: i32) -> io::Result<Vec<u8>> {
        let mut output = zstd::bulk::compress(&self.plain()?, level)?;
        output.resize(output.len().next_multiple_of(4), 0);
        Ok(output)
    }
}
