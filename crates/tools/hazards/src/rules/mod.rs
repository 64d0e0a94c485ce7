//! Hazards of one shape, as tables: an instruction opens a window, others age it, and some must not come while it is
//! open.

mod cdna;
mod expert;
mod gfx1250;
mod lds;
mod rdna;
mod rdna1;
mod replay;

use std::sync::LazyLock;

use wavetank_isa::Family;

use crate::counters::Dependency;
use crate::span::{File, Span};
use crate::step::{RegisterUse, Step};
use crate::{Hazard, HazardKind};

type Test = fn(&Step) -> bool;

/// An age that no window lives to.
const CLOSED: u8 = u8::MAX;

struct Rule {
    families: &'static [Family],
    /// What opens a window, and on which of its registers.
    first: (Test, Registers),
    /// What must not come while it is open, if it has those registers here.
    second: (Test, Registers),
    /// What has to come between the two for there to be a hazard, if anything.
    trigger: Option<Test>,
    /// The age at which the first instruction's window closes.
    lasts: fn(&Step) -> u8,
    /// The age of a window after an instruction.
    ages: fn(&Step, u8) -> u8,
    /// Whether an instruction closes a window of that age before it runs.
    waits: fn(&Step, u8) -> bool,
    /// The second instructions that the hardware holds back by itself, until this window and all older ones close.
    is_interlocked: Test,
    /// The title, and the first instruction's part. `{}` stands for the registers.
    summary: &'static str,
    earlier_role: &'static str,
    fix: Fix,
}

/// What most rules have: a window that is open until it is closed.
const RULE: Rule = Rule {
    families: &[],
    first: (|_| false, Registers::None),
    second: (|_| false, Registers::None),
    trigger: None,
    lasts: |_| 1,
    ages: |_, age| age,
    waits: |_, _| false,
    is_interlocked: |_| false,
    summary: "",
    earlier_role: "",
    fix: Fix::WaitStates,
};

/// The registers through which two instructions depend on each other.
#[derive(Clone, Copy)]
enum Registers {
    /// The hazard is there whatever their registers.
    None,
    Read(File),
    Written(File),
    Used(File),
    Where(fn(&Step, &RegisterUse) -> bool),
}

#[derive(Clone, Copy)]
enum Fix {
    /// As many instructions as the window has left.
    WaitStates,
    /// As many vector instructions as the window has left.
    VectorSlots,
    Alu(Dependency),
    /// A wait, in which `{}` stands for the window's age.
    Wait(&'static str),
    /// Any other instruction.
    Insert(&'static str),
}

static RULES: LazyLock<[Vec<&Rule>; Family::ALL.len()]> = LazyLock::new(|| {
    let tables = [cdna::RULES, rdna1::RULES, rdna::RULES, expert::RULES, gfx1250::RULES, lds::RULES];
    let rules = tables.into_iter().chain(replay::RULES).flatten();
    Family::ALL.map(|family| rules.clone().filter(|rule| rule.families.contains(&family)).collect())
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Window {
    /// Its place among the family's rules.
    rule: u8,
    age: u8,
    lasts: u8,
    span: Option<Span>,
    lacks_trigger: bool,
    pc: u64,
}

/// The open windows, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Windows(Vec<Window>);

impl Windows {
    pub(crate) fn advance(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        let rules = &RULES[step.family() as usize];
        let rule_of = |window: &Window| rules[usize::from(window.rule)];
        if step.is_call_or_return() {
            self.0.clear();
        }
        self.0.retain(|window| !(rule_of(window).waits)(step, window.age));
        let conflict = |window: &Window| Some((*window, window.conflict(rule_of(window), step)?));
        let mut has_reported = false;
        while let Some((window, access)) = self.0.iter().find_map(conflict) {
            let rule = rule_of(&window);
            let is_interlocked = (rule.is_interlocked)(step);
            if !is_interlocked && !has_reported {
                hazards.push(window.hazard(rule, step, access));
                has_reported = true;
            }
            // Go on as if the fix were there, so that one omission gives one finding.
            self.0.retain(|other| other.rule != window.rule || is_interlocked && other.age < window.age);
        }
        self.0.retain_mut(|window| {
            let rule = rule_of(window);
            window.lacks_trigger &= !rule.trigger.is_some_and(|trigger| trigger(step));
            window.age = (rule.ages)(step, window.age);
            window.age < window.lasts
        });
        for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| (rule.first.0)(step)) {
            let (lasts, lacks_trigger) = ((rule.lasts)(step), rule.trigger.is_some());
            let window = Window { rule: index as u8, age: 0, lasts, span: None, lacks_trigger, pc: step.pc };
            match rule.first.1 {
                Registers::None => self.open(window),
                registers => {
                    for access in step.accesses.iter().filter(|access| registers.include(step, access)) {
                        self.open(Window { span: Some(access.span), ..window });
                    }
                }
            }
        }
        self.0.sort_unstable();
    }

    fn open(&mut self, window: Window) {
        self.0.retain(|older| older.key() != window.key());
        self.0.push(window);
    }

    pub(crate) fn join(&mut self, other: &Windows) {
        crate::merge(&mut self.0, &other.0, Window::key);
    }
}

impl Registers {
    fn include(self, step: &Step, access: &RegisterUse) -> bool {
        match self {
            Registers::None => false,
            Registers::Read(file) => access.span.file == file && !access.writes,
            Registers::Written(file) => access.span.file == file && access.writes,
            Registers::Used(file) => access.span.file == file,
            Registers::Where(test) => test(step, access),
        }
    }
}

impl Window {
    /// Of two windows with one key, the younger stands for both.
    fn key(&self) -> impl Ord + use<> {
        (self.rule, self.lasts, self.span, self.lacks_trigger)
    }

    /// If an instruction must not come now: the access at fault, where the rule is about registers.
    fn conflict(&self, rule: &Rule, step: &Step) -> Option<Option<RegisterUse>> {
        let (is_second, registers) = rule.second;
        match self.span {
            _ if self.lacks_trigger || !is_second(step) => None,
            Some(span) if !matches!(registers, Registers::None) => {
                let mut touching = step.accesses.iter().filter(|access| access.span.overlaps(span));
                touching.find(|access| registers.include(step, access)).map(|access| Some(*access))
            }
            _ => Some(None),
        }
    }

    fn hazard(&self, rule: &Rule, step: &Step, access: Option<RegisterUse>) -> Hazard {
        let shared = access.zip(self.span).and_then(|(access, span)| access.span.shared(span)).or(self.span);
        let [shared, span] = [shared, self.span].map(|span| span.map(|span| span.to_string()).unwrap_or_default());
        let missing = self.lasts - self.age;
        let (kind, fix) = match rule.fix {
            Fix::WaitStates => (HazardKind::Nop, crate::wait_states::nops(missing)),
            Fix::VectorSlots if missing == 1 => {
                (HazardKind::Nop, "`v_nop` or an independent vector instruction".into())
            }
            Fix::VectorSlots => (HazardKind::Nop, format!("{missing} `v_nop`s or independent vector instructions")),
            Fix::Alu(dependency) => (HazardKind::Wait, format!("`{}`", dependency.wait(step.instruction.target))),
            Fix::Wait(wait) => (HazardKind::Wait, format!("`{}`", wait.replace("{}", &self.age.to_string()))),
            Fix::Insert(what) => (HazardKind::Nop, what.into()),
        };
        Hazard {
            kind,
            pc: step.pc,
            earlier_pc: self.pc,
            summary: rule.summary.replace("{}", &shared),
            role: access.map_or("comes too soon".into(), |access| format!("{} {shared}", access.verb())),
            earlier_role: rule.earlier_role.replace("{}", &span),
            help: format!("put {fix} before this instruction"),
        }
    }
}

fn by_wait_states(step: &Step, age: u8) -> u8 {
    age + step.wait_states()
}

fn by_vector_slots(step: &Step, age: u8) -> u8 {
    age + u8::from(step.is_valu())
}

fn closed_if(closes: bool, age: u8) -> u8 {
    if closes { CLOSED } else { age }
}
