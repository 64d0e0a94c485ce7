//! Which registers hold values that may be used. A value that only feeds dead ones is dead too.

use wavetank_ir::{Block, Exit, File, Op, Reg, SCALAR_REGISTERS, VECTOR_WORDS};

use crate::Kernel;

/// A set of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers([u64; Reg::COUNT.div_ceil(64)]);

impl Default for Registers {
    fn default() -> Registers {
        Registers([0; _])
    }
}

impl Registers {
    /// Whether it holds `reg`.
    pub fn contains(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 == 1
    }

    /// Adds `reg`.
    pub fn insert(&mut self, reg: Reg) {
        self.0[reg.index() / 64] |= 1 << (reg.index() % 64);
    }

    /// Takes `reg` out, and says whether it was there.
    pub fn remove(&mut self, reg: Reg) -> bool {
        let was_there = self.contains(reg);
        self.0[reg.index() / 64] &= !(1 << (reg.index() % 64));
        was_there
    }

    /// The scalar registers and then the vector ones, each in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Reg> + '_ {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let indices =
            words.flat_map(|(at, word)| (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * at + bit));
        indices.map(|index| match index.checked_sub(Reg::SCALARS) {
            None => Reg::Scalar(index as u16),
            Some(number) => Reg::Vector(number as u16),
        })
    }

    pub(crate) fn insert_file(&mut self, file: File, lanes: usize) {
        match file {
            File::Scalar => (0..SCALAR_REGISTERS as u16).for_each(|number| self.insert(Reg::Scalar(number))),
            File::Vector => (0..(VECTOR_WORDS / lanes) as u16).for_each(|number| self.insert(Reg::Vector(number))),
        }
    }
}

impl Kernel {
    /// Works out `live_in` and `live_out` afresh, and removes the dead writes with all that only they use.
    /// Call it after rewriting blocks.
    pub fn remove_dead_writes(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.live_in = Registers::default());
        let (predecessors, mut stale) = (self.predecessors(), vec![true; self.blocks.len()]);
        while let Some(number) = stale.iter().rposition(|&stale| stale) {
            stale[number] = false;
            let mut live = Registers::default();
            for &next in &self.blocks[number].successors {
                live.0.iter_mut().zip(self.blocks[next].live_in.0).for_each(|(own, other)| *own |= other);
            }
            let block = &mut self.blocks[number];
            block.live_out = live;
            needed_nodes(&block.code, &mut live);
            if std::mem::replace(&mut block.live_in, live) != live {
                predecessors[number].iter().for_each(|&earlier| stale[earlier] = true);
            }
        }
        for block in &mut self.blocks {
            // `retain` asks about the nodes from the last to the first.
            let mut needed = needed_nodes(&block.code, &mut block.live_out.clone());
            block.code.retain(|_, _| needed.pop().unwrap_or(true));
        }
    }
}

/// Takes `live` from the block's end to its start.
fn needed_nodes(block: &Block, live: &mut Registers) -> Vec<bool> {
    let (mut needed, lanes) = (vec![false; block.nodes.len()], block.location.lanes());
    block.exit.values().for_each(|value| needed[value.index()] = true);
    if matches!(block.exit, Exit::Service { .. }) {
        live.insert_file(File::Scalar, lanes);
    }
    for (index, node) in block.nodes.iter().enumerate().rev() {
        needed[index] |= if let Op::Write(reg) = node.op { live.remove(reg) } else { node.op.has_effect() };
        if !needed[index] {
            continue;
        }
        node.args.iter().for_each(|arg| needed[arg.index()] = true);
        match node.op {
            Op::Read(reg) => live.insert(reg),
            Op::ReadIndexed(file) => live.insert_file(file, lanes),
            Op::Matrix(_) => block.registers_changed(node.op).into_iter().for_each(|reg| _ = live.remove(reg)),
            _ => {}
        }
        block.registers_read(node.op).into_iter().for_each(|reg| live.insert(reg));
    }
    needed
}
