//! Follows a kernel's code from its entry.
//!
//! A block is lifted with the constants that reach it, and again whenever another path takes some away. A branch on a
//! constant therefore has one side only, and code that cannot run is never looked at.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_ir::{Block, Builder, Exit, GuestInstruction, Location, Op, Reg, Stop, Value, scalar};

use crate::constants::Scalars;
use crate::frames::{Frames, KERNEL};
use crate::{BasicBlock, FlowGraph, Program, Refusal};

/// Once this many instructions have been found, call sites share one copy of each function.
const COPYING_BUDGET: usize = 10_000;
const MOST_INSTRUCTIONS: usize = 1_000_000;

/// A location in one copy of its function.
type Place = (Location, usize);

/// For each kind of call, after how many instructions its sites share functions.
#[derive(Clone, Copy)]
struct Budgets {
    direct: usize,
    by_pointer: usize,
}

struct Visit {
    place: Place,
    known: Scalars,
    code: Option<Block>,
    successors: Vec<usize>,
}

struct Search<'a, 'b> {
    program: &'b Program<'a>,
    /// The addresses that control reaches other than by falling through.
    leaders: &'b mut BTreeSet<u64>,
    frames: Frames,
    visits: Vec<Visit>,
    numbers: FxHashMap<Place, usize>,
    /// By address, so that a loop settles before the code after it is lifted.
    pending: BTreeSet<(u64, usize)>,
    instructions: usize,
    budgets: Budgets,
}

impl FlowGraph {
    /// Finds all the blocks, with dead register writes removed. An instruction that cannot run is no refusal: its
    /// block ends in [`Exit::Stop`].
    pub fn discover(program: &Program) -> Result<FlowGraph, Refusal> {
        FlowGraph::search(program, Budgets { direct: COPYING_BUDGET, by_pointer: COPYING_BUDGET })
    }

    /// As [`Self::discover`], but call sites share a function once `copying_budget` instructions have been found,
    /// and calls through pointers always do.
    pub fn discover_copying(program: &Program, copying_budget: usize) -> Result<FlowGraph, Refusal> {
        FlowGraph::search(program, Budgets { direct: copying_budget, by_pointer: 0 })
    }

    fn search(program: &Program, budgets: Budgets) -> Result<FlowGraph, Refusal> {
        let mut leaders = BTreeSet::from([program.entry.pc]);
        loop {
            let mut search = Search {
                program,
                leaders: &mut leaders,
                frames: Frames::new(program.entry.pc),
                visits: vec![],
                numbers: FxHashMap::default(),
                pending: BTreeSet::new(),
                instructions: 0,
                budgets,
            };
            search.reach((program.entry, KERNEL), &Scalars::at_entry(program.constants, program.load_address));
            while let Some((_, number)) = search.pending.pop_first() {
                search.visit(number)?;
            }
            if !search.blocks_overlap() {
                let block = |visit: Visit| Some(BasicBlock::new(visit.code?, visit.successors));
                let blocks = search.visits.into_iter().map(block).collect::<Option<_>>();
                let mut kernel = FlowGraph { blocks: blocks.expect("every place that was reached was visited") };
                kernel.put_in_order();
                kernel.remove_dead_writes();
                return Ok(kernel);
            }
        }
    }
}

impl Search<'_, '_> {
    fn reach(&mut self, place: Place, known: &Scalars) -> usize {
        self.leaders.insert(place.0.pc);
        let fresh = self.visits.len();
        let number = *self.numbers.entry(place).or_insert(fresh);
        if number == fresh {
            self.visits.push(Visit { place, known: known.clone(), code: None, successors: vec![] });
        }
        if number == fresh || self.visits[number].known.merge(known) {
            self.pending.insert((place.0.pc, number));
        }
        number
    }

    fn visit(&mut self, number: usize) -> Result<(), Refusal> {
        let ((location, frame), before) = (self.visits[number].place, self.visits[number].known.clone());
        let mut block = self.lift(location, &before);
        self.instructions += if self.visits[number].code.is_none() { block.instructions.len() } else { 0 };
        let refusal = |block: &Block, reason: String| Refusal { pc: block.last_pc(), reason };
        if self.instructions > MOST_INSTRUCTIONS {
            return Err(refusal(&block, format!("the kernel has grown past {MOST_INSTRUCTIONS} instructions")));
        }
        let mut known = before.clone();
        let values = known.run(&block);
        known.forget(scalar::REPLY);
        let end = location.pc.wrapping_add(block.code_bytes() as u64);
        let link = known.gained(&before, end);
        let places = match block.exit {
            Exit::Branch { taken, not_taken, .. } => vec![(taken, frame), (not_taken, frame)],
            Exit::Yield { next, .. } | Exit::Service { next, .. } => vec![(next, frame)],
            Exit::End | Exit::Stop(_) => vec![],
            Exit::Jump(next) => vec![self.follow(next, frame, end, link)],
            Exit::Indirect { pc, state } => {
                let Some(state) = block.constant(state) else {
                    return Err(refusal(&block, "it sets MODE to a value that is known only when it runs".into()));
                };
                match (values[pc.index()], link) {
                    (Some(pc), _) => {
                        block.exit = Exit::Jump(Location { pc, state });
                        vec![self.follow(Location { pc, state }, frame, end, link)]
                    }
                    (None, Some(link)) => {
                        let functions = self.program.functions;
                        let enter =
                            |&pc| (Location { pc, state }, self.call(pc, (end, frame), link, self.budgets.by_pointer));
                        functions.iter().map(enter).collect()
                    }
                    (None, None) => self.returns_and_tail_calls(&block, pc, state, frame),
                }
            }
        };
        if places.is_empty() && matches!(block.exit, Exit::Indirect { .. }) {
            return Err(refusal(&block, "it jumps to a computed address, and no function is there to reach".into()));
        }
        self.visits[number].successors = places.into_iter().map(|place| self.reach(place, &known)).collect();
        self.visits[number].code = Some(block);
        Ok(())
    }

    fn lift(&self, location: Location, known: &Scalars) -> Block {
        let mut builder = Builder::for_cut_code(location);
        let Some(code) = (self.program.code)(location.pc).filter(|code| !code.is_empty()) else {
            builder.begin_instruction(GuestInstruction { pc: location.pc, bytes: 0 });
            return builder.finish(Exit::Stop(Stop::Illegal("execution left the program's code".into())));
        };
        known.seed(&mut builder);
        let room = self.next_leader(location.pc).map_or(u64::MAX, |leader| leader - location.pc);
        self.program.frontend.lift(&code[..room.min(code.len() as u64) as usize], builder)
    }

    fn next_leader(&self, pc: u64) -> Option<u64> {
        self.leaders.range(pc.checked_add(1)?..).next().copied()
    }

    /// A jump to a known address, from a block that ends at `end`: a call, a return, or neither.
    fn follow(&mut self, to: Location, frame: usize, end: u64, link: Option<u16>) -> Place {
        let returns = self.frames.returns(frame).iter().filter(|site| site.0 == to.pc);
        match (link, returns.copied().next()) {
            (Some(link), _) if to.pc != end => (to, self.call(to.pc, (end, frame), link, self.budgets.direct)),
            (_, Some((_, caller))) => (to, caller),
            _ => (to, frame),
        }
    }

    fn call(&mut self, function: u64, (end, caller): (u64, usize), link: u16, budget: usize) -> usize {
        // A return is told apart by its address alone, so two copies of one call site cannot share a callee.
        let shared = self.instructions > budget && self.frames.is_only_copy(function, (end, caller));
        let (frame, is_new_site) = self.frames.call(function, (end, caller), link, shared);
        if is_new_site {
            let inside = self.visits.iter().enumerate().filter(|(_, visit)| visit.place.1 == frame);
            self.pending.extend(inside.map(|(number, visit)| (visit.place.0.pc, number)));
        }
        frame
    }

    fn returns_and_tail_calls(&self, block: &Block, pc: Value, state: u64, frame: usize) -> Vec<Place> {
        let returns = self.frames.returns(frame);
        let mut places: Vec<Place> = returns.iter().map(|&(pc, caller)| (Location { pc, state }, caller)).collect();
        if !self.frames.link(frame).is_some_and(|link| is_return_address(block, pc, link)) {
            let functions = self.program.functions.iter().filter(|&&pc| returns.iter().all(|site| site.0 != pc));
            places.extend(functions.map(|&pc| (Location { pc, state }, frame)));
        }
        places
    }

    fn blocks_overlap(&self) -> bool {
        self.visits.iter().filter_map(|visit| visit.code.as_ref()).any(|block| {
            self.next_leader(block.location.pc)
                .is_some_and(|leader| leader - block.location.pc < block.code_bytes() as u64)
        })
    }
}

/// Whether an address comes from the link registers, or from the lanes of a vector register, where a function that
/// calls others keeps it.
fn is_return_address(block: &Block, mut address: Value, link: u16) -> bool {
    while matches!(block[address].op, Op::And | Op::Pack) {
        address = block[address].args[0];
    }
    let is_written = block.nodes.iter().any(|node| node.op == Op::Write(Reg::Scalar(link)) && node.args[0] == address);
    let is_saved_lane = block[address].op == Op::ReadLane && block.constant(block[address].args[1]).is_some();
    is_written || is_saved_lane || block[address].op == Op::Read(Reg::Scalar(link))
}
