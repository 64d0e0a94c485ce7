//! An access to LDS or scratch.

use std::ops::Range;

use wavetank_device::WaveId;
use wavetank_machine::each_lane;

use super::lds_shadow::Mark;
use super::races::{Other, Problem, Whose};
use super::{Access, Lanes};
use crate::order::Queue;
use crate::sites::{Action, Class};
use crate::watch::Watch;

impl Watch<'_> {
    /// `saved` is for [`LdsShadow::enter`](super::LdsShadow::enter).
    #[inline(always)]
    pub fn access_lds(&mut self, access: &Access, lanes: &Lanes, saved: &mut Option<Range<u32>>) {
        let hull = lanes.hull();
        if hull.start >= hull.end || hull.end > self.lds.bytes {
            return self.access_lds_in_part(access, lanes);
        }
        if let Some(arrays) = &self.dispatch.arrays {
            self.check_arrays(arrays, access, lanes);
        }
        if self.thread.is_defined {
            let is_defined = self.lds_bits.follow(access.site.action, lanes);
            self.note_definedness(access, is_defined);
        }
        if access.site.action != Action::Read {
            self.check_store(access, lanes);
        }
        if !self.dispatch.finds_lds_races || self.order.is_exhausted() {
            return;
        }
        let (index, queue) = (self.wave.index(), access.site.queue.unwrap_or(Queue::Lds));
        let (order, met) = (&*self.order, &mut self.thread.met_in_lds);
        let this = Mark::new(access.number, index, access.class, queue, order.now);
        self.lds.enter(this, lanes, saved, order, |word, earlier| {
            let is_next_in_line = earlier.wave() == index && earlier.queue() == queue;
            if !is_next_in_line && !earlier.is_behind(index, order) {
                met.push((word, earlier));
            }
        });
        self.note_habits(access, lanes);
        if !self.thread.met_in_lds.is_empty() {
            self.judge_lds(access, lanes);
        }
        if access.class.is_atomic() {
            let bytes = hull.start as u32..hull.end as u32;
            if access.returns {
                self.order.acquire_in_lds(index, &bytes);
            }
            self.order.release_in_lds(index, bytes, queue);
        }
    }

    #[inline(never)]
    fn access_lds_in_part(&mut self, access: &Access, lanes: &Lanes) {
        let offsets = wrapped(lanes);
        let inside = self.check_segment(access, &Lanes::new(0, &offsets, lanes.mask, lanes.bytes), self.lds.bytes);
        if inside != 0 {
            self.access_lds(access, &Lanes::new(0, &offsets, inside, lanes.bytes), &mut None);
        }
    }

    #[inline(never)]
    fn judge_lds(&mut self, access: &Access, lanes: &Lanes) {
        let (mut met, mut last) = (std::mem::take(&mut self.thread.met_in_lds), None);
        for (word, earlier) in met.drain(..) {
            let known = last.filter(|&(mark, _)| mark == earlier);
            let verdict = known.map_or_else(|| self.judge_in_lds(access, lanes, earlier), |(_, verdict)| verdict);
            last = Some((earlier, verdict));
            match verdict {
                Some((problem, other)) if self.may_be_same_value(access, &other) => {
                    self.ask(access, 4 * word as u64, earlier.bytes(), problem, other);
                }
                Some((problem, other)) if known.is_none() => {
                    let address = 4 * word as u64 + u64::from(earlier.bytes().trailing_zeros());
                    self.report_race(access, lanes.lane_at(address), address, problem, &other);
                }
                _ => {}
            }
        }
        self.thread.met_in_lds = met;
    }

    fn judge_in_lds(&mut self, access: &Access, lanes: &Lanes, mark: Mark) -> Option<(Problem, Other)> {
        let (index, earlier, later) = (self.wave.index(), self.site(mark.site())?, &access.site);
        if mark.is_behind(index, self.order) {
            return None;
        }
        // Atomic loads and stores are the plain instructions here, so only what a wave does with them tells.
        let awaits = |this: &Self, site: &crate::sites::Site| match site.action {
            Action::Write => false,
            Action::CompareSwap => true,
            _ => this.polling_now(access, site).is_some(),
        };
        // A flag is garbage until some write to it is ordered before the wait.
        let may_be_garbage = self.order.seen(index).is_empty() && (self.wave.last_write == 0 || later.is_update());
        if mark.wave() != index && mark.class().writes() && !may_be_garbage && awaits(self, later) {
            match mark.class() {
                Class::Write if mark.queue() == Queue::Lds => self.order.acquire_flag(index, mark.wave(), mark.time),
                _ => self.order.acquire_in_lds(index, &(lanes.hull().start as u32..lanes.hull().end as u32)),
            }
            if mark.class().is_atomic() || mark.queue() == Queue::Lds {
                return None;
            }
        }
        let is_flag = later.queue == Some(Queue::Lds) || later.is_update();
        let (read, write) = if mark.class() == Class::Read { (&earlier, later) } else { (later, &earlier) };
        if is_flag && access.class.writes() && awaits(self, &earlier) || write.is_update() && self.starts_update(read) {
            return None;
        }
        let is_ordered = mark.wave() == index || mark.time < self.order.seen(index).of(mark.wave()).issued;
        let wave = WaveId { wave: mark.wave() as u32, ..self.wave.id };
        let other = Other { site: earlier, wave, whose: Whose::Wave, number: 0 };
        Some((if is_ordered { Problem::InFlight } else { Problem::Unordered }, other))
    }

    /// Scratch is private, so it only has bounds and definedness.
    pub fn access_scratch(&mut self, access: &Access, lanes: &Lanes) {
        let (size, count) = (u64::from(self.wave.scratch_bytes), self.wave.lanes as u64);
        let offsets = wrapped(lanes);
        let inside = self.check_segment(access, &Lanes::new(0, &offsets, lanes.mask, lanes.bytes), size);
        if let Some(arrays) = self.dispatch.arrays.as_ref().filter(|_| inside != 0) {
            self.check_arrays(arrays, access, &Lanes::new(0, &offsets, inside, lanes.bytes));
        }
        if !self.thread.is_defined || inside == 0 {
            return;
        }
        let mut is_defined = true;
        let (bits, is_uniform) = (self.wave.scratch_bits(), lanes.spread.stride() == Some(0));
        let first = u64::from(offsets[inside.trailing_zeros() as usize]);
        if is_uniform && (first | u64::from(lanes.bytes)).is_multiple_of(4) {
            let (lane, width) = (u64::from(inside.trailing_zeros()), 4 * inside.count_ones());
            for word in first / 4..(first + u64::from(lanes.bytes)) / 4 {
                is_defined &= bits.follow(access.site.action, &Lanes::whole(4 * (word * count + lane), width));
            }
        } else {
            for lane in each_lane(inside) {
                let start = u64::from(offsets[lane]);
                for part in super::lanes::cut(start..start + u64::from(lanes.bytes), 4) {
                    let start = (part.start / 4 * count + lane as u64) * 4 + part.start % 4;
                    is_defined &= bits.follow(access.site.action, &Lanes::whole(start, (part.end - part.start) as u32));
                }
            }
        }
        self.note_definedness(access, is_defined);
    }

    /// gfx9 reaches scratch through a buffer descriptor, and gfx1250 through flat addresses.
    pub(super) fn access_scratch_by_address(&mut self, access: &Access, lanes: &Lanes) {
        let Range { start, end } = self.wave.scratch_range;
        let outside = each_lane(lanes.mask).find(|&lane| lanes.of(lane).end > end);
        if let Some(arrays) = self.dispatch.arrays.as_ref().filter(|_| outside.is_none()) {
            let row = 4 * self.wave.lanes as u64;
            let private = |lane| (lanes.of(lane).start.wrapping_sub(start) / row * 4 + lanes.of(lane).start % 4) as u32;
            let offsets: Vec<u32> = (0..lanes.offsets.len()).map(private).collect();
            self.check_arrays(arrays, access, &Lanes::new(0, &offsets, lanes.mask, lanes.bytes));
        }
        if let Some(lane) = outside {
            let offset = (lanes.of(lane).start - start) / (4 * self.wave.lanes as u64) * 4;
            self.report_outside_segment(access, lane, offset, "scratch", self.wave.scratch_bytes.into());
        } else if self.thread.is_defined {
            let within = Lanes { base: lanes.base.wrapping_sub(start), ..*lanes };
            let is_defined = self.wave.scratch_bits().follow(access.site.action, &within);
            self.note_definedness(access, is_defined);
        }
    }
}

/// Each lane's address in a segment, where addresses have 32 bits.
#[inline]
fn wrapped(lanes: &Lanes) -> arrayvec::ArrayVec<u32, 64> {
    lanes.offsets.iter().map(|offset| offset.wrapping_add(lanes.base as u32)).collect()
}
