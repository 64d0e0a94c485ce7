//! The decoder and printer against `llvm-mc-22`, and the decoded form against the assembly it came from.

mod against_llvm;
mod decoded_form;
mod llvm_mc;
mod probes;
mod random_bytes;
mod tables;
mod targets;

#[path = "../../build/lookup.rs"]
mod lookup;
#[expect(dead_code, reason = "the build script reads more of a row than the tests do")]
#[path = "../../build/parse.rs"]
mod parse;
#[path = "../../src/processors.rs"]
mod processors;
