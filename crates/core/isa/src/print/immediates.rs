//! The symbolic immediates of scalar instructions.

use super::Printer;
use crate::shape::Immediate;
use crate::{Family, Generation};

/// A number's name on a range of families.
type Name = (u32, &'static str, Family, Family);

use Family::{Gfx101x, Gfx103x, Gfx110x, Gfx115x, Gfx120x, Gfx900, Gfx942, Gfx950, Gfx1250};

const HARDWARE_REGISTERS: &[Name] = &[
    (1, "MODE", Gfx900, Gfx115x),
    (1, "WAVE_MODE", Gfx120x, Gfx1250),
    (2, "STATUS", Gfx900, Gfx115x),
    (2, "WAVE_STATUS", Gfx120x, Gfx1250),
    (3, "TRAPSTS", Gfx900, Gfx115x),
    (4, "HW_ID", Gfx900, Gfx950),
    (4, "WAVE_STATE_PRIV", Gfx120x, Gfx1250),
    (5, "GPR_ALLOC", Gfx900, Gfx115x),
    (5, "WAVE_GPR_ALLOC", Gfx120x, Gfx1250),
    (6, "LDS_ALLOC", Gfx900, Gfx115x),
    (6, "WAVE_LDS_ALLOC", Gfx120x, Gfx1250),
    (7, "IB_STS", Gfx900, Gfx1250),
    (10, "PERF_SNAPSHOT_DATA", Gfx120x, Gfx1250),
    (11, "PERF_SNAPSHOT_PC_LO", Gfx120x, Gfx1250),
    (12, "PERF_SNAPSHOT_PC_HI", Gfx120x, Gfx1250),
    (15, "SH_MEM_BASES", Gfx900, Gfx115x),
    (15, "PERF_SNAPSHOT_DATA1", Gfx120x, Gfx1250),
    (16, "TBA_LO", Gfx900, Gfx103x),
    (16, "PERF_SNAPSHOT_DATA2", Gfx120x, Gfx1250),
    (17, "TBA_HI", Gfx900, Gfx103x),
    (17, "WAVE_EXCP_FLAG_PRIV", Gfx120x, Gfx1250),
    (18, "TMA_LO", Gfx900, Gfx103x),
    (18, "PERF_SNAPSHOT_PC_LO", Gfx110x, Gfx115x),
    (18, "WAVE_EXCP_FLAG_USER", Gfx120x, Gfx1250),
    (19, "TMA_HI", Gfx900, Gfx103x),
    (19, "PERF_SNAPSHOT_PC_HI", Gfx110x, Gfx115x),
    (19, "WAVE_TRAP_CTRL", Gfx120x, Gfx1250),
    (20, "XCC_ID", Gfx942, Gfx950),
    (20, "FLAT_SCR_LO", Gfx101x, Gfx115x),
    (20, "WAVE_SCRATCH_BASE_LO", Gfx120x, Gfx1250),
    (21, "SQ_PERF_SNAPSHOT_DATA", Gfx942, Gfx950),
    (21, "FLAT_SCR_HI", Gfx101x, Gfx115x),
    (21, "WAVE_SCRATCH_BASE_HI", Gfx120x, Gfx1250),
    (22, "SQ_PERF_SNAPSHOT_DATA1", Gfx942, Gfx950),
    (22, "XNACK_MASK", Gfx101x, Gfx101x),
    (23, "SQ_PERF_SNAPSHOT_PC_LO", Gfx942, Gfx950),
    (23, "HW_ID1", Gfx101x, Gfx115x),
    (23, "WAVE_HW_ID1", Gfx120x, Gfx1250),
    (24, "SQ_PERF_SNAPSHOT_PC_HI", Gfx942, Gfx950),
    (24, "HW_ID2", Gfx101x, Gfx115x),
    (24, "WAVE_HW_ID2", Gfx120x, Gfx1250),
    (25, "POPS_PACKER", Gfx101x, Gfx103x),
    (26, "WAVE_SCHED_MODE", Gfx120x, Gfx1250),
    (27, "PERF_SNAPSHOT_DATA", Gfx110x, Gfx115x),
    (28, "IB_STS2", Gfx1250, Gfx1250),
    (29, "SHADER_CYCLES", Gfx103x, Gfx115x),
    (29, "SHADER_CYCLES_LO", Gfx120x, Gfx1250),
    (30, "SHADER_CYCLES_HI", Gfx120x, Gfx1250),
    (31, "WAVE_DVGPR_ALLOC_LO", Gfx120x, Gfx1250),
    (32, "WAVE_DVGPR_ALLOC_HI", Gfx120x, Gfx1250),
    (33, "XNACK_STATE_PRIV", Gfx1250, Gfx1250),
    (34, "XNACK_MASK", Gfx1250, Gfx1250),
];

const MESSAGES: &[Name] = &[
    (1, "INTERRUPT", Gfx900, Gfx1250),
    (2, "GS", Gfx900, Gfx103x),
    (2, "HS_TESSFACTOR", Gfx110x, Gfx1250),
    (3, "GS_DONE", Gfx900, Gfx103x),
    (3, "DEALLOC_VGPRS", Gfx110x, Gfx1250),
    (4, "SAVEWAVE", Gfx900, Gfx103x),
    (5, "STALL_WAVE_GEN", Gfx900, Gfx115x),
    (6, "HALT_WAVES", Gfx900, Gfx115x),
    (7, "ORDERED_PS_DONE", Gfx900, Gfx103x),
    (8, "EARLY_PRIM_DEALLOC", Gfx900, Gfx103x),
    (9, "GS_ALLOC_REQ", Gfx900, Gfx1250),
    (10, "GET_DOORBELL", Gfx900, Gfx103x),
    (10, "SAVEWAVE_HAS_TDM", Gfx1250, Gfx1250),
    (11, "GET_DDID", Gfx101x, Gfx103x),
    (15, "SYSMSG", Gfx900, Gfx1250),
    (128, "RTN_GET_DOORBELL", Gfx110x, Gfx1250),
    (129, "RTN_GET_DDID", Gfx110x, Gfx1250),
    (130, "RTN_GET_TMA", Gfx110x, Gfx1250),
    (131, "RTN_GET_REALTIME", Gfx110x, Gfx1250),
    (132, "RTN_SAVE_WAVE", Gfx110x, Gfx1250),
    (133, "RTN_GET_TBA", Gfx110x, Gfx1250),
    (134, "RTN_GET_TBA_TO_PC", Gfx110x, Gfx1250),
    (135, "RTN_GET_SE_AID_ID", Gfx120x, Gfx1250),
    (136, "RTN_GET_CLUSTER_BARRIER_STATE", Gfx1250, Gfx1250),
];

/// Name, first bit and width. All ones means "don't wait".
type Field = (&'static str, u32, u32);

const DEPENDENCY_COUNTERS: [Field; 7] = [
    ("depctr_hold_cnt", 7, 1),
    ("depctr_sa_sdst", 0, 1),
    ("depctr_va_vdst", 12, 4),
    ("depctr_va_sdst", 9, 3),
    ("depctr_va_ssrc", 8, 1),
    ("depctr_va_vcc", 1, 1),
    ("depctr_vm_vsrc", 2, 3),
];

const DELAYS: [&str; 12] = [
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const SKIPS: [&str; 6] = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

impl Printer<'_> {
    pub(super) fn immediate(&mut self) {
        let value = u32::from(self.instruction.modifiers.simm16);
        let Some(style) = self.shape.immediate.filter(|&style| style != Immediate::Optional || value != 0) else {
            return;
        };
        self.next();
        match (style, self.context.branch_label) {
            (Immediate::Branch, Some(label)) => _ = self.text(label),
            (Immediate::Branch | Immediate::Optional, _) => _ = self.decimal(value),
            (Immediate::Hex, _) => _ = self.hex(value),
            (Immediate::Int, _) => self.integer(value),
            (Immediate::Hwreg, _) => self.hardware_register(value),
            (Immediate::Sendmsg, _) => self.message(value),
            (Immediate::Waitcnt, _) => self.wait_counts(),
            (Immediate::Depctr, _) => self.dependency_counts(value),
            (Immediate::Delay, _) => self.delay(value),
            (Immediate::GprIdx, _) => self.index_mode(value),
            (Immediate::Version, _) => self.version(value),
        }
    }

    fn name_in(&self, names: &[Name], number: u32) -> Option<&'static str> {
        let family = self.instruction.target.family();
        names.iter().find(|name| name.0 == number && (name.2..=name.3).contains(&family)).map(|name| name.1)
    }

    fn hardware_register(&mut self, value: u32) {
        let (id, offset, width) = (value & 63, value >> 6 & 31, (value >> 11) + 1);
        match self.name_in(HARDWARE_REGISTERS, id) {
            Some(name) => self.text("hwreg(HW_REG_").text(name),
            None => self.text("hwreg(").decimal(id),
        };
        if (offset, width) != (0, 32) {
            self.text(", ").decimal(offset).text(", ").decimal(width);
        }
        self.text(")");
    }

    fn message(&mut self, value: u32) {
        let (id, operation, stream) = if self.generation >= Generation::Gfx11 {
            (value & 0xff, 0, 0)
        } else {
            (value & 15, value >> 4 & 7, value >> 8 & 3)
        };
        let name = self.name_in(MESSAGES, id);
        let details = match (name, operation, stream) {
            (Some("GS" | "GS_DONE"), 1..=3, _) => {
                Some((["GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"][operation as usize - 1], Some(stream)))
            }
            (Some("GS_DONE"), 0, 0) => Some(("GS_OP_NOP", None)),
            (Some("SYSMSG"), 1, 0) => Some(("SYSMSG_OP_ECC_ERR_INTERRUPT", None)),
            (Some("SYSMSG"), 2, 0) => Some(("SYSMSG_OP_REG_RD", None)),
            (Some("SYSMSG"), 4, 0) => Some(("SYSMSG_OP_TTRACE_PC", None)),
            (Some("GS" | "SYSMSG"), ..) => None,
            (_, 0, 0) => Some(("", None)),
            _ => None,
        };
        if let Some((name, (operation, stream))) = name.zip(details) {
            self.text("sendmsg(MSG_").text(name).text(if operation.is_empty() { "" } else { ", " }).text(operation);
            if let Some(stream) = stream {
                self.text(", ").decimal(stream);
            }
            self.text(")");
        } else if id | operation << 4 | stream << 8 == value {
            self.text("sendmsg(").decimal(id).text(", ").decimal(operation).text(", ").decimal(stream).text(")");
        } else {
            self.decimal(value);
        }
    }

    fn wait_counts(&mut self) {
        let [vm, exp, lgkm] = self.instruction.combined_counts().map(u32::from);
        let lgkm_limit = if self.generation == Generation::Gfx9 { 15 } else { 63 };
        self.counters([("vmcnt", vm, 63), ("expcnt", exp, 7), ("lgkmcnt", lgkm, lgkm_limit)].into_iter());
    }

    fn dependency_counts(&mut self, value: u32) {
        let has_hold_count = self.instruction.target.family() >= Gfx103x;
        let fields = DEPENDENCY_COUNTERS[usize::from(!has_hold_count)..].iter();
        let used_bits = fields.clone().fold(0, |bits, (_, start, width)| bits | ((1 << width) - 1) << start);
        if value & !used_bits != 0 {
            self.hex(value);
        } else {
            self.counters(
                fields.map(|&(name, start, width)| (name, value >> start & ((1 << width) - 1), (1 << width) - 1)),
            );
        }
    }

    /// Of the (name, value, limit) counters, those below their limit; all of them if none is.
    fn counters(&mut self, counters: impl Iterator<Item = (&'static str, u32, u32)> + Clone) {
        let none_waits = counters.clone().all(|(_, value, limit)| value == limit);
        for (index, (name, value, _)) in counters.filter(|(_, value, limit)| none_waits || value != limit).enumerate() {
            self.text(if index == 0 { "" } else { " " }).text(name).text("(").decimal(value).text(")");
        }
    }

    fn delay(&mut self, value: u32) {
        let fields = [
            ("instid0(", value & 15, &DELAYS[..], "/* invalid instid value */"),
            ("instskip(", value >> 4 & 7, &SKIPS[..], "/* invalid instskip value */"),
            ("instid1(", value >> 7 & 15, &DELAYS[..], "/* invalid instid value */"),
        ];
        let mut separator = "";
        for (label, field, names, invalid) in fields.into_iter().filter(|field| field.1 != 0) {
            self.text(separator).text(label).text(names.get(field as usize).unwrap_or(&invalid)).text(")");
            separator = " | ";
        }
        if separator.is_empty() {
            self.text("0");
        }
    }

    fn index_mode(&mut self, value: u32) {
        if value > 15 {
            self.hex(value);
            return;
        }
        self.text("gpr_idx(");
        for (bit, name) in
            ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate().filter(|(bit, _)| value >> bit & 1 == 1)
        {
            self.text(if value.trailing_zeros() as usize == bit { "" } else { "," }).text(name);
        }
        self.text(")");
    }

    fn version(&mut self, value: u32) {
        if value & 0x1f00 != 0 {
            self.hex(value);
            return;
        }
        let options = [(13, "|UC_VERSION_W64_BIT"), (14, "|UC_VERSION_W32_BIT"), (15, "|UC_VERSION_MDP_BIT")];
        let count = (value >> 13).count_ones() as usize;
        self.text(&"(("[..count.saturating_sub(1)]);
        match value & 0xff {
            0 => self.text("UC_VERSION_GFX7"),
            4 => self.text("UC_VERSION_GFX10"),
            6 => self.text("UC_VERSION_GFX11"),
            9 => self.text("UC_VERSION_GFX12"),
            other => self.decimal(other),
        };
        for (index, (_, name)) in options.into_iter().filter(|(bit, _)| value >> bit & 1 == 1).enumerate() {
            self.text(name).text(if index + 1 < count { ")" } else { "" });
        }
    }
}
