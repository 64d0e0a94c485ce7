//! The `--trace` file, in Chrome's trace event format, which Perfetto opens.
//!
//! It grows as the report does, so it too is complete JSON at all times. Each queue has a thread, and so a track.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, process};

use serde_json::{Value, json};
use wavetank_machine::clock_nanoseconds;
use wavetank_object::abbreviated_name;

use crate::output::lose;
use crate::report::Record;
use crate::shared_list::SharedList;

const LIST: SharedList = SharedList { tail: "\n]}\n" };
const HEAD: &str = "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [";
/// Stands for a kernel that is in no code object.
pub(crate) const BARE_KERNEL: &str = "HSA's copy or fill";
/// How the names start of the runtimes' own kernels that copy or fill.
const COPY_KERNELS: [&str; 3] = ["__amd_rocclr_copy", "__amd_rocclr_fill", BARE_KERNEL];

/// The timeline of a command and all of its child processes.
pub struct Trace;

/// Something that has started, and will go into the trace.
pub struct Span<'a> {
    path: &'a Path,
    start: u64,
}

impl Trace {
    /// As [`Report::begin`](crate::Report::begin).
    pub fn begin(path: &Path) -> io::Result<PathBuf> {
        LIST.begin(path, HEAD)
    }
}

impl<'a> Span<'a> {
    pub(crate) fn start(path: &'a Path) -> Self {
        Self { path, start: clock_nanoseconds() }
    }

    /// Ends it as the work of a copy engine.
    pub fn end_copy(self, name: &str, bytes: u64) {
        self.end("copy", name, json!({"bytes": bytes}));
    }

    pub(crate) fn end_dispatch(self, record: &Record, title: &str) {
        let Record { kernel, grid, block, waves, wave_instructions, status, .. } = *record;
        let mut details = json!({
            "symbol": kernel, "grid": grid, "block": block, "waves": waves, "wave_instructions": wave_instructions,
            "status": status,
        });
        if let Some(counters) = record.profile {
            details["estimated_gpu_seconds"] = counters.estimate.seconds.into();
        }
        let is_copy = COPY_KERNELS.iter().any(|start| title.starts_with(start));
        self.end(if is_copy { "copy" } else { "kernel" }, &abbreviated_name(title), details);
    }

    fn end(self, category: &str, name: &str, details: Value) {
        let (pid, [start, length]) = (process::id(), [self.start, clock_nanoseconds() - self.start].map(microseconds));
        let (track, mut events) = track(pid);
        events.push(
            json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": track, "ts": start, "dur": length, "args": details}),
        );
        if let Err(error) = events.iter().try_for_each(|event| LIST.append(self.path, event)) {
            lose(&format!("the trace {}", self.path.display()), &error);
        }
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

/// This thread's track, and the events that name it if it is new.
fn track(pid: u32) -> (u32, Vec<Value>) {
    static TRACKS: AtomicU32 = AtomicU32::new(1);
    thread_local!(static OWN: Cell<(u32, u32)> = const { Cell::new((0, 0)) });
    if let (owner, track) = OWN.get()
        && owner == pid
    {
        return (track, Vec::new());
    }
    // Perfetto takes a thread's number to be unique among processes, whose own numbers have 22 bits.
    let number = TRACKS.fetch_add(1, Relaxed);
    let track = (number & 0x1ff) << 22 | pid;
    OWN.set((pid, track));
    let program = env::current_exe().ok().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
    let names = [("process_name", program.unwrap_or_default()), ("thread_name", format!("queue {number}"))];
    (
        track,
        names
            .map(|(what, name)| json!({"ph": "M", "name": what, "pid": pid, "tid": track, "args": {"name": name}}))
            .into(),
    )
}
