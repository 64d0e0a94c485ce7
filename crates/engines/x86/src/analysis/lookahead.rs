//! Lifts the blocks a bounded way ahead of the one to compile, to find which of its register writes are dead.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_flow::{RegisterSet, liveness};
use wavetank_ir::{Block, Event, Exit, Op, Pace, Reg, scalar};

use super::{Variant, leaves_exec_full};

/// The look-ahead stops at whichever of these it reaches first. Past there, every register counts as live.
const MOST_BLOCKS: usize = 56;
const MOST_INSTRUCTIONS: usize = 3000;

/// Where a block goes on, unless that is unknown or the host looks at the registers first. All of them are then live.
fn successors(block: &Block, entered_full: bool) -> Option<Vec<Variant>> {
    let locations = match block.exit {
        _ if block.location.pace() != Pace::Full => return None,
        Exit::Yield { event: Event::Trap | Event::Break, .. } | Exit::Indirect { .. } | Exit::Service { .. } => {
            return None;
        }
        Exit::Jump(next) | Exit::Yield { next, .. } => vec![next],
        Exit::Branch { taken, not_taken, .. } => vec![not_taken, taken],
        Exit::End | Exit::Stop(_) => vec![],
    };
    // What the general variant of a successor needs is enough for the full one too.
    let full_exec = leaves_exec_full(block, entered_full) == Some(true);
    Some(locations.into_iter().map(|location| Variant { location, full_exec }).collect())
}

/// EXEC is live at every exit, since it chooses the next block's variant.
fn keep_exec(live: &mut RegisterSet) {
    live.extend([scalar::EXEC, scalar::EXEC + 1].map(Reg::Scalar));
}

/// Whether some way leads from one of the chosen blocks to one of them.
fn leads_back(edges: &[Option<Vec<usize>>], is_chosen: impl Fn(usize) -> bool) -> bool {
    let (mut pending, mut seen) = (Vec::from_iter((0..edges.len()).filter(|&block| is_chosen(block))), 0u64);
    while let Some(block) = pending.pop() {
        for &next in edges[block].iter().flatten() {
            if is_chosen(next) {
                return true;
            }
            pending.extend(Some(next).filter(|_| seen >> next & 1 == 0));
            seen |= 1 << next;
        }
    }
    false
}

struct Lifted {
    block: Arc<Block>,
    successors: Option<Vec<Variant>>,
    written: RegisterSet,
    /// What is live at its start, by which of `written` are live at its end. A block lies ahead of many others, and
    /// this spares each of them a walk through it.
    needs: Vec<(RegisterSet, RegisterSet)>,
    outlook: Option<Box<Outlook>>,
}

/// What follows a block. One look ahead finds it for the nearest quarter of the blocks, or all if it sees every end.
#[derive(Clone, Copy)]
struct Outlook {
    live: RegisterSet,
    may_repeat: bool,
}

impl Lifted {
    fn new(mut block: Block, variant: Variant) -> Lifted {
        block.nodes.shrink_to_fit();
        let mut written = RegisterSet::NONE;
        for node in &block.nodes {
            match node.op {
                Op::Write(reg) => written.extend([reg]),
                op => written.extend(block.registers_changed(op)),
            }
        }
        Lifted {
            successors: successors(&block, variant.full_exec),
            block: Arc::new(block),
            written,
            needs: vec![],
            outlook: None,
        }
    }

    /// Takes `live` from its end to its start.
    fn step_back(&mut self, live: &mut RegisterSet) {
        keep_exec(live);
        let results = live.take(&self.written);
        let known = self.needs.iter().position(|(known, _)| *known == results).unwrap_or_else(|| {
            let mut needed = results;
            liveness::step_back(&self.block, &mut needed);
            self.needs.push((results, needed));
            self.needs.len() - 1
        });
        live.add(&self.needs[known].1);
    }
}

/// The blocks lifted so far.
#[derive(Default)]
pub struct Lookahead(FxHashMap<Variant, Lifted>);

impl Lookahead {
    /// Lifts `variant`, and leaves out its dead writes. Also says whether a wave may come back to it.
    pub fn lift(&mut self, variant: Variant, lift: impl Fn(Variant) -> Option<Block>) -> Option<(Block, bool)> {
        let block = Block::clone(&self.get(variant, &lift)?.block);
        Some(self.trim(block, variant, &lift))
    }

    /// The same for a block that ends as `last` does, which has been lifted.
    pub fn trim(&mut self, mut block: Block, last: Variant, lift: impl Fn(Variant) -> Option<Block>) -> (Block, bool) {
        if self.0[&last].outlook.is_none() {
            self.look_ahead(last, &lift);
        }
        let Outlook { mut live, may_repeat } = **self.0[&last].outlook.as_ref().expect("it is the nearest to itself");
        block.retain(&liveness::step_back(&block, &mut live));
        (block, may_repeat)
    }

    /// Forgets the blocks at some addresses. No other block may lead to them.
    pub fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        self.0.retain(|variant, _| !is_gone(variant.location.pc));
    }

    fn look_ahead(&mut self, first: Variant, lift: &impl Fn(Variant) -> Option<Block>) {
        let ahead = self.nearest(first, lift);
        let position = |next: &Variant| ahead.iter().position(|known| known == next);
        let edges: Vec<Option<Vec<usize>>> =
            ahead.iter().map(|variant| self.0[variant].successors.as_ref()?.iter().map(position).collect()).collect();
        let at_ends = liveness::solve(&edges, |number, live| self.known(ahead[number]).step_back(live));
        let is_whole = edges.iter().all(Option::is_some);
        let served = if is_whole { ahead.len() } else { ahead.len().div_ceil(4) };
        for (&variant, mut live) in ahead.iter().zip(at_ends).take(served) {
            keep_exec(&mut live);
            let may_repeat = !is_whole || leads_back(&edges, |number| ahead[number].location == variant.location);
            self.known(variant).outlook.get_or_insert_with(|| Box::new(Outlook { live, may_repeat }));
        }
    }

    fn known(&mut self, variant: Variant) -> &mut Lifted {
        self.0.get_mut(&variant).expect("blocks ahead have been lifted")
    }

    /// A block as it was lifted.
    pub fn whole(&mut self, variant: Variant, lift: impl Fn(Variant) -> Option<Block>) -> Option<Arc<Block>> {
        Some(self.get(variant, &lift)?.block.clone())
    }

    fn get(&mut self, variant: Variant, lift: &impl Fn(Variant) -> Option<Block>) -> Option<&Lifted> {
        Some(match self.0.entry(variant) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unseen) => unseen.insert(Lifted::new(lift(variant)?, variant)),
        })
    }

    /// `first` and the nearest blocks that it reaches, all lifted.
    fn nearest(&mut self, first: Variant, lift: &impl Fn(Variant) -> Option<Block>) -> Vec<Variant> {
        let (mut found, mut done, mut instructions) = (vec![first], 0, 0);
        while let Some(variant) = found.get(done) {
            for next in self.0[variant].successors.clone().into_iter().flatten() {
                let has_room = found.len() < MOST_BLOCKS && instructions < MOST_INSTRUCTIONS;
                if has_room
                    && !found.contains(&next)
                    && let Some(lifted) = self.get(next, lift)
                {
                    instructions += lifted.block.instructions.len();
                    found.push(next);
                }
            }
            done += 1;
        }
        found
    }
}
