//! A view as source: a function for each dimension, from its index to what that adds to an element's place.
//!
//! For a view `a` with a dimension `m`, `a_m(index)` gives a `place`. The places of all dimensions add up to the
//! element's, whose `offset` counts from the buffer, and `a_inside(place)` says that it isn't padding. `a_m_stride` is
//! the dimension's [inner stride](View::inner_stride).

use super::{Digit, View};
use crate::{Value, Writer};

/// How a kernel counts offsets.
#[derive(Clone, Copy)]
struct Units {
    /// The units in an element.
    scale: i64,
    /// The element that has offset 0.
    base: i64,
    offset_type: &'static str,
}

impl Units {
    /// Sums wrap, so that only a whole offset has to fit its type.
    fn value(self, elements: i64) -> Value {
        let units = elements * self.scale;
        match self.offset_type {
            "i64" => Value::I64(units),
            "i32" => Value::I32(units as i32),
            _ => Value::U32(units as u32),
        }
    }
}

impl View {
    /// Declares the view in a kernel, with a name for each dimension. Offsets count elements, in 32 bits if they fit.
    /// An index is a `u32`, or a `u64` in a dimension of 2^31 or more.
    pub fn declare(&self, writer: &mut Writer, name: &str, dimensions: &[&str]) {
        let fits = !self.is_padded() && self.span.1 - self.span.0 <= i32::MAX.into();
        let offset_type = if fits { "i32" } else { "i64" };
        self.declare_in(writer, name, dimensions, Units { scale: 1, base: 0, offset_type });
    }

    /// Whether offsets in bytes from the lowest element need 64 bits.
    pub(crate) fn is_wide(&self, element_size: usize) -> bool {
        (self.span.1 - self.span.0 + 1) * element_size as i64 > u32::MAX.into()
    }

    /// As [`declare`](Self::declare), but offsets count bytes from the lowest element. Where they fit in a `u32`, an
    /// access is then one instruction on a scalar base.
    pub(crate) fn declare_bytes(&self, writer: &mut Writer, name: &str, dimensions: &[&str], size: usize) {
        let offset_type = if self.is_wide(size) { "i64" } else { "u32" };
        self.declare_in(writer, name, dimensions, Units { scale: size as i64, base: self.span.0, offset_type });
    }

    fn declare_in(&self, writer: &mut Writer, name: &str, dimensions: &[&str], units: Units) {
        assert_eq!(dimensions.len(), self.rank(), "each dimension of `{name}` needs a name");
        writer.define(include_str!("../prelude/place.hip"));
        writer.argument(format!("{name}_start"), units.value(self.origin - units.base));
        let (mut starts, mut tests) = (Vec::new(), Vec::new());
        for (index, pad) in self.pads.iter().enumerate() {
            writer.argument(format!("{name}_pad{index}_start"), Value::U32(pad.start as u32));
            writer.argument(format!("{name}_pad{index}_length"), Value::U32(pad.length as u32));
            starts.push(format!("{name}_pad{index}_start"));
            tests.push(format!("(at.padded[{index}] < {name}_pad{index}_length)"));
        }
        let test = if tests.is_empty() { "true".to_owned() } else { tests.join(" & ") };
        writer.line(format!(
            "typedef place<{}, {}> {name}_place;
             const {name}_place {name}_origin = {{{name}_start, {{{}}}}};
             auto {name}_inside = [&]({name}_place at) WT_LAMBDA -> bool {{ return {test}; }};",
            units.offset_type,
            self.pads.len(),
            starts.join(", ")
        ));
        for (index, dimension) in dimensions.iter().enumerate() {
            let function = &format!("{name}_{dimension}");
            let is_long = self.length(index) > i32::MAX as u64;
            let start = if index == 0 { format!("{name}_origin") } else { "{}".to_owned() };
            writer.line(format!("auto {function} = [&]({} index) WT_LAMBDA {{", if is_long { "u64" } else { "u32" }));
            writer.line(format!("{name}_place at = {start};"));
            declare_digits(writer, function, &self.dimensions[index], units, is_long);
            writer.line("return at;\n};");
        }
    }
}

/// Peels digits off `index`, innermost first, and adds each one's share to `at`.
fn declare_digits(writer: &mut Writer, function: &str, digits: &[Digit], units: Units, is_long: bool) {
    let mut rest = "index".to_owned();
    for (position, digit) in digits.iter().rev().enumerate() {
        let name = if position == 0 { function.to_owned() } else { format!("{function}_{position}") };
        let mut value = rest.clone();
        if position + 1 < digits.len() {
            let (index_type, quotient) = if is_long {
                writer.argument(format!("{name}_length"), Value::U64(digit.length));
                ("u64", format!("{rest} / {name}_length"))
            } else {
                writer.divisor(&format!("{name}_length"), digit.length as u32);
                ("u32", format!("divide({rest}, {name}_length_magic, {name}_length_shift)"))
            };
            writer.line(format!("const {index_type} outer{position} = {quotient};"));
            writer.line(format!("const {index_type} digit{position} = {rest} - outer{position} * {name}_length;"));
            (value, rest) = (format!("digit{position}"), format!("outer{position}"));
        }
        writer.argument(format!("{name}_stride"), units.value(digit.stride));
        writer.line(format!("at.offset += {}({value}) * {name}_stride;", units.offset_type));
        for (pad, &step) in digit.pad_steps.iter().enumerate().filter(|(_, step)| **step != 0) {
            writer.argument(format!("{name}_pad{pad}_step"), Value::U32(step as u32));
            writer.line(format!("at.padded[{pad}] += {value} * {name}_pad{pad}_step;"));
        }
    }
}
