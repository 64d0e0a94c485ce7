//! Scalar, LDS, flat and buffer memory instructions.

use wavetank_isa::Target;

use crate::Semantic;

/// The semantic of a canonical name, if it belongs to this family.
pub(crate) fn lookup(_name: &'static str, _target: Target) -> Option<Semantic> {
    None
}
