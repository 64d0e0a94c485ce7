//! Loads, stores and atomics: the checks before them, and their way out to the slow path.

use iced_x86::Code::*;
use iced_x86::Register::{self, EAX, ECX, RAX, RCX};
use wavetank_ir::{Access, Atomic, Op, Shape, Sign, Space, Value, operand};

use super::Lowering;
use super::masks::Mask;
use super::routes::{Route, check_window, segment_pointer};
use super::transfer::{Lanes, Transfer};
use crate::analysis::patterns::Quirk;
use crate::host::{Condition, Home, Mem, Operands, Var, Views, Width, emit};
use crate::runtime::layout::header;
use crate::runtime::{Guesses, Operand, Task};

impl Lowering<'_> {
    pub(super) fn access(&mut self, value: Value) {
        let node = self.node(value);
        let access = node.op.access().expect("a memory operation");
        if node.shape == Shape::Lane { self.lane_access(value, access) } else { self.wave_access(value, access) }
    }

    /// A word of a wave-shaped access, which lies in that access's slot.
    pub(super) fn word_in_slot(&mut self, value: Value, word: u8) {
        let [slot, _] = self.home(self.node(value).args[0]);
        self.set_scalar_home(value, slot.plus(4 * i64::from(word)));
    }

    /// Only plain loads have a fast path: the rest are rare.
    fn wave_access(&mut self, value: Value, access: Access) {
        let (node, lanes) = (self.node(value), self.lanes);
        let (op, bytes) = (node.op, usize::from(access.bytes));
        let slot = self.storage.scalar(4 * access.words());
        self.set_scalar_home(value, slot);
        let fast = matches!(op, Op::Load(_));
        let window = if fast { self.window(value, bytes as u64, 1) } else { None };
        let mut call =
            self.slow_call(Task::Access { op, shape: Shape::Wave, window, guesses: None }, value, &node.args);
        let word = |word: usize| Operand::Word(self.program.var(Width::Word, Home::Memory(slot.plus(4 * word as i64))));
        call.results = (0..access.words()).map(word).collect();
        if !fast {
            return self
                .program
                .sequence(Operands { loose: call.reads(), ..Operands::default() }, move |assembler, at| {
                    call.emit(assembler, at)
                });
        }
        let conditions = [
            (operand::MASK, 1, Condition::Below),
            (operand::ROOM, bytes as u32, Condition::Below),
            (operand::STEP, 4, Condition::NotEqual),
        ];
        let mut guards = vec![];
        for (position, wanted, fails) in conditions {
            let holds =
                |known: u64| if fails == Condition::NotEqual { known == wanted.into() } else { known >= wanted.into() };
            if !self.block.constant(node.args[position]).is_some_and(holds) {
                guards.push((self.general(node.args[position]), wanted, fails));
            }
        }
        let [base, offset] = [operand::BASE, operand::OFFSET].map(|position| node.args[position]);
        let [base, offset] = [base, offset]
            .map(|part| (self.block.constant(part) != Some(0)).then(|| self.general(part).seen_as(Width::Quad)));
        let inputs = guards.iter().map(|guard| guard.0).chain(base).chain(offset).collect();
        let vector = self.program.var(Width::Vector, Home::None);
        let operands = Operands { inputs, loose: call.reads(), outputs: vec![vector], ..Operands::default() };
        self.program.sequence(operands, move |assembler, at| {
            let (start, done) = (assembler.label_here(), assembler.label());
            let slow = assembler.cold(|assembler| {
                call.emit(assembler, at);
                assembler.jump_if(Condition::NotEqual, start);
                assembler.jump(done);
            });
            for (actual, wanted, fails) in guards {
                emit!(assembler, Cmp_rm32_imm32, at.register(actual), wanted);
                assembler.jump_if(fails, slow);
            }
            let mut parts = base.into_iter().chain(offset).map(|part| at.register(part));
            let address = Mem::at(parts.next().unwrap_or(RCX), 0).indexed(parts.next().unwrap_or(Register::None), 1);
            if base.or(offset).is_none() {
                emit!(assembler, Xor_r32_rm32, ECX, ECX);
            }
            if let Some(window) = window {
                emit!(assembler, Lea_r64_m, RCX, address.plus(access.displacement.into()));
                check_window(assembler, RCX, window, slow);
            } else {
                emit!(assembler, Lea_r32_m, ECX, address.plus(access.displacement.into()));
                segment_pointer(assembler, RCX, access, bytes as i32, lanes, slow);
            }
            let (whole, mut copied) = (at.register(vector), 0);
            let pieces = [
                (32, whole, VEX_Vmovdqu_ymm_ymmm256, VEX_Vmovdqu_ymmm256_ymm),
                (16, whole.half(), VEX_Vmovups_xmm_xmmm128, VEX_Vmovups_xmmm128_xmm),
                (8, RAX, Mov_r64_rm64, Mov_rm64_r64),
                (4, EAX, Mov_r32_rm32, Mov_rm32_r32),
                (2, EAX, Movzx_r32_rm16, Mov_rm32_r32),
                (1, EAX, Movzx_r32_rm8, Mov_rm32_r32),
            ];
            for (size, register, load, store) in pieces {
                while bytes - copied >= size {
                    emit!(assembler, load, register, Mem::at(RCX, copied));
                    emit!(assembler, store, slot.plus(copied as i64), register);
                    copied += size;
                }
            }
            assembler.bind(done);
        });
    }

    /// The lanes that the fast path serves, unless that is all of them; and the lanes that it cannot serve, if any.
    fn participants(&mut self, value: Value, access: Access) -> (Option<Var>, Option<Var>) {
        let args = &self.node(value).args;
        let (bytes, [mask, room, step]) =
            (u32::from(access.bytes), [operand::MASK, operand::ROOM, operand::STEP].map(|at| args[at]));
        let mut served = (self.block.constant(mask) != Some(1)).then(|| self.mask(mask));
        if self.is_clipped(value, access) {
            let inside = self.reaches_lds(args[operand::OFFSET], access);
            served = Some(self.within(served, inside));
        }
        let mut refused = None;
        if self.block.constant(room).is_none_or(|room| room < bytes.into()) {
            let (room, needed) = (self.words(room), self.splat(bytes));
            let short = self.less(Sign::Unsigned, room, needed);
            if bytes > 4 {
                let word = self.splat(4);
                let empty = self.less(Sign::Unsigned, room, word);
                let cut = self.both(short, !empty);
                refused = Some(self.within(served, cut));
            }
            served = Some(self.within(served, !short));
        }
        if self.block.constant(step) != Some(4) && bytes > 1 {
            let (step, four) = (self.words(step), self.splat(4));
            let mut split = !self.equal(step, four);
            if bytes <= 4 {
                let (base, offset, displacement) = (
                    self.halves(args[operand::BASE])[0],
                    self.words(args[operand::OFFSET]),
                    self.splat(access.displacement as u32),
                );
                let (address, zero) = (self.add(base, offset), self.splat(0));
                let address = self.add(address, displacement);
                let excess = self.and_with(address, bytes - 1);
                let aligned = self.equal(excess, zero);
                split = self.both(split, !aligned);
            }
            let split = self.within(served, split);
            refused = Some(refused.map_or(split, |cut| self.either(cut, split)));
        }
        (served.map(|mask| self.upright(mask)), refused.map(|mask| self.upright(mask)))
    }

    fn is_clipped(&self, value: Value, access: Access) -> bool {
        access.space == Space::Lds && self.translator.has_quirk(self.block.pc_of(self.node(value)), Quirk::Overruns)
    }

    /// The lanes that may touch the LDS segment, perhaps by wrapping around. The others load 0 and store nothing.
    fn reaches_lds(&mut self, offset: Value, access: Access) -> Mask {
        let (offset, size) = (self.words(offset), self.program.var(Width::Vector, Home::EachWord(header!(lds_bytes))));
        let bytes = i32::from(access.bytes);
        let [to_end, bytes] = [access.displacement.wrapping_add(bytes), bytes].map(|number| self.splat(number as u32));
        let (end, limit) = (self.add(offset, to_end), self.add(size, bytes));
        self.less(Sign::Unsigned, end, limit)
    }

    fn within(&mut self, outer: Option<Mask>, inner: Mask) -> Mask {
        outer.map_or(inner, |outer| self.both(outer, inner))
    }

    fn lane_access(&mut self, value: Value, access: Access) {
        let node = self.node(value);
        let op = node.op;
        let (mask, refused) = self.participants(value, access);
        let has_fast_path = !matches!(op, Op::Atomic(_, atomic) if matches!(atomic, Atomic::Routine(_)) || access.space == Space::Scratch);
        let route = has_fast_path.then(|| self.route(value, access, mask));
        if let Op::Atomic(_, Atomic::FloatAdd(mode)) = op {
            self.ensure_mxcsr(super::float::mxcsr(mode));
        }
        let data: Vec<Var> = node
            .args
            .get(operand::DATA)
            .map_or(vec![], |&data| self.node(data).args.iter().map(|&word| self.words(word)).collect());

        let window = if let Some(Route::Scattered(scattered)) = route { scattered.window } else { None };
        let guesses = route.map(|route| Guesses {
            variant: self.variant,
            has_pattern: matches!(route, Route::Patterned { .. }),
            stays_in_lds: !self.is_clipped(value, access),
        });
        if let (Op::Load(Access { space: Space::Global, .. }), Some(Route::Patterned { pointer, offsets })) =
            (op, route)
        {
            self.prefetch(pointer, offsets, access.bytes);
        }
        let mut call = self.slow_call(Task::Access { op, shape: Shape::Lane, window, guesses }, value, &node.args);
        let (vectors, general) =
            Transfer::temporaries(self.set, op, matches!(route, Some(Route::Scattered(_))), mask.is_some());
        let mut fresh =
            |count, width| -> Vec<Var> { (0..count).map(|_| self.program.var(width, Home::None)).collect() };
        let results = fresh(if matches!(op, Op::Store(_)) { 0 } else { access.words() }, Width::Vector);
        let (vectors, general) = (fresh(vectors, Width::Vector), fresh(general, Width::Quad));
        call.results = results.iter().map(|&word| Operand::Lanes(word)).collect();
        self.loaded.insert(value, results.iter().copied().collect());

        let mut inputs: Vec<Var> = mask.into_iter().chain(refused).chain(data.iter().copied()).collect();
        match route {
            Some(Route::Patterned { pointer, .. }) => inputs.push(pointer),
            Some(Route::Scattered(scattered)) => inputs.extend(scattered.inputs()),
            None => {}
        }
        let unused = self.plan.nodes[value.index()].uses == 0;
        let word_step = if access.space == Space::Scratch { 4 * self.lanes as i64 } else { 4 };
        let operands = Operands {
            inputs,
            loose: call.reads(),
            outputs: [&results[..], &vectors, &general].concat(),
            ..Operands::default()
        };
        self.program.sequence(operands, move |assembler, at| {
            let [results, data, vectors, general] = [results, data, vectors, general]
                .map(|vars| vars.iter().map(|&var| at.register(var)).collect::<Vec<_>>());
            let (mask, start, done) = (mask.map(|mask| at.register(mask)), assembler.label_here(), assembler.label());
            let slow = assembler.cold(|assembler| {
                call.emit(assembler, at);
                assembler.jump_if(Condition::NotEqual, start);
                assembler.jump(done);
            });
            if let Some(refused) = refused {
                assembler.test_empty(at.register(refused));
                assembler.jump_if(Condition::NotEqual, slow);
            }
            if let Some(mask) = mask {
                let nobody = assembler.cold(|assembler| {
                    results.iter().for_each(|&word| emit!(assembler, VEX_Vpxor_ymm_ymm_ymmm256, word, word, word));
                    assembler.jump(done);
                });
                assembler.test_empty(mask);
                assembler.jump_if(Condition::Equal, nobody);
            }
            let lanes = match route {
                Some(Route::Patterned { pointer, offsets }) => {
                    emit!(assembler, Test_rm64_r64, at.register(pointer), at.register(pointer));
                    assembler.jump_if(Condition::Less, slow);
                    Lanes::Fixed(at.register(pointer), offsets)
                }
                Some(Route::Scattered(scattered)) => {
                    scattered.emit(assembler, at, mask, &vectors, slow);
                    Lanes::Staged
                }
                None => {
                    assembler.jump(slow);
                    return assembler.bind(done);
                }
            };
            let mut transfer =
                Transfer { assembler, lanes, access, word_step, mask, vectors: &vectors, general: &general };
            match op {
                Op::Load(_) => transfer.load(&results),
                Op::Atomic(_, atomic) => match Transfer::blind_update(atomic, access).filter(|_| unused) {
                    Some(code) => transfer.update_blindly(code, data[0]),
                    None => transfer.update(atomic, &data, &results),
                },
                _ => transfer.store(&data, done),
            }
            assembler.bind(done);
        });
    }
}
