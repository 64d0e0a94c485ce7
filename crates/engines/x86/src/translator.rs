//! The translations of one epoch, and the pipeline that makes them.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Location};
use wavetank_machine::{Cause, Epoch, Pinned, Reach, Workgroup, WorkgroupKey, lies_in};

use crate::analysis::Variant;
use crate::analysis::dots::join_dots;
use crate::analysis::guess::specialise;
use crate::analysis::lookahead::Lookahead;
use crate::analysis::merge::merge_loads;
use crate::analysis::patterns::{self, Misguess, Misguesses, Waiting};
use crate::analysis::regions;
use crate::analysis::tables::fold_tables;
use crate::fuse::{self, Fusion, Preview, Sample};
use crate::host::{Assembler, CodeMemory, InstructionSet, assemble};
use crate::listing;
use crate::lower::{Draft, Source, lower};
use crate::runtime::{Link, Stubs, Version, Versions, layout};

/// A larger block, like one with matrix products, gains more from being optimised, so it waits less.
const HEAVY_NODES: usize = 400;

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
    drafts: usize,
    lookahead: Lookahead,
    misguesses: Misguesses,
    fusions: FxHashMap<WorkgroupKey, Arc<Versions>>,
}

impl Translator {
    /// A translator with no blocks.
    pub fn new(set: InstructionSet) -> io::Result<Translator> {
        let (mut memory, mut kept) = (CodeMemory::new(set, listing::wants_perf_map())?, vec![]);
        let mut assembler = Assembler::new(&mut memory, &mut kept);
        let stubs = Stubs::new(&mut assembler);
        assembler.finish();
        let (links, lookahead, misguesses, fusions) = Default::default();
        Ok(Translator {
            memory,
            stubs,
            links,
            kept,
            windows: 0,
            histories: 0,
            drafts: 0,
            lookahead,
            misguesses,
            fusions,
        })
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
            is_optimised: (number >= 2).into(),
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

    /// Forgets all that it has made of the code in some ranges. Their links stay, since runners know those.
    pub fn forget(&mut self, ranges: &[Range<u64>]) {
        let is_gone = |pc: u64| lies_in(ranges, pc);
        for link in self.links.iter().filter(|(location, _)| is_gone(location.pc)).flat_map(|(_, links)| links.iter()) {
            link.entry.store(self.stubs.untranslated, Ordering::Release);
            link.is_optimised.store(!link.may_guess, Ordering::Relaxed);
        }
        self.lookahead.forget(is_gone);
        self.misguesses.retain(|&(pc, _)| !is_gone(pc));
        self.fusions.retain(|key, _| !is_gone(key.entry.pc));
    }

    /// Has a link's block compiled anew with all optimisations, unless another thread has seen to that.
    pub fn drop_draft(&mut self, link: &Link) {
        if !link.is_optimised.swap(true, Ordering::Relaxed) {
            link.entry.store(self.stubs.untranslated, Ordering::Release);
        }
    }

    /// Gives `link` its code, unless another thread has. Unless `draft_runs` is 0, its first code is a draft.
    pub fn translate(
        &mut self,
        link: &Link,
        draft_runs: u32,
        epoch: &Epoch<Translator>,
        waiting: Waiting<'_, '_>,
        memory: &Pinned<'_>,
    ) -> Result<(), Cause> {
        if link.entry.load(Ordering::Acquire) != self.stubs.untranslated {
            return Ok(());
        }
        if draft_runs == 0 {
            self.drop_draft(link);
        }
        let is_optimised = link.is_optimised.load(Ordering::Relaxed);
        let (block, code) = match is_optimised {
            true => self.compile(link.variant, link.may_guess, epoch, waiting, memory)?,
            false => self.draft(link.variant, draft_runs, epoch, waiting, memory)?,
        };
        link.entry.store(code.start, Ordering::Release);
        let (count, exec) = (block.instructions.len(), if link.variant.full_exec { "full" } else { "partial" });
        let tier = if is_optimised { "" } else { ", draft" };
        listing::record(&block, format_args!("{count} instructions, {exec} EXEC{tier}"), code, &self.memory);
        Ok(())
    }

    /// Compiles a block just as it is lifted, with no look at other blocks and no guesses but its patterns.
    fn draft(
        &mut self,
        variant: Variant,
        runs: u32,
        epoch: &Epoch<Translator>,
        waiting: Waiting<'_, '_>,
        memory: &Pinned<'_>,
    ) -> Result<(Block, Range<u64>), Cause> {
        let block = lift(variant, epoch, memory).ok_or(Cause::Fetch)?;
        let patterns = &patterns::learn(&block, &self.misguesses, self.memory.set.lanes(), waiting);
        let is_heavy = block.nodes.len() > HEAVY_NODES || !block.matrices.is_empty();
        let runs = if is_heavy { runs.div_ceil(8) } else { runs };
        self.drafts += 1;
        let source = Source {
            block: &block,
            variant,
            assumptions: None,
            may_repeat: true,
            patterns,
            tables: &[],
            fusion: None,
            draft: Some(Draft { number: self.drafts, runs }),
        };
        let code = self.generate(source).ok_or_else(too_large)?;
        Ok((block, code))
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
        let lift = |variant| lift(variant, epoch, memory);
        let (plain, may_repeat) = match regions::grow(variant, &mut Code { known: &mut self.lookahead, epoch, memory })
        {
            Some((region, last)) => self.lookahead.trim(region, last, lift),
            None => self.lookahead.lift(variant, lift).ok_or(Cause::Fetch)?,
        };
        let guessed =
            may_guess.then(|| specialise(&plain, &self.misguesses, self.memory.set.lanes(), &mut waiting)).flatten();
        let (mut block, guesses) = guessed.map_or((plain, None), |(block, guesses)| (block, Some(guesses)));
        merge_loads(&mut block);
        let patterns = &patterns::learn(&block, &self.misguesses, self.memory.set.lanes(), waiting);
        let tables = &fold_tables(&mut block, self.memory.set.lanes());
        let source = Source {
            block: &block,
            variant,
            assumptions: guesses.as_ref(),
            may_repeat,
            patterns,
            tables,
            fusion: None,
            draft: None,
        };
        let code = self.generate(source).ok_or_else(too_large)?;
        Ok((block, code))
    }

    /// The fused versions of some workgroups.
    pub fn versions(&mut self, key: &WorkgroupKey) -> Arc<Versions> {
        self.fusions.entry(*key).or_default().clone()
    }

    /// A fused version for workgroups like this one, if they can have one. Every other attempt guesses less.
    pub fn fuse(
        &mut self,
        workgroup: &dyn Workgroup,
        attempt: u32,
        epoch: &Epoch<Translator>,
        reach: &Reach,
    ) -> Option<Version> {
        if self.is_nearly_full() {
            return None;
        }
        let (lds_bytes, width) = (reach.lds.len() as u64, self.memory.set.lanes());
        let sample = &Sample { workgroup, memory: reach.memory, lds_bytes, width, is_cautious: attempt % 2 == 1 };
        let mut lifted = FxHashMap::<Variant, Option<Rc<Block>>>::default();
        let (whole, preview) = fuse::fuse(sample, |variant| {
            let mut live = || self.lookahead.lift(variant, |variant| lift(variant, epoch, sample.memory));
            lifted.entry(variant).or_insert_with(|| Some(Rc::new(live()?.0))).clone()
        })?;
        let variant = Variant { location: sample.workgroup.key().entry, full_exec: true };
        let preview = match preview {
            Some(Preview { block, outline }) => Some((self.link_fused(variant, block)?, Arc::new(outline))),
            None => None,
        };
        Some(Version { link: self.link_fused(variant, whole)?, preview })
    }

    fn link_fused(&mut self, variant: Variant, (block, fusion): (Block, Fusion)) -> Option<Link> {
        assert_eq!(wavetank_ir::verify(&block), Ok(()));
        let patterns = &patterns::of_tables(&block, &fusion.tables);
        let source = Source {
            block: &block,
            variant,
            assumptions: None,
            may_repeat: false,
            patterns,
            tables: &fusion.tables,
            fusion: Some(&fusion),
            draft: None,
        };
        let code = self.generate(source)?;
        listing::record(
            &block,
            format_args!("{} instructions, fused", fusion.wave_instructions),
            code.clone(),
            &self.memory,
        );
        Some(Link { entry: code.start.into(), variant, may_guess: true, is_optimised: true.into() })
    }

    /// Gives the addresses of the hot code, unless it would need more working memory than there is.
    fn generate(&mut self, source: Source<'_>) -> Option<Range<u64>> {
        let program = lower(source, self).filter(|_| self.windows <= layout::MOST_WINDOWS)?;
        let mut assembler = Assembler::new(&mut self.memory, &mut self.kept);
        (assemble(program, &mut assembler) <= layout::MOST_SPILL_SLOTS).then(|| assembler.finish())
    }
}

fn too_large() -> Cause {
    Cause::Host("a block is too large for the JIT; try --engine interp".into())
}

struct Code<'a> {
    known: &'a mut Lookahead,
    epoch: &'a Epoch<Translator>,
    memory: &'a Pinned<'a>,
}

impl regions::Code for Code<'_> {
    fn block(&mut self, variant: Variant) -> Option<Arc<Block>> {
        self.known.whole(variant, |variant| lift(variant, self.epoch, self.memory))
    }

    fn until(&mut self, start: Location, end: u64) -> Option<Block> {
        self.epoch.lift_until(start, end, self.memory).map(checked)
    }
}

fn lift(variant: Variant, epoch: &Epoch<Translator>, memory: &Pinned<'_>) -> Option<Block> {
    let mut builder = Builder::new(variant.location);
    if variant.full_exec {
        builder.assume_full_exec();
    }
    epoch.lift(builder, memory).map(checked)
}

/// Generated code is only as safe as its block is well formed, and a front end is safe code.
fn checked(block: Block) -> Block {
    assert_eq!(wavetank_ir::verify(&block), Ok(()));
    join_dots(block)
}
