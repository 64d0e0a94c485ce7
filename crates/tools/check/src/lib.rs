//! The checker: finds the bugs that hardware hides, whatever order the waves happened to run in.
//!
//! `instrument` gives each block a probe that checks all its accesses before it runs. So the checks run on either CPU
//! engine, and cost nothing when they are off. `memory` has the shadows, `order` the rules of synchronisation,
//! `undefined` the bits that were never written, and `host` all that happens outside kernels.

mod aborts;
mod agents;
mod context;
mod dispatch;
#[cfg(feature = "cli")]
mod flags;
mod hazards;
mod host;
mod instrument;
mod kind;
mod memory;
mod order;
mod sites;
mod stall;
mod undefined;
mod watch;

use std::sync::{Arc, Mutex};

#[cfg(feature = "cli")]
pub use flags::Flags;
pub use kind::Kind;
use wavetank_device::Running;
use wavetank_device::tool::{Annotator, DispatchTool, Lifting, Needs, Notice, Tool, ToolRegisters, Toolbox};
use wavetank_findings::Journal;
use wavetank_ir::Block;

use self::dispatch::CheckedDispatch;
use self::instrument::slot;

/// What to look for.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The kinds of bug.
    pub kinds: Vec<Kind>,
    /// Whether unordered writes of equal values count as a race.
    pub same_value_races: bool,
}

/// The tool, with what is known about one process's memory and dispatches.
#[derive(Default)]
pub struct Checker {
    settings: Settings,
    journal: Arc<Journal>,
    shadow: memory::Shadow,
    sites: Mutex<sites::Sites>,
    history: Mutex<agents::History>,
    host: host::Host,
    stall: Arc<stall::Stall>,
    pending_states: Mutex<hazards::PendingStates>,
    /// How many blocks have been surveyed.
    surveys: std::sync::atomic::AtomicU32,
    indices: Mutex<instrument::Indices>,
    literals: Mutex<memory::Literals>,
    /// The instructions that have been reported for undefined values.
    blamed: Mutex<rustc_hash::FxHashSet<u64>>,
    threads: Mutex<Vec<Arc<memory::Running>>>,
    /// What threads keep from one dispatch to the next.
    #[allow(clippy::vec_box, reason = "they are large, and move to a thread for every dispatch")]
    idle_caches: Mutex<Vec<Box<context::Caches>>>,
}

impl Checker {
    /// A checker that knows of no memory yet.
    pub fn new(settings: Settings, journal: Arc<Journal>) -> Self {
        Self { settings, journal, ..Self::default() }
    }

    fn wants(&self, kind: Kind) -> bool {
        self.settings.kinds.contains(&kind)
    }
}

impl Tool for Checker {
    fn needs(&self) -> Needs {
        let (scalars, vector_words) = (slot::SCALARS, slot::WORDS);
        Needs {
            waves: Some("--check"),
            scalars,
            vector_words,
            guards: true,
            host_accesses: self.wants(Kind::HostAccess),
            ..Needs::default()
        }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        instrument::annotator(lifting)
    }

    fn rewrite(&self, block: Block, lifting: &Lifting) -> Block {
        instrument::rewrite(self, block, lifting)
    }

    fn begin(self: Arc<Self>, running: &Arc<Running>, registers: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        running.plan.is_some().then(|| Arc::new(CheckedDispatch::new(self, running, registers)) as _)
    }

    fn hear(&self, notice: &Notice, toolbox: &Toolbox) {
        self.hear_of_host(notice, toolbox);
    }
}
