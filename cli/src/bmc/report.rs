//! What `muster bmc` prints.

use muster_redfish::{BootMode, Booted, DiskBoot, Hardware, Identity, Media, Readiness};
use serde_json::json;

type Row = (&'static str, Option<String>);

pub(super) const BOOTS_BY_NETWORK: &str = "The machine was started to boot by the network.";

pub(super) fn table(rows: Vec<Row>) -> String {
    let lines =
        rows.into_iter().filter_map(|(label, value)| Some(format!("{label:<10} {}", value?)));
    lines.collect::<Vec<_>>().join("\n")
}

/// Joins those of the parts that are known.
pub(super) fn known<const N: usize>(parts: [Option<String>; N]) -> Option<String> {
    parts.into_iter().flatten().reduce(|joined, part| format!("{joined}, {part}"))
}

pub(super) fn booted(booted: &Booted, mode_was_given: bool) -> String {
    let verb = if booted.restarted { "restarted" } else { "switched on" };
    let mut text = format!("The machine was {verb} to boot the ISO in {}.", booted.media.slot);
    if booted.override_persists {
        text.push_str(
            "\nThis BMC will boot it every time, until `muster bmc eject --boot-from-disk`.",
        );
    }
    if booted.mode == Some(BootMode::Legacy) && !mode_was_given {
        text.push_str("\nIt boots in Legacy mode. If the machine runs UEFI, boot it again with --boot-mode uefi.");
    }
    text
}

pub(super) fn disk_boot(outcome: DiskBoot) -> String {
    let boots = match outcome {
        DiskBoot::Always => "and the machine will boot from its disk",
        DiskBoot::Once => {
            "and the machine will boot from its disk next. The BMC takes no lasting override, so after that the \
             machine's own boot order decides"
        }
        _ => "but the BMC took no override for the disk, so the machine's own boot order decides",
    };
    format!("The virtual CD drives are empty, {boots}.")
}

pub(super) fn info(identity: &Identity, hardware: &Hardware, media: &[Media]) -> String {
    let counted = |count: Option<u64>, unit| count.map(|count| format!("{count} {unit}"));
    let (sockets, threads) =
        (counted(hardware.cpu_sockets, "sockets"), counted(hardware.cpu_threads, "threads"));
    let mut rows = vec![
        ("System", Some(identity.system.clone())),
        ("Model", known([identity.manufacturer.clone(), identity.model.clone()])),
        ("Serial", identity.serial_number.clone()),
        ("SKU", identity.sku.clone()),
        ("UUID", identity.uuid.clone()),
        ("Power", Some(identity.power.to_string())),
        (
            "Boot mode",
            identity
                .boot_mode
                .map(|mode| if mode == BootMode::Uefi { "UEFI" } else { "Legacy" }.into()),
        ),
        ("BIOS", identity.bios_version.clone()),
        ("BMC", known([hardware.bmc_model.clone(), hardware.bmc_firmware.clone()])),
        ("CPU", known([hardware.cpu_model.clone(), sockets, threads])),
        ("Memory", counted(hardware.memory_bytes.map(|bytes| bytes >> 30), "GiB")),
    ];
    rows.extend(
        hardware.nics.iter().map(|nic| ("Port", Some(format!("{} ({})", nic.mac, nic.id)))),
    );
    rows.extend(hardware.drives.iter().map(|drive| {
        let size = counted(drive.bytes.map(|bytes| bytes / 1_000_000_000), "GB");
        (
            "Disk",
            known([drive.name.clone(), drive.model.clone(), size, drive.serial_number.clone()]),
        )
    }));
    rows.extend(media.iter().map(|media| {
        let content = media
            .source()
            .unwrap_or_else(|| if media.inserted { "an image" } else { "empty" }.into());
        ("Virtual CD", Some(format!("{}: {content}", media.slot)))
    }));
    table(rows)
}

pub(super) fn info_as_json(identity: &Identity, hardware: &Hardware, media: &[Media]) -> String {
    let media = media.iter().map(
        |media| json!({"slot": media.slot, "inserted": media.inserted, "source": media.source()}),
    );
    format!(
        "{:#}",
        json!({"identity": identity, "hardware": hardware, "media": media.collect::<Vec<_>>()})
    )
}

pub(super) fn readiness(readiness: &Readiness) -> String {
    let mut rows = vec![
        ("System", Some(readiness.system.clone())),
        ("Insert", readiness.insert.clone()),
        ("Boot", readiness.boot.clone()),
        ("Power", readiness.power.clone()),
    ];
    rows.extend(readiness.warnings.iter().map(|warning| ("Warning", Some(warning.clone()))));
    rows.extend(readiness.obstacles.iter().map(|obstacle| ("Obstacle", Some(obstacle.clone()))));
    rows.push((
        "Verdict",
        Some(if readiness.obstacles.is_empty() { "ready" } else { "not ready" }.into()),
    ));
    table(rows)
}
