//! The tensors that elementwise operations and reductions read and write.

use std::cmp::Reverse;

use crate::{Element, Error, Result, Scalar, Unary, Value, View, Writer};

/// The work-items in a workgroup of these generators.
pub(crate) const THREADS: u32 = 256;
/// HIP's limits on a grid's x and y, with room to spare. Kernels loop over whatever lies beyond.
pub(crate) const MOST_GROUPS: [u64; 2] = [1 << 19, 65535];

/// A tensor in device memory, with one dimension for each mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its type in memory.
    pub element: Element,
    /// The address of the element at offset 0.
    pub address: u64,
    /// Its dimensions. A stride of 0 broadcasts.
    pub view: View,
}

/// `scale * operator(tensor)`. When the scale is 0 so is the term, and the tensor isn't read.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// What is read.
    pub tensor: Tensor,
    /// Applied to each element. Padding stays zero.
    pub operator: Unary,
    /// The factor.
    pub scale: Scalar,
}

/// How a kernel walks a tensor: one index for each named group of dimensions.
pub(crate) struct Walk<'a> {
    /// Each group's name, and its dimensions with the outermost first.
    pub groups: &'a [(&'a str, &'a [usize])],
    /// The neighbours along the last group that one access moves.
    pub width: u32,
    /// The type of arithmetic.
    pub compute: Element,
}

impl Tensor {
    pub(crate) fn expect_lengths(&self, lengths: &[u64]) -> Result<()> {
        if self.view.lengths() != lengths {
            return Err(Error::Invalid(format!("a tensor has the lengths {:?}, not {lengths:?}", self.view.lengths())));
        }
        Ok(())
    }

    /// `dimensions` with the smallest stride last. Those along which nothing moves come first.
    pub(crate) fn outermost_first(&self, dimensions: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut order: Vec<usize> = dimensions.into_iter().collect();
        order.sort_by_key(|&dimension| Reverse(self.view.distance(dimension)));
        order
    }

    /// The dimension with the smallest stride that isn't 0.
    pub(crate) fn fastest(&self) -> Option<usize> {
        self.outermost_first(0..self.view.rank()).pop().filter(|&dimension| self.view.inner_stride(dimension) != 0)
    }

    pub(crate) fn merged(&self, groups: &[(&str, &[usize])]) -> Result<View> {
        self.view.clone().merge(&groups.iter().map(|group| group.1).collect::<Vec<_>>())
    }

    /// Declares the pointer and the view. Gives a lambda's parameters, and the line that finds its place `at`.
    fn declare(&self, writer: &mut Writer, name: &str, walk: &Walk) -> Result<(View, String, String)> {
        let view = self.merged(walk.groups)?;
        let indices: Vec<&str> = walk.groups.iter().map(|group| group.0).collect();
        writer.uses(walk.compute);
        writer.pointer(name, self.element, self.address);
        view.declare(writer, name, &indices);
        let parts: Vec<_> = indices.iter().map(|index| format!("{name}_{index}({index})")).collect();
        let parameters: Vec<_> = indices.iter().map(|index| format!("{index}_index {index}")).collect();
        Ok((view, parameters.join(", "), format!("const {name}_place at = ({});", parts.join(" + "))))
    }

    /// Declares `write_NAME(indices, values)`.
    pub(crate) fn declare_writer(&self, writer: &mut Writer, name: &str, walk: &Walk) -> Result<()> {
        let (_, parameters, place) = self.declare(writer, name, walk)?;
        let (element, Walk { width, compute, .. }) = (self.element, walk);
        writer.line(format!(
            "auto write_{name} = [&]({parameters}, pack<{compute}, {width}> values) WT_LAMBDA {{
               {place}
               pack<{element}, {width}> stored;
               for (int i = 0; i < {width}; i++) stored.at[i] = to<{element}>(values.at[i]);
               if ({name}_inside(at)) *(pack<{element}, {width}>*)({name} + at.offset) = stored;
             }};\n"
        ));
        Ok(())
    }
}

impl Term {
    /// Declares `NAME_scale`, and `read_NAME(indices)`, which applies the operator but not the scale.
    pub(crate) fn declare_reader(&self, writer: &mut Writer, name: &str, walk: &Walk) -> Result<()> {
        let (view, parameters, place) = self.tensor.declare(writer, name, walk)?;
        let (element, &Walk { width, compute, .. }) = (self.tensor.element, walk);
        let loaded = if view.inner_stride(view.rank() - 1) == 0 { 1 } else { width };
        let value = self.operator.apply(writer, compute, &format!("to<{compute}>(stored.at[i % {loaded}])"))?;
        writer.define(SCALED);
        writer.scalar(&format!("{name}_scale"), self.scale, compute);
        writer.line(format!(
            "auto read_{name} = [&]({parameters}) WT_LAMBDA {{
               {place}
               pack<{compute}, {width}> values = {{}};
               if (is_zero({name}_scale) || !{name}_inside(at)) return values;
               const auto stored = *(const pack<{element}, {loaded}>*)({name} + at.offset);
               for (int i = 0; i < {width}; i++) values.at[i] = {value};
               return values;
             }};\n"
        ));
        Ok(())
    }
}

const SCALED: &str = "// A factor of 1 copies even a complex infinity.
template <class T> WT_INLINE T scaled(T scale, T x) { return scale == to<T>(1) ? x : scale * x; }\n";

/// How many neighbours along each view's last dimension can move in one access: 16 bytes' worth, or just one.
pub(crate) fn access_width(views: &[View], element: Element) -> u32 {
    let most = (16 / element.size() as u32).min(8);
    let is_wide = |view: &View| {
        let last = view.rank() - 1;
        matches!(view.inner_stride(last), 0 | 1) && view.run(last, most) == most
    };
    if views.iter().all(is_wide) { most } else { 1 }
}

/// Declares the type `NAME_index` and the argument `NAME_length`.
pub(crate) fn declare_index(writer: &mut Writer, name: &str, length: u64) {
    let value = if length > i32::MAX as u64 { Value::U64(length) } else { Value::U32(length as u32) };
    writer.line(format!("typedef {} {name}_index;", value.source_type()));
    writer.argument(format!("{name}_length"), value);
}

/// Opens a loop that gives `NAME_first` the start of each of this workgroup's pieces of `size` indices.
/// `axis` is 0 for the grid's x and 1 for its y. Returns the number of workgroups along it.
pub(crate) fn open_pieces(writer: &mut Writer, name: &str, length: u64, size: u32, axis: usize) -> u32 {
    let groups = length.div_ceil(size.into()).min(MOST_GROUPS[axis]) as u32;
    writer.argument(format!("{name}_piece"), Value::U32(size));
    writer.argument(format!("{name}_step"), Value::U32(groups * size));
    writer.line(format!(
        "for ({name}_index {name}_first = group_{}() * {name}_piece; {name}_first < {name}_length; \
         {name}_first += {name}_step) {{",
        ["x", "y"][axis]
    ));
    groups
}
