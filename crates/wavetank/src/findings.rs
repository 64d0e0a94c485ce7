//! The end of a command that has findings: a summary, the report's `findings`, SARIF and the exit status.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use wavetank_device::{Kind, Report, Site};
use wavetank_object::{abbreviated_name, short_name};

/// The status that ThreadSanitizer also uses.
const FOUND: u8 = 66;
const MOST_LISTED: usize = 20;

/// A file that can't be written is named, and changes nothing else.
pub fn conclude(sites: &[Site], report: Option<&Path>, sarif: Option<&Path>) -> ExitCode {
    let mut text = summary(sites);
    let report = report.map(|path| {
        Report::add_findings(path, sites).with_context(|| format!("cannot add to the report {}", path.display()))
    });
    for error in [report, sarif.map(|path| write_sarif(path, sites))].into_iter().flatten().filter_map(Result::err) {
        _ = writeln!(text, "error: {error:#}");
    }
    _ = io::stderr().write_all(text.as_bytes());
    ExitCode::from(FOUND)
}

fn summary(sites: &[Site]) -> String {
    let mut text = format!("wavetank: {} finding{}\n", sites.len(), if sites.len() == 1 { "" } else { "s" });
    for site in sites.iter().take(MOST_LISTED) {
        let place = site.accesses.first().map(|access| access.source.last().unwrap_or(&access.instruction));
        let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
        _ = writeln!(text, "{:>10} x {} in `{}`{place}", site.count, site.kind, short_name(&site.kernel));
    }
    if sites.len() > MOST_LISTED {
        _ = writeln!(text, "and {} more; --report lists them all", sites.len() - MOST_LISTED);
    }
    text
}

/// Writes SARIF 2.1.0.
pub fn write_sarif(path: &Path, sites: &[Site]) -> Result<()> {
    let driver = json!({
        "name": "wavetank",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Kind::NAMED.map(|(_, name)| json!({"id": name})),
    });
    let results: Vec<Value> = sites.iter().map(result).collect();
    let log = json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]});
    fs::write(path, format!("{log:#}\n")).with_context(|| format!("cannot write the SARIF file {}", path.display()))
}

fn result(site: &Site) -> Value {
    let kernel = abbreviated_name(&site.kernel);
    let mut locations = site.accesses.iter().map(|access| {
        // An annotation belongs on the project's own line, and not in a header that was inlined there.
        let places: Vec<_> = access.source.iter().filter_map(|line| place(line)).collect();
        let best = places.iter().find(|(uri, _)| !uri.starts_with("file:")).or(places.last());
        let mut location = json!({
            "message": {"text": plain(&format!("{}: {}", access.role, access.instruction))},
            "logicalLocations": [{"name": kernel, "decoratedName": site.kernel, "kind": "function"}],
        });
        if let Some((uri, line)) = best {
            location["physicalLocation"] = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line}});
        }
        location
    });
    json!({
        "ruleId": site.kind,
        "level": "error",
        "message": {"text": plain(&format!("{}, in kernel {kernel}", site.summary))},
        "occurrenceCount": site.count,
        "locations": Vec::from_iter(locations.next()),
        "relatedLocations": Vec::from_iter(locations),
    })
}

/// Square brackets would make a link in SARIF's plain text.
fn plain(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")
}

/// The URI and line of `path:line`. The URI is relative for a file under the current folder.
fn place(text: &str) -> Option<(String, u32)> {
    let (path, line) = text.rsplit_once(':')?;
    let inside = env::current_dir().ok().and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str());
    let path = inside.unwrap_or(path);
    let mut uri = String::from(if path.starts_with('/') { "file://" } else { "" });
    for byte in path.bytes() {
        match byte {
            _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => uri.push(byte.into()),
            _ => _ = write!(uri, "%{byte:02X}"),
        }
    }
    Some((uri, line.parse().ok().filter(|&line| line > 0)?))
}
