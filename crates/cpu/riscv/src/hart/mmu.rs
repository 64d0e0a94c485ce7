//! A hart's way to memory: Sv39, protection, devices, and a cache of the pages that need none of them again.

use super::csr::{MPP, MPRV, MXR, SUM, SV39};
use super::{Board, Cause, Hart, MACHINE, SP, Trap, USER};
use crate::clint;
use crate::memory::{EXECUTE, PAGE, READ, WRITE, by_page, offset};

const ENTRIES: usize = 256;
/// How long the host waits for the rest, when a part of `tohost` has been written.
const CYCLES_FOR_OTHER_HALF: u64 = 64;

// The flags of a page table's entry, beside its rights.
const VALID: u64 = 1;
const FOR_USERS: u64 = 1 << 4;
const ACCESSED: u64 = 1 << 6;
const DIRTY: u64 = 1 << 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    Fetch,
}

impl Access {
    fn right(self) -> u8 {
        [READ, WRITE, EXECUTE][self as usize]
    }

    fn fault(self, value: u64, reason: &'static str) -> Trap {
        Trap { cause: [Cause::LoadFault, Cause::StoreFault, Cause::FetchFault][self as usize], value, reason }
    }

    fn page_fault(self, value: u64, reason: &'static str) -> Trap {
        let cause = [Cause::LoadPageFault, Cause::StorePageFault, Cause::FetchPageFault][self as usize];
        Trap { cause, value, reason }
    }
}

pub struct Tlb {
    /// By access: the numbers of a virtual page and of its frame.
    entries: [[(u64, usize); ENTRIES]; 3],
    /// Those in use. System calls and traps flush often, and find few.
    filled: Vec<(Access, usize)>,
    context: u64,
}

impl Default for Tlb {
    fn default() -> Self {
        Self { entries: [[(u64::MAX, 0); _]; _], filled: Vec::new(), context: 0 }
    }
}

impl Tlb {
    /// An access that runs over a page's end looks for the next page in this one's entry, and so misses.
    #[inline(always)]
    pub fn find(&self, access: Access, address: u64, size: usize) -> Option<usize> {
        let (page, frame) = self.entries[access as usize][(address / PAGE) as usize % ENTRIES];
        (page == address.wrapping_add(size as u64 - 1) / PAGE).then_some(frame)
    }

    fn add(&mut self, access: Access, address: u64, frame: usize) {
        let index = (address / PAGE) as usize % ENTRIES;
        if std::mem::replace(&mut self.entries[access as usize][index], (address / PAGE, frame)).0 == u64::MAX {
            self.filled.push((access, index));
        }
    }

    pub fn flush(&mut self) {
        self.filled.drain(..).for_each(|(access, index)| self.entries[access as usize][index].0 = u64::MAX);
    }

    pub fn keep_only(&mut self, context: u64) {
        if std::mem::replace(&mut self.context, context) != context {
            self.flush();
        }
    }
}

enum Place {
    Frame(usize),
    /// The frame of `tohost`, when the access reaches that.
    Tohost(usize),
    Clint(u64),
}

impl Hart {
    #[inline(always)]
    pub(super) fn load(&mut self, board: &mut Board, address: u64, size: usize) -> Result<u64, Trap> {
        let Some(frame) = self.tlb.find(Access::Load, address, size) else {
            return self.read(board, address, size, Access::Load);
        };
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&board.memory.frames[frame][offset(address)..][..size]);
        Ok(u64::from_le_bytes(bytes))
    }

    /// Tells whether the block must end, since a device may have to act.
    #[inline(always)]
    pub(super) fn store(&mut self, board: &mut Board, address: u64, size: usize, value: u64) -> Result<bool, Trap> {
        let Some(frame) = self.tlb.find(Access::Store, address, size) else {
            return self.write(board, address, size, value).map(|()| self.undisturbed_until == 0);
        };
        board.memory.store(frame, offset(address), &value.to_le_bytes()[..size]);
        Ok(false)
    }

    #[cold]
    pub(super) fn read(&mut self, board: &mut Board, start: u64, size: usize, access: Access) -> Result<u64, Trap> {
        let mut bytes = [0; 8];
        for (address, size) in by_page(start, size) {
            let part = match self.locate(board, address, size, access)? {
                Place::Frame(frame) | Place::Tohost(frame) => &board.memory.frames[frame][offset(address)..][..size],
                Place::Clint(at) => &board.clint.read(at, self.cycle).to_le_bytes()[..size],
            };
            bytes[address.wrapping_sub(start) as usize..][..size].copy_from_slice(part);
        }
        Ok(u64::from_le_bytes(bytes))
    }

    #[cold]
    pub(super) fn write(&mut self, board: &mut Board, start: u64, size: usize, value: u64) -> Result<(), Trap> {
        // A store that faults in its second page leaves the first alone.
        if offset(start) + size > PAGE as usize {
            by_page(start, size).try_for_each(|(at, size)| self.locate(board, at, size, Access::Store).map(drop))?;
        }
        for (address, size) in by_page(start, size) {
            let bytes = &value.to_le_bytes()[address.wrapping_sub(start) as usize..][..size];
            match self.locate(board, address, size, Access::Store)? {
                Place::Frame(frame) => {
                    board.memory.store(frame, offset(address), bytes);
                    continue;
                }
                Place::Tohost(frame) => {
                    board.memory.store(frame, offset(address), bytes);
                    board.host_delay = Some(if size == 8 { 0 } else { CYCLES_FOR_OTHER_HALF });
                }
                Place::Clint(at) => board.clint.write(at, size, value, self.cycle),
            }
            self.undisturbed_until = 0;
        }
        Ok(())
    }

    fn mode_for(&self, access: Access) -> u64 {
        if access != Access::Fetch && self.csr.status & MPRV != 0 { (self.csr.status & MPP) >> 11 } else { self.mode }
    }

    /// What the TLB's entries depend on, besides the registers whose change flushes it.
    pub(super) fn context(&self) -> u64 {
        self.mode | self.mode_for(Access::Load) << 2 | self.csr.status & (SUM | MXR)
    }

    /// Finds some bytes of one page.
    fn locate(&mut self, board: &mut Board, address: u64, size: usize, access: Access) -> Result<Place, Trap> {
        if let Some(frame) = self.tlb.find(access, address, size) {
            return Ok(Place::Frame(frame));
        }
        let (mode, size, right) = (self.mode_for(access), size as u64, access.right());
        let is_paged = mode != MACHINE && self.csr.satp >> 60 == SV39;
        let physical = if is_paged { self.walk(board, address, access, mode)? } else { address };
        let is_open = |start, size| self.csr.pmp.allows(start, size, right, mode == MACHINE);
        let is_device = board.tohost.is_some() && clint::ADDRESSES.contains(&physical);
        let is_by_stack =
            || self.x[SP] != 0 && address.wrapping_sub(self.x[SP]) < PAGE && !board.memory.allows(self.x[SP], 1, 0);
        let refusal = match board.memory.regions.get(&physical) {
            None if !is_device && is_by_stack() => "the stack has overflowed, or `sp` is wrong",
            None if !is_device => "nothing is mapped there",
            _ if !is_open(physical, size) => "PMP forbids it",
            None if access == Access::Fetch || size % 4 != 0 || !address.is_multiple_of(size) => {
                "the CLINT takes only aligned loads and stores of 4 or 8 bytes"
            }
            None => return Ok(Place::Clint(physical)),
            Some(rights) if rights & right == 0 => "the page's rights forbid it",
            Some(_) => {
                let frame = board.memory.frame(physical).ok_or(access.fault(address, "memory has run out"))?;
                let page = physical - physical % PAGE;
                match board.tohost.filter(|it| access == Access::Store && (page..page + PAGE).contains(it)) {
                    Some(tohost) if physical < tohost + 8 && tohost < physical + size => {
                        return Ok(Place::Tohost(frame));
                    }
                    None if is_open(page, PAGE) => self.tlb.add(access, address, frame),
                    _ => {}
                }
                return Ok(Place::Frame(frame));
            }
        };
        Err(access.fault(address, refusal))
    }

    /// Gives the physical address, and marks the page as accessed or dirty.
    fn walk(&self, board: &mut Board, address: u64, access: Access, mode: u64) -> Result<u64, Trap> {
        if (address as i64) << 25 >> 25 != address as i64 {
            return Err(access.page_fault(address, "the address has more than 39 bits"));
        }
        let mut table = self.csr.satp << 20 >> 8;
        for shift in [30, 21, 12] {
            let place = table + (address >> shift & 511) * 8;
            let may = |right| self.csr.pmp.allows(place, 8, right, false);
            let out_of_reach = access.fault(address, "its page table is out of reach");
            (board.memory.regions.contains_key(&place) && may(READ)).then_some(()).ok_or(out_of_reach)?;
            let entry = board.memory.word(place);
            let (rights, within) = (entry as u8 >> 1 & 7, (1 << shift) - 1);
            table = entry >> 10 << 12;
            let is_reserved = entry >> 54 != 0 || rights & (READ | WRITE) == WRITE;
            let readable = if self.csr.status & MXR != 0 && rights & EXECUTE != 0 { READ } else { 0 };
            let may_reach_users = mode == USER || self.csr.status & SUM != 0 && access != Access::Fetch;
            let refusal = match entry & FOR_USERS != 0 {
                _ if entry & VALID == 0 || is_reserved => break,
                _ if rights == 0 && entry & (FOR_USERS | ACCESSED | DIRTY) != 0 => break,
                _ if rights == 0 => continue,
                true if !may_reach_users => "the page is for user mode",
                false if mode == USER => "the page is not for user mode",
                _ if (rights | readable) & access.right() == 0 => "the page's rights forbid it",
                _ if table & within != 0 => "the large page is misaligned",
                _ => {
                    let marked = entry | ACCESSED | if access == Access::Store { DIRTY } else { 0 };
                    if marked != entry {
                        may(WRITE).then(|| board.memory.write(place, &marked.to_le_bytes())).ok_or(out_of_reach)?;
                    }
                    return Ok(table | address & within);
                }
            };
            return Err(access.page_fault(address, refusal));
        }
        Err(access.page_fault(address, "the page table has no valid entry for it"))
    }
}
