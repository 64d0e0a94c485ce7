//! Loading a program, and what it finds at its start.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, elf};

use super::Host;
use super::mappings::{STACK, with_implied_rights};
use crate::hart::{Hart, SP};
use crate::memory::{EXECUTE, Memory, PAGE, READ, WRITE};
use crate::program::DAMAGED;

/// Where Spike and QEMU have theirs.
const RAM: Range<u64> = 0x8000_0000..0x1_0000_0000;
const FULL: &str = "memory has run out";

fn pages(start: u64, size: u64) -> Result<Range<u64>> {
    let end = start.checked_add(size).and_then(|end| end.checked_next_multiple_of(PAGE));
    Ok(start - start % PAGE..end.context(DAMAGED)?)
}

/// Lays strings out from an address. Gives their pointers, which end in a null one, and their bytes.
pub(super) fn lay_out(strings: &[OsString], address: u64) -> (Vec<u64>, Vec<u8>) {
    let (mut pointers, mut bytes) = (Vec::new(), Vec::new());
    for string in strings {
        pointers.push(address.wrapping_add(bytes.len() as u64));
        bytes.extend(string.as_bytes().iter().chain(&[0]));
    }
    pointers.push(0);
    (pointers, bytes)
}

impl Host<'_> {
    /// Gives the physical address at which the harts start.
    pub fn load_bare_metal(&self, memory: &mut Memory, tohost: u64) -> Result<u64> {
        let (segments, entry) = (self.program.segments()?, self.program.elf()?.entry());
        let mut add = |pages| memory.regions.insert(pages, READ | WRITE | EXECUTE);
        add(RAM);
        add(pages(tohost, 8)?);
        for segment in &segments {
            // Start-up code may copy data from the one address to the other.
            add(pages(segment.physical, segment.size)?);
            add(pages(segment.address, segment.size)?);
        }
        segments.iter().try_for_each(|it| memory.write(it.physical, it.bytes)).context(FULL)?;
        let start = segments.iter().find(|it| entry.wrapping_sub(it.address) < it.size);
        Ok(start.map_or(entry, |it| entry - it.address + it.physical) & !1)
    }

    /// Does what Linux's `execve` does.
    pub fn load_process(&mut self, memory: &mut Memory) -> Result<Hart> {
        let (file, segments) = (self.program.elf()?, self.program.segments()?);
        let (header, entry) = (file.elf_header(), file.entry().wrapping_add(self.program.base()));
        let mut headers_at = 0;
        for segment in segments {
            let pages = pages(segment.address, segment.size)?;
            ensure!(pages.end <= STACK.start, "it has a segment above a Linux process's memory, and has no `tohost`");
            self.mappings.start_heap_after(pages.end);
            memory.regions.insert(pages, with_implied_rights(segment.rights));
            memory.write(segment.address, segment.bytes).context(FULL)?;
            if let offset = header.e_phoff(LE).wrapping_sub(segment.file_offset)
                && offset < segment.bytes.len() as u64
            {
                headers_at = segment.address + offset;
            }
        }
        let stack = file.elf_program_headers().iter().find(|it| it.p_type(LE) == elf::PT_GNU_STACK);
        let executes_stack = stack.is_some_and(|it| it.p_flags(LE) & elf::PF_X != 0);
        memory.regions.insert(STACK, READ | WRITE | if executes_stack { EXECUTE } else { 0 });

        let variables = std::env::vars_os().map(|(name, value)| [name, value].join("=".as_ref()));
        let strings = Vec::from_iter(self.arguments.iter().cloned().chain(variables));
        let start = STACK.end - strings.iter().map(|it| it.len() as u64 + 1).sum::<u64>();
        let (mut words, bytes) = lay_out(&strings, start);
        let mut random = [0; 16];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        words.insert(self.arguments.len(), 0);
        words.insert(0, self.arguments.len() as u64);
        // AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_ENTRY, AT_HWCAP, AT_CLKTCK, AT_SECURE, AT_RANDOM and AT_EXECFN.
        words.extend([3, headers_at, 4, 56, 5, header.e_phnum(LE).into(), 6, PAGE, 9, entry, 16, 0x112d, 17, 100]);
        words.extend([23, 0, 25, start - 16, 31, start, 0, 0]);
        let mut hart = Hart::new(0, entry & !1, false);
        hart.x[SP] = (start - 16 - 8 * words.len() as u64) & !15;
        let is_placed =
            memory.give(start - 16, &[&random[..], &bytes].concat()).and(memory.give_words(hart.x[SP], &words));
        is_placed.ok().context("its arguments and environment don't fit its stack")?;
        Ok(hart)
    }
}
