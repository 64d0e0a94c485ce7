//! Cases with several waves, which run on the device.

use anyhow::{Result, bail, ensure};
use wavetank_api::setup::EngineKind;
use wavetank_device::{Buffer, ComputeRegisters, Dispatch, FailureKind, Program};
use wavetank_isa::WaveSize;

use super::expression::Names;
use super::parse::Row;
use super::rig::Ending;
use super::run::is_expected_fault;
use super::state::{Area, MEMORY_BYTES};
use super::trial::Trial;
use crate::{Setting, engines};

/// Many VGPRs, denormals kept, DX10_CLAMP and IEEE.
const RSRC1: u32 = 15 | 0xf0 << 12 | 1 << 21 | 1 << 23;
/// Scratch, two user SGPRs, then the workgroup's number.
const RSRC2: u32 = 1 | 2 << 1 | 1 << 7;
/// On gfx1250, 16 named barriers.
const RSRC3: u32 = 4 << 14;

/// Runs one row as a kernel. Sets `fell_back` if the engine is `cuda` and the CPU ran it.
pub fn test(
    setting: Setting,
    engine: EngineKind,
    bytes: &[u8],
    [waves, groups]: [u32; 2],
    row: &Row,
    fell_back: &mut bool,
) -> Result<()> {
    let cells = || row.inputs.iter().chain(&row.outputs).chain(&row.ignored);
    ensure!(cells().all(|cell| cell.place.area == Area::Memory), "with `waves`, all places must be in `mem`");
    let device = engines::device(setting.target(), engine)?;
    let mut code = Buffer::new(&device, bytes.len() as u64, "code")?;
    code.bytes_mut().copy_from_slice(bytes);
    let mut memory = Buffer::new(&device, MEMORY_BYTES as u64, "mem")?;
    let names = Names { memory: memory.address(), code: code.address(), ..Names::of(setting) };
    let trial = Trial::new(&[row], names, u64::MAX)?;
    let before = trial.initial(Area::Memory, 0xa5);
    memory.bytes_mut().copy_from_slice(&before);

    let mut user_data = [0; 32];
    user_data[..2].copy_from_slice(&[memory.address() as u32, (memory.address() >> 32) as u32]);
    let wave32 = setting.wave_size == WaveSize::Wave32;
    let registers = ComputeRegisters { entry: code.address(), rsrc: [RSRC1, RSRC2, RSRC3], user_data, wave32 };
    let items = waves * names.lanes as u32;
    let dispatch = Dispatch::new(Program::Registers(registers), [items * groups, 1, 1], [items, 1, 1]);
    let dispatch = Dispatch { group_segment_size: MEMORY_BYTES as u32, private_segment_size: 256, ..dispatch };
    let ending = match device.run(&dispatch) {
        Ok(stats) => {
            *fell_back = engine == EngineKind::Cuda && stats.kernel_time.is_none();
            Ending::Ended
        }
        Err(failure) => Ending::Fault(fault_kind(failure.kind), failure.to_string()),
    };
    if is_expected_fault(row, &ending)? {
        return Ok(());
    }

    let after = &mut *memory.bytes_mut();
    for &(slot, wanted) in &trial.outputs {
        wanted.check(slot, slot.read(&before), slot.read(after))?;
    }
    for &(slot, _) in &trial.outputs {
        slot.write(after, slot.read(&before));
    }
    match after.iter().zip(&before).position(|(after, before)| after != before) {
        Some(offset) => bail!("mem+{offset} changed, and the row doesn't list it"),
        None => Ok(()),
    }
}

fn fault_kind(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Memory { .. } => "memory",
        FailureKind::IllegalInstruction => "illegal",
        FailureKind::Trap => "trap",
        FailureKind::Deadlock => "deadlock",
        _ => "host",
    }
}
