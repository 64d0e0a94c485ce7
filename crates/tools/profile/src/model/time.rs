//! The estimate of a dispatch's time: that of its busiest resource at peak rate, plus the launch.

use crate::{Counters, Estimate, Hardware};

/// Nominal: starting a dispatch and signalling its end.
const LAUNCH_SECONDS: f64 = 2e-6;
/// Nominal: the cycles until a load returns from L1, from L2 and from memory.
const LATENCIES: [f64; 3] = [100.0, 250.0, 700.0];

/// What a dispatch asks of the hardware, beyond what [`Counters`] say.
#[derive(Default)]
pub struct Demand {
    pub workgroups: u64,
    /// How many of them the GPU holds at once.
    pub resident: u64,
    pub waves: u64,
    /// Cycles of one SIMD.
    pub vector_cycles: u64,
    /// Cycles of one compute unit.
    pub matrix_cycles: f64,
    pub scalar_instructions: u64,
    /// Waits don't count.
    pub issued_instructions: u64,
    /// How often a wave starts on global loads that it then waits for.
    pub round_trips: u64,
}

pub fn estimate(hardware: &Hardware, demand: &Demand, counters: &Counters) -> Estimate {
    let (workgroups, simds) = (demand.workgroups.max(1), f64::from(hardware.simds_per_cu));
    // The part of all work that falls to the busiest of some units.
    let share = |units: u32| workgroups.div_ceil(units.into()) as f64 / workgroups as f64;
    let on_unit = |cycles: f64| cycles * share(hardware.compute_units) / hardware.hertz();
    let line_bytes = f64::from(hardware.line_bytes());
    let scratch_lines = (counters.scratch.bytes_read + counters.scratch.bytes_written) as f64 / line_bytes;
    // gfx9 has one scalar unit in a compute unit, and visits each SIMD every fourth cycle.
    let (scalar_units, issue_cycles) = if hardware.is_gfx9() { (1.0, 4.0) } else { (simds, 1.0) };

    // However idle the GPU is, each round of workgroups lasts as long as one wave.
    let [l1, l2] = [counters.l1_hit_rate, counters.l2_hit_rate].map(|rate| rate.unwrap_or(0.0));
    let latency = l1 * LATENCIES[0] + (1.0 - l1) * (l2 * LATENCIES[1] + (1.0 - l2) * LATENCIES[2]);
    let own_cycles = (demand.issued_instructions as f64 * issue_cycles).max(demand.vector_cycles as f64);
    let all_waves = own_cycles.max(demand.matrix_cycles * simds).max(demand.round_trips as f64 * latency);
    let rounds = workgroups.div_ceil(demand.resident.max(1)) as f64;

    let l2_cycles = counters.l2_requests as f64 * line_bytes / hardware.l2_bytes_a_cycle();
    let limits = [
        ("matrix", on_unit(demand.matrix_cycles)),
        ("vector", on_unit(demand.vector_cycles as f64 / simds)),
        ("scalar", on_unit(demand.scalar_instructions as f64 / scalar_units)),
        ("lds", on_unit(counters.lds_cycles as f64)),
        ("memory", counters.memory_bytes as f64 / (f64::from(hardware.memory_gb_per_s) * 1e9)),
        ("l2", l2_cycles * share(hardware.dies) / hardware.hertz()),
        ("l1", on_unit(counters.cache_lines as f64 + scratch_lines)),
        ("latency", rounds * all_waves / demand.waves.max(1) as f64 / hardware.hertz()),
    ];
    let slowest = limits.iter().fold(0.0, |slowest, &(_, seconds)| seconds.max(slowest));
    let limits = limits.into_iter().chain([("launch", LAUNCH_SECONDS)]);
    Estimate::new(LAUNCH_SECONDS + slowest, limits.map(|(name, seconds)| (name.into(), seconds)).collect())
}
