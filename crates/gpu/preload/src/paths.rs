//! Hooks for the functions that take a path.

use crate::descriptors::{FileStatus, Stat, Statx, describe_descriptor};
use crate::link::{errno, failure, load_driver, session};
use crate::place::{AT_FDCWD, MEMORY_FILE, Path, Text, at, bytes_of, file_system_of, outside_name};
use core::ffi::{c_char, c_int, c_uint, c_void};

pub type Pointer = *mut c_void;

const F_GETFD: c_int = 1;
const O_CLOEXEC: c_int = 0o2_000_000;

unsafe extern "C" {
    fn close(fd: c_int) -> c_int;
    fn dup3(fd: c_int, over: c_int, flags: c_int) -> c_int;
    fn fclose(stream: Pointer) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn fileno(stream: Pointer) -> c_int;
}

/// Defines hooks. Each passes its arguments on to the real function by way of `$through(extra..., folder, path, call)`.
/// A variadic function's last argument is declared as a fixed one, which Linux's calling conventions allow.
macro_rules! hooks {
    ($through:ident $extra:tt, $folder:ident, $path:ident: $($name:ident $arguments:tt -> $result:ty;)+) => {
        $(hooks!(@one $through $extra $folder $path $name $arguments $result);)+
    };
    (@one $through:ident($($extra:ident)?) $folder:ident $path:ident $name:ident($($argument:ident: $type:ty),+) $result:ty) => {
        #[cfg_attr(standalone, unsafe(no_mangle))]
        pub unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            // SAFETY: this is the function's signature in libc, and the caller keeps its contract.
            unsafe {
                let real = real!($name: unsafe extern "C" fn($($type),+) -> $result);
                $through($($extra,)? $folder, $path, |$path| real($($argument),+))
            }
        }
    };
}

hooks! { redirected(), AT_FDCWD, path:
    access(path: Path, mode: c_int) -> c_int;
    chdir(path: Path) -> c_int;
    eaccess(path: Path, mode: c_int) -> c_int;
    euidaccess(path: Path, mode: c_int) -> c_int;
    getxattr(path: Path, name: Path, value: Pointer, size: usize) -> isize;
    lgetxattr(path: Path, name: Path, value: Pointer, size: usize) -> isize;
    listxattr(path: Path, list: Pointer, size: usize) -> isize;
    llistxattr(path: Path, list: Pointer, size: usize) -> isize;
    opendir(path: Path) -> Pointer;
}

hooks! { followed(target), AT_FDCWD, path:
    readlink(path: Path, target: Pointer, size: usize) -> isize;
    __readlink_chk(path: Path, target: Pointer, size: usize, room: usize) -> isize;
}

hooks! { redirected(), folder, path:
    faccessat(folder: c_int, path: Path, mode: c_int, flags: c_int) -> c_int;
}

hooks! { followed(target), folder, path:
    readlinkat(folder: c_int, path: Path, target: Pointer, size: usize) -> isize;
    __readlinkat_chk(folder: c_int, path: Path, target: Pointer, size: usize, room: usize) -> isize;
}

hooks! { streamed(), AT_FDCWD, path:
    fopen(path: Path, mode: Path) -> Pointer;
    fopen64(path: Path, mode: Path) -> Pointer;
    freopen(path: Path, mode: Path, stream: Pointer) -> Pointer;
    freopen64(path: Path, mode: Path, stream: Pointer) -> Pointer;
}

hooks! { opened(flags), AT_FDCWD, path:
    open(path: Path, flags: c_int, mode: c_uint) -> c_int;
    open64(path: Path, flags: c_int, mode: c_uint) -> c_int;
    __open_2(path: Path, flags: c_int) -> c_int;
    __open64_2(path: Path, flags: c_int) -> c_int;
}

hooks! { opened(flags), folder, path:
    openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
    openat64(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int;
    __openat_2(folder: c_int, path: Path, flags: c_int) -> c_int;
    __openat64_2(folder: c_int, path: Path, flags: c_int) -> c_int;
}

// Programs built with glibc before 2.33 call the forms that take a version.
hooks! { examined(result), AT_FDCWD, path:
    stat(path: Path, result: *mut Stat) -> c_int;
    stat64(path: Path, result: *mut Stat) -> c_int;
    lstat(path: Path, result: *mut Stat) -> c_int;
    lstat64(path: Path, result: *mut Stat) -> c_int;
    __xstat(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __xstat64(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __lxstat(version: c_int, path: Path, result: *mut Stat) -> c_int;
    __lxstat64(version: c_int, path: Path, result: *mut Stat) -> c_int;
}

hooks! { examined(result), folder, path:
    fstatat(folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    fstatat64(folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    __fxstatat(version: c_int, folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    __fxstatat64(version: c_int, folder: c_int, path: Path, result: *mut Stat, flags: c_int) -> c_int;
    statx(folder: c_int, path: Path, flags: c_int, mask: c_uint, result: *mut Statx) -> c_int;
}

hooks! { mounted(), AT_FDCWD, path:
    statfs(path: Path, result: Pointer) -> c_int;
    statfs64(path: Path, result: Pointer) -> c_int;
    statvfs(path: Path, result: Pointer) -> c_int;
    statvfs64(path: Path, result: Pointer) -> c_int;
}

hooks! { resolved(), AT_FDCWD, path:
    realpath(path: Path, result: *mut c_char) -> *mut c_char;
    __realpath_chk(path: Path, result: *mut c_char, room: usize) -> *mut c_char;
    canonicalize_file_name(path: Path) -> *mut c_char;
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn getcwd(buffer: *mut c_char, size: usize) -> *mut c_char {
    // SAFETY: this is its signature in libc, and a result that isn't null is a writable C string.
    unsafe { hide_tree(real!(getcwd: unsafe extern "C" fn(*mut c_char, usize) -> *mut c_char)(buffer, size)) }
}

// libudev refuses a device whose folder isn't in sysfs.
macro_rules! file_system_hooks {
    ($($name:ident => $by_path:ident,)+) => {$(
        #[cfg_attr(standalone, unsafe(no_mangle))]
        unsafe extern "C" fn $name(fd: c_int, result: Pointer) -> c_int {
            let path = if fd < 0 { None } else { Text::of_descriptor(fd) };
            // SAFETY: these are their signatures in libc, and both fill the same structure.
            unsafe {
                match path.and_then(|path| file_system_of(outside_name(path.bytes())?)) {
                    Some(top) => $by_path(top.as_ptr(), result),
                    None => real!($name: unsafe extern "C" fn(c_int, Pointer) -> c_int)(fd, result),
                }
            }
        }
    )+};
}

file_system_hooks! {
    fstatfs => statfs,
    fstatfs64 => statfs64,
}

// In each of the functions below, `path` is the hook's own.

unsafe fn redirected<T>(folder: c_int, path: Path, call: impl FnOnce(Path) -> T) -> T {
    // SAFETY: see above.
    unsafe { at(folder, path, |place| call(place.path)) }
}

/// A descriptor's link in `/proc` names what its file stands in for. `amd-smi` finds a GPU's processes by that.
pub unsafe fn followed(target: Pointer, folder: c_int, path: Path, call: impl FnOnce(Path) -> isize) -> isize {
    // SAFETY: see above. The call gives the length of what it has written to `target`.
    let text = match unsafe { redirected(folder, path, call) } {
        // SAFETY: as just said.
        length @ 1.. => unsafe { core::slice::from_raw_parts_mut(target.cast::<u8>(), length as usize) },
        failed => return failed,
    };
    let memory_file = text.strip_prefix(MEMORY_FILE).and_then(|rest| rest.strip_suffix(b" (deleted)"));
    let (folder, kept): (&[u8], _) = match (memory_file, outside_name(text)) {
        (Some(name @ b"kfd"), _) => (b"/dev/", MEMORY_FILE.len()..MEMORY_FILE.len() + name.len()),
        (Some(name), _) if name.starts_with(b"renderD") => {
            (b"/dev/dri/", MEMORY_FILE.len()..MEMORY_FILE.len() + name.len())
        }
        (_, Some(name)) => (b"", text.len() - name.len()..text.len()),
        _ => return text.len() as isize,
    };
    text.copy_within(kept.clone(), folder.len());
    text[..folder.len()].copy_from_slice(folder);
    (folder.len() + kept.len()) as isize
}

/// This is what loads the driver. Gives a descriptor, or -1 with `errno` set.
fn open_device(device: u64, flags: c_int) -> c_int {
    match (load_driver(session().expect("a device is a session's")).open)(device, flags) {
        fd @ 0.. => fd,
        negated => failure(-negated),
    }
}

pub unsafe fn opened(flags: c_int, folder: c_int, path: Path, call: impl FnOnce(Path) -> c_int) -> c_int {
    // SAFETY: see above.
    unsafe {
        at(folder, path, |place| place.device.map_or_else(|| call(place.path), |device| open_device(device, flags)))
    }
}

/// The tree has a plain file for each device. A stream opens that, and the device then takes its place.
unsafe fn streamed(folder: c_int, path: Path, call: impl FnOnce(Path) -> Pointer) -> Pointer {
    // SAFETY: see above. A result that isn't null is an open stream.
    unsafe {
        let (stream, device) = at(folder, path, |place| (call(place.path), place.device));
        let Some(device) = device.filter(|_| !stream.is_null()) else { return stream };
        let (fd, opened) = (fileno(stream), open_device(device, O_CLOEXEC));
        let is_replaced = opened >= 0 && dup3(opened, fd, if fcntl(fd, F_GETFD) == 0 { 0 } else { O_CLOEXEC }) >= 0;
        let cause = errno();
        close(opened);
        if !is_replaced {
            fclose(stream);
        }
        failure(cause);
        if is_replaced { stream } else { core::ptr::null_mut() }
    }
}

/// The tree has plain files in place of device nodes, which only root can make. An empty path names the descriptor.
pub unsafe fn examined(
    result: *mut impl FileStatus,
    folder: c_int,
    path: Path,
    call: impl FnOnce(Path) -> c_int,
) -> c_int {
    // SAFETY: see above. A call that succeeds has filled `result`.
    unsafe {
        match at(folder, path, |place| (call(place.path), place.device)) {
            (0, Some(device)) => (*result).describe_device(device),
            (status, _) if bytes_of(path).is_empty() => return describe_descriptor(status, result),
            (status, _) => return status,
        }
        0
    }
}

/// A file in the tree lies in the file system that it stands in for.
unsafe fn mounted(folder: c_int, path: Path, call: impl Fn(Path) -> c_int) -> c_int {
    // SAFETY: see above.
    match unsafe { at(folder, path, |place| (call(place.path), place.file_system)) } {
        (0, Some(top)) => call(top.as_ptr()),
        (status, _) => status,
    }
}

unsafe fn resolved(folder: c_int, path: Path, call: impl FnOnce(Path) -> *mut c_char) -> *mut c_char {
    // SAFETY: see above. A result that isn't null is a writable C string.
    unsafe { hide_tree(redirected(folder, path, call)) }
}

/// Takes the session's folder off the front of a path.
unsafe fn hide_tree(path: *mut c_char) -> *mut c_char {
    // SAFETY: the caller gives null or a writable C string, which only gets shorter.
    unsafe {
        let whole = bytes_of(path).len();
        if let Some(kept) = outside_name(bytes_of(path)).map(<[u8]>::len) {
            core::ptr::copy(path.add(whole - kept), path, kept + 1);
        }
    }
    path
}
