//! Runs the hazard rules along every path of a code object, with no emulator.

use std::collections::{BTreeMap, HashMap, HashSet};

use wavetank_hazards::{Hazard, Pending, advance};
use wavetank_ir::Location;
use wavetank_isa::{Instruction, Target, WaveSize, decode};
use wavetank_object::CodeObject;

use super::blocks::{self, Block, Fact};

/// Paths multiply where loads are conditional, so only this many ways into a block are followed.
const MOST_STATES: usize = 24;

/// A way into a block: what is outstanding, and the last branch's fact, since assembly often tests one thing twice.
type State = (Pending, Option<Fact>);

/// The blocks of a code object, and what is outstanding on the ways into each.
pub struct Graph<'a> {
    target: Target,
    wave_size: WaveSize,
    pub blocks: BTreeMap<u64, Block<'a>>,
    states: HashMap<u64, HashSet<State>>,
    /// One for each pair of instructions. Its path may be one that no wave can take.
    pub hazards: Vec<Hazard>,
}

impl<'a> Graph<'a> {
    /// Walks all of an object's code. What no branch reaches, such as a function, starts with nothing outstanding.
    pub fn walk(object: &'a CodeObject) -> Graph<'a> {
        let target = object.target();
        let is_wave32 = object.kernels().first().is_some_and(|kernel| kernel.descriptor.wave32());
        let wave_size = if is_wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let mut graph = Graph { target, wave_size, blocks: BTreeMap::new(), states: HashMap::new(), hazards: vec![] };
        for section in object.code_sections() {
            graph.blocks.append(&mut blocks::split(target, wave_size, section.address, section.bytes));
        }
        let (mut states, mut hazards) = (HashMap::new(), Vec::new());
        for &pc in graph.blocks.keys() {
            if !states.contains_key(&pc) {
                hazards.extend(graph.follow(vec![(pc, State::default())], None, &mut states));
            }
        }
        hazards.sort_by_key(|hazard| (hazard.pc, hazard.earlier_pc));
        hazards.dedup_by_key(|hazard| (hazard.pc, hazard.earlier_pc));
        Graph { states, hazards, ..graph }
    }

    /// Follows paths from `work` until their states repeat, with one block's code replaced.
    fn follow(
        &self,
        mut work: Vec<(u64, State)>,
        replaced: Option<(u64, &[u8])>,
        seen: &mut HashMap<u64, HashSet<State>>,
    ) -> Vec<Hazard> {
        let mut hazards = Vec::new();
        while let Some((pc, (mut pending, known))) = work.pop() {
            let Some(block) = self.blocks.get(&pc) else { continue };
            let states = seen.entry(pc).or_default();
            if states.len() >= MOST_STATES || !states.insert((pending.clone(), known)) {
                continue;
            }
            let code = replaced.filter(|replaced| replaced.0 == pc).map_or(block.code, |replaced| replaced.1);
            hazards.extend(self.run(pc, code, &mut pending));
            if replaced.is_some() && !hazards.is_empty() {
                break;
            }
            let known = known.filter(|fact| block.written >> fact.register & 1 == 0);
            for &(next, proved) in &block.successors {
                let state = (pending.clone(), proved.or(known));
                let is_possible = known.is_none_or(|fact| proved != Some(Fact { holds: !fact.holds, ..fact }));
                if is_possible && !self.states.get(&next).is_some_and(|states| states.contains(&state)) {
                    work.push((next, state));
                }
            }
        }
        hazards
    }

    fn run(&self, pc: u64, code: &[u8], pending: &mut Pending) -> Vec<Hazard> {
        let location = Location::entry(pc, self.wave_size.lanes() as usize, self.blocks[&pc].mode);
        advance(self.target, location, code, pending)
    }

    /// Whether a hazard appears on some path once the block at `pc` has that code.
    pub fn finds_with(&self, pc: u64, code: &[u8]) -> bool {
        let work = self.states[&pc].iter().map(|state| (pc, state.clone())).collect();
        !self.follow(work, Some((pc, code)), &mut HashMap::new()).is_empty()
    }

    /// Whether two pieces of code leave different things outstanding on some way into the block at `pc`.
    pub fn differ(&self, pc: u64, codes: [&[u8]; 2]) -> bool {
        self.states[&pc].iter().any(|(pending, _)| {
            let [first, second] = codes.map(|code| {
                let mut pending = pending.clone();
                self.run(pc, code, &mut pending);
                pending
            });
            first != second
        })
    }

    /// The instruction in memory before the block at `pc`.
    pub fn previous(&self, pc: u64) -> Option<Instruction> {
        let (&start, _) = self.blocks.range(..pc).next_back()?;
        self.instructions_from(start).take_while(|&(at, _)| at < pc).last().map(|(_, instruction)| instruction)
    }

    /// The instructions in memory from `pc` on, as far as blocks adjoin.
    pub fn instructions_from(&self, pc: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let at = move |pc: u64| {
            let (start, block) = self.blocks.range(..=pc).next_back()?;
            Some((pc, decode(self.target, self.wave_size, block.code.get((pc - start) as usize..)?).ok()?))
        };
        std::iter::successors(at(pc), move |(pc, instruction)| at(pc + u64::from(instruction.size)))
    }
}
