//! What a path has learnt from its branches. Assembly often tests one thing twice, and no wave goes both ways.

use std::collections::HashSet;

use wavetank_hazards::scalars_written;
use wavetank_isa::{Encoding, Instruction, OperationId, Role, Value, sgpr};

use crate::graph::{Graph, Node, Way};
use crate::values::{Change, Test, Values};

/// The most ways in which one block may split a path.
const MOST_SPLITS: usize = 8;

/// What a branch can ask.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    /// A scalar comparison, with its immediate.
    Compare(OperationId, [Option<Value>; 2], u16),
    /// Whether VCC or EXEC, which starts at this register, is zero.
    IsZero(u8),
}

/// What is known on a path.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Facts {
    /// A bit for each question that has been answered, and for each whose answer was yes.
    known: u128,
    holds: u128,
    values: Values,
}

impl Facts {
    pub(crate) fn without_answers(self) -> Facts {
        Facts { values: self.values, ..Facts::default() }
    }
}

/// A block's conditional branch.
#[derive(Clone, Copy)]
struct Branch {
    question: Question,
    /// The same, where it is about a small number.
    test: Option<Test>,
    taken_on: bool,
}

/// What a block does to the facts.
struct Effect {
    branch: Option<Branch>,
    /// The bit of its branch's question, if another branch asks it too.
    asked: u128,
    /// The questions whose registers it writes.
    changed: u128,
    /// Each with the registers that matter after it.
    changes: Vec<(Change, u128)>,
    /// What a later branch may depend on, at its start. Other facts would only keep paths apart.
    live_questions: u128,
    live_registers: u128,
}

/// The effect of each block of a graph.
pub(crate) struct Effects(Vec<Effect>);

impl Effects {
    pub(crate) fn new(graph: &Graph) -> Effects {
        let branches: Vec<_> = graph.nodes.iter().map(Branch::of).collect();
        let (mut seen, mut repeated) = (HashSet::new(), Vec::new());
        for &Branch { question, .. } in branches.iter().flatten().filter(|branch| branch.test.is_none()) {
            if !seen.insert(question) && repeated.len() < u128::BITS as usize && !repeated.contains(&question) {
                repeated.push(question);
            }
        }
        let questions = |test: &dyn Fn(Question) -> bool| {
            repeated.iter().enumerate().fold(0, |all, (index, &question)| all | u128::from(test(question)) << index)
        };
        let effect = |(node, branch): (&Node, Option<Branch>)| {
            let changes: Vec<_> = node.instructions.iter().filter_map(|(_, it)| Some((Change::of(it)?, 0))).collect();
            let written = changes.iter().fold(0, |all, (change, _)| all | change.written());
            let asked = questions(&|question| branch.is_some_and(|branch| branch.question == question));
            let changed = questions(&|question| question.registers() & written != 0);
            Effect { branch, asked, changed, changes, live_questions: 0, live_registers: 0 }
        };
        let mut effects = Effects(graph.nodes.iter().zip(branches).map(effect).collect());
        while effects.spread_liveness(graph) {}
        effects
    }

    /// One pass from the last block to the first. Says whether anything has changed.
    fn spread_liveness(&mut self, graph: &Graph) -> bool {
        let mut has_grown = false;
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            let later = node.edges.iter().map(|&(to, _)| (self.0[to].live_questions, self.0[to].live_registers));
            let (questions, mut registers) = later.fold((0, 0), |all, it| (all.0 | it.0, all.1 | it.1));
            let effect = &mut self.0[index];
            registers |= effect.branch.and_then(|branch| branch.test).map_or(0, |test| 1 << test.register);
            for (change, live) in effect.changes.iter_mut().rev() {
                (*live, registers) = (registers, change.live_before(registers));
            }
            let live = ((questions | effect.asked) & !effect.changed, registers);
            has_grown |= live != (effect.live_questions, effect.live_registers);
            (effect.live_questions, effect.live_registers) = live;
        }
        has_grown
    }

    /// What is known after a block and one of its edges: nothing if no wave can go that way, or several alternatives.
    pub(crate) fn follow(&self, facts: &Facts, from: usize, (to, way): (usize, Way)) -> Vec<Facts> {
        let (effect, next) = (&self.0[from], &self.0[to]);
        let (mut known, mut holds) = (facts.known & !effect.changed, facts.holds & !effect.changed);
        let mut alternatives = vec![facts.values.clone()];
        for &(change, live) in &effect.changes {
            let live = if alternatives.len() < MOST_SPLITS { live } else { live & !change.written() };
            alternatives = alternatives.into_iter().flat_map(|values| values.after(change, live)).collect();
        }
        match (way, effect.branch) {
            (Way::If(is_taken), Some(Branch { test, taken_on, .. })) => {
                let answer = is_taken == taken_on;
                let yes = if answer { effect.asked } else { 0 };
                if known & effect.asked != 0 && holds & effect.asked != yes {
                    return Vec::new();
                }
                (known, holds) = (known | effect.asked, holds | yes);
                if let Some(test) = test {
                    alternatives = alternatives.into_iter().filter_map(|values| values.given(test, answer)).collect();
                }
            }
            (Way::OverCall, _) => return vec![Facts::default()],
            _ => {}
        }
        let (known, holds) = (known & next.live_questions, holds & next.live_questions);
        alternatives
            .into_iter()
            .map(|values| Facts { known, holds, values: values.only(next.live_registers) })
            .collect()
    }
}

impl Question {
    /// A bit for each scalar register that the answer may depend on.
    fn registers(self) -> u128 {
        match self {
            Question::IsZero(first) => 3 << first,
            Question::Compare(operation, sources, _) => {
                let width: u128 = if operation.name().ends_with("64") { 3 } else { 1 };
                let bits = |source| if let Value::Sgpr(first) = source { width << first } else { 0 };
                sources.into_iter().flatten().map(bits).fold(0, |all, bits| all | bits)
            }
        }
    }
}

impl Branch {
    fn of(node: &Node) -> Option<Branch> {
        let mut instructions = node.instructions.iter().rev().map(|(_, instruction)| instruction);
        let is_zero = |first, taken_on| Some(Branch { question: Question::IsZero(first), test: None, taken_on });
        let taken_on = match instructions.next()?.name().strip_prefix("s_cbranch_")? {
            way @ ("execz" | "execnz") => return is_zero(sgpr::EXEC_LO, way == "execz"),
            way @ ("vccz" | "vccnz") => return is_zero(sgpr::VCC_LO, way == "vccz"),
            way => way.strip_prefix("scc")? == "1",
        };
        let mut written = 0;
        let comparison = instructions.find(|instruction| {
            written |= scalars_written(instruction);
            may_write_scc(instruction)
        })?;
        let sources = [Role::Src0, Role::Src1].map(|role| Some(comparison.operand(role)?.value));
        let question = Question::Compare(comparison.operation(), sources, comparison.modifiers.simm16);
        let is_comparison = ["s_cmp", "s_bitcmp", "s_and_b"].iter().any(|it| comparison.name().starts_with(it));
        let is_steady = !sources.iter().any(|source| matches!(source, Some(Value::Special(_))));
        (is_comparison && is_steady && question.registers() & written == 0).then(|| Branch {
            question,
            test: Test::of(comparison),
            taken_on,
        })
    }
}

fn may_write_scc(instruction: &Instruction) -> bool {
    let keeps_it = ["s_mov", "s_cmov", "s_cselect", "s_mul"].iter().any(|it| instruction.name().starts_with(it));
    instruction.encoding < Encoding::Sopp && !keeps_it
}
