//! The bar that a long dispatch shows on a terminal.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavetank_cli::{Invocation, ToolFlags};
use wavetank_device::tool::{DispatchTool, Tool, ToolRegisters, Toolbox};
use wavetank_device::{Ending, Running};
use wavetank_object::short_name;

/// Shorter dispatches show nothing.
const PATIENCE: Duration = Duration::from_secs(1);
/// With these, the line fits in 80 columns.
const CELLS: u64 = 24;
const LONGEST_NAME: usize = 24;
const ERASE: &str = "\r\x1b[K";

/// There is one line, so of dispatches that run at once, only one has it.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// It has no flag: the bar is shown if the command's standard error is a terminal.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    #[arg(skip)]
    is_on_terminal: bool,
}

impl ToolFlags for Flags {
    fn prepare(&mut self, _: &Invocation) -> Result<()> {
        self.is_on_terminal = io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb");
        Ok(())
    }

    fn is_given(&self) -> bool {
        self.is_on_terminal
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        Ok(toolbox.add(Arc::new(Progress))?)
    }
}

struct Progress;

/// The kernel's name, once the dispatch has the line.
#[derive(Default)]
struct Bar(OnceLock<String>);

impl Tool for Progress {
    fn begin(self: Arc<Self>, running: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        (!running.device.toolbox().needs().pauses).then(|| Arc::new(Bar::default()) as _)
    }
}

impl DispatchTool for Bar {
    fn tick(&self, running: &Running, elapsed: Duration, done: u64) {
        // A program may have sent its standard error elsewhere since the command started.
        if elapsed >= PATIENCE && io::stderr().is_terminal() && !IS_TAKEN.swap(true, Relaxed) {
            _ = self
                .0
                .set(short_name(running.kernel()).chars().filter(char::is_ascii_graphic).take(LONGEST_NAME).collect());
        }
        if let Some(name) = self.0.get() {
            let line = line(elapsed, done, running.planned().grid.cluster_count);
            _ = io::stderr().write_all(format!("{ERASE}{name} {line}").as_bytes());
        }
    }

    fn end(&self, _: &Running, _: &mut Ending) {
        if self.0.get().is_some() {
            _ = io::stderr().write_all(ERASE.as_bytes());
            IS_TAKEN.store(false, Relaxed);
        }
    }
}

fn line(elapsed: Duration, done: u64, total: u64) -> String {
    let part = |whole: u64| (u128::from(done) * u128::from(whole) / u128::from(total.max(1))) as usize;
    let left = (done != 0).then(|| elapsed.as_secs_f64() * (total - done) as f64 / done as f64);
    let left = left.map(|seconds| format!(", {seconds:.0} s left")).unwrap_or_default();
    format!("[{:<1$}] {2:>2}% {3} s{left}", "#".repeat(part(CELLS)), CELLS as usize, part(100), elapsed.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_shows_the_part_done_and_the_time_left() {
        assert_eq!(line(Duration::from_secs(3), 256, 1024), "[######                  ] 25% 3 s, 9 s left");
        assert_eq!(line(Duration::from_secs(3), 0, 1), "[                        ]  0% 3 s");
    }
}
