//! Turns the text tables into static data. docs/contributing/isa.md describes their format.

mod emit;
mod lookup;
mod parse;
#[path = "../src/processors.rs"]
mod processors;

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=tables");
    let mut paths = fs::read_dir("tables")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let mut rows = vec![parse::Row::dual()];
    for path in paths {
        rows.extend(parse::rows(&path.display().to_string(), &fs::read_to_string(&path)?)?);
    }
    let lookups = lookup::build(&rows)?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("tables.rs"), emit::source(&rows, &lookups))?;
    Ok(())
}
