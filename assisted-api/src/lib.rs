//! What crosses a wire or is stored: messages, inventories and resources. Nothing here decides, or does I/O.

mod architecture;
#[cfg(feature = "resources")]
pub mod bare_metal;
pub mod config;
pub mod enrolment;
pub mod hardware;
pub mod hostname;
pub mod identity;
pub mod inventory;
pub mod keep;
pub mod netboot;
pub mod orders;
pub mod pin;
pub mod placeholder;
pub mod plan;
pub mod proxy;
pub mod quantity;
pub mod record;
pub mod resident;
#[cfg(feature = "resources")]
pub mod resources;
pub mod rest;
pub mod shared;
pub mod sharing;
pub mod static_network;
pub mod stock;
pub mod text;

pub use architecture::Architecture;
/// The released path of the stored types.
#[doc(hidden)]
pub use record as lifecycle;
