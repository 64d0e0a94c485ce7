//! Compares wavetank's disassembly of real code objects with `llvm-objdump-22`'s.
//!
//! rocBLAS has gigabytes of code, too much for LLVM. So we decode every file, and LLVM sees each distinct encoding once a
//! target. Then both commands list a sample of whole files, which also checks labels and gives the speed ratio.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use wavetank_isa::{DecodeError, Instruction, LONGEST_INSTRUCTION, Target};
use wavetank_test_support::run;

/// The arguments of `cargo xtask disasm-compare`.
#[derive(clap::Args)]
pub struct Args {
    /// Code objects, or folders whose `.co` and `.hsaco` files are taken
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// For each target, list whole files of up to this many MB in all, largest first
    #[arg(long, default_value_t = 8)]
    whole_mb: u64,
    /// The executable to compare [default: a release build of this workspace]
    #[arg(long)]
    wavetank: Option<PathBuf>,
}

/// `s_nop 0` on every target.
const NOP: u32 = 0xbf80_0000;
const MOST_SHOWN: usize = 20;

/// The files of one target.
#[derive(Default)]
struct Group {
    /// Size and path.
    files: Vec<(u64, PathBuf)>,
    instructions: u64,
    /// Encodings of one or two dwords, which are nearly all.
    short: FxHashSet<u64>,
    /// Longer encodings; and for a dword that we refuse, it and what follows it.
    long: FxHashSet<Vec<u8>>,
}

#[derive(Default)]
struct Totals {
    differences: usize,
    our_seconds: f64,
    llvm_seconds: f64,
}

impl Totals {
    fn differ(&mut self, place: impl std::fmt::Display, ours: Option<&str>, theirs: Option<&str>) {
        self.differences += 1;
        if self.differences <= MOST_SHOWN {
            println!("{place}:\n  wavetank: {}\n  LLVM:     {}", ours.unwrap_or("-"), theirs.unwrap_or("-"));
        }
    }
}

pub fn main(args: Args) -> Result<()> {
    let wavetank = args.wavetank.map_or_else(crate::build_wavetank, Ok)?;
    let mut groups: BTreeMap<Target, Group> = BTreeMap::new();
    let mut skipped: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for path in code_object_paths(&args.paths)? {
        match wavetank_object::File::open(&path).and_then(|file| file.code_objects(None)) {
            Err(error) => skipped.entry(error.to_string()).or_default().push(path),
            Ok(objects) => {
                let [object] = &objects[..] else { anyhow::bail!("{} is not one code object", path.display()) };
                let group = groups.entry(object.target()).or_default();
                group.files.push((object.bytes().len() as u64, path));
                for section in object.code_sections() {
                    group.add(object.target(), section.bytes);
                }
            }
        }
    }
    for (reason, files) in &skipped {
        println!("skipped {} files such as {}: {reason}", files.len(), files[0].display());
    }
    ensure!(!groups.is_empty(), "found no code object for a target that wavetank knows");

    let folder = tempfile::tempdir()?;
    let mut totals = Totals::default();
    println!("target    files  instructions   distinct  whole files  their instructions");
    for (&target, group) in &mut groups {
        compare_encodings(target, group, folder.path(), &mut totals)?;
        let (mut budget, mut whole_files, mut lines) = (args.whole_mb * 1_000_000, 0, 0);
        group.files.sort_by(|one, other| other.cmp(one));
        for (size, path) in &group.files {
            let Some(left) = budget.checked_sub(*size) else { continue };
            lines += compare_file(&wavetank, path, folder.path(), &mut totals)?;
            (budget, whole_files) = (left, whole_files + 1);
        }
        let (files, instructions, distinct) =
            (group.files.len(), group.instructions, group.short.len() + group.long.len());

        println!("{target:<8} {files:>6} {instructions:>13} {distinct:>10} {whole_files:>12} {lines:>19}");
    }
    let Totals { differences, our_seconds, llvm_seconds } = totals;
    if our_seconds > 0.0 {
        let ratio = llvm_seconds / our_seconds;
        println!(
            "whole files, CPU time: wavetank {our_seconds:.2} s, LLVM {llvm_seconds:.2} s: {ratio:.1} times as fast"
        );
    }
    ensure!(differences == 0, "{differences} differences");
    println!("no difference");
    Ok(())
}

fn code_object_paths(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))? {
            let file = entry?.path();
            files.extend(file.extension().is_some_and(|end| end == "co" || end == "hsaco").then_some(file));
        }
    }
    files.sort();
    Ok(files)
}

/// Decodes as `llvm-objdump` does, for the target's default wave size.
fn decode(target: Target, bytes: &[u8]) -> Result<Instruction, DecodeError> {
    wavetank_isa::decode_strictly(target, target.default_wave_size(), bytes)
}

impl Group {
    fn add(&mut self, target: Target, mut code: &[u8]) {
        while code.len() >= 4 {
            let outcome = decode(target, code);
            match outcome.as_ref().map(|instruction| instruction.words()) {
                Ok(&[word]) => _ = self.short.insert(word.into()),
                Ok(&[low, high]) => _ = self.short.insert(u64::from(low) | u64::from(high) << 32),
                other => {
                    let bytes =
                        &code[..other.map_or(LONGEST_INSTRUCTION.min(code.len() & !3), |words| words.len() * 4)];
                    if !self.long.contains(bytes) {
                        self.long.insert(bytes.to_vec());
                    }
                }
            }
            self.instructions += 1;
            code = &code[outcome.map_or(4, |instruction| instruction.size.into())..];
        }
    }
}

/// Runs a command into a file, and returns its CPU time, which other work on the machine hardly disturbs.
fn timed(command: &mut Command, output: &Path) -> Result<f64> {
    let children_seconds = || -> Result<f64> {
        let stat = fs::read_to_string("/proc/self/stat")?;
        // cutime and cstime, in hundredths of a second.
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
        Ok(fields.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    };
    let before = children_seconds()?;
    run(command.stdout(File::create(output)?))?;
    Ok(children_seconds()? - before)
}

fn objdump(path: &Path) -> Command {
    let mut command = Command::new("llvm-objdump-22");
    command.arg("-d").arg(path);
    command
}

/// The address and text of each instruction in a listing.
fn instructions(listing: &Path) -> Result<impl Iterator<Item = (u64, String)> + use<>> {
    Ok(BufReader::new(File::open(listing)?).lines().map_while(Result::ok).filter_map(|line| {
        let (text, comment) = line.strip_prefix('\t')?.split_once("// ")?;
        Some((u64::from_str_radix(comment.split_once(':')?.0, 16).ok()?, text.trim_end().to_owned()))
    }))
}

/// Puts the distinct encodings into one object file for LLVM to list.
fn compare_encodings(target: Target, group: &Group, folder: &Path, totals: &mut Totals) -> Result<()> {
    let (mut code, mut starts) = (Vec::new(), Vec::new());
    for bytes in group.short.iter().map(|bits| bits.to_le_bytes().to_vec()).chain(group.long.iter().cloned()) {
        starts.push(code.len());
        match decode(target, &bytes) {
            Ok(instruction) => code.extend(&bytes[..instruction.size.into()]),
            // Whatever LLVM makes of these bytes, it is back in step after the padding.
            Err(_) => code.extend(bytes.into_iter().chain([NOP.to_le_bytes(); LONGEST_INSTRUCTION / 4].concat())),
        }
    }
    fs::write(folder.join("code"), &code)?;
    fs::write(folder.join("code.s"), ".text\n.incbin \"code\"\n")?;
    let processor = format!("--mcpu={target}");
    let arguments = ["--triple=amdgcn-amd-amdhsa", "--filetype=obj", &processor, "code.s", "-o", "code.o"];
    run(Command::new("llvm-mc-22").args(arguments).current_dir(folder))?;
    let listing = folder.join("llvm.txt");
    timed(objdump(&folder.join("code.o")).arg("--disassemble-zeroes"), &listing)?;

    let mut theirs = instructions(&listing)?.peekable();
    for start in starts {
        while theirs.next_if(|line| line.0 < start as u64).is_some() {}
        let theirs = theirs.next_if(|line| line.0 == start as u64).map(|line| line.1);
        let word = u32::from_le_bytes(code[start..start + 4].try_into()?);
        let ours = decode(target, &code[start..]).map_or(format!(".long {word:#010x}"), |ours| ours.to_string());
        if theirs.as_ref() != Some(&ours) {
            let bytes = &code[start..code.len().min(start + 12)];
            totals.differ(format_args!("{target} {bytes:02x?}"), Some(&ours), theirs.as_deref());
        }
    }
    Ok(())
}

/// Lists a file with both commands, and returns how many instructions it has.
fn compare_file(wavetank: &Path, path: &Path, folder: &Path, totals: &mut Totals) -> Result<u64> {
    let (our_listing, their_listing) = (folder.join("wavetank.txt"), folder.join("llvm.txt"));
    totals.our_seconds += timed(Command::new(wavetank).arg("disasm").arg(path), &our_listing)?;
    totals.llvm_seconds += timed(&mut objdump(path), &their_listing)?;
    let (mut ours, mut theirs) = (instructions(&our_listing)?, instructions(&their_listing)?);
    let mut count = 0;
    loop {
        match (ours.next(), theirs.next()) {
            (None, None) => return Ok(count),
            (ours, theirs) if ours == theirs => count += 1,
            (ours, theirs) => {
                let [ours, theirs] =
                    [ours, theirs].map(|line| line.map(|(address, text)| format!("{address:x} {text}")));
                totals.differ(path.display(), ours.as_deref(), theirs.as_deref());
                return Ok(count);
            }
        }
    }
}
