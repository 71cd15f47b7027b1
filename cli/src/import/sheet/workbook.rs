//! Excel's xlsx.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use muster_assisted_api::text;

use super::{Cell, Sheet};
use crate::import::list::has_header;

const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_SHEETS: usize = 256;

/// A workbook keeps 15 digits of a number, and makes zeros of the rest.
const EXACT_BELOW: f64 = 1e15;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// The library's message is left out, as it may quote a cell.
fn damaged<E>(_: E) -> anyhow::Error {
    anyhow!("it is damaged, or not an xlsx workbook; open it, and save it as xlsx or CSV")
}

pub(super) fn read(bytes: &[u8], wanted: Option<&str>) -> Result<Sheet> {
    check_size(bytes)?;
    let mut workbook = Workbook::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    ensure!(!sheets.is_empty(), damaged(()));
    ensure!(
        sheets.len() <= MAX_SHEETS,
        "it has more than {MAX_SHEETS} sheets; save the list alone"
    );
    let quoted = |name: &str| format!("{:?}", text::plain(name));
    let all = sheets.iter().map(|sheet| quoted(&sheet.name)).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        let plain = |name: &str| name.trim().to_lowercase();
        let sheet = sheets.iter().find(|sheet| plain(&sheet.name) == plain(wanted));
        let sheet = sheet.with_context(|| format!("it has no sheet {wanted:?}, only {all}"))?;
        return cells(&mut workbook, &sheet.name);
    }
    if let [only] = &sheets[..] {
        return cells(&mut workbook, &only.name);
    }
    let mut found: Option<Sheet> = None;
    for about in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let sheet = cells(&mut workbook, &about.name)?;
        if has_header(&sheet) {
            let name = quoted(&about.name);
            if let Some(first) = found.and_then(|first| first.chosen) {
                bail!("the sheets {first} and {name} both list hosts; choose one with --sheet");
            }
            found = Some(Sheet { chosen: Some(name), ..sheet });
        }
    }
    found.with_context(|| {
        format!("no visible sheet has the columns hostname and either mac or bmc; add them, or name one of {all} with --sheet")
    })
}

/// Unpacks it all once, since the sizes that an archive states may be false.
fn check_size(bytes: &[u8]) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut total = 0;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(damaged)?.take(MAX_UNPACKED_BYTES + 1);
        total += io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        ensure!(
            total <= MAX_UNPACKED_BYTES,
            "it unpacks to more than {} MiB; save the list alone, as CSV",
            MAX_UNPACKED_BYTES >> 20
        );
    }
    Ok(())
}

/// Cell by cell, since one stray cell far away would make a whole range huge.
fn cells(workbook: &mut Workbook, name: &str) -> Result<Sheet> {
    let place = |(row, column): (u32, u32)| (row as usize + 1, column as usize);
    let mut sheet = Sheet::default();
    let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some((found, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        let format = format.map_or("General", |format| &format.format_code);
        if let Some(cell) = cell(found.get_value(), format) {
            let (row, column) = place(found.get_position());
            sheet.put(row, column, cell)?;
        }
    }
    drop(reader);
    let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(found) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        if found.formula.is_some() && found.value == DataRef::Empty {
            let cause = "is a formula that was never worked out; open the workbook, and save it";
            let (row, column) = place(found.pos);
            sheet.put(row, column, Cell::Unreadable(cause))?;
        }
    }
    drop(reader);
    // A cell that is merged down several rows shows in all of them, and is stored in the first.
    for merged in workbook.merge_cells_by_sheet_name(name).map_err(damaged)? {
        let ((top, column), (bottom, _)) = (place(merged.start), place(merged.end));
        let first = sheet.lines.get(&top).and_then(|line| line.cells.get(&column));
        let Some(cell) = first.filter(|_| top < bottom).cloned() else { continue };
        for row in Vec::from_iter(sheet.lines.range(top + 1..=bottom).map(|(row, _)| *row)) {
            sheet.put(row, column, cell.clone())?;
        }
    }
    Ok(sheet)
}

fn cell(value: &DataRef, format: &str) -> Option<Cell> {
    Some(match value {
        DataRef::Empty => return None,
        DataRef::String(text) => Cell::Text(text.clone()),
        DataRef::SharedString(text) => Cell::Text((*text).into()),
        DataRef::Bool(flag) => Cell::Flag(*flag),
        DataRef::Int(whole) => number(*whole as f64, format),
        DataRef::Float(float) => number(*float, format),
        DataRef::Error(_) => Cell::Unreadable("is a formula that fails; correct it"),
        DataRef::DateTime(_) | DataRef::DateTimeIso(_) | DataRef::DurationIso(_) => {
            Cell::Unreadable(
                "has become a date or a time; format the column as text, and type it again",
            )
        }
    })
}

fn number(value: f64, format: &str) -> Cell {
    // 000000 shows leading zeros, and so does 00\:00\:00, whose marks are no part of the number.
    let zeros = format.matches('0').count();
    let is_padded = (1..=32).contains(&zeros) && format.chars().all(|c| "0\\\":-".contains(c));
    let is_plain = format.eq_ignore_ascii_case("general") || format == "@" || zeros == format.len();
    let width = if is_padded { zeros } else { 0 };
    Cell::Number {
        digits: format!("{value:0width$}"),
        is_as_shown: is_plain && value.fract() == 0.0 && value.abs() < EXACT_BELOW,
    }
}
