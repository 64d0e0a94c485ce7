//! The calls on files, which are the host's own. Flags and error numbers are the same on x86-64 and RISC-V.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::SeekFrom::{Current, Data, End, Hole, Start};
use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, RenameFlags, Stat};
use rustix::io::{Errno, dup, pread, pwrite, read, write};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios;
use syscalls::riscv64::Sysno;

use super::calls::{SIGPIPE, name_of};
use super::{Answer, Ending, Host, Stop, unimplemented};
use crate::memory::{Memory, READ, WRITE};

pub const MOST_FILES: usize = 1024;
/// Linux's limit for one read or write.
const MOST_BYTES: u64 = 0x7fff_f000;
const LONGEST_PATH: u64 = 4096;
/// A pipe that has room at all takes this much without waiting.
const PIPE_BYTES: usize = 4096;
const CURRENT_FOLDER: i32 = -100;

/// By the program's numbers for them.
pub struct Files(Vec<Option<OwnedFd>>);

impl Files {
    /// They are copies, so that wavetank can still speak when the program has closed its own.
    pub fn standard() -> Self {
        let copies = [stdin(), stdout(), stderr()].map(|it| dup(it).ok());
        Self(copies.into_iter().chain(std::iter::repeat_with(|| None)).take(MOST_FILES).collect())
    }

    pub fn get(&self, number: u64) -> Result<BorrowedFd<'_>, Errno> {
        self.0.get(number as u32 as usize).and_then(Option::as_ref).map(AsFd::as_fd).ok_or(Errno::BADF)
    }

    fn folder(&self, number: u64) -> Result<BorrowedFd<'_>, Errno> {
        if number as i32 == CURRENT_FOLDER { Ok(fs::CWD) } else { self.get(number) }
    }

    fn add(&mut self, file: OwnedFd, least: u64) -> Answer {
        let number = (least as usize..MOST_FILES).find(|&it| self.0[it].is_none()).ok_or(Errno::MFILE)?;
        self.0[number] = Some(file);
        Ok(number as u64)
    }
}

fn path(memory: &Memory, address: u64) -> Answer<CString> {
    let readable = (0..LONGEST_PATH).map(|it| address.wrapping_add(it)).take_while(|&it| memory.allows(it, 1, READ));
    let length = readable.clone().position(|it| memory.read(it, 1) == [0]);
    let error = || if readable.count() == LONGEST_PATH as usize { Errno::NAMETOOLONG } else { Errno::FAULT };
    Ok(CString::new(memory.read(address, length.ok_or_else(error)?)).unwrap_or_default())
}

/// `struct stat` as RISC-V lays it out.
fn words_of(it: Stat) -> [u64; 16] {
    let (mode, owner) = (u64::from(it.st_mode) | it.st_nlink << 32, u64::from(it.st_uid) | u64::from(it.st_gid) << 32);
    let [size, block, blocks, used, written, changed] =
        [it.st_size, it.st_blksize, it.st_blocks, it.st_atime, it.st_mtime, it.st_ctime].map(|it| it as u64);
    let (device, inode, special) = (it.st_dev, it.st_ino, it.st_rdev);
    let [a, m, c] = [it.st_atime_nsec, it.st_mtime_nsec, it.st_ctime_nsec];
    [device, inode, mode, owner, special, 0, size, block, blocks, used, a, written, m, changed, c, 0]
}

impl Host<'_> {
    /// Waits until a file is ready, in steps, so that the time limit holds here too.
    fn ready(&self, number: u64, what: PollFlags) -> Answer<BorrowedFd<'_>> {
        let (file, step) = (self.files.get(number)?, Timespec { tv_sec: 0, tv_nsec: 20_000_000 });
        let never_waits = || fs::fcntl_getfl(file).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK));
        loop {
            let is_ready = poll(&mut [PollFd::new(&file, what)], Some(&step)).is_ok_and(|count| count != 0);
            match (self.is_late)() {
                true => return Err(Stop::End(Ending::Timeout)),
                false if is_ready || never_waits() => return Ok(file),
                false => {}
            }
        }
    }

    pub(super) fn read_bytes(&self, number: u64, most: u64, at: Option<u64>) -> Answer<Vec<u8>> {
        let file = if most == 0 { self.files.get(number)? } else { self.ready(number, PollFlags::IN)? };
        let mut bytes = vec![0; most.min(MOST_BYTES) as usize];
        let count = if let Some(at) = at { pread(file, &mut bytes, at) } else { read(file, &mut bytes) }?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub(super) fn write_bytes(&mut self, number: u64, bytes: &[u8], at: Option<u64>) -> Answer {
        let is_regular = FileType::from_raw_mode(fs::fstat(self.files.get(number)?)?.st_mode).is_file();
        let mut done = 0;
        while done < bytes.len() {
            let (file, rest) = (self.ready(number, PollFlags::OUT)?, &bytes[done..]);
            let part = if is_regular { rest } else { &rest[..rest.len().min(PIPE_BYTES)] };
            match at.map_or_else(|| write(file, part), |at| pwrite(file, part, at + done as u64)) {
                Ok(count) => done += count,
                Err(Errno::PIPE) => return self.signals.raise(SIGPIPE).and(Err(Errno::PIPE.into())),
                Err(error) if done == 0 => return Err(error.into()),
                Err(_) => break,
            }
        }
        Ok(done as u64)
    }

    /// Each buffer is an address and a size.
    fn read_into(&self, memory: &mut Memory, number: u64, buffers: &[[u64; 2]], at: Option<u64>) -> Answer {
        buffers.iter().try_for_each(|&[address, size]| memory.check(address, size, WRITE))?;
        let bytes = self.read_bytes(number, buffers.iter().map(|buffer| buffer[1]).sum(), at)?;
        let mut rest = &bytes[..];
        let mut next = |size: u64| rest.split_off(..rest.len().min(size as usize)).unwrap_or_default();
        buffers.iter().map(|&[address, size]| memory.give(address, next(size))).sum()
    }

    fn write_from(&mut self, memory: &Memory, number: u64, buffers: &[[u64; 2]], at: Option<u64>) -> Answer {
        let mut bytes = Vec::new();
        for &[address, size] in buffers {
            memory.check(address, size, READ)?;
            bytes.extend(memory.read(address, size.min(MOST_BYTES - bytes.len() as u64) as usize));
        }
        self.write_bytes(number, &bytes, at)
    }

    pub(super) fn file_call(&mut self, memory: &mut Memory, call: Sysno, [a, b, c, d, e, _]: [u64; 6]) -> Answer {
        let (files, done) = (&mut self.files, |result: Result<(), Errno>| Ok(result.map(|()| 0)?));
        let buffers = || (0..c).map(|it| memory.take_words(b.wrapping_add(16 * it))).collect::<Answer<Vec<_>>>();
        let flags = |bits: u64| AtFlags::from_bits_retain(bits as u32);
        match call {
            Sysno::read => self.read_into(memory, a, &[[b, c]], None),
            Sysno::write => self.write_from(memory, a, &[[b, c]], None),
            Sysno::pread64 => self.read_into(memory, a, &[[b, c]], Some(d)),
            Sysno::pwrite64 => self.write_from(memory, a, &[[b, c]], Some(d)),
            Sysno::readv | Sysno::writev if c > 1024 => Err(Errno::INVAL.into()),
            Sysno::readv => buffers().and_then(|buffers| self.read_into(memory, a, &buffers, None)),
            Sysno::writev => self.write_from(memory, a, &buffers()?, None),
            Sysno::openat => {
                let (flags, mode) = (OFlags::from_bits_retain(c as u32), Mode::from_bits_truncate(d as u32));
                let file = fs::openat(files.folder(a)?, path(memory, b)?, flags, mode)?;
                files.add(file, 0)
            }
            Sysno::close => done(files.0.get_mut(a as usize).and_then(Option::take).map(drop).ok_or(Errno::BADF)),
            Sysno::dup => files.add(dup(files.get(a)?)?, 0),
            Sysno::dup3 => {
                let copy = dup(files.get(a)?)?;
                *files.0.get_mut(b as usize).ok_or(Errno::BADF)? = Some(copy);
                Ok(b)
            }
            Sysno::lseek => {
                let ways = [Start(b), Current(b as i64), End(b as i64), Data(b), Hole(b)];
                Ok(fs::seek(files.get(a)?, *ways.get(c as usize).ok_or(Errno::INVAL)?)?)
            }
            Sysno::fstat => memory.give_words(b, &words_of(fs::fstat(files.get(a)?)?)),
            Sysno::newfstatat => {
                let status = fs::statat(files.folder(a)?, path(memory, b)?, flags(d))?;
                memory.give_words(c, &words_of(status))
            }
            Sysno::fcntl => match b {
                // F_DUPFD, with or without closing on `exec`; F_GETFD and F_SETFD; F_GETFL and F_SETFL.
                0 | 1030 => files.add(dup(files.get(a)?)?, c),
                1 | 2 => done(files.get(a).map(drop)),
                3 => Ok(fs::fcntl_getfl(files.get(a)?)?.bits().into()),
                4 => done(fs::fcntl_setfl(files.get(a)?, OFlags::from_bits_retain(c as u32))),
                _ => unimplemented(format_args!("`fcntl` with the command {b}")),
            },
            Sysno::ioctl => match b {
                // TCGETS and TIOCGWINSZ, by which C libraries tell a terminal.
                0x5401 => {
                    let it = termios::tcgetattr(files.get(a)?)?;
                    let modes =
                        [it.input_modes.bits(), it.output_modes.bits(), it.control_modes.bits(), it.local_modes.bits()];
                    memory.give(c, &[modes.map(u32::to_le_bytes).as_flattened(), &[0; 20]].concat()).map(|_| 0)
                }
                0x5413 => {
                    let size = termios::tcgetwinsize(files.get(a)?)?;
                    memory.give_words(c, &[u64::from(size.ws_row) | u64::from(size.ws_col) << 16])
                }
                _ => unimplemented(format_args!("`ioctl` with the request {b:#x}")),
            },
            Sysno::ftruncate => done(fs::ftruncate(files.get(a)?, b)),
            Sysno::fsync | Sysno::fdatasync => done(fs::fsync(files.get(a)?)),
            Sysno::faccessat => {
                done(fs::accessat(files.folder(a)?, path(memory, b)?, Access::from_bits_retain(c as u32), flags(0)))
            }
            Sysno::mkdirat => done(fs::mkdirat(files.folder(a)?, path(memory, b)?, Mode::from_bits_truncate(c as u32))),
            Sysno::unlinkat => done(fs::unlinkat(files.folder(a)?, path(memory, b)?, flags(c))),
            Sysno::renameat2 => {
                let (from, to, flags) = (path(memory, b)?, path(memory, d)?, RenameFlags::from_bits_retain(e as u32));
                done(fs::renameat_with(files.folder(a)?, from, files.folder(c)?, to, flags))
            }
            Sysno::readlinkat => {
                let target = match path(memory, b)? {
                    own if own == c"/proc/self/exe" => {
                        self.program.path.canonicalize().or(Err(Errno::NOENT))?.into_os_string().into_vec()
                    }
                    link => fs::readlinkat(files.folder(a)?, link, Vec::new())?.into_bytes(),
                };
                memory.give(c, &target[..target.len().min(d as usize)])
            }
            Sysno::getcwd => {
                let folder = rustix::process::getcwd(Vec::new())?.into_bytes_with_nul();
                if folder.len() as u64 > b { Err(Errno::RANGE.into()) } else { memory.give(a, &folder) }
            }
            _ => unimplemented(name_of(call.id() as u64)),
        }
    }
}
