//! Taking values out of one row's cells, and noting where that fails.

use super::{Column, Field, Findings, Header};
use crate::host::export::FORMULA_STARTS;
use crate::import::sheet::{Cell, Line};
use anyhow::{anyhow, bail};

pub(super) const RETYPE: &str = "format the column as text, and type it again";

/// What people put in a cell that has no value. Only the dashes cannot be a password or a label.
const BLANKS: [&str; 8] = ["-", "--", "\u{2013}", "\u{2014}", "n/a", "none", "null", "tbd"];

pub(super) struct Cells<'a> {
    pub(super) header: &'a Header,
    pub(super) row: usize,
    pub(super) line: &'a Line,
    pub(super) findings: &'a mut Findings,
}

impl<'a> Cells<'a> {
    pub(super) fn refuse(&mut self, field: &Field, text: &str) {
        let missing = || format!("{field:?}").to_lowercase();
        let column = self.header.column(field).map_or_else(missing, Column::name);
        self.findings.problem(self.row, &column, text);
    }

    pub(super) fn notice(&mut self, text: &str) {
        self.findings.notice(Some(self.row), text);
    }

    /// The cells of `field` that hold a value.
    pub(super) fn of(&self, field: &Field) -> Vec<(&'a Column, &'a Cell)> {
        let is_free = matches!(field, Field::Password | Field::Username | Field::Label(_));
        let blanks = if is_free { &BLANKS[..4] } else { &BLANKS };
        let columns = self.header.columns.iter().filter(|it| it.field.as_ref() == Some(field));
        columns
            .filter_map(|column| Some((column, self.line.cells.get(&column.index)?)))
            .filter(|(_, cell)| !blanks.contains(&cell.trimmed().to_lowercase().as_str()))
            .collect()
    }

    pub(super) fn has(&self, field: &Field) -> bool {
        !self.of(field).is_empty()
    }

    /// What `parse` makes of each cell of `field`.
    pub(super) fn each<T>(
        &mut self,
        field: &Field,
        parse: impl Fn(&Cell) -> anyhow::Result<T>,
    ) -> Vec<T> {
        let cells = self.of(field);
        let value = |(column, cell): (&Column, &Cell)| {
            let outcome = match cell {
                Cell::Unreadable(cause) => Err(anyhow!(*cause)),
                _ if cell.is_failed_formula() => {
                    Err(anyhow!("is a formula that fails; correct it"))
                }
                _ => parse(cell),
            };
            outcome
                .map_err(|why| self.findings.problem(self.row, &column.name(), &why.to_string()))
                .ok()
        };
        cells.into_iter().filter_map(value).collect()
    }

    /// What `parse` makes of the text of `field`.
    pub(super) fn optional<T>(
        &mut self,
        field: &Field,
        parse: impl Fn(&str) -> anyhow::Result<T>,
    ) -> Option<T> {
        self.each(field, |cell| parse(&as_typed(cell)?)).pop()
    }

    pub(super) fn require(&mut self, field: &Field, way_out: &str) {
        if !self.has(field) {
            let lack = if self.header.has(field) { "is empty" } else { "is not in the header" };
            self.refuse(field, &format!("{lack}; {way_out}"));
        }
    }
}

/// The cell's text, unless the spreadsheet has made another number of it.
pub(super) fn as_typed(cell: &Cell) -> anyhow::Result<String> {
    let text = cell.trimmed();
    if matches!(cell, Cell::Number { is_as_shown: false, .. }) || is_rounded(&text) {
        bail!("has become a number, which may not be what was typed; {RETYPE}");
    }
    // So an export keeps a spreadsheet from running the cell.
    let guarded = text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS));
    Ok(guarded.unwrap_or(&text).into())
}

/// Whether this is how a spreadsheet saves a long number in a text file: `5.254E+11`.
pub(super) fn is_rounded(text: &str) -> bool {
    text.to_lowercase().contains("e+") && text.replace(',', ".").parse::<f64>().is_ok()
}
