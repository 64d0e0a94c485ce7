//! `--debug`: the debugger on this process's terminal or pipes.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavetank_debug::{Debugger, INTERRUPTED};
use wavetank_device::{Device, Options};

/// Puts the device's next dispatch under the debugger, if that was asked for.
pub fn attach(device: &Device, options: &Options) {
    if options.debug {
        if io::stdin().is_terminal() {
            stop_on_interrupt();
        }
        device.attach(Arc::new(Debugger::default()));
    }
}

/// How the command ends after `quit`.
pub fn quit() -> ExitCode {
    eprintln!("note: the kernel was ended early, so it has no results to save");
    ExitCode::SUCCESS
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
