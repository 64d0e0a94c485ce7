//! Cuts a block into phases.
//!
//! Even phases run once, on scalars. Odd phases are loops that take one slice of lanes through all their nodes
//! before the next slice starts, so that values stay in host registers. That reorders lanes, so a new phase begins
//! wherever one lane could notice: at cross-lane operations, and between a store and any access that it may alias.
//!
//! ```text
//! x = load lds[a];  y = x + 1;  store lds[b], y;  s = ballot(y < 0);  branch s
//!
//! 1 (loop): x, y        3 (loop): store, ballot        4: branch
//! ```
//!
//! What is the same in every slice gets loops of its own, which stop after the first slice.

use arrayvec::ArrayVec;
use wavetank_ir::{Block, File, Node, Op, Reg, Shape, Space, Value, operand};

use super::guess::repeats::shared_nodes;
use super::order::{guest_order, order};

/// Where and when each node runs.
pub struct Schedule {
    /// The nodes of each phase, in order. The last phase is scalar, and the exit follows it.
    pub phases: Vec<Vec<Value>>,
    pub nodes: Vec<Placement>,
    /// Whether every other loop is for the shared nodes.
    has_shared_loops: bool,
}

/// Where one node runs, and what becomes of its value.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub phase: u32,
    /// The last phase that uses the value.
    pub last_use: u32,
    /// Whether later phases need the value stored for them. For a `Read`: whether it needs a copy, because the
    /// register is overwritten before its last use.
    pub stored: bool,
    /// A register that takes the value in its own phase and keeps it, so that it needs no other store.
    pub kept_in: Option<Reg>,
    /// For a `Write`: the `Read` of the value that it overwrites.
    pub displaces: Option<Value>,
    /// Whether it is the same in every slice.
    pub is_shared: bool,
    /// Whether a loop reads other slices of it.
    shuffled: bool,
    /// How many operands it is.
    pub uses: u32,
}

/// Whether a phase is a loop over slices.
pub fn is_loop(phase: u32) -> bool {
    phase % 2 == 1
}

fn runs_in_loop(node: &Node) -> bool {
    node.shape == Shape::Lane || matches!(node.op, Op::Ballot)
}

/// Nodes that take no code, and are at hand in every phase.
pub fn is_free(op: Op) -> bool {
    matches!(op, Op::Const(_) | Op::LaneId | Op::Table(_) | Op::Words)
}

/// How many phases later its result can be used. That of a ballot or a scatter is whole only when its loop has ended.
fn latency(op: Op) -> u32 {
    matches!(op, Op::Ballot | Op::Scatter).into()
}

/// The computed values that a node uses, each with how many phases earlier it must be: 1 for a shuffle's source.
#[inline(always)]
pub fn operands(block: &Block, node: &Node) -> ArrayVec<(Value, u32), 9> {
    let mut all = ArrayVec::new();
    for (position, &arg) in node.args.iter().enumerate() {
        let source = &block[arg];
        if matches!(source.op, Op::Words) {
            all.extend(source.args.iter().filter(|&&part| !is_free(block[part].op)).map(|&part| (part, 0)));
        } else if !is_free(source.op) {
            all.push((arg, u32::from(position == 0 && matches!(node.op, Op::Shuffle))));
        }
    }
    all
}

/// The nodes that take code.
pub fn values(block: &Block) -> impl DoubleEndedIterator<Item = (Value, &Node)> {
    block.values().filter(|(_, node)| !is_free(node.op))
}

/// Whether a node may move to another phase, within what its operands and users allow.
fn is_movable(op: Op) -> bool {
    !op.has_effect() && !matches!(op, Op::Read(_) | Op::ReadIndexed(_) | Op::Word(_))
}

/// The first phases in which the next load, and the next store, of some memory may run.
#[derive(Clone, Copy, Default)]
struct Earliest {
    load: u32,
    store: u32,
}

impl Earliest {
    fn to(self, op: Op) -> u32 {
        if matches!(op, Op::Load(_)) { self.load } else { self.store }
    }

    /// Keeps whatever may alias an access out of the phases before `next`.
    fn close(&mut self, op: Op, next: u32) {
        self.store = self.store.max(next);
        if !matches!(op, Op::Load(_)) {
            self.load = self.load.max(next);
        }
    }
}

/// Which of the two ways into scratch an access may take: its own address space, or a swizzled buffer.
fn way_into_scratch(block: &Block, node: &Node) -> Option<usize> {
    match node.op.access()?.space {
        Space::Scratch => Some(0),
        Space::Global => (block.constant(node.args[operand::STEP]) != Some(4)).then_some(1),
        Space::Lds => None,
    }
}

/// One more than the highest index among the scalar registers and those that a block names.
fn register_count(block: &Block) -> usize {
    if !block.matrices.is_empty() || !block.probes.is_empty() {
        return Reg::COUNT;
    }
    let count = |node: &Node| if let Op::Read(reg) | Op::Write(reg) = node.op { reg.index() + 1 } else { 0 };
    block.nodes.iter().map(count).fold(Reg::SCALARS, usize::max)
}

impl Schedule {
    /// Schedules `block` for a host with so many vector registers. A fused block has one slice, and all its guards
    /// come first, with only scalars.
    pub fn of(block: &Block, registers: usize, is_fused: bool, repeated: &[Reg]) -> Schedule {
        let (mut schedule, last) = Schedule::unordered(block, is_fused, repeated);
        // The other half is for operands.
        schedule.phases = order(block, &schedule.nodes, last, registers as u32 / 2, is_fused);
        schedule
    }

    /// A schedule that is quicker to make: each phase keeps the guest's order.
    pub fn of_draft(block: &Block) -> Schedule {
        let (mut schedule, last) = Schedule::unordered(block, false, &[]);
        schedule.phases = guest_order(block, &schedule.nodes, last);
        schedule
    }

    /// Gives each node its phase. Also gives the last phase.
    fn unordered(block: &Block, is_fused: bool, repeated: &[Reg]) -> (Schedule, u32) {
        let nodes = shared_nodes(block, repeated)
            .into_iter()
            .map(|is_shared| Placement { is_shared, ..Placement::default() })
            .collect();
        let mut schedule = Schedule { phases: vec![], nodes, has_shared_loops: !repeated.is_empty() };
        let guest_registers = register_count(block);
        let last = schedule.place_early(block, is_fused, guest_registers);
        schedule.sink_to_users(block, last);
        schedule.lift_to_operands(block);
        schedule.find_stored_values(block, guest_registers);
        (schedule, last)
    }

    /// Whether a phase is a loop that stops after the first slice.
    pub fn is_shared(&self, phase: u32) -> bool {
        self.has_shared_loops && phase % 4 == 1
    }

    /// Whether a node may run in a phase.
    fn suits(&self, phase: u32, (value, node): (Value, &Node)) -> bool {
        is_loop(phase) == runs_in_loop(node) && self.is_shared(phase) == self.nodes[value.index()].is_shared
    }

    fn phase(&self, value: Value) -> u32 {
        self.nodes[value.index()].phase
    }

    /// The first phase that has all of a node's operands.
    fn ready(&self, block: &Block, node: &Node) -> u32 {
        let each =
            operands(block, node).into_iter().map(|(arg, wait)| self.phase(arg) + wait.max(latency(block[arg].op)));
        each.max().unwrap_or(0)
    }

    /// Puts each node as early as it can go, and gives the last phase.
    fn place_early(&mut self, block: &Block, is_fused: bool, registers: usize) -> u32 {
        let (mut open, mut ways) = ([Earliest::default(); 3], [Earliest::default(); 2]);
        // For each register, the first phase in which it may be written.
        let mut writable = vec![0; registers];
        // No access or read goes before `floor`, and none so far has reached `ceiling`. A write may pass the products
        // that leave its register alone, so that a loaded value goes straight there, but stays above `write_floor`.
        let (mut floor, mut write_floor, mut ceiling, mut last) = (0, 0, 0, 0);
        for (value, node) in values(block) {
            let alone =
                matches!(node.op, Op::Matrix(_) | Op::Probe(_) | Op::ReadIndexed(_) | Op::WriteIndexed(_) | Op::Clock)
                    || node.op.is_guard() && !is_fused;
            let earliest = match node.op {
                _ if alone => ceiling,
                Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                    let by_other_way = way_into_scratch(block, node).map_or(0, |way| ways[1 - way].to(node.op));
                    floor.max(open[access.space as usize].to(node.op)).max(by_other_way)
                }
                Op::Fence => floor.max(open[Space::Global as usize].store),
                Op::Read(_) => floor,
                Op::Write(reg) => write_floor.max(writable[reg.index()]),
                _ => 0,
            };
            let earliest = earliest.max(self.ready(block, node));
            let phase =
                (earliest..).find(|&phase| self.suits(phase, (value, node))).expect("the kinds of phase take turns");
            self.nodes[value.index()].phase = phase;
            last = last.max(phase);
            if !is_movable(node.op) {
                ceiling = ceiling.max(phase + 1);
            }
            if alone {
                floor = phase + 1;
            }
            match node.op {
                Op::Read(reg) => writable[reg.index()] = phase.max(writable[reg.index()]),
                Op::Write(reg) => writable[reg.index()] = phase + 1,
                Op::Matrix(number) => {
                    let matrix = &block.matrices[number as usize];
                    for number in matrix.reads().chain(matrix.writes()) {
                        writable[Reg::Vector(number).index()] = phase + 1;
                    }
                }
                _ if alone => write_floor = phase + 1,
                _ => {}
            }
            let fenced = matches!(node.op, Op::Fence).then_some(Space::Global);
            if let Some(space) = node.op.access().map(|access| access.space).or(fenced) {
                // Lanes never share scratch, so program order within a phase is enough for it, as it is for one slice.
                open[space as usize].close(node.op, phase + u32::from(space != Space::Scratch && !is_fused));
            }
            if let Some(way) = way_into_scratch(block, node) {
                ways[way].close(node.op, phase + 1);
            }
        }
        last.next_multiple_of(2)
    }

    /// Moves pure nodes down to their first users, which keeps long chains of arithmetic in one loop.
    fn sink_to_users(&mut self, block: &Block, last: u32) {
        let mut latest = vec![last; block.nodes.len()];
        for value in block.exit.values() {
            self.nodes[value.index()].uses += 1;
            self.nodes[value.index()].last_use = last;
        }
        for (value, node) in values(block).rev() {
            if is_movable(node.op) {
                let mut phases = (0..=latest[value.index()] - latency(node.op)).rev();
                self.nodes[value.index()].phase =
                    phases.find(|&phase| self.suits(phase, (value, node))).expect("its early phase is one");
            }
            for (arg, wait) in operands(block, node) {
                latest[arg.index()] = latest[arg.index()].min(self.phase(value) - wait);
                self.nodes[arg.index()].uses += 1;
            }
        }
    }

    /// Moves a node back up where it is the only user of an earlier loop's values: one store then serves for all.
    fn lift_to_operands(&mut self, block: &Block) {
        for (value, node) in values(block).filter(|(_, node)| is_movable(node.op) && node.shape == Shape::Lane) {
            let earliest = self.ready(block, node);
            let is_computed = |arg: &Value| runs_in_loop(&block[*arg]) && !matches!(block[*arg].op, Op::Read(_));
            let mut computed = operands(block, node).into_iter().map(|(arg, _)| arg).filter(is_computed).peekable();
            let only_here = |arg: Value| self.phase(arg) == earliest && self.nodes[arg.index()].uses == 1;
            if computed.peek().is_some() && computed.all(only_here) && self.suits(earliest, (value, node)) {
                self.nodes[value.index()].phase = earliest;
            }
        }
    }

    fn find_stored_values(&mut self, block: &Block, registers: usize) {
        // For each register, the first phase in which its present value is gone.
        let mut gone = vec![u32::MAX; registers];
        let mut next_write: Vec<Option<Value>> = vec![None; registers];
        for (value, node) in values(block).rev() {
            let placement = &mut self.nodes[value.index()];
            let phase = placement.phase;
            placement.stored = match node.op {
                Op::Read(reg) => placement.shuffled || placement.last_use >= gone[reg.index()],
                _ => placement.last_use > phase,
            };
            placement.kept_in = placement.kept_in.filter(|_| !placement.shuffled);
            match node.op {
                Op::Read(reg) => {
                    if let Some(write) = next_write[reg.index()].take() {
                        self.nodes[write.index()].displaces = Some(value);
                    }
                }
                Op::Write(reg) => {
                    next_write[reg.index()] = Some(value);
                    let source = node.args[0];
                    let same_phase = self.phase(source) == phase && block[source].shape == node.shape;
                    if gone[reg.index()] == u32::MAX && same_phase && !matches!(block[source].op, Op::Read(_)) {
                        self.nodes[source.index()].kept_in = Some(reg);
                    }
                    // Within the write's own phase, the register allocator saves the old value.
                    gone[reg.index()] = phase + 1;
                }
                Op::WriteIndexed(File::Scalar) => gone[..Reg::SCALARS].fill(phase),
                Op::WriteIndexed(File::Vector) => gone[Reg::SCALARS..].fill(phase),
                op => {
                    for reg in block.registers_changed(op) {
                        gone[reg.index()] = phase;
                    }
                }
            }
            for (arg, wait) in operands(block, node) {
                let used = &mut self.nodes[arg.index()];
                used.last_use = used.last_use.max(phase);
                used.shuffled |= wait != 0;
            }
        }
    }
}
