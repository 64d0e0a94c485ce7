//! The JIT against the interpreter, on random IR. `WAVETANK_SEEDS=FIRST..END` runs other seeds.

mod fused;
mod generator;
mod mappings;
mod text;
mod tools;

use std::ops::Range;
use std::sync::Arc;

use generator::{
    BUFFER_BYTES, BUFFER_REGISTER, Branches, CODE_BYTES, COLUMN_REGISTER, Generator, LDS_BYTES, REGISTERS,
    SCRATCH_BYTES, awkward_word,
};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_interp::Interpreter;
use wavetank_ir::{Builder, Frontend, Location, scalar};
use wavetank_machine::{Backend, Cause, Denial, Mapping, Memory, Outcome, Reach, Runner, Scratch, Wave};
use wavetank_x86::{InstructionSet, Jit, preview};

/// Code, then the buffer, then scratch, each a mapping of its own.
const PARTS: [usize; 3] = [CODE_BYTES, BUFFER_BYTES, SCRATCH_BYTES * 64];

struct Machine {
    memory: Memory,
    starts: [u64; 3],
    _storage: Vec<u64>,
}

impl Machine {
    #[allow(unsafe_code, reason = "the test provides guest memory")]
    fn new() -> Machine {
        let (memory, mut storage) = (Memory::default(), vec![0u64; 1 << 14]);
        let starts = [0, 1, 2].map(|part| storage.as_mut_ptr() as u64 + (part << 15));
        for (start, bytes) in starts.into_iter().zip(PARTS) {
            // SAFETY: the machine owns the storage, and reaches it only through the mappings.
            unsafe { memory.map(Mapping { range: start..start + bytes as u64, writable: true, label: String::new() }) };
        }
        Machine { memory, starts, _storage: storage }
    }

    /// Runs one wave from a random state, and lists all that can be seen afterwards. A fault gives only itself.
    fn run(&self, runner: &mut dyn Runner, lanes: usize, seed: u64) -> Result<Vec<(String, Vec<u32>)>, String> {
        let (mut random, mut wave, memory) = (SmallRng::seed_from_u64(seed), Wave::default(), self.memory.pin());
        let mut noise = |bytes: usize| -> Vec<u8> {
            (0..bytes / 4).flat_map(|_| awkward_word(&mut random).to_le_bytes()).collect()
        };
        let mut lds = noise(LDS_BYTES);
        (1..3).for_each(|part| memory.write(self.starts[part], &noise(PARTS[part])).unwrap());
        wave.location = Location::entry(self.starts[0], lanes, 0);
        wave.scratch = Scratch { base: self.starts[2], bytes_per_lane: SCRATCH_BYTES as u32 };
        wave.scalars[..REGISTERS.into()].fill_with(|| awkward_word(&mut random));
        wave.vectors_mut()[..usize::from(REGISTERS) * lanes].fill_with(|| awkward_word(&mut random));
        // Addresses that are regular in one wave and not in the next prove a learnt pattern wrong.
        let stride = [0, 1, 1, 1, 4, 4, 4, 8, 16, 20][random.random_range(0..10)];
        wave.vector_mut(0).iter_mut().zip(0..).for_each(|(word, lane)| *word = lane * stride);
        let period = [4, 8, 8, 8, 8, 16, 32][random.random_range(0..7)];
        wave.vector_mut(COLUMN_REGISTER.into()).iter_mut().zip(0..).for_each(|(word, lane)| *word = lane % period * 16);
        let exec: u64 =
            [!0, !0, random.random(), random.random::<u64>() & 0xff00_00ff_00ff_0f00][random.random_range(0..4)];
        for (first, bits) in
            [(scalar::EXEC, exec), (BUFFER_REGISTER, self.starts[1]), (BUFFER_REGISTER + 2, self.starts[2])]
        {
            wave.scalars[first.into()..][..2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
        }

        let mut budget = 3;
        let (outcome, counts) =
            (runner.run(&mut wave, &mut Reach::plain(&mut lds, &memory), &mut budget), runner.take_counts());
        if let Outcome::Fault(fault) = outcome {
            // Where several lanes would fault, the engines may name different ones.
            return Err(match fault.cause {
                // A slice makes several accesses to scratch before the next slice makes any.
                Cause::Memory { denial: Denial::PastScratch, .. } => format!("past scratch at {:#x}", fault.pc),
                Cause::Memory { denial, write, .. } => format!("{denial:?} at {:#x}, write: {write}", fault.pc),
                _ => format!("{fault:x?}"),
            });
        }
        let event = matches!(outcome, Outcome::Event { .. });
        let words = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let progress = vec![event.into(), budget, wave.location.pc as u32, counts.wave_instructions as u32];
        let mut seen = vec![("progress".to_string(), progress), ("LDS".into(), words(&lds))];
        for (part, name) in [(1, "buffer"), (2, "scratch")] {
            let mut bytes = vec![0; PARTS[part]];
            memory.read(self.starts[part], &mut bytes).unwrap();
            seen.push((name.into(), words(&bytes)));
        }
        if event {
            seen.push(("scalars".into(), wave.scalars.to_vec()));
            seen.extend((0..REGISTERS).map(|number| (format!("v{number}"), wave.vector(number.into()).to_vec())));
        }
        Ok(seen)
    }
}

/// Compares the engines on one program, and gives how many of its first four waves fault.
fn compare(machine: &Machine, set: InstructionSet, seed: u64, length: u64) -> Result<u64, String> {
    let (start, lanes) = (machine.starts[0], 32 << (seed % 2));
    let generator: Arc<dyn Frontend> = match seed % 7 {
        0 => Arc::new(Branches { seed, length: length % 6, start }),
        _ => Arc::new(Generator { seed, length, start }),
    };
    // Some blocks stay drafts, and some are optimised while their wave runs.
    let draft_runs = [0, 0, 0, 2, 100][seed as usize % 5];
    let jit = Jit::with(generator.clone(), set).expect("a CPU that runs the JIT").optimising_after(draft_runs);
    let (mut runners, mut faults) = ([Interpreter::new(generator.clone()).runner(), jit.runner()], 0);
    // Enough waves, now and then, for a wrong pattern to be given up.
    for wave in 0..if seed % 16 < 2 { 24 } else { 4 } {
        let [want, got] = runners.each_mut().map(|runner| machine.run(runner.as_mut(), lanes, seed << 8 | wave));
        let failure = |what: String| {
            let block = generator.lift(&[], Builder::new(Location::entry(machine.starts[0], lanes, 0)));
            Err(format!("{set}, seed {seed}, length {length}, wave {wave}: {what}\n{block}"))
        };
        if want.as_ref().err() != got.as_ref().err() {
            return failure(format!("the JIT's fault is {:?}, and the interpreter's {:?}", got.err(), want.err()));
        }
        faults += u64::from(want.is_err() && wave < 4);
        for ((name, want), (_, got)) in want.into_iter().flatten().zip(got.into_iter().flatten()) {
            if let Some(at) = want.iter().zip(&got).position(|(want, got)| want != got) {
                return failure(format!("{name}[{at}] is {:#x}, not {:#x}", got[at], want[at]));
            }
        }
    }
    Ok(faults)
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("WAVETANK_SEEDS").unwrap_or("0..700".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_jit_agrees_with_the_interpreter() {
    let (machine, sets) =
        (Machine::new(), Vec::from_iter(InstructionSet::ALL.into_iter().filter(|set| set.is_available())));
    assert!(!sets.is_empty(), "this test needs a CPU with AVX2");
    for set in sets {
        let (mut faults, mut failures) = (0, vec![]);
        for seed in seeds() {
            let length = 2 + seed % 149;
            match compare(&machine, set, seed, length) {
                Ok(count) => faults += count,
                Err(failure) => {
                    let shortest = (1..length).find_map(|shorter| compare(&machine, set, seed, shorter).err());
                    failures.push(shortest.unwrap_or(failure));
                }
            }
            if failures.len() == 100 {
                break;
            }
        }
        failures.sort_by_key(String::len);
        assert!(
            failures.is_empty(),
            "{} fail; the shortest:\n{}",
            failures.len(),
            failures[..failures.len().min(8)].join("\n")
        );
        assert!(faults <= seeds().count() as u64, "more than a quarter of the waves fault, so too little was compared");
        println!("{set} agrees on seeds {:?}", seeds());
    }
}

/// The test above runs AVX-512 code only on a CPU that has it. This much can be checked anywhere.
#[test]
fn avx512_code_can_be_encoded() {
    let (machine, mut wave, mut lds) = (Machine::new(), Wave::default(), vec![0; LDS_BYTES]);
    for seed in seeds() {
        let generator = Arc::new(Generator { seed, length: 2 + seed % 149, start: machine.starts[0] });
        wave.location = Location::entry(machine.starts[0], 32 << (seed % 2), 0);
        wave.scalars[scalar::EXEC.into()..][..2].fill(if seed % 4 < 2 { !0 } else { 0xff });
        let code = preview(generator, InstructionSet::Avx512, &mut wave, &mut lds, &machine.memory.pin()).unwrap();
        assert!(!code.contains("(bad)") && !code.contains("vtestps"), "seed {seed}:\n{code}");
    }
}
