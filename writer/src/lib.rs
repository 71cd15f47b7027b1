//! Disk images in, verified bytes on a disk out.

pub mod disk;
