//! The constants and registers that an address is computed from. A variable's start may be among them.
//!
//! A turn ends a block just before an access, so a wave carries the anchors of its registers across that.

use arrayvec::ArrayVec;
use wavetank_ir::{Block, Op, Reg, Value};

use super::{Files, Operand};

const MOST_ANCHORS: usize = 8;
/// The search for them visits so many nodes.
const REACH: usize = 64;

/// The low words of the anchors of what some registers hold.
pub type Carried = Vec<(Reg, u32)>;

#[derive(Debug, Default)]
pub struct Anchors(ArrayVec<(Option<Reg>, Option<Operand>), MOST_ANCHORS>);

impl Anchors {
    /// `operand` makes a scalar register known to the probe.
    pub fn of(block: &Block, address: Value, mut operand: impl FnMut(Value) -> Operand) -> Anchors {
        let (mut nodes, mut found) = (vec![address], ArrayVec::new());
        for position in 0..REACH {
            let Some(&value) = nodes.get(position) else { break };
            let node = &block[value];
            let sources = match node.op {
                _ if block.in_active_lanes(value).is_some() => &node.args[1..2],
                op if op.has_effect() => &[],
                _ => &node.args[..],
            };
            match node.op {
                Op::Const(bits @ 0x1000..) => _ = found.try_push((None, Some(Operand::Constant(bits as u32)))),
                Op::Read(reg @ Reg::Scalar(_)) => _ = found.try_push((Some(reg), Some(operand(value)))),
                Op::Read(reg) => _ = found.try_push((Some(reg), None)),
                _ => nodes.extend(sources.iter().filter(|source| !nodes.contains(source)).collect::<Vec<_>>()),
            }
        }
        Anchors(found)
    }

    /// Their low words.
    pub fn values(&self, files: &Files, carried: &Carried) -> Vec<u32> {
        let mut values = vec![];
        for &(reg, operand) in &self.0 {
            let before = values.len();
            values.extend(carried.iter().filter(|it| Some(it.0) == reg).map(|it| it.1));
            values.extend(operand.filter(|_| values.len() == before).map(|operand| operand.at(files, 0)));
        }
        values
    }
}
