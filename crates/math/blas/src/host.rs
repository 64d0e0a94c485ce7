//! Uses the host pointers, streams and events that a C caller passes.
#![allow(unsafe_code, reason = "the C interface passes raw pointers")]

use wavetank_hip_client::Stream;

use crate::status::{Result, Status};

/// Fills `bytes` from an argument of an exported function.
///
/// # Safety
/// It is not null, and rocBLAS's interface says that it points to as many bytes of host memory.
pub unsafe fn read(address: u64, bytes: &mut [u8]) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) }
}

/// Stores `bytes` through an argument of an exported function.
///
/// # Safety
/// It is null, or rocBLAS's interface says that it points to room for them in host memory.
pub unsafe fn write(address: u64, bytes: &[u8]) -> Result<()> {
    Status::InvalidPointer.when(address == 0)?;
    // SAFETY: as above.
    unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
    Ok(())
}

/// A caller's `hipStream_t`.
pub fn stream(raw: u64) -> Stream {
    // SAFETY: the caller must keep a stream alive while a handle or a call uses it.
    unsafe { Stream::from_raw(raw as *mut _) }
}

/// Records a caller's `hipEvent_t`, unless it is null.
pub fn record(stream: Stream, event: u64) -> Result<()> {
    if event != 0 {
        // SAFETY: the caller must keep an event alive while a handle has it.
        unsafe { stream.record_raw(event as *mut _) }?;
    }
    Ok(())
}
