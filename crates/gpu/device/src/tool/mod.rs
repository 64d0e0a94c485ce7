//! The interface between the device and its tools. The device names none of them, and any set of them combines.
//!
//! A [`Tool`] lasts as long as its process, a [`DispatchTool`] as one dispatch, and a [`ToolContext`] as one thread's
//! work on that. Tools nest: what begins is told to them in the toolbox's order, and what ends or stops in the reverse.

mod accesses;
mod allocations;
mod calls;
mod notice;
mod toolbox;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use wavetank_ir::{Block, Builder};
use wavetank_isa::Target;
pub use wavetank_lift::Annotator;
use wavetank_machine::{Outcome, Outline, Pinned, Wave};
pub use wavetank_machine::{Probed, ToolRegisters};

pub use self::accesses::{AccessKind, Accessed, Accesses, EveryAccess};
pub use self::allocations::{Allocation, Allocations, Life};
pub use self::calls::{Awaited, Call, Rows, Status, Step, Stream, Transfer, Work};
pub use self::notice::{Frame, Host, HostEvent, Notice, QueueEvent, Watch};
pub use self::toolbox::{TooManyTools, Toolbox};
use crate::{Abort, Ending, Failure, Running, Standstill, WaveId};

/// A client of a process's GPUs. Every method does nothing by default.
pub trait Tool: Any + Send + Sync {
    /// What the device must provide. It is asked once.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// What adds to a block while it is lifted. All annotators come before any rewriting.
    fn annotator(&self, _lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        None
    }

    /// Changes a block that has been lifted. It must keep other tools' probes and registers.
    fn rewrite(&self, block: Block, _lifting: &Lifting) -> Block {
        block
    }

    /// A dispatch is about to run, or has been refused. The result follows it.
    fn begin(self: Arc<Self>, _running: &Arc<Running>, _registers: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        None
    }

    /// Something has happened outside the kernels.
    fn hear(&self, _notice: &Notice, _toolbox: &Toolbox) {}

    /// Whether the process must exit as one with findings. A signal handler may ask, so it takes no lock.
    fn has_findings(&self) -> bool {
        false
    }
}

/// What a [`Tool`] asks of the device.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// If it adds to blocks or follows waves, the flag that asks for it. Only the CPU engines can do that.
    pub waves: Option<&'static str>,
    /// Its share of the tool registers.
    pub scalars: usize,
    /// The same, in words of vector registers.
    pub vector_words: usize,
    /// Whether it may [pause](DispatchTool::pauses) waves.
    pub pauses: bool,
    /// Whether [`Allocations`] are to be kept.
    pub allocations: bool,
    /// Whether those get margins, and their addresses aren't handed out again as soon as they are freed.
    pub guards: bool,
    /// Whether it has the driver [watch](Host::watch) the host's accesses.
    pub host_accesses: bool,
    /// Whether it reads the host's pages directly, so that no engine may keep guest memory elsewhere.
    pub host_pages: bool,
    /// Whether the GPUs' clocks are to follow its [predictions](Ending::predicted_seconds), and not the host's.
    pub keeps_time: bool,
}

/// The block that is being lifted. A pin is held.
pub struct Lifting<'a> {
    /// The GPU's processor.
    pub target: Target,
    /// The bytes from the block's address on.
    pub code: &'a [u8],
    /// An empty builder like the one that the block is made with.
    pub builder: &'a Builder,
    /// The tool's share.
    pub registers: ToolRegisters,
    /// Whether any tool [keeps the time](Needs::keeps_time).
    pub keeps_time: bool,
}

/// A tool's part in one dispatch.
pub trait DispatchTool: Send + Sync {
    /// A thread has begun to work on it. The context is dropped when that thread is done.
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        None
    }

    /// The index of the first cluster from this one on whose waves it follows. Those that no tool follows run at full
    /// speed, and a context may or may not hear of them.
    fn next_followed(&self, cluster: u64) -> u64 {
        cluster
    }

    /// Whether the workgroups must run on one thread, with all that the GPU would hold taking short and equal turns.
    /// What each does is then the same in every run, and any that share out their work get about equal parts.
    fn is_serial(&self) -> bool {
        false
    }

    /// Whether its context may [pause](ToolContext::pause) waves, and have them all stand still. They then run on one
    /// thread. It is asked again when the dispatch [regroups](Running::regroup).
    fn pauses(&self) -> bool {
        false
    }

    /// The most clusters that may be in flight while it pauses them.
    fn most_clusters(&self) -> u64 {
        u64::MAX
    }

    /// Whether an abort is to leave a [standstill](Ending::standstill).
    fn keeps_waves(&self) -> bool {
        false
    }

    /// Called a few times a second, with no pin held, and with how many of the grid's clusters are done.
    fn tick(&self, _running: &Running, _elapsed: Duration, _done: u64) {}

    /// All threads have left. The tool may add to the ending, for those that come before it in the toolbox.
    fn end(&self, _running: &Running, _ending: &mut Ending) {}
}

/// Those of a dispatch, by their places in the toolbox.
pub type DispatchTools = [Option<Arc<dyn DispatchTool>>];

/// A tool's state on one thread, which its probes are given. A workgroup stays on its thread.
pub trait ToolContext: Any {
    /// A workgroup has got its LDS.
    fn start_workgroup(&mut self, _position: [u32; 3], _lds: &mut [u8]) {}

    /// In place of that, a workgroup goes on from a [`Standstill`]. `live` has a bit for each wave that hasn't ended.
    fn resume_workgroup(&mut self, position: [u32; 3], lds: &mut [u8], _live: u64) {
        self.start_workgroup(position, lds);
    }

    /// Whether it can take some workgroups whole, by [`Self::admit`].
    fn takes_outlines(&self) -> bool {
        false
    }

    /// Sees all that a workgroup would do to global memory, given the starts of its outline's ranges. If it answers
    /// true, the workgroup runs fused, and it hears no more of that one. It is asked only if no other tool follows waves.
    fn admit(&mut self, _position: [u32; 3], _outline: &Arc<Outline>, _starts: &[u64]) -> bool {
        false
    }

    /// A wave is ready to run. Setting its location's [`Pace`](wavetank_ir::Pace) makes its stops exact.
    fn start_wave(&mut self, _wave: &mut Wave, _memory: &Pinned) {}

    /// In place of that, a wave goes on from a [`Standstill`]. It then stops once for each barrier that it has a part in.
    fn resume_wave(&mut self, wave: &mut Wave, memory: &Pinned) {
        self.start_wave(wave, memory);
    }

    /// Scratch for a wave that is about to start, in place of the device's own.
    fn lend_scratch(&mut self, _wave: WaveId) -> Option<u64> {
        None
    }

    /// A wave has stopped, and the device has yet to serve its event. Others of its workgroup may have run since.
    fn wave_stopped(&mut self, _wave: &mut Wave, _outcome: &Outcome, _memory: &Pinned) {}

    /// A workgroup's last wave has ended.
    fn end_workgroup(&mut self, _position: [u32; 3]) {}

    /// Follows [`Self::wave_stopped`] if any tool [pauses](DispatchTool::pauses). No other wave has run since.
    fn pause(&mut self, _paused: &mut Paused) -> Resume {
        Resume::Go
    }

    /// Whether all waves are to stand still. It is asked after each pause.
    fn wants_standstill(&self) -> bool {
        false
    }

    /// That has been asked for, or a wave has been held, or held waves are in the others' way. No pin is held.
    fn stand_still(&mut self, standstill: Standstill) -> Standstill {
        standstill
    }

    /// This thread's waves have each had a turn. Answering true aborts the dispatch as stalled. No pin is held.
    fn is_stalled(&mut self, _all_are_idle: bool) -> bool {
        false
    }
}

/// A wave that may be read, changed or copied. No pin is held, and nothing else runs on its thread.
pub struct Paused<'a> {
    /// Its dispatch.
    pub running: &'a Running,
    /// Its registers, and where it goes on.
    pub wave: &'a mut Wave,
    /// Its workgroup's LDS.
    pub lds: &'a mut [u8],
    /// Why it stopped.
    pub outcome: &'a Outcome,
    /// What this is about to end the dispatch with, if anything, and the same in words.
    pub abort: Option<&'a Abort>,
    pub failure: Option<&'a Failure>,
    /// The dispatch's wave instructions so far.
    pub instructions: u64,
}

/// What becomes of a [`Paused`] wave. Of several tools' answers, the last in this list counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resume {
    /// What would have without the tool.
    Go,
    /// A wave that has trapped, or a precise one that has faulted, goes on from its location, and so runs that instruction again.
    Retry,
    /// The same, or a wave that is at an [`Event::Break`](wavetank_ir::Event::Break) goes on, but only when a
    /// [`Standstill`] lets it. One follows at once.
    Hold,
}
