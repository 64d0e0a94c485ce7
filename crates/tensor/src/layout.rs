//! How a tensor lies in memory.

use wavetank_kernels::View;

use crate::{Element, Error, Result};

/// A tensor's type, extents and strides. Its element count and its offsets are below 2^56.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    element: Element,
    extents: Vec<u64>,
    strides: Vec<i64>,
    span: (i64, i64),
}

impl Layout {
    /// The most modes that a tensor may have.
    pub const MOST_MODES: usize = 64;

    /// Strides count elements, and may be 0 or negative. An extent of 0 makes the tensor empty.
    pub fn strided(element: Element, extents: &[u64], strides: &[i64]) -> Result<Self> {
        Self::check_rank(extents.len())?;
        let too_large = |error: wavetank_kernels::Error| Error::Invalid(error.to_string());
        let view = View::strided(extents, strides).map_err(too_large)?;
        let whole: Vec<u64> = extents.iter().map(|&extent| extent.max(1)).collect();
        View::packed(&whole).map_err(too_large)?;
        // No step is ever taken along a mode of one element, so its stride may be anything.
        let strides = (0..extents.len()).map(|mode| view.inner_stride(mode)).collect();
        Ok(Self { element, extents: extents.to_vec(), strides, span: view.span() })
    }

    /// No gaps, and the first mode is the fastest.
    pub fn column_major(element: Element, extents: &[u64]) -> Result<Self> {
        Self::strided(element, extents, &running_products(extents.iter()))
    }

    /// No gaps, and the last mode is the fastest.
    pub fn row_major(element: Element, extents: &[u64]) -> Result<Self> {
        let mut strides = running_products(extents.iter().rev());
        strides.reverse();
        Self::strided(element, extents, &strides)
    }

    /// Refuses more than [`Self::MOST_MODES`].
    pub fn check_rank(rank: usize) -> Result<()> {
        if rank > Self::MOST_MODES {
            return Err(Error::Unsupported(format!(
                "a tensor has {rank} modes, and the limit is {}",
                Self::MOST_MODES
            )));
        }
        Ok(())
    }

    /// The type of the elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The extent of each mode.
    pub fn extents(&self) -> &[u64] {
        &self.extents
    }

    /// The stride of each mode; 0 where its extent is below 2.
    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.extents.iter().product()
    }

    /// The least and greatest offsets, in elements.
    pub fn span(&self) -> (i64, i64) {
        self.span
    }

    /// Whether two elements surely share a place: some of the modes have more elements than places to put them.
    /// Deciding it for all strides is a subset-sum problem, so a few odd overlaps go unseen.
    pub(crate) fn overlaps_itself(&self) -> bool {
        let mut modes: Vec<_> = self.strides.iter().map(|stride| stride.unsigned_abs()).zip(&self.extents).collect();
        modes.retain(|&(_, &extent)| extent > 1);
        modes.sort_unstable();
        let (mut count, mut places) = (1, 1);
        let is_crowded = modes.iter().any(|&(stride, &extent)| {
            count *= extent;
            places += stride * (extent - 1);
            count > places
        });
        self.count() > 0 && (is_crowded || modes.windows(2).any(|pair| pair[0].0 == pair[1].0))
    }
}

fn running_products<'a>(extents: impl Iterator<Item = &'a u64>) -> Vec<i64> {
    let next = |product: &mut i64, &extent: &u64| {
        let extent = i64::try_from(extent.max(1)).unwrap_or(i64::MAX);
        Some(std::mem::replace(product, product.saturating_mul(extent)))
    };
    extents.scan(1, next).collect()
}
