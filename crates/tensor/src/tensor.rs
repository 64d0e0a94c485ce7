//! Tensors that own their device memory.

use std::marker::PhantomData;
use std::sync::Arc;

use half::{bf16, f16};
use wavetank_hip_client::{Buffer, Stream};
use zerocopy::IntoBytes;

use crate::{Context, Element, Error, Layout, Result};

/// A type of element: `f32`, `f64`, `half`'s `f16` and `bf16`, or a complex number as `[real, imaginary]`.
pub trait Number: Copy + sealed::Sealed {
    /// Its name among the generator's types.
    const ELEMENT: Element;
}

mod sealed {
    pub trait Sealed: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable {}
}

macro_rules! numbers {
    ($($type:ty = $element:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Number for $type {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}
numbers!(f16 = F16, bf16 = Bf16, f32 = F32, f64 = F64, [f32; 2] = C32, [f64; 2] = C64);

/// A tensor in device memory. It never changes, so clones and [`strided`](Self::strided) views share that memory.
#[derive(Clone, Debug)]
pub struct Tensor<T> {
    pub(crate) context: Context,
    pub(crate) layout: Layout,
    buffer: Arc<Buffer>,
    /// The elements in the buffer before the one whose indices are all 0.
    start: i64,
    number: PhantomData<T>,
}

impl Context {
    /// Copies `elements`, with the last mode fastest, to the device.
    pub fn tensor<T: Number>(&self, shape: &[u64], elements: &[T]) -> Result<Tensor<T>> {
        let (wanted, given) = (Layout::row_major(T::ELEMENT, shape)?.count(), elements.len());
        if wanted != given as u64 {
            return Err(Error::Invalid(format!("the shape {shape:?} has {wanted} elements, but {given} are given")));
        }
        let tensor = Tensor::unwritten(self, shape)?;
        Stream::DEFAULT.write(tensor.address(), elements.as_bytes())?;
        Ok(tensor)
    }
}

impl<T: Number> Tensor<T> {
    pub(crate) fn unwritten(context: &Context, shape: &[u64]) -> Result<Self> {
        context.check_current()?;
        let layout = Layout::row_major(T::ELEMENT, shape)?;
        let buffer = Arc::new(Buffer::new(layout.count() as usize * size_of::<T>())?);
        Ok(Self { context: context.clone(), layout, buffer, start: 0, number: PhantomData })
    }

    /// The extent of each mode.
    pub fn shape(&self) -> &[u64] {
        self.layout.extents()
    }

    /// Its type, extents and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The device address of the element whose indices are all 0.
    pub fn address(&self) -> u64 {
        self.buffer.address().wrapping_add_signed(self.start.wrapping_mul(size_of::<T>() as i64))
    }

    /// Another view of the same memory, whose first element is `offset` elements after this one's.
    pub fn strided(&self, offset: i64, shape: &[u64], strides: &[i64]) -> Result<Self> {
        let layout = Layout::strided(T::ELEMENT, shape, strides)?;
        let (start, (least, greatest)) = (self.start.saturating_add(offset), layout.span());
        let (first, last) = (start.saturating_add(least), start.saturating_add(greatest));
        let held = (self.buffer.size() / size_of::<T>()) as i64;
        if layout.count() > 0 && (first < 0 || last >= held) {
            return Err(Error::Invalid(format!("the view reaches elements {first} to {last}, but there are {held}")));
        }
        Ok(Self { layout, start, ..self.clone() })
    }

    /// Waits for the elements and copies them to the host, with the last mode fastest.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        if self.layout != Layout::row_major(T::ELEMENT, self.shape())? {
            return self.context.einsum("...", [self])?.to_vec();
        }
        self.context.check_current()?;
        let mut elements = vec![T::new_zeroed(); self.layout.count() as usize];
        Stream::DEFAULT.read(self.address(), elements.as_mut_bytes())?;
        Ok(elements)
    }
}
