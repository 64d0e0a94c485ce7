//! Wave-shaped integer operations, in general registers.

use iced_x86::Code::{self, *};
use iced_x86::Register::{AL, EAX, RAX};
use wavetank_ir::{Op, Sign, Type, Value};

use super::Lowering;
use super::forms::general_width;
use crate::host::{Arg, Assembler, Condition, Form, Home, Locations, Operands, Var, Width, emit};

/// A comparison, and the flags that mean it holds. Its user emits it, so that nothing comes between the two.
#[derive(Clone, Copy)]
pub struct Test {
    left: Var,
    right: Result<Var, Arg>,
    pub condition: Condition,
}

impl Test {
    pub fn inputs(self) -> Vec<Var> {
        [self.left].into_iter().chain(self.right.ok()).collect()
    }

    pub fn emit(self, assembler: &mut Assembler<'_>, at: &Locations) {
        let left = at.register(self.left);
        match self.right {
            Ok(right) => emit!(assembler, by_width(self.left, [Cmp_r32_rm32, Cmp_r64_rm64]), left, at.register(right)),
            Err(number) => emit!(assembler, by_width(self.left, [Cmp_rm32_imm32, Cmp_rm64_imm32]), left, number),
        }
    }

    fn negated(self) -> Test {
        Test { condition: !self.condition, ..self }
    }

    /// The instructions that set a byte, and that move 64 bits, if the test holds.
    fn users(self) -> (Code, Code) {
        match self.condition {
            Condition::Equal => (Sete_rm8, Cmove_r64_rm64),
            Condition::NotEqual => (Setne_rm8, Cmovne_r64_rm64),
            Condition::Below => (Setb_rm8, Cmovb_r64_rm64),
            Condition::NotBelow => (Setae_rm8, Cmovae_r64_rm64),
            Condition::Less => (Setl_rm8, Cmovl_r64_rm64),
            _ => (Setge_rm8, Cmovge_r64_rm64),
        }
    }
}

fn by_width(var: Var, [word, quad]: [Code; 2]) -> Code {
    if var.width == Width::Quad { quad } else { word }
}

impl Lowering<'_> {
    pub(super) fn scalar(&mut self, value: Value) {
        let node = self.node(value);
        let (args, width) = (&node.args, general_width(node.ty));
        let a = self.general(args[0]);
        let sign_bit = 1u64 << (node.ty.bits() - 1);
        let result = match node.op {
            Op::Add => self.in_place([Add_r32_rm32, Add_r64_rm64], [Add_rm32_imm32, Add_rm64_imm32], a, args[1]),
            Op::Sub => self.in_place([Sub_r32_rm32, Sub_r64_rm64], [Sub_rm32_imm32, Sub_rm64_imm32], a, args[1]),
            Op::And => self.in_place([And_r32_rm32, And_r64_rm64], [And_rm32_imm32, And_rm64_imm32], a, args[1]),
            Op::Or => self.in_place([Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm32, Or_rm64_imm32], a, args[1]),
            Op::Xor => self.in_place([Xor_r32_rm32, Xor_r64_rm64], [Xor_rm32_imm32, Xor_rm64_imm32], a, args[1]),
            Op::Mul => {
                let b = self.general(args[1]);
                self.combine([Imul_r32_rm32, Imul_r64_rm64], a, b)
            }
            Op::MulHigh(sign) => {
                let [a, b] = [a, self.general(args[1])].map(|word| match sign {
                    Sign::Signed => self.program.compute(Width::Quad, Movsxd_r64_rm32, Form::Plain, &[word], None),
                    Sign::Unsigned => word.seen_as(Width::Quad),
                });
                let product = self.combine([Imul_r32_rm32, Imul_r64_rm64], a, b);
                self.high_word(product)
            }
            Op::Not if node.ty == Type::Bool => {
                self.program.compute(width, Xor_rm32_imm32, Form::InPlace, &[a], Some(1u32.into()))
            }
            Op::Not => self.program.compute(width, by_width(a, [Not_rm32, Not_rm64]), Form::InPlace, &[a], None),
            Op::FloatNeg => self.with_number([Xor_r32_rm32, Xor_r64_rm64], a, sign_bit),
            Op::FloatAbs => self.with_number([And_r32_rm32, And_r64_rm64], a, sign_bit - 1),
            Op::Shl | Op::Shr(_) => self.shift_scalar(node.op, a, args[1]),
            Op::PopCount => self.program.compute(width, Popcnt_r32_rm32, Form::Plain, &[a], None),
            Op::LeadingZeros => self.program.compute(width, Lzcnt_r32_rm32, Form::Plain, &[a], None),
            Op::TrailingZeros => self.program.compute(width, Tzcnt_r32_rm32, Form::Plain, &[a], None),
            Op::Low => self.program.compute(width, Mov_r32_rm32, Form::Plain, &[a.seen_as(Width::Word)], None),
            Op::High => self.high_word(a),
            Op::Pack if self.block.constant(args[1]) == Some(0) => self.zero_extend(a),
            Op::Pack if self.block.constant(args[0]) == Some(0) => {
                let high = self.general(args[1]).seen_as(Width::Quad);
                self.program.compute(width, VEX_Rorx_r64_rm64_imm8, Form::Registers, &[high], Some(32u8.into()))
            }
            Op::Pack if self.are_loaded_in_a_row(args[0], args[1]) => {
                self.program.var(width, Home::Memory(self.home(args[0])[0]))
            }
            Op::Pack if let Some(mask) = self.read_mask_whole(value) => mask,
            Op::Pack => {
                let high = self.general(args[1]).seen_as(Width::Quad);
                let high = self.program.compute(width, VEX_Rorx_r64_rm64_imm8, Form::Plain, &[high], Some(32u8.into()));
                self.combine([Or_r32_rm32, Or_r64_rm64], high, a.seen_as(Width::Quad))
            }
            Op::Equal | Op::Less(_) => {
                let test = self.comparison(node.op, args[0], args[1]);
                self.flag(test)
            }
            Op::Select => {
                let test = self.test(args[0]);
                self.choose(test, args[1], args[2])
            }
            Op::Min(sign) | Op::Max(sign) => {
                let less = self.comparison(Op::Less(sign), args[0], args[1]);
                self.choose(if matches!(node.op, Op::Min(_)) { less } else { less.negated() }, args[0], args[1])
            }
            op => unreachable!("{op:?} is no scalar integer operation"),
        };
        self.forms(value).general = Some(result);
    }

    fn are_loaded_in_a_row(&self, low: Value, high: Value) -> bool {
        let (low, high) = (self.node(low), self.node(high));
        matches!((low.op, high.op), (Op::Word(first), Op::Word(second)) if second == first + 1) && low.args == high.args
    }

    /// A constant as an immediate operand of its own width, if it fits.
    fn immediate(&self, value: Value) -> Option<Arg> {
        let bits = self.block.constant(value)?;
        if self.node(value).ty == Type::B64 {
            i32::try_from(bits as i64).ok().map(Arg::from)
        } else {
            Some((bits as u32).into())
        }
    }

    fn in_place(&mut self, with_register: [Code; 2], with_immediate: [Code; 2], a: Var, b: Value) -> Var {
        if let Some(number) = self.immediate(b) {
            return self.program.compute(a.width, by_width(a, with_immediate), Form::InPlace, &[a], Some(number));
        }
        let b = self.general(b);
        self.combine(with_register, a, b)
    }

    pub(super) fn combine(&mut self, codes: [Code; 2], a: Var, b: Var) -> Var {
        self.program.compute(a.width, by_width(a, codes), Form::InPlace, &[a, b], None)
    }

    fn with_number(&mut self, codes: [Code; 2], a: Var, number: u64) -> Var {
        let number = self.program.var(a.width, Home::Number(number));
        self.combine(codes, a, number)
    }

    /// A copy, since a word's home has no high half.
    fn zero_extend(&mut self, word: Var) -> Var {
        self.program.compute(Width::Quad, Mov_r64_rm64, Form::Registers, &[word.seen_as(Width::Quad)], None)
    }

    fn high_word(&mut self, quad: Var) -> Var {
        let rotated =
            self.program.compute(Width::Quad, VEX_Rorx_r64_rm64_imm8, Form::Plain, &[quad], Some(32u8.into()));
        self.program.compute(Width::Word, Mov_r32_rm32, Form::Plain, &[rotated.seen_as(Width::Word)], None)
    }

    fn shift_scalar(&mut self, op: Op, a: Var, count: Value) -> Var {
        let (fixed, variable) = match op {
            Op::Shl => ([Shl_rm32_imm8, Shl_rm64_imm8], [VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64]),
            Op::Shr(Sign::Unsigned) => ([Shr_rm32_imm8, Shr_rm64_imm8], [VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64]),
            _ => ([Sar_rm32_imm8, Sar_rm64_imm8], [VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64]),
        };
        if let Some(count) = self.block.constant(count) {
            return self.program.compute(a.width, by_width(a, fixed), Form::InPlace, &[a], Some((count as u8).into()));
        }
        let count = self.general(count).seen_as(a.width);
        self.program.compute(a.width, by_width(a, variable), Form::Registers, &[a, count], None)
    }

    fn comparison(&mut self, op: Op, a: Value, b: Value) -> Test {
        let condition = match op {
            Op::Less(Sign::Signed) => Condition::Less,
            Op::Less(Sign::Unsigned) => Condition::Below,
            _ => Condition::Equal,
        };
        let right = self.immediate(b).map_or_else(|| Ok(self.general(b)), Err);
        Test { left: self.general(a), right, condition }
    }

    /// The test of whether a wave-shaped `Bool` is true.
    pub(super) fn test(&mut self, truth: Value) -> Test {
        let op = self.node(truth).op;
        match self.local(op, truth) {
            Some(node) if op == Op::Not => self.test(node.args[0]).negated(),
            Some(node) if matches!(op, Op::Equal | Op::Less(_)) => self.comparison(op, node.args[0], node.args[1]),
            _ => Test { left: self.general(truth), right: Err(0u32.into()), condition: Condition::NotEqual },
        }
    }

    /// 1 if the test holds, else 0.
    fn flag(&mut self, test: Test) -> Var {
        let result = self.program.var(Width::Word, Home::None);
        self.program.sequence(Operands::of(&test.inputs(), &[result]).pure(), move |assembler, at| {
            emit!(assembler, Xor_r32_rm32, EAX, EAX);
            test.emit(assembler, at);
            emit!(assembler, test.users().0, AL);
            emit!(assembler, Mov_r64_rm64, at.register(result.seen_as(Width::Quad)), RAX);
        });
        result
    }

    fn choose(&mut self, test: Test, a: Value, b: Value) -> Var {
        match (self.node(a).ty, self.block.constant(a), self.block.constant(b)) {
            (Type::B32, Some(1), Some(0)) => return self.flag(test),
            (Type::B32, Some(0), Some(1)) => return self.flag(test.negated()),
            _ => {}
        }
        let (a, b) = (self.general(a), self.general(b));
        let result = self.program.var(a.width, Home::None);
        let inputs = [test.inputs(), vec![a, b]].concat();
        self.program.sequence(Operands::of(&inputs, &[result]).pure(), move |assembler, at| {
            let [result, a, b] = [result, a, b].map(|var| at.register(var.seen_as(Width::Quad)));
            emit!(assembler, Mov_r64_rm64, result, b);
            test.emit(assembler, at);
            emit!(assembler, test.users().1, result, a);
        });
        result
    }
}
