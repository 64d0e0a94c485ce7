//! From the counts of fragments to the figures of a dispatch.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_isa::Class;

use crate::log::{FragmentRun, SiteRun};
use crate::model::{CacheUse, Cost, Demand, estimate, scaled};
use crate::record::{Counts, Destination, Fragment, Site};
use crate::{AccessKind, Counters, Hardware, Traffic};

/// The outcome of a profiled dispatch.
pub struct Measured {
    /// Its figures.
    pub counters: Counters,
    pub(crate) fragments: Vec<(Arc<Fragment>, FragmentRun)>,
}

struct Sums<'a> {
    hardware: &'a Hardware,
    caches: &'a FxHashMap<u64, CacheUse>,
    counters: Counters,
    demand: Demand,
}

/// `copied` is the global and the LDS traffic of tensor copies.
pub fn measure(
    hardware: &Hardware,
    demand: Demand,
    mut counts: Vec<Counts>,
    caches: &FxHashMap<u64, CacheUse>,
    copied: [Traffic; 2],
) -> Measured {
    counts.sort_unstable_by_key(|counts| counts.fragment.id);
    let mut sums = Sums { hardware, caches, counters: Counters::default(), demand };
    let fragments = counts.into_iter().map(|counts| {
        sums.add_steps(&counts);
        let sites = counts.fragment.sites.iter().enumerate().map(|(index, site)| sums.add_site(&counts, index, site));
        let sites = sites.collect();
        (counts.fragment.clone(), FragmentRun(counts.fragment.id, counts.runs, counts.lanes, sites))
    });
    let fragments = fragments.collect();

    let Sums { mut counters, demand, .. } = sums;
    counters.global.add(copied[0]);
    counters.lds.add(copied[1]);
    counters.memory_bytes += copied[0].bytes_read + copied[0].bytes_written;
    counters.update_rates();
    counters.estimate = estimate(hardware, &demand, &counters);
    Measured { counters, fragments }
}

impl Sums<'_> {
    fn add_steps(&mut self, counts: &Counts) {
        let (fragment, runs, counters) = (&counts.fragment, counts.runs, &mut self.counters);
        for step in &fragment.steps {
            if runs != 0 {
                *counters.instructions.entry(step.work.name().into()).or_default() += runs;
            }
            match step.work.class {
                Class::ScalarAlu | Class::ScalarMemory => self.demand.scalar_instructions += runs,
                Class::Wait => continue,
                _ => {}
            }
            self.demand.issued_instructions += runs;
            let Some(mask) = step.exec.filter(|_| step.work.class.has_lanes()) else { continue };
            let lanes = counts.lanes[mask];
            counters.active_lanes += lanes;
            counters.available_lanes += runs * fragment.lanes as u64;
            let flops = &mut counters.flops;
            for (sum, each) in [&mut flops.f16, &mut flops.f32, &mut flops.f64].into_iter().zip(step.work.flops) {
                *sum += lanes * u64::from(each);
            }
            self.demand.vector_cycles += runs * self.hardware.vector_cycles(step.work, fragment.lanes);
            if let Some((element, operations)) = step.product {
                flops.matrix += runs * operations;
                let rate = self.hardware.matrix_flops_a_cycle(element).max(1);
                self.demand.matrix_cycles += (runs * operations) as f64 / rate as f64;
            }
        }
    }

    fn add_site(&mut self, counts: &Counts, index: usize, site: &Site) -> SiteRun {
        let (counters, destination) = (&mut self.counters, site.destination());
        let [bytes, swizzled] = match site.is_regular() {
            true => [counts.lanes[site.mask] * u64::from(site.access.bytes), 0],
            false => counts.sites[index].bytes,
        };
        self.demand.round_trips += if site.starts_round_trip { counts.runs } else { 0 };
        counters.scratch.count(site.kind, swizzled);
        match destination {
            Destination::Global => counters.global.count(site.kind, bytes),
            Destination::Scalar => counters.scalar.count(site.kind, bytes),
            Destination::Lds => counters.lds.count(site.kind, bytes),
            Destination::Scratch => counters.scratch.count(site.kind, bytes),
        }

        let sampled = counts.sites[site.twin.unwrap_or(index)].cost;
        let whole = |count| scaled(count, counts.runs, counts.represented_runs);
        let Cost { actual, ideal } = Cost { actual: whole(sampled.actual), ideal: whole(sampled.ideal) };
        if destination == Destination::Lds {
            counters.lds_cycles += actual;
            counters.lds_conflict_cycles += actual - ideal;
            return SiteRun(actual, ideal, 0, 0);
        }
        // An instruction that the cache model never met is taken to miss.
        let caches = self.caches.get(&site.pc).map_or(CacheUse::of_misses(actual), |known| known.scaled_to(actual));
        counters.cache_lines += actual;
        counters.ideal_cache_lines += ideal;
        counters.l1_requests += if site.kind == AccessKind::Load { actual } else { 0 };
        counters.l1_hits += caches.l1_hits;
        counters.l2_requests += actual - caches.l1_hits;
        counters.l2_hits += caches.l2_hits;
        counters.memory_bytes += caches.memory_lines * u64::from(self.hardware.line_bytes());
        SiteRun(actual, ideal, caches.l1_hits, caches.l2_hits)
    }
}
