//! Compiling random programs, for a GPU and for the host.

use std::path::PathBuf;
use std::process::Command;
use std::{fmt, fs};

use anyhow::Result;
use wavetank_isa::{Family, Target, WaveSize};
use wavetank_object::CodeObject;
use wavetank_test_support::riscv;

use super::generate;
use crate::{code, tools};

const COMMON_FLAGS: [&str; 4] = ["-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno"];
const EXACT_F16: &str = "-ffloat16-excess-precision=none";

/// One way to compile for a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// The processor that runs the code.
    pub processor: Target,
    /// What the compiler is told: the processor, or its generic target.
    pub target: Target,
    pub wave_size: WaveSize,
    pub optimized: bool,
    pub code_object_version: usize,
}

impl Build {
    /// The two builds of a batch for a family, at -O0 and -O2. Where there are two wave sizes, each takes one.
    /// From batch to batch they swap those, and go through the processors, generic target and code object versions.
    pub fn both(family: Family, batch: usize) -> [Build; 2] {
        let processors: Vec<_> = family.targets().filter(|target| !target.is_generic()).collect();
        [false, true].map(|optimized| {
            let turn = batch + usize::from(optimized);
            let processor = processors[batch / 2 % processors.len()];
            let code_object_version = 4 + (turn + family as usize) % 3;
            // Generic targets need version 6.
            let generic = processor.generic().filter(|_| code_object_version == 6 && batch % 4 < 2);
            let wave_size = processor.wave_sizes()[turn % processor.wave_sizes().len()];
            Build { processor, target: generic.unwrap_or(processor), wave_size, optimized, code_object_version }
        })
    }

    fn flags(self) -> String {
        let Build { target, wave_size, optimized, code_object_version: version, .. } = self;
        let (level, lanes, common) = (if optimized { 2 } else { 0 }, wave_size.lanes(), COMMON_FLAGS.join(" "));
        let wave64 = if wave_size == WaveSize::Wave64 { " -mwavefrontsize64" } else { "" };
        format!("-mcpu={target} -O{level} -mcode-object-version={version} -DLANES={lanes}{wave64} {common}")
    }

    /// The code object with those programs.
    pub fn compile(self, seeds: &[u64]) -> Result<CodeObject> {
        code::compile("programs.c", &generate::source(seeds), &self.flags())
    }
}

impl fmt::Display for Build {
    /// The compiler's command line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "clang-22 {} {}", code::FOR_GPU, self.flags())
    }
}

/// The output buffers of those programs, one after the other, as the host computes them.
/// The host's build traps on undefined behaviour, which checks the generator.
pub fn host_results(seeds: &[u64]) -> Result<Vec<u8>> {
    let (source, input) = (generate::host_source(seeds), generate::input());
    let flags = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=all", "-Xclang", EXACT_F16];
    tools::cached((&source, &input, flags, COMMON_FLAGS), |folder| {
        fs::write(folder.join("host.c"), &source)?;
        fs::write(folder.join("input"), &input)?;
        tools::run(
            Command::new("clang-22").current_dir(folder).args(flags).args(COMMON_FLAGS).args(["host.c", "-lm"]),
        )?;
        tools::run(Command::new(folder.join("a.out")).arg(folder.join("input")))
    })
}

/// The host's program, as a static one for RISC-V.
pub fn for_riscv(seeds: &[u64], level: &str) -> Result<PathBuf> {
    let flags = format!("{} {level} -Xclang {EXACT_F16} {}", riscv::LINUX, COMMON_FLAGS.join(" "));
    riscv::build("programs.c", &(generate::host_source(seeds) + include_str!("halves.h")), &flags)
}
