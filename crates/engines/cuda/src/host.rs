//! The host's side of guest memory.
#![allow(unsafe_code, reason = "guest memory is raw host memory")]

use std::ops::Range;

/// Guest pages that stay mapped while this exists: those of a mapping during a dispatch, or of a entrusted range.
pub(crate) struct Pages(Range<u64>);

impl Pages {
    /// # Safety
    /// `range` lies in one that was given to `Memory::map` or `Memory::entrust`, whose promise lasts while this exists.
    pub unsafe fn promised(range: Range<u64>) -> Pages {
        Pages(range)
    }

    fn len(&self) -> usize {
        (self.0.end - self.0.start) as usize
    }

    /// Sets what the host may do with them, as `PROT_*` bits.
    pub fn protect(&self, protection: libc::c_int) {
        // SAFETY: the pages were entrusted, so the host touches them only after it has fetched them.
        let result = unsafe { libc::mprotect(self.0.start as *mut _, self.len(), protection) };
        assert!(result == 0, "cannot protect device memory: {}", std::io::Error::last_os_error());
    }

    /// For entrusted pages, which nothing else touches meanwhile.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are mapped, and the caller has made them readable.
        unsafe { std::slice::from_raw_parts(self.0.start as *const u8, self.len()) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the pages are mapped, and the caller has made them writable.
        unsafe { std::slice::from_raw_parts_mut(self.0.start as *mut u8, self.len()) }
    }

    /// For pages that the program may be using.
    pub fn snapshot(&self) -> Vec<u8> {
        let mut copy = Vec::with_capacity(self.len());
        // SAFETY: the pages are mapped, and the copy fills the vector.
        unsafe {
            std::ptr::copy_nonoverlapping(self.0.start as *const u8, copy.as_mut_ptr(), self.len());
            copy.set_len(self.len());
        }
        copy
    }

    /// Writes only the bytes in which `after` differs from `before`, so the program's own writes to the others stay.
    pub fn apply_changes(&self, before: &[u8], after: &[u8]) {
        assert!(before.len() == self.len() && after.len() == self.len());
        for (line, (before, after)) in
            before.chunks(64).zip(after.chunks(64)).enumerate().filter(|(_, (old, new))| old != new)
        {
            for (byte, (_, &new)) in before.iter().zip(after).enumerate().filter(|(_, (old, new))| old != new) {
                // SAFETY: the byte is within the pages, whose mapping is writable.
                unsafe { (self.0.start as *mut u8).add(64 * line + byte).write(new) };
            }
        }
    }
}
