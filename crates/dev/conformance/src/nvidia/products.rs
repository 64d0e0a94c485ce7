//! Products whose factors pass through LDS, against sums made here. The layouts are those of AMD's manuals.
//!
//! The buffer starts with the line of A, and then of B, that each lane reads in `indexed_products`. From 16 KiB on come
//! panels of 128 lines of A and 128 of B, and from 64 KiB on the sums.

use anyhow::{Result, ensure};
use half::f16;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_api::setup::EngineKind;
use wavetank_isa::Target;

use super::{Bench, words};

const ROUNDS: usize = 3;
const DEPTH: usize = 32;
const LINES: usize = 256;
const SUMS: usize = 16384;
/// The line of A that holds denormals, and the one that holds -0.
const TINY: usize = 5;
const EMPTY: usize = 6;

/// A target's instruction.
struct Shape {
    lanes: usize,
    square: usize,
    most_down: usize,
    /// The row of a lane's element of D, from the lane's group and the element's number.
    row: fn(usize, usize) -> usize,
    /// The group of lanes that has the factors for a row and a `k`.
    group: fn(usize, usize) -> usize,
}

fn shape(target: Target) -> Option<Shape> {
    let wmma = |row, group| Shape { lanes: 32, square: 16, most_down: 6, row, group };
    Some(match target.name() {
        "gfx90a" | "gfx942" => {
            let row = |group, i| i / 4 * 8 + group * 4 + i % 4;
            Shape { lanes: 64, square: 32, most_down: 4, row, group: |_, k| k / 4 % 2 }
        }
        "gfx1100" => wmma(|group, i| 2 * i + group, |row, _| row % 2),
        "gfx1201" => wmma(|group, i| 8 * group + i, |_, k| k / 8 % 2),
        _ => return None,
    })
}

pub(super) fn through_lds(target: Target) -> Result<()> {
    let Some(shape) = shape(target) else { return Ok(()) };
    let mut random = SmallRng::seed_from_u64(5);
    let element = |at: usize| match at / DEPTH % LINES {
        TINY => f16::from_bits(random.random_range(0..4) | random.random_range(0..2) << 15),
        EMPTY => f16::NEG_ZERO,
        _ => f16::from_f32(random.random_range(-3..=3_i8).into()),
    };
    let panels: Vec<f16> = (0..ROUNDS * LINES * DEPTH).map(element).collect();
    let plain: Vec<u32> = (0..128).map(|lane| lane % shape.square as u32).collect();
    // No row mixes denormals with other numbers, so sums are exact. Some lanes read past the end of LDS.
    let mut indexed: Vec<u32> = (0..128).map(|_| random.random_range(8..shape.square as u32)).collect();
    (indexed[3], indexed[64 + 20]) = (1000, 128);
    check(target, &shape, "plain_products", [2, 2], &plain, &panels)?;
    check(target, &shape, "indexed_products", [2, 2], &indexed, &panels)?;
    check(target, &shape, "many_products", [shape.most_down, 4], &plain, &panels)
}

fn check(
    target: Target,
    shape: &Shape,
    name: &str,
    [down, across]: [usize; 2],
    lines: &[u32],
    panels: &[f16],
) -> Result<()> {
    let (mut bench, &Shape { lanes, square, .. }) = (Bench::new(target, EngineKind::Cuda, 20.0)?, shape);
    let bytes: Vec<u8> = panels.iter().flat_map(|element| element.to_le_bytes()).collect();
    bench.data.bytes_mut()[..4 * lines.len()].copy_from_slice(bytemuck::cast_slice(lines));
    bench.data.bytes_mut()[16 << 10..][..bytes.len()].copy_from_slice(&bytes);
    let block = [4 * lanes as u32, 1, 1];
    ensure!(bench.run(name, &bench.data, block, block, ROUNDS as i64)??.kernel_time.is_some(), "{name} ran on the CPU");

    let factor = |line: usize, k: usize| {
        let element = if line < LINES { panels[(k / DEPTH * LINES + line) * DEPTH + k % DEPTH] } else { f16::ZERO };
        if target.name() == "gfx90a" && !element.is_normal() { 0.0 } else { element.to_f32() }
    };
    let count = square * square / lanes;
    for (position, &got) in words(&bench.data)[SUMS..][..down * across * 4 * square * square].iter().enumerate() {
        let (item, tile) = (position / count % (4 * lanes), position / (4 * square * square));
        let (wave, lane) = (item / lanes, item % lanes);
        let (row, column) = ((shape.row)(lane / square, position % count), lane % square);
        let term = |k: usize| {
            let group = (shape.group)(row, k) * square;
            factor((tile / across + wave) * square % 128 + lines[group + row] as usize, k)
                * factor(128 + tile % across * square + lines[64 + group + column] as usize, k)
        };
        let wanted = (0..ROUNDS * DEPTH).fold(0.0, |sum, k| sum + term(k));
        let got = f32::from_bits(got);
        ensure!(
            got.to_bits() == wanted.to_bits(),
            "{name}: tile {tile} of wave {wave} has {got}, not {wanted}, at {row}, {column}"
        );
    }
    Ok(())
}
