//! The C++ functions that rocSOLVER imports and that don't fit the table.
#![allow(unsafe_code, reason = "they are exported under their C++ names")]

use wavetank_hip_client::lock;

use crate::handle::Handle;
use crate::shared_pointer::SharedPointer;
use crate::status::{Status, guarded};

/// rocSOLVER keeps its own settings in the handle.
#[unsafe(export_name = "_Z29rocblas_internal_set_data_ptrP15_rocblas_handleRSt10shared_ptrIvE")]
extern "C" fn set_data(handle: Option<&Handle>, data: &SharedPointer) -> Status {
    guarded(|| handle.map(|handle| *lock(&handle.solver_data) = data.clone()).ok_or(Status::InvalidHandle))
}

#[unsafe(export_name = "_Z29rocblas_internal_get_data_ptrP15_rocblas_handleRSt10shared_ptrIvE")]
extern "C" fn get_data(handle: Option<&Handle>, data: &mut SharedPointer) -> Status {
    guarded(|| handle.map(|handle| *data = lock(&handle.solver_data).clone()).ok_or(Status::InvalidHandle))
}

#[unsafe(export_name = "_Z32rocblas_internal_get_device_propP15_rocblas_handle")]
extern "C" fn device_properties(handle: Option<&Handle>) -> *const u8 {
    handle.map_or(std::ptr::null(), |handle| handle.device.properties().as_ptr())
}

/// Defines functions that say how much scratch memory to pass for a size and a batch count. Our routines take none.
macro_rules! no_scratch {
    ($($name:ident = $symbol:literal,)*) => {
        $(#[unsafe(export_name = $symbol)]
        extern "C" fn $name(_: i32, _: i32) -> usize {
            0
        })*
    };
}

no_scratch! {
    trtri = "_Z36rocblas_internal_trtri_temp_elementsii",
    ssymv = "_Z48rocblas_internal_hemv_symv_kernel_workspace_sizeIfEmii",
    dsymv = "_Z48rocblas_internal_hemv_symv_kernel_workspace_sizeIdEmii",
    chemv = "_Z48rocblas_internal_hemv_symv_kernel_workspace_sizeI19rocblas_complex_numIfEEmii",
    zhemv = "_Z48rocblas_internal_hemv_symv_kernel_workspace_sizeI19rocblas_complex_numIdEEmii",
}
