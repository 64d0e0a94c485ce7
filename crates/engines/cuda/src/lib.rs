//! The engine that runs kernels on an NVIDIA GPU, through the CUDA driver.
//!
//! Unlike the CPU engines it takes a dispatch as a whole. It has guest memory to itself meanwhile, so one dispatch runs
//! at a time, and everything else that reaches guest memory through [`Memory`] finds it current.

mod card;
mod driver;
mod engine;
mod grid;
mod host;
mod kernel;
mod paging;
mod resident;
mod start_block;
mod wave;
mod windows;

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

pub use driver::Driver;
pub use engine::{Cuda, SingleWaves, ptx_of};
use rustc_hash::FxHashMap;
use wavetank_ir::Frontend;
use wavetank_machine::{CodeCache, Memory, Outcome, Pinned, Wave, lock};

use self::card::Card;
use self::grid::{Grid, Ran};
use self::kernel::{Kernel, Request};
use self::paging::Paging;
use self::resident::Residents;

const PAGE: u64 = 4096;

/// Why the engine, or one kernel, cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The driver's library isn't installed.
    #[error(
        "--engine cuda needs NVIDIA's driver, and libcuda.so.1 is not installed; install it, or leave --engine out"
    )]
    NoDriver,
    /// The driver has no GPU that will do.
    #[error("--engine cuda found no NVIDIA GPU to use: {0}; leave --engine out to run on the CPU")]
    NoGpu(String),
    /// A call of the driver failed.
    #[error("{call} failed: {text}")]
    Driver {
        /// The call's name.
        call: &'static str,
        /// The driver's words.
        text: String,
    },
    /// The kernel cannot be translated, or doesn't fit the card.
    #[error("{0}")]
    Unfit(String),
}

type Built = Arc<OnceLock<Result<Arc<Kernel>, Error>>>;

/// The kernels and memory that one emulated GPU has on the card. A `K` stands for all that a [`Request`] is made from.
struct Runtime<K> {
    driver: &'static Driver,
    frontend: Arc<dyn Frontend>,
    memory: Arc<Memory>,
    residents: Arc<Residents>,
    kernels: CodeCache<FxHashMap<K, Built>>,
}

impl<K: Eq + Hash> Runtime<K> {
    /// Opens the card. With `keeps_memory`, the ranges that are [entrusted](Memory::entrust) from now on stay there.
    pub fn new(frontend: Arc<dyn Frontend>, memory: Arc<Memory>, keeps_memory: bool) -> Result<Self, Error> {
        let (driver, residents) = (Card::lock()?.driver, Arc::<Residents>::default());
        if keeps_memory {
            memory.set_keeper(residents.clone());
        }
        Ok(Runtime { driver, kernels: CodeCache::new(frontend.clone()), frontend, memory, residents })
    }

    /// Whether this card's tensor cores sum floats within the documented bound.
    pub fn has_accurate_tensor_cores(&self) -> bool {
        self.driver.capability >= 90
    }

    /// Drops the translations if their guest code has changed or gone.
    pub fn revalidate(&self, memory: &Pinned) {
        self.kernels.revalidate(memory);
    }

    /// The kernel for a key, which is translated and compiled on first use. The caller must hold no pin.
    pub fn kernel(&self, key: K, request: impl FnOnce() -> Request) -> Result<Arc<Kernel>, Error> {
        let Ok(epoch) = self.kernels.epoch(|| Ok::<_, Infallible>(FxHashMap::default()));
        let built = epoch.translations().entry(key).or_default().clone();
        let build = || {
            let (request, memory) = (request(), self.memory.pin());
            let setup = request.setup;
            let (translation, pieces) = request.translate(&*self.frontend, &memory);
            pieces.into_iter().for_each(|(pc, bytes)| epoch.depend_on(pc, &memory.code(pc, bytes).unwrap_or_default()));
            drop(memory);
            Kernel::build(self.driver, translation?, setup).map(Arc::new)
        };
        built.get_or_init(build).clone()
    }

    /// Runs a dispatch of a kernel with a [grid start](wavetank_ptx::Start::Grid). An error means that nothing has run.
    pub fn run(&self, kernel: &Kernel, entry: u64, grid: Grid) -> Result<Ran, Error> {
        self.alone(|card, paging| grid.run(kernel, card, paging, entry))
    }

    /// Runs a wave up to its next event, given the kernel with a [saved start](wavetank_ptx::Start::Saved) at its
    /// location. After `None` it goes on, with the kernel for its new location.
    pub fn run_wave(&self, kernel: &Kernel, wave: &mut Wave, lds: &mut [u8]) -> Result<Option<Outcome>, Error> {
        self.alone(|card, paging| wave::run(kernel, card, paging, wave, lds))
    }

    fn alone<T>(&self, work: impl FnOnce(&mut Card, Paging) -> Result<T, Error>) -> Result<T, Error> {
        self.memory.exclusively(|mappings| {
            let mut regions = lock(&self.residents.0);
            work(&mut *Card::lock()?, Paging::new(mappings, &mut regions))
        })
    }
}
