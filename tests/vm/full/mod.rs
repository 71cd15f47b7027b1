//! The slow tests, which only `scripts/test --full` runs.

mod arm64;
mod boot;
mod boot_ipxe;
mod connecting;
mod foreign_images;
mod getting;
mod hardware;
mod hardware_witnesses;
mod hosted;
mod identity;
mod ignition;
mod image_checks;
mod keeping;
mod mirror;
mod netboot;
mod networks;
mod nodes;
mod pods;
mod registry;
mod released;
mod shared_data;
mod sharing;
mod takeover;
mod upkeep;
