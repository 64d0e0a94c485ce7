//! Seeded damage to sound files. A failure names its round, and happens again in that round.

use std::panic::catch_unwind;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_fuzz::PARSERS;

const EDGES: [u64; 9] = [0, 1, 0x7f, 0xff, 0x7fff_ffff, 0xffff_ffff, 1 << 35, 1 << 63, u64::MAX];
const TOKENS: [&str; 10] = ["(", "[", "{", "'", "\"", "\\", ",", "-", "\n", "99999999999999999999"];

fn damage(bytes: &mut Vec<u8>, random: &mut SmallRng) {
    // Tables and headers gather at the two ends of a file.
    let near = random.random_range(0..bytes.len().min(2048));
    let at = *[near, bytes.len() - 1 - near, random.random_range(0..bytes.len())].choose(random).unwrap();
    match random.random_range(0..8) {
        0 => bytes.truncate(at + 1),
        1 => _ = bytes.splice(at..at, TOKENS.choose(random).unwrap().bytes()),
        2 | 3 => bytes[at] ^= 1 << random.random_range(0..8),
        4 | 5 => {
            let digit = bytes[at..].iter_mut().find(|byte| byte.is_ascii_digit());
            if let Some(digit) = digit {
                *digit = random.random_range(b'0'..=b'9');
            }
        }
        _ => {
            let (width, value) = (1 << random.random_range(1..4), EDGES.choose(random).unwrap().to_le_bytes());
            for (byte, new) in bytes[at / width * width..].iter_mut().zip(&value[..width]) {
                *byte = *new;
            }
        }
    }
}

fn survives(name: &str, rounds: u64) {
    let parser = PARSERS.iter().find(|parser| parser.name == name).unwrap();
    let seeds = (parser.seeds)();
    assert!(seeds.iter().all(|seed| (parser.accepts)(seed)), "a sound file is refused");
    let is_accepted = |&round: &u64| {
        let random = &mut SmallRng::seed_from_u64(round);
        let mut bytes = seeds.choose(random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            damage(&mut bytes, random);
        }
        catch_unwind(|| (parser.accepts)(&bytes)).unwrap_or_else(|_| panic!("in round {round}"))
    };
    let accepted = (0..rounds).filter(is_accepted).count() as u64;
    assert!(0 < accepted && accepted < rounds, "the damage should reach both outcomes, but {accepted} were accepted");
}

#[test]
fn code_objects() {
    survives("object", 3000);
}

#[test]
fn bundles_and_host_files() {
    survives("bundle", 2000);
}

#[test]
fn npy_headers() {
    survives("npy", 2000);
}

#[test]
fn gpu_files() {
    survives("gpu", 2000);
}

#[test]
fn captures() {
    survives("capture", 300);
}

#[test]
fn riscv_programs() {
    survives("riscv", 3000);
}
