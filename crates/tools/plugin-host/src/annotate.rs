//! Adds probes for the instructions that a plugin selects.
//!
//! A probe splits the JIT's loops and its runs of matrix products. So one probe stands for many instructions, as long as
//! the plugin can't tell: they had the same EXEC, and it hears of them before anything that may fault.

use std::ops::Range;
use std::sync::Arc;

use wavetank_device::tool::{Accessed, Accesses, Annotator, Probed, ToolRegisters};
use wavetank_ir::{Builder, Exit, Location, Reg, SCALAR_REGISTERS, VECTOR_WORDS, Value};
use wavetank_isa::Instruction;
use wavetank_plugin::Watch;

use crate::dispatch::Context;
use crate::{Described, Listener};

/// The tool's scalars that take EXEC.
pub const EXEC: Range<usize> = Accesses::SCALARS..Accesses::SCALARS + 2;

pub struct Selection<'a> {
    listener: &'a dyn Listener,
    registers: ToolRegisters,
    /// The instructions that have no probe yet, and their EXEC.
    pending: Vec<Arc<Described>>,
    exec: Option<Value>,
    /// The last instruction, if its accesses are watched.
    accessing: Option<Arc<Described>>,
}

impl<'a> Selection<'a> {
    pub fn new(listener: &'a dyn Listener, registers: ToolRegisters) -> Self {
        Self { listener, registers, pending: vec![], exec: None, accessing: None }
    }

    fn flush(&mut self, b: &mut Builder, shows_registers: bool) {
        let Some(exec) = self.exec.filter(|_| !self.pending.is_empty()) else { return };
        let bits = b.ballot(exec);
        let mut reads: Vec<Reg> = EXEC.map(|position| self.registers.scalar(position)).collect();
        for (&register, word) in reads.iter().zip(b.halves(bits)) {
            b.write(register, word);
        }
        if shows_registers {
            reads.extend((0..SCALAR_REGISTERS as u16).map(Reg::Scalar));
            reads.extend((0..(VECTOR_WORDS / b.lanes()) as u16).map(Reg::Vector));
        }
        let instructions = std::mem::take(&mut self.pending);
        b.probe(self.registers.probe(reads, vec![], move |mut probed| {
            let exec = u64::from(probed.scalars[EXEC.start + 1]) << 32 | u64::from(probed.scalars[EXEC.start]);
            Context::tell(&mut probed, exec, shows_registers, |listener, wave| {
                for instruction in &instructions {
                    listener.instruction(wave, instruction);
                }
            });
        }));
    }
}

impl Annotator for Selection<'_> {
    fn before(&mut self, b: &mut Builder, instruction: &Instruction) {
        let exec = Some(b.exec());
        if exec != self.exec || instruction.can_fault() {
            self.flush(b, false);
        }
        self.exec = exec;
    }

    fn after(&mut self, b: &mut Builder, instruction: &Instruction, location: Location, nodes: Range<usize>) {
        let described = Arc::new(Described::new(instruction, location));
        let watch = self.listener.select(&described);
        let has_accesses = nodes.clone().any(|node| b.node(Value(node as u32)).op.access().is_some());
        if watch.any(Watch::REGISTERS) {
            // The earlier ones didn't ask for the registers, which are no longer as they left them.
            self.flush(b, false);
        }
        self.pending.extend(watch.any(Watch::INSTRUCTION | Watch::REGISTERS).then(|| described.clone()));
        self.accessing = watch.any(Watch::ACCESSES).then_some(described);
        if watch.any(Watch::REGISTERS) || has_accesses && self.accessing.is_some() {
            self.flush(b, watch.any(Watch::REGISTERS));
        }
        if let Some(described) = self.accessing.clone() {
            Accesses(self.registers).after(b, instruction, nodes, tell_access(described));
        }
    }

    fn end(&mut self, b: &mut Builder, exit: &Exit) {
        self.flush(b, false);
        if let Some(described) = self.accessing.take() {
            Accesses(self.registers).at_exit(b, exit, tell_access(described));
        }
    }
}

fn tell_access(described: Arc<Described>) -> impl Fn(&mut Probed, &Accessed) + Clone {
    move |probed, access| Context::tell(probed, 0, false, |listener, wave| listener.access(wave, &described, access))
}
