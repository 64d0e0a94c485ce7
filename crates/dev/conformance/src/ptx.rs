//! The PTX of `--engine cuda`, made and checked with no NVIDIA GPU.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use wavetank_api::setup::EngineKind;
use wavetank_device::{Buffer, Dispatch, KernelCall, Module, Program};
use wavetank_object::CodeObject;

use crate::{engines, tools};

/// A title, and PTX or why the CPU would run that code.
pub type Sink<'a> = &'a (dyn Fn(&str, Result<String, String>) + Sync);

/// Translates those kernels of a code object that `is_wanted` picks by name, for workgroups of one size. Their
/// pointer arguments lead to a buffer, and the others are 0.
pub fn translate(object: CodeObject, block: [u32; 3], is_wanted: &dyn Fn(&str) -> bool, sink: Sink) -> Result<()> {
    let device = engines::device(object.target(), EngineKind::Interp)?;
    let (module, mut arguments) = (Module::load(&device, object)?, Buffer::new(&device, 1 << 16, "the arguments")?);
    for kernel in module.object().kernels().iter().filter(|kernel| is_wanted(&kernel.name)) {
        let (descriptor, packet) = (module.base() + kernel.descriptor_address, arguments.address());
        arguments.bytes_mut().fill(0);
        for pointer in kernel.arguments.iter().filter(|it| it.kind == "global_buffer") {
            if let Some(bytes) =
                arguments.bytes_mut().get_mut(64 + pointer.offset as usize..).and_then(|it| it.get_mut(..8))
            {
                bytes.copy_from_slice(&packet.to_le_bytes());
            }
        }
        let call = KernelCall { descriptor, packet, kernarg: packet + 64, ..KernelCall::default() };
        let private_segment_size = if kernel.descriptor.uses_dynamic_stack() { 16 << 10 } else { 0 };
        let dispatch = Dispatch { private_segment_size, ..Dispatch::new(Program::Descriptor(call), block, block) };
        sink(&format!("{} on {}", kernel.name, device.gpu().target), wavetank_cuda::ptx_of(&device, &dispatch));
    }
    Ok(())
}

/// `$WAVETANK_PTXAS`, else the one that `scripts/test` installs.
fn ptxas() -> PathBuf {
    env::var_os("WAVETANK_PTXAS")
        .map_or_else(|| tools::root().join("target/ptxas/nvidia/cu13/bin/ptxas"), PathBuf::from)
}

/// Has NVIDIA's assembler compile PTX for a Hopper GPU, and gives what it says of registers and spills.
pub fn assemble(ptx: &str, is_optimized: bool) -> Result<String> {
    let folder = tools::work_folder()?;
    fs::write(folder.path().join("kernel.ptx"), ptx)?;
    let flags =
        ["-arch=sm_90", "--warning-as-error", "--verbose", if is_optimized { "-O3" } else { "-O0" }, "kernel.ptx"];
    let output = tools::output(Command::new(ptxas()).current_dir(folder.path()).args(flags))?;
    let messages = String::from_utf8_lossy(&output.stderr).into_owned();
    anyhow::ensure!(output.status.success(), "ptxas refuses it: {messages}");
    Ok(messages)
}
