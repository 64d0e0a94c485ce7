//! Rebuilds a block around what the waiting wave suggests will hold for all waves.
//!
//! The new block starts with a guard that tests those guesses. Before it come only loads, so a wave that fails it can
//! start again in the plain block.

mod addends;
mod affine;
mod first_lanes;
mod flags;
pub mod repeats;
mod speculation;
mod sums;

use wavetank_flow::RegisterSet;
use wavetank_interp::Values;
use wavetank_ir::{Block, Node, Op, Reg, Shape, Value};

use super::patterns::{Misguess, Misguesses, Waiting};
use speculation::Speculation;

/// What a block's [`Op::Guard`] stands for, besides its operand.
pub struct Assumptions {
    /// Vector registers, and the step from each of their lanes to the next.
    pub steps: Vec<(Reg, u32)>,
    /// Vector registers whose slices are all alike.
    pub repeated: Vec<Reg>,
    /// What to give up if the guard fails often.
    pub blame: Misguess,
}

/// A block's guard, if it has one.
pub fn guard_of(block: &Block) -> Option<Value> {
    block.values().find(|(_, node)| node.op == Op::Guard).map(|(value, _)| value)
}

/// A faster block and its guesses, if any guess is worth making.
pub fn specialise(
    block: &Block,
    misguesses: &Misguesses,
    width: usize,
    waiting: &mut Waiting<'_, '_>,
) -> Option<(Block, Assumptions)> {
    let may_guess = |misguess: Misguess| !misguesses.contains(&(block.location.pc, misguess));
    let accesses: Vec<&Node> = block.nodes.iter().filter(|node| is_lane_access(node)).collect();
    let has_buffers = may_guess(Misguess::FlagsVary) && accesses.iter().any(|node| flags::is_buffer(block, node));
    let has_pointers = may_guess(Misguess::NotAffine) && accesses.iter().any(|node| affine::has_pointers(block, node));
    let loaded_words =
        accesses.iter().filter_map(|node| if let Op::Load(access) = node.op { Some(access.words()) } else { None });
    let has_loads = may_guess(Misguess::SlicesDiffer) && loaded_words.sum::<usize>() > 2 * repeats::TEST_COST;
    let has_addends =
        may_guess(Misguess::AddendsVary) && accesses.iter().any(|node| addends::addend(block, node).is_some());
    if !has_buffers && !has_pointers && !has_loads && !has_addends {
        return None;
    }
    let (early, mut seen) = (known_early(block), Values::default());
    seen.foretell(block, &early, waiting.wave, waiting.guest);
    let fields = if has_buffers { flags::fields(block, &early) } else { vec![] };
    let affine = has_pointers.then(|| affine::Steps::of(block, &early, &seen)).flatten();
    let repeated = if has_loads { repeats::registers(block, &early, &seen, width) } else { vec![] };
    let uniform = if has_addends { addends::uniform(block, &early, &seen) } else { vec![] };
    if fields.is_empty() && affine.is_none() && repeated.is_empty() && uniform.is_empty() {
        return None;
    }

    let mut new = Speculation::new(block);
    flags::assume(&mut new, &fields, &seen);
    let blame = match (&repeated[..], &affine) {
        _ if !uniform.is_empty() => Misguess::AddendsVary,
        ([_, ..], _) => Misguess::SlicesDiffer,
        (_, Some(_)) => Misguess::NotAffine,
        _ => Misguess::FlagsVary,
    };
    let mut steps = affine.map(|affine| first_lanes::assume(block, &affine, &mut new)).unwrap_or_default();
    steps.extend(addends::assume(block, &uniform, &mut new));
    let block = new.finish();
    let guard = guard_of(&block)?;
    let before_guard: Vec<bool> = (0..block.nodes.len()).map(|index| index < guard.index()).collect();
    seen.foretell(&block, &before_guard, waiting.wave, waiting.guest);
    (seen.get(block[guard].args[0], 0) == 1).then_some((block, Assumptions { steps, repeated, blame }))
}

fn is_lane_access(node: &Node) -> bool {
    node.shape == Shape::Lane && node.op.access().is_some()
}

/// The addends, the addresses' operands, and theirs, that could be computed before the block has had any effect.
fn known_early(block: &Block) -> Vec<bool> {
    let (mut early, mut written) = (Vec::with_capacity(block.nodes.len()), RegisterSet::NONE);
    let mut has_acted = false;
    for node in &block.nodes {
        let can_move = match node.op {
            Op::Read(reg) => !written.contains(reg),
            Op::Load(_) => node.shape == Shape::Wave && !has_acted,
            op => op.is_elementwise() || matches!(op, Op::LaneId | Op::Word(_)),
        };
        early.push(can_move && node.args.iter().all(|arg| early[arg.index()]));
        match node.op {
            Op::Write(reg) => written.extend([reg]),
            Op::WriteIndexed(_) => written = RegisterSet::ALL,
            Op::Load(_) => {}
            op => {
                has_acted |= op.has_effect();
                written.extend(block.registers_changed(op));
            }
        }
    }
    let addresses = block.nodes.iter().filter(|node| is_lane_access(node));
    let addends = addresses.clone().filter_map(|node| addends::addend(block, node));
    let wanted =
        block.sources(addresses.flat_map(|node| &node.args[..wavetank_ir::operand::DATA]).copied().chain(addends));
    early.iter().zip(wanted).map(|(&early, wanted)| early && wanted).collect()
}
