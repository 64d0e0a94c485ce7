//! The harts and their host, which take turns by the calendar.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use wavetank_events::{Calendar, NEVER};

use crate::clint::Clint;
use crate::hart::{Board, Cause, Hart, Trapped};
use crate::host::{Ending, Host};
use crate::isa::text;
use crate::memory::Memory;
use crate::program::Program;

pub const MOST_HARTS: u8 = 64;
/// How many cycles a hart may run ahead of the others. It leaves room for the longest loop of `lr` and `sc` that must
/// make progress.
const LEAD: u64 = 200;
/// How often the time limit is asked.
const CYCLES_BETWEEN_LOOKS: u64 = 1 << 18;
const MOST_CALLERS: usize = 64;
/// The calendar's first component. The harts follow.
const HOST: usize = 0;

pub struct Machine<'a> {
    program: &'a Program,
    harts: Vec<Hart>,
    board: Board,
    host: Host<'a>,
    /// The hart that ended the run, with the trap that it couldn't take.
    culprit: Option<(usize, Option<Trapped>)>,
}

/// An instruction that a failure points to.
pub struct Standing {
    /// Which hart it is about, and how.
    pub label: String,
    pub address: u64,
    /// The symbol before it, and the distance from that.
    pub symbol: Option<(String, u64)>,
    pub instruction: Option<String>,
}

impl<'a> Machine<'a> {
    /// Loads a program. `arguments` begins with its name, and `is_late` tells when to give up.
    pub fn new(program: &'a Program, arguments: &[OsString], harts: u8, is_late: &'a dyn Fn() -> bool) -> Result<Self> {
        let (tohost, count) = (program.tohost, usize::from(harts));
        ensure!(harts == 1 || tohost.is_some(), "only a bare-metal program, which has a `tohost`, takes several harts");
        let mut board =
            Board { memory: Memory::default(), clint: Clint::new(count), tohost, host_due: NEVER, host_delay: None };
        let mut host = Host::new(program, arguments, is_late);
        let harts = match tohost {
            Some(tohost) => {
                let entry = host.load_bare_metal(&mut board.memory, tohost)?;
                (0..count).map(|id| Hart::new(id, entry, true)).collect()
            }
            None => vec![host.load_process(&mut board.memory)?],
        };
        Ok(Self { program, harts, board, host, culprit: None })
    }

    /// Runs it to its end.
    pub fn run(&mut self) -> Ending {
        let mut calendar = Calendar::new(1 + self.harts.len());
        (1..=self.harts.len()).for_each(|component| calendar.wake(component, 0));
        let (mut last_to_run, mut next_look, mut steps) = (0, 0, Vec::new());
        while let Some((now, component)) = calendar.pop() {
            if now >= next_look {
                next_look = now + CYCLES_BETWEEN_LOOKS;
                if (self.host.is_late)() {
                    return Ending::Timeout;
                }
            }
            if component == HOST {
                match self.host.serve_tohost(&mut self.board) {
                    Ok(()) => continue,
                    Err(ending) => return ending,
                }
            }
            let hart = &mut self.harts[component - 1];
            if std::mem::replace(&mut last_to_run, component) != component {
                hart.reservation = None;
            }
            hart.cycle = hart.cycle.max(now);
            let until = calendar.horizon().saturating_add(LEAD).min(next_look);
            match hart.run(&mut self.board, &mut steps, until).or_else(|trapped| self.serve(component - 1, trapped)) {
                Ok(next) => calendar.wake(component, next),
                Err(ending) => return ending,
            }
            calendar.wake(HOST, self.board.host_due);
            if std::mem::take(&mut self.board.clint.has_changed) {
                let written = self.harts[component - 1].cycle;
                self.harts.iter().filter(|hart| hart.is_asleep).for_each(|hart| calendar.wake(1 + hart.id, written));
            }
        }
        Ending::Deadlock
    }

    /// Deals with a trap that a hart has no handler for. Gives the cycle at which that goes on.
    fn serve(&mut self, id: usize, trapped: Trapped) -> Result<u64, Ending> {
        let hart = &mut self.harts[id];
        if self.board.tohost.is_none() && trapped.trap.cause == Cause::Call {
            self.host.serve_call(hart, &mut self.board.memory).inspect_err(|_| self.culprit = Some((id, None)))?;
            return Ok(hart.cycle);
        }
        // What follows a program's last word to the host doesn't count.
        self.host.serve_tohost(&mut self.board)?;
        self.culprit = Some((id, Some(trapped)));
        Err(Ending::Trap(trapped.trap))
    }

    /// Each hart's cycles and retired instructions.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.harts.iter().map(|hart| (hart.cycle, hart.retired))
    }

    /// Where the hart that failed stands, or else where each does.
    pub fn standings(&mut self) -> Vec<Standing> {
        let (ids, trapped) = self.culprit.map_or((0..self.harts.len(), None), |(id, it)| (id..id + 1, it));
        let standing = |id: usize| {
            let hart = &mut self.harts[id];
            let (label, address) = match trapped {
                Some(trapped) => (format!("hart {id}"), trapped.pc),
                None if hart.is_asleep => (format!("hart {id} waits for an interrupt"), hart.pc.wrapping_sub(4)),
                None => (format!("hart {id}"), hart.pc),
            };
            let word = trapped.map_or_else(|| hart.fetch(&mut self.board, address).ok(), |it| it.word);
            describe(self.program, label, address, word)
        };
        ids.map(standing).collect()
    }

    /// The calls that the hart that failed, or else the first, seems to be in, from the innermost.
    pub fn callers(&self) -> impl Iterator<Item = Standing> {
        let callers = self.harts[self.culprit.map_or(0, |(id, _)| id)].callers().take(MOST_CALLERS);
        callers.map(|address| describe(self.program, "in this call".into(), address, None))
    }
}

fn describe(program: &Program, label: String, address: u64, word: Option<u32>) -> Standing {
    let (symbol, in_file) = program.code_at(address).unzip();
    let symbol = symbol.flatten().map(|(name, offset)| (name.into(), offset));
    let instruction = word.or(in_file).map(|word| text(word, address).replace('\t', " "));
    Standing { label, address, symbol, instruction }
}
