//! Hooks for the functions that take a descriptor or an address.
//!
//! The driver's descriptors are real memory files, told apart by inode, so `dup`, `fcntl` and `close` need no hook.

use crate::link::{failure, loaded_driver};
use core::ffi::{c_int, c_long, c_ulong, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

const SYS_MMAP: c_long = 9;
const SYS_MUNMAP: c_long = 11;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// The start of x86-64's `struct stat`.
#[repr(C)]
pub struct Stat {
    file_system: u64,
    inode: u64,
    links: u64,
    mode: u32,
    owner: [u32; 3],
    device: u64,
    size: i64,
}

/// The start of `struct statx`.
#[repr(C)]
pub struct Statx {
    before_mode: [u32; 7],
    mode: u16,
    before_device: [u16; 49],
    major_and_minor: [u32; 2],
}

const CHARACTER_DEVICE_FOR_ALL: u16 = 0o020_666;

pub trait FileStatus {
    /// Makes a file look like a character device that anyone can use.
    fn describe_device(&mut self, device: u64);
}

impl FileStatus for Stat {
    fn describe_device(&mut self, device: u64) {
        (self.mode, self.device, self.size) = (CHARACTER_DEVICE_FOR_ALL.into(), device, 0);
    }
}

impl FileStatus for Statx {
    fn describe_device(&mut self, device: u64) {
        (self.mode, self.major_and_minor) = (CHARACTER_DEVICE_FOR_ALL, [device as u32 >> 8, device as u32 & 0xff]);
    }
}

macro_rules! fstat_hooks {
    ($result:ident: $($name:ident($($argument:ident: $type:ty),+);)+) => {$(
        #[cfg_attr(standalone, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type),+) -> c_int {
            // SAFETY: this is the function's signature in libc, and a call that succeeds has filled the result.
            unsafe {
                let status = real!($name: unsafe extern "C" fn($($type),+) -> c_int)($($argument),+);
                if let (0, Some(driver)) = (status, loaded_driver()) {
                    match (driver.device_of)((*$result).file_system, (*$result).inode) {
                        0 => {}
                        device => (*$result).describe_device(device),
                    }
                }
                status
            }
        }
    )+};
}

fstat_hooks! { result:
    fstat(fd: c_int, result: *mut Stat);
    fstat64(fd: c_int, result: *mut Stat);
    __fxstat(version: c_int, fd: c_int, result: *mut Stat);
    __fxstat64(version: c_int, fd: c_int, result: *mut Stat);
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller keeps `ioctl`'s contract, which is the driver's too.
    unsafe {
        match loaded_driver().map_or(-1, |driver| (driver.ioctl)(fd, request, argument)) {
            -1 => real!(ioctl: unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int)(fd, request, argument),
            0 => 0,
            errno => failure(errno),
        }
    }
}

/// An allocator may map memory before any initialiser has run, when looking a symbol up could call it again.
/// Until this is set, the hooks make the system call themselves.
static MAPPING_FUNCTIONS_FOUND: AtomicBool = AtomicBool::new(false);

pub fn find_mapping_functions() {
    real_mmap();
    real_munmap();
    MAPPING_FUNCTIONS_FOUND.store(true, Ordering::Release);
}

fn real_mmap() -> unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize {
    // SAFETY: this is its signature in libc.
    unsafe { real!(mmap: unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize) }
}

fn real_munmap() -> unsafe extern "C" fn(usize, usize) -> c_int {
    // SAFETY: this is its signature in libc.
    unsafe { real!(munmap: unsafe extern "C" fn(usize, usize) -> c_int) }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn mmap(at: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: i64) -> usize {
    // SAFETY: the caller keeps `mmap`'s contract, which is the driver's too.
    unsafe {
        let driver = loaded_driver().filter(|_| fd >= 0);
        if let Some(address @ 1..) = driver.map(|driver| (driver.map)(at, length, flags, fd, offset)) {
            return address;
        }
        if MAPPING_FUNCTIONS_FOUND.load(Ordering::Acquire) {
            real_mmap()(at, length, access, flags, fd, offset)
        } else {
            syscall(SYS_MMAP, at, length, access as c_long, flags as c_long, fd as c_long, offset) as usize
        }
    }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn mmap64(at: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: i64) -> usize {
    // SAFETY: the two have one contract.
    unsafe { mmap(at, length, access, flags, fd, offset) }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn munmap(at: usize, length: usize) -> c_int {
    if loaded_driver().is_some_and(|driver| (driver.unmapping)(at, length)) {
        return 0;
    }
    // SAFETY: the caller keeps `munmap`'s contract.
    unsafe {
        if MAPPING_FUNCTIONS_FOUND.load(Ordering::Acquire) {
            real_munmap()(at, length)
        } else {
            syscall(SYS_MUNMAP, at, length) as c_int
        }
    }
}
