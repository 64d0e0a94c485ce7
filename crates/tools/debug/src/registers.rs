//! Naming and printing a wave's registers.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use wavetank_device::tool::Paused;
use wavetank_ir::{FIRST_ACCUMULATOR, scalar};
use wavetank_machine::Wave;

use crate::format::{Format, table};

const TRAP_REGISTERS: usize = 16;
const ACCUMULATORS: usize = 256;

/// Consecutive registers of one file.
struct Registers<'a> {
    prefix: &'a str,
    numbers: Range<usize>,
    /// Where the wave keeps register 0 of the file.
    origin: usize,
    is_vector: bool,
}

impl<'a> Registers<'a> {
    /// Reads a name such as `s4` or `v[2:3]`.
    fn parse(paused: &Paused, name: &'a str) -> Result<Self> {
        let unknown =
            || format!("`{name}` is no register; try s4, v3, v[2:3], a0, ttmp7, vcc, exec, scc, m0, mode or pc");
        let (prefix, rest) = name.split_at(name.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(0));
        let (wave, has_accumulators) = (&*paused.wave, paused.running.device.gpu().target.has_agprs());
        let (origin, count, is_vector) = match prefix {
            "s" => Some((0, scalar::VCC.into(), false)),
            "ttmp" => Some((scalar::TTMP, TRAP_REGISTERS, false)),
            "v" if has_accumulators => Some((0, FIRST_ACCUMULATOR.into(), true)),
            "v" => Some((0, wave.vectors().len() / wave.lanes(), true)),
            "a" if has_accumulators => Some((FIRST_ACCUMULATOR, ACCUMULATORS, true)),
            _ => None,
        }
        .with_context(unknown)?;
        let inner = rest.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(rest);
        let (first, last) = inner.split_once(':').unwrap_or((inner, inner));
        let (first, last): (usize, usize) = first.parse().ok().zip(last.parse().ok()).with_context(unknown)?;
        ensure!(first <= last && last < count, "those registers run from {prefix}0 to {prefix}{}", count - 1);
        Ok(Self { prefix, numbers: first..last + 1, origin: origin.into(), is_vector })
    }

    /// The bytes of `words` registers from `first` on, in one lane.
    fn bytes(&self, wave: &Wave, first: usize, words: usize, lane: usize) -> Vec<u8> {
        let word = |slot: usize| if self.is_vector { wave.vector(slot)[lane] } else { wave.scalars[slot] };
        (self.origin + first..).take(words).flat_map(|slot| word(slot).to_le_bytes()).collect()
    }
}

/// The bytes of a register that has a name of its own.
fn special(wave: &Wave, pc: u64, name: &str) -> Option<Vec<u8>> {
    let words = |slot: u16, count: usize| {
        Some(wave.scalars[slot.into()..][..count].iter().flat_map(|word| word.to_le_bytes()).collect())
    };
    match name {
        "exec" => words(scalar::EXEC, wave.lanes() / 32),
        "vcc" => words(scalar::VCC, wave.lanes() / 32),
        "exec_lo" => words(scalar::EXEC, 1),
        "exec_hi" => words(scalar::EXEC + 1, 1),
        "vcc_lo" => words(scalar::VCC, 1),
        "vcc_hi" => words(scalar::VCC + 1, 1),
        "scc" => words(scalar::SCC, 1),
        "m0" => words(scalar::M0, 1),
        "mode" => Some(wave.location.mode().to_le_bytes().into()),
        "pc" => Some(pc.to_le_bytes().into()),
        _ => None,
    }
}

fn natural(bytes: usize) -> Format {
    if bytes == 8 { Format::PAIR } else { Format::WORD }
}

/// The value of one scalar register or a pair, if `name` names that.
pub fn scalar_value(paused: &Paused, name: &str) -> Option<u64> {
    let Registers { numbers, origin, .. } = Registers::parse(paused, name).ok().filter(|it| !it.is_vector)?;
    let words = &paused.wave.scalars[origin..][numbers];
    (words.len() <= 2).then(|| words.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word)))
}

/// Inactive lanes are in parentheses.
pub fn print(paused: &Paused, pc: u64, name: &str, format: Option<Format>, lane: Option<u64>) -> Result<String> {
    let wave = &*paused.wave;
    if let Some(bytes) = special(wave, pc, name) {
        let format = format.unwrap_or(natural(bytes.len()));
        ensure!(format.bytes <= bytes.len(), "{name} has only 32 bits");
        return Ok(format!("{name} = {}", format.show(&bytes)));
    }
    let registers = Registers::parse(paused, name)?;
    let Registers { prefix, numbers, is_vector, .. } = &registers;
    let format = format.unwrap_or(natural(4 * numbers.len()));
    let words = format.bytes.div_ceil(4);
    ensure!(numbers.len().is_multiple_of(words), "a 64-bit type takes pairs of registers, as in {prefix}[2:3]");
    ensure!(lane.is_none_or(|lane| lane < wave.lanes() as u64), "the wave has {} lanes", wave.lanes());
    let show = |first: usize| {
        let name = if words == 1 { format!("{prefix}{first}") } else { format!("{prefix}[{first}:{}]", first + 1) };
        let cell = |lane: usize| {
            let text = format.show(&registers.bytes(wave, first, words, lane));
            if *is_vector && wave.exec() >> lane & 1 == 0 { format!("({text})") } else { text }
        };
        match (is_vector, lane) {
            (false, _) => format!("{name} = {}\n", cell(0)),
            (true, Some(lane)) => format!("{name} lane {lane} = {}\n", cell(lane as usize)),
            (true, None) => {
                table(&(0..wave.lanes()).map(cell).collect::<Vec<_>>(), |lane| format!("{name} lane {lane:>2}:"))
            }
        }
    };
    Ok(numbers.clone().step_by(words).map(show).collect())
}

pub fn all_scalars(wave: &Wave) -> String {
    let cells: Vec<_> = wave.scalars[..scalar::VCC.into()].iter().map(|word| format!("{word:#010x}")).collect();
    let named = ["exec", "vcc", "scc", "m0", "mode"].map(|name| {
        let bytes = special(wave, 0, name).unwrap_or_default();
        format!("{name} = {}", natural(bytes.len()).show(&bytes))
    });
    table(&cells, |first| format!("{:>5}", format!("s{first}:"))) + &named.join("  ")
}
