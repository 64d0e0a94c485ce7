//! Describes a workgroup to a back end that may run all its waves as one piece of code.

use wavetank_machine::{Input, Wave, Workgroup, WorkgroupKey};

use crate::plan::{Plan, WorkgroupStart};

pub(super) struct Offer<'a> {
    plan: &'a Plan,
    key: &'a WorkgroupKey,
    start: &'a WorkgroupStart,
}

impl<'a> Offer<'a> {
    /// There is none for a partial workgroup, or one with scratch.
    #[inline]
    pub fn of(plan: &'a Plan, start: &'a WorkgroupStart) -> Option<Self> {
        let key = plan.key.as_ref().filter(|_| plan.grid.partial_axes(start.position) == 0)?;
        Some(Offer { plan, key, start })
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

    fn grid_size(&self) -> u64 {
        self.plan.grid.cluster_count
    }
}
