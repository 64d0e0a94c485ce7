//! `hiptensorStatus_t`, and which failure gets which.

use std::ffi::CStr;

use wavetank_tensor::{Error, hip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Success = 0,
    NotInitialized = 1,
    AllocFailed = 3,
    InvalidValue = 7,
    ArchMismatch = 8,
    ExecutionFailed = 13,
    InternalError = 14,
    NotSupported = 15,
    HipError = 18,
    InsufficientWorkspace = 19,
    InsufficientDriver = 20,
    IoError = 21,
}

/// A status other than success, with the text for the log.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub reason: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Status {
    pub fn because(self, reason: impl Into<String>) -> Failure {
        Failure { status: self, reason: reason.into() }
    }

    pub fn name(self) -> &'static CStr {
        name_of(self as i32)
    }
}

pub fn name_of(code: i32) -> &'static CStr {
    match code {
        0 => c"HIPTENSOR_STATUS_SUCCESS",
        1 => c"HIPTENSOR_STATUS_NOT_INITIALIZED",
        3 => c"HIPTENSOR_STATUS_ALLOC_FAILED",
        7 => c"HIPTENSOR_STATUS_INVALID_VALUE",
        8 => c"HIPTENSOR_STATUS_ARCH_MISMATCH",
        13 => c"HIPTENSOR_STATUS_EXECUTION_FAILED",
        14 => c"HIPTENSOR_STATUS_INTERNAL_ERROR",
        15 => c"HIPTENSOR_STATUS_NOT_SUPPORTED",
        17 => c"HIPTENSOR_STATUS_CK_ERROR",
        18 => c"HIPTENSOR_STATUS_HIP_ERROR",
        19 => c"HIPTENSOR_STATUS_INSUFFICIENT_WORKSPACE",
        20 => c"HIPTENSOR_STATUS_INSUFFICIENT_DRIVER",
        21 => c"HIPTENSOR_STATUS_IO_ERROR",
        _ => c"HIPTENSOR_STATUS_UNKNOWN",
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Invalid(_) => Status::InvalidValue,
            Error::Unsupported(_) => Status::NotSupported,
            Error::Workspace { .. } => Status::InsufficientWorkspace,
            Error::OtherDevice(_) => Status::ArchMismatch,
            Error::File { .. } => Status::IoError,
            Error::Hip(hip::Error::NoRuntime(_)) => Status::InsufficientDriver,
            Error::Hip(hip::Error::Compile { .. }) => Status::InternalError,
            Error::Hip(error) if error.is_out_of_memory() => Status::AllocFailed,
            Error::Hip(hip::Error::Call { function: "hipModuleLaunchKernel", .. }) => Status::ExecutionFailed,
            Error::Hip(hip::Error::Call { .. }) => Status::HipError,
        };
        status.because(error.to_string())
    }
}
