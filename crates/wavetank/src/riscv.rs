//! `wavetank riscv`: runs a RISC-V program, and exits with its status.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::value_parser;
use serde_json::json;
use wavetank_device::{Diagnostic, EXIT_UNABLE, Spot, output_is_incomplete, say};
use wavetank_machine::TimeLimit;
use wavetank_object::{HostFile, short_name};
use wavetank_report::Report;
use wavetank_riscv::{Ending, MOST_HARTS, Machine, Program, Standing};

use crate::{flags, outputs};

const NO_TOHOST: &str = "the file has no symbol `tohost`, so it ran as a Linux process, in user mode";

/// The arguments of `wavetank riscv`.
#[derive(clap::Args)]
#[command(override_usage = "wavetank riscv [OPTIONS] <FILE> [ARG]...")]
pub struct Args {
    /// How many harts share a bare-metal program's memory. All start at its entry
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=MOST_HARTS.into()))]
    harts: u8,
    /// End a program that runs longer than this, and list where its harts stand
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    timeout: Option<Duration>,
    /// Write each hart's cycles and retired instructions to a JSON file
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// An RV64GC ELF file, bare-metal with a `tohost` or static for Linux. All that follows is the program's
    #[arg(value_name = "FILE", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let path = Path::new(&args.command[0]);
    let in_file = || format!("cannot run {}", path.display());
    let program = Program::read(path).with_context(in_file)?;
    let (limit, start) = (args.timeout.map(TimeLimit::new), Instant::now());
    let is_late = || limit.as_ref().is_some_and(TimeLimit::has_passed);
    let mut machine = Machine::new(&program, &args.command, args.harts, &is_late).with_context(in_file)?;
    let report = args.report.as_deref().map(|report| {
        outputs::check(&[(wavetank_report::KIND, report)], &[path])?;
        Report::create(report).with_context(|| format!("cannot write the report {}", report.display()))
    });
    let report = report.transpose()?;

    let ending = machine.run();
    let seconds = start.elapsed().as_secs_f64();
    let (exit_status, status, title) = verdict(&ending, args.timeout.unwrap_or_default());
    let error = title.map(|title| explain(title, &ending, path, &program, &mut machine));
    error.iter().for_each(say);
    for (hart, (cycles, instructions)) in machine.counts().enumerate() {
        let Some(report) = &report else { break };
        let mut entry = json!({
            "kernel": path.to_string_lossy(), "engine": "interp", "target": "rv64gc", "pid": std::process::id(),
            "hart": hart, "cycles": cycles, "instructions": instructions, "wave_instructions": instructions,
            "seconds": seconds, "status": status, "exit_status": exit_status,
        });
        error.iter().for_each(|error| entry["error"] = error.without_level().into());
        report.add_dispatch(&entry);
    }
    Ok(if exit_status == 0 && output_is_incomplete() { EXIT_UNABLE } else { exit_status }.into())
}

/// The exit status, the report's status, and what there is to say.
fn verdict(ending: &Ending, limit: Duration) -> (u8, &'static str, Option<String>) {
    let failure = |status, title: &str| (1, status, Some(title.into()));
    match *ending {
        // Its low byte alone could pass for success.
        Ending::Exit(status @ 1..) if status as u8 == 0 => (u8::MAX, "ok", None),
        Ending::Exit(status) => (status as u8, "ok", None),
        Ending::Signal(signal) => {
            let title = match signal.into() {
                libc::SIGPIPE => None,
                libc::SIGABRT => Some("the program aborted".into()),
                _ => Some(format!("the program raised signal {signal}")),
            };
            (128 + signal, "fault", title)
        }
        Ending::Trap(trap) => failure("fault", &trap.to_string()),
        Ending::Refused(ref message) => failure("refused", message),
        Ending::Deadlock => failure("deadlock", "deadlock: every hart waits, and nothing will wake one"),
        Ending::Timeout => {
            failure("timeout", &format!("the program ran longer than the time limit of {} s", limit.as_secs_f64()))
        }
    }
}

fn explain(title: String, ending: &Ending, path: &Path, program: &Program, machine: &mut Machine) -> Diagnostic {
    let file = HostFile::read(path);
    let spot = |Standing { label, address, symbol, instruction }| {
        let place =
            symbol.map_or(format!("{address:#x}"), |(name, offset)| format!("{}+{offset:#x}", short_name(&name)));
        let lines = file.iter().flat_map(|file| file.source_lines(address.wrapping_sub(program.base()))).collect();
        Spot::of_lines(label, format!("{place}: {}", instruction.as_deref().unwrap_or("(no code)")), lines)
    };
    let mut diagnostic = machine.standings().into_iter().map(spot).fold(Diagnostic::new(title), Diagnostic::at);
    // A library has no lines, but its caller may.
    if diagnostic.spots.iter().all(|spot| spot.lines.is_empty()) {
        diagnostic.spots.extend(machine.callers().map(spot).find(|caller| !caller.lines.is_empty()));
    }
    match ending {
        Ending::Trap(_) if program.is_bare_metal() => {
            diagnostic.notes(["no handler could run where `mtvec` or `stvec` points".into()])
        }
        Ending::Trap(trap) if trap.is_for_privilege() => diagnostic.notes([NO_TOHOST.into()]),
        _ => diagnostic,
    }
}
