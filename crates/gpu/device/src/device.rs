//! One GPU.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::{io, process, thread};

use wavetank_isa::Target;
use wavetank_machine::{DefaultFloats, Memory, process_id};
use wavetank_object::{CodeObject, abbreviated_name};

use crate::check::finding_of_stop;
use crate::code_map::CodeMap;
use crate::diagnostic::Subject;
use crate::grid::each;
use crate::nvidia::Nvidia;
use crate::output::lose;
use crate::placement::Placement;
use crate::plan::Plan;
use crate::profile::Profiling;
use crate::progress::Progress;
use crate::report::Record;
use crate::schedule::{Crew, Gws, Job, Machine, Shuffle, Stepping, Tools};
use crate::trace::BARE_KERNEL;
use crate::{
    Cancel, Checking, Counters, Dispatch, Failure, Gpu, Options, Order, Program, Recorder, Report, Span, Stats,
    Stepper, engine, lock, services,
};

/// An emulated GPU. Clones are handles to the same one, and any number of threads may dispatch at once.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    gpu: Gpu,
    options: Options,
    machine: Arc<Machine>,
    nvidia: Option<Nvidia>,
    checking: Option<Arc<Checking>>,
    recorder: Option<Arc<Recorder>>,
    profiling: Option<Profiling>,
    stepper: OnceLock<Arc<dyn Stepper>>,
    crew: Crew,
    code: CodeMap,
    placement: Placement,
    /// The process that last checked the translations, unless code has changed since.
    checked_by: Mutex<Option<u32>>,
    /// The process that the crew's threads belong to.
    crew_process: AtomicU32,
}

/// Why a device, buffer or module can't be made.
#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    /// The JIT was asked for on a CPU that can't run it.
    #[error("the JIT needs an x86-64 CPU with AVX2; leave --engine out, or use --engine interp")]
    NoJit,
    /// `--engine cuda` has no driver or no GPU.
    #[error(transparent)]
    Cuda(#[from] wavetank_cuda::Error),
    /// `--engine cuda` was asked for with a tool that it doesn't have.
    #[error("{0} works only on the CPU engines; leave out either it or --engine cuda")]
    NeedsCpu(&'static str),
    /// The code is for another processor.
    #[error("the code is for {code}, but the GPU is a {gpu}; use --gpu {code}, or build it for {gpu}")]
    WrongTarget {
        /// The code's target.
        code: Target,
        /// The GPU's.
        gpu: Target,
    },
    /// The code was built with `sramecc-`.
    #[error("the code is for {0}:sramecc-, but this GPU has ECC on; build it for plain {0} or for {0}:sramecc+")]
    NeedsEccOff(Target),
    /// A buffer is larger than the GPU's memory.
    #[error("it takes {size} bytes, and the GPU has {capacity_mib} MiB")]
    TooLarge {
        /// The bytes asked for.
        size: u64,
        /// The GPU's memory.
        capacity_mib: u64,
    },
    /// The host has no memory for a buffer.
    #[error("the host can't spare {size} bytes: {cause}")]
    OutOfMemory {
        /// The bytes asked for.
        size: u64,
        /// The host's answer.
        cause: io::Error,
    },
    /// The code object can't be loaded.
    #[error(transparent)]
    Object(#[from] wavetank_object::Error),
}

impl Device {
    /// Makes a GPU that reaches the mappings of `memory`. No thread starts until a dispatch needs it.
    pub fn new(gpu: Gpu, options: &Options, memory: Arc<Memory>) -> Result<Self, DeviceError> {
        let checking = options.check.as_ref().map(|check| Arc::new(Checking::new(check, options.report.clone())));
        let recorder = options.capture.as_ref().map(|capture| Arc::new(Recorder::new(capture)));
        Self::sharing(gpu, options, memory, checking, recorder)
    }

    /// Makes another GPU like this one, for the same process. They share a checker.
    pub fn sibling(&self, memory: Arc<Memory>) -> Result<Self, DeviceError> {
        Self::sharing(self.0.gpu.clone(), &self.0.options, memory, self.0.checking.clone(), self.0.recorder.clone())
    }

    fn sharing(
        gpu: Gpu,
        options: &Options,
        memory: Arc<Memory>,
        checking: Option<Arc<Checking>>,
        recorder: Option<Arc<Recorder>>,
    ) -> Result<Self, DeviceError> {
        let threads = options.threads.or(options.shuffle.map(|_| NonZeroUsize::MIN));
        let threads = if options.debug { Some(NonZeroUsize::MIN) } else { threads };
        let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let profiling = options.profile.as_ref().map(|profile| Profiling::new(&gpu, profile));
        let profiler = profiling.as_ref().map(|profiling| &*profiling.profiler);
        let engine = engine::new(options.engine, gpu.target, checking.as_deref(), profiler, options.debug)?;
        Ok(Self(Arc::new(Inner {
            nvidia: Nvidia::new(gpu.target, options, &memory)?,
            placement: Placement::new(&gpu, None).expect("a GPU has compute units"),
            gpu,
            options: options.clone(),
            machine: Arc::new(Machine::new(memory, engine, threads)),
            checking,
            recorder,
            profiling,
            stepper: OnceLock::new(),
            crew: Crew::new(threads - 1),
            code: CodeMap::default(),
            checked_by: Mutex::default(),
            crew_process: process::id().into(),
        })))
    }

    /// What it advertises.
    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    /// The memory that its kernels can reach.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.0.machine.memory
    }

    /// Its checker, if [`Options::check`] asked for one.
    pub fn checking(&self) -> Option<&Arc<Checking>> {
        self.0.checking.as_ref()
    }

    /// The figures of the dispatch that ended last, if [`Options::profile`] asked for them.
    pub fn take_counters(&self) -> Option<Counters> {
        lock(&self.0.profiling.as_ref()?.last).take()
    }

    /// Starts something that goes into the trace, if [`Options::trace`] asked for one.
    pub fn span(&self) -> Option<Span<'_>> {
        self.0.options.trace.as_deref().map(Span::start)
    }

    /// What captures its dispatches, if [`Options::capture`] asked for that.
    pub fn recorder(&self) -> Option<&Arc<Recorder>> {
        self.0.recorder.as_ref()
    }

    /// Puts all later dispatches under a debugger's control.
    ///
    /// # Panics
    /// Unless [`Options::debug`] was set, and this is the first call.
    pub fn attach(&self, stepper: Arc<dyn Stepper>) {
        assert!(self.0.options.debug && self.0.stepper.set(stepper).is_ok(), "a debugged device takes one stepper");
    }

    /// The load address and the file of the code object around an address, if they can be found.
    pub fn code_at(&self, address: u64) -> Option<(u64, Arc<CodeObject>)> {
        self.0.code.code_at(self.memory(), address)
    }

    /// The mangled name of the kernel with this descriptor, if that lies in a code object.
    pub fn kernel_symbol(&self, descriptor: u64) -> Option<String> {
        self.0.code.kernel_name(self.memory(), descriptor)
    }

    /// Sets what `s_sendmsg`'s interrupt calls, with M0. It runs on the wave's thread, which holds no pin meanwhile.
    pub fn on_interrupt(&self, handler: impl Fn(u32) + Send + Sync + 'static) {
        *lock(&self.0.machine.interrupt) = Some(Arc::new(handler));
    }

    /// Says that any code in a range has been freed or rewritten. It is cheap: the next dispatch does the work.
    pub fn invalidate_code(&self, range: Range<u64>) {
        self.0.code.forget_found(&range);
        *lock(&self.0.checked_by) = None;
    }

    /// Gives the address of the runtime's `r_debug`, its list of loaded code objects, which leads to source lines.
    pub fn set_loader_list(&self, address: u64) {
        self.0.code.set_loader_list(address);
    }

    /// Runs a dispatch to its end on this thread, with helpers if it is long. The caller must hold no pin.
    pub fn run(&self, dispatch: &Dispatch) -> Result<Stats, Failure> {
        self.run_and_report(dispatch, None, None)
    }

    /// As [`Self::run`], but another thread can stop it.
    pub fn run_until(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Stats, Failure> {
        self.run_and_report(dispatch, Some(cancel.clone()), None)
    }

    /// As [`Self::run_until`], but the checker takes it to follow only the dispatches of `order`, not all so far.
    pub fn run_in_order(&self, dispatch: &Dispatch, cancel: &Cancel, order: &mut Order) -> Result<Stats, Failure> {
        self.run_and_report(dispatch, Some(cancel.clone()), Some(order))
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    /// The engine that a dispatch with these figures ran on.
    fn engine_name(&self, stats: &Stats) -> &'static str {
        if stats.kernel_time.is_some() { "cuda" } else { self.0.machine.engine.name() }
    }

    pub(crate) fn gws(&self) -> &Gws {
        &self.0.machine.gws
    }

    pub(crate) fn code_map(&self) -> &CodeMap {
        &self.0.code
    }

    fn run_and_report(
        &self,
        dispatch: &Dispatch,
        cancel: Option<Cancel>,
        order: Option<&mut Order>,
    ) -> Result<Stats, Failure> {
        // Helper threads start from this one, and so inherit its environment.
        let _floats = DefaultFloats::enter();
        let capture = self.recorder().and_then(|it| it.begin(self, dispatch, &self.kernel_name(dispatch)));
        let span = self.span();
        let (stats, failure, counters) = match self.plan(dispatch) {
            Ok(plan) => self.execute(dispatch, plan, cancel, order),
            Err(problem) => {
                let kernel = abbreviated_name(&self.kernel_name(dispatch));
                (Stats::default(), Some(Failure::invalid(format!("cannot launch `{kernel}`: {problem}"))), None)
            }
        };
        self.report(dispatch, &stats, failure.as_ref(), counters.as_deref(), span);
        if let Some((recorder, path)) = self.recorder().zip(capture) {
            recorder.end(path, self.engine_name(&stats), failure.as_ref());
        }
        failure.map_or(Ok(stats), Err)
    }

    pub(crate) fn plan(&self, dispatch: &Dispatch) -> Result<Plan, String> {
        // The lock is held throughout, so that no other queue starts on a stale translation meanwhile.
        let mut checked_by = lock(&self.0.checked_by);
        let (memory, process) = (self.memory().pin(), process_id());
        if checked_by.replace(process) != Some(process) {
            if self.0.crew_process.swap(process, Relaxed) != process {
                self.0.crew.start_anew();
            }
            self.0.machine.engine.revalidate(&memory);
            self.0.nvidia.iter().for_each(|nvidia| nvidia.revalidate(&memory));
        }
        drop(checked_by);
        Plan::new(self.gpu(), &self.0.placement, dispatch, &memory)
    }

    fn execute(
        &self,
        dispatch: &Dispatch,
        mut plan: Plan,
        cancel: Option<Cancel>,
        order: Option<&mut Order>,
    ) -> (Stats, Option<Failure>, Option<Box<Counters>>) {
        if let Some(nvidia) = &self.0.nvidia
            && let Some((stats, failure)) = nvidia.run(self, dispatch, &plan, cancel.as_ref())
        {
            return (stats, failure, None);
        }
        let Options { timeout, shuffle, poison, .. } = self.0.options;
        // Running one wave after another is what makes a shuffle show races.
        if shuffle.is_none() {
            plan.take_turns();
        }
        let check = self.checking().map(|checking| {
            let checked = match order {
                Some(order) => checking.begin(&plan, order),
                None => checking.begin(&plan, &mut Order { clock: checking.everything(), ..Order::default() }),
            };
            (checking.clone(), checked)
        });
        let stepping =
            self.0.stepper.get().map(|it| Stepping::new(it.clone(), self, dispatch, self.kernel_name(dispatch)));
        let profile = self.0.profiling.as_ref().map(|profiling| profiling.begin(self.title(dispatch), &plan));
        let progress = (self.0.options.progress && stepping.is_none()).then(|| {
            // A helper may hold the job last, and must not be the one to drop the device.
            let (device, dispatch) = (Arc::downgrade(&self.0), dispatch.clone());
            Progress::new(move || device.upgrade().map(|it| Self(it).kernel_name(&dispatch)).unwrap_or_default())
        });
        let tools = Tools { check, shuffle: shuffle.map(Shuffle::new), poison, profile, progress, stepping };
        let job = Job::new(plan, tools, self.0.machine.clone(), timeout, cancel);
        let ending = job.lead(&self.0.crew);
        job.tools.progress.iter().for_each(Progress::erase);
        let counters = |failure: Option<&Failure>| {
            let (profiling, profiled) = self.0.profiling.as_ref().zip(job.tools.profile.as_ref())?;
            Some(Box::new(profiling.end(self, profiled, &ending.stats, status(failure))))
        };
        if ending.stop.is_none() && job.tools.check.is_none() {
            return (ending.stats, None, counters(None));
        }
        let (kernel, target) = (&self.kernel_name(dispatch), self.gpu().target);
        let subject = Subject { kernel, target, plan: &job.plan, memory: self.memory(), code: &self.0.code, timeout };
        let is_explained = job.tools.check.as_ref().is_some_and(|(checking, checked)| {
            let last = |stop| finding_of_stop(&subject, checked.serial(), stop, &ending.waves);
            checking.end(
                checked,
                &subject,
                ending.stop.as_ref().and_then(last),
                ending.stop.as_ref().and_then(|stop| services::call_that_stopped(subject.code, stop)),
            )
        });
        let mut failure = ending.stop.map(|stop| subject.explain(stop, &ending.waves, ending.clusters_done));
        if let Some(Failure { message, .. }) = failure.as_mut().filter(|_| is_explained) {
            message.truncate(message.find('\n').unwrap_or(message.len()));
        }
        let counters = counters(failure.as_ref());
        (ending.stats, failure, counters)
    }

    /// The kernel's mangled name, or else its address.
    pub(crate) fn kernel_name(&self, dispatch: &Dispatch) -> String {
        let (name, address) = match &dispatch.program {
            Program::Descriptor(call) => (self.0.code.kernel_name(self.memory(), call.descriptor), call.descriptor),
            Program::Registers(compute) => (self.0.code.function_name(self.memory(), compute.entry), compute.entry),
        };
        name.unwrap_or_else(|| format!("{address:#x}"))
    }

    /// As [`Self::kernel_name`], but the HSA runtime's own kernels, which are bare code, are called by what they do.
    fn title(&self, dispatch: &Dispatch) -> String {
        match dispatch.program {
            Program::Descriptor(call) => self.kernel_symbol(call.descriptor).unwrap_or_else(|| BARE_KERNEL.into()),
            Program::Registers(_) => self.kernel_name(dispatch),
        }
    }

    fn report(
        &self,
        dispatch: &Dispatch,
        stats: &Stats,
        failure: Option<&Failure>,
        profile: Option<&Counters>,
        span: Option<Span>,
    ) {
        if self.0.options.report.is_none() && span.is_none() {
            return;
        }
        let record = Record {
            kernel: &self.kernel_name(dispatch),
            engine: self.engine_name(stats),
            wave_instructions: stats.wave_instructions,
            fallback_instructions: stats.fallback_instructions,
            seconds: stats.time.as_secs_f64(),
            kernel_seconds: stats.kernel_time.map(|time| time.as_secs_f64()),
            status: status(failure),
            target: self.gpu().target.name(),
            grid: each(|axis| dispatch.grid[axis].div_ceil(dispatch.workgroup[axis].max(1))),
            block: dispatch.workgroup,
            waves: stats.waves,
            pid: process::id(),
            error: failure.map(|failure| failure.message.as_str()),
            profile,
        };
        if let Some(span) = span {
            span.end_dispatch(&record, &self.title(dispatch));
        }
        if let Some(path) = &self.0.options.report
            && let Err(error) = Report::add_dispatch(path, &record)
        {
            lose(&format!("the report {}", path.display()), &error);
        }
    }
}

fn status(failure: Option<&Failure>) -> &'static str {
    failure.map_or("ok", |failure| failure.kind.status())
}
