//! The machine as a whole: name, maker, processors, memory and how it booted.

use muster_assisted_api::inventory::{Boot, Cpu, Memory, SystemVendor};

use super::{first_of, placeholder, smbios};
use crate::inventory::facts::{Capture, SECURE_BOOT};

/// For processors that have no flag to say so.
const VIRTUAL_PRODUCTS: &[&str] =
    &["KVM", "QEMU", "VMware", "VirtualBox", "Virtual Machine", "HVM domU", "AHV"];

/// One of the SMBIOS strings that the kernel has decoded.
pub fn dmi<'a>(capture: &'a Capture, name: &str) -> &'a str {
    capture.files.text(&format!("/sys/class/dmi/id/{name}"))
}

fn cpuinfo<'a>(capture: &'a Capture, name: &str) -> &'a str {
    let mut fields =
        capture.files.text("/proc/cpuinfo").lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim())
}

fn cpu_flags(capture: &Capture) -> impl Iterator<Item = &str> {
    first_of([cpuinfo(capture, "flags"), cpuinfo(capture, "Features")]).split_whitespace()
}

fn is_virtual(capture: &Capture) -> bool {
    cpu_flags(capture).any(|flag| flag == "hypervisor")
        || VIRTUAL_PRODUCTS.iter().any(|product| dmi(capture, "product_name").contains(product))
}

pub fn hostname(capture: &Capture, mac: Option<&String>) -> String {
    let name = &capture.system.hostname;
    let host = name.split('.').next().unwrap_or_default().to_lowercase();
    match mac {
        Some(mac)
            if ["", "(none)", "localhost", "localhost4", "localhost6"].contains(&host.as_str()) =>
        {
            mac.replace(':', "-")
        }
        _ => name.clone(),
    }
}

pub fn cpu(capture: &Capture, smbios: &smbios::Table) -> Cpu {
    // On hardware /proc/cpuinfo gives the speed of the moment, so it comes last.
    let limit =
        capture.files.number::<u32>("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    let megahertz = limit
        .map(|kilohertz| f64::from(kilohertz) / 1000.0)
        .or_else(|| smbios.cpu_megahertz().filter(|_| !is_virtual(capture)).map(f64::from))
        .or_else(|| {
            cpuinfo(capture, "cpu MHz").parse().ok().filter(|speed: &f64| speed.is_finite())
        });
    Cpu {
        count: signed(capture.system.cpu_count as u64),
        frequency: megahertz.unwrap_or_default().round(),
        flags: cpu_flags(capture).map(str::to_owned).collect(),
        model_name: capture.system.cpu_brand.clone(),
        architecture: capture.system.architecture.clone(),
    }
}

pub fn memory(capture: &Capture, smbios: &smbios::Table) -> Memory {
    let (installed, usable) = (smbios.installed_memory(), capture.system.usable_memory);
    let (physical, method) =
        if installed >= usable.max(1) { (installed, "dmidecode") } else { (usable, "meminfo") };
    Memory {
        physical_bytes: signed(physical),
        usable_bytes: signed(usable),
        physical_bytes_method: method.into(),
    }
}

fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

pub fn vendor(capture: &Capture) -> SystemVendor {
    let real = |name| placeholder::real(dmi(capture, name));
    SystemVendor {
        manufacturer: first_of([real("sys_vendor"), real("board_vendor")]).into(),
        product_name: first_of([real("product_name"), real("board_name")]).into(),
        serial_number: first_of([real("product_serial"), real("board_serial")]).into(),
        is_virtual: is_virtual(capture),
    }
}

pub fn boot(capture: &Capture) -> Boot {
    let command_line = capture.files.text("/proc/cmdline");
    let is_uefi = capture.files.text("/sys/firmware").lines().any(|entry| entry == "efi");
    // PXELINUX puts the hardware type before the address; iPXE scripts often do not.
    let bootif = command_line
        .split(' ')
        .find_map(|argument| argument.strip_prefix("BOOTIF="))
        .unwrap_or_default();
    let mac = bootif.strip_prefix("01-").filter(|mac| mac.len() == 17).unwrap_or(bootif);
    Boot {
        current_boot_mode: if is_uefi { "uefi" } else { "bios" }.into(),
        pxe_interface: mac.replace('-', ":").to_lowercase(),
        command_line: command_line.into(),
        secure_boot_state: secure_boot(capture).into(),
        device_type: if capture.system.root_is_in_memory { "ephemeral" } else { "persistent" }
            .into(),
    }
}

fn secure_boot(capture: &Capture) -> &'static str {
    // efivarfs puts four bytes of attributes before the value.
    match capture.files.bytes(SECURE_BOOT).get(4) {
        Some(0) => "Disabled",
        Some(1) => "Enabled",
        _ if capture.files.has(SECURE_BOOT) => "Unknown",
        _ => "NotSupported",
    }
}

/// Empty for a TPM that does not tell its version.
pub fn tpm_version(capture: &Capture) -> &'static str {
    match capture.files.text("/sys/class/tpm/tpm0/tpm_version_major") {
        "1" => "1.2",
        "2" => "2.0",
        _ if capture.files.text("/sys/class/tpm").is_empty() => "none",
        _ => "",
    }
}
