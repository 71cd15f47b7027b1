//! The pipeline's tests. They are inside the crate so that they can put a faulty medium under a disk.

mod archives;
mod as_root;
mod disks;
mod faults;
mod formats;
mod keeping;
mod lab;
mod memory;
mod mirrors;
mod repacking;
mod server;
mod sources;
mod sums;
