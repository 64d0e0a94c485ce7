//! The exported functions, apart from the logger's.

mod attributes;
mod descriptors;
mod execution;
mod handle;
mod plans;

use std::ffi::c_char;

use crate::boundary::{Array, wrong_payload};
use crate::status::{Result, name_of};

/// The release of hipTensor whose interface this is: 2.6.0.
const VERSION: usize = 2_006_000;

export! {
    fn hiptensorGetErrorString(error: i32) -> *const c_char {
        name_of(error).as_ptr()
    }
}

export! {
    fn hiptensorGetHiprtVersion() -> i32 {
        std::panic::catch_unwind(wavetank_tensor::hip::runtime_version).map_or(-1, |version| version.unwrap_or(-1))
    }
}

export! {
    fn hiptensorGetVersion() -> usize {
        VERSION
    }
}

/// A switch in the environment, if it is set: `1` and `ON` are true.
fn switch(variable: &str) -> Option<bool> {
    std::env::var_os(variable).map(|value| value == "1" || value.eq_ignore_ascii_case("on"))
}

/// The value of an attribute that has one of `sizes`.
fn payload(buf: Array<u8>, size: usize, sizes: &[usize]) -> Result<Vec<u8>> {
    let is_usable = sizes.contains(&size) && !buf.is_null();
    is_usable.then(|| buf.get(size)).flatten().ok_or_else(|| wrong_payload(buf.is_null(), size, sizes))
}

/// The value of an attribute of 4 bytes.
fn word(buf: Array<u8>, size: usize) -> Result<i32> {
    Ok(i32::from_ne_bytes(payload(buf, size, &[4])?.try_into().unwrap_or_default()))
}

fn no_such_attribute(code: i32) -> crate::status::Failure {
    crate::status::Status::NotSupported.because(format!("there is no attribute {code}"))
}
