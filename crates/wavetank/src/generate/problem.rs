//! The problems that `generate` takes, as GEMMs.

use anyhow::Result;
use wavetank_kernels::gemm::{Gemm, Matrix, Tile};
use wavetank_kernels::{Convolution, Direction, Einsum, Element, Scalar, Unary};

use super::Output;

/// Stand-ins for device addresses, by which the launch line tells a kernel's pointers apart.
pub const A: u64 = 1;
pub const B: u64 = 2;
pub const C: u64 = 3;
pub const D: u64 = 4;
pub const WORKSPACE: u64 = 5;

#[derive(clap::Subcommand)]
pub enum Problem {
    /// D = alpha A B + beta C, for row-major matrices
    Gemm(Product),
    /// A contraction of two row-major tensors
    Einsum(Contraction),
    /// A 2-D convolution, or one of its gradients
    Conv(Conv),
}

#[derive(clap::Args)]
pub struct Product {
    /// The rows of A and D
    #[arg(short, long)]
    m: u64,
    /// The columns of B and D
    #[arg(short, long)]
    n: u64,
    /// The length of each sum
    #[arg(short, long)]
    k: u64,
    /// The number of products; each array gains this as its first dimension
    #[arg(long, value_name = "COUNT")]
    batch: Option<u64>,
    /// A is stored as K x M
    #[arg(long)]
    transpose_a: bool,
    /// B is stored as N x K
    #[arg(long)]
    transpose_b: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Contraction {
    /// As for numpy.einsum, such as 'bij,bjk->bik'
    notation: String,
    /// The length of each mode, such as b=8,i=64,j=32,k=64
    #[arg(long, value_name = "MODE=LENGTH", required = true, value_delimiter = ',', value_parser = length)]
    lengths: Vec<(char, u64)>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Conv {
    /// What to compute
    #[arg(value_enum)]
    pass: Pass,
    /// N
    #[arg(long, value_name = "N")]
    images: u32,
    /// The input's channels
    #[arg(long, value_name = "C")]
    channels: u32,
    /// The output's channels
    #[arg(long, value_name = "K")]
    filters: u32,
    /// The input's height and width; one number is both
    #[arg(long, value_name = "HxW", value_parser = pair)]
    size: [u32; 2],
    /// A filter's height and width
    #[arg(long, value_name = "YxX", value_parser = pair)]
    window: [u32; 2],
    /// The distance between windows
    #[arg(long, value_name = "HxW", value_parser = pair, default_value = "1")]
    stride: [u32; 2],
    /// The distance between a window's taps
    #[arg(long, value_name = "HxW", value_parser = pair, default_value = "1")]
    dilation: [u32; 2],
    /// The zeros on each side of the input
    #[arg(long, value_name = "HxW", value_parser = pair, default_value = "0")]
    pad: [u32; 2],
    /// Each group of filters sees one group of channels
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    groups: u32,
    /// The order of the images' dimensions; the weights are KYXC or KCYX to match
    #[arg(long, value_parser = ["nhwc", "nchw"], default_value = "nhwc")]
    layout: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Pass {
    /// A is the input, B the weights and D the output
    Forward,
    /// A is the output's gradient, B the weights and D the input's gradient
    BackwardData,
    /// A is the output's gradient, B the input and D the weights' gradient
    BackwardWeight,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Arithmetic")]
struct Common {
    /// The type of A and B: f16, bf16, f32, f64, c32, c64, i8, i32, fp8, bf8, fp8fnuz or bf8fnuz
    #[arg(long = "type", value_name = "TYPE", value_parser = element, default_value = "f32")]
    element: Element,
    /// The type of C and D [default: the same, but i32 for i8, and f32 for 8-bit floats]
    #[arg(long, value_name = "TYPE", value_parser = element)]
    out_type: Option<Element>,
    /// The factor of the product
    #[arg(long, default_value_t = 1.0, allow_negative_numbers = true)]
    alpha: f64,
    /// Add so many times C, which has the shape of D
    #[arg(long, allow_negative_numbers = true)]
    beta: Option<f64>,
    /// An operator for each element of A, such as relu, abs, neg, sqrt or conj
    #[arg(long, value_name = "NAME", value_parser = operator)]
    op_a: Option<Unary>,
    /// An operator for each element of B
    #[arg(long, value_name = "NAME", value_parser = operator)]
    op_b: Option<Unary>,
    /// An operator for each result
    #[arg(long, value_name = "NAME", value_parser = operator)]
    op_d: Option<Unary>,
    /// The part of the product that a workgroup computes [default: chosen from the shape and the target]
    #[arg(long, value_name = "MxN", value_parser = pair)]
    tile: Option<[u32; 2]>,
    /// Split each sum into up to so many parts; a second kernel adds them. `auto` does as the libraries do
    #[arg(long, value_name = "PARTS|auto", default_value = "1", value_parser = parts)]
    split_k: Parts,
    #[command(flatten)]
    output: Output,
}

/// `None` is the generator's choice. The alias keeps clap from taking it for a flag that may be absent.
type Parts = Option<u32>;

/// A problem, ready to generate.
pub struct Request<'a> {
    pub gemm: Gemm,
    /// The lengths of A, B and D in memory.
    pub shapes: [Vec<u64>; 3],
    pub output: &'a Output,
}

impl Problem {
    pub fn request(&self) -> Result<Request<'_>> {
        let (Self::Gemm(Product { common, .. })
        | Self::Einsum(Contraction { common, .. })
        | Self::Conv(Conv { common, .. })) = self;
        let input = common.element;
        let result = common.out_type.unwrap_or(if input.size() == 1 { input.arithmetic() } else { input });
        let tensors = [(input, A), (input, B), (result, D)];
        let contraction = |einsum: Einsum| anyhow::Ok((einsum.gemm(tensors)?, einsum.shapes()));
        let (mut gemm, shapes) = match self {
            Self::Gemm(product) => contraction(product.einsum()?)?,
            Self::Einsum(it) => contraction(Einsum::new(&it.notation, &it.lengths)?)?,
            Self::Conv(conv) => (conv.convolution().gemm(tensors)?, conv.convolution().shapes()?.map(Vec::from)),
        };
        // Integers are summed as integers, whatever they are then stored as.
        if input.is_integer() {
            gemm.compute = Element::I32;
            let is_whole = |factor: f64| f64::from(factor as i32) == factor;
            anyhow::ensure!(
                is_whole(common.alpha) && common.beta.is_none_or(is_whole),
                "with {input}, alpha and beta must be 32-bit integers"
            );
        }
        [gemm.alpha, gemm.beta] =
            [common.alpha, common.beta.unwrap_or(0.0)].map(|factor| Scalar::real(gemm.compute, factor));
        gemm.c = common.beta.map(|_| Matrix { buffer: wavetank_kernels::Buffer::Direct(C), ..gemm.d.clone() });
        [gemm.a.operator, gemm.b.operator, gemm.d.operator] =
            [common.op_a, common.op_b, common.op_d].map(Option::unwrap_or_default);
        gemm.tile = common.tile.map(|[m, n]| Tile { m, n });
        gemm.split_k = common.split_k;
        gemm.workspace = wavetank_kernels::gemm::Workspace { address: WORKSPACE, bytes: u64::MAX };
        Ok(Request { gemm, shapes, output: &common.output })
    }
}

impl Product {
    fn einsum(&self) -> Result<Einsum> {
        let batch = if self.batch.is_some() { "b" } else { "" };
        let (a, b) = (if self.transpose_a { "km" } else { "mk" }, if self.transpose_b { "nk" } else { "kn" });
        let lengths =
            [('m', self.m), ('n', self.n), ('k', self.k)].into_iter().chain(self.batch.map(|count| ('b', count)));
        Ok(Einsum::new(&format!("{batch}{a},{batch}{b}->{batch}mn"), &Vec::from_iter(lengths))?)
    }
}

impl Conv {
    fn convolution(&self) -> Convolution {
        let &Self { images, channels, filters, groups, size, window, stride, dilation, pad, .. } = self;
        let direction = match self.pass {
            Pass::Forward => Direction::Forward,
            Pass::BackwardData => Direction::BackwardData,
            Pass::BackwardWeight => Direction::BackwardWeight,
        };
        let channels_last = self.layout == "nhwc";
        Convolution { direction, channels_last, images, channels, filters, groups, size, window, stride, dilation, pad }
    }
}

fn length(text: &str) -> Result<(char, u64), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(mode, length)| mode.trim().parse().ok().zip(length.trim().parse().ok()));
    parsed.ok_or("give a letter and a whole number, as in i=64")
}

fn pair(text: &str) -> Result<[u32; 2], &'static str> {
    let (first, second) = text.split_once(['x', ',']).unwrap_or((text, text));
    let parsed = first.trim().parse().ok().zip(second.trim().parse().ok());
    parsed.map(Into::into).ok_or("give one whole number below 2^32, or two as in 3x5")
}

fn parts(text: &str) -> Result<Parts, &'static str> {
    let count = text.parse().ok().filter(|count| (1..=1024).contains(count));
    if count.is_some() || text == "auto" { Ok(count) } else { Err("give a number from 1 to 1024, or auto") }
}

fn element(name: &str) -> Result<Element, String> {
    Element::from_name(name).ok_or_else(|| format!("the types are {}", Element::ALL.map(Element::name).join(", ")))
}

fn operator(name: &str) -> Result<Unary, String> {
    let found = Unary::ALL.into_iter().find(|operator| operator.name() == name);
    found.ok_or_else(|| format!("the operators are {}", Unary::ALL.map(Unary::name).join(", ")))
}
