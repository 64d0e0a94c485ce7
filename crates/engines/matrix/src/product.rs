//! Chooses and runs a microkernel.

use std::fmt;
use std::hint::black_box;

use wavetank_ir::matrix::Matrix;
use wavetank_ir::{Block, File, Op, Reg};

use crate::micro::{Microkernel, Sharing};
use crate::reference;
use crate::simd::{Simd, vectorized};
#[cfg(target_arch = "x86_64")]
use crate::simd::{avx2::Avx2, avx512::Avx512, avx512::Vnni};

/// An instruction set that has microkernels, and that this CPU has.
#[derive(Clone, Copy)]
pub struct Host(Token);

#[derive(Clone, Copy)]
enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
}

impl Host {
    /// The one to use, if there is any.
    pub fn fastest() -> Option<Host> {
        Host::available().next()
    }

    /// All of them, fastest first.
    pub fn available() -> impl Iterator<Item = Host> {
        #[cfg(target_arch = "x86_64")]
        let tokens = [Avx512::detect().map(Token::Avx512), Avx2::detect().map(Token::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let tokens: [Option<Token>; 0] = [];
        tokens.into_iter().flatten().map(Host)
    }

    fn plan(self, matrix: &Matrix, lanes: usize) -> Option<Microkernel> {
        let mut plan = Microkernel::new(matrix, lanes)?;
        #[cfg(target_arch = "x86_64")]
        if let Token::Avx512(simd) = self.0
            && let Some(vnni) = Vnni::detect(simd)
        {
            plan.use_dots(matrix, vnni);
        }
        Some(plan)
    }

    /// Does nothing but independent f32 multiply-adds, as a baseline. Gives the number of floating-point operations.
    pub fn spin(self, rounds: usize) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => vectorized!(simd, spin::<_, 12>(simd, rounds)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => vectorized!(simd, spin::<_, 6>(simd, rounds)),
        }
    }
}

#[inline(always)]
fn spin<S: Simd, const RUNS: usize>(simd: S, rounds: usize) -> usize {
    let (factor, mut sums) = (simd.splat(black_box(0)), black_box([simd.splat(0); RUNS]));
    for _ in 0..rounds {
        for sum in &mut sums {
            *sum = simd.fma(factor, factor, *sum);
        }
    }
    black_box(sums);
    rounds * RUNS * 32
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => out.write_str("AVX-512"),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => out.write_str("AVX2"),
        }
    }
}

/// A product, ready to be run many times.
pub struct PreparedProduct {
    micro: Option<(Host, Microkernel)>,
    matrix: Box<Matrix>,
    lanes: usize,
}

impl PreparedProduct {
    /// Uses one instruction set, or with `None` the [`reference`].
    pub fn for_host(matrix: &Matrix, lanes: usize, host: Option<Host>) -> Self {
        let micro = host.and_then(|host| Some((host, host.plan(matrix, lanes)?)));
        Self { micro, matrix: Box::new(matrix.clone()), lanes }
    }

    /// Each of a block's products, by number, on `host`. Where several have one factor, as in any GEMM, only
    /// the first converts it. So the block must be run from its start, with no other product on the thread in between.
    /// Where several add to one D in a row, the last does so for all. So registers are right only where the block's
    /// nodes look at them, and at its end.
    pub fn chained(block: &Block, host: Option<Host>) -> Vec<Self> {
        let lanes = block.location.lanes();
        let mut products: Vec<Self> = block.matrices.iter().map(|matrix| Self::for_host(matrix, lanes, host)).collect();
        let mut sharing = Sharing::default();
        let mut unseen: Vec<Option<&mut Self>> = products.iter_mut().map(Some).collect();
        for node in &block.nodes {
            match node.op {
                Op::Write(Reg::Vector(number)) => sharing.overwrite(number..number + 1),
                Op::WriteIndexed(File::Vector) => sharing.overwrite(0..u16::MAX),
                Op::Read(Reg::Vector(number)) => sharing.read(number..number + 1),
                Op::ReadIndexed(File::Vector) | Op::Probe(_) => sharing.read(0..u16::MAX),
                Op::Matrix(number) => {
                    let micro = unseen[number as usize].take().and_then(|product| product.micro.as_mut());
                    sharing.add(&block.matrices[number as usize], micro.map(|(_, plan)| plan));
                }
                _ => {}
            }
        }
        sharing.finish();
        products
    }

    /// Whether it has a microkernel.
    pub fn is_accelerated(&self) -> bool {
        self.micro.is_some()
    }

    /// Whether other products of its block do all of its work, so that it need not be run.
    pub fn is_idle(&self) -> bool {
        self.micro.as_ref().is_some_and(|(_, plan)| plan.is_idle())
    }

    /// Gives the same bits as [`reference`], NaN payloads aside. Needs the host's default floating-point mode.
    pub fn run(&self, vectors: &mut [u32]) {
        let file = vectors.as_chunks_mut().0.try_into().expect("the whole vector file");
        let done = self.micro.as_ref().is_some_and(|(host, plan)| match host.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => plan.run(simd, file),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => plan.run(simd, file),
        });
        if !done {
            reference(&self.matrix, self.lanes, vectors);
        }
    }
}
