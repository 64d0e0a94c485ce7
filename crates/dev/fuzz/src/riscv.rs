//! RISC-V programs.

use std::fs;
use std::io::sink;

use wavetank_riscv::{Machine, Program};
use wavetank_test_support::riscv::{BARE_METAL, build};

use crate::as_file;

/// Whatever parses can be listed and loaded. It isn't run, as it could reach the fuzzer's files.
pub fn program(bytes: &[u8]) -> bool {
    let Ok(program) = as_file(bytes, Program::read) else { return false };
    _ = program.list(None, &mut sink());
    Machine::new(&program, &["name".into()], 1, &|| true).map(|mut machine| machine.standings()).is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |variable| {
        let source =
            format!(".globl _start; _start: la a0, {variable}; j _start; .word 1; .data; {variable}: .quad 0\n");
        fs::read(build("a.s", &source, BARE_METAL).expect("clang builds it")).expect("it was built")
    };
    vec![seed("tohost"), seed("other")]
}
