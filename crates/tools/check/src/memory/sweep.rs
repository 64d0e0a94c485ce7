//! Many reads of LDS through one address register, as in a GEMM's inner loop. Mostly they are checked as one.

use std::ops::Range;
use std::sync::Arc;

use super::Lanes;
use super::lds_shadow::Mark;
use crate::order::{Queue, Time};
use crate::sites::{Action, Class};
use crate::watch::Watch;

const WAYS: usize = 4;

/// One of a sweep's reads. Its place and time count from the first one's.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub site: u32,
    pub distance: i32,
    pub delay: Time,
}

/// Reads of one size, with no other kind of access to LDS among them.
#[derive(Debug)]
pub struct Sweep {
    pub members: Arc<[Member]>,
    /// The least and the greatest distance.
    reach: [i32; 2],
}

/// A sweep that has read only defined bytes.
#[derive(Default)]
struct Defined {
    /// Its first site, base and mask, and [`Bits::losses`](crate::undefined::Bits::losses).
    key: (u32, u64, u64, u64),
    offsets: Vec<u32>,
}

/// A wave's recent sweeps, which a loop repeats.
#[derive(Default)]
pub struct Swept([Defined; WAYS]);

impl Swept {
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|known| known.offsets.clear());
    }
}

impl Sweep {
    pub fn new(members: Vec<Member>) -> Sweep {
        let distances = members.iter().map(|member| member.distance);
        Sweep { reach: [distances.clone().fold(0, i32::min), distances.fold(0, i32::max)], members: members.into() }
    }
}

impl Watch<'_> {
    /// Records a whole sweep if it has nothing to show, and says so. Its first read has been issued, for these lanes.
    #[inline(never)]
    pub fn sweep(&mut self, sweep: &Sweep, lanes: &Lanes) -> bool {
        let (hull, [least, most]) = (lanes.hull(), sweep.reach.map(i64::from));
        let all = hull.start.wrapping_add_signed(least)..hull.end.saturating_add_signed(most);
        if all.start > hull.start || hull.start >= hull.end || all.end > self.lds.bytes {
            return false;
        }
        if self.dispatch.arrays.is_some() || self.thread.is_defined && !self.is_all_defined(sweep, lanes, &all) {
            return false;
        }
        let first = Mark::new(sweep.members[0].site, self.wave.index(), Class::Read, Queue::Lds, self.order.now);
        !self.dispatch.finds_lds_races
            || self.order.is_exhausted()
            || self.lds.log_sweep(first, &sweep.members, lanes, all, self.order)
    }

    fn is_all_defined(&mut self, sweep: &Sweep, lanes: &Lanes, all: &Range<u64>) -> bool {
        let (key, known) =
            ((sweep.members[0].site, lanes.base, lanes.mask, self.lds_bits.losses), &mut self.wave.swept.0);
        if known.iter().any(|known| known.key == key && known.offsets == lanes.offsets) {
            return true;
        }
        let moved = |member: &Member| Lanes { base: lanes.base.wrapping_add_signed(member.distance.into()), ..*lanes };
        let is_defined = self.lds_bits.follow(Action::Read, &Lanes::whole(all.start, (all.end - all.start) as u32))
            || sweep.members.iter().all(|member| self.lds_bits.follow(Action::Read, &moved(member)));
        if is_defined {
            known.rotate_right(1);
            known[0].key = key;
            lanes.offsets.clone_into(&mut known[0].offsets);
        }
        is_defined
    }
}
