//! Merges loads of neighbouring LDS bytes. A slice's 16-byte load is cheaper than two of 8 bytes, since it is one
//! transpose. LDS never faults and is range-checked word by word, so the result is the same.

use rustc_hash::FxHashMap;
use wavetank_ir::{Access, Block, Op, Shape, Space, Type, Value, operand};

const MOST_BYTES: u8 = 16;
/// Larger constants aim past the end of LDS on purpose.
const MOST_DISPLACEMENT: u64 = 1 << 16;

/// Makes each load also fetch what later ones would fetch just above it.
pub fn merge_loads(block: &mut Block) {
    // The loads since the last store, by their address operands and the displacement at which they end.
    let mut ending_at = FxHashMap::<([Value; 2], i32), Value>::default();
    // For each load that has gone: the one that took over, and the word at which its data starts there.
    let mut merged = FxHashMap::<Value, (Value, u8)>::default();
    for value in (0..block.nodes.len() as u32).map(Value) {
        fold_displacement(block, value);
        let node = &block[value];
        match node.op {
            Op::Load(access @ Access { space: Space::Lds, bytes: 4.., .. }) if is_plain(block, value) => {
                let address = [node.args[operand::MASK], node.args[operand::OFFSET]];
                let mut owner = value;
                if let Some(earlier) = ending_at.remove(&(address, access.displacement))
                    && let Op::Load(first) = block[earlier].op
                    && first.bytes + access.bytes <= MOST_BYTES
                {
                    let both = Access { bytes: first.bytes + access.bytes, ..first };
                    let node = &mut block.nodes[earlier.index()];
                    (node.op, node.ty, owner) = (Op::Load(both), Type::Words(both.words() as u8), earlier);
                    merged.insert(value, (earlier, first.words() as u8));
                    block.nodes[value.index()].op = Op::Const(0);
                }
                ending_at.insert((address, access.displacement.wrapping_add(access.bytes.into())), owner);
            }
            Op::Word(word) => {
                if let Some(&(load, first)) = merged.get(&node.args[0]) {
                    let node = &mut block.nodes[value.index()];
                    (node.op, node.args[0]) = (Op::Word(first + word), load);
                }
            }
            Op::Store(access) | Op::Atomic(access, _) if access.space == Space::Lds => ending_at.clear(),
            _ => {}
        }
    }
    block.remove_unused();
}

/// Moves a constant out of an LDS access's offset, so that it can share a check, or a load, with its neighbours.
fn fold_displacement(block: &mut Block, value: Value) {
    let (Op::Load(access) | Op::Store(access)) = block[value].op else { return };
    let (Op::Add, &[offset, constant]) =
        (block[block[value].args[operand::OFFSET]].op, &block[block[value].args[operand::OFFSET]].args[..])
    else {
        return;
    };
    let constant =
        block.constant(constant).filter(|&constant| constant < MOST_DISPLACEMENT && access.space == Space::Lds);
    let node = &mut block.nodes[value.index()];
    if let (Op::Load(access) | Op::Store(access), Some(constant)) = (&mut node.op, constant) {
        (access.displacement, node.args[operand::OFFSET]) = (access.displacement.wrapping_add(constant as i32), offset);
    }
}

fn is_plain(block: &Block, load: Value) -> bool {
    let constant = |position: usize| block.constant(block[load].args[position]);
    block[load].shape == Shape::Lane
        && [operand::BASE, operand::ROOM, operand::STEP].map(constant) == [0, 0xffff_ffff, 4].map(Some)
}
