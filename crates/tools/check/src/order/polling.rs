//! Tells a flag from data: a flag's load is repeated until its value changes.
//!
//! If the writer happened to run first, the load succeeds at once. So this looks at the code, for a way on which a
//! branch that depends on the loaded value leads to the same load again, with no store or barrier in between.
//! Compilers often peel the first load off such a loop, so a load that leads into one counts too. Where a wave is one
//! thread, it may also wait at a barrier between two looks at its mailbox in global memory.

use arrayvec::ArrayVec;
use wavetank_ir::{Block, Builder, Event, Exit, Frontend, Location, Op, Reg, Rewriter, Space, Value, operand};
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::Pinned;

use super::sets_lanes_outright;
use crate::sites::Site;

const LONGEST_WAY: usize = 24;
const MOST_BLOCKS: usize = 200;
/// A spin loop is short, even without optimisation.
const CODE_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Polling {
    /// Whether the loop invalidates the caches on its way round.
    pub invalidates: bool,
}

/// A read on the way.
#[derive(Clone)]
struct Read {
    pc: u64,
    address: (Value, Value, i32),
    has_steered: bool,
    /// Whether an invalidation has come since.
    is_invalidated: bool,
}

/// One way through the code, as one long block.
#[derive(Clone)]
struct Way {
    b: Builder,
    /// The reads like the site's, which is the first.
    reads: ArrayVec<Read, 64>,
    /// For each node, the reads that it depends on.
    sources: Vec<u64>,
    /// What it has put in scratch, where unoptimised code keeps every variable.
    spilled: Vec<((Value, Value, i32), Value)>,
    blocks: usize,
    /// Whether it has turned out to have one lane, whose registers are written by `v_writelane`.
    is_one_thread: bool,
}

enum Step {
    Found(Polling),
    Blocked,
    Exit(Exit),
}

impl Polling {
    pub fn of(site: &Site, target: Target, lanes: usize, memory: &Pinned) -> Option<Polling> {
        let (lifter, start) = (Lifter::new(target), Location::entry(site.pc, lanes, site.mode));
        let mut b = Builder::new(start);
        b.assume_full_exec();
        let first =
            Way { b, reads: ArrayVec::new(), sources: vec![], spilled: vec![], blocks: 0, is_one_thread: false };
        let mut open = std::collections::VecDeque::from([(first, start)]);
        for _ in 0..MOST_BLOCKS {
            let (mut way, location) = open.pop_front()?;
            let Some(code) = memory.code(location.pc, CODE_BYTES) else { continue };
            let step;
            (way, step) = way.append(&lifter.lift(&code, Builder::new(location)), site);
            match step {
                Step::Found(polling) => return Some(polling),
                Step::Exit(exit) if way.blocks < LONGEST_WAY => {
                    let is_mailbox = |pc| site.space == Space::Global && sets_lanes_outright(pc, target, lanes, memory);
                    let next = match exit {
                        Exit::Yield { event: Event::Barrier, next, .. } if is_mailbox(next.pc) => {
                            way.is_one_thread = true;
                            [Some(next), None]
                        }
                        _ => way.leave(&exit),
                    };
                    open.extend(next.into_iter().flatten().map(|next| (way.clone(), next)));
                }
                _ => {}
            }
        }
        None
    }
}

impl Way {
    fn append(mut self, block: &Block, site: &Site) -> (Way, Step) {
        let mut code = Rewriter::new(block, std::mem::replace(&mut self.b, Builder::new(block.location)));
        let mut step = None;
        while let Some((value, node)) = code.next_node().filter(|_| step.is_none()) {
            match node.op {
                // The lanes that are still looping take the new value.
                Op::Write(Reg::Vector(_)) => {
                    if let Some(new) = block.in_active_lanes(node.args[0]) {
                        code.copy_as(value, node.op, &[code.get(new)]);
                    }
                }
                Op::Select if self.is_one_thread && block.in_active_lanes(value).is_some() => {
                    code.replace(value, code.get(node.args[1]));
                }
                Op::Fence => self.reads.iter_mut().for_each(|read| read.is_invalidated = true),
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) => step = self.access(&mut code, value, site),
                _ => {}
            }
        }
        let step = step.unwrap_or_else(|| Step::Exit(code.exit()));
        (self.b, self.blocks) = (code.b, self.blocks + 1);
        (self, step)
    }

    fn access(&mut self, code: &mut Rewriter, value: Value, site: &Site) -> Option<Step> {
        let (node, args) = (&code.old[value], code.args(value));
        let (access, pc) = (node.op.access()?, code.old.pc_of(node));
        let address = (args[operand::BASE], args[operand::OFFSET], access.displacement);
        if code.b.as_constant(args[operand::MASK]) == Some(0) {
            return None;
        }
        let is_private = access.space == Space::Scratch || code.b.as_constant(args[operand::STEP]) != Some(4);
        if is_private && pc != site.pc {
            match node.op {
                Op::Store(_) => self.spilled.push((address, args[operand::DATA])),
                _ => self.reload(code, value, address),
            }
            return None;
        } else if matches!(node.op, Op::Store(_)) {
            return Some(Step::Blocked);
        } else if access.space != site.space || access.bytes != site.bytes {
            return None;
        }
        let has_led_here = self.reads.first().is_some_and(|first| first.has_steered && first.address.2 == address.2);
        let before = self.reads.iter().rfind(|read| read.pc == pc);
        if let Some(read) = before.filter(|read| read.address == address && read.has_steered)
            && (pc == site.pc || has_led_here)
        {
            return Some(Step::Found(Polling { invalidates: read.is_invalidated }));
        }
        code.copy(value);
        trace(&mut self.sources, &code.b);
        self.sources[code.get(value).index()] = 1 << (self.reads.len() % 64);
        self.reads
            .try_push(Read { pc, address, has_steered: false, is_invalidated: false })
            .err()
            .map(|_| Step::Blocked)
    }

    /// Gives a load from scratch the words that were last stored there.
    fn reload(&self, code: &mut Rewriter, load: Value, address: (Value, Value, i32)) {
        let Some(&(_, stored)) = self.spilled.iter().rfind(|(known, _)| *known == address) else { return };
        for (value, node) in code.old.values().filter(|(_, node)| node.args.first() == Some(&load)) {
            if let Op::Word(word) = node.op
                && let Some(&word) = code.b.node(stored).args.get(usize::from(word))
            {
                code.replace(value, word);
            }
        }
    }

    /// Where it can go on.
    fn leave(&mut self, exit: &Exit) -> [Option<Location>; 2] {
        let b = &self.b;
        trace(&mut self.sources, b);
        match *exit {
            Exit::Branch { condition, taken, not_taken } => {
                for (position, read) in self.reads.iter_mut().enumerate() {
                    read.has_steered |= self.sources[condition.index()] >> position & 1 != 0;
                }
                let known = b.as_constant(condition);
                [(known != Some(0)).then_some(taken), (known != Some(1)).then_some(not_taken)]
            }
            Exit::Indirect { pc, state } => {
                [b.as_constant(pc).zip(b.as_constant(state)).map(|(pc, state)| Location { pc, state }), None]
            }
            Exit::Jump(next) | Exit::Yield { event: Event::Sleep, next, .. } => [Some(next), None],
            _ => [None; 2],
        }
    }
}

/// Extends [`Way::sources`] to the new nodes.
fn trace(sources: &mut Vec<u64>, b: &Builder) {
    for index in sources.len()..b.node_count() {
        let args = &b.node(Value(index as u32)).args;
        sources.push(args.iter().fold(0, |all, arg| all | sources[arg.index()]));
    }
}
