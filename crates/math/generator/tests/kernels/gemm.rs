//! The GEMM core against the definition of a product.

use wavetank_kernels::Element::{self, *};
use wavetank_kernels::gemm::Structure::{self, *};
use wavetank_kernels::gemm::Triangle::{Lower, Upper};
use wavetank_kernels::gemm::{Gemm, Matrix, Semiring, Tile};
use wavetank_kernels::{Buffer, Error, Scalar, Target, Unary};

use crate::bench::{Array, Bench};
use crate::numbers::{NAN, Number, Random, add, round, times};

/// How a matrix lies in memory. There is a gap after each row or column.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    Columns,
    Rows,
    /// Columns, from the last to the first.
    Backward,
    /// No two elements are neighbours, and rows run backward.
    Scattered,
}

use Order::*;

/// Arrays are in the order A, B, D. C is like D.
#[derive(Clone, Debug)]
struct Case {
    elements: [Element; 3],
    /// Batches, M, N and K.
    lengths: [u64; 4],
    orders: [Order; 3],
    structures: [Structure; 3],
    /// For A, B, C and D.
    operators: [Unary; 4],
    scalars: [Number; 2],
    round: Option<[Element; 2]>,
    semiring: Semiring,
    /// Whether batches have pointers, and scalars are in device memory.
    is_indirect: bool,
    is_in_place: bool,
    tile: Option<(u32, u32)>,
    split_k: Option<u32>,
}

fn case(input: Element, lengths: [u64; 4]) -> Case {
    Case {
        elements: [input, input, if input.size() == 1 { input.arithmetic() } else { input }],
        lengths,
        orders: [Columns; 3],
        structures: [General; 3],
        operators: [Unary::Identity; 4],
        scalars: if input.is_complex() { [[2.0, -1.0], [1.0, 3.0]] } else { [[2.0, 0.0], [-3.0, 0.0]] },
        round: None,
        semiring: Semiring::PlusTimes,
        is_indirect: false,
        is_in_place: false,
        tile: None,
        split_k: None,
    }
}

/// A batch of matrices on both sides. Whatever a kernel mustn't use is NaN.
struct Operand {
    numbers: Vec<Number>,
    origin: i64,
    strides: [i64; 3],
    matrix: Matrix,
    array: Array,
    _pointers: wavetank_device::Buffer,
}

fn is_stored(structure: Structure, row: u64, column: u64) -> bool {
    structure.triangle().is_none_or(|triangle| if triangle == Lower { row >= column } else { row <= column })
}

fn indices([batches, rows, columns]: [u64; 3]) -> impl Iterator<Item = [u64; 3]> {
    (0..batches * rows * columns).map(move |at| [at / (rows * columns), at / columns % rows, at % columns])
}

fn apply(operator: Unary, [re, im]: Number) -> Number {
    match operator {
        Unary::Identity => [re, im],
        Unary::Conj => [re, -im],
        Unary::Neg => [-re, -im],
        Unary::Abs => [re.abs(), 0.0],
        Unary::Relu => [re.max(0.0), 0.0],
        Unary::Rcp => [1.0 / re, 0.0],
        other => unimplemented!("{other:?}"),
    }
}

impl Operand {
    fn new(bench: &Bench, case: &Case, index: usize, lengths: [u64; 3], mut fill: impl FnMut() -> Number) -> Self {
        let (element, structure) = (case.elements[index], case.structures[index]);
        let [batches, rows, columns] = lengths.map(|length| length as i64);
        let each = 2 * (rows + 3) * (columns + 3);
        let (origin, strides) = match case.orders[index] {
            Columns => (0, [each, 1, rows + 3]),
            Rows => (0, [each, columns + 3, 1]),
            Backward => (columns * (rows + 3), [each, 1, -rows - 3]),
            Scattered => (2 * rows, [each, -2, 2 * rows + 3]),
        };
        let offset = |at: [u64; 3]| (origin + (0..3).map(|axis| at[axis] as i64 * strides[axis]).sum::<i64>()) as usize;
        let mut numbers = vec![NAN; (batches * each) as usize];
        for at @ [_, row, column] in indices(lengths).filter(|at| is_stored(structure, at[1], at[2])) {
            numbers[offset(at)] = match (structure, fill()) {
                (UnitTriangular(_), _) if row == column => NAN,
                (Hermitian(_), [re, _]) if row == column => [re, f64::NAN],
                (_, number) => number,
            };
        }
        let array = bench.array(element, &numbers);
        let address = |offset: i64| array.buffer.address() + offset as u64 * element.size() as u64;
        let pointers =
            bench.upload(&Vec::from_iter((0..batches).flat_map(|batch| address(batch * each).to_le_bytes())));
        let (buffer, batch_stride) = match case.is_indirect {
            true => (Buffer::Array { pointers: pointers.address(), offset: origin }, 0),
            false => (Buffer::Direct(address(origin)), each),
        };
        let matrix = Matrix::strided(element, buffer, lengths, [batch_stride, strides[1], strides[2]]).unwrap();
        Self { numbers, origin, strides, matrix: Matrix { structure, ..matrix }, array, _pointers: pointers }
    }

    fn offset(&self, at: [u64; 3]) -> usize {
        (self.origin + (0..3).map(|axis| at[axis] as i64 * self.strides[axis]).sum::<i64>()) as usize
    }

    /// An element as the product sees it.
    fn get(&self, at @ [batch, row, column]: [u64; 3], operator: Unary) -> Number {
        let stored = |at| self.numbers[self.offset(at)];
        let number = match self.matrix.structure {
            UnitTriangular(_) if row == column => [1.0, 0.0],
            Hermitian(_) if row == column => [stored(at)[0], 0.0],
            structure if is_stored(structure, row, column) => stored(at),
            Symmetric(_) => stored([batch, column, row]),
            Hermitian(_) => apply(Unary::Conj, stored([batch, column, row])),
            _ => return [0.0; 2],
        };
        apply(operator, number)
    }
}

impl Case {
    fn run(&self, bench: &mut Bench) {
        let ([batches, m, n, k], [alpha, beta]) = (self.lengths, self.scalars);
        let mut random = Random(1 + m * n + k);
        // An operand that must not be read is all NaN. With rounding, A gets bits for it to drop.
        let mut operand = |index: usize, lengths, factor: Number| {
            let scale = if index == 0 && self.round.is_some() { [683.0 / 16.0, 0.0] } else { [1.0, 0.0] };
            let mut fill = || match random.number(self.elements[index]) {
                [re, im] if self.operators[index] == Unary::Rcp => [2f64.powf(re), im],
                number => times(number, scale),
            };
            Operand::new(bench, self, index, lengths, || if factor == [0.0; 2] { NAN } else { fill() })
        };
        let (a, b) = (operand(0, [batches, m, k], alpha), operand(1, [batches, k, n], alpha));
        let (c, separate) = (operand(2, [batches, m, n], beta), operand(2, [batches, m, n], [0.0; 2]));
        let d = if self.is_in_place { &c } else { &separate };

        let with =
            |operand: &Operand, index: usize| Matrix { operator: self.operators[index], ..operand.matrix.clone() };
        let mut gemm = Gemm::new(with(&a, 0), with(&b, 1), with(d, 3));
        let scalars = self.scalars.map(|number| bench.array(gemm.compute, &[number]));
        [gemm.alpha, gemm.beta] = [0, 1].map(|index| match self.is_indirect {
            true => Scalar::device(gemm.compute, scalars[index].buffer.address()),
            false => Scalar::complex(gemm.compute, self.scalars[index][0], self.scalars[index][1]),
        });
        (gemm.c, gemm.round_operands, gemm.semiring) = (Some(with(&c, 2)), self.round, self.semiring);
        (gemm.tile, gemm.split_k) = (self.tile.map(|(m, n)| Tile { m, n }), self.split_k);
        if matches!(gemm.plan(&bench.target), Err(Error::Unsupported(_))) && self.split_k == Some(1) {
            // A sweep asks for tiles that the types or the target rule out. It gets the largest that fits.
            gemm.tile = gemm.tiles(&bench.target).unwrap().into_iter().max_by_key(|tile| tile.m * tile.n);
        }
        let name = format!("{self:?}");
        bench.multiply(gemm, &name);
        d.array.assert_holds(&self.expected([&a, &b, &c, d]), &format!("{name} on {}", bench.target.name));
    }

    /// All of D's memory afterwards.
    fn expected(&self, operands @ [_, _, c, d]: [&Operand; 4]) -> Vec<Number> {
        let ([batches, m, n, k], [alpha, beta]) = (self.lengths, self.scalars);
        let factors = |index: usize, at: fn([u64; 3]) -> [u64; 3], rows| -> Vec<Number> {
            let get = |place| {
                if alpha == [0.0; 2] { [0.0; 2] } else { operands[index].get(at(place), self.operators[index]) }
            };
            let rounded = |number| self.round.map_or(number, |types| round(types[index], number));
            indices([batches, rows, k]).map(get).map(rounded).collect()
        };
        let (a, b) = (factors(0, |at| at, m), factors(1, |[batch, column, k]| [batch, k, column], n));
        let mut numbers = d.numbers.clone();
        if self.is_in_place && self.scalars == [[0.0; 2], [1.0, 0.0]] {
            return numbers;
        }
        for at @ [batch, row, column] in
            indices([batches, m, n]).filter(|at| is_stored(self.structures[2], at[1], at[2]))
        {
            let pairs = a[((batch * m + row) * k) as usize..][..k as usize]
                .iter()
                .zip(&b[((batch * n + column) * k) as usize..]);
            let old = if beta == [0.0; 2] { beta } else { times(beta, c.get(at, self.operators[2])) };
            let mut number = match self.semiring {
                Semiring::PlusTimes => add(times(alpha, pairs.map(|(a, b)| times(*a, *b)).fold([0.0; 2], add)), old),
                Semiring::MinPlus => [pairs.map(|(a, b)| alpha[0] * (a[0] + b[0])).fold(old[0], f64::min), 0.0],
                Semiring::PlusMin => {
                    [pairs.map(|(a, b)| (alpha[0] * a[0]).min(alpha[0] * b[0])).sum::<f64>() + old[0], 0.0]
                }
            };
            if matches!(self.structures[2], Hermitian(_)) && row == column {
                number[1] = 0.0;
            }
            numbers[d.offset(at)] = apply(self.operators[3], number);
        }
        numbers
    }
}

#[test]
fn one_kernel_serves_every_small_problem() {
    let mut bench = Bench::new("gfx90a");
    let base = case(C32, [2, 37, 33, 19]);
    for (index, orders) in [[Columns; 3], [Rows, Rows, Columns], [Columns, Rows, Rows]].into_iter().enumerate() {
        let operators = [[Unary::Conj, Unary::Identity][index % 2], Unary::Conj, Unary::Identity, Unary::Identity];
        Case { orders, operators, is_indirect: index == 1, is_in_place: index == 2, ..base.clone() }.run(&mut bench);
    }
    for lengths in [[1, 1, 1, 1], [1, 64, 32, 48], [3, 5, 4, 0], [1, 0, 4, 4]] {
        Case { lengths, ..base.clone() }.run(&mut bench);
    }
    for scalars in [[[0.0; 2], [2.0, 0.0]], [[1.0, 0.0], [0.0; 2]], [[0.0; 2]; 2]] {
        Case { scalars, is_indirect: true, ..base.clone() }.run(&mut bench);
    }
    assert_eq!(bench.compiled(), 1);
}

#[test]
fn each_kind_of_multiplier() {
    for (target, element, orders) in [
        ("gfx908", F16, [Columns, Rows, Columns]),
        ("gfx942", F64, [Rows, Backward, Rows]),
        ("gfx1030", I8, [Backward, Columns, Columns]),
        ("gfx1100", Bf16, [Rows, Columns, Columns]),
        ("gfx1201", Fp8, [Columns, Columns, Scattered]),
        ("gfx900", F32, [Columns, Rows, Columns]),
    ] {
        Case { orders, tile: Some((64, 64)), ..case(element, [1, 72, 68, 144]) }.run(&mut Bench::new(target));
    }
}

#[test]
fn odd_sizes_keep_their_wide_loads() {
    let case = Case {
        orders: [Columns, Rows, Columns],
        is_in_place: true,
        tile: Some((64, 64)),
        ..case(F16, [1, 67, 129, 71])
    };
    case.run(&mut Bench::new("gfx950"));
}

/// Clang 22 miscompiled this while the sums could be taken apart inside the loop.
#[test]
fn mixed_types_in_a_narrow_tile() {
    let (elements, orders) = ([Bf16, Fp8Fnuz, Bf16], [Columns, Columns, Rows]);
    Case { elements, orders, tile: Some((128, 16)), ..case(Bf16, [1, 144, 16, 160]) }.run(&mut Bench::new("gfx908"));
}

#[test]
fn structured_matrices() {
    let mut bench = Bench::new("gfx1100");
    for [a, b, d] in [
        [Hermitian(Lower), UnitTriangular(Upper), Hermitian(Upper)],
        [Hermitian(Upper), Triangular(Lower), Hermitian(Lower)],
    ] {
        let case = Case { structures: [a, b, d], is_in_place: true, ..case(C32, [1, 70, 70, 70]) };
        case.run(&mut bench);
        Case { scalars: [[0.0; 2], [1.0, 0.0]], ..case }.run(&mut bench);
    }
    assert_eq!(bench.compiled(), 1);
}

#[test]
fn split_k_with_operators_and_rounding() {
    let operators = [Unary::Abs, Unary::Rcp, Unary::Neg, Unary::Relu];
    Case { operators, round: Some([Bf16; 2]), split_k: Some(3), ..case(F32, [2, 20, 9, 150]) }
        .run(&mut Bench::new("gfx90a"));
}

#[test]
fn min_plus() {
    let mut bench = Bench::new("gfx906");
    for (alpha, beta, k) in [(-2.0, 3.0, 5), (0.0, 1.0, 5), (1.0, 0.0, 2), (1.0, 1.0, 0)] {
        let scalars = [[alpha, 0.0], [beta, 0.0]];
        Case { semiring: Semiring::MinPlus, scalars, ..case(F32, [1, 9, 7, k]) }.run(&mut bench);
    }
}

#[test]
fn offsets_beyond_32_bits() {
    const STRIDE: usize = 5 << 28;
    let mut bench = Bench::with_check("gfx90a", false);
    // Only the pages that are touched take memory. A is the first two rows, and D the next two.
    let mut large = bench.zeros(4 * STRIDE as u64 + 16);
    for (at, value) in [(0, 1f32), (1, 2.0), (STRIDE, 3.0), (STRIDE + 1, 4.0)] {
        large.bytes_mut()[4 * at..][..4].copy_from_slice(&value.to_le_bytes());
    }
    let b = bench.array(F32, &[1.0, 10.0, 100.0, 1000.0].map(|re| [re, 0.0]));
    let matrix = |address, stride| Matrix::strided(F32, Buffer::Direct(address), [1, 2, 2], [0, 1, stride]).unwrap();
    let (a, d) = (matrix(large.address(), STRIDE as i64), matrix(large.address() + 8, STRIDE as i64));
    bench.multiply(Gemm::new(a, matrix(b.buffer.address(), 2), d), "a stride of 5 GiB");
    let found =
        [2, 3, STRIDE + 2, STRIDE + 3].map(|at| f32::from_le_bytes(large.bytes()[4 * at..][..4].try_into().unwrap()));
    assert_eq!(found, [31.0, 42.0, 3100.0, 4200.0]);
}

#[test]
fn new_sizes_and_addresses_reuse_a_kernel() {
    let source = |[m, n, k]: [u64; 3]| {
        let matrix = |rows, columns| {
            Matrix::strided(F16, Buffer::Direct(rows << 12), [1, rows, columns], [0, 1, rows as i64 + 1]).unwrap()
        };
        Gemm::new(matrix(m, k), matrix(k, n), matrix(m, n)).generate(&Target::new("gfx1100")).unwrap().remove(0).source
    };
    for lengths in [[2048, 3001, 512], [5000, 4096, 1000], [12288, 1500, 72]] {
        assert_eq!(source(lengths), source([4096; 3]), "{lengths:?}");
    }
}

#[test]
fn contradictions_are_named() {
    let matrix = |element, lengths| Matrix::strided(element, Buffer::Direct(0), lengths, [0, 1, 0]).unwrap();
    let refusal = |gemm: Gemm| gemm.generate(&Target::new("gfx900")).unwrap_err().to_string();
    let (square, long) = (matrix(F32, [1, 4, 4]), matrix(F32, [1, 1 << 31, 4]));
    let good = Gemm::new(square.clone(), square.clone(), square);
    let b = matrix(F32, [1, 5, 4]);
    assert_eq!(refusal(Gemm { b, ..good.clone() }), "B has the lengths [1, 5, 4], where the product needs [1, 4, 4]");
    assert_eq!(refusal(Gemm { a: long.clone(), d: long, ..good.clone() }), "M is 2147483648, and must be below 2^31");
    assert_eq!(refusal(Gemm { a: matrix(C32, [1, 4, 4]), ..good.clone() }), "A is c32, which sums in f32 cannot hold");
    assert!(refusal(Gemm { tile: Some(Tile { m: 256, n: 256 }), ..good }).contains("these do: 32x32"));
}

const TARGETS: [&str; 12] = [
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    "gfx1250",
];

/// `$SEEDS` is a range, such as `0..50`, and `$TARGETS` a list with commas.
pub fn sweep(mut run: impl FnMut(u64, &mut Random, &mut Bench)) {
    let seeds = std::env::var("SEEDS").unwrap_or("0..144".into());
    let (from, to) = seeds.split_once("..").expect("SEEDS is a range");
    let targets = std::env::var("TARGETS").unwrap_or(TARGETS.join(","));
    let targets: Vec<&str> = targets.split(',').collect();
    let failed: Vec<u64> = (from.parse().unwrap()..to.parse().unwrap())
        .filter(|&seed: &u64| {
            let mut random = Random((seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let mut bench = Bench::new(targets[seed as usize % targets.len()]);
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed, &mut random, &mut bench))).is_err()
        })
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

/// Any 144 seeds in a row pair every target with every type.
#[test]
#[ignore = "compiles a kernel for each seed"]
fn sweep_products() {
    sweep(|seed, random, bench| {
        let element = Element::ALL[(seed / 12 + seed) as usize % 12];
        let (long, short) = (random.pick(&[64, 128, 128, 256, 256]), random.pick(&[16, 32, 64, 128, 128, 256]));
        let (tile_m, tile_n) = random.pick(&[(long, short), (short, long)]);
        let mut length = |about: u32| u64::from(about) + random.pick(&[0, 16, 16, 16, 32, 4, 2, 3]);
        let lengths = [1 + seed % 2, length(tile_m), length(tile_n), length(if element.size() > 2 { 48 } else { 144 })];
        let mut case = Case { tile: Some((tile_m, tile_n)), split_k: Some(1), ..case(element, lengths) };
        case.orders = [0; 3].map(|_| random.pick(&[Columns, Columns, Columns, Rows, Rows, Rows, Backward, Scattered]));
        (case.is_indirect, case.is_in_place) = (random.below(4) == 0, random.below(2) == 0);
        let (triangle, is_real) = (
            random.pick(&[Lower, Upper]),
            element.arithmetic().real() == element.arithmetic() && !element.is_integer(),
        );
        match random.below(16) {
            0 | 1 => {
                let side = random.below(2) as usize;
                case.lengths[3] = case.lengths[1 + side];
                case.structures[side] = random.pick(&[Symmetric, Hermitian, Triangular, UnitTriangular])(triangle);
            }
            2 => case.structures[2] = random.pick(&[Triangular, Hermitian])(triangle),
            3 if is_real => case.semiring = random.pick(&[Semiring::MinPlus, Semiring::PlusMin]),
            4 if !element.is_complex() => case.operators = [Unary::Abs, Unary::Neg, Unary::Relu, Unary::Abs],
            5 if is_real => case.elements[1] = random.pick(&[F16, Bf16, F32, Fp8, Bf8, Fp8Fnuz, Bf8Fnuz]),
            6 if element == F32 => case.round = Some([random.pick(&[F16, Bf16, Fp8, Bf8Fnuz]); 2]),
            7 => (case.tile, case.split_k) = (Some((64, 64)), Some(2)),
            8 if element.is_float8() => case.elements[2] = element,
            _ => {}
        }
        case.run(bench);
    });
}
