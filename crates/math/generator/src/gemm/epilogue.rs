//! Source that turns a thread's sums into elements of D.

use super::operand::{declare_matrix, raw_type};
use super::staging::ROWS;
use super::task::Task;
use super::tiling::Axis;
use super::{Matrix, Semiring, Structure};
use crate::{Result, Unary, Value, Writer};

/// Where sums go, and what is done to them on the way.
pub(super) struct Epilogue<'a> {
    pub task: &'a Task<'a>,
    /// With this, the sums are stored there as they are, in the batch `part * batches + batch`.
    pub partial: Option<&'a Matrix>,
    /// The thread's rows and columns, from `first_row` and `first_column`.
    pub axes: [Axis; 2],
    /// The rows in one access.
    pub width: u32,
    /// Whether the tile may have moved back from row `m_own`, and from column `n_own`.
    pub is_shifted: [bool; 2],
    pub is_flexible: bool,
}

impl Epilogue<'_> {
    /// Writes the stores. `sum` is the source for the thread's sum in its row `i` and its column `j`.
    pub fn write(&self, writer: &mut Writer, sum: &str) -> Result<()> {
        let (gemm, sum_type, [rows, columns], width) = (&self.task.gemm, self.task.sum, self.axes, self.width);
        let (c, d) = self.partial.map_or((gemm.c.as_ref(), &gemm.d), |partial| (None, partial));
        declare_matrix(writer, "d", d, ["m", "n"], None, self.is_flexible);
        if let Some(c) = c {
            writer.scalar("beta", gemm.beta, sum_type);
            if matches!(d.structure, Structure::Hermitian(_)) && sum_type.is_complex() {
                // As in BLAS, an update that changes nothing leaves even the diagonal's imaginary parts.
                let is_in_place = Matrix { structure: d.structure, ..c.clone() } == *d && d.operator == Unary::Identity;
                writer.argument("is_in_place", Value::U32(is_in_place.into()));
                writer.line(format!("if (is_in_place && is_zero(alpha) && beta == to<{sum_type}>(1)) return;"));
            }
            declare_matrix(writer, "c", c, ["m", "n"], Some("!is_zero(beta)"), self.is_flexible);
        }
        let (count, runs) = (rows.count, rows.count / width);
        let batch = if self.partial.is_some() { "k_part * batches + batch" } else { "batch" };
        let mut tests = vec![if self.is_shifted[0] { "(row(i) >= m_own)" } else { "(row(i) < m)" }];
        let is_outside = if self.is_shifted[1] { "column < n_own" } else { "column >= n" };
        tests.extend(d.structure.triangle().map(|_| "(i32(row(i) - column) * d_side >= 0)"));
        tests.extend(d.view.is_padded().then_some("d_inside(d_column + d_m(row(i)))"));
        let is_scaled = self.partial.is_none() && gemm.semiring == Semiring::PlusTimes;
        writer.line(format!(
            "auto row = [&](int i) WT_LAMBDA {{ return first_row + {}; }};
             #pragma unroll
             for (int j = 0; j < {}; j++) {{
             const u32 column = first_column + {};
             if ({is_outside}) continue;
             const d_place d_column = d_batch({batch}) + d_n(column);
             auto is_stored = [&](int i) WT_LAMBDA -> bool {{ return {}; }};
             {sum_type} results[{count}];
             #pragma unroll
             for (int i = 0; i < {count}; i++) results[i] = {}{sum};",
            rows.source("i"),
            columns.count,
            columns.source("j"),
            tests.join(" & "),
            if is_scaled { "alpha * " } else { "" },
        ));
        if let Some(c) = c {
            self.add_c(writer, c)?;
        }
        let element = d.element;
        writer.line(format!(
            "#pragma unroll
             for (int run = 0; run < {runs}; run++) {{
             pack<{element}, {width}> values;
             #pragma unroll
             for (int at = 0; at < {width}; at++) {{
             {sum_type} value = results[run * {width} + at];"
        ));
        if matches!(d.structure, Structure::Hermitian(_)) && sum_type.is_complex() {
            writer.line("if (row(run) == column) value.im = 0;");
        }
        let value = d.operator.apply(writer, sum_type, "value")?;
        let (raw, access) = self.access(d);
        writer.line(format!(
            "values.at[at] = to<{element}>({value});
             }}
             const int i = run * {width};
             if (is_stored(i)) store{access}({}, bits<{raw}>(values));
             }}
             }}",
            self.address("d", d)
        ));
        Ok(())
    }

    /// Loads a whole column of C before any of it is used, so that the loads overlap.
    fn add_c(&self, writer: &mut Writer, c: &Matrix) -> Result<()> {
        let (sum, element, width, count) = (self.task.sum, c.element, self.width, self.axes[0].count);
        let is_minimum = self.task.gemm.semiring == Semiring::MinPlus;
        let ((raw, access), address) = (self.access(c), self.address("c", c));
        let inside = if c.view.is_padded() { " && c_inside(c_column + c_m(row(i)))" } else { "" };
        // Loads come in through a list. An array that a loop filled would become one vector, copied at every test.
        let loads: Vec<String> = (0..count).step_by(width as usize).map(|row| format!("load_c({row})")).collect();
        let loads: Vec<String> = loads.chunks(8).map(|line| line.join(", ")).collect();
        writer.line(format!(
            "if (!is_zero(beta)) {{
             const c_place c_column = c_batch(batch) + c_n(column);
             auto load_c = [&](int i) WT_LAMBDA -> {raw} {{
             return is_stored(i){inside} ? load{access}({address}) : 0;
             }};
             const {raw} held[] = {{
             {}
             }};
             #pragma unroll
             for (int i = 0; i < {count}; i++) {{
             {sum} value = to<{sum}>(part<{element}>(held[i / {width}], i % {width}));",
            loads.join(",\n")
        ));
        if matches!(self.task.gemm.d.structure, Structure::Hermitian(_)) && sum.is_complex() {
            writer.line("if (row(i) == column) value.im = 0;");
        }
        if c.operator != Unary::Identity {
            let applied = c.operator.apply(writer, sum, "value")?;
            writer.line(format!("if (c_inside(c_column + c_m(row(i)))) value = {applied};"));
        }
        // A real beta stays real, so that an infinite part of C doesn't make the other a NaN.
        let beta = if self.task.gemm.beta.element.is_complex() { "beta" } else { "real(beta)" };
        writer.line(if is_minimum {
            format!(
                "results[i] = min(results[i], beta * value);
                 }}
                 }} else {{
                 #pragma unroll
                 for (int i = 0; i < {count}; i++) results[i] = min(results[i], {sum}(0));
                 }}"
            )
        } else {
            format!("results[i] += {beta} * value;\n}}\n}}")
        });
        Ok(())
    }

    /// The type of one access, and the template arguments of `load` and `store`.
    fn access(&self, matrix: &Matrix) -> (String, String) {
        let raw = raw_type(self.width * matrix.element.size() as u32);
        let arguments = format!("<{raw}, {}>", matrix.element.real().size());
        (raw, arguments)
    }

    /// The source for the address of row `i`. In a contiguous column, the instruction holds the distance.
    fn address(&self, name: &str, matrix: &Matrix) -> String {
        if !self.is_flexible
            && matrix.view.is_linear(ROWS)
            && matrix.view.inner_stride(ROWS) == 1
            && !matrix.view.is_padded()
        {
            let distance = format!("({}) * {}", self.axes[0].source("i"), matrix.element.size());
            format!("{name}_bytes + ({name}_column + {name}_m(first_row)).offset + {distance}")
        } else {
            format!("{name}_bytes + ({name}_column + {name}_m(row(i))).offset")
        }
    }
}
