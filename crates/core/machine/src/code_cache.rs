//! Keeps an engine's translations in step with guest code, which runtimes free and rewrite in place.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use wavetank_ir::{Block, Builder, Event, Exit, Frontend, Location, MOST_BLOCK_BYTES, Pace};

use crate::precise::make_restartable;
use crate::{Pinned, lock};

/// The longest encoding. A block that ends at undecodable bytes, or before a store, depends on this many more.
const MOST_INSTRUCTION_BYTES: usize = 20;
/// Few blocks are longer. Copying the code for the longest would cost more than lifting most blocks does.
const USUAL_BLOCK_BYTES: usize = 4 << 10;

/// How many bytes of code a block depends on.
pub fn bytes_behind(block: &Block) -> usize {
    let looks_ahead = matches!(block.exit, Exit::Stop(_) | Exit::Yield { event: Event::Turn, .. });
    block.code_bytes() + if looks_ahead { MOST_INSTRUCTION_BYTES } else { 0 }
}

/// An engine's translations, `T`. They refer to each other, so they are dropped all at once.
pub struct CodeCache<T> {
    frontend: Arc<dyn Frontend>,
    current: Mutex<Option<Arc<Epoch<T>>>>,
}

/// The translations made since code last changed. Runners keep theirs until they see that it is retired.
pub struct Epoch<T> {
    frontend: Arc<dyn Frontend>,
    sources: Mutex<Vec<(u64, Box<[u8]>)>>,
    retired: AtomicBool,
    /// Whether the last block was longer than usual. The next one then tends to be.
    was_long: AtomicBool,
    /// The process that began it. Code memory is shared across a fork, so a child must begin its own.
    process: u32,
    translations: Mutex<T>,
}

impl<T> CodeCache<T> {
    /// An empty cache of what `frontend` lifts.
    pub fn new(frontend: Arc<dyn Frontend>) -> Self {
        CodeCache { frontend, current: Mutex::new(None) }
    }

    /// The present epoch. If there is none, a new one starts from `empty()`.
    pub fn epoch<E>(&self, empty: impl FnOnce() -> Result<T, E>) -> Result<Arc<Epoch<T>>, E> {
        let mut current = lock(&self.current);
        if let Some(epoch) = current.as_ref().filter(|epoch| !epoch.is_retired()) {
            return Ok(epoch.clone());
        }
        let (frontend, translations) = (self.frontend.clone(), Mutex::new(empty()?));
        let (sources, retired, was_long) = Default::default();
        let epoch = Epoch { frontend, sources, retired, was_long, process: std::process::id(), translations };
        Ok(current.insert(Arc::new(epoch)).clone())
    }

    /// Retires the present epoch if any code that it lifted has changed or gone, or if this process is a fork.
    pub fn revalidate(&self, memory: &Pinned<'_>) {
        let intact =
            |(pc, bytes): &(u64, Box<[u8]>)| memory.code(*pc, bytes.len()).is_some_and(|code| *code == **bytes);
        let is_stale =
            |epoch: &mut Arc<Epoch<T>>| epoch.process != std::process::id() || !lock(&epoch.sources).iter().all(intact);
        if let Some(stale) = lock(&self.current).take_if(is_stale) {
            stale.retire();
        }
    }
}

impl<T> Epoch<T> {
    /// Lifts a block and remembers its bytes. There is none if its address is not mapped.
    pub fn lift(&self, builder: Builder, memory: &Pinned<'_>) -> Option<Block> {
        let lift = |code: &[u8], builder: Builder| match builder.location().pace() {
            Pace::Full => self.frontend.lift(code, builder),
            Pace::Precise | Pace::Stepping => make_restartable(&self.frontend.lift(code, builder.clone()), builder),
        };
        let pc = builder.location().pc;
        let is_long = |block: &Block| block.code_bytes() + MOST_INSTRUCTION_BYTES >= USUAL_BLOCK_BYTES;
        let expected = if self.was_long.load(Ordering::Relaxed) { MOST_BLOCK_BYTES } else { USUAL_BLOCK_BYTES };
        let mut code = memory.code(pc, expected)?;
        let mut block = lift(&code, builder.clone());
        self.was_long.store(is_long(&block), Ordering::Relaxed);
        if code.len() == USUAL_BLOCK_BYTES && is_long(&block) {
            code = memory.code(pc, MOST_BLOCK_BYTES)?;
            block = lift(&code, builder);
        }
        self.depend_on(block.location.pc, &code[..code.len().min(bytes_behind(&block))]);
        Some(block)
    }

    /// The start of a block that has been lifted, up to the instruction at `end`.
    pub fn lift_until(&self, start: Location, end: u64, memory: &Pinned<'_>) -> Option<Block> {
        let code = memory.code(start.pc, (end - start.pc) as usize)?;
        Some(self.frontend.lift(&code, Builder::for_cut_code(start)))
    }

    /// Remembers code that its translations were made from.
    pub fn depend_on(&self, pc: u64, code: &[u8]) {
        lock(&self.sources).push((pc, code.into()));
    }

    /// Locks the translations.
    pub fn translations(&self) -> MutexGuard<'_, T> {
        lock(&self.translations)
    }

    /// Makes runners move on to a new epoch.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Release);
    }

    /// Whether runners must move on.
    #[inline]
    pub fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Acquire)
    }
}
