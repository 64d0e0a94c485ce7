//! The translations of one epoch, and the pipeline that makes them.

use std::any::Any;
use std::io;
use std::sync::atomic::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_interp::Guest;
use wavetank_ir::{Builder, Location};
use wavetank_machine::{Cause, Epoch, Pinned, Wave};

use crate::analysis::liveness::Liveness;
use crate::analysis::merge::merge_loads;
use crate::analysis::{Variant, patterns};
use crate::host::{Assembler, CodeMemory, assemble};
use crate::listing;
use crate::lower::lower;
use crate::runtime::{Link, Stubs, layout};

/// Compiles blocks, and owns their code.
pub struct Translator {
    pub(crate) memory: CodeMemory,
    stubs: Stubs,
    /// For each location, the link for a partial EXEC and then the one for a full EXEC.
    links: FxHashMap<Location, Box<[Link; 2]>>,
    /// What generated code points to.
    kept: Vec<Box<dyn Any + Send>>,
    windows: usize,
    liveness: Liveness,
    /// The instructions whose addresses did not keep their first pattern.
    irregular: FxHashSet<u64>,
}

impl Translator {
    /// A translator with no blocks.
    pub fn new() -> io::Result<Translator> {
        let (mut memory, mut kept) = (CodeMemory::new()?, vec![]);
        let mut assembler = Assembler::new(&mut memory, &mut kept);
        let stubs = Stubs::new(&mut assembler);
        assembler.finish();
        let (links, windows, liveness, irregular) = Default::default();
        Ok(Translator { memory, stubs, links, kept, windows, liveness, irregular })
    }

    /// The fixed code.
    pub fn stubs(&self) -> Stubs {
        self.stubs
    }

    /// Whether the next block might not fit, so that a new epoch must begin.
    pub fn is_nearly_full(&self) -> bool {
        self.memory.is_nearly_full() || self.windows > layout::MOST_WINDOWS / 2
    }

    /// The addresses of a location's two links, which are adjacent.
    pub fn links(&mut self, location: Location) -> [u64; 2] {
        let link = |full_exec| Link { entry: self.stubs.untranslated.into(), variant: Variant { location, full_exec } };
        let pair = self.links.entry(location).or_insert_with(|| Box::new([link(false), link(true)]));
        pair.each_ref().map(|link| &raw const *link as u64)
    }

    /// The number of a window that nothing else uses.
    pub fn new_window(&mut self) -> usize {
        self.windows += 1;
        self.windows - 1
    }

    /// Has a block compiled anew, with no guess about the addresses of the instruction at `pc`.
    pub fn give_up_pattern(&mut self, variant: Variant, pc: u64) {
        self.irregular.insert(pc);
        self.links[&variant.location][usize::from(variant.full_exec)]
            .entry
            .store(self.stubs.untranslated, Ordering::Release);
    }

    /// Gives `link` its code, unless another thread has. `wave` is about to run it.
    pub fn translate(
        &mut self,
        link: &Link,
        epoch: &Epoch<Translator>,
        wave: &mut Wave,
        guest: &mut Guest<'_>,
        memory: &Pinned<'_>,
    ) -> Result<(), Cause> {
        if link.entry.load(Ordering::Acquire) != self.stubs.untranslated {
            return Ok(());
        }
        let lift = |variant: Variant| {
            let mut builder = Builder::new(variant.location);
            if variant.full_exec {
                builder.assume_full_exec();
            }
            epoch.lift(builder, memory)
        };
        let mut block = self.liveness.lift(link.variant, lift).ok_or(Cause::Fetch)?;
        merge_loads(&mut block);
        let patterns = patterns::learn(&block, &self.irregular, wave, guest);
        let too_large = || Cause::Host("a block is too large for the JIT; try --engine interp".into());
        let program = lower(&block, link.variant, &patterns, self).filter(|_| self.windows <= layout::MOST_WINDOWS);
        let mut assembler = Assembler::new(&mut self.memory, &mut self.kept);
        if assemble(program.ok_or_else(too_large)?, &mut assembler) > layout::MOST_SPILL_SLOTS {
            return Err(too_large());
        }
        let code = assembler.finish();
        link.entry.store(code.start, Ordering::Release);
        listing::record(&block, link.variant, code, &self.memory);
        Ok(())
    }
}
