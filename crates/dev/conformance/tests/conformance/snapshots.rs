//! The JIT's code for a few hot sequences, so that a change to it shows in a diff. `UPDATE_EXPECT=1` rewrites the files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use expect_test::expect_file;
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
    for (word, lane) in wave.vector_mut(0).iter_mut().zip(0..) {
        *word = lane;
    }
    preview(Arc::new(Lifter::new(target)), set, &mut wave, &mut [0; 1024], &memory.pin()).unwrap()
}

#[test]
fn generated_code_is_as_recorded() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots");
    for name in ["stream", "outer_product", "matrix_step", "divergence"] {
        let text = fs::read_to_string(folder.join(format!("{name}.s"))).unwrap();
        for set in InstructionSet::ALL {
            expect_file![folder.join(format!("{name}.{set}"))].assert_eq(&host_code(&text, set));
        }
    }
}
