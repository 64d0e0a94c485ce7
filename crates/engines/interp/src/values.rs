//! Evaluates a block's nodes in order, each in all lanes before the next.

use std::sync::atomic::{Ordering, fence};

use wavetank_ir::eval::evaluate;
use wavetank_ir::{Block, File, FloatOp, Node, Op, Reg, SCALAR_REGISTERS, Shape, Type, VECTOR_WORDS, Value, operand};
use wavetank_machine::{Cause, Fault, Probe, ToolContexts, Wave, clock_nanoseconds};

use crate::{Guest, LaneAccess};

/// Where a value's bits lie in [`Values::cells`]. The words of a lane follow each other.
#[derive(Clone, Copy, Default)]
struct Place {
    start: usize,
    /// From one lane to the next: 0 for a wave-shaped value.
    stride: usize,
}

/// The values of the block that ran last.
#[derive(Default)]
pub struct Values {
    places: Vec<Place>,
    cells: Vec<u64>,
}

impl Values {
    /// A value's bits in one lane.
    pub fn get(&self, value: Value, lane: usize) -> u64 {
        self.word(value, lane, 0)
    }

    fn word(&self, value: Value, lane: usize, word: usize) -> u64 {
        let place = self.places[value.index()];
        self.cells[place.start + lane * place.stride + word]
    }

    /// The operands of a memory operation in one lane, without its data.
    fn lane_access(&self, node: &Node, lane: usize) -> LaneAccess {
        let address = std::array::from_fn(|position| self.get(node.args[position], lane));
        LaneAccess { lane: (node.shape == Shape::Lane).then_some(lane as u32), address, data: [0; 4] }
    }

    pub(crate) fn run(
        &mut self,
        block: &Block,
        wave: &mut Wave,
        guest: &mut Guest<'_>,
        tools: &mut dyn ToolContexts,
    ) -> Result<(), Fault> {
        self.clear();
        for node in &block.nodes {
            self.evaluate(block, node, wave, guest).map_err(|cause| Fault { pc: block.pc_of(node), cause })?;
            if let Op::Probe(number) = node.op
                && node.args.iter().all(|&condition| self.get(condition, 0) != 0)
                && let Some(probe) = block.probes[number as usize].probe.downcast_ref::<Probe>()
            {
                probe.run(wave, guest.memory, tools);
            }
        }
        Ok(())
    }

    /// Foretells the values that `wanted` marks, along with their operands, and changes nothing in the wave or in
    /// memory. It is a guess: the block's own stores go unseen, and what would fault or have an effect gives 0.
    pub fn foretell(&mut self, block: &Block, wanted: &[bool], wave: &mut Wave, guest: &mut Guest<'_>) {
        self.clear();
        for (node, &wanted) in block.nodes.iter().zip(wanted) {
            let harmless = !node.op.has_effect() || matches!(node.op, Op::Load(_));
            let done = self.places.len();
            if !(wanted && harmless && self.evaluate(block, node, wave, guest).is_ok()) {
                self.places.truncate(done);
                self.places.push(Place::default());
            }
        }
    }

    /// The first cells stay 0, for absent operands and values.
    fn clear(&mut self) {
        self.places.clear();
        self.cells.clear();
        self.cells.resize(16, 0);
    }

    fn evaluate(&mut self, block: &Block, node: &Node, wave: &mut Wave, guest: &mut Guest<'_>) -> Result<(), Cause> {
        let all_lanes = wave.lanes();
        let lanes = if node.shape == Shape::Lane { all_lanes } else { 1 };
        let words = if let Type::Words(words) = node.ty { usize::from(words) } else { 1 };
        self.places.push(Place { start: self.cells.len(), stride: if lanes == 1 { 0 } else { words } });
        let arg = |values: &Values, position: usize, lane| values.get(node.args[position], lane);
        let register_count = |file| if file == File::Scalar { SCALAR_REGISTERS } else { VECTOR_WORDS / all_lanes };
        let indexed = |values: &Values, file| {
            let number = u16::try_from(arg(values, 0, 0)).ok().filter(|&n| usize::from(n) < register_count(file));
            number.map(if file == File::Scalar { Reg::Scalar } else { Reg::Vector })
        };
        match node.op {
            Op::Const(bits) => self.cells.push(bits),
            Op::LaneId => self.fill(lanes, |_, lane| lane as u64),
            Op::Ballot => self.fill(1, |values, _| (0..all_lanes).map(|lane| arg(values, 0, lane) << lane).sum()),
            Op::Mask => self.fill(lanes, |values, lane| arg(values, 0, 0) >> lane & 1),
            Op::ReadLane | Op::Shuffle => {
                self.fill(lanes, |values, lane| arg(values, 0, arg(values, 1, lane) as usize % all_lanes));
            }
            Op::Scatter => self.fill(lanes, |values, lane| {
                let sends = |&from: &usize| arg(values, 2, from) != 0 && arg(values, 1, from) as usize % lanes == lane;
                (0..lanes).rfind(sends).map_or(0, |from| arg(values, 0, from))
            }),
            Op::Read(reg) => self.read(wave, reg),
            Op::ReadIndexed(file) => {
                let first = if file == File::Scalar { Reg::Scalar(0) } else { Reg::Vector(0) };
                self.read(wave, indexed(self, file).unwrap_or(first));
            }
            Op::Write(reg) => self.write(wave, reg, node.args[0]),
            Op::WriteIndexed(file) => {
                if let Some(reg) = indexed(self, file) {
                    self.write(wave, reg, node.args[1]);
                }
            }
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
                for lane in 0..lanes {
                    let mut operands = self.lane_access(node, lane);
                    if let Some(&data) = node.args.get(operand::DATA) {
                        (0..block[data].args.len()).for_each(|n| operands.data[n] = self.word(data, lane, n) as u32);
                    }
                    self.cells.extend(guest.access(node.op, &operands)?[..words].iter().map(|&word| u64::from(word)));
                }
            }
            Op::Words => self.fill(lanes * words, |values, cell| arg(values, cell % words, cell / words)),
            Op::Word(word) => self.fill(lanes, |values, lane| values.word(node.args[0], lane, word.into())),
            Op::Fence => fence(Ordering::SeqCst),
            Op::Matrix(number) => {
                wavetank_matrix::reference(&block.matrices[number as usize], all_lanes, wave.vectors_mut());
            }
            Op::Probe(_) => {}
            Op::Clock => self.cells.push(clock_nanoseconds()),
            // Naming the commonest operations lets the compiler take the choice out of the loop over lanes.
            Op::Add => self.elementwise(block, node, lanes, Op::Add),
            Op::And => self.elementwise(block, node, lanes, Op::And),
            Op::Select => self.elementwise(block, node, lanes, Op::Select),
            Op::Float(FloatOp::Fma, mode) => self.elementwise(block, node, lanes, Op::Float(FloatOp::Fma, mode)),
            op => self.elementwise(block, node, lanes, op),
        }
        Ok(())
    }

    #[inline(always)]
    fn elementwise(&mut self, block: &Block, node: &Node, lanes: usize, op: Op) {
        let (ty, start) = (block[node.args[0]].ty, self.cells.len());
        let place = |position| node.args.get(position).map_or(Place::default(), |arg: &Value| self.places[arg.index()]);
        let [a, b, c, d] = std::array::from_fn(place);
        self.cells.resize(start + lanes, 0);
        let (earlier, results) = self.cells.split_at_mut(start);
        for (lane, result) in results.iter_mut().enumerate() {
            let arg = |place: Place| earlier[place.start + lane * place.stride];
            *result = evaluate(op, ty, [arg(a), arg(b), arg(c), arg(d)]);
        }
    }

    fn fill(&mut self, cells: usize, bits: impl Fn(&Values, usize) -> u64) {
        for cell in 0..cells {
            self.cells.push(bits(self, cell));
        }
    }

    fn read(&mut self, wave: &mut Wave, reg: Reg) {
        match reg {
            Reg::Scalar(number) => self.cells.push((*wave.scalar_mut(number.into())).into()),
            Reg::Vector(number) => self.cells.extend(wave.vector(number.into()).iter().map(|&word| u64::from(word))),
        }
    }

    fn write(&self, wave: &mut Wave, reg: Reg, value: Value) {
        let words = match reg {
            Reg::Scalar(number) => std::slice::from_mut(wave.scalar_mut(number.into())),
            Reg::Vector(number) => wave.vector_mut(number.into()),
        };
        words.iter_mut().enumerate().for_each(|(lane, word)| *word = self.get(value, lane) as u32);
    }
}
