//! Each generation's counters of outstanding memory instructions: what raises them, and what waits for them.

use wavetank_isa::{Class, Counter, Encoding, Generation, Target};

use crate::step::Step;

/// A line of instructions that a wait can count. Lines may share one hardware counter, and overtake each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Queue {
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
    /// gfx12's samples and gathers, in order: `samplecnt`.
    Sample,
}

impl Queue {
    /// The queues that an instruction joins.
    pub(crate) fn joined_by(step: &Step) -> &'static [Queue] {
        match step.class {
            Class::Matrix | Class::VectorAlu | Class::Branch | Class::Wait => return &[],
            Class::Barrier if step.name == "s_barrier_signal_isfirst" => return &[Queue::Scalar],
            _ => {}
        }
        let (instruction, raises) = (step.instruction, |counter| step.instruction.raises(counter));
        let is_gfx9 = instruction.target.generation() == Generation::Gfx9;
        match (raises(Counter::Load) || is_gfx9 && raises(Counter::Store), raises(Counter::Ds)) {
            // The tables give ray tracing no counters. gfx12 has one of its own for that.
            _ if step.name.starts_with("image_bvh") => &[Queue::Vector],
            (true, true) => &[Queue::Vector, Queue::Lds],
            (true, false) => &[Queue::Vector],
            (false, true) if instruction.modifiers.gds => &[Queue::Gds],
            (false, true) => &[Queue::Lds],
            _ if raises(Counter::Sample) => &[Queue::Sample],
            _ if raises(Counter::Km) => &[Queue::Scalar],
            _ if raises(Counter::Async) => &[Queue::Async],
            _ => &[],
        }
    }

    pub(crate) fn is_vector_load(self) -> bool {
        matches!(self, Queue::Vector | Queue::Sample)
    }

    pub(crate) fn is_in_order(self) -> bool {
        self != Queue::Scalar
    }

    /// The most that its counter holds. One more instruction stalls until the oldest is done.
    pub(crate) fn capacity(self, target: Target) -> u8 {
        if self != Queue::Vector && target.generation() == Generation::Gfx9 { 15 } else { 63 }
    }

    /// How many instructions a wait leaves in this queue, if it is a wait for it.
    pub(crate) fn left_by(self, step: &Step) -> Option<u8> {
        step.instruction.count_left(match self {
            Queue::Vector => Counter::Load,
            Queue::Lds | Queue::Gds => Counter::Ds,
            Queue::Scalar => Counter::Km,
            Queue::Async => Counter::Async,
            Queue::Sample => Counter::Sample,
        })
    }

    /// The instruction that waits until `count` are left.
    pub(crate) fn wait(self, target: Target, count: u8) -> String {
        match (self, target.generation() == Generation::Gfx12) {
            (Queue::Vector, false) => format!("s_waitcnt vmcnt({count})"),
            (_, false) => format!("s_waitcnt lgkmcnt({count})"),
            (Queue::Vector, true) => format!("s_wait_loadcnt {count}"),
            (Queue::Lds | Queue::Gds, true) => format!("s_wait_dscnt {count}"),
            (Queue::Scalar, true) => format!("s_wait_kmcnt {count}"),
            (Queue::Async, true) => format!("s_wait_asynccnt {count}"),
            (Queue::Sample, true) => format!("s_wait_samplecnt {count}"),
        }
    }
}

/// A field of `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Dependency {
    /// The scalar ALU's results.
    SaSdst,
    /// The vector ALU's writes to VCC.
    VaVcc,
    /// Memory instructions that have yet to read their registers.
    VmVsrc,
    /// The vector ALU's writes to other scalar registers.
    VaSdst,
    /// The vector ALU's writes to vector registers.
    VaVdst,
}

impl Dependency {
    /// Its name in assembly, its first bit and its width.
    fn field(self) -> (&'static str, u8, u8) {
        [("sa_sdst", 0, 1), ("va_vcc", 1, 1), ("vm_vsrc", 2, 3), ("va_sdst", 9, 3), ("va_vdst", 12, 4)][self as usize]
    }

    /// The instruction that waits until none are left.
    pub(crate) fn wait(self, target: Target) -> String {
        let name = if target.generation() == Generation::Gfx12 { "s_wait_alu" } else { "s_waitcnt_depctr" };
        format!("{name} depctr_{}(0)", self.field().0)
    }
}

/// Whether an instruction waits for an earlier one that has `younger` others after it on a counter.
impl Step<'_> {
    pub(crate) fn awaits(&self, counter: Counter, younger: u8) -> bool {
        self.class == Class::Wait && self.instruction.count_left(counter).is_some_and(|it| it <= younger)
    }

    pub(crate) fn awaits_alu(&self, dependency: Dependency, younger: u8) -> bool {
        let (_, first, width) = dependency.field();
        let left = self.instruction.modifiers.simm16 >> first & ((1 << width) - 1);
        self.name == "s_waitcnt_depctr" && left <= younger.into() || self.name == "s_wait_idle"
    }

    pub(crate) fn awaits_xcnt(&self, younger: u8) -> bool {
        self.name == "s_wait_xcnt" && self.instruction.modifiers.simm16 & 63 <= younger.into()
            || self.name == "s_wait_idle"
    }

    pub(crate) fn awaits_expcnt(&self, younger: u8) -> bool {
        let immediate = self.instruction.modifiers.simm16;
        let left = match self.name {
            _ if self.instruction.encoding == Encoding::Vinterp => (self.instruction.words()[0] >> 8) as u16,
            "s_waitcnt" if self.family().generation() < Generation::Gfx11 => immediate >> 4,
            "s_waitcnt" | "s_waitcnt_expcnt" | "s_wait_expcnt" => immediate,
            "s_wait_idle" => 0,
            _ => return false,
        };
        left & 7 <= younger.into()
    }
}
