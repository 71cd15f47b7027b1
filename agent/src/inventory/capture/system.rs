//! Facts about the machine as a whole.

use std::io::{BufRead, BufReader};
use std::path::Path;

use muster_writer::boot_entry::EFIVARS;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind};

use super::sysfs::{self, Form, Wanted};
use crate::inventory::facts::{Attributes, Reading, SECURE_BOOT, System};

/// The magic numbers of tmpfs and ramfs.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

const FILES: Wanted = &[
    (
        Form::Text,
        &[
            "/proc/cmdline",
            "/sys/class/dmi/id/bios_date",
            "/sys/class/dmi/id/bios_vendor",
            "/sys/class/dmi/id/bios_version",
            "/sys/class/dmi/id/board_name",
            "/sys/class/dmi/id/board_serial",
            "/sys/class/dmi/id/board_vendor",
            "/sys/class/dmi/id/product_name",
            "/sys/class/dmi/id/product_serial",
            "/sys/class/dmi/id/product_uuid",
            "/sys/class/dmi/id/sys_vendor",
            "/sys/class/tpm/tpm0/tpm_version_major",
            "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq",
        ],
    ),
    (Form::Bytes, &["/sys/firmware/dmi/tables/DMI", SECURE_BOOT]),
    (Form::Folder, &["/sys/firmware", "/sys/class/tpm"]),
];

pub fn summary() -> Result<System, sysinfo::Error> {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = sysinfo::System::new_with_specifics(
        wanted.with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    Ok(System {
        hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        architecture: sysinfo::System::cpu_arch(),
        cpu_count: system.cpus().len(),
        cpu_brand: system.cpus().first().map(|cpu| cpu.brand().to_owned()).unwrap_or_default(),
        usable_memory: system.total_memory(),
        root_is_in_memory: rustix::fs::statfs("/")
            .is_ok_and(|root| IN_MEMORY.contains(&(root.f_type as u32))),
    })
}

pub fn files() -> Attributes {
    let mut files = sysfs::attributes(Path::new("/"), FILES);
    if let Some(Reading::Value(command_line)) = files.0.get_mut("/proc/cmdline") {
        *command_line = without_secrets(command_line);
    }
    // Every UEFI has variables. Without efivarfs mounted, this one would seem not to exist.
    let variables = Path::new(EFIVARS);
    if !files.has(SECURE_BOOT) && variables.exists() && sysfs::list(variables).is_empty() {
        files.0.insert(
            SECURE_BOOT.into(),
            Reading::Unreadable { unreadable: "efivarfs is not mounted".into() },
        );
    }
    files.0.insert("/proc/cpuinfo".into(), first_processor().into());
    files
}

fn first_processor() -> std::io::Result<String> {
    let lines = BufReader::new(std::fs::File::open("/proc/cpuinfo")?).lines();
    Ok(lines
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n"))
}

/// Kernel arguments can carry logins, and both the inventory and a capture are shown to others.
fn without_secrets(command_line: &str) -> String {
    let mut quoted = false;
    let arguments = command_line.split(|character| {
        quoted ^= character == '"';
        character == ' ' && !quoted
    });
    let is_secret = |name: &str, value: &str| {
        let name = name.to_lowercase();
        ["passw", "secret", "token"].iter().any(|word| name.contains(word))
            || name.ends_with("key")
            || value.contains(':') && value.contains(['@', '?'])
    };
    let shown = arguments.map(|argument| match argument.split_once('=') {
        Some((name, value)) if is_secret(name, value) => format!("{name}=(hidden)"),
        _ => argument.to_owned(),
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn logins_on_the_kernel_command_line_are_hidden() {
        assert_eq!(
            super::without_secrets(
                r#"quiet rd.iscsi.password="a b" proxy=http://u:p@proxy console=ttyS0,115200 keymap=de"#
            ),
            "quiet rd.iscsi.password=(hidden) proxy=(hidden) console=ttyS0,115200 keymap=de"
        );
    }
}
