//! What a program gets from outside: a start, and answers to its system calls or to what it writes to `tohost`.

mod calls;
mod files;
mod mappings;
mod start;
mod tohost;

use std::ffi::OsString;
use std::time::{Duration, UNIX_EPOCH};

use rustix::io::Errno;

use self::calls::Signals;
use self::files::Files;
use self::mappings::Mappings;
use crate::hart::Trap;
use crate::memory::{Memory, READ, WRITE};
use crate::program::Program;

/// How a run ends.
pub enum Ending {
    /// With the program's own status, which a bare-metal one may give more than 8 bits.
    Exit(u64),
    /// By a signal that the program raised, or that a closed pipe did.
    Signal(u8),
    /// By a trap that no handler took.
    Trap(Trap),
    /// The program needs what isn't implemented, or what the host failed to do.
    Refused(String),
    /// All harts wait, and nothing will wake one.
    Deadlock,
    Timeout,
}

/// Why a call has no result.
enum Stop {
    Error(Errno),
    End(Ending),
}

impl From<Errno> for Stop {
    fn from(error: Errno) -> Self {
        Self::Error(error)
    }
}

type Answer<T = u64> = Result<T, Stop>;

fn unimplemented<T>(what: impl std::fmt::Display) -> Answer<T> {
    Err(Stop::End(Ending::Refused(format!("{what} is not implemented"))))
}

pub struct Host<'a> {
    program: &'a Program,
    arguments: Vec<OsString>,
    pub is_late: &'a dyn Fn() -> bool,
    files: Files,
    mappings: Mappings,
    signals: Signals,
    fromhost: Option<u64>,
    /// Since 1970.
    started: Duration,
}

impl<'a> Host<'a> {
    pub fn new(program: &'a Program, arguments: &[OsString], is_late: &'a dyn Fn() -> bool) -> Self {
        let (mappings, signals, files) = (Mappings::default(), Signals::default(), Files::standard());
        let (fromhost, started) = (program.address_of("fromhost"), UNIX_EPOCH.elapsed().unwrap_or_default());
        Self { program, arguments: arguments.into(), is_late, files, mappings, signals, fromhost, started }
    }
}

/// What a call may do with the program's pointers.
impl Memory {
    fn check(&self, address: u64, size: u64, right: u8) -> Answer<()> {
        Ok(self.allows(address, size, right).then_some(()).ok_or(Errno::FAULT)?)
    }

    fn take_words<const N: usize>(&self, address: u64) -> Answer<[u64; N]> {
        self.check(address, 8 * N as u64, READ).map(|()| std::array::from_fn(|it| self.word(address + 8 * it as u64)))
    }

    /// Gives their number.
    fn give(&mut self, address: u64, bytes: &[u8]) -> Answer {
        self.check(address, bytes.len() as u64, WRITE)?;
        Ok(self.write(address, bytes).map(|()| bytes.len() as u64).ok_or(Errno::NOMEM)?)
    }

    fn give_if_asked(&mut self, address: u64, words: &[u64]) -> Answer {
        if address == 0 { Ok(0) } else { self.give_words(address, words) }
    }

    /// Gives 0, as most calls do.
    fn give_words(&mut self, address: u64, words: &[u64]) -> Answer {
        self.give(address, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()))).map(|_| 0)
    }
}
