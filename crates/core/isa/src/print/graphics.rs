//! Image, export and interpolation instructions.

use super::Printer;
use crate::shape::Flag;
use crate::{Generation, Role};
use crate::{Image, ImageAddress};

const DIMENSIONS: [&str; 8] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

impl Printer<'_> {
    pub(super) fn image(&mut self) {
        let instruction = self.instruction;
        let image = instruction.modifiers.image;
        if self.has(Flag::Tensor) {
            self.operands();
            self.switch("r128", image.r128);
            return self.cache_policy();
        }
        // LLVM has one more space in a sampling instruction with scattered addresses.
        if self.has_slot(Role::Ssamp) && self.generation != Generation::Gfx12 && instruction.size > 8 {
            self.text(" ");
        }
        for operand in instruction.operands().iter().filter(|operand| !operand.implicit) {
            match ImageAddress::of(instruction)
                .filter(|address| operand.role == Role::Addr && address.parts().len() > 1)
            {
                Some(address) => self.scattered_address(&address),
                None => self.operand(operand),
            }
        }
        if !self.shape.ray.is_empty() {
            return self.switch("a16", image.a16);
        }
        if image.dmask != 0 {
            self.text(" dmask:").hex(image.dmask);
        }
        if self.generation != Generation::Gfx9 {
            self.text(" dim:SQ_RSRC_IMG_").text(DIMENSIONS[usize::from(image.dim)]);
        }
        self.switch("unorm", image.unorm);
        self.cache_policy();
        let (Image { r128, a16, lwe, da, d16, .. }, tfe) = (image, instruction.modifiers.tfe);
        for (word, set) in [("r128", r128), ("a16", a16), ("tfe", tfe), ("lwe", lwe), ("da", da), ("d16", d16)] {
            self.switch(word, set);
        }
    }

    fn scattered_address(&mut self, address: &ImageAddress) {
        self.next();
        for (index, &(first, length)) in address.parts().iter().enumerate() {
            self.text(if index == 0 { "[" } else { ", " }).registers("v", first.into(), length);
        }
        self.text("]");
    }

    pub(super) fn export(&mut self) {
        let instruction = self.instruction;
        let (from_gfx10, from_gfx11) = (self.generation >= Generation::Gfx10, self.generation >= Generation::Gfx11);
        match instruction.bits(4, 6) {
            target @ 0..=7 => self.text(" mrt").decimal(target),
            8 => self.text(" mrtz"),
            9 if !from_gfx11 => self.text(" null"),
            target @ 12..=16 if target < 16 || from_gfx10 => self.text(" pos").decimal(target - 12),
            20 if from_gfx10 => self.text(" prim"),
            target @ 21..=22 if from_gfx11 => self.text(" dual_src_blend").decimal(target - 21),
            target @ 32.. if !from_gfx11 => self.text(" param").decimal(target - 32),
            target => self.text(" invalid_target_").decimal(target),
        };
        for role in [Role::Src0, Role::Src1, Role::Src2, Role::Src3] {
            self.role_or_off(role);
        }
        self.switch("done", instruction.bit(11));
        self.switch("compr", !from_gfx11 && instruction.bit(10));
        self.switch("vm", !from_gfx11 && instruction.bit(12));
        self.switch("row_en", from_gfx11 && instruction.bit(13));
    }

    pub(super) fn short_interpolation(&mut self) {
        self.text("_e32").operands();
        if !self.has_slot(Role::Src0) {
            self.parameter(self.instruction.bits(0, 8));
        }
        self.attribute(10, 8);
    }

    pub(super) fn long_interpolation(&mut self) {
        self.role(Role::Dst);
        self.role(Role::Src1);
        if self.has(Flag::Param) {
            self.parameter(self.instruction.bits(41, 9));
        }
        self.attribute(32, 38);
        self.role(Role::Src2);
        self.switch("high", self.instruction.bit(40));
        self.output_modifiers();
        self.op_sel();
    }

    pub(super) fn interpolation(&mut self) {
        self.operands();
        self.output_modifiers();
        self.op_sel();
        let count = self.instruction.bits(8, 3);
        self.text(" wait_exp:").decimal(count);
    }

    pub(super) fn lds_direct(&mut self) {
        let instruction = self.instruction;
        self.operands();
        if self.has(Flag::Attr) {
            self.attribute(10, 8);
        }
        if self.generation == Generation::Gfx12 {
            self.text(" wait_va_vdst:").decimal(instruction.bits(16, 4));
            self.text(" wait_vm_vsrc:").decimal(instruction.bits(23, 1));
        } else {
            self.text(" wait_vdst:").decimal(instruction.bits(16, 4));
        }
    }

    fn parameter(&mut self, field: u32) {
        match ["p10", "p20", "p0"].get(field as usize) {
            Some(name) => self.next().text(name),
            None => self.next().text("invalid_param_").decimal(field),
        };
    }

    /// The attribute and channel whose fields start at these bits.
    fn attribute(&mut self, attribute: u32, channel: u32) {
        let (attribute, channel) = (self.instruction.bits(attribute, 6), self.instruction.bits(channel, 2));
        self.next().text("attr").decimal(attribute).text([".x", ".y", ".z", ".w"][channel as usize]);
    }
}
