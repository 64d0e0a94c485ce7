//! Turns guest addresses into checked host addresses.
//!
//! Accesses with a known pattern need one address a slice, and those that differ only in their displacements share
//! it. The rest are checked as vectors. Either way, what fails a check goes to the slow path, which alone knows
//! about faults, LDS overruns and accesses that span mappings.

use iced_x86::Code::*;
use iced_x86::Register::{self, EAX, ECX, RAX, RCX};
use wavetank_ir::{Access, Op, Shape, Space, Value, operand};

use super::Lowering;
use super::scattered::Scattered;
use crate::analysis::patterns::Distances;
use crate::host::{Assembler, Condition, Home, Label, MOST_LANES, Mem, Operands, Var, Views, Width, Words, emit};
use crate::runtime::layout::{self, FIRST_LANE, SCRATCH_BASE, SCRATCH_BYTES, header};
use crate::runtime::{Task, WindowSpec};

/// The pointer of a group that failed its check. It stays negative when a slice's offset is added.
const FAILED: i32 = i32::MIN;

/// What the accesses of a group have in common. One that cannot share also holds its own node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupKey {
    space: Space,
    write: bool,
    address: [Value; 3],
    alone: Option<Value>,
}

/// Accesses that share a check.
#[derive(Clone, Copy)]
pub struct Group {
    /// The bytes that they touch, measured from a lane's address before any displacement.
    first: i32,
    end: i32,
    pointer: Option<Var>,
}

/// A slice's addresses: `origin + (high << 32) + low`.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub origin: Option<Var>,
    pub low: Var,
    pub high: Option<Var>,
}

/// A whole wave's consecutive elements in global memory.
#[derive(Clone, Copy)]
struct Row {
    /// Holds the first lane's address, from before the loop.
    base: Mem,
    step: u32,
}

/// The way to a slice's host addresses.
#[derive(Clone, Copy)]
pub enum Route {
    /// Each lane is a known distance above a pointer, which is negative if a check failed.
    Patterned {
        pointer: Var,
        offsets: Words,
    },
    Scattered(Scattered),
}

/// An access in scratch must not run on into the next lane's word.
fn scratch_alignment(access: Access) -> u32 {
    if access.space == Space::Scratch { access.bytes.min(4).into() } else { 1 }
}

impl Lowering<'_> {
    fn group_key(&self, value: Value, access: Access) -> GroupKey {
        let node = self.node(value);
        let shares = access.space != Space::Scratch
            && self.block.constant(node.args[operand::ROOM]).is_some_and(|room| room >= 64);
        let address = [operand::MASK, operand::BASE, operand::OFFSET].map(|position| node.args[position]);
        let write = matches!(node.op, Op::Store(_));
        GroupKey { space: access.space, write, address, alone: (!shares).then_some(value) }
    }

    /// Forms the groups of a loop.
    pub(super) fn group_accesses(&mut self, nodes: &[Value]) {
        for &value in nodes {
            if let Some(access) = self.node(value).op.access().filter(|_| self.patterns.contains_key(&value)) {
                let (first, end) = (access.displacement, access.displacement + i32::from(access.bytes));
                let key = self.group_key(value, access);
                let group = self.cached.groups.entry(key).or_insert(Group { first, end, pointer: None });
                (group.first, group.end) = (group.first.min(first), group.end.max(end));
            }
        }
    }

    fn addresses(&mut self, value: Value) -> Addresses {
        let args = &self.node(value).args;
        let (base, offset) = (args[operand::BASE], self.words(args[operand::OFFSET]));
        if self.node(base).shape == Shape::Wave {
            let origin = (self.block.constant(base) != Some(0)).then(|| self.general(base));
            return Addresses { origin, low: offset, high: None };
        }
        let (base, zero) = (self.halves(base), self.splat(0));
        let [low, high] = self.add_pairs(base, [offset, zero]);
        Addresses { origin: None, low, high: Some(high) }
    }

    pub(super) fn window(&mut self, value: Value, span: u64, alignment: u32) -> Option<WindowSpec> {
        let op = self.node(value).op;
        let global = op.access().is_some_and(|access| access.space == Space::Global);
        global.then(|| WindowSpec {
            number: self.translator.new_window(),
            span,
            write: !matches!(op, Op::Load(_)),
            alignment: alignment.into(),
        })
    }

    /// `mask` holds the lanes that take part, unless all do.
    pub(super) fn route(&mut self, value: Value, access: Access, mask: Option<Var>) -> Route {
        let Some(&distances) = self.patterns.get(&value) else {
            let atomic = matches!(self.node(value).op, Op::Atomic(..)) && access.space == Space::Global;
            let alignment = if atomic { access.bytes.into() } else { scratch_alignment(access) };
            let window = self.window(value, access.bytes.into(), alignment);
            let addresses = self.addresses(value);
            return Route::Scattered(Scattered { addresses, access, alignment, lanes: self.lanes, window });
        };
        let key = self.group_key(value, access);
        let group = self.cached.groups[&key];
        let pointer = group.pointer.unwrap_or_else(|| self.group_pointer(value, access, group, mask));
        self.cached.groups.insert(key, Group { pointer: Some(pointer), ..group });
        let lowest = distances.into_iter().min().unwrap_or(0) + group.first;
        let offset = |lane: usize| match access.space {
            Space::Scratch => 4 * (lane % self.set.lanes()) as u32,
            _ => (distances[lane] + access.displacement - lowest) as u32,
        };
        Route::Patterned { pointer, offsets: std::array::from_fn(offset) }
    }

    /// A vector that is 0 if `words` are `distances` above their first.
    fn deviation(&mut self, words: Var, distances: Distances) -> Var {
        if let Some(&known) = self.cached.deviations.get(&(words, distances)) {
            return known;
        }
        let first = self.unary(VEX_Vpbroadcastd_ymm_xmmm32, words.seen_as(Width::Half));
        let steps = self.constant(distances.map(|distance| distance as u32));
        let expected = self.add(first, steps);
        let deviation = self.xor(expected, words);
        self.cached.deviations.insert((words, distances), deviation);
        deviation
    }

    /// 0 for a scalar, and `step` for `lane * step`, which cannot wrap. Such offsets need no test of their pattern.
    fn known_step(&self, offset: Value) -> Option<u32> {
        let node = self.node(offset);
        let factor = || self.block.constant(node.args[1]).filter(|_| self.node(node.args[0]).op == Op::LaneId);
        let step = match node.op {
            _ if node.shape == Shape::Wave => 0,
            Op::LaneId => 1,
            Op::Shl => 1 << (factor()? & 31),
            Op::Mul => factor()?,
            _ => return None,
        };
        (step <= 1 << 20).then_some(step as u32)
    }

    /// The access as a row, if it is one.
    fn row(&self, value: Value, access: Access) -> Option<Row> {
        let [base, offset] = [operand::BASE, operand::OFFSET].map(|position| self.node(value).args[position]);
        let step = self.known_step(offset).filter(|step| matches!(step, 1 | 2 | 4 | 8))?;
        let [home, _] = self.homes[base.index()]?;
        (access.space == Space::Global && self.node(base).shape == Shape::Wave).then_some(Row { base: home, step })
    }

    fn first_lane_times(&mut self, step: u32) -> Var {
        let product = self.program.var(Width::Word, Home::None);
        self.program.sequence(Operands::of(&[], &[product]), move |assembler, at| {
            emit!(assembler, Imul_r32_rm32_imm32, at.register(product), FIRST_LANE.word(), step);
        });
        product
    }

    /// The host address of the lowest byte that a group touches, or a negative number.
    fn group_pointer(&mut self, value: Value, access: Access, group: Group, mask: Option<Var>) -> Var {
        let distances = self.patterns[&value];
        if let Some(row) = self.row(value, access).filter(|_| mask.is_none()) {
            return self.pointer_checked_once(value, group, row);
        }
        let [base, offset] = [operand::BASE, operand::OFFSET].map(|position| self.node(value).args[position]);
        let known_step = self.known_step(offset).filter(|_| self.node(base).shape == Shape::Wave);
        let Addresses { origin, low, high } = self.addresses(value);
        let mut deviation = known_step.is_none().then(|| self.deviation(low, distances));
        let first_low = match known_step {
            Some(0) => self.general(offset),
            Some(step) => self.first_lane_times(step),
            None => self.first_element(Width::Word, low),
        };
        let first_high = high.map(|high| {
            let uneven = self.deviation(high, [0; MOST_LANES]);
            deviation = deviation.map(|low| self.or(low, uneven));
            self.first_element(Width::Word, high)
        });
        let (least, most) =
            distances.into_iter().fold((0, 0), |(least, most), distance| (distance.min(least), distance.max(most)));
        let span = most - least + group.end - group.first;
        let window = self
            .window(value, span as u64, 1)
            .map(|window| (window, self.slow_call(Task::MoveWindow(window), value, &[])));

        let (pointer, lanes) = (self.program.var(Width::Quad, Home::None), self.lanes);
        let inputs: Vec<Var> = [Some(first_low), first_high, origin, deviation, mask].into_iter().flatten().collect();
        self.program.sequence(Operands::of(&inputs, &[pointer]), move |assembler, at| {
            let (pointer, done) = (at.register(pointer), assembler.label());
            let first = Mem::at(at.register(first_low.seen_as(Width::Quad)), 0);
            let fail = assembler.cold(|assembler| {
                emit!(assembler, Mov_rm64_imm32, pointer, FAILED);
                assembler.jump(done);
            });
            if let Some(deviation) = deviation {
                assembler.test_zero(at.register(deviation));
                assembler.jump_if(Condition::NotEqual, fail);
            }
            let Some((window, move_window)) = window else {
                emit!(assembler, Lea_r32_m, pointer.word(), first.plus((least + group.first).into()));
                segment_pointer(assembler, pointer, access, span, lanes, fail);
                return assembler.bind(done);
            };
            if most > least && known_step.is_none() {
                // The vector comparison was modulo 2^32, so the low words must not wrap.
                emit!(assembler, Lea_r32_m, EAX, first.plus(least.into()));
                emit!(assembler, Add_rm32_imm32, EAX, (most - least) as u32);
                assembler.jump_if(Condition::Below, fail);
            }
            if let Some(high) = first_high {
                emit!(assembler, VEX_Rorx_r64_rm64_imm8, RAX, at.register(high.seen_as(Width::Quad)), 32u8);
            }
            let above = origin.map(|origin| at.register(origin)).or(first_high.map(|_| RAX)).unwrap_or(Register::None);
            emit!(assembler, Lea_r64_m, pointer, first.indexed(above, 1).plus((least + group.first).into()));
            let check = assembler.label_here();
            let miss = assembler.cold(|assembler| {
                // Lanes that take no part often point nowhere.
                if let Some(mask) = mask {
                    assembler.test_empty(at.register(mask));
                    assembler.jump_if(Condition::Equal, fail);
                }
                emit!(assembler, Mov_r64_rm64, RAX, pointer);
                move_window.emit(assembler, at);
                assembler.jump_if(Condition::NotEqual, check);
                assembler.jump(fail);
            });
            check_window(assembler, pointer, window, miss);
            assembler.bind(done);
        });
        pointer
    }

    /// The same for a row, which one check before the loop covers.
    fn pointer_checked_once(&mut self, value: Value, group: Group, Row { base, step }: Row) -> Var {
        let span = u64::from(step) * (self.lanes as u64 - 1) + (group.end - group.first) as u64;
        let window = self.window(value, span, 1).expect("the access is global");
        let (move_window, checked) = (self.slow_call(Task::MoveWindow(window), value, &[]), self.storage.scalar(8));
        let [first, pointer] = [(); 2].map(|()| self.program.var(Width::Quad, Home::None));
        self.program.sequence(Operands::of(&[], &[first]), move |assembler, at| {
            let (first, done) = (at.register(first), assembler.label());
            emit!(assembler, Mov_r64_rm64, first, base);
            if group.first != 0 {
                emit!(assembler, Add_rm64_imm32, first, group.first);
            }
            let check = assembler.label_here();
            let miss = assembler.cold(|assembler| {
                emit!(assembler, Mov_r64_rm64, RAX, first);
                move_window.emit(assembler, at);
                assembler.jump_if(Condition::NotEqual, check);
                emit!(assembler, Mov_rm64_imm32, first, FAILED);
                assembler.jump(done);
            });
            check_window(assembler, first, window, miss);
            assembler.bind(done);
            emit!(assembler, Mov_rm64_r64, checked, first);
        });
        self.program.steps[self.loop_start..].rotate_right(1);
        self.program.sequence(Operands::of(&[], &[pointer]), move |assembler, at| {
            let pointer = at.register(pointer);
            emit!(assembler, Mov_r64_rm64, pointer, checked);
            emit!(assembler, Lea_r64_m, pointer, Mem::at(pointer, 0).indexed(FIRST_LANE, step as _));
        });
        pointer
    }
}

/// Jumps to `miss` unless `address` is in the window.
pub fn check_window(assembler: &mut Assembler<'_>, address: Register, window: WindowSpec, miss: Label) {
    let (start, limit) = layout::window(window.number);
    emit!(assembler, Mov_r64_rm64, RAX, address);
    emit!(assembler, Sub_r64_rm64, RAX, start);
    emit!(assembler, Cmp_r64_rm64, RAX, limit);
    assembler.jump_if(Condition::NotBelow, miss);
}

/// Turns an offset in LDS or scratch into a host address, or jumps to `fail` if `span` bytes from it do not fit.
pub fn segment_pointer(
    assembler: &mut Assembler<'_>,
    offset: Register,
    access: Access,
    span: i32,
    lanes: usize,
    fail: Label,
) {
    emit!(assembler, Lea_r64_m, RAX, Mem::at(offset, span as usize));
    if access.space == Space::Lds {
        emit!(assembler, Cmp_r64_rm64, RAX, header!(lds_bytes));
        assembler.jump_if(Condition::Above, fail);
        return emit!(assembler, Add_r64_rm64, offset, header!(lds));
    }
    emit!(assembler, Mov_r32_rm32, ECX, SCRATCH_BYTES);
    emit!(assembler, Cmp_r64_rm64, RAX, RCX);
    assembler.jump_if(Condition::Above, fail);
    emit!(assembler, Test_rm64_imm32, offset, scratch_alignment(access) as i32 - 1);
    assembler.jump_if(Condition::NotEqual, fail);
    emit!(assembler, Mov_r64_rm64, RAX, offset);
    emit!(assembler, And_rm64_imm32, offset, 3i32);
    emit!(assembler, Sub_r64_rm64, RAX, offset);
    emit!(assembler, Shl_rm64_imm8, RAX, lanes.ilog2() as u8);
    emit!(assembler, Add_r64_rm64, RAX, SCRATCH_BASE);
    emit!(assembler, Add_r64_rm64, RAX, offset);
    emit!(assembler, Lea_r64_m, offset, Mem::at(RAX, 0).indexed(FIRST_LANE, 4));
}
