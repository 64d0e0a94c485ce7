//! The addresses in LDS and scratch that are a scaled index plus a constant, which may be the start of an array.

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Event, Exit, Node, Op, Reg, Value, operand};

/// A turn ends a block just before an access. So for each, this has the constants in the registers that it leaves.
#[derive(Default)]
pub struct Indices(FxHashMap<u64, Vec<(Reg, u32)>>);

impl Indices {
    pub fn start_of(&self, block: &Block, access: &Node) -> Option<u32> {
        let displacement = access.op.access()?.displacement as u32;
        Some(self.constant_in(block, access.args[operand::OFFSET])?.wrapping_add(displacement))
    }

    pub fn note_turn(&mut self, block: &Block) {
        if let Exit::Yield { event: Event::Turn, next, .. } = block.exit {
            let left = block.nodes.iter().filter_map(|node| match node.op {
                Op::Write(reg @ Reg::Vector(_)) => Some((reg, self.constant_in(block, node.args[0])?)),
                _ => None,
            });
            self.0.insert(next.pc, left.collect());
        }
    }

    fn constant_in(&self, block: &Block, mut value: Value) -> Option<u32> {
        let mut sum = 0u32;
        loop {
            let Node { op, args, .. } = &block[value];
            (value, sum) = match (*op, args.get(1).and_then(|&second| block.constant(second))) {
                (Op::Add, Some(addend)) => (args[0], sum.wrapping_add(addend as u32)),
                (Op::Select, _) => (block.in_active_lanes(value)?, sum),
                (Op::Shl | Op::Mul, Some(_)) => return Some(sum),
                (Op::Read(reg), _) => {
                    let (_, start) = self.0.get(&block.location.pc)?.iter().rfind(|(known, _)| *known == reg)?;
                    return Some(sum.wrapping_add(*start));
                }
                _ => return None,
            };
        }
    }
}
