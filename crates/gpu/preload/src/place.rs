//! Where a path leads. Those of the amdgpu driver lead into the session's tree, however they are spelled.

use crate::link::{errno, failure, load_driver, loaded_driver, session};
use crate::system::call as system_call;
use crate::{DRM_MAJOR, KFD_DEVICE, ROOT_FOLDER, device_number};
use core::ffi::{CStr, c_char, c_int};

pub const PATH_MAX: usize = 4096;
pub const AT_FDCWD: c_int = -100;

/// How Linux begins the names of the driver's memory files.
pub const MEMORY_FILE: &[u8] = b"/memfd:wavetank ";

pub type Path = *const c_char;

/// Each is a whole file or folder, unless it ends in a colon. `0a3d` is [`crate::PCI_DOMAIN`].
const DRIVER_PATHS: [&[u8]; 12] = [
    b"/dev/kfd",
    b"/dev/dri",
    b"/proc/modules",
    b"/sys/bus/pci/devices/0a3d:",
    b"/sys/bus/pci/drivers/amdgpu",
    b"/sys/class/drm",
    b"/sys/class/kfd",
    b"/sys/class/pci_bus/0a3d:",
    b"/sys/dev/char/226:",
    b"/sys/devices/pci0a3d:",
    b"/sys/devices/virtual/kfd",
    b"/sys/module/amdgpu",
];

/// How the names of the driver's files that change begin.
const LIVE_NAMES: [&[u8]; 5] = [b"mem_info_", b"gpu_busy", b"gpu_metrics", b"proc", b"vram_"];
/// How some name begins in any path that leads to the driver's files from outside.
const TELLING_NAMES: [&[u8]; 11] =
    [b"kfd", b"dri", b"drm", b"amdgpu", b"modules", b"0a3d:", b"pci0a3d:", b"226:", b"renderD", b"card", b"fdinfo"];

/// A path that is being put together, without allocating.
pub struct Buffer<const BYTES: usize> {
    bytes: [u8; BYTES],
    length: usize,
}

pub type Text = Buffer<PATH_MAX>;
/// Enough for a folder that has the driver's entries, and one name in it.
pub type ShortText = Buffer<320>;

impl<const BYTES: usize> Buffer<BYTES> {
    /// `None` if the parts don't fit.
    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut text = Self { bytes: [0; _], length: 0 };
        parts.iter().try_for_each(|part| text.push(part)).map(|()| text)
    }

    pub fn push(&mut self, part: &[u8]) -> Option<()> {
        let (last, room) = self.bytes.get_mut(self.length..=self.length + part.len())?.split_last_mut()?;
        room.copy_from_slice(part);
        (*last, self.length) = (0, self.length + part.len());
        Some(())
    }

    /// Drops the last name, and the slash before it.
    fn pop(&mut self) {
        self.length = self.bytes().iter().rposition(|&byte| byte == b'/').unwrap_or(0);
        self.bytes[self.length] = 0;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn path(&self) -> Path {
        self.bytes.as_ptr().cast()
    }

    /// Where a link leads, cut short if need be. Like all that finds a place, it leaves `errno` alone.
    fn of_link(link: &ShortText) -> Option<Self> {
        const SYS_READLINK: usize = 89;
        let mut text = Self::of(&[])?;
        // SAFETY: the link is a C string, and the call gets less than the buffer's size.
        let length =
            unsafe { system_call(SYS_READLINK, [link.path() as _, text.bytes.as_mut_ptr() as _, BYTES - 1, 0, 0, 0]) };
        text.length = length.try_into().ok()?;
        Some(text)
    }

    /// The true path of a descriptor's file, or of the working folder.
    pub fn of_descriptor(fd: c_int) -> Option<Self> {
        let mut link =
            ShortText::of(&[if fd == AT_FDCWD { b"/proc/thread-self/cwd" } else { b"/proc/thread-self/fd/" }])?;
        if fd != AT_FDCWD {
            let fd = u32::try_from(fd).ok()?;
            for place in (0..=fd.checked_ilog10().unwrap_or(0)).rev() {
                link.push(&[b'0' + (fd / 10u32.pow(place) % 10) as u8])?;
            }
        }
        Self::of_link(&link)
    }
}

/// The bytes of a C string; none for null.
///
/// # Safety
/// `path` is null or a C string that outlives the result.
pub unsafe fn bytes_of<'a>(path: Path) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

fn has_name(path: &[u8], starts: &[&[u8]]) -> bool {
    names(path).any(|name| starts.iter().any(|start| name.starts_with(start)))
}

pub fn is_drivers(path: &[u8]) -> bool {
    let is_inside = |top: &&[u8]| {
        path.strip_prefix(*top).is_some_and(|rest| top.ends_with(b":") || matches!(rest.first(), None | Some(b'/')))
    };
    DRIVER_PATHS.iter().any(is_inside)
}

/// Whether one of the host's folders has entries of the driver's.
pub fn is_parent(folder: &[u8]) -> bool {
    DRIVER_PATHS.iter().filter_map(|top| top.strip_prefix(folder)?.strip_prefix(b"/")).any(|name| !name.contains(&b'/'))
}

/// The path that the program knows for one in the session's tree.
pub fn outside_name(path: &[u8]) -> Option<&[u8]> {
    let rest = path.strip_prefix(session()?.to_bytes())?.strip_prefix(b"/")?.strip_prefix(ROOT_FOLDER.as_bytes())?;
    rest.starts_with(b"/").then_some(rest)
}

/// The reverse.
pub fn in_tree(path: &[u8]) -> Option<Text> {
    Text::of(&[session()?.to_bytes(), b"/", ROOT_FOLDER.as_bytes(), path])
}

/// Whether a path is worth following. That takes stack space, which a signal handler may lack, and a relative one
/// takes a system call.
fn may_be_drivers(path: &[u8]) -> bool {
    let is_relative = !path.starts_with(b"/");
    has_name(path, &TELLING_NAMES) && (is_relative || is_in_system_folder(path))
        || is_relative && (matches!(names(path).next(), Some(b"..")) || has_name(path, &LIVE_NAMES))
}

fn is_in_system_folder(path: &[u8]) -> bool {
    matches!(names(path).next(), Some(b"dev" | b"sys" | b"proc"))
}

/// Whether a search from a path may come upon the driver's files.
pub fn is_near_drivers(path: &[u8]) -> bool {
    may_be_drivers(path) || is_in_system_folder(path)
}

/// What is known of a path that has been followed.
#[derive(Clone, Copy)]
pub struct Place {
    /// The path to give to the C library.
    pub path: Path,
    /// The number of the device that it names.
    pub device: Option<u64>,
    /// `/dev`, `/proc` or `/sys`, if it leads into the tree.
    pub file_system: Option<&'static CStr>,
}

/// Calls `work` with the place that `path` leads to, from the descriptor of a folder.
///
/// # Safety
/// `path` is null or a C string.
pub unsafe fn at<T>(folder: c_int, path: Path, work: impl FnOnce(Place) -> T) -> T {
    // Apart, so that other paths don't take its stack space.
    #[inline(never)]
    fn follow<T>(folder: c_int, unchanged: Place, path: &[u8], work: impl FnOnce(Place) -> T) -> T {
        let Some((whole, was_inside)) = absolute(folder, path) else { return work(unchanged) };
        let whole_bytes = whole.bytes();
        let is_ours = is_drivers(whole_bytes);
        // The driver writes the tree itself.
        if loaded_driver().is_some_and(|driver| (driver.observer.is_in_driver)()) && !path.starts_with(b"/") {
            return work(unchanged);
        }
        let is_live = if is_ours {
            has_name(whole_bytes, &LIVE_NAMES) && whole_bytes.starts_with(b"/sys")
        } else {
            describes_render_node(whole_bytes)
        };
        if let Some(session) = session().filter(|_| is_live) {
            let before = errno();
            (load_driver(session).refresh_files)();
            failure(before);
        }
        match in_tree(whole_bytes).filter(|inside| is_ours || is_live && exists(inside)) {
            Some(inside) => work(Place {
                path: inside.path(),
                device: device_at(whole_bytes),
                file_system: file_system_of(whole_bytes),
            }),
            None if was_inside => work(Place { path: whole.path(), ..unchanged }),
            None => work(unchanged),
        }
    }
    // SAFETY: the caller's promise.
    let (bytes, unchanged) = (unsafe { bytes_of(path) }, Place { path, device: None, file_system: None });
    if may_be_drivers(bytes) && session().is_some() { follow(folder, unchanged, bytes, work) } else { work(unchanged) }
}

/// The whole path as the program would spell it, and whether it passes through the driver's files.
fn absolute(folder: c_int, path: &[u8]) -> Option<(Text, bool)> {
    let mut whole = Text::of(&[])?;
    if !path.starts_with(b"/") {
        let start = Text::of_descriptor(folder).filter(|start| start.bytes().starts_with(b"/"))?;
        names(outside_name(start.bytes()).unwrap_or(start.bytes()))
            .try_for_each(|name| whole.push(b"/").and(whole.push(name)))?;
    }
    let (mut was_inside, mut may_be_link) = (is_drivers(whole.bytes()), false);
    for name in names(path) {
        if name == b".." && !may_be_link {
            whole.pop();
            continue;
        }
        whole.push(b"/").and(whole.push(name))?;
        let is_inside = is_drivers(whole.bytes());
        was_inside |= is_inside;
        may_be_link |= is_inside && !DRIVER_PATHS.contains(&whole.bytes());
    }
    if path.ends_with(b"/") || path.ends_with(b"/.") || whole.length == 0 {
        whole.push(b"/")?;
    }
    Some((whole, was_inside))
}

pub fn file_system_of(path: &[u8]) -> Option<&'static CStr> {
    [c"/dev", c"/proc", c"/sys"].into_iter().find(|top| path.starts_with(top.to_bytes()))
}

fn device_at(path: &[u8]) -> Option<u64> {
    if path == b"/dev/kfd" {
        return Some(KFD_DEVICE);
    }
    let minor = path.strip_prefix(b"/dev/dri/renderD").or(path.strip_prefix(b"/dev/dri/card"))?;
    Some(device_number(DRM_MAJOR, core::str::from_utf8(minor).ok()?.parse::<u8>().ok()?.into()))
}

/// Whether it is `/proc/PID/fdinfo/N` for a descriptor of one of the driver's render nodes.
fn describes_render_node(path: &[u8]) -> bool {
    let mut names = names(path);
    let [Some(b"proc"), Some(process), Some(b"fdinfo"), Some(fd), None] = [(); 5].map(|()| names.next()) else {
        return false;
    };
    let file = ShortText::of(&[b"/proc/", process, b"/fd/", fd]).and_then(|link| ShortText::of_link(&link));
    file.is_some_and(|file| file.bytes().strip_prefix(MEMORY_FILE).is_some_and(|name| name.starts_with(b"renderD")))
}

/// Whether the host itself has a file.
pub fn exists<const BYTES: usize>(path: &Buffer<BYTES>) -> bool {
    const SYS_ACCESS: usize = 21;
    // SAFETY: it is a C string.
    unsafe { system_call(SYS_ACCESS, [path.path() as _, 0, 0, 0, 0, 0]) == 0 }
}
