//! The columns that `kubectl get` prints.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::kinds::{Class, Column, Kind};
use crate::object::{entries, meta, text};

/// The headings of a kind that has no printer columns. Those after the count are shown only by `-o wide`.
fn fixed_headings(class: Class) -> (&'static [&'static str], usize) {
    match class {
        Class::Namespace => (&["Name", "Status", "Age"], 3),
        Class::Secret => (&["Name", "Type", "Data", "Age"], 4),
        Class::Event => (
            &[
                "Last Seen",
                "Type",
                "Reason",
                "Object",
                "Subobject",
                "Source",
                "Message",
                "First Seen",
                "Count",
                "Name",
            ],
            4,
        ),
        Class::Lease => (&["Name", "Holder", "Age"], 3),
        Class::Definition => (&["Name", "Created At"], 2),
        Class::Custom => (&["Name", "Age"], 2),
    }
}

pub(super) fn columns(kind: &Kind) -> Value {
    let (headings, narrow) =
        if kind.columns.is_empty() { fixed_headings(kind.class) } else { (&["Name"][..], 1) };
    let fixed = headings.iter().enumerate().map(|(index, &name)| {
        let (format, wide) = (if name == "Name" { "name" } else { "" }, index >= narrow && name != "Message");
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": i32::from(wide)})
    });
    let defined = kind.columns.iter().map(|column| {
        json!({
            "name": column.name, "type": column.r#type, "format": column.format.as_deref().unwrap_or_default(),
            "description": column.description.as_ref().unwrap_or(&column.json_path.source),
            "priority": column.priority.unwrap_or(0),
        })
    });
    fixed.chain(defined).collect()
}

pub(super) fn cells(kind: &Kind, object: &Value, now: Timestamp) -> Value {
    let (name, created) = (meta(object, "name"), meta(object, "creationTimestamp"));
    match kind.class {
        Class::Namespace => json!([name, object["status"]["phase"], age(created, now)]),
        Class::Secret => {
            json!([name, object["type"], entries(&object["data"]).count(), age(created, now)])
        }
        Class::Event => event_cells(object, now),
        Class::Lease => json!([name, text(&object["spec"]["holderIdentity"]), age(created, now)]),
        Class::Definition => json!([name, created]),
        Class::Custom if kind.columns.is_empty() => json!([name, age(created, now)]),
        Class::Custom => [name.into()]
            .into_iter()
            .chain(kind.columns.iter().map(|column| cell(column, object, now)))
            .collect(),
    }
}

fn cell(column: &Column, object: &Value, now: Timestamp) -> Value {
    match (column.r#type.as_str(), column.json_path.first(object).unwrap_or(&Value::Null)) {
        ("date", Value::String(time)) => age(time, now).into(),
        ("integer", Value::Number(number)) => {
            number.as_i64().or(number.as_f64().map(|float| float as i64)).into()
        }
        ("string", value @ Value::String(_))
        | ("number", value @ Value::Number(_))
        | ("boolean", value @ Value::Bool(_)) => value.clone(),
        ("string", value) if !value.is_null() => value.to_string().into(),
        _ => Value::Null,
    }
}

fn event_cells(event: &Value, now: Timestamp) -> Value {
    let first_of = |pointers: &[&str]| {
        pointers
            .iter()
            .filter_map(|pointer| event.pointer(pointer)?.as_str())
            .find(|text| !text.is_empty())
            .unwrap_or_default()
    };
    let joined = |left: &str, separator, right: &str| {
        if right.is_empty() { left.into() } else { [left, right].join(separator) }
    };
    let involved = &event["involvedObject"];
    let component = first_of(&["/source/component", "/reportingComponent"]);
    json!([
        age(
            first_of(&[
                "/series/lastObservedTime",
                "/lastTimestamp",
                "/firstTimestamp",
                "/eventTime"
            ]),
            now
        ),
        text(&event["type"]),
        text(&event["reason"]),
        joined(&text(&involved["kind"]).to_lowercase(), "/", text(&involved["name"])),
        text(&involved["fieldPath"]),
        joined(component, ", ", first_of(&["/source/host", "/reportingInstance"])),
        text(&event["message"]).trim(),
        age(first_of(&["/firstTimestamp", "/eventTime"]), now),
        event["series"]["count"].as_i64().or(event["count"].as_i64()).unwrap_or(1).max(1),
        meta(event, "name"),
    ])
}

/// The time since `time`, to the two or three figures that kubectl shows.
fn age(time: &str, now: Timestamp) -> String {
    const SECOND: (i64, char) = (1, 's');
    const MINUTE: (i64, char) = (60, 'm');
    const HOUR: (i64, char) = (3600, 'h');
    const DAY: (i64, char) = (86_400, 'd');
    const YEAR: (i64, char) = (365 * 86_400, 'y');
    let seconds = match time.parse() {
        Ok(time) => now.duration_since(time).as_secs(),
        Err(_) if time.is_empty() => return "<unknown>".into(),
        Err(_) => return "<invalid>".into(),
    };
    let (major, minor) = match seconds {
        ..-1 => return "<invalid>".into(),
        -1..120 => (SECOND, None),
        120..600 => (MINUTE, Some(SECOND)),
        _ if seconds < 3 * HOUR.0 => (MINUTE, None),
        _ if seconds < 8 * HOUR.0 => (HOUR, Some(MINUTE)),
        _ if seconds < 2 * DAY.0 => (HOUR, None),
        _ if seconds < 8 * DAY.0 => (DAY, Some(HOUR)),
        _ if seconds < 2 * YEAR.0 => (DAY, None),
        _ if seconds < 8 * YEAR.0 => (YEAR, Some(DAY)),
        _ => (YEAR, None),
    };
    let whole = format!("{}{}", seconds.max(0) / major.0, major.1);
    match minor.map(|(length, unit)| (seconds % major.0 / length, unit)) {
        Some((count @ 1.., unit)) => format!("{whole}{count}{unit}"),
        _ => whole,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_lose_precision_as_they_grow() {
        let cases = [
            (-2, "<invalid>"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (10_799, "179m"),
            (10_860, "3h1m"),
            (172_799, "47h"),
            (176_400, "2d1h"),
            (691_200, "8d"),
            (63_158_400, "2y1d"),
            (300_000_000, "9y"),
        ];
        for (seconds, wanted) in cases {
            assert_eq!(
                age("1970-01-01T00:00:00Z", Timestamp::from_second(seconds).unwrap()),
                wanted
            );
        }
    }
}
