//! Elementwise operations whose inputs are laid out across the output.
//!
//! The modes are merged into two indices: neighbours along x are close in the output, and neighbours along y in those
//! inputs. A workgroup reads a tile along y into LDS and writes it along x, so both sides use whole cache lines.

use super::Elementwise;
use crate::term::{THREADS, Walk, declare_index, open_pieces};
use crate::{Kernel, Result, Tensor, Writer};

/// The side of a square tile, and so the run of neighbours that each side wants.
const SIDE: u32 = 32;
/// The short side of a tile for an index that would leave most of a square one empty.
const THIN_SIDE: u32 = 8;
/// At most so many terms go through LDS, so that tiles of the widest type fit.
const MOST_STAGED: usize = 3;

pub(super) struct Tiling {
    /// The dimensions of each index, outermost first.
    x: Vec<usize>,
    y: Vec<usize>,
}

impl Tiling {
    /// The tiling for the first term that has another fastest dimension than the output, if there is one.
    pub fn find(operation: &Elementwise) -> Option<Self> {
        let output = &operation.output;
        let x_fastest = output.fastest()?;
        let is_across = |input: &&Tensor| input.view.inner_stride(x_fastest) != 0 && input.fastest() != Some(x_fastest);
        let input = operation.terms().map(|(_, term)| &term.tensor).find(is_across)?;
        let y_fastest = input.fastest()?;

        // The output keeps enough of its fastest dimensions to fill a side. y takes the input's, up to one of those.
        let mut x = output.outermost_first(0..output.view.rank());
        let (mut kept, mut run) = (Vec::new(), 1u64);
        for &dimension in x.iter().rev().take_while(|&&dimension| dimension != y_fastest) {
            if run < SIDE.into() {
                kept.push(dimension);
                run = run.saturating_mul(output.view.length(dimension));
            }
        }
        let mut y = input.outermost_first(0..input.view.rank());
        y.drain(..=y.iter().rposition(|dimension| kept.contains(dimension))?);
        x.retain(|dimension| !y.contains(dimension));
        (!y.is_empty()).then_some(Self { x, y })
    }

    pub fn generate(&self, operation: &Elementwise) -> Result<Kernel> {
        let compute = operation.compute.arithmetic();
        let groups = [("y", &self.y[..]), ("x", &self.x[..])];
        let walk = Walk { groups: &groups, width: 1, compute };
        let view = operation.output.merged(&groups)?;
        let (y_length, x_length) = (view.length(0), view.length(1));
        let (width, height) = match (x_length, y_length) {
            (_, y) if y <= THIN_SIDE.into() => (SIDE * SIDE / THIN_SIDE, THIN_SIDE),
            (x, _) if x <= THIN_SIDE.into() => (THIN_SIDE, SIDE * SIDE / THIN_SIDE),
            _ => (SIDE, SIDE),
        };
        let items = width * height / THREADS;
        let is_across = |input: &Tensor| input.fastest().is_some_and(|dimension| self.y.contains(&dimension));
        let across = operation.terms().filter(|(_, term)| is_across(&term.tensor));
        let staged: Vec<String> = across.map(|(name, _)| name).take(MOST_STAGED).collect();

        let mut writer = Writer::new();
        declare_index(&mut writer, "x", x_length);
        declare_index(&mut writer, "y", y_length);
        operation.terms().try_for_each(|(name, term)| term.declare_reader(&mut writer, &name, &walk))?;
        operation.output.declare_writer(&mut writer, "out", &walk)?;
        // With this padding, the rows that 32 lanes read from start in banks that keep all of them apart.
        let pitch = height + (SIDE / width).max(1);
        for name in &staged {
            writer.line(format!("WT_SHARED {compute} {name}_tile[{width}][{pitch}];"));
        }
        let groups_y = open_pieces(&mut writer, "y", y_length, height, 1);
        let groups_x = open_pieces(&mut writer, "x", x_length, width, 0);
        let each_item = |fast: &str, slow: &str, side: u32| {
            format!(
                "#pragma unroll
                 for (u32 item = 0; item < {items}; item++) {{
                   const u32 {fast} = thread_x() % {side}, {slow} = thread_x() / {side} + item * {};
                   const x_index x = x_first + column;
                   const y_index y = y_first + row;
                   if (x >= x_length || y >= y_length) continue;",
                THREADS / side
            )
        };
        writer.line(each_item("row", "column", height));
        for name in &staged {
            writer.line(format!("{name}_tile[column][row] = read_{name}(y, x).at[0];"));
        }
        let result = operation.result(|name| match staged.iter().any(|staged| staged == name) {
            true => format!("{name}_tile[column][row]"),
            false => format!("read_{name}(y, x).at[0]"),
        })?;
        writer.line(format!(
            "}}
             barrier();
             {}
               write_out(y, x, {{{{{result}}}}});
             }}
             barrier();
             }}
             }}",
            each_item("column", "row", width)
        ));
        Ok(writer.finish("transpose", [groups_x, groups_y, 1], [THREADS, 1, 1]))
    }
}
