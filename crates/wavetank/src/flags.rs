//! The flags that every subcommand that runs kernels shares.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavetank_api::setup::{EngineKind, Engines};
use wavetank_cli::{Invocation, OutputKind, ToolFlags};
use wavetank_device::tool::{Needs, Toolbox};
use wavetank_device::{EXIT_FOUND, EXIT_UNABLE, Numerics, output_is_incomplete};

use crate::outputs;
use crate::tools::Tools;

/// The engine flags.
#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Engine flags")]
pub struct EngineFlags {
    /// What executes the kernels [default: jit, or interp on a CPU without AVX2]
    #[arg(long, value_name = "jit|interp|cuda")]
    engine: Option<EngineKind>,
    /// Worker threads [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<NonZeroUsize>,
    /// End a dispatch that runs longer than this, and list where its waves stand
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Run workgroups and waves in a random order that the seed repeats
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Round matrix products, dot products and transcendentals as the real GPU does, at some cost [default: fast]
    #[arg(long, value_name = "fast|silicon")]
    pub numerics: Option<Numerics>,
    #[command(flatten)]
    pub tools: Tools,
}

impl EngineFlags {
    /// Checks the flags, and their outputs together with the command's own and against its inputs. Only then does it
    /// begin the tools' files, so that a mistake leaves an earlier report alone. Gives what the tools need.
    pub fn start(
        &mut self,
        mut invocation: Invocation,
        outputs: &[(OutputKind, &Path)],
        inputs: &[&Path],
    ) -> Result<Needs> {
        invocation.seeks_findings = self.given().any(|tool| !tool.kinds().is_empty());
        invocation.kinds = self.tools.all().flat_map(ToolFlags::kinds).collect();
        self.tools.all_mut().try_for_each(|tool| tool.prepare(&invocation))?;
        let outputs: Vec<_> = self.given().filter_map(ToolFlags::output).chain(outputs.iter().copied()).collect();
        let inputs: Vec<_> = self.given().flat_map(ToolFlags::inputs).chain(inputs.iter().copied()).collect();
        outputs::check(&outputs, &inputs)?;
        let toolbox = self.toolbox()?;
        self.engines().check(&toolbox)?;
        self.tools.all_mut().filter(|tool| tool.is_given()).try_for_each(|tool| tool.begin(&invocation))?;
        Ok(toolbox.needs())
    }

    /// The variables that the tools want a program to have.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.given().flat_map(|tool| tool.environment()).copied()
    }

    pub fn engines(&self) -> Engines {
        let EngineFlags { engine, threads, timeout, shuffle, numerics, .. } = *self;
        Engines { engine, threads, timeout, shuffle, numerics }
    }

    /// Fresh tools, for one process's GPUs.
    pub fn toolbox(&self) -> Result<Arc<Toolbox>> {
        let mut toolbox = Toolbox::default();
        self.given().try_for_each(|tool| tool.equip(&mut toolbox))?;
        Ok(Arc::new(toolbox))
    }

    /// Has the tools sum up. `own` gives the exit status where there are no findings, though an output that is
    /// incomplete never ends in success.
    pub fn conclude(&self, own: impl FnOnce() -> ExitCode) -> ExitCode {
        let mut failed = None;
        for error in self.given().rev().filter_map(|tool| tool.conclude().err()) {
            failed = Some(crate::complain(&error));
        }
        match if self.given().any(ToolFlags::has_findings) { EXIT_FOUND.into() } else { own() } {
            ExitCode::SUCCESS if failed.is_some() || output_is_incomplete() => EXIT_UNABLE.into(),
            status => status,
        }
    }

    fn given(&self) -> impl DoubleEndedIterator<Item = &dyn ToolFlags> {
        self.tools.all().filter(|tool| tool.is_given())
    }
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    const MOST: usize = 1024;
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST);
    count.ok_or_else(|| format!("give a whole number from 1 to {MOST}"))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a positive number of seconds, such as 10 or 0.5")
}
