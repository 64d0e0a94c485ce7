//! Each generation's counters of outstanding memory instructions: what raises them, and what waits for them.

use wavetank_isa::{Encoding, Generation, Role, Target, Value, sgpr};

use super::step::Step;

/// A line of instructions that a wait can count. Lines may share one hardware counter, and overtake each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Queue {
    /// Vector memory loads, in order, and on gfx9 stores too: `vmcnt` or `loadcnt`.
    Vector,
    /// LDS, in order: `lgkmcnt` or `dscnt`.
    Lds,
    /// GDS, in order: `lgkmcnt`.
    Gds,
    /// Scalar memory and messages, in any order: `lgkmcnt` or `kmcnt`.
    Scalar,
    /// gfx1250's loads to LDS: `asynccnt`.
    Async,
}

impl Queue {
    /// The queues that an instruction joins.
    pub(super) fn joined_by(step: &Step) -> &'static [Queue] {
        let (instruction, name) = (step.instruction, step.name);
        let has_result = instruction.operand(Role::Dst).is_some();
        let counts_as_load = instruction.target.generation() == Generation::Gfx9
            || has_result
            || instruction.modifiers.lds
            || name.ends_with("_inv");
        match instruction.encoding {
            Encoding::Smem => &[Queue::Scalar],
            Encoding::Sop1 if name.starts_with("s_sendmsg_rtn") || name == "s_get_barrier_state" => &[Queue::Scalar],
            Encoding::Ds | Encoding::Global if name.contains("_async_") => &[Queue::Async],
            Encoding::Ds if instruction.modifiers.gds => &[Queue::Gds],
            Encoding::Ds => &[Queue::Lds],
            Encoding::Flat if counts_as_load => &[Queue::Vector, Queue::Lds],
            Encoding::Flat => &[Queue::Lds],
            _ if step.is_vmem() && counts_as_load => &[Queue::Vector],
            _ => &[],
        }
    }

    pub(super) fn is_in_order(self) -> bool {
        self != Queue::Scalar
    }

    /// The most that its counter holds. One more instruction stalls until the oldest is done.
    pub(super) fn capacity(self, target: Target) -> u8 {
        if self != Queue::Vector && target.generation() == Generation::Gfx9 { 15 } else { 63 }
    }

    /// How many instructions a wait leaves in this queue, if it is a wait for it.
    pub(super) fn left_by(self, step: &Step) -> Option<u8> {
        let immediate = step.instruction.modifiers.simm16;
        let field = |start: u32, width: u32| (immediate >> start & ((1 << width) - 1)) as u8;
        // These forms add a register to the count. Its value is unknown here, so the wait is taken to be enough.
        let with_register = || match step.instruction.source(0).map(|source| source.value) {
            Some(Value::Sgpr(sgpr::NULL)) | None => field(0, 6),
            Some(_) => 0,
        };
        let is_lgkm = matches!(self, Queue::Lds | Queue::Gds | Queue::Scalar);
        Some(match (step.name, self, step.instruction.target.generation()) {
            ("s_wait_idle", ..) => 0,
            // gfx12 keeps the old opcode, as a wait for everything.
            ("s_waitcnt", _, Generation::Gfx12) => 0,
            ("s_waitcnt", Queue::Vector, Generation::Gfx11) => field(10, 6),
            ("s_waitcnt", Queue::Vector, _) => field(14, 2) << 4 | field(0, 4),
            ("s_waitcnt", _, Generation::Gfx9) if is_lgkm => field(8, 4),
            ("s_waitcnt", _, Generation::Gfx10) if is_lgkm => field(8, 6),
            ("s_waitcnt", _, Generation::Gfx11) if is_lgkm => field(4, 6),
            ("s_waitcnt_vmcnt", Queue::Vector, _) => with_register(),
            ("s_waitcnt_lgkmcnt", ..) if is_lgkm => with_register(),
            ("s_wait_loadcnt", Queue::Vector, _) | ("s_wait_asynccnt", Queue::Async, _) => field(0, 6),
            ("s_wait_loadcnt_dscnt", Queue::Vector, _) => field(8, 6),
            ("s_wait_dscnt" | "s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt", Queue::Lds, _) => field(0, 6),
            ("s_wait_kmcnt", Queue::Scalar, _) => field(0, 5),
            _ => return None,
        })
    }

    /// The instruction that waits until `count` are left.
    pub(super) fn wait(self, target: Target, count: u8) -> String {
        match (self, target.generation() == Generation::Gfx12) {
            (Queue::Vector, false) => format!("s_waitcnt vmcnt({count})"),
            (_, false) => format!("s_waitcnt lgkmcnt({count})"),
            (Queue::Vector, true) => format!("s_wait_loadcnt {count}"),
            (Queue::Lds | Queue::Gds, true) => format!("s_wait_dscnt {count}"),
            (Queue::Scalar, true) => format!("s_wait_kmcnt {count}"),
            (Queue::Async, true) => format!("s_wait_asynccnt {count}"),
        }
    }
}
