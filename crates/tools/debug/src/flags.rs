//! `--debug`: the debugger on this process's terminal or pipes.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wavetank_cli::{Invocation, ToolFlags};
use wavetank_device::tool::Toolbox;

use crate::control::INTERRUPTED;
use crate::stepping::Debugger;

/// `--debug`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    /// Stop at the first instruction and take commands from stdin; for launch and replay
    #[arg(long)]
    debug: bool,
}

impl ToolFlags for Flags {
    fn prepare(&mut self, invocation: &Invocation) -> Result<()> {
        ensure!(
            !self.debug || invocation.subject.is_some(),
            "--debug needs the standard input, which is PROGRAM's; use --capture FOLDER here, then `wavetank replay --debug`"
        );
        Ok(())
    }

    fn is_given(&self) -> bool {
        self.debug
    }

    fn begin(&mut self, _: &Invocation) -> Result<()> {
        if io::stdin().is_terminal() {
            stop_on_interrupt();
        }
        Ok(())
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        Ok(toolbox.add(Arc::new(Debugger))?)
    }
}

/// Ctrl-C stops at the next instruction. If that hasn't happened by the second one, the process ends.
#[allow(unsafe_code, reason = "the standard library has no signal handlers")]
fn stop_on_interrupt() {
    extern "C" fn handle(signal: libc::c_int) {
        if INTERRUPTED.swap(true, Relaxed) {
            // SAFETY: both calls are allowed in a signal handler.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
    // SAFETY: the handler touches only an atomic.
    unsafe { libc::signal(libc::SIGINT, handle as *const () as libc::sighandler_t) };
}
