//! Chooses and runs a microkernel.

use std::fmt;
use std::hint::black_box;

use wavetank_ir::matrix::Matrix;

use crate::micro::Plan;
use crate::reference;
use crate::simd::{Routine, Simd};
#[cfg(target_arch = "x86_64")]
use crate::simd::{avx2::Avx2, avx512::Avx512};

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
    /// All of them, fastest first.
    pub fn available() -> impl Iterator<Item = Host> {
        #[cfg(target_arch = "x86_64")]
        let tokens = [Avx512::detect().map(Token::Avx512), Avx2::detect().map(Token::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let tokens: [Option<Token>; 0] = [];
        tokens.into_iter().flatten().map(Host)
    }

    /// Does nothing but independent f32 multiply-adds, as a baseline. Gives the number of floating-point operations.
    pub fn spin(self, rounds: usize) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => simd.call(Spin::<12>(rounds)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => simd.call(Spin::<6>(rounds)),
        }
    }
}

struct Spin<const RUNS: usize>(usize);

impl<const RUNS: usize> Routine for Spin<RUNS> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> usize {
        let (factor, mut sums) = (simd.splat(black_box(0)), black_box([simd.splat(0); RUNS]));
        for _ in 0..self.0 {
            for sum in &mut sums {
                *sum = simd.fma(factor, factor, *sum);
            }
        }
        black_box(sums);
        self.0 * RUNS * 32
    }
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
pub struct Kernel {
    micro: Option<(Host, Plan)>,
    matrix: Box<Matrix>,
    lanes: usize,
}

impl Kernel {
    /// Uses the fastest routine that this CPU has.
    pub fn new(matrix: &Matrix, lanes: usize) -> Kernel {
        Kernel::for_host(matrix, lanes, Host::available().next())
    }

    /// Uses one instruction set, or with `None` the [`reference`].
    pub fn for_host(matrix: &Matrix, lanes: usize, host: Option<Host>) -> Kernel {
        let micro = host.and_then(|host| Some((host, Plan::new(matrix, lanes)?)));
        Kernel { micro, matrix: Box::new(matrix.clone()), lanes }
    }

    /// Whether it has a microkernel.
    pub fn is_accelerated(&self) -> bool {
        self.micro.is_some()
    }

    /// Gives the same bits as [`reference`], NaN payloads aside. Needs the host's default floating-point mode.
    pub fn run(&self, vectors: &mut [u32]) {
        let file = vectors.as_chunks_mut().0;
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
