//! A Linux process's address space: its heap, and the calls that map and protect pages.

use std::ops::Range;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use syscalls::riscv64::Sysno;

use super::{Answer, Host, unimplemented};
use crate::memory::{FROM_FILE, MOST_BYTES, Memory, PAGE, READ, WRITE};

/// It ends where a process's half of Sv39 does.
pub const STACK: Range<u64> = (1 << 38) - (8 << 20)..1 << 38;
/// Where `mmap` finds room. A gap lets the stack overflow into nothing.
const ROOM: Range<u64> = 1 << 37..STACK.start - (1 << 30);

const SHARED: u64 = 1;
const FIXED: u64 = 0x10;
const ANONYMOUS: u64 = 0x20;
const FIXED_IF_FREE: u64 = 0x10_0000;
const MAY_MOVE: u64 = 1;
const DONT_NEED: u64 = 4;

#[derive(Default)]
pub struct Mappings {
    heap: Range<u64>,
    /// The search for room goes on from here, so that a stale pointer faults for as long as can be.
    next: u64,
}

/// RISC-V has no page that can only be written.
pub fn with_implied_rights(rights: u8) -> u8 {
    rights & 7 | if rights & WRITE == 0 { 0 } else { READ }
}

fn pages(start: u64, size: u64) -> Result<Range<u64>, Errno> {
    let end = start.checked_add(size).filter(|&end| start.is_multiple_of(PAGE) && start < end && end <= STACK.end);
    end.map(|end| start..end.next_multiple_of(PAGE)).ok_or(Errno::INVAL)
}

fn unmap(memory: &mut Memory, pages: Range<u64>) {
    if !pages.is_empty() {
        memory.regions.remove(pages.clone());
        memory.clear(pages);
    }
}

impl Mappings {
    pub fn start_heap_after(&mut self, address: u64) {
        self.heap = self.heap.end.max(address)..self.heap.end.max(address);
    }

    fn move_break(&mut self, memory: &mut Memory, end: u64) -> u64 {
        if (self.heap.start..ROOM.start.min(self.heap.start + MOST_BYTES)).contains(&end) {
            let [old, new] = [self.heap.end, end].map(|it| it.next_multiple_of(PAGE));
            match old < new {
                true if memory.regions.overlaps(&(old..new)) => return self.heap.end,
                true => memory.regions.insert(old..new, READ | WRITE),
                false => unmap(memory, new..old),
            }
            self.heap.end = end;
        }
        self.heap.end
    }

    fn find_room(&mut self, memory: &Memory, size: u64) -> Result<Range<u64>, Errno> {
        let first_in = |range: Range<u64>| memory.regions.gaps(&range).find(|gap| gap.end - gap.start >= size);
        let gap = first_in(self.next.max(ROOM.start)..ROOM.end).or_else(|| first_in(ROOM)).ok_or(Errno::NOMEM)?;
        pages(gap.start, size).inspect(|pages| self.next = pages.end)
    }

    fn resize(&mut self, memory: &mut Memory, old: Range<u64>, size: u64, flags: u64) -> Answer {
        let region = memory.regions.get_key_value(&old.start).filter(|(region, _)| old.end <= region.end);
        let rights = *region.ok_or(Errno::FAULT)?.1;
        if flags > MAY_MOVE || rights & FROM_FILE != 0 {
            return unimplemented("`mremap` of a file, or with other flags than MREMAP_MAYMOVE,");
        }
        let mut new = pages(old.start, size).ok().filter(|_| size <= MOST_BYTES).ok_or(Errno::NOMEM)?;
        if new.end > old.end && memory.regions.overlaps(&(old.end..new.end)) {
            new = if flags == MAY_MOVE { self.find_room(memory, size) } else { Err(Errno::NOMEM) }?;
            memory.shift(old.clone(), new.start);
            memory.regions.remove(old);
        } else {
            unmap(memory, new.end..old.end);
        }
        memory.regions.insert(new.clone(), rights);
        Ok(new.start)
    }
}

impl Host<'_> {
    pub(super) fn mapping_call(
        &mut self,
        memory: &mut Memory,
        call: Sysno,
        arguments @ [a, b, c, d, ..]: [u64; 6],
    ) -> Answer {
        match call {
            Sysno::brk => return Ok(self.mappings.move_break(memory, a)),
            Sysno::mmap => return self.map(memory, arguments),
            Sysno::mremap => return self.mappings.resize(memory, pages(a, b)?, c, d),
            Sysno::munmap => unmap(memory, pages(a, b)?),
            _ if b == 0 => {}
            _ if !memory.allows(a, b, 0) => return Err(Errno::NOMEM.into()),
            _ => {
                let pages = pages(a, b)?;
                let parts = memory.regions.overlapping(&pages);
                let parts =
                    parts.map(|(it, &rights)| (it.start.max(pages.start)..it.end.min(pages.end), rights & FROM_FILE));
                for (part, origin) in Vec::from_iter(parts) {
                    match call {
                        Sysno::mprotect => memory.regions.insert(part, origin | with_implied_rights(c as u8)),
                        _ if c != DONT_NEED => {}
                        _ if origin == FROM_FILE => return unimplemented("MADV_DONTNEED on a file"),
                        _ => memory.clear(part),
                    }
                }
            }
        }
        Ok(0)
    }

    /// A file's mapping is a copy.
    fn map(&mut self, memory: &mut Memory, [start, size, rights, flags, file, offset]: [u64; 6]) -> Answer {
        let (is_file, is_fixed) = (flags & ANONYMOUS == 0, flags & (FIXED | FIXED_IF_FREE) != 0);
        if is_file && flags & SHARED != 0 && fcntl_getfl(self.files.get(file)?)? & OFlags::RWMODE != OFlags::RDONLY {
            return unimplemented("a shared mapping of a file that is open for writing");
        }
        // Only an address may be reserved beyond what memory could hold.
        (size <= MOST_BYTES || rights == 0 && !is_file).then_some(()).ok_or(Errno::NOMEM)?;
        let pages = if is_fixed { pages(start, size) } else { self.mappings.find_room(memory, size) }?;
        if flags & FIXED_IF_FREE != 0 && memory.regions.overlaps(&pages) {
            return Err(Errno::EXIST.into());
        }
        memory.clear(pages.clone());
        for at in pages.clone().step_by(1 << 20).take_while(|_| is_file) {
            let position = offset.saturating_add(at - pages.start);
            let bytes = self.read_bytes(file, (pages.end - at).min(1 << 20), Some(position))?;
            memory.write(at, &bytes).ok_or(Errno::NOMEM)?;
        }
        memory.regions.insert(pages.clone(), with_implied_rights(rights as u8) | if is_file { FROM_FILE } else { 0 });
        Ok(pages.start)
    }
}
