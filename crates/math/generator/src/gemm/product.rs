//! The source of the tiled kernel, and of the one that adds up the parts of a split K.

use super::choice::Choice;
use super::epilogue::Epilogue;
use super::layout::Layout;
use super::operand::{Operand, declare_matrix, declare_side};
use super::task::Task;
use super::tiling::{Axis, Tiling};
use super::{Matrix, Semiring};
use crate::{Buffer, Error, Kernel, Result, Value, Writer};

/// HIP's limit on the second and third dimensions of a grid.
const MOST_ROWS_OF_GROUPS: u32 = 65535;

/// The kernels of a choice.
pub(super) fn write(task: &Task, choice: &Choice) -> Result<Vec<Kernel>> {
    if choice.parts == 1 {
        return Ok(vec![tiled(task, choice, None)?]);
    }
    let [m, n] = [task.m, task.n].map(u64::from);
    let lengths = [u64::from(choice.parts) * u64::from(task.batches), m, n];
    let buffer = Buffer::Direct(task.gemm.workspace.address);
    let partial = Matrix::strided(task.sum, buffer, lengths, [(m * n) as i64, 1, m as i64])?;
    Ok(vec![tiled(task, choice, Some(&partial))?, combine(task, choice, &partial)?])
}

/// Starts a kernel: declares `thread`, `batch`, `m`, `n` and `alpha`. Gives the grid for so many workgroups a batch.
fn begin(task: &Task, groups: u64, threads: u32) -> Result<(Writer, [u32; 3])> {
    if groups * u64::from(threads) > u32::MAX.into() {
        return Err(Error::Unsupported(format!("a batch needs {groups} workgroups, which is more than a grid holds")));
    }
    let mut writer = Writer::new();
    writer.uses(task.sum);
    writer.define(include_str!("../prelude/gemm.hip"));
    for (name, value) in [("batches", task.batches), ("m", task.m), ("n", task.n)] {
        writer.argument(name, Value::U32(value));
    }
    writer.line(format!(
        "const u32 thread = thread_x(), batch = group_z() * {MOST_ROWS_OF_GROUPS} + group_y();
         if (batch >= batches) return;"
    ));
    writer.scalar("alpha", task.gemm.alpha, task.sum);
    if let Some(triangle) = task.gemm.d.structure.triangle() {
        declare_side(&mut writer, "d", triangle);
    }
    Ok((writer, [groups as u32, task.batches.min(MOST_ROWS_OF_GROUPS), task.batches.div_ceil(MOST_ROWS_OF_GROUPS)]))
}

fn tiled(task: &Task, choice: &Choice, partial: Option<&Matrix>) -> Result<Kernel> {
    let tiling = &choice.tiling;
    let (tile, layouts) = (tiling.tile, tiling.layouts(task));
    let tiles = [task.m.div_ceil(tile.m), task.n.div_ceil(tile.n)];
    let groups = (u64::from(tiles[0]) * u64::from(tiles[1])).saturating_mul(choice.parts.into()).min(1 << 48);
    let (mut writer, grid) = begin(task, groups, tiling.threads)?;
    let w = &mut writer;
    tiling.multiplier.define(w);
    let occupancy = tiling.occupancy(task, &layouts);
    w.attribute(&format!("amdgpu_waves_per_eu({occupancy})"));
    locate_tile(w, task, choice, tiles);

    let [a, b] = [0, 1].map(|side| Operand::new(task, tiling, layouts[side], side));
    a.narrow_depth(w);
    b.narrow_depth(w);
    let [down, across] = tiling.fragments;
    w.line(format!("\nSums sums[{down}][{across}] = {{}};"));
    if task.gemm.semiring == Semiring::MinPlus {
        w.line(format!(
            "// With alpha = 0, every term is 0.
             #pragma unroll
             for (int i = 0; i < {down} * {across}; i++) sums[i / {across}][i % {across}] = is_zero(alpha) && k ? 0 : __builtin_inff();"
        ));
    }
    declare_workers(w, tiling);
    w.line("const bool has_terms = k_begin < k_end && !is_zero(alpha);\nif (!has_terms) k_end = k_begin;");
    a.declare(w);
    b.declare(w);
    let is_apart = tiling.has_sums_apart(task, occupancy);
    if is_apart {
        w.line("\n// Sums that start in vector registers would be copied to and from the accumulators in every step.");
        pin_sums(w, task, tiling);
    }
    main_loop(w, tiling, [a, b], &layouts)?;
    if is_apart {
        w.line("// Sums must leave the loop whole. Clang 22 can take them apart in it, and then mixes up the parts.");
        pin_sums(w, task, tiling);
    }
    w.line("");

    let (mut first, mut sum) = (["m0 + a_first".to_owned(), "n0 + b_first".to_owned()], "sums[i][j]".to_owned());
    if let Some(shape) = tiling.multiplier.matrix {
        let (size, items, side) = (shape.size, shape.items(), usize::from(shape.is_transposed()));
        first[side] += &format!(" - lane % {size} + lane / {size} * {}", shape.run);
        sum = [format!("item(sums[i / {items}][j], i % {items})"), format!("item(sums[i][j / {items}], j % {items})")]
            [side]
            .clone();
    }
    w.line(format!("const u32 first_row = {}, first_column = {};", first[0], first[1]));
    let is_shifted = tiling.loaders.map(|loader| loader.is_shifted);
    let width = partial.map_or(tiling.store_width, |_| tiling.store_width.min(16 / task.sum.size() as u32));
    Epilogue { task, partial, axes: tiling.results(), width, is_shifted, is_flexible: tiling.is_flexible }
        .write(w, &sum)?;
    let name = format!("gemm_{}_{tile}x{}", task.gemm.a.element, tiling.depth());
    Ok(writer.finish(&name, grid, [tiling.threads, 1, 1]))
}

/// Makes the compiler hold every sum in accumulator registers at this point. It costs no instruction.
fn pin_sums(w: &mut Writer, task: &Task, tiling: &Tiling) {
    let [down, across] = tiling.fragments;
    let parts = if task.sum.is_complex() { r#""+a"(it.re), "+a"(it.im)"# } else { r#""+a"(it)"# };
    w.line(format!(
        "#pragma unroll
         for (int i = 0; i < {down} * {across}; i++) {{
         Sums& it = sums[i / {across}][i % {across}];
         __asm__ volatile(\"\" : {parts});
         }}"
    ));
}

/// Declares `m0` and `n0`, the tile's corner, and `k_begin` and `k_end`.
fn locate_tile(w: &mut Writer, task: &Task, choice: &Choice, tiles: [u32; 2]) {
    let tile = choice.tiling.tile;
    w.argument("k", Value::U32(task.k));
    w.line("u32 group = group_x(), k_begin = 0, k_end = k;");
    if choice.parts > 1 {
        w.divisor("tiles", tiles[0] * tiles[1]);
        w.argument("part_length", Value::U32(choice.part_length(task)));
        w.line(
            "const u32 k_part = divide(group, tiles_magic, tiles_shift);
             group -= k_part * tiles;
             k_begin = k_part * part_length;
             k_end = min(k_begin + part_length, k);",
        );
    }
    w.argument("band_shift", Value::U32(tiles[0].trailing_zeros().min(3)));
    w.divisor("tiles_across", tiles[1]);
    w.line(format!(
        "// Workgroups sweep bands of up to 8 rows of tiles, so that those which run together share cache lines.
         const u32 band = divide(group >> band_shift, tiles_across_magic, tiles_across_shift);
         u32 m0 = ((band << band_shift) + (group & ((1 << band_shift) - 1))) * {};
         u32 n0 = ((group >> band_shift) - band * tiles_across) * {};",
        tile.m, tile.n
    ));
    for (loader, x) in choice.tiling.loaders.iter().zip(["m", "n"]).filter(|(loader, _)| loader.is_shifted) {
        w.line(format!(
            "// The last tile overlaps the one before, so that no wide load crosses the edge. It stores only its own part.
             const u32 {x}_own = {x}0;
             {x}0 = min({x}0, {x} - {});",
            loader.rows
        ));
    }
    if task.gemm.d.structure.triangle().is_some() {
        w.line(format!("if (d_side > 0 ? m0 + {} <= n0 : n0 + {} <= m0) return;", tile.m, tile.n));
    }
}

/// Declares `a_first`, `b_first` and `first_plane`, as [`Tiling::first_read`] gives them.
fn declare_workers(w: &mut Writer, tiling: &Tiling) {
    let down = tiling.workers[0];
    w.line(match tiling.multiplier.matrix {
        Some(shape) => {
            let ([a, b], size) = (tiling.fragments.map(|count| count * shape.size), shape.size);
            format!(
                "// Each wave computes {a} by {b}.
                 const u32 wave = thread / {lanes}, lane = thread % {lanes};
                 const u32 a_first = wave % {down} * {a} + lane % {size}, b_first = wave / {down} * {b} + lane % {size};
                 const u32 first_plane = lane / {size} % {} * {};",
                shape.depth_groups,
                tiling.multiplier.chunks(),
                lanes = shape.lanes
            )
        }
        None => {
            let [a, b] = tiling.ways;
            format!("const u32 a_first = thread % {down} * {a}, b_first = thread / {down} * {b}, first_plane = 0;")
        }
    });
}

fn main_loop(w: &mut Writer, tiling: &Tiling, [a, b]: [Operand; 2], layouts: &[Layout; 2]) -> Result<()> {
    let depth = tiling.depth();
    w.line(format!(
        "\n// The last step may be ragged. It goes first, so that the loop needs no test for the end of K.
         // With no terms it is all padding: a branch around the loop would cost a second copy of the sums.
         const u32 k_last = has_terms ? k_begin + (k_end - k_begin - 1) / {depth} * {depth} : k_begin;
         {{
         const u32 k0 = k_last;"
    ));
    a.declare_registers(w, true);
    b.declare_registers(w, true);
    w.line("if (has_terms) {");
    a.fetch(w, true);
    b.fetch(w, true);
    w.line("}");
    a.stash(w, true)?;
    b.stash(w, true)?;
    w.line(format!(
        "}}

         // Each step's loads are in flight while the one before is multiplied.
         #pragma nounroll
         for (u32 k0 = k_begin;; k0 += {depth}) {{"
    ));
    a.declare_registers(w, false);
    b.declare_registers(w, false);
    w.line("barrier();\nif (k0 < k_last) {");
    a.fetch(w, false);
    b.fetch(w, false);
    w.line("}");
    multiply(w, tiling, layouts);
    w.line("if (k0 >= k_last) break;\nbarrier();");
    a.stash(w, false)?;
    b.stash(w, false)?;
    w.line("}");
    Ok(())
}

/// Adds the product of the tiles in LDS to `sums`.
fn multiply(w: &mut Writer, tiling: &Tiling, layouts: &[Layout; 2]) {
    let (multiplier, [down, across]) = (&tiling.multiplier, tiling.fragments);
    let chunks = multiplier.chunks();
    let slice = chunks * multiplier.matrix.map_or(1, |shape| shape.depth_groups);
    // Hundreds of separate multiplications are enough for one trip, and many more compile slowly.
    let pragma = if multiplier.matrix.is_some() { "unroll" } else { "nounroll" };
    w.line(format!("#pragma {pragma}\nfor (int plane = 0; plane < {}; plane += {slice}) {{", tiling.planes));
    for (side, x) in ["a", "b"].into_iter().enumerate() {
        let (axis, layout) = (tiling.reads(side), layouts[side]);
        w.line(format!(
            "pack<chunk, {chunks}> {x}_values[{count}];
             #pragma unroll
             for (int i = 0; i < {count}; i++) {{
             const int row = {};
             #pragma unroll
             for (int at = 0; at < {chunks}; at++) {{
             const u32 own_plane = first_plane + plane + at;
             {x}_values[i].at[at] = ({x}_lds + {})[{}];
             }}
             }}",
            axis.source("i"),
            layout.source(&format!("{x}_first"), "own_plane"),
            layout.row_source("row"),
            count = axis.count,
        ));
    }
    let factors = if multiplier.matrix.is_some_and(|shape| shape.is_transposed()) {
        "b_factor, a_factor"
    } else {
        "a_factor, b_factor"
    };
    w.line(format!(
        "#pragma unroll
         for (int step = 0; step < {}; step++) {{
         #pragma unroll
         for (int at = 0; at < {down} * {across}; at++) {{
         const int i = at % {down}, j = at / {down};
         const Factor a_factor = part<Factor>(a_values[i], step), b_factor = part<Factor>(b_values[j], step);
         sums[i][j] = multiply({factors}, sums[i][j]);
         }}
         }}
         }}",
        multiplier.steps()
    ));
}

/// Adds the parts in a fixed order, so that results repeat, and then finishes as the tiled kernel would have.
fn combine(task: &Task, choice: &Choice, partial: &Matrix) -> Result<Kernel> {
    const THREADS: u32 = 256;
    let (sum, width) = (task.sum, choice.tiling.store_width.min(16 / task.sum.size() as u32));
    let (mut writer, grid) = begin(task, (task.m / width * task.n).div_ceil(THREADS).into(), THREADS)?;
    writer.argument("parts", Value::U32(choice.parts));
    writer.divisor("runs", task.m / width);
    declare_matrix(&mut writer, "partial", partial, ["m", "n"], None, false);
    writer.line(format!(
        "const u32 index = group_x() * {THREADS} + thread, first_column = divide(index, runs_magic, runs_shift);
         const u32 first_row = (index - first_column * runs) * {width};
         if (first_column >= n) return;
         {sum} sums[{width}] = {{}};
         #pragma unroll 4
         for (u32 k_part = 0; k_part < parts; k_part++) {{
         const partial_place at = partial_batch(k_part * batches + batch) + partial_m(first_row) + partial_n(first_column);
         const auto values = load<{}, 4>(partial_bytes + at.offset);
         #pragma unroll
         for (int i = 0; i < {width}; i++) sums[i] += part<{sum}>(values, i);
         }}",
        super::operand::raw_type(width * sum.size() as u32)
    ));
    let axes = [Axis { count: width, run: width, step: 0 }, Axis { count: 1, run: 1, step: 0 }];
    Epilogue { task, partial: None, axes, width, is_shifted: [false; 2], is_flexible: choice.tiling.is_flexible }
        .write(&mut writer, "sums[i]")?;
    Ok(writer.finish(&format!("gemm_{}_combine", task.gemm.a.element), grid, [THREADS, 1, 1]))
}
