//! The decoder and printer against `llvm-mc-22`, and the decoded form against the manuals.

mod against_llvm;
mod llvm_mc;
mod probes;
