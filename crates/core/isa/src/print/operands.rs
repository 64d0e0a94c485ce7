//! Registers and constants.

use super::Printer;
use crate::shape::{Flag, Trait};
use crate::{Encoding, Generation, InlineFloat, Operand, Property, Role, Special, Value, ValueType, sgpr};

const FLOAT_NAMES: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
const INVERSE_TWO_PI_64: &str = "0.15915494309189532";

fn is_inline_integer(value: i64) -> bool {
    (-16..=64).contains(&value)
}

/// The inline float whose bits, in the format that `bits_of` gives, are `bits`.
fn inline_float<T: Into<u64>>(bits: impl Into<u64>, bits_of: fn(InlineFloat) -> T) -> Option<InlineFloat> {
    let bits = bits.into();
    InlineFloat::ALL.into_iter().find(|&float| bits_of(float).into() == bits)
}

impl Printer<'_> {
    /// Every operand that the syntax shows.
    pub(super) fn operands(&mut self) {
        for operand in self.instruction.operands().iter().filter(|operand| !operand.implicit) {
            self.operand(operand);
        }
    }

    /// The operand with that role, if there is one.
    pub(super) fn role(&mut self, role: Role) {
        if let Some(operand) = self.instruction.operand(role).filter(|operand| !operand.implicit) {
            self.operand(operand);
        }
    }

    /// The operand with that role, or `off`.
    pub(super) fn role_or_off(&mut self, role: Role) {
        match self.instruction.operand(role) {
            Some(operand) => self.operand(operand),
            None => _ = self.next().text("off"),
        }
    }

    pub(super) fn operand(&mut self, operand: &Operand) {
        self.next();
        let (open, close) = match *operand {
            Operand { sext: true, .. } => ("sext(", ")"),
            Operand { abs: false, neg: false, .. } => return self.value(operand),
            // A packed operation lists its negations after the operands.
            _ if self.instruction.encoding == Encoding::Vop3p && !self.instruction.has(Property::Mix) => {
                return self.value(operand);
            }
            Operand { abs: true, neg: true, .. } => ("-|", "|"),
            Operand { abs: true, .. } => ("|", "|"),
            _ if self.is_plain_constant(operand) => ("neg(", ")"),
            _ => ("-", ""),
        };
        self.text(open).value(operand);
        self.text(close);
    }

    fn is_plain_constant(&self, operand: &Operand) -> bool {
        match operand.value {
            Value::InlineInt(_) | Value::InlineFloat(_) => true,
            Value::Literal(bits) => !self.could_be_inline(operand, bits),
            Value::Literal64(bits) => bits >> 32 != 0,
            _ => false,
        }
    }

    /// The type that LLVM prints a constant by; the decoder refines a few.
    fn written_type(&self, operand: &Operand) -> ValueType {
        self.shape.slot(operand.role).map_or(operand.ty, |slot| slot.ty)
    }

    fn value(&mut self, operand: &Operand) {
        let dwords = operand.dwords;
        match operand.value {
            Value::Vgpr(first) => self.vgpr(operand, first),
            Value::Agpr(first) => self.registers("a", first.into(), dwords),
            Value::Sgpr(first @ ..sgpr::VCC_LO) => self.registers("s", first.into(), dwords),
            Value::Sgpr(first @ ..sgpr::TTMP0) => self.pair("vcc", first - sgpr::VCC_LO, dwords),
            Value::Sgpr(first @ ..sgpr::M0) => self.registers("ttmp", (first - sgpr::TTMP0).into(), dwords),
            Value::Sgpr(sgpr::M0) => _ = self.text("m0"),
            Value::Sgpr(sgpr::NULL) => _ = self.text("null"),
            Value::Sgpr(first) => self.pair("exec", first - sgpr::EXEC_LO, dwords),
            Value::FlatScratch(half) => self.pair("flat_scratch", half, dwords),
            Value::XnackMask(half) => self.pair("xnack_mask", half, dwords),
            Value::InlineInt(value) => _ = self.decimal(value),
            Value::InlineFloat(float) => self.float(float, self.written_type(operand)),
            Value::Literal(bits) => self.literal(operand, bits),
            Value::Literal64(bits) => self.literal64(operand, bits),
            Value::Special(special) => _ = self.text("src_").text(special_name(special)),
        }
    }

    pub(super) fn registers(&mut self, prefix: &str, first: u32, count: u8) {
        self.text(prefix);
        if count == 1 {
            self.decimal(first);
        } else {
            self.text("[").decimal(first).text(":").decimal(first + u32::from(count) - 1).text("]");
        }
    }

    fn pair(&mut self, name: &str, half: u8, dwords: u8) {
        self.text(name).text(if dwords == 2 { "" } else { ["_lo", "_hi"][usize::from(half)] });
    }

    fn vgpr(&mut self, operand: &Operand, first: u8) {
        let half = if operand.is_16_bit() && self.shows_half(operand) {
            [".l", ".h"][usize::from(operand.op_sel)]
        } else {
            ""
        };
        self.registers("v", first.into(), operand.dwords);
        self.text(half);
        // The immediate has the result's bank last. A lone prefix of scales has no banks.
        let bank_start = self.instruction.bank_start(operand, self.context.vgpr_banks.rotate_left(2));
        if bank_start != 0 && (self.has_slot(Role::Dst) || !self.has(Flag::ScaleControls)) {
            self.text(" /*").registers("v", u32::from(bank_start + u16::from(first)), operand.dwords);
            self.text(half).text("*/");
        }
    }

    /// LLVM's default syntax has halves on gfx11 only. On gfx12 they are shown where that syntax has no form at all.
    fn shows_half(&self, operand: &Operand) -> bool {
        let is_short = matches!(self.instruction.encoding, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc);
        let uses_high_half = || self.instruction.operands().iter().any(|operand| operand.op_sel);
        let shown = match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => false,
            Generation::Gfx11 => true,
            Generation::Gfx12 => self.has(Flag::Halves) || is_short && uses_high_half(),
        };
        shown && self.slot_is(operand, Trait::Half)
    }

    fn float(&mut self, float: InlineFloat, ty: ValueType) {
        let is_double = matches!(ty, ValueType::B64 | ValueType::I64 | ValueType::F64) || self.has(Flag::LongPi);
        match float {
            _ if ty == ValueType::B16 => self.hex(float.f16_bits()),
            InlineFloat::InverseTwoPi if is_double => self.text(INVERSE_TWO_PI_64),
            _ => self.text(FLOAT_NAMES[float as usize]),
        };
    }

    /// A number as LLVM prints an immediate of no particular type.
    pub(super) fn integer(&mut self, bits: u32) {
        match inline_float(bits, InlineFloat::f32_bits) {
            _ if is_inline_integer((bits as i32).into()) => self.decimal(bits as i32),
            Some(float) => self.text(FLOAT_NAMES[float as usize]),
            None => self.hex(bits),
        };
    }

    fn slot_is(&self, operand: &Operand, wanted: Trait) -> bool {
        self.shape.slot(operand.role).is_some_and(|slot| slot.is(wanted))
    }

    /// Whether the assembler would have used an inline constant, so that the literal must be marked with `lit`.
    fn could_be_inline(&self, operand: &Operand, bits: u32) -> bool {
        let (whole, low) = (is_inline_integer((bits as i32).into()), is_inline_integer((bits as i16).into()));
        match self.written_type(operand) {
            _ if self.slot_is(operand, Trait::Noinline) => false,
            // From gfx11, this one instruction copies an inline float to both halves.
            ValueType::PackedF16
                if self.generation >= Generation::Gfx11 && self.instruction.name() == "v_pk_fmac_f16" =>
            {
                whole || inline_float(bits, |float| u32::from(float.f16_bits()) * 0x1_0001).is_some()
            }
            ValueType::F16 => low || inline_float(bits as u16, InlineFloat::f16_bits).is_some(),
            ValueType::Bf16 => low || inline_float(bits as u16, InlineFloat::bf16_bits).is_some(),
            ValueType::PackedF16 => whole || inline_float(bits, InlineFloat::f16_bits).is_some(),
            ValueType::PackedBf16 => whole || inline_float(bits, InlineFloat::bf16_bits).is_some(),
            ValueType::B64 | ValueType::I64 => bits <= 64,
            ValueType::F64 | ValueType::LaneMask => false,
            _ => whole || inline_float(bits, InlineFloat::f32_bits).is_some(),
        }
    }

    fn literal(&mut self, operand: &Operand, bits: u32) {
        match self.written_type(operand) {
            _ if self.instruction.encoding == Encoding::Sopk => self.integer(bits),
            _ if self.slot_is(operand, Trait::K) => _ = self.hex(bits),
            _ if self.could_be_inline(operand, bits) => _ = self.text("lit(").hex(bits).text(")"),
            _ if self.slot_is(operand, Trait::Noinline) && is_inline_integer((bits as i32).into()) => {
                self.integer(bits)
            }
            ValueType::F64 => self.constant64(u64::from(bits) << 32, ValueType::F64),
            ValueType::B16 | ValueType::F16 => _ = self.hex(bits as u16),
            _ => _ = self.hex(bits),
        }
    }

    fn literal64(&mut self, operand: &Operand, bits: u64) {
        if bits >> 32 == 0 {
            self.text("lit64(").hex(bits).text(")");
        } else if self.slot_is(operand, Trait::K) {
            self.hex(if bits as u32 == 0 { bits >> 32 } else { bits });
        } else {
            self.constant64(bits, operand.ty);
        }
    }

    fn constant64(&mut self, bits: u64, ty: ValueType) {
        match inline_float(bits, InlineFloat::f64_bits) {
            _ if is_inline_integer(bits as i64) => _ = self.decimal(bits as i64),
            Some(float) => self.float(float, ValueType::F64),
            None => _ = self.hex(if ty == ValueType::F64 && bits as u32 == 0 { bits >> 32 } else { bits }),
        }
    }
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::SharedBase => "shared_base",
        Special::SharedLimit => "shared_limit",
        Special::PrivateBase => "private_base",
        Special::PrivateLimit => "private_limit",
        Special::FlatScratchBaseLo => "flat_scratch_base_lo",
        Special::FlatScratchBaseHi => "flat_scratch_base_hi",
        Special::PopsExitingWaveId => "pops_exiting_wave_id",
        Special::Vccz => "vccz",
        Special::Execz => "execz",
        Special::Scc => "scc",
        Special::LdsDirect => "lds_direct",
    }
}
