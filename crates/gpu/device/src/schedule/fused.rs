//! Describes a workgroup to a back end that may run all its waves as one piece of code.

use wavetank_machine::{Fused, Input, Wave, Workgroup, WorkgroupKey};

use crate::plan::{Plan, WorkgroupStart};

/// An offer that is taken earns so many more, up to a limit. With none left, one workgroup in `REST` is offered.
const OFFERS_FOR_A_HIT: u32 = 2;
const MOST_OFFERS: u32 = 32;
/// A prime, so as not to keep step with a grid's rows.
const REST: u64 = 31;

/// Spares a thread the cost of offers that are mostly declined.
pub(super) struct Backoff {
    offers_left: u32,
    passed_over: u64,
}

impl Backoff {
    pub const START: Backoff = Backoff { offers_left: MOST_OFFERS, passed_over: 0 };

    /// If the next workgroup is to be offered: how many weren't since the last.
    #[inline]
    pub fn next(&mut self) -> Option<u64> {
        if self.offers_left == 0 && self.passed_over + 1 < REST {
            self.passed_over += 1;
            return None;
        }
        Some(std::mem::take(&mut self.passed_over))
    }

    #[inline]
    pub fn note(&mut self, answer: &Fused) {
        self.offers_left = match answer {
            Fused::Declined => self.offers_left.saturating_sub(1),
            _ => (self.offers_left + OFFERS_FOR_A_HIT).min(MOST_OFFERS),
        };
    }
}

pub(super) struct Offer<'a> {
    plan: &'a Plan,
    key: &'a WorkgroupKey,
    start: &'a WorkgroupStart,
    passed_over: u64,
    is_watched: bool,
}

impl<'a> Offer<'a> {
    /// There is none for a partial workgroup, or one with scratch.
    #[inline]
    pub fn of(plan: &'a Plan, start: &'a WorkgroupStart, passed_over: u64, is_watched: bool) -> Option<Self> {
        let key = plan.key.as_ref().filter(|_| plan.grid.partial_axes(start.position) == 0)?;
        Some(Offer { plan, key, start, passed_over, is_watched })
    }
}

impl Workgroup for Offer<'_> {
    fn key(&self) -> &WorkgroupKey {
        self.key
    }

    fn waves(&self) -> Vec<Wave> {
        let started = |start| {
            let mut wave = Wave::default();
            self.plan.start(&mut wave, self.start, start, 0);
            wave
        };
        self.plan.waves_of(self.start).iter().map(started).collect()
    }

    fn input(&self, register: u16) -> Option<Input> {
        self.plan.input(register.into())
    }

    fn passed_over(&self) -> u64 {
        self.passed_over
    }

    fn is_watched(&self) -> bool {
        self.is_watched
    }

    fn grid_size(&self) -> u64 {
        self.plan.grid.cluster_count
    }
}
