//! Decoding, by the rows of `tables/`.

mod print;

pub use print::text;

/// A compressed instruction decodes as the one that it stands for. Fields that it lacks are zero.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub op: Op,
    pub rd: u8,
    pub rs1: u8,
    pub rs2: u8,
    pub rs3: u8,
    pub rm: u8,
    /// 1 for an operation on 64 bits that also exists on 32.
    pub wide: u8,
    pub size: u8,
    pub cycles: u8,
    pub imm: i32,
}

impl Instruction {
    pub const UNDECODED: Self =
        Self { op: Op::Undecoded, rd: 0, rs1: 0, rs2: 0, rs3: 0, rm: 0, wide: 0, size: 0, cycles: 0, imm: 0 };

    pub fn is_call(self) -> bool {
        matches!(self.op, Op::Jal | Op::Jalr) && self.rd == 1
    }
}

/// A name and its operands.
type Syntax = (&'static str, &'static str);

struct Row {
    mask: u32,
    bits: u32,
    op: Op,
    syntax: Syntax,
    /// Gives nothing where the row's conditions fail.
    decode: fn(u32) -> Option<Instruction>,
}

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

fn find(word: u32) -> Option<(&'static Row, Instruction)> {
    ROWS.iter().filter(|row| word & row.mask == row.bits).find_map(|row| Some((row, (row.decode)(word)?)))
}

/// The instruction in the low bits of `word`.
pub fn decode(word: u32) -> Option<Instruction> {
    Some(find(word)?.1)
}
