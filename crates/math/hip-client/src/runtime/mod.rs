//! HIP's C API behind safe functions.

mod compiler;
mod library;
mod memory;
mod module;
mod stream;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

pub(crate) use compiler::{compile, compiler_identity};
use library::{Library, functions};
pub use memory::{Buffer, Direction, is_device_address};
pub use module::LoadedKernel;
pub(crate) use module::Module;
pub use stream::{Event, Stream};

use crate::{Error, Result};

type Handle = *mut c_void;

functions! {
    struct Hip {
        hipGetErrorName(c_int) -> *const c_char;
        hipGetLastError() -> c_int;
        hipRuntimeGetVersion(*mut c_int) -> c_int;
        hipGetDevice(*mut c_int) -> c_int;
        hipSetDevice(c_int) -> c_int;
        hipDeviceGetAttribute(*mut c_int, c_int, c_int) -> c_int;
        hipMalloc(*mut u64, usize) -> c_int;
        hipFree(u64) -> c_int;
        hipMemGetAddressRange(*mut u64, *mut usize, u64) -> c_int;
        hipMemcpyAsync(u64, u64, usize, c_int, Stream) -> c_int;
        hipMemcpy2DAsync(u64, usize, u64, usize, usize, usize, c_int, Stream) -> c_int;
        hipMemsetAsync(u64, c_int, usize, Stream) -> c_int;
        hipStreamSynchronize(Stream) -> c_int;
        hipStreamIsCapturing(Stream, *mut c_int) -> c_int;
        hipThreadExchangeStreamCaptureMode(*mut c_int) -> c_int;
        hipEventCreate(*mut Handle) -> c_int;
        hipEventDestroy(Handle) -> c_int;
        hipEventRecord(Handle, Stream) -> c_int;
        hipEventSynchronize(Handle) -> c_int;
        hipEventElapsedTime(*mut f32, Handle, Handle) -> c_int;
        hipModuleLoadData(*mut Handle, *const u8) -> c_int;
        hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        hipModuleLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut Handle, *mut Handle
        ) -> c_int;
    }
}

fn hip() -> Result<&'static Hip> {
    static HIP: LazyLock<Result<Hip>> = LazyLock::new(|| Hip::find_in(Library::runtime()?));
    HIP.as_ref().map_err(Error::clone)
}

/// Calls a HIP function and checks its status. It must be used inside `unsafe`.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::runtime::hip().and_then(|hip| hip.check(stringify!($function), (hip.$function)($($argument),*)))
    };
}
use call;

impl Hip {
    fn check(&self, function: &'static str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: HIP returns a static string for every code.
        let name = unsafe { CStr::from_ptr((self.hipGetErrorName)(code)) };
        Err(Error::Call { function, code, name: name.to_string_lossy().into_owned() })
    }
}

/// What `hipRuntimeGetVersion` gives.
pub fn runtime_version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hipRuntimeGetVersion(&mut version)) }.map(|()| version)
}

pub(crate) fn current_device() -> Result<i32> {
    let mut ordinal = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hipGetDevice(&mut ordinal)) }.map(|()| ordinal)
}

pub(crate) fn set_device(ordinal: i32) -> Result<()> {
    // SAFETY: HIP checks the ordinal.
    unsafe { call!(hipSetDevice(ordinal)) }
}

// Values of `hipDeviceAttribute_t`, the same since HIP 5.0.
pub(crate) const MULTIPROCESSOR_COUNT: c_int = 63;
pub(crate) const WARP_SIZE: c_int = 87;

pub(crate) fn attribute(ordinal: i32, which: c_int) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hipDeviceGetAttribute(&mut value, which, ordinal)) }.map(|()| value as u32)
}

/// `hipDeviceProp_t`. HIP 6 changed that struct, and gave the function a new name to match.
#[repr(C, align(8))]
pub(crate) struct DeviceProp(pub [u8; 1472]);

/// A device's properties, and the `gcnArchName` among them.
pub(crate) fn properties(ordinal: i32) -> Result<(DeviceProp, String)> {
    type Getter = unsafe extern "C" fn(*mut DeviceProp, c_int) -> c_int;

    let library = Library::runtime()?;
    let mut properties = DeviceProp([0; _]);
    // SAFETY: both functions have this signature, and the larger of their structs has the size of `DeviceProp`.
    let (status, offset) = unsafe {
        let (get, offset) = match library.function::<Getter>("hipGetDevicePropertiesR0600") {
            Ok(get) => (get, 1160),
            Err(_) => (library.function::<Getter>("hipGetDeviceProperties")?, 396),
        };
        (get(&mut properties, ordinal), offset)
    };
    hip()?.check("hipGetDeviceProperties", status)?;
    let target_id =
        CStr::from_bytes_until_nul(&properties.0[offset..]).unwrap_or_default().to_string_lossy().into_owned();
    Ok((properties, target_id))
}
