//! A frontend that makes up its blocks. Its choices depend only on the seed and the address, as a lifter's would.

mod branches;
mod idioms;

pub use branches::Branches;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_ir::*;

pub const REGISTERS: u16 = 24;
/// The scalar pair that holds the buffer's address.
pub const BUFFER_REGISTER: u16 = 40;
/// The vector that in most waves holds the same few offsets again and again, as a GEMM's column does.
pub const COLUMN_REGISTER: u16 = REGISTERS;
pub const BUFFER_BYTES: usize = 4096;
pub const LDS_BYTES: usize = 2048;
pub const SCRATCH_BYTES: usize = 64;
const BLOCKS: u64 = 3;
pub const CODE_BYTES: usize = 4 * BLOCKS as usize;

pub static MIXES: [Routine; 3] = [
    Routine { name: "mix to bool", result: Type::Bool, eval: mix },
    Routine { name: "mix to b32", result: Type::B32, eval: mix },
    Routine { name: "mix to b64", result: Type::B64, eval: mix },
];

fn mix([a, b, c, d]: [u64; 4]) -> u64 {
    (a ^ b.rotate_left(17) ^ c.rotate_left(35) ^ d).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// Often at an edge of the integers, of f32 or f16, or of an f64's high word.
pub fn awkward_word(random: &mut SmallRng) -> u32 {
    let edges = [
        0,
        1,
        32,
        0x7c00,
        0x0010_0000,
        0x0080_0000,
        0x3f00_0000,
        0x3f80_0000,
        0x3ff0_0000,
        0x41e0_0000,
        0x41f0_0000,
        0x477f_f000,
        0x4f00_0000,
        0x4f80_0000,
        0x7f80_0000,
        0x7ff0_0000u32,
    ];
    match random.random_range(0..4) {
        0 => random.random(),
        1 => random.random_range(-100.0..100.0f32).to_bits(),
        _ => {
            edges.choose(random).unwrap().wrapping_add_signed(*[0, 0, 1, -1].choose(random).unwrap())
                ^ random.random::<u32>() << 31
        }
    }
}

pub struct Generator {
    pub seed: u64,
    /// Statements in a block.
    pub length: u64,
    pub start: u64,
}

impl Frontend for Generator {
    fn lift(&self, _: &[u8], mut builder: Builder) -> Block {
        let location = builder.location();
        let number = (location.pc - self.start) / 4;
        builder.begin_instruction(GuestInstruction { pc: location.pc, bytes: 4 });
        let mut maker = Maker {
            b: builder,
            random: SmallRng::seed_from_u64(self.seed * BLOCKS + number),
            pool: vec![],
            tame: self.seed.is_multiple_of(5),
        };
        for _ in 0..if number == 0 || self.seed.is_multiple_of(3) { self.length } else { 0 } {
            maker.statement();
        }
        let block = |number: u64| Location { pc: self.start + 4 * number, ..location };
        let exit = if number + 1 == BLOCKS {
            Exit::Yield { event: Event::Trap, operand: maker.value(Type::B64, Shape::Wave), next: location }
        } else {
            let taken = block(*[0, 1, 2, 2, 2].choose(&mut maker.random).unwrap());
            Exit::Branch { condition: maker.value(Type::Bool, Shape::Wave), taken, not_taken: block(number + 1) }
        };
        maker.b.finish(exit)
    }
}

struct Maker {
    b: Builder,
    random: SmallRng,
    /// Values with the widest shape that they can have.
    pool: Vec<(Value, Type, Shape)>,
    /// Whether to leave inactive lanes alone, as most real blocks do.
    tame: bool,
}

impl Maker {
    fn write_active(&mut self, number: u16, value: Value) {
        let exec = self.b.exec();
        self.b.write_where(exec, number, value);
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn register(&mut self) -> u16 {
        self.random.random_range(0..REGISTERS - 1)
    }

    fn value(&mut self, ty: Type, shape: Shape) -> Value {
        let fitting: Vec<Value> =
            self.pool.iter().filter(|entry| entry.1 == ty && entry.2 <= shape).map(|entry| entry.0).collect();
        if !fitting.is_empty() && self.chance(0.7) {
            let recent = if self.chance(0.6) { fitting.len().saturating_sub(3) } else { 0 };
            return self.pick(&fitting[recent..]);
        }
        let (register, lane) = (self.register(), shape == Shape::Lane && self.chance(0.8));
        let bits = u64::from(awkward_word(&mut self.random)) << 32 | u64::from(awkward_word(&mut self.random));
        match ty {
            _ if self.chance(0.2) => self.b.constant(ty, bits),
            Type::Bool if lane => self.b.read_mask(register),
            Type::B32 if lane && self.chance(0.1) => self.b.lane_id(),
            Type::B32 => self.b.read(if lane { Reg::Vector(register) } else { Reg::Scalar(register) }),
            _ => {
                let words = [self.value(Type::B32, shape), self.value(Type::B32, shape)];
                self.b.apply(if ty == Type::Bool { Op::Less(Sign::Signed) } else { Op::Pack }, &words)
            }
        }
    }

    fn tamed(&mut self, mask: Value) -> Value {
        let exec = self.b.exec();
        if self.tame { self.b.and(exec, mask) } else { mask }
    }

    /// Adds a result to the pool, and often to a register, where it can be seen.
    fn keep(&mut self, value: Value, shape: Shape) {
        let (ty, register) = (self.b.ty(value), self.register());
        self.pool.push((value, ty, shape));
        match (ty, shape) {
            _ if self.chance(0.4) => {}
            (Type::Bool, _) => {
                let mask = self.tamed(value);
                self.b.write_mask(register, mask);
            }
            (_, Shape::Wave) => self.b.write_scalars(register, value),
            (Type::B32, _) => self.write_active(register, value),
            _ => {
                let halves = [self.b.low(value), self.b.high(value)];
                (register..).zip(halves).for_each(|(register, half)| self.write_active(register, half));
            }
        }
    }

    fn apply(&mut self, op: Op, types: &[Type], shape: Shape) -> Value {
        let args: Vec<Value> = types.iter().map(|&ty| self.value(ty, shape)).collect();
        self.b.apply(op, &args)
    }

    fn statement(&mut self) {
        let shape = self.pick(&[Shape::Wave, Shape::Lane, Shape::Lane]);
        match self.random.random_range(0..20) {
            0 if self.chance(0.5) => self.idiom(),
            0..8 => self.integer(shape),
            8..13 => self.float(shape),
            13..17 => self.memory(shape),
            _ if self.tame => {}
            _ => self.other(),
        }
    }

    fn integer(&mut self, shape: Shape) {
        use Op::*;
        use Type::*;
        let (sign, ty, any) =
            (self.pick(&[Sign::Signed, Sign::Unsigned]), self.pick(&[B32, B32, B64]), self.pick(&[Bool, B32, B64]));
        let routine = Routine(&MIXES[self.random.random_range(0..3)]);
        let (ops, types): (&[Op], &[Type]) = match self.random.random_range(0..16) {
            0..6 => (&[Add, Add, Sub, Mul, Min(sign), Max(sign), Equal, Less(sign)], &[ty, ty]),
            6..9 => (&[And, Or, Xor], &[any, any]),
            9 | 10 => (&[Shl, Shr(sign)], &[ty, B32]),
            11 => (&[MulHigh(sign), Pack], &[B32, B32]),
            12 => (&[PopCount, LeadingZeros, TrailingZeros, BitReverse], &[B32]),
            13 => (&[Low, High, FloatNeg, FloatAbs], &[B64]),
            14 => (&[Not, routine], &[any]),
            _ => (&[Select, Select, Select, routine], &[Bool, any, any]),
        };
        let op = self.pick(ops);
        let mut value = self.apply(op, types, shape);
        if self.b.ty(value) == Bool && self.chance(0.2) {
            let (carry, other) = (self.b.bool_to_word(value), self.value(B32, shape));
            value = self.b.add(other, carry);
        }
        self.keep(value, shape);
    }

    fn mode(&mut self) -> FloatMode {
        let rounding = self.pick(&[Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::Zero]);
        if self.chance(0.5) {
            FloatMode::default()
        } else {
            FloatMode { rounding, flush_inputs: self.chance(0.5), flush_results: self.chance(0.5) }
        }
    }

    fn float(&mut self, shape: Shape) {
        use FloatOp::*;
        use Type::*;
        let (sign, ty, mode) = (self.pick(&[Sign::Signed, Sign::Unsigned]), self.pick(&[B32, B64]), self.mode());
        let (relations, rounding) = (self.random.random_range(0..16), self.mode().rounding);
        let (ops, types): (&[FloatOp], &[Type]) = match self.random.random_range(0..12) {
            0..5 => (&[Add, Mul, Div, Min, Max, Compare(relations)], &[ty, ty]),
            5 | 6 => (&[Fma], &[ty, ty, ty]),
            7 => (&[FmaScaled], &[ty, ty, ty, B32]),
            8 => (&[Sqrt, Round(rounding), ToInt(sign)], &[ty]),
            9 => (&[DoubleToSingle, ToInt(sign)], &[B64]),
            _ => (&[IntToSingle(sign), IntToDouble(sign), SingleToDouble, HalfToSingle, SingleToHalf], &[B32]),
        };
        let (op, mut args) = (self.pick(ops), vec![]);
        for &ty in types {
            let (arg, change) =
                (self.value(ty, shape), self.pick(&[None, None, None, Some(Op::FloatNeg), Some(Op::FloatAbs)]));
            args.push(change.map_or(arg, |change| self.b.apply(change, &[arg])));
        }
        let value = self.b.float(op, mode, &args);
        let value = match op {
            Compare(_) | ToInt(_) => value,
            SingleToHalf => {
                let (magnitude, tidy) = (self.b.and(value, 0x7fff), self.b.and(value, 0xffff_7e00));
                let (is_nan, tidy) = (self.b.greater(Sign::Unsigned, magnitude, 0x7c00), self.b.or(tidy, 0x8000));
                self.b.select(is_nan, tidy, value)
            }
            _ => self.without_payload(value),
        };
        self.keep(value, shape);
    }

    /// Engines may differ in a NaN's sign and payload, but not in its quiet bit.
    fn without_payload(&mut self, value: Value) -> Value {
        let is_nan = self.b.float(FloatOp::Compare(relation::UNORDERED), FloatMode::default(), &[value, value]);
        let tidy = self.b.and(value, if self.b.ty(value) == Type::B64 { 0x7ff8 << 48 } else { 0x7fc0_0000 });
        self.b.select(is_nan, tidy, value)
    }

    fn address(&mut self, shape: Shape, alignment: u64) -> Address {
        let space =
            self.pick(&[Space::Global, Space::Lds, if shape == Shape::Lane { Space::Scratch } else { Space::Lds }]);
        let index = match self.random.random_range(0..4) {
            0 if shape == Shape::Lane => self.b.read(Reg::Vector(0)),
            1 | 2 if shape == Shape::Lane => {
                let (lane, stride, shift) =
                    (self.b.lane_id(), self.pick(&[1, 2, 4, 4, 8, 12, 16, !3]), self.pick(&[0, 0, 1, 2, 3]));
                let group = self.b.shr(lane, shift);
                self.b.mul(group, stride)
            }
            _ => self.value(Type::B32, shape),
        };
        let (most, wild) = ([2047, 2047, 31][space as usize], self.chance(0.005));
        let offset = self.b.and(index, if wild { 0x3fff } else { most & !(alignment - 1) });
        let offset = if space == Space::Lds && self.chance(0.15) {
            // Compilers switch lanes off so.
            let (is_off, far) =
                (self.value(Type::Bool, shape), self.pick(&[0x7fff_fff8, 0xffff_fff8, LDS_BYTES as u32 - 8]));
            let far = self.b.u32(far);
            self.b.select(is_off, far, offset)
        } else {
            offset
        };
        let (always, exec, other) = (self.b.bool(true), self.b.exec(), self.value(Type::Bool, shape));
        let mask = self.pick(&[always, if shape == Shape::Lane { exec } else { always }, other]);
        let mask = if shape == Shape::Lane { self.tamed(mask) } else { mask };
        let (base, zero) = (self.b.read_scalar_pair(BUFFER_REGISTER), self.b.u32(0));
        let mut address = match space {
            Space::Global if shape == Shape::Lane && alignment == 1 && self.chance(0.7) => {
                let pointers = self.rising_pointers(base);
                self.b.global(mask, pointers, zero)
            }
            Space::Global if self.chance(0.5) => self.b.global(mask, base, offset),
            Space::Global => {
                let offset = self.b.widen(Sign::Unsigned, offset);
                let base = self.b.add(base, offset);
                self.b.global(mask, base, zero)
            }
            _ => self.b.segment(space, mask, offset),
        };
        if space == Space::Global && self.chance(0.3) {
            let (room, step) = (self.value(Type::B32, shape), self.pick(&[4, 4, 64]));
            (address.room, address.step) = (self.b.and(room, 0x8000_001f), self.b.u32(step));
            if self.chance(0.5) {
                // As in a buffer descriptor, a flag turns the check off.
                let (number, bit) = (self.register(), self.pick(&[1 << 31, 1 << 16, 3 << 20]));
                let word = self.b.read(Reg::Scalar(number));
                let flag = self.b.and(word, bit);
                let is_checked = self.b.equal(flag, 0);
                address.room = self.b.select(is_checked, address.room, 0xffff_ffff);
            }
        }
        if space == Space::Global && shape == Shape::Lane && self.chance(0.1) {
            // Before gfx940, code reaches its stack both in this way and through flat addresses.
            let (lane, scratch) = (self.b.lane_id(), self.b.read_scalar_pair(BUFFER_REGISTER + 2));
            let offset = self.b.shl(lane, 2);
            let step = self.b.u32(4 * self.b.location().lanes() as u32);
            return Address { step, ..self.b.global(mask, scratch, offset) };
        }
        address.displaced(if space == Space::Lds { self.pick(&[0, 0, -8, 16]) } else { self.pick(&[0, 8]) })
    }

    /// Pointers near `base` that usually rise in equal steps, by way of arithmetic that in some waves wraps or carries.
    fn rising_pointers(&mut self, base: Value) -> Value {
        let mut index = if self.chance(0.7) { self.b.read(Reg::Vector(0)) } else { self.b.lane_id() };
        for _ in 0..self.random.random_range(1..4) {
            let (number, sign) = (self.register(), self.pick(&[Sign::Signed, Sign::Unsigned]));
            let (uniform, count) = (self.b.read(Reg::Scalar(number)), self.pick(&[4, 8, 23, 31]));
            let (sum, count) = (self.b.add(index, uniform), self.b.u32(count));
            let extra = match self.random.random_range(0..10) {
                0 => self.b.apply(Op::Shr(sign), &[sum, count]),
                1 => self.b.apply(Op::MulHigh(sign), &[sum, count]),
                2 | 3 => {
                    let other = self.pick(&[uniform, index, count]);
                    let carry = self.b.less(sign, sum, other);
                    self.b.bool_to_word(carry)
                }
                4 => {
                    let wide = self.b.pack(sum, uniform);
                    let doubled = self.b.shl(wide, 1);
                    self.b.high(doubled)
                }
                5 => {
                    let (some, fixed) = (self.pick(&[!31, 0x140, 0x44]), self.pick(&[0x40, 0x110]));
                    let (high_bits, fixed) = (self.b.and(uniform, some), self.b.u32(fixed));
                    let high_bits = self.pick(&[high_bits, fixed]);
                    index = self.b.or(index, high_bits);
                    continue;
                }
                6 => {
                    let junk = self.b.read(Reg::Vector(number));
                    let (wide, other) = (self.b.pack(index, junk), self.b.read_scalar_pair(number));
                    let sum = self.b.add(wide, other);
                    index = self.b.low(sum);
                    continue;
                }
                7 | 8 => {
                    let constant = self.pick(&[1, 100, !0, !99, 1 << 24]);
                    self.b.u32(constant)
                }
                _ => uniform,
            };
            index = self.b.add(index, extra);
        }
        let offset = self.b.and(index, 2047);
        let offset = if self.chance(0.5) { self.b.widen(Sign::Unsigned, offset) } else { self.neighbour(offset) };
        if self.chance(0.5) {
            return self.b.add(base, offset);
        }
        // There and back again, so that the low words carry.
        let number = self.register();
        let far = self.b.read_scalar_pair(number);
        let (back, there) = (self.b.sub(base, far), self.add_by_words(far, offset));
        self.add_by_words(there, back)
    }

    /// The same offset as a `B64`, by way of a constant. What that is added to often lies on the other side of a wrap.
    fn neighbour(&mut self, offset: Value) -> Value {
        let (constant, number): (i32, _) = (self.pick(&[1, 40, 3000, -1, -40]), self.register());
        let any = self.b.read(Reg::Scalar(number));
        let zero = self.b.and_not(any, any);
        let hidden = self.b.sub(zero, u64::from(constant as u32));
        let moved = self.b.add(offset, hidden);
        let back = self.b.add(moved, u64::from(constant as u32));
        self.b.widen(Sign::Unsigned, back)
    }

    fn add_by_words(&mut self, a: Value, b: Value) -> Value {
        let [(a_low, a_high), (b_low, b_high)] = [a, b].map(|it| (self.b.low(it), self.b.high(it)));
        let (low, high) = (self.b.add(a_low, b_low), self.b.add(a_high, b_high));
        let carries = self.b.less(Sign::Unsigned, low, a_low);
        let carry = self.b.bool_to_word(carries);
        let high = self.b.add(high, carry);
        self.b.pack(low, high)
    }

    fn memory(&mut self, shape: Shape) {
        let (kind, alignment) = (self.random.random_range(0..5), self.pick(&[1, 4, 4, 4]));
        let mut address = self.address(shape, if kind == 4 { 8 } else { alignment });
        for _ in 0..self.pick(&[1, 1, 2]) {
            let bytes: u8 = self.pick(&[1, 2, 4, 4, 8, 12, 16]);
            match kind {
                0 | 1 => {
                    let bytes = if shape == Shape::Wave && self.chance(0.3) { 4 * bytes } else { bytes };
                    self.b.load(shape, address, bytes).into_iter().for_each(|word| self.keep(word, shape));
                }
                2 | 3 => {
                    let words: Vec<Value> = (0..bytes.div_ceil(4)).map(|_| self.value(Type::B32, shape)).collect();
                    self.b.store(shape, address, bytes, &words);
                }
                _ => {
                    use Atomic::*;
                    let (sign, ty, mode) =
                        (self.pick(&[Sign::Signed, Sign::Unsigned]), self.pick(&[Type::B32, Type::B64]), self.mode());
                    let atomic = self.pick(&[
                        Add,
                        And,
                        Or,
                        Xor,
                        Swap,
                        Min(sign),
                        Max(sign),
                        CompareSwap,
                        FloatAdd(mode),
                        Routine(&MIXES[2]),
                    ]);
                    let mut data: Vec<Value> =
                        (0..1 + u8::from(atomic == CompareSwap)).map(|_| self.value(ty, shape)).collect();
                    if atomic == FloatAdd(mode) {
                        // With one NaN at most, hardware and the interpreter both pass its payload on.
                        data[0] = self.b.and(data[0], !(1 << (ty.bits() - 2)));
                    }
                    let old = self.b.atomic(shape, address, atomic, &data);
                    if self.chance(0.7) {
                        self.keep(old, shape);
                    }
                }
            }
            address = address.displaced(if kind == 4 || self.chance(0.5) { 8 } else { bytes.into() });
        }
    }

    fn other(&mut self) {
        use Type::*;
        let (file, shape) = self.pick(&[(File::Scalar, Shape::Wave), (File::Vector, Shape::Lane)]);
        let (word, uniform, mask) =
            (self.value(B32, Shape::Lane), self.value(B32, Shape::Wave), self.value(Bool, Shape::Lane));
        let (number, register) = (self.b.and(uniform, 0x8000_000f), self.register());
        let (value, shape) = match self.random.random_range(0..10) {
            0 => (self.b.read_lane(word, uniform), Shape::Wave),
            1 => (self.apply(Op::Shuffle, &[B32, B32], Shape::Lane), Shape::Lane),
            2 => (self.apply(Op::Scatter, &[B32, B32, Bool], Shape::Lane), Shape::Lane),
            3 => (self.b.ballot(mask), Shape::Wave),
            4 => (self.apply(Op::Mask, &[self.b.ballot_type()], Shape::Wave), Shape::Lane),
            5 => (self.b.read_indexed(file, number), shape),
            6 => {
                let value = self.value(B32, shape);
                return self.b.write_indexed(file, number, value);
            }
            7 => {
                let exec = self.b.exec();
                let (fewer, all) = (self.b.and(exec, mask), self.b.bool(true));
                let next = self.pick(&[fewer, fewer, mask, all]);
                return self.b.write_mask(scalar::EXEC, next);
            }
            8 => return self.b.fence(),
            _ => {
                let active = self.b.read_active(register);
                let sum = self.b.add(active, word);
                return self.write_active(register, sum);
            }
        };
        self.keep(value, shape);
    }
}
