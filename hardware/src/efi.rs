//! The firmware's global variables, as efivarfs shows them: a file each, of attributes and then the value.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use efivar::boot::{
    BootEntry, BootEntryAttributes, EFIHardDrive, EFIHardDriveType, FilePath, FilePathList,
};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use uuid::Uuid;

/// Where Linux shows the firmware's variables. The folder is absent after a BIOS boot.
pub const EFIVARS: &str = "/sys/firmware/efi/efivars";

const MAX_LABEL: usize = 64;

const GLOBAL: &str = "-8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// Non-volatile, and visible before and after boot.
const ATTRIBUTES: [u8; 4] = [7, 0, 0, 0];

/// The firmware refused, or efivarfs is not mounted for writing.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the EFI variable {name}: {cause}")]
pub struct VariableError {
    /// The variable.
    pub name: String,
    /// What the kernel said.
    pub cause: io::Error,
}

/// An EFI system partition.
pub struct Partition {
    /// Its number.
    pub number: u32,
    /// Its first sector, and how many it has.
    pub sectors: (u64, u64),
    /// Its GUID, or else the id in its disk's MBR.
    pub signature: Result<Uuid, u32>,
}

/// An `EFI_LOAD_OPTION` that names the partition and not the controller, so that it survives a move to another slot.
pub fn load_option(label: &str, esp: &Partition, loader: &str) -> Vec<u8> {
    let (partition_sig, sig_type) = match esp.signature {
        Ok(guid) => (guid, EFIHardDriveType::Gpt),
        Err(disk_id) => (Uuid::from_fields(disk_id, 0, 0, &[0; 8]), EFIHardDriveType::Mbr),
    };
    let hard_drive = EFIHardDrive {
        partition_number: esp.number,
        partition_start: esp.sectors.0,
        partition_size: esp.sectors.1,
        partition_sig,
        format: sig_type.as_u8(),
        sig_type,
    };
    let file_path = FilePath { path: loader.to_owned() };
    let entry = BootEntry {
        attributes: BootEntryAttributes::LOAD_OPTION_ACTIVE,
        description: label.chars().filter(|letter| !letter.is_control()).take(MAX_LABEL).collect(),
        file_path_list: Some(FilePathList { file_path, hard_drive }),
        optional_data: Vec::new(),
    };
    entry.to_bytes()
}

/// The variables in one folder.
pub struct Variables<'a>(&'a Path);

/// The variable of a boot entry.
pub fn entry_name(number: u16) -> String {
    format!("Boot{number:04X}")
}

fn failed(name: &str) -> impl Fn(io::Error) -> VariableError {
    move |cause| VariableError { name: name.to_owned(), cause }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Variables<'a> {
    /// `folder` is usually [`EFIVARS`].
    pub fn at(folder: &'a Path) -> Self {
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}{GLOBAL}"))
    }

    /// A variable's value, if it exists.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>, VariableError> {
        let file = if_present(fs::read(self.path(name))).map_err(failed(name))?;
        Ok(file.and_then(|file| file.get(ATTRIBUTES.len()..).map(<[u8]>::to_vec)))
    }

    /// The boot entries, by number.
    pub fn boot_entries(&self) -> Result<BTreeMap<u16, Vec<u8>>, VariableError> {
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
    pub fn set(&self, name: &str, value: &[u8]) -> Result<(), VariableError> {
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

    /// Adds the boot entry `wanted` unless it is there, has it booted next time, and gives its number.
    pub fn boot_next(&self, wanted: &[u8]) -> Result<u16, VariableError> {
        let entries = self.boot_entries()?;
        let existing =
            entries.iter().find(|(_, entry)| *entry == wanted).map(|(number, _)| *number);
        let number =
            existing.or_else(|| (0..=u16::MAX).find(|number| !entries.contains_key(number)));
        let number =
            number.ok_or_else(|| failed("Boot####")(io::Error::other("every number is taken")))?;
        self.set(&entry_name(number), wanted)?;
        self.set("BootNext", &number.to_le_bytes()).map(|()| number)
    }

    /// Removes a variable, if it exists.
    pub fn remove(&self, name: &str) -> Result<(), VariableError> {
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
