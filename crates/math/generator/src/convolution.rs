//! Two-dimensional convolutions as GEMMs over padded and embedded views. Nothing is copied.

use crate::gemm::Gemm;
use crate::{Element, Error, Result, View};

/// What a convolution computes, from the other two of its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The output, from the input and the weights.
    Forward,
    /// The input's gradient, from the output's gradient and the weights.
    BackwardData,
    /// The weights' gradient, from the output's gradient and the input.
    BackwardWeight,
}

/// A cross-correlation, as in neural networks, of packed tensors. Pairs are height, then width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// What is computed.
    pub direction: Direction,
    /// NHWC images and KYXC weights, rather than NCHW and KCYX.
    pub channels_last: bool,
    /// N.
    pub images: u32,
    /// C, the input's channels in all groups together.
    pub channels: u32,
    /// K, the output's channels in all groups together.
    pub filters: u32,
    /// Each group of filters sees one group of the input's channels.
    pub groups: u32,
    /// The input's size.
    pub size: [u32; 2],
    /// A filter's size.
    pub window: [u32; 2],
    /// The distance between windows.
    pub stride: [u32; 2],
    /// The distance between a window's taps.
    pub dilation: [u32; 2],
    /// The zeros on each side of the input.
    pub pad: [u32; 2],
}

impl Convolution {
    /// The lengths of A, B and D in memory order. See [`Direction`] for which tensor is which.
    pub fn shapes(&self) -> Result<[[u64; 4]; 3]> {
        let ([height, width], [y, x]) = (self.size.map(u64::from), self.window.map(u64::from));
        let [images, channels, filters] = [self.images, self.channels, self.filters].map(u64::from);
        let [out_height, out_width] = self.output_size()?;
        let order = |[n, c, h, w]: [u64; 4]| if self.channels_last { [n, h, w, c] } else { [n, c, h, w] };
        let input = order([images, channels, height, width]);
        let weights = order([filters, channels / u64::from(self.groups), y, x]);
        let output = order([images, filters, out_height, out_width]);
        Ok(match self.direction {
            Direction::Forward => [input, weights, output],
            Direction::BackwardData => [output, weights, input],
            Direction::BackwardWeight => [output, input, weights],
        })
    }

    /// The GEMM, given the type and address of A, B and D.
    pub fn gemm(&self, tensors: [(Element, u64); 3]) -> Result<Gemm> {
        let [a, b, d] = self.shapes()?.map(|shape| self.channels_first(shape));
        let groups = u64::from(self.groups);
        // Images become N, G, C, H, W, and weights G, K, C, Y, X.
        let grouped = |view: Result<View>, dimension| {
            let view = view?;
            let each = view.length(dimension) / groups;
            view.split(dimension, &[groups, each])
        };
        let views = match self.direction {
            Direction::Forward => self.forward(grouped(a, 1)?, grouped(b, 0)?, grouped(d, 1)?)?,
            Direction::BackwardData => self.backward_data(grouped(a, 1)?, grouped(b, 0)?, grouped(d, 1)?)?,
            Direction::BackwardWeight => self.backward_weight(grouped(a, 1)?, grouped(b, 1)?, grouped(d, 0)?)?,
        };
        Ok(Gemm::of_views(views, tensors))
    }

    fn output_size(&self) -> Result<[u64; 2]> {
        let counts = [[self.groups; 2], self.window, self.stride, self.dilation];
        if counts.as_flattened().contains(&0) {
            return Err(Error::Invalid("groups, window, stride and dilation must be at least 1".into()));
        }
        if !self.channels.is_multiple_of(self.groups) || !self.filters.is_multiple_of(self.groups) {
            let Self { groups, channels, filters, .. } = self;
            return Err(Error::Invalid(format!(
                "{channels} channels and {filters} filters don't divide into {groups} groups"
            )));
        }
        let along = |axis: usize| {
            let padded = u64::from(self.size[axis]) + 2 * u64::from(self.pad[axis]);
            let reach = u64::from(self.dilation[axis]) * u64::from(self.window[axis] - 1) + 1;
            let spare = padded.checked_sub(reach);
            let spare = spare
                .ok_or_else(|| Error::Invalid(format!("the window spans {reach}, but the padded input only {padded}")));
            Ok(spare? / u64::from(self.stride[axis]) + 1)
        };
        Ok([along(0)?, along(1)?])
    }

    fn channels_first(&self, shape: [u64; 4]) -> Result<View> {
        let view = View::packed(&shape)?;
        if self.channels_last { view.merge(&[&[0], &[3], &[1], &[2]]) } else { Ok(view) }
    }

    /// From N, G, C, H, W to N, G, C, Y, Ho, X, Wo.
    fn windows(&self, mut input: View) -> Result<View> {
        let out = self.output_size()?;
        for axis in [1, 0] {
            let pad = self.pad[axis].into();
            let terms = [(self.window[axis].into(), self.dilation[axis].into()), (out[axis], self.stride[axis].into())];
            input = input.pad(3 + axis, pad, pad)?.embed(3 + axis, 0, &terms)?;
        }
        Ok(input)
    }

    /// The dimensions of channel, height and width in memory order.
    fn in_memory_order(&self, [c, h, w]: [usize; 3]) -> [usize; 3] {
        if self.channels_last { [h, w, c] } else { [c, h, w] }
    }

    fn forward(&self, input: View, weights: View, output: View) -> Result<[View; 3]> {
        Ok([
            self.windows(input)?.merge(&[&[1], &[0, 4, 6], &self.in_memory_order([2, 3, 5])])?,
            weights.merge(&[&[0], &self.in_memory_order([2, 3, 4]), &[1]])?,
            output.merge(&[&[1], &[0, 3, 4], &[2]])?,
        ])
    }

    fn backward_weight(&self, output: View, input: View, weights: View) -> Result<[View; 3]> {
        // Padding doesn't depend on the image, so with images innermost a run of k shares one test and one division.
        let by_image = self.channels_last && self.images.is_multiple_of(2);
        let pixels = |h, w| if by_image { [h, w, 0] } else { [0, h, w] };
        Ok([
            output.merge(&[&[1], &[2], &pixels(3, 4)])?,
            self.windows(input)?.merge(&[&[1], &pixels(4, 6), &self.in_memory_order([2, 3, 5])])?,
            weights.merge(&[&[0], &[1], &self.in_memory_order([2, 3, 4])])?,
        ])
    }

    /// With a stride, each input row meets only some of the taps. Rows that meet the same taps form one batch:
    ///
    /// `row + pad = position * stride + phase * dilation + gap`, and `tap = turn * phases + phase`.
    ///
    /// Gaps exist where stride and dilation share a factor. Rows in a gap meet no tap, and so get zeros.
    fn backward_data(&self, mut output: View, mut weights: View, mut input: View) -> Result<[View; 3]> {
        for axis in [1, 0] {
            let [size, taps, stride, dilation, pad] =
                [self.size, self.window, self.stride, self.dilation, self.pad].map(|pair| i64::from(pair[axis]));
            let gaps = greatest_common_divisor(stride, dilation);
            let phases = stride / gaps;
            let first = (i128::from(pad - (gaps - 1)) - i128::from(phases - 1) * i128::from(dilation))
                .div_euclid(stride.into()) as i64;
            let positions = ((size - 1 + pad).div_euclid(stride) - first + 1).max(0) as u64;
            let (gap, phase, turns) = (gaps as u64, phases as u64, (taps as u64).div_ceil(phases as u64));
            output =
                output.embed(3 + axis, first, &[(gap, 0), (phase, 0), (positions, 1), (turns, -dilation / gaps)])?;
            weights = weights.embed(3 + axis, 0, &[(gap, taps), (phase, 1), (turns, phases)])?;
            let start = first.saturating_mul(stride).saturating_sub(pad);
            input = input.embed(3 + axis, start, &[(gap, 1), (phase, dilation), (positions, stride)])?;
        }
        Ok([
            output.merge(&[&[1, 3, 4, 7, 8], &[0, 5, 9], &[6, 10, 2]])?,
            weights.merge(&[&[0, 3, 4, 6, 7], &[5, 8, 1], &[2]])?,
            input.merge(&[&[1, 3, 4, 6, 7], &[0, 5, 8], &[2]])?,
        ])
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
