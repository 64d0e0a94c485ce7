//! Encodes instructions, with labels, into a hot and a cold stream.

use std::any::Any;
use std::ops::Range;

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::widen::widen;
use super::{CodeMemory, Condition, InstructionSet, MOST_LANES};

/// A memory operand. With `RIP` as its base, the displacement is the absolute address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    pub base: Register,
    pub index: Register,
    pub scale: u8,
    pub displacement: i64,
}

impl Mem {
    /// `[base + displacement]`.
    pub const fn at(base: Register, displacement: usize) -> Mem {
        Mem { base, index: Register::None, scale: 1, displacement: displacement as i64 }
    }

    /// An address in code memory.
    pub const fn absolute(address: u64) -> Mem {
        Mem::at(Register::RIP, address as usize)
    }

    /// The same, with `index * scale` added.
    pub const fn indexed(self, index: Register, scale: u8) -> Mem {
        Mem { index, scale, ..self }
    }

    /// The same, `bytes` further on.
    pub const fn plus(self, bytes: i64) -> Mem {
        Mem { displacement: self.displacement + bytes, ..self }
    }
}

/// An operand. The Rust type of a number gives the kind of immediate: `i32` is the one that extends to 64 bits.
#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Reg(Register),
    Mem(Mem),
    Byte(u8),
    Word(u32),
    Extended(i32),
    Quad(u64),
    /// Comes last: the mask register that says which lanes of the result are written.
    Merging(Register),
    /// The same, with zeros in the other lanes.
    Zeroing(Register),
}

macro_rules! arg_from {
    ($($variant:ident($source:ty)),*) => {$(
        impl From<$source> for Arg {
            fn from(source: $source) -> Arg {
                Arg::$variant(source)
            }
        }
    )*};
}
arg_from!(Reg(Register), Mem(Mem), Byte(u8), Word(u32), Extended(i32), Quad(u64));

/// `emit!(assembler, code, operands...)`.
macro_rules! emit {
    ($assembler:expr, $code:expr $(, $arg:expr)*) => {{
        let args = [$($crate::host::Arg::from($arg)),*];
        $assembler.instruction($code, &args)
    }};
}
pub(crate) use emit;

/// A place in the code, perhaps one that is yet to come.
#[derive(Clone, Copy)]
pub struct Label(usize);

struct Stream {
    encoder: Encoder,
    start: u64,
    length: usize,
    /// The ends of the jumps whose displacements are still to be filled in.
    jumps: Vec<(usize, Label)>,
}

/// Code under construction.
pub struct Assembler<'a> {
    pub memory: &'a mut CodeMemory,
    streams: [Stream; 2],
    current: usize,
    labels: Vec<u64>,
    kept: &'a mut Vec<Box<dyn Any + Send>>,
}

impl<'a> Assembler<'a> {
    /// Starts at the free end of `memory`. Data that the code points to goes into `kept`.
    pub fn new(memory: &'a mut CodeMemory, kept: &'a mut Vec<Box<dyn Any + Send>>) -> Assembler<'a> {
        let stream = |n| {
            let encoder = Encoder::try_with_capacity(64, 1000).expect("64 bits are a mode of x86");
            Stream { encoder, start: memory.next_address(n), length: 0, jumps: Vec::with_capacity(32) }
        };
        Assembler { streams: [stream(0), stream(1)], memory, current: 0, labels: Vec::with_capacity(32), kept }
    }

    /// The address of the next instruction.
    pub fn here(&self) -> u64 {
        let stream = &self.streams[self.current];
        stream.start + stream.length as u64
    }

    /// Gives `data` a fixed address for as long as the code lasts.
    pub fn keep<T: Any + Send>(&mut self, data: T) -> u64 {
        let data = Box::new(data);
        let address = &raw const *data as u64;
        self.kept.push(data);
        address
    }

    /// A constant with `word` in every lane.
    pub fn splat(&mut self, word: u32) -> Mem {
        self.memory.constant([word; MOST_LANES])
    }

    /// What the code is for.
    pub fn set(&self) -> InstructionSet {
        self.memory.set
    }

    /// Encodes one instruction. For AVX-512, an AVX2 instruction stands for its twin of twice the width.
    pub fn instruction(&mut self, code: Code, args: &[Arg]) {
        if self.set().is_wide() {
            let (code, args) = widen(code, args);
            return self.encode(instruction(code, &args));
        }
        self.encode(instruction(code, args));
    }

    /// Encodes one instruction with the lock prefix.
    pub fn locked(&mut self, code: Code, args: &[Arg]) {
        let mut locked = instruction(code, args);
        locked.set_has_lock_prefix(true);
        self.encode(locked);
    }

    fn encode(&mut self, instruction: Instruction) {
        let address = self.here();
        let stream = &mut self.streams[self.current];
        match stream.encoder.encode(&instruction, address) {
            Ok(bytes) => stream.length += bytes,
            Err(error) => panic!("cannot encode {:?} `{instruction}`: {error}", instruction.code()),
        }
    }

    /// A label to bind later.
    pub fn label(&mut self) -> Label {
        self.label_at(0)
    }

    /// A label for an address in code memory.
    pub fn label_at(&mut self, address: u64) -> Label {
        self.labels.push(address);
        Label(self.labels.len() - 1)
    }

    /// A label for the next instruction.
    pub fn label_here(&mut self) -> Label {
        self.label_at(self.here())
    }

    /// Makes `label` name the next instruction.
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.here();
    }

    /// Jumps to `label`.
    pub fn jump(&mut self, label: Label) {
        self.branch(&[0xe9], label);
    }

    /// Jumps to `label` if the flags meet `condition`.
    pub fn jump_if(&mut self, condition: Condition, label: Label) {
        self.branch(&[0x0f, 0x80 + condition as u8], label);
    }

    /// Calls an address in code memory.
    pub fn call(&mut self, address: u64) {
        let label = self.label_at(address);
        self.branch(&[0xe8], label);
    }

    fn branch(&mut self, opcode: &[u8], label: Label) {
        let stream = &mut self.streams[self.current];
        for &byte in opcode.iter().chain(&[0; 4]) {
            stream.encoder.write_u8(byte);
        }
        stream.length += opcode.len() + 4;
        stream.jumps.push((stream.length, label));
    }

    /// Puts seldom-run code out of the way, and gives its label. The code must end in a jump.
    pub fn cold(&mut self, code: impl FnOnce(&mut Self)) -> Label {
        assert_eq!(std::mem::replace(&mut self.current, 1), 0, "cold code cannot nest");
        let label = self.label_here();
        code(self);
        self.current = 0;
        label
    }

    /// Writes the code to its memory, and gives the addresses of the hot part.
    pub fn finish(mut self) -> Range<u64> {
        let hot = self.streams[0].start..self.here();
        for (section, stream) in self.streams.iter_mut().enumerate() {
            let mut bytes = stream.encoder.take_buffer();
            for &(end, label) in &stream.jumps {
                let distance = self.labels[label.0].wrapping_sub(stream.start + end as u64) as i32;
                bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
            }
            self.memory.append(section, &bytes);
        }
        hot
    }
}

fn instruction(code: Code, args: &[Arg]) -> Instruction {
    let mut instruction = Instruction::new();
    instruction.set_code(code);
    for (position, &arg) in (0..).zip(args) {
        let kind = match arg {
            Arg::Reg(register) => {
                instruction.set_op_register(position, register);
                OpKind::Register
            }
            Arg::Mem(mem) => {
                instruction.set_memory_base(mem.base);
                instruction.set_memory_index(mem.index);
                instruction.set_memory_index_scale(mem.scale.into());
                instruction.set_memory_displacement64(mem.displacement as u64);
                // Size 1 means the shortest that fits.
                let size = if mem.base == Register::RIP { 8 } else { (mem.displacement != 0).into() };
                instruction.set_memory_displ_size(size);
                OpKind::Memory
            }
            Arg::Byte(byte) => {
                instruction.set_immediate8(byte);
                OpKind::Immediate8
            }
            Arg::Word(word) => {
                instruction.set_immediate32(word);
                OpKind::Immediate32
            }
            Arg::Extended(word) => {
                instruction.set_immediate32to64(word.into());
                OpKind::Immediate32to64
            }
            Arg::Quad(quad) => {
                instruction.set_immediate64(quad);
                OpKind::Immediate64
            }
            Arg::Merging(mask) | Arg::Zeroing(mask) => {
                instruction.set_op_mask(mask);
                instruction.set_zeroing_masking(matches!(arg, Arg::Zeroing(_)));
                continue;
            }
        };
        instruction.set_op_kind(position, kind);
    }
    instruction
}
