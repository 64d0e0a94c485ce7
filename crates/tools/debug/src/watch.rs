//! Watched memory.

use std::fmt;
use std::ops::Range;

use anyhow::Result;
use wavetank_device::tool::Paused;

use crate::format::Format;
use crate::memory::Space;

/// What one lane has stored, or updated atomically.
pub struct Store {
    pub space: wavetank_ir::Space,
    pub range: Range<u64>,
    /// Absent if the whole wave stores once.
    pub lane: Option<usize>,
}

pub struct Watch {
    space: Space,
    address: u64,
    /// The contents before the running instruction.
    old: Vec<u8>,
}

impl Watch {
    pub fn new(paused: &Paused, space: Space, address: u64, bytes: u64) -> Result<Self> {
        Ok(Self { space, address, old: space.read(paused, address, bytes)? })
    }

    fn read(&self, paused: &Paused) -> Option<Vec<u8>> {
        self.space.read(paused, self.address, self.old.len() as u64).ok()
    }

    pub fn refresh(&mut self, paused: &Paused) {
        if let Some(now) = self.read(paused) {
            self.old = now;
        }
    }

    /// What the last instruction did to it. A store of the same value counts, as LDS often holds an earlier
    /// workgroup's; so does a change without a listed store, which is a swizzled buffer's.
    pub fn hit(&self, paused: &Paused, stores: &[Store]) -> Option<String> {
        let space = if matches!(self.space, Space::Lds) { wavetank_ir::Space::Lds } else { wavetank_ir::Space::Global };
        let store_in = |start: u64, size: usize| {
            stores.iter().rfind(|it| it.space == space && it.range.start < start + size as u64 && start < it.range.end)
        };
        let new = self.read(paused).filter(|new| *new != self.old || store_in(self.address, new.len()).is_some())?;
        let words = (self.address..).step_by(4).zip(self.old.chunks(4).zip(new.chunks(4)));
        let mut written = words.filter(|&(at, (old, new))| old != new || store_in(at, old.len()).is_some());
        let (at, (old, new)) = written.next()?;
        let who =
            store_in(at, old.len()).and_then(|it| it.lane).map_or("the wave".into(), |lane| format!("lane {lane}"));
        let others = match written.count() {
            0 => String::new(),
            more => format!(", the first of {} words", more + 1),
        };
        Some(format!("{who} wrote {} at {at:#x} over {}{others}", Format::WORD.show(new), Format::WORD.show(old)))
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if matches!(self.space, Space::Lds) { "LDS" } else { "memory" };
        write!(f, "{} bytes of {space} at {:#x}", self.old.len(), self.address)
    }
}
