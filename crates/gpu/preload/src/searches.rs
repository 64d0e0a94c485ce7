//! Hooks for the functions that read folders through the C library's insides, where no other hook is.

use crate::descriptors::{FileStatus, Stat};
use crate::link::{errno, failure};
use crate::listings::{Entry, closedir, readdir};
use crate::paths::{Pointer, lstat, openat, opendir, stat};
use crate::place::{AT_FDCWD, Path, at, bytes_of, is_near_drivers, outside_name};
use crate::thread_local::ThreadLocal;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

type Filter = Option<unsafe extern "C" fn(*const Entry) -> c_int>;
type Found = *mut *mut *mut Entry;
type Visit = unsafe extern "C" fn(Path, *mut Stat, c_int, *mut [c_int; 2]) -> c_int;

unsafe extern "C" {
    fn close(fd: c_int) -> c_int;
    fn fdopendir(fd: c_int) -> Pointer;
    fn free(block: Pointer);
    fn qsort(items: Pointer, count: usize, size: usize, compare: Pointer);
    fn realloc(block: Pointer, size: usize) -> Pointer;
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn scandirat(folder: c_int, path: Path, found: Found, filter: Filter, compare: Pointer) -> c_int {
    const DIRECTORY_CLOSED_ON_EXEC: c_int = 0o2_200_000;
    // SAFETY: this is its signature in libc, and the caller keeps its contract.
    unsafe {
        if !is_near_drivers(bytes_of(path)) {
            let real = real!(scandirat: unsafe extern "C" fn(c_int, Path, Found, Filter, Pointer) -> c_int);
            return real(folder, path, found, filter, compare);
        }
        let fd @ 0.. = openat(folder, path, DIRECTORY_CLOSED_ON_EXEC, 0) else { return -1 };
        let listing = fdopendir(fd);
        let count = if listing.is_null() { None } else { collect(listing, found, filter) };
        let cause = errno();
        _ = if listing.is_null() { close(fd) } else { closedir(listing) };
        if let (Some(count @ 1..), false) = (count, compare.is_null()) {
            qsort((*found).cast(), count, size_of::<Pointer>(), compare);
        }
        count.map_or_else(|| failure(cause), |count| count as c_int)
    }
}

/// Copies the entries that pass a filter to the heap, and counts them. `None` if that is full.
unsafe fn collect(listing: Pointer, found: Found, filter: Filter) -> Option<usize> {
    let (mut all, mut count) = (null_mut::<*mut Entry>(), 0);
    // SAFETY: each block is as large as what is put there, and an entry knows its own size.
    unsafe {
        while let Some(entry) = Some(readdir(listing)).filter(|it| !it.is_null()) {
            if filter.is_some_and(|filter| filter(entry) == 0) {
                continue;
            }
            let size = usize::from((*entry).size);
            let (copy, grown) = (realloc(null_mut(), size), realloc(all.cast(), (count + 1) * size_of::<Pointer>()));
            if !grown.is_null() {
                all = grown.cast();
            }
            if copy.is_null() || grown.is_null() {
                (0..count).map(|index| all.add(index).read().cast()).chain([copy, all.cast()]).for_each(|it| free(it));
                return None;
            }
            core::ptr::copy_nonoverlapping(entry.cast::<u8>(), copy.cast(), size);
            all.add(count).write(copy.cast());
            count += 1;
        }
        found.write(all);
    }
    Some(count)
}

/// The end of `glob_t`, with which a caller has folders read its own way.
#[repr(C)]
struct Glob {
    results: [usize; 3],
    flags: c_int,
    functions: [*const c_void; 5],
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn glob(pattern: Path, flags: c_int, on_error: Pointer, found: *mut Glob) -> c_int {
    const GLOB_ALTDIRFUNC: c_int = 1 << 9;
    // SAFETY: this is its signature in libc, and the functions are those that `glob_t` asks for, in order.
    unsafe {
        let real = real!(glob: unsafe extern "C" fn(Path, c_int, Pointer, *mut Glob) -> c_int);
        if flags & GLOB_ALTDIRFUNC != 0 || found.is_null() || !is_near_drivers(bytes_of(pattern)) {
            return real(pattern, flags, on_error, found);
        }
        (*found).functions = [closedir as _, readdir as _, opendir as _, lstat as _, stat as _];
        let status = real(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
        (*found).flags &= !GLOB_ALTDIRFUNC;
        status
    }
}

/// The program's function, while it walks the tree.
static VISIT: ThreadLocal = ThreadLocal::new();

/// Shows the program a file of the tree as what it stands in for. `ftw` has no `place`, which is then junk.
unsafe extern "C" fn visit_outside<const HAS_PLACE: bool>(
    path: Path,
    status: *mut Stat,
    kind: c_int,
    place: *mut [c_int; 2],
) -> c_int {
    // SAFETY: these are the C library's arguments for such a function, and `walk` has stored the program's.
    unsafe {
        let whole = bytes_of(path);
        let hidden = outside_name(whole).map_or(0, |kept| whole.len() - kept.len());
        if let Some(device) = at(AT_FDCWD, path.add(hidden), |it| it.device) {
            (*status).describe_device(device);
        }
        let mut moved = if HAS_PLACE { [(*place)[0] - hidden as c_int, (*place)[1]] } else { [0; 2] };
        core::mem::transmute::<Pointer, Visit>(VISIT.get())(path.add(hidden), status, kind, &mut moved)
    }
}

unsafe fn walk(path: Path, visit: Visit, ours: Visit, call: impl FnOnce(Path, Visit) -> c_int) -> c_int {
    let inside_or_not = |place: crate::place::Place| {
        if place.file_system.is_none() {
            return call(place.path, visit);
        }
        // The program's function may start another walk.
        let outer = VISIT.get();
        VISIT.set(visit as Pointer);
        let status = call(place.path, ours);
        VISIT.set(outer);
        status
    };
    // SAFETY: `path` is the hook's own.
    unsafe { at(AT_FDCWD, path, inside_or_not) }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn nftw(path: Path, visit: Visit, descriptors: c_int, flags: c_int) -> c_int {
    // SAFETY: this is its signature in libc, and the caller keeps its contract.
    unsafe {
        let real = real!(nftw: unsafe extern "C" fn(Path, Visit, c_int, c_int) -> c_int);
        walk(path, visit, visit_outside::<true>, |path, visit| real(path, visit, descriptors, flags))
    }
}

#[cfg_attr(standalone, unsafe(no_mangle))]
unsafe extern "C" fn ftw(path: Path, visit: Visit, descriptors: c_int) -> c_int {
    // SAFETY: as above. Its function ignores a fourth argument.
    unsafe {
        let real = real!(ftw: unsafe extern "C" fn(Path, Visit, c_int) -> c_int);
        walk(path, visit, visit_outside::<false>, |path, visit| real(path, visit, descriptors))
    }
}

/// Defines functions that the C library has under further names.
macro_rules! aliases {
    ($($name:ident($($argument:ident: $type:ty),+) => $call:expr;)+) => {$(
        #[cfg_attr(standalone, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type),+) -> c_int {
            // SAFETY: the two have one contract.
            unsafe { $call }
        }
    )+};
}

aliases! {
    scandir(path: Path, found: Found, filter: Filter, order: Pointer) => scandirat(AT_FDCWD, path, found, filter, order);
    scandir64(path: Path, found: Found, filter: Filter, order: Pointer) => scandir(path, found, filter, order);
    scandirat64(at: c_int, path: Path, found: Found, filter: Filter, order: Pointer) => scandirat(at, path, found, filter, order);
    glob64(pattern: Path, flags: c_int, on_error: Pointer, found: *mut Glob) => glob(pattern, flags, on_error, found);
    nftw64(path: Path, visit: Visit, descriptors: c_int, flags: c_int) => nftw(path, visit, descriptors, flags);
    ftw64(path: Path, visit: Visit, descriptors: c_int) => ftw(path, visit, descriptors);
}
