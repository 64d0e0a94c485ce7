//! Gives the driver the last word on the exit status, however the program exits.

use crate::link::loaded_driver;
use core::ffi::{c_int, c_void};

unsafe extern "C" {
    fn exit(status: c_int) -> !;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

type Exit = unsafe extern "C" fn(c_int) -> !;

/// Called before the program starts, so that the handler runs after all of the program's own and its destructors.
pub fn watch() {
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        if let Some(driver) = loaded_driver() {
            (driver.observer.ended)();
        }
        let amended = amend(status);
        if amended != status {
            // SAFETY: glibc goes on with the remaining handlers and flushes the streams, and exits with the new status.
            unsafe { exit(amended) };
        }
    }
    // SAFETY: this library is never unloaded.
    unsafe { on_exit(handler, core::ptr::null_mut()) };
    // A signal handler or a forked child can't look it up.
    real_exit();
}

fn amend(status: c_int) -> c_int {
    loaded_driver().map_or(status, |driver| (driver.exiting)(status))
}

fn real_exit() -> Exit {
    // SAFETY: this is its signature in libc.
    unsafe { real!(_exit: Exit) }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { real_exit()(amend(status)) }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
#[allow(non_snake_case, reason = "libc chose the name")]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

#[cfg_attr(standalone, unsafe(no_mangle))]
extern "C" fn quick_exit(status: c_int) -> ! {
    // SAFETY: this is its signature in libc.
    unsafe { real!(quick_exit: Exit)(amend(status)) }
}
