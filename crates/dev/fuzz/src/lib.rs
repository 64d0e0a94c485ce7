//! What must hold of each parser, whatever bytes it is given: it answers soon, without a panic or a huge allocation.
//!
//! This crate's tests try seeded mutations of sound files. `scripts/fuzz` runs the same properties under libFuzzer.

mod captures;
mod objects;
mod riscv;
mod texts;

use std::os::unix::fs::FileExt;
use std::path::Path;

/// One parser.
pub struct Parser {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Makes sound files.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Parses a file and uses all of the result. Tells whether it was accepted.
    pub accepts: fn(&[u8]) -> bool,
}

/// Every parser of users' files.
pub const PARSERS: [Parser; 6] = [
    Parser { name: "object", seeds: objects::code_object_seeds, accepts: objects::code_object },
    Parser { name: "bundle", seeds: objects::bundle_seeds, accepts: objects::bundle },
    Parser { name: "npy", seeds: texts::npy_seeds, accepts: texts::npy },
    Parser { name: "gpu", seeds: texts::gpu_seeds, accepts: texts::gpu },
    Parser { name: "capture", seeds: captures::seeds, accepts: captures::capture },
    Parser { name: "riscv", seeds: riscv::seeds, accepts: riscv::program },
];

/// Lends `work` a file with these contents.
fn as_file<T>(bytes: &[u8], work: impl FnOnce(&Path) -> T) -> T {
    thread_local! {
        static FILE: tempfile::NamedTempFile = tempfile::NamedTempFile::new().expect("a temporary file");
    }
    FILE.with(|temporary| {
        let file = temporary.as_file();
        file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64)).expect("room for the input");
        work(temporary.path())
    })
}
