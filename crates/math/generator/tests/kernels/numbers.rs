//! Numbers on the host: every element type is held as a pair of `f64`.

use half::{bf16, f16};
use wavetank_kernels::Element::{self, *};

pub type Number = [f64; 2];

pub const NAN: Number = [f64::NAN; 2];

pub fn add(a: Number, b: Number) -> Number {
    [a[0] + b[0], a[1] + b[1]]
}

pub fn times(a: Number, b: Number) -> Number {
    [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
}

/// A xorshift generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 32) % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// A small integer, which every type holds and every order of summation keeps exact.
    pub fn number(&mut self, element: Element) -> Number {
        let [re, im] = [0; 2].map(|_| self.below(7) as f64 - 3.0);
        [re, if element.is_complex() { im } else { 0.0 }]
    }
}

/// An 8-bit float's value, by the OCP specification and by the CDNA 3 manual.
fn float8(element: Element, code: u8) -> f64 {
    let (mantissa_bits, bias) = match element {
        Fp8 => (3, 7),
        Bf8 => (2, 15),
        Fp8Fnuz => (3, 8),
        _ => (2, 16),
    };
    let (exponent, fraction) = (
        i32::from(code & 0x7f) >> mantissa_bits,
        f64::from(code % (1 << mantissa_bits)) / f64::from(1 << mantissa_bits),
    );
    let size = match (element, code & 0x7f) {
        (Fp8Fnuz | Bf8Fnuz, _) if code == 0x80 => f64::NAN,
        (Fp8, 0x7f) | (Bf8, 0x7d..) => f64::NAN,
        (Bf8, 0x7c) => f64::INFINITY,
        _ if exponent == 0 => fraction * 2f64.powi(1 - bias),
        _ => (1.0 + fraction) * 2f64.powi(exponent - bias),
    };
    if code >= 0x80 { -size } else { size }
}

/// The nearest finite value, with ties to the even code.
fn nearest_float8(element: Element, value: f64) -> u8 {
    if value.is_nan() {
        return (0..=255).find(|&code| float8(element, code).is_nan()).unwrap();
    }
    let finite = (0..=255).filter(|&code| float8(element, code).is_finite());
    finite.min_by_key(|&code| ((float8(element, code) - value).abs().to_bits(), code % 2)).unwrap()
}

pub fn encode(element: Element, [re, im]: Number) -> Vec<u8> {
    match element {
        F16 => f16::from_f64(re).to_le_bytes().into(),
        Bf16 => bf16::from_f64(re).to_le_bytes().into(),
        F32 => (re as f32).to_le_bytes().into(),
        F64 => re.to_le_bytes().into(),
        C32 | C64 => [re, im].into_iter().flat_map(|part| encode(element.real(), [part, 0.0])).collect(),
        // Integers have no NaN, so they get another value that shows when it is used.
        I8 => vec![if re.is_nan() { 99 } else { re as i8 as u8 }],
        I32 => (if re.is_nan() { 99_999 } else { re as i32 }).to_le_bytes().into(),
        Fp8 | Bf8 | Fp8Fnuz | Bf8Fnuz => vec![nearest_float8(element, re)],
    }
}

pub fn decode(element: Element, bytes: &[u8]) -> Number {
    let re = match element {
        F16 => f16::from_le_bytes(bytes.try_into().unwrap()).to_f64(),
        Bf16 => bf16::from_le_bytes(bytes.try_into().unwrap()).to_f64(),
        F32 => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
        F64 => f64::from_le_bytes(bytes.try_into().unwrap()),
        C32 | C64 => {
            let (re, im) = bytes.split_at(bytes.len() / 2);
            return [re, im].map(|part| decode(element.real(), part)[0]);
        }
        I8 => (bytes[0] as i8).into(),
        I32 => i32::from_le_bytes(bytes.try_into().unwrap()).into(),
        Fp8 | Bf8 | Fp8Fnuz | Bf8Fnuz => float8(element, bytes[0]),
    };
    [re, 0.0]
}

pub fn round(element: Element, number: Number) -> Number {
    decode(element, &encode(element, number))
}

/// Whether they are equal, or both NaN.
pub fn same(a: Number, b: Number) -> bool {
    a.iter().zip(b).all(|(a, b)| *a == b || a.is_nan() && b.is_nan())
}
