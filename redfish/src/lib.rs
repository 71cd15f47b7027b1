#![doc = include_str!("../README.md")]

mod address;
mod bmc;
mod boot;
mod check;
mod disk_boot;
mod error;
mod flows;
mod http;
mod image;
mod inventory;
mod log;
mod mac;
mod media;
#[cfg(feature = "mock")]
pub mod mock;
mod options;
mod power;
mod record;
mod resource;
mod secrets;
mod slot;
mod tls;
mod vendor;
mod wait;

pub use address::Address;
pub use bmc::Bmc;
pub use boot::{BootDevice, BootMode, Persistence};
pub use check::Readiness;
pub use disk_boot::DiskBoot;
pub use error::{Error, Refusal, Result};
pub use flows::{Booted, IfRunning};
pub use image::ImageUrl;
pub use inventory::{Drive, Hardware, Identity, Nic};
pub use log::LogEntry;
pub use mac::MacAddress;
pub use options::{Credentials, Login, Options, Timing};
pub use power::{PowerState, Reboot};
pub use record::Recorder;
pub use slot::Media;
pub use tls::{Fingerprint, Trust};
