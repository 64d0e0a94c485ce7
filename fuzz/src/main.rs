//! Feeds libFuzzer's inputs to the parser that `$PARSER` names. With `$SEEDS` set, it only writes sound files there.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use wavetank_fuzz::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).unwrap_or_else(|| {
        eprintln!("error: the parsers are {}", PARSERS.map(|parser| parser.name).join(", "));
        process::exit(2)
    })
});

fn write_seeds() {
    if let Some(folder) = env::var_os("SEEDS") {
        for (index, seed) in (PARSER.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).expect("the folder is writable");
        }
        process::exit(0)
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| {
    (PARSER.accepts)(bytes);
});
