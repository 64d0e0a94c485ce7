//! The trace on the command line.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavetank_cli::outputs::Start;
use wavetank_cli::{Invocation, OutputKind, ToolFlags, Writing};
use wavetank_device::tool::Toolbox;

use crate::{HEAD, LIST, Trace};

/// `--trace`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    /// Write a timeline of dispatches and copies that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

impl ToolFlags for Flags {
    fn is_given(&self) -> bool {
        self.trace.is_some()
    }

    fn output(&self) -> Option<(OutputKind, &Path)> {
        let recognises = |start: &Start| start.has_member(r#""traceEvents":["#);
        Some((OutputKind { name: "a trace", recognises, writing: Writing::InPlace }, self.trace.as_ref()?))
    }

    fn begin(&mut self, _: &Invocation) -> Result<()> {
        if let Some(path) = &mut self.trace {
            *path = LIST.begin(path, HEAD).with_context(|| format!("cannot write the trace {}", path.display()))?;
        }
        Ok(())
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        Ok(toolbox.add(Arc::new(Trace(self.trace.clone().unwrap_or_default())))?)
    }
}
