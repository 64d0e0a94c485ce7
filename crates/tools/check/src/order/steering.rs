//! Whether a loaded value can change what its wave does, or only what that stores.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Event, Exit, Frontend, Location, Op, Reg, Space, Value, operand, scalar};
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Pinned;

use crate::sites::Site;

const MOST_BLOCKS: usize = 500;
const CODE_BYTES: usize = 4096;
const EXEC: [Reg; 2] = [Reg::Scalar(scalar::EXEC), Reg::Scalar(scalar::EXEC + 1)];

/// What may depend on the value at the start of a block.
#[derive(Clone, Default, PartialEq)]
struct Dependents {
    registers: BTreeSet<Reg>,
    /// Whether EXEC may have changed since the load, so that a write can leave the value in other lanes.
    has_other_lanes: bool,
}

/// False only if, on every way from the load, the value reaches no branch, mask or address.
pub fn may_steer(site: &Site, target: Target, lanes: usize, memory: &Pinned) -> bool {
    let (lifter, start) = (Lifter::new(target), Location::entry(site.pc, lanes, site.mode));
    let (mut known, mut open) = (FxHashMap::from_iter([(start, Dependents::default())]), vec![start]);
    for _ in 0..MOST_BLOCKS {
        let Some(location) = open.pop() else { return false };
        let Some(code) = memory.code(location.pc, CODE_BYTES) else { return true };
        let mut now = known[&location].clone();
        let Some(successors) = follow(&lifter.lift(&code, Builder::new(location)), site, &mut now) else { return true };
        for next in successors.into_iter().filter(|_| !now.registers.is_empty()) {
            let there = known.entry(next).or_default();
            let before = there.clone();
            there.registers.extend(&now.registers);
            there.has_other_lanes |= now.has_other_lanes;
            open.extend((*there != before).then_some(next));
        }
    }
    true
}

/// Takes the dependents through a block, and gives where that goes on. There is no result if the value may steer.
fn follow(block: &Block, site: &Site, dependents: &mut Dependents) -> Option<Vec<Location>> {
    let (mut depends, registers) = (Vec::<bool>::new(), &mut dependents.registers);
    let has_same_lanes = !dependents.has_other_lanes;
    for node in &block.nodes {
        let any = |values: &[Value]| values.iter().any(|value| depends[value.index()]);
        let result = match node.op {
            Op::Read(register) => registers.contains(&register),
            Op::Write(register) => {
                dependents.has_other_lanes |= EXEC.contains(&register);
                _ = if any(&node.args) { registers.insert(register) } else { registers.remove(&register) };
                false
            }
            Op::Select if has_same_lanes && is_first_exec(block, node.args[0]) => any(&node.args[..2]),
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                let followed = if access.space == Space::Scratch { &node.args } else { &node.args[..operand::DATA] };
                if any(followed) {
                    return None;
                }
                block.pc_of(node) == site.pc
            }
            Op::ReadIndexed(_) | Op::WriteIndexed(_) | Op::Matrix(_) => return None,
            _ => any(&node.args),
        };
        depends.push(result);
    }
    if EXEC.iter().any(|half| registers.contains(half)) {
        return None;
    }
    match block.exit {
        Exit::End => Some(vec![]),
        Exit::Jump(next) => Some(vec![next]),
        Exit::Branch { condition, taken, not_taken } => (!depends[condition.index()]).then(|| vec![taken, not_taken]),
        Exit::Yield { event: Event::Trap, .. } => Some(vec![]),
        Exit::Yield { operand, next, .. } => (!depends[operand.index()]).then(|| vec![next]),
        _ => registers.is_empty().then(Vec::new),
    }
}

/// Whether a value is EXEC as the block found it.
fn is_first_exec(block: &Block, value: Value) -> bool {
    match block[value].op {
        Op::Mask | Op::Pack => block[value].args.iter().all(|&part| is_first_exec(block, part)),
        Op::Read(register) => EXEC.contains(&register),
        _ => false,
    }
}
