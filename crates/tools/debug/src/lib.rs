//! `--debug`: a console that stops, steps and inspects the waves of a dispatch.
//!
//! The device calls a [`Debugger`] around each instruction. `control` decides whether to stop there, `command` parses
//! what the user then types, and the other modules answer it.

mod code;
mod command;
mod console;
mod control;
mod format;
mod memory;
mod registers;
mod watch;
mod wave;

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use wavetank_device::{Paused, Point, Stepper};
use wavetank_machine::lock;

use self::code::Code;
use self::command::{Command, HELP};
use self::console::{Console, say};
pub use self::control::INTERRUPTED;
use self::control::{Control, Goal};

/// Debugs one dispatch, stopping first at its first instruction. Hand it to [`wavetank_device::Device::attach`].
///
/// It reads commands from the standard input. At the end of that, the kernel runs on with no more stops.
#[derive(Default)]
pub struct Debugger(Mutex<State>);

#[derive(Default)]
struct State {
    console: Console,
    control: Control,
    /// Read at the first stop.
    code: Option<Code>,
}

impl Stepper for Debugger {
    fn follows(&self, workgroup: [u32; 3], _: u32) -> bool {
        lock(&self.0).control.follows(workgroup)
    }

    fn pause(&self, paused: &Paused<'_>, point: Point<'_>) -> ControlFlow<()> {
        let State { console, control, code } = &mut *lock(&self.0);
        let code = code.get_or_insert_with(|| Code::of(paused));
        let Some(reason) = control.reason_to_stop(paused, point, code) else { return ControlFlow::Continue(()) };
        let pc = match point {
            Point::Failed { pc, .. } | Point::After { pc, has_ended: true, .. } => pc,
            _ => paused.wave.location.pc,
        };
        let mut stopped = StoppedWave { paused, pc, code, control };
        say(&format!("{reason}\n{}", stopped.place()));
        let flow = stopped.converse(console);
        INTERRUPTED.store(false, Relaxed);
        control.remember_watched(paused);
        flow
    }
}

/// A wave that waits for commands.
struct StoppedWave<'a> {
    paused: &'a Paused<'a>,
    /// The instruction that is shown: the next one, unless there is none.
    pc: u64,
    code: &'a Code,
    control: &'a mut Control,
}

impl StoppedWave<'_> {
    /// Answers commands until one lets the kernel go on, or ends it.
    fn converse(&mut self, console: &mut Console) -> ControlFlow<()> {
        self.control.goal = None;
        while self.control.goal.is_none() {
            let Some(line) = console.ask() else {
                self.control.goal = Some(Goal::Detached);
                break;
            };
            let answer = match Command::parse(&line) {
                Ok(None) => continue,
                Ok(Some(Command::Quit)) => return ControlFlow::Break(()),
                Ok(Some(command)) => self.obey(command),
                Err(error) => Err(error),
            };
            say(&answer.unwrap_or_else(|error| format!("error: {error:#}")));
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
