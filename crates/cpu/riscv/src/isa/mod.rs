//! Decoding, by the rows of `tables/`.

mod print;

pub use print::text;

/// A compressed instruction decodes as the one that it stands for. Fields that it lacks are zero.
#[derive(Clone, Copy, Default)]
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
    /// It needs the hart's exact state, or changes how what follows is to be fetched.
    pub is_alone: bool,
    pub imm: i32,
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
