//! Rebuilds a block around what the waiting wave suggests will hold for all waves.
//!
//! The new block starts with a guard that tests those guesses. Before it come only loads, so a wave that fails it can
//! start again in the plain block.

mod affine;
mod first_lanes;
mod flags;
mod rebuild;
mod sums;

use wavetank_interp::Values;
use wavetank_ir::{Block, Node, Op, Reg, Shape, Value};

use super::patterns::{Quirk, Quirks, Waiting};
use rebuild::Rebuild;

/// What a rebuilt block must test before it changes anything.
pub struct Guard {
    /// The node that stands for the test, which is a write to no register. Its value is 1 if the scalar guesses hold.
    pub node: Value,
    /// Vector registers, and the step from each of their lanes to the next.
    pub steps: Vec<(Reg, u32)>,
    /// What to give up if it fails often.
    pub blame: Quirk,
}

impl Guard {
    /// The same, after the block's nodes have been renumbered.
    pub fn found_in(self, block: &Block) -> Guard {
        Guard { node: guard_node(block), ..self }
    }
}

fn guard_node(block: &Block) -> Value {
    let position = block.nodes.iter().position(|node| matches!(node.op, Op::WriteIndexed(_)));
    Value(position.expect("a guard is an effect, so it stays") as u32)
}

/// A faster block and its guard, if any guess is worth making.
pub fn specialise(block: &Block, quirks: &Quirks, waiting: &mut Waiting<'_, '_>) -> Option<(Block, Guard)> {
    let may_guess = |quirk: Quirk| !quirks.contains(&(block.location.pc, quirk));
    let accesses: Vec<&Node> = block.nodes.iter().filter(|node| is_lane_access(node)).collect();
    let has_buffers = may_guess(Quirk::FlagsVary) && accesses.iter().any(|node| flags::is_buffer(block, node));
    let has_pointers = may_guess(Quirk::NotAffine) && accesses.iter().any(|node| affine::has_pointers(block, node));
    if !has_buffers && !has_pointers {
        return None;
    }
    let (early, mut seen) = (known_early(block), Values::default());
    seen.foretell(block, &early, waiting.wave, waiting.guest);
    let fields = if has_buffers { flags::fields(block, &early) } else { vec![] };
    let affine = has_pointers.then(|| affine::Steps::of(block, &early, &seen)).flatten();
    if fields.is_empty() && affine.is_none() {
        return None;
    }

    let mut rebuild = Rebuild::new(block);
    flags::assume(&mut rebuild, &fields, &seen);
    let blame = if affine.is_some() { Quirk::NotAffine } else { Quirk::FlagsVary };
    let steps = affine.map(|affine| first_lanes::assume(block, &affine, &mut rebuild)).unwrap_or_default();
    let block = rebuild.finish();
    let node = guard_node(&block);
    let before_guard: Vec<bool> = (0..block.nodes.len()).map(|index| index < node.index()).collect();
    seen.foretell(&block, &before_guard, waiting.wave, waiting.guest);
    (seen.get(block[node].args[1], 0) == 1).then_some((block, Guard { node, steps, blame }))
}

fn is_lane_access(node: &Node) -> bool {
    node.shape == Shape::Lane && node.op.access().is_some()
}

/// The addresses' operands, and theirs, that could be computed before the block has had any effect.
fn known_early(block: &Block) -> Vec<bool> {
    let (mut early, mut written) = (Vec::with_capacity(block.nodes.len()), vec![false; Reg::COUNT]);
    let mut has_acted = false;
    for node in &block.nodes {
        let can_move = match node.op {
            Op::Read(reg) => !written[reg.index()],
            Op::Load(_) => node.shape == Shape::Wave && !has_acted,
            op => op.is_elementwise() || matches!(op, Op::LaneId | Op::Word(_)),
        };
        early.push(can_move && node.args.iter().all(|arg| early[arg.index()]));
        match node.op {
            Op::Write(reg) => written[reg.index()] = true,
            Op::WriteIndexed(_) => written.fill(true),
            Op::Load(_) => {}
            op => {
                has_acted |= op.has_effect();
                block.registers_changed(op).into_iter().for_each(|reg| written[reg.index()] = true);
            }
        }
    }
    let addresses = block.nodes.iter().filter(|node| is_lane_access(node));
    let wanted = sources(block, addresses.flat_map(|node| &node.args[..wavetank_ir::operand::DATA]).copied());
    early.iter().zip(wanted).map(|(&early, wanted)| early && wanted).collect()
}

/// Marks some values and all that they are computed from.
fn sources(block: &Block, values: impl Iterator<Item = Value>) -> Vec<bool> {
    let mut marked = vec![false; block.nodes.len()];
    values.for_each(|value| marked[value.index()] = true);
    for (index, node) in block.nodes.iter().enumerate().rev() {
        if marked[index] {
            node.args.iter().for_each(|arg| marked[arg.index()] = true);
        }
    }
    marked
}
