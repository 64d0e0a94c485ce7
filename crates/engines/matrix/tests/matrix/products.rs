//! The products that real encodings lift to.

use wavetank_ir::{Block, Builder, Frontend, Location};
use wavetank_isa::{Generation, Opcode, Target};
use wavetank_lift::Lifter;

/// The opcodes of a target's products.
pub fn opcodes(target: Target) -> impl Iterator<Item = Opcode> {
    let is_product = |name: &str| ["mfma", "wmma"].iter().any(|unit| name.contains(unit)) && !name.contains("_ld_");
    target.opcodes().filter(move |opcode| is_product(opcode.name()))
}

/// A VOP3P instruction with the modifier bits `modifiers`, which has D, A, B and C at those registers. A scaled
/// product gets its prefix, with `scale_modifiers` and with scales in v250 and v252.
pub fn encode(target: Target, opcode: Opcode, registers: [u32; 4], modifiers: u64, scale_modifiers: u64) -> Vec<u8> {
    let is_gfx9 = target.generation() == Generation::Gfx9;
    let vop3p = |number: u16, fields: u64| {
        (if is_gfx9 { 0xd380_0000 } else { 0xcc00_0000 } | u64::from(number & 0xff) << 16 | fields).to_le_bytes()
    };
    let sources = |sources: [u32; 3]| (0..3).map(|n| u64::from(sources[n] + 256) << (32 + 9 * n)).sum::<u64>();
    let [d, a, b, c] = registers;
    let product = vop3p(opcode.number(target).unwrap(), modifiers | u64::from(d) | sources([a, b, c]));
    let prefix = match opcode.name().split('_').nth(2) {
        Some("scale") if is_gfx9 => 0x2c,
        Some("scale") => 0x35,
        Some("scale16") => 0x3a,
        _ => return product.into(),
    };
    [vop3p(prefix, scale_modifiers | sources([250, 252, 0])), product].concat()
}

/// The block at the start of some code.
pub fn lift(lifter: &Lifter, lanes: usize, mode: u32, code: &[u8]) -> Block {
    lifter.lift(code, Builder::new(Location::entry(0, lanes, mode)))
}
