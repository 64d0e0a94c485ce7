//! `WAVETANK_LOG`: a line on the standard error for each ioctl and each packet.
//!
//! The driver lives in its user's process, which may fork at any moment. So the subscriber takes no lock, and is a
//! thread's default only while that thread works for the driver. With no subscriber, an event costs one load.

use std::fmt::{Debug, Write};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tracing::field::Field;
use tracing::{Dispatch, Event, Metadata, Subscriber, span};

use crate::host::os;

/// The targets of the driver's events.
const TOPICS: [&str; 2] = ["ioctl", "packet"];

static LOGGER: OnceLock<Dispatch> = OnceLock::new();

/// What the driver logs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogTopics(Vec<String>);

impl LogTopics {
    /// Reads `WAVETANK_LOG`, a list with commas.
    pub fn from_environment() -> Result<Self, String> {
        let list = std::env::var_os("WAVETANK_LOG").unwrap_or_default();
        let mut topics = Vec::new();
        for word in list.to_string_lossy().split(',').map(str::trim) {
            match word {
                "" => {}
                "all" => topics.extend(TOPICS.map(String::from)),
                _ if TOPICS.contains(&word) => topics.push(word.into()),
                _ => return Err(format!("WAVETANK_LOG has no topic `{word}`; give {} or all", TOPICS.join(", "))),
            }
        }
        Ok(Self(topics))
    }
}

pub(crate) fn start(topics: &LogTopics) {
    if !topics.0.is_empty() {
        LOGGER.get_or_init(|| Dispatch::new(Logger(topics.clone())));
    }
}

/// Runs `work`, and logs the events that it emits on this thread.
pub(crate) fn logged<T>(work: impl FnOnce() -> T) -> T {
    match LOGGER.get() {
        Some(logger) => tracing::dispatcher::with_default(logger, work),
        None => work(),
    }
}

struct Logger(LogTopics);

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.0.0.iter().any(|topic| topic == metadata.target())
    }

    fn event(&self, event: &Event) {
        let mut line = format!("wavetank[{}] {}:", std::process::id(), event.metadata().target());
        event.record(&mut |_: &Field, value: &dyn Debug| _ = write!(line, " {value:?}"));
        os::write_to_stderr(&(line + "\n"));
    }

    // The driver opens no spans.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
