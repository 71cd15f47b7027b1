//! The service with imaginary hosts.

mod access;
mod agents;
mod bare_metal;
mod connecting;
mod diagnosis;
mod networks;
mod profiles;
mod readoption;
mod serving;

use serde_json::{Value, json};

use crate::lab::{Daemon, Site};

/// A site whose InfraEnv `lab` installs a tiny image, and `hosts` imaginary hosts in it.
pub fn populated(flags: &[&str], hosts: usize) -> (Daemon, Site) {
    let site = Site::start_with(flags);
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "tiny"}}));
    (site.simulate("hosts", &site.config("lab"), &format!("--hosts {hosts}")), site)
}

pub fn approval() -> Value {
    json!({"approved": true, "role": "worker", "installation_disk_id": "/dev/sda"})
}
