//! Straight-line x86 code on virtual registers, each of which is written once.

use arrayvec::ArrayVec;
use iced_x86::Code;

use super::{Arg, Assembler, Locations, Mem};

/// The part of a host register that an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    /// A general register. Its high half is always 0.
    Word,
    Quad,
    /// The low half of a vector, or its low 128 bits for an instruction that takes no more.
    Half,
    Vector,
    /// One of AVX-512's mask registers.
    Mask,
}

/// A virtual register, seen at some width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub(super) id: u32,
    pub width: Width,
}

impl Var {
    /// The same register at another width.
    pub fn seen_as(self, width: Width) -> Var {
        Var { width, ..self }
    }
}

/// Where a value can be had without its register. Values with a home need no defining instruction, and no spill.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    None,
    Memory(Mem),
    /// A vector made of copies of the word there.
    EachWord(Mem),
    /// A vector made of copies of the 64 bits there.
    EachQuad(Mem),
    Number(u64),
}

/// How an instruction takes its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// All in registers.
    Registers,
    /// The second source, or the only one, may be memory.
    Plain,
    /// As `Plain`, and the first two sources may swap.
    Commutative,
    /// The result overwrites the first source, and the second may be memory.
    InPlace,
    /// The last source masks the result. The one before it may be memory.
    Merging,
    /// The same, with zeros in the lanes outside the mask.
    Zeroing,
}

/// A step of a program.
pub enum Step {
    /// One instruction with no effect but its result.
    Compute {
        code: Code,
        form: Form,
        result: Var,
        sources: ArrayVec<Var, 3>,
        immediate: Option<Arg>,
    },
    /// `a * b + c`. The codes are the 213 and 231 forms, which overwrite a factor and the addend.
    MultiplyAdd {
        codes: [Code; 2],
        result: Var,
        sources: [Var; 3],
    },
    /// `displaced` has the values whose home that is, or its second word.
    Store {
        to: Mem,
        source: Var,
        displaced: [Option<Var>; 2],
    },
    Sequence(Box<Sequence>),
}

/// Emits code, given where the operands are.
pub type Emitter = Box<dyn FnOnce(&mut Assembler<'_>, &Locations)>;

/// The virtual registers of a [`Sequence`].
#[derive(Default)]
pub struct Operands {
    /// Needed in registers.
    pub inputs: Vec<Var>,
    /// Needed only by a slow path, which finds them wherever they are.
    pub loose: Vec<Var>,
    /// Results and temporaries. They share no register with an input.
    pub outputs: Vec<Var>,
    /// Whether it can go if no output is used.
    pub pure: bool,
    /// Whether it calls a function that may overwrite every register.
    pub calls: bool,
}

impl Operands {
    pub fn of(inputs: &[Var], outputs: &[Var]) -> Operands {
        Operands { inputs: inputs.to_vec(), outputs: outputs.to_vec(), ..Operands::default() }
    }

    pub fn pure(self) -> Operands {
        Operands { pure: true, ..self }
    }
}

/// Code with jumps or effects of its own. It may overwrite `rax`, `rcx`, `rdx`, `k0`, `k7` and the flags.
pub struct Sequence {
    pub operands: Operands,
    pub emit: Emitter,
}

impl Step {
    pub(super) fn sources(&self) -> impl Iterator<Item = &Var> {
        let (sources, loose): (&[Var], &[Var]) = match self {
            Step::Compute { sources, .. } => (sources, &[]),
            Step::MultiplyAdd { sources, .. } => (sources, &[]),
            Step::Store { source, .. } => (std::slice::from_ref(source), &[]),
            Step::Sequence(sequence) => (&sequence.operands.inputs, &sequence.operands.loose),
        };
        sources.iter().chain(loose)
    }
}

/// The code of one block. No virtual register is live across the start or end of a loop.
pub struct Program {
    pub(super) vars: Vec<(Width, Home)>,
    pub steps: Vec<Step>,
}

impl Program {
    /// An empty one, with room for what so many nodes of a block usually need.
    pub fn for_nodes(count: usize) -> Program {
        Program { vars: Vec::with_capacity(2 * count), steps: Vec::with_capacity(2 * count) }
    }

    /// A new virtual register.
    pub fn var(&mut self, width: Width, home: Home) -> Var {
        self.vars.push((if width == Width::Half { Width::Vector } else { width }, home));
        Var { id: self.vars.len() as u32 - 1, width }
    }

    /// The home that a virtual register was made with.
    pub fn home(&self, var: Var) -> Home {
        self.vars[var.id as usize].1
    }

    /// Adds one instruction, and gives its result.
    pub fn compute(&mut self, width: Width, code: Code, form: Form, sources: &[Var], immediate: Option<Arg>) -> Var {
        let result = self.var(width, Home::None);
        self.steps.push(Step::Compute { code, form, result, sources: sources.iter().copied().collect(), immediate });
        result
    }

    /// Adds a sequence.
    pub fn sequence(&mut self, operands: Operands, emit: impl FnOnce(&mut Assembler<'_>, &Locations) + 'static) {
        self.steps.push(Step::Sequence(Box::new(Sequence { operands, emit: Box::new(emit) })));
    }

    /// Adds code that touches no virtual register.
    pub fn fixed(&mut self, emit: impl FnOnce(&mut Assembler<'_>) + 'static) {
        self.sequence(Operands::default(), |assembler, _| emit(assembler));
    }

    /// Removes steps whose results are unused. Lowering leaves those behind when it fuses nodes.
    pub(super) fn remove_dead_steps(&mut self) {
        let mut used = vec![false; self.vars.len()];
        let mut live = vec![false; self.steps.len()];
        for (step, live) in self.steps.iter().zip(&mut live).rev() {
            *live = match step {
                Step::Compute { result, .. } | Step::MultiplyAdd { result, .. } => used[result.id as usize],
                Step::Store { .. } => true,
                Step::Sequence(sequence) => {
                    !sequence.operands.pure || sequence.operands.outputs.iter().any(|output| used[output.id as usize])
                }
            };
            if *live {
                for source in step.sources() {
                    used[source.id as usize] = true;
                }
            }
        }
        let mut live = live.into_iter();
        self.steps.retain(|_| live.next() == Some(true));
    }
}
