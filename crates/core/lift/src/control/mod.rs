//! Program control: branches, barriers, messages, hardware registers and hints.

mod branch;
mod events;
pub(crate) mod exceptions;
mod hardware;

use wavetank_isa::Target;

use crate::{Semantic, semantic};

/// Every access completes at once, and nothing is pipelined, so these have nothing to do.
const HINTS: [&str; 16] = [
    "s_nop",
    "v_nop",
    "s_clause",
    "s_delay_alu",
    "s_setprio",
    "s_setprio_inc_wg",
    "s_set_inst_prefetch_distance",
    "s_icache_inv",
    "s_incperflevel",
    "s_decperflevel",
    "s_ttracedata",
    "s_ttracedata_imm",
    "s_version",
    "s_wakeup",
    "s_wakeup_barrier",
    "v_pipeflush",
];

/// The semantic of a canonical name, if it belongs to this family.
pub(crate) fn lookup(name: &'static str, _: Target) -> Option<Semantic> {
    if HINTS.contains(&name) || name.starts_with("s_wait") {
        return semantic(|_| {});
    }
    branch::lookup(name).or_else(|| events::lookup(name)).or_else(|| hardware::lookup(name))
}
