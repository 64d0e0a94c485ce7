//! A contraction of two inputs as a batched GEMM.

use std::cmp::Reverse;

use wavetank_kernels::Buffer;
use wavetank_kernels::gemm::{Gemm, Matrix, Tile, Workspace};

use super::{Bindings, Candidate, Method};
use crate::{Element, Operand, Operation, Result, Target};

/// More tiles than this aren't worth a compilation each.
const MOST_TILES: usize = 4;

impl Operation {
    pub(super) fn tilings(&self, target: &Target, bindings: &Bindings) -> Result<Vec<Candidate>> {
        let gemm = self.gemm(bindings, None)?;
        let [batch, m, n] = [0, 1, 2].map(|dimension| gemm.d.view.length(dimension));
        // With one row or column, or many tiny matrices, little is read twice, and tiles would be nearly empty.
        let is_thin = (m.min(n) == 1 || m * n <= 16 && batch >= 1024) && gemm.round_operands.is_none();
        let is_too_long = [batch, m, n, gemm.a.view.length(2)].iter().any(|&length| length > i32::MAX as u64);
        if is_thin || is_too_long || batch * m * n == 0 {
            return self.reductions(target, bindings);
        }
        let ranked = |bytes| -> Result<Vec<Candidate>> {
            let gemm = Gemm { workspace: Workspace { address: 0, bytes }, ..gemm.clone() };
            let candidate = |tile| {
                let workspace = Gemm { tile: Some(tile), ..gemm.clone() }.plan(target)?.workspace_bytes;
                Ok(Candidate { method: Method::Gemm(tile), split: workspace > 0, workspace })
            };
            let tiles = gemm.tiles(target)?.into_iter().filter(|tile| tile.m * tile.n <= self.largest_tile());
            tiles.take(MOST_TILES).map(candidate).collect()
        };
        // The best of all comes first, and next the best for a caller who has no workspace.
        let (unlimited, whole) = (ranked(u64::MAX)?, ranked(0)?);
        let mut candidates = Vec::new();
        for candidate in unlimited.iter().take(1).chain(&whole).chain(&unlimited) {
            if !candidates.contains(candidate) {
                candidates.push(*candidate);
            }
        }
        Ok(candidates)
    }

    /// The most elements in a tile. A transcendental operator is inlined for each element that a thread loads, so with
    /// large tiles it would spill registers and take seconds to compile.
    fn largest_tile(&self) -> u32 {
        let is_costly = |operand: &Operand| operand.operator.needs_device_library();
        match (self.addend.iter().any(is_costly), self.inputs.iter().any(is_costly)) {
            (true, _) => 64 * 64,
            (false, true) => 128 * 128,
            (false, false) => u32::MAX,
        }
    }

    pub(super) fn gemm(&self, bindings: &Bindings, tile: Option<Tile>) -> Result<Gemm> {
        let (a, b, d) = (&self.inputs[0], &self.inputs[1], &self.output);
        let batch = self.group(|label| d.has(label) && a.has(label) && b.has(label), d, a);
        let m = self.group(|label| d.has(label) && !b.has(label), a, d);
        let n = self.group(|label| d.has(label) && b.has(label) && !a.has(label), b, d);
        let k = self.group(|label| !d.has(label), a, b);
        let matrix = |operand: &Operand, address, rows: &[i32], columns: &[i32]| -> Result<Matrix> {
            let labels = [&batch, rows, columns].concat();
            let dimensions: Vec<usize> = (0..labels.len()).collect();
            let (batch, rest) = dimensions.split_at(batch.len());
            let (rows, columns) = rest.split_at(rows.len());
            let view = self.view(operand, &labels)?.merge(&[batch, rows, columns])?;
            let plain = Matrix::new(operand.layout.element(), Buffer::Direct(address), view);
            Ok(Matrix { operator: operand.operator, ..plain })
        };

        let sources = &bindings.sources;
        let mut gemm = Gemm::new(
            matrix(a, sources[0].address, &m, &k)?,
            matrix(b, sources[1].address, &k, &n)?,
            matrix(d, bindings.output, &m, &n)?,
        );
        gemm.compute = self.compute.arithmetic();
        gemm.alpha = self.product_binding(bindings).scalar(self.compute);
        if let Some(c) = &self.addend {
            gemm.c = Some(matrix(c, sources[2].address, &m, &n)?);
            gemm.beta = sources[2].scalar(self.compute);
        }
        // A 16-bit compute type asks for the matrix cores' speed on wider data.
        if matches!(self.compute, Element::F16 | Element::Bf16) && a.layout.element() == Element::F32 {
            gemm.round_operands = Some([self.compute; 2]);
        }
        Ok(Gemm { workspace: bindings.workspace, tile, ..gemm })
    }

    /// The labels that are `wanted`, outermost first. `first` decides the order if its fastest mode is among them,
    /// since only then does the order make its accesses contiguous. Otherwise `second` does.
    fn group(&self, wanted: impl Fn(i32) -> bool, first: &Operand, second: &Operand) -> Vec<i32> {
        let distance = |operand: &Operand, label| operand.stride(label).unsigned_abs().wrapping_sub(1);
        let fastest = first.modes.iter().copied().min_by_key(|&label| distance(first, label));
        let decider = if fastest.is_some_and(&wanted) { first } else { second };
        let mut labels: Vec<i32> = self.labels.iter().map(|&(label, _)| label).filter(|&label| wanted(label)).collect();
        labels.sort_by_key(|&label| Reverse(distance(decider, label)));
        labels
    }
}
