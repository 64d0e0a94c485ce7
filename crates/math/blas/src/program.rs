//! Kernels that this crate keeps as HIP source, specialised for their types when first launched.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{LazyLock, Mutex};

use wavetank_hip_client::{Launch, LoadedKernel, Source, lock};

use crate::call::Call;
use crate::operands::Argument;
use crate::status::{Result, Status};
use crate::types::Type;

/// The name that our kernels have in the disk cache, beside their text.
pub const GENERATOR: &str = concat!("wavetank-blas ", env!("CARGO_PKG_VERSION"));
/// What every program starts with.
pub const COMMON: &str = include_str!("common.hip");
/// The most workgroups along y or z that every GPU can launch. Kernels loop over the rest.
pub const GRID_LIMIT: i64 = 65535;

/// A device's ordinal, a kernel's name, and its program: the address and length of each part, the types and constants.
type Key = (i32, &'static str, Vec<(usize, usize)>, Vec<(&'static str, Type)>, Vec<(&'static str, i64)>);

static LOADED: LazyLock<Mutex<HashMap<Key, LoadedKernel>>> = LazyLock::new(Mutex::default);

/// Source with any number of `extern "C"` kernels. One compilation serves them all.
#[derive(Clone, Debug)]
pub struct Program {
    /// A program is looked up by the addresses of these, so that its text isn't hashed for each launch.
    parts: Vec<&'static str>,
    types: Vec<(&'static str, Type)>,
    constants: Vec<(&'static str, i64)>,
}

impl Program {
    /// The program that has `text` after `common.hip`.
    pub fn new(text: &'static str) -> Program {
        Program { parts: vec![text], types: Vec::new(), constants: Vec::new() }
    }

    /// Appends more source.
    pub fn then(mut self, text: &'static str) -> Program {
        self.parts.push(text);
        self
    }

    /// Declares `using name = ty`.
    pub fn with_type(mut self, name: &'static str, ty: Type) -> Program {
        self.types.push((name, ty));
        self
    }

    /// Defines a macro. Each new value costs a compilation.
    pub fn with_constant(mut self, name: &'static str, value: i64) -> Program {
        self.constants.push((name, value));
        self
    }

    fn source(&self, kernel: &str) -> Source {
        let mut text = COMMON.to_owned();
        for (name, ty) in &self.types {
            _ = writeln!(text, "using {name} = {};", ty.name());
        }
        for (name, value) in &self.constants {
            _ = writeln!(text, "#define {name} {value}");
        }
        Source::new(GENERATOR, kernel, text + &self.parts.concat())
    }
}

impl Call<'_> {
    /// Queues a kernel of `program`. `grid` counts workgroups; see [`GRID_LIMIT`].
    pub fn launch(
        &self,
        program: &Program,
        kernel: &'static str,
        grid: [i64; 3],
        block: [u32; 3],
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let parts = Vec::from_iter(program.parts.iter().map(|part| (part.as_ptr() as usize, part.len())));
        let key = (self.handle.device.ordinal(), kernel, parts, program.types.clone(), program.constants.clone());
        let known = lock(&LOADED).get(&key).copied();
        let kernel = known.map_or_else(|| self.handle.device.kernel(&program.source(kernel)), Ok)?;
        if known.is_none() {
            lock(&LOADED).insert(key, kernel);
        }
        let mut words = Vec::with_capacity(32);
        for argument in arguments {
            argument.append_to(&mut words);
        }
        self.launch_loaded(kernel, grid, block, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    }

    /// Queues any kernel, with its arguments as bytes.
    pub fn launch_loaded(&self, kernel: LoadedKernel, grid: [i64; 3], block: [u32; 3], arguments: &[u8]) -> Result<()> {
        Status::SizeUnchanged.when(self.is_size_query())?;
        // A dispatch counts its threads in 32 bits.
        if (0..3).any(|axis| u32::try_from(grid[axis].saturating_mul(block[axis].into())).is_err()) {
            return Err(self.not_implemented(format_args!("a problem that needs {grid:?} workgroups")));
        }
        let launch = Launch { grid: grid.map(|count| count as u32), block, lds_bytes: 0, arguments };
        Ok(kernel.launch(&launch, self.stream())?)
    }
}

/// The number of groups of `size` that hold `count` things.
pub fn groups(count: i64, size: i64) -> i64 {
    (count as u64).div_ceil(size as u64) as i64
}
