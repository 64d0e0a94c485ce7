//! The IR's floating-point operations. LLVM has one mode for a whole function, so one that needs another is assembly.

use wavetank_ir::{FloatMode, FloatOp, Op, Rounding, Shape, Sign, Value};
use wavetank_isa::Generation;

use super::{Lowering, Outcome};
use crate::llvm::{DOUBLE, FLOAT, HALF, I32, Term, Ty, list};

/// By the set of relations for which each is true.
const PREDICATES: [&str; 16] =
    ["false", "olt", "oeq", "ole", "ogt", "one", "oge", "ord", "uno", "ult", "ueq", "ule", "ugt", "une", "uge", "true"];

impl Lowering<'_> {
    pub(super) fn float(&mut self, value: Value) -> Outcome<Term> {
        let (node, operands) = (&self.code[value], self.operands(value)?);
        let ty = operands[0].ty.float();
        let numbers: Vec<Term> = operands.iter().take(3).map(|&operand| self.body.bits_as(operand, ty)).collect();
        let result = match node.op {
            Op::Float(FloatOp::ToInt(sign), _) if node.shape == Shape::Wave => {
                self.body.call(I32, if sign == Sign::Signed { "fptosi.sat" } else { "fptoui.sat" }, &numbers)
            }
            Op::Float(op, mode) if self.mode_fits(op, mode, ty) => self.in_own_mode(op, &operands, &numbers)?,
            Op::Float(op, mode) => self.in_other_mode(op, mode, &numbers)?,
            Op::FloatAbs => self.body.call(ty, "fabs", &numbers),
            _ => self.body.define(ty, format_args!("fneg {}", numbers[0])),
        };
        Ok(self.body.bits_as(result, super::ty_of(node.ty)))
    }

    /// Whether the function keeps the denormal inputs, and results, of a type.
    fn kept_denormals(&self, ty: Ty) -> [bool; 2] {
        let fields = self.setting.destination.mode >> if ty == FLOAT { 4 } else { 6 };
        [fields & 1 != 0, fields & 2 != 0]
    }

    fn mode_fits(&self, op: FloatOp, mode: FloatMode, ty: Ty) -> bool {
        use FloatOp::*;
        let [inputs, _] = self.kept_denormals(ty).map(|kept| kept != mode.flush_inputs);
        let [_, results] =
            self.kept_denormals(if op == DoubleToSingle { FLOAT } else { ty }).map(|kept| kept != mode.flush_results);
        let rounds = mode.rounding == Rounding::NearestEven;
        match op {
            IntToDouble(_) | HalfToSingle | ToInt(_) => true,
            IntToSingle(_) | SingleToHalf => rounds,
            Min | Max | Round(_) | Compare(_) | SingleToDouble => inputs,
            Add | Mul | Div | Sqrt | Fma | FmaScaled | DoubleToSingle => inputs && results && rounds,
        }
    }

    fn in_own_mode(&mut self, op: FloatOp, operands: &[Term], numbers: &[Term]) -> Outcome<Term> {
        let (body, a, ty) = (&mut *self.body, numbers[0], numbers[0].ty);
        let one = if ty == DOUBLE { 1f64.to_bits() } else { 1f32.to_bits().into() };
        let from_integer = |sign| if sign == Sign::Signed { "sitofp" } else { "uitofp" };
        Ok(match op {
            FloatOp::Add => body.binary("fadd", a, numbers[1]),
            // LLVM would drop the product, with its flushing and quieting.
            FloatOp::Mul if operands[1].as_constant() == Some(one) => body.call(ty, "canonicalize", &[a]),
            FloatOp::Mul => body.binary("fmul", a, numbers[1]),
            FloatOp::Div => body.binary("fdiv", a, numbers[1]),
            FloatOp::Sqrt => body.call(ty, "sqrt", numbers),
            FloatOp::Fma => body.call(ty, "fma", numbers),
            FloatOp::FmaScaled => return Err("its scaled result has no translation in this MODE".into()),
            FloatOp::Min => body.call(ty, "minimumnum", numbers),
            FloatOp::Max => body.call(ty, "maximumnum", numbers),
            FloatOp::Round(direction) => {
                body.call(ty, ["roundeven", "ceil", "floor", "trunc"][direction as usize], numbers)
            }
            FloatOp::Compare(relations) => {
                body.compare(&format!("fcmp {}", PREDICATES[usize::from(relations)]), a, numbers[1])
            }
            FloatOp::IntToSingle(sign) => body.convert(from_integer(sign), operands[0], FLOAT),
            FloatOp::IntToDouble(sign) => body.convert(from_integer(sign), operands[0], DOUBLE),
            // Out of range, LLVM's conversion means nothing, but the instruction that it becomes saturates. The empty
            // assembly and the freeze leave LLVM nothing to conclude; its saturating conversion takes eight instructions.
            FloatOp::ToInt(sign) => {
                let hidden =
                    body.define(ty, format_args!("call {ty} asm \"\", \"=v,0\"({a}) memory(none) nounwind willreturn"));
                let integer = body.convert(if sign == Sign::Signed { "fptosi" } else { "fptoui" }, hidden, I32);
                body.define(I32, format_args!("freeze {integer}"))
            }
            FloatOp::SingleToDouble => body.convert("fpext", a, DOUBLE),
            FloatOp::DoubleToSingle => body.convert("fptrunc", a, FLOAT),
            FloatOp::HalfToSingle => {
                let half = body.bits_as(operands[0], HALF);
                body.convert("fpext", half, FLOAT)
            }
            FloatOp::SingleToHalf => body.convert("fptrunc", a, HALF),
        })
    }

    fn in_other_mode(&mut self, op: FloatOp, mode: FloatMode, numbers: &[Term]) -> Outcome<Term> {
        let (ty, suffix) = (numbers[0].ty, numbers[0].ty.bits());
        let (mnemonic, result) = match op {
            FloatOp::SingleToHalf if mode.rounding == Rounding::Zero => {
                let pair = self.body.call(HALF.times(2), "amdgcn.cvt.pkrtz", &[numbers[0], FLOAT.zero()]);
                return Ok(self.body.element(pair, 0));
            }
            FloatOp::Add => (format!("v_add_f{suffix}"), ty),
            FloatOp::Mul => (format!("v_mul_f{suffix}"), ty),
            FloatOp::Fma => (format!("v_fma_f{suffix}"), ty),
            FloatOp::IntToSingle(Sign::Signed) => ("v_cvt_f32_i32".into(), FLOAT),
            FloatOp::IntToSingle(Sign::Unsigned) => ("v_cvt_f32_u32".into(), FLOAT),
            FloatOp::DoubleToSingle => ("v_cvt_f32_f64".into(), FLOAT),
            FloatOp::SingleToHalf if !self.target.has_true16() => ("v_cvt_f16_f32".into(), HALF),
            _ => return Err("it has no translation in a MODE other than the one that the kernel starts in".into()),
        };
        let kept = u8::from(!mode.flush_inputs) | u8::from(!mode.flush_results) << 1;
        let denormals = if op == FloatOp::SingleToHalf { 3 } else { kept };
        let set_mode = |fields: u8| match self.target.generation() {
            Generation::Gfx9 => format!("s_setreg_imm32_b32 hwreg(1, 0, 8), {fields}"),
            _ if mode.rounding == Rounding::NearestEven => format!("s_denorm_mode {}", fields >> 4),
            _ => format!("s_denorm_mode {}\\0As_round_mode {}", fields >> 4, fields & 15),
        };
        let wanted = set_mode((mode.rounding as u8 * 0x05) | (denormals * 0x50));
        let usual = set_mode(self.setting.destination.mode);
        let places: String = (1..=numbers.len()).map(|position| format!(", ${position}")).collect();
        // LLVM inserts no wait states around assembly. The two changes of mode provide those that gfx9 needs.
        let gap = if self.target.generation() == Generation::Gfx9 { "s_nop 1\\0A" } else { "" };
        let text = format!("{wanted}\\0A{mnemonic} $0{places}\\0A{gap}{usual}");
        let constraints = ",v".repeat(numbers.len());
        let call = format_args!("call {result} asm \"{text}\", \"=v{constraints}\"({})", list(numbers));
        Ok(self.body.define(result, call))
    }
}
