//! Boolean functions, as reduced ordered binary decision diagrams. Equal functions are the same [`Formula`].

use rustc_hash::FxHashMap;

/// Beyond this many nodes, answers are worthless and the analysis gives up.
const MOST_NODES: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Formula(u32);

pub(super) const NEVER: Formula = Formula(0);
pub(super) const ALWAYS: Formula = Formula(1);

/// A variable, and the functions that remain where it is false and where it is true.
type Decision = (u32, Formula, Formula);

pub(super) struct Formulas {
    decisions: Vec<Decision>,
    shared: FxHashMap<Decision, Formula>,
    choices: FxHashMap<[Formula; 3], Formula>,
}

impl Formulas {
    pub(super) fn new() -> Formulas {
        let decisions = vec![(u32::MAX, NEVER, NEVER), (u32::MAX, ALWAYS, ALWAYS)];
        Formulas { decisions, shared: FxHashMap::default(), choices: FxHashMap::default() }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.decisions.len() > MOST_NODES || self.choices.len() > 8 * MOST_NODES
    }

    /// Lower variables are decided first.
    pub(super) fn variable(&mut self, variable: u32) -> Formula {
        self.decision((variable, NEVER, ALWAYS))
    }

    pub(super) fn not(&mut self, a: Formula) -> Formula {
        self.choose(a, NEVER, ALWAYS)
    }

    pub(super) fn and(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, b, NEVER)
    }

    pub(super) fn or(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, ALWAYS, b)
    }

    pub(super) fn xor(&mut self, a: Formula, b: Formula) -> Formula {
        let inverse = self.not(b);
        self.choose(a, inverse, b)
    }

    pub(super) fn implies(&mut self, a: Formula, b: Formula) -> bool {
        self.choose(a, b, ALWAYS) == ALWAYS && !self.is_exhausted()
    }

    /// `if condition { a } else { b }`.
    pub(super) fn choose(&mut self, condition: Formula, a: Formula, b: Formula) -> Formula {
        match (condition, a, b) {
            (ALWAYS, ..) => return a,
            (NEVER, ..) => return b,
            (_, ALWAYS, NEVER) => return condition,
            _ if a == b || self.is_exhausted() => return a,
            _ => {}
        }
        let key = [condition, a, b];
        if let Some(&known) = self.choices.get(&key) {
            return known;
        }
        let decisions = key.map(|formula| self.decisions[formula.0 as usize]);
        let first = decisions[0].0.min(decisions[1].0).min(decisions[2].0);
        let [low, high] = [false, true].map(|side| {
            let [condition, a, b] = std::array::from_fn(|n| match decisions[n] {
                (variable, low, high) if variable == first => [low, high][usize::from(side)],
                _ => key[n],
            });
            self.choose(condition, a, b)
        });
        let result = self.decision((first, low, high));
        self.choices.insert(key, result);
        result
    }

    /// Replaces every variable.
    pub(super) fn substitute(&mut self, formula: Formula, with: &dyn Fn(u32) -> Replacement) -> Formula {
        self.substitute_once(formula, with, &mut FxHashMap::default())
    }

    /// The variables that a formula depends on.
    pub(super) fn support(&self, formula: Formula) -> Vec<u32> {
        let (mut seen, mut pending) = (FxHashMap::default(), vec![formula]);
        while let Some(formula) = pending.pop() {
            let (variable, low, high) = self.decisions[formula.0 as usize];
            if low != high && seen.insert(formula, variable).is_none() {
                pending.extend([low, high]);
            }
        }
        seen.into_values().collect()
    }

    fn substitute_once(
        &mut self,
        formula: Formula,
        with: &dyn Fn(u32) -> Replacement,
        done: &mut FxHashMap<Formula, Formula>,
    ) -> Formula {
        let (variable, low, high) = self.decisions[formula.0 as usize];
        if low == high {
            return formula;
        }
        if let Some(&known) = done.get(&formula) {
            return known;
        }
        let [low, high] = [low, high].map(|side| self.substitute_once(side, with, done));
        let result = match with(variable) {
            Replacement::Either => self.or(low, high),
            Replacement::Formula(condition) => self.choose(condition, high, low),
            Replacement::Variable(variable) => {
                let condition = self.variable(variable);
                self.choose(condition, high, low)
            }
        };
        done.insert(formula, result);
        result
    }

    fn decision(&mut self, decision: Decision) -> Formula {
        if decision.1 == decision.2 {
            return decision.1;
        }
        *self.shared.entry(decision).or_insert_with(|| {
            self.decisions.push(decision);
            Formula(self.decisions.len() as u32 - 1)
        })
    }
}

/// What takes a variable's place.
pub(super) enum Replacement {
    /// The result is true if either value of the variable makes it so.
    Either,
    Variable(u32),
    Formula(Formula),
}
