//! Every opcode has a meaning, and no bytes upset the lifter.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_ir::{Space, verify};
use wavetank_isa::{Family, Target, decode};
use wavetank_lift::Lifter;

use crate::lift;

#[test]
fn exactly_the_compute_opcodes_have_semantics() {
    for target in Target::all() {
        let lifter = Lifter::new(target);
        let wrong = target.opcodes().filter(|&opcode| lifter.has_semantics(opcode) == opcode.is_graphics_only());
        assert_eq!(wrong.map(|opcode| opcode.mnemonic()).collect::<Vec<_>>(), [""; 0], "on {target}");
    }
}

#[test]
fn any_instruction_that_decodes_lifts_to_a_valid_block_with_only_the_accesses_that_its_row_admits() {
    let mut random = SmallRng::seed_from_u64(1);
    let rounds = std::env::var("WAVETANK_LIFT_ROUNDS").map_or(30_000, |rounds| rounds.parse().unwrap());
    for target in Family::ALL.map(Family::representative) {
        let lifter = Lifter::new(target);
        for round in 0..rounds {
            let size = target.wave_sizes()[round % target.wave_sizes().len()];
            // Long encodings have many reserved bits, so sparse words decode far more often.
            let mut words: [u32; 5] = std::array::from_fn(|_| {
                (0..random.random_range(1..4)).fold(!0, |word, _| word & random.random::<u32>())
            });
            words[0] =
                words[0] & 0xffff | (random.random::<u32>() | [0, 1 << 31, 3 << 30, 3 << 30][round / 2 % 4]) & !0xffff;
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            let Ok(instruction) = decode(target, size, &bytes) else { continue };
            let (mode, full_exec) = (random.random::<u32>() & !(1 << 28), random.random());
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                let block = lift(&lifter, size.lanes() as usize, mode, full_exec, instruction.words());
                for access in block.nodes.iter().filter_map(|node| node.op.access()) {
                    assert!(instruction.is_access() && (access.space == Space::Lds || instruction.can_fault()));
                }
                verify(&block)
            }));
            assert_eq!(outcome.ok(), Some(Ok(())), "{instruction} on {target}, {size:?}, MODE {mode:#x}");
        }
    }
}
