//! The rules of a `--suppress` file.

use serde::{Deserialize, Serialize};
use wavetank_check::Kind;
use wavetank_object::{demangle, short_name};

use super::Site;

/// One rule: a kind or `*`, then a pattern for a kernel's name or a source line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suppression {
    kind: String,
    pattern: String,
}

impl Suppression {
    /// Reads a file's text. An error names the line.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        rules.map(|(number, line)| Self::parse(line).map_err(|problem| format!("line {number}: {problem}"))).collect()
    }

    fn parse(line: &str) -> Result<Self, String> {
        let (kind, pattern) = line
            .split_once(char::is_whitespace)
            .ok_or("give a kind and then a kernel or source line, as in `lds-race reduce*` or `* sort.hip:12`")?;
        let names = Kind::NAMED.map(|(_, name)| name);
        if kind != "*" && !names.contains(&kind) {
            return Err(format!("`{kind}` is no kind of finding; use * or one of {}", names.join(", ")));
        }
        Ok(Self { kind: kind.into(), pattern: pattern.trim().into() })
    }

    pub(super) fn covers(&self, site: &Site) -> bool {
        let names = [site.kernel.clone(), demangle(&site.kernel), short_name(&site.kernel)];
        let files = site.source.iter().filter_map(|line| Some(line.rsplit_once(':')?.0));
        let places = site.source.iter().map(String::as_str).chain(files);
        // A path may be given from any of its folders on.
        let tails = places.flat_map(|place| place.match_indices('/').map(|(at, _)| &place[at + 1..]).chain([place]));
        (self.kind == "*" || self.kind == site.kind)
            && names.iter().map(String::as_str).chain(tails).any(|text| matches(&self.pattern, text))
    }
}

/// Whether the whole text fits a pattern in which `*` stands for anything.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}
