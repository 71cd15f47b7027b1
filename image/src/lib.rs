//! Builds Muster's live image and personalises it for an InfraEnv.
//!
//! [`build`] makes a base image from Debian's packages and the agent. [`BaseImage::personalise`] lays an InfraEnv's
//! configuration over it, in memory, and gives the bytes to serve.

mod archive;
mod arguments;
mod base;
mod build;
mod manifest;
mod medium;
mod network;
mod personalise;

pub use arguments::KernelArgument;
pub use base::{BaseImage, OpenError};
pub use build::{BuildError, BuildOptions, build};
pub use medium::Medium;
pub use network::GRUB_ENTRY_PATH;
use network::NetworkLoader;
pub use personalise::{BootMedia, PersonaliseError};
