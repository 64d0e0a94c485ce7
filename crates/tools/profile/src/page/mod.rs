//! The HTML page. It has no scripts, and refers to no other file.

mod kernel;
mod listing;
mod roofline;
mod source;
mod tables;

use maud::{Markup, html};

use self::source::Sources;
use self::tables::{rates, table};
use crate::summary::brief;
use crate::units::{NONE, bytes, count, limit_name, seconds};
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
    "</style></head>",
);

/// The headings of [`figures`].
const FIGURES: &[&str] = &["Estimate", "Bound by", "Instructions", "Read", "Written"];

fn figures(counters: &Counters) -> Markup {
    let Counters { ref estimate, global, lane_use, coalescing, l1_hit_rate, l2_hit_rate, .. } = *counters;
    html! {
        td { (seconds(estimate.seconds)) } td { (limit_name(&estimate.bound)) }
        td { (count(counters.wave_instructions())) }
        td { (bytes(global.bytes_read)) } td { (bytes(global.bytes_written)) }
        (rates([lane_use, coalescing, counters.lds_conflict_rate(), l1_hit_rate, l2_hit_rate], NONE))
    }
}

impl Profile {
    /// The page. It quotes the hot lines of the source files that the code's debug information names.
    pub fn page(&self) -> String {
        let body = html! {
            body { main {
                h1 { "wavetank profile" }
                @if self.kernels.is_empty() { p { "No kernel ran." } } @else { (self.sections()) }
            } }
        };
        // HTML has no way to escape a control character.
        let body = body.into_string().replace(|letter: char| letter.is_control() && letter != '\t', "\u{fffd}");
        format!("{HEAD}{body}</html>\n")
    }

    fn sections(&self) -> Markup {
        let ranked: Vec<_> = (1..).zip(self.ranked()).collect();
        let mut links = vec![html! {}; ranked.len()];
        for &(rank, (position, kernel)) in &ranked {
            let name = brief(&kernel.name, LONGEST_NAME);
            links[position] = html! {
                td.name { @if rank <= MOST_DETAILED_KERNELS { a href={ "#k" (rank) } { (name) } } @else { (name) } }
            };
        }
        let detailed = ranked.iter().take(MOST_DETAILED_KERNELS).map(|&(rank, (_, kernel))| (rank, kernel));
        let mut sources = Sources::default();
        html! {
            p.headline { (self.headline()) }
            p.note {
                "Instructions, lanes, operations and bytes are counted exactly. Bank conflicts, coalescing and hit "
                "rates come from a model of the hardware. " b { "Times on the GPU are estimates" }
                " from its peak rates, and have never been compared with real hardware."
            }
            h2 { "Kernels" }
            (table(&["#", "Kernel"], &[&["Calls"], FIGURES].concat(), html! {
                @for &(rank, (position, kernel)) in &ranked {
                    tr { td.words { (rank) } (links[position]) td { (kernel.dispatches) } (figures(&kernel.counters)) }
                }
            }))
            @for (gpu, peaks) in self.gpus.iter().enumerate() {
                (roofline::chart(peaks, detailed.clone().filter(|(_, kernel)| kernel.gpu == gpu)))
            }
            (self.dispatch_table(&links))
            @for (rank, kernel) in detailed { (kernel::section(rank, kernel, &mut sources)) }
        }
    }

    /// `links` has the cell that names each kernel.
    fn dispatch_table(&self, links: &[Markup]) -> Markup {
        let headings = [&["Status", "Grid", "Block", "Occupancy", "Emulated"], FIGURES].concat();
        html! {
            h2 { "Dispatches" }
            details open[self.dispatches.len() <= 20] {
                summary { (self.dispatches.len()) " of " (self.dispatch_count) ", in the order that they ended" }
                (table(&["Process", "Kernel"], &headings, html! {
                    @for (position, dispatch) in &self.dispatches { tr {
                        td.words { (dispatch.pid) } (links[*position])
                        td class=[(dispatch.status != "ok").then_some("poor")] { (dispatch.status) }
                        td { (shape(dispatch.grid)) } td { (shape(dispatch.block)) }
                        td { (dispatch.occupancy) } td { (seconds(dispatch.seconds)) }
                        (figures(&dispatch.counters))
                    } }
                }))
            }
        }
    }
}

fn shape(sizes: [u32; 3]) -> String {
    let used = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
    sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}
