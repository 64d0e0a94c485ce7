//! Carrying out commands.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use wavetank_capture::save_checkpoint;
use wavetank_device::{Standing, WaveId};
use wavetank_findings::Journal;

use super::command::{Command, HELP};
use super::control::{Focus, Goal};
use super::places::{NO_LINES, Wanted};
use super::printing;
use super::session::State;
use super::stop::{Choice, Stop};
use super::stride::{Motion, Stride};
use super::triggers::{Breakpoint, Trigger};
use super::watch::Watch;
use crate::code::disassemble;
use crate::source::Site;
use crate::wave::{Frame, Space, memory, registers};

pub const RUNNING: &str = "no kernel has stopped";

impl State {
    pub fn obey(&mut self, line: &str) -> Result<String> {
        let Some(command) = Command::parse(line)? else { return Ok(String::new()) };
        let (stop, triggers) = (self.stop.as_mut().context(RUNNING), &mut self.control.triggers);
        let trigger = match command {
            Command::Break { place, condition, is_temporary } => {
                Trigger::Code(self.breakpoint(place, condition, is_temporary)?)
            }
            Command::BreakAtFinding(kind) => finding(stop?, kind)?,
            Command::BreakAtFault => Trigger::Fault,
            Command::Watch { space, address, bytes } => Trigger::Watch(stop?.here(|site| {
                let (space, address, size) = memory::evaluate(site, space, address)?;
                Watch::new(site.view, space, address, bytes.unwrap_or(size))
            })?),
            Command::Delete(Some(number)) => return triggers.delete(number).map(|()| String::new()),
            Command::Breakpoints => return Ok(triggers.list()),
            Command::Focus(focus) => return self.set_focus(focus),
            Command::Checkpoint(name) => {
                let saved = save_checkpoint(&stop?.standstill, &self.settings.folder.join(name));
                return saved
                    .with_context(|| format!("cannot save {name}"))
                    .map(|()| format!("saved; `wavetank replay {name}` goes on from here"));
            }
            Command::Help => return Ok(HELP.into()),
            Command::Delete(None) => {
                triggers.clear(None);
                return Ok(String::new());
            }
            Command::Continue | Command::Quit => {
                self.release(if let Command::Quit = command { Goal::Quit } else { Goal::Breakpoint });
                return Ok(String::new());
            }
            Command::Go(motion) => {
                let from = stop?.chosen;
                return self.go(from, motion).map(|()| String::new());
            }
            _ => return look(stop?, command),
        };
        let number = self.control.triggers.add(trigger, None);
        Ok(self.control.triggers.describe(number))
    }

    /// In a program, one that isn't found waits for other code.
    fn breakpoint(&self, place: &str, condition: Option<&str>, is_temporary: bool) -> Result<Breakpoint> {
        let line_of = |site: Site| Ok(site.frame.line.or(site.view.code.line_near(site.frame.pc)).cloned());
        let here = self.stop.as_ref().and_then(|stop| stop.here(line_of).ok()?);
        let mut breakpoint = self.find(Breakpoint::new(Wanted::parse(place, here.as_ref())?, place, condition)?);
        breakpoint.is_temporary = is_temporary;
        match breakpoint.standing() {
            Err(problem) if !self.settings.is_live => Err(anyhow::Error::msg(problem)),
            _ => Ok(breakpoint),
        }
    }

    /// Looks for a breakpoint in all code so far.
    pub fn find(&self, mut breakpoint: Breakpoint) -> Breakpoint {
        self.codes.iter().for_each(|code| _ = breakpoint.find_in(code));
        breakpoint
    }

    /// Where there is nothing of the wave left to step, the next one to run takes its place.
    pub fn go(&mut self, from: Option<Choice>, motion: Motion) -> Result<()> {
        let stop = self.stop.as_ref().context(RUNNING)?;
        let has_lines = matches!(motion, Motion::Instructions(_) | Motion::Out) || !stop.code.rows().is_empty();
        ensure!(has_lines, "the code has no source lines; build it with -g, or use `step`");
        let stride =
            from.map(|from| stop.at(from, |site| Ok(Stride::new(site.view, site.frame, motion)))).transpose()?;
        self.release(match from.zip(stride.flatten()) {
            Some((from, stride)) => Goal::Step { dispatch: stop.dispatch, wave: from.wave, stride: stride.into() },
            None => Goal::AnyWave("step", "stopped"),
        });
        Ok(())
    }

    fn set_focus(&mut self, focus: Option<Focus>) -> Result<String> {
        // A program's later dispatches have other shapes.
        if let Some((Focus { workgroup, wave }, stop)) =
            focus.zip(self.stop.as_ref()).filter(|_| !self.settings.is_live)
        {
            check_wave(stop, WaveId { workgroup, wave: wave.unwrap_or(0) })?;
        }
        self.control.focus = focus;
        let Some(Focus { workgroup: [x, y, z], wave }) = focus else { return Ok("stopping in every wave".into()) };
        let wave = wave.map(|wave| format!(", wave {wave}")).unwrap_or_default();
        Ok(format!("stopping only in workgroup ({x}, {y}, {z}){wave}"))
    }
}

fn finding(stop: &Stop, kind: Option<String>) -> Result<Trigger> {
    let journal = stop.standstill.running.device.toolbox().find::<Journal>();
    let kinds = &journal.as_ref().context("nothing is being checked; start again with --check")?.settings.kinds;
    ensure!(kind.as_ref().is_none_or(|kind| kinds.contains(kind)), "the kinds are {}", kinds.join(", "));
    Ok(Trigger::Finding { kind, seen: BTreeSet::new() })
}

fn check_wave(stop: &Stop, WaveId { workgroup, wave }: WaveId) -> Result<()> {
    let plan = stop.standstill.running.planned();
    let [x, y, z] = plan.grid.workgroups;
    ensure!(plan.grid.cluster_of(workgroup).is_some(), "the grid has {x}x{y}x{z} workgroups");
    ensure!(wave < plan.waves_per_workgroup(), "a workgroup's waves run from 0 to {}", plan.waves_per_workgroup() - 1);
    Ok(())
}

/// The commands that are about the stop alone.
fn look(stop: &mut Stop, command: Command) -> Result<String> {
    let choice = match command {
        Command::Waves => return Ok(waves(stop)),
        Command::Wave { workgroup, wave } => {
            let workgroup =
                workgroup.or(stop.chosen.map(|it| it.wave).or(stop.standstill.first()).map(|it| it.workgroup));
            let wave = WaveId { workgroup: workgroup.unwrap_or_default(), wave };
            check_wave(stop, wave)?;
            stop.chosen = Some(stop.choice_of(wave, stop.chosen.map_or(0, |it| it.lane))?);
            return Ok(format!("stopped\n{}", stop.place()?));
        }
        Command::Lane(lane) => {
            let choice = Choice { lane: lane.unwrap_or(stop.choice()?.lane), ..stop.choice()? };
            let text = stop.at(choice, |site| Ok(printing::lane(site)))?;
            stop.chosen = Some(choice);
            return Ok(text);
        }
        Command::Frame(frame) => Choice { frame, ..stop.choice()? },
        Command::Up(count) => {
            let frame = stop.choice()?.frame.checked_add_signed(count).context("this is the innermost frame")?;
            Choice { frame, ..stop.choice()? }
        }
        Command::Set { target, value, lanes } => return printing::set(stop, stop.choice()?, target, value, lanes),
        Command::Where => return stop.place(),
        _ => return stop.here(|site| read(site, stop.choice()?, command)),
    };
    let name = stop.at(choice, |site| Ok(site.frame.name.clone()))?;
    stop.chosen = Some(choice);
    Ok(format!("#{} {name}\n{}", choice.frame, stop.place()?))
}

fn read(site: Site, choice: Choice, command: Command) -> Result<String> {
    let Site { view, frame, .. } = site;
    match command {
        Command::Print { text, format, lanes } => printing::print(site, text, format, lanes),
        Command::Locals => Ok(printing::locals(site)),
        Command::Backtrace => Ok(printing::backtrace(site, &Frame::all(view), choice.frame)),
        Command::Registers => Ok(registers::all_scalars(view)),
        Command::Dump { space, address, count, format } => {
            let (found, address, _) = memory::evaluate(site, space, address)?;
            let space = if let Space::Scratch(_) = space { space } else { found };
            memory::dump(view, space, address, count, format)
        }
        Command::Arguments => memory::arguments(view),
        Command::List => view.code.excerpt(frame.line.or(view.code.line_near(frame.pc)).context(NO_LINES)?, 5),
        Command::Disassemble(count) => Ok(disassemble(view, frame.pc, count)),
        _ => unreachable!("the others have been carried out"),
    }
}

/// What a list of waves says after one's name.
pub fn unless_running(standing: Standing) -> String {
    if standing == Standing::Running { String::new() } else { format!(", {}", standing.doing()) }
}

fn waves(stop: &Stop) -> String {
    let (mut all, mut text) = (Vec::from_iter(stop.standstill.waves()), String::new());
    all.sort_by_key(|it| it.wave.id);
    for it in all {
        let doing = unless_running(it.standing);
        _ = writeln!(text, "{}: {}{doing}", it.wave.id, stop.code.name_and_line(it.wave.location.pc));
    }
    text
}
