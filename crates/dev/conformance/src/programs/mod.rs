//! Random programs, compiled by clang for each family and compared with the host's build of the same source.

mod build;
mod expression;
mod generate;
mod miscompiled;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use wavetank_api::setup::EngineKind;
use wavetank_device::{Device, Failure, FailureKind, Module, Stats};
use wavetank_isa::{Family, Target};
use wavetank_object::CodeObject;

use self::build::Build;
pub use self::build::for_riscv;
use self::generate::{GROUPS, ITEM_BYTES, ITEMS, OUTPUT_BYTES};
use self::miscompiled::Symptom;
use crate::workload::{Argument, Suite, Workload};
use crate::{engines, tools};

/// How many programs share a run of the compiler.
pub const BATCH: u64 = 25;

/// What came of one family's programs.
#[derive(Default)]
pub struct Tally {
    /// Launches that gave the host's results.
    pub passed: usize,
    /// A message for each that didn't, unless it is among those below.
    pub differences: Vec<String>,
    /// Launches that didn't, where clang is known to compile their program wrongly.
    pub miscompiled: usize,
    /// Wave instructions on the JIT.
    pub instructions: u64,
    /// Those of them that it handed to interpreter routines.
    pub interpreted: u64,
    /// Launches that `cuda` left to the CPU.
    pub fell_back: usize,
    /// What the compiler was asked to build for.
    pub targets: BTreeSet<Target>,
}

impl Tally {
    fn plus(mut self, other: Tally) -> Tally {
        self.passed += other.passed;
        self.differences.extend(other.differences);
        self.miscompiled += other.miscompiled;
        self.instructions += other.instructions;
        self.interpreted += other.interpreted;
        self.fell_back += other.fell_back;
        self.targets.extend(other.targets);
        self
    }
}

/// The programs with those seeds, built for one family in the two ways that their batch is.
/// It can leave out the builds at -O0, which take `ptxas` ten times as long.
pub fn run(family: Family, seeds: Range<u64>, engine: Option<EngineKind>, only_optimized: bool) -> Result<Tally> {
    let batches = batches(seeds);
    let expected: Result<Vec<_>> = batches.par_iter().map(|seeds| build::host_results(seeds)).collect();
    let expected = expected.context("the host's build failed, so the generator is at fault")?;
    let mut jobs = Vec::new();
    for (seeds, expected) in batches.iter().zip(&expected) {
        jobs.extend(Build::both(family, (seeds[0] / BATCH) as usize).map(|build| (build, seeds, expected)));
    }
    jobs.retain(|(build, ..)| build.optimized || !only_optimized);
    let tallies = jobs.into_par_iter().map(|(build, seeds, expected)| run_batch(build, seeds, expected, engine));
    tallies.try_reduce(Tally::default, |total, tally| Ok(total.plus(tally)))
}

/// The input file of the host's build of some programs, and what that prints.
pub fn input_and_results(seeds: &[u64]) -> Result<(Vec<u8>, Vec<u8>)> {
    Ok((generate::input(), build::host_results(seeds)?))
}

fn batches(seeds: Range<u64>) -> Vec<Vec<u64>> {
    Vec::from_iter(seeds).chunk_by(|seed, next| seed / BATCH == next / BATCH).map(Vec::from).collect()
}

/// Makes the PTX of the programs with those seeds, in both their builds.
pub fn translate(family: Family, seeds: Range<u64>, sink: crate::ptx::Sink) -> Result<()> {
    for seeds in batches(seeds) {
        for build in Build::both(family, (seeds[0] / BATCH) as usize) {
            crate::ptx::translate(build.compile(&seeds)?, [ITEMS, 1, 1], &|_| true, sink)?;
        }
    }
    Ok(())
}

/// The optimized code object of one batch.
pub(crate) fn optimized_batch(family: Family, batch: u64) -> Result<CodeObject> {
    let [_, optimized] = Build::both(family, batch as usize);
    optimized.compile(&Vec::from_iter(batch * BATCH..(batch + 1) * BATCH))
}

/// Some programs as kernels to translate, in the target's usual wave size.
pub fn as_suite(target: Target, optimized: bool, seeds: Range<u64>) -> Result<Suite> {
    let build =
        Build { processor: target, target, wave_size: target.default_wave_size(), optimized, code_object_version: 5 };
    Ok(Suite { object: build.compile(&Vec::from_iter(seeds.clone()))?, launches: seeds.map(workload).collect() })
}

fn workload(seed: u64) -> Workload {
    let input = generate::input();
    let output = input.iter().copied().cycle().take(OUTPUT_BYTES).collect();
    let [first, second] = [&input[..4], &input[8..16]].map(|bytes| Argument::Value(bytes.into()));
    let arguments = vec![Argument::Buffer("the input", input), Argument::Buffer("the output", output), first, second];
    let kernel = generate::kernel_name(seed);
    Workload { label: kernel.clone(), kernel, grid: [GROUPS, 1, 1], block: ITEMS, arguments, oracle: None }
}

fn run_batch(build: Build, seeds: &[u64], expected: &[u8], only: Option<EngineKind>) -> Result<Tally> {
    let object = build.compile(seeds)?;
    let mut miscompiled = miscompiled::seeds(build)?;
    let mut tally = Tally { targets: [build.target].into(), ..Tally::default() };
    let (mut engines, mut expected) = (engines::available(build.processor), expected.to_vec());
    engines.retain(|&it| only.is_none_or(|only| only == it));
    // `cuda` must give what the interpreter does, also where clang has compiled a program wrongly.
    if only == Some(EngineKind::Cuda) {
        let device = engines::device(build.processor, EngineKind::Interp)?;
        let module = Module::load(&device, object.clone())?;
        for (seed, expected) in seeds.iter().zip(expected.chunks_mut(OUTPUT_BYTES)) {
            if let Ok((_, output)) = output_of(&device, &module, *seed) {
                miscompiled.remove(seed);
                expected.copy_from_slice(&output);
            }
        }
        engines.push(EngineKind::Cuda);
    }
    let mut wrong_outputs = HashMap::new();
    for engine in engines {
        let device = engines::device(build.processor, engine)?;
        let module = Module::load(&device, object.clone())?;
        for (&seed, expected) in seeds.iter().zip(expected.chunks(OUTPUT_BYTES)) {
            let mut is_excused = |error: &anyhow::Error| match miscompiled.get(&seed) {
                Some(Symptom::WrongWords) => output_of(&device, &module, seed)
                    .is_ok_and(|(_, output)| *wrong_outputs.entry(seed).or_insert(output.clone()) == output),
                Some(Symptom::IllegalInstruction) => {
                    error.downcast_ref::<Failure>().is_some_and(|it| it.kind == FailureKind::IllegalInstruction)
                }
                None => false,
            };
            match launch(&device, &module, seed, expected) {
                Ok(stats) => {
                    tally.passed += 1;
                    tally.fell_back += usize::from(engine == EngineKind::Cuda && stats.kernel_time.is_none());
                    if engine == EngineKind::Jit {
                        tally.instructions += stats.wave_instructions;
                        tally.interpreted += stats.fallback_instructions;
                    }
                }
                Err(error) if is_excused(&error) => tally.miscompiled += 1,
                Err(error) => {
                    let files = keep_files(build, seed, object.bytes())?;
                    let message = format!("program {seed} on {}, {engine}: {error:#}\n  {files}", build.processor);
                    tally.differences.push(message);
                }
            }
        }
    }
    Ok(tally)
}

fn output_of(device: &Device, module: &Module, seed: u64) -> Result<(Stats, Vec<u8>)> {
    let (stats, mut buffers) = workload(seed).run(device, module)?;
    Ok((stats, buffers.remove(1)))
}

fn launch(device: &Device, module: &Module, seed: u64, expected: &[u8]) -> Result<Stats> {
    let (stats, output) = output_of(device, module, seed)?;
    let words = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect::<Vec<_>>();
    let (got, wanted) = (words(&output), words(expected));
    let wrong: Vec<usize> = (0..wanted.len()).filter(|&word| got[word] != wanted[word]).collect();
    if let Some(&first) = wrong.first() {
        let (item, word) = (first * 4 / ITEM_BYTES, first % (ITEM_BYTES / 4));
        let (count, got, wanted) = (wrong.len(), got[first], wanted[first]);
        bail!("{count} words differ; word {word} of work-item {item} is {got:#x}, not {wanted:#x}");
    }
    Ok(stats)
}

/// Writes out a program that failed, and says where.
fn keep_files(build: Build, seed: u64, object: &[u8]) -> Result<String> {
    let stem = tools::cache_folder().join(generate::kernel_name(seed)).display().to_string();
    let object_path = format!("{stem}.{}.{}.co", build.processor, if build.optimized { "O2" } else { "O0" });
    fs::write(format!("{stem}.c"), generate::source(&[seed]))?;
    fs::write(&object_path, object)?;
    fs::write(tools::cache_folder().join("input"), generate::input())?;
    Ok(format!("{build} {stem}.c\n  its batch's code object is {object_path}"))
}
