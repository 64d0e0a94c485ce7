//! The JIT. It compiles a block when a wave first reaches it, for a full EXEC or for any other:
//!
//! 1. `analysis` drops dead register writes, learns each access's address pattern from the waiting wave, and
//!    cuts the block into phases. A phase is scalar code, or a loop over slices: one host vector of lanes each.
//! 2. `lower` turns the phases into x86 instructions on virtual registers.
//! 3. `host` allocates registers and encodes.
//!
//! `runtime` enters the code, and serves its calls for whatever the fast paths leave out.

mod analysis;
mod host;
mod listing;
mod lower;
mod runtime;
mod translator;

use std::sync::Arc;

use translator::Translator;
use wavetank_ir::Frontend;
use wavetank_machine::{CodeCache, Engine, Pinned, Runner};

/// The lanes of a slice.
const SLICE: usize = 8;

/// The engine that compiles guest code for this CPU.
pub struct Jit {
    cache: Arc<CodeCache<Translator>>,
}

impl Jit {
    /// A JIT for what `frontend` lifts, if this CPU has AVX2 and the extensions that came with it.
    pub fn new(frontend: Arc<dyn Frontend>) -> Option<Jit> {
        cpu_suffices().then(|| Jit { cache: Arc::new(CodeCache::new(frontend)) })
    }
}

fn cpu_suffices() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl Engine for Jit {
    fn name(&self) -> &'static str {
        "jit"
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(runtime::JitRunner::new(self.cache.clone()))
    }

    fn revalidate(&self, memory: &Pinned<'_>) {
        self.cache.revalidate(memory);
    }
}
