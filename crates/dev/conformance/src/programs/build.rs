//! Compiling random programs, for a GPU and for the host.

use std::process::Command;
use std::{fmt, fs};

use anyhow::Result;
use wavetank_isa::{Family, Target, WaveSize};

use super::generate;
use crate::tools;

const COMMON_FLAGS: [&str; 4] = ["-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno"];

/// One way to compile for a GPU.
#[derive(Clone, Copy, Debug, Hash)]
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

    fn flags(self) -> Vec<String> {
        let mut flags = vec![
            "--target=amdgcn-amd-amdhsa".into(),
            "-nogpulib".into(),
            format!("-mcpu={}", self.target),
            if self.optimized { "-O2" } else { "-O0" }.into(),
            format!("-mcode-object-version={}", self.code_object_version),
            format!("-DLANES={}", self.wave_size.lanes()),
        ];
        flags.extend((self.wave_size == WaveSize::Wave64).then(|| "-mwavefrontsize64".into()));
        flags.extend(COMMON_FLAGS.map(String::from));
        flags
    }

    /// The code object with those programs.
    pub fn compile(self, seeds: &[u64]) -> Result<Vec<u8>> {
        let (source, flags) = (generate::source(seeds), self.flags());
        tools::cached((&source, &flags), |folder| {
            fs::write(folder.join("programs.c"), &source)?;
            tools::run(Command::new("clang-22").current_dir(folder).args(&flags).args(["-c", "programs.c"]))?;
            tools::run(Command::new("ld.lld-22").current_dir(folder).args([
                "-shared",
                "--no-undefined",
                "programs.o",
            ]))?;
            Ok(fs::read(folder.join("a.out"))?)
        })
    }
}

impl fmt::Display for Build {
    /// The compiler's command line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "clang-22 {}", self.flags().join(" "))
    }
}

/// The output buffers of those programs, one after the other, as the host computes them.
/// The host's build traps on undefined behaviour, which checks the generator.
pub fn host_results(seeds: &[u64]) -> Result<Vec<u8>> {
    let (source, input) = (generate::host_source(seeds), generate::input());
    let flags = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=all", "-Xclang", "-ffloat16-excess-precision=none"];
    tools::cached((&source, &input, flags, COMMON_FLAGS), |folder| {
        fs::write(folder.join("host.c"), &source)?;
        fs::write(folder.join("input"), &input)?;
        tools::run(
            Command::new("clang-22").current_dir(folder).args(flags).args(COMMON_FLAGS).args(["host.c", "-lm"]),
        )?;
        tools::run(Command::new(folder.join("a.out")).arg(folder.join("input")))
    })
}
