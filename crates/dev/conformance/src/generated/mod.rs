//! Cases whose tables are computed, in the same text format as those under `cases/`.

pub mod matrix;
