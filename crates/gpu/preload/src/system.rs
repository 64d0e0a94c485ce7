//! `syscall`, by which a program can go around the other hooks. Allocators use it for just that reason, so nothing here
//! looks a function up, and `munmap`, whose hook allocates, is left alone.

use crate::descriptors::{Stat, Statx, answer_ioctl, describe_descriptor, map_buffer};
use crate::link::failure;
use crate::paths::{examined, followed, opened};
use crate::place::{AT_FDCWD, Path, at};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};

type Arguments = [usize; 6];
type Syscall = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

pub const SYS_MMAP: usize = 9;
pub const SYS_MUNMAP: usize = 11;

/// The next library's function, which may be a hook too. It is null until this library has been initialised.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());

pub fn find_next() {
    NEXT.store(hidden!(syscall in "libc.so"), Ordering::Relaxed);
}

/// Gives the kernel's result, in which an error is a negated `errno`.
///
/// # Safety
/// The arguments keep the call's contract.
#[cfg(target_arch = "x86_64")]
pub unsafe fn call(number: usize, [a, b, c, d, e, f]: Arguments) -> isize {
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        core::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

/// `run` refuses other hosts.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn call(_: usize, _: Arguments) -> isize {
    const ENOSYS: isize = 38;
    -ENOSYS
}

/// The C library's `syscall`.
///
/// # Safety
/// As for [`call`].
pub unsafe fn unhooked(number: usize, arguments: Arguments) -> isize {
    let (next, [a, b, c, d, e, f]) = (NEXT.load(Ordering::Relaxed), arguments);
    // SAFETY: the caller's promise, and this is the function's signature as far as registers and the stack go.
    unsafe {
        if !next.is_null() {
            return core::mem::transmute::<*mut c_void, Syscall>(next)(number, a, b, c, d, e, f);
        }
        match call(number, arguments) {
            error @ -4095..0 => failure(-error as c_int) as isize,
            result => result,
        }
    }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn syscall(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: each call has the arguments that Linux gives it on x86-64, and its caller keeps its contract.
    unsafe {
        let plain = || unhooked(number, arguments);
        let with = |index: usize, path: Path| {
            let mut arguments = arguments;
            arguments[index] = path as usize;
            unhooked(number, arguments)
        };
        let (first, second) = (|path| with(0, path) as c_int, |path| with(1, path) as c_int);
        let (fd, path) = (a as c_int, b as Path);
        match number {
            // open; openat
            2 => opened(b as c_int, AT_FDCWD, a as Path, first) as isize,
            257 => opened(c as c_int, fd, path, second) as isize,
            // stat and lstat; newfstatat; statx; fstat
            4 | 6 => examined(b as *mut Stat, AT_FDCWD, a as Path, first) as isize,
            262 => examined(c as *mut Stat, fd, path, second) as isize,
            332 => examined(e as *mut Statx, fd, path, second) as isize,
            5 => describe_descriptor(plain() as c_int, b as *mut Stat) as isize,
            // readlink; readlinkat
            89 => followed(b as _, AT_FDCWD, a as Path, |path| with(0, path)),
            267 => followed(c as _, fd, path, |path| with(1, path)),
            // access and chdir; faccessat and faccessat2
            21 | 80 => at(AT_FDCWD, a as Path, |place| with(0, place.path)),
            269 | 439 => at(fd, path, |place| with(1, place.path)),
            // ioctl
            16 => answer_ioctl(fd, b as _, c as _).map_or_else(plain, |result| result as isize),
            SYS_MMAP => {
                map_buffer(a, b, d as c_int, e as c_int, f as i64).map_or_else(plain, |address| address as isize)
            }
            _ => plain(),
        }
    }
}
