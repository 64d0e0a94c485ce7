//! Where undefined bits came from. A register has one origin for all its lanes, and a word of LDS or scratch its own.

use wavetank_findings::{Bug, Party};
use wavetank_ir::Space;
use wavetank_machine::{each_lane, lock};

use crate::Kind;
use crate::host::holder;
use crate::sites::Action;
use crate::watch::Watch;

/// Of two origins, the greater says more. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(u32);

impl Origin {
    /// A register that was never written.
    pub const REGISTER: Origin = Origin(2);

    /// A load of bytes that were never written, or a shuffle of inactive lanes.
    pub fn of_site(number: u32) -> Origin {
        Origin((number + 2) << 1)
    }

    /// Whether the bits have been through arithmetic, and not only moved.
    pub fn is_computed(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn computed(self) -> Origin {
        Origin(self.0 | u32::from(self.0 != 0))
    }

    fn site(self) -> Option<u32> {
        (self.0 >> 1).checked_sub(2)
    }
}

/// The registers and loads of a block that a value depends on, a bit each. Beyond 64, several share a bit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sources {
    pub moved: u64,
    pub computed: u64,
}

impl Sources {
    pub fn one(bit: usize) -> Sources {
        Sources { moved: 1 << bit, computed: 0 }
    }

    pub fn and(self, other: Sources) -> Sources {
        Sources { moved: self.moved | other.moved, computed: self.computed | other.computed }
    }

    pub fn computed(self) -> Sources {
        Sources { moved: 0, computed: self.moved | self.computed }
    }
}

/// The origins of the running block's sources.
pub struct Origins {
    /// Those that have any undefined bit.
    present: u64,
    origins: [Origin; 64],
}

impl Default for Origins {
    fn default() -> Origins {
        Origins { present: 0, origins: [Origin::default(); 64] }
    }
}

impl Origins {
    pub fn clear(&mut self) {
        self.present = 0;
    }

    pub fn add(&mut self, bit: usize, origin: Origin) {
        self.origins[bit] = if self.present >> bit & 1 == 0 { origin } else { origin.max(self.origins[bit]) };
        self.present |= 1 << bit;
    }

    pub fn of(&self, sources: Sources) -> Origin {
        let origin =
            |bit: usize| if sources.moved >> bit & 1 != 0 { self.origins[bit] } else { self.origins[bit].computed() };
        each_lane((sources.moved | sources.computed) & self.present).map(origin).max().unwrap_or(Origin::REGISTER)
    }
}

impl Watch<'_> {
    /// `what` is a sentence that lacks its object.
    pub fn undefined_bug(&self, user: Party, what: &str, origin: Origin) -> Bug {
        let sites = lock(&self.dispatch.checker.sites);
        let site = origin.site().and_then(|number| sites.all().get(number.checked_sub(1)? as usize).copied());
        drop(sites);
        let (value, role, help) = match site.map(|site| (site.action, site.space)) {
            Some((Action::Shuffle, _)) => (
                "a value from an inactive lane",
                "the value is fetched here, from a lane that has left or is masked off",
                "keep every lane active for the shuffle, and give the idle ones a neutral value",
            ),
            Some((_, Space::Lds)) => (
                "a value that was never written",
                "the value is read here, from LDS that was never written",
                "write those elements of the shared array first, and put a barrier in between",
            ),
            Some((_, Space::Scratch)) => (
                "a value that was never written",
                "the value is read here, from scratch that was never written",
                "initialise the local array or variable",
            ),
            Some((_, Space::Global)) => (
                "a value that was never written",
                "the value is read here, from memory that was never written",
                "write the memory before this kernel reads it, as with hipMemset",
            ),
            None => ("a register that was never written", "", "write the register on every path, and in every lane"),
        };
        let address = origin.site().and_then(|number| lock(&self.dispatch.undefined_reads).get(&number).copied());
        let allocation = address.and_then(|address| holder(self.dispatch.toolbox(), address));
        let parties = [user].into_iter().chain(site.map(|site| self.wave.party(site.pc, role, None))).collect();
        Bug { allocation, root: site.map(|_| 1), ..Kind::Uninitialized.bug(format!("{what} {value}"), parties, help) }
    }
}
