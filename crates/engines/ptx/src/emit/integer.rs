//! Integer and bit operations, in one half of the lanes.

use wavetank_ir::{Node, Op, Sign, Type};

use super::Emitter;
use super::text::{Operand, number};
use crate::expand;

pub(super) fn letter(sign: Sign) -> char {
    if sign == Sign::Signed { 's' } else { 'u' }
}

impl Emitter<'_> {
    pub(super) fn integer(&mut self, node: &Node, half: usize) -> Operand {
        let mut args: Vec<Operand> = node.args.iter().map(|&arg| self.get(arg, half)).collect();
        let ty = self.block[node.args[0]].ty;
        let (bits, raw) = (ty.bits(), if ty == Type::Bool { "pred".into() } else { format!("b{}", ty.bits()) });
        if matches!(node.op, Op::Shl | Op::Shr(_)) && self.fact(node.args[1]).most >= bits.into() {
            args[1] = self.text.word("and.b32", &[args[1], number(bits - 1)]);
        }
        let name = match node.op {
            Op::Add => format!("add.s{bits}"),
            Op::Sub => format!("sub.s{bits}"),
            Op::Mul => format!("mul.lo.s{bits}"),
            Op::MulHigh(sign) => format!("mul.hi.{}32", letter(sign)),
            Op::Min(sign) => format!("min.{}{bits}", letter(sign)),
            Op::Max(sign) => format!("max.{}{bits}", letter(sign)),
            Op::And => format!("and.{raw}"),
            Op::Or => format!("or.{raw}"),
            Op::Xor => format!("xor.{raw}"),
            Op::Not => format!("not.{raw}"),
            Op::Shl => format!("shl.{raw}"),
            Op::Shr(sign) => format!("shr.{}{bits}", letter(sign)),
            Op::PopCount => "popc.b32".into(),
            Op::LeadingZeros => "clz.b32".into(),
            Op::TrailingZeros => {
                args[0] = self.text.word("brev.b32", &args);
                "clz.b32".into()
            }
            Op::BitReverse => "brev.b32".into(),
            Op::Equal => format!("setp.eq.{raw}"),
            Op::Less(sign) => format!("setp.lt.{}{bits}", letter(sign)),
            Op::Select => {
                args.rotate_left(1);
                format!("selp.b{}", node.ty.bits())
            }
            Op::Pack => return self.text.pack(args[0], args[1]),
            Op::Low => return self.text.unpack(args[0])[0],
            Op::High => return self.text.unpack(args[0])[1],
            // PTX's own `neg` and `abs` may change a NaN.
            Op::FloatNeg => {
                args.push(number(1_u64 << (bits - 1)));
                format!("xor.{raw}")
            }
            Op::FloatAbs => {
                args.push(number(ty.ones() >> 1));
                format!("and.{raw}")
            }
            Op::Routine(routine) => {
                let operands: Vec<_> = node.args.iter().map(|&arg| self.block[arg].ty).zip(args).collect();
                return self
                    .module
                    .call(self.text, routine.name, &operands, |b, args| expand::routine(b, routine, args));
            }
            op => unreachable!("{op:?} is not an integer operation"),
        };
        self.text.op(node.ty, &name, &args)
    }
}
