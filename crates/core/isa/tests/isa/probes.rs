//! Encodings that try every opcode number of every encoding, whether the tables have it or not.

use wavetank_isa::{Family, Generation, Target};

/// An encoding's fixed bits, its opcode field, its length, and ways to fill its other fields.
struct Space {
    prefix: u128,
    opcode: (u32, u32),
    dwords: usize,
    fills: Vec<u128>,
}

const fn bit(position: u32) -> u128 {
    1 << position
}

/// Sources v0 in a long vector encoding.
const V0: [u128; 3] = [bit(40), bit(49), bit(58)];
const OP_SEL_HI: u128 = bit(14) | bit(59) | bit(60);

fn spaces(target: Target) -> Vec<Space> {
    use Generation::*;
    let generation = target.generation();
    let by_generation = |values: [u128; 4]| values[generation as usize];
    let mut spaces = Vec::new();
    let mut add = |prefix, opcode, dwords, fills: &[u128]| {
        spaces.push(Space { prefix, opcode, dwords, fills: fills.to_vec() });
    };

    add(0x8000_0000, (23, 7), 1, &[0]);
    add(0x8000_0000, (23, 7), 2, &[0x1234 << 32]);
    add(0xbe80_0000, (8, 8), 1, &[0, 125]);
    add(0xbf00_0000, (16, 8), 1, &[0]);
    let scalar_opcode = if generation == Gfx12 { (13, 6) } else { (18, 8) };
    add(if generation == Gfx9 { 0xc000_0000 } else { 0xf400_0000 }, scalar_opcode, 2, &[0]);

    add(0, (25, 6), 1, &[0]);
    add(0, (25, 6), 2, &[0x1234 << 32]);
    add(0, (25, 6), 3, &[0x1234 << 64]);
    add(0x7e00_0000, (9, 8), 1, &[bit(8)]);
    add(0x7c00_0000, (17, 8), 1, &[0]);
    let all_vgprs = V0[0] | V0[1] | V0[2];
    add(if generation == Gfx9 { 0xd000_0000 } else { 0xd400_0000 }, (16, 10), 2, &[all_vgprs, V0[0], V0[1] | V0[2], 0]);
    let (packed, width) = if generation == Gfx9 { (0xd380_0000, 7) } else { (0xcc00_0000, 8) };
    add(packed, (16, width), 2, &[all_vgprs, all_vgprs | OP_SEL_HI]);
    if target.family() == Family::Gfx950 {
        add((packed | all_vgprs | bit(11)) << 64 | packed | 0x2c << 16 | all_vgprs, (80, 7), 4, &[0]);
    }
    if target.family() == Family::Gfx1250 {
        let fills = [0x35 << 16, 0x3a << 16, 0x35 << 16 | OP_SEL_HI << 64, 0x3a << 16 | OP_SEL_HI << 64];
        add((packed | all_vgprs) << 64 | packed | all_vgprs, (80, 8), 4, &fills);
        add(0xcf00_0000 | 8 << 12, (18, 6), 3, &[0]);
        add(0xcf00_0000 | 8 << 18, (12, 6), 3, &[0]);
    }
    if generation >= Gfx11 {
        for dwords in [2, 3] {
            add(0xc800_0000 | 8 << 17, (22, 4), dwords, &[0x1234 << 64]);
            add(0xc800_0000 | 8 << 22, (17, 5), dwords, &[0x1234 << 64]);
        }
        add(0xcd00_0000, (16, 5), 2, &[all_vgprs]);
        add(0xce00_0000, (20, 2), 1, &[0]);
    } else {
        add(if generation == Gfx9 { 0xd400_0000 } else { 0xc800_0000 }, (16, 2), 1, &[0]);
    }
    add(if generation == Gfx9 { 0xc400_0000 } else { 0xf800_0000 }, (0, 0), 2, &[0]);

    let gds = if generation == Gfx9 { 16 } else { 17 };
    add(0xd800_0000, (gds + 1, 8), 2, &[0, bit(gds)]);
    if generation == Gfx12 {
        for segment in 0..3 {
            add(0xec00_007c | segment << 24, (14, 8), 3, &[0, bit(52)]);
        }
        add(0xc400_0000, (14, 8), 3, &[bit(55), bit(55) | bit(52)]);
        let ray = 0xf << 22 | bit(4);
        add(0xd000_0000, (14, 8), 3, &[3 << 22, ray, 1 | bit(22) | 0x7c << 56]);
        add(0xe400_0000, (14, 8), 3, &[bit(22)]);
        return spaces;
    }
    let (segment_bit, glc) = if generation == Gfx11 { (16, bit(14)) } else { (14, bit(16)) };
    for segment in 0..3 {
        let off = if segment == 0 && generation == Gfx9 { 0 } else { by_generation([0x7f, 0x7d, 0x7c, 0]) };
        add(0xdc00_0000 | segment << segment_bit | off << 48, (18, 7), 2, &[0, glc]);
    }
    add(0xe000_0000, (18, if generation == Gfx9 { 7 } else { 8 }), 2, &[0, bit(14), bit(16)]);
    add(0xe800_0000, (15, 4), 2, &[0, bit(53)]);
    let ray = 0xf << 8 | bit(15) | if generation == Gfx11 { bit(7) } else { bit(12) };
    add(0xf000_0000, (18, 8), 2, &[3 << 8, 3 << 8 | 1, ray, ray | 1]);
    spaces
}

/// Encodings that between them reach every opcode that `target` could have.
pub fn all(target: Target) -> Vec<Vec<u32>> {
    let mut probes = Vec::new();
    for Space { prefix, opcode: (start, width), dwords, fills } in spaces(target) {
        for number in 0..1 << width {
            let encodings = fills.iter().map(|fill| prefix | number << start | fill);
            probes.extend(encodings.map(|bits| (0..dwords).map(|index| (bits >> (32 * index)) as u32).collect()));
        }
    }
    probes
}
