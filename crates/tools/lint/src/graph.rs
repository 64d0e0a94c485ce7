//! A routine's blocks and the edges between them, with calls and returns tied up.

use std::collections::{BTreeMap, HashSet};

use wavetank_isa::Instruction;

use crate::Routine;
use crate::blocks::{Block, Code, Exit, Gap};

/// The blocks that a routine reaches.
#[derive(Clone)]
pub struct Graph {
    /// In address order.
    pub(crate) nodes: Vec<Node>,
    pub(crate) entry: usize,
    /// The places past which it could not be followed.
    pub gaps: Vec<(u64, Gap)>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) start: u64,
    pub(crate) instructions: Vec<(u64, Instruction)>,
    pub(crate) edges: Vec<(usize, Way)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Always,
    /// Whether a conditional branch is taken.
    If(bool),
    /// From a call to the instruction after it, where the callee's returns are not followed.
    OverCall,
}

impl Graph {
    /// Decodes a routine.
    ///
    /// A return leads back to the call if there is only one. Otherwise it would also lead from one caller to another,
    /// so each goes on as if the function had waited for everything, as compiled ones do.
    pub fn new(code: &Code, routine: &Routine) -> Graph {
        let blocks = code.blocks(routine.wave_size, routine.entry);
        let starts: Vec<u64> = blocks.keys().copied().collect();
        let index = |start| starts.partition_point(|&other| other < start);
        let mut edges = vec![Vec::new(); starts.len()];
        let (mut calls, mut gaps) = (BTreeMap::<u64, Vec<(usize, u64)>>::new(), Vec::new());
        for (from, block) in blocks.values().enumerate() {
            match block.exit {
                Exit::Jump(to) => edges[from].push((index(to), Way::Always)),
                Exit::Branch { taken, next } => {
                    edges[from].extend([(index(taken), Way::If(true)), (index(next), Way::If(false))])
                }
                Exit::Call { callee: Some(callee), next } => {
                    edges[from].push((index(callee), Way::Always));
                    calls.entry(callee).or_default().extend(next.map(|next| (from, next)));
                }
                Exit::Call { callee: None, next } => edges[from].extend(next.map(|next| (index(next), Way::OverCall))),
                Exit::Gap(pc, ref gap) => gaps.push((pc, gap.clone())),
                Exit::Return | Exit::End => {}
            }
        }
        let returns: Vec<Vec<u64>> = calls.keys().map(|&callee| returns_of(&blocks, callee)).collect();
        // Tail calls let functions share a return.
        let mut sharers = BTreeMap::<u64, usize>::new();
        for &start in returns.iter().flatten() {
            *sharers.entry(start).or_default() += 1;
        }
        for (sites, returns) in calls.values().zip(&returns) {
            match sites[..] {
                [(_, next)] if returns.iter().all(|start| sharers[start] == 1) => {
                    returns.iter().for_each(|&start| edges[index(start)].push((index(next), Way::Always)));
                }
                _ => sites.iter().for_each(|&(from, next)| edges[from].push((index(next), Way::OverCall))),
            }
        }
        // A kernel has no caller.
        if routine.rsrc.is_some() {
            let jumps = returns_of(&blocks, routine.entry).into_iter().filter_map(|it| blocks[&it].instructions.last());
            gaps.extend(jumps.map(|&(pc, _)| (pc, Gap::ComputedJump)));
        }
        let node = |((start, block), edges): ((u64, Block), _)| Node { start, instructions: block.instructions, edges };
        Graph { entry: index(routine.entry), nodes: blocks.into_iter().zip(edges).map(node).collect(), gaps }
    }

    /// Each instruction with its address, in order.
    pub fn instructions(&self) -> impl Iterator<Item = &(u64, Instruction)> {
        self.nodes.iter().flat_map(|node| &node.instructions)
    }

    /// Takes out the instruction at `pc`, or puts another in its place, for mutation tests. Neither may be a branch.
    pub fn replace(&mut self, pc: u64, replacement: Option<Instruction>) {
        for node in &mut self.nodes {
            if let Ok(index) = node.instructions.binary_search_by_key(&pc, |(pc, _)| *pc) {
                node.instructions.splice(index..=index, replacement.map(|instruction| (pc, instruction)));
            }
        }
    }

    /// The addresses of the functions that it enters.
    pub(crate) fn functions(&self, code: &Code) -> impl Iterator<Item = u64> {
        self.nodes.iter().map(|node| node.start).filter(|start| code.boundaries.contains(start))
    }
}

/// The blocks that return from the function at `entry`.
fn returns_of(blocks: &BTreeMap<u64, Block>, entry: u64) -> Vec<u64> {
    let (mut seen, mut work, mut returns) = (HashSet::from([entry]), vec![entry], Vec::new());
    while let Some(start) = work.pop() {
        let exit = &blocks[&start].exit;
        returns.extend(matches!(exit, Exit::Return).then_some(start));
        work.extend(exit.successors().filter(|&next| seen.insert(next)));
    }
    returns
}
