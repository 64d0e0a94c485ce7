//! What is known of a value before it is computed.
//!
//! One that depends only on the work-item's number is worked out for every work-item of a workgroup. LDS addresses are
//! mostly such, and compilers build them from differences that [`KnownBits`] cannot follow.

use std::rc::Rc;

use wavetank_ir::eval::evaluate;
use wavetank_ir::{Block, KnownBits, Node, Op};

/// A value in each lane of each wave.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Items(Rc<[u64]>);

/// What is known of a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fact {
    pub bits: KnownBits,
    /// Absent for a constant.
    pub items: Option<Items>,
    /// For an address or its high word: the [window](crate::Assumption::window) of the pointer that it comes from.
    pub window: Option<u8>,
}

impl From<KnownBits> for Fact {
    fn from(bits: KnownBits) -> Fact {
        Fact { bits, items: None, window: None }
    }
}

impl Fact {
    /// From the value in each work-item, of which there is at least one.
    pub fn of_items(values: impl Iterator<Item = u64>) -> Fact {
        let values: Rc<[u64]> = values.collect();
        let bits = values.iter().map(|&value| KnownBits::exactly(value)).reduce(KnownBits::join);
        let bits = bits.expect("a workgroup has a wave");
        Fact { bits, items: bits.constant().is_none().then_some(Items(values)), window: None }
    }

    /// Its value in one work-item, if that is known.
    fn in_item(&self, item: usize) -> Option<u64> {
        self.items.as_ref().map(|items| items.0[item]).or(self.bits.constant())
    }

    /// Whether each lane is known to have what the lane `period` before it has.
    pub fn repeats_every(&self, period: usize, block: &Block) -> bool {
        let repeats = |wave: &[u64]| wave.iter().zip(&wave[period..]).all(|(earlier, later)| earlier == later);
        self.items.as_ref().is_some_and(|items| items.0.chunks(block.location.lanes()).all(repeats))
    }

    /// For each of the first 32 lanes, how much more this word is in another lane, if that is the same in all waves.
    pub fn distances(&self, others: &[u32; 32], block: &Block) -> Option<[u32; 32]> {
        let in_wave =
            |wave: &[u64]| std::array::from_fn(|own| wave[others[own] as usize].wrapping_sub(wave[own]) as u32);
        let mut waves = self.items.as_ref()?.0.chunks(block.location.lanes()).map(in_wave);
        waves.next().filter(|first| waves.all(|other| other == *first))
    }

    /// Of a node, given those of the nodes before it and their bits, in a workgroup of `count` work-items.
    pub fn of(block: &Block, node: &Node, earlier: &[Fact], bits: &[KnownBits], count: usize) -> Fact {
        let window = |position: usize| earlier[node.args[position].index()].window;
        let window = match node.op {
            Op::Add | Op::Or | Op::And => window(0).xor(window(1)),
            Op::Sub => window(0).filter(|_| window(1).is_none()),
            Op::High | Op::ReadLane => window(0),
            Op::Pack => window(1),
            Op::Select => window(1).filter(|_| window(1) == window(2)),
            _ => None,
        };
        Fact::tabulate(block, node, earlier, count)
            .unwrap_or_else(|| Fact { window, ..KnownBits::of(block, node, bits).into() })
    }

    fn tabulate(block: &Block, node: &Node, earlier: &[Fact], count: usize) -> Option<Fact> {
        let args = || node.args.iter().map(|arg| &earlier[arg.index()]);
        let varies = node.op == Op::LaneId || args().any(|arg| arg.items.is_some());
        if !varies || !args().all(|arg| arg.in_item(0).is_some()) {
            return None;
        }
        let lanes = block.location.lanes();
        let arg = |position: usize, item: usize| {
            node.args.get(position).and_then(|arg| earlier[arg.index()].in_item(item)).unwrap_or(0)
        };
        let in_lane = |item: usize, lane: u64| arg(0, item / lanes * lanes + lane as usize % lanes);
        let value: &dyn Fn(usize) -> u64 = match node.op {
            Op::LaneId => &|item| (item % lanes) as u64,
            Op::Ballot => &|item| (0..lanes as u64).map(|lane| in_lane(item, lane) << lane).sum(),
            Op::Mask => &|item| arg(0, item) >> (item % lanes) & 1,
            Op::ReadLane | Op::Shuffle => &|item| in_lane(item, arg(1, item)),
            // The card's NaNs have other bits.
            Op::Float(..) | Op::Routine(_) => return None,
            op if op.is_elementwise() => {
                &move |item| evaluate(op, block[node.args[0]].ty, [0, 1, 2, 3].map(|position| arg(position, item)))
            }
            _ => return None,
        };
        Some(Fact::of_items((0..count).map(value)))
    }
}
