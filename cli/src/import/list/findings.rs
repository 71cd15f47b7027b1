//! What is wrong with a file, and what else its author should know.
//!
//! No message quotes a cell: one separator too many moves part of a password into the next column.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

#[derive(Default)]
pub(crate) struct Findings {
    /// Each with its row.
    problems: Vec<(usize, String)>,
    /// Each with the rows that it is about, if any.
    notices: BTreeMap<String, Vec<usize>>,
}

impl Findings {
    pub(super) fn problem(&mut self, row: usize, column: &str, text: &str) {
        self.problems.push((row, format!("row {row}, column {column}: {text}")));
    }

    pub(super) fn notice(&mut self, row: Option<usize>, text: impl Into<String>) {
        let rows = self.notices.entry(text.into()).or_default();
        rows.extend(row.filter(|row| rows.last() != Some(row)));
    }

    pub(super) fn count(&self) -> usize {
        self.problems.len()
    }

    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.iter().map(|(text, rows)| match &rows[..] {
            [] => text.clone(),
            [row] => format!("row {row}: {text}"),
            _ => format!("rows {}: {text}", runs(rows)),
        })
    }

    /// Fails with every problem, if there is any.
    pub(crate) fn check(&self) -> Result<()> {
        let mut problems: Vec<_> = self.problems.iter().collect();
        problems.sort_by_key(|(row, _)| row);
        let lines: String = problems.iter().map(|(_, text)| format!("\n  {text}")).collect();
        let count = crate::output::count(problems.len(), "problem");
        ensure!(problems.is_empty(), "the list has {count}, so nothing was imported:{lines}");
        Ok(())
    }
}

/// Ascending numbers as `2-5, 9`.
fn runs(rows: &[usize]) -> String {
    let words = rows.chunk_by(|row, next| row + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    words.collect::<Vec<_>>().join(", ")
}
