//! What goes into the audit log.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use muster_assisted_api::record::{Authorisation, DiskErasure, Record};
use muster_assisted_api::resources::{Agent, AuditAction, AuditRecord, AuditRecordSpec};
use muster_assisted_api::text::plain;
use serde_json::Value;

/// How long a record is kept: a year, and time to notice.
pub const RETENTION: SignedDuration = SignedDuration::from_hours(400 * 24);

const MAX_DETAILS: usize = 40;
const MAX_DETAIL_CHARS: usize = 200;

/// The only texts that are shown, by their field's name. Others may hold a login, as a URL or user data can.
const SHOWN: &str = "agentUID clusterName credentialsName bootMACAddress disks hostname installation_disk_id \
    mirrorDisk name networkBoot protectedDisks replaceInstallID role";

/// What the API keeps for itself.
const BOOKKEEPING: &str = "apiVersion kind metadata.creationTimestamp metadata.generation metadata.managedFields \
    metadata.name metadata.namespace metadata.resourceVersion metadata.uid";

/// The record of one change of an object, but for who made it. `None` is an object that does not exist.
pub fn of_change(old: Option<&Value>, new: Option<&Value>, time: Timestamp) -> AuditRecordSpec {
    let object = new.or(old).unwrap_or(&Value::Null);
    let is_live =
        |it: Option<&Value>| it.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null());
    let action = match old {
        None => AuditAction::Create,
        Some(_) if is_live(old) && !is_live(new) => AuditAction::Delete,
        Some(_) => AuditAction::Change,
    };
    let mut details = Vec::new();
    if let Some(new) = new.filter(|_| action != AuditAction::Delete) {
        compare("", old.unwrap_or(&Value::Null), new, &mut details);
    }
    if details.len() > MAX_DETAILS {
        let rest = details.split_off(MAX_DETAILS);
        details.push(format!("and {} more", rest.len()));
    }
    let text = |pointer| shorten(object.pointer(pointer).and_then(Value::as_str).unwrap_or(""));
    let (kind, name) = (text("/kind"), text("/metadata/name"));
    let namespace = if kind == "Namespace" { name.clone() } else { text("/metadata/namespace") };
    let hostname = ["/spec/hostname", "/status/inventory/hostname"].map(text);
    AuditRecordSpec {
        time,
        action,
        kind,
        namespace,
        name,
        hostname: hostname.into_iter().find(|it| !it.is_empty()).unwrap_or_default(),
        serial: text("/status/inventory/systemVendor/serialNumber"),
        details,
        ..AuditRecordSpec::default()
    }
}

fn shorten(text: &str) -> String {
    plain(&String::from_iter(text.chars().take(MAX_DETAIL_CHARS)))
}

fn compare(path: &str, old: &Value, new: &Value, details: &mut Vec<String>) {
    if old == new || BOOKKEEPING.split_whitespace().any(|it| it == path) {
        return;
    }
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    let keys = BTreeSet::from_iter(keys.filter(|_| path != "status"));
    for key in &keys {
        let inner = format!("{path}.{key}");
        compare(inner.trim_start_matches('.'), &old[key], &new[key], details);
    }
    let field = path.rsplit('.').next().unwrap_or_default();
    // nmstate's own format can hold a key of any kind.
    let is_shown = path.starts_with("metadata.labels.")
        || (path.starts_with("spec.") && !path.starts_with("spec.config"))
            && (new.is_boolean()
                || new.is_number()
                || SHOWN.split_whitespace().any(|it| it == field));
    details.extend(keys.is_empty().then(|| {
        shorten(&match new {
            Value::Null => format!("{path} removed"),
            _ if is_shown => format!("{path}={new}"),
            _ => path.into(),
        })
    }));
}

/// The records that must be stored before `new` becomes the record of `agent`. Each has a name that a repeat has too.
pub fn of_disks(agent: &Agent, new: &Record, time: Timestamp) -> Vec<AuditRecord> {
    let record = |action, id: String, leave: &Authorisation, disks, what: Option<String>| {
        let vendor = agent.hardware().map(|it| &it.system_vendor);
        let mut record = AuditRecord::of(AuditRecordSpec {
            time,
            user: leave.requester.user.clone().unwrap_or_default(),
            client: leave.requester.field_manager.clone(),
            action,
            kind: "Agent".into(),
            namespace: agent.namespace().unwrap_or_default(),
            name: agent.name_any(),
            hostname: agent.hostname(),
            serial: vendor.map(|it| it.serial_number.clone()).unwrap_or_default(),
            details: what.into_iter().chain([leave.to_string()]).collect(),
            disks,
            ..AuditRecordSpec::default()
        });
        record.metadata.name = Some(id);
        record
    };
    let (old, mut records) = (agent.record(), Vec::new());
    let begun = old.and_then(Record::install).filter(|it| it.begun).map(|it| &it.id);
    if let Some(install) = new.install().filter(|it| it.begun && begun != Some(&it.id)) {
        let what = format!(
            "erased for the InstallProfile {}, {}",
            install.profile, install.image_checksum
        );
        let (id, disks) = (format!("install-{}", install.id), install.disks().cloned().collect());
        records.push(record(AuditAction::Install, id, &install.authorisation, disks, Some(what)));
    }
    let Some((erasure, leave)) =
        new.erasure().and_then(|it| Some((it, it.authorisation.as_ref()?)))
    else {
        return records;
    };
    for (index, disk) in erasure.disks.iter().enumerate() {
        let mut before = old.and_then(Record::erasure).into_iter().flat_map(|it| &it.disks);
        let before = before.find(|it| it.step_id == disk.step_id);
        let is_new = |has: fn(&DiskErasure) -> bool| has(disk) && !before.is_some_and(has);
        let of = |action, word: &str| {
            let (uid, number) = (agent.uid().unwrap_or_default(), erasure.sequence);
            record(
                action,
                format!("{word}-{uid}-{number}-{index}"),
                leave,
                vec![disk.disk.clone()],
                None,
            )
        };
        records.extend(is_new(|it| it.percent.is_some()).then(|| of(AuditAction::Erase, "erase")));
        if is_new(|it| it.receipt.is_some()) {
            let mut erased = of(AuditAction::Erased, "erased");
            erased.spec.receipt.clone_from(&disk.receipt);
            records.push(erased);
        }
    }
    records
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn details(old: Value, new: Value) -> Vec<String> {
        of_change(Some(&old), Some(&new), Timestamp::UNIX_EPOCH).details
    }

    #[test]
    fn a_change_names_its_fields_and_shows_no_value_that_may_be_secret() {
        let new = json!({
            "metadata": {"resourceVersion": "2", "labels": {"rack": "4"}, "annotations": {"name": "hunter2"}},
            "data": {"name": "hunter2"},
            "spec": {"approved": true, "role": "worker", "proxy": {"httpProxy": "http://a:hunter2@b"}, "config": {"pin": 1234}},
            "status": {"name": "hunter2"},
        });
        assert_eq!(
            details(json!({"spec": {"hostname": "a"}}), new).join("; "),
            r#"data.name; metadata.annotations.name; metadata.labels.rack="4"; spec.approved=true; spec.config.pin; spec.hostname removed; spec.proxy.httpProxy; spec.role="worker"; status"#
        );
    }

    #[test]
    fn a_huge_change_makes_a_small_record() {
        let labels = Value::from_iter((0..500).map(|n| (n.to_string(), "x".repeat(900))));
        let details = details(json!({}), json!({"metadata": {"labels": labels}}));
        assert_eq!((details[0].len(), &*details[40]), (200, "and 460 more"));
    }
}
