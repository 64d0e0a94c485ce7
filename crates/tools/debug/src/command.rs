//! The commands, and their syntax.

use anyhow::{Context, Result, bail, ensure};

use crate::control::{Focus, Motion};
use crate::format::{Format, number};
use crate::memory::Space;

pub const HELP: &str = "\
break LINE | FILE:LINE         stop where a wave comes to a source line (b)
break NAME[+OFFSET] | ADDRESS  stop at a function, a label, or an address as `wavetank disasm` prints it
break finding [KIND]           stop after an instruction at which --check finds something
watch [lds] ADDRESS [BYTES]    stop after an instruction that writes to memory or LDS
breakpoints, delete [NUMBER]   list them all; remove one, or all
focus X,Y,Z [WAVE] | all       stop only in this workgroup, and run the others at full speed
continue                       run to the next stop (c)
step [COUNT]                   run this wave for some instructions (s)
next                           run this wave to its next source line (n)
waves, wave NUMBER             list the unfinished waves; run until one of this workgroup has its turn
print REGISTER [TYPE] [lane N] s4, v3, v[2:3], a0, ttmp7, vcc, exec, scc, m0, mode or pc (p)
registers                      all scalar registers
memory ADDRESS [COUNT] [TYPE]  global memory (x)
lds OFFSET [COUNT] [TYPE]      the workgroup's LDS
scratch LANE OFFSET [COUNT] [TYPE]  a lane's private memory
arguments                      the kernel's arguments
where, list, disasm [COUNT]    this wave's place, the source around it, the instructions from it on
quit                           end the kernel here (q)

ADDRESS is a number, argN (the pointer in argument N), kernarg, s[4:5] or a variable, with an optional +OFFSET.
TYPE is x8 to x64 (hexadecimal), u8 to u64, i8 to i64, f16, bf16, f32 or f64.";

const MOST_SHOWN: u64 = 1 << 16;

pub enum Command<'a> {
    Break(&'a str),
    BreakAtFinding(Option<String>),
    Watch { space: Space, address: &'a str, bytes: u64 },
    Delete(Option<u64>),
    Breakpoints,
    Focus(Option<Focus>),
    Waves,
    Go(Motion),
    Print { name: &'a str, format: Option<Format>, lane: Option<u64> },
    Registers,
    Dump { space: Space, address: &'a str, count: u64, format: Format },
    Arguments,
    Where,
    List,
    Disassemble(u64),
    Help,
    Quit,
}

impl<'a> Command<'a> {
    /// There is none in an empty line or a comment.
    pub fn parse(line: &'a str) -> Result<Option<Self>> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let Some((&verb, rest)) = words.split_first().filter(|_| !line.starts_with('#')) else { return Ok(None) };
        let or = |rest: &[&str], default: u64| rest.first().map_or(Ok(default), |text| count(text));
        Ok(Some(match (verb, rest) {
            ("break" | "b", ["finding"]) => Self::BreakAtFinding(None),
            ("break" | "b", ["finding", name]) => Self::BreakAtFinding(Some(kind(name)?)),
            // A file's name may have spaces.
            ("break" | "b", [_, ..]) => Self::Break(line[verb.len()..].trim()),
            ("watch", ["lds", address, rest @ ..]) if rest.len() < 2 => {
                Self::Watch { space: Space::Lds, address, bytes: or(rest, 4)? }
            }
            ("watch", [address, rest @ ..]) if rest.len() < 2 => {
                Self::Watch { space: Space::Global, address, bytes: or(rest, 4)? }
            }
            ("delete" | "d", []) => Self::Delete(None),
            ("delete" | "d", [which]) => Self::Delete(Some(number(which)?)),
            ("breakpoints", []) => Self::Breakpoints,
            ("focus", ["all"]) => Self::Focus(None),
            ("focus", [workgroup, wave @ ..]) if wave.len() < 2 => {
                Self::Focus(Some(focus(workgroup, wave.first().copied())?))
            }
            ("continue" | "c" | "run" | "r", []) => Self::Go(Motion::Continue),
            ("step" | "s" | "stepi" | "si", [] | [_]) => {
                Self::Go(Motion::Step(rest.first().map_or(Ok(1), |text| number(text))?))
            }
            ("next" | "n", []) => Self::Go(Motion::Next),
            ("waves", []) => Self::Waves,
            ("wave", [index]) => Self::Go(Motion::ToWave(small(index)?)),
            ("print" | "p", [name, options @ ..]) => print(name, options)?,
            ("registers", []) => Self::Registers,
            ("memory" | "x", [address, options @ ..]) => dump(Space::Global, address, options)?,
            ("lds", [address, options @ ..]) => dump(Space::Lds, address, options)?,
            ("scratch", [lane, address, options @ ..]) => dump(Space::Scratch(small(lane)?), address, options)?,
            ("arguments" | "args", []) => Self::Arguments,
            ("where" | "bt", []) => Self::Where,
            ("list" | "l", []) => Self::List,
            ("disasm", [] | [_]) => Self::Disassemble(or(rest, 8)?),
            ("help" | "h" | "?", _) => Self::Help,
            ("quit" | "q", []) => Self::Quit,
            _ => {
                let begins_with_verb = |line: &&str| line.split(", ").any(|part| part.split(' ').next() == Some(verb));
                match HELP.lines().filter(begins_with_verb).collect::<Vec<_>>().join("\n").as_str() {
                    "" => bail!("`{line}` is no command; `help` lists them"),
                    usage => bail!("`{verb}` is used like this:\n{usage}"),
                }
            }
        }))
    }
}

fn small(text: &str) -> Result<u32> {
    number(text)?.try_into().ok().with_context(|| format!("{text} is too large"))
}

fn count(text: &str) -> Result<u64> {
    Some(number(text)?)
        .filter(|count| (1..=MOST_SHOWN).contains(count))
        .with_context(|| format!("give a count from 1 to {MOST_SHOWN}"))
}

fn kind(name: &str) -> Result<String> {
    ensure!(name != "deadlock", "a deadlock happens at no one instruction; its report says where each wave waits");
    Ok(name.into())
}

fn focus(position: &str, wave: Option<&str>) -> Result<Focus> {
    let mut workgroup = [0; 3];
    for (axis, part) in position.split(',').enumerate() {
        *workgroup.get_mut(axis).context("a workgroup has at most three coordinates")? = small(part)?;
    }
    Ok(Focus { workgroup, wave: wave.map(small).transpose()? })
}

fn print<'a>(name: &'a str, options: &[&str]) -> Result<Command<'a>> {
    let (format, lane) = match *options {
        [] => (None, None),
        [format] => (Some(format), None),
        ["lane", lane] => (None, Some(lane)),
        [format, "lane", lane] | ["lane", lane, format] => (Some(format), Some(lane)),
        _ => bail!("give a register, then perhaps a type and a lane, as in `print v3 f32 lane 5`"),
    };
    Ok(Command::Print { name, format: format.map(str::parse).transpose()?, lane: lane.map(number).transpose()? })
}

fn dump<'a>(space: Space, address: &'a str, options: &[&str]) -> Result<Command<'a>> {
    const USUAL_COUNT: u64 = 8;
    let (count, format) = match *options {
        [] => (USUAL_COUNT, Format::WORD),
        [text] if text.starts_with(|first: char| first.is_ascii_digit()) => (count(text)?, Format::WORD),
        [format] => (USUAL_COUNT, format.parse()?),
        [text, format] => (count(text)?, format.parse()?),
        _ => bail!("give an address, then perhaps a count and a type, as in `memory arg0+64 16 f32`"),
    };
    Ok(Command::Dump { space, address, count, format })
}
