//! What can go wrong.

use std::fmt;

/// Why one kernel cannot be translated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its demangled name.
    pub kernel: String,
    /// The address and text of the instruction at fault, if one is.
    pub instruction: Option<(u64, String)>,
    pub reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot translate `{}`: {}", self.kernel, self.reason)?;
        self.instruction.iter().try_for_each(|(address, text)| write!(f, "\n  at {address:#x}: {text}"))
    }
}

impl std::error::Error for Refusal {}

/// Why a translation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One kernel cannot be translated.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The input is unsound, or there is no clang.
    #[error(transparent)]
    Object(#[from] wavetank_object::Error),
    /// The input as a whole cannot be translated, or clang failed for a reason of its own.
    #[error("{0}")]
    Failed(String),
    /// The input, or clang's output, cannot be read.
    #[error("an ELF file is corrupt: {0}")]
    Elf(#[from] object::Error),
    /// A temporary file failed.
    #[error("cannot use a temporary file: {0}")]
    Io(#[from] std::io::Error),
}
