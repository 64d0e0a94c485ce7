//! The `--trace` file, in Chrome's trace event format, which Perfetto opens.
//!
//! It grows as the report does, so it too is complete JSON at all times. Each queue has a thread, and so a track.

mod flags;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, process};

pub use flags::Flags;
use serde_json::{Value, json};
use wavetank_device::tool::{DispatchTool, Notice, Tool, ToolRegisters, Toolbox};
use wavetank_device::{Ending, Running, lose};
use wavetank_machine::clock_nanoseconds;
use wavetank_object::abbreviated_name;
use wavetank_shared_file::SharedList;

const LIST: SharedList = SharedList { tail: "\n]}\n" };
const HEAD: &str = "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [";

/// The timeline of a command and all of its child processes.
struct Trace(PathBuf);

/// A dispatch, and when it began.
struct Span(Arc<Trace>, u64);

impl Tool for Trace {
    fn begin(self: Arc<Self>, _: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        Some(Arc::new(Span(self, clock_nanoseconds())))
    }

    fn hear(&self, notice: &Notice, _: &Toolbox) {
        if let Notice::Transferred { name, bytes, began } = *notice {
            self.add("copy", name, began, json!({"bytes": bytes}));
        }
    }
}

impl DispatchTool for Span {
    fn end(&self, running: &Running, ending: &mut Ending) {
        let (dispatch, stats) = (&running.dispatch, ending.stats);
        let mut details = json!({
            "symbol": running.kernel(), "grid": dispatch.workgroups(), "block": dispatch.workgroup,
            "waves": stats.waves, "wave_instructions": stats.wave_instructions, "status": ending.status(),
        });
        if let Some(seconds) = ending.predicted_seconds {
            details["estimated_gpu_seconds"] = seconds.into();
        }
        let copies = |name: String| name.is_empty() || name.starts_with("copy") || name.starts_with("fill");
        let category = if running.device.name_in_runtime(dispatch).is_some_and(copies) { "copy" } else { "kernel" };
        self.0.add(category, &abbreviated_name(running.kernel()), self.1, details);
    }
}

impl Trace {
    /// Adds something that ends now.
    fn add(&self, category: &str, name: &str, began: u64, details: Value) {
        let (pid, [start, length]) = (process::id(), [began, clock_nanoseconds() - began].map(microseconds));
        let (track, mut events) = track(pid);
        events.push(
            json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": track, "ts": start, "dur": length, "args": details}),
        );
        if let Err(error) = events.iter().try_for_each(|event| LIST.append(&self.0, event)) {
            lose(&format!("the trace {}", self.0.display()), &error);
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
