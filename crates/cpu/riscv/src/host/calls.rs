//! Linux's system calls, for a process of one thread. Those on files and on mappings are passed on from here.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{getegid, geteuid, getgid, getuid};
use syscalls::riscv64::Sysno;

use super::files::MOST_FILES;
use super::mappings::STACK;
use super::{Answer, Ending, Host, Stop, unimplemented};
use crate::clint::LAST_CYCLE;
use crate::hart::{A0, Hart};
use crate::memory::{MOST_BYTES, Memory};

pub const SIGPIPE: u64 = 13;
/// SIGCHLD, SIGCONT, SIGURG and SIGWINCH do nothing by default.
const HARMLESS: [u64; 4] = [17, 18, 23, 28];

#[derive(Default)]
pub struct Signals {
    /// By signal: the handler, flags and mask.
    actions: std::collections::HashMap<u64, [u64; 3]>,
    blocked: u64,
    pending: u64,
}

impl Signals {
    pub fn raise(&mut self, signal: u64) -> Answer {
        self.pending |= if signal <= 64 { Ok((1u128 << signal >> 1) as u64) } else { Err(Errno::INVAL) }?;
        self.deliver()
    }

    fn deliver(&mut self) -> Answer {
        for signal in (1..=64).filter(|signal| (self.pending & !self.blocked) >> (signal - 1) & 1 != 0) {
            match self.actions.get(&signal).map_or(0, |action| action[0]) {
                0 if !HARMLESS.contains(&signal) => return Err(Stop::End(Ending::Signal(signal as u8))),
                0 | 1 => {}
                _ => return unimplemented(format_args!("calling the handler of signal {signal}")),
            }
        }
        self.pending &= self.blocked;
        Ok(0)
    }
}

pub fn name_of(number: u64) -> String {
    Sysno::new(number as usize).map_or(format!("the system call {number}"), |it| format!("the system call `{it}`"))
}

/// What the program sees.
pub fn result_of(answer: Answer) -> Result<u64, Ending> {
    answer.or_else(|stop| match stop {
        Stop::Error(error) => Ok(-error.raw_os_error() as u64),
        Stop::End(ending) => Err(ending),
    })
}

impl Host<'_> {
    /// Answers the `ecall` at which a hart stands.
    pub fn serve_call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Result<(), Ending> {
        let (number, arguments) = (hart.x[A0 + 7], std::array::from_fn(|index| hart.x[A0 + index]));
        let answer = match Sysno::new(number as usize) {
            Some(call) => self.call(memory, &mut hart.cycle, call, arguments),
            None => unimplemented(name_of(number)),
        };
        result_of(answer).map(|result| hart.return_from_call(result))
    }

    /// A cycle is a nanosecond on all clocks.
    fn time(&self, clock: u64, cycle: u64) -> Duration {
        let is_calendar = [0, 5, 8, 11].contains(&clock);
        Duration::from_nanos(cycle) + if is_calendar { self.started } else { Duration::ZERO }
    }

    fn call(&mut self, memory: &mut Memory, cycle: &mut u64, call: Sysno, arguments: [u64; 6]) -> Answer {
        let ([a, b, c, d, ..], own_id) = (arguments, u64::from(std::process::id()));
        match call {
            Sysno::exit | Sysno::exit_group => Err(Stop::End(Ending::Exit(a & 255))),
            Sysno::brk | Sysno::mmap | Sysno::munmap | Sysno::mremap | Sysno::mprotect | Sysno::madvise => {
                self.mapping_call(memory, call, arguments)
            }
            Sysno::getpid | Sysno::gettid | Sysno::set_tid_address => Ok(own_id),
            Sysno::getuid => Ok(getuid().as_raw().into()),
            Sysno::geteuid => Ok(geteuid().as_raw().into()),
            Sysno::getgid => Ok(getgid().as_raw().into()),
            Sysno::getegid => Ok(getegid().as_raw().into()),
            Sysno::sched_yield | Sysno::riscv_flush_icache => Ok(0),
            Sysno::sched_getaffinity => memory.give_if_asked(c, &[1]).map(|_| 8),
            // Older kernels lack these, so C libraries do without.
            Sysno::set_robust_list | Sysno::rseq | Sysno::riscv_hwprobe => Err(Errno::NOSYS.into()),
            Sysno::statx | Sysno::faccessat2 | Sysno::clone3 => Err(Errno::NOSYS.into()),
            Sysno::clone => unimplemented("the system call `clone`, which starts a thread or a process,"),
            // There is no other thread to wake.
            Sysno::futex if b & 127 == 1 => Ok(0),
            Sysno::uname => {
                let fields = ["Linux", "wavetank", "6.1.0", "#1", "riscv64", ""].map(|it| format!("{it:\0<65}"));
                memory.give(a, fields.concat().as_bytes()).map(|_| 0)
            }
            Sysno::sysinfo => memory.give_if_asked(a, &[0, 0, 0, 0, MOST_BYTES, MOST_BYTES, 0, 0, 0, 0, 1, 0, 0, 1]),
            // Resource 3 is the stack, and 7 the open files.
            Sysno::prlimit64 if c == 0 => {
                let limit = [(3, STACK.end - STACK.start), (7, MOST_FILES as u64)].into_iter().find(|it| it.0 == b);
                memory.give_if_asked(d, &[limit.map_or(u64::MAX, |(_, limit)| limit); 2])
            }
            Sysno::getrandom => {
                let mut bytes = vec![0; b.min(1 << 25) as usize];
                let count = rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
                memory.give(a, &bytes[..count])
            }
            Sysno::clock_getres => memory.give_if_asked(b, &[0, 1]),
            Sysno::clock_gettime => {
                let time = self.time(a, *cycle);
                memory.give_words(b, &[time.as_secs(), time.subsec_nanos().into()])
            }
            Sysno::gettimeofday => {
                let time = self.time(0, *cycle);
                memory.give_if_asked(a, &[time.as_secs(), time.subsec_micros().into()])
            }
            Sysno::nanosleep | Sysno::clock_nanosleep => {
                let (is_absolute, request) = if call == Sysno::nanosleep { (false, a) } else { (b & 1 != 0, c) };
                let [seconds, nanoseconds] = memory.take_words(request)?;
                (seconds as i64 >= 0 && nanoseconds < 1_000_000_000).then_some(()).ok_or(Errno::INVAL)?;
                let passed = if is_absolute { self.time(a, *cycle) } else { Duration::ZERO };
                let left = Duration::new(seconds, nanoseconds as u32).saturating_sub(passed);
                let end = u128::from(*cycle) + left.as_nanos();
                *cycle = u64::try_from(end).ok().filter(|&end| end < LAST_CYCLE).ok_or(Stop::End(Ending::Deadlock))?;
                Ok(0)
            }
            Sysno::rt_sigaction => {
                let new = (b != 0).then(|| memory.take_words(b)).transpose()?;
                let action = self.signals.actions.entry((1..=64).find(|&it| it == a).ok_or(Errno::INVAL)?).or_default();
                let old = std::mem::replace(action, new.unwrap_or(*action));
                memory.give_if_asked(c, &old)
            }
            Sysno::rt_sigprocmask => {
                let old = self.signals.blocked;
                if b != 0 {
                    let [set] = memory.take_words(b)?;
                    self.signals.blocked = *[old | set, old & !set, set].get(a as usize).ok_or(Errno::INVAL)?;
                }
                memory.give_if_asked(c, &[old]).and_then(|_| self.signals.deliver())
            }
            Sysno::kill | Sysno::tkill if a == own_id => self.signals.raise(b),
            Sysno::tgkill if a == own_id => self.signals.raise(c),
            _ => self.file_call(memory, call, arguments),
        }
    }
}
