//! No input makes the decoder or the printer panic.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_isa::{DecodeError, PrintContext, Target, WaveSize, decode};

#[test]
fn random_bytes_decode_or_are_refused() {
    let mut random = SmallRng::seed_from_u64(1);
    let mut text = String::new();
    for target in Target::all() {
        let probes = crate::probes::all(target);
        let mut decoded = 0;
        for round in 0..40_000 {
            let mut words: [u32; 6] = random.random();
            if round % 4 != 0 {
                // Few uniform bytes get past the reserved fields, so most rounds stay near a real opcode.
                for (word, base) in words.iter_mut().zip(&probes[random.random_range(0..probes.len())]) {
                    *word = base ^ (*word & random.random::<u32>() & random.random::<u32>());
                }
            }
            let bytes = words.map(u32::to_le_bytes);
            let bytes = bytes.as_flattened();
            let wave_size = if random.random() { WaveSize::Wave32 } else { WaveSize::Wave64 };
            let Ok(instruction) = decode(target, wave_size, bytes) else { continue };
            decoded += 1;
            text.clear();
            instruction.print(PrintContext { branch_label: None, vgpr_banks: random.random() }, &mut text);
            assert!(text.starts_with(instruction.mnemonic()), "{text}");

            let size = usize::from(instruction.size);
            assert_eq!(decode(target, wave_size, &bytes[..size]), Ok(instruction), "{text} depends on later bytes");
            // Cut short, only a scale prefix is still an instruction.
            match decode(target, wave_size, &bytes[..random.random_range(0..size)]) {
                Ok(prefix) => assert!(prefix.name().contains("ld_scale"), "{text}"),
                Err(error) => assert!(error == DecodeError::Truncated || text.contains("_scale"), "{text}: {error}"),
            }
        }
        assert!(decoded > 4_000, "only {decoded} encodings of {target} were exercised");
    }
}
