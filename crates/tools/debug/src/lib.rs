//! `--debug`: a console that stops, steps and inspects the waves of a dispatch.
//!
//! The device calls a [`Debugger`] around each instruction. `control` decides whether to stop there, `command` parses
//! what the user then types, and the other modules answer it.

mod code;
mod command;
mod control;
mod format;
mod memory;
mod registers;
mod watch;

use std::io::{BufRead, Read, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use wavetank_device::{Paused, Point, Stepper};

use self::code::Code;
use self::command::{Command, HELP};
use self::control::{Control, Goal};

const PROMPT: &str = "(wavetank) ";
const LONGEST_COMMAND: u64 = 1 << 16;

/// Set this, from a signal handler for example, to stop at the next instruction.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Where commands come from and answers go.
pub struct Console {
    /// One command a line. At its end the kernel runs on with no more stops.
    pub input: Box<dyn BufRead + Send>,
    /// Takes prompts and answers.
    pub output: Box<dyn Write + Send>,
    /// Whether a person is typing. A script's commands are echoed, and its empty lines repeat nothing.
    pub is_interactive: bool,
}

/// Debugs one dispatch, stopping first at its first instruction.
pub struct Debugger(Mutex<Session>);

struct Session {
    console: Console,
    control: Control,
    /// Read at the first stop.
    code: Option<Code>,
    last_line: String,
}

impl Debugger {
    /// A debugger to hand to [`wavetank_device::Device::attach`].
    pub fn new(console: Console) -> Self {
        Self(Mutex::new(Session { console, control: Control::default(), code: None, last_line: String::new() }))
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stepper for Debugger {
    fn follows(&self, workgroup: [u32; 3], _: u32) -> bool {
        self.session().control.follows(workgroup)
    }

    fn pause(&self, paused: &Paused<'_>, point: Point<'_>) -> ControlFlow<()> {
        let Session { console, control, code, last_line } = &mut *self.session();
        let code = code.get_or_insert_with(|| Code::of(paused));
        let Some(reason) = control.reason_to_stop(paused, point, code) else { return ControlFlow::Continue(()) };
        let pc = match point {
            Point::Failed { pc, .. } | Point::After { pc, has_ended: true, .. } => pc,
            _ => paused.wave.location.pc,
        };
        let mut stop = Stop { paused, pc, code, control };
        console.say(&format!("{reason}\n{}", stop.place()));
        let flow = stop.converse(console, last_line);
        INTERRUPTED.store(false, Relaxed);
        control.remember_watched(paused);
        flow
    }
}

impl Console {
    /// Whoever was reading may have left, and the kernel's results still matter.
    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            _ = writeln!(self.output, "{}", text.trim_end());
        }
    }

    fn ask(&mut self) -> Option<String> {
        if self.is_interactive {
            _ = write!(self.output, "{PROMPT}");
        }
        _ = self.output.flush();
        let mut bytes = Vec::new();
        self.input.by_ref().take(LONGEST_COMMAND).read_until(b'\n', &mut bytes).ok().filter(|&size| size != 0)?;
        let line = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().to_owned();
        if !self.is_interactive && !line.is_empty() {
            self.say(&format!("{PROMPT}{line}"));
        }
        Some(line)
    }
}

/// A wave that waits for commands.
struct Stop<'a> {
    paused: &'a Paused<'a>,
    /// The instruction that is shown: the next one, unless there is none.
    pc: u64,
    code: &'a Code,
    control: &'a mut Control,
}

impl Stop<'_> {
    /// Answers commands until one lets the kernel go on, or ends it.
    fn converse(&mut self, console: &mut Console, last_line: &mut String) -> ControlFlow<()> {
        self.control.goal = None;
        while self.control.goal.is_none() {
            let Some(line) = console.ask() else {
                self.control.goal = Some(Goal::Detached);
                break;
            };
            if !(line.is_empty() && console.is_interactive) {
                *last_line = line;
            }
            match Command::parse(last_line) {
                Ok(None) => {}
                Ok(Some(Command::Quit)) => return ControlFlow::Break(()),
                parsed => {
                    let answer = parsed.and_then(|command| command.map_or(Ok(String::new()), |it| self.obey(it)));
                    console.say(&answer.unwrap_or_else(|error| format!("error: {error:#}")));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn obey(&mut self, command: Command) -> Result<String> {
        let Self { paused, pc, code, ref mut control } = *self;
        Ok(match command {
            Command::Break(place) => {
                control.add_breakpoint(code.resolve(paused, place, pc, control.file.as_deref())?)
            }
            Command::BreakAtFinding(kind) => control.add_finding(paused, kind)?,
            Command::Watch { space, address, bytes } => {
                control.add_watch(paused, space, memory::evaluate(paused, code, address)?, bytes)?
            }
            Command::Delete(number) => control.delete(number)?,
            Command::Breakpoints => control.list(),
            Command::Focus(focus) => control.set_focus(paused, focus)?,
            Command::Waves => control.waves(code),
            Command::Go(motion) => control.go(paused, code, pc, motion).map(|()| String::new())?,
            Command::Print { name, format, lane } => registers::print(paused, pc, name, format, lane)?,
            Command::Registers => registers::all_scalars(paused.wave),
            Command::Dump { space, address, count, format } => {
                memory::dump(paused, space, memory::evaluate(paused, code, address)?, count, format)?
            }
            Command::Arguments => memory::arguments(paused, code)?,
            Command::Where => self.place(),
            Command::List => code.source_around(pc, control.file.as_deref())?,
            Command::Disassemble(count) => code.disassemble(paused, pc, count),
            Command::Help | Command::Quit => HELP.into(),
        })
    }

    fn place(&self) -> String {
        self.code.describe(self.paused, self.pc, self.control.file.as_deref())
    }
}
