//! The report on the command line.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavetank_cli::{Invocation, OutputKind, ToolFlags, Writing};
use wavetank_device::tool::Toolbox;

use crate::Report;

/// A report, as an output.
pub const KIND: OutputKind = OutputKind {
    name: "a wavetank report",
    recognises: |start| {
        [r#"{"version":1,"findings":["#, r#"{"dispatches":["#].iter().any(|it| start.text.starts_with(it))
    },
    writing: Writing::InPlace,
};

/// `--report`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    /// Write each dispatch's kernel, instruction count and time to a JSON file
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
}

impl ToolFlags for Flags {
    fn is_given(&self) -> bool {
        self.report.is_some()
    }

    fn output(&self) -> Option<(OutputKind, &Path)> {
        Some((KIND, self.report.as_ref()?))
    }

    fn begin(&mut self, _: &Invocation) -> Result<()> {
        if let Some(path) = &mut self.report {
            *path = Report::create(path).with_context(|| format!("cannot write the report {}", path.display()))?.0;
        }
        Ok(())
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        Ok(toolbox.add(Arc::new(Report(self.report.clone().unwrap_or_default())))?)
    }
}
