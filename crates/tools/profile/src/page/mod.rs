//! The HTML page. It has no scripts, and refers to no other file.

mod html;
mod kernel;
mod listing;
mod roofline;
mod source;

use self::html::{CLOSE_TABLE, Text, cells, open_table, put};
use self::source::Sources;
use crate::summary::brief;
use crate::units::{bytes, count, limit_name, percent, seconds};
use crate::{Counters, Profile};

/// The others have only their rows in the tables.
const MOST_DETAILED_KERNELS: usize = 100;
const LONGEST_NAME: usize = 40;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n",
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<title>wavetank profile</title><style>\n",
    include_str!("style.css"),
    "</style></head><body><main>\n<h1>wavetank profile</h1>\n",
);

const CAVEAT: &str = "<p class=note>Instructions, lanes, operations and bytes are counted exactly. Bank conflicts, \
    coalescing and hit rates come from a model of the hardware. <b>Times on the GPU are estimates</b> from its peak \
    rates, and have never been compared with real hardware.</p>\n";

/// The headings of [`rates`].
const RATES: [&str; 5] = ["Lane use", "Coalescing", "LDS conflicts", "L1 hits", "L2 hits"];
/// The headings of [`figures`], which [`RATES`] follow.
const FIGURES: [&str; 5] = ["Estimate", "Bound by", "Instructions", "Read", "Written"];

/// The cells for lane use, coalescing, LDS conflicts and the two hit rates.
fn rates([lanes, coalescing, conflicts, l1, l2]: [Option<f64>; 5]) -> [(String, bool); 5] {
    let is_low = |rate: Option<f64>| rate.is_some_and(|rate| rate < 0.6);
    [
        (percent(lanes), is_low(lanes)),
        (percent(coalescing), is_low(coalescing)),
        (percent(conflicts), conflicts.is_some_and(|rate| rate > 0.25)),
        (percent(l1), false),
        (percent(l2), false),
    ]
}

fn figures(out: &mut String, counters: &Counters) {
    let Counters { estimate, global, .. } = counters;
    let (time, bound) = (seconds(estimate.seconds), limit_name(&estimate.bound).into());
    let plain =
        [time, bound, count(counters.wave_instructions()), bytes(global.bytes_read), bytes(global.bytes_written)];
    cells(out, plain.map(|figure| (figure, false)));
    let Counters { lane_use, coalescing, l1_hit_rate, l2_hit_rate, .. } = *counters;
    cells(out, rates([lane_use, coalescing, counters.lds_conflict_rate(), l1_hit_rate, l2_hit_rate]));
}

impl Profile {
    /// The page. It quotes the hot lines of the source files that the code's debug information names.
    pub fn page(&self) -> String {
        let mut out = String::from(HEAD);
        if self.kernels.is_empty() {
            out.push_str("<p>No kernel ran.</p>");
        } else {
            self.body(&mut out);
        }
        out + "</main></body></html>\n"
    }

    fn body(&self, out: &mut String) {
        let ranked = self.ranked();
        let mut ranks = vec![0; ranked.len()];
        ranked.iter().zip(1..).for_each(|(&(position, _), rank)| ranks[position] = rank);
        let link = |out: &mut String, position: usize| {
            let (name, rank) = (brief(&self.kernels[position].name, LONGEST_NAME), ranks[position]);
            match rank <= MOST_DETAILED_KERNELS {
                true => put!(out, "<td class=name><a href=#k{rank}>{}</a></td>", Text(&name)),
                false => put!(out, "<td class=name>{}</td>", Text(&name)),
            }
        };

        put!(out, "<p class=headline>{}</p>\n{CAVEAT}<h2>Kernels</h2>\n", Text(&self.headline()));
        open_table(out, 2, &[&["#", "Kernel", "Calls"], &FIGURES, &RATES]);
        for &(position, kernel) in &ranked {
            put!(out, "<tr><td class=words>{}</td>", ranks[position]);
            link(out, position);
            put!(out, "<td>{}</td>", kernel.dispatches);
            figures(out, &kernel.counters);
            out.push_str("</tr>\n");
        }
        out.push_str(CLOSE_TABLE);

        let detailed = &ranked[..ranked.len().min(MOST_DETAILED_KERNELS)];
        for (gpu, peaks) in self.gpus.iter().enumerate() {
            let kernels = detailed.iter().filter(|(_, kernel)| kernel.gpu == gpu);
            roofline::write(out, peaks, kernels.map(|&(position, kernel)| (ranks[position], kernel)));
        }

        let (listed, all) = (self.dispatches.len(), self.dispatch_count);
        put!(out, "<h2>Dispatches</h2>\n<details{}><summary>", if listed <= 20 { " open" } else { "" });
        put!(out, "{} of {all}, in the order that they ended</summary>", listed);
        open_table(
            out,
            2,
            &[&["Process", "Kernel", "Status", "Grid", "Block", "Occupancy", "Emulated"], &FIGURES, &RATES],
        );
        for (position, dispatch) in &self.dispatches {
            put!(out, "<tr><td class=words>{}</td>", dispatch.pid);
            link(out, *position);
            cells(out, [(dispatch.status.clone(), dispatch.status != "ok")]);
            let plain = [
                shape(dispatch.grid),
                shape(dispatch.block),
                dispatch.occupancy.to_string(),
                seconds(dispatch.seconds),
            ];
            cells(out, plain.map(|figure| (figure, false)));
            figures(out, &dispatch.counters);
            out.push_str("</tr>\n");
        }
        put!(out, "{CLOSE_TABLE}</details>\n");

        let mut sources = Sources::default();
        for &(position, kernel) in detailed {
            kernel::write(out, ranks[position], kernel, &mut sources);
        }
    }
}

fn shape(sizes: [u32; 3]) -> String {
    let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
    sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}
