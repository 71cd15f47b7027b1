//! The firmware's global variables, as efivarfs shows them: a file each, of attributes and then the value.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

use super::BootEntryError;

const GLOBAL: &str = "-8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// Non-volatile, and visible before and after boot.
const ATTRIBUTES: [u8; 4] = [7, 0, 0, 0];

pub(super) struct Variables<'a>(&'a Path);

pub(super) fn entry_name(number: u16) -> String {
    format!("Boot{number:04X}")
}

fn failed(name: &str) -> impl Fn(io::Error) -> BootEntryError {
    move |cause| BootEntryError::Variable { name: name.to_owned(), cause }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Variables<'a> {
    pub(super) fn at(folder: &'a Path) -> Self {
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}{GLOBAL}"))
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<Vec<u8>>, BootEntryError> {
        let file = if_present(fs::read(self.path(name))).map_err(failed(name))?;
        Ok(file.and_then(|file| file.get(ATTRIBUTES.len()..).map(<[u8]>::to_vec)))
    }

    pub(super) fn boot_entries(&self) -> Result<BTreeMap<u16, Vec<u8>>, BootEntryError> {
        let files = fs::read_dir(self.0)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(failed("Boot####"))?;
        let number = |file: &fs::DirEntry| {
            u16::from_str_radix(
                file.file_name().to_str()?.strip_prefix("Boot")?.strip_suffix(GLOBAL)?,
                16,
            )
            .ok()
        };
        // An entry that cannot be read is nobody's to prune, and its number is still taken.
        let entry =
            |number| (number, self.get(&entry_name(number)).ok().flatten().unwrap_or_default());
        Ok(files.iter().filter_map(number).map(entry).collect())
    }

    /// Leaves an equal value alone, since the flash behind it wears.
    pub(super) fn set(&self, name: &str, value: &[u8]) -> Result<(), BootEntryError> {
        if self.get(name)?.as_deref() == Some(value) {
            return Ok(());
        }
        self.unprotect(name);
        // efivarfs takes each write as a whole variable, so the two parts must go in one.
        fs::write(self.path(name), [&ATTRIBUTES, value].concat()).map_err(failed(name))?;
        if self.get(name)?.as_deref() == Some(value) {
            return Ok(());
        }
        Err(failed(name)(io::Error::other("the firmware did not keep the value")))
    }

    pub(super) fn remove(&self, name: &str) -> Result<(), BootEntryError> {
        self.unprotect(name);
        if_present(fs::remove_file(self.path(name))).map(drop).map_err(failed(name))
    }

    /// Clears the immutable flag. Where that fails and matters, the change that follows says so.
    fn unprotect(&self, name: &str) {
        if let Ok(file) = fs::File::open(self.path(name))
            && let Ok(flags) = ioctl_getflags(&file)
            && flags.contains(IFlags::IMMUTABLE)
        {
            let _ = ioctl_setflags(&file, flags - IFlags::IMMUTABLE);
        }
    }
}
