//! Source that fetches an operand's tile into registers, and later stashes it in LDS.

use super::layout::Layout;
use super::staging::{DEPTH, Loader, Runs};
use super::task::Task;
use super::tiling::Tiling;
use super::{Matrix, Semiring, Structure, Triangle};
use crate::{Buffer, Element, Result, Unary, Value, Writer};

/// A or B in a kernel. Its variables start with its name.
pub(super) struct Operand<'a> {
    task: &'a Task<'a>,
    side: usize,
    matrix: &'a Matrix,
    name: &'static str,
    /// `m` or `n`.
    rows: &'static str,
    loader: Loader,
    layout: Layout,
    exact: Element,
    staged: Element,
    is_flexible: bool,
}

/// Declares `char* name_bytes`, from which the view's offsets count, and the view. An array of pointers is read
/// only if `is_used` holds.
pub(super) fn declare_matrix(
    writer: &mut Writer,
    name: &str,
    matrix: &Matrix,
    dimensions: [&str; 2],
    is_used: Option<&str>,
    is_flexible: bool,
) {
    match matrix.buffer {
        Buffer::Direct(address) if !is_flexible => writer.pointer(name, matrix.element, address),
        buffer => writer.buffer(name, matrix.element, buffer, is_used.unwrap_or(name)),
    }
    let lowest = matrix.view.span().0;
    let shift = if lowest == 0 { String::new() } else { format!(" + {name}_lowest") };
    if lowest != 0 {
        writer.argument(format!("{name}_lowest"), Value::I64(lowest));
    }
    writer.line(format!("char* const {name}_bytes = (char*)({name}{shift});"));
    matrix.view.declare_bytes(writer, name, &["batch", dimensions[0], dimensions[1]], matrix.element.size());
}

/// The source type that carries so many bytes without looking at them.
pub(super) fn raw_type(bytes: u32) -> String {
    if bytes <= 4 { format!("u{}", 8 * bytes) } else { format!("vec<u32, {}>", bytes / 4) }
}

/// Declares `name_side`: row minus column, times this, is positive within the triangle.
pub(super) fn declare_side(writer: &mut Writer, name: &str, triangle: Triangle) {
    writer.argument(format!("{name}_side"), Value::I32(if triangle == Triangle::Lower { 1 } else { -1 }));
}

impl<'a> Operand<'a> {
    pub fn new(task: &'a Task, tiling: &Tiling, layout: Layout, side: usize) -> Self {
        let (name, rows) = [("a", "m"), ("b", "n")][side];
        let (matrix, exact, staged) = (&task.operands[side], task.exact[side], tiling.multiplier.staged[side]);
        Self {
            task,
            side,
            matrix,
            name,
            rows,
            loader: tiling.loaders[side],
            layout,
            exact,
            staged,
            is_flexible: tiling.is_flexible,
        }
    }

    fn is_triangular(&self) -> bool {
        matches!(self.matrix.structure, Structure::Triangular(_) | Structure::UnitTriangular(_))
    }

    /// Narrows `k_begin` and `k_end` to where this tile's rows of a triangular matrix aren't all zero.
    pub fn narrow_depth(&self, writer: &mut Writer) {
        let Self { name: x, rows, .. } = self;
        if let Some(triangle) = self.matrix.structure.triangle() {
            declare_side(writer, x, triangle);
        }
        if self.is_triangular() {
            writer.line(format!(
                "if ({x}_side > 0) k_end = min(k_end, {rows}0 + {});
                 else k_begin = max(k_begin, {rows}0);",
                self.loader.rows
            ));
        }
    }

    /// Declares the matrix, its LDS, and where this thread's blocks are.
    pub fn declare(&self, writer: &mut Writer) {
        let Self { name: x, rows, matrix, loader, .. } = self;
        let Loader { width, planes, .. } = *loader;
        writer.uses(self.exact);
        writer.uses(self.staged);
        writer.line(format!("\n// {}: each thread loads blocks of {width} by {}.", x.to_uppercase(), loader.chunk));
        declare_matrix(writer, x, matrix, [rows, "k"], Some("has_terms"), self.is_flexible);
        if self.is_triangular() {
            let is_unit = matches!(matrix.structure, Structure::UnitTriangular(_));
            writer.argument(format!("{x}_is_unit"), Value::I32(is_unit.into()));
        }
        if self.may_conjugate() {
            writer.argument(format!("{x}_conjugate"), Value::U32((matrix.operator == Unary::Conj).into()));
        }
        let (across, passes) = (loader.rows / width, loader.passes());
        let (row, plane) = if loader.along_rows {
            (format!("thread % {across} * {width}"), format!("thread / {across} % {planes}"))
        } else {
            (format!("thread / {planes} % {across}"), format!("thread % {planes}"))
        };
        let row_step = loader.block(loader.threads).0;
        writer.line(format!(
            "WT_SHARED chunk {x}_lds[{}];
             const u32 {x}_row = {row}, {x}_plane = {plane};
             chunk* const {x}_to = {x}_lds + {};
             // Rows past the edge repeat the last ones, and their results are dropped.
             auto {x}_row_of = [&](int pass) WT_LAMBDA {{ return min({rows}0 + {x}_row + pass * {row_step}, {rows} - {width}); }};
             {x}_place {x}_rows[{passes}];
             #pragma unroll
             for (int pass = 0; pass < {passes}; pass++) {x}_rows[pass] = {x}_batch(batch) + {x}_{rows}({x}_row_of(pass));",
            planes * self.layout.plane_pitch,
            self.layout.source(&format!("{x}_row"), &format!("{x}_plane")),
        ));
    }

    fn may_conjugate(&self) -> bool {
        self.matrix.element.is_complex() && matches!(self.matrix.operator, Unary::Identity | Unary::Conj)
    }

    fn runs(&self, is_ragged: bool) -> Runs {
        if is_ragged { self.loader.ragged } else { self.loader.whole }
    }

    /// Whether some elements of a step aren't to be loaded.
    fn is_tested(&self, is_ragged: bool) -> bool {
        is_ragged || self.matrix.view.is_padded() || self.is_triangular()
    }

    /// Declares the registers between a fetch and its stash.
    pub fn declare_registers(&self, writer: &mut Writer, is_ragged: bool) {
        let (x, runs, Loader { chunk, width, .. }) = (self.name, self.runs(is_ragged), self.loader);
        let (raw, passes) = (raw_type(width * runs.loaded * self.matrix.element.size() as u32), self.loader.passes());
        let start = if is_ragged { " = {}" } else { "" };
        writer.line(format!("{raw} {x}_held[{passes}][{}]{start};", chunk / runs.loaded));
        if self.is_tested(is_ragged) {
            writer.line(format!("bool {x}_exists[{passes}][{}]{start};", chunk / runs.located));
        }
    }

    /// Opens the loop over this thread's blocks, if it has any. B takes the last threads, and so other waves than A.
    fn open_passes(&self, writer: &mut Writer) {
        let (blocks, threads) = (self.loader.blocks(), self.loader.threads);
        if blocks < threads {
            let test = if self.name == "a" { format!("< {blocks}") } else { format!(">= {}", threads - blocks) };
            writer.line(format!("if (thread {test}) {{\nconst int pass = 0;"));
        } else {
            writer.line(format!("#pragma unroll\nfor (int pass = 0; pass < {}; pass++) {{", self.loader.passes()));
        }
    }

    /// The source for the k of element `at` of the block `pass`, in the step that starts at `k0`.
    fn depth_of(&self, at: &str) -> String {
        let plane_step = self.loader.block(self.loader.threads).1;
        format!("k0 + ({}_plane + pass * {plane_step}) * {} + {at}", self.name, self.loader.chunk)
    }

    /// Loads the step that starts at `k0`.
    pub fn fetch(&self, writer: &mut Writer, is_ragged: bool) {
        let Self { name: x, rows, matrix, .. } = self;
        let (Runs { located, loaded }, Loader { chunk, width, .. }) = (self.runs(is_ragged), self.loader);
        self.open_passes(writer);
        writer.line(format!(
            "#pragma unroll
             for (int run = 0; run < {}; run++) {{
             const u32 at_k = {};
             {x}_place at = {x}_rows[pass] + {x}_k(at_k);",
            chunk / located,
            self.depth_of(&format!("run * {located}"))
        ));
        let mut tests = Vec::from_iter(is_ragged.then(|| "(at_k < k_end)".to_owned()));
        let beyond = format!("i32({x}_row_of(pass) - at_k) * {x}_side");
        if self.is_triangular() {
            tests.push(format!("({beyond} >= {x}_is_unit)"));
        } else if matrix.structure != Structure::General {
            writer
                .line(format!("if ({beyond} < 0) at = {x}_batch(batch) + {x}_{rows}(at_k) + {x}_k({x}_row_of(pass));"));
        }
        tests.extend(matrix.view.is_padded().then(|| format!("{x}_inside(at)")));
        if self.is_tested(is_ragged) {
            // A load that is always made needs no branch. From the lowest element, a whole run lies within the tensor.
            let is_backward = located > 1 && matrix.view.inner_stride(DEPTH) < 0;
            let safe = if is_backward { format!("{x}_k_stride * -{}", located - 1) } else { "0".to_owned() };
            writer.line(format!(
                "{x}_exists[pass][run] = {};
                 if (!{x}_exists[pass][run]) at.offset = {safe};",
                tests.join(" & ")
            ));
        }
        let (size, loads) = (matrix.element.size() as u32, located / loaded);
        let load = format!("load<{}, {}>", raw_type(width * loaded * size), matrix.element.real().size());
        let address = if loaded > 1 {
            format!("at.offset + i * {}", loaded * size)
        } else {
            format!("(at.offset + i * {x}_k_stride)")
        };
        writer.line(format!(
            "#pragma unroll
             for (int i = 0; i < {loads}; i++) {x}_held[pass][run * {loads} + i] = {load}({x}_bytes + {address});
             }}
             }}"
        ));
    }

    /// Stores what was fetched for the step at `k0` in LDS.
    pub fn stash(&self, writer: &mut Writer, is_ragged: bool) -> Result<()> {
        let (x, staged, element) = (self.name, self.staged, self.matrix.element);
        let (Runs { located, loaded }, Loader { chunk, width, .. }) = (self.runs(is_ragged), self.loader);
        let is_copy = self.task.is_copied(self.side, staged);
        let or_else = |at: &str, value: &str, other: &str| match self.is_tested(is_ragged) {
            true => format!("{x}_exists[pass][{at} / {located}] ? {value} : {other}"),
            false => value.to_owned(),
        };
        self.open_passes(writer);
        let pass_step = self.layout.position(self.loader.block(self.loader.threads));
        let to = format!("{x}_to[pass * {pass_step} + row * {}]", self.layout.way_pitch);
        writer.line(format!("#pragma unroll\nfor (int row = 0; row < {width}; row++) {{"));
        if is_copy && loaded == chunk {
            writer.line(format!("{to} = {};", or_else("0", &format!("{x}_held[pass][0]"), "chunk(0)")));
        } else if is_copy && element.size() == 2 && width > 1 {
            writer.line(format!(
                "// One permute takes a half from each of two loads. The selector 0x0c gives zero.
                 const u32 half = row % 2 ? 0x0302 : 0x0100;
                 chunk values;
                 #pragma unroll
                 for (int i = 0; i < 8; i += 2) {{
                 const u32 low = {}, high = {};
                 const u32 even = part<u32>({x}_held[pass][i], row / 2), odd = part<u32>({x}_held[pass][i + 1], row / 2);
                 values[i / 2] = __builtin_amdgcn_perm(odd, even, high << 16 | low);
                 }}
                 {to} = values;",
                or_else("i", "half", "0x0c0c"),
                or_else("(i + 1)", "half + 0x0404", "0x0c0c")
            ));
        } else {
            let (held, index) = if width > 1 {
                ("i".to_owned(), "row".to_owned())
            } else {
                (format!("i / {loaded}"), format!("i % {loaded}"))
            };
            writer.line(format!(
                "pack<{staged}, {chunk}> values;
                 #pragma unroll
                 for (int i = 0; i < {chunk}; i++) {{
                 const {element} stored = part<{element}>({x}_held[pass][{held}], {index});"
            ));
            if is_copy {
                writer.line(format!("values.at[i] = {};", or_else("i", "stored", &format!("{staged}{{}}"))));
            } else {
                self.convert(writer, is_ragged)?;
            }
            writer.line(format!("}}\n{to} = bits<chunk>(values);"));
        }
        writer.line("}\n}");
        Ok(())
    }

    /// Sets `values.at[i]` from `stored`.
    fn convert(&self, writer: &mut Writer, is_ragged: bool) -> Result<()> {
        let Self { name: x, matrix, staged, exact, task, .. } = self;
        let (sum, semiring) = (task.sum, task.gemm.semiring);
        writer.line(format!("{sum} value = to<{sum}>(stored);"));
        let (at_k, mut exists) =
            (self.depth_of("i"), format!("{x}_exists[pass][i / {}]", self.runs(is_ragged).located));
        let beyond = format!("const i32 beyond = i32({x}_row_of(pass) - ({at_k})) * {x}_side;");
        if self.is_triangular() {
            writer.line(format!("{beyond}\nconst bool is_one = {x}_is_unit && beyond == 0 && {at_k} < k_end;"));
            writer.line(format!("if (is_one) value = to<{sum}>(1);"));
            exists = format!("({exists} | is_one)");
        } else if matches!(matrix.structure, Structure::Hermitian(_)) && sum.is_complex() {
            writer.line(format!("{beyond}\nvalue.im = beyond == 0 ? 0 : beyond < 0 ? -value.im : value.im;"));
        }
        if self.may_conjugate() {
            writer.line(format!("if ({x}_conjugate) value = conj(value);"));
        } else if matrix.operator != Unary::Identity {
            let applied = matrix.operator.apply(writer, sum, "value")?;
            writer.line(format!("value = {applied};"));
        }
        if exact != staged && (*exact != matrix.element || matrix.operator != Unary::Identity) {
            writer.line(format!("value = to<{sum}>(to<{exact}>(value));"));
        }
        if semiring != Semiring::PlusTimes {
            writer.line("value *= alpha;");
        }
        if self.is_tested(is_ragged) {
            let zero = if semiring == Semiring::MinPlus { "__builtin_inff()" } else { "0" };
            writer.line(format!("if (!{exists}) value = to<{sum}>({zero});"));
        }
        writer.line(format!("values.at[i] = to<{staged}>(value);"));
        Ok(())
    }
}
