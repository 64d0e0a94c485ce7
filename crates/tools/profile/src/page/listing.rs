//! A kernel's hot source lines beside their assembly, and all of its instructions that ran.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::html::{CLOSE_TABLE, Text, cells, open_table, put};
use super::source::{Sources, own_line};
use super::{RATES, rates};
use crate::counters::rate;
use crate::profile::{Kernel, Row, RowFigures};
use crate::summary::shortened;
use crate::units::{NONE, count, percent};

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
    rows.iter().for_each(|row| sum.add(&row.figures));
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

pub fn write(out: &mut String, kernel: &Kernel, sources: &mut Sources) {
    let rows: Vec<&Row> = kernel.rows.values().filter(|row| row.figures.runs != 0).collect();
    let mut by_line = BTreeMap::<&(String, u32), Vec<&Row>>::new();
    let mut line = None;
    for &row in &rows {
        // The compiler gives no line to code that it has merged or moved.
        line = own_line(&row.origin).or(line);
        line.into_iter().for_each(|line| by_line.entry(line).or_default().push(row));
    }
    let total = sum(&rows).runs;
    if by_line.is_empty() {
        out.push_str("<p class=note>The code has no line information. Build it with <code>-g</code> or ");
        out.push_str("<code>-gline-tables-only</code> to see its source here.</p>\n");
    } else {
        hot_lines(out, by_line.into_iter().collect(), total, sources);
    }

    let shown = hottest(&rows, MOST_ROWS);
    let is_open = rows.len() <= 200 && rows.iter().all(|row| own_line(&row.origin).is_none());
    put!(out, "<details{}><summary>Assembly: ", if is_open { " open" } else { "" });
    put!(out, "{} of the {} instructions that ran</summary>", shown.len(), rows.len());
    open_table(out, 3, &[&["Line", "Offset", "Instruction", "Runs"], &RATES]);
    let most_runs = rows.iter().map(|row| row.figures.runs).max().unwrap_or(0);
    for row in shown {
        let line = own_line(&row.origin).map(|(file, line)| format!("{}:{line}", file_name(file)));
        put!(out, "<tr><td class=place>{}</td>", Text(&line.unwrap_or_default()));
        instruction(out, row, most_runs);
    }
    put!(out, "{CLOSE_TABLE}</details>\n");
}

fn hot_lines(out: &mut String, mut lines: Vec<(&(String, u32), Vec<&Row>)>, total: u64, sources: &mut Sources) {
    lines.sort_by_cached_key(|(_, rows)| Reverse(heat(&sum(rows))));
    let most_runs = lines.iter().flat_map(|(_, rows)| rows).map(|row| row.figures.runs).max().unwrap_or(0);
    out.push_str("<h3>Hot source lines</h3>\n");
    open_table(out, 3, &[&["Source", "Offset", "Instruction", "Runs"], &RATES]);
    for ((file, number), rows) in lines.iter().take(MOST_HOT_LINES) {
        let (figures, shown) = (sum(rows), hottest(rows, MOST_ROWS_A_LINE));
        let text = sources.line(file, *number).map(|text| shortened(text, LONGEST_SOURCE));
        put!(out, "<tbody><tr class=total><td class=source rowspan={}>", shown.len() + 1);
        put!(out, "<span title=\"{}\">{}:{number}</span>", Text(file), Text(file_name(file)));
        match text {
            Some(text) => put!(out, "<code>{}</code></td>", Text(&text)),
            None => out.push_str("<em>the file can't be read</em></td>"),
        }
        let share = percent(rate(figures.runs, total));
        put!(out, "<td class=words colspan=2>{} of the kernel's instructions", Text(&share));
        if shown.len() < rows.len() {
            put!(out, "; the hottest {} of {} are shown", shown.len(), rows.len());
        }
        put!(out, "</td><td>{}</td>", count(figures.runs));
        row_rates(out, &figures);
        for row in shown {
            out.push_str("<tr>");
            instruction(out, row, most_runs);
        }
        out.push_str("</tbody>\n");
    }
    out.push_str(CLOSE_TABLE);
}

/// The rest of an instruction's row.
fn instruction(out: &mut String, row: &Row, most_runs: u64) {
    let warmth = 100.0 * rate(row.figures.runs, most_runs).unwrap_or(0.0);
    put!(out, "<td class=place>{:x}</td><td class=asm>{}</td>", row.origin.offset, Text(&row.text));
    put!(out, "<td class=runs style=\"--w:{warmth:.0}%\">{}</td>", count(row.figures.runs));
    row_rates(out, &row.figures);
}

fn row_rates(out: &mut String, figures: &RowFigures) {
    let RowFigures { lds_cycles, lines, l1_hits, .. } = *figures;
    let all = rates([
        rate(figures.active_lanes, figures.available_lanes),
        rate(lines.ideal, lines.actual),
        rate(lds_cycles.actual - lds_cycles.ideal, lds_cycles.actual),
        rate(l1_hits, figures.l1_requests),
        rate(figures.l2_hits, lines.actual - l1_hits),
    ]);
    cells(out, all.map(|(figure, is_poor)| (if figure == NONE { String::new() } else { figure }, is_poor)));
    out.push_str("</tr>\n");
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
