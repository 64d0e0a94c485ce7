//! The MODE register. It is part of a block's location, so lifting always knows it.

use wavetank_ir::{Builder, FloatMode, Location, Rounding};
use wavetank_isa::{Family, Generation, Instruction, Property};

use super::Context;

const DX10_CLAMP: u32 = 1 << 8;
const IEEE: u32 = 1 << 9;
const FP16_OVERFLOW: u32 = 1 << 23;
/// gfx9: M0 indexes the vector registers of ALU instructions.
pub const GPR_INDEXING: u32 = 1 << 27;
/// gfx9: vector instructions are skipped.
pub const VECTOR_SKIP: u32 = 1 << 28;
/// gfx1250: where the banks of the result and of sources 0, 1 and 2 start, at two bits each.
pub const BANKS_SHIFT: u32 = 12;

/// MODE's four bank fields, the result's lowest.
pub fn banks(family: Family, mode: u32) -> u8 {
    if family == Family::Gfx1250 { (mode >> BANKS_SHIFT) as u8 } else { 0 }
}

/// MODE after an instruction. One that sets it to a computed value ends its block, and leaves it unchanged here.
pub fn mode_after(instruction: &Instruction, mode: u32) -> u32 {
    let sets_mode = Some(instruction.opcode).filter(|opcode| opcode.has(Property::SetsMode));
    let Some(semantic) = sets_mode.and_then(|opcode| crate::lookup(opcode, instruction.target)) else { return mode };
    let location = Location::entry(0, instruction.wave_size.lanes() as usize, mode);
    let mut builder = Builder::new(location);
    let mut context = Context::begin(&mut builder, instruction, location);
    context.run(&semantic);
    context.mode()
}

impl Context<'_> {
    pub(crate) fn mode(&self) -> u32 {
        self.next.mode()
    }

    /// Changes the bits of MODE in `mask`, from the next instruction on.
    pub(crate) fn update_mode(&mut self, mask: u32, bits: u32) {
        self.next.state = self.next.state & !u64::from(mask) | u64::from(bits & mask);
    }

    /// MODE's controls for f32.
    pub(crate) fn single_mode(&self) -> FloatMode {
        float_mode(self.mode())
    }

    /// MODE's controls for f64 and f16.
    pub(crate) fn double_mode(&self) -> FloatMode {
        float_mode(self.mode() >> 2)
    }

    /// Whether signalling NaNs are quieted and propagated. gfx12 has no such bit, and always does.
    pub(crate) fn ieee(&self) -> bool {
        self.generation() == Generation::Gfx12 || self.mode() & IEEE != 0
    }

    /// Whether `clamp` turns a NaN into 0. gfx12 has no such bit, and always does.
    pub(crate) fn dx10_clamp(&self) -> bool {
        self.generation() == Generation::Gfx12 || self.mode() & DX10_CLAMP != 0
    }

    /// Whether an f16 result that overflows becomes the largest finite one.
    pub(crate) fn fp16_overflow(&self) -> bool {
        self.mode() & FP16_OVERFLOW != 0
    }

    pub(super) fn indexes_registers(&self) -> bool {
        self.generation() == Generation::Gfx9 && self.mode() & GPR_INDEXING != 0
    }

    pub(super) fn skips_vector_instructions(&self) -> bool {
        self.generation() == Generation::Gfx9 && self.mode() & VECTOR_SKIP != 0
    }
}

/// From a rounding field at bit 0 and a denormal field at bit 4.
fn float_mode(fields: u32) -> FloatMode {
    let rounding = [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::Zero][fields as usize & 3];
    FloatMode { rounding, flush_inputs: fields & 0x10 == 0, flush_results: fields & 0x20 == 0 }
}
