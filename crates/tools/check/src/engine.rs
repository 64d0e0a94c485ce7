//! Wraps an engine, so that its probes can reach the wave that it runs.

use rustc_hash::FxHashMap;
use wavetank_machine::{Cause, Counts, Engine, Fault, Outcome, Pinned, Runner, Wave};

use crate::memory::Lookups;
use crate::watch::{GroupWatch, Watch, WaveWatch};

pub struct CheckedEngine(pub Box<dyn Engine>);

impl Engine for CheckedEngine {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(CheckedRunner { inner: self.0.runner(), groups: FxHashMap::default(), lookups: Lookups::default() })
    }

    fn revalidate(&self, memory: &Pinned<'_>) {
        self.0.revalidate(memory);
    }
}

struct CheckedRunner {
    inner: Box<dyn Runner>,
    /// By the address of their LDS, which resident workgroups do not share. A workgroup stays on its thread.
    groups: FxHashMap<usize, GroupWatch>,
    lookups: Lookups,
}

impl Runner for CheckedRunner {
    fn run(&mut self, wave: &mut Wave, lds: &mut [u8], memory: &Pinned<'_>, budget: &mut u32) -> Outcome {
        let Some(mut watched) = wave.tool.take().and_then(|tool| tool.downcast::<WaveWatch>().ok()) else {
            let cause = Cause::Host("the checker was not told of this wave's start".into());
            return Outcome::Fault(Box::new(Fault { pc: wave.location.pc, cause }));
        };
        let group = self.groups.entry(lds.as_ptr().addr()).or_default();
        group.adopt(watched.name, watched.dispatch.lds_bytes);
        group.lds.switch_to(watched.name.wave as usize, watched.signals, watched.waits);
        let mut watch = Watch { wave: &mut watched, group, lookups: &mut self.lookups, memory };
        let outcome = watch.lend(|| self.inner.run(wave, lds, memory, budget));
        if let Outcome::Event { event, operand, pc } = outcome {
            watch.event(event, operand, pc, wave);
        }
        if outcome != Outcome::Ended {
            wave.tool = Some(watched);
        }
        outcome
    }

    fn take_counts(&mut self) -> Counts {
        self.inner.take_counts()
    }
}
