//! Why no kernel could be written.

/// A problem that the generator refuses. The text names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The problem contradicts itself.
    #[error("{0}")]
    Invalid(String),
    /// The problem makes sense, but is beyond a limit of the generator.
    #[error("{0}")]
    Unsupported(String),
}

/// The result of a generator.
pub type Result<T> = std::result::Result<T, Error>;
