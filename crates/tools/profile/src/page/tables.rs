//! The tables and cells that the page's sections share.

use maud::{Markup, html};

use crate::units::percent;

/// The headings of [`rates`].
const RATES: [&str; 5] = ["Lane use", "Coalescing", "LDS conflicts", "L1 hits", "L2 hits"];

/// A table that scrolls sideways on a narrow screen. Its columns hold words, then figures, then [`rates`].
pub fn table(words: &[&str], figures: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table {
            thead { tr {
                @for heading in words { th.words { (heading) } }
                @for heading in figures.iter().chain(&RATES) { th { (heading) } }
            } }
            (rows)
        } }
    }
}

/// The cells for lane use, coalescing, LDS conflicts and the two hit rates. `absent` stands for one that doesn't apply.
pub fn rates([lanes, coalescing, conflicts, l1, l2]: [Option<f64>; 5], absent: &str) -> Markup {
    let is_low = |rate: Option<f64>| rate.is_some_and(|rate| rate < 0.6);
    let are_poor = [is_low(lanes), is_low(coalescing), conflicts > Some(0.25), false, false];
    html! {
        @for (rate, is_poor) in [lanes, coalescing, conflicts, l1, l2].into_iter().zip(are_poor) {
            td class=[is_poor.then_some("poor")] { @if rate.is_some() { (percent(rate)) } @else { (absent) } }
        }
    }
}

/// A chart of named bars, the longest first. Each has its size and its caption.
pub fn bars(bars: impl Iterator<Item = (String, f64, String)>) -> Markup {
    let mut bars: Vec<_> = bars.collect();
    bars.sort_by(|one, other| other.1.total_cmp(&one.1));
    let longest = bars.first().map_or(0.0, |bar| bar.1).max(f64::MIN_POSITIVE);
    html! {
        table.bars {
            @for (name, size, caption) in bars {
                @let width = format!("width:{:.1}%", 100.0 * size / longest);
                tr { th { (name) } td.track { i style=(width) {} } td { (caption) } }
            }
        }
    }
}
