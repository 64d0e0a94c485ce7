//! A kernel's hot source lines beside their assembly, and all of its instructions that ran.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::source::{Sources, own_line};
use super::tables::{rates, table};
use crate::counters::rate;
use crate::profile::{Kernel, Row, RowFigures};
use crate::summary::shortened;
use crate::units::{count, percent};

const MOST_HOT_LINES: usize = 12;
/// Of each hot line, and of the whole kernel. The costliest are kept.
const MOST_ROWS_A_LINE: usize = 32;
const MOST_ROWS: usize = 3000;
const LONGEST_SOURCE: usize = 400;

/// What makes an instruction hot: its runs, and the LDS cycles and cache lines that it wastes.
fn heat(figures: &RowFigures) -> u64 {
    let RowFigures { runs, lds_cycles, lines, .. } = figures;
    runs + (lds_cycles.actual - lds_cycles.ideal) + (lines.actual - lines.ideal)
}

fn sum(rows: &[&Row]) -> RowFigures {
    let mut sum = RowFigures::default();
    for row in rows {
        sum.add(&row.figures);
    }
    sum
}

/// The hottest rows, in the order of their addresses.
fn hottest<'a>(rows: &[&'a Row], most: usize) -> Vec<&'a Row> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| Reverse(heat(&row.figures)));
    rows.truncate(most);
    rows.sort_by_key(|row| row.origin.offset);
    rows
}

pub fn listings(kernel: &Kernel, sources: &mut Sources) -> Markup {
    let rows: Vec<&Row> = kernel.rows.values().filter(|row| row.figures.runs != 0).collect();
    let mut by_line = BTreeMap::<&(String, u32), Vec<&Row>>::new();
    let mut line = None;
    for &row in &rows {
        // The compiler gives no line to code that it has merged or moved.
        line = own_line(&row.origin).or(line);
        if let Some(line) = line {
            by_line.entry(line).or_default().push(row);
        }
    }
    let shown = hottest(&rows, MOST_ROWS);
    let most_runs = rows.iter().map(|row| row.figures.runs).max().unwrap_or(0);
    html! {
        @if by_line.is_empty() {
            p.note {
                "The code has no line information. Build it with " code { "-g" } " or " code { "-gline-tables-only" }
                " to see its source here."
            }
        } @else {
            h3 { "Hot source lines" }
            (table(&["Source", "Offset", "Instruction"], &["Runs"], hot_lines(&by_line, sum(&rows).runs, sources)))
        }
        details open[rows.len() <= 200 && by_line.is_empty()] {
            summary { "Assembly: " (shown.len()) " of the " (rows.len()) " instructions that ran" }
            (table(&["Line", "Offset", "Instruction"], &["Runs"], html! {
                @for row in shown { tr {
                    td.place { @if let Some((file, line)) = own_line(&row.origin) { (file_name(file)) ":" (line) } }
                    (instruction(row, most_runs))
                } }
            }))
        }
    }
}

fn hot_lines(by_line: &BTreeMap<&(String, u32), Vec<&Row>>, total: u64, sources: &mut Sources) -> Markup {
    let mut lines = Vec::from_iter(by_line);
    lines.sort_by_cached_key(|(_, rows)| Reverse(heat(&sum(rows))));
    let most_runs = by_line.values().flatten().map(|row| row.figures.runs).max().unwrap_or(0);
    html! { @for ((file, number), rows) in lines.into_iter().take(MOST_HOT_LINES) { tbody {
        @let (figures, shown) = (sum(rows), hottest(rows, MOST_ROWS_A_LINE));
        tr.total {
            td.source rowspan=(shown.len() + 1) {
                span title=(file) { (file_name(file)) ":" (number) }
                @match sources.line(file, *number) {
                    Some(text) => code { (shortened(text, LONGEST_SOURCE)) },
                    None => em { "the file can't be read" },
                }
            }
            td.words colspan="2" {
                (percent(rate(figures.runs, total))) " of the kernel's instructions"
                @if shown.len() < rows.len() { "; the hottest " (shown.len()) " of " (rows.len()) " are shown" }
            }
            td { (count(figures.runs)) } (row_rates(&figures))
        }
        @for row in shown { tr { (instruction(row, most_runs)) } }
    } } }
}

/// An instruction's cells, from its offset on.
fn instruction(row: &Row, most_runs: u64) -> Markup {
    let warmth = format!("--w:{:.0}%", 100.0 * rate(row.figures.runs, most_runs).unwrap_or(0.0));
    html! {
        td.place { (format!("{:x}", row.origin.offset)) } td.asm { (row.text) }
        td.runs style=(warmth) { (count(row.figures.runs)) } (row_rates(&row.figures))
    }
}

fn row_rates(figures: &RowFigures) -> Markup {
    let RowFigures { lds_cycles, lines, l1_hits, .. } = *figures;
    let all = [
        rate(figures.active_lanes, figures.available_lanes),
        rate(lines.ideal, lines.actual),
        rate(lds_cycles.actual - lds_cycles.ideal, lds_cycles.actual),
        rate(l1_hits, figures.l1_requests),
        rate(figures.l2_hits, lines.actual - l1_hits),
    ];
    rates(all, "")
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
