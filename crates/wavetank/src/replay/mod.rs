//! `wavetank replay`: captured dispatches again, with no ROCm.

mod layout;
mod listing;
mod save;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use wavetank_capture::format::{Capture, Outcome};
use wavetank_capture::{AddressesInUse, Replay, captures_in};
use wavetank_cli::{Invocation, ToolFlags};
use wavetank_device::{Failure, FailureKind};

use self::save::Request;
use crate::flags::EngineFlags;
use crate::{launch, outputs};

/// The exit status when a replay finishes with other results than the recorded ones.
const DIFFERENT: u8 = 3;

/// The arguments of `wavetank replay`.
#[derive(clap::Args)]
pub struct Args {
    /// A file that --capture wrote, or a folder of them
    #[arg(value_name = "CAPTURE")]
    path: PathBuf,
    /// Describe the dispatch, its arguments and its buffers, and run nothing
    #[arg(long, conflicts_with = "save")]
    list: bool,
    /// Save memory afterwards, as in arg2:C.npy:f32:128x4096; WHAT is argN or bufferN [default: u8, to the buffer's end]
    #[arg(long, value_name = "WHAT:FILE.npy[:TYPE[:SHAPE]]")]
    save: Vec<String>,
    #[command(flatten)]
    flags: EngineFlags,
}

/// Replays each capture, and tells whether its results are the recorded ones.
pub fn main(mut args: Args) -> Result<ExitCode> {
    let parse = |text: &String| text.parse().with_context(|| format!("--save {text}"));
    let requests: Vec<Request> = args.save.iter().map(parse).collect::<Result<_>>()?;
    let paths = find(&args.path)?;
    let open = |path: &Path| Capture::open(path).with_context(|| path.display().to_string());
    if args.list {
        for path in &paths {
            writeln!(io::stdout(), "{}", listing::describe(path, &open(path)?))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let (folder, count) = (args.path.display(), paths.len());
    let takes_one = !requests.is_empty() || args.flags.tools.debug.is_given();
    ensure!(
        count == 1 || !takes_one,
        "{folder} holds {count} captures, and --save and --debug take one; name its file"
    );
    let saved: Vec<_> = requests.iter().map(|request| (outputs::ARRAY, request.path.as_path())).collect();
    let inputs: Vec<_> = paths.iter().map(PathBuf::as_path).collect();

    // Opened first, so that a mistake leaves an earlier report alone.
    let mut first = Some(open(&paths[0])?);
    args.flags.start(Invocation { subject: Some(&args.path), ..Invocation::default() }, &saved, &inputs)?;
    let make = |gpu, memory| args.flags.engines().device(gpu, memory, args.flags.toolbox()?);
    let mut status = ExitCode::SUCCESS;
    for path in &paths {
        let is_first = first.is_some();
        let in_file = || path.display().to_string();
        let replay = match Replay::new(first.take().map_or_else(|| open(path), Ok)?, make) {
            Err(error) if error.is::<AddressesInUse>() && is_first => Err(layout::start_again(error)),
            Err(error) if error.is::<AddressesInUse>() => Err(anyhow::anyhow!("{error}; replay it by itself")),
            result => result,
        };
        let replay = replay.with_context(in_file)?;
        let ending = run(&replay, path, &requests).with_context(in_file)?;
        status = if status == ExitCode::SUCCESS { ending } else { status };
    }
    Ok(args.flags.conclude(|| status))
}

fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let paths = captures_in(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!paths.is_empty(), "{} holds no files that end in .capture", path.display());
    Ok(paths)
}

fn run(replay: &Replay, path: &Path, requests: &[Request]) -> Result<ExitCode> {
    let Capture { description, outcome, .. } = replay.capture();
    let selections: Vec<_> = requests.iter().map(|request| request.select(description)).collect::<Result<_>>()?;
    if let Err(failure) = replay.run() {
        return Ok(launch::explain(&compared(failure, outcome.as_ref())));
    }
    save::save_all(replay.device(), &selections)?;
    let (verdict, is_same) = match outcome {
        None => (
            "finished; no results were recorded to compare with, as the program died or had no room for them".into(),
            true,
        ),
        Some(Outcome { status, error: Some(_), .. }) => {
            (format!("finished, but the captured dispatch ended with: {status}"), false)
        }
        Some(_) => {
            let differences = replay.differences()?;
            (listing::verdict(description, &differences), differences.is_empty())
        }
    };
    // Not an error if the reader has left, since the exit status still tells.
    _ = writeln!(io::stdout(), "{}: {verdict}", path.display());
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::from(DIFFERENT) })
}

/// Adds how the captured dispatch had ended.
fn compared(mut failure: Failure, recorded: Option<&Outcome>) -> Failure {
    let (notes, help) = (&mut failure.diagnostic.notes, &mut failure.diagnostic.help);
    match (recorded, failure.kind) {
        (None, _) => {
            notes.push("the program died before the captured dispatch ended, or had no room for its results".into())
        }
        (Some(Outcome { status, error: Some(_), .. }), _) => {
            notes.push(format!("the captured dispatch didn't finish either ({status})"));
        }
        (_, FailureKind::Memory { .. }) => help.push(
            "the captured dispatch finished; if no plain pointer leads to that address, \
             capture it again with --capture-all-memory"
                .into(),
        ),
        _ => notes.push("the captured dispatch finished".into()),
    }
    failure
}
