//! Users' and drivers' text in Markdown.

use farm_model::text::plain;

/// Text that Markdown shows as it is, on one line.
pub fn escape(text: &str) -> String {
    let one = |c: char| match c {
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '_' | '<' | '>' | '&' => format!("\\{c}"),
        '\n' | '\t' => " ".into(),
        _ => c.into(),
    };
    plain(text).chars().map(one).collect()
}

/// Nothing, if there are no rows.
pub fn table<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let body: String =
        rows.map(|row| format!("| {} |\n", row.map(|cell| escape(&cell)).join(" | "))).collect();
    if body.is_empty() {
        return body;
    }
    format!("\n## {}\n\n| {} |\n|{}\n{body}", escape(title), header.join(" | "), "---|".repeat(N))
}
