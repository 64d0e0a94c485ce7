//! What a debugger needs of the device: waves that run one instruction at a time.
//!
//! Each such instruction is a block of its own on the interpreter, so every register is exact between two of them.

use std::cell::Cell;
use std::ops::ControlFlow;

use wavetank_interp::Store;
use wavetank_machine::{Counts, Engine, Outcome, Pinned, Runner, Wave};

use crate::{Device, Dispatch, Kind};

/// Controls waves an instruction at a time; see [`Device::attach`].
pub trait Stepper: Send + Sync {
    /// Asked once for each wave, as it starts. One that isn't followed runs at full speed, unseen.
    fn follows(&self, workgroup: [u32; 3], wave: u32) -> bool;

    /// Called before and after each instruction of a followed wave. To break is to cancel the dispatch.
    fn pause(&self, paused: &Paused<'_>, point: Point<'_>) -> ControlFlow<()>;
}

/// A wave between two instructions. No pin is held, and nothing else runs on its thread.
pub struct Paused<'a> {
    /// Its GPU.
    pub device: &'a Device,
    /// Its dispatch.
    pub dispatch: &'a Dispatch,
    /// The position of its workgroup.
    pub workgroup: [u32; 3],
    /// Its number in that workgroup.
    pub index: u32,
    /// Its registers.
    pub wave: &'a Wave,
    /// Its workgroup's LDS.
    pub lds: &'a [u8],
}

/// Where a [`Paused`] wave stands.
#[derive(Clone, Copy)]
pub enum Point<'a> {
    /// It is about to run the instruction at its location.
    Before,
    /// It has run an instruction.
    After {
        /// The instruction's address.
        pc: u64,
        /// Whether that was its last.
        has_ended: bool,
        /// What the checker found there, leaving out what is suppressed.
        findings: &'a [Kind],
        /// Where it stored, unless it was a tensor copy.
        stores: &'a [Store],
    },
    /// An instruction has faulted or trapped, which ends the dispatch.
    Failed {
        /// The instruction's address.
        pc: u64,
        /// The diagnostic.
        message: &'a str,
    },
}

thread_local! {
    /// Passes through any tools' runners, which wrap a [`TwoSpeeds`].
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
}

/// Makes the runs within `work` single instructions.
pub(crate) fn slowly<T>(work: impl FnOnce() -> T) -> T {
    IS_STEPPING.set(true);
    let result = work();
    IS_STEPPING.set(false);
    result
}

/// An engine or runner, paired with a stepping one.
pub(crate) struct TwoSpeeds<T> {
    pub full: T,
    pub stepping: T,
}

impl Engine for TwoSpeeds<Box<dyn Engine>> {
    fn name(&self) -> &'static str {
        self.full.name()
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(TwoSpeeds { full: self.full.runner(), stepping: self.stepping.runner() })
    }

    fn revalidate(&self, memory: &Pinned<'_>) {
        self.full.revalidate(memory);
        self.stepping.revalidate(memory);
    }
}

impl Runner for TwoSpeeds<Box<dyn Runner>> {
    fn run(&mut self, wave: &mut Wave, lds: &mut [u8], memory: &Pinned<'_>, budget: &mut u32) -> Outcome {
        let runner = if IS_STEPPING.get() { &mut self.stepping } else { &mut self.full };
        runner.run(wave, lds, memory, budget)
    }

    fn take_counts(&mut self) -> Counts {
        let (mut counts, stepped) = (self.full.take_counts(), self.stepping.take_counts());
        counts.wave_instructions += stepped.wave_instructions;
        counts
    }
}
