//! `WAVETANK_LOG`: a line on the standard error for each ioctl and each packet.
//!
//! The driver lives in its user's process, which may fork at any moment, so lines are written with no lock.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::os;

/// The `target` of each `tracing` event.
const TOPICS: [&str; 2] = ["ioctl", "packet"];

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

pub fn start(LogTopics(topics): &LogTopics) {
    if !topics.is_empty() {
        let wanted = Targets::new().with_targets(topics.iter().map(|topic| (topic, Level::TRACE)));
        _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Lines).with(wanted));
    }
}

/// The stock layer keeps a buffer for each thread, which is gone when a runtime's destructors call the driver.
struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (process, topic) = (std::process::id(), event.metadata().target());
        event.record(&mut |_: &Field, text: &dyn Debug| {
            os::write_to_stderr(&format!("wavetank[{process}] {topic}: {text:?}\n"));
        });
    }
}
