//! Disk images in, verified bytes on a disk out.

pub mod contents;
pub mod disk;
mod fields;
pub mod first_boot;
mod ioctl;
pub mod network;
pub mod table;
pub mod wipe;
