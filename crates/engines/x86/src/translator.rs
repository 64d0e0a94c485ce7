//! The translations of one epoch, and the pipeline that makes them.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Location};
use wavetank_machine::{Cause, Epoch, Pinned};

use crate::analysis::Variant;
use crate::analysis::guess::specialise;
use crate::analysis::lookahead::Lookahead;
use crate::analysis::merge::merge_loads;
use crate::analysis::patterns::{self, Misguess, Misguesses, Waiting};
use crate::host::{Assembler, CodeMemory, InstructionSet, assemble};
use crate::listing;
use crate::lower::lower;
use crate::runtime::{Link, Stubs, layout};

/// Compiles blocks, and owns their code.
pub struct Translator {
    pub(crate) memory: CodeMemory,
    stubs: Stubs,
    /// For each location, the link for a partial EXEC and then the one for a full EXEC; then the same with no guesses.
    links: FxHashMap<Location, Box<[Link; 4]>>,
    /// What generated code points to.
    kept: Vec<Box<dyn Any + Send>>,
    windows: usize,
    histories: usize,
    lookahead: Lookahead,
    misguesses: Misguesses,
}

impl Translator {
    /// A translator with no blocks.
    pub fn new(set: InstructionSet) -> io::Result<Translator> {
        let (mut memory, mut kept) = (CodeMemory::new(set, listing::wants_perf_map())?, vec![]);
        let mut assembler = Assembler::new(&mut memory, &mut kept);
        let stubs = Stubs::new(&mut assembler);
        assembler.finish();
        let (links, lookahead, misguesses) = (FxHashMap::default(), Lookahead::default(), Misguesses::default());
        Ok(Translator { memory, stubs, links, kept, windows: 0, histories: 0, lookahead, misguesses })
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
        let link = |number: usize| Link {
            entry: self.stubs.untranslated.into(),
            variant: Variant { location, full_exec: number % 2 == 1 },
            may_guess: number < 2,
        };
        let links = self.links.entry(location).or_insert_with(|| Box::new(std::array::from_fn(link)));
        [0, 1].map(|number| &raw const links[number] as u64)
    }

    /// The address of the link to a variant that makes no guesses.
    pub fn plain_link(&mut self, variant: Variant) -> u64 {
        self.links(variant.location)[usize::from(variant.full_exec)] + 2 * size_of::<Link>() as u64
    }

    /// The number of a window that nothing else uses.
    pub fn new_window(&mut self) -> usize {
        self.windows += 1;
        self.windows - 1
    }

    /// The first of two numbers under which a load keeps addresses.
    pub fn new_history(&mut self) -> usize {
        self.histories += 2;
        self.histories
    }

    /// Whether the instruction at `pc` has proved a guess wrong.
    pub fn has_misguessed(&self, pc: u64, misguess: Misguess) -> bool {
        self.misguesses.contains(&(pc, misguess))
    }

    /// Has a block compiled anew, without a guess that the instruction at `pc` has proved wrong.
    pub fn allow_for(&mut self, variant: Variant, pc: u64, misguess: Misguess) {
        self.misguesses.insert((pc, misguess));
        for link in self.links[&variant.location].iter().filter(|link| link.variant == variant) {
            link.entry.store(self.stubs.untranslated, Ordering::Release);
        }
    }

    /// Gives `link` its code, unless another thread has.
    pub fn translate(
        &mut self,
        link: &Link,
        epoch: &Epoch<Translator>,
        waiting: Waiting<'_, '_>,
        memory: &Pinned<'_>,
    ) -> Result<(), Cause> {
        if link.entry.load(Ordering::Acquire) == self.stubs.untranslated {
            let (block, code) = self.compile(link.variant, link.may_guess, epoch, waiting, memory)?;
            link.entry.store(code.start, Ordering::Release);
            listing::record(&block, link.variant, code, &self.memory);
        }
        Ok(())
    }

    /// Gives the block as it was lowered, and the addresses of its hot code.
    pub fn compile(
        &mut self,
        variant: Variant,
        may_guess: bool,
        epoch: &Epoch<Translator>,
        mut waiting: Waiting<'_, '_>,
        memory: &Pinned<'_>,
    ) -> Result<(Block, Range<u64>), Cause> {
        let lift = |variant: Variant| {
            let mut builder = Builder::new(variant.location);
            if variant.full_exec {
                builder.assume_full_exec();
            }
            // Generated code is only as safe as its block is well formed, and a front end is safe code.
            epoch.lift(builder, memory).inspect(|block| assert_eq!(wavetank_ir::verify(block), Ok(())))
        };
        let (plain, may_repeat) = self.lookahead.lift(variant, lift).ok_or(Cause::Fetch)?;
        let guessed = may_guess.then(|| specialise(&plain, &self.misguesses, &mut waiting)).flatten();
        let (mut block, guesses) = guessed.map_or((plain, None), |(block, guesses)| (block, Some(guesses)));
        merge_loads(&mut block);
        let patterns = patterns::learn(&block, &self.misguesses, self.memory.set.lanes(), waiting);
        let too_large = || Cause::Host("a block is too large for the JIT; try --engine interp".into());
        let program = lower(&block, variant, may_repeat, guesses.as_ref(), &patterns, self)
            .filter(|_| self.windows <= layout::MOST_WINDOWS);
        let mut assembler = Assembler::new(&mut self.memory, &mut self.kept);
        if assemble(program.ok_or_else(too_large)?, &mut assembler) > layout::MOST_SPILL_SLOTS {
            return Err(too_large());
        }
        Ok((block, assembler.finish()))
    }
}
