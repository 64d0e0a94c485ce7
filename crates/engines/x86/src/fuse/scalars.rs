//! The traced code, with what is known of its values, and the conditions that it relies on.
//!
//! A scalar is *early* if it can be computed before the workgroup has had any effect. Every condition says that such a
//! scalar lies within some distance of its value in the sample.

use rustc_hash::FxHashMap;
use wavetank_ir::eval::evaluate;
use wavetank_ir::{Builder, Location, Op, Shape, Value};

/// How far a scalar may lie below and above its value in the sample, with wrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slack {
    pub below: u64,
    pub above: u64,
}

impl Slack {
    pub const NONE: Slack = Slack { below: 0, above: 0 };
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// An early scalar's value in the sample.
    seen: Option<u64>,
    /// Whether it depends on the workgroup's ids.
    varies: bool,
    /// Whether it is made of constants and tables alone.
    is_fixed: bool,
    /// Whether it depends on a load that is not early.
    is_data: bool,
}

pub struct Code {
    pub b: Builder,
    known: Vec<Known>,
    /// The words of each early load.
    loaded: FxHashMap<Value, Vec<u32>>,
    /// Oldest first. A scalar may have several.
    pub conditions: Vec<(Value, Slack)>,
}

impl Code {
    pub fn new(location: Location) -> Code {
        Code { b: Builder::new(location), known: vec![], loaded: FxHashMap::default(), conditions: vec![] }
    }

    /// An early scalar's value in the sample.
    pub fn seen(&mut self, value: Value) -> Option<u64> {
        self.known(value).seen
    }

    /// As [`Self::seen`], for a value that has been asked about, or is older than one that has.
    pub fn was_seen(&self, value: Value) -> Option<u64> {
        self.known[value.index()].seen
    }

    pub fn varies(&mut self, value: Value) -> bool {
        self.known(value).varies
    }

    pub fn is_fixed(&mut self, value: Value) -> bool {
        self.known(value).is_fixed
    }

    pub fn is_data(&mut self, value: Value) -> bool {
        self.known(value).is_data
    }

    /// Makes the newest node, which reads a register, an early scalar.
    pub fn note_input(&mut self, value: Value, seen: u32, varies: bool) {
        self.known(value);
        self.known[value.index()] = Known { seen: Some(seen.into()), varies, ..Known::default() };
    }

    /// Makes the words of the newest node, which is a load, early scalars.
    pub fn note_load(&mut self, load: Value, words: Vec<u32>, varies: bool) {
        self.note_input(load, 0, varies);
        self.loaded.insert(load, words);
    }

    pub fn limit(&mut self, value: Value, slack: Slack) {
        if self.b.as_constant(value).is_none() {
            self.conditions.push((value, slack));
        }
    }

    fn known(&mut self, value: Value) -> Known {
        while self.known.len() <= value.index() {
            self.known.push(self.derive(Value(self.known.len() as u32)));
        }
        self.known[value.index()]
    }

    fn derive(&self, value: Value) -> Known {
        let node = self.b.node(value);
        let args = || node.args.iter().map(|arg| self.known[arg.index()]);
        let is_pure = node.op.is_elementwise()
            || matches!(node.op, Op::LaneId | Op::Table(_) | Op::Ballot | Op::Mask | Op::ReadLane | Op::Shuffle);
        let seen = match node.op {
            Op::Const(bits) => Some(bits),
            Op::Word(word) => self.loaded.get(&node.args[0]).map(|words| words[usize::from(word)].into()),
            op if op.is_elementwise() && node.shape == Shape::Wave && args().all(|arg| arg.seen.is_some()) => {
                let mut bits = args().filter_map(|arg| arg.seen);
                Some(evaluate(op, self.b.ty(node.args[0]), std::array::from_fn(|_| bits.next().unwrap_or(0))))
            }
            _ => None,
        };
        Known {
            seen,
            varies: args().any(|arg| arg.varies),
            is_fixed: is_pure && args().all(|arg| arg.is_fixed),
            is_data: node.op.access().is_some() || args().any(|arg| arg.is_data),
        }
    }
}
