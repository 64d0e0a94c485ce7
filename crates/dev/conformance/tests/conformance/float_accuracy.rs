//! Floating-point instructions over many inputs, against the host's arithmetic and its f64 library.
//! With `--nocapture` it prints the errors of docs/results/correctness.md; `WAVETANK_SAMPLES` sets how many inputs.

use std::f64::consts::TAU;
use std::sync::Arc;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_api::setup::Engines;
use wavetank_conformance::{Setting, assemble};
use wavetank_device::{Buffer, Gpu};
use wavetank_interp::Interpreter;
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Location, Rounding, scalar};
use wavetank_isa::{Family, WaveSize};
use wavetank_lift::Lifter;
use wavetank_machine::{Backend, Outcome, Reach, Wave};

/// The one family that has every function.
const SETTING: Setting = Setting { family: Family::Gfx1250, wave_size: WaveSize::Wave32 };
const KEEP_DENORMALS: u32 = 0xf0;

fn samples() -> usize {
    std::env::var("WAVETANK_SAMPLES").map_or(1 << 18, |count| count.parse().expect("WAVETANK_SAMPLES is a number"))
}

/// Runs a program on each set of inputs, which it finds in `v[2:3]`, `v[4:5]` and so on, and passes on `v[0:1]`.
fn sweep<const N: usize>(program: &str, inputs: impl Iterator<Item = [u64; N]>, mut check: impl FnMut([u64; N], u64)) {
    let text = format!("{}\ns_trap 2", program.replace(';', "\n"));
    let code = assemble(SETTING, &[&text]).unwrap().remove(0).unwrap();
    let device = Engines::default().plain_device(Gpu::for_target(SETTING.target())).unwrap();
    let mut image = Buffer::new(&device, code.len() as u64, "code").unwrap();
    image.bytes_mut().copy_from_slice(&code);
    let mut runner = Interpreter::new(Arc::new(Lifter::new(SETTING.target()))).runner();
    let (mut wave, mut inputs, memory) = (Wave::default(), inputs.peekable(), device.memory().pin());
    wave.scalars[usize::from(scalar::EXEC)] = u32::MAX;
    while inputs.peek().is_some() {
        let batch: Vec<[u64; N]> = inputs.by_ref().take(SETTING.lanes()).collect();
        wave.location = Location::entry(image.address(), SETTING.lanes(), KEEP_DENORMALS);
        for (lane, operands) in batch.iter().enumerate() {
            for word in 0..2 * N {
                wave.vector_mut(2 + word)[lane] = (operands[word / 2] >> (word % 2 * 32)) as u32;
            }
        }
        let outcome = runner.run(&mut wave, &mut Reach::plain(&mut [], &memory), &mut 1);
        assert!(matches!(outcome, Outcome::Event { .. }), "{program}: {outcome:?}");
        for (lane, &operands) in batch.iter().enumerate() {
            check(operands, u64::from(wave.vector(0)[lane]) | u64::from(wave.vector(1)[lane]) << 32);
        }
    }
}

fn value(format: Format, bits: u64) -> f64 {
    match format {
        Format::HALF => f16::from_bits(bits as u16).into(),
        Format::BFLOAT => bf16::from_bits(bits as u16).into(),
        Format::SINGLE => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Numbers of every exponent, often at the ends of the range, and often with few bits or nearly all set.
fn awkward(format: Format, random: &mut SmallRng) -> u64 {
    let (top, near) = (2 * format.bias() as u64 + 1, u64::from(format.fraction_bits).min(format.bias() as u64) + 3);
    let field = match random.random_range(0..6) {
        0 => 0,
        1 => random.random_range(0..near),
        2 => top - random.random_range(0..4),
        3 => top / 2 + random.random_range(0..near / 2),
        _ => random.random_range(0..top),
    };
    let (bits, shift): (u64, u32) = (random.random(), random.random_range(0..format.fraction_bits));
    let fraction =
        [bits, bits << shift, (bits % format.least_normal()) >> shift, !(bits & 3)][random.random_range(0..4)];
    random.random::<u64>() & format.sign_bit() | field << format.fraction_bits | (fraction % format.least_normal())
}

fn awkward_sets<const N: usize>(format: Format) -> impl Iterator<Item = [u64; N]> {
    let mut random = SmallRng::seed_from_u64(1);
    (0..samples()).map(move |_| std::array::from_fn(|_| awkward(format, &mut random)))
}

/// In units of the last place of the exact result.
fn error(format: Format, result: f64, exact: f64) -> f64 {
    let limit = 2f64.powi(format.bias() + 1);
    if result.is_nan() || exact.is_nan() {
        return if same(result, exact) { 0.0 } else { f64::INFINITY };
    }
    let (result, exact) = (result.clamp(-limit, limit), exact.clamp(-limit, limit));
    let binade = f64::from_bits(exact.to_bits() & Format::DOUBLE.infinity()).max(value(format, format.least_normal()));
    (result - exact).abs() / binade * format.least_normal() as f64
}

/// Folds the angle into a quarter turn first, so that the zeros are exact.
fn sine_of_turns(turns: f64) -> f64 {
    let angle = turns - turns.round();
    (TAU * angle.abs().min(0.5 - angle.abs())).sin().copysign(angle)
}

#[test]
fn transcendentals_are_within_their_bounds() {
    /// The name, the function, whether its f32 form flushes, and its bound there.
    type Function = (&'static str, fn(f64) -> f64, bool, f64);
    let functions: [Function; 8] = [
        ("rcp", f64::recip, true, 0.5),
        ("sqrt", f64::sqrt, true, 0.5),
        ("rsq", |x| x.sqrt().recip(), true, 0.501),
        ("exp", f64::exp2, true, 1.0),
        ("log", f64::log2, true, 1.0),
        ("sin", sine_of_turns, false, 2.5),
        ("cos", |turns| sine_of_turns(0.25 - (turns - turns.round()).abs()), false, 2.5),
        ("tanh", f64::tanh, false, 2.5),
    ];
    for (suffix, half, format) in
        [("f32", "", Format::SINGLE), ("f16", ".l", Format::HALF), ("bf16", ".l", Format::BFLOAT)]
    {
        for (name, function, flushes, bound) in functions {
            let is_single = format == Format::SINGLE;
            let flush = |x: f64| if is_single && flushes && x.abs() < f32::MIN_POSITIVE.into() { x * 0.0 } else { x };
            let (codes, mut worst) = (2 * format.sign_bit(), (0.0, 0));
            let inputs = (0..codes).step_by(if is_single { (codes as usize / samples()) | 1 } else { 1 });
            sweep(&format!("v_{name}_{suffix} v0{half}, v2{half}"), inputs.map(|x| [x]), |[x], result| {
                let result = value(format, result);
                let error = error(format, result, flush(function(flush(value(format, x)))));
                worst = if error > worst.0 { (error, x) } else { worst };
                assert!(result.abs() <= 1.0 || result.is_nan() || flushes, "{name}({x:#x}) leaves [-1, 1]");
            });
            println!("v_{name}_{suffix}: {:.3} ULP at {:#x}", worst.0, worst.1);
            assert!(worst.0 <= if is_single { bound } else { 0.501 }, "v_{name}_{suffix}: {worst:x?}");
        }
    }
}

/// Numerators and denominators whose quotient is as near to halfway between two numbers as a quotient can be.
fn hardest_quotients(format: Format) -> impl Iterator<Item = [u64; 2]> {
    let (mut random, precision) = (SmallRng::seed_from_u64(2), format.fraction_bits + 1);
    let one = move || {
        let denominator = random.random_range(format.least_normal()..2 * format.least_normal()) | 1;
        let inverse = (0..6).fold(denominator, |x, _| x.wrapping_mul(2u64.wrapping_sub(denominator.wrapping_mul(x))));
        // `midpoint * denominator` is then one away from a multiple of 2^(precision + 1).
        let midpoint = if random.random() { inverse } else { inverse.wrapping_neg() } % (2 << precision);
        let numerator = ((u128::from(midpoint) * u128::from(denominator) + 1) >> (precision + 1)) as u64;
        let [n, d] = [numerator, denominator]
            .map(|bits| awkward(format, &mut random) & format.infinity() | (bits % format.least_normal()));
        (numerator >= format.least_normal()).then_some([n, d])
    };
    std::iter::repeat_with(one).flatten().take(samples())
}

#[test]
fn the_compilers_division_is_exact() {
    let single = "v_div_scale_f32 v6, null, v4, v4, v2; v_rcp_f32 v7, v6; v_div_scale_f32 v8, vcc_lo, v2, v4, v2
        v_fma_f32 v9, -v6, v7, 1.0; v_fmac_f32 v7, v9, v7; v_mul_f32 v9, v8, v7; v_fma_f32 v10, -v6, v9, v8
        v_fmac_f32 v9, v10, v7; v_fma_f32 v6, -v6, v9, v8; v_div_fmas_f32 v6, v6, v7, v9; v_div_fixup_f32 v0, v6, v4, v2";
    let double = "v_div_scale_f64 v[6:7], null, v[4:5], v[4:5], v[2:3]; v_rcp_f64 v[8:9], v[6:7]
        v_fma_f64 v[10:11], -v[6:7], v[8:9], 1.0; v_fma_f64 v[8:9], v[8:9], v[10:11], v[8:9]
        v_fma_f64 v[10:11], -v[6:7], v[8:9], 1.0; v_fma_f64 v[8:9], v[8:9], v[10:11], v[8:9]
        v_div_scale_f64 v[10:11], vcc_lo, v[2:3], v[4:5], v[2:3]; v_mul_f64 v[12:13], v[10:11], v[8:9]
        v_fma_f64 v[6:7], -v[6:7], v[12:13], v[10:11]; v_div_fmas_f64 v[6:7], v[6:7], v[8:9], v[12:13]
        v_div_fixup_f64 v[0:1], v[6:7], v[4:5], v[2:3]";
    // A branch hides the sequence from the lifter, which then follows each step.
    for fixup in ["v_div_fixup", "s_branch 0; v_div_fixup"] {
        let [single, double] = [single, double].map(|program| program.replace("v_div_fixup", fixup));
        sweep(&single, awkward_sets(Format::SINGLE).chain(hardest_quotients(Format::SINGLE)), |[n, d], quotient| {
            let expected = f32::from_bits(n as u32) / f32::from_bits(d as u32);
            assert!(same(value(Format::SINGLE, quotient), expected.into()), "{n:#x} / {d:#x} gives {quotient:#x}");
        });
        sweep(&double, awkward_sets(Format::DOUBLE).chain(hardest_quotients(Format::DOUBLE)), |[n, d], quotient| {
            let expected = f64::from_bits(n) / f64::from_bits(d);
            assert!(same(f64::from_bits(quotient), expected), "{n:#x} / {d:#x} gives {quotient:#x}");
        });
    }
}

/// Exact integer arithmetic shares nothing with the lifter's way, which is to round to odd in f32.
#[test]
fn narrow_fused_multiply_adds_round_once() {
    let programs =
        [("v_fma_f16 v0.l, v2.l, v4.l, v6.l", Format::HALF), ("v_pk_fma_bf16 v0, v2, v4, v6", Format::BFLOAT)];
    for (program, format) in programs {
        sweep(program, awkward_sets::<3>(format), |operands, result| {
            let [a, b, c] = operands.map(|bits| value(format, bits));
            let expected = match operands.map(|bits| format.unpack(bits)) {
                [Some(a), Some(b), Some(c)] => {
                    value(format, a.times(b).plus(c, Rounding::NearestEven).round(format, Rounding::NearestEven, false))
                }
                _ => a.mul_add(b, c),
            };
            assert!(same(value(format, result), expected), "{program} of {operands:x?} gives {result:#x}");
        });
    }
}

#[test]
fn ldexp_rounds_once() {
    let programs = [("v_ldexp_f32 v0, v2, v4", Format::SINGLE), ("v_ldexp_f64 v[0:1], v[2:3], v4", Format::DOUBLE)];
    for (program, format) in programs {
        let (mut random, span) = (SmallRng::seed_from_u64(3), 3 * format.bias());
        let inputs = awkward_sets(format).map(|[x]| [x, random.random_range(-span..span) as u64]);
        sweep(program, inputs, |[x, power], result| {
            let expected =
                format.unpack(x).map_or(x, |x| x.scaled(power as i32).round(format, Rounding::NearestEven, false));
            assert!(same(value(format, result), value(format, expected)), "{program} of {x:#x}, {}", power as i32);
        });
    }
}
