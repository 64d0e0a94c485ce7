//! Decodes guest code and lifts it, a block at a time.

use std::sync::OnceLock;

use wavetank_ir::{Block, Builder, Exit, Frontend, GuestInstruction, Stop};
use wavetank_isa::{Instruction, Opcode, OperationId, Target, WaveSize, decode};

use crate::Semantic;
use crate::context::Context;
use crate::turns::Turns;
use crate::whole::{self, Destination};

/// Bounds the time that one translation takes. Engines schedule across a block, so longer is otherwise better.
const MOST_INSTRUCTIONS: usize = 4000;
const _: () = assert!(MOST_INSTRUCTIONS * wavetank_isa::LONGEST_INSTRUCTION <= wavetank_ir::MOST_BLOCK_BYTES);

/// The front end for one target.
pub struct Lifter {
    target: Target,
    destination: Option<Destination>,
    /// By operation, filled in on first use.
    semantics: Vec<OnceLock<Option<Semantic>>>,
}

impl Lifter {
    /// A lifter of code for `target`, at either wave size.
    pub fn new(target: Target) -> Lifter {
        Lifter { target, destination: None, semantics: (0..OperationId::count()).map(|_| OnceLock::new()).collect() }
    }

    /// A lifter that keeps [`whole`] what another GPU can do in one step. No engine can run its blocks.
    pub fn for_translation(target: Target, destination: Destination) -> Lifter {
        Lifter { destination: Some(destination), ..Lifter::new(target) }
    }

    /// Whether the target has the opcode and it can be executed. Some of its modifiers may still be refused.
    pub fn has_semantics(&self, opcode: Opcode) -> bool {
        opcode.number(self.target).is_some() && self.semantic(opcode).is_some()
    }

    fn semantic(&self, opcode: Opcode) -> Option<&Semantic> {
        let find = || {
            let composed = crate::lookup(opcode, self.target)?;
            Some(match self.destination {
                Some(destination) => whole::prefer(opcode.name(), destination, composed),
                None => composed,
            })
        };
        self.semantics[opcode.operation().index()].get_or_init(find).as_ref().filter(|_| !opcode.is_graphics_only())
    }

    fn lift_operation<'a>(&self, context: &mut Context<'a>, instruction: &'a Instruction) {
        context.instruction = instruction;
        match self.semantic(instruction.opcode) {
            Some(semantic) => context.run(semantic),
            None if instruction.opcode.is_graphics_only() => context.unsupported("it is only for graphics shaders"),
            None => context.unsupported("wavetank does not implement it"),
        }
    }
}

/// A tool that adds to a block while it is lifted. Unlike a pass over the finished block, it sees each instruction's
/// own EXEC.
pub trait Annotator {
    /// The next instruction is about to be lifted.
    fn before(&mut self, _builder: &mut Builder) {}
    /// The instruction at `pc` has been lifted, and can run.
    fn after(&mut self, _builder: &mut Builder, _instruction: &Instruction, _pc: u64) {}
    /// The block is about to end.
    fn end(&mut self, _builder: &mut Builder, _exit: &mut Exit) {}
}

struct Plain;

impl Annotator for Plain {}

impl Frontend for Lifter {
    fn lift(&self, code: &[u8], builder: Builder) -> Block {
        self.lift_with(code, builder, &mut Plain)
    }
}

impl Lifter {
    /// As [`Frontend::lift`], with a tool's additions.
    pub fn lift_with(&self, code: &[u8], mut builder: Builder, annotator: &mut dyn Annotator) -> Block {
        let mut exit = self.lift_instructions(code, &mut builder, annotator);
        annotator.end(&mut builder, &mut exit);
        builder.finish(exit)
    }

    fn lift_instructions(&self, mut code: &[u8], builder: &mut Builder, annotator: &mut dyn Annotator) -> Exit {
        let wave_size = if builder.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let mut location = builder.location();
        let mut turns = location.takes_turns().then(|| Turns::new(location.pc));
        let (mut pc, mut exit) = (location.pc, None);
        for _ in 0..MOST_INSTRUCTIONS {
            let decoded = decode(self.target, wave_size, code);
            let instruction = match &decoded {
                Ok(instruction) => instruction,
                Err(error) => {
                    builder.begin_instruction(GuestInstruction { pc: location.pc, bytes: code.len().min(4) as u32 });
                    return Exit::Stop(Stop::Illegal(error.to_string()));
                }
            };
            if let Some(turn) = turns.as_mut().and_then(|turns| turns.before(builder, instruction, &mut location)) {
                return turn;
            }
            let halves = instruction.components();
            annotator.before(builder);
            let mut context = Context::begin(builder, instruction, location);
            context.destination = self.destination;
            match &halves {
                Some(halves) => halves.iter().for_each(|half| self.lift_operation(&mut context, half)),
                None => self.lift_operation(&mut context, instruction),
            }
            pc = std::mem::replace(&mut location, context.next).pc;
            exit = context.finish();
            if !matches!(exit, Some(Exit::Stop(_))) {
                annotator.after(builder, instruction, pc);
            }
            if exit.is_some() || builder.is_single_step() {
                break;
            }
            code = &code[usize::from(instruction.size)..];
            if code.is_empty() && builder.has_cut_code() {
                break;
            }
        }
        let mut exit = exit.unwrap_or(Exit::Jump(location));
        if let Some(turns) = turns {
            turns.end(builder, &mut exit, pc);
        }
        exit
    }
}
