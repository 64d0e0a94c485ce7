//! The CUDA driver, loaded at run time.
#![allow(unsafe_code, reason = "the driver's interface is C")]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUjit_option, CUresult};

use crate::{Error, PAGE};

/// Ampere's, whose instructions the translations use.
const LEAST_CAPABILITY: u32 = 80;

fn check(call: &'static str, result: CUresult) -> Result<(), Error> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = null();
    // SAFETY: the driver stores a pointer to a static C string, or leaves it null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::Driver { call, text: text.to_string_lossy().into() })
}

/// Calls the driver. The caller vouches for the arguments.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => { check(stringify!($name), sys::$name($($argument),*)) };
}

/// The process's NVIDIA GPU: the first that `CUDA_VISIBLE_DEVICES` leaves.
pub struct Driver {
    /// Its product name.
    pub name: String,
    /// Its compute capability, as in `sm_90`.
    pub capability: u32,
    pub(crate) version: i32,
    pub(crate) processors: u32,
    pub(crate) most_shared_bytes: u32,
    pub(crate) memory_bytes: u64,
    context: sys::CUcontext,
    /// Copies have a stream of their own, so that they can serve a running kernel.
    copies: sys::CUstream,
    kernels: sys::CUstream,
    events: [sys::CUevent; 2],
    /// A page of pinned memory, and its address on the card.
    pub(crate) mailbox: (&'static [AtomicU32], u64),
}

// SAFETY: the driver's handles may be used on any thread on which their context is current, and `enter` sees to that.
unsafe impl Send for Driver {}
// SAFETY: as above; the driver does its own locking.
unsafe impl Sync for Driver {}

impl Driver {
    /// Whether opening the GPU can be expected to work. It is cheaper, and takes none of the GPU's memory.
    pub fn probe() -> Result<(), Error> {
        find_device().map(drop)
    }

    /// Loads the driver and opens the GPU, which a process does once.
    pub(crate) fn open() -> Result<Driver, Error> {
        let (device, name, capability) = find_device()?;
        let (mut version, mut free, mut total, mut mailbox, mut mailbox_address) = (0, 0, 0, null_mut(), 0);
        let (mut context, mut streams, mut events) = (null_mut(), [null_mut(); 2], [null_mut(); 2]);
        // SAFETY: each pointer is to a local that takes a result. The mailbox is a page that is never freed.
        let mailbox = unsafe {
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(cuCtxSetCurrent(context))?;
            call!(cuMemGetInfo_v2(&mut free, &mut total))?;
            for (stream, event) in streams.iter_mut().zip(&mut events) {
                call!(cuStreamCreate(stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
                call!(cuEventCreate(event, 0))?;
            }
            call!(cuMemHostAlloc(&mut mailbox, PAGE as usize, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            call!(cuMemHostGetDevicePointer_v2(&mut mailbox_address, mailbox, 0))?;
            mailbox.write_bytes(0, PAGE as usize);
            std::slice::from_raw_parts(mailbox.cast::<AtomicU32>(), PAGE as usize / 4)
        };
        Ok(Driver {
            name,
            capability,
            version,
            processors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            most_shared_bytes: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            memory_bytes: total as u64,
            context,
            copies: streams[0],
            kernels: streams[1],
            events,
            mailbox: (mailbox, mailbox_address),
        })
    }

    fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    /// Zero-filled memory on the card, from a plain allocation.
    pub(crate) fn allocate(&'static self, bytes: u64) -> Result<Allocation, Error> {
        self.enter()?;
        let (mut raw, size) = (0, (bytes + PAGE) as usize);
        // SAFETY: the fill covers exactly the new allocation.
        unsafe {
            call!(cuMemAlloc_v2(&mut raw, size))?;
            let allocation = Allocation { driver: self, raw, bytes };
            call!(cuMemsetD8Async(raw, 0, size, self.copies))?;
            call!(cuStreamSynchronize(self.copies)).map(|()| allocation)
        }
    }

    /// Compiles PTX to this card's machine code, with an optimisation level from 0 to 4.
    pub(crate) fn compile(&self, ptx: &str, level: usize) -> Result<Vec<u8>, Error> {
        self.enter()?;
        let (mut log, mut state, mut image, mut size) = ([0_u8; 1024], null_mut(), null_mut(), 0);
        let (mut options, mut values): (Vec<_>, Vec<*mut c_void>) = [
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().cast()),
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, (log.len() - 1) as *mut c_void),
            (CUjit_option::CU_JIT_OPTIMIZATION_LEVEL, level as _),
            (CUjit_option::CU_JIT_MAX_REGISTERS, wavetank_ptx::abi::FUNCTION_REGISTERS as usize as _),
        ]
        .into_iter()
        .unzip();
        let text = CString::new(ptx).expect("PTX has no zero byte");
        let (source, length) = (text.as_ptr().cast_mut().cast(), text.count_bytes() + 1);
        // SAFETY: the options and the log outlive the linker, and the image is copied before that is destroyed.
        let result = unsafe {
            call!(cuLinkCreate_v2(options.len() as u32, options.as_mut_ptr(), values.as_mut_ptr(), &mut state))?;
            let kind = sys::CUjitInputType::CU_JIT_INPUT_PTX;
            let result =
                call!(cuLinkAddData_v2(state, kind, source, length, c"kernel".as_ptr(), 0, null_mut(), null_mut()))
                    .and_then(|()| call!(cuLinkComplete(state, &mut image, &mut size)))
                    .map(|()| std::slice::from_raw_parts(image.cast::<u8>(), size).to_vec());
            sys::cuLinkDestroy(state);
            result
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        result.map_err(|error| Error::Unfit(format!("{error}: {}", log.lines().next().unwrap_or("no log"))))
    }

    /// Loads what [`Self::compile`] made, or PTX that ends with a zero byte.
    pub(crate) fn load(&'static self, image: &[u8], threads: u32, shared_bytes: u32) -> Result<Function, Error> {
        self.enter()?;
        let (mut module, mut blocks) = (null_mut(), 0);
        let name = CString::new(wavetank_ptx::abi::ENTRY).expect("the name has no zero byte");
        // SAFETY: the image is the driver's own output or a C string, and the other pointers are to locals.
        unsafe {
            call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            let (handle, resident_blocks, registers, spilled_bytes) = (null_mut(), 0, 0, 0);
            let mut function = Function {
                driver: self,
                module,
                handle,
                threads,
                shared_bytes,
                resident_blocks,
                registers,
                spilled_bytes,
            };
            call!(cuModuleGetFunction(&mut function.handle, module, name.as_ptr()))?;
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(function.handle, limit, shared_bytes as i32))?;
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                function.handle,
                threads as i32,
                shared_bytes as usize
            ))?;
            function.resident_blocks = blocks as u64 * u64::from(self.processors);
            for (field, attribute) in [
                (&mut function.registers, sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS),
                (&mut function.spilled_bytes, sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
            ] {
                call!(cuFuncGetAttribute((&raw mut *field).cast(), attribute, function.handle))?;
            }
            Ok(function)
        }
    }

    /// How long the last kernel took, once it has ended.
    pub(crate) fn kernel_time(&self) -> Result<Option<Duration>, Error> {
        let mut milliseconds = 0.0;
        // SAFETY: the stream and the events are never destroyed.
        unsafe {
            match sys::cuStreamQuery(self.kernels) {
                CUresult::CUDA_ERROR_NOT_READY => return Ok(None),
                result => check("the kernel", result)?,
            }
            call!(cuEventElapsedTime(&mut milliseconds, self.events[0], self.events[1]))?;
        }
        Ok(Some(Duration::from_secs_f32(milliseconds.max(0.0) / 1000.0)))
    }
}

fn find_device() -> Result<(sys::CUdevice, String, u32), Error> {
    let (mut device, mut name) = (0, [0_u8; 256]);
    // SAFETY: loading the library runs only its own initialisers, and the pointers are to locals that are large enough.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Error::NoDriver);
        }
        call!(cuInit(0))
            .and_then(|()| call!(cuDeviceGet(&mut device, 0)))
            .map_err(|error| Error::NoGpu(error.to_string()))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let capability = 10 * attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    if capability < LEAST_CAPABILITY {
        return Err(Error::NoGpu(format!(
            "the {name} is sm_{capability}, and it takes sm_{LEAST_CAPABILITY} (Ampere) or later"
        )));
    }
    Ok((device, name, capability))
}

fn attribute(device: sys::CUdevice, which: Attribute) -> Result<u32, Error> {
    let mut value = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value as u32)
}

/// Memory on the card.
pub(crate) struct Allocation {
    driver: &'static Driver,
    raw: u64,
    pub bytes: u64,
}

impl Allocation {
    /// It starts a page.
    pub fn address(&self) -> u64 {
        self.raw.next_multiple_of(PAGE)
    }

    fn part(&self, offset: u64, bytes: usize) -> Result<u64, Error> {
        assert!(offset + bytes as u64 <= self.bytes, "a copy runs past its allocation");
        self.driver.enter().map(|()| self.address() + offset)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let (to, stream) = (self.part(offset, bytes.len())?, self.driver.copies);
        // SAFETY: both ranges are whole, and the copy has ended when this returns.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream))
                .and(call!(cuStreamSynchronize(stream)))
        }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let (from, stream) = (self.part(offset, bytes.len())?, self.driver.copies);
        // SAFETY: as in `write`.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream))
                .and(call!(cuStreamSynchronize(stream)))
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: nothing else has the address. A failure means that the driver is gone, and the memory with it.
        _ = self.driver.enter().map(|()| unsafe { sys::cuMemFree_v2(self.raw) });
    }
}

/// A loaded kernel.
pub(crate) struct Function {
    driver: &'static Driver,
    module: sys::CUmodule,
    handle: sys::CUfunction,
    threads: u32,
    shared_bytes: u32,
    /// How many blocks the card runs at once.
    pub resident_blocks: u64,
    /// What each thread has.
    pub registers: u32,
    pub spilled_bytes: u32,
}

// SAFETY: as for `Driver`.
unsafe impl Send for Function {}
// SAFETY: as for `Driver`.
unsafe impl Sync for Function {}

impl Function {
    /// Starts it; [`Driver::kernel_time`] tells when it has ended.
    pub fn launch(
        &self,
        [x, y, z]: [u32; 3],
        control: &Allocation,
        inputs: &[u8; wavetank_ptx::abi::input::MOST_BYTES],
    ) -> Result<(), Error> {
        let (Driver { kernels, events, .. }, control) = (self.driver, control.address());
        let mut parameters = [(&raw const control).cast_mut().cast::<c_void>(), inputs.as_ptr().cast_mut().cast()];
        self.driver.enter()?;
        // SAFETY: the driver copies the parameters, which are at least as large as the kernel declares. The kernel
        // reaches only the card's memory and the mailbox.
        unsafe {
            call!(cuEventRecord(events[0], *kernels))?;
            call!(cuLaunchKernel(
                self.handle,
                x,
                y,
                z,
                self.threads,
                1,
                1,
                self.shared_bytes,
                *kernels,
                parameters.as_mut_ptr(),
                null_mut()
            ))?;
            call!(cuEventRecord(events[1], *kernels))
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: no launch of it is running, and nothing else has the handle.
        _ = self.driver.enter().map(|()| unsafe { sys::cuModuleUnload(self.module) });
    }
}
