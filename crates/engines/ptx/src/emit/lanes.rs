//! Operations across lanes: votes and shuffles, with a choice between the halves in a wave64.

use wavetank_ir::{Node, Op, Shape, Type};

use super::text::{Operand, number, put};
use super::{Emitter, Halves};
use crate::abi::control;

impl Emitter<'_> {
    pub(super) fn lane_id(&mut self, half: usize) -> Operand {
        self.text.add(Type::B32, Operand::LANE, number(32 * half))
    }

    /// `start`, which never changes, plus a word that each thread takes from a list. Arithmetic, where it will do, can
    /// be moved out of loops.
    pub(super) fn by_thread(&mut self, start: Operand, words: &[u32; 32]) -> Operand {
        if let Some(&known) = self.by_thread.get(&(start, *words)) {
            return known;
        }
        let steps: [u32; 5] = std::array::from_fn(|bit| words[1 << bit].wrapping_sub(words[0]));
        let from_steps = |thread: usize| {
            (0..5).filter(|bit| thread >> bit & 1 == 1).fold(words[0], |sum, bit| sum.wrapping_add(steps[bit]))
        };
        let mut sum = number(words[0]);
        if (0..32).all(|thread| words[thread] == from_steps(thread)) {
            let mut first = 0;
            for run in steps.chunk_by(|lower, upper| lower.wrapping_mul(2) == *upper) {
                if run[0] != 0 {
                    let field = self.text.word("bfe.u32", &[Operand::LANE, number(first), number(run.len())]);
                    sum = self.text.word("mad.lo.u32", &[field, number(run[0]), sum]);
                }
                first += run.len();
            }
        } else {
            sum = self.module.look_up(self.text, words, Operand::LANE);
        }
        let sum = self.text.add(Type::B32, sum, start);
        self.by_thread.insert((start, *words), sum);
        sum
    }

    /// An address in shared memory plus each thread's offset, as a register and a displacement.
    pub(super) fn spread_from(&mut self, start: Operand, offsets: &[u32; 32]) -> (Operand, usize) {
        let least = offsets.iter().fold(u32::MAX, |least, &offset| least.min(offset));
        (self.by_thread(start, &offsets.map(|offset| offset - least)), least as usize)
    }

    pub(super) fn across_lanes(&mut self, node: &Node) -> Halves {
        let args: Vec<Halves> = node.args.iter().map(|arg| self.values[arg.index()]).collect();
        let is_wide = self.module.lanes == 64;
        match node.op {
            Op::LaneId => self.each_half(Shape::Lane, Self::lane_id),
            Op::Ballot => {
                let vote = |this: &mut Self, half: usize| {
                    this.text.word("vote.sync.ballot.b32", &[args[0][half], Operand::WARP])
                };
                let [low, high] = self.each_half(Shape::Lane, vote);
                [if is_wide { self.text.pack(low, high) } else { low }; 2]
            }
            Op::Mask => {
                let words = if is_wide { self.text.unpack(args[0][0]) } else { args[0] };
                self.each_half(Shape::Lane, |this, half| {
                    let own = this.text.word("and.b32", &[words[half], Operand::Named("%bit")]);
                    this.text.test("setp.ne.u32", &[own, number(0)])
                })
            }
            Op::ReadLane => [self.read_lane(args[0], args[1][0]); 2],
            Op::Shuffle => self.each_half(Shape::Lane, |this, half| {
                let fetched = this.each_half(Shape::Lane, |this, from| this.text.shuffle(args[0][from], args[1][half]));
                this.half_named(fetched, args[1][half])
            }),
            Op::Scatter => self.scatter(args[0], args[1], args[2]),
            _ => {
                let time = self.text.pair("mov.u64", &[Operand::Named("%globaltimer")]);
                let offset = self.text.load(Type::B64, "ld.global.u64", Operand::CONTROL, control::CLOCK_OFFSET);
                let time = self.text.add(Type::B64, time, offset);
                let [low, high] = self.text.unpack(time).map(|word| self.text.shuffle(word, number(0)));
                [self.text.pack(low, high); 2]
            }
        }
    }

    /// The half that a lane's number is in.
    pub(super) fn half_named(&mut self, halves: Halves, lane: Operand) -> Operand {
        match lane {
            _ if halves[0] == halves[1] => halves[0],
            Operand::Number(lane) => halves[lane as usize / 32 % 2],
            _ => {
                let upper_bit = self.text.word("and.b32", &[lane, number(32)]);
                let is_lower = self.text.test("setp.eq.u32", &[upper_bit, number(0)]);
                self.text.word("selp.b32", &[halves[0], halves[1], is_lower])
            }
        }
    }

    fn read_lane(&mut self, value: Halves, lane: Operand) -> Operand {
        let half = self.half_named(value, lane);
        self.text.shuffle(half, if let Operand::Number(lane) = lane { number(lane % 32) } else { lane })
    }

    /// Every lane hears each sender in turn, and keeps the last word that was for it.
    fn scatter(&mut self, value: Halves, destination: Halves, mask: Halves) -> Halves {
        let lanes = self.module.lanes;
        let destination = self.each_half(Shape::Lane, |this, half| {
            let lane = this.text.word("and.b32", &[destination[half], number(lanes - 1)]);
            this.text.word("selp.b32", &[lane, number(lanes), mask[half]])
        });
        let result = self.each_half(Shape::Lane, |this, _| this.text.word("mov.b32", &[number(0)]));
        let (sender, again) = (self.text.word("mov.b32", &[number(0)]), self.text.new_label());
        self.text.label(&again);
        let (word, to) = (self.read_lane(value, sender), self.read_lane(destination, sender));
        for (half, result) in result.iter().enumerate().take(lanes / 32) {
            let own = self.lane_id(half);
            let is_own = self.text.test("setp.eq.u32", &[to, own]);
            put!(self.text, "@{is_own} mov.b32 {result}, {word}");
        }
        self.text.repeat(&again, sender, 1, lanes);
        result
    }
}
