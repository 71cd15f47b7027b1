//! Muster's wire messages, host lifecycle and resources. Nothing here does I/O.

#[cfg(feature = "resources")]
pub mod bare_metal;
pub mod config;
pub mod cpu_flags;
pub mod enrolment;
pub mod hardware;
pub mod hostname;
pub mod identity;
pub mod inventory;
pub mod lifecycle;
#[cfg(feature = "resources")]
pub mod operator;
pub mod orders;
pub mod pin;
#[cfg(feature = "resources")]
pub mod pools;
pub mod proxy;
pub mod quantity;
#[cfg(feature = "resources")]
pub mod resources;
pub mod rest;
pub mod static_network;
pub mod stock;
pub mod text;
