//! Algebraic simplification. The rules that matter most let masks pass through scalar registers for free:
//!
//! ```text
//! v_cmp_lt vcc, a, b;  s_and exec, exec, vcc;  v_mov d, x
//! before:  select(mask(and(exec, ballot(less(a, b)))), x, d)
//! after:   select(and(mask(exec), less(a, b)), x, d)
//! ```
//!
//! Without them the wave's lanes would all have to meet at the ballot.

use super::Builder;
use crate::eval::evaluate;
use crate::{Op, Shape, Sign, Type, Value};

/// Limits how far a rule looks back, and with that its recursion.
const MOST_DEPTH: u8 = 12;

impl Builder {
    /// For bitwise logic over at least one ballot: how many operations deep, from 1. Otherwise 0.
    pub(super) fn ballot_depth(&self, op: Op, args: &[Value]) -> u8 {
        match op {
            Op::Ballot => 1,
            Op::And | Op::Or | Op::Xor | Op::Not => {
                let deepest = args.iter().map(|arg| self.ballot_depths[arg.index()]).max().unwrap_or(0);
                if (1..MOST_DEPTH).contains(&deepest) { deepest + 1 } else { 0 }
            }
            _ => 0,
        }
    }

    /// The operands of `value`, if `op` made it.
    #[inline(always)]
    fn operands_of(&self, op: Op, value: Value) -> Option<[Value; 3]> {
        let node = &self.block[value];
        (node.op == op).then(|| std::array::from_fn(|position| *node.args.get(position).unwrap_or(&value)))
    }

    /// Whether every lane of mask `a` is known to be in mask `b`.
    pub(super) fn implies(&self, mut a: Value, b: Value) -> bool {
        for _ in 0..MOST_DEPTH {
            match self.operands_of(Op::And, a) {
                _ if a == b => return true,
                Some([left, right, _]) if left == b || right == b => return true,
                Some([left, right, _]) => a = if self.block[right].op == Op::And { right } else { left },
                None => break,
            }
        }
        false
    }

    /// A simpler value equal to `op(args)`, if there is one. Results whose bits are all known need no rule here.
    pub(super) fn fold(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        if op.is_elementwise() && args.iter().all(|&arg| self.as_constant(arg).is_some()) {
            let bits = std::array::from_fn(|n| args.get(n).and_then(|&arg| self.as_constant(arg)).unwrap_or(0));
            let result = evaluate(op, self.ty(*args.first()?), bits);
            return Some(self.constant(crate::verify::result_type(&self.block, op, args), result));
        }
        match *args {
            _ if matches!(op, Op::Words | Op::Routine(_) | Op::Intrinsic(_) | Op::Float(..)) => None,
            [a] => self.fold_unary(op, a),
            [a, b] => self.fold_binary(op, a, b),
            [condition, a, b] if op == Op::Select => self.fold_select(condition, a, b),
            _ => None,
        }
    }

    fn fold_unary(&mut self, op: Op, a: Value) -> Option<Value> {
        let node = &self.block[a];
        let (first, second) = (node.args.first().copied(), node.args.get(1).copied());
        match (op, node.op) {
            (Op::Not, Op::Not) | (Op::FloatNeg, Op::FloatNeg) | (Op::Low, Op::Pack) => first,
            (Op::Mask, Op::Ballot) | (Op::Ballot, Op::Mask) => first,
            (Op::High, Op::Pack) => second,
            (Op::Word(_), Op::Const(0)) => Some(self.u32(0)),
            (Op::FloatAbs, Op::FloatNeg | Op::FloatAbs) => Some(self.float_abs(first?)),
            (Op::Ballot, _) if node.shape == Shape::Wave => {
                let all = self.constant(self.ballot_type(), !0);
                Some(self.select(a, all, 0))
            }
            (Op::Mask, logic) if self.ballot_depths[a.index()] > 0 => {
                let first = self.mask(first?);
                let second = second.map(|second| self.mask(second));
                Some(self.apply(logic, &[first, second.unwrap_or(first)][..1 + usize::from(second.is_some())]))
            }
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        use Op::*;
        let commutes = matches!(op, Add | Mul | MulHigh(_) | Min(_) | Max(_) | And | Or | Xor | Equal);
        let rank = |value| (self.as_constant(value).is_some(), value);
        if commutes && rank(a) > rank(b) {
            return Some(self.apply(op, &[b, a]));
        }
        if let Some(constant) = self.as_constant(b)
            && let Some(simpler) = self.fold_with_constant(op, a, constant)
        {
            return Some(simpler);
        }
        let ty = self.ty(a);
        let non_negative = |value| self.known(value).possible <= ty.ones() >> 1;
        match op {
            And | Or | Min(_) | Max(_) if a == b => Some(a),
            Sub | Xor if a == b => Some(self.constant(ty, 0)),
            Equal | Less(_) if a == b => Some(self.bool(op == Equal)),
            And if ty == Type::Bool && self.implies(b, a) => Some(b),
            // EXEC comes back so after a branch that the compiler left out.
            Or if self.operands_of(And, b).is_some_and(|[x, y, _]| x == a || y == a) => Some(a),
            Or if let (Some([x, some, _]), Some([y, rest, _])) =
                (self.operands_of(And, a), self.operands_of(And, b))
                && let (Some(some), Some(rest)) = (self.as_constant(some), self.as_constant(rest))
                && x == y =>
            {
                Some(self.and(x, some | rest))
            }
            Shl | Shr(_) if self.known(a).possible == 0 => Some(a),
            Shr(Sign::Signed) if non_negative(a) => Some(self.shr(a, b)),
            // AVX2 compares only signed numbers.
            Less(Sign::Unsigned) if non_negative(a) && non_negative(b) => Some(self.less(Sign::Signed, a, b)),
            ReadLane | Shuffle | Permute if self.shape(a) == Shape::Wave => Some(a),
            Shuffle if self.shape(b) == Shape::Wave => Some(self.read_lane(a, b)),
            Shuffle if self.block[b].op == LaneId => Some(a),
            Pack => {
                let [whole, ..] = self.operands_of(Low, a)?;
                let same = self.operands_of(High, b).is_some_and(|[other, ..]| other == whole);
                (same || self.known(b).possible == 0 && self.known(whole).possible >> 32 == 0).then_some(whole)
            }
            _ => None,
        }
    }

    fn fold_with_constant(&mut self, op: Op, a: Value, constant: u64) -> Option<Value> {
        use Op::*;
        let (ty, possible) = (self.ty(a), self.known(a).possible);
        let count = constant & u64::from(ty.bits() - 1);
        let inner = |op| self.operands_of(op, a).and_then(|[x, y, _]| Some((x, self.as_constant(y)?)));
        match op {
            Add | Sub | Or | Xor | Max(Sign::Unsigned) if constant == 0 => Some(a),
            Shl | Shr(_) if count == 0 => Some(a),
            Shr(Sign::Unsigned) if ty == Type::B32 => match (self.operands_of(Or, a), inner(Shl)) {
                (_, Some((x, left))) if left == count => Some(self.and(x, ty.ones() >> count)),
                (Some([x, y, _]), _) if self.known(x).possible >> count == 0 => Some(self.shr(y, count)),
                (Some([x, y, _]), _) if self.known(y).possible >> count == 0 => Some(self.shr(x, count)),
                _ => None,
            },
            Sub => Some(self.add(a, constant.wrapping_neg())),
            MulHigh(_) if constant == 0 => Some(self.constant(ty, 0)),
            Mul if constant.is_power_of_two() => Some(self.shl(a, u64::from(constant.trailing_zeros()))),
            MulHigh(sign) if constant.is_power_of_two() && constant < 1 << 31 => Some(match (sign, constant) {
                (Sign::Unsigned, 1) => self.u32(0),
                (Sign::Signed, 1) => self.sar(a, 31),
                _ => {
                    let count = self.u32(32 - constant.trailing_zeros());
                    self.apply(Shr(sign), &[a, count])
                }
            }),
            And if possible & !constant == 0 => Some(a),
            And if let Some([x, y, _]) = self.operands_of(Or, a) => {
                let (_, kept) =
                    [(x, y), (y, x)].into_iter().find(|&(lost, _)| self.known(lost).possible & constant == 0)?;
                Some(self.and(kept, constant))
            }
            Xor if constant == ty.ones() => Some(self.not(a)),
            Add | And | Or | Xor => {
                let (x, earlier) = inner(op)?;
                let both = self.constant(ty, evaluate(op, ty, [earlier, constant, 0, 0]));
                Some(self.apply(op, &[x, both]))
            }
            Min(Sign::Unsigned) if possible <= constant => Some(a),
            Equal => {
                // A flag that went through a register, as SCC does.
                let [condition, x, y] = self.operands_of(Select, a)?;
                let is_flag = |value| self.as_constant(value).is_some() || self.is_choice_of_constants(value);
                let [x, y] = Some([x, y]).filter(|_| is_flag(x) && is_flag(y))?.map(|flag| self.equal(flag, constant));
                Some(self.select(condition, x, y))
            }
            _ => None,
        }
    }

    fn is_choice_of_constants(&self, value: Value) -> bool {
        self.operands_of(Op::Select, value)
            .is_some_and(|[_, x, y]| self.as_constant(x).and(self.as_constant(y)).is_some())
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(known) = self.as_constant(condition) {
            return Some(if known == 0 { b } else { a });
        }
        if a == b {
            return Some(a);
        }
        if let Some([inverse, ..]) = self.operands_of(Op::Not, condition) {
            return Some(self.select(inverse, b, a));
        }
        if let Some([inner, x, _]) = self.operands_of(Op::Select, a)
            && self.implies(condition, inner)
        {
            return Some(self.select(condition, x, b));
        }
        if let Some([inner, _, y]) = self.operands_of(Op::Select, b)
            && self.implies(inner, condition)
        {
            return Some(self.select(condition, a, y));
        }
        if self.ty(a) != Type::Bool {
            return None;
        }
        let (if_true, if_false) = (self.and(condition, a), self.and_not(b, condition));
        Some(self.or(if_true, if_false))
    }
}
