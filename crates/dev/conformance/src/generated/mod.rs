//! Cases whose tables are computed, in the same text format as those under `cases/`.

mod matrix;

/// Makes the text of some cases.
pub type Generator = fn() -> String;

/// Each generator, with its name.
pub const ALL: &[(&str, Generator)] = &[("matrix", matrix::text)];
