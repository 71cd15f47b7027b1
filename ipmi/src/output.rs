//! Reads what ipmitool prints.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Serialize;

/// The event log has no severities, so its warnings are told by these.
const WARNINGS: [&str; 8] =
    ["fail", "fault", "critical", "error", "uncorrectable", "lost", "non-recoverable", "trip"];

/// The value of the first line `name : value`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
        .filter(|it| !it.is_empty())
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split('|').map(str::trim).collect())
}

/// How the chassis stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Chassis {
    /// Whether the machine is on.
    pub is_on: bool,
    /// The faults that it flags.
    pub faults: Vec<&'static str>,
}

impl Chassis {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let flags = [
            "Power Overload",
            "Main Power Fault",
            "Power Control Fault",
            "Drive Fault",
            "Cooling/Fan Fault",
        ];
        let faults = flags.into_iter().filter(|name| field(text, name) == Some("true")).collect();
        Some(Self { is_on: field(text, "System Power")? == "on", faults })
    }
}

/// What the machine's maker has stored in the BMC.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Inventory {
    /// Who made it.
    pub manufacturer: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// Those of the product, the board and the chassis.
    pub serial_numbers: Vec<String>,
}

impl Inventory {
    pub(crate) fn read(text: &str) -> Self {
        let first = |names: [&str; 2]| {
            names.into_iter().find_map(|name| field(text, name)).map(str::to_owned)
        };
        let serials = ["Product Serial", "Board Serial", "Chassis Serial"].into_iter();
        Self {
            manufacturer: first(["Product Manufacturer", "Board Mfg"]),
            model: first(["Product Name", "Board Product"]),
            serial_numbers: serials
                .filter_map(|name| field(text, name))
                .map(str::to_owned)
                .collect(),
        }
    }
}

/// The sensors that are not well, each with its reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sensors {
    /// Those past a critical threshold.
    pub critical: Vec<String>,
    /// Those past a lesser one, or that report a failure.
    pub warning: Vec<String>,
    /// The drive bays whose drive has failed, or predicts that it will.
    pub failed_drives: Vec<String>,
}

impl Sensors {
    pub(crate) fn read(text: &str) -> Self {
        let mut sensors = Self::default();
        for row in rows(text) {
            let [name, _, state, entity, reading] = row[..] else { continue };
            // IPMI's numbers for a disk, and for a bay.
            let is_drive = matches!(entity.split('.').next(), Some("4" | "26"));
            let has_failed = ["Drive Fault", "Predictive Failure", "Failure detected", "AC lost"]
                .iter()
                .any(|it| reading.contains(it));
            let list = match state.trim_start_matches(['l', 'u']) {
                "cr" | "nr" => &mut sensors.critical,
                _ if has_failed && is_drive => &mut sensors.failed_drives,
                state if state == "nc" || has_failed => &mut sensors.warning,
                _ => continue,
            };
            list.push(format!("{name} ({reading})"));
        }
        sensors
    }
}

/// Each dated entry's time, with its text if it is a warning.
pub(crate) fn event_log(text: &str) -> Vec<(Timestamp, Option<String>)> {
    let entry = |row: Vec<&str>| {
        let [_, date, time, sensor, event, direction, ..] = row[..] else { return None };
        // Version 1.8.19 shortened the year, and added the zone.
        let format = if date.len() == 8 { "%m/%d/%y %T" } else { "%m/%d/%Y %T" };
        let time =
            DateTime::strptime(format, format!("{date} {}", time.split(' ').next()?)).ok()?;
        let is_warning = direction == "Asserted"
            && WARNINGS.iter().any(|word| event.to_lowercase().contains(word));
        Some((
            TimeZone::UTC.to_timestamp(time).ok()?,
            is_warning.then(|| format!("{sensor}: {event}")),
        ))
    };
    rows(text).filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sensors_are_sorted_by_what_ails_them() {
        let sensors = Sensors::read(
            "Inlet Temp | 04h | ok | 7.1 | 21 degrees C\nFan 2 | 31h | lcr | 29.2 | 0 RPM\nCPU Temp | 0Eh | unc | 3.1 | 91 degrees C\n\
             Drive 3 | A3h | ok | 26.4 | Drive Present, Drive Fault\nPS2 | 63h | ok | 10.2 | Presence detected, Power Supply AC lost\n\
             DIMM 9 | 70h | ns | 32.9 | No Reading",
        );
        assert_eq!(sensors.critical, ["Fan 2 (0 RPM)"]);
        assert_eq!(
            sensors.warning,
            ["CPU Temp (91 degrees C)", "PS2 (Presence detected, Power Supply AC lost)"]
        );
        assert_eq!(sensors.failed_drives, ["Drive 3 (Drive Present, Drive Fault)"]);
    }

    #[test]
    fn the_log_is_read_as_either_version_dates_it() {
        let entries = event_log(
            "1 | Pre-Init |0000000012| Memory #0x02 | Uncorrectable ECC | Asserted\n\
             2 | 04/16/2026 | 10:11:12 | Power Supply #0x51 | Failure detected | Asserted\n\
             3 | 04/17/26 | 10:11:12 UTC | Power Supply #0x51 | Failure detected | Deasserted",
        );
        let warning = Some("Power Supply #0x51: Failure detected".into());
        assert_eq!(
            entries,
            [
                ("2026-04-16T10:11:12Z".parse().unwrap(), warning),
                ("2026-04-17T10:11:12Z".parse().unwrap(), None)
            ]
        );
    }
}
