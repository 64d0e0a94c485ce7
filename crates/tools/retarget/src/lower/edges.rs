//! Control flow, and the guest registers that cross it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetank_flow::FlowGraph as Flow;
use wavetank_ir::{Block, Exit, Op, Reg, Stop};

use super::{Lowering, Outcome};
use crate::Refusal;
use crate::llvm::{Global, I32, I64, Label, Term, Ty};

/// Registers that hold one wide value, by [`Reg::index`]. One phi carries them, so that LLVM keeps them side by side.
type Tuple = Range<usize>;

/// How control reaches a block.
struct Arrival {
    label: Label,
    /// Its live registers in tuples, if it has phis.
    tuples: Option<Vec<Vec<Reg>>>,
    /// For each edge so far: where it comes from, and the value of each tuple.
    edges: Vec<(Label, Vec<Term>)>,
    /// The registers on its only edge, if it has no phis.
    inherited: FxHashMap<Reg, Term>,
}

fn tuple_type(tuple: &[Reg]) -> Ty {
    if tuple.len() == 2 { I64 } else { I32.times(tuple.len()) }
}

impl Lowering<'_> {
    pub(super) fn all_blocks(&mut self) -> Result<(), Refusal> {
        let (flow, predecessors) = (self.flow, self.flow.predecessors());
        let mut arrivals: Vec<Arrival> = (0..)
            .zip(live_tuples(flow))
            .map(|(block, tuples)| Arrival {
                label: self.body.new_block(),
                tuples: (predecessors[block].len() + usize::from(block == 0) > 1).then_some(tuples),
                edges: vec![],
                inherited: FxHashMap::default(),
            })
            .collect();
        self.leave_for(&mut arrivals[0]);
        self.body.jump(arrivals[0].label);
        let mut phis = vec![];
        for (number, block) in flow.blocks.iter().enumerate() {
            (self.block, self.code) = (number, &block.code);
            (self.terms, self.ballots) = (vec![None; block.code.nodes.len()], vec![None; block.code.nodes.len()]);
            self.scalar_masks = self.find_scalar_masks();
            phis.push(self.arrive(&mut arrivals[number]));
            match block.code.instructions.is_empty() {
                // A block with no instructions only merges edges. The barrier stops LLVM from splitting it again.
                true => self.body.run("amdgcn.wave.barrier", &[]),
                false => self.count_block(),
            }
            self.all_nodes()?;
            self.exit(&mut arrivals).map_err(|reason| self.refusal(block.code.last_pc(), reason))?;
        }
        for (arrival, phis) in arrivals.iter().zip(phis) {
            for (position, phi) in phis.into_iter().enumerate() {
                let incoming: Vec<_> = arrival.edges.iter().map(|(from, terms)| (terms[position], *from)).collect();
                self.body.define_phi(arrival.label, phi, &incoming);
            }
        }
        Ok(())
    }

    fn arrive(&mut self, arrival: &mut Arrival) -> Vec<Term> {
        self.body.enter(arrival.label);
        self.registers = std::mem::take(&mut arrival.inherited);
        let phi = |tuple: &Vec<Reg>| {
            let phi = self.body.reserve(tuple_type(tuple));
            self.registers.extend(tuple.iter().copied().zip(self.body.split(phi)));
            phi
        };
        arrival.tuples.iter().flatten().map(phi).collect()
    }

    fn leave_for(&mut self, arrival: &mut Arrival) {
        let Some(tuples) = &arrival.tuples else { return arrival.inherited.clone_from(&self.registers) };
        let join = |tuple: &Vec<Reg>| {
            let words: Vec<Term> = tuple.iter().map(|&reg| self.register(reg)).collect();
            self.body.join(&words, tuple_type(tuple))
        };
        let terms = tuples.iter().map(join).collect();
        arrival.edges.push((self.body.current(), terms));
    }

    fn exit(&mut self, arrivals: &mut [Arrival]) -> Outcome<()> {
        let successors = &self.flow.blocks[self.block].successors;
        let labels: Vec<Label> = successors.iter().map(|&next| arrivals[next].label).collect();
        if let Exit::Yield { event, operand, .. } = self.code.exit {
            self.event(event, operand)?;
        }
        for &next in successors {
            self.leave_for(&mut arrivals[next]);
        }
        match self.code.exit {
            Exit::Jump(_) | Exit::Yield { .. } => self.body.jump(labels[0]),
            Exit::Branch { condition, .. } => {
                let condition = self.term(condition)?;
                self.body.branch(condition, labels[0], labels[1]);
            }
            Exit::Indirect { pc, .. } => {
                let (address, start, stray) = (self.term(pc)?, self.image_address(), self.body.new_block());
                let distance = self.body.binary("sub", address, start);
                let distance = self.body.bits_as(distance, I32);
                let case = |(&next, label): (&usize, &Label)| {
                    format!("i32 {}, label {label} ", self.flow.blocks[next].code.location.pc)
                };
                let cases: String = successors.iter().zip(&labels).map(case).collect();
                self.body.line(format_args!("switch {distance}, label {stray} [{cases}]"));
                self.body.enter(stray);
                self.body.trap();
            }
            Exit::End => self.body.line(format_args!("ret void")),
            Exit::Stop(Stop::Illegal(_)) if self.may_be_padding() => self.body.trap(),
            Exit::Stop(ref stop) => return Err(stop.to_string()),
            Exit::Service { .. } => unreachable!("a kernel with a service is refused before it is lowered"),
        }
        Ok(())
    }

    /// Compilers leave no code after a trap, or on a path that cannot be taken, so the search may run on into padding.
    fn may_be_padding(&self) -> bool {
        let (source, pc) = (self.setting.source, self.code.last_pc());
        let is_filler = source.code(pc).is_none_or(|code| code.starts_with(&[0; 4]));
        self.block != 0 && (is_filler || source.instruction(self.setting.kernel, pc).is_some())
    }

    fn count_block(&mut self) {
        let Some((table, blocks)) = self.setting.counters else { return };
        let offset =
            24 * blocks.partition_point(|&block| block < (self.code.location.pc, self.code.instructions.len()));
        let counter = format!("ptr addrspace(1) getelementptr (i8, ptr addrspace(1) {}, i64 {offset})", Global(table));
        let is_first = self.is_first_lane();
        self.only_if(is_first, |this| {
            let update = format_args!("atomicrmw add {counter}, i64 1 syncscope(\"agent\") monotonic, align 8");
            this.body.define(I64, format_args!("{update}, !amdgpu.no.remote.memory !0"));
            None
        });
    }
}

/// For each block, its live registers in tuples.
fn live_tuples(flow: &Flow) -> Vec<Vec<Vec<Reg>>> {
    let made: Vec<(Vec<Tuple>, Vec<usize>)> = flow.blocks.iter().map(|block| made_tuples(&block.code)).collect();
    let mut entering: Vec<Vec<Tuple>> = vec![vec![]; flow.blocks.len()];
    // The second round takes in what the edges that lead back brought.
    for (number, block) in flow.blocks.iter().enumerate().cycle().take(2 * flow.blocks.len()) {
        let (new, written) = &made[number];
        let kept = entering[number].iter().filter(|tuple| !written.iter().any(|index| tuple.contains(index)));
        let leaving: Vec<Tuple> = new.iter().chain(kept).cloned().collect();
        for (&next, tuple) in block.successors.iter().flat_map(|next| leaving.iter().map(move |tuple| (next, tuple))) {
            if !entering[next].contains(tuple) {
                entering[next].push(tuple.clone());
            }
        }
    }
    let group = |(block, tuples): (&wavetank_flow::BasicBlock, Vec<Tuple>)| {
        let live: Vec<Reg> = block.live_in.iter().collect();
        let (mut groups, mut rest) = (vec![], &live[..]);
        while let Some(first) = rest.first() {
            let is_live = |tuple: &&Tuple| rest.get(tuple.len() - 1).is_some_and(|last| last.index() == tuple.end - 1);
            let length =
                tuples.iter().filter(|tuple| tuple.start == first.index()).filter(is_live).map(Range::len).max();
            groups.extend(rest.split_off(..length.unwrap_or(1)).map(<[Reg]>::to_vec));
        }
        groups
    };
    flow.blocks.iter().zip(entering).map(group).collect()
}

/// The tuples that a block fills, and all the registers that it writes.
fn made_tuples(code: &Block) -> (Vec<Tuple>, Vec<usize>) {
    let (mut tuples, mut written) = (vec![], vec![]);
    for node in &code.nodes {
        match node.op {
            Op::Matrix(number) => {
                let registers = code.matrices[number as usize].writes();
                tuples.push(Reg::Vector(registers.start).index()..Reg::Vector(registers.end).index());
            }
            Op::Write(reg) => {
                written.push(reg.index());
                let mut source = &code[node.args[0]];
                while source.op == Op::Select {
                    source = &code[source.args[1]];
                }
                let length = match source.op {
                    Op::High => 2,
                    Op::Word(index) if matches!(reg, Reg::Vector(_)) => usize::from(index) + 1,
                    _ => 1,
                };
                if length > 1 && reg.index() + 1 >= length {
                    tuples.push(reg.index() + 1 - length..reg.index() + 1);
                }
            }
            _ => {}
        }
    }
    (tuples, written)
}
