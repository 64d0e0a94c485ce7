//! Where the factors of a block's products on tensor cores come from.
//!
//! Most come straight from LDS. Their fragments can then be loaded from there, in the place of the guest's loads.

use rustc_hash::FxHashMap;
use wavetank_flow::RegisterSet;
use wavetank_ir::matrix::{Factor, Matrix, Source};
use wavetank_ir::{Block, KnownBits, Op, Reg, Space, Type, Value, operand};

use super::module::Module;
use super::tiling::{Bands, fits_tensor_cores};
use crate::fact::Fact;
use crate::join;

/// The contents of a factor's registers, which several products may share.
#[derive(Clone, PartialEq)]
pub(super) struct Origin {
    /// Of A there is one. B has one for each of its copies that may differ.
    pub copies: Vec<Factor>,
    pub bands: Bands,
    /// For each register, the node that last changed it.
    writers: Vec<Option<usize>>,
    pub in_lds: Option<InLds>,
}

/// Registers that hold aligned words of LDS, which did not change between their loads.
#[derive(Clone, PartialEq)]
pub(super) struct InLds {
    pub offset: Value,
    /// For each register.
    pub displacements: Vec<i32>,
    pub last_load: usize,
}

#[derive(Default)]
pub(super) struct Origins {
    pub all: Vec<Origin>,
    /// By a product's node, the positions of A and B among them.
    pub of_product: FxHashMap<usize, [usize; 2]>,
    /// The nodes that only bring factors from LDS to the guest's registers.
    pub is_bypassed: Vec<bool>,
}

/// A walk through a block.
struct Walk<'a> {
    block: &'a Block,
    facts: &'a [Fact],
    writers: FxHashMap<u16, usize>,
    /// For each node so far, how many before it may have changed LDS.
    epochs: Vec<usize>,
}

impl Origins {
    pub fn of(module: &Module, block: &Block, facts: &[Fact], live_out: &RegisterSet) -> Origins {
        let (mut origins, mut epoch) = (Origins::default(), 0);
        let mut walk = Walk { block, facts, writers: FxHashMap::default(), epochs: vec![] };
        // The nodes whose writes are read from their registers.
        let mut is_read = vec![false; block.nodes.len()];
        for (index, node) in block.nodes.iter().enumerate() {
            let read = match node.op {
                Op::Read(reg) => vec![reg],
                Op::Matrix(number)
                    if let matrix = &block.matrices[number as usize]
                        && fits_tensor_cores(matrix, module.options.setup) =>
                {
                    origins.add(index, matrix, walk.factors(matrix, module.row_bands))
                }
                op => block.registers_read(op),
            };
            walk.writers_of(read).for_each(|writer| is_read[writer] = true);
            for reg in if let Op::Write(reg) = node.op { vec![reg] } else { block.registers_changed(node.op) } {
                walk.writers.extend(if let Reg::Vector(number) = reg { Some((number, index)) } else { None });
            }
            walk.epochs.push(epoch);
            let writes_lds = matches!(node.op, Op::Store(it) | Op::Atomic(it, _) if it.space == Space::Lds);
            epoch += usize::from(writes_lds || node.op == Op::Fence || join::is_barrier(block, node));
        }
        walk.writers_of(live_out.iter()).for_each(|writer| is_read[writer] = true);
        origins.is_bypassed = origins.bypassed(block, &is_read);
        origins
    }

    /// Notes a product's factors, and gives the registers that it still reads.
    fn add(&mut self, index: usize, matrix: &Matrix, factors: [Origin; 2]) -> Vec<Reg> {
        let c = if let Source::Registers(array) = matrix.c.source { Some(array) } else { None };
        let staged = factors.iter().filter(|it| it.in_lds.is_none()).map(|it| it.copies[0].array);
        let kept = Some(matrix.d).filter(|d| d.element.bits() < 32);
        let read = staged.chain(c).chain(kept).flat_map(|array| array.registers()).map(Reg::Vector).collect();
        let position = |origin: Origin| {
            self.all.iter().position(|known| *known == origin).unwrap_or_else(|| {
                self.all.push(origin);
                self.all.len() - 1
            })
        };
        let positions = factors.map(position);
        self.of_product.insert(index, positions);
        read
    }

    fn bypassed(&self, block: &Block, is_read: &[bool]) -> Vec<bool> {
        let (mut is_bypassed, mut is_used) = (vec![false; is_read.len()], is_read.to_vec());
        for origin in &self.all {
            let Some(in_lds) = &origin.in_lds else { continue };
            is_used[in_lds.offset.index()] = true;
            for &writer in origin.writers.iter().flatten() {
                let word = block.nodes[writer].args[0];
                for index in [writer, word.index(), block[word].args[0].index()] {
                    is_bypassed[index] = true;
                }
            }
        }
        block.exit.values().for_each(|value| is_used[value.index()] = true);
        for (index, node) in block.nodes.iter().enumerate().rev() {
            is_bypassed[index] &= !is_used[index];
            node.args.iter().for_each(|arg| is_used[arg.index()] |= !is_bypassed[index]);
        }
        is_bypassed
    }
}

impl Walk<'_> {
    fn writers_of(&self, registers: impl IntoIterator<Item = Reg>) -> impl Iterator<Item = usize> {
        let writer = |reg| if let Reg::Vector(number) = reg { self.writers.get(&number).copied() } else { None };
        registers.into_iter().filter_map(writer)
    }

    fn factors(&self, matrix: &Matrix, row_bands: Bands) -> [Origin; 2] {
        let origin = |copies: Vec<Factor>, bands| {
            let writers: Vec<_> = copies[0].array.registers().map(|it| self.writers.get(&it).copied()).collect();
            Origin { copies, bands, in_lds: self.in_lds(&writers), writers }
        };
        let mut b = origin((0..matrix.copies).map(|copy| matrix.of_copy(copy).b).collect(), Bands::Consecutive);
        if b.in_lds.as_ref().is_some_and(|it| self.facts[it.offset.index()].repeats_every(16, self.block)) {
            b.copies.truncate(1);
        }
        [origin(vec![matrix.of_copy(0).a], row_bands), b]
    }

    fn in_lds(&self, writers: &[Option<usize>]) -> Option<InLds> {
        let loaded_word = |writer: &Option<usize>| {
            let word = &self.block[*self.block.nodes[(*writer)?].args.first()?];
            let Op::Word(position) = word.op else { return None };
            let (load, index) = (&self.block[word.args[0]], word.args[0].index());
            let Op::Load(access) = load.op else { return None };
            let fact = |position: usize| self.facts[load.args[position].index()].bits;
            let displacement = access.displacement.wrapping_add(4 * i32::from(position));
            let address = fact(operand::OFFSET).plus(KnownBits::exactly((displacement as u32).into()), Type::B32);
            let is_plain = access.space == Space::Lds
                && access.bytes >= 4
                && address.remainder(4) == Some(0)
                && fact(operand::MASK).constant() == Some(1)
                && fact(operand::ROOM).least >= access.bytes.into()
                && fact(operand::STEP).constant() == Some(4);
            is_plain.then_some((index, load.args[operand::OFFSET], displacement))
        };
        let words: Vec<(usize, Value, i32)> = writers.iter().map(loaded_word).collect::<Option<_>>()?;
        let &(last_load, offset, _) = words.iter().max()?;
        let is_together = words.iter().all(|it| it.1 == offset && self.epochs[it.0] == self.epochs[last_load]);
        is_together.then(|| InLds { offset, displacements: words.iter().map(|it| it.2).collect(), last_load })
    }
}
