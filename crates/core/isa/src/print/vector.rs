//! Vector arithmetic: suffixes and modifiers.

use super::Printer;
use crate::shape::Flag;
use crate::{Dpp, DppControl, Encoding, Generation, OutputModifier, Property, Role, Sdwa, SdwaSelect, SdwaUnused};

impl Printer<'_> {
    pub(super) fn vector(&mut self) {
        let modifiers = &self.instruction.modifiers;
        self.text(self.suffix());
        if self.has(Flag::Attr) {
            return self.long_interpolation();
        }
        self.operands();
        match self.instruction.encoding {
            Encoding::Vop3 | Encoding::Vopd => self.long_modifiers(),
            Encoding::Vop3p if self.has(Flag::Cbsz) => self.mfma_modifiers(),
            Encoding::Vop3p => self.packed_modifiers(),
            _ => {}
        }
        self.output_modifiers();
        if let Some(sdwa) = modifiers.sdwa {
            self.sdwa(sdwa);
        }
        if let Some(dpp) = modifiers.dpp {
            self.dpp(dpp);
        }
    }

    fn suffix(&self) -> &'static str {
        let modifiers = &self.instruction.modifiers;
        match self.instruction.encoding {
            Encoding::Vopd => "",
            _ if self.shape.slots.is_empty() => "",
            Encoding::Vop3 | Encoding::Vop3p if modifiers.dpp.is_some() => "_e64_dpp",
            Encoding::Vop3 if self.has(Flag::E64) => "_e64",
            Encoding::Vop3 | Encoding::Vop3p => "",
            Encoding::Vopc if modifiers.dpp.is_some() => "",
            _ if modifiers.dpp.is_some() => "_dpp",
            _ if modifiers.sdwa.is_some() => "_sdwa",
            _ if self.has(Flag::E32) => "_e32",
            _ => {
                debug_assert!(self.has(Flag::Short));
                ""
            }
        }
    }

    pub(super) fn op_sel(&mut self) {
        let field = u32::from(self.instruction.modifiers.op_sel);
        // With DPP, a comparison has no entry for its result.
        let count = if self.has_slot(Role::Sdst) && self.instruction.modifiers.dpp.is_some() { 2 } else { 4 };
        let bits = self.shape.op_sel.iter().take(count).map(|bit| field >> bit & 1);
        if bits.clone().any(|bit| bit == 1) {
            self.list("op_sel", bits);
        }
    }

    fn long_modifiers(&mut self) {
        let modifiers = &self.instruction.modifiers;
        if modifiers.bitop3 > 10 {
            self.text(" bitop3:").hex(modifiers.bitop3);
        } else {
            self.named("bitop3", modifiers.bitop3);
        }
        self.op_sel();
        self.named("byte_sel", modifiers.byte_sel);
        self.named("scale_sel", modifiers.scale_sel);
        if self.has(Flag::SwapControls) {
            self.named("bound_ctrl", modifiers.bound_ctrl);
            self.named("fi", modifiers.fetch_inactive);
        }
    }

    pub(super) fn output_modifiers(&mut self) {
        let modifiers = &self.instruction.modifiers;
        self.switch("clamp", modifiers.clamp);
        match modifiers.omod {
            OutputModifier::None => self,
            OutputModifier::Mul2 => self.text(" mul:2"),
            OutputModifier::Mul4 => self.text(" mul:4"),
            OutputModifier::Div2 => self.text(" div:2"),
        };
    }

    fn mfma_modifiers(&mut self) {
        let matrix = self.instruction.modifiers.matrix;
        if self.has_slot(Role::Scale0) {
            let [a, b] = matrix.scale_select;
            if (a | b) & 1 == 1 {
                self.bit_list("op_sel", a & 1 | (b & 1) << 1, 3);
            }
            self.bit_list("op_sel_hi", a >> 1 | b & 2, 3);
        }
        let [cbsz, blgp] = if self.has(Flag::Formats) { matrix.format } else { [matrix.cbsz, matrix.blgp] };
        self.named("cbsz", cbsz);
        if self.has(Flag::Abid) {
            self.named("abid", matrix.abid);
        }
        if self.has(Flag::BlgpNeg) && blgp != 0 {
            self.bit_list("neg", blgp, 3);
        } else {
            self.named("blgp", blgp);
        }
    }

    fn packed_modifiers(&mut self) {
        let modifiers = &self.instruction.modifiers;
        let sources = self.shape.slots.iter().filter(|slot| slot.source_index().is_some()).count();
        if modifiers.op_sel != 0 {
            self.bit_list("op_sel", modifiers.op_sel, sources);
        }
        if modifiers.op_sel_hi != if self.has(Flag::OpSelHi) { (1 << sources) - 1 } else { 0 } {
            self.bit_list("op_sel_hi", modifiers.op_sel_hi, sources);
        }
        let matrix = modifiers.matrix;
        self.named("index_key", matrix.index_key);
        self.matrix_pair("fmt", matrix.format, "MATRIX_FMT_", &["FP8", "BF8", "FP6", "BF6", "FP4"]);
        self.matrix_pair("scale", matrix.scale_select, "MATRIX_SCALE_", &["ROW0", "ROW1"]);
        self.matrix_pair("scale_fmt", matrix.scale_format, "MATRIX_SCALE_FMT_", &["E8", "E5M3", "E4M3"]);
        self.switch("matrix_a_reuse", matrix.reuse[0]);
        self.switch("matrix_b_reuse", matrix.reuse[1]);
        for (name, bits) in [("neg_lo", modifiers.neg), ("neg_hi", modifiers.neg_hi)] {
            if bits != 0 && !self.instruction.has(Property::Mix) {
                self.bit_list(name, bits, sources);
            }
        }
    }

    /// A setting that matrices A and B each have.
    fn matrix_pair(&mut self, setting: &str, values: [u8; 2], prefix: &str, names: &[&str]) {
        for (matrix, value) in [" matrix_a_", " matrix_b_"].into_iter().zip(values).filter(|pair| pair.1 != 0) {
            self.text(matrix).text(setting).text(":");
            match names.get(usize::from(value)) {
                Some(name) => self.text(prefix).text(name),
                None => self.decimal(value),
            };
        }
    }

    fn sdwa(&mut self, sdwa: Sdwa) {
        if self.has_slot(Role::Dst) && !self.has(Flag::NoDstSel) {
            self.sdwa_select(" dst_sel:", sdwa.dst_sel);
            self.text(match sdwa.dst_unused {
                SdwaUnused::Pad => " dst_unused:UNUSED_PAD",
                SdwaUnused::SignExtend => " dst_unused:UNUSED_SEXT",
                SdwaUnused::Preserve => " dst_unused:UNUSED_PRESERVE",
            });
        }
        for (role, label, select) in
            [(Role::Src0, " src0_sel:", sdwa.src_sel[0]), (Role::Src1, " src1_sel:", sdwa.src_sel[1])]
        {
            if self.has_slot(role) {
                self.sdwa_select(label, select);
            }
        }
    }

    fn sdwa_select(&mut self, label: &str, select: SdwaSelect) {
        match select {
            SdwaSelect::Byte(index) => self.text(label).text("BYTE_").decimal(index),
            SdwaSelect::Word(index) => self.text(label).text("WORD_").decimal(index),
            SdwaSelect::Dword => self.text(label).text("DWORD"),
        };
    }

    fn dpp(&mut self, dpp: Dpp) {
        let share = if self.generation == Generation::Gfx9 { " row_newbcast:" } else { " row_share:" };
        match dpp.control {
            DppControl::Lanes8(lanes) => {
                self.list("dpp8", (0..8).map(|lane| lanes >> (3 * lane) & 7));
                return self.named("fi", dpp.fetch_inactive);
            }
            DppControl::QuadPerm(lanes) => {
                self.list("quad_perm", (0..4).map(|lane| u32::from(lanes >> (2 * lane) & 3)))
            }
            DppControl::RowShiftLeft(amount) => self.named("row_shl", amount),
            DppControl::RowShiftRight(amount) => self.named("row_shr", amount),
            DppControl::RowRotateRight(amount) => self.named("row_ror", amount),
            DppControl::WaveShiftLeft => self.named("wave_shl", 1),
            DppControl::WaveRotateLeft => self.named("wave_rol", 1),
            DppControl::WaveShiftRight => self.named("wave_shr", 1),
            DppControl::WaveRotateRight => self.named("wave_ror", 1),
            DppControl::RowMirror => _ = self.text(" row_mirror"),
            DppControl::RowHalfMirror => _ = self.text(" row_half_mirror"),
            DppControl::RowBroadcast15 => self.named("row_bcast", 15),
            DppControl::RowBroadcast31 => self.named("row_bcast", 31),
            DppControl::RowShare(lane) => _ = self.text(share).decimal(lane),
            DppControl::RowXorMask(mask) => _ = self.text(" row_xmask:").decimal(mask),
        }
        self.text(" row_mask:").hex(dpp.row_mask).text(" bank_mask:").hex(dpp.bank_mask);
        self.named("bound_ctrl", dpp.bound_ctrl);
        self.named("fi", dpp.fetch_inactive);
    }
}
