//! Text to blocks. Each node is verified as it is read, so that an error can name its line.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;

use super::{Syntax, as_word};
use crate::matrix::Matrix;
use crate::verify::{exit_fits, node_fits};
use crate::*;

/// What the text refers to, but cannot spell out. Every block gets all the matrices and probes.
#[derive(Clone, Copy, Default)]
pub struct Symbols<'a> {
    pub routines: &'a [&'static Routine],
    pub intrinsics: &'a [&'static Intrinsic],
    pub services: &'a [&'static Service],
    pub matrices: &'a [Matrix],
    pub probes: &'a [ProbeCall],
}

/// The blocks of a text. An error starts with the number of its line.
pub fn parse(text: &str, symbols: Symbols) -> Result<Vec<Block>, String> {
    let mut lines =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut blocks = vec![];
    while let Some((start, header)) = lines.next() {
        let mut parser =
            Parser { words: vec![], symbols, block: Block::new(Location::default()), values: FxHashMap::default() };
        parser.line(start, header, Parser::header)?;
        loop {
            let (number, line) = lines.next().ok_or(format!("line {start}: the block has no exit"))?;
            if !["%", "Wave", "Lane"].iter().any(|start| line.starts_with(start)) {
                parser.line(number, line, Parser::exit)?;
                break;
            }
            parser.line(number, line, Parser::node)?;
        }
        blocks.push(parser.block);
    }
    Ok(blocks)
}

pub struct Parser<'a> {
    /// What is left of the present line, with the next word last.
    words: Vec<&'a str>,
    pub symbols: Symbols<'a>,
    block: Block,
    values: FxHashMap<&'a str, Value>,
}

/// A decimal or a hexadecimal number.
pub fn number<T: TryFrom<i128>>(word: &str) -> Result<T, String> {
    let wide = word.strip_prefix("0x").map_or(word.parse(), |digits| i128::from_str_radix(digits, 16));
    wide.ok().and_then(|wide| wide.try_into().ok()).ok_or(format!("`{word}` is no {}", std::any::type_name::<T>()))
}

impl<'a> Parser<'a> {
    fn line(&mut self, number: usize, text: &'a str, read: fn(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.words = text.split_whitespace().rev().collect();
        read(self).map_err(|problem| format!("line {number}: {problem}"))?;
        self.words.last().map_or(Ok(()), |word| Err(format!("line {number}: `{word}` is left over")))
    }

    fn header(&mut self) -> Result<(), String> {
        self.expect("block")?;
        self.block.location = self.location()?;
        (self.block.matrices, self.block.probes) = (self.symbols.matrices.to_vec(), self.symbols.probes.to_vec());
        while !self.words.is_empty() {
            let (pc, bytes) = (self.block.location.pc.wrapping_add(self.block.code_bytes() as u64), self.read()?);
            self.block.instructions.push(GuestInstruction { pc, bytes });
        }
        Ok(())
    }

    fn node(&mut self) -> Result<(), String> {
        let name = self.words.pop_if(|word| word.ends_with(':')).map(|word| word.trim_end_matches(':'));
        let (shape, mut ty) = (self.read()?, Type::Unit);
        if name.is_some() {
            ty = self.read()?;
            self.expect("=")?;
        }
        let mut node = Node { op: self.read()?, args: ArrayVec::new(), ty, shape, origin: 0 };
        while self.words.last().is_some_and(|word| !word.starts_with('@')) {
            node.args.try_push(self.value()?).map_err(|_| "there are too many operands")?;
        }
        node.origin = self.words.pop().map_or(Ok(0), |origin| number(&origin[1..]))?;
        node_fits(&self.block, &node)?;
        let value = self.block.push(node);
        match name {
            Some(name) if self.values.insert(name, value).is_some() => Err(format!("`{name}` is defined twice")),
            _ => Ok(()),
        }
    }

    fn exit(&mut self) -> Result<(), String> {
        self.block.exit = self.read()?;
        exit_fits(&self.block)
    }

    pub(super) fn read<T: Syntax>(&mut self) -> Result<T, String> {
        T::parse(self)
    }

    pub(super) fn or_default<T: Syntax + Default>(&mut self) -> T {
        let words = self.words.clone();
        self.read().inspect_err(|_| self.words = words).unwrap_or_default()
    }

    pub fn word(&mut self) -> Result<&'a str, String> {
        self.words.pop().ok_or("the line ends too soon".into())
    }

    /// Takes the next word if it is `wanted`.
    pub fn take(&mut self, wanted: &str) -> bool {
        self.words.pop_if(|word| *word == wanted).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        self.take(wanted).then_some(()).ok_or(format!("expected `{wanted}`"))
    }

    pub fn rest(&mut self) -> String {
        self.words.drain(..).rev().collect::<Vec<_>>().join(" ")
    }

    /// The entry of a table of symbols that the next word names.
    pub fn find<T: Copy>(&mut self, table: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
        let word = self.word()?;
        table
            .iter()
            .copied()
            .find(|&entry| as_word(name(entry)) == word)
            .ok_or(format!("`{word}` is not among the symbols"))
    }

    pub fn register(&mut self) -> Result<Reg, String> {
        let word = self.word()?;
        match word.split_at_checked(1) {
            Some(("s", digits)) => number(digits).map(Reg::Scalar),
            Some(("v", digits)) => number(digits).map(Reg::Vector),
            _ => Err(format!("`{word}` is no register")),
        }
    }

    pub fn location(&mut self) -> Result<Location, String> {
        let word = self.word()?;
        match word.split_once('/') {
            Some((pc, state)) => Ok(Location { pc: number(pc)?, state: number(state)? }),
            None => Ok(Location { pc: number(word)?, ..self.block.location }),
        }
    }

    /// An operand. Equal constants are one node, as a builder would make them.
    pub fn value(&mut self) -> Result<Value, String> {
        let word = self.word()?;
        let (ty, bits) = match word {
            _ if word.starts_with('%') => {
                return self.values.get(word).copied().ok_or(format!("`{word}` is not defined"));
            }
            "true" | "false" => (Type::Bool, (word == "true").into()),
            _ if let Some(digits) = word.strip_suffix('L') => (Type::B64, number(digits)?),
            _ => (Type::B32, number::<u32>(word)?.into()),
        };
        let known =
            self.block.values().find(|(_, node)| (node.op, node.ty) == (Op::Const(bits), ty)).map(|found| found.0);
        let node = Node { op: Op::Const(bits), args: ArrayVec::new(), ty, shape: Shape::Wave, origin: 0 };
        Ok(known.unwrap_or_else(|| self.block.push(node)))
    }
}
