//! Makes an installed disk the one that UEFI firmware boots next, and from then on.

mod loader;
mod option;

use std::io;
use std::path::Path;

pub use muster_hardware::efi::EFIVARS;
use muster_hardware::efi::{self, VariableError, Variables};
use uuid::Uuid;

use crate::disk::{ReadDisk, read_head};
use crate::fields::le16;
use crate::table::{self, TableError, mbr::Mbr};

/// Why the firmware was not pointed at the disk. The disk itself is unharmed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BootEntryError {
    /// The image cannot boot by UEFI on this architecture.
    #[error(
        "the disk has no EFI system partition with a boot loader for this architecture; use a UEFI image, or boot by BIOS"
    )]
    NoLoader,
    /// The disk's table cannot be read.
    #[error(transparent)]
    Table(#[from] TableError),
    /// The disk failed.
    #[error("cannot read the EFI system partition: {0}")]
    Io(#[from] io::Error),
    /// The firmware refused, or efivarfs is not mounted for writing.
    #[error(
        "cannot use the EFI variable {name}: {cause}; choose the disk in the firmware's boot menu"
    )]
    Variable {
        /// The variable.
        name: String,
        /// What the kernel said.
        cause: io::Error,
    },
}

// Not part of the API, as this crate does not export `VariableError`.
#[doc(hidden)]
impl From<VariableError> for BootEntryError {
    fn from(VariableError { name, cause }: VariableError) -> Self {
        Self::Variable { name, cause }
    }
}

/// What was done to the firmware's boot menu.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BootEntry {
    /// The number of the disk's entry.
    pub number: u16,
    /// The loader's path on the EFI system partition.
    pub loader: String,
    /// The numbers of the dead entries that were removed.
    pub pruned: Vec<u16>,
}

/// Adds an entry called `label` for the loader on `disk`, puts it first in `BootOrder` and sets `BootNext`.
/// Doing it twice adds one entry.
///
/// `old_partitions` are the GUIDs that the disk had before the install. Entries that name one which is now gone
/// are removed, and no others. Leave out any that another disk has too, as two copies of one image do.
pub fn install(
    efivars: &Path,
    disk: &dyn ReadDisk,
    label: &str,
    old_partitions: &[Uuid],
) -> Result<BootEntry, BootEntryError> {
    let head = read_head(disk)?;
    let layout = table::inspect(&head)?;
    let mut found = None;
    for esp in layout.partitions.iter().filter(|partition| partition.is_esp()) {
        found = found.or(loader::find(disk, esp)?.map(|loader| (esp, loader)));
    }
    let (esp, loader) = found.ok_or(BootEntryError::NoLoader)?;
    let disk_id = Mbr::parse(&head).map_or(0, |mbr| mbr.disk_id());
    let sector = u64::from(layout.sector_size);
    let (sectors, signature) =
        ((esp.start_bytes / sector, esp.size_bytes / sector), esp.guid.ok_or(disk_id));
    let wanted = efi::load_option(
        label,
        &efi::Partition { number: esp.number, sectors, signature },
        &loader,
    );

    let variables = Variables::at(efivars);
    let is_gone =
        |guid: &&Uuid| layout.partitions.iter().all(|partition| partition.guid != Some(**guid));
    // First, since a full variable store is the usual reason for a refused entry.
    let pruned = remove_entries(
        &variables,
        &old_partitions.iter().filter(is_gone).copied().collect::<Vec<_>>(),
    )?;
    let order = read_order(&variables)?;
    // Some firmware rebuilds BootOrder at every boot, but honours BootNext.
    let number = variables.boot_next(&wanted)?;
    write_order(
        &variables,
        std::iter::once(number).chain(order.into_iter().filter(|other| *other != number)),
    )?;
    Ok(BootEntry { number, loader, pruned })
}

/// Removes the entries that name one of these partitions, as after an erase, and returns their numbers.
pub fn prune(efivars: &Path, dead_partitions: &[Uuid]) -> Result<Vec<u16>, BootEntryError> {
    remove_entries(&Variables::at(efivars), dead_partitions)
}

fn remove_entries(
    variables: &Variables,
    dead_partitions: &[Uuid],
) -> Result<Vec<u16>, BootEntryError> {
    let is_dead = |entry: &[u8]| {
        option::partition_guid(entry).is_some_and(|guid| dead_partitions.contains(&guid))
    };
    let dead: Vec<u16> = variables
        .boot_entries()?
        .into_iter()
        .filter(|(_, entry)| is_dead(entry))
        .map(|(number, _)| number)
        .collect();
    if !dead.is_empty() {
        dead.iter().try_for_each(|number| variables.remove(&efi::entry_name(*number)))?;
        write_order(
            variables,
            read_order(variables)?.into_iter().filter(|number| !dead.contains(number)),
        )?;
    }
    Ok(dead)
}

fn read_order(variables: &Variables) -> Result<Vec<u16>, BootEntryError> {
    Ok(variables
        .get("BootOrder")?
        .unwrap_or_default()
        .chunks_exact(2)
        .map(|number| le16(number, 0))
        .collect())
}

fn write_order(
    variables: &Variables,
    order: impl Iterator<Item = u16>,
) -> Result<(), BootEntryError> {
    let order: Vec<u8> = order.flat_map(u16::to_le_bytes).collect();
    Ok(if order.is_empty() {
        variables.remove("BootOrder")
    } else {
        variables.set("BootOrder", &order)
    }?)
}
