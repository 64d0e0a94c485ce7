//! What can be wrong with a file.

use std::fmt::Display;
use std::io;

/// The result of reading a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file can't be used. The messages leave naming the file to the caller.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file can't be read.
    #[error(transparent)]
    Io(io::Error),
    /// The file is of another kind; the text says which.
    #[error(
        "{0}\nhelp: give a code object, an offload bundle, a HIP or OpenMP executable or library, or AMD GPU assembly text"
    )]
    WrongKind(&'static str),
    /// The file is of the right kind, but damaged.
    #[error("the file is truncated or corrupt ({0}); build or copy it again")]
    Corrupt(String),
    /// The file is sound, but uses something that wavetank lacks.
    #[error("{0}")]
    Unsupported(String),
    /// A host file's GPU code is kept in other files, which are missing or damaged.
    #[error("{0}")]
    Archive(String),
    /// Assembly text didn't assemble.
    #[error("{0}")]
    Assembly(String),
    /// The name or index doesn't pick exactly one kernel.
    #[error("{0}")]
    KernelChoice(String),
}

impl Error {
    /// Refuses a size over a limit of whole GiB. `what` leads up to the number.
    pub(crate) fn check_size(what: &str, size: u64, limit: u64) -> Result<()> {
        if size <= limit {
            return Ok(());
        }
        Err(Self::Unsupported(format!("{what} {size} bytes, and the limit is {} GiB", limit >> 30)))
    }

    pub(crate) fn corrupt(cause: impl Display) -> Self {
        Self::Corrupt(cause.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::corrupt("it ends too early"),
            _ => Self::Io(error),
        }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::corrupt(error)
    }
}
