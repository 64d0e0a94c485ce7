//! Memory for generated code. It is mapped twice, so that no page is both writable and executable.
#![allow(unsafe_code, reason = "generated code lives in raw mappings")]

use std::io;
use std::ops::Range;
use std::os::fd::{FromRawFd, RawFd};

use rustc_hash::FxHashMap;

use super::{InstructionSet, Mem, Words};

const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const EXECUTABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;
const MIB: usize = 1 << 20;
/// Hot code, cold code and constants. Pages cost nothing until they are used.
const SECTIONS: [Range<usize>; 3] = [0..256 * MIB, 256 * MIB..448 * MIB, 448 * MIB..512 * MIB];
const CONSTANTS: usize = 2;
const BYTES: usize = SECTIONS[CONSTANTS].end;
/// More than any one block adds to a section.
const MARGIN: usize = 32 * MIB;

/// Generated code and its constants, all within reach of 32-bit displacements.
pub struct CodeMemory {
    pub set: InstructionSet,
    writable: View,
    executable: View,
    /// Where the free part of each section starts.
    ends: [usize; 3],
    constants: FxHashMap<Box<[u32]>, Mem>,
}

struct View(usize);

impl View {
    fn checked(start: *mut libc::c_void) -> io::Result<View> {
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(View(start as usize)) }
    }

    fn shared(protection: i32, flags: i32, descriptor: RawFd) -> io::Result<View> {
        let flags = libc::MAP_SHARED | libc::MAP_NORESERVE | flags;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        View::checked(unsafe { libc::mmap(std::ptr::null_mut(), BYTES, protection, flags, descriptor, 0) })
    }

    /// A writable and an executable view of one file in memory.
    fn pair_of_file() -> io::Result<[View; 2]> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"wavetank-jit".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is open, and nothing else owns it.
        let file = unsafe { std::fs::File::from_raw_fd(descriptor) };
        file.set_len(BYTES as u64)?;
        Ok([View::shared(WRITABLE, 0, descriptor)?, View::shared(EXECUTABLE, 0, descriptor)?])
    }

    /// The same with no file. Sandboxes support that less well, but `perf` looks up only such memory in a perf map.
    fn anonymous_pair() -> io::Result<[View; 2]> {
        let executable = View::shared(EXECUTABLE, libc::MAP_ANONYMOUS, -1)?;
        // SAFETY: with an old size of 0, this adds a mapping of the same pages and changes no other.
        let writable = View::checked(unsafe { libc::mremap(executable.0 as *mut _, 0, BYTES, libc::MREMAP_MAYMOVE) })?;
        // SAFETY: the mapping is ours, and still unused.
        match unsafe { libc::mprotect(writable.0 as *mut _, BYTES, WRITABLE) } {
            0 => Ok([writable, executable]),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and runners hold its epoch for as long as they run its code.
        unsafe { libc::munmap(self.0 as *mut _, BYTES) };
    }
}

impl CodeMemory {
    /// Reserves the memory.
    pub fn new(set: InstructionSet, for_perf: bool) -> io::Result<CodeMemory> {
        let has_no_file = for_perf || wavetank_files::file_size_is_limited();
        let [writable, executable] = if has_no_file { View::anonymous_pair() } else { View::pair_of_file() }?;
        let ends = SECTIONS.map(|section| section.start);
        Ok(CodeMemory { set, writable, executable, ends, constants: FxHashMap::default() })
    }

    /// Whether another block might not fit.
    pub fn is_nearly_full(&self) -> bool {
        self.ends.iter().zip(SECTIONS).any(|(end, section)| end + MARGIN > section.end)
    }

    /// A vector constant.
    pub fn constant(&mut self, words: Words) -> Mem {
        self.table(&words[..self.set.lanes()])
    }

    /// A constant of whole vectors.
    pub fn table(&mut self, words: &[u32]) -> Mem {
        if let Some(&known) = self.constants.get(words) {
            return known;
        }
        let place = Mem::absolute(self.next_address(CONSTANTS));
        self.append(CONSTANTS, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())));
        self.constants.insert(words.into(), place);
        place
    }

    /// The finished code at some addresses.
    pub fn code(&self, addresses: Range<u64>) -> &[u8] {
        assert!(self.executable.0 as u64 <= addresses.start && addresses.end <= self.next_address(0));
        // SAFETY: the range lies in the executable view, and is never written again.
        unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.count()) }
    }

    /// Where the next bytes of a section will run.
    pub(super) fn next_address(&self, section: usize) -> u64 {
        (self.executable.0 + self.ends[section]) as u64
    }

    pub(super) fn append(&mut self, section: usize, bytes: &[u8]) {
        let start = self.ends[section];
        assert!(start + bytes.len() <= SECTIONS[section].end, "a block outgrew the margin of code memory");
        // SAFETY: the range lies in the writable view, past all that has been handed out.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), (self.writable.0 + start) as *mut u8, bytes.len()) };
        // Fresh code never shares a cache line with code that another core is running.
        self.ends[section] = (start + bytes.len()).next_multiple_of(if section == CONSTANTS { 1 } else { 64 });
    }
}
