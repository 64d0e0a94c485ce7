//! An access to global memory.

use std::ops::Range;
use std::sync::Arc;

use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Mark, Suspect, View};
use super::scatter::gather;
use super::shadow::{PAGE_BYTES, Page, prefetch};
use super::{Access, Anchors, Lanes};
use crate::agents::Agent;
use crate::sites::{Action, Class};
use crate::watch::Watch;

impl Watch<'_> {
    #[inline(always)]
    pub fn access_global(&mut self, access: &Access, lanes: &Lanes, anchors: Anchors) {
        let hull = lanes.hull();
        if self.wave.scratch_range.contains(&hull.start) {
            return self.access_scratch_by_address(access, lanes);
        }
        if !access.has_lanes && access.site.action == Action::Read && self.dispatch.is_constant(&hull) {
            return;
        }
        if !self.check_allocations(access, lanes, anchors) {
            // What it reads there is no better for being reported twice.
            return;
        }
        if access.class == Class::Read && self.is_spent(lanes) {
            self.note_habits(access, lanes);
            self.note_plain(access);
        } else if self.dispatch.records_global && !self.order.is_exhausted() {
            self.record(access, lanes);
        } else if self.thread.is_defined {
            let is_defined = self.follow_global(access.site.action, lanes);
            self.note_definedness(access, is_defined);
        }
        if access.site.action != Action::Read {
            self.check_store(access, lanes);
        }
    }

    /// As [`Bits::follow`](crate::undefined::Bits::follow).
    pub fn follow_global(&mut self, action: Action, lanes: &Lanes) -> bool {
        let mut is_defined = true;
        self.thread.regions.each_page(&self.dispatch.checker.shadow, lanes.runs(), |page, part| match action {
            Action::Write => page.undefined.set(&part, false),
            _ => is_defined &= page.undefined.first_in(&part).is_none(),
        });
        is_defined
    }

    /// A bit for each undefined byte of a range within one word, and the site and wave that last stored any.
    pub fn undefined_bytes(&mut self, bytes: Range<u64>) -> (u8, Option<(u32, u64)>) {
        let (mut undefined, mut writer) = (0, None);
        self.thread.regions.each_page(&self.dispatch.checker.shadow, [bytes].into_iter(), |page, part| {
            undefined = part.clone().rev().fold(0, |all, byte| all << 1 | u8::from(page.undefined.has(byte)));
            if let Some(granules) = page.granules().filter(|_| undefined != 0) {
                Mark::new(0, 0, Class::Read, false, 0, 0).cover(&part, |this| {
                    let mut marks = granules[Page::granule(part.start)].iter().filter_map(|mark| mark.meet(this));
                    writer = marks.find(|mark| mark.class().writes()).map(|mark| (mark.site(), mark.wave()));
                });
            }
        });
        (undefined, writer)
    }

    pub fn set_undefined_bytes(&mut self, bytes: Range<u64>, undefined: u8) {
        self.thread.regions.each_page(&self.dispatch.checker.shadow, [bytes].into_iter(), |page, part| {
            page.undefined.set(&part, false);
            for byte in part.clone().filter(|byte| undefined >> (byte - part.start) & 1 != 0) {
                page.undefined.set(&(byte..byte + 1), true);
            }
        });
    }

    #[inline(always)]
    fn is_spent(&self, lanes: &Lanes) -> bool {
        let spent = &self.thread.spent;
        !spent.is_empty
            && self.dispatch.releases.ticket_to_release() == 0
            && if lanes.is_dense() { spent.has(&lanes.hull()) } else { lanes.runs().all(|run| spent.has(&run)) }
    }

    #[inline(always)]
    fn note_plain(&mut self, access: &Access) {
        let fills_caches = access.has_lanes && access.class == Class::Read && self.thread.bounds.is_device_only(access);
        (self.wave.has_worked, self.order.has_clean_caches) = (true, self.order.has_clean_caches && !fills_caches);
    }

    #[inline(never)]
    fn record(&mut self, access: &Access, lanes: &Lanes) {
        let (Watch { thread, dispatch, order, wave, .. }, site) = (&mut *self, &access.site);
        let (index, is_store) = (wave.index(), site.action == Action::Write);
        let stored = if is_store { order.stored(index) } else { order.now };
        let this = Mark::new(wave.number(), access.number, access.class, site.is_narrow(), order.now, stored);
        let is_misaligned = access.class.is_atomic() && is_misaligned(lanes);
        let view = View {
            agent: &dispatch.agent,
            workgroup: wave.workgroup.clone(),
            seen: order.seen(index),
            followed: thread.followed_waves.clone(),
            doubts_barriers: dispatch.caches.workgroup_waits,
            doubts_atomics: is_misaligned,
            overwrites: is_store,
            ended: if dispatch.releases.ticket_to_release() == 0 { &dispatch.ended } else { &[] },
        };
        let (follows_bits, mut is_defined) = (thread.is_defined, true);
        let mut left = *lanes;
        if lanes.is_dense() {
            // A block is cut after a load that gives addresses, and then nothing else hides its miss or the next wave's.
            prefetch(lanes.hull().start, 2 * GRANULE_BYTES as usize);
        } else if lanes.hull().end - lanes.hull().start > 16 * PAGE_BYTES {
            let is_gather = access.class == Class::Read && lanes.spread.stride().is_none() && !view.ended.is_empty();
            left.mask = if is_gather { gather(&mut thread.regions, dispatch, lanes, this, &view) } else { left.mask };
            left.runs().for_each(|run| thread.regions.prefetch(run.start));
        }
        let mut outsider: Option<(u64, Arc<Agent>, bool)> = None;
        thread.regions.each_page(
            &dispatch.checker.shadow,
            left.runs(),
            #[inline(always)]
            |page, part| {
                if follows_bits && is_store {
                    page.undefined.set(&part, false);
                } else if follows_bits {
                    is_defined &= page.undefined.first_in(&part).is_none();
                }
                for span in page.spans.iter().filter(|span| span.is_write || access.class.writes()) {
                    if thread.followed_outsider.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &span.agent))
                        && !access.class.is_atomic()
                        && let Some(address) = span.first_in(&part)
                    {
                        match dispatch.follows(&span.agent) {
                            true => thread.followed_outsider = Some(span.agent.clone()),
                            false => _ = outsider.get_or_insert((address, span.agent.clone(), span.is_write)),
                        }
                    }
                }
                for part in cut(part, GRANULE_BYTES) {
                    let granules = page.granules_to_enter();
                    let (granule, number) = (part.start / GRANULE_BYTES * GRANULE_BYTES, Page::granule(part.start));
                    let mut is_covered = false;
                    for this in this.copies(&part) {
                        let suspect = |mark| thread.suspects.push(Suspect { granule, mark });
                        is_covered = granules.enter(number, this, &view, suspect);
                    }
                    if is_covered
                        && granules.is_spent(number, &view)
                        && page.undefined.first_in(&(granule..granule + GRANULE_BYTES)).is_none()
                        && page.spans.iter().all(|span| !span.is_write || dispatch.agent.after.has(span.agent.stamp))
                    {
                        thread.spent.add(granule);
                    }
                }
            },
        );
        self.note_definedness(access, is_defined);
        self.note_habits(access, lanes);
        if !self.thread.suspects.is_empty() {
            self.judge_suspects(access, lanes);
        }
        if let Some((address, agent, is_write)) = outsider {
            self.report_outsider(access, lanes, address, &agent, is_write);
        }
        if access.class.is_atomic() {
            self.synchronise(access, lanes);
        } else {
            self.note_plain(access);
        }
    }
}

/// Whether a lane's bytes are too far out of line to be accessed in one step.
#[inline]
pub fn is_misaligned(lanes: &Lanes) -> bool {
    let bits = |offset: &u32| offset.wrapping_add(lanes.base as u32);
    let is_off = |bits: u32| bits & (lanes.bytes - 1) != 0;
    matches!(lanes.bytes, 2 | 4 | 8)
        && is_off(lanes.offsets.iter().map(bits).fold(0, |all, bits| all | bits))
        && wavetank_machine::each_lane(lanes.mask).any(|lane| is_off(bits(&lanes.offsets[lane])))
}
