//! Gives the library the SONAME and the symbol version of AMD's, so that programs linked against either run on both.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(symbol_versions)");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhiptensor.so.0");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let (script, empty) = (out.join("versions.map"), out.join("empty.rs"));
    fs::write(&script, "HIPTENSOR_1.0 {};\n").and_then(|()| fs::write(&empty, "#![no_main]")).expect("OUT_DIR is ours");
    let argument = format!("-Wl,--version-script={}", script.display());

    // lld, Rust's default, takes this script beside the one that rustc writes. GNU ld doesn't. Without versions, a
    // program that was linked against AMD's library still runs, after a warning from the loader.
    let mut trial = Command::new(env::var_os("RUSTC").expect("cargo sets it"));
    trial.args(["--crate-type=cdylib", "--target", &env::var("TARGET").expect("cargo sets it"), "--out-dir"]);
    trial.args([&out, &empty]).arg(format!("-Clink-arg={argument}"));
    trial.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    trial.args(env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().split_terminator('\x1f'));
    if trial.output().is_ok_and(|output| output.status.success()) {
        println!("cargo::rustc-cdylib-link-arg={argument}");
        println!("cargo::rustc-cfg=symbol_versions");
    } else {
        println!("cargo::warning=this linker cannot give libhiptensor.so symbol versions; lld can");
    }
}
