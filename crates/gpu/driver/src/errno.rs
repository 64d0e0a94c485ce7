//! How requests fail.

use wavetank_device::say_once;

/// Why a request failed, as its caller's `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub libc::c_int);

impl Errno {
    pub const INVALID: Self = Self(libc::EINVAL);
    pub const NO_MEMORY: Self = Self(libc::ENOMEM);
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

pub(crate) type Result<T> = std::result::Result<T, Errno>;

/// Refuses a request for something that isn't implemented. Runtimes try again and again, so each thing is named once.
pub(crate) fn refuse(what: impl std::fmt::Display) -> Errno {
    say_once(format!("wavetank: {what} is not implemented"));
    Errno::INVALID
}
