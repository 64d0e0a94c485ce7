//! Findings as SARIF 2.1.0. All processes and overlapping commands share the file, as they do the report.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wavetank_shared_file::{Locked, SharedList, changed};

use crate::Finding;
use crate::name::shown_name;

const RESULTS: &str = "\"results\": [";
const LIST: SharedList = SharedList { tail: "\n]}]}\n" };

/// A SARIF file that is being written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sarif {
    /// The file.
    pub path: PathBuf,
    kinds: Vec<String>,
    /// A device or a pipe gets all of it at the end.
    is_stream: bool,
    /// The command's folder, under which paths are relative.
    root: PathBuf,
    /// Where a finding with no source line is put; by default in its process's executable.
    subject: Option<PathBuf>,
}

impl Sarif {
    /// Makes a file with no results, or joins one that another running command has begun.
    pub fn begin(path: &Path, subject: Option<&Path>, kinds: &[String]) -> io::Result<Self> {
        let is_stream = fs::metadata(path).is_ok_and(|old| !old.is_file() && !old.is_dir());
        let path = if is_stream { path.into() } else { LIST.begin(path, &head(kinds))? };
        Ok(Self {
            path,
            kinds: kinds.into(),
            is_stream,
            root: env::current_dir()?,
            subject: subject.map(std::path::absolute).transpose()?,
        })
    }

    pub(super) fn add_provisional(&self, command: u32, finding: &Finding) -> io::Result<()> {
        if self.is_stream {
            return Ok(());
        }
        let mut result = self.result(finding);
        result["properties"] = json!({"provisional": command});
        LIST.append(&self.path, &result)
    }

    /// Puts a command's findings in place of its provisional ones, merged with those of other commands.
    pub fn settle(&self, command: u32, findings: &[Finding]) -> io::Result<()> {
        let text = |earlier: Vec<Value>| {
            let lines: Vec<_> = self.merged(earlier, command, findings).iter().map(|it| format!("\n{it}")).collect();
            format!("{}{}{}", head(&self.kinds), lines.join(","), LIST.tail)
        };
        if self.is_stream {
            return fs::write(&self.path, text(Vec::new()));
        }
        Locked::open(&self.path)?.rewrite(|old| {
            let results = old.split_once(RESULTS).and_then(|(_, rest)| rest.strip_suffix(LIST.tail));
            Ok(text(serde_json::from_str(&format!("[{}]", results.ok_or_else(changed)?))?))
        })
    }

    fn merged(&self, earlier: Vec<Value>, command: u32, findings: &[Finding]) -> Vec<Value> {
        let (mut results, mut indices) = (Vec::new(), HashMap::new());
        // Only the process that had a finding knew its executable, so its own result is kept.
        for mut result in earlier {
            if result["properties"]["provisional"] == command {
                result.as_object_mut().map(|members| members.remove("properties"));
                result["occurrenceCount"] = 0.into();
            }
            let print = result["fingerprints"].to_string();
            if result.get("properties").is_some() {
                results.push(result);
            } else if let Some(&index) = indices.get(&print) {
                add_count(&mut results[index], result["occurrenceCount"].as_u64().unwrap_or(0));
            } else {
                indices.insert(print, results.len());
                results.push(result);
            }
        }
        for finding in findings {
            match indices.get(&fingerprints(finding).to_string()) {
                Some(&index) => add_count(&mut results[index], finding.count),
                None => results.push(self.result(finding)),
            }
        }
        results
    }

    fn result(&self, finding: &Finding) -> Value {
        let kernel = shown_name(&finding.kernel);
        let location = |text: &str, source: &[String]| {
            // An annotation belongs on the project's own line, and not in a header that was inlined there.
            let places: Vec<_> = source.iter().filter_map(|line| self.place(line)).collect();
            let best = places.iter().find(|(uri, _)| !uri.starts_with("file:")).or(places.last()).cloned();
            // GitHub refuses a whole file in which one location lacks a file or a line.
            let subject = || self.subject.clone().or_else(|| env::current_exe().ok()).unwrap_or_default();
            let (uri, line) = best.unwrap_or_else(|| (self.uri(&subject()), 1));
            json!({
                "message": {"text": plain(text)},
                "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}},
                "logicalLocations": [{"name": kernel, "decoratedName": finding.kernel, "kind": "function"}],
            })
        };
        let mut locations =
            finding.accesses.iter().map(|it| location(&format!("{}: {}", it.role, it.instruction), &it.source));
        let first = locations.next().unwrap_or_else(|| location(&finding.summary, &[]));
        // SARIF wants them all to differ, which two accesses by one instruction don't.
        let related = locations.enumerate().map(|(index, mut location)| {
            location["id"] = (index + 1).into();
            location
        });
        let is_of_host = !finding.accesses.is_empty() && finding.accesses.iter().all(|it| it.workgroup.is_none());
        let noun = if is_of_host { "function" } else { "kernel" };
        let mut result = json!({
            "ruleId": finding.kind,
            "level": if finding.known.is_some() { "note" } else { "error" },
            "message": {"text": plain(&format!("{}, in {noun} {kernel}", finding.summary))},
            "occurrenceCount": finding.count,
            "fingerprints": fingerprints(finding),
            "locations": [first],
            "relatedLocations": Vec::from_iter(related),
        });
        if let Some(bug) = &finding.known {
            let justification = format!("a known bug of {}: {}", bug.library, bug.reason);
            result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
        }
        result
    }

    /// The URI and line of `path:line`.
    fn place(&self, text: &str) -> Option<(String, u32)> {
        let (path, line) = text.rsplit_once(':')?;
        Some((self.uri(Path::new(path)), line.parse().ok().filter(|&line| line > 0)?))
    }

    fn uri(&self, path: &Path) -> String {
        let path = path.strip_prefix(&self.root).unwrap_or(path);
        let mut uri = String::from(if path.is_absolute() { "file://" } else { "" });
        for &byte in path.as_os_str().as_encoded_bytes() {
            match byte {
                _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => uri.push(byte.into()),
                _ => _ = write!(uri, "%{byte:02X}"),
            }
        }
        uri
    }
}

fn head(kinds: &[String]) -> String {
    let driver = json!({
        "name": "wavetank",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(kinds.iter().map(|name| json!({"id": name}))),
    });
    format!("{{\"version\": \"2.1.0\", \"runs\": [{{\"tool\": {{\"driver\": {driver}}}, {RESULTS}")
}

fn fingerprints(finding: &Finding) -> Value {
    json!({"wavetankSite/v2": finding.cause})
}

fn add_count(result: &mut Value, count: u64) {
    result["occurrenceCount"] = (result["occurrenceCount"].as_u64().unwrap_or(0) + count).into();
}

/// Square brackets would make a link in SARIF's plain text.
fn plain(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")
}
