//! Operations that PTX lacks, as IR that it has. Being IR, they are tested against the IR's definitions on the CPU.

mod floats;
mod routines;
#[cfg(test)]
mod tests;

pub(crate) use floats::{float, fma_scaled};
pub(crate) use routines::{has_routine, routine, update};
use wavetank_ir::eval::float::exact::Format;
use wavetank_ir::{Builder, Sign, Type, Value};

fn format_of(builder: &Builder, value: Value) -> Format {
    if builder.ty(value) == Type::B64 { Format::DOUBLE } else { Format::SINGLE }
}

fn magnitude(b: &mut Builder, format: Format, x: Value) -> Value {
    b.and(x, format.sign_bit() - 1)
}

/// `x`, or a zero of its sign if `condition` holds.
fn zero_if(b: &mut Builder, format: Format, condition: Value, x: Value) -> Value {
    let zero = b.and(x, format.sign_bit());
    b.select(condition, zero, x)
}

fn is_tiny(b: &mut Builder, format: Format, x: Value) -> Value {
    let size = magnitude(b, format, x);
    b.less(Sign::Unsigned, size, format.least_normal())
}

fn flushed(b: &mut Builder, format: Format, x: Value) -> Value {
    let tiny = is_tiny(b, format, x);
    zero_if(b, format, tiny, x)
}
