//! The list of random programs that clang compiles wrongly.

use std::fs;

use anyhow::{Context, Result};

use super::build::Build;
use crate::{Setting, Settings, tools};

const PATH: &str = "crates/conformance/miscompiled.txt";

/// The seeds that are listed for a build.
pub fn seeds(build: Build) -> Result<Vec<u64>> {
    let text = fs::read_to_string(tools::root().join(PATH)).with_context(|| format!("cannot read {PATH}"))?;
    let setting = Setting { family: build.processor.family(), wave_size: build.wave_size };
    let mut seeds = Vec::new();
    for line in text.lines().filter_map(|line| line.split('#').next()).filter(|line| !line.trim().is_empty()) {
        let (seed, rest) = line.split_once(" -O").with_context(|| format!("{PATH}: `{line}` lacks -O0 or -O2"))?;
        let families = rest.strip_prefix(if build.optimized { '2' } else { '0' });
        if families.map(Settings::parse).transpose()?.is_some_and(|settings| settings.contains(setting)) {
            seeds.push(seed.trim().parse().with_context(|| format!("{PATH}: `{line}` starts with no seed"))?);
        }
    }
    Ok(seeds)
}
