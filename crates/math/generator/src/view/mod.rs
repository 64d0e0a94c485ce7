//! Tensor views: chains of index transforms over strided memory.
//!
//! Each transform folds into one normal form as it is applied. A dimension's index is a number in a mixed radix, and
//! both the offset and every padded coordinate are sums of its digits' multiples. So a kernel can work out what each
//! dimension adds by itself, outside the loops over the others.

mod indexer;

use crate::{Error, Result};

/// Lengths, offsets and strides stay below this, so that sums of them, in bytes, fit in 64 bits.
const LARGEST: i128 = 1 << 56;

/// A map from indices to offsets in elements. Indices that land in padding have no offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The digits of each dimension, outermost first. There is always at least one.
    dimensions: Vec<Vec<Digit>>,
    origin: i64,
    pads: Vec<Pad>,
    /// The least and greatest offsets of the memory beneath.
    span: (i64, i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Digit {
    length: u64,
    stride: i64,
    /// What a step adds to each padded coordinate.
    pad_steps: Vec<i64>,
}

/// A coordinate that must lie in `0..length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Pad {
    start: i64,
    length: u64,
}

impl View {
    /// Memory with a stride, in elements, for each dimension. Strides may be zero or negative.
    pub fn strided(lengths: &[u64], strides: &[i64]) -> Result<Self> {
        if lengths.len() != strides.len() {
            return Err(Error::Invalid(format!("a view has {} lengths but {} strides", lengths.len(), strides.len())));
        }
        let terms: Vec<_> = lengths.iter().copied().zip(strides.iter().copied()).collect();
        let span = range(0, &terms)?;
        let digit = |&(length, stride)| vec![Digit::new(length, stride, Vec::new())];
        Ok(Self { dimensions: terms.iter().map(digit).collect(), origin: 0, pads: Vec::new(), span })
    }

    /// Memory with no gaps, whose last dimension is contiguous.
    pub fn packed(lengths: &[u64]) -> Result<Self> {
        Self::strided(lengths, &packed_strides(lengths)?)
    }

    /// Replaces a dimension with one for each `(length, step)`. The old index is `start` plus each new index times its
    /// step, and is padding wherever that is out of range. A convolution's window is an example.
    pub fn embed(mut self, dimension: usize, start: i64, terms: &[(u64, i64)]) -> Result<Self> {
        let mut old = match self.dimensions.get(dimension).map(Vec::as_slice) {
            Some([digit]) => digit.clone(),
            Some(_) => return Err(Error::Unsupported("a merge must be a dimension's last transform".into())),
            None => return Err(Error::Invalid(format!("the view has no dimension {dimension}"))),
        };
        let (least, greatest) = range(start, terms)?;
        if least < 0 || greatest as u64 >= old.length {
            if least.min(-greatest) <= i32::MIN.into() || old.length > i32::MAX as u64 {
                return Err(Error::Unsupported("a padded dimension must be shorter than 2^31".into()));
            }
            self.pads.push(Pad { start: 0, length: old.length });
            for digit in self.dimensions.iter_mut().flatten() {
                digit.pad_steps.push(0);
            }
            old.pad_steps.push(1);
        }
        let times = |a: i64, b: i64| bounded(i128::from(a) * i128::from(b));
        self.origin = bounded((self.origin + times(start, old.stride)?).into())?;
        for (pad, &step) in self.pads.iter_mut().zip(&old.pad_steps) {
            pad.start = bounded((pad.start + times(start, step)?).into())?;
        }
        let mut new = Vec::new();
        for &(length, step) in terms {
            let step = if length > 1 { step } else { 0 };
            let pad_steps = old.pad_steps.iter().map(|&old| times(old, step)).collect::<Result<_>>()?;
            new.push(vec![Digit::new(length, times(old.stride, step)?, pad_steps)]);
        }
        self.dimensions.splice(dimension..=dimension, new);
        Ok(self)
    }

    /// Puts padding before and after a dimension. It reads as zero, and writes to it are dropped.
    pub fn pad(self, dimension: usize, before: u64, after: u64) -> Result<Self> {
        let length = bounded(i128::from(self.length(dimension)) + i128::from(before) + i128::from(after))?;
        self.embed(dimension, -(before as i64), &[(length as u64, 1)])
    }

    /// Splits a dimension into several, outermost first. Whatever their product has beyond its length is padding.
    pub fn split(self, dimension: usize, lengths: &[u64]) -> Result<Self> {
        let terms: Vec<_> = lengths.iter().copied().zip(packed_strides(lengths)?).collect();
        self.embed(dimension, 0, &terms)
    }

    /// Makes one dimension of each group of dimensions, outermost first, so it also permutes. Every dimension must be in
    /// one group. An empty group has length 1. Neighbours that are contiguous in memory cost no division.
    pub fn merge(mut self, groups: &[&[usize]]) -> Result<Self> {
        let mut used = groups.concat();
        used.sort_unstable();
        if !used.into_iter().eq(0..self.rank()) {
            return Err(Error::Invalid(format!("{groups:?} doesn't name each of {} dimensions once", self.rank())));
        }
        let mut merged = Vec::new();
        for group in groups {
            let parts: Vec<&Digit> = group.iter().flat_map(|&dimension| &self.dimensions[dimension]).collect();
            let length = parts.iter().try_fold(1, |all, digit| bounded(i128::from(all) * i128::from(digit.length)))?;
            let mut digits: Vec<Digit> = Vec::new();
            for digit in parts.into_iter().filter(|digit| length > 0 && digit.length > 1) {
                match digits.last_mut() {
                    Some(outer) if outer.continues(digit) => {
                        *outer = Digit { length: outer.length * digit.length, ..digit.clone() };
                    }
                    _ => digits.push(digit.clone()),
                }
            }
            if digits.is_empty() {
                digits.push(Digit::new(length as u64, 0, vec![0; self.pads.len()]));
            }
            merged.push(digits);
        }
        self.dimensions = merged;
        Ok(self)
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.dimensions.len()
    }

    /// The length of a dimension; 0 if there is no such dimension.
    pub fn length(&self, dimension: usize) -> u64 {
        self.dimensions.get(dimension).map_or(0, |digits| digits.iter().map(|digit| digit.length).product())
    }

    pub(crate) fn lengths(&self) -> Vec<u64> {
        (0..self.rank()).map(|dimension| self.length(dimension)).collect()
    }

    /// A key that orders dimensions by how far apart neighbours lie in memory. A stride of 0 counts as the farthest.
    pub(crate) fn distance(&self, dimension: usize) -> u64 {
        self.inner_stride(dimension).unsigned_abs().wrapping_sub(1)
    }

    /// The offset of an element, worked out on the host; `None` in padding.
    pub fn offset(&self, indices: &[u64]) -> Option<i64> {
        let mut offset = self.origin;
        let mut padded: Vec<i64> = self.pads.iter().map(|pad| pad.start).collect();
        for (digits, mut index) in self.dimensions.iter().zip(indices.iter().copied()) {
            for digit in digits.iter().rev() {
                let value = index.checked_rem(digit.length)? as i64;
                index /= digit.length;
                offset += value * digit.stride;
                for (sum, step) in padded.iter_mut().zip(&digit.pad_steps) {
                    *sum += value * step;
                }
            }
        }
        self.pads.iter().zip(padded).all(|(pad, at)| (0..pad.length as i64).contains(&at)).then_some(offset)
    }

    /// The least and greatest offsets of the memory beneath.
    pub fn span(&self) -> (i64, i64) {
        self.span
    }

    /// Whether any index may land in padding.
    pub fn is_padded(&self) -> bool {
        !self.pads.is_empty()
    }

    /// Whether a dimension needs no division.
    pub fn is_linear(&self, dimension: usize) -> bool {
        self.dimensions[dimension].len() == 1
    }

    /// The stride between neighbours within a [`run`](Self::run).
    pub fn inner_stride(&self, dimension: usize) -> i64 {
        self.innermost(dimension).stride
    }

    /// The largest power of two, up to `most`, such that each aligned run of so many indices is evenly spaced in memory,
    /// and is padding either wholly or not at all. It divides the dimension's length.
    pub fn run(&self, dimension: usize, most: u32) -> u32 {
        let digit = self.innermost(dimension);
        let is_padded = digit.pad_steps.iter().any(|&step| step != 0);
        if is_padded { 1 } else { 1 << digit.length.trailing_zeros().min(most.ilog2()) }
    }

    /// Whether padding depends on a dimension's index.
    pub fn is_padded_along(&self, dimension: usize) -> bool {
        self.dimensions[dimension].iter().flat_map(|digit| &digit.pad_steps).any(|&step| step != 0)
    }

    fn innermost(&self, dimension: usize) -> &Digit {
        self.dimensions[dimension].last().expect("a dimension has a digit")
    }
}

impl Digit {
    fn new(length: u64, stride: i64, pad_steps: Vec<i64>) -> Self {
        Self { length, stride: if length > 1 { stride } else { 0 }, pad_steps }
    }

    /// Whether a step of this digit goes on where `inner` ends.
    fn continues(&self, inner: &Self) -> bool {
        let follows = |outer: i64, step: i64| step.checked_mul(inner.length as i64) == Some(outer);
        follows(self.stride, inner.stride) && self.pad_steps.iter().zip(&inner.pad_steps).all(|(&a, &b)| follows(a, b))
    }
}

fn bounded(value: i128) -> Result<i64> {
    if value.abs() >= LARGEST {
        return Err(Error::Unsupported("a tensor's lengths and offsets must be below 2^56".into()));
    }
    Ok(value as i64)
}

/// The least and greatest values of `start` plus each index times its step.
fn range(start: i64, terms: &[(u64, i64)]) -> Result<(i64, i64)> {
    let (mut least, mut greatest) = (bounded(start.into())?, start);
    for &(length, step) in terms {
        let reach = bounded(i128::from((bounded(length.into())? - 1).max(0)) * i128::from(step))?;
        least = bounded((least + reach.min(0)).into())?;
        greatest = bounded((greatest + reach.max(0)).into())?;
    }
    Ok((least, greatest))
}

fn packed_strides(lengths: &[u64]) -> Result<Vec<i64>> {
    let mut strides = vec![1; lengths.len()];
    for index in (1..lengths.len()).rev() {
        strides[index - 1] = bounded(i128::from(strides[index]) * i128::from(lengths[index]))?;
    }
    Ok(strides)
}
