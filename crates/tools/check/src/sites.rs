//! Accesses in the code, and the short numbers by which shadow memory names them.

use rustc_hash::FxHashMap;
use wavetank_ir::{Atomic, Op, Ordering, Scope, Space};

use crate::order::Queue;

/// The bits of a site's number.
pub const SITE_BITS: u32 = 19;

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    Write,
    /// An atomic that takes no notice of the old value.
    Swap,
    CompareSwap,
    /// An atomic minimum or maximum.
    Extreme,
    Update,
    /// No access: a permutation that reads lanes which are inactive.
    Shuffle,
}

impl From<Op> for Action {
    fn from(op: Op) -> Action {
        match op {
            Op::Load(_) => Action::Read,
            Op::Atomic(_, Atomic::Swap) => Action::Swap,
            Op::Atomic(_, Atomic::CompareSwap) => Action::CompareSwap,
            Op::Atomic(_, Atomic::Min(_) | Atomic::Max(_)) => Action::Extreme,
            Op::Atomic(..) => Action::Update,
            Op::Shuffle => Action::Shuffle,
            _ => Action::Write,
        }
    }
}

/// Which accesses another can race with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Read, Class::Write, Class::AtomicRead, Class::AtomicWrite];

    #[inline]
    pub fn writes(self) -> bool {
        self as u8 & 1 != 0
    }

    #[inline]
    pub fn is_atomic(self) -> bool {
        self as u8 & 2 != 0
    }

    /// Whether the two need an order, given that atomics have enough scope.
    #[inline]
    pub fn conflicts_with(self, other: Class) -> bool {
        (self.writes() || other.writes()) && !(self.is_atomic() && other.is_atomic())
    }
}

/// An access in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub pc: u64,
    /// MODE there.
    pub mode: u32,
    /// In each lane, or 0 for a tensor copy.
    pub bytes: u8,
    pub action: Action,
    pub space: Space,
    /// The counter that tells when it has finished, unless it is scalar.
    pub queue: Option<Queue>,
    /// In a program's terms.
    pub scope: Scope,
    pub ordering: Ordering,
}

impl Site {
    /// Whether it updates memory in one step.
    pub fn is_update(&self) -> bool {
        !matches!(self.action, Action::Read | Action::Write)
    }

    pub fn class(&self) -> Class {
        match (self.action, self.ordering == Ordering::Relaxed) {
            (Action::Read, false) => Class::Read,
            (Action::Write, false) => Class::Write,
            (Action::Read, true) => Class::AtomicRead,
            _ => Class::AtomicWrite,
        }
    }

    /// Whether it is atomic only within its workgroup.
    pub fn is_narrow(&self) -> bool {
        self.ordering == Ordering::Relaxed && self.scope < Scope::Device
    }

    pub fn role(&self) -> String {
        let verb = match self.action {
            Action::Read => "read",
            Action::Write => "write",
            _ => "atomic update",
        };
        if self.bytes == 0 { format!("tensor copy's {verb}") } else { format!("{}-byte {verb}", self.bytes) }
    }
}

/// Numbers sites from 1. 0 stands for all that come too late.
#[derive(Default)]
pub struct Sites {
    sites: Vec<Site>,
    numbers: FxHashMap<Site, u32>,
}

impl Sites {
    pub fn number(&mut self, site: Site) -> u32 {
        if self.sites.len() + 1 < 1 << SITE_BITS && !self.numbers.contains_key(&site) {
            self.sites.push(site);
            self.numbers.insert(site, self.sites.len() as u32);
        }
        self.numbers.get(&site).copied().unwrap_or(0)
    }

    /// In the order of their numbers.
    pub fn all(&self) -> &[Site] {
        &self.sites
    }
}
