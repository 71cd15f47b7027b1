//! An image in a local file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use super::Source;
use crate::error::{Cause, During, Result};

pub(crate) struct LocalFile {
    file: File,
    length: u64,
    position: u64,
}

impl LocalFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unavailable =
            |reason: String| Cause::Unavailable { location: path.display().to_string(), reason };
        let kind = path.metadata().map_err(|error| unavailable(error.to_string()))?.file_type();
        if !kind.is_file() && !kind.is_block_device() {
            return Err(unavailable("it is not a file".into()));
        }
        Self::new(File::open(path).map_err(|error| unavailable(error.to_string()))?)
    }

    pub(crate) fn new(mut file: File) -> Result<Self> {
        let length = file.seek(SeekFrom::End(0)).during("find the image's size")?;
        Ok(Self { file, length, position: 0 })
    }
}

impl Read for LocalFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position).during("read the image")?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Source for LocalFile {
    fn length(&self) -> Option<u64> {
        Some(self.length)
    }

    fn select(&mut self, position: u64, _: Option<u64>) {
        self.position = position;
    }

    fn read_range(&mut self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(buffer, offset).during("read the image")
    }
}
