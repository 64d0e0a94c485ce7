//! `WAVETANK_LOG`: a line on the standard error for each ioctl and each packet.
//!
//! The driver lives in its user's process, which may fork at any moment, so logging takes no lock.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::os;

const TOPICS: [&str; 2] = ["ioctl", "packet"];

static WANTED: OnceLock<LogTopics> = OnceLock::new();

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

pub fn start(topics: &LogTopics) {
    WANTED.get_or_init(|| topics.clone());
}

/// Writes a line, if its topic is wanted.
pub fn line(topic: &str, text: impl FnOnce() -> String) {
    if WANTED.get().is_some_and(|LogTopics(wanted)| wanted.iter().any(|it| it == topic)) {
        os::write_to_stderr(&format!("wavetank[{}] {topic}: {}\n", std::process::id(), text()));
    }
}
