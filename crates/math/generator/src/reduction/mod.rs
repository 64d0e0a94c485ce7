//! Reductions, and contractions that are too thin for the GEMM core.
//!
//! A workgroup's work-items are shared out between kept and reduced indices, with neighbours along whichever is
//! contiguous, and their partial results meet in a tree in LDS. If there are too few results to fill the GPU, the
//! reduced range is split, and a second kernel reduces the parts. There are no atomics, so results are reproducible.

use crate::gemm::Workspace;
use crate::term::{THREADS, Walk, access_width, declare_index, open_pieces};
use crate::{Binary, Element, Error, Kernel, Result, Target, Tensor, Term, Unary, Value, View, Writer};

/// A split leaves each work-item at least so many elements.
const LEAST_PER_THREAD: u64 = 32;
/// The workgroups on a compute unit that hide the latency of memory.
const GROUPS_PER_UNIT: u64 = 4;

/// `output = operator over the reduced indices of (input * weight) + addend`.
///
/// The input's scale applies to the result of the operator. If it is 0, only the addend remains.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduction {
    /// Its dimensions are the output's, and then those to reduce.
    pub input: Term,
    /// It has the input's dimensions.
    pub weight: Option<Term>,
    /// It has the output's dimensions, and may be the output itself.
    pub addend: Option<Term>,
    /// Where the result goes.
    pub output: Tensor,
    /// What joins the elements. An empty range gives its identity.
    pub operator: Binary,
    /// The type of arithmetic. A type without any stands for its [`Element::arithmetic`].
    pub compute: Element,
    /// Device memory for a split. With too little, the range is split less, or not at all.
    pub workspace: Workspace,
}

/// How the work is shared out.
struct Shape {
    /// The dimensions of each index, outermost first.
    kept: Vec<usize>,
    reduced: Vec<usize>,
    kept_length: u64,
    reduced_length: u64,
    /// The elements in one access.
    width: u32,
    /// The work-items that share one result: a power of two.
    lanes: u32,
    /// Whether those work-items are neighbours.
    is_along_reduced: bool,
}

impl Shape {
    fn results_per_group(&self) -> u32 {
        THREADS / self.lanes
    }

    fn parts_wanted(&self, target: &Target) -> u64 {
        let groups = self.kept_length.div_ceil(self.results_per_group().into());
        let room = (GROUPS_PER_UNIT * u64::from(target.compute_units)).checked_div(groups).unwrap_or(0);
        room.min(self.reduced_length / (LEAST_PER_THREAD * u64::from(self.lanes))).clamp(1, 65535)
    }
}

impl Reduction {
    /// The kernels to launch, in order: none if the output is empty, two for a split, and otherwise one.
    pub fn generate(&self, target: &Target) -> Result<Vec<Kernel>> {
        let shape = self.shape()?;
        if shape.kept_length == 0 {
            return Ok(Vec::new());
        }
        let parts = shape.parts_wanted(target).min(self.workspace.bytes / self.part_bytes(&shape));
        if parts < 2 {
            return Ok(vec![self.kernel(&shape, 1)?]);
        }

        // The parts lie one after another, each in the order of the kept index.
        let compute = self.compute.arithmetic();
        let mut lengths = self.output.view.lengths();
        let (mut strides, mut stride) = (vec![0; lengths.len()], 1);
        for &dimension in shape.kept.iter().rev() {
            strides[dimension] = stride;
            stride *= lengths[dimension] as i64;
        }
        let in_workspace = |view| Tensor { element: compute, address: self.workspace.address, view };
        let first = Self { addend: None, output: in_workspace(View::strided(&lengths, &strides)?), ..self.clone() };
        lengths.push(parts);
        strides.push(stride);
        let tensor = in_workspace(View::strided(&lengths, &strides)?);
        let input = Term { tensor, operator: Unary::Identity, scale: self.input.scale };
        let second = Self { input, weight: None, ..self.clone() };
        Ok(vec![first.kernel(&shape, parts)?, second.kernel(&second.shape()?, 1)?])
    }

    /// The bytes of workspace that the generator would use if it had them.
    pub fn workspace_wanted(&self, target: &Target) -> Result<u64> {
        let shape = self.shape()?;
        let parts = shape.parts_wanted(target);
        Ok(if parts < 2 { 0 } else { parts * self.part_bytes(&shape) })
    }

    fn part_bytes(&self, shape: &Shape) -> u64 {
        shape.kept_length * self.compute.arithmetic().size() as u64
    }

    fn shape(&self) -> Result<Shape> {
        let input = &self.input.tensor;
        let (lengths, rank) = (input.view.lengths(), self.output.view.rank());
        self.factors().try_for_each(|(_, factor)| factor.tensor.expect_lengths(&lengths))?;
        let kept_lengths = lengths.get(..rank).ok_or_else(|| Error::Invalid("a reduction adds dimensions".into()))?;
        let mut results = self.addend.iter().map(|addend| &addend.tensor).chain([&self.output]);
        results.try_for_each(|tensor| tensor.expect_lengths(kept_lengths))?;

        // The tensor that covers the most memory decides the order.
        let tensors = || self.factors().map(|(_, factor)| &factor.tensor);
        let largest = tensors().max_by_key(|tensor| tensor.view.span().1 - tensor.view.span().0).unwrap_or(input);
        let (kept, reduced) = (largest.outermost_first(0..rank), largest.outermost_first(rank..lengths.len()));
        let groups = [("kept", &kept[..]), ("reduced", &reduced[..])];
        let views = tensors().map(|tensor| tensor.merged(&groups)).collect::<Result<Vec<_>>>()?;
        let (kept_length, reduced_length) = (views[0].length(0), views[0].length(1));
        let is_along_reduced = largest.fastest().is_none_or(|dimension| dimension >= rank);
        let width = access_width(&views, input.element);

        let spread = |length: u64| length.min(THREADS.into()).next_power_of_two() as u32;
        let useful = spread(reduced_length.div_ceil(width.into()));
        // Across the reduced index, a wave's worth of neighbouring results keeps the accesses whole.
        let lanes = if is_along_reduced { useful } else { useful.min(THREADS / spread(kept_length).min(64)) };
        Ok(Shape { kept, reduced, kept_length, reduced_length, width, lanes, is_along_reduced })
    }

    /// Each factor with its name in the source.
    fn factors(&self) -> impl Iterator<Item = (&'static str, &Term)> {
        ["a", "b"].into_iter().zip(std::iter::once(&self.input).chain(&self.weight))
    }

    /// With several `parts`, each goes unscaled to the next `kept_length` elements after the one before.
    fn kernel(&self, shape: &Shape, parts: u64) -> Result<Kernel> {
        let (compute, width) = (self.compute.arithmetic(), shape.width);
        let both = [("kept", &shape.kept[..]), ("reduced", &shape.reduced[..])];
        let (input, result) = (Walk { groups: &both, width, compute }, Walk { groups: &both[..1], width: 1, compute });
        let join = |left: &str, right: &str| self.operator.apply(compute, left, right);

        let mut writer = Writer::new();
        declare_index(&mut writer, "kept", shape.kept_length);
        declare_index(&mut writer, "reduced", shape.reduced_length);
        self.factors().try_for_each(|(name, factor)| factor.declare_reader(&mut writer, name, &input))?;
        self.output.declare_writer(&mut writer, "out", &result)?;
        let mut total = "is_zero(a_scale) ? a_scale : scaled(a_scale, partial[thread_x()])".to_owned();
        if parts > 1 {
            total = "partial[thread_x()]".into();
            writer.line("out += (u64)group_y() * kept_length;");
        } else if let Some(addend) = &self.addend {
            addend.declare_reader(&mut writer, "c", &result)?;
            total = format!("({total}) + scaled(c_scale, read_c(kept).at[0])");
        }
        let mut element = "a_values.at[i]".to_owned();
        let mut reads = "const auto a_values = read_a(kept, reduced);".to_owned();
        if self.weight.is_some() {
            element += " * scaled(b_scale, b_values.at[i])";
            reads += "\nconst auto b_values = read_b(kept, reduced);";
        }

        let (lanes, results) = (shape.lanes, shape.results_per_group());
        let (lane_shift, result_shift) = if shape.is_along_reduced { (0, lanes.ilog2()) } else { (results.ilog2(), 0) };
        writer.argument("lanes", Value::U32(lanes));
        writer.argument("lane_shift", Value::U32(lane_shift));
        writer.argument("result_shift", Value::U32(result_shift));
        writer.argument("parts", Value::U32(parts as u32));
        writer.line(format!(
            "WT_SHARED {compute} partial[{THREADS}];
             const u32 lane = thread_x() >> lane_shift & (lanes - 1);"
        ));
        let groups = open_pieces(&mut writer, "kept", shape.kept_length, results, 0);
        writer.line(format!(
            "const kept_index kept = kept_first + (thread_x() >> result_shift & (kept_piece - 1));
             const reduced_index end = kept < kept_length && !is_zero(a_scale) ? reduced_length : 0;
             {compute} own = {identity};
             // The parts take turns, so that all read the same stretch of memory at about the same time.
             #pragma unroll 2
             for (reduced_index reduced = (group_y() * lanes + lane) * {width}; reduced < end; \
               reduced += parts * lanes * {width}) {{
               {reads}
               for (int i = 0; i < {width}; i++) own = {next};
             }}
             partial[thread_x()] = own;
             for (u32 half = lanes / 2; half > 0; half /= 2) {{
               barrier();
               if (lane < half) partial[thread_x()] = {pair};
             }}
             if (lane == 0 && kept < kept_length) write_out(kept, {{{{{total}}}}});
             barrier();
             }}",
            identity = self.operator.identity(compute),
            next = join("own", &element)?,
            pair = join("partial[thread_x()]", "partial[thread_x() + (half << lane_shift)]")?,
        ));
        Ok(writer.finish("reduction", [groups, parts as u32, 1], [THREADS, 1, 1]))
    }
}
