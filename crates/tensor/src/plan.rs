//! Choosing among an operation's candidates, and running the choice.

use std::sync::Mutex;

use wavetank_hip_client::{Buffer, Stream, lock};

use crate::context::Launches;
use crate::plan_cache::Choice;
use crate::{Binding, Bindings, Candidate, Context, Error, Layout, Operation, Result, Workspace};

/// Kernels make accesses of up to this size to the workspace.
const WORKSPACE_ALIGNMENT: u64 = 16;

/// How a plan chooses among the candidates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selection {
    /// The plan cache's choice, or else the most promising.
    #[default]
    Heuristic,
    /// The one at this place in the order of promise, or the last.
    Rank(usize),
    /// Making the plan times each, on tensors of its own.
    TimeAll,
    /// Each of the first so many executions times one more candidate, and waits for it. Later ones use the fastest.
    Incremental(u32),
}

/// Wishes for a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preference {
    /// How to choose.
    pub selection: Selection,
    /// Candidates that need more workspace are passed over, unless all do.
    pub workspace_limit: u64,
    /// Whether to read and update the context's plan cache.
    pub use_cache: bool,
    /// Keeps otherwise equal operations apart in the plan cache.
    pub tag: u32,
}

impl Default for Preference {
    fn default() -> Self {
        Self { selection: Selection::Heuristic, workspace_limit: u64::MAX, use_cache: true, tag: 0 }
    }
}

/// An operation with its kernels. It needs nothing else to stay alive, and any number of threads may execute it.
#[derive(Debug)]
pub struct Plan {
    context: Context,
    operation: Operation,
    /// Those within the workspace limit.
    candidates: Vec<Candidate>,
    /// How many candidates executions should time.
    trials: usize,
    /// Its key in the plan cache, if it uses that.
    key: Option<String>,
    is_from_cache: bool,
    choice: Mutex<Choice>,
}

impl Plan {
    /// Chooses a candidate, and compiles its kernels unless a cache has them.
    pub fn new(context: &Context, operation: &Operation, preference: Preference) -> Result<Self> {
        let Preference { selection, workspace_limit, use_cache, tag } = preference;
        let mut candidates = operation.candidates(context.target())?;
        let least = candidates.iter().map(|candidate| candidate.workspace()).min().unwrap_or(0);
        candidates.retain(|candidate| candidate.workspace() <= workspace_limit.max(least));

        let (target, count) = (context.target(), candidates.len());
        let key = (use_cache && !matches!(selection, Selection::Rank(_))).then(|| {
            format!("{} with {} units, tag {tag}, {count} candidates, {operation}", target.name, target.compute_units)
        });
        let cached = key.as_ref().and_then(|key| context.plan_cache().get(key));
        let cached = cached.filter(|choice| candidates.iter().any(|candidate| candidate.id() == choice.candidate));
        let rank = if let Selection::Rank(rank) = selection { rank.min(count - 1) } else { 0 };
        let plan = Self {
            context: context.clone(),
            operation: operation.clone(),
            trials: if let Selection::Incremental(trials) = selection { count.min(trials as usize) } else { 0 },
            key,
            is_from_cache: cached.is_some(),
            choice: Mutex::new(cached.unwrap_or(Choice::untimed(candidates[rank].id()))),
            candidates,
        };
        if selection == Selection::TimeAll && count > 1 && (lock(&plan.choice).timed as usize) < count {
            match context.device().while_current(|| Ok(plan.time_all()))? {
                // The heuristic choice still serves.
                Err(Error::Hip(error)) if error.is_out_of_memory() => {}
                best => *lock(&plan.choice) = best?,
            }
        }
        plan.load(plan.candidate(), &operation.placeholders(u64::MAX))?;
        Ok(plan)
    }

    /// What it computes.
    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// The best candidate that it knows.
    pub fn candidate(&self) -> Candidate {
        let id = lock(&self.choice).candidate;
        self.candidates.iter().copied().find(|candidate| candidate.id() == id).unwrap_or(self.candidates[0])
    }

    /// Whether the plan cache knew the operation.
    pub fn is_from_cache(&self) -> bool {
        self.is_from_cache
    }

    /// The bytes of workspace that executions use. With less they fall back on a candidate that fits, if there is one.
    pub fn workspace(&self) -> u64 {
        let trials = self.candidates[..self.trials].iter().map(|candidate| candidate.workspace());
        trials.fold(self.candidate().workspace(), u64::max)
    }

    /// Queues the operation on `stream`, and says which candidate that was. The addresses aren't checked.
    pub fn execute(&self, bindings: &Bindings, stream: Stream) -> Result<Candidate> {
        Ok(self.run(bindings, stream, false)?.0)
    }

    /// Like [`execute`](Self::execute), but waits and gives the milliseconds too, unless a graph is capturing `stream`.
    pub fn execute_timed(&self, bindings: &Bindings, stream: Stream) -> Result<(Candidate, Option<f32>)> {
        self.run(bindings, stream, true)
    }

    fn run(&self, bindings: &Bindings, stream: Stream, wants_time: bool) -> Result<(Candidate, Option<f32>)> {
        self.context.check_current()?;
        self.operation.check_aliases(bindings)?;
        let Workspace { address, bytes } = bindings.workspace;
        let skipped = address.wrapping_neg() % WORKSPACE_ALIGNMENT;
        let workspace = Workspace { address: address.wrapping_add(skipped), bytes: bytes.saturating_sub(skipped) };
        let fits = |candidate: &Candidate| candidate.workspace() <= workspace.bytes;

        if let Some(key) = self.key.as_ref().filter(|_| self.trials > 0) {
            // Other plans for the operation may have carried the trials on.
            let shared = self.context.plan_cache().get(key);
            let mut choice = lock(&self.choice);
            *choice = shared.filter(|shared| shared.timed > choice.timed).unwrap_or(*choice);
        }
        let timed = lock(&self.choice).timed;
        let trial = self.candidates[..self.trials].get(timed as usize).copied().filter(fits);
        let may_wait = (wants_time || trial.is_some()) && !stream.is_capturing()?;
        let trial = trial.filter(|_| may_wait);
        let best = self.candidate();
        let candidate =
            trial.into_iter().chain([best]).chain(self.candidates.iter().copied()).find(fits).unwrap_or(best);

        let launches = self.load(candidate, &Bindings { workspace, ..bindings.clone() })?;
        let milliseconds =
            if may_wait { Some(launches.time(stream)?) } else { launches.queue(stream).map(|()| None)? };
        let mut choice = lock(&self.choice);
        if let (Some(trial), Some(milliseconds), true) = (trial, milliseconds, choice.timed == timed) {
            *choice = choice.after(trial.id(), milliseconds);
        }
        let choice = *{ choice };
        if let Some(key) = &self.key {
            self.context.plan_cache().offer(key, choice);
        }
        Ok((candidate, milliseconds))
    }

    fn load(&self, candidate: Candidate, bindings: &Bindings) -> Result<Launches> {
        self.context.load(self.operation.kernels(self.context.target(), candidate, bindings)?)
    }

    /// Times every candidate on tensors of zeros.
    fn time_all(&self) -> Result<Choice> {
        let stream = Stream::DEFAULT;
        let mut buffers = Vec::new();
        let mut zeros = |layout: &Layout| -> Result<u64> {
            let ((least, greatest), size) = (layout.span(), layout.element().size());
            let buffer = Buffer::new((greatest - least + 1) as usize * size)?;
            stream.fill(buffer.address(), 0, buffer.size())?;
            Ok(buffers.push_mut(buffer).address() + least.unsigned_abs() * size as u64)
        };
        let sources = self.operation.sources().map(|source| zeros(&source.layout).map(Binding::at));
        let sources = sources.collect::<Result<_>>()?;
        let output = zeros(&self.operation.output().layout)?;
        let bytes = self.candidates.iter().map(|candidate| candidate.workspace()).max().unwrap_or(0);
        let workspace = Buffer::new(bytes as usize)?;
        let bindings = Bindings { sources, output, workspace: Workspace { address: workspace.address(), bytes } };

        let mut choice = Choice::untimed(self.candidates[0].id());
        for &candidate in &self.candidates {
            let launches = self.load(candidate, &bindings)?;
            // The first run warms the caches.
            launches.queue(stream)?;
            choice = choice.after(candidate.id(), launches.time(stream)?);
        }
        Ok(choice)
    }
}
