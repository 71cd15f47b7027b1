//! Turns a capture into an inventory. Nothing here does I/O.

mod block;
mod bmc;
mod bmc_usb;
mod controllers;
mod details;
mod disks;
mod eligibility;
mod health;
mod modules;
mod nameplate;
mod network;
mod pci;
mod smbios;
mod system;

use muster_assisted_api::identity::Identity;
use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::placeholder;

pub use block::{health_protocol, is_memory_or_file, worth_opening};
pub use disks::disk_numbered;
pub use pci::PciRole;

use super::Survey;
use super::facts::Capture;

pub fn machine(capture: &Capture) -> Survey {
    let smbios = smbios::Table::of(capture);
    let interfaces = network::interfaces(capture);
    let identity = Identity {
        system_uuid: placeholder::real_uuid(system::dmi(capture, "product_uuid")),
        system_serial: placeholder::real(system::dmi(capture, "product_serial")).into(),
        board_serial: placeholder::real(system::dmi(capture, "board_serial")).into(),
        mac_addresses: network::identifying_macs(capture),
    };
    let any_mac = identity
        .mac_addresses
        .first()
        .or(interfaces.first().map(|interface| &interface.mac_address));
    let inventory = Inventory {
        static_network: None,
        hostname: system::hostname(capture, any_mac),
        cpu: system::cpu(capture, &smbios),
        memory: system::memory(capture, &smbios),
        system_vendor: system::vendor(capture),
        boot: system::boot(capture),
        interfaces,
        routes: network::routes(capture),
        disks: disks::all(capture),
        silent_storage_controllers: controllers::silent(capture),
        gpus: pci::gpus(capture),
        tpm_version: system::tpm_version(capture).into(),
        bmc_address: bmc::ipv4(capture).map(|address| address.to_string()).unwrap_or_default(),
        bmc_v6address: bmc::ipv6(capture).map(|address| address.to_string()).unwrap_or_default(),
        details: details::machine(capture, &smbios),
    };
    Survey { inventory, identity }
}

/// The first text that is not empty.
fn first_of<'a>(candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    candidates.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
}
