//! Addresses as users write them, and the memory behind them.

use anyhow::{Context, Result, bail};
use wavetank_device::Program;
use wavetank_device::tool::Paused;
use wavetank_object::Argument;

use crate::code::Code;
use crate::format::{Format, base_and_offset, number, table};
use crate::registers;

#[derive(Clone, Copy)]
pub enum Space {
    Global,
    /// That of the paused wave's workgroup.
    Lds,
    /// That of one lane.
    Scratch(u32),
}

impl Space {
    pub fn read(self, paused: &Paused, address: u64, size: u64) -> Result<Vec<u8>> {
        let (memory, end) = (paused.running.device.memory().pin(), address.saturating_add(size));
        let (mut bytes, wave) = (vec![0; size as usize], &*paused.wave);
        let unmapped = || format!("{address:#x}..{end:#x} isn't all in the GPU's memory");
        match self {
            Self::Global => memory.read(address, &mut bytes).ok().with_context(unmapped)?,
            Self::Lds => {
                let part = paused.lds.get(address as usize..end as usize);
                bytes.copy_from_slice(
                    part.with_context(|| format!("the workgroup has {} bytes of LDS", paused.lds.len()))?,
                );
            }
            Self::Scratch(lane) if lane as usize >= wave.lanes() => bail!("the wave has {} lanes", wave.lanes()),
            Self::Scratch(_) if end > wave.scratch.bytes_per_lane.into() => {
                bail!("each lane has {} bytes of scratch", wave.scratch.bytes_per_lane)
            }
            Self::Scratch(lane) => {
                for (offset, byte) in (address as u32..).zip(bytes.chunks_mut(1)) {
                    let place = wave.scratch.address(wave.lanes(), lane as usize, offset);
                    memory.read(place, byte).ok().with_context(unmapped)?;
                }
            }
        }
        Ok(bytes)
    }
}

pub fn evaluate(paused: &Paused, code: &Code, text: &str) -> Result<u64> {
    let (base, offset) = base_and_offset(text)?;
    let base = match base.strip_prefix("arg").and_then(|index| index.parse::<usize>().ok()) {
        Some(index) => {
            let all = explicit_arguments(paused, code)?;
            let (_, bytes) =
                all.get(index).with_context(|| format!("the kernel has {} arguments, from arg0", all.len()))?;
            u64::from_le_bytes(bytes[..].try_into().ok().with_context(|| format!("{base} isn't a pointer"))?)
        }
        None if base == "kernarg" => kernarg(paused)?,
        None => {
            let found =
                number(base).ok().or_else(|| registers::scalar_value(paused, base)).or_else(|| code.variable(base));
            found.with_context(|| format!("`{base}` is no number, argument, scalar register or variable"))?
        }
    };
    Ok(base.wrapping_add(offset))
}

fn kernarg(paused: &Paused) -> Result<u64> {
    match paused.running.dispatch.program {
        Program::Descriptor(call) => Ok(call.kernarg),
        Program::Registers(_) => bail!("this dispatch has its arguments in registers; see `registers`"),
    }
}

fn explicit_arguments<'a>(paused: &Paused, code: &'a Code) -> Result<Vec<(&'a Argument, Vec<u8>)>> {
    const LARGEST: u32 = 1 << 16;
    let start = kernarg(paused)?;
    let kernel = code.kernel(paused).context("the kernel has no metadata; `memory kernarg` shows its arguments")?;
    let read = |argument: &'a Argument| {
        let address = start.wrapping_add(argument.offset.into());
        Ok((argument, Space::Global.read(paused, address, argument.size.min(LARGEST).into())?))
    };
    kernel.explicit_arguments().map(read).collect()
}

pub fn arguments(paused: &Paused, code: &Code) -> Result<String> {
    let describe = |(index, (argument, bytes)): (usize, &(&Argument, Vec<u8>))| {
        let value = if bytes.len() == 8 { Format::PAIR } else { Format::WORD }.show(bytes);
        let declared = [&argument.type_name, &argument.name].into_iter().flatten().cloned().collect::<Vec<_>>();
        format!("arg{index} = {value}  {}", declared.join(" ")).trim_end().to_owned()
    };
    let lines: Vec<_> = explicit_arguments(paused, code)?.iter().enumerate().map(describe).collect();
    Ok(if lines.is_empty() { "the kernel takes no arguments".into() } else { lines.join("\n") })
}

pub fn dump(paused: &Paused, space: Space, address: u64, count: u64, format: Format) -> Result<String> {
    let bytes = space.read(paused, address, count * format.bytes as u64)?;
    let cells: Vec<_> = bytes.chunks(format.bytes).map(|value| format.show(value)).collect();
    Ok(table(&cells, |first| format!("{:#06x}:", address + (first * format.bytes) as u64)))
}
