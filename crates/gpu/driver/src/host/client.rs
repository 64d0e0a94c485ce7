//! Memory that a request points to.
//!
//! The driver lives in its client's process and trusts these pointers as any library does: only null is refused.
//! Addresses that a queue or a kernel uses never come here; they are checked against the GPU's mappings.

use std::ffi::c_ulong;
use std::fmt::Debug;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::errno::{Errno, Result, refuse};

/// A type that has no padding, and of which every pattern of bits is a value.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Debug {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Debug> Plain for T {}

/// Declares C structures that are [`Plain`].
macro_rules! structures {
    ($($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),+ }
    )+};
}
pub(crate) use structures;

/// An address in the client.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Pointer(u64);

impl Pointer {
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn read_array<T: Plain>(self, count: u32) -> Result<Vec<T>> {
        match count as usize {
            0 => Ok(Vec::new()),
            _ if self.is_null() => Err(Errno(libc::EFAULT)),
            // SAFETY: the client's request says that this many are there.
            count => Ok((0..count).map(|index| unsafe { (self.0 as *const T).add(index).read_unaligned() }).collect()),
        }
    }

    pub fn write_array<T: Plain>(self, values: &[T]) -> Result<()> {
        match size_of_val(values) {
            0 => {}
            _ if self.is_null() => return Err(Errno(libc::EFAULT)),
            // SAFETY: the client's request says that there is room for this many bytes.
            length => unsafe { std::ptr::copy_nonoverlapping(values.as_bytes().as_ptr(), self.0 as *mut u8, length) },
        }
        Ok(())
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
        let mut argument = T::new_zeroed();
        let result = self.exchange(&mut argument, handler);
        tracing::trace!(target: "ioctl", "{} {name} {argument:x?} = {}", self.driver(), outcome(result));
        result
    }

    fn exchange<T: Plain>(self, argument: &mut T, handler: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let size = self.size.min(size_of::<T>());
        let (has_input, has_output) = (self.code >> 30 & 1 != 0, self.code >> 31 != 0);
        let input = self.argument.read_array::<u8>(if has_input { self.size as u32 } else { 0 })?;
        let known = size.min(input.len());
        argument.as_mut_bytes()[..known].copy_from_slice(&input[..known]);
        if let Some(offset) = (size..input.len()).find(|offset| input[*offset] != 0) {
            let (driver, number) = (self.driver(), self.number());
            return Err(refuse(format_args!("the field at byte {offset} of the {driver} request {number:#04x}")));
        }
        let result = handler(argument);
        if has_output {
            self.argument.write_array(&argument.as_bytes()[..size])?;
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
        tracing::trace!(target: "ioctl", "{} {:#04x} = {}", self.driver(), self.number(), outcome(Err(errno)));
        Err(errno)
    }
}

fn outcome(result: Result<()>) -> String {
    result.map_or_else(|Errno(code)| std::io::Error::from_raw_os_error(code).to_string(), |()| "ok".into())
}
