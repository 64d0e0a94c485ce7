//! The bugs that libraries are known to have, which `known.toml` lists. Their users can't fix them.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wavetank_object::fits_pattern;

use crate::Finding;
use crate::cause::fingerprint;
use crate::name::telling_name;

/// What a finding says of a library's bug.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownBug {
    /// The library, and the version in which it was seen.
    pub library: String,
    /// Its cause, in a few words.
    pub reason: String,
}

#[derive(Deserialize)]
struct Entry {
    kernels: Vec<String>,
    kind: String,
    summary: String,
    #[serde(default)]
    lines: Vec<String>,
    #[serde(flatten)]
    bug: KnownBug,
}

#[derive(Deserialize)]
struct List {
    bug: Vec<Entry>,
}

static LIST: LazyLock<List> = LazyLock::new(|| toml::from_str(include_str!("known.toml")).expect("a test reads it"));

/// Marks a finding that is in the list.
pub(crate) fn mark(finding: &mut Finding) {
    let has_line = |pattern: &String| finding.source.iter().any(|line| fits_pattern(pattern, line));
    let fits = |entry: &&Entry| {
        entry.kind == finding.kind && fits_pattern(&entry.summary, &finding.summary) && entry.lines.iter().all(has_line)
    };
    let name = LazyLock::new(|| telling_name(&finding.kernel));
    let is_of_kernel = |entry: &&Entry| entry.kernels.iter().any(|pattern| fits_pattern(pattern, &name));
    if let Some(Entry { kind, bug, .. }) = LIST.bug.iter().filter(fits).find(is_of_kernel) {
        let cause = fingerprint(&format!("{kind}\n{}\n{}", bug.library, bug.reason));
        (finding.cause, finding.known) = (cause, Some(bug.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A short, stale, unwritten or shared buffer shows in a library's kernel as any of the other kinds, so
    /// those need source lines.
    #[test]
    fn no_entry_can_hide_a_callers_mistake() {
        assert!(!LIST.bug.is_empty());
        for Entry { kernels, kind, summary, lines, .. } in &LIST.bug {
            let is_own_doing = ["lds-race", "missing-wait", "missing-nop", "barrier-divergence"]
                .contains(&kind.as_str())
                || kind == "missing-fence" && summary.contains("two waves");
            assert!(is_own_doing || !lines.is_empty(), "{kernels:?}");
            assert!(kernels.iter().all(|pattern| !pattern.starts_with('*')), "{kernels:?}");
        }
    }
}
