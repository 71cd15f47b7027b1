//! Muster's controllers, agent-facing API and media server.
//!
//! Everything is stored through the Kubernetes API, so nothing here asks whether that is embedded or a real cluster.

mod bare_metal;
mod classifications;
mod cluster;
mod hosts;
mod infra_envs;
mod media;
mod options;
mod profiles;
mod rest;
mod serve;
mod site;

pub use infra_envs::agent_config;
pub use options::Options;
pub use serve::serve;
