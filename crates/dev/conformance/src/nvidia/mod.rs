//! Checks of `--engine cuda` that go beyond instructions: grids, faults, and memory that moves between host and card.
//! They need an NVIDIA GPU.

mod products;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use half::f16;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_api::setup::{EngineKind, Engines};
use wavetank_device::{Buffer, Device, Dispatch, Failure, FailureKind, Gpu, KernelCall, Module, Program, Stats};
use wavetank_isa::Target;
use wavetank_object::CodeObject;

use crate::code;

/// One for each way in which waves start, and one whose products flush denormals.
pub const TARGETS: [&str; 6] = ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const BYTES: i64 = 1 << 20;
const WAVE: [u32; 3] = [64, 1, 1];

/// A check, by name.
pub type Check = (&'static str, fn(Target) -> Result<()>);

/// All of them.
pub const CHECKS: [Check; 9] = [
    ("partial workgroups in three dimensions", partial_workgroups),
    ("unaligned accesses", unaligned_accesses),
    ("a kernel outlives what it assumed of its arguments", changing_arguments),
    ("faults are reported, and the card goes on", faults),
    ("memory follows the host and the CPU's kernels", moving_memory),
    ("a stack for a large grid", |target| agree(target, "stack", [64 << 12, 1, 1], WAVE, 5)),
    ("workgroups wait for each other", |target| agree(target, "relay", [64 * 200, 1, 1], WAVE, 0)),
    ("tensor cores stay within the bound", tensor_cores),
    ("products of factors in LDS", products::through_lds),
];

/// The kernels, built for a target.
pub fn object(target: Target) -> Result<CodeObject> {
    code::compile("kernels.cl", include_str!("kernels.cl"), &format!("-mcpu={target} -O2 -cl-std=CL2.0"))
}

/// The kernels on one engine, and a buffer whose word `n` starts as `n`.
struct Bench {
    device: Device,
    module: Module,
    data: Buffer,
}

fn words(buffer: &Buffer) -> Vec<u32> {
    buffer.bytes().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

impl Bench {
    fn new(target: Target, engine: EngineKind, seconds: f64) -> Result<Bench> {
        let options =
            Engines { engine: Some(engine), timeout: Some(Duration::from_secs_f64(seconds)), ..Engines::default() };
        let device = options.plain_device(Gpu::for_target(target))?;
        let (module, mut data) = (Module::load(&device, object(target)?)?, Buffer::new(&device, BYTES as u64, "data")?);
        data.bytes_mut().copy_from_slice(bytemuck::cast_slice(&Vec::from_iter(0..BYTES as u32 / 4)));
        Ok(Bench { device, module, data })
    }

    /// `grid` counts work-items.
    fn run(
        &self,
        name: &str,
        data: &Buffer,
        grid: [u32; 3],
        block: [u32; 3],
        number: i64,
    ) -> Result<Result<Stats, Failure>> {
        let (kernel, mut arguments) =
            (self.module.object().find_kernel(name)?, Buffer::new(&self.device, 4096, "arguments")?);
        let packet: [u16; 5] = [0, 3, block[0] as u16, block[1] as u16, block[2] as u16];
        arguments.bytes_mut()[..10].copy_from_slice(bytemuck::cast_slice(&packet));
        arguments.bytes_mut()[64..80].copy_from_slice(bytemuck::cast_slice(&[data.address(), number as u64]));
        let (descriptor, packet) = (self.module.base() + kernel.descriptor_address, arguments.address());
        let call = KernelCall { descriptor, packet, kernarg: packet + 64, ..KernelCall::default() };
        let private_segment_size = if name == "stack" { 16 << 10 } else { 0 };
        Ok(self.device.run(&Dispatch { private_segment_size, ..Dispatch::new(Program::Descriptor(call), grid, block) }))
    }
}

/// Runs a kernel on the card and on the CPU, and compares what it leaves.
fn agree(target: Target, name: &str, grid: [u32; 3], block: [u32; 3], number: i64) -> Result<()> {
    let [cpu, card] = [EngineKind::Jit, EngineKind::Cuda].map(|engine| Bench::new(target, engine, 20.0));
    let (cpu, card) = (cpu?, card?);
    let (wanted, got) =
        (cpu.run(name, &cpu.data, grid, block, number)??, card.run(name, &card.data, grid, block, number)??);
    ensure!(got.kernel_time.is_some(), "{name} ran on the CPU");
    ensure!(got.waves == wanted.waves, "{name} ran {} waves, not {}", got.waves, wanted.waves);
    // How often a wave polls is a matter of chance.
    let (got, wanted) = (got.wave_instructions, wanted.wave_instructions);
    ensure!(got == wanted || name == "relay", "{name} ran {got} instructions, not {wanted}");
    let difference =
        words(&cpu.data).into_iter().zip(words(&card.data)).enumerate().find(|(_, (wanted, got))| wanted != got);
    difference.map_or(Ok(()), |(word, (wanted, got))| bail!("{name}: word {word} is {got:#x}, not {wanted:#x}"))
}

fn partial_workgroups(target: Target) -> Result<()> {
    let shapes =
        [([37, 11, 5], [16, 4, 3]), ([210, 6, 2], [70, 3, 1]), ([200, 16, 1], [128, 8, 1]), ([1, 9, 7], [1, 3, 7])];
    shapes.into_iter().try_for_each(|(grid, block)| agree(target, "census", grid, block, 0))
}

fn unaligned_accesses(target: Target) -> Result<()> {
    for offset in [4096, 4097, 4098, 4100, 4104, BYTES - 1024 - 3] {
        agree(target, "load_from", WAVE, WAVE, offset)?;
        agree(target, "store_to", WAVE, WAVE, offset)?;
    }
    Ok(())
}

/// The offset stops being aligned, and then leads from one buffer into another.
fn changing_arguments(target: Target) -> Result<()> {
    let bench = Bench::new(target, EngineKind::Cuda, 20.0)?;
    let (source, other) = (bench.data.bytes(), Buffer::new(&bench.device, 1024, "another buffer")?);
    let distance = bench.data.address().wrapping_sub(other.address()) as i64;
    for offset in [4096, 8192, 4100, 4097, 4112] {
        for (buffer, start) in [(&bench.data, 0), (&other, distance)] {
            ensure!(bench.run("load_from", buffer, WAVE, WAVE, start + offset)??.kernel_time.is_some());
            ensure!(buffer.bytes()[..1024] == source[offset as usize..][..1024], "the copy from {offset} is wrong");
        }
    }
    Ok(())
}

fn faults(target: Target) -> Result<()> {
    let bench = Bench::new(target, EngineKind::Cuda, 0.2)?;
    let start = bench.data.address();
    let kind_of = |name, number| match bench.run(name, &bench.data, [128, 1, 1], WAVE, number)? {
        Ok(_) => bail!("{name} {number} passed"),
        Err(failure) => Ok(failure.kind),
    };
    // Just before the buffer, over its end, in its slot from 64 GiB away, at 0, and far from any memory.
    for offset in [-4, BYTES - 1024 + 1, BYTES - 1024 + 16, 64 << 30, -(start as i64), i64::MIN] {
        for (name, is_store) in [("load_from", false), ("store_to", true)] {
            let kind = kind_of(name, offset)?;
            let is_right = matches!(kind, FailureKind::Memory { address, write } if write == is_store
                && address.wrapping_sub(start.wrapping_add_signed(offset)) < 1024
                && address.wrapping_sub(start) >= BYTES as u64);
            ensure!(is_right, "{name} at offset {offset} of {start:#x} gives {kind:x?}");
        }
    }
    ensure!(kind_of("trap", 70)? == FailureKind::Trap && kind_of("endless", -1)? == FailureKind::Timeout);
    ensure!(bench.run("trap", &bench.data, WAVE, WAVE, 70)??.kernel_time.is_some());
    Ok(())
}

fn moving_memory(target: Target) -> Result<()> {
    let (mut bench, grid) = (Bench::new(target, EngineKind::Cuda, 20.0)?, [BYTES as u32 / 4, 1, 1]);
    let mut pointer = Buffer::new(&bench.device, 8, "a pointer")?;
    pointer.bytes_mut().copy_from_slice(&bench.data.address().to_le_bytes());
    let mut expected = words(&bench.data);
    for (round, step) in "aadahaddraraha".chars().enumerate() {
        match step {
            'a' => {
                ensure!(bench.run("add_through_pointer", &pointer, grid, WAVE, 3)??.kernel_time.is_some());
                expected = expected.iter().map(|word| word + 3).collect();
            }
            'd' => {
                ensure!(bench.run("double_on_the_cpu", &bench.data, grid, WAVE, 0)??.kernel_time.is_none());
                expected = expected.iter().map(|word| word * 2).collect();
            }
            'h' => {
                ensure!(bench.device.memory().pin().write(bench.data.address() + 400_000, &[7, 0, 0, 0]).is_ok());
                expected[100_000] = 7;
            }
            _ => ensure!(words(&bench.data) == expected, "the buffer is wrong after step {round}"),
        }
    }
    ensure!(*bench.data.bytes_mut() == *bytemuck::cast_slice::<_, u8>(&expected), "the buffer is wrong in the end");
    Ok(())
}

/// The bound is that of docs/reference/accuracy.md. Terms of very different sizes are the hard case.
fn tensor_cores(target: Target) -> Result<()> {
    const WAVES: usize = BYTES as usize / (64 * 128);
    if target.name() != "gfx942" {
        return Ok(());
    }
    let (mut bench, mut random) = (Bench::new(target, EngineKind::Cuda, 20.0)?, SmallRng::seed_from_u64(3));
    for (lane, own) in bytemuck::cast_slice_mut::<_, u32>(&mut bench.data.bytes_mut()).chunks_mut(32).enumerate() {
        let (spread, least) = ((lane / 64 % 8) as i32, if lane / 512 % 2 == 0 { 0.5 } else { -1.0 });
        let mut number = || random.random_range(least..1.0_f32) * 2_f32.powi(random.random_range(-spread..=spread));
        own[..4].fill_with(|| {
            u32::from(f16::from_f32(number()).to_bits()) << 16 | u32::from(f16::from_f32(number()).to_bits())
        });
        own[16..].fill_with(|| number().to_bits());
    }
    let before = words(&bench.data);
    ensure!(bench.run("product", &bench.data, [64 * WAVES as u32, 1, 1], WAVE, 0)??.kernel_time.is_some());
    let mut worst = 0.0_f64;
    for (before, after) in before.chunks(64 * 32).zip(words(&bench.data).chunks(64 * 32)) {
        let factor = |side: usize, line: usize, k: usize| {
            f16::from_bits((before[32 * (line + 32 * (k / 4)) + 2 * side + k % 4 / 2] >> (16 * (k % 2))) as u16)
                .to_f64()
        };
        for (row, column) in (0..1024).map(|element| (element / 32, element % 32)) {
            let place = 32 * (column + 32 * (row / 4 % 2)) + 16 + row / 8 * 4 + row % 4;
            let terms =
                (0..8).map(|k| factor(0, row, k) * factor(1, column, k)).chain([f32::from_bits(before[place]).into()]);
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term: f64| (sum + term, size + term.abs()));
            let share = (f64::from(f32::from_bits(after[place])) - sum).abs() / (8.0 * size / f64::from(1 << 24));
            ensure!(share <= 1.0, "an error is {share} times the bound");
            worst = worst.max(share);
        }
    }
    println!("the greatest error is {worst:.2} of the bound");
    Ok(())
}
