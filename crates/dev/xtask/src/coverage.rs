//! `cargo xtask coverage`: the table in `docs/results/correctness.md`, and the opcodes that it finds wanting.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use wavetank_conformance::{EngineKind, Settings, cases, coverage};

#[derive(clap::Args)]
pub struct Args {
    /// List the opcodes that are not decoded, executed or tested, and leave the page alone.
    #[arg(long)]
    gaps: bool,
}

pub fn main(args: Args) -> Result<()> {
    let report = cases::run(EngineKind::Jit, &cases::sources("")?, Settings::all(), "")?;
    let families = coverage::measure(&report)?;
    let table = coverage::table(&families);
    if args.gaps {
        let mut gaps: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for it in &families {
            let steps = [
                ("not decoded", &it.known, &it.decoded),
                ("not executed", &it.compute, &it.executed),
                ("not tested", &it.executed, &it.tested),
            ];
            for (gap, whole, part) in steps {
                for name in whole.difference(part) {
                    gaps.entry((gap, name)).or_default().push(it.family.name());
                }
            }
        }
        for ((gap, name), families) in &gaps {
            println!("{gap}: {name} on {}", families.join(" "));
        }
    } else {
        let page = coverage::page_with(&table)?;
        fs::write(coverage::page_path(), page)?;
    }
    println!("{table}\n{report}");
    Ok(())
}
