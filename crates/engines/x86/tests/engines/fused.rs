//! Fused workgroups against the interpreter, on random kernels that compute as real ones do their addresses and masks.

use std::convert::Infallible;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_interp::Interpreter;
use wavetank_ir::*;
use wavetank_machine::{
    Backend, Cause, Fused, Input, Outcome, Reach, Runner, Seat, Wave, Workgroup, WorkgroupKey, take_turns,
};
use wavetank_x86::{InstructionSet, Jit};

use crate::generator::{BUFFER_BYTES, CODE_BYTES, LDS_BYTES};
use crate::{Machine, seeds};

const BLOCKS: u64 = CODE_BYTES as u64;
const REGISTERS: u16 = 6;
/// The scalars that hold the buffer's address, then two arguments, then the workgroup's id.
const BUFFER: u16 = 8;
const ID: u16 = 12;

struct Kernel {
    seed: u64,
    start: u64,
}

impl Frontend for Kernel {
    fn lift(&self, _: &[u8], mut b: Builder) -> Block {
        let (location, number) = (b.location(), b.location().pc - self.start);
        b.begin_instruction(GuestInstruction { pc: location.pc, bytes: 1 });
        let mut maker = Maker { b, random: SmallRng::seed_from_u64(self.seed * BLOCKS + number) };
        let block = |ahead: u64| Location { pc: location.pc + ahead, ..location };
        if number == 0 {
            maker.define_registers();
        }
        for _ in 0..1 + self.seed % 3 {
            maker.statement();
        }
        let exit = match maker.random.random_range(0..6) {
            _ if number + 1 == BLOCKS => maker.store_registers(),
            0 => Exit::Yield { event: Event::Barrier, operand: maker.b.u64(u32::MAX.into()), next: block(1) },
            1 => Exit::Yield { event: Event::Turn, operand: maker.b.u64(number), next: block(1) },
            2 if number + 2 < BLOCKS => {
                let lanes = maker.condition();
                let lanes = maker.b.ballot(lanes);
                Exit::Branch { condition: maker.b.equal(lanes, 0), taken: block(2), not_taken: block(1) }
            }
            _ => Exit::Jump(block(1)),
        };
        maker.b.finish(exit)
    }
}

struct Maker {
    b: Builder,
    random: SmallRng,
}

impl Maker {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn sign(&mut self) -> Sign {
        self.pick(&[Sign::Signed, Sign::Unsigned])
    }

    fn define_registers(&mut self) {
        let (item, id) = (self.b.read(Reg::Vector(0)), self.b.read(Reg::Scalar(ID)));
        for number in 1..REGISTERS {
            let stride = self.pick(&[0, 1, 100, 128, 256, 1 << 20]);
            let first = self.b.mul(id, stride);
            let index = self.b.add(first, item);
            self.b.write(Reg::Vector(number), index);
        }
    }

    fn constant(&mut self) -> Value {
        let bits = self.pick(&[0, 1, 2, 3, 5, 7, 31, 32, 34, 63, 100, 0xf0, 0x3ff, 0xffff, 1 << 31, !0, !3, !99]);
        self.b.u32(bits)
    }

    fn word(&mut self, depth: u32) -> Value {
        use Op::*;
        let (sign, register) = (self.sign(), self.random.random_range(0..REGISTERS));
        match self.random.random_range(0..if depth == 0 { 5 } else { 13 }) {
            0 => self.constant(),
            1 => self.b.read(Reg::Scalar(BUFFER + 2 + register % 3)),
            2..=4 => self.b.read_active(register),
            5..=7 => {
                let op = self.pick(&[Add, Mul, Shl, Shr(sign), And, Or, Xor, MulHigh(sign), Min(sign)]);
                let args = [self.word(depth - 1), self.constant()];
                self.b.apply(op, &args)
            }
            8..=10 => {
                let op = self.pick(&[Add, Add, Sub, Mul, And, Or, Xor, Max(sign), DotBytes(sign, Sign::Signed)]);
                let args = [self.word(depth - 1), self.word(depth - 1)];
                self.b.apply(op, &args)
            }
            11 => {
                let (wide, op) = (self.wide(depth - 1), self.pick(&[Low, High]));
                self.b.apply(op, &[wide])
            }
            _ => {
                let args = [self.comparison(depth - 1), self.word(depth - 1), self.word(depth - 1)];
                self.b.apply(Select, &args)
            }
        }
    }

    fn wide(&mut self, depth: u32) -> Value {
        let (sign, word, other) = (self.sign(), self.word(depth), self.word(0));
        match self.random.random_range(0..4) {
            0 => self.b.widen(sign, word),
            1 => self.b.mul_wide(sign, word, 34),
            2 => self.b.pack(word, other),
            _ => {
                let (wide, addend) = (self.wide(depth), self.b.pack(other, word));
                self.sum_by_halves(wide, addend)
            }
        }
    }

    fn sum_by_halves(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = (self.b.halves(a), self.b.halves(b));
        let (low, high) = (self.b.add(a[0], b[0]), self.b.add(a[1], b[1]));
        let carry = self.b.less(Sign::Unsigned, low, a[0]);
        let carry = self.b.bool_to_word(carry);
        let high = self.b.add(high, carry);
        self.b.pack(low, high)
    }

    fn comparison(&mut self, depth: u32) -> Value {
        let (sign, is_wide) = (self.sign(), self.random.random_bool(0.2));
        let op = self.pick(&[Op::Less(sign), Op::Less(sign), Op::Equal]);
        let args = [depth, 0].map(|depth| if is_wide { self.wide(depth) } else { self.word(depth) });
        self.b.apply(op, &args)
    }

    fn condition(&mut self) -> Value {
        let (exec, holds) = (self.b.exec(), self.comparison(1));
        let holds = if self.random.random() { holds } else { self.b.not(holds) };
        self.b.and(exec, holds)
    }

    fn address(&mut self) -> Address {
        let (mask, index, shift) = (self.b.exec(), self.word(1), self.pick(&[0, 1, 2, 2, 4]));
        let offset = self.b.shl(index, shift);
        let (offset, buffer) = (self.b.and(offset, 0x7ff), self.b.read_scalar_pair(BUFFER));
        match self.random.random_range(0..4) {
            0 => self.b.segment(Space::Lds, mask, offset),
            1 => self.b.global(mask, buffer, offset).displaced(8),
            2 => Address { room: self.word(1), ..self.b.global(mask, buffer, offset) },
            _ => {
                let (offset, zero) = (self.b.widen(Sign::Unsigned, offset), self.b.u32(0));
                let pointer = self.sum_by_halves(buffer, offset);
                self.b.global(mask, pointer, zero)
            }
        }
    }

    fn statement(&mut self) {
        let (exec, register, bytes) =
            (self.b.exec(), self.random.random_range(1..REGISTERS), self.pick(&[1, 2, 4, 4, 8, 16]));
        let result = match self.random.random_range(0..12) {
            0 => {
                let lanes = self.condition();
                return self.b.write_mask(scalar::EXEC, lanes);
            }
            1 | 2 => {
                let everyone = self.b.bool(true);
                return self.b.write_mask(scalar::EXEC, everyone);
            }
            3 | 4 => {
                let (address, words) =
                    (self.address(), Vec::from_iter((0..u8::div_ceil(bytes, 4)).map(|_| self.word(1))));
                return self.b.store(Shape::Lane, address, bytes, &words);
            }
            5 => {
                let address = self.address();
                *self.b.load(Shape::Lane, address, bytes).last().unwrap()
            }
            6 => {
                let (source, lane, other) = (self.b.read(Reg::Vector(register)), self.b.lane_id(), self.constant());
                let op = self.pick(&[Op::Xor, Op::Add, Op::And, Op::Mul]);
                let from = self.b.apply(op, &[lane, other]);
                self.b.shuffle(source, from)
            }
            7 => {
                let (source, lane) = (self.b.read(Reg::Vector(register)), self.constant());
                let word = self.b.read_lane(source, lane);
                return self.b.write(Reg::Scalar(BUFFER + 2), word);
            }
            8 => {
                let (everyone, buffer, offset) =
                    (self.b.bool(true), self.b.read_scalar_pair(BUFFER), self.b.u32(bytes.into()));
                let address = self.b.global(everyone, buffer, offset);
                let word = self.b.load(Shape::Wave, address, 4)[0];
                return self.b.write(Reg::Scalar(BUFFER + 3), word);
            }
            _ => self.word(2),
        };
        self.b.write_where(exec, register, result);
    }

    /// Stores a digest of all registers above the bytes that other accesses reach.
    fn store_registers(&mut self) -> Exit {
        let (everyone, buffer, item) =
            (self.b.bool(true), self.b.read_scalar_pair(BUFFER), self.b.read(Reg::Vector(0)));
        let (exec, offset) = (self.b.exec(), self.b.shl(item, 2));
        let digest = (1..REGISTERS).fold(self.b.bool_to_word(exec), |digest, number| {
            let (digest, word) = (self.b.mul(digest, 0x0101_0193), self.b.read(Reg::Vector(number)));
            self.b.add(digest, word)
        });
        let address = self.b.global(everyone, buffer, offset).displaced(3072);
        self.b.store(Shape::Lane, address, 4, &[digest]);
        Exit::End
    }
}

struct Group {
    key: WorkgroupKey,
    items: u32,
    /// The scalars from [`BUFFER`] to [`ID`].
    inputs: [u32; 5],
}

impl Workgroup for Group {
    fn key(&self) -> &WorkgroupKey {
        &self.key
    }

    fn waves(&self) -> Vec<Wave> {
        let lanes = self.key.entry.lanes() as u32;
        let wave = |first: u32| {
            let (mut wave, exec) = (Wave::default(), u64::MAX >> (64 - lanes.min(self.items - first)));
            wave.location = self.key.entry;
            wave.scalars[BUFFER.into()..=ID.into()].copy_from_slice(&self.inputs);
            wave.scalars[scalar::EXEC.into()..][..2].copy_from_slice(&[exec as u32, (exec >> 32) as u32]);
            wave.vector_mut(0).iter_mut().zip(first..).for_each(|(word, item)| *word = item);
            wave
        };
        (0..self.items).step_by(lanes as usize).map(wave).collect()
    }

    fn input(&self, register: u16) -> Option<Input> {
        (BUFFER..=ID).contains(&register).then_some(if register == ID { Input::OfWorkgroup } else { Input::OfDispatch })
    }

    fn passed_over(&self) -> u64 {
        0
    }

    fn grid_size(&self) -> u64 {
        1
    }
}

/// Runs waves from barrier to barrier until all have ended.
fn run_waves(runner: &mut dyn Runner, mut waves: Vec<Wave>, reach: &mut Reach) {
    while !waves.is_empty() {
        let mut seats: Vec<Seat> = waves.iter_mut().map(|wave| Seat::new(wave, 100)).collect();
        let Ok(()) = take_turns(&mut seats, |_, wave, budget| Ok::<_, Infallible>(runner.run(wave, reach, budget)));
        let outcomes: Vec<Outcome> = seats.into_iter().map(|seat| seat.outcome).collect();
        assert!(outcomes.iter().all(|it| matches!(it, Outcome::Ended | Outcome::Event { .. })), "{outcomes:?}");
        let mut outcomes = outcomes.into_iter();
        waves.retain(|_| outcomes.next() != Some(Outcome::Ended));
    }
}

/// The buffer and the LDS after `run`, unless it declines.
fn memory_after(machine: &Machine, seed: u64, run: impl FnOnce(&mut Reach) -> bool) -> Option<Vec<u8>> {
    let (mut bytes, memory) = (vec![0; BUFFER_BYTES + LDS_BYTES], machine.memory.pin());
    SmallRng::seed_from_u64(seed).fill(&mut bytes[..]);
    let (before, (buffer, lds)) = (bytes.clone(), bytes.split_at_mut(BUFFER_BYTES));
    memory.write(machine.starts[1], buffer).unwrap();
    let has_run = run(&mut Reach::plain(lds, &memory));
    memory.read(machine.starts[1], buffer).unwrap();
    assert!(has_run || bytes == before, "a workgroup that was declined has had an effect");
    has_run.then_some(bytes)
}

/// Gives how many workgroups ran fused.
fn compare(machine: &Machine, set: InstructionSet, seed: u64) -> u64 {
    let (kernel, mut random) = (Arc::new(Kernel { seed, start: machine.starts[0] }), SmallRng::seed_from_u64(seed));
    let mut interpreter = Interpreter::new(kernel.clone()).runner();
    let mut jit = Jit::with(kernel, set).expect("a CPU that runs the JIT").fusing_at_once().runner();
    let key = WorkgroupKey { entry: Location::entry(machine.starts[0], 32 << (seed % 2), 0), layout: [0; 6] };
    let inputs = [machine.starts[1] as u32, (machine.starts[1] >> 32) as u32, 0, 0, 0];
    let (mut group, mut fused) = (Group { key, items: *[20, 64, 96, 128].choose(&mut random).unwrap(), inputs }, 0);
    for round in 0..WORKGROUPS {
        // Mostly a step to a neighbour, which may cross the edge of a condition.
        let input = &mut group.inputs[*[2, 3, 4, 4].choose(&mut random).unwrap()];
        *input = match random.random_range(0..6) {
            0 => *[0, 7, 100, 1 << 11, 1 << 23, 1 << 24, (1 << 31) - 70, !70].choose(&mut random).unwrap(),
            _ => input.wrapping_add_signed(*[1, 1, -1, 2, 32, -33].choose(&mut random).unwrap()),
        };
        let noise = (seed << 8) + round / 16;
        let run_fused = |reach: &mut Reach| match jit.run_fused(&mut group.waves()[0], &group, reach) {
            Fused::Fault(wave, fault) => panic!("{set}, seed {seed}: wave {wave} has the fault {fault:x?}"),
            ending => matches!(ending, Fused::Ended),
        };
        let Some(got) = memory_after(machine, noise, run_fused) else { continue };
        let run_plain = |reach: &mut Reach| {
            run_waves(&mut *interpreter, group.waves(), reach);
            true
        };
        let want = memory_after(machine, noise, run_plain).unwrap();
        let wrong = want.iter().zip(&got).position(|(want, got)| want != got);
        assert_eq!(wrong, None, "{set}, seed {seed}, round {round}, inputs {:x?}", group.inputs);
        assert_eq!(jit.take_counts().wave_instructions, interpreter.take_counts().wave_instructions);
        fused += 1;
    }
    fused
}

const WORKGROUPS: u64 = 40;

#[test]
fn fused_workgroups_agree_with_the_interpreter() {
    let machine = Machine::new();
    for set in InstructionSet::ALL.into_iter().filter(|set| set.is_available()) {
        let seeds = seeds().step_by(3);
        let fused: u64 = seeds.clone().map(|seed| compare(&machine, set, seed)).sum();
        println!("{set}: {fused} of {} workgroups ran fused", WORKGROUPS * seeds.clone().count() as u64);
        assert!(3 * fused > WORKGROUPS * seeds.count() as u64, "too few ran fused, so too little was compared");
    }
}

/// Each work-item loads an offset from the buffer, and then stores there.
struct Scatter;

impl Frontend for Scatter {
    fn lift(&self, _: &[u8], mut b: Builder) -> Block {
        b.begin_instruction(GuestInstruction { pc: b.location().pc, bytes: 1 });
        let (exec, buffer, item) = (b.exec(), b.read_scalar_pair(BUFFER), b.read(Reg::Vector(0)));
        let own = b.shl(item, 2);
        let source = b.global(exec, buffer, own);
        let offset = b.load(Shape::Lane, source, 4)[0];
        let destination = b.global(exec, buffer, offset).displaced(2048);
        b.store(Shape::Lane, destination, 4, &[item]);
        b.finish(Exit::End)
    }
}

#[test]
fn a_fault_in_a_fused_workgroup_names_its_wave_and_lane() {
    let machine = Machine::new();
    let ([code, buffer, _], memory) = (machine.starts, machine.memory.pin());
    let key = WorkgroupKey { entry: Location::entry(code, 32, 0), layout: [0; 6] };
    let group = Group { key, items: 128, inputs: [buffer as u32, (buffer >> 32) as u32, 0, 0, 0] };
    for set in InstructionSet::ALL.into_iter().filter(|set| set.is_available()) {
        let mut jit = Jit::with(Arc::new(Scatter), set).expect("a CPU that runs the JIT").fusing_at_once().runner();
        let mut run = || jit.run_fused(&mut group.waves()[0], &group, &mut Reach::plain(&mut [], &memory));
        memory.write(buffer, &[0; 512]).unwrap();
        assert!(matches!(run(), Fused::Ended));
        memory.write(buffer + 4 * (2 * 32 + 27), &4096u32.to_le_bytes()).unwrap();
        let Fused::Fault(wave, fault) = run() else { panic!("{set}: the wild store is no fault") };
        let Cause::Memory { address, lane, write, .. } = fault.cause else { panic!("{set}: {fault:x?}") };
        assert_eq!((wave, lane, address, write, fault.pc), (2, Some(27), buffer + 2048 + 4096, true, code));
    }
}
