//! The probe before each memory access: bounds, definedness and races.

mod bounds;
mod global;
mod lds;
mod shadow;

pub use global::Lookups;
pub use lds::LdsShadow;
use rustc_hash::FxHashMap;
pub use shadow::Shadow;
use wavetank_device::tool::Probed;
use wavetank_findings::{Bug, Party};
use wavetank_ir::{Access, Atomic, Op, Shape, Space, VECTOR_WORDS};
use wavetank_machine::{WaveId, each_lane, lock};

use crate::Kind;
use crate::context::Context;
use crate::host::holder;
use crate::instrument::slot;
use crate::watch::Watch;

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    Write,
    /// An atomic that takes no notice of the old value.
    Swap,
    Update,
}

impl From<Op> for Action {
    fn from(op: Op) -> Action {
        match op {
            Op::Load(_) => Action::Read,
            Op::Atomic(_, Atomic::Swap) => Action::Swap,
            Op::Atomic(..) => Action::Update,
            _ => Action::Write,
        }
    }
}

/// An access in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub pc: u64,
    pub bytes: u8,
    pub action: Action,
}

impl Site {
    fn is_atomic(self) -> bool {
        matches!(self.action, Action::Swap | Action::Update)
    }

    fn role(self) -> String {
        let verb = [(Action::Read, "read"), (Action::Write, "write")].into_iter().find(|pair| pair.0 == self.action);
        format!("{}-byte {}", self.bytes, verb.map_or("atomic update", |pair| pair.1))
    }
}

/// Numbers sites, so that shadow memory can name them in a few bits. 0 stands for all that come too late.
#[derive(Default)]
pub struct Sites {
    sites: Vec<Site>,
    numbers: FxHashMap<Site, u16>,
}

impl Sites {
    pub fn number(&mut self, site: Site) -> u16 {
        if self.sites.len() < shadow::MOST_SITES && !self.numbers.contains_key(&site) {
            self.sites.push(site);
            self.numbers.insert(site, self.sites.len() as u16);
        }
        self.numbers.get(&site).copied().unwrap_or(0)
    }

    fn get(&self, number: u16) -> Option<Site> {
        self.sites.get(usize::from(number).checked_sub(1)?).copied()
    }
}

#[derive(Debug)]
pub struct AccessProbe {
    pub site: Site,
    pub number: u16,
    pub access: Access,
    pub shape: Shape,
    /// Whether it has a buffer's range check.
    pub is_ranged: bool,
    /// Whether what it reads is used.
    pub is_used: bool,
}

/// The part of a lane's access that lies in one aligned word.
#[derive(Clone, Copy)]
struct Piece {
    lane: usize,
    /// Of the aligned word.
    address: u64,
    /// The bits of that word which it touches.
    bits: u32,
    /// What it stores, and that value's undefined bits, in their places in the word.
    data: u32,
    undefined: u32,
}

impl Piece {
    /// A bit for each byte.
    #[inline]
    fn bytes(self) -> u8 {
        shadow::bytes_of(self.bits)
    }

    fn first_byte(self) -> u64 {
        self.address + u64::from(self.bits.trailing_zeros() / 8)
    }
}

/// One execution of an access.
struct Visit<'a> {
    probe: &'a AccessProbe,
    /// The operand slots, `stride` words each.
    slots: &'a mut [u32],
    stride: usize,
    mask: u64,
    step: u64,
}

/// An unordered earlier access.
#[derive(Clone, Copy)]
struct Conflict {
    piece: Piece,
    site: u16,
    wave: WaveId,
    is_of_other_dispatch: bool,
}

impl AccessProbe {
    pub fn run(&self, probed: Probed) {
        Context::probe(probed, |watch, scalars, vectors| {
            let [mask, undefined] = [slot::MASK, slot::UNDEFINED].map(|slot| slot::pair(scalars, slot));
            let step = scalars[slot::scalar(slot::STEP)];
            let (slots, stride) = match self.shape {
                Shape::Wave => (&mut scalars[slot::scalar(0)..], 1),
                Shape::Lane => (&mut vectors[VECTOR_WORDS..], watch.wave.lanes),
            };
            if self.site.action == Action::Read {
                slots[slot::SHADOW * stride..][..self.access.words() * stride].fill(0);
            }
            let mut visit = Visit { probe: self, slots, stride, mask, step: step.into() };
            // A lane that fails a buffer's range check goes nowhere, whatever its address.
            if let Some(lane) = each_lane(undefined).find(|&lane| !self.is_ranged || visit.slot(slot::ROOM, lane) != 0)
            {
                visit.report_undefined(watch, lane, "has an address or a condition that was never written", None);
            }
            let Some(first) = each_lane(mask).next() else { return };
            match self.access.space {
                Space::Lds => visit.lds(watch),
                Space::Global if !watch.wave.is_scratch(visit.address(first)) => visit.global(watch),
                _ => visit.scratch(watch),
            }
        });
    }
}

impl crate::watch::WaveWatch {
    /// gfx9 reaches scratch through a buffer descriptor.
    fn is_scratch(&self, address: u64) -> bool {
        address.wrapping_sub(self.scratch.base) < u64::from(self.scratch.bytes_per_lane) * self.lanes as u64
    }
}

impl Visit<'_> {
    #[inline]
    fn slot(&self, slot: usize, lane: usize) -> u32 {
        self.slots[slot * self.stride + lane]
    }

    #[inline(always)]
    fn address(&self, lane: usize) -> u64 {
        let (low, access) = (self.slot(slot::ADDRESS, lane), self.probe.access);
        match access.space {
            Space::Global => (u64::from(self.slot(slot::ADDRESS + 1, lane)) << 32 | u64::from(low))
                .wrapping_add_signed(access.displacement.into()),
            _ => low.wrapping_add_signed(access.displacement).into(),
        }
    }

    /// How many of a lane's words pass the range check.
    #[inline(always)]
    fn words(&self, lane: usize) -> usize {
        let access = self.probe.access;
        match self.probe.is_ranged.then(|| self.slot(slot::ROOM, lane)) {
            Some(room) if room < access.bytes.into() => {
                if self.probe.site.is_atomic() {
                    0
                } else {
                    room as usize / 4
                }
            }
            _ => access.words(),
        }
    }

    /// Calls `visit` for each piece. It gives the word's undefined bits before the access, which a read takes on.
    #[inline(always)]
    fn for_each_piece(&mut self, mut visit: impl FnMut(Piece) -> u32) {
        let (action, bytes) = (self.probe.site.action, self.probe.access.bytes);
        for lane in each_lane(self.mask) {
            let start = self.address(lane);
            for word in 0..self.words(lane) {
                let (address, shadow) =
                    (start.wrapping_add(word as u64 * self.step), (slot::SHADOW + word) * self.stride + lane);
                let [data, undefined] = if action == Action::Read {
                    [0; 2]
                } else {
                    [self.slot(slot::DATA + word, lane), self.slots[shadow]]
                };
                let piece = Piece { lane, address, bits: !0, data, undefined };
                let before =
                    if address % 4 == 0 && bytes >= 4 { visit(piece) } else { self.visit_parts(piece, &mut visit) };
                if action != Action::Write {
                    self.slots[shadow] = before;
                }
            }
        }
    }

    /// The same for one short or unaligned word, which may lie in two aligned ones.
    #[inline(never)]
    fn visit_parts(&self, whole: Piece, visit: &mut impl FnMut(Piece) -> u32) -> u32 {
        let (kept, shift) = (u32::MAX >> (32 - 8 * self.probe.access.bytes.min(4)), whole.address % 4 * 8);
        let mut before = 0;
        for (step, down) in [(0, 0), (self.step, 32)] {
            let [bits, data, undefined] =
                [kept, whole.data, whole.undefined].map(|word| (u64::from(word & kept) << shift >> down) as u32);
            if bits != 0 {
                let address = (whole.address & !3).wrapping_add(step);
                before |= u64::from(visit(Piece { address, bits, data, undefined, ..whole })) << down;
            }
        }
        (before >> shift) as u32 & kept
    }

    /// All the bytes of a global access, if each lane's follow those of the lane before.
    #[inline]
    fn contiguous(&self) -> Option<std::ops::Range<u64>> {
        let [lows, highs] = [0, 1].map(|half| &self.slots[(slot::ADDRESS + half) * self.stride..][..self.stride]);
        let (bytes, total) =
            (u32::from(self.probe.access.bytes), u32::from(self.probe.access.bytes) * self.stride as u32);
        let deviation =
            |(lane, (low, high)): (u32, (&u32, &u32))| low.wrapping_sub(lane * bytes) ^ lows[0] | high ^ highs[0];
        let is_simple =
            self.is_full() && !self.probe.is_ranged && self.step == 4 && lows[0].checked_add(total).is_some();
        let is_even = is_simple
            && (0..self.stride as u32).zip(lows.iter().zip(highs)).map(deviation).fold(0, |all, bits| all | bits) == 0;
        is_even.then(|| Some(self.address(0)..self.address(0).checked_add(total.into())?))?
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.mask == u64::MAX >> (64 - self.stride)
    }

    fn party(&self, watch: &Watch<'_>, lane: usize) -> Party {
        watch.wave.party(
            self.probe.site.pc,
            self.probe.site.role(),
            (self.probe.shape == Shape::Lane).then_some(lane as u32),
        )
    }

    /// Scratch is private, so it only carries definedness.
    fn scratch(&mut self, watch: &mut Watch<'_>) {
        let (scratch, lanes, action) = (watch.wave.scratch, watch.wave.lanes, self.probe.site.action);
        let is_offset = self.probe.access.space == Space::Scratch;
        if is_offset {
            self.check_segment(watch, "scratch", scratch.bytes_per_lane.into());
        }
        let (defined, words) = (&mut watch.wave.defined_scratch, scratch.bytes_per_lane as usize / 4 * lanes);
        self.for_each_piece(|piece| {
            let index = if is_offset {
                piece.address as usize / 4 * lanes + piece.lane
            } else {
                piece.address.wrapping_sub(scratch.base) as usize / 4
            };
            if index >= words {
                return 0;
            }
            if index >= defined.len() {
                defined.resize(index + 1, 0);
            }
            let before = !defined[index];
            defined[index] = !after(action, before, piece);
            before
        });
    }

    fn report_undefined(&self, watch: &Watch<'_>, lane: usize, what: &str, address: Option<u64>) {
        let (site, dispatch) = (self.probe.site, &watch.wave.dispatch);
        dispatch.report(Kind::Uninitialized, [site.pc, 0], || Bug {
            allocation: address.and_then(|address| holder(dispatch.toolbox(), address)),
            ..Kind::Uninitialized.bug(
                format!("{} {what}", site.role()),
                vec![self.party(watch, lane)],
                "write the memory, LDS or register that the value comes from before reading it",
            )
        });
    }

    /// The instructions of a race, whichever of them ran first.
    fn race_key(&self, watch: &Watch<'_>, conflict: Conflict) -> ([u64; 2], Option<Site>) {
        let earlier = lock(&watch.wave.dispatch.checker.sites).get(conflict.site);
        let (this, other) = (self.probe.site.pc, earlier.map_or(0, |site| site.pc));
        ([this.min(other), this.max(other)], earlier)
    }

    fn report_race(&self, watch: &Watch<'_>, kind: Kind, conflict: Conflict) {
        let ((key, earlier), dispatch, address) =
            (self.race_key(watch, conflict), &watch.wave.dispatch, conflict.piece.first_byte());
        let Conflict { wave, is_of_other_dispatch, .. } = conflict;
        dispatch.report(kind, key, || {
            let (who, help) = match (!is_of_other_dispatch, wave.workgroup == watch.wave.id.workgroup) {
                (true, true) => ("waves", "put a barrier (__syncthreads) between the two, or make both atomic"),
                (true, false) => ("workgroups", "make both atomic, or give each workgroup its own elements"),
                (false, _) => {
                    ("dispatches", "put both on one stream, or order them with an event or a synchronisation")
                }
            };
            let place = if kind == Kind::LdsRace { format!("LDS byte {address}") } else { format!("{address:#x}") };
            let mut parties = vec![self.party(watch, conflict.piece.lane)];
            parties.extend(earlier.map(|site| Party {
                pc: site.pc,
                role: site.role(),
                wave,
                is_of_other_dispatch,
                ..Party::default()
            }));
            Bug {
                allocation: holder(dispatch.toolbox(), address).filter(|_| kind == Kind::GlobalRace),
                ..kind.bug(
                    format!("two {who} access {place} in no fixed order, and at least one writes"),
                    parties,
                    help,
                )
            }
        });
    }
}

/// A word's undefined bits after a piece of an access.
#[inline]
fn after(action: Action, before: u32, piece: Piece) -> u32 {
    match action {
        Action::Read => before,
        Action::Write | Action::Swap => before & !piece.bits | piece.undefined,
        Action::Update => before | piece.undefined,
    }
}
