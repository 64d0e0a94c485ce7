//! Accesses outside their segment or allocation, to freed memory, and to memory that can't take them.

use std::collections::BTreeSet;
use std::ops::Range;

use wavetank_device::tool::{Allocation, Life, Toolbox};
use wavetank_findings::Bug;
use wavetank_ir::Space;
use wavetank_machine::{each_lane, lock};

use super::{Access, Anchors, Lanes};
use crate::Kind;
use crate::host::{Validity, holder_or_pages, is_device_only_at, validity, variable_at};
use crate::order::Habit;
use crate::sites::Action;
use crate::watch::Watch;

const WAYS: usize = 64;
/// More than any GPU's LDS. Addresses this close below 0 are negative indices.
const BEYOND_LDS: u32 = 1 << 19;
/// How far from an access the code that parks its lanes may be.
const CODE_REACH: u64 = 1 << 20;
/// How far an index may stray from its variable and still be traced to it.
const VARIABLE_REACH: u32 = 1 << 24;

/// A range that a site may access.
#[derive(Clone, Default)]
struct Valid {
    range: Range<u64>,
    is_variable: bool,
    is_device_only: bool,
}

impl Valid {
    fn at(toolbox: &Toolbox, address: u64) -> Result<Valid, Box<Validity>> {
        match validity(toolbox, address) {
            Validity::Valid(range) => {
                let is_variable = variable_at(toolbox, address).is_some();
                Ok(Valid { range, is_variable, is_device_only: is_device_only_at(toolbox, address) })
            }
            invalid => Err(invalid.into()),
        }
    }
}

/// One thread's recent look-ups, by site, to spare it the locks.
pub struct Bounds {
    /// That of the allocations.
    generation: u64,
    valid: [Valid; WAYS],
    last_way: usize,
    /// The last site that had parked lanes, and their literal.
    parked: (u32, u32),
}

impl Default for Bounds {
    fn default() -> Bounds {
        Bounds { generation: 0, valid: std::array::from_fn(|_| Valid::default()), last_way: 0, parked: (0, 0) }
    }
}

impl Bounds {
    #[inline(always)]
    fn follow(&mut self, toolbox: &Toolbox) {
        let generation = toolbox.allocations().generation();
        if self.generation != generation {
            *self = Bounds { generation, ..Bounds::default() };
        }
    }

    /// Whether a range lies in one live allocation that is no variable. `way` tells it from the thread's other ranges.
    pub fn is_in_one_allocation(&mut self, toolbox: &Toolbox, way: usize, bytes: &Range<u64>) -> bool {
        self.follow(toolbox);
        let valid = &mut self.valid[way % WAYS];
        if !valid.range.contains(&bytes.start) {
            let Ok(found) = Valid::at(toolbox, bytes.start) else { return false };
            *valid = found;
        }
        bytes.end <= valid.range.end && !valid.is_variable
    }

    /// Of the memory that an access has just been checked against.
    pub fn is_device_only(&self, access: &Access) -> bool {
        self.valid[access.number as usize % WAYS].is_device_only
    }

    pub fn knows_device_only(&self, address: u64) -> bool {
        self.valid[self.last_way].is_device_only && self.valid[self.last_way].range.contains(&address)
    }
}

/// The literals in the code that could be addresses far beyond LDS, each with its instruction's address.
#[derive(Default)]
pub struct Literals(BTreeSet<(u32, u64)>);

impl Literals {
    pub fn could_park(literal: u32) -> bool {
        (BEYOND_LDS..BEYOND_LDS.wrapping_neg()).contains(&literal)
    }

    pub fn add(&mut self, literal: u32, pc: u64) {
        self.0.insert((literal, pc));
    }

    fn just_below(&self, address: u32, pc: u64) -> Option<u32> {
        let mut near = self.0.range((address.saturating_sub(BEYOND_LDS), 0)..=(address, u64::MAX));
        near.rfind(|(_, at)| at.abs_diff(pc) < CODE_REACH).map(|&(literal, _)| literal)
    }
}

impl Watch<'_> {
    /// Gives the lanes that lie within a segment of this size.
    pub(super) fn check_segment(&mut self, access: &Access, lanes: &Lanes, size: u64) -> u64 {
        if lanes.hull().end <= size {
            return lanes.mask;
        }
        let outside = each_lane(lanes.mask).fold(0, |mask, lane| mask | u64::from(lanes.of(lane).end > size) << lane);
        let is_lds = access.site.space == Space::Lds;
        if let Some(lane) = each_lane(outside).find(|&lane| !(is_lds && self.is_parked(access, lanes.offsets[lane]))) {
            self.report_outside_segment(
                access,
                lane,
                lanes.of(lane).start,
                if is_lds { "LDS" } else { "scratch" },
                size,
            );
        }
        lanes.mask & !outside
    }

    /// Generators switch a lane off with a literal address that no GPU's LDS has, since hardware drops the access.
    fn is_parked(&mut self, access: &Access, address: u32) -> bool {
        let (site, literal) = self.thread.bounds.parked;
        if site == access.number && address.wrapping_sub(literal) < BEYOND_LDS {
            return true;
        }
        let literal = lock(&self.dispatch.checker.literals).just_below(address, access.site.pc);
        literal.map(|literal| self.thread.bounds.parked = (access.number, literal)).is_some()
    }

    pub(super) fn report_outside_segment(&self, access: &Access, lane: usize, offset: u64, name: &str, size: u64) {
        self.dispatch.report(Kind::OutOfBounds, [access.site.pc, 0], || {
            let summary = format!("{} at byte {} of {name}, which has {size} bytes", access.site.role(), offset as i32);
            let help = format!("check the index, or give the kernel more {name}");
            Kind::OutOfBounds.bug(summary, vec![self.party(access, Some(lane))], help)
        });
    }

    /// Tells whether all lanes are within live allocations.
    #[inline(always)]
    pub(super) fn check_allocations(&mut self, access: &Access, lanes: &Lanes, anchors: Anchors) -> bool {
        let bounds = &mut self.thread.bounds;
        bounds.follow(self.dispatch.toolbox());
        bounds.last_way = access.number as usize % WAYS;
        let (valid, hull) = (&bounds.valid[bounds.last_way], lanes.hull());
        let is_within = valid.range.start <= hull.start && hull.start < hull.end && hull.end <= valid.range.end;
        is_within && !valid.is_variable && !access.needs_coarse_memory || self.check_lanes(access, lanes, anchors)
    }

    #[inline(never)]
    fn check_lanes(&mut self, access: &Access, lanes: &Lanes, anchors: Anchors) -> bool {
        let (toolbox, way) = (self.dispatch.toolbox(), self.thread.bounds.last_way);
        for lane in each_lane(lanes.mask) {
            let Range { start, end } = lanes.of(lane);
            // Compilers widen aligned scalar loads, since those cannot reach another page.
            let may_be_widened =
                !access.has_lanes && access.site.action == Action::Read && start.is_multiple_of(end - start);
            let is_one_word = end - start == 4 && start.is_multiple_of(4);
            let (mut next, end) = (start, if may_be_widened && access.site.bytes != 0 { start + 1 } else { end });
            while next < end {
                if !self.thread.bounds.valid[way].range.contains(&next) {
                    match Valid::at(toolbox, next) {
                        Ok(valid) => self.thread.bounds.valid[way] = valid,
                        // An atomic on 8 or 16 bits is a read and a compare-and-swap of their whole word.
                        Err(_) if is_one_word && next != start && access.site.action == Action::CompareSwap => break,
                        Err(invalid) if is_one_word && next != start && access.site.action == Action::Read => {
                            self.report_invalid(
                                access,
                                lane,
                                start,
                                *invalid,
                                &[(access.site.pc, Habit::StartsUpdate)],
                            );
                            break;
                        }
                        Err(invalid) => {
                            self.report_invalid(access, lane, start, *invalid, &[]);
                            return false;
                        }
                    }
                }
                let valid = &self.thread.bounds.valid[way];
                if valid.is_variable
                    && let Some(intended) = self.intended_variable(&valid.range, next, anchors)
                {
                    self.report_invalid(access, lane, start, Validity::Outside(Some(intended)), &[]);
                    return false;
                }
                next = valid.range.end;
            }
        }
        if access.needs_coarse_memory {
            self.check_coarse(access, lanes);
        }
        true
    }

    /// Variables lie side by side, so an overrun shows only in that its address comes from another one's start.
    fn intended_variable(&self, hit: &Range<u64>, address: u64, anchors: Anchors) -> Option<Allocation> {
        let anchors = anchors(&self.wave.carried);
        let distances = anchors.iter().map(|anchor| anchor.wrapping_sub(address as u32) as i32);
        let near =
            distances.filter(|it| it.unsigned_abs() < VARIABLE_REACH).map(|it| address.wrapping_add_signed(it.into()));
        if near.clone().any(|anchor| (hit.start..=hit.end).contains(&anchor)) {
            return None;
        }
        near.clone()
            .find_map(|anchor| variable_at(self.dispatch.toolbox(), anchor).filter(|it| it.range.start == anchor))
    }

    fn check_coarse(&self, access: &Access, lanes: &Lanes) {
        let lane = lanes.mask.trailing_zeros() as usize;
        let Some(fine) =
            holder_or_pages(self.dispatch.toolbox(), self.memory, lanes.of(lane).start).filter(|it| it.is_fine_grained)
        else {
            return;
        };
        self.dispatch.report(Kind::DroppedAtomic, [access.site.pc, 0], || {
            let summary = format!("{} drops a float atomic on fine-grained memory", self.dispatch.caches.target);
            let help = "allocate coarse-grained memory (hipMalloc, hipHostMallocNonCoherent), or build without \
                        -munsafe-fp-atomics and unsafeAtomicAdd";
            Bug {
                allocation: Some(fine),
                ..Kind::DroppedAtomic.bug(summary, vec![self.party(access, Some(lane))], help)
            }
        });
    }

    fn report_invalid(&self, access: &Access, lane: usize, address: u64, invalid: Validity, excuses: &[(u64, Habit)]) {
        let (kind, allocation, help) = match invalid {
            Validity::Freed(freed) => {
                (Kind::UseAfterFree, Some(freed), "free the memory only after the last dispatch that uses it")
            }
            Validity::Outside(nearest) => {
                (Kind::OutOfBounds, nearest, "check the index against the size, or allocate more")
            }
            Validity::Valid(_) => return,
        };
        self.dispatch.report_unless(excuses, kind, [access.site.pc, 0], || {
            let place = match allocation.as_ref().map(|near| (&near.range, &near.label, near.life != Life::Live)) {
                Some((range, label, true)) => {
                    format!("is at offset {} of {label}, which was freed", address.saturating_sub(range.start))
                }
                Some((range, label, _)) if address < range.start => {
                    format!("starts {} bytes before {label}", range.start - address)
                }
                Some((range, label, _)) if address < range.end => format!("runs over the end of {label}"),
                Some((range, label, _)) => format!("starts {} bytes past the end of {label}", address - range.end),
                None => "is in no allocation".into(),
            };
            let summary = format!("{} at {address:#x} {place}", access.site.role());
            Bug { allocation, ..kind.bug(summary, vec![self.party(access, Some(lane))], help) }
        });
    }
}
