//! What the service answers, and what the operator's commands do through the Kubernetes API.

pub mod backup;
mod connection;
pub(crate) mod console;
pub(crate) mod control_plane_calls;
mod held;
pub(crate) mod listeners;
pub mod manifest;
pub(crate) mod media;
pub(crate) mod metrics;
pub(crate) mod netboot;
pub mod operator;
pub(crate) mod rest;
pub mod status;
