//! Columns, as kubectl prints them.

use muster_assisted_api::text::plain;

pub(crate) fn render<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    headless([head.map(String::from)].into_iter().chain(rows))
}

pub(crate) fn headless<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    Columns::default().render(rows)
}

/// Columns that keep their widths from one batch of rows to the next.
pub(crate) struct Columns<const N: usize>([usize; N]);

impl<const N: usize> Default for Columns<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Columns<N> {
    /// Much of what is shown comes from hosts, so no cell can break a line or drive the terminal.
    pub(crate) fn render(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> String {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
        for row in &rows {
            self.0 = std::array::from_fn(|column| self.0[column].max(row[column].chars().count()));
        }
        let line = |row: &[String; N]| {
            let cells: String =
                row.iter().zip(self.0).map(|(cell, width)| format!("{cell:<width$}   ")).collect();
            format!("{}\n", cells.trim_end())
        };
        rows.iter().map(line).collect()
    }
}

pub(crate) fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
