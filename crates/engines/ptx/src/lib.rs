//! Translates a whole kernel to PTX. It needs no NVIDIA software: [`translate`] only makes text.
//!
//! A wave is a warp. In a wave64, thread `t` runs lanes `t` and `t + 32`. Every thread holds every scalar register, so
//! branches are uniform, and EXEC stays an ordinary value. [`abi`] has what the code expects of whoever launches it.

pub mod abi;
mod admit;
mod arguments;
mod callees;
mod carries;
mod emit;
mod expand;
mod fact;
mod gather;
mod join;
mod masks;
mod propagate;
mod simplify;
#[cfg(test)]
mod tests;
mod unflush;

use std::ops::Range;

pub use wavetank_flow::Refusal;
use wavetank_ir::{Block, Event, Frontend, Location, Reg, Stop};

pub use crate::arguments::Assumption;
use crate::propagate::Premises;

/// Guest code.
pub struct Source<'a> {
    pub frontend: &'a dyn Frontend,
    /// The bytes from an address to the end of their allocation.
    pub code: &'a dyn Fn(u64) -> Option<&'a [u8]>,
    /// The addresses of the functions that a call through a pointer may reach.
    pub functions: &'a [u64],
    /// Where the code object lies. Addresses in it become [`Translation::literals`], so the text doesn't depend on it.
    pub image: Range<u64>,
    /// For the words from [`abi::ARGUMENTS`] on. The translation is right if they hold of [those that it
    /// reads](Translation::arguments_read).
    pub assumptions: &'a [Assumption],
}

/// How waves begin.
pub enum Start {
    /// Each warp runs this block, which may read the [`abi::input`] registers. It jumps or branches to the kernel's
    /// entry, and a wave that doesn't take that branch ends.
    Grid(Block),
    /// One wave goes on from here with [saved registers](Translation::saved), and returns at its first event.
    Saved(Location),
}

/// What a translation is specialised for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setup {
    /// The waves in a workgroup.
    pub waves: u32,
    pub lds_bytes: u32,
    pub scratch_per_lane: u32,
    /// How many vector registers an index can reach.
    pub vector_registers: u16,
    pub card: CardModel,
}

/// What the card can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CardModel {
    /// Whether float products may use tensor cores. Only from Hopper on are those within the documented bound.
    pub float_tensor_cores: bool,
    /// The most shared memory that a block can have.
    pub shared_bytes: u32,
}

impl CardModel {
    pub const HOPPER: CardModel = CardModel { float_tensor_cores: true, shared_bytes: 227 << 10 };
}

/// A kernel as PTX, and what it takes to launch it and to understand its end.
#[derive(Clone, Debug)]
pub struct Translation {
    /// A module whose entry is [`abi::ENTRY`].
    pub text: String,
    /// Dynamic shared memory for a block: LDS, then room for matrix operands and accumulators.
    pub shared_bytes: u32,
    /// The size of the `inputs` parameter.
    pub input_bytes: u32,
    /// What goes at [`abi::input::LITERALS`].
    pub literals: Vec<u32>,
    /// The offsets from [`abi::ARGUMENTS`] of the words that it loads from fixed places.
    pub arguments_read: Vec<u32>,
    /// The places where it can stop, by their numbers in a [record](abi::record).
    pub sites: Vec<StopSite>,
    /// With [`Start::Saved`], the registers that it loads and stores, a [row](abi::SAVED_ROW) each.
    pub saved: Vec<Reg>,
    /// The [counts](abi::control::COUNTS) leave out this many instructions for each wave.
    pub usual_count: u32,
    pub build: Build,
    /// Whether it has fences, coherent loads or sleeps, and so may wait for another workgroup or the host.
    pub communicates: bool,
    pub uses_lds: bool,
    pub uses_scratch: bool,
}

/// How a translation is best compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// With no optimisation. It is so large that it was written to compile fast, and not to run fast.
    Quick,
    /// With little optimisation, since it is long.
    Light,
    Ordinary,
    /// As a whole program. A loop holds many registers, which the convention for calls would have it move about.
    Whole,
}

impl Translation {
    /// Whether a wave can go round a loop.
    pub fn has_loop(&self) -> bool {
        self.sites.iter().any(|site| site.reason == Reason::Poll)
    }
}

/// A [translation's text](Translation::text) for a setup, with a lower limit on each thread's registers.
pub fn limit_registers(text: &str, setup: Setup, registers: u32) -> String {
    let limit = |registers| format!(".maxnreg {registers} ");
    text.replacen(&limit(abi::most_registers(setup.waves)), &limit(registers), 1)
}

/// A place where a kernel can stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopSite {
    pub pc: u64,
    pub reason: Reason,
}

/// Why a kernel stops at a [`StopSite`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// An access was refused. The record has its address.
    Access { space: wavetank_ir::Space, bytes: u8, write: bool, atomic: bool, has_lanes: bool },
    /// An instruction cannot run.
    Instruction(Stop),
    /// The code at the site's address is not mapped.
    Fetch,
    /// A jump goes to code that was not translated. The record has the address.
    Jump { state: u64 },
    /// `s_trap`.
    Trap,
    /// The host asked it to stop.
    Poll,
    /// With [`Start::Saved`]: an event, whose operand the record has.
    Event { event: Event, next: Location },
}

/// Translates all the code that the start reaches.
pub fn translate(source: &Source, start: Start, setup: Setup) -> Result<Translation, Refusal> {
    let is_saved = matches!(start, Start::Saved(_));
    let mut kernel = gather::kernel(source, start, setup)?;
    let premises = Premises { waves: setup.waves, is_saved, arguments: source.assumptions };
    masks::kernel(&mut kernel);
    simplify::kernel(&mut kernel, premises);
    admit::kernel(&kernel, is_saved)?;
    let communicates = admit::communicates(&kernel);
    if !is_saved {
        join::kernel(&mut kernel);
    }
    carries::kernel(&mut kernel);
    unflush::kernel(&mut kernel);
    Ok(emit::kernel(&kernel, premises, emit::Options { setup, image: source.image.clone(), is_saved, communicates }))
}
