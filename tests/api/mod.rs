//! The service with imaginary hosts.

mod access;
mod agents;
mod assisted;
mod backup;
mod bare_metal;
mod cluster;
mod command_line;
mod connecting;
mod console;
mod container;
mod demo;
mod diagnosis;
mod durability;
mod enrolment_tokens;
mod full;
pub mod hosted;
mod import;
mod ipmi;
mod life;
mod limits;
mod manual;
mod netboot;
mod networks;
mod operators;
mod parity;
mod pools;
mod profiles;
mod readoption;
mod released;
mod replicas;
mod routes;
mod serving;
mod sharing;
mod sign_in;
mod sources;
mod stalls;
mod team;
mod terraform;
mod upkeep;
mod withdrawal;

use serde_json::{Value, json};

use crate::lab::{Daemon, Site};

/// A site whose InfraEnv `lab` installs a tiny image, and `hosts` imaginary hosts in it.
pub fn populated(flags: &[&str], hosts: usize) -> (Daemon, Site) {
    let site = Site::start_with(flags);
    (populate(&site, &format!("--hosts {hosts}")), site)
}

/// Gives `site` that InfraEnv, and runs `muster-agent simulate` with `arguments`.
pub fn populate(site: &Site, arguments: &str) -> Daemon {
    site.tiny_lab();
    site.simulate("hosts", &site.config("lab"), arguments)
}

pub fn approval() -> Value {
    json!({"approved": true, "role": "worker", "installation_disk_id": "/dev/sda"})
}
