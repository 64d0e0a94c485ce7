//! What is known of the scalar registers at a point in the code.

use std::ops::Range;

use wavetank_ir::{Block, Builder, Exit, File, KnownBits, Location, Op, Reg, SCALAR_REGISTERS, Shape, Value, scalar};

use crate::Program;

/// A function may save the scalar registers from here on, and what it puts back is then no longer known.
const FIRST_SAVED_SCALAR: u16 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Unknown,
    Exactly(u32),
    /// The value if the code were loaded at address 0. It says where a jump goes, and nothing else.
    Unplaced(u32),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Scalars([Word; SCALAR_REGISTERS]);

impl Scalars {
    pub(crate) fn at_entry(constants: &[(u16, u32)], load_address: Option<u16>) -> Scalars {
        let mut known = [Word::Unknown; SCALAR_REGISTERS];
        for &(number, bits) in constants {
            known[usize::from(number)] = Word::Exactly(bits);
        }
        if let Some(first) = load_address {
            known[usize::from(first)..][..2].fill(Word::Unplaced(0));
        }
        Scalars(known)
    }

    /// Keeps what both know, and says whether that lost anything.
    pub(crate) fn merge(&mut self, other: &Scalars) -> bool {
        let before = self.clone();
        for (own, _) in self.0.iter_mut().zip(other.0).filter(|(own, other)| *own != other) {
            *own = Word::Unknown;
        }
        *self != before
    }

    /// Starts a block by writing the constants. The builder folds them in, and liveness later drops the writes that
    /// no successor needs.
    pub(crate) fn seed(&self, builder: &mut Builder) {
        for (number, known) in (0..).zip(self.0) {
            if let Word::Exactly(bits) = known {
                let constant = builder.u32(bits);
                builder.write(Reg::Scalar(number), constant);
            }
        }
    }

    /// Moves to the end of a seeded block, and gives its nodes' values for a load address of 0.
    pub(crate) fn run(&mut self, block: &Block) -> Vec<Option<u64>> {
        let mut known: Vec<KnownBits> = Vec::with_capacity(block.nodes.len());
        for node in &block.nodes {
            known.push(match node.op {
                Op::Read(Reg::Scalar(number)) if let Some(bits) = self.word(number) => KnownBits::exactly(bits.into()),
                _ => KnownBits::of(block, node, &known),
            });
            match node.op {
                Op::Write(Reg::Scalar(number)) if usize::from(number) < SCALAR_REGISTERS => {
                    self.0[usize::from(number)] = match known[node.args[0].index()].constant() {
                        Some(bits) if block.constant(node.args[0]).is_some() => Word::Exactly(bits as u32),
                        Some(bits) => Word::Unplaced(bits as u32),
                        None => Word::Unknown,
                    };
                }
                Op::WriteIndexed(File::Scalar) => self.0[..usize::from(scalar::TTMP)].fill(Word::Unknown),
                _ => {}
            }
        }
        known.into_iter().map(KnownBits::constant).collect()
    }

    /// Whether a pair of registers holds `address` that did not hold it `before`.
    pub(crate) fn gained(&self, before: &Scalars, address: u64) -> Option<u16> {
        (0..scalar::TTMP)
            .step_by(2)
            .find(|&first| self.pair(first) == Some(address) && before.pair(first) != Some(address))
    }

    pub(crate) fn forget(&mut self, number: u16) {
        self.0[usize::from(number)] = Word::Unknown;
    }

    fn pair(&self, first: u16) -> Option<u64> {
        Some(u64::from(self.word(first)?) | u64::from(self.word(first + 1)?) << 32)
    }

    fn word(&self, number: u16) -> Option<u32> {
        match *self.0.get(usize::from(number))? {
            Word::Unknown => None,
            Word::Exactly(bits) | Word::Unplaced(bits) => Some(bits),
        }
    }
}

impl Program<'_> {
    /// Those of `functions` whose address some code in `range` computes other than to call it just once. With the
    /// addresses in the program's data, these are all that a pointer can hold.
    pub fn taken_addresses(&self, functions: &[u64], range: Range<u64>) -> Vec<u64> {
        let (mut location, mut taken) = (Location { pc: range.start, ..self.entry }, vec![]);
        while let Some(code) = (self.code)(location.pc).filter(|code| location.pc < range.end && !code.is_empty()) {
            let block = self.frontend.lift(code, Builder::for_cut_code(location));
            let values = Scalars::at_entry(&[], self.load_address).run(&block);
            let called = if let Exit::Indirect { pc, .. } = block.exit { values[pc.index()] } else { None };
            // A pair of registers is filled a word at a time, and the low word tells functions apart.
            for node in &block.nodes {
                let is_kept = node.shape == Shape::Lane
                    || matches!(node.op, Op::Write(Reg::Scalar(FIRST_SAVED_SCALAR..scalar::VCC)));
                let is_address = |arg: &&Value| block.constant(**arg).is_none() || self.load_address.is_none();
                for word in node.args.iter().filter(is_address).filter_map(|arg| values[arg.index()]) {
                    let named = functions.iter().filter(|&&function| function as u32 == word as u32);
                    taken.extend(named.filter(|&&function| is_kept || Some(function) != called));
                }
            }
            location.pc += block.code_bytes().max(4) as u64;
        }
        taken
    }
}
