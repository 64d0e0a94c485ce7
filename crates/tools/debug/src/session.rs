//! The conversation with the user, wherever a wave stops.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use wavetank_device::tool::Paused;

use crate::code::Code;
use crate::command::{Command, HELP};
use crate::console::{Console, say};
use crate::control::{Control, Goal, INTERRUPTED, Point};
use crate::{memory, registers};

/// Debugs one dispatch, stopping first at its first instruction.
///
/// It reads commands from the standard input. At the end of that, the kernel runs on with no more stops.
#[derive(Default)]
pub struct Session {
    console: Console,
    pub control: Control,
    /// Read at the first stop.
    code: Option<Code>,
}

impl Session {
    /// Follows a wave's progress. To break is to cancel the dispatch.
    pub fn reach(&mut self, paused: &Paused, point: Point) -> ControlFlow<()> {
        let Self { console, control, code } = self;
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
struct StoppedWave<'a, 'w> {
    paused: &'a Paused<'w>,
    /// The instruction that is shown: the next one, unless there is none.
    pc: u64,
    code: &'a Code,
    control: &'a mut Control,
}

impl StoppedWave<'_, '_> {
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
            Command::Registers => registers::all_scalars(&*paused.wave),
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
