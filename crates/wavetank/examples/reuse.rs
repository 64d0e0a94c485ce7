//! A tool of one's own: how often does a kernel read each word of global memory?
//!
//! `cargo run --example reuse` runs a three-point stencil, whose words are mostly read three times.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use wavetank::{AccessKind, Arg, DispatchEvent, Error, MemoryEvent, Module, Observer, Settings, Shape, Space};

/// The reads of each address in the running dispatch.
#[derive(Default)]
struct Reuse(Mutex<HashMap<u64, u32>>);

impl Observer for Reuse {
    fn memory_access(&self, access: &MemoryEvent) {
        if access.space == Space::Global && access.kind == AccessKind::Load && access.bytes == 4 {
            let mut reads = self.0.lock().unwrap();
            access.addresses.iter().for_each(|&address| *reads.entry(address).or_default() += 1);
        }
    }

    fn dispatch_end(&self, dispatch: &DispatchEvent) {
        let mut words = BTreeMap::<u32, u32>::new();
        self.0.lock().unwrap().drain().for_each(|(_, times)| *words.entry(times).or_default() += 1);
        words.iter().for_each(|(times, count)| println!("{}: {count} words read {times} times", dispatch.kernel));
    }
}

fn main() -> Result<(), Error> {
    let settings = Settings { observer: Some(Arc::new(Reuse::default())), ..Settings::checked() };
    let module = Module::from_assembly(include_str!("stencil.s"), &settings)?;
    let (x, mut y): (Vec<f32>, _) = ((0..258).map(|index| index as f32).collect(), vec![0.0f32; 256]);
    let run = module.launch(None, &Shape::linear(4, 64), &[Arg::output(&mut y), Arg::input(&x)])?;
    println!("y starts with {:?}; {} findings", &y[..3], run.findings.len());
    Ok(())
}
