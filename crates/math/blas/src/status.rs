//! `rocblas_status`.

use std::ffi::CStr;
use std::fmt::Display;
use std::io::Write;

/// What a function returns. Handlers return every status but success as an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Success = 0,
    InvalidHandle = 1,
    NotImplemented = 2,
    InvalidPointer = 3,
    InvalidSize = 4,
    MemoryError = 5,
    InternalError = 6,
    SizeQueryMismatch = 8,
    SizeIncreased = 9,
    SizeUnchanged = 10,
    InvalidValue = 11,
    ArchMismatch = 15,
}

pub type Result<T> = std::result::Result<T, Status>;

/// The name of each status, by its number.
pub const NAMES: [&CStr; 16] = [
    c"rocblas_status_success",
    c"rocblas_status_invalid_handle",
    c"rocblas_status_not_implemented",
    c"rocblas_status_invalid_pointer",
    c"rocblas_status_invalid_size",
    c"rocblas_status_memory_error",
    c"rocblas_status_internal_error",
    c"rocblas_status_perf_degraded",
    c"rocblas_status_size_query_mismatch",
    c"rocblas_status_size_increased",
    c"rocblas_status_size_unchanged",
    c"rocblas_status_invalid_value",
    c"rocblas_status_continue",
    c"rocblas_status_check_numerics_fail",
    c"rocblas_status_excluded_from_build",
    c"rocblas_status_arch_mismatch",
];

impl Status {
    /// Fails with this status if `condition` holds.
    pub fn when(self, condition: bool) -> Result<()> {
        if condition { Err(self) } else { Ok(()) }
    }

    /// This status, after a line on stderr that says what the status alone cannot.
    pub fn because(self, reason: impl Display) -> Status {
        log(reason);
        self
    }
}

/// Writes a line to stderr, which may be closed.
pub fn log(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("rocblas (wavetank): {line}\n").as_bytes());
}

impl From<wavetank_hip_client::Error> for Status {
    fn from(error: wavetank_hip_client::Error) -> Status {
        if error.is_out_of_memory() { Status::MemoryError } else { Status::InternalError }.because(error)
    }
}

/// Runs the body of an exported function. A panic must not unwind into C.
pub fn guarded(body: impl FnOnce() -> Result<()>) -> Status {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)) {
        Ok(Ok(())) => Status::Success,
        Ok(Err(status)) => status,
        Err(_) => Status::InternalError,
    }
}
