//! Why no kernel could be written.

use std::fmt;

/// A problem that the generator refuses. The text names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The problem contradicts itself.
    Invalid(String),
    /// The problem makes sense, but is beyond a limit of the generator.
    Unsupported(String),
}

/// The result of a generator.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Invalid(text) | Self::Unsupported(text)) = self;
        f.write_str(text)
    }
}

impl std::error::Error for Error {}
