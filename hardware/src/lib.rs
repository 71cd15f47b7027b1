//! What the agent and the resident both ask of a host's disks and firmware. It is apart from the writer, so that the
//! resident stays small.

pub mod efi;
pub mod health;
pub mod ioctl;
