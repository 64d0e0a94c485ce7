//! Finds the [`Fact`]s that hold of the live registers at the start of each block.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_flow::Kernel;
use wavetank_ir::{Block, Exit, Op, Reg, Type, scalar};

use crate::Setup;
use crate::abi::input;
use crate::fact::Fact;

/// How often a loop's head may change before its ranges are given up.
const PATIENCE: u32 = 3;

/// Of a register that is not here, nothing is known.
pub(crate) type State = FxHashMap<Reg, Fact>;

/// There is no state for a block that cannot be reached.
pub(crate) fn states(kernel: &Kernel, setup: Setup, is_saved: bool) -> Vec<Option<State>> {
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
                    let is_live = |(reg, _): &(&Reg, &Fact)| kernel.blocks[next].live_in.contains(**reg);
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
fn at_entry(reg: Reg, setup: Setup, is_saved: bool) -> Option<Fact> {
    match reg {
        _ if is_saved => None,
        Reg::Scalar(input::WAVE) => Some(Fact::up_to(u64::from(setup.waves) - 1)),
        Reg::Scalar(input::BLOCK..) => None,
        _ => Some(Fact::exactly(0)),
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
pub(crate) fn run(block: &Block, state: &mut State) -> Vec<Fact> {
    let mut facts: Vec<Fact> = Vec::with_capacity(block.nodes.len());
    for node in &block.nodes {
        let arg = |position: usize| facts[node.args[position].index()];
        let fact = match node.op {
            Op::Const(bits) => Some(Fact::exactly(bits)),
            Op::LaneId => Some(Fact::up_to(block.location.lanes() as u64 - 1)),
            Op::Read(Reg::Scalar(scalar::REPLY)) => None,
            Op::Read(reg) => state.get(&reg).copied(),
            Op::Write(reg) => {
                state.insert(reg, arg(0));
                None
            }
            Op::Matrix(_) => {
                block.registers_changed(node.op).iter().for_each(|reg| _ = state.remove(reg));
                None
            }
            Op::Ballot => arg(0).constant().map(|truth| Fact::exactly(truth * node.ty.ones())),
            Op::Mask => match arg(0).constant() {
                Some(bits) if bits == 0 || bits == block[node.args[0]].ty.ones() => Some(Fact::exactly(bits & 1)),
                _ => None,
            },
            Op::ReadLane | Op::Shuffle => Some(arg(0)),
            Op::Word(_) => match block[node.args[0]].op.access() {
                Some(access) if access.bytes < 4 => Some(Fact::up_to((1 << (8 * access.bytes)) - 1)),
                _ => None,
            },
            op if op.is_elementwise() => {
                let args: [Fact; 4] = std::array::from_fn(|position| arg(position.min(node.args.len() - 1)));
                Fact::of(op, block[node.args[0]].ty, &args[..node.args.len()])
            }
            _ => None,
        };
        let is_number = matches!(node.ty, Type::Bool | Type::B32 | Type::B64);
        facts.push(fact.unwrap_or_else(|| Fact::up_to(if is_number { node.ty.ones() } else { u64::MAX })));
    }
    facts
}
