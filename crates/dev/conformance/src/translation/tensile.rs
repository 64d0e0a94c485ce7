//! The GEMM kernels of an installed rocBLAS, launched from what their names and metadata say.

use std::path::Path;

use anyhow::{Context, Result};
use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use wavetank_isa::Target;
use wavetank_object::{File, Kernel};

use crate::workload::{Argument, Suite, Workload};

/// The summed size. The main loop then takes about the share that it does in real use.
const DEPTH: u32 = 512;

/// Up to `count` kernels for a target, each from another of the folder's libraries.
pub fn tensile(folder: &Path, target: Target, count: usize, seed: u64) -> Result<Vec<Suite>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(&format!("_{target}.co")));
    paths.sort();
    let (mut random, mut suites) = (SmallRng::seed_from_u64(seed), vec![]);
    paths.shuffle(&mut random);
    for path in paths {
        if suites.len() == count {
            break;
        }
        let object = File::open(&path)?.code_objects(None)?.remove(0);
        let mut kernels = Vec::from_iter(object.kernels());
        kernels.shuffle(&mut random);
        if let Some(launch) = kernels.into_iter().find_map(|kernel| workload(kernel, &mut random)) {
            suites.push(Suite { object, launches: vec![launch] });
        }
    }
    Ok(suites)
}

/// A small whole number in a type that Tensile names by a letter. A complex one has it in both parts.
fn encode(letter: char, number: i8) -> Vec<u8> {
    match letter {
        'H' => f16::from(number).to_le_bytes().into(),
        'B' => bf16::from(number).to_le_bytes().into(),
        'S' => f32::from(number).to_le_bytes().into(),
        'D' => f64::from(number).to_le_bytes().into(),
        'C' => encode('S', number).repeat(2),
        'Z' => encode('D', number).repeat(2),
        'I' => i32::from(number).to_le_bytes().into(),
        _ => vec![number as u8],
    }
}

/// One whole tile and one that overhangs. `None` for a kernel that needs more than plain strided matrices.
fn workload(kernel: &Kernel, random: &mut SmallRng) -> Option<Workload> {
    let fields: Vec<&str> = kernel.name.split('_').collect();
    let field = |prefix| {
        fields
            .iter()
            .filter_map(|field| field.strip_prefix(prefix))
            .find(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
    };
    let [input, output, compute] = match *fields.get(3)?.as_bytes() {
        [letter, b'B'] => [letter; 3],
        [b'I', b'8', b'I', b'I'] => *b"8II",
        [input, output, compute] => [input, output, compute],
        _ => return None,
    }
    .map(char::from);
    (field("GSU")? == "1" && !fields.contains(&"GB")).then_some(())?;
    let tile: Vec<u32> = field("MT")?.split('x').map_while(|size| size.parse().ok()).collect();
    let (rows, columns, mapping) = (*tile.first()?, tile.get(1)? + 8, field("WGM")?.parse::<u32>().ok()?.max(1));
    let grid = [1, columns.div_ceil(tile[1]), 1];
    let remainder = (grid[1] - 1) % mapping + 1;

    let words = |words: &[u32]| Argument::Value(words.iter().flat_map(|word| word.to_le_bytes()).collect());
    let mut matrix = |letter, elements: u32| {
        Argument::Buffer("a buffer", (0..elements).flat_map(|_| encode(letter, random.random_range(-1..=1))).collect())
    };
    let mut arguments = vec![];
    for argument in kernel.explicit_arguments() {
        arguments.push(match argument.name.as_deref()? {
            "Tensor2dSizeA" => words(&[rows * DEPTH, 0]),
            "Tensor2dSizeB" => words(&[columns * DEPTH, 0]),
            "AddressD" | "AddressC" => matrix(output, rows * columns),
            "AddressA" => matrix(input, rows * DEPTH),
            "AddressB" => matrix(input, columns * DEPTH),
            "Alpha" | "Beta" => {
                Argument::Value(encode(compute, 2).into_iter().cycle().take(argument.size as usize).collect())
            }
            "StridesD" | "StridesC" => words(&[rows, rows * columns]),
            "StridesA" => words(&[if fields[1].starts_with("Ailk") { rows } else { DEPTH }, rows * DEPTH]),
            "StridesB" => words(&[if fields[2].starts_with("Bjlk") { columns } else { DEPTH }, columns * DEPTH]),
            "SizesFree" => words(&[rows, columns, 1]),
            "SizesSum" => words(&[DEPTH]),
            "OrigStaggerUIter" => words(&[0]),
            "NumWorkGroups0" => words(&[grid[0]]),
            "NumWorkGroups1" => words(&[grid[1]]),
            "NumFullBlocks" => words(&[grid[1] / mapping]),
            "WgmRemainder1" => words(&[remainder]),
            "MagicNumberWgmRemainder1" => words(&[(1 << 31) / remainder + 1]),
            _ => return None,
        });
    }
    let label =
        fields[..fields.iter().position(|&field| field == "SN" || field == "SE").unwrap_or(fields.len())].join("_");
    let block = kernel.max_workgroup_size?;
    Some(Workload { kernel: kernel.name.clone(), label, grid, block, arguments, oracle: None })
}
