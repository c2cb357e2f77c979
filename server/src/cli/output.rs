//! Renders output for people or as JSON, so that users' text stays text.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use anyhow::Context;

/// Escapes whatever a terminal would act on, or would reorder text for.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.escape_default().to_string())
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { spell(c) } else { c.to_string() }).collect()
}

/// One line of output in both forms.
pub struct Line {
    pub text: String,
    pub json: serde_json::Value,
}

impl Line {
    pub fn render(&self, json: bool) -> String {
        if json {
            escape(&self.json.to_string(), |c| format!("\\u{:04x}", u32::from(c))).into_owned()
        } else {
            printable(&self.text).into_owned()
        }
    }
}

/// Aligns rows in columns under a heading. An empty cell shows as `-`.
pub fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let show = |cell: String| if cell.is_empty() { "-".into() } else { printable(&cell).into_owned() };
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows.map(|row| row.map(show))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let align = |row: &[String; N]| {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        line.trim_end().to_owned()
    };
    rows.iter().map(align).collect()
}

/// Prints an answer, and waits for the reader.
pub fn answer(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    unless_unread(lines.into_iter().try_for_each(|line| writeln!(stdout, "{line}")).and_then(|()| stdout.flush()))
}

/// A reader that has gone, as `head` does, is no error.
pub fn unless_unread(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\n\u{9b}\u{202e}é東";

    #[test]
    fn escapes_and_direction_overrides_are_spelled_out() {
        assert_eq!(printable(HOSTILE), r"a\u{1b}[2J\n\u{9b}\u{202e}é東");
    }

    #[test]
    fn json_spells_them_out_too_and_keeps_its_meaning() {
        let rendered = Line { text: String::new(), json: HOSTILE.into() }.render(true);
        assert_eq!(rendered, r#""a\u001b[2J\n\u009b\u202eé東""#);
        assert_eq!(serde_json::from_str::<String>(&rendered).unwrap(), HOSTILE);
    }

    #[test]
    fn columns_fit_their_widest_cell() {
        let rows = [["é\tb", ""], ["c", "d"]].map(|row| row.map(String::from));
        assert_eq!(table(["ID", "VALUE"], rows.into_iter()), ["ID    VALUE", r"é\tb  -", "c     d"]);
    }
}
