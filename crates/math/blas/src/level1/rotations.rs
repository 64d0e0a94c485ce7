//! The construction of rotations. In host pointer mode all their operands are host scalars, so the host does the work.
//!
//! Both sides work in double precision, and round what they store.
#![allow(unsafe_code, reason = "it uses the caller's host pointers")]

use super::program;
use crate::call::Call;
use crate::host;
use crate::operands::{Argument, Array, Scalar};
use crate::program::{GRID_LIMIT, groups};
use crate::status::{Result, Status};
use crate::types::Type;

const THREADS: u32 = 64;

/// Finds the Givens rotation that zeroes b.
pub fn rotg(call: &Call) -> Result<()> {
    let on_host = if call.ty().is_complex() { complex_givens } else { real_givens };
    construct(call, "blas_rotg", ["a", "b", "c", "s"], on_host)
}

/// Finds the modified Givens rotation that zeroes y1.
pub fn rotmg(call: &Call) -> Result<()> {
    construct(call, "blas_rotmg", ["d1", "d2", "x1", "y1", "param"], modified_givens)
}

fn construct<const N: usize>(
    call: &Call,
    kernel: &'static str,
    operands: [&str; N],
    on_host: fn([HostNumbers; N]) -> Result<()>,
) -> Result<()> {
    let (batches, arrays) = (call.batch_count(), operands.map(|name| call.array(name)));
    if batches <= 0 {
        return Ok(());
    }
    Status::InvalidPointer.when(arrays.iter().any(Array::is_null))?;
    if !call.has_device_pointers() {
        for batch in 0..batches {
            let numbers = arrays.map(|array| HostNumbers::of(array, batch));
            Status::InvalidPointer.when(numbers.iter().any(|numbers| numbers.address == 0))?;
            on_host(numbers)?;
        }
        return Ok(());
    }
    let mut arguments: Vec<&dyn Argument> = vec![&batches];
    arguments.extend(arrays.iter().map(|array| array as &dyn Argument));
    let program = program(include_str!("rotations.hip")).with_type("T", call.ty());
    call.launch(&program, kernel, [groups(batches, THREADS.into()).min(GRID_LIMIT), 1, 1], [THREADS, 1, 1], &arguments)
}

/// The operand of one problem, in host memory.
#[derive(Clone, Copy)]
struct HostNumbers {
    address: u64,
    ty: Type,
}

impl HostNumbers {
    fn of(array: Array, batch: i64) -> HostNumbers {
        let address = if array.indirect {
            let mut pointer = [0; 8];
            // SAFETY: in host pointer mode, these arguments point to each batch's numbers, or to pointers to them.
            unsafe { host::read(array.address + 8 * batch as u64, &mut pointer) };
            u64::from_ne_bytes(pointer)
        } else {
            array.address.wrapping_add_signed(batch * array.stride * array.ty.bytes())
        };
        HostNumbers { address, ty: array.ty }
    }

    /// The real and imaginary parts of the first element.
    fn get(self) -> [f64; 2] {
        Scalar::at(self.address, self.ty, false).known().unwrap_or_default()
    }

    /// Stores real numbers, of which a complex element has two, from position `first` on.
    fn set(self, first: u64, values: &[f64]) -> Result<()> {
        let real = self.ty.real();
        let encode = |&value: &f64| {
            if real == Type::F32 { (value as f32).to_ne_bytes().to_vec() } else { value.to_ne_bytes().to_vec() }
        };
        // SAFETY: in host pointer mode, these arguments point to each batch's numbers, or to pointers to them.
        unsafe {
            host::write(self.address + first * real.bytes() as u64, &Vec::from_iter(values.iter().flat_map(encode)))
        }
    }
}

fn real_givens([first, second, cosine, sine]: [HostNumbers; 4]) -> Result<()> {
    let (a, b) = (first.get()[0], second.get()[0]);
    let a_leads = a.abs() > b.abs();
    let r = a.hypot(b).copysign(if a_leads { a } else { b });
    let (c, s) = if r == 0.0 { (1.0, 0.0) } else { (a / r, b / r) };
    // From this one number, a caller can rebuild both c and s.
    let z = match () {
        () if a_leads || r == 0.0 => s,
        () if c == 0.0 => 1.0,
        () => 1.0 / c,
    };
    [(first, r), (second, z), (cosine, c), (sine, s)].iter().try_for_each(|(to, value)| to.set(0, &[*value]))
}

fn complex_givens([first, second, cosine, sine]: [HostNumbers; 4]) -> Result<()> {
    let (a, b) = (first.get(), second.get());
    let size = a[0].hypot(a[1]);
    let (r, c, s) = if size == 0.0 {
        (b, 0.0, [1.0, 0.0])
    } else {
        // r keeps the phase of a, and s is that phase times conj(b) / |r|.
        let norm = size.hypot(b[0].hypot(b[1]));
        let (phase, b) = (a.map(|part| part / size), b.map(|part| part / norm));
        let s = [phase[0] * b[0] + phase[1] * b[1], phase[1] * b[0] - phase[0] * b[1]];
        (phase.map(|part| part * norm), size / norm, s)
    };
    first.set(0, &r)?;
    cosine.set(0, &[c])?;
    sine.set(0, &s)
}

/// The factor that a row of the matrix takes on, so that its weight, divided by the square, is within 2^-24 to 2^24.
fn rescaling(mut weight: f64) -> f64 {
    const STEP: f64 = 4096.0;
    let mut factor = 1.0;
    while weight != 0.0 && weight.is_finite() && (weight.abs() <= 1.0 / (STEP * STEP) || weight.abs() >= STEP * STEP) {
        let step = if weight.abs() < 1.0 { 1.0 / STEP } else { STEP };
        factor *= step;
        weight /= step * step;
    }
    factor
}

/// `param` gets a flag, then the matrix by columns. The flag -2 means the identity, 0 that the diagonal holds ones,
/// 1 that the other entries are -1 and 1, and -1 that all four are stored.
fn modified_givens([first_weight, second_weight, first, second, param]: [HostNumbers; 5]) -> Result<()> {
    let [d1, d2, x, y] = [first_weight, second_weight, first, second].map(|number| number.get()[0]);
    let store = |values: [f64; 3]| {
        [first_weight, second_weight, first].iter().zip(values).try_for_each(|(to, value)| to.set(0, &[value]))
    };
    let is_invalid = d1 < 0.0;
    if !is_invalid && d2 * y == 0.0 {
        return param.set(0, &[-2.0]);
    }
    // The larger weighted component is the pivot.
    let x_leads = (d1 * x * x).abs() > (d2 * y * y).abs();
    let ([pivot_weight, pivot], [other_weight, other]) = if x_leads { ([d1, x], [d2, y]) } else { ([d2, y], [d1, x]) };
    let (ratio, weighted) = (other / pivot, other_weight * other / (pivot_weight * pivot));
    let growth = 1.0 + ratio * weighted;
    if is_invalid || growth <= 0.0 || pivot_weight < 0.0 {
        store([0.0; 3])?;
        return param.set(0, &[-1.0, 0.0, 0.0, 0.0, 0.0]);
    }
    let (e1, e2) = (pivot_weight / growth, other_weight / growth);
    let (top, bottom) = (rescaling(e1), rescaling(e2));
    store([e1 / top / top, e2 / bottom / bottom, pivot * growth * top])?;
    let [h11, h21, h12, h22] = if x_leads { [1.0, -ratio, weighted, 1.0] } else { [weighted, -1.0, 1.0, ratio] };
    if top != 1.0 || bottom != 1.0 {
        param.set(0, &[-1.0, h11 * top, h21 * bottom, h12 * top, h22 * bottom])
    } else if x_leads {
        param.set(0, &[0.0]).and(param.set(2, &[h21, h12]))
    } else {
        param.set(0, &[1.0, h11]).and(param.set(4, &[h22]))
    }
}
