//! What a BMC says of its machine's health.

use jiff::Timestamp;
use kube::ResourceExt;
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::record::{Finding, Health, HealthSource};
use muster_assisted_api::resources::{BareMetalHost, BmcHealth};
use muster_assisted_api::text;

use crate::BmcView;

/// Whether `host` asks for its machine to stay off.
pub(crate) fn is_held_off(host: &BareMetalHost) -> bool {
    let is_hold = |key: &String| key.strip_prefix(REBOOT).is_some_and(|it| it.starts_with('/'));
    !host.spec.online || host.is_retired() || host.annotations().keys().any(is_hold)
}

/// What the lifecycle is told of the BMC of `host`, if Muster manages that and has asked it.
pub fn view(host: &BareMetalHost) -> Option<BmcView> {
    let status =
        host.status.as_ref().filter(|it| host.is_managed() && !it.operational_status.is_empty())?;
    let said = status.health.clone().unwrap_or_default();
    let answers =
        status.error_type.as_deref() != Some(super::report::ErrorType::Registration.name());
    let is_held_off = is_held_off(host);
    let (health, message) = match said.status.as_deref() {
        _ if !answers => {
            (Health::Unknown, format!("its BMC cannot be asked: {}", status.error_message))
        }
        _ if !said.failed_drives.is_empty() => (
            Health::Unhealthy,
            format!("its BMC reports a failing drive: {}", said.failed_drives.join(", ")),
        ),
        Some(word @ ("Warning" | "Critical")) => {
            (Health::Unhealthy, format!("its BMC reports the health {word}"))
        }
        _ if !status.powered_on && is_held_off => {
            (Health::Unknown, "the machine is off, as was asked".into())
        }
        _ if !status.powered_on => (Health::Unhealthy, "the machine is off".into()),
        _ => (Health::Healthy, "the machine is on, and its BMC reports no fault".into()),
    };
    Some(BmcView {
        is_usable: answers
            && !is_held_off
            && host.infra_env().is_some()
            && host.spec.disable_power_off != Some(true),
        finding: Finding {
            source: HealthSource::Bmc,
            health,
            message: text::plain(&message),
            log_entry: said.log_entry,
            ..Finding::default()
        },
        fenced_for: status.history.fenced_for.filter(|_| !status.powered_on),
    })
}

/// Takes in a whole event log, each entry with its time and, if it is a warning, its text. What a log holds when it
/// is first read is no news.
pub fn read_log(health: &mut BmcHealth, entries: &[(Timestamp, Option<String>)]) {
    let news =
        entries.iter().filter(|(time, _)| health.log_read_to.is_some_and(|read| *time > read));
    if let Some((time, warning)) =
        news.filter_map(|(time, text)| Some((time, text.as_ref()?))).max()
    {
        health.log_entry = Some(text::plain(&format!("{time}: {warning}")));
    }
    // A log that was cleared, or a clock that was set back, starts afresh.
    health.log_read_to = Some(entries.iter().map(|(time, _)| *time).max().unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_warning_that_comes_after_the_first_reading_is_news() {
        let entry = |second, text: Option<&str>| {
            (Timestamp::from_second(second).unwrap(), text.map(str::to_owned))
        };
        let (mut health, mut log) = (BmcHealth::default(), vec![entry(10, Some("old"))]);
        read_log(&mut health, &log);
        assert_eq!(health.log_entry, None);
        log.splice(..0, [entry(30, None), entry(20, Some("DIMM A1"))]);
        read_log(&mut health, &log);
        read_log(&mut health, &[]);
        assert_eq!(health.log_entry.as_deref(), Some("1970-01-01T00:00:20Z: DIMM A1"));
    }
}
