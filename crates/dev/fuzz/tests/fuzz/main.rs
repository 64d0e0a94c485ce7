//! Damaged and oversized input.

mod limits;
mod mutations;
