//! The expansions against the IR's own definitions. Those of the lifter's routines are in the instruction tests.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_ir::eval::evaluate;
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Block, Builder, Exit, FloatMode, FloatOp, Location, Op, Reg, Rounding, Type, Value};

/// A block that reads its operands from scalar pairs, and ends with its result.
fn function(types: &[Type], build: impl FnOnce(&mut Builder, &[Value]) -> Value) -> Block {
    let mut b = Builder::new(Location::default());
    let mut read = |(first, &ty)| if ty == Type::B64 { b.read_scalar_pair(first) } else { b.read(Reg::Scalar(first)) };
    let args: Vec<Value> = (0..).step_by(2).zip(types).map(&mut read).collect();
    let result = build(&mut b, &args);
    let pc = if b.ty(result) == Type::B64 { result } else { b.widen(wavetank_ir::Sign::Unsigned, result) };
    b.finish(Exit::Indirect { pc, state: pc })
}

fn run(block: &Block, args: [u64; 4]) -> u64 {
    let mut values: Vec<u64> = vec![];
    for node in &block.nodes {
        let operands = std::array::from_fn(|position| node.args.get(position).map_or(0, |arg| values[arg.index()]));
        values.push(match node.op {
            Op::Read(Reg::Scalar(number)) => args[usize::from(number / 2)] >> (32 * (number % 2)) & 0xffff_ffff,
            op => evaluate(op, node.args.first().map_or(node.ty, |&arg| block[arg].ty), operands),
        });
    }
    values[block.exit.values().next().unwrap().index()]
}

/// A float near 1, near the least normal or near the greatest, often with a long run of equal bits.
fn float(random: &mut SmallRng, format: Format) -> u64 {
    let (bias, width) = (format.bias(), format.fraction_bits as i32);
    let centre = [0, 0, bias, bias, bias, bias / 2, 2 * bias + 1][random.random_range(0..7)];
    let spread = [1, 2, width + 3][random.random_range(0..3)];
    let field = (centre + random.random_range(-spread..=spread)).clamp(0, 2 * bias + 1) as u64;
    let few = random.random_range(0..4);
    let fraction = [few, !few, random.random(), random.random::<u64>() << random.random_range(0..width)]
        [random.random_range(0..4)];
    (random.random_range(0..2) * format.sign_bit()) | field << width | fraction & (format.least_normal() - 1)
}

#[test]
fn floats_follow_every_mode() {
    use FloatOp::*;
    let mut random = SmallRng::seed_from_u64(2);
    let roundings = [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::Zero];
    let modes =
        (0..16).map(|n| FloatMode { rounding: roundings[n % 4], flush_inputs: n & 4 != 0, flush_results: n & 8 != 0 });
    for (mode, (ty, format)) in
        modes.flat_map(|mode| [(mode, (Type::B32, Format::SINGLE)), (mode, (Type::B64, Format::DOUBLE))])
    {
        let narrowing = if ty == Type::B64 { DoubleToSingle } else { SingleToHalf };
        for (op, count) in [(Add, 2), (Mul, 2), (Div, 2), (Fma, 3), (Sqrt, 1), (Min, 2), (narrowing, 1), (FmaScaled, 4)]
        {
            let block = function(&[ty, ty, ty, Type::B32][..count], |b, args| match *args {
                [x, y, z, power] => super::fma_scaled(b, mode, [x, y, z, power]),
                _ => super::float(b, op, mode, args),
            });
            let target = match op {
                DoubleToSingle => Format::SINGLE,
                SingleToHalf => Format::HALF,
                _ => format,
            };
            for _ in 0..if op == FmaScaled { 3000 } else { 600 } {
                let power = [0, 1, -1][random.random_range(0..3)] * (format.bias() + random.random_range(-60..60));
                let mut args = [(); 4].map(|()| float(&mut random, format));
                args[3] = u64::from((power + random.random_range(-2..3)) as u32);
                args[count..].fill(0);
                let (got, wanted) = (run(&block, args), evaluate(Op::Float(op, mode), ty, args));
                let are_nans = target.magnitude(got).min(target.magnitude(wanted)) > target.infinity();
                assert!(got == wanted || are_nans, "{op:?} {mode:?} {args:x?} gives {got:#x}, not {wanted:#x}");
            }
        }
    }
}
