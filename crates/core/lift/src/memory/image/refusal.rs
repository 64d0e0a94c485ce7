//! Refuses descriptors that ask for what is not implemented. They are known only at run time, so a service looks at
//! them after each instruction. An image whose texels cannot be found has had no access by then.

use wavetank_ir::{Aborted, Exit, Service, ServiceContext, Stop, scalar};
use wavetank_isa::{Generation, Role, SRGB};

use super::descriptor::{Descriptor, kind};
use super::sampler::{STEPS, Sampler};
use crate::Context;

/// What an instruction does with its image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Load,
    Store,
    Atomic32,
    Atomic64,
    Gather,
    Sample,
    /// It can sample only one level.
    SampleOneLevel,
}

/// In the order of [`Use`].
static SERVICES: [Service; 7] = [
    Service { name: "image_load", run: |wave, operands| check(wave, operands, Use::Load) },
    Service { name: "image_store", run: |wave, operands| check(wave, operands, Use::Store) },
    Service { name: "image_atomic", run: |wave, operands| check(wave, operands, Use::Atomic32) },
    Service { name: "image_atomic", run: |wave, operands| check(wave, operands, Use::Atomic64) },
    Service { name: "image_gather4", run: |wave, operands| check(wave, operands, Use::Gather) },
    Service { name: "image_sample", run: |wave, operands| check(wave, operands, Use::Sample) },
    Service { name: "image_sample", run: |wave, operands| check(wave, operands, Use::SampleOneLevel) },
];

/// Ends the block with the check.
pub(super) fn request(c: &mut Context, purpose: Use) {
    let run_of = |role, words: u8| match c.instruction.operand(role).and_then(|operand| c.scalar_number(operand)) {
        Some(first) => [first as u8, words],
        None => [0; 2],
    };
    let [image, image_words] = run_of(Role::Srsrc, if c.modifiers().image.r128 { 4 } else { 8 });
    let [sampler, sampler_words] = run_of(Role::Ssamp, 4);
    let operands = [image, image_words, sampler, sampler_words, c.generation() as u8, c.lanes() as u8 / 32, 0, 0];
    let service = &SERVICES[purpose as usize];
    c.end_block(Exit::Service { service, immediate: u64::from_le_bytes(operands), next: c.next });
}

/// `count` registers, and zeros after them.
fn registers<const N: usize>(wave: &dyn ServiceContext, first: u8, count: u8) -> [u32; N] {
    std::array::from_fn(|word| if word < count.into() { wave.scalar(u16::from(first) + word as u16) } else { 0 })
}

fn check(wave: &mut dyn ServiceContext, operands: u64, purpose: Use) -> Result<(), Aborted> {
    let [image, image_words, sampler, sampler_words, generation, exec_words, ..] = operands.to_le_bytes();
    let generation = Generation::ALL[usize::from(generation)];
    let image = Descriptor { generation, words: registers(wave, image, image_words) };
    let sampler = Sampler { generation, words: registers(wave, sampler, sampler_words) };
    if registers(wave, scalar::EXEC as u8, exec_words) == [0; 2] || image.is_unbound() {
        return Ok(());
    }
    let describe = |reason: String| format!("{} ({reason})", SERVICES[purpose as usize].name);
    match (undefined(&image, &sampler, purpose), unsupported(&image, &sampler, purpose)) {
        (Some(reason), _) => Err(wave.stop(Stop::Illegal(describe(reason.into())))),
        (_, Some(reason)) => Err(wave.stop(Stop::Unsupported(describe(reason)))),
        _ => Ok(()),
    }
}

/// Why hardware gives no defined result.
fn undefined(image: &Descriptor, sampler: &Sampler, purpose: Use) -> Option<&'static str> {
    if image.kind() < kind::LINE {
        return image.unknown_layout();
    }
    let (_, number) = image.format().filter(|_| image.texel_bytes() != 0)?;
    let atomic_bytes = if purpose == Use::Atomic32 { 4 } else { 8 };
    match purpose {
        Use::Atomic32 | Use::Atomic64 if image.texel_bytes() != atomic_bytes => Some("its texels have another size"),
        Use::Sample | Use::SampleOneLevel if number / 2 == 2 && sampler.blends() => {
            Some("it filters an image of integers")
        }
        _ => None,
    }
}

fn unsupported(image: &Descriptor, sampler: &Sampler, purpose: Use) -> Option<String> {
    if let Some(reason) = image.unknown_layout() {
        return Some(reason.into());
    }
    match purpose {
        Use::Store if image.format()?.1 == SRGB => Some("storing sRGB is not implemented".into()),
        Use::Load | Use::Store | Use::Atomic32 | Use::Atomic64 => None,
        Use::SampleOneLevel if !sampler.choose(0.0, 0.0, image.last_level()).level.is_multiple_of(STEPS) => {
            Some("its sampler blends two levels, which is not implemented for this form".into())
        }
        _ => match sampler.unknown_feature() {
            Some(feature) => Some(format!("its sampler asks for {feature}, which is not implemented")),
            None => image.unknown_sampling().map(String::from),
        },
    }
}
