//! Who accesses global memory: dispatches, whose waves have numbers, and work that is no kernel.

use std::ops::Range;
use std::sync::Arc;

use wavetank_device::WaveId;

use crate::host::{Clock, Stamp};

/// The bits of a wave's number.
pub const WAVE_BITS: u32 = 33;

/// A piece of work, as shadow memory knows it also after it has ended.
pub struct Agent {
    /// What it is, such as "hipMemcpyAsync". A dispatch has none.
    pub label: Option<Arc<str>>,
    pub stamp: Stamp,
    /// The work that it follows.
    pub after: Clock,
    /// The numbers of a dispatch's waves. Empty once a process has used them all up.
    pub waves: Range<u64>,
    /// It follows all waves from this number up to its own.
    pub follows_from: u64,
    workgroups: [u32; 3],
    /// Each workgroup takes two to this power of the numbers.
    shift: u32,
}

impl Agent {
    /// A copy, a fill, or a stretch of the host's own accesses.
    pub fn outside_kernels(label: Arc<str>, stamp: Stamp, after: Clock) -> Agent {
        let (waves, follows_from, workgroups, shift) = Default::default();
        Agent { label: Some(label), stamp, after, waves, follows_from, workgroups, shift }
    }

    /// The place of a wave's workgroup in the grid.
    #[inline]
    pub fn workgroup_of(&self, wave: u64) -> u64 {
        (wave - self.waves.start) >> self.shift
    }

    /// A wave's number within its workgroup.
    #[inline]
    pub fn member_of(&self, wave: u64) -> usize {
        ((wave - self.waves.start) % (1 << self.shift)) as usize
    }

    pub fn id_of(&self, wave: u64) -> WaveId {
        let (index, [across, down, _]) = (self.workgroup_of(wave), self.workgroups.map(u64::from));
        let workgroup = [index % across, index / across % down, index / across / down].map(|at| at as u32);
        WaveId { workgroup, wave: self.member_of(wave) as u32 }
    }

    /// The numbers of a workgroup's waves.
    #[inline]
    pub fn waves_at(&self, position: [u32; 3]) -> Range<u64> {
        if self.waves.is_empty() {
            return 0..0;
        }
        let ([x, y, z], [across, down, _]) = (position.map(u64::from), self.workgroups.map(u64::from));
        let first = self.waves.start + (((z * down + y) * across + x) << self.shift);
        first..first + (1 << self.shift)
    }
}

/// Every dispatch so far, in order.
#[derive(Default)]
pub struct History(Vec<Arc<Agent>>);

impl History {
    pub fn add(&mut self, stamp: Stamp, after: Clock, workgroups: [u32; 3], waves_each: u32) -> Arc<Agent> {
        let (first, shift) = (self.0.last().map_or(1, |last| last.waves.end), waves_each.next_power_of_two().ilog2());
        let count = workgroups.into_iter().map(u64::from).try_fold(1 << shift, u64::checked_mul);
        let end = count.and_then(|count| first.checked_add(count)).filter(|&end| end <= 1 << WAVE_BITS);
        let follows_from = self.0.last().filter(|last| after.has(last.stamp)).map_or(first, |last| last.follows_from);
        let waves = first..end.unwrap_or(first);
        let agent = Agent { label: None, stamp, after, waves, follows_from, workgroups, shift };
        self.0.push_mut(Arc::new(agent)).clone()
    }

    pub fn of_wave(&self, wave: u64) -> Arc<Agent> {
        self.0[self.0.partition_point(|agent| agent.waves.end <= wave)].clone()
    }
}
