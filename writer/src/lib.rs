//! Disk images in, verified bytes on a disk out.

pub mod contents;
pub mod disk;
mod fields;
pub mod table;
pub mod wipe;
