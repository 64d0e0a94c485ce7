//! The tests that accesses must pass to keep off the slow path, gathered for one branch.
//!
//! Where all lanes take part, the tests are gathered in words and not in predicates. `ptxas` has only seven of those,
//! and moves none out of a loop.

use super::text::{Operand, Text, number};

#[derive(Clone, Copy)]
pub(super) enum Test {
    /// A word, and the most that it may be.
    AtMost(Operand, Operand),
    /// A word that must be 0.
    Zero(Operand),
    /// A predicate that must be false.
    Fails(Operand),
}

impl Test {
    /// Whether this test fails, or else `earlier` holds.
    fn fails(self, text: &mut Text, earlier: Operand) -> Operand {
        let (name, word, other) = match self {
            Test::AtMost(word, limit) => ("gt", word, limit),
            Test::Zero(word) => ("ne", word, number(0)),
            Test::Fails(fails) => return text.either(earlier, fails),
        };
        match earlier {
            Operand::FALSE => text.test(&format!("setp.{name}.u32"), &[word, other]),
            _ => text.test(&format!("setp.{name}.or.u32"), &[word, other, earlier]),
        }
    }
}

/// Whether any of some tests fails.
pub(super) fn any_fails(text: &mut Text, tests: &[Test]) -> Operand {
    tests.iter().fold(Operand::FALSE, |earlier, test| test.fails(text, earlier))
}

#[derive(Default)]
pub(super) struct Doubts(Vec<Test>);

impl Doubts {
    /// Adds tests that count in the `active` lanes.
    pub fn add(&mut self, text: &mut Text, active: Operand, tests: &[Test]) {
        if active == Operand::TRUE {
            return tests.iter().for_each(|&test| self.merge(text, test));
        }
        let fails = any_fails(text, tests);
        let fails = text.both(active, fails);
        self.merge(text, Test::Fails(fails));
    }

    fn merge(&mut self, text: &mut Text, test: Test) {
        for known in &mut self.0 {
            *known = match (*known, test) {
                (Test::AtMost(a, limit), Test::AtMost(b, same)) if limit == same => {
                    Test::AtMost(text.word("max.u32", &[a, b]), limit)
                }
                (Test::Zero(a), Test::Zero(b)) => Test::Zero(text.word("or.b32", &[a, b])),
                (Test::Fails(a), Test::Fails(b)) => Test::Fails(text.either(a, b)),
                _ => continue,
            };
            return;
        }
        self.0.push(test);
    }

    /// Leaves for a slow path if any lane needs it, and gives that path's label.
    pub fn branch(self, text: &mut Text) -> Option<String> {
        let fails = any_fails(text, &self.0);
        (fails != Operand::FALSE).then(|| {
            let any = text.any(fails);
            text.branch_out(any)
        })
    }
}
