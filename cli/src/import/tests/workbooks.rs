//! Workbooks, from a writer that shares no spreadsheet code with the reader.

use std::io::{Cursor, Read, Write};

use proptest::prelude::*;
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
use zip::write::SimpleFileOptions;

use super::{assert_refused, last, list_in, made, notices, seeded};

const HEADER: [&str; 7] =
    ["Host Name", "MAC", "BMC", "User", "Password", "Serial Number", "VLAN ID"];
const ROW: [&str; 7] = ["W0", "52:54:00:00:00:0a", "192.0.2.1", "root", " hunter2 ", "S1", "30"];

/// A list whose only host is in row 4, from column B on.
fn sheet() -> Worksheet {
    let mut sheet = Worksheet::new();
    sheet.merge_range(0, 0, 1, 7, "Rack 4", &Format::new()).unwrap();
    sheet.write_row_matrix(2, 1, [HEADER, ROW]).unwrap();
    sheet
}

fn saved(sheets: impl IntoIterator<Item = Worksheet>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    sheets.into_iter().for_each(|sheet| workbook.push_worksheet(sheet));
    workbook.save_to_buffer().unwrap()
}

/// The workbook with each of its parts passed through `change`.
fn repacked(bytes: &[u8], mut change: impl FnMut(&str, &mut Vec<u8>)) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let (mut part, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        part.read_to_end(&mut content).unwrap();
        let name = String::from_utf8_lossy(part.name_raw());
        change(&name, &mut content);
        writer.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        writer.write_all(&content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_what_the_same_text_file_does() {
    let mut far = sheet();
    far.write(1_048_575, 16_383, "x").unwrap();
    assert_eq!(
        made(saved([far])).unwrap(),
        made(format!("{}\n{}", HEADER.join(","), ROW.join(","))).unwrap()
    );
}

#[test]
fn a_number_is_taken_only_where_its_digits_are_sure() {
    let (mac, password, serial, vlan) =
        ((2, "/mac"), (5, "/password"), (6, "/serial"), (7, "/network/interfaces/1/name"));
    for ((column, pointer), value, format, expected) in [
        (mac, 525400123456.0, "General", Some("52:54:00:12:34:56")),
        (mac, 525400123450.0, "0.00E+00", Some("52:54:00:12:34:50")),
        (mac, 1122334455.0, "000000000000", Some("00:11:22:33:44:55")),
        (mac, 1122334455.0, r"00\:00\:00\:00\:00\:00", Some("00:11:22:33:44:55")),
        (mac, 1122334455.0, "General", None),
        (mac, 5.25e11, "General", None),
        (mac, 5254001234e2, "General", None),
        (password, 123456.0, "General", Some("123456")),
        (password, 1234.0, "000000", Some("001234")),
        (password, 1234.5, "General", None),
        (password, 1234.0, "#,##0", None),
        (password, 1.0, "0%", None),
        (password, 45000.0, "yyyy-mm-dd", None),
        (serial, 123456789012345.0, "General", Some("123456789012345")),
        (serial, 1234567890123456.0, "0", None),
        (vlan, 30.0, "0.00", Some("eth0.30")),
    ] {
        let mut sheet = sheet();
        sheet.write_with_format(3, column, value, &Format::new().set_num_format(format)).unwrap();
        let outcome = last(saved([sheet]));
        match expected {
            Some(text) => assert_eq!(outcome.unwrap().pointer(pointer).unwrap(), text),
            None => assert_refused(outcome, "format the column as text"),
        }
    }
}

#[test]
fn formulas_count_by_their_results() {
    let with = |result: &str| {
        let mut sheet = sheet();
        sheet.write_formula(3, 6, Formula::new("=A1").set_result(result)).unwrap();
        saved([sheet])
    };
    assert_eq!(last(with("S7")).unwrap()["serial"], "S7");
    assert_refused(last(with("#REF!")), "row 4, column G (Serial Number): is a formula that fails");
    let unworked = repacked(&with("77"), |_, part| {
        *part = String::from_utf8_lossy(part).replace("<v>77</v>", "<v/>").into()
    });
    assert_refused(last(unworked), "never worked out");
}

#[test]
fn a_merged_cell_holds_for_each_of_its_rows() {
    let mut sheet = sheet();
    sheet.write_row(4, 1, ["w1", "52:54:00:00:00:0b"]).unwrap();
    sheet.merge_range(3, 7, 5, 7, "40", &Format::new()).unwrap();
    assert_eq!(last(saved([sheet])).unwrap()["network"]["interfaces"][1]["vlan"]["id"], 40);
}

#[test]
fn of_several_lists_the_user_chooses() {
    let cover = saved([Worksheet::new(), sheet()]);
    assert!(notices(cover).contains("only the sheet \"Sheet2\" is read"));
    let mut by_bmc = Worksheet::new();
    by_bmc.write_row(0, 0, ["Host", "BMC"]).unwrap();
    by_bmc.write_row(1, 0, ["hostname", "bmc", "username", "password"]).unwrap();
    by_bmc.write_row(2, 0, ["w2", "192.0.2.1", "root", "hunter2"]).unwrap();
    assert_eq!(last(saved([Worksheet::new(), by_bmc])).unwrap()["hostname"], "w2");
    let mut second = sheet();
    second.write(3, 1, "w1").unwrap();
    let both = saved([sheet(), second]);
    assert_refused(made(&both), "choose one with --sheet");
    assert_eq!(list_in(&both, Some("sheet2")).unwrap().rows[0].hostname, "w1");
    assert_refused(list_in(&both, Some("Rack")), "only \"Sheet1\", \"Sheet2\"");
}

#[test]
fn a_workbook_that_unpacks_too_far_or_is_cut_short_is_refused() {
    let whole = saved([sheet()]);
    let swollen = repacked(&whole, |name, part| {
        part.extend(vec![b' '; if name.ends_with("sheet1.xml") { 64 << 20 } else { 0 }]);
    });
    assert_refused(made(swollen), "unpacks to more than 64 MiB");
    assert_refused(made(&whole[..whole.len() / 2]), "it is damaged");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_workbook_shows_no_password(
        part in prop::sample::select(&["sheet1.xml", "sharedStrings.xml", "workbook.xml", "styles.xml", "workbook.xml.rels"][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&["", "0", "99999999999999999999", "ZZZZZZZZ", "é", "-1", "<", ":", "&#0;"][..])), 1..4),
    ) {
        let bytes = repacked(&saved([sheet()]), |name, content| {
            for (index, text) in edits.iter().filter(|_| name.ends_with(part)) {
                // At the start of an attribute or an element, where the XML is most likely to stay whole.
                let starts: Vec<_> = (1..content.len()).filter(|at| content[*at - 1] == b'>' || content[..*at].ends_with(b"=\"")).collect();
                let at = *index.get(&starts);
                content.splice(at..at + usize::from(content[at].is_ascii_alphanumeric()), text.bytes());
            }
        });
        let said = made(&bytes).map_or_else(|error| error, |_| notices(&bytes));
        prop_assert!(!said.contains("hunter2"), "{said}");
    }
}
