//! The body of a PTX function, as it is written.

use std::fmt::{self, Write};

use wavetank_ir::{Reg, Type};

/// Adds one instruction.
macro_rules! put {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.put(&line)
    }};
}
pub(super) use put;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Fresh(Type, u32),
    /// A guest register, and which half of the lanes.
    Guest(Reg, usize),
    /// A word of a matrix result that stays in fragments between blocks.
    Fragment(usize),
    Number(u64),
    Named(&'static str),
}

impl Operand {
    pub const TRUE: Operand = Operand::Named("%true");
    pub const FALSE: Operand = Operand::Named("%false");
    pub const ZERO_SINGLE: Operand = Operand::Named("0f00000000");
    pub const CONTROL: Operand = Operand::Named("%control");
    /// The address of LDS in shared memory.
    pub const LDS: Operand = Operand::Named("%lds");
    /// The thread's number in its warp.
    pub const LANE: Operand = Operand::Named("%lane");
    /// All threads of the warp, for the instructions that ask which take part.
    pub const WARP: Operand = Operand::Named("-1");

    pub fn truth(truth: bool) -> Operand {
        if truth { Operand::TRUE } else { Operand::FALSE }
    }

    /// What goes before an instruction that runs only where this is true.
    pub fn guard(self) -> String {
        if self == Operand::TRUE { String::new() } else { format!("@{self} ") }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Operand::Fresh(Type::Bool, number) => write!(f, "%p{number}"),
            Operand::Fresh(Type::B64, number) => write!(f, "%d{number}"),
            Operand::Fresh(_, number) => write!(f, "%r{number}"),
            Operand::Guest(Reg::Scalar(number), _) => write!(f, "%s{number}"),
            Operand::Guest(Reg::Vector(number), 0) => write!(f, "%v{number}"),
            Operand::Guest(Reg::Vector(number), _) => write!(f, "%w{number}"),
            Operand::Fragment(number) => write!(f, "%f{number}"),
            Operand::Number(small @ ..4096) => write!(f, "{small}"),
            Operand::Number(bits) => write!(f, "{bits:#x}"),
            Operand::Named(name) => f.write_str(name),
        }
    }
}

/// An operand that is a number.
pub(super) fn number(value: impl TryInto<u64>) -> Operand {
    Operand::Number(value.try_into().ok().expect("the number is not negative"))
}

/// The operands with commas between them.
pub(super) fn list(operands: &[Operand]) -> String {
    operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(", ")
}

#[derive(Default)]
pub(super) struct Text {
    pub lines: String,
    /// What seldom runs, and goes after the rest.
    pub cold: String,
    /// Of predicates, words and pairs.
    registers: [u32; 3],
    labels: u32,
}

impl Text {
    pub fn put(&mut self, instruction: &str) {
        _ = writeln!(self.lines, "  {instruction};");
    }

    pub fn fresh(&mut self, ty: Type) -> Operand {
        let count = &mut self.registers[ty.bits() as usize / 32];
        *count += 1;
        Operand::Fresh(ty, *count - 1)
    }

    /// An instruction with a new result.
    pub fn op(&mut self, ty: Type, name: &str, operands: &[Operand]) -> Operand {
        let result = self.fresh(ty);
        _ = write!(self.lines, "  {name} {result}");
        for operand in operands {
            _ = write!(self.lines, ", {operand}");
        }
        self.lines.push_str(";\n");
        result
    }

    pub fn word(&mut self, name: &str, operands: &[Operand]) -> Operand {
        self.op(Type::B32, name, operands)
    }

    pub fn pair(&mut self, name: &str, operands: &[Operand]) -> Operand {
        self.op(Type::B64, name, operands)
    }

    pub fn test(&mut self, name: &str, operands: &[Operand]) -> Operand {
        self.op(Type::Bool, name, operands)
    }

    /// A load with a new result.
    pub fn load(&mut self, ty: Type, name: &str, address: impl fmt::Display, displacement: usize) -> Operand {
        let result = self.fresh(ty);
        put!(self, "{name} {result}, [{address}+{displacement}]");
        result
    }

    /// The operand in a register, for the places that take no number.
    pub fn register(&mut self, ty: Type, operand: Operand) -> Operand {
        match operand {
            Operand::Number(_) => self.op(ty, &format!("mov.b{}", ty.bits()), &[operand]),
            _ => operand,
        }
    }

    pub fn pack(&mut self, low: Operand, high: Operand) -> Operand {
        let (low, high, result) =
            (self.register(Type::B32, low), self.register(Type::B32, high), self.fresh(Type::B64));
        put!(self, "mov.b64 {result}, {{{low}, {high}}}");
        result
    }

    pub fn unpack(&mut self, pair: Operand) -> [Operand; 2] {
        let (pair, low, high) = (self.register(Type::B64, pair), self.fresh(Type::B32), self.fresh(Type::B32));
        put!(self, "mov.b64 {{{low}, {high}}}, {pair}");
        [low, high]
    }

    pub fn widen(&mut self, word: Operand) -> Operand {
        if let Operand::Number(_) = word { word } else { self.pair("cvt.u64.u32", &[word]) }
    }

    /// A sum, with no instruction if `b` is 0.
    pub fn add(&mut self, ty: Type, a: Operand, b: Operand) -> Operand {
        if b == Operand::Number(0) { a } else { self.op(ty, &format!("add.s{}", ty.bits()), &[a, b]) }
    }

    pub fn both(&mut self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (Operand::TRUE, other) | (other, Operand::TRUE) => other,
            (Operand::FALSE, _) | (_, Operand::FALSE) => Operand::FALSE,
            _ => self.test("and.pred", &[a, b]),
        }
    }

    pub fn either(&mut self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (Operand::FALSE, other) | (other, Operand::FALSE) => other,
            _ => self.test("or.pred", &[a, b]),
        }
    }

    /// One thread's word.
    pub fn shuffle(&mut self, word: Operand, thread: Operand) -> Operand {
        let word = self.register(Type::B32, word);
        self.word("shfl.sync.idx.b32", &[word, thread, number(31), Operand::WARP])
    }

    /// Orders the lanes' accesses among each other. It costs at most one idle instruction.
    pub fn sync_warp(&mut self) {
        if !self.lines.ends_with("bar.warp.sync -1;\n") {
            self.put("bar.warp.sync -1");
        }
    }

    pub fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    pub fn label(&mut self, name: &str) {
        _ = writeln!(self.lines, "{name}:");
    }

    /// Whether a predicate holds in any thread of the warp.
    pub fn any(&mut self, holds: Operand) -> Operand {
        self.test("vote.sync.any.pred", &[holds, Operand::WARP])
    }

    /// Branches to a new label, on a condition that all threads agree on.
    pub fn branch_out(&mut self, condition: Operand) -> String {
        let label = self.new_label();
        put!(self, "@{condition} bra.uni {label}");
        label
    }

    /// Ends a loop that all threads go round equally often: it steps `counter`, and goes back while that is below `end`.
    pub fn repeat(&mut self, label: &str, counter: Operand, step: usize, end: usize) {
        put!(self, "add.u32 {counter}, {counter}, {step}");
        let goes_on = self.test("setp.lt.u32", &[counter, number(end)]);
        put!(self, "@{goes_on} bra.uni {label}");
    }

    /// Switches between the ordinary lines and the cold ones.
    pub fn swap_cold(&mut self) {
        std::mem::swap(&mut self.lines, &mut self.cold);
    }

    pub fn declarations(&self) -> String {
        let [tests, words, pairs] = self.registers.map(|count| count.max(1));
        format!(
            "  .reg .pred %true, %false, %p<{tests}>;\n  .reg .b16 %half;\n  .reg .b32 %r<{words}>;\n  \
             .reg .b64 %d<{pairs}>;\n  mov.pred %true, 1;\n  mov.pred %false, 0;\n"
        )
    }
}
