//! Makes a constant of each mask that holds in all lanes, such as EXEC after a loop that the lanes leave one by one.

use wavetank_flow::{FlowGraph, LaneStart, Lanes};
use wavetank_ir::{Node, Op, Shape};

/// The blocks must then be [built again](crate::simplify), which corrects the shapes of the masks' users.
pub(crate) fn kernel(kernel: &mut FlowGraph) {
    let (mut lanes, mut full) = (Lanes::new(kernel, LaneStart::Either), vec![]);
    for (number, block) in kernel.blocks.iter().enumerate() {
        let masks = block.code.values().filter(|(_, node)| node.op == Op::Mask);
        full.extend(masks.filter(|&(mask, _)| lanes.is_always(number, mask, true)).map(|(mask, _)| (number, mask)));
    }
    for (number, mask) in full {
        let node = &mut kernel.blocks[number].code.nodes[mask.index()];
        *node = Node { op: Op::Const(1), args: Default::default(), shape: Shape::Wave, ..*node };
    }
}
