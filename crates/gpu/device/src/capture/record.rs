//! Choosing dispatches, and writing their captures.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use wavetank_capture::{Argument, Capture, Description, Draft, Error, Outcome, PAGE, Region};
use wavetank_object::{CodeObject, Kernel, KernelDescriptor, demangle, short_name};

use super::budget::Budget;
use super::pages::HostReader;
use super::reach::Reach;
use super::{CaptureOptions, stored};
use crate::check::matches;
use crate::output::{lose, say};
use crate::{Device, Dispatch, Failure, KernelCall, Program, lock};

/// A program may make millions of dispatches, so saving more than this takes asking.
const MOST_BY_DEFAULT: u64 = 100;
const LONGEST_NAME: usize = 60;
/// HIP's and OpenCL's own kernels, and those that construct and destroy global variables.
const HOUSEKEEPING: [&str; 2] = ["__amd_rocclr_", "amdgcn.device."];
const PACKET_BYTES: u64 = 64;
const QUEUE_BYTES: u64 = 256;

/// What captures one process's dispatches. Its GPUs share it.
pub struct Recorder {
    options: CaptureOptions,
    /// The dispatches of the chosen kernels so far.
    seen: AtomicU64,
    budget: Mutex<Budget>,
    /// By their starts. They never overlap.
    allocations: Mutex<BTreeMap<u64, Region>>,
}

impl Recorder {
    /// The label for HSA's allocations. Under HIP, those that keep it are the runtime's own.
    pub const UNCLAIMED: &str = "an HSA allocation";

    pub(crate) fn new(options: &CaptureOptions) -> Self {
        Self {
            options: options.clone(),
            seen: AtomicU64::new(0),
            budget: Mutex::default(),
            allocations: Mutex::default(),
        }
    }

    /// Notes memory as it was asked for, which lets a replay check bounds and name buffers.
    pub fn allocated(&self, range: Range<u64>, label: &str) {
        self.freed(&range);
        if !range.is_empty() {
            let region = Region { start: range.start, size: range.end - range.start, label: label.into() };
            lock(&self.allocations).insert(range.start, region);
        }
    }

    /// As [`Self::allocated`], for a layer above, unless that has only cut a piece from a larger allocation.
    pub fn renamed(&self, range: Range<u64>, label: &str) {
        let below = lock(&self.allocations).range(..range.start).next_back().map(|(_, region)| region.range());
        if range.start.is_multiple_of(PAGE) && below.is_none_or(|below| below.end <= range.start) {
            self.allocated(range, label);
        }
    }

    /// Forgets the allocations that overlap a range.
    pub fn freed(&self, range: &Range<u64>) {
        let mut allocations = lock(&self.allocations);
        while let Some((&start, last)) = allocations.range(..range.end).next_back()
            && last.range().end > range.start
        {
            allocations.remove(&start);
        }
    }

    /// Saves a dispatch that is about to run, if it is a chosen one. A failure doesn't disturb the program.
    pub(crate) fn begin(&self, device: &Device, dispatch: &Dispatch, kernel: &str) -> Option<PathBuf> {
        let index = self.choose(device, dispatch, kernel).filter(|_| !lock(&self.budget).is_spent)?;
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let name: String =
            short_name(kernel).replace(|letter| !is_plain(letter), "_").chars().take(LONGEST_NAME).collect();
        let saved = self.draft(device, dispatch, kernel).and_then(|draft| draft.publish(&format!("{index:04}-{name}")));
        saved.map_err(|error| self.give_up(error)).ok()
    }

    /// Adds the results to what [`Self::begin`] saved.
    pub(crate) fn end(&self, path: PathBuf, engine: &str, failure: Option<&Failure>) {
        let outcome = Outcome {
            status: failure.map_or("ok", |failure| failure.kind.status()).into(),
            error: failure.map(Failure::to_string),
            engine: engine.into(),
        };
        let size = || fs::metadata(&path).map_or(0, |about| about.len());
        let before = size();
        lock(&self.budget).spend(before);
        let room = before + self.room();
        let add = |host: HostReader| Capture::add_results(&path, &outcome, room, |at, bytes| host.read(at, bytes));
        match HostReader::open().map_err(Into::into).and_then(add) {
            Ok(()) => lock(&self.budget).spend(size().saturating_sub(before)),
            Err(error) => self.give_up(error),
        }
    }

    fn room(&self) -> u64 {
        lock(&self.budget).room(&self.options.folder, self.options.limit)
    }

    fn give_up(&self, error: Error) {
        const ADVICE: &str = "raise --capture-limit, or choose with --capture-kernel and --capture-dispatch";
        let what = format!("the folder of captures {}", self.options.folder.display());
        if !matches!(error, Error::NoRoom) {
            lose(&what, &if let Error::Io(error) = error { error } else { io::Error::other(error) });
        } else if std::mem::replace(&mut lock(&self.budget).is_spent, true) {
            // Another queue has said so.
        } else if self.options.dispatches.is_empty() {
            say(format!("warning: nothing more is captured, as it doesn't fit the budget; {ADVICE}"));
        } else {
            lose(&what, &io::Error::other(format!("a chosen dispatch doesn't fit the budget; {ADVICE}")));
        }
    }

    /// The dispatch's number, if it is wanted.
    fn choose(&self, device: &Device, dispatch: &Dispatch, kernel: &str) -> Option<u64> {
        let CaptureOptions { kernels, dispatches, .. } = &self.options;
        let counts = if kernels.is_empty() {
            // The HSA runtime's copy and fill kernels are bare code, in no code object.
            let is_bare = matches!(dispatch.program, Program::Descriptor(call) if device.kernel_symbol(call.descriptor).is_none());
            !(HOUSEKEEPING.iter().any(|prefix| kernel.starts_with(prefix)) || is_bare && device.code_map().has_loader())
        } else {
            let full = demangle(kernel);
            let full = full.strip_prefix("void ").unwrap_or(&full);
            let names = [kernel, full, full.rsplit_once('(').map_or(full, |(name, _)| name), &short_name(kernel)];
            kernels.iter().any(|pattern| names.iter().any(|name| matches(pattern, name)))
        };
        let index = counts.then(|| self.seen.fetch_add(1, Relaxed))?;
        if dispatches.is_empty() && index == MOST_BY_DEFAULT {
            say(format!("note: only the first {index} dispatches are captured; choose with --capture-dispatch"));
        }
        let is_wanted = dispatches.iter().any(|range| range.contains(&index));
        (is_wanted || dispatches.is_empty() && index < MOST_BY_DEFAULT).then_some(index)
    }

    fn draft(&self, device: &Device, dispatch: &Dispatch, kernel: &str) -> wavetank_capture::Result<Draft> {
        let host = HostReader::open()?;
        let mappings = device.memory().pin().mappings().cloned().collect();
        let mut reach = Reach::new(&host, mappings, lock(&self.allocations).values().cloned().collect());
        let start = dispatch.program.code_address();
        if let Some(image) = device.code_map().image_range(device.memory(), start) {
            reach.add_image(image);
        }
        let code = device.code_at(start);
        let (arguments, hostcall_buffer) = match &dispatch.program {
            Program::Descriptor(call) => {
                let metadata = code.as_ref().and_then(|(base, object)| metadata_of(object, call.descriptor - base));
                follow_call(&mut reach, &host, call, metadata, self.options.all_memory)
            }
            Program::Registers(compute) => {
                reach.follow_address(start);
                reach.follow(&compute.user_data.map(u32::to_le_bytes).concat());
                Default::default()
            }
        };
        let (mappings, allocations, buffers) = reach.finish(self.options.all_memory);
        let program = std::env::current_exe().unwrap_or_default();
        let description = Description {
            made_by: concat!("wavetank ", env!("CARGO_PKG_VERSION")).into(),
            process: program.file_name().unwrap_or_default().to_string_lossy().into(),
            pid: std::process::id(),
            gpu: device.gpu().to_toml(),
            kernel: kernel.into(),
            dispatch: stored(dispatch),
            arguments,
            hostcall_buffer,
            gws: device.gws().counters(),
            mappings,
            allocations,
            buffers,
        };
        let code: Vec<_> = code.iter().map(|(base, object)| (*base, object.bytes())).collect();
        Draft::new(&self.options.folder, &description, &code, self.room(), |address, bytes| host.read(address, bytes))
    }
}

fn metadata_of(object: &CodeObject, descriptor: u64) -> Option<&Kernel> {
    object.kernels().iter().find(|kernel| kernel.descriptor_address == descriptor && kernel.has_metadata)
}

/// Follows all that an AQL dispatch is given. Returns its explicit arguments and its hostcall buffer.
fn follow_call(
    reach: &mut Reach,
    host: &HostReader,
    call: &KernelCall,
    metadata: Option<&Kernel>,
    all_memory: bool,
) -> (Vec<Argument>, Option<u64>) {
    /// Assumed where nothing says how large the arguments are.
    const USUAL_KERNARG: u32 = 4096;
    const LARGEST_KERNARG: u32 = 1 << 24;
    let mut descriptor = [0; KernelDescriptor::SIZE];
    host.read(call.descriptor, &mut descriptor);
    let declared = Some(KernelDescriptor::parse(&descriptor).kernarg_size).filter(|&size| size != 0);
    let size = metadata.map(|kernel| kernel.kernarg_size).or(declared).unwrap_or(USUAL_KERNARG);
    let mut kernarg = vec![0; size.min(LARGEST_KERNARG) as usize];
    host.read(call.kernarg, &mut kernarg);
    // Compilers round their last load of arguments up.
    for (start, size) in
        [(call.kernarg, kernarg.len() as u64 + 64), (call.packet, PACKET_BYTES), (call.queue, QUEUE_BYTES)]
    {
        reach.keep_runtime_pages(start..start.saturating_add(size));
    }
    reach.follow_address(call.descriptor);

    let (mut arguments, mut hidden, mut hostcall_buffer) = (Vec::new(), Vec::new(), None);
    for argument in metadata.iter().flat_map(|kernel| &kernel.arguments) {
        let bytes = kernarg.get(argument.offset as usize..).and_then(|rest| rest.get(..argument.size as usize));
        let value = bytes.unwrap_or_default().to_vec();
        let stored = Argument { name: argument.name.clone(), kind: argument.kind.clone(), value };
        if argument.kind == "hidden_hostcall_buffer" {
            hostcall_buffer = stored.pointer().filter(|&address| address != 0);
        }
        if argument.is_hidden() { hidden.extend(stored.pointer()) } else { arguments.push(stored) }
    }
    // As one stretch, since assembly kernels may declare a pointer as two halves, or declare nothing.
    let explicit = metadata.iter().flat_map(|kernel| kernel.explicit_arguments());
    let end = explicit.map(|argument| argument.offset as usize + argument.size as usize).max();
    reach.follow(&kernarg[..end.unwrap_or(if hidden.is_empty() { usize::MAX } else { 0 }).min(kernarg.len())]);
    if all_memory {
        reach.follow_program_allocations();
    }
    reach.follow_runtime(&hidden);
    (arguments, hostcall_buffer)
}
