//! The choices that are made for a whole kernel.

use std::collections::BTreeSet;

use wavetank_flow::{BasicBlock, FlowGraph};
use wavetank_ir::Reg;

use super::module::Module;
use super::origins::Origins;
use super::parked::{self, Parking};
use super::tensor::Fragments;
use super::text::Text;
use super::tiling::Bands;
use super::{Emitter, Options, group, held, loops};
use crate::fact::Fact;
use crate::propagate::{self, Premises};
use crate::{Build, Translation, abi};

/// With more accesses to test than this, those outside loops are plain calls, which are slower and compile faster.
const MANY_TESTS: usize = 400;
/// With more than this in loops, all are.
const TOO_MANY_TESTS: usize = 1200;
/// So many bytes of PTX take seconds to compile. The wide stores outside its loops then become calls.
const LONG_TEXT: usize = 500_000;
/// The registers that a block of products needs for its fragments and addresses.
const SPARE_REGISTERS: usize = 56;
/// A loop that carries so many words in each thread suffers from the convention for calls.
const MANY_WORDS: usize = 64;

/// Which of the accesses that need a test are calls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calls {
    None,
    WideStores,
    All,
}

/// A kernel, and what is known of each of its blocks.
struct Study<'a> {
    kernel: &'a FlowGraph,
    facts: Vec<Vec<Fact>>,
    origins: Vec<Origins>,
    loops: Vec<BTreeSet<usize>>,
    is_head: Vec<bool>,
    is_in_loop: Vec<bool>,
}

pub(crate) fn kernel(kernel: &FlowGraph, premises: Premises, options: Options) -> Translation {
    let mut module = Module::new(kernel.lanes(), options.clone());
    let mut study = Study::of(kernel, premises);
    study.find_origins(&module);
    if study.origins.iter().flat_map(|origins| &origins.all).any(|origin| origin.copies.len() > 1) {
        module.row_bands = Bands::Alternate;
        study.find_origins(&module);
    }
    let [outside, inside] = [false, true].map(|is_in_loop| study.tests(&module, is_in_loop));
    let all_if = |is_wanted| if is_wanted { Calls::All } else { Calls::None };
    let mut calls = [all_if(outside + inside > MANY_TESTS), all_if(inside > TOO_MANY_TESTS)];
    let mut text = study.write(&mut module, calls);

    // Only now is it known how long the text is, and how much shared memory is left.
    let is_long = !study.loops.is_empty() && text.lines.len() + text.cold.len() > LONG_TEXT;
    let (parking, needs_calls) = (study.parking(&module), is_long && calls[0] == Calls::None);
    if (needs_calls || parking.bytes != 0) && !options.is_saved {
        let mut second = Module::new(kernel.lanes(), options.clone());
        (second.parking, second.row_bands) = (parking, module.row_bands);
        calls[0] = if needs_calls { Calls::WideStores } else { calls[0] };
        (text, module) = (study.write(&mut second, calls), second);
    }
    let build = match study.most_carried(|number| study.is_in_loop[number]) {
        _ if calls[1] == Calls::All => Build::Quick,
        _ if is_long => Build::Light,
        MANY_WORDS.. if !options.is_saved => Build::Whole,
        _ => Build::Ordinary,
    };
    module.finish(kernel, text, build)
}

impl<'a> Study<'a> {
    fn of(kernel: &'a FlowGraph, premises: Premises) -> Self {
        let facts_of = |(block, state): (&BasicBlock, Option<_>)| {
            propagate::run(&block.code, &mut state.unwrap_or_default(), premises)
        };
        let facts: Vec<_> = kernel.blocks.iter().zip(propagate::states(kernel, premises)).map(facts_of).collect();
        let (mut is_head, mut is_in_loop) = (vec![false; facts.len()], vec![false; facts.len()]);
        let loops = loops::bodies(kernel);
        loops.iter().filter_map(BTreeSet::first).for_each(|&head| is_head[head] = true);
        loops.iter().flatten().for_each(|&number| is_in_loop[number] = true);
        Study { kernel, facts, origins: vec![], loops, is_head, is_in_loop }
    }

    fn find_origins(&mut self, module: &Module) {
        let origins =
            |(block, facts): (&BasicBlock, &Vec<Fact>)| Origins::of(module, &block.code, facts, &block.live_out);
        self.origins = self.kernel.blocks.iter().zip(&self.facts).map(origins).collect();
    }

    /// How many tests the accesses take that are in loops, or that are not.
    fn tests(&self, module: &Module, is_in_loop: bool) -> usize {
        let numbers = (0..self.facts.len()).filter(|&number| self.is_in_loop[number] == is_in_loop);
        numbers.map(|number| group::tests(module, &self.kernel.blocks[number].code, &self.facts[number])).sum()
    }

    /// The most words of vector registers that a thread carries into one of some blocks.
    fn most_carried(&self, is_wanted: impl Fn(usize) -> bool) -> usize {
        let count =
            |number: usize| self.kernel.blocks[number].live_in.iter().filter(|it| matches!(it, Reg::Vector(_))).count();
        (0..self.facts.len()).filter(|&number| is_wanted(number)).map(count).max().unwrap_or(0) * self.kernel.lanes()
            / 32
    }

    /// What to park, in the shared memory that a module leaves.
    fn parking(&self, module: &Module) -> Parking {
        let setup = module.options.setup;
        let needed = self.most_carried(|number| !self.origins[number].all.is_empty()) + SPARE_REGISTERS;
        let excess = needed.saturating_sub(abi::most_registers(setup.waves) as usize);
        let room = setup.card.shared_bytes.saturating_sub(module.shared_bytes()) / setup.waves;
        Parking::new(&parked::candidates(self.kernel, setup), module.row_bands, excess, room as usize)
    }

    /// Writes all blocks. `calls` has a choice for those outside loops, and one for those inside.
    fn write(&self, module: &mut Module, calls: [Calls; 2]) -> Text {
        let (kernel, held, mut text) = (self.kernel, held::arrays(self.kernel, &self.loops, module), Text::default());
        for (number, block) in kernel.blocks.iter().enumerate() {
            let mut emitter = Emitter::new(module, &mut text, &block.code, &self.facts[number], &self.origins[number]);
            emitter.calls = calls[usize::from(self.is_in_loop[number])];
            emitter.enter(number, self.is_head[number]);
            emitter.fragments =
                held[number].at_start.iter().map(|&array| Fragments::held(array, kernel.lanes())).collect();
            emitter.nodes();
            emitter.exit(kernel, number, &held);
        }
        text
    }
}
