//! What a path knows of small numbers in scalar registers. A pipelined loop's prologue and epilogue branch on the
//! number of turns, and only some combinations of those branches can happen.

use wavetank_hazards::scalars_written;
use wavetank_isa::{Instruction, Role, Value};

/// A set of numbers: a bit for each small one, then one for all other even ones, and one for all other odd ones.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Set(u16);

const SMALL: u32 = u16::BITS - 2;

impl Set {
    const ALL: Set = Set(u16::MAX);
    const EVEN: Set = Set(0x5555);
    const ODD: Set = Set(0xaaaa);

    fn of(number: u32) -> Set {
        Set(1 << if number < SMALL { number } else { SMALL + number % 2 })
    }

    /// The set of those bits whose number passes a test. The two last bits are tried as `SMALL` and `SMALL + 1`.
    fn matching(test: impl Fn(u32) -> bool) -> Set {
        Set((0..u16::BITS).filter(|&number| test(number)).fold(0, |all, number| all | 1 << number))
    }

    fn and(self, other: Set) -> Option<Set> {
        Some(Set(self.0 & other.0)).filter(|set| set.0 != 0)
    }

    fn plus(self, addend: u32) -> Set {
        let has = |number: u32| self.and(Set::of(number)).is_some();
        let is_sum = |sum: u32| match sum {
            ..SMALL => has(sum.wrapping_sub(addend)),
            // The sum of a large number, or of a small one that leaves the small ones.
            _ => {
                has(SMALL + (sum ^ addend) % 2)
                    || (0..SMALL).any(|it| has(it) && Set::of(it.wrapping_add(addend)) == Set::of(sum))
            }
        };
        Set::matching(is_sum)
    }
}

/// What an instruction does to the scalar registers.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    /// With no source, the register gets `addend` itself.
    Sum {
        register: u8,
        source: Option<u8>,
        addend: u32,
    },
    Unknown(u128),
}

impl Change {
    pub(crate) fn of(instruction: &Instruction) -> Option<Change> {
        let sum = || {
            let register = register(instruction, Role::Dst)?;
            let (source, addend) = match instruction.name() {
                "s_mov_b32" => match self::register(instruction, Role::Src0) {
                    Some(source) => (Some(source), 0),
                    None => (None, constant(instruction, Role::Src0)?),
                },
                name @ ("s_add_u32" | "s_add_i32" | "s_sub_u32" | "s_sub_i32") => {
                    let (source, number) =
                        (self::register(instruction, Role::Src0)?, constant(instruction, Role::Src1)?);
                    (Some(source), if name.starts_with("s_sub") { number.wrapping_neg() } else { number })
                }
                _ => return None,
            };
            Some(Change::Sum { register, source, addend })
        };
        Some(scalars_written(instruction))
            .filter(|&written| written != 0)
            .map(|it| sum().unwrap_or(Change::Unknown(it)))
    }

    pub(crate) fn written(self) -> u128 {
        match self {
            Change::Sum { register, .. } => 1 << register,
            Change::Unknown(written) => written,
        }
    }

    /// The registers that matter before it, given those that do after it.
    pub(crate) fn live_before(self, live: u128) -> u128 {
        match self {
            Change::Sum { register, source: Some(source), .. } if live >> register & 1 == 1 => {
                live & !(1 << register) | 1 << source
            }
            _ => live & !self.written(),
        }
    }
}

/// A comparison of a register with a constant.
#[derive(Clone, Copy)]
pub(crate) struct Test {
    pub(crate) register: u8,
    /// The numbers that may make SCC 0, and those that may make it 1.
    outcomes: [Set; 2],
}

impl Test {
    pub(crate) fn of(instruction: &Instruction) -> Option<Test> {
        let (name, register) = (instruction.name(), register(instruction, Role::Src0)?);
        let number = match name.starts_with("s_cmpk") {
            true => instruction.modifiers.simm16.into(),
            false => constant(instruction, Role::Src1)?,
        };
        if (name, number) == ("s_and_b32", 1) || (name, number) == ("s_bitcmp1_b32", 0) {
            return Some(Test { register, outcomes: [Set::EVEN, Set::ODD] });
        }
        let (relation, ty) = name.strip_prefix("s_cmp_").or(name.strip_prefix("s_cmpk_"))?.split_once('_')?;
        let holds = match relation {
            _ if number >= SMALL || !matches!(ty, "u32" | "i32") => return None,
            "eq" => u32::eq,
            "lg" => u32::ne,
            "lt" => u32::lt,
            "le" => u32::le,
            "gt" => u32::gt,
            "ge" => u32::ge,
            _ => return None,
        };
        // The numbers that are not small may be negative.
        let is_open = |value| value >= SMALL && ty == "i32" && !matches!(relation, "eq" | "lg");
        let outcomes = [false, true].map(|scc| Set::matching(|value| is_open(value) || holds(&value, &number) == scc));
        Some(Test { register, outcomes })
    }
}

/// The registers of which something is known, in order.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Values(Vec<(u8, Set)>);

impl Values {
    fn get(&self, register: u8) -> Set {
        self.0.iter().find(|known| known.0 == register).map_or(Set::ALL, |known| known.1)
    }

    fn with(mut self, register: u8, set: Set) -> Values {
        self.0.retain(|known| known.0 != register);
        if set != Set::ALL {
            self.0.insert(self.0.partition_point(|known| known.0 < register), (register, set));
        }
        self
    }

    pub(crate) fn only(mut self, registers: u128) -> Values {
        self.0.retain(|known| registers >> known.0 & 1 == 1);
        self
    }

    /// The values after a change, where `live` has the registers that matter then. A copy splits the path into an
    /// even and an odd one, so that the two registers go on agreeing on that.
    pub(crate) fn after(self, change: Change, live: u128) -> Vec<Values> {
        match change {
            Change::Unknown(written) => vec![self.only(!written)],
            Change::Sum { register, .. } if live >> register & 1 == 0 => vec![self.with(register, Set::ALL)],
            Change::Sum { register, source: None, addend } => vec![self.with(register, Set::of(addend))],
            Change::Sum { register, source: Some(source), addend } => {
                let is_copy = source != register && live >> source & 1 == 1;
                let parts = if is_copy { &[Set::EVEN, Set::ODD][..] } else { &[Set::ALL] };
                let parts = parts.iter().filter_map(|&part| self.get(source).and(part));
                parts.map(|set| self.clone().with(source, set).with(register, set.plus(addend))).collect()
            }
        }
    }

    /// The values once a test has given that SCC, unless it cannot.
    pub(crate) fn given(self, test: Test, scc: bool) -> Option<Values> {
        let set = self.get(test.register).and(test.outcomes[usize::from(scc)])?;
        Some(self.with(test.register, set))
    }
}

fn register(instruction: &Instruction, role: Role) -> Option<u8> {
    match instruction.operand(role)?.value {
        Value::Sgpr(register) => Some(register),
        _ => None,
    }
}

fn constant(instruction: &Instruction, role: Role) -> Option<u32> {
    match instruction.operand(role)?.value {
        Value::InlineInt(number) => Some(number as u32),
        Value::Literal(number) => Some(number),
        _ => None,
    }
}
