//! Matrix products, exactly as the IR defines them.
//!
//! The operands' registers are *staged* in shared memory, where a thread can reach any element through a table of
//! places. So one loop serves every layout and format. [`super::tensor`] takes the products that tensor cores can do.

use wavetank_ir::matrix::{Addend, Array, Element, Factor, Matrix, Place, Source};
use wavetank_ir::{Reg, Rounding, Type};

use super::Emitter;
use super::text::{Operand, number, put};

/// Words after each register's lanes, so that a fragment's loads fall into different banks. A word of a factor's
/// fragment comes from neighbouring registers, and one of sums from every other.
const PADDING: usize = 8;
const SUMS_PADDING: usize = 4;
const STAGING: Operand = Operand::Named("%staging");

/// An array in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    pub array: Array,
    /// Its offset in the wave's part, and the distance between its registers.
    start: usize,
    stride: usize,
    /// Which of a factor's [copies](Matrix::copies) a thread's elements come from.
    copy: Option<Operand>,
}

impl Staged {
    /// The offset in bits of an element's first bit.
    fn position(&self, Place { lane, item }: Place) -> u32 {
        let bit = item * self.array.element.bits();
        (8 * (self.start + bit / 32 * self.stride + 4 * lane) + bit % 32) as u32
    }

    fn end(&self) -> usize {
        self.start + self.array.registers().len() * self.stride
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn matrix(&mut self, index: usize, matrix: &'a Matrix) {
        if let Some(&factors) = self.origins.of_product.get(&index) {
            return self.on_tensor_cores(index, matrix, factors);
        }
        for number in matrix.reads().chain(matrix.writes()) {
            self.settle(number..number + 1);
        }
        self.element_by_element(matrix);
    }

    /// Sets room aside for an array, from `start` on.
    fn staged(&mut self, array: Array, start: usize, padding: usize) -> Staged {
        let staged = Staged { array, start, stride: 4 * (self.module.lanes + padding), copy: None };
        // An element of 6 bits is always loaded with the next register's word.
        let spare = if array.element.bits() == 6 { staged.stride } else { 0 };
        self.module.staging_bytes = self.module.staging_bytes.max((staged.end() + spare) as u32);
        staged
    }

    /// Sets room aside for an array on its way to or from fragments of sums.
    pub(super) fn staged_sums(&mut self, array: Array) -> Staged {
        self.staged(array, 0, SUMS_PADDING)
    }

    /// Each thread's address of its place in a staged array, as a register and a displacement.
    pub(super) fn staged_address(&mut self, staged: Staged, places: &[Place; 32]) -> (Operand, usize) {
        self.spread_from(STAGING, &places.map(|place| staged.position(place) / 8))
    }

    /// Copies an array's registers to shared memory, or back.
    pub(super) fn copy_staged(&mut self, staged: Staged, is_to_memory: bool) {
        let own = self.text.word("mad.lo.u32", &[Operand::LANE, number(4), STAGING]);
        for (row, register) in staged.array.registers().enumerate() {
            for half in 0..self.module.lanes / 32 {
                let (guest, offset) =
                    (Operand::Guest(Reg::Vector(register), half), staged.start + row * staged.stride + 128 * half);
                match is_to_memory {
                    true => put!(self.text, "st.shared.u32 [{own}+{offset}], {guest}"),
                    false => put!(self.text, "ld.shared.u32 {guest}, [{own}+{offset}]"),
                }
            }
        }
    }

    /// Stages an array at `next`, and moves that past it.
    pub(super) fn stage(&mut self, array: Array, next: &mut usize) -> Staged {
        let staged = self.staged(array, *next, PADDING);
        self.copy_staged(staged, true);
        *next = staged.end();
        staged
    }

    fn element_by_element(&mut self, matrix: &Matrix) {
        let mut next = 0;
        self.text.sync_warp();
        let [a, b] = [&matrix.a, &matrix.b].map(|factor| {
            (factor, self.stage(factor.array, &mut next), factor.scale.map(|scale| self.stage(scale, &mut next)))
        });
        let sparsity = matrix.sparsity.map(|array| self.stage(array, &mut next));
        let c = if let Source::Registers(array) = matrix.c.source { Some(self.stage(array, &mut next)) } else { None };
        let d = match c {
            _ if matrix.d.element.bits() < 32 => self.stage(matrix.d, &mut next),
            Some(c) if (c.array.layout, c.array.element) == (matrix.d.layout, matrix.d.element) => {
                Staged { array: matrix.d, ..c }
            }
            _ => self.staged(matrix.d, next, PADDING),
        };
        self.text.sync_warp();

        let [blocks, rows, columns] = matrix.d.layout.extents();
        let [a_depth, b_depth] = [&matrix.a, &matrix.b].map(|factor| factor.array.layout.extents()[2]);
        let text = &mut *self.text;
        let (done, each_element) = (text.word("mov.u32", &[number(0)]), text.new_label());
        text.label(&each_element);
        let element = text.word("add.u32", &[done, Operand::LANE]);
        let row = text.word("shr.u32", &[element, number(columns.ilog2())]);
        let column = text.word("and.b32", &[element, number(columns - 1)]);
        let block = text.word("shr.u32", &[row, number(rows.ilog2())]);
        let column = text.word("mad.lo.u32", &[block, number(columns), column]);
        let bits = c.map(|c| self.element_bits(c, element));
        let addend = self.addend(&matrix.c, bits);
        let mut sum = Sum::begin(self, matrix, addend);

        let (k, each_term) = (self.text.word("mov.u32", &[number(0)]), self.text.new_label());
        self.text.label(&each_term);
        let in_a = self.text.word("mad.lo.u32", &[row, number(a_depth), k]);
        let b_k = sparsity.map_or(k, |places| {
            let (place, pair) = (self.element_bits(places, in_a), self.text.word("shr.u32", &[k, number(1)]));
            self.text.word("mad.lo.u32", &[pair, number(4), place])
        });
        let in_b = self.text.word("mad.lo.u32", &[column, number(b_depth), b_k]);
        let copy = (matrix.copies > 1).then(|| self.text.word("and.b32", &[row, number(matrix.copies - 1)]));
        let terms = [(a, in_a), (b, in_b)].map(|((factor, staged, scale), index)| {
            self.factor(factor, Staged { copy, ..staged }, scale, index, sum.is_scaled)
        });
        sum.add(self, terms);
        self.text.repeat(&each_term, k, 1, a_depth);

        let result = sum.end(self, matrix);
        self.store_element(d, element, result);
        self.text.repeat(&each_element, done, 32, blocks * rows * columns);
        self.text.sync_warp();
        self.copy_staged(d, false);
    }

    /// The address of the byte in which an element starts, and the element's whole position.
    fn locate_element(&mut self, staged: Staged, index: Operand) -> (Operand, Operand) {
        let positions: Vec<u32> =
            staged.array.layout.places().into_iter().map(|place| staged.position(place)).collect();
        let mut position = self.module.look_up(self.text, &positions, index);
        if let Some(copy) = staged.copy {
            position = self.text.word("mad.lo.u32", &[copy, number(16 * 32), position]);
        }
        let byte = self.text.word("shr.u32", &[position, number(3)]);
        (self.text.word("add.u32", &[byte, STAGING]), position)
    }

    fn element_bits(&mut self, staged: Staged, index: Operand) -> Operand {
        let (address, position) = self.locate_element(staged, index);
        let (text, width) = (&mut *self.text, staged.array.element.bits());
        if matches!(width, 8 | 16 | 32) {
            return text.load(Type::B32, &format!("ld.shared.u{width}"), address, 0);
        }
        let address = text.word("and.b32", &[address, number(!3_u32)]);
        let low = text.load(Type::B32, "ld.shared.u32", address, 0);
        let high =
            if matches!(width, 6 | 64) { text.load(Type::B32, "ld.shared.u32", address, staged.stride) } else { low };
        if width == 64 {
            return text.pack(low, high);
        }
        let shifted = text.word("shf.r.wrap.b32", &[low, high, position]);
        text.word("and.b32", &[shifted, number((1 << width) - 1)])
    }

    fn store_element(&mut self, staged: Staged, index: Operand, bits: Operand) {
        let (address, width) = (self.locate_element(staged, index).0, staged.array.element.bits());
        if width < 64 {
            return put!(self.text, "st.shared.u{width} [{address}], {bits}");
        }
        for (row, word) in self.text.unpack(bits).into_iter().enumerate() {
            put!(self.text, "st.shared.u32 [{address}+{}], {word}", row * staged.stride);
        }
    }

    /// What an element's bits stand for: an f64 for `F64`, an integer for the integers, and an f32 for the rest.
    pub(super) fn decode(&mut self, element: Element, bits: Operand) -> Operand {
        match element {
            Element::F64 | Element::F32 | Element::I32 | Element::U8 | Element::U4 | Element::U2 => bits,
            Element::Xf32 => self.text.word("and.b32", &[bits, number(0xffff_e000_u32)]),
            Element::F16 => self.text.half_to_single(bits),
            Element::Bf16 => self.text.word("shl.b32", &[bits, number(16)]),
            Element::I8 | Element::I4 => self.text.word("bfe.s32", &[bits, number(0), number(element.bits())]),
            _ => {
                let singles: Vec<u32> =
                    (0..1 << element.bits()).map(|bits| (element.value(bits) as f32).to_bits()).collect();
                self.module.look_up(self.text, &singles, bits)
            }
        }
    }

    /// An element of C, from its bits if it is in registers.
    pub(super) fn addend(&mut self, c: &Addend, bits: Option<Operand>) -> Operand {
        let (element, constant) = match c.source {
            Source::Registers(array) => (array.element, 0),
            Source::Constant(element, bits) => (element, bits),
        };
        let ty = if element == Element::F64 { Type::B64 } else { Type::B32 };
        let bits = bits.unwrap_or_else(|| self.text.register(ty, number(constant & u64::MAX >> (64 - element.bits()))));
        let mut addend = self.decode(element, bits);
        for (_, name) in [(c.absolute, "abs"), (c.negate, "neg")].into_iter().filter(|(applies, _)| *applies) {
            addend = self.text.op(ty, &format!("{name}.f{}", ty.bits()), &[addend]);
        }
        addend
    }

    /// An element's bits, or 0 if the factor flushes it.
    pub(super) fn flush_factor(&mut self, factor: &Factor, bits: Operand) -> Operand {
        if factor.flush { self.flush(factor.array.element, bits) } else { bits }
    }

    /// An element's bits, or +0 if it is below its format's normal range.
    fn flush(&mut self, element: Element, bits: Operand) -> Operand {
        let Some(field) = element.exponent_field() else { return bits };
        let exponent = self.text.word("and.b32", &[bits, number(field)]);
        let is_normal = self.text.test("setp.ne.u32", &[exponent, number(0)]);
        self.text.word("selp.b32", &[bits, number(0), is_normal])
    }

    /// A sum in D's format.
    pub(super) fn encode(&mut self, element: Element, sum: Operand) -> Operand {
        match element {
            Element::F16 => self.text.narrow("f16", Rounding::NearestEven, sum),
            Element::Bf16 => self.text.narrow("bf16", Rounding::NearestEven, sum),
            _ => sum,
        }
    }

    /// An element of A or B. With `is_scaled` it is an f64, which holds any scaled element exactly.
    fn factor(
        &mut self,
        factor: &Factor,
        staged: Staged,
        scale: Option<Staged>,
        index: Operand,
        is_scaled: bool,
    ) -> Operand {
        let bits = self.element_bits(staged, index);
        let bits = self.flush_factor(factor, bits);
        let mut term = self.decode(factor.array.element, bits);
        if factor.negate != [false; 2] {
            let ty = if factor.array.element == Element::F64 { Type::B64 } else { Type::B32 };
            let [even, odd] = factor.negate.map(|negates| number(u64::from(negates) << (ty.bits() - 1)));
            let parity = self.text.word("and.b32", &[index, number(1)]);
            let is_even = self.text.test("setp.eq.u32", &[parity, number(0)]);
            let sign = self.text.op(ty, &format!("selp.b{}", ty.bits()), &[even, odd, is_even]);
            term = self.text.op(ty, &format!("xor.b{}", ty.bits()), &[term, sign]);
        }
        if is_scaled {
            term = self.text.pair("cvt.f64.f32", &[term]);
        }
        let Some(scale) = scale else { return term };
        let count = |array: Array| array.layout.extents().iter().product::<usize>();
        let index = self.text.word("shr.u32", &[index, number((count(factor.array) / count(scale.array)).ilog2())]);
        let bits = self.element_bits(scale, index);
        let single = self.decode(scale.array.element, bits);
        let double = self.text.pair("cvt.f64.f32", &[single]);
        self.text.pair("mul.rn.f64", &[term, double])
    }
}

/// One element of D on its way.
struct Sum {
    element: Element,
    is_scaled: bool,
    addend: Operand,
    total: Operand,
    /// If floats saturate: whether an input was infinite.
    has_infinity: Option<Operand>,
}

impl Sum {
    fn begin(emitter: &mut Emitter, matrix: &Matrix, addend: Operand) -> Sum {
        let (text, element) = (&mut *emitter.text, matrix.d.element);
        let total = match element {
            Element::F64 => text.pair("mov.b64", &[addend]),
            Element::I32 => text.word("mov.b32", &[number(0)]),
            _ => text.word("mov.b32", &[addend]),
        };
        let saturates_floats = matrix.saturate && !matches!(element, Element::I32 | Element::F64);
        let has_infinity = saturates_floats.then(|| text.test("testp.infinite.f32", &[addend]));
        Sum { element, is_scaled: matrix.a.scale.or(matrix.b.scale).is_some(), addend, total, has_infinity }
    }

    fn add(&mut self, emitter: &mut Emitter, [a, b]: [Operand; 2]) {
        let (text, total) = (&mut *emitter.text, self.total);
        match self.element {
            Element::F64 => put!(text, "fma.rn.f64 {total}, {a}, {b}, {total}"),
            Element::I32 => put!(text, "mad.lo.s32 {total}, {a}, {b}, {total}"),
            _ if self.is_scaled => {
                let wide = text.pair("cvt.f64.f32", &[total]);
                let wide = text.pair("fma.rn.f64", &[a, b, wide]);
                put!(text, "cvt.rn.f32.f64 {total}, {wide}");
            }
            _ => put!(text, "fma.rn.f32 {total}, {a}, {b}, {total}"),
        }
        for (seen, term) in self.has_infinity.into_iter().flat_map(|seen| [(seen, a), (seen, b)]) {
            let is_infinite =
                text.test(if self.is_scaled { "testp.infinite.f64" } else { "testp.infinite.f32" }, &[term]);
            put!(text, "or.pred {seen}, {seen}, {is_infinite}");
        }
    }

    fn end(self, emitter: &mut Emitter, matrix: &Matrix) -> Operand {
        if self.element == Element::I32 {
            let name = if matrix.saturate { "add.sat.s32" } else { "add.s32" };
            return emitter.text.word(name, &[self.addend, self.total]);
        }
        let mut sum = if matrix.flush_result { emitter.flush(Element::F32, self.total) } else { self.total };
        if let Some(has_infinity) = self.has_infinity {
            let largest: u32 = match self.element {
                Element::F16 => 0x477f_e000,
                Element::Bf16 => 0x7f7f_0000,
                _ => f32::MAX.to_bits(),
            };
            let text = &mut *emitter.text;
            let [most, least] = [largest, largest | 1 << 31].map(|bits| text.register(Type::B32, number(bits)));
            let below = text.word("min.NaN.f32", &[sum, most]);
            let within = text.word("max.NaN.f32", &[below, least]);
            sum = text.word("selp.b32", &[sum, within, has_infinity]);
        }
        emitter.encode(self.element, sum)
    }
}
