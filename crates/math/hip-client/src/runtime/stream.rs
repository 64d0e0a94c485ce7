//! Streams and events.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use super::{Handle, call};
use crate::Result;

/// A `hipStream_t` that someone else owns. It has that type's layout, so a C function may take it as a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Stream(usize);

impl Stream {
    /// The current device's default stream.
    pub const DEFAULT: Self = Self(0);

    /// Borrows a `hipStream_t`.
    ///
    /// # Safety
    ///
    /// The stream must not be destroyed while this value is in use.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream as usize)
    }

    /// The `hipStream_t`.
    pub fn as_raw(self) -> *mut c_void {
        self.0 as Handle
    }

    /// Waits for the work queued so far.
    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(hipStreamSynchronize(self)) }
    }

    /// Whether work is being recorded into a graph. Then it doesn't run, and nobody may wait for it.
    pub fn is_capturing(self) -> Result<bool> {
        let mut status = 0;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(hipStreamIsCapturing(self, &mut status)) }.map(|()| status != 0)
    }

    /// Records a `hipEvent_t` that someone else owns.
    ///
    /// # Safety
    ///
    /// The event must be alive.
    pub unsafe fn record_raw(self, event: *mut c_void) -> Result<()> {
        // SAFETY: both are alive.
        unsafe { call!(hipEventRecord(event, self)) }
    }
}

/// Runs `work`, which no graph should hold, without spoiling a capture that is under way.
pub(super) fn outside_capture<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    const RELAXED: c_int = 2;
    let mut mode = RELAXED;
    // SAFETY: the pointer is to a local.
    let mut exchange = || unsafe { call!(hipThreadExchangeStreamCaptureMode(&mut mode)) };
    exchange()?;
    let result = work();
    exchange()?;
    result
}

/// A point in a stream's work.
#[derive(Debug)]
pub struct Event(usize);

impl Event {
    /// The end of the work that is queued on `stream` so far.
    pub fn record(stream: Stream) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(hipEventCreate(&mut event)) }?;
        let event = Self(event as usize);
        // SAFETY: the event has just been made.
        unsafe { stream.record_raw(event.as_raw()) }.map(|()| event)
    }

    /// Waits for this event, and gives the time from `start` to it.
    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        // SAFETY: the event is alive.
        unsafe { call!(hipEventSynchronize(self.as_raw())) }?;
        let mut elapsed = 0.0;
        // SAFETY: both events are alive, and the pointer is to a local.
        unsafe { call!(hipEventElapsedTime(&mut elapsed, start.as_raw(), self.as_raw())) }.map(|()| elapsed)
    }

    fn as_raw(&self) -> Handle {
        self.0 as Handle
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this value owns the event.
        let _ = unsafe { call!(hipEventDestroy(self.as_raw())) };
    }
}
