//! When to stop: breakpoints, watches, and the goal of the last command.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use wavetank_device::tool::Paused;
use wavetank_device::{Failure, WaveId};
use wavetank_findings::Journal;
use wavetank_object::SourceLine;

use crate::code::{Code, Place, instruction};
use crate::memory::Space;
use crate::watch::{Store, Watch};

/// Set this, from a signal handler for example, to stop at the next instruction.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Where a paused wave stands.
#[derive(Clone, Copy)]
pub enum Point<'a> {
    /// It is about to run the instruction at its location.
    Before,
    /// It has run the instruction at `pc`. The findings are the kinds of those that aren't suppressed.
    After { pc: u64, has_ended: bool, findings: &'a [String], stores: &'a [Store] },
    /// An instruction has faulted or trapped, which ends the dispatch.
    Failed { pc: u64, failure: &'a Failure },
}

/// The waves that breakpoints and watches apply to.
#[derive(Clone, Copy)]
pub struct Focus {
    pub workgroup: [u32; 3],
    pub wave: Option<u32>,
}

/// A command that lets the kernel go on.
pub enum Motion {
    Continue,
    Step(u64),
    Next,
    ToWave(u32),
}

/// What the kernel is running towards. A breakpoint on the way ends that.
pub enum Goal {
    Start,
    Breakpoint,
    Steps {
        position: WaveId,
        left: u64,
    },
    OtherLine {
        position: WaveId,
        frames: Vec<SourceLine>,
        has_moved: bool,
    },
    Wave(WaveId),
    AnyWave,
    /// The commands have run out.
    Detached,
}

enum Trigger {
    Code(Place),
    /// It stops once for each kind at each instruction, since one bug may show in every wave.
    Finding {
        kind: Option<String>,
        seen: BTreeSet<(u64, String)>,
    },
    Watch(Watch),
}

#[derive(Default)]
struct Progress {
    pc: u64,
    /// The breakpoints that it has met since it last jumped back. Optimised code comes back to a line again and again,
    /// so a line counts once in each pass of a loop.
    met: Vec<u64>,
}

pub struct Control {
    /// `None` while the user is being asked.
    pub goal: Option<Goal>,
    /// The file of the last breakpoint at a line, which `next` doesn't skip.
    pub file: Option<String>,
    triggers: BTreeMap<u64, Trigger>,
    triggers_made: u64,
    focus: Option<Focus>,
    waves: BTreeMap<WaveId, Progress>,
}

impl Default for Control {
    fn default() -> Self {
        Self {
            goal: Some(Goal::Start),
            file: None,
            triggers: BTreeMap::new(),
            triggers_made: 0,
            focus: None,
            waves: BTreeMap::new(),
        }
    }
}

impl Control {
    pub fn follows(&self, workgroup: [u32; 3]) -> bool {
        match self.goal {
            Some(Goal::Detached) => false,
            Some(Goal::Wave(position)) if position.workgroup == workgroup => true,
            _ => self.focus.is_none_or(|focus| focus.workgroup == workgroup),
        }
    }

    fn is_in_focus(&self, position: WaveId) -> bool {
        self.focus
            .is_none_or(|it| it.workgroup == position.workgroup && it.wave.is_none_or(|wave| wave == position.wave))
    }

    /// Follows a wave's progress, and says why it stops here, if it does.
    pub fn reason_to_stop(&mut self, paused: &Paused, point: Point, code: &Code) -> Option<String> {
        match point {
            _ if matches!(self.goal, Some(Goal::Detached)) => None,
            Point::Before => self.before(paused, code),
            Point::After { pc, has_ended, findings, stores } => {
                let mut reasons = self.triggered(paused, pc, findings, stores);
                if !reasons.is_empty() {
                    let text = instruction(paused, pc).map(|(text, _)| text).unwrap_or_default();
                    reasons.push(format!("  by `{text}`, {}", code.name_and_line(pc)));
                }
                reasons.extend((self.advance(paused, pc, has_ended) && has_ended).then(|| "the wave has ended".into()));
                (!reasons.is_empty()).then(|| reasons.join("\n"))
            }
            Point::Failed { failure, .. } => Some(format!("{failure}\nthe wave cannot go on")),
        }
    }

    fn before(&mut self, paused: &Paused, code: &Code) -> Option<String> {
        let (position, pc) = (paused.wave.id, paused.wave.location.pc);
        self.remember_watched(paused);
        let (is_in_focus, progress) = (self.is_in_focus(position), self.waves.entry(position).or_default());
        progress.pc = pc;
        let mut reasons = Vec::new();
        for (&number, trigger) in self.triggers.iter().filter(|_| is_in_focus) {
            if let Trigger::Code(Place { name, addresses, file }) = trigger
                && addresses.contains(&pc)
                && !progress.met.contains(&number)
            {
                progress.met.push(number);
                self.file.clone_from(file);
                reasons.push(format!("breakpoint {number}, {name}"));
            }
        }
        if !reasons.is_empty() {
            return Some(reasons.join("\n"));
        }
        let differ = |old: &[SourceLine], new: &[SourceLine]| {
            old.len() != new.len() || old.iter().zip(new).any(|(old, new)| old.line != new.line || old.file != new.file)
        };
        let reason = match self.goal.as_ref()? {
            _ if INTERRUPTED.load(Relaxed) => "interrupted",
            Goal::Start => "stopped at the first instruction; `help` lists the commands",
            Goal::AnyWave => "stopped",
            Goal::Steps { position: wanted, left: 0 } | Goal::Wave(wanted) if *wanted == position => "stopped",
            Goal::OtherLine { position: wanted, frames, has_moved: true } if *wanted == position => {
                let now = code.frames(pc, self.file.as_deref());
                (!now.is_empty() && differ(frames, now)).then_some("stopped")?
            }
            _ => return None,
        };
        Some(reason.into())
    }

    /// The findings and watches that the instruction at `pc` has set off.
    fn triggered(&mut self, paused: &Paused, pc: u64, findings: &[String], stores: &[Store]) -> Vec<String> {
        let (is_in_focus, mut reasons) = (self.is_in_focus(paused.wave.id), Vec::new());
        for (number, trigger) in self.triggers.iter_mut().filter(|_| is_in_focus) {
            match trigger {
                Trigger::Code(_) => {}
                Trigger::Finding { kind, seen } => {
                    let wanted = findings.iter().filter(|&found| kind.as_ref().is_none_or(|kind| kind == found));
                    let new = wanted.filter(|found| seen.insert((pc, found.to_string())));
                    reasons.extend(new.map(|found| format!("breakpoint {number}, finding {found}")));
                }
                Trigger::Watch(watch) => {
                    reasons.extend(watch.hit(paused, stores).map(|it| format!("watch {number}, {it}")))
                }
            }
        }
        reasons
    }

    /// Notes that a wave has run the instruction at `pc`. Tells whether it is the wave that is being stepped.
    fn advance(&mut self, paused: &Paused, pc: u64, has_ended: bool) -> bool {
        let position = paused.wave.id;
        if has_ended {
            self.waves.remove(&position);
        } else if let Some(progress) = self.waves.get_mut(&position) {
            progress.pc = paused.wave.location.pc;
            progress.met.retain(|_| progress.pc > pc);
        }
        match &mut self.goal {
            Some(Goal::Steps { position: wanted, left }) if *wanted == position => *left = left.saturating_sub(1),
            Some(Goal::OtherLine { position: wanted, has_moved, .. }) if *wanted == position => *has_moved = true,
            _ => return false,
        }
        true
    }

    /// Notes the watched bytes as they are now, so that the next change is blamed on the instruction that makes it.
    pub fn remember_watched(&mut self, paused: &Paused) {
        for trigger in self.triggers.values_mut() {
            if let Trigger::Watch(watch) = trigger {
                watch.refresh(paused);
            }
        }
    }

    pub fn go(&mut self, paused: &Paused, code: &Code, pc: u64, motion: Motion) -> Result<()> {
        let position = paused.wave.id;
        self.goal = Some(match motion {
            Motion::Continue => Goal::Breakpoint,
            Motion::ToWave(wave) => {
                check_wave(paused, wave)?;
                let other = WaveId { wave, ..position };
                // Waves start in order, so one that is missing below a running one has ended.
                ensure!(
                    self.waves.contains_key(&other) || wave > position.wave,
                    "wave {wave} has ended; `waves` lists those that haven't"
                );
                Goal::Wave(other)
            }
            // There is nothing of this wave left to step, so the next one to run takes its place.
            _ if !self.waves.contains_key(&position) => Goal::AnyWave,
            Motion::Step(left) => Goal::Steps { position, left: left.max(1) },
            Motion::Next => {
                code.has_lines()?;
                Goal::OtherLine { position, frames: code.frames(pc, self.file.as_deref()).to_vec(), has_moved: false }
            }
        });
        Ok(())
    }

    fn add(&mut self, trigger: Trigger) -> String {
        self.triggers_made += 1;
        let text = describe(self.triggers_made, &trigger);
        self.triggers.insert(self.triggers_made, trigger);
        text
    }

    pub fn add_breakpoint(&mut self, place: Place) -> String {
        self.add(Trigger::Code(place))
    }

    pub fn add_finding(&mut self, paused: &Paused, kind: Option<String>) -> Result<String> {
        let journal = paused.running.device.toolbox().find::<Journal>();
        let kinds = &journal.as_ref().context("nothing is being checked; start again with --check")?.settings.kinds;
        ensure!(kind.as_ref().is_none_or(|kind| kinds.contains(kind)), "the kinds are {}", kinds.join(", "));
        Ok(self.add(Trigger::Finding { kind, seen: BTreeSet::new() }))
    }

    pub fn add_watch(&mut self, paused: &Paused, space: Space, address: u64, bytes: u64) -> Result<String> {
        Ok(self.add(Trigger::Watch(Watch::new(paused, space, address, bytes)?)))
    }

    pub fn delete(&mut self, number: Option<u64>) -> Result<String> {
        match number {
            Some(number) => {
                _ = self.triggers.remove(&number).with_context(|| format!("there is no breakpoint {number}"))?
            }
            None => self.triggers.clear(),
        }
        Ok(String::new())
    }

    pub fn list(&self) -> String {
        let lines: Vec<_> = self.triggers.iter().map(|(&number, trigger)| describe(number, trigger)).collect();
        if lines.is_empty() { "there are no breakpoints or watches".into() } else { lines.join("\n") }
    }

    pub fn set_focus(&mut self, paused: &Paused, focus: Option<Focus>) -> Result<String> {
        let Some(Focus { workgroup, wave }) = focus else {
            self.focus = None;
            return Ok("stopping in every wave, except any that began at full speed".into());
        };
        let counts @ [x, y, z] = paused.running.dispatch.workgroups();
        ensure!((0..3).all(|axis| workgroup[axis] < counts[axis]), "the grid has {x}x{y}x{z} workgroups");
        wave.map(|wave| check_wave(paused, wave)).transpose()?;
        self.focus = focus;
        let ([x, y, z], wave) = (workgroup, wave.map(|wave| format!(", wave {wave}")).unwrap_or_default());
        Ok(format!("stopping only in workgroup ({x}, {y}, {z}){wave}"))
    }

    pub fn waves(&self, code: &Code) -> String {
        self.waves.iter().map(|(&position, it)| format!("{position}: {}\n", code.name_and_line(it.pc))).collect()
    }
}

fn check_wave(paused: &Paused, wave: u32) -> Result<()> {
    let count = paused.running.dispatch.workgroup.iter().product::<u32>().div_ceil(paused.wave.lanes() as u32);
    ensure!(wave < count, "a workgroup's waves run from 0 to {}", count - 1);
    Ok(())
}

fn describe(number: u64, trigger: &Trigger) -> String {
    match trigger {
        Trigger::Code(place) => format!("breakpoint {number} at {}", place.name),
        Trigger::Finding { kind, .. } => format!("breakpoint {number} at any {}", kind.as_deref().unwrap_or("finding")),
        Trigger::Watch(watch) => format!("watch {number} on {watch}"),
    }
}
