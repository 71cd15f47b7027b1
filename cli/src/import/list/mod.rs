//! From a sheet to the hosts that it lists, with every row checked.

mod cells;
mod disk;
mod findings;
mod header;
mod network;
mod row;
mod values;

use std::collections::HashMap;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use cells::Cells;
use findings::Findings;
use header::Column;
pub(super) use header::{Field, HEADER_WITHIN, Header, has_header, header_score};
use network::Network;
pub(super) use row::{Bmc, Row};

use super::claims::Claims;
use super::sheet::{Cell, Line, Sheet, letters};

const MAX_HOSTS: usize = 10_000;

/// What the flags say of reading a list.
#[derive(Default)]
pub(super) struct Options {
    /// The BMC's account, for a row that gives none.
    pub(super) username: Option<String>,
    /// Its password, for a row that gives none.
    pub(super) password: Option<String>,
    pub(super) ignores_ip: bool,
    /// The logins that the site has, by their BMC's address, for a list that has no column for them.
    pub(super) known_logins: HashMap<String, (String, String)>,
}

pub(super) struct RackList {
    pub(super) header: Header,
    /// Of use only once `findings` has passed its check.
    pub(super) rows: Vec<Row>,
    pub(super) findings: Findings,
}

impl RackList {
    /// Fails only if there are no rows to check. What is wrong with those is in `findings`.
    pub(super) fn read(sheet: &Sheet, options: &Options) -> Result<Self> {
        let header = Header::find(sheet, options.ignores_ip)?;
        let mut list = Self { header, rows: Vec::new(), findings: Findings::default() };
        let top = &sheet.lines[&list.header.row];
        let mut body: Vec<_> = sheet.lines.range(list.header.row + 1..).collect();
        // Lists that were joined have their header more than once.
        body.retain(|(_, line)| line.cells != top.cells);
        ensure!(body.len() <= MAX_HOSTS, "it has more than {MAX_HOSTS} rows; split it");
        // Some programs end every row but the header with a separator.
        let narrowest = body
            .iter()
            .filter_map(|(_, line)| line.width)
            .filter(|it| Some(*it) >= top.width)
            .min();
        let mut unheaded = BTreeSet::new();
        for (&row, line) in body {
            if list.is_remark(line) {
                list.findings.notice(Some(row), "passed over, as no host is there");
            } else if let Some(column) = list.commented_out(line) {
                let cause =
                    "starts with #, and the row holds a host; delete the row, or take the # out";
                list.findings.problem(row, &column, cause);
            } else if list.is_intact(row, line, top.width.zip(narrowest)) {
                unheaded.extend(line.cells.keys().filter(|index| !top.cells.contains_key(index)));
                let (header, findings) = (&list.header, &mut list.findings);
                let mut cells = Cells { header, row, line, findings };
                list.rows.push(Row::read(&mut cells, options, sheet.is_encoding_guessed));
            }
        }
        ensure!(
            !list.rows.is_empty() || list.findings.count() > 0,
            "it lists no host below the header in row {}",
            list.header.row
        );
        list.name_unread(sheet, &unheaded);
        list.find_duplicates();
        Ok(list)
    }

    pub(super) fn refuse(&mut self, row: usize, field: &Field, text: &str) {
        let column = self.header.column(field).or(self.header.column(&Field::Hostname));
        self.findings.problem(row, &column.map(Column::name).unwrap_or_default(), text);
    }

    /// Whether it is a comment, a heading within the list or a total, or holds nothing that is read.
    fn is_remark(&self, line: &Line) -> bool {
        let is_broken = line.cells.values().any(|cell| matches!(cell, Cell::Unreadable(_)));
        let first = line.cells.values().next().filter(|cell| !cell.is_failed_formula());
        let Some(first) = first.filter(|_| !is_broken || line.width.is_none()) else {
            return false;
        };
        let first = first.trimmed().to_lowercase();
        let cell = |field| line.cells.get(&self.header.column(field)?.index);
        // A password or a note in the first column may start as a comment does.
        let is_named = cell(&Field::Hostname).is_some_and(|name| !name.trimmed().starts_with('#'))
            && cell(&Field::Mac).is_some_and(|mac| values::mac(mac).is_ok());
        let is_prose = first.contains(' ') && !first.contains([',', ';', '\t', '|']);
        let is_read = |it: &Column| it.field.is_some() && line.cells.contains_key(&it.index);
        let is_aside = first.starts_with('#') || first.trim_end_matches(':') == "total";
        (is_aside && !is_named)
            || (line.cells.len() == 1 && is_prose)
            || !self.header.columns.iter().any(is_read)
    }

    /// The first column's name, if a `#` there may have been meant to keep this host out.
    fn commented_out(&self, line: &Line) -> Option<String> {
        let is_marked = |cell: &&Cell| cell.trimmed().starts_with('#') && !cell.is_failed_formula();
        line.cells.get(&0).filter(is_marked)?;
        let is_password = |it: &Column| it.index == 0 && it.field == Some(Field::Password);
        (!self.header.columns.iter().any(is_password)).then(|| self.column_name(0))
    }

    fn column_name(&self, index: usize) -> String {
        let column = self.header.columns.iter().find(|column| column.index == index);
        column.map_or_else(|| letters(index), Column::name)
    }

    /// Whether a text file's row has its cells under the right headings. `widths` are the header's and the rows'.
    fn is_intact(&mut self, row: usize, line: &Line, widths: Option<(usize, usize)>) -> bool {
        let (Some(width), Some((&last, cell))) = (line.width, line.cells.last_key_value()) else {
            return true;
        };
        let is_wide = widths.is_some_and(|(header, rows)| last >= header || width > rows);
        let (index, cause) = match cell {
            Cell::Unreadable(cause) => (last, *cause),
            _ if is_wide => (
                width - 1,
                "is beyond the header's last column; put quotes around a cell that holds the separator, or delete the extra one",
            ),
            _ => return true,
        };
        self.findings.problem(row, &self.column_name(index), cause);
        false
    }

    fn name_unread(&mut self, sheet: &Sheet, unheaded: &BTreeSet<usize>) {
        let unknown = self.header.columns.iter().filter(|column| column.field.is_none());
        let unheaded = unheaded.iter().map(|index| format!("{} (no heading)", letters(*index)));
        let unread: Vec<String> = unknown.map(Column::name).chain(unheaded).collect();
        if !unread.is_empty() {
            let names = unread.join(", ");
            let text = format!(
                "these columns are not read: {names}; to make one a label, head it label:KEY"
            );
            self.findings.notice(None, text);
        }
        if let Some(name) = &sheet.chosen {
            self.findings.notice(None, format!("only the sheet {name} is read"));
        }
    }

    fn find_duplicates(&mut self) {
        let (mut claims, mut duplicates) = (Claims::default(), Vec::new());
        for row in &self.rows {
            for (field, claim) in row.claims() {
                let first = claims.holders(&claim).next();
                duplicates.extend(first.map(|first| (row.number, field, *first)));
                claims.insert(claim, row.number);
            }
        }
        for (row, field, first) in duplicates {
            self.refuse(row, &field, &format!("is in row {first} already; correct one of them"));
        }
    }
}
