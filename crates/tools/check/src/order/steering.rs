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

/// The registers that may depend on the value.
type Dependents = BTreeSet<Reg>;

/// False only if, on every way from the load, the value reaches no branch, mask or address.
pub fn may_steer(site: &Site, target: Target, lanes: usize, memory: &Pinned) -> bool {
    let (lifter, start) = (Lifter::new(target), Location::entry(site.pc, lanes, site.mode));
    let (mut known, mut open) = (FxHashMap::from_iter([(start, Dependents::new())]), vec![start]);
    for _ in 0..MOST_BLOCKS {
        let Some(location) = open.pop() else { return false };
        let Some(code) = memory.code(location.pc, CODE_BYTES) else { return true };
        let mut registers = known[&location].clone();
        let Some(successors) = follow(&lifter.lift(&code, Builder::new(location)), site, &mut registers) else {
            return true;
        };
        for next in successors {
            let there = known.entry(next).or_default();
            if !registers.is_subset(there) {
                there.extend(&registers);
                open.push(next);
            }
        }
    }
    true
}

/// Takes `registers` through a block, and gives where that goes on. There is no result if the value may steer.
fn follow(block: &Block, site: &Site, registers: &mut Dependents) -> Option<Vec<Location>> {
    let (mut depends, mut loading_lanes) = (Vec::<bool>::new(), None);
    for node in &block.nodes {
        let any = |values: &[Value]| values.iter().any(|value| depends[value.index()]);
        let result = match node.op {
            Op::Read(register) => registers.contains(&register),
            Op::Write(register) => {
                _ = if any(&node.args) { registers.insert(register) } else { registers.remove(&register) };
                false
            }
            // The other lanes never had the value, unless it came into this block.
            Op::Select if loading_lanes == Some(node.args[0]) => any(&node.args[..2]),
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                let followed = if access.space == Space::Scratch { &node.args } else { &node.args[..operand::DATA] };
                if any(followed) {
                    return None;
                }
                let is_the_load = block.pc_of(node) == site.pc;
                if is_the_load && registers.is_empty() {
                    loading_lanes = Some(node.args[operand::MASK]);
                }
                is_the_load
            }
            Op::ReadIndexed(_) | Op::WriteIndexed(_) | Op::Matrix(_) => return None,
            _ => any(&node.args),
        };
        depends.push(result);
    }
    if [scalar::EXEC, scalar::EXEC + 1].iter().any(|&half| registers.contains(&Reg::Scalar(half))) {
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
