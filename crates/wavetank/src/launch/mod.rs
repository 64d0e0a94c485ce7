//! `wavetank launch`: one kernel, with arguments from the command line and buffers from `.npy` files.

pub(crate) mod argument;
mod npy;
pub mod signature;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use wavetank_api::declared;
use wavetank_api::setup::open;
use wavetank_cli::Invocation;
use wavetank_device::{EXIT_UNABLE, Failure, FailureKind, Gpu, Launch, Module};
use wavetank_object::CodeObject;

use self::argument::{Argument, Loaded};
use crate::flags::EngineFlags;
use crate::outputs;

/// The arguments of `wavetank launch`.
#[derive(clap::Args)]
#[command(after_help = argument::FORMS)]
pub struct Args {
    /// A code object, offload bundle, HIP or OpenMP executable or library, or assembly text
    file: PathBuf,
    /// The kernel's name, or its index from 0 [default: the only kernel]
    #[arg(long, value_name = "NAME|INDEX")]
    kernel: Option<String>,
    /// The number of workgroups
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    grid: Option<[u32; 3]>,
    /// The work-items in each workgroup
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    block: Option<[u32; 3]>,
    /// The workgroups in each cluster, on gfx1250 [default: what the kernel declares]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    cluster: Option<[u32; 3]>,
    /// Dynamic LDS for each workgroup, beyond what the kernel declares
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    lds: u32,
    /// One for each explicit argument of the kernel, in order
    #[arg(long = "arg", value_name = "ARG")]
    arguments: Vec<String>,
    /// A target, a product or a TOML file [default: the file's first target]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    #[command(flatten)]
    flags: EngineFlags,
}

/// Runs the kernel and saves its outputs.
pub fn main(mut args: Args) -> Result<ExitCode> {
    let parse = |text: &String| text.parse().with_context(|| format!("--arg {text}"));
    let arguments: Vec<Argument> = args.arguments.iter().map(parse).collect::<Result<_>>()?;
    let gpu = args.gpu.as_deref().map(Gpu::find).transpose()?;
    let in_file = || args.file.display().to_string();
    let (objects, gpu) = open(&args.file, gpu).with_context(in_file)?;
    let (object, kernel) = CodeObject::choose_kernel(&objects, args.kernel.as_deref()).with_context(in_file)?;

    let types = declared::types_of(object, kernel);
    let with_signature = |problem| anyhow!("{problem:#}\n\n{}", signature::describe(kernel, &types));
    signature::check(kernel, &types, &arguments, &args.arguments).map_err(with_signature)?;
    let (Some(grid), Some(block)) = (args.grid, args.block) else {
        return Err(with_signature(anyhow!("give --grid (in workgroups) and --block (in work-items)")));
    };
    let saved: Vec<_> = arguments.iter().filter_map(|it| Some((outputs::ARRAY, it.destination()?))).collect();
    let inputs: Vec<&Path> = arguments.iter().filter_map(Argument::source).chain([&*args.file]).collect();
    args.flags.start(Invocation { subject: Some(&args.file), ..Invocation::default() }, &saved, &inputs)?;

    let device = args.flags.engines().device(gpu, Arc::default(), args.flags.toolbox()?)?;
    let module = Module::load(&device, object.clone()).with_context(in_file)?;
    let (mut arrays, mut values) = (Vec::new(), Vec::new());
    for (index, (argument, text)) in arguments.into_iter().zip(&args.arguments).enumerate() {
        let (label, in_argument) = (format!("argument {index} (`{text}`)"), || format!("--arg {text}"));
        values.push(match argument {
            Argument::Number(_, bytes) | Argument::Bytes(bytes) => bytes,
            Argument::Array(array) => {
                let array = array.allocate(&device, &label).with_context(in_argument)?;
                let declared = types.get(index).and_then(Option::as_ref);
                declared::check_elements(declared, array.element).with_context(in_argument)?;
                arrays.push_mut(array).buffer.address().to_le_bytes().to_vec()
            }
        });
    }

    let launch = Launch { grid, block, cluster: args.cluster, dynamic_lds: args.lds, arguments: values };
    let status = match module.initialize().and_then(|()| module.launch(kernel, &launch)) {
        Err(failure) => explain(&failure),
        Ok(_) => save(&mut arrays).map_or_else(|error| crate::complain(&error), |()| ExitCode::SUCCESS),
    };
    Ok(args.flags.conclude(|| status))
}

fn save(arrays: &mut [Loaded]) -> Result<()> {
    let mut saved = Vec::new();
    for Loaded { buffer, output, .. } in arrays {
        if let Some((path, header)) = output {
            let (_, header, data) = saved.push_mut((path, header, buffer.bytes_mut()));
            npy::restore_byte_order(header, data);
        }
    }
    outputs::save_all(saved.iter().map(|(path, header, data)| (path.as_path(), [header.as_slice(), data])))
}

/// Prints why the kernel didn't finish, and gives the exit status.
pub fn explain(failure: &Failure) -> ExitCode {
    if failure.kind == FailureKind::Cancelled {
        eprintln!("note: the kernel was ended early, so it has no results to save");
        return ExitCode::SUCCESS;
    }
    eprintln!("{failure}");
    if failure.kind == FailureKind::InvalidDispatch { EXIT_UNABLE.into() } else { ExitCode::FAILURE }
}

/// Parses `X[,Y[,Z]]`.
pub fn dimensions(text: &str) -> Result<[u32; 3], &'static str> {
    const ADVICE: &str = "give one to three whole numbers from 1 to 4294967295, with commas between them";
    let mut sizes = [1; 3];
    for (index, part) in text.split(',').enumerate() {
        *sizes.get_mut(index).ok_or(ADVICE)? = part.trim().parse().ok().filter(|&size| size > 0).ok_or(ADVICE)?;
    }
    Ok(sizes)
}
