//! Hooks for the functions that take a path. Those of the amdgpu driver lead into the session's folder.

use crate::descriptors::{FileStatus, Stat, Statx};
use crate::link::{errno, failure, load_driver, session};
use crate::{DRM_MAJOR, KFD_DEVICE, ROOT_FOLDER, device_number};
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};

pub const PATH_MAX: usize = 4096;

type Path = *const c_char;
type Pointer = *mut c_void;

const F_GETFD: c_int = 1;
const O_CLOEXEC: c_int = 0o2_000_000;

unsafe extern "C" {
    fn close(fd: c_int) -> c_int;
    fn dup3(fd: c_int, over: c_int, flags: c_int) -> c_int;
    fn fclose(stream: Pointer) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn fileno(stream: Pointer) -> c_int;
    fn snprintf(buffer: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
}

/// Each is a whole file or folder, unless it ends in a colon. `0a3d` is [`crate::PCI_DOMAIN`].
const DRIVER_PATHS: [&[u8]; 11] = [
    b"/dev/kfd",
    b"/dev/dri",
    b"/proc/modules",
    b"/sys/bus/pci/devices/0a3d:",
    b"/sys/class/drm",
    b"/sys/class/kfd",
    b"/sys/class/pci_bus/0a3d:",
    b"/sys/dev/char/226:",
    b"/sys/devices/pci0a3d:",
    b"/sys/devices/virtual/kfd",
    b"/sys/module/amdgpu",
];

/// Writes the parts and a zero byte; `None` if they don't fit.
pub fn join(buffer: &mut [u8], parts: &[&[u8]]) -> Option<Path> {
    let mut free = buffer.iter_mut();
    for byte in parts.iter().copied().flatten().chain(&[0]) {
        *free.next()? = *byte;
    }
    Some(buffer.as_ptr().cast())
}

/// The session and the path's bytes, if the path is one of the driver's.
///
/// # Safety
/// `path` is null or a C string that outlives the result.
unsafe fn driver_path<'a>(path: Path) -> Option<(&'static CStr, &'a [u8])> {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path.as_ref().filter(|first| **first == b'/' as c_char).and(Some(path))?) };
    let path = path.to_bytes();
    let inside = |top: &&[u8]| {
        path.strip_prefix(*top).is_some_and(|rest| top.ends_with(b":") || matches!(rest.first(), None | Some(b'/')))
    };
    if DRIVER_PATHS.iter().any(inside) { Some((session()?, path)) } else { None }
}

/// The number of the device that a path names.
fn device_at(path: &[u8]) -> Option<u64> {
    if path == b"/dev/kfd" {
        return Some(KFD_DEVICE);
    }
    let minor = path.strip_prefix(b"/dev/dri/renderD").or(path.strip_prefix(b"/dev/dri/card"))?;
    Some(device_number(DRM_MAJOR, core::str::from_utf8(minor).ok()?.parse::<u8>().ok()?.into()))
}

/// Calls `call` with the path to use instead of `path`.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirected<T>(path: Path, call: impl FnOnce(Path) -> T) -> T {
    // Apart, so that other paths don't take its stack space.
    #[inline(never)]
    fn inside<T>(session: &CStr, path: &[u8], call: impl FnOnce(Path) -> T) -> T {
        let mut buffer = [0; PATH_MAX];
        // An empty path is not found, which is true of any path that is too long.
        call(join(&mut buffer, &[session.to_bytes(), b"/", ROOT_FOLDER.as_bytes(), path]).unwrap_or(c"".as_ptr()))
    }
    // SAFETY: the caller's promise.
    match unsafe { driver_path(path) } {
        Some((session, path)) => inside(session, path, call),
        None => call(path),
    }
}

/// Defines hooks. Each passes its arguments on to the real function by way of `$through(extra..., path, call)`.
/// A variadic function's last argument is declared as a fixed one, which Linux's calling conventions allow.
macro_rules! hooks {
    ($through:ident $extra:tt, $path:ident: $($name:ident $arguments:tt -> $result:ty;)+) => {
        $(hooks!(@one $through $extra $path $name $arguments $result);)+
    };
    (@one $through:ident($($extra:ident)?) $path:ident $name:ident($($argument:ident: $type:ty),+) $result:ty) => {
        #[cfg_attr(standalone, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            // SAFETY: this is the function's signature in libc, and the caller keeps its contract.
            unsafe {
                let real = real!($name: unsafe extern "C" fn($($type),+) -> $result);
                $through($($extra,)? $path, |$path| real($($argument),+))
            }
        }
    };
}

hooks! { redirected(), path:
    access(path: Path, mode: c_int) -> c_int;
    eaccess(path: Path, mode: c_int) -> c_int;
    euidaccess(path: Path, mode: c_int) -> c_int;
    faccessat(folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int;
    getxattr(path: Path, name: Path, value: Pointer, size: usize) -> isize;
    lgetxattr(path: Path, name: Path, value: Pointer, size: usize) -> isize;
    listxattr(path: Path, list: Pointer, size: usize) -> isize;
    llistxattr(path: Path, list: Pointer, size: usize) -> isize;
    opendir(path: Path) -> Pointer;
    readlink(path: Path, target: Pointer, size: usize) -> isize;
    __readlink_chk(path: Path, target: Pointer, size: usize, room: usize) -> isize;
    readlinkat(folder: c_int, path: Path, target: Pointer, size: usize) -> isize;
    scandir(path: Path, names: Pointer, filter: Pointer, compare: Pointer) -> c_int;
    scandir64(path: Path, names: Pointer, filter: Pointer, compare: Pointer) -> c_int;
}

hooks! { streamed(), path:
    fopen(path: Path, mode: Path) -> Pointer;
    fopen64(path: Path, mode: Path) -> Pointer;
    freopen(path: Path, mode: Path, stream: Pointer) -> Pointer;
    freopen64(path: Path, mode: Path, stream: Pointer) -> Pointer;
}

hooks! { opened(flags), path:
    open(path: Path, flags: c_int, mode: c_uint) -> c_int;
    open64(path: Path, flags: c_int, mode: c_uint) -> c_int;
    __open_2(path: Path, flags: c_int) -> c_int;
    __open64_2(path: Path, flags: c_int) -> c_int;
    openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
    openat64(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
    __openat_2(folder: c_int, path: Path, flags: c_int) -> c_int;
    __openat64_2(folder: c_int, path: Path, flags: c_int) -> c_int;
}

// Programs built with glibc before 2.33 call the forms that take a version.
hooks! { examined(result), path:
    stat(path: Path, result: *mut Stat) -> c_int;
    stat64(path: Path, result: *mut Stat) -> c_int;
    lstat(path: Path, result: *mut Stat) -> c_int;
    lstat64(path: Path, result: *mut Stat) -> c_int;
    fstatat(folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    fstatat64(folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    __xstat(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __xstat64(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __lxstat(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __lxstat64(version: c_int, path: Path, result: *mut Stat) -> c_int;
}

hooks! { examined(result), path:
    statx(folder: c_int, path: Path, flags: c_int, mask: c_uint, result: *mut Statx) -> c_int;
}

hooks! { resolved(), path:
    realpath(path: Path, result: *mut c_char) -> *mut c_char;
    __realpath_chk(path: Path, result: *mut c_char, room: usize) -> *mut c_char;
    canonicalize_file_name(path: Path) -> *mut c_char;
}

/// Opening a device node is what loads the driver.
unsafe fn opened(flags: c_int, path: Path, call: impl FnOnce(Path) -> c_int) -> c_int {
    // SAFETY: `path` is the hook's own.
    unsafe {
        match driver_path(path).and_then(|(session, path)| Some((session, device_at(path)?))) {
            Some((session, device)) => match (load_driver(session).open)(device, flags) {
                fd @ 0.. => fd,
                negated => failure(-negated),
            },
            None => match redirected(path, call) {
                fd @ 0.. if let Err(errno) = replace_placeholder(path, fd) => {
                    close(fd);
                    failure(errno)
                }
                result => result,
            },
        }
    }
}

unsafe fn streamed(path: Path, call: impl FnOnce(Path) -> Pointer) -> Pointer {
    // SAFETY: `path` is the hook's own, and a result that isn't null is an open stream.
    unsafe {
        let stream = redirected(path, call);
        if !stream.is_null()
            && let Err(errno) = replace_placeholder(path, fileno(stream))
        {
            fclose(stream);
            failure(errno);
            return core::ptr::null_mut();
        }
        stream
    }
}

/// The session's folder has a plain file for each device, which a relative path or a stream can reach. If `path` has
/// just opened one as `fd`, the device itself takes its place.
unsafe fn replace_placeholder(path: Path, fd: c_int) -> Result<(), c_int> {
    #[inline(never)]
    unsafe fn device_behind(session: &CStr, fd: c_int) -> Option<u64> {
        let (mut link, mut target) = ([0; 32], [0u8; PATH_MAX]);
        // SAFETY: each call gets its buffer's size.
        let length = unsafe {
            snprintf(link.as_mut_ptr(), link.len(), c"/proc/self/fd/%d".as_ptr(), fd);
            readlink(link.as_ptr().cast(), target.as_mut_ptr().cast(), target.len())
        };
        let inside = target.get(..length.try_into().ok()?)?.strip_prefix(session.to_bytes())?.strip_prefix(b"/")?;
        device_at(inside.strip_prefix(ROOT_FOLDER.as_bytes())?)
    }
    // SAFETY: `path` is null or a C string, and the descriptors are open.
    unsafe {
        let path = if path.is_null() { &[][..] } else { CStr::from_ptr(path).to_bytes() };
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let may_be_device = name == b"kfd" || name.starts_with(b"renderD") || name.starts_with(b"card");
        let Some(session) = session().filter(|_| may_be_device) else { return Ok(()) };
        let Some(device) = device_behind(session, fd) else { return Ok(()) };
        match (load_driver(session).open)(device, O_CLOEXEC) {
            opened @ 0.. => {
                let is_replaced = dup3(opened, fd, if fcntl(fd, F_GETFD) == 0 { 0 } else { O_CLOEXEC }) >= 0;
                let result = if is_replaced { Ok(()) } else { Err(errno()) };
                close(opened);
                result
            }
            negated => Err(-negated),
        }
    }
}

/// The session's folder has plain files in place of device nodes, which only root can make.
unsafe fn examined(result: *mut impl FileStatus, path: Path, call: impl FnOnce(Path) -> c_int) -> c_int {
    // SAFETY: `path` is the hook's own, and a call that succeeds has filled `result`.
    unsafe {
        let status = redirected(path, call);
        if let (0, Some(device)) = (status, driver_path(path).and_then(|(_, path)| device_at(path))) {
            (*result).describe_device(device);
        }
        status
    }
}

/// A resolved path doesn't show the session's folder.
unsafe fn resolved(path: Path, call: impl FnOnce(Path) -> *mut c_char) -> *mut c_char {
    // SAFETY: `path` is the hook's own. A result that isn't null is a writable C string, and it only gets shorter.
    unsafe {
        let session = driver_path(path).map(|(session, _)| session.to_bytes());
        let result = redirected(path, call);
        if let (Some(session), false) = (session, result.is_null()) {
            let whole = CStr::from_ptr(result).to_bytes_with_nul();
            let (length, prefix) = (whole.len(), session.len() + 1 + ROOT_FOLDER.len());
            if whole.starts_with(session) && prefix < length {
                core::ptr::copy(result.add(prefix), result, length - prefix);
            }
        }
        result
    }
}
