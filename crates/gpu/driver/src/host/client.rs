//! Memory that a request points to.
//!
//! The driver lives in its client's process and trusts these pointers as any library does: only null is refused.
//! Addresses that a queue or a kernel uses never come here; they are checked against the GPU's mappings.

use std::ffi::c_ulong;
use std::fmt::Debug;

use crate::errno::{Errno, Result, refuse};

/// A C structure.
///
/// # Safety
/// It has no padding, and every pattern of bits is a value.
pub unsafe trait Plain: Copy + Debug {
    fn zeroed() -> Self {
        // SAFETY: every pattern of bits is a value.
        unsafe { std::mem::zeroed() }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: with no padding, every byte is initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    /// The value whose first bytes are `bytes`, and whose others are zero.
    fn from_bytes(bytes: &[u8]) -> Self {
        let mut value = Self::zeroed();
        let length = bytes.len().min(size_of::<Self>());
        // SAFETY: `length` is within both, and every pattern of bits is a value.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), (&raw mut value).cast(), length) };
        value
    }
}

macro_rules! plain_integers {
    ($($type:ty),+) => {$(
        // SAFETY: an integer has no padding and no invalid value.
        unsafe impl Plain for $type {}
    )+};
}
plain_integers!(u8, u16, u32, u64, i32, i64);

// SAFETY: an array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Declares C structures, and checks that they are [`Plain`].
macro_rules! structures {
    ($($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),+ }

        #[allow(unsafe_code, reason = "the assertion checks the promise")]
        // SAFETY: its fields are plain, and their sizes add up to its own.
        unsafe impl $crate::host::client::Plain for $name {}
        const _: () = assert!(size_of::<$name>() == 0 $(+ $crate::host::client::plain_size::<$type>())+);
    )+};
}
pub(crate) use structures;

pub const fn plain_size<T: Plain>() -> usize {
    size_of::<T>()
}

/// An address in the client.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Pointer(u64);

// SAFETY: it is an integer.
unsafe impl Plain for Pointer {}

impl Pointer {
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn read_bytes(self, length: usize) -> Result<Vec<u8>> {
        match length {
            0 => Ok(Vec::new()),
            _ if self.is_null() => Err(Errno(libc::EFAULT)),
            // SAFETY: the client's request says that this many bytes are there.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0 as *const u8, length) }.to_vec()),
        }
    }

    pub fn write_bytes(self, bytes: &[u8]) -> Result<()> {
        match bytes.len() {
            0 => {}
            _ if self.is_null() => return Err(Errno(libc::EFAULT)),
            // SAFETY: the client's request says that there is room for this many bytes.
            length => unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.0 as *mut u8, length) },
        }
        Ok(())
    }

    pub fn read_array<T: Plain>(self, count: u32) -> Result<Vec<T>> {
        Ok(self.read_bytes(count as usize * size_of::<T>())?.chunks(size_of::<T>()).map(T::from_bytes).collect())
    }

    pub fn write_array<T: Plain>(self, values: &[T]) -> Result<()> {
        values
            .iter()
            .enumerate()
            .try_for_each(|(index, value)| self.offset(index * size_of::<T>()).write_bytes(value.bytes()))
    }
}

/// An `ioctl`: its code, and the address of its argument.
#[derive(Clone, Copy)]
pub struct Request {
    code: u32,
    /// The bytes of the argument's structure.
    pub size: usize,
    pub argument: Pointer,
}

impl Request {
    /// # Safety
    /// `argument`, and the pointers inside it, are valid for what `code` asks.
    pub unsafe fn new(code: c_ulong, argument: *mut std::ffi::c_void) -> Self {
        Self { code: code as u32, size: code as usize >> 16 & 0x3fff, argument: Pointer(argument as u64) }
    }

    /// The letter of the driver that defines it.
    pub fn kind(self) -> u8 {
        (self.code >> 8) as u8
    }

    fn driver(self) -> &'static str {
        if self.kind() == b'K' { "KFD" } else { "DRM" }
    }

    pub fn number(self) -> u8 {
        self.code as u8
    }

    /// Runs a handler on a copy of the argument, and copies it back if the request has results.
    /// Structures grow between versions, so, as in the kernel, fields that the client lacks read as zero.
    /// Those that we lack must be zero.
    pub fn handle<T: Plain>(self, name: &str, handler: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let mut argument = T::zeroed();
        let result = self.exchange(&mut argument, handler);
        tracing::debug!(target: "ioctl", "{} {name} {argument:x?} = {}", self.driver(), outcome(result));
        result
    }

    fn exchange<T: Plain>(self, argument: &mut T, handler: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let size = self.size.min(size_of::<T>());
        let (has_input, has_output) = (self.code >> 30 & 1 != 0, self.code >> 31 != 0);
        let input = self.argument.read_bytes(if has_input { self.size } else { 0 })?;
        *argument = T::from_bytes(&input);
        if let Some(offset) = (size..input.len()).find(|offset| input[*offset] != 0) {
            let (driver, number) = (self.driver(), self.number());
            return Err(refuse(format_args!("the field at byte {offset} of the {driver} request {number:#04x}")));
        }
        let result = handler(argument);
        if has_output {
            self.argument.write_bytes(&argument.bytes()[..size])?;
        }
        result
    }

    /// As [`Self::handle`], for a handler that can't fail.
    pub fn fill<T: Plain>(self, name: &str, handler: impl FnOnce(&mut T)) -> Result<()> {
        self.handle(name, |argument| {
            handler(argument);
            Ok(())
        })
    }

    /// Fails a request that has no handler.
    pub fn reject(self, errno: Errno) -> Result<()> {
        tracing::debug!(target: "ioctl", "{} {:#04x} = {}", self.driver(), self.number(), outcome(Err(errno)));
        Err(errno)
    }
}

fn outcome(result: Result<()>) -> String {
    result.map_or_else(|Errno(code)| std::io::Error::from_raw_os_error(code).to_string(), |()| "ok".into())
}
