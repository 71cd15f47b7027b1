//! Disk images in, verified bytes on a disk out.
//!
//! Every call blocks, and belongs on a plain thread. Each type says what has been proved so far:
//!
//! ```no_run
//! use muster_writer::{Checksum, ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, ReadBack};
//!
//! # fn main() -> Result<(), muster_writer::Error> {
//! let (fetcher, job) = (Fetcher::standard(None)?, Job::new());
//! let location = Location::remote("https://images.example.com/os.qcow2")?;
//! let checksum = Checksum::resolve("https://images.example.com/SHA256SUMS", &location, &fetcher, &job)?;
//!
//! let image = Image::open(&ImageRequest::new(location, checksum), &fetcher, &job)?;
//! let disk = ConfirmedDisk::open("disk.raw".as_ref(), |disk, _number| {
//!     if disk.size() == 8 << 30 { Ok(()) } else { Err("it is not the disk that was chosen".into()) }
//! })?;
//! let unsealed = image.write(disk, ReadBack::Everything)?;
//! // First-boot data goes on here.
//! unsealed.seal()
//! # }
//! ```

mod archive;
pub mod boot_entry;
mod buffer;
mod checksum;
pub mod contents;
mod device;
pub mod disk;
mod download;
pub mod erase;
mod error;
mod fat;
mod fields;
pub mod first_boot;
mod format;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod image;
mod ioctl;
mod job;
mod keep;
mod mirror;
mod pipeline;
mod repack;
mod source;
mod sums;
pub mod table;
#[cfg(test)]
mod tests;
mod unsealed;
pub mod wipe;
mod write;

pub use checksum::Checksum;
pub use device::{ConfirmedDisk, DeviceNumber};
pub use download::download;
pub use error::{Cause, DiskState, Error};
pub use format::repacked::{Chunks, Supplier, VerifiedChunk};
pub use image::{Image, ImageRequest};
pub use job::{Job, Phase, Progress};
pub use mirror::{Mirror, UnsealedMirror};
/// Network configuration, from the crate `muster-netconfig`.
///
/// ```
/// use muster_writer::network::{Interface, Link, Network, NetworkError};
///
/// let mut port = Interface::new("eno1", Link::Ethernet { mac: "52:54:00:12:34:56".parse()? });
/// port.addresses.push("192.0.2.10/24".parse()?);
/// let files = Network::new(vec![port]).to_networkd()?;
/// assert_eq!(files[0].name, "10-muster-eno1.network");
/// assert!(files[0].contents.contains("Address=192.0.2.10/24"));
/// # Ok::<(), NetworkError>(())
/// ```
#[doc(inline)]
pub use muster_netconfig as network;
pub use repack::{Packaging, Repacked, repack, repack_packaged};
pub use source::{Fetcher, Location, SendError, Sending, Transport};
pub use unsealed::Unsealed;
pub use write::ReadBack;
