//! Matrix products on a wave's vector file.
//!
//! [`reference`] is the specification. A [`PreparedProduct`] gives the same bits with the host's vector instructions.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused, reason = "only x86-64 has microkernels"))]

mod element;
mod micro;
mod product;
mod reference;
mod simd;

pub use product::{Host, PreparedProduct};
pub use reference::reference;
