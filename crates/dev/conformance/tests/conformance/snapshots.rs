//! The JIT's code for a few hot sequences, so that a change to it shows in a diff. `UPDATE_EXPECT=1` rewrites the files.

use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use wavetank_ir::{Location, scalar};
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::{Mapping, Memory, Wave};
use wavetank_object::assemble_for;
use wavetank_x86::{InstructionSet, preview};

/// Denormals kept, and IEEE mode, as compilers ask.
const MODE: u32 = 0x3f0;
/// Words 2 and 3 of a raw buffer's descriptor.
const RAW_BUFFER: [u32; 2] = [u32::MAX, 0x0002_0000];

/// The code for a sequence's first block. Its first line names the target.
#[allow(unsafe_code, reason = "the test provides guest memory")]
fn host_code(text: &str, set: InstructionSet) -> String {
    let target = Target::from_name(text.split([' ', ':']).nth(1).unwrap()).unwrap();
    let object = assemble_for(text, Some(target)).unwrap();
    let (code, memory) = (object.code_sections().next().unwrap().bytes, Memory::default());
    let start = code.as_ptr() as u64;
    // SAFETY: the object outlives the memory, which only reads it.
    unsafe { memory.map(Mapping { range: start..start + code.len() as u64, writable: false, label: String::new() }) };

    let mut wave = Wave::default();
    wave.location = Location::entry(start, target.default_wave_size().lanes() as usize, MODE);
    wave.scalars[scalar::EXEC.into()..][..2].fill(!0);
    wave.scalars[10..12].copy_from_slice(&RAW_BUFFER);
    wave.vector_mut(0).iter_mut().zip(0..).for_each(|(word, lane)| *word = lane);
    preview(Arc::new(Lifter::new(target)), set, &mut wave, &mut [0; 1024], &memory.pin()).unwrap()
}

#[test]
fn generated_code_is_as_recorded() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots");
    for name in ["stream", "outer_product", "matrix_step", "divergence"] {
        let text = fs::read_to_string(folder.join(format!("{name}.s"))).unwrap();
        for set in InstructionSet::ALL {
            let (path, code) = (folder.join(format!("{name}.{set}")), host_code(&text, set));
            if env::var_os("UPDATE_EXPECT").is_some() {
                fs::write(&path, &code).unwrap();
            }
            let advice = "run this test with UPDATE_EXPECT=1, and review the diff";
            assert!(fs::read_to_string(&path).unwrap() == code, "{} has changed: {advice}", path.display());
        }
    }
}
