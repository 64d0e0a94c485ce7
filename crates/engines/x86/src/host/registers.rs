//! Host registers by number, and the conditions of jumps.

use iced_x86::Register;

use super::Width;

/// The first register of each width.
const FIRSTS: [Register; 5] = [Register::EAX, Register::RAX, Register::XMM0, Register::YMM0, Register::K0];

impl Width {
    /// The register of this width with a number.
    pub fn register(self, number: usize) -> Register {
        FIRSTS[self as usize] + number as u32
    }
}

/// Other views of a general or a vector register.
pub trait Views: Copy {
    /// Its number among the general, the vector or the mask registers.
    fn number(self) -> usize;

    /// The low 32 bits of a general register.
    fn word(self) -> Register {
        Width::Word.register(self.number())
    }

    /// The low 128 bits of a vector register.
    fn half(self) -> Register {
        Width::Half.register(self.number())
    }
}

impl Views for Register {
    fn number(self) -> usize {
        FIRSTS.iter().rev().find_map(|&first| (self as usize).checked_sub(first as usize)).expect("a numbered register")
    }
}

/// What a jump tests, by its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Below = 2,
    NotBelow,
    Equal,
    NotEqual,
    NotAbove,
    Above,
    Less = 12,
    NotLess,
}

impl std::ops::Not for Condition {
    type Output = Condition;

    fn not(self) -> Condition {
        use Condition::*;
        match self {
            Below => NotBelow,
            NotBelow => Below,
            Equal => NotEqual,
            NotEqual => Equal,
            NotAbove => Above,
            Above => NotAbove,
            Less => NotLess,
            NotLess => Less,
        }
    }
}
