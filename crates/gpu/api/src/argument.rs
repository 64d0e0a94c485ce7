//! The arguments of a launch.
#![allow(unsafe_code, reason = "a caller with only a pointer must vouch for it")]

use std::any::TypeId;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

pub use bytemuck::Pod;

use crate::element::Element;

/// One explicit argument of a kernel. It borrows the memory that it points to, which kernels use in place.
#[derive(Debug)]
pub struct Arg<'a> {
    pub(super) bytes: Vec<u8>,
    /// The memory that it lends, and whether kernels may write to it.
    pub(super) memory: Option<(Range<u64>, bool)>,
    /// The type of the elements, if they are known to be plain numbers.
    pub(super) element: Option<Element>,
    /// False if it only lends its memory.
    pub(super) is_passed: bool,
    /// Whether kernels may write the rest of its last word.
    pub(super) is_padded: bool,
    /// As a cell, so that two threads can't launch with one argument at once.
    borrow: PhantomData<&'a mut Cell<u8>>,
}

impl<'a> Arg<'a> {
    /// A number or a plain struct. A pointer to LDS takes the size to allocate, as a `u32`.
    pub fn value<T: Pod>(value: T) -> Self {
        Self::bytes(bytemuck::bytes_of(&value))
    }

    /// A value as its bytes, in memory order.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.into(),
            memory: None,
            element: None,
            is_passed: true,
            is_padded: false,
            borrow: PhantomData,
        }
    }

    /// A pointer to memory that the kernel reads. A store to it is a fault.
    pub fn input<T: Pod>(slice: &'a [T]) -> Self {
        // SAFETY: the borrow keeps the bytes valid and unchanged, and kernels only read them.
        unsafe { Self::raw(slice.as_ptr().cast_mut().cast(), size_of_val(slice), false) }.of::<T>()
    }

    /// A pointer to memory that the kernel reads and writes.
    pub fn output<T: Pod>(slice: &'a mut [T]) -> Self {
        // SAFETY: the borrow is exclusive, and any bytes make a valid `T`.
        unsafe { Self::raw(slice.as_mut_ptr().cast(), size_of_val(slice), true) }.of::<T>()
    }

    /// A pointer to `bytes` bytes, which may overlap those of other arguments.
    ///
    /// # Safety
    /// Throughout each launch that it is given to, the bytes must be readable, and writable if `writable`.
    pub unsafe fn raw(pointer: *mut u8, bytes: usize, writable: bool) -> Self {
        let start = pointer.expose_provenance() as u64;
        Self { memory: Some((start..start + bytes as u64, writable)), ..Self::value(start) }
    }

    fn of<T: Pod>(self) -> Self {
        let is_among = |types: &[TypeId]| types.contains(&TypeId::of::<T>());
        let kind = match () {
            () if is_among(&[TypeId::of::<f32>(), TypeId::of::<f64>()]) => 'f',
            () if is_among(&[TypeId::of::<i16>(), TypeId::of::<i32>(), TypeId::of::<i64>()]) => 'i',
            () if is_among(&[TypeId::of::<u16>(), TypeId::of::<u32>(), TypeId::of::<u64>()]) => 'u',
            () => return self,
        };
        Self { element: Element::from_numpy(kind, size_of::<T>()), ..self }
    }

    /// Lends the memory but takes no parameter's place, for a kernel that finds it through a pointer in memory.
    pub fn indirect(self) -> Self {
        Self { is_passed: false, ..self }
    }

    /// Lets kernels write on to the next multiple of 4 bytes, as an atomic on a last element of 8 or 16 bits does.
    /// The checker still reports other accesses there.
    ///
    /// # Safety
    /// Those bytes must be writable, and nothing may rely on them.
    pub unsafe fn padded(self) -> Self {
        Self { is_padded: true, ..self }
    }

    /// Makes a pointer point `offset` bytes into its memory, for a kernel that also reaches below it.
    /// Any other argument stays as it is.
    pub fn at(mut self, offset: usize) -> Self {
        if let Some((range, _)) = &self.memory {
            self.bytes = range.start.wrapping_add(offset as u64).to_le_bytes().into();
        }
        self
    }
}
