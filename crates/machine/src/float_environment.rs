//! The host's rounding mode, flushing of denormals and floating-point traps, none of which may reach a kernel.
#![allow(unsafe_code, reason = "std has no interface to the floating-point environment")]

use std::ffi::c_int;
use std::marker::PhantomData;

/// Room for any platform's `fenv_t`.
type Environment = [u64; 8];

/// `FE_DFL_ENV`
const DEFAULT: *const Environment = std::ptr::without_provenance(usize::MAX);

#[link(name = "m")]
unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// While it lives, this thread has the default environment, which Rust and generated code both count on.
pub struct DefaultFloats {
    host: Environment,
    /// It must be dropped on the thread that made it.
    thread: PhantomData<*const ()>,
}

impl DefaultFloats {
    /// Puts the thread's own environment aside, exception flags included.
    #[must_use]
    pub fn enter() -> Self {
        let mut host = Environment::default();
        // SAFETY: `host` has room for the result, and the default is the environment that Rust assumes.
        unsafe {
            fegetenv(&mut host);
            fesetenv(DEFAULT);
        }
        Self { host, thread: PhantomData }
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        // SAFETY: it is what `fegetenv` gave on this thread.
        unsafe { fesetenv(&self.host) };
    }
}
