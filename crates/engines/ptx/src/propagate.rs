//! Finds a [`Fact`] for each live register at the start of each block.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_flow::FlowGraph;
use wavetank_ir::{Block, Exit, KnownBits, Op, Reg, scalar};

use crate::abi::input;
use crate::fact::Fact;
use crate::{Assumption, arguments};

/// How often a loop's head may change before its ranges are given up.
const PATIENCE: u32 = 3;

/// Of a register that is not here, nothing is known.
pub(crate) type State = FxHashMap<Reg, Fact>;

/// What facts start from.
#[derive(Clone, Copy)]
pub(crate) struct Premises<'a> {
    pub waves: u32,
    /// Whether a wave starts with registers of which nothing is known.
    pub is_saved: bool,
    pub arguments: &'a [Assumption],
}

/// There is no state for a block that cannot be reached.
pub(crate) fn states(kernel: &FlowGraph, premises: Premises) -> Vec<Option<State>> {
    let mut states = vec![None; kernel.blocks.len()];
    let given = kernel.blocks[0].live_in.iter().filter(|_| !premises.is_saved);
    states[0] = Some(given.filter_map(|reg| Some((reg, at_entry(reg, premises.waves, kernel.lanes())?))).collect());
    let (mut changes, mut pending) = (vec![0; states.len()], BTreeSet::from([0]));
    while let Some(number) = pending.pop_first() {
        let (block, mut state) = (&kernel.blocks[number], states[number].clone().unwrap_or_default());
        let facts = run(&block.code, &mut state, premises);
        let successors = match block.code.exit {
            Exit::Branch { condition, .. } if let Some(truth) = facts[condition.index()].bits.constant() => {
                &block.successors[1 - truth as usize..][..1]
            }
            _ => &block.successors[..],
        };
        for &next in successors {
            let has_changed = match &mut states[next] {
                Some(known) => merge(known, &state, next <= number && changes[next] >= PATIENCE),
                unseen => {
                    let is_live = |(reg, _): &(&Reg, &Fact)| kernel.blocks[next].live_in.contains(**reg);
                    *unseen = Some(state.iter().filter(is_live).map(|(&reg, fact)| (reg, fact.clone())).collect());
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
fn at_entry(reg: Reg, waves: u32, lanes: usize) -> Option<Fact> {
    match reg {
        Reg::Scalar(input::WAVE) => Some(Fact::of_items((0..waves.into()).flat_map(|wave| vec![wave; lanes]))),
        Reg::Scalar(input::BLOCK..) => None,
        _ => Some(KnownBits::exactly(0).into()),
    }
}

fn merge(known: &mut State, other: &State, widen: bool) -> bool {
    let mut has_changed = false;
    known.retain(|reg, fact| {
        let Some(other) = other.get(reg) else {
            has_changed = true;
            return false;
        };
        let joined = fact.bits.join(other.bits);
        if joined != fact.bits {
            (has_changed, fact.bits) = (true, if widen { joined.widened() } else { joined });
        }
        has_changed |= fact.items.take_if(|own| other.items.as_ref() != Some(own)).is_some();
        has_changed |= fact.window.take_if(|own| other.window != Some(*own)).is_some();
        true
    });
    has_changed
}

/// Moves `state` to the end of a block, and gives a fact for each node.
pub(crate) fn run(block: &Block, state: &mut State, premises: Premises) -> Vec<Fact> {
    let (mut facts, mut bits) = (Vec::<Fact>::new(), Vec::<KnownBits>::new());
    for node in &block.nodes {
        let mut fact = arguments::assumed(block, node, &facts, premises.arguments)
            .unwrap_or_else(|| Fact::of(block, node, &facts, &bits, premises.waves as usize * block.location.lanes()));
        match node.op {
            Op::Read(reg) if reg != Reg::Scalar(scalar::REPLY) => fact = state.get(&reg).cloned().unwrap_or(fact),
            Op::Write(reg) => _ = state.insert(reg, facts[node.args[0].index()].clone()),
            op => {
                for reg in block.registers_changed(op) {
                    state.remove(&reg);
                }
            }
        }
        bits.push(fact.bits);
        facts.push(fact);
    }
    facts
}
