//! MIMG, VIMAGE and VSAMPLE, with ray tracing and tensor DMA.

use super::{Decoded, Decoder, Reject, require};
use crate::opcode::Table;
use crate::shape::{Flag, Shape, Slot};
use crate::{Cache, Encoding, Generation, Image, Instruction, Operand, Property, Role, ValueType};

/// The most address fields that any encoding has.
const MAX_PARTS: usize = 13;
const DIM_3D: u8 = 2;

/// An image address: one run of registers, or several scattered ones. gfx9's encoding doesn't say how long the run is,
/// so it is the shortest possible.
pub struct ImageAddress {
    /// First register and length.
    parts: [(u8, u8); MAX_PARTS],
    count: usize,
}

impl ImageAddress {
    /// Each run's first register and length.
    pub fn parts(&self) -> &[(u8, u8)] {
        &self.parts[..self.count]
    }

    /// `None` for other instructions, or if the encoding has too few or too many fields for the address.
    pub fn of(instruction: &Instruction) -> Option<ImageAddress> {
        let shape = instruction.opcode.shape();
        if !matches!(instruction.encoding, Encoding::Image | Encoding::Sample) || shape.has(Flag::Tensor) {
            return None;
        }
        let generation = instruction.target.generation();
        let a16 = instruction.modifiers.image.a16;
        let mut registers = [instruction.bits(32, 8) as u8; MAX_PARTS];
        let field = |index: usize| instruction.bits(64 + 8 * index as u32, 8) as u8;
        let fields = if generation == Generation::Gfx12 {
            registers[..5].copy_from_slice(&[field(0), field(1), field(2), field(3), instruction.bits(56, 8) as u8]);
            if instruction.encoding == Encoding::Sample { 4 } else { 5 }
        } else {
            let extra_fields = usize::from(instruction.size) - 8;
            for index in 0..extra_fields {
                registers[index + 1] = field(index);
            }
            extra_fields + 1
        };

        let mut lengths = [1; MAX_PARTS];
        let total = address_dwords(shape, instruction.modifiers.image.dim, a16);
        // Sampling has no form with more addresses than a 3D image needs; the rest have none with more than four.
        let samples = shape.slot(Role::Ssamp).is_some();
        if shape.ray.is_empty() && total > if samples { address_dwords(shape, DIM_3D, false) } else { 4 } {
            return None;
        }
        let count = if fields == 1 {
            lengths[0] = if total > 12 { 16 } else { total };
            1
        } else if generation == Generation::Gfx10 {
            // Every register has its own field, and the last dword must be needed.
            Some(usize::from(total)).filter(|total| (fields - 3..=fields).contains(total))?
        } else if !shape.ray.is_empty() {
            lengths[..5].copy_from_slice(shape.ray);
            if a16 { 4 } else { 5 }
        } else {
            // The last field names a run of all the remaining registers.
            let count = usize::from(total).min(fields);
            lengths[count - 1] = total - (count as u8 - 1);
            Some(count).filter(|&count| count > 1 || generation == Generation::Gfx12)?
        };
        let unused_are_zero =
            generation != Generation::Gfx12 || registers[count..fields].iter().all(|&field| field == 0);
        unused_are_zero
            .then(|| ImageAddress { parts: std::array::from_fn(|index| (registers[index], lengths[index])), count })
    }
}

fn address_dwords(shape: &Shape, dim: u8, a16: bool) -> u8 {
    if let Some(slot) = shape.slot(Role::Addr) {
        // gfx9 doesn't encode the dimensions, so the shortest address is shown.
        return slot.dwords;
    }
    if !shape.ray.is_empty() {
        return shape.ray.iter().sum::<u8>() - if a16 { 3 } else { 0 };
    }

    let (coordinates, axes) = [(1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2_u8)][usize::from(dim)];
    let components = if shape.has(Flag::Coords) { coordinates } else { 0 } + u8::from(shape.has(Flag::Lod));
    let gradients = match (shape.has(Flag::Gradients), shape.has(Flag::G16)) {
        (false, _) => 0,
        (true, false) => 2 * axes,
        (true, true) => axes.next_multiple_of(2),
    };
    shape.extra + gradients + if a16 { components.div_ceil(2) } else { components }
}

impl Decoder {
    pub(super) fn image(&mut self, table: Table) -> Decoded {
        let split_number = self.bits(18, 7) | self.bits(0, 1) << 7;
        match self.generation {
            Generation::Gfx9 => self.select(table, split_number, 2)?,
            Generation::Gfx10 => self.select(table, split_number, 2 + self.bits(1, 2) as u8)?,
            Generation::Gfx11 => self.select(table, self.bits(18, 8), 2 + self.bits(0, 1) as u8)?,
            Generation::Gfx12 => self.select(table, self.bits(14, 8), 3)?,
        }
        self.image_modifiers();
        if self.has(Flag::Tensor) {
            return self.tensor_descriptors();
        }
        let image = self.instruction.modifiers.image;
        require(!image.d16 || self.has(Flag::D16))?;
        require(self.shape.ray.is_empty() || !image.a16 || self.has(Flag::A16))?;
        let address = ImageAddress::of(&self.instruction).ok_or(Reject::Field)?;
        require(address.parts().iter().all(|&(first, length)| first.checked_add(length - 1).is_some()))?;
        let (vdata, srsrc, ssamp) = match self.generation {
            Generation::Gfx12 => (self.bits(32, 8), self.bits(41, 9), self.bits(55, 9)),
            Generation::Gfx11 => (self.bits(40, 8), self.bits(48, 5) * 4, self.bits(58, 5) * 4),
            _ => (self.bits(40, 8), self.bits(48, 5) * 4, self.bits(53, 5) * 4),
        };
        let has_sampler_field = self.generation != Generation::Gfx12 || table == Table::Sample;
        require(!has_sampler_field || ssamp == 0 || self.shape.slot(Role::Ssamp).is_some())?;
        for &slot in self.shape.slots {
            match slot.role {
                Role::Dst | Role::Data => {
                    let dwords = self.image_data_dwords(slot)?;
                    require(dwords == 1 || vdata % 2 == 0 || !self.instruction.target.has_unified_vgprs())?;
                    self.push_vector(slot.with_dwords(dwords), vdata, self.data_in_agprs(16))?.ty = ValueType::B32;
                    let (first, length) = address.parts()[0];
                    self.push_vector(Slot::words(Role::Addr, length), first.into(), false)?;
                }
                Role::Srsrc => _ = self.push_sgpr(slot, srsrc)?,
                Role::Ssamp => _ = self.push_sgpr(slot, ssamp)?,
                _ => {}
            }
        }
        self.image_atomic_result();
        Ok(())
    }

    /// The old value replaces the first operand.
    fn image_atomic_result(&mut self) {
        let cache = self.instruction.modifiers.cache;
        if self.instruction.has(Property::Atomic) && (cache.glc || cache.th & 1 == 1) {
            let data = self.instruction.operands()[0];
            let values = self.shape.slots[0].dwords;
            let dwords = (data.dwords - u8::from(self.instruction.modifiers.tfe)) / values;
            self.instruction.push(Operand { role: Role::Dst, dwords, implicit: true, ..data });
        }
    }

    fn image_modifiers(&mut self) {
        let scc = self.bit(7) && self.instruction.target.has_unified_vgprs();
        let (cache, dmask, dim) = match self.generation {
            Generation::Gfx9 => (Cache { scc, ..self.cache_bits(13, 25, None) }, self.bits(8, 4), 0),
            Generation::Gfx10 => (self.cache_bits(13, 25, Some(7)), self.bits(8, 4), self.bits(3, 3)),
            Generation::Gfx11 => (self.cache_bits(14, 12, Some(13)), self.bits(8, 4), self.bits(2, 3)),
            Generation::Gfx12 => (self.wide_cache_policy(), self.bits(22, 4), self.bits(0, 3)),
        };
        const NONE: u32 = u32::MAX;
        let positions = match self.generation {
            Generation::Gfx9 if self.instruction.target.has_unified_vgprs() => [12, NONE, 15, NONE, 17, 14, 63],
            Generation::Gfx9 => [12, NONE, 15, 16, 17, 14, 63],
            Generation::Gfx10 => [12, 15, 62, 16, 17, NONE, 63],
            Generation::Gfx11 => [7, 15, 16, 53, 54, NONE, 17],
            Generation::Gfx12 if self.instruction.encoding == Encoding::Sample => [13, 4, 6, 3, 40, NONE, 5],
            Generation::Gfx12 => [NONE, 4, 6, 55, NONE, NONE, 5],
        };
        let [unorm, r128, a16, tfe, lwe, da, d16] = positions.map(|bit| bit != NONE && self.bit(bit));
        let modifiers = &mut self.instruction.modifiers;
        (modifiers.cache, modifiers.tfe) = (cache, tfe && !self.shape.has(Flag::Tensor));
        modifiers.image = Image { dmask: dmask as u8, dim: dim as u8, unorm, r128, a16, lwe, da, d16 };
    }

    fn image_data_dwords(&self, slot: Slot) -> Decoded<u8> {
        let crate::Modifiers { image, cache, tfe, .. } = self.instruction.modifiers;
        if !self.shape.ray.is_empty() {
            let fixed = image.dmask == 0xf && image.dim == 0 && image.r128 && cache == Cache::default();
            let unnormalized = image.unorm || self.generation == Generation::Gfx12;
            return require(fixed && unnormalized && !tfe && !image.lwe).map(|()| slot.dwords);
        }
        let channels = if self.has(Flag::Gather4) { 4 } else { image.dmask.count_ones().max(1) as u8 };
        let dwords = if image.d16 { channels.div_ceil(2) } else { channels } + u8::from(tfe);
        require(self.shape.sizes.contains(&dwords)).map(|()| dwords)
    }

    /// Four groups of scalar registers; the last two are left out when both are `null`.
    fn tensor_descriptors(&mut self) -> Decoded {
        let null = self.null_code();
        // The fields that images use have fixed values.
        require(matches!(self.instruction.modifiers.image, Image { dmask: 1, dim: 1, .. }) && self.bits(5, 2) == 0)?;
        require(self.bits(32, 8) == 0 && self.bits(41, 9) == 0 && self.bits(55, 9) == null << 1)?;
        let groups = if self.bits(80, 16) == null << 8 | null { 2 } else { 4 };
        for (index, &slot) in (0..groups).zip(self.shape.slots) {
            self.push_sgpr(slot, self.bits(64 + 8 * index, 8))?;
        }
        Ok(())
    }
}
