//! The tables through which kernels find guest memory on the card, as the host keeps them.

use std::ops::Range;

use wavetank_ptx::abi::control::{self, SLOT_COUNT, SLOT_SHIFT};

use crate::PAGE;

/// A slot's window ends at such a boundary, so that its addresses share their high word.
const CELL: u64 = 1 << 30;
/// Changed slots this close together are sent as one copy.
const GAP: usize = 256;

/// Guest memory that has a copy on the card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub range: Range<u64>,
    /// The card's address of its first byte, at the same offset in its page.
    pub place: u64,
    pub writable: bool,
}

pub(crate) struct Tables {
    /// The card's address of the control block.
    origin: u64,
    windows: Vec<Window>,
    /// Two for each chunk of addresses: for loads, and for stores.
    slots: Vec<[u32; 4]>,
    filled: Vec<usize>,
    /// What the card hasn't got yet.
    changed: Vec<usize>,
    first_new_window: usize,
}

impl Tables {
    pub fn new(origin: u64) -> Tables {
        let slots = vec![[0; 4]; 2 * SLOT_COUNT];
        Tables { origin, windows: vec![], slots, filled: vec![], changed: vec![], first_new_window: 0 }
    }

    pub fn count(&self) -> usize {
        self.windows.len()
    }

    /// Where two want one slot, the earlier gets it.
    pub fn replace(&mut self, windows: Vec<Window>) {
        if windows != self.windows {
            self.filled.iter().for_each(|&slot| self.slots[slot] = [0; 4]);
            self.changed.append(&mut self.filled);
            self.windows.clear();
            self.first_new_window = 0;
            windows.into_iter().for_each(|window| self.add(window));
        }
    }

    /// Fills only empty slots, so it is safe while a kernel runs.
    pub fn add(&mut self, window: Window) {
        let (start, end) = (window.range.start.next_multiple_of(PAGE), window.range.end / PAGE * PAGE);
        for chunk in (start >> SLOT_SHIFT..end.div_ceil(1 << SLOT_SHIFT)).take(SLOT_COUNT) {
            let cell = (chunk << SLOT_SHIFT) / CELL * CELL;
            let (start, end) = (start.max(cell), end.min(cell + CELL));
            let distance = (window.place + (start - window.range.start)).wrapping_sub(self.origin) as i64;
            let Ok(page) = i32::try_from(distance / PAGE as i64) else { continue };
            let first = 2 * (chunk as usize % SLOT_COUNT);
            for slot in first..=first + usize::from(window.writable) {
                if self.slots[slot] == [0; 4] && start < end {
                    self.slots[slot] = [start as u32, (start >> 32) as u32, (end - start) as u32, page as u32];
                    self.filled.push(slot);
                    self.changed.push(slot);
                }
            }
        }
        self.windows.push(window);
    }

    /// Passes on what has changed, as bytes at offsets in the control block. The count of windows is not among them.
    pub fn send<E>(&mut self, mut write: impl FnMut(usize, &[u8]) -> Result<(), E>) -> Result<(), E> {
        let encode = |it: &Window| [it.range.start, it.range.end - it.range.start, it.place, it.writable.into()];
        let new: Vec<[u64; 4]> = self.windows[self.first_new_window..].iter().map(encode).collect();
        if !new.is_empty() {
            write(control::WINDOWS + 32 * self.first_new_window, bytemuck::cast_slice(&new))?;
        }
        self.changed.sort_unstable();
        for run in self.changed.chunk_by(|earlier, later| later - earlier < GAP) {
            write(control::SLOTS + 16 * run[0], bytemuck::cast_slice(&self.slots[run[0]..=run[run.len() - 1]]))?;
        }
        self.first_new_window = self.windows.len();
        self.changed.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGIN: u64 = 0x7f00_0000_0000;

    /// The control block as the card would have it.
    struct Image(Vec<u8>);

    impl Image {
        fn update(&mut self, tables: &mut Tables) {
            let write = |offset: usize, bytes: &[u8]| {
                self.0[offset..][..bytes.len()].copy_from_slice(bytes);
                Ok::<_, ()>(())
            };
            tables.send(write).unwrap();
        }

        /// What a kernel's fast path does.
        fn look_up(&self, address: u64, write: bool) -> Option<u64> {
            let offset =
                control::SLOTS + 32 * ((address >> SLOT_SHIFT) as usize % SLOT_COUNT) + 16 * usize::from(write);
            let [start, tag, length, page]: [u32; 4] = bytemuck::pod_read_unaligned(&self.0[offset..][..16]);
            let within = (address as u32).wrapping_sub(start);
            let window = ORIGIN.wrapping_add_signed(i64::from(page as i32) * 4096);
            (address >> 32 == tag.into() && within < length).then(|| window + u64::from(within))
        }
    }

    #[test]
    fn slots_reach_exactly_their_windows() {
        let (mut tables, mut image) = (Tables::new(ORIGIN), Image(vec![0; control::BYTES]));
        let (start, end, place) = (0x5555_ffff_3000, 0x5556_9000_1000, ORIGIN - (8 << 30));
        tables.replace(vec![Window { range: start..end, place, writable: false }]);
        image.update(&mut tables);
        for address in [start, 0x5555_ffff_ffff, 0x5556_0000_0000, 0x5556_4000_0123, end - 1] {
            assert_eq!(image.look_up(address, false), Some(place + (address - start)));
            assert_eq!(image.look_up(address, true), None);
        }
        for address in [start - 1, end, start + (64 << 30)] {
            assert_eq!(image.look_up(address, false), None);
        }

        tables.add(Window { range: start..end, place, writable: true });
        image.update(&mut tables);
        assert_eq!(image.look_up(end - 1, true), Some(place + (end - 1 - start)));

        tables.replace(vec![]);
        image.update(&mut tables);
        assert_eq!([false, true].map(|write| image.look_up(start, write)), [None; 2]);
    }
}
