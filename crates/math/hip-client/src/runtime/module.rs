//! Loading and launching code objects.

use std::ffi::CString;
use std::ptr::{null_mut, without_provenance_mut};

use super::stream::outside_capture;
use super::{Handle, Stream, call};
use crate::{Launch, Result};

/// A `hipModule_t` that is never unloaded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Module(usize);

impl Module {
    /// Loads `code` on the current device.
    pub fn load(code: &'static [u8]) -> Result<Self> {
        let mut module = null_mut();
        // SAFETY: `code` is a whole code object from hiprtc that is never freed.
        outside_capture(|| unsafe { call!(hipModuleLoadData(&mut module, code.as_ptr())) })?;
        Ok(Self(module as usize))
    }

    pub fn function(self, name: &str) -> Result<LoadedKernel> {
        let name = CString::new(name).unwrap_or_default();
        let mut function = null_mut();
        // SAFETY: the module is loaded, and the pointers are to locals.
        outside_capture(|| unsafe { call!(hipModuleGetFunction(&mut function, self.0 as Handle, name.as_ptr())) })?;
        Ok(LoadedKernel(function as usize))
    }
}

/// A `hipFunction_t`: a kernel that is loaded on one device, for the life of the process.
#[derive(Clone, Copy, Debug)]
pub struct LoadedKernel(usize);

impl LoadedKernel {
    /// Queues the kernel on `stream`. Its device must be current.
    pub fn launch(self, launch: &Launch, stream: Stream) -> Result<()> {
        if launch.grid.contains(&0) {
            return Ok(());
        }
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
