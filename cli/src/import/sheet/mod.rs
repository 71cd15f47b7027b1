//! From a file's bytes to numbered rows of cells. The content tells the format, whatever the file is called.

mod delimited;
mod workbook;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

/// The largest file that is read.
pub(super) const MAX_BYTES: usize = 8 << 20;

/// A workbook can repeat one long text in every cell, so what its cells come to is bounded too.
const MAX_CELLS: usize = 500_000;
const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Clone, PartialEq)]
pub(super) enum Cell {
    Text(String),
    /// A workbook's number. It does not keep what was typed, so its digits are sure only if they are those on show.
    Number {
        digits: String,
        is_as_shown: bool,
    },
    Flag(bool),
    /// With the cause and the way out.
    Unreadable(&'static str),
}

impl Cell {
    /// Whether it is what a spreadsheet shows, and saves as text, for a formula that fails.
    pub(super) fn is_failed_formula(&self) -> bool {
        let errors =
            ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"];
        matches!(self, Self::Text(text) if errors.contains(&text.trim()))
    }

    /// Its text without the spaces around it, and without the invisible marks that come with pasting.
    pub(super) fn trimmed(&self) -> String {
        let is_invisible = |c| matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}');
        match self {
            Self::Text(text) | Self::Number { digits: text, .. } => {
                let text = text.replace(is_invisible, "");
                // How a CSV file tells Excel to keep leading zeros.
                let bare = text.trim().strip_prefix("=\"").and_then(|it| it.strip_suffix('"'));
                bare.unwrap_or(&text).trim().into()
            }
            Self::Flag(flag) => flag.to_string(),
            Self::Unreadable(_) => String::new(),
        }
    }
}

/// The cells of a row that hold something, by column from 0.
#[derive(Default)]
pub(super) struct Line {
    pub(super) cells: BTreeMap<usize, Cell>,
    /// In a text file, how many cells the row has, with the empty ones.
    pub(super) width: Option<usize>,
}

#[derive(Default)]
pub(super) struct Sheet {
    /// The rows that hold something, by the number that a spreadsheet shows.
    pub(super) lines: BTreeMap<usize, Line>,
    /// Whether the file was taken for Windows-1252, for want of a sign of its encoding.
    pub(super) is_encoding_guessed: bool,
    /// Which sheet this is, if the workbook has others.
    pub(super) chosen: Option<String>,
    cells: usize,
    text_bytes: usize,
}

impl Sheet {
    /// `name` chooses among a workbook's sheets.
    pub(super) fn read(bytes: &[u8], name: Option<&str>) -> Result<Self> {
        ensure!(bytes.len() <= MAX_BYTES, "it is larger than {} MiB; split it", MAX_BYTES >> 20);
        match bytes {
            [b'P', b'K', 3, 4, ..] => workbook::read(bytes, name),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => bail!(
                "it is an old .xls workbook, or one with a password; save it as xlsx without a password, or as CSV"
            ),
            _ if name.is_some() => {
                bail!("it is not a workbook, so it has no sheets; leave out --sheet")
            }
            _ => delimited::read(bytes),
        }
    }

    fn put(&mut self, row: usize, column: usize, cell: Cell) -> Result<()> {
        self.text_bytes += match &cell {
            Cell::Text(text) | Cell::Number { digits: text, .. } => text.len(),
            _ => 0,
        };
        ensure!(
            self.cells < MAX_CELLS && self.text_bytes <= MAX_TEXT_BYTES,
            "it has more than {MAX_CELLS} filled cells or {} MiB of text; split it",
            MAX_TEXT_BYTES >> 20
        );
        if !matches!(cell, Cell::Text(_)) || !cell.trimmed().is_empty() {
            self.cells += 1;
            self.lines.entry(row).or_default().cells.insert(column, cell);
        }
        Ok(())
    }
}

/// A column as a spreadsheet names it: 0 is A, and 26 is AA.
pub(super) fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}
