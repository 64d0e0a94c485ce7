//! Elementwise operations and permutations.

mod transpose;

use crate::term::{THREADS, Walk, access_width, declare_index, open_pieces};
use crate::{Binary, Element, Kernel, Result, Tensor, Term, Writer};

/// The elements that a work-item has in flight, if its accesses aren't wide.
const ITEMS: u32 = 4;

/// `output = (first op1 term1) op2 term2 ...`. All tensors have the same lengths.
///
/// A term may be the output itself, if it has the same view.
#[derive(Clone, Debug, PartialEq)]
pub struct Elementwise {
    /// The first term.
    pub first: Term,
    /// Each further term, with the operator that joins it to the result so far.
    pub rest: Vec<(Binary, Term)>,
    /// Where the result goes.
    pub output: Tensor,
    /// The type of arithmetic. A type without any stands for its [`Element::arithmetic`].
    pub compute: Element,
    /// Whether terms that are laid out across the output may pass through LDS.
    pub use_lds: bool,
}

impl Elementwise {
    /// The kernel to launch, unless the output is empty.
    pub fn generate(&self) -> Result<Option<Kernel>> {
        let lengths = self.output.view.lengths();
        self.terms().try_for_each(|(_, term)| term.tensor.expect_lengths(&lengths))?;
        if lengths.contains(&0) {
            return Ok(None);
        }
        match transpose::Tiling::find(self).filter(|_| self.use_lds) {
            Some(tiling) => tiling.generate(self).map(Some),
            None => self.generate_direct().map(Some),
        }
    }

    /// Whether any term would pass through LDS.
    pub fn transposes(&self) -> bool {
        transpose::Tiling::find(self).is_some()
    }

    /// Each term with its name in the source.
    fn terms(&self) -> impl Iterator<Item = (String, &Term)> {
        let terms = std::iter::once(&self.first).chain(self.rest.iter().map(|(_, term)| term));
        terms.enumerate().map(|(index, term)| (format!("in{index}"), term))
    }

    /// The source for the result, given the source for each named term's value before its scale.
    fn result(&self, value: impl Fn(&str) -> String) -> Result<String> {
        let mut terms = self.terms().map(|(name, _)| format!("scaled({name}_scale, {})", value(&name)));
        let first = terms.next().unwrap_or_default();
        let compute = self.compute.arithmetic();
        self.rest.iter().zip(terms).try_fold(first, |left, ((join, _), right)| join.apply(compute, &left, &right))
    }

    /// Walks all tensors in the order of the output's memory.
    fn generate_direct(&self) -> Result<Kernel> {
        let order = self.output.outermost_first(0..self.output.view.rank());
        let groups = [("x", &order[..])];
        let tensors = self.terms().map(|(_, term)| &term.tensor).chain([&self.output]);
        let views = tensors.map(|tensor| tensor.merged(&groups)).collect::<Result<Vec<_>>>()?;
        let (length, width) = (views[0].length(0), access_width(&views, self.output.element));
        let items = ITEMS.div_ceil(width);
        let compute = self.compute.arithmetic();
        let walk = Walk { groups: &groups, width, compute };

        let mut writer = Writer::new();
        declare_index(&mut writer, "x", length);
        self.terms().try_for_each(|(name, term)| term.declare_reader(&mut writer, &name, &walk))?;
        self.output.declare_writer(&mut writer, "out", &walk)?;
        let grid = open_pieces(&mut writer, "x", length, THREADS * items * width, 0);
        let each_item = format!(
            "#pragma unroll
             for (u32 item = 0; item < {items}; item++) {{
               const x_index x = x_first + (item * {THREADS} + thread_x()) * {width};
               if (x >= x_length) continue;"
        );
        writer.line(format!(
            "// All loads come first, as the compiler cannot move one past a store that may alias it.
             pack<{compute}, {width}> results[{items}];
             {each_item}"
        ));
        for (name, _) in self.terms() {
            writer.line(format!("const auto {name}_values = read_{name}(x);"));
        }
        let result = self.result(|name| format!("{name}_values.at[i]"))?;
        writer.line(format!(
            "for (int i = 0; i < {width}; i++) results[item].at[i] = {result};
             }}
             {each_item}
               write_out(x, results[item]);
             }}
             }}"
        ));
        Ok(writer.finish("elementwise", [grid, 1, 1], [THREADS, 1, 1]))
    }
}
