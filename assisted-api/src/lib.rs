//! Muster's wire messages, host lifecycle and resources. Nothing here does I/O.

pub mod config;
pub mod identity;
pub mod inventory;
