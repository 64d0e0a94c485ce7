//! The runs of operations that the JIT looks for, and their near misses. Chance alone would hardly make them.

use rand::Rng;
use wavetank_ir::*;

use super::{BUFFER_REGISTER, COLUMN_REGISTER, Maker};

impl Maker {
    pub(super) fn idiom(&mut self) {
        let value = match self.random.random_range(0..6) {
            0 => self.dot_product(),
            1 => self.product_of_halves(),
            2 => self.column_sum(),
            3 => self.count(),
            4 => self.unrolled_sum(),
            _ if self.tame => self.lane_table(),
            _ => {
                let (word, from) = (self.value(Type::B32, Shape::Lane), self.lane_table());
                self.b.shuffle(word, from)
            }
        };
        self.keep(value, Shape::Lane);
    }

    fn dot_product(&mut self) -> Value {
        let width = self.pick(&[8, 16]);
        let factors =
            [(); 2].map(|()| (self.value(Type::B32, Shape::Lane), self.pick(&[Sign::Signed, Sign::Unsigned])));
        let addend = if self.chance(0.5) { self.value(Type::B32, Shape::Lane) } else { self.b.u32(0) };
        (0..32).step_by(width as usize).fold(addend, |sum, lowest: u64| {
            let [a, b] = factors.map(|(word, sign)| {
                let lowest = if self.chance(0.02) { 0 } else { lowest };
                self.field(word, sign, lowest, width)
            });
            let product = self.b.mul(a, b);
            self.b.add(sum, product)
        })
    }

    fn field(&mut self, word: Value, sign: Sign, lowest: u64, width: u64) -> Value {
        if sign == Sign::Unsigned {
            let at_bottom = self.b.shr(word, lowest);
            return self.b.and(at_bottom, (1 << width) - 1);
        }
        let (at_top, spare) = (self.b.shl(word, 32 - width - lowest), self.b.u32(32 - width as u32));
        self.b.apply(Op::Shr(sign), &[at_top, spare])
    }

    /// Both halves of a word as f16, multiplied, rounded to f16, and widened again.
    fn product_of_halves(&mut self) -> Value {
        let (word, mode) = (self.value(Type::B32, Shape::Lane), self.mode());
        let factors = [0, 16].map(|lowest| {
            let half = self.field(word, Sign::Unsigned, lowest, 16);
            self.b.float(FloatOp::HalfToSingle, mode, &[half])
        });
        let product = self.b.float(FloatOp::Mul, mode, &factors);
        let half = self.b.float(FloatOp::SingleToHalf, mode, &[product]);
        let single = self.b.float(FloatOp::HalfToSingle, mode, &[half]);
        self.without_payload(single)
    }

    /// Loads that every slice would repeat, mixed with a word of the lane's own.
    fn column_sum(&mut self) -> Value {
        let (column, exec) = (self.b.read(Reg::Vector(COLUMN_REGISTER)), self.b.exec());
        let base = self.b.read_scalar_pair(BUFFER_REGISTER);
        let address =
            if self.chance(0.7) { self.b.segment(Space::Lds, exec, column) } else { self.b.global(exec, base, column) };
        let mut sum = self.value(Type::B32, Shape::Lane);
        for row in 0..3 {
            for word in self.b.load(Shape::Lane, address.displaced(512 * row), 16) {
                let scaled = self.b.mul(sum, 3);
                sum = self.b.add(scaled, word);
            }
        }
        sum
    }

    /// Adds v0, which in some waves is the same in all lanes, to counters in LDS.
    fn count(&mut self) -> Value {
        let (word, exec, addend) = (self.value(Type::B32, Shape::Lane), self.b.exec(), self.b.read(Reg::Vector(0)));
        let counter = self.b.and(word, 60);
        let address = self.b.segment(Space::Lds, exec, counter);
        let old = self.b.atomic(Shape::Lane, address, Atomic::Add, &[addend]);
        if self.chance(0.2) { old } else { word }
    }

    /// Loads at a rising index, to which several constants are added by `or`.
    fn unrolled_sum(&mut self) -> Value {
        let (start, steps, exec) = (self.value(Type::B32, Shape::Wave), self.b.read(Reg::Vector(0)), self.b.exec());
        let (start, base) =
            (self.b.and(start, self.random.random_range(0..2) * 0x2f0), self.b.read_scalar_pair(BUFFER_REGISTER));
        let (index, zero) = (self.b.add(steps, start), self.b.u32(0));
        [0x100, 0x200, 0x300].into_iter().fold(zero, |sum, constant| {
            let offset = self.b.or(index, constant);
            let offset = self.b.and(offset, 2047);
            let offset = self.b.widen(Sign::Unsigned, offset);
            let pointer = self.b.add(base, offset);
            let address = self.b.global(exec, pointer, zero);
            let word = self.b.load(Shape::Lane, address, 4)[0];
            self.b.add(sum, word)
        })
    }

    /// A word that depends on the lane's number alone.
    fn lane_table(&mut self) -> Value {
        let lane = self.b.lane_id();
        (0..self.random.random_range(1..4)).fold(lane, |from, _| {
            let (op, constant) =
                (self.pick(&[Op::Xor, Op::Xor, Op::Add, Op::And, Op::Or]), self.pick(&[1, 2, 4, 8, 15, 32, !0]));
            let constant = self.b.u32(constant);
            let (moved, is_early) = (self.b.apply(op, &[from, constant]), self.b.less(Sign::Unsigned, lane, constant));
            if self.chance(0.2) { self.b.select(is_early, from, moved) } else { moved }
        })
    }
}
