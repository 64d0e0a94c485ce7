//! Kernels print through C's streams, so that their text keeps its place among the program's own.

use std::ffi::{c_int, c_void};

use wavetank_api::Stream;

unsafe extern "C" {
    static mut stdout: *mut c_void;
    static mut stderr: *mut c_void;
    fn fwrite(bytes: *const u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fflush(file: *mut c_void) -> c_int;
}

/// The program learns of a failure from `ferror`.
pub fn print(stream: Stream, text: &[u8]) {
    // SAFETY: the C library keeps both streams valid, and locks them itself.
    unsafe {
        let file = if stream == Stream::Error { stderr } else { stdout };
        fwrite(text.as_ptr(), 1, text.len(), file);
        fflush(file);
    }
}
