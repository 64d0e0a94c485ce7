//! Getting out of a capture's way. Its memory must go where it was, and this process's own may lie there.
#![allow(unsafe_code, reason = "the standard library can't set limits or the personality")]

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Error, anyhow};

const ATTEMPT_VARIABLE: &str = "WAVETANK_REPLAY_ATTEMPT";
const MOST_ATTEMPTS: u32 = 4;
const USUAL_STACK: libc::rlim_t = 8 << 20;

/// Replaces this process with one whose libraries and heap lie elsewhere. It returns only if that can't help.
pub fn start_again(problem: Error) -> Error {
    let attempt = env::var(ATTEMPT_VARIABLE).ok().and_then(|text| text.parse().ok()).unwrap_or(0u32);
    if attempt >= MOST_ATTEMPTS {
        return anyhow!("{problem}; switch address space randomisation on, and try again");
    }
    let mut stack = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls read or write only `stack`, and change only how the next program is laid out.
    unsafe {
        let persona = libc::personality(0xffff_ffff);
        libc::personality((persona & !libc::ADDR_NO_RANDOMIZE) as _);
        // Linux maps downwards from below the largest stack that is allowed, so this helps even without randomness.
        if libc::getrlimit(libc::RLIMIT_STACK, &mut stack) == 0 {
            stack.rlim_cur =
                if stack.rlim_cur == stack.rlim_max { USUAL_STACK.min(stack.rlim_max) } else { stack.rlim_max };
            libc::setrlimit(libc::RLIMIT_STACK, &stack);
        }
    }
    let mut command = Command::new("/proc/self/exe");
    command.arg0("wavetank").args(env::args_os().skip(1));
    let error = command.env(ATTEMPT_VARIABLE, (attempt + 1).to_string()).exec();
    anyhow!("{problem}, and starting again failed: {error}")
}
