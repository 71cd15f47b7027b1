//! The files that a user names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use muster_assisted_api::text;
use tempfile::NamedTempFile;

/// Above any key, certificate bundle, user data or set of manifests.
const LARGEST_TEXT: u64 = 16 << 20;

/// A text file, however its editor saved it.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_TEXT + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_TEXT, "it is larger than {} MiB", LARGEST_TEXT >> 20);
        text::decode(&bytes).context("it is not text; save it as UTF-8")
    };
    Ok(read().with_context(|| format!("cannot read {}", path.display()))?.replace("\r\n", "\n"))
}

/// A file to be persisted as `path`, which so appears whole or not at all. Only its owner can read it.
pub(crate) fn draft_of(path: &Path) -> anyhow::Result<NamedTempFile> {
    ensure!(path.is_file() || !path.exists(), "it is not a plain file; name one, and copy that");
    Ok(NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?)
}
