//! The section of one kernel.

use super::html::{Text, bars, put};
use super::listing;
use super::source::Sources;
use crate::counters::rate;
use crate::profile::Kernel;
use crate::units::{bytes, count, counted, limit_name, percent, seconds};
use crate::{Counters, Sampling, Traffic};

pub fn write(out: &mut String, rank: usize, kernel: &Kernel, sources: &mut Sources) {
    let counters = &kernel.counters;
    put!(out, "<section id=k{rank}><h2>{rank}. <code>{}</code></h2>\n<p class=note>", Text(&kernel.name));
    put!(out, "The sum of {}. ", counted(kernel.dispatches, "dispatch", "dispatches"));
    if kernel.failures != 0 {
        put!(out, "<b>{} didn't finish, and count only up to there.</b> ", kernel.failures);
    }
    out.push_str(match counters.sampling {
        Sampling::Complete => "The models saw every access.",
        Sampling::Sampled => "The models saw a sample of the accesses.",
        Sampling::Reused => {
            "The models saw a sample of the accesses, and some dispatches took earlier ones' hit rates."
        }
    });

    let (time, bound) = (seconds(counters.estimate.seconds), Text(limit_name(&counters.estimate.bound)));
    put!(out, "</p>\n<div class=cards><div><h3>Estimate: {time}, bound by {bound}</h3>");
    let limits = counters.estimate.limits.iter().filter(|&(_, &time)| time > 0.0);
    bars(out, limits.map(|(name, &time)| (limit_name(name).into(), time, seconds(time))).collect());

    let total = counters.wave_instructions();
    put!(out, "</div><div><h3>Instruction mix: {} wave instructions</h3>", count(total));
    let classes = counters.instructions.iter().map(|(name, &runs)| {
        (name.replace('_', " "), runs as f64, format!("{} · {}", count(runs), percent(rate(runs, total))))
    });
    bars(out, classes.collect());

    out.push_str("</div><div><h3>Lanes and memory</h3><table class=facts>");
    for (name, fact) in facts(counters) {
        put!(out, "<tr><th>{name}</th><td>{}</td></tr>", Text(&fact));
    }
    out.push_str("</table></div></div>\n");
    listing::write(out, kernel, sources);
    out.push_str("</section>\n");
}

/// Those that apply.
fn facts(counters: &Counters) -> Vec<(&'static str, String)> {
    let traffic = |traffic: Traffic| {
        let text = format!("{} read, {} written", bytes(traffic.bytes_read), bytes(traffic.bytes_written));
        (traffic != Traffic::default()).then_some(text)
    };
    let share = |part: u64, whole: u64, what: &str| {
        (whole != 0).then(|| format!("{} of {} {what}", percent(rate(part, whole)), count(whole)))
    };
    let flops = counters.flops;
    let kinds = [("matrix", flops.matrix), ("f16", flops.f16), ("f32", flops.f32), ("f64", flops.f64)];
    let kinds: Vec<_> =
        kinds.iter().filter(|kind| kind.1 != 0).map(|&(name, it)| format!("{} {name}", count(it))).collect();
    let facts = [
        ("Lane use", share(counters.active_lanes, counters.available_lanes, "lanes")),
        ("Operations", (!kinds.is_empty()).then(|| kinds.join(", "))),
        ("Global", traffic(counters.global)),
        ("Scalar", traffic(counters.scalar)),
        ("Scratch", traffic(counters.scratch)),
        ("LDS", traffic(counters.lds)),
        ("Bank conflicts", share(counters.lds_conflict_cycles, counters.lds_cycles, "LDS cycles")),
        ("Coalescing", share(counters.ideal_cache_lines, counters.cache_lines, "lines are needed")),
        ("L1 hits", share(counters.l1_hits, counters.l1_requests, "lines")),
        ("L2 hits", share(counters.l2_hits, counters.l2_requests, "lines")),
        ("Device memory", (counters.memory_bytes != 0).then(|| bytes(counters.memory_bytes))),
    ];
    facts.into_iter().filter_map(|(name, fact)| Some((name, fact?))).collect()
}
