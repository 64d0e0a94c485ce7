//! The rules of a `--suppress` file.

use serde::{Deserialize, Serialize};
use wavetank_object::{demangle, fits_pattern, short_name};

use crate::Finding;
use crate::name::telling_name;

/// How the kinds of plugins' findings start. A rule may name any, since not every run has the same plugins.
pub const PLUGIN_PREFIX: &str = "plugin:";

/// One rule: a kind or `*`, then a pattern for a kernel's name or a source line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suppression {
    kind: String,
    pattern: String,
}

impl Suppression {
    /// Reads a file's text. An error names the line.
    pub fn parse_all(text: &str, kinds: &[String]) -> Result<Vec<Self>, String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        rules
            .map(|(number, line)| Self::parse(line, kinds).map_err(|problem| format!("line {number}: {problem}")))
            .collect()
    }

    fn parse(line: &str, kinds: &[String]) -> Result<Self, String> {
        let (kind, pattern) = line
            .split_once(char::is_whitespace)
            .ok_or("give a kind and then a kernel or source line, as in `lds-race reduce*` or `* sort.hip:12`")?;
        if kind != "*" && !kind.starts_with(PLUGIN_PREFIX) && !kinds.iter().any(|known| known == kind) {
            return Err(format!("`{kind}` is no kind of finding; use * or one of {}", kinds.join(", ")));
        }
        Ok(Self { kind: kind.into(), pattern: pattern.trim().into() })
    }

    pub(super) fn covers(&self, finding: &Finding) -> bool {
        let names = [str::to_owned, demangle, short_name, telling_name].map(|name| name(&finding.kernel));
        let files = finding.source.iter().filter_map(|line| Some(line.rsplit_once(':')?.0));
        let places = finding.source.iter().map(String::as_str).chain(files);
        // A path may be given from any of its folders on.
        let tails = places.flat_map(|place| place.match_indices('/').map(|(at, _)| &place[at + 1..]).chain([place]));
        (self.kind == "*" || self.kind == finding.kind)
            && names.iter().map(String::as_str).chain(tails).any(|text| fits_pattern(&self.pattern, text))
    }
}
