//! The list of random programs that clang compiles wrongly.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};

use super::build::Build;
use crate::{Setting, Settings, tools};

const PATH: &str = "crates/dev/conformance/miscompiled.txt";

/// How a wrongly compiled program shows it. Nothing else is excused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// It runs to its end, with the same wrong words on every engine.
    WrongWords,
    /// It has an instruction that doesn't exist.
    IllegalInstruction,
}

/// The seeds that are listed for a build.
pub fn seeds(build: Build) -> Result<HashMap<u64, Symptom>> {
    let text = fs::read_to_string(tools::root().join(PATH)).with_context(|| format!("cannot read {PATH}"))?;
    let setting = Setting { family: build.processor.family(), wave_size: build.wave_size };
    let mut seeds = HashMap::new();
    for line in text.lines().filter_map(|line| line.split('#').next()).filter(|line| !line.trim().is_empty()) {
        let (line, symptom) = match line.trim_end().strip_suffix(" illegal") {
            Some(line) => (line, Symptom::IllegalInstruction),
            None => (line, Symptom::WrongWords),
        };
        let (seed, rest) = line.split_once(" -O").with_context(|| format!("{PATH}: `{line}` lacks -O0 or -O2"))?;
        let families = rest.strip_prefix(if build.optimized { '2' } else { '0' });
        if families.map(Settings::parse).transpose()?.is_some_and(|settings| settings.contains(setting)) {
            seeds
                .insert(seed.trim().parse().with_context(|| format!("{PATH}: `{line}` starts with no seed"))?, symptom);
        }
    }
    Ok(seeds)
}
