//! Forms through shifts and logic. These need a condition on the low bits of a base, where the lanes' offsets carry.

use wavetank_ir::eval::evaluate;
use wavetank_ir::{Op, Sign, Type, Value};
use wavetank_machine::each_lane;

use super::forms::{Form, Forms, Lanes};
use super::scalars::Slack;

/// Few workgroups straddle a multiple of more than this.
const WIDE: u64 = 1 << 16;

impl Forms {
    pub(super) fn shifted_right(&mut self, form: &Form, sign: Sign, count: u64, lanes: Lanes) -> Option<Form> {
        let (seen, base) = self.unwrapped(form, sign, lanes);
        self.without_new_carries(form, !(u64::MAX << count), lanes)?;
        let count_value = self.code.b.u32(count as u32);
        let shifted = self.code.b.apply(Op::Shr(sign), &[form.base, count_value]);
        Some(self.form(shifted, |lane| ((seen[lane] >> count) - (base >> count)) as u64))
    }

    pub(super) fn bitwise(&mut self, op: Op, a: &Form, b: &Form, lanes: Lanes) -> Option<Form> {
        let (a, b) = if self.is_constant(a) { (b, a) } else { (a, b) };
        let ones = self.code.b.ty(a.base).ones();
        let (left, right) = (self.seen(a), self.seen(b));
        if let Some(mask) = b.common_offset(lanes).filter(|_| op == Op::And && self.is_constant(b))
            && mask & mask.wrapping_add(1) == 0
        {
            let (low, base) = (self.without_new_carries(a, mask, lanes)?, self.seen_base(a));
            return Some(self.form(low, |lane| (left[lane] & mask).wrapping_sub(base & mask)));
        }
        // Above `low`, each operand is the same in all lanes. Within it, each is a constant.
        let first = lanes.trailing_zeros() as usize;
        let differing = each_lane(lanes).fold(0, |all, at| all | left[at] ^ left[first] | right[at] ^ right[first]);
        let zeros = [a, b].map(|form| self.code.b.known(form.base).possible.trailing_zeros());
        let low = (u64::MAX.unbounded_shr(differing.leading_zeros()) | !u64::MAX.unbounded_shl(zeros[0].min(zeros[1])))
            & ones;
        let mut high = |form: &Form, seen: u64| {
            let pinned = self.code.b.and(form.base, low);
            self.guess(pinned, Slack::NONE, low)?;
            Some(self.code.b.add(form.base, form.offsets[first].wrapping_sub(seen & low)))
        };
        let highs = [high(a, left[first])?, high(b, right[first])?];
        let base = self.code.b.apply(op, &highs);
        Some(self.form(base, |lane| evaluate(op, Type::B64, [left[lane], right[lane], 0, 0]) & low))
    }

    /// The low bits of a base, on condition that each lane carries out of them as it does in the sample.
    fn without_new_carries(&mut self, form: &Form, mask: u64, lanes: Lanes) -> Option<Value> {
        let (seen, base) = (self.seen(form), self.seen_base(form) & mask);
        let lows = || each_lane(lanes).map(|lane| seen[lane] & mask).chain([base]);
        let low = self.code.b.and(form.base, mask);
        self.guess(low, Slack { below: lows().min()?, above: mask - lows().max()? }, mask)?;
        Some(low)
    }

    /// Limits the bits of a base that `mask` has, unless other workgroups would seldom meet that condition.
    fn guess(&mut self, low: Value, slack: Slack, mask: u64) -> Option<()> {
        let span = slack.below.saturating_add(slack.above);
        let is_certain = !self.code.varies(low) || span == mask;
        let is_likely = match span >= mask / 2 {
            true => !self.is_cautious || mask >= WIDE,
            // Most kernels keep their workgroups aligned.
            false => !self.is_cautious && self.code.seen(low) == Some(0),
        };
        (is_certain || is_likely).then(|| self.code.limit(low, slack))
    }
}
