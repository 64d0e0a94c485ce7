//! `wavetank disasm`: a file's instructions in `llvm-objdump`'s syntax.

mod listing;

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use wavetank_isa::{Target, WaveSize};
use wavetank_object::{CodeObject, File, Kernel, SPIRV, SymbolKind};

use crate::spirv::Modules;

/// The arguments of `wavetank disasm`.
#[derive(clap::Args)]
pub struct Args {
    /// A code object, an offload bundle, a HIP or OpenMP executable or library, assembly text, or a RISC-V ELF file
    file: PathBuf,
    /// Print only the code for this target [default: all of the file's]
    #[arg(long, value_name = "GFX", value_parser = parse_target)]
    target: Option<Target>,
    /// Print only this kernel, by name or by its index in the metadata; for RISC-V, this function
    #[arg(long, value_name = "NAME|INDEX")]
    kernel: Option<String>,
    /// Print lane masks for this wave size [default: llvm-objdump's choice, with the kernel's own in a comment]
    #[arg(long, value_name = "32|64", value_parser = parse_wave_size)]
    wave: Option<WaveSize>,
}

fn parse_wave_size(text: &str) -> Result<WaveSize, &'static str> {
    text.parse().ok().and_then(WaveSize::from_lanes).ok_or("a wave has 32 or 64 lanes")
}

/// Parses `--target`.
pub fn parse_target(name: &str) -> Result<Target, String> {
    Target::from_name(name).ok_or_else(|| {
        let names: Vec<&str> = Target::all().map(Target::name).collect();
        format!("the targets are {}", names.join(", "))
    })
}

/// Prints the listing.
pub fn main(args: Args) -> Result<ExitCode> {
    let in_file = || format!("cannot disassemble {}", args.file.display());
    if wavetank_riscv::is_riscv(&args.file) {
        ensure!(args.target.is_none() && args.wave.is_none(), "--target and --wave are for GPU code, not for RISC-V");
        let program = wavetank_riscv::Program::read(&args.file).with_context(in_file)?;
        program.list(args.kernel.as_deref(), &mut io::BufWriter::new(io::stdout().lock())).with_context(in_file)?;
        return Ok(ExitCode::SUCCESS);
    }
    let file = File::open_for(&args.file, args.target).with_context(in_file)?;
    if args.target.is_none() && !file.targets().is_empty() {
        for name in file.target_names().iter().filter(|name| Target::from_name(name).is_none() && *name != SPIRV) {
            eprintln!("warning: left out the code for {name}, which wavetank doesn't know");
        }
    }
    let (objects, spirv) = contents(file, args.target, args.kernel.is_some()).with_context(in_file)?;
    let mut out = io::stdout().lock();
    match args.kernel.as_deref() {
        None => objects.iter().try_for_each(|object| listing::write(object, 0..u64::MAX, args.wave, &mut out))?,
        Some(choice) => {
            for (object, kernel) in choose_for_each_target(&objects, choice).with_context(in_file)? {
                listing::write(object, extent(object, kernel).with_context(in_file)?, args.wave, &mut out)?;
            }
        }
    }
    spirv.write_instructions(&mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// A file's code objects in the order of their targets, and its SPIR-V unless a target or a kernel is chosen.
pub fn contents(file: File, target: Option<Target>, has_kernel: bool) -> Result<(Vec<CodeObject>, Modules)> {
    let spirv = if target.is_some() || has_kernel { Modules::default() } else { Modules::of(&file)? };
    let mut objects = if file.targets().is_empty() && !spirv.is_empty() { vec![] } else { file.code_objects(target)? };
    objects.sort_by_key(CodeObject::target);
    Ok((objects, spirv))
}

/// A file for several targets holds each kernel several times, so names and indices count within one target.
pub fn choose_for_each_target<'a>(
    objects: &'a [CodeObject],
    choice: &str,
) -> Result<Vec<(&'a CodeObject, &'a Kernel)>> {
    let groups = objects.chunk_by(|one, next| one.target() == next.target());
    let (found, missing): (Vec<_>, Vec<_>) =
        groups.map(|group| CodeObject::choose_kernel(group, Some(choice))).partition(|outcome| outcome.is_ok());
    let outcomes = if found.is_empty() { missing } else { found };
    Ok(outcomes.into_iter().collect::<Result<_, _>>()?)
}

/// A kernel's addresses. If its symbol has no size, it runs to the next function or kernel.
fn extent(object: &CodeObject, kernel: &Kernel) -> Result<Range<u64>> {
    let entry = kernel.entry();
    let in_code = object.code_sections().any(|code| entry.wrapping_sub(code.address) < code.bytes.len() as u64);
    ensure!(in_code, "the descriptor of `{}` points outside its code", kernel.display_name());
    let functions = || object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
    let sized = functions().find(|symbol| symbol.address == entry && symbol.size != 0);
    let starts = functions().map(|symbol| symbol.address).chain(object.kernels().iter().map(Kernel::entry));
    let next = starts.filter(|&start| start > entry).min().unwrap_or(u64::MAX);
    Ok(entry..sized.map_or(next, |symbol| entry.saturating_add(symbol.size)))
}
