//! Front ends and tools are safe code, so their mistakes must be ordinary panics.

use std::sync::Arc;

use wavetank_ir::{Block, Builder, Exit, Frontend};
use wavetank_machine::{Backend, RegisterAllocator};
use wavetank_x86::{InstructionSet, Jit};

use crate::Machine;

struct Faulty {
    is_malformed: bool,
}

impl Frontend for Faulty {
    fn lift(&self, _: &[u8], mut builder: Builder) -> Block {
        let registers = RegisterAllocator::default().take(0, 0).unwrap();
        builder.probe(registers.probe(vec![], vec![], |_| panic!("the tool's own bug")));
        let mut block = builder.finish(Exit::End);
        if self.is_malformed {
            block.probes.clear();
        }
        block
    }
}

fn run(frontend: Faulty) {
    let set = InstructionSet::ALL.into_iter().find(|set| set.is_available()).expect("a CPU with AVX2");
    _ = Machine::new().run(Jit::with(Arc::new(frontend), set).unwrap().runner().as_mut(), 64, 0);
}

#[test]
#[should_panic = "the tool's own bug"]
fn a_panic_in_a_probe_unwinds() {
    run(Faulty { is_malformed: false });
}

#[test]
#[should_panic = "malformed"]
fn a_malformed_block_is_never_translated() {
    run(Faulty { is_malformed: true });
}
