//! `wavetank launch`: one kernel, with arguments from the command line and buffers from `.npy` files.

pub(crate) mod argument;
pub(crate) mod element;
mod npy;
pub(crate) mod output;
pub mod signature;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use wavetank_device::{Buffer, Device, Failure, FailureKind, Gpu, Launch, Module};
use wavetank_object::{CodeObject, File, Kernel};

use self::argument::Argument;
use self::output::Output;
use crate::debugging;
use crate::flags::EngineFlags;

/// The arguments of `wavetank launch`.
#[derive(clap::Args)]
#[command(after_help = argument::FORMS)]
pub struct Args {
    /// A code object, offload bundle, HIP executable or library, or assembly text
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
pub fn main(args: Args) -> Result<ExitCode> {
    let parse = |text: &String| text.parse().with_context(|| format!("--arg {text}"));
    let arguments: Vec<Argument> = args.arguments.iter().map(parse).collect::<Result<_>>()?;
    let gpu = args.gpu.as_deref().map(Gpu::find).transpose()?;
    let in_file = || args.file.display().to_string();
    let (objects, gpu) = open(&args.file, gpu).with_context(in_file)?;
    let (object, kernel) = CodeObject::choose_kernel(&objects, args.kernel.as_deref()).with_context(in_file)?;

    let with_signature = |problem| anyhow!("{problem:#}\n\n{}", signature::describe(kernel));
    signature::check(kernel, &arguments, &args.arguments).map_err(with_signature)?;
    let (Some(grid), Some(block)) = (args.grid, args.block) else {
        return Err(with_signature(anyhow!("give --grid (in workgroups) and --block (in work-items)")));
    };
    output::check_destinations(arguments.iter().filter_map(Argument::destination))?;

    let options = args.flags.start()?;
    let device = Device::new(gpu, &options, Arc::default())?;
    let module = Module::load(&device, object.clone()).with_context(in_file)?;
    let mut buffers: Vec<(Buffer, Option<Output>)> = Vec::new();
    let mut values = Vec::new();
    for (index, (argument, text)) in arguments.into_iter().zip(&args.arguments).enumerate() {
        let label = format!("argument {index} (`{text}`)");
        values.push(match argument {
            Argument::Number(_, bytes) | Argument::Bytes(bytes) => bytes,
            Argument::Array(array) => {
                let (buffer, output) = array.allocate(&device, &label).with_context(|| format!("--arg {text}"))?;
                let pointer = buffer.address().to_le_bytes().to_vec();
                buffers.push((buffer, output));
                pointer
            }
        });
    }

    let launch = Launch { grid, block, cluster: args.cluster, dynamic_lds: args.lds, arguments: values };
    let result = module.initialize().and_then(|()| {
        debugging::attach(&device, &options);
        module.launch(kernel, &launch)
    });
    let failed = result.err().map(|failure| explain(&failure, kernel));
    let found = args.flags.conclude(&options, &device.checking().map(|checking| checking.sites()).unwrap_or_default());
    if let Some(failed) = failed {
        return Ok(found.unwrap_or(failed));
    }
    let outputs = buffers.iter().filter_map(|(buffer, output)| Some((buffer.bytes(), output.as_ref()?)));
    // As plain text, so that a broken pipe counts as a failure here.
    output::save_all(outputs).map_err(|error| anyhow!("{error:#}"))?;
    Ok(found.unwrap_or(ExitCode::SUCCESS))
}

/// The file's code for the chosen GPU, or else for its first target.
pub fn open(path: &Path, gpu: Option<Gpu>) -> Result<(Vec<CodeObject>, Gpu)> {
    let file = File::open_for(path, gpu.as_ref().map(|gpu| gpu.target))?;
    let targets = file.targets();
    let target = match &gpu {
        None => targets.first().copied(),
        Some(gpu) if targets.contains(&gpu.target) => Some(gpu.target),
        Some(gpu) => match targets.iter().find(|target| target.runs_on(gpu.target)) {
            Some(&generic) => Some(generic),
            None => bail!(
                "it has code for {}, but the GPU is a {1}; leave --gpu out, or build with --offload-arch={1}",
                file.target_names().join(", "),
                gpu.target
            ),
        },
    };
    let objects = file.code_objects(target)?;
    let gpu = gpu.unwrap_or_else(|| Gpu::for_target(objects[0].target()));
    Ok((objects, gpu))
}

/// Prints why the kernel didn't finish, and gives the exit status.
fn explain(failure: &Failure, kernel: &Kernel) -> ExitCode {
    const RUNTIME_SERVICES: [&str; 4] =
        ["hidden_hostcall_buffer", "hidden_printf_buffer", "hidden_heap_v1", "hidden_multigrid_sync_arg"];
    if failure.kind == FailureKind::Cancelled {
        return debugging::quit();
    }
    eprintln!("{failure}");
    let wants_runtime = kernel.arguments.iter().any(|argument| RUNTIME_SERVICES.contains(&argument.kind.as_str()));
    match failure.kind {
        FailureKind::InvalidDispatch => return ExitCode::from(crate::BAD_INPUT),
        FailureKind::Memory { address: ..0x10000, .. } if wants_runtime => eprintln!(
            "   = help: printf, assert, malloc and grid sync need the HIP runtime; for those use `wavetank run`"
        ),
        _ => {}
    }
    ExitCode::FAILURE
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
