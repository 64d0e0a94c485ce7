//! Turns the table of routines into the library's exported functions and its C header.
//!
//! The package `wavetank-blas5` builds the same source, as rocBLAS 5.

mod entries;
mod header;
mod mangle;
mod table;

use std::{env, fs, path::PathBuf};

fn main() {
    let release = if env!("CARGO_PKG_NAME").ends_with('5') { 5 } else { 4 };
    println!("cargo::rerun-if-changed=../blas/table");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocblas.so.{release}");
    println!("cargo::rustc-check-cfg=cfg(rocblas4, rocblas5)");
    println!("cargo::rustc-cfg=rocblas{release}");
    let read = |name| fs::read_to_string(format!("../blas/table/{name}.txt")).expect("the table is readable");
    let files = ["auxiliary", "vectors", "matrices", "internal"];
    let rows = Vec::from_iter(files.into_iter().flat_map(|name| table::parse(&read(name))));
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("entries.rs"), entries::write(&rows, release)).expect("OUT_DIR is writable");
    fs::write(folder.join("rocblas-functions.h"), header::write(&rows)).expect("OUT_DIR is writable");
}
