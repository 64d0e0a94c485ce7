//! Programs whose branches jump over a body when no lane takes it, as a compiler's do.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use wavetank_ir::*;

use super::{CODE_BYTES, Maker, REGISTERS};

/// Holds EXEC while a body runs.
const SAVED: u16 = REGISTERS + 2;

/// Each instruction is a byte. Every third one narrows EXEC and branches, and the next but one restores it.
pub struct Branches {
    pub seed: u64,
    /// Statements in an instruction.
    pub length: u64,
    pub start: u64,
}

impl Frontend for Branches {
    fn lift(&self, code: &[u8], b: Builder) -> Block {
        let location = b.location();
        let at = |number: u64| Location { pc: self.start + number, ..location };
        let first = location.pc - self.start;
        let mut maker = Maker { b, random: SmallRng::seed_from_u64(0), pool: vec![], tame: true };
        for number in first.. {
            if maker.b.has_cut_code() && number - first == code.len() as u64 {
                return maker.b.finish(Exit::Jump(at(number)));
            }
            maker.b.begin_instruction(GuestInstruction { pc: at(number).pc, bytes: 1 });
            (maker.random, maker.pool) = (SmallRng::seed_from_u64(self.seed << 8 | number), vec![]);
            let (body_runs_on, is_inverted) = maker.random.random::<(bool, bool)>();
            if number % 3 == 2 {
                let everyone = maker.b.read_mask(SAVED);
                maker.b.write_mask(scalar::EXEC, everyone);
            }
            (0..self.length).for_each(|_| maker.statement());
            let exit = match number % 3 {
                _ if number + 1 == CODE_BYTES as u64 => {
                    Exit::Yield { event: Event::Trap, operand: maker.b.u64(0), next: location }
                }
                0 => {
                    let (is_empty, ways) = (maker.narrow_exec(), [at(number + 2), at(number + 1)]);
                    match is_inverted {
                        false => Exit::Branch { condition: is_empty, taken: ways[0], not_taken: ways[1] },
                        true => Exit::Branch { condition: maker.b.not(is_empty), taken: ways[1], not_taken: ways[0] },
                    }
                }
                1 if !body_runs_on => Exit::Jump(at(number + 1)),
                _ => continue,
            };
            return maker.b.finish(exit);
        }
        unreachable!("the last instruction traps")
    }
}

impl Maker {
    /// Gives whether no lane is left, which is often so.
    fn narrow_exec(&mut self) -> Value {
        let (exec, some, any) =
            (self.b.exec(), self.value(Type::Bool, Shape::Lane), self.value(Type::Bool, Shape::Wave));
        self.b.write_mask(SAVED, exec);
        let chosen = self.b.and(some, any);
        let fewer = self.b.and(exec, chosen);
        let bits = self.b.ballot(fewer);
        self.b.write_scalars(scalar::EXEC, bits);
        self.b.equal(bits, 0)
    }
}
