//! Writes a kernel's source, and collects its arguments as it goes.

use crate::{Argument, Buffer, Element, Kernel, Scalar, Value};

/// A kernel being written. Declaring an argument gives it its value too, so source and launch cannot disagree.
///
/// The source starts with `prelude/base.hip`, and with the parts of the prelude for the types that are in use.
#[derive(Debug, Default)]
pub struct Writer {
    definitions: Vec<String>,
    arguments: Vec<Argument>,
    attributes: String,
    body: String,
    depth: usize,
}

impl Writer {
    /// An empty kernel.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts text before the kernel, unless it is there already.
    pub fn define(&mut self, text: &str) {
        if !self.definitions.iter().any(|known| known == text) {
            self.definitions.push(text.to_owned());
        }
    }

    /// Makes a type known to the source, under its name.
    pub fn uses(&mut self, element: Element) {
        if element == Element::Bf16 {
            self.define(include_str!("prelude/bf16.hip"));
        } else if element.is_complex() {
            self.define(include_str!("prelude/complex.hip"));
        } else if element.is_float8() {
            self.define(include_str!("prelude/float8.hip"));
        }
    }

    /// Adds an attribute to the kernel, such as `amdgpu_waves_per_eu(2)`.
    pub fn attribute(&mut self, attribute: &str) {
        self.attributes += ", ";
        self.attributes += attribute;
    }

    /// Adds lines to the kernel's body, and indents them by their braces.
    pub fn line(&mut self, text: impl AsRef<str>) {
        for line in text.as_ref().split('\n').map(str::trim) {
            if line.starts_with('}') {
                self.depth = self.depth.saturating_sub(1);
            }
            if !line.is_empty() {
                self.body.extend(std::iter::repeat_n("  ", self.depth + 1));
            }
            self.body += line;
            self.body.push('\n');
            self.depth += usize::from(line.ends_with('{'));
        }
    }

    /// Adds a parameter to the kernel.
    pub fn argument(&mut self, name: impl Into<String>, value: Value) {
        self.arguments.push(Argument { name: name.into(), value });
    }

    /// Declares `element* name`, the start of the batch `batch`. One source serves both kinds of buffer. A strided
    /// batch's offset is the caller's to add. An array of pointers may be null, so it is read only if `test` holds.
    pub(crate) fn buffer(&mut self, name: &str, element: Element, buffer: Buffer, test: &str) {
        let (address, is_array, offset) = match buffer {
            Buffer::Direct(address) => (address, 0, 0),
            Buffer::Array { pointers, offset } => (pointers, 1, offset),
        };
        self.uses(element);
        self.argument(format!("{name}_address"), Value::Pointer(address));
        self.argument(format!("{name}_array_offset"), Value::I64(offset));
        self.argument(format!("{name}_is_array"), Value::U32(is_array));
        self.line(format!(
            "{element}* {name} = ({element}*){name}_address;
             if ({name}_is_array && {test}) {name} = global<{element}>(((u64*){name})[batch]) + {name}_array_offset;"
        ));
    }

    /// Declares `element* name`.
    pub fn pointer(&mut self, name: &str, element: Element, address: u64) {
        self.uses(element);
        self.argument(format!("{name}_address"), Value::Pointer(address));
        self.line(format!("{element}* {name} = ({element}*){name}_address;"));
    }

    /// Declares the number `name`, converted to `element`. One source serves values and device memory.
    pub fn scalar(&mut self, name: &str, scalar: Scalar, element: Element) {
        let (stored, passed) = (scalar.element, scalar.element.arithmetic());
        self.uses(stored);
        self.uses(element);
        let part = |value: f64| match passed.real() {
            Element::F64 => Value::F64(value),
            Element::I32 => Value::I32(value as i32),
            _ => Value::F32(value as f32),
        };
        self.argument(format!("{name}_address"), Value::U64(scalar.address));
        self.argument(format!("{name}_value"), part(scalar.value[0]));
        let mut value = format!("{name}_value");
        if stored.is_complex() {
            self.argument(format!("{name}_imaginary"), part(scalar.value[1]));
            value = format!("{passed}{{{name}_value, {name}_imaginary}}");
        }
        let loaded = format!("to<{element}>(*global<{stored}>({name}_address))");
        self.line(format!("{element} {name} = {name}_address ? {loaded} : to<{element}>({value});"));
        if stored.is_complex() {
            self.argument(format!("{name}_conjugate"), Value::U32(scalar.conjugate.into()));
            self.line(format!("if ({name}_conjugate) {name} = conj({name});"));
        }
    }

    /// Adds the `u32` parameter `name`, a divisor from 1 to 2^31. `divide(x, name_magic, name_shift)` then divides an `x`
    /// below 2^31 by it.
    pub fn divisor(&mut self, name: &str, divisor: u32) {
        let (magic, shift) = magic_division(divisor.max(1));
        self.argument(name, Value::U32(divisor));
        self.argument(format!("{name}_magic"), Value::U32(magic));
        self.argument(format!("{name}_shift"), Value::U32(shift));
    }

    /// The finished kernel. `grid` counts workgroups, and isn't part of the source; the size of `block` is.
    pub fn finish(self, name: &str, grid: [u32; 3], block: [u32; 3]) -> Kernel {
        let mut source = String::with_capacity(self.body.len() + (8 << 10));
        // The namespace keeps our names apart from those of the header that hiprtc always includes.
        source += "// Written by wavetank's kernel generator.\nnamespace wavetank {\n\n";
        source += include_str!("prelude/base.hip");
        for definition in &self.definitions {
            source.push('\n');
            source += definition;
        }
        let threads: u32 = block.iter().product();
        let attributes = format!("global, amdgpu_flat_work_group_size({threads}, {threads}){}", self.attributes);
        source += &format!("\nextern \"C\" __attribute__(({attributes}))\nvoid {name}(");
        let mut line_start = 0;
        for (index, Argument { name, value }) in self.arguments.iter().enumerate() {
            source += if index == 0 { "" } else { "," };
            if source.len() - line_start + name.len() > 112 {
                line_start = source.len();
                source += "\n   ";
            }
            source.extend([" ", value.source_type(), " ", name]);
        }
        source.extend([") {\n", &self.body, "}\n\n}\n"]);
        Kernel { name: name.to_owned(), source, grid, block, arguments: self.arguments }
    }
}

/// Granlund and Montgomery's multiplier, less its top bit, and the shift.
fn magic_division(divisor: u32) -> (u32, u32) {
    let divisor = u64::from(divisor);
    let shift = divisor.next_power_of_two().ilog2();
    (((((1 << shift) - divisor) << 32) / divisor + 1) as u32, shift)
}

#[cfg(test)]
mod tests {
    #[test]
    fn magic_division_is_exact_at_the_edges() {
        let top = i32::MAX as u32;
        for divisor in (1..300).chain([641, 65535, 65536, 65537, 1 << 30, (1 << 30) + 1, top, top + 1]) {
            let (magic, shift) = super::magic_division(divisor);
            let last_multiple = top / divisor * divisor;
            for x in [0, 1, divisor - 1, divisor.min(top), last_multiple.saturating_sub(1), last_multiple, top] {
                let high = ((u64::from(x) * u64::from(magic)) >> 32) as u32;
                assert_eq!((high + x) >> shift, x / divisor, "{x} / {divisor}");
            }
        }
    }
}
