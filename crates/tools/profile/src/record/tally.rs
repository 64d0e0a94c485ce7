//! One thread's counts for the dispatch that it is working on.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::backlog::Runs;
use super::fragment::{Destination, Fragment, Registers, TRACED};
use crate::Traffic;
use crate::model::{Banks, Cost, Trace, lines};

/// After its first runs, a fragment's addresses are modelled once in about this many.
const SAMPLING_PERIOD: u32 = 64;
/// So many of each fragment's first runs are modelled in any case.
const FIRST_RUNS: u64 = 2;

/// How a thread samples.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub banks: Banks,
    pub line_bytes: u32,
    /// How many accesses it models before it starts to sample.
    pub allowance: u64,
    /// How many of a traced wave's first accesses the cache model gets.
    pub traced_accesses: u32,
}

/// What a fragment has done.
pub struct Counts {
    pub fragment: Arc<Fragment>,
    pub runs: u64,
    /// The lanes in each mask, summed over the runs.
    pub lanes: Vec<u64>,
    pub sites: Vec<SiteCounts>,
    /// The runs up to the last one that was modelled. Each sample also stands for those that were skipped before it.
    pub represented_runs: u64,
    pub modelled_runs: u64,
    next_sample: u64,
}

/// What an access in a fragment has done.
#[derive(Clone, Copy, Default)]
pub struct SiteCounts {
    /// For an irregular site, the bytes through plain buffers and through swizzled ones.
    pub bytes: [u64; 2],
    /// Over the represented runs.
    pub cost: Cost,
}

impl Counts {
    fn new(fragment: Arc<Fragment>) -> Counts {
        let (lanes, sites) = (vec![0; fragment.masks.len()], vec![SiteCounts::default(); fragment.sites.len()]);
        Counts { fragment, runs: 0, lanes, sites, represented_runs: 0, modelled_runs: 0, next_sample: 1 }
    }

    /// Adds another thread's counts of the same fragment.
    pub fn add(&mut self, other: &Counts) {
        self.runs += other.runs;
        self.represented_runs += other.represented_runs;
        self.modelled_runs += other.modelled_runs;
        for (sum, lanes) in self.lanes.iter_mut().zip(&other.lanes) {
            *sum += lanes;
        }
        for (sum, site) in self.sites.iter_mut().zip(&other.sites) {
            sum.bytes = [0, 1].map(|at| sum.bytes[at] + site.bytes[at]);
            sum.cost.add(site.cost, 1);
        }
    }
}

/// All that a thread has counted in a dispatch.
#[derive(Default)]
pub struct Tally {
    pub counts: Vec<Counts>,
    /// By the wave's position among those that are traced.
    pub traces: FxHashMap<u32, Trace>,
    /// The global and the LDS bytes of tensor copies.
    pub copied: [Traffic; 2],
    /// How many accesses the models have looked at.
    pub modelled: u64,
    setup: Setup,
    /// By the fragment's id: one more than its position in `counts`, or 0.
    positions: Vec<u32>,
    random: u32,
}

impl Tally {
    /// `positions` is all zeros.
    pub fn new(setup: Setup, positions: Vec<u32>) -> Self {
        Self { setup, positions, ..Self::default() }
    }

    /// Completes the counts, and gives back the positions.
    pub fn finish(&mut self) -> Vec<u32> {
        for Counts { fragment, runs, lanes, .. } in &mut self.counts {
            self.positions[fragment.id] = 0;
            for (mask, sum) in lanes.iter_mut().enumerate() {
                *sum += *runs * u64::from(fragment.constant_lanes(mask).unwrap_or(0));
            }
        }
        std::mem::take(&mut self.positions)
    }

    /// Adds slots of a wave's backlog. Their fragments were recorded before they got those slots.
    #[inline]
    pub(super) fn add_runs(&mut self, slots: impl IntoIterator<Item = Runs>) {
        for Runs { id, runs, lanes } in slots {
            let counts = &mut self.counts[self.positions[id] as usize - 1];
            counts.runs += runs;
            for (&mask, lanes) in counts.fragment.varying_masks.iter().zip(lanes) {
                counts.lanes[mask] += lanes;
            }
        }
    }

    #[inline]
    pub(super) fn record(&mut self, fragment: &Arc<Fragment>, registers: Registers<'_>) {
        let position = match self.positions.get(fragment.id) {
            Some(&position @ 1..) => position as usize - 1,
            _ => self.enter(fragment),
        };
        let counts = &mut self.counts[position];
        counts.runs += 1;
        for &mask in &fragment.varying_masks {
            counts.lanes[mask] += u64::from(registers.mask(fragment.masks[mask]).count_ones());
        }
        for &index in &fragment.irregular {
            let site = &fragment.sites[index];
            counts.sites[index].bytes[usize::from(registers.is_swizzled(site))] += registers.reach(fragment, site).1;
        }
        if counts.runs == counts.next_sample {
            self.sample(position, fragment, registers);
        }
        if fragment.reaches_caches
            && let Some(wave) = registers.scalars[TRACED].checked_sub(1)
        {
            self.trace(wave, fragment, registers);
        }
    }

    #[cold]
    fn enter(&mut self, fragment: &Arc<Fragment>) -> usize {
        self.positions.resize(self.positions.len().max(fragment.id + 1), 0);
        self.counts.push(Counts::new(fragment.clone()));
        self.positions[fragment.id] = self.counts.len() as u32;
        self.counts.len() - 1
    }

    /// Works out the bank conflicts and the cache lines of one run.
    #[inline(never)]
    fn sample(&mut self, position: usize, fragment: &Fragment, registers: Registers<'_>) {
        let counts = &mut self.counts[position];
        let weight = counts.runs - std::mem::replace(&mut counts.represented_runs, counts.runs);
        let (mut room, mut touched) = ([0; 64], lines::Touched::default());
        for (site, sum) in fragment.sites.iter().zip(&mut counts.sites).filter(|(site, _)| site.twin.is_none()) {
            let (mask @ 1.., bytes) = registers.reach(fragment, site) else { continue };
            let cost = match site.destination() {
                Destination::Lds => {
                    registers.addresses(site, &mut room[..fragment.lanes]);
                    self.setup.banks.cost(site, mask, &room)
                }
                Destination::Global if !registers.is_swizzled(site) => {
                    let addresses = registers.active_addresses(fragment, site, mask, &mut room);
                    touched.cost(addresses, bytes, site, self.setup.line_bytes)
                }
                _ => continue,
            };
            sum.cost.add(cost, weight);
            self.modelled += 1;
        }
        counts.modelled_runs += 1;
        self.setup.allowance = self.setup.allowance.saturating_sub(fragment.sites.len() as u64);
        // A fixed period could fall in step with a loop.
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        counts.next_sample += match self.setup.allowance {
            _ if fragment.sites.is_empty() => 0,
            0 if counts.runs >= FIRST_RUNS => 1 + u64::from((self.random >> 16) % (2 * SAMPLING_PERIOD - 1)),
            _ => 1,
        };
    }

    /// Notes the lines that a run touches, for the cache model.
    #[inline(never)]
    fn trace(&mut self, wave: u32, fragment: &Fragment, registers: Registers<'_>) {
        let trace = self.traces.entry(wave).or_default();
        if trace.accesses.len() >= self.setup.traced_accesses as usize {
            trace.is_cut_short = true;
            return;
        }
        let (mut room, mut touched) = ([0; 64], lines::Touched::default());
        for site in &fragment.sites {
            if site.destination() == Destination::Global
                && !registers.is_swizzled(site)
                && let (mask @ 1.., _) = registers.reach(fragment, site)
            {
                let addresses = registers.active_addresses(fragment, site, mask, &mut room);
                trace.push(site, touched.find(addresses, site, self.setup.line_bytes));
            }
        }
    }
}
