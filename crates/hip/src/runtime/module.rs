//! Loading and launching code objects.

use std::ffi::CString;
use std::ptr::{null_mut, without_provenance_mut};

use super::stream::outside_capture;
use super::{Handle, Stream, call};
use crate::{Launch, Result};

/// A `hipFunction_t` whose module is never unloaded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Function(usize);

impl Function {
    /// Loads `code` on the current device.
    pub fn load(code: &'static [u8], name: &str) -> Result<Self> {
        let name = CString::new(name).unwrap_or_default();
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: `code` is a whole code object from hiprtc that is never freed. The other pointers are to locals.
        outside_capture(|| unsafe {
            call!(hipModuleLoadData(&mut module, code.as_ptr()))?;
            call!(hipModuleGetFunction(&mut function, module, name.as_ptr()))
        })?;
        Ok(Self(function as usize))
    }

    pub fn launch(self, launch: &Launch, stream: Stream) -> Result<()> {
        let [buffer_pointer, buffer_size, end]: [Handle; 3] = [1, 2, 3].map(without_provenance_mut);
        let mut size = launch.arguments.len();
        let arguments = launch.arguments.as_ptr().cast_mut().cast();
        let mut extra = [buffer_pointer, arguments, buffer_size, (&raw mut size).cast(), end];
        let ([x, y, z], [width, height, depth]) = (launch.grid, launch.block);
        let (function, lds, extra) = (self.0 as Handle, launch.lds_bytes, extra.as_mut_ptr());
        // SAFETY: the function is loaded, and HIP copies the arguments before it returns.
        unsafe { call!(hipModuleLaunchKernel(function, x, y, z, width, height, depth, lds, stream, null_mut(), extra)) }
    }
}
