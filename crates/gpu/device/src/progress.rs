//! The bar that a long dispatch shows on a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use wavetank_object::short_name;

use crate::lock;

/// Shorter dispatches show nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_DRAWINGS: Duration = Duration::from_millis(200);
/// With these, the line fits in 80 columns.
const CELLS: u64 = 24;
const LONGEST_NAME: usize = 24;
const ERASE: &str = "\r\x1b[K";

/// There is one line, so of dispatches that run at once, only one has it.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub(crate) struct Progress {
    /// Finds the kernel's mangled name. The caller must hold no pin.
    name: Box<dyn Fn() -> String + Send + Sync>,
    /// When it was last drawn, and with what name.
    drawn: Mutex<Option<(Duration, String)>>,
}

impl Progress {
    pub fn new(name: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { name: Box::new(name), drawn: Mutex::default() }
    }

    /// Whether [`Self::draw`] should be called now.
    #[inline]
    pub fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= PATIENCE && lock(&self.drawn).as_ref().is_none_or(|(last, _)| elapsed >= *last + BETWEEN_DRAWINGS)
    }

    pub fn draw(&self, elapsed: Duration, done: u64, total: u64) {
        let mut drawn = lock(&self.drawn);
        let name = drawn.take().map(|(_, name)| name).filter(|name| !name.is_empty()).or_else(|| {
            // A program may have sent its standard error elsewhere since the command started.
            let may_draw = io::stderr().is_terminal() && !IS_TAKEN.swap(true, Relaxed);
            let printable = |name: String| name.chars().filter(char::is_ascii_graphic).take(LONGEST_NAME).collect();
            may_draw.then(|| printable(short_name(&(self.name)()))).map(|name: String| name + " ")
        });
        if let Some(name) = &name {
            _ = io::stderr().write_all(format!("{ERASE}{name}{}", line(elapsed, done, total)).as_bytes());
        }
        *drawn = Some((elapsed, name.unwrap_or_default()));
    }

    /// Takes the bar away, if it was ever drawn.
    pub fn erase(&self) {
        if lock(&self.drawn).take().is_some_and(|(_, name)| !name.is_empty()) {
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
