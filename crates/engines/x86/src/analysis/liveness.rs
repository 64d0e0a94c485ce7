//! Removes writes to registers that no later block reads, by looking a bounded way ahead.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Op, Reg, scalar};

use super::{Variant, leaves_exec_full, successors};

/// The look-ahead stops at whichever of these it reaches first. Past there, every register counts as live.
const MOST_BLOCKS: usize = 48;
const MOST_INSTRUCTIONS: usize = 3000;

#[derive(Clone, Copy, PartialEq)]
struct Registers([u64; Reg::COUNT.div_ceil(64)]);

impl Registers {
    const NONE: Registers = Registers([0; _]);
    const ALL: Registers = Registers([!0; _]);

    fn contains(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 != 0
    }

    fn insert(&mut self, reg: Reg) {
        self.0[reg.index() / 64] |= 1 << (reg.index() % 64);
    }

    /// Adds those of `added` that are not in `except`.
    fn extend(&mut self, added: &Registers, except: &Registers) {
        for (word, (added, except)) in self.0.iter_mut().zip(added.0.iter().zip(&except.0)) {
            *word |= added & !except;
        }
    }
}

/// What a block does to liveness.
struct Summary {
    reads: Registers,
    overwrites: Registers,
    successors: Option<Vec<Variant>>,
    instructions: usize,
}

/// Where a value ends up.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unused,
    /// Only in that register, by way of selects. A register that goes back into itself so is just a masked write.
    KeptIn(Reg),
    Used,
}

impl Summary {
    fn of(block: &Block, variant: Variant) -> Summary {
        let mut fates = vec![Fate::Unused; block.nodes.len()];
        block.exit.values().for_each(|value| fates[value.index()] = Fate::Used);
        for (index, node) in block.nodes.iter().enumerate().rev() {
            for (position, arg) in node.args.iter().enumerate() {
                let fate = match node.op {
                    Op::Write(reg) => Fate::KeptIn(reg),
                    Op::Select if position > 0 => fates[index],
                    _ => Fate::Used,
                };
                let known = &mut fates[arg.index()];
                *known = if *known == Fate::Unused || *known == fate { fate } else { Fate::Used };
            }
        }
        let [mut reads, mut overwrites, mut kept] = [Registers::NONE; 3];
        for (node, fate) in block.nodes.iter().zip(fates) {
            match node.op {
                Op::Read(reg) if fate == Fate::KeptIn(reg) => kept.insert(reg),
                Op::Read(reg) if !overwrites.contains(reg) => reads.insert(reg),
                Op::Write(reg) if !kept.contains(reg) => overwrites.insert(reg),
                Op::ReadIndexed(_) => reads.extend(&Registers::ALL, &overwrites),
                op => {
                    block
                        .registers_read(op)
                        .into_iter()
                        .filter(|&reg| !overwrites.contains(reg))
                        .for_each(|reg| reads.insert(reg));
                    // A probe may leave a register as it was.
                    if let Op::Matrix(_) = op {
                        block.registers_changed(op).into_iter().for_each(|reg| overwrites.insert(reg));
                    }
                }
            }
        }
        // What the general variant of a successor needs is enough for the full one too.
        let full_exec = leaves_exec_full(block, variant.full_exec) == Some(true);
        let successors =
            successors(block).map(|all| all.into_iter().map(|location| Variant { location, full_exec }).collect());
        Summary { reads, overwrites, successors, instructions: block.instructions.len() }
    }
}

/// The blocks seen so far.
#[derive(Default)]
pub struct Liveness {
    summaries: FxHashMap<Variant, Summary>,
    /// Lifted for the look-ahead, and kept until they are compiled.
    lifted: FxHashMap<Variant, Block>,
}

impl Liveness {
    /// Lifts `variant`, and leaves out its dead writes.
    pub fn lift(&mut self, variant: Variant, lift: impl Fn(Variant) -> Option<Block>) -> Option<Block> {
        let mut block = self.lifted.remove(&variant).or_else(|| lift(variant))?;
        self.summaries.entry(variant).or_insert_with(|| Summary::of(&block, variant));
        let ahead = self.look_ahead(variant, lift);
        let mut live = self.live_after_first(&ahead);
        // The choice of variant reads EXEC.
        live.insert(Reg::Scalar(scalar::EXEC));
        live.insert(Reg::Scalar(scalar::EXEC + 1));
        block.retain(|block, node| {
            match node.op {
                Op::Write(reg) => return live.contains(reg),
                Op::Read(reg) => live.insert(reg),
                Op::ReadIndexed(_) => live = Registers::ALL,
                op => block.registers_read(op).into_iter().for_each(|reg| live.insert(reg)),
            }
            node.op.has_effect()
        });
        Some(block)
    }

    /// Whether a wave may come back to a block that has been lifted.
    pub fn may_repeat(&self, variant: Variant) -> bool {
        let (mut found, mut done) = (vec![variant], 0);
        while let Some(reached) = found.get(done) {
            let Some(next) = self.summaries.get(reached).and_then(|summary| summary.successors.as_ref()) else {
                return true;
            };
            if found.len() > MOST_BLOCKS || next.iter().any(|next| next.location == variant.location) {
                return true;
            }
            next.iter().for_each(|next| found.extend((!found.contains(next)).then_some(next)));
            done += 1;
        }
        false
    }

    /// `first` and the nearest blocks that it reaches, all with summaries.
    fn look_ahead(&mut self, first: Variant, lift: impl Fn(Variant) -> Option<Block>) -> Vec<Variant> {
        let (mut found, mut done, mut instructions) = (vec![first], 0, 0);
        while let Some(variant) = found.get(done) {
            for next in self.summaries[variant].successors.clone().into_iter().flatten() {
                if found.contains(&next) || found.len() >= MOST_BLOCKS || instructions >= MOST_INSTRUCTIONS {
                    continue;
                }
                if let Entry::Vacant(unseen) = self.summaries.entry(next) {
                    let Some(block) = lift(next) else { continue };
                    unseen.insert(Summary::of(&block, next));
                    self.lifted.insert(next, block);
                }
                instructions += self.summaries[&next].instructions;
                found.push(next);
            }
            done += 1;
        }
        found
    }

    fn live_after_first(&self, blocks: &[Variant]) -> Registers {
        let position = |next: &Variant| blocks.iter().position(|known| known == next);
        let summaries: Vec<&Summary> = blocks.iter().map(|variant| &self.summaries[variant]).collect();
        let edges: Vec<Option<Vec<usize>>> =
            summaries.iter().map(|summary| summary.successors.as_ref()?.iter().map(position).collect()).collect();
        let mut live_in: Vec<Registers> = summaries.iter().map(|summary| summary.reads).collect();
        let live_out = |live_in: &[Registers], block: usize| {
            let Some(edges) = &edges[block] else { return Registers::ALL };
            let mut live = Registers::NONE;
            edges.iter().for_each(|&next| live.extend(&live_in[next], &Registers::NONE));
            live
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..blocks.len()).rev() {
                let (before, after) = (live_in[block], live_out(&live_in, block));
                live_in[block].extend(&after, &summaries[block].overwrites);
                changed |= live_in[block] != before;
            }
        }
        live_out(&live_in, 0)
    }
}
