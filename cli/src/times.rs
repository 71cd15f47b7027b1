//! Times as people give them: a moment, or a span from now.

use anyhow::{Context, ensure};
use jiff::{SpanRelativeTo, Timestamp};

fn read(text: &str, direction: i32) -> anyhow::Result<Timestamp> {
    let from_now = |span: jiff::Span| {
        let span = span.to_duration(SpanRelativeTo::days_are_24_hours())?;
        Timestamp::now().checked_add(span.saturating_mul(direction))
    };
    let time = text.parse().or_else(|_| text.parse().and_then(from_now));
    time.and_then(|time| time.round(jiff::Unit::Second)).ok().context(
        "give a span such as 48h or 7d, or a time with its zone, such as 2030-01-31T18:00Z",
    )
}

pub(crate) fn future(text: &str) -> anyhow::Result<Timestamp> {
    let time = read(text, 1)?;
    ensure!(time > Timestamp::now(), "that has passed");
    Ok(time)
}

pub(crate) fn past(text: &str) -> anyhow::Result<Timestamp> {
    read(text, -1)
}
