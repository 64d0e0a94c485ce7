//! Turns the table of routines into the library's exported functions and its C header.

mod entries;
mod header;
mod table;

use std::{env, fs, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=table");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocblas.so.4");
    let read = |name| fs::read_to_string(format!("table/{name}.txt")).expect("the table is readable");
    let rows =
        Vec::from_iter(["auxiliary", "vectors", "matrices"].into_iter().flat_map(|name| table::parse(&read(name))));
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("entries.rs"), entries::write(&rows)).expect("OUT_DIR is writable");
    fs::write(folder.join("rocblas-functions.h"), header::write(&rows)).expect("OUT_DIR is writable");
}
