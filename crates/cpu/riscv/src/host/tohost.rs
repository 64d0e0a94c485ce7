//! Berkeley's host interface, by which a bare-metal program exits, uses the console and has files read and written.

use rustix::io::Errno;
use syscalls::riscv64::Sysno;
use wavetank_events::NEVER;

use super::calls::{name_of, result_of};
use super::start::lay_out;
use super::{Answer, Ending, Host, Stop, unimplemented};
use crate::hart::Board;
use crate::memory::Memory;

// A request's top 16 bits: a device and a command.
const SYSTEM: u64 = 0;
const GET_CHARACTER: u64 = 0x100;
const PUT_CHARACTER: u64 = 0x101;
/// What a negative status leaves there.
const NEGATIVE: u64 = 0xffff;
const GET_MAIN_VARIABLES: u64 = 2011;

impl Host<'_> {
    /// Takes the request in `tohost`, if there is one, and answers in `fromhost`.
    pub fn serve_tohost(&mut self, board: &mut Board) -> Result<(), Ending> {
        board.host_due = NEVER;
        let memory = &mut board.memory;
        let Some((tohost, request @ 1..)) = board.tohost.map(|it| (it, memory.word(it))) else { return Ok(()) };
        let answer = memory.give_words(tohost, &[0]).and_then(|_| self.request(memory, request));
        let answered = answer.and_then(|answer| match answer.zip(self.fromhost) {
            Some((answer, fromhost)) => memory.give_words(fromhost, &[request >> 48 << 48 | answer]),
            None => Ok(0),
        });
        answered.map(drop).map_err(|stop| match stop {
            Stop::End(ending) => ending,
            Stop::Error(error) => Ending::Refused(format!("the request {request:#x} in `tohost` failed: {error}")),
        })
    }

    fn request(&mut self, memory: &mut Memory, request: u64) -> Answer<Option<u64>> {
        match request >> 48 {
            SYSTEM | NEGATIVE if request & 1 != 0 => Err(Stop::End(Ending::Exit((request as i64 >> 1) as u64))),
            SYSTEM => {
                let [number, arguments @ ..] = memory.take_words::<7>(request)?;
                let result = result_of(self.proxy(memory, number, arguments)).map_err(Stop::End)?;
                memory.give_words(request, &[result]).map(|_| Some(1))
            }
            PUT_CHARACTER => self.write_bytes(1, &[request as u8], None).map(|_| None),
            GET_CHARACTER => Ok(self.read_bytes(0, 1, None)?.first().map(|&byte| 0x100 | u64::from(byte))),
            _ => unimplemented(format_args!("the device or command of the request {request:#x} in `tohost`")),
        }
    }

    /// These calls are Linux's, except that a path is followed by its length.
    fn proxy(&mut self, memory: &mut Memory, number: u64, arguments @ [a, b, _, d, e, _]: [u64; 6]) -> Answer {
        match Sysno::new(number as usize) {
            Some(Sysno::exit) => Err(Stop::End(Ending::Exit(a))),
            Some(call @ Sysno::openat) => self.file_call(memory, call, [a, b, d, e, 0, 0]),
            Some(
                call @ (Sysno::read
                | Sysno::write
                | Sysno::pread64
                | Sysno::pwrite64
                | Sysno::lseek
                | Sysno::fstat
                | Sysno::close),
            ) => self.file_call(memory, call, arguments),
            None if number == GET_MAIN_VARIABLES => {
                let table = 8 * (self.arguments.len() as u64 + 3);
                let (pointers, bytes) = lay_out(&self.arguments, a.wrapping_add(table));
                (table + bytes.len() as u64 <= b).then_some(()).ok_or(Errno::NOMEM)?;
                memory.give(a.wrapping_add(table), &bytes)?;
                memory.give_words(a, &[&[self.arguments.len() as u64], &pointers[..], &[0]].concat())
            }
            _ => unimplemented(format_args!("{} through `tohost`", name_of(number))),
        }
    }
}
