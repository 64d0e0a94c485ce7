//! Finds the [`KnownBits`] of the live registers at the start of each block.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_flow::FlowGraph;
use wavetank_ir::{Block, Exit, KnownBits, Op, Reg, scalar};

use crate::Setup;
use crate::abi::input;

/// How often a loop's head may change before its ranges are given up.
const PATIENCE: u32 = 3;

/// Of a register that is not here, nothing is known.
pub(crate) type State = FxHashMap<Reg, KnownBits>;

/// There is no state for a block that cannot be reached.
pub(crate) fn states(kernel: &FlowGraph, setup: Setup, is_saved: bool) -> Vec<Option<State>> {
    let mut states = vec![None; kernel.blocks.len()];
    states[0] =
        Some(kernel.blocks[0].live_in.iter().filter_map(|reg| Some((reg, at_entry(reg, setup, is_saved)?))).collect());
    let (mut changes, mut pending) = (vec![0; states.len()], BTreeSet::from([0]));
    while let Some(number) = pending.pop_first() {
        let (block, mut state) = (&kernel.blocks[number], states[number].clone().unwrap_or_default());
        let facts = run(&block.code, &mut state);
        let successors = match block.code.exit {
            Exit::Branch { condition, .. } if let Some(truth) = facts[condition.index()].constant() => {
                &block.successors[1 - truth as usize..][..1]
            }
            _ => &block.successors[..],
        };
        for &next in successors {
            let has_changed = match &mut states[next] {
                Some(known) => merge(known, &state, next <= number && changes[next] >= PATIENCE),
                unseen => {
                    let is_live = |(reg, _): &(&Reg, &KnownBits)| kernel.blocks[next].live_in.contains(**reg);
                    *unseen = Some(state.iter().filter(is_live).map(|(&reg, &fact)| (reg, fact)).collect());
                    true
                }
            };
            changes[next] += u32::from(has_changed && next <= number);
            pending.extend(has_changed.then_some(next));
        }
    }
    states
}

/// A register that the start block leaves alone is 0.
fn at_entry(reg: Reg, setup: Setup, is_saved: bool) -> Option<KnownBits> {
    match reg {
        _ if is_saved => None,
        Reg::Scalar(input::WAVE) => Some(KnownBits::up_to(u64::from(setup.waves) - 1)),
        Reg::Scalar(input::BLOCK..) => None,
        _ => Some(KnownBits::exactly(0)),
    }
}

fn merge(known: &mut State, other: &State, widen: bool) -> bool {
    let mut has_changed = false;
    known.retain(|reg, fact| {
        let joined = other.get(reg).map(|&other| fact.join(other));
        if joined != Some(*fact) {
            has_changed = true;
            *fact = joined.map_or(*fact, |joined| if widen { joined.widened() } else { joined });
        }
        joined.is_some()
    });
    has_changed
}

/// Moves `state` to the end of a block, and gives a fact for each node.
pub(crate) fn run(block: &Block, state: &mut State) -> Vec<KnownBits> {
    let mut facts: Vec<KnownBits> = Vec::with_capacity(block.nodes.len());
    for node in &block.nodes {
        let mut fact = KnownBits::of(block, node, &facts);
        match node.op {
            Op::Read(reg) if reg != Reg::Scalar(scalar::REPLY) => fact = state.get(&reg).copied().unwrap_or(fact),
            Op::Write(reg) => _ = state.insert(reg, facts[node.args[0].index()]),
            op => {
                for reg in block.registers_changed(op) {
                    state.remove(&reg);
                }
            }
        }
        facts.push(fact);
    }
    facts
}
