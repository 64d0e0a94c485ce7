//! One thread's counts for the dispatch that it is working on.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_ir::Space;

use super::notify::Notifier;
use super::service::Request;
use super::stretch::{Destination, Registers, Stretch};
use crate::model::{Banks, Cost, Trace, lines};
use crate::{MemoryEvent, Observer, Traffic, WaveId};

/// After its first runs, a stretch's addresses are modelled once in about this many.
const SAMPLING_PERIOD: u32 = 64;
/// So many of each stretch's first runs are modelled in any case.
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

/// What a stretch has done.
pub struct Counts {
    pub stretch: Arc<Stretch>,
    pub runs: u64,
    /// The lanes in each mask, summed over the runs.
    pub lanes: Vec<u64>,
    pub sites: Vec<SiteCounts>,
    /// The runs up to the last one that was modelled. Each sample also stands for those that were skipped before it.
    pub represented_runs: u64,
    pub modelled_runs: u64,
    next_sample: u64,
}

/// What an access in a stretch has done.
#[derive(Clone, Copy, Default)]
pub struct SiteCounts {
    /// For an irregular site, the bytes through plain buffers and through swizzled ones.
    pub bytes: [u64; 2],
    /// Over the represented runs.
    pub cost: Cost,
}

impl Counts {
    fn new(stretch: Arc<Stretch>) -> Counts {
        let (lanes, sites) = (vec![0; stretch.masks.len()], vec![SiteCounts::default(); stretch.sites.len()]);
        Counts { stretch, runs: 0, lanes, sites, represented_runs: 0, modelled_runs: 0, next_sample: 1 }
    }

    /// Adds another thread's counts of the same stretch.
    pub fn add(&mut self, other: &Counts) {
        self.runs += other.runs;
        self.represented_runs += other.represented_runs;
        self.modelled_runs += other.modelled_runs;
        self.lanes.iter_mut().zip(&other.lanes).for_each(|(sum, lanes)| *sum += lanes);
        for (sum, site) in self.sites.iter_mut().zip(&other.sites) {
            sum.bytes = [0, 1].map(|at| sum.bytes[at] + site.bytes[at]);
            sum.cost.add(site.cost, 1);
        }
    }
}

/// All that a thread has counted since [`Tally::begin`].
#[derive(Default)]
pub struct Tally {
    pub counts: Vec<Counts>,
    /// By the wave's position among those that are traced.
    pub traces: FxHashMap<u32, Trace>,
    /// The global and the LDS bytes of tensor copies.
    pub copied: [Traffic; 2],
    /// How many accesses the models have looked at.
    pub modelled: u64,
    pub notifier: Notifier,
    pub(super) request: Option<(Request, WaveId)>,
    setup: Setup,
    /// By the stretch's id: one more than its position in `counts`, or 0.
    positions: Vec<u32>,
    random: u32,
}

thread_local! {
    /// It is empty outside dispatches. With no destructor, probes needn't ask whether it is still there.
    static TALLY: ManuallyDrop<RefCell<Option<Tally>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// [`Tally::positions`] between dispatches, when it is all zeros.
    static POSITIONS: Cell<Vec<u32>> = const { Cell::new(Vec::new()) };
}

impl Tally {
    #[inline]
    pub(super) fn with<T>(work: impl FnOnce(&mut Tally) -> T) -> T {
        TALLY.with(|tally| work(tally.borrow_mut().as_mut().expect("probes run only in a profiled dispatch")))
    }

    /// Starts this thread's part in a dispatch.
    pub fn begin(setup: Setup, observer: Option<Arc<dyn Observer>>) {
        let notifier = Notifier { observer, panic: None };
        TALLY.with(|tally| {
            tally.replace(Some(Tally { setup, notifier, positions: POSITIONS.take(), ..Tally::default() }))
        });
    }

    /// Ends it, and gives what it has counted.
    pub fn end() -> Tally {
        let mut ended = TALLY.with(|tally| tally.take()).unwrap_or_default();
        for Counts { stretch, runs, lanes, .. } in &mut ended.counts {
            ended.positions[stretch.id] = 0;
            for (mask, sum) in lanes.iter_mut().enumerate() {
                *sum += *runs * u64::from(stretch.constant_lanes(mask).unwrap_or(0));
            }
        }
        POSITIONS.set(std::mem::take(&mut ended.positions));
        ended
    }

    /// Adds a slot of a wave's backlog. Its stretch was recorded before it got that slot.
    #[inline]
    pub(super) fn add_runs(&mut self, [id, runs]: [u32; 2]) {
        if runs != 0 {
            self.counts[self.positions[id as usize] as usize - 1].runs += u64::from(runs);
        }
    }

    #[inline]
    pub(super) fn record(&mut self, stretch: &Arc<Stretch>, registers: Registers<'_>) {
        let position = match self.positions.get(stretch.id) {
            Some(&position @ 1..) => position as usize - 1,
            _ => self.enter(stretch),
        };
        let counts = &mut self.counts[position];
        counts.runs += 1;
        for &mask in &stretch.varying_masks {
            counts.lanes[mask] += u64::from(registers.mask(stretch.masks[mask]).count_ones());
        }
        for &index in &stretch.irregular {
            let site = &stretch.sites[index];
            counts.sites[index].bytes[usize::from(registers.is_swizzled(site))] += registers.reach(stretch, site).1;
        }
        if counts.runs == counts.next_sample {
            self.sample(position, stretch, registers);
        }
        if stretch.reaches_caches
            && let Some(wave) = registers.tag().traced
        {
            self.trace(wave, stretch, registers);
        }
        if self.notifier.observer.is_some() {
            self.notifier.announce(stretch, registers);
        }
    }

    pub(super) fn record_copy(&mut self, event: &MemoryEvent<'_>) {
        self.copied[usize::from(event.space == Space::Lds)].count(event.kind, event.bytes.into());
        self.notifier.call(|observer| observer.memory_access(event));
    }

    #[cold]
    fn enter(&mut self, stretch: &Arc<Stretch>) -> usize {
        self.positions.resize(self.positions.len().max(stretch.id + 1), 0);
        self.counts.push(Counts::new(stretch.clone()));
        self.positions[stretch.id] = self.counts.len() as u32;
        self.counts.len() - 1
    }

    /// Works out the bank conflicts and the cache lines of one run.
    #[inline(never)]
    fn sample(&mut self, position: usize, stretch: &Stretch, registers: Registers<'_>) {
        let counts = &mut self.counts[position];
        let weight = counts.runs - std::mem::replace(&mut counts.represented_runs, counts.runs);
        let (mut room, mut touched) = ([0; 64], lines::Touched::default());
        for (site, sum) in stretch.sites.iter().zip(&mut counts.sites).filter(|(site, _)| site.twin.is_none()) {
            let (mask @ 1.., bytes) = registers.reach(stretch, site) else { continue };
            let cost = match site.destination() {
                Destination::Lds => {
                    registers.addresses(site, &mut room[..stretch.lanes]);
                    self.setup.banks.cost(site, mask, &room)
                }
                Destination::Global if !registers.is_swizzled(site) => {
                    let addresses = registers.active_addresses(stretch, site, mask, &mut room);
                    touched.cost(addresses, bytes, site, self.setup.line_bytes)
                }
                _ => continue,
            };
            sum.cost.add(cost, weight);
            self.modelled += 1;
        }
        counts.modelled_runs += 1;
        self.setup.allowance = self.setup.allowance.saturating_sub(stretch.sites.len() as u64);
        // A fixed period could fall in step with a loop.
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        counts.next_sample += match self.setup.allowance {
            _ if stretch.sites.is_empty() => 0,
            0 if counts.runs >= FIRST_RUNS => 1 + u64::from((self.random >> 16) % (2 * SAMPLING_PERIOD - 1)),
            _ => 1,
        };
    }

    /// Notes the lines that a run touches, for the cache model.
    #[inline(never)]
    fn trace(&mut self, wave: u32, stretch: &Stretch, registers: Registers<'_>) {
        let trace = self.traces.entry(wave).or_default();
        if trace.accesses.len() >= self.setup.traced_accesses as usize {
            trace.is_cut_short = true;
            return;
        }
        let (mut room, mut touched) = ([0; 64], lines::Touched::default());
        for site in &stretch.sites {
            if site.destination() == Destination::Global
                && !registers.is_swizzled(site)
                && let (mask @ 1.., _) = registers.reach(stretch, site)
            {
                let addresses = registers.active_addresses(stretch, site, mask, &mut room);
                trace.push(site, touched.find(addresses, site, self.setup.line_bytes));
            }
        }
    }
}
