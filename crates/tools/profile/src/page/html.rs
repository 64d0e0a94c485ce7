//! Writing HTML. Markup comes only from literals, so that names and source text stay text.

use std::fmt::{self, Display, Write};

/// Displays as the text that it holds, in an element or in a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ if letter.is_control() && letter != '\t' => f.write_char('\u{fffd}'),
            _ => f.write_char(letter),
        })
    }
}

/// Adds formatted markup to a `String`. Whatever isn't a number must come as [`Text`].
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        use std::fmt::Write as _;
        _ = write!($out, $($format)*);
    }};
}
pub(super) use put;

/// A row of cells with figures, each with whether it deserves attention.
pub fn cells(out: &mut String, cells: impl IntoIterator<Item = (String, bool)>) {
    for (figure, is_poor) in cells {
        put!(out, "<td{}>{}</td>", if is_poor { " class=poor" } else { "" }, Text(&figure));
    }
}

/// Opens a table that scrolls sideways on a narrow screen. The first `left` columns hold words.
pub fn open_table(out: &mut String, left: usize, headings: &[&[&str]]) {
    out.push_str("<div class=scroll><table><thead><tr>");
    for (index, heading) in headings.concat().iter().enumerate() {
        put!(out, "<th{}>{}</th>", if index < left { " class=words" } else { "" }, Text(heading));
    }
    out.push_str("</tr></thead>\n");
}

pub const CLOSE_TABLE: &str = "</table></div>\n";

/// A chart of named bars, the longest first. Each has its size and its caption.
pub fn bars(out: &mut String, mut bars: Vec<(String, f64, String)>) {
    bars.sort_by(|one, other| other.1.total_cmp(&one.1));
    let longest = bars.first().map_or(0.0, |bar| bar.1).max(f64::MIN_POSITIVE);
    out.push_str("<table class=bars>");
    for (name, size, caption) in &bars {
        let (name, width, caption) = (Text(name), 100.0 * size / longest, Text(caption));
        put!(out, "<tr><th>{name}</th><td class=track><i style=\"width:{width:.1}%\"></i></td><td>{caption}</td></tr>");
    }
    out.push_str("</table>\n");
}
