//! The block of text that the console and `doctor` show. Nothing here does I/O.

use std::net::IpAddr;

use muster_assisted_api::text::plain;

use super::verdict::{Failure, skew};
use crate::inventory::Survey;
use crate::service::Standing;

const COLUMNS: usize = 79;
const LABEL: usize = 11;

pub struct Report {
    pub machine: Survey,
    pub addresses: Vec<(String, IpAddr)>,
    pub network_problems: Vec<String>,
    /// `None` where no running agent has told.
    pub standing: Option<Standing>,
    pub route: String,
    /// How many seconds the clock was behind before it was corrected, and is now.
    pub behind: (i64, i64),
    pub failure: Option<Failure>,
}

impl Report {
    pub fn text(&self) -> String {
        let rows = self.rows().into_iter().map(|(label, text)| row(label, &text));
        format!("{:-<COLUMNS$}\n{}{:-<COLUMNS$}\n", "-- Muster ", rows.collect::<String>(), "")
    }

    fn rows(&self) -> Vec<(&str, String)> {
        let standing = self.standing.as_ref();
        let id = standing.and_then(|standing| standing.id);
        let addresses = self.addresses.iter().map(|(name, address)| format!("{address} ({name})"));
        let addresses = addresses.collect::<Vec<_>>().join(", ");
        let details = &self.machine.inventory.details;

        let mut rows: Vec<_> =
            self.network_problems.iter().map(|line| ("NETWORK", line.clone())).collect();
        rows.extend([
            ("Host", id.unwrap_or_else(|| self.machine.identity.host_id()).to_string()),
            ("Addresses", if addresses.is_empty() { "none".into() } else { addresses }),
            ("Service", self.route.clone()),
        ]);
        rows.extend(standing.map(|standing| ("State", self.state(standing))));
        let (was, is) = self.behind;
        rows.extend(skew(was).map(|skew| ("Clock", format!("was {skew} the site's time"))));
        rows.extend(skew(is).map(|skew| ("Clock", format!("is {skew} the service's"))));
        for (label, items) in [
            ("No firmware", &details.missing_firmware),
            ("No driver", &details.nics_without_driver),
        ] {
            rows.extend((!items.is_empty()).then(|| (label, items.join(", "))));
        }
        match &self.failure {
            None => rows.push(("Checks", "all pass".into())),
            Some(Failure { check, cause, remedy }) => rows.extend([
                ("FAILED", format!("{}: {cause}", check.name())),
                ("To do", (*remedy).into()),
            ]),
        }
        rows
    }

    fn state(&self, standing: &Standing) -> String {
        match (&standing.status, &standing.refusal, standing.id) {
            (Some(line), ..) => format!("{} in {}. {}", line.state, line.namespace, line.info),
            (_, Some(refusal), _) if self.failure.is_none() => format!("not enrolled: {refusal}"),
            (.., Some(_)) => "enrolled".into(),
            _ => "not enrolled".into(),
        }
    }
}

/// Breaks lines between words, so that a name or an id can be read off the screen whole.
fn row(label: &str, text: &str) -> String {
    let mut lines = vec![format!("{label:LABEL$}")];
    for word in plain(text).split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() == LABEL || line.len() + word.len() < COLUMNS => {
                line.extend([" ", word]);
            }
            _ => lines.push(format!("{:LABEL$} {word}", "")),
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_the_screen_and_drive_no_terminal() {
        let text = row("State", &format!("a\u{1b}[2J\nFAILED {}", "word ".repeat(40)));
        assert!(text.starts_with("State       a [2J FAILED word"), "{text}");
        assert!(text.lines().all(|line| line.len() <= COLUMNS) && text.lines().count() == 4);
    }
}
