//! `cargo xtask ptx`: the translations of `--engine cuda`, with no NVIDIA GPU.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use wavetank_conformance::{Settings, cases, programs, ptx};
use wavetank_isa::Family;
use wavetank_object::File;

#[derive(clap::Args)]
pub struct Args {
    /// Code objects or assembly text. With none, the instruction tests and some random programs.
    files: Vec<PathBuf>,
    /// The work-items in a workgroup of those files' kernels.
    #[arg(long, default_value_t = 256)]
    block: u32,
    /// Only the instruction tests whose path contains this.
    #[arg(long, value_name = "TEXT", default_value = "")]
    cases: String,
    /// How many random programs each family gets.
    #[arg(long, default_value_t = 2)]
    count: u64,
    /// Only these families, as in a case's `on` line.
    #[arg(long, value_name = "FAMILIES", default_value = "")]
    on: String,
    /// Write each distinct translation to this folder, instead of passing it to ptxas.
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
}

#[derive(Default)]
struct Totals {
    translated: usize,
    distinct: HashSet<u64>,
    fallbacks: BTreeMap<String, usize>,
    failures: usize,
}

pub fn main(args: Args) -> Result<()> {
    let (totals, hasher) = (Mutex::<Totals>::default(), RandomState::new());
    let totals_now = || totals.lock().expect("no thread has panicked");
    let sink = |title: &str, translation: Result<String, String>| {
        let text = match translation {
            Ok(text) => text,
            Err(reason) => return *totals_now().fallbacks.entry(reason).or_default() += 1,
        };
        let number = {
            let mut totals = totals_now();
            totals.translated += 1;
            if !totals.distinct.insert(hasher.hash_one(&text)) {
                return;
            }
            totals.distinct.len()
        };
        let result = match &args.save {
            Some(folder) => {
                std::fs::write(folder.join(format!("{number}.ptx")), format!("// {title}\n{text}")).map_err(Into::into)
            }
            None if args.files.is_empty() => ptx::assemble(&text, false).map(drop),
            None => ptx::assemble(&text, true).map(|summary| println!("{title}\n{summary}")),
        };
        if let Err(error) = result {
            eprintln!("{title}: {error:#}");
            totals_now().failures += 1;
        }
    };
    if let Some(folder) = &args.save {
        std::fs::create_dir_all(folder)?;
    }
    for path in &args.files {
        for object in File::open(path)?.code_objects(None)? {
            ptx::translate(object, [args.block, 1, 1], &|_| true, &sink)?;
        }
    }
    if args.files.is_empty() {
        let settings = Settings::parse(&args.on)?;
        cases::translate(&cases::sources(&args.cases)?, settings, &sink)?;
        for family in Family::ALL.into_iter().filter(|&family| settings.iter().any(|setting| setting.family == family))
        {
            programs::translate(family, 0..args.count, &sink)?;
        }
    }
    let totals = totals_now();
    for (reason, count) in &totals.fallbacks {
        println!("{count} on the CPU: {reason}");
    }
    println!("{} translated, {} of them distinct", totals.translated, totals.distinct.len());
    ensure!(totals.failures == 0, "{} failed", totals.failures);
    Ok(())
}
