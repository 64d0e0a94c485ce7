//! Builds a block, optimising as it goes: constants fold, equal nodes are shared, and a register's last value is
//! forwarded to its readers. So a lifter can spell out the general case, and pay only for what an instruction uses.

mod fold;
mod memory;
mod ops;
mod registers;
mod rewriter;

use std::hash::{Hash, Hasher};

use hashbrown::HashTable;
pub use ops::Operand;
pub use rewriter::Rewriter;
use rustc_hash::FxHasher;

use crate::matrix::Matrix;
use crate::verify::{fixed_shape, result_type};
use crate::{Block, Exit, GuestInstruction, KnownBits, Location, Node, Op, Shape, Type, Value};

/// Most blocks have fewer nodes.
const USUAL_NODES: usize = 128;

/// A block under construction.
#[derive(Clone)]
pub struct Builder {
    block: Block,
    /// For each node.
    known: Vec<KnownBits>,
    ballot_depths: Vec<u8>,
    /// The nodes that may be shared, with their hashes.
    shared: HashTable<(u32, Value)>,
    registers: registers::Forwarding,
    /// The [`Node::origin`] of new nodes.
    origin: u32,
    has_cut_code: bool,
}

impl Builder {
    /// An empty block at `location`.
    pub fn new(location: Location) -> Builder {
        Builder {
            block: Block::new(location),
            known: vec![],
            ballot_depths: vec![],
            shared: HashTable::new(),
            registers: registers::Forwarding::new(),
            origin: 0,
            has_cut_code: false,
        }
    }

    /// An empty block whose code may have been cut short, to end it where another block starts.
    pub fn for_cut_code(location: Location) -> Builder {
        Builder { has_cut_code: true, ..Builder::new(location) }
    }

    /// Whether the end of the code is a jump to what follows, and not an illegal instruction.
    pub fn has_cut_code(&self) -> bool {
        self.has_cut_code
    }

    /// Where the block starts.
    pub fn location(&self) -> Location {
        self.block.location
    }

    /// The wave size.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.block.location.lanes()
    }

    /// The type of a ballot.
    pub fn ballot_type(&self) -> Type {
        if self.lanes() == 64 { Type::B64 } else { Type::B32 }
    }

    /// Attributes the nodes from here on to the next guest instruction.
    pub fn begin_instruction(&mut self, instruction: GuestInstruction) {
        self.origin = self.block.instructions.len() as u32;
        self.block.instructions.push(instruction);
    }

    /// How many guest instructions there are so far.
    pub fn instruction_count(&self) -> usize {
        self.block.instructions.len()
    }

    /// How many nodes there are so far.
    pub fn node_count(&self) -> usize {
        self.block.nodes.len()
    }

    /// The node that made a value. A lifter can leave out the cases that an operand's origin rules out.
    pub fn node(&self, value: Value) -> &Node {
        &self.block[value]
    }

    /// The product that an `Op::Matrix` names.
    pub fn matrix_of(&self, number: u32) -> &Matrix {
        &self.block.matrices[number as usize]
    }

    /// The type of a value.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.block[value].ty
    }

    /// The shape of a value.
    #[inline]
    pub fn shape(&self, value: Value) -> Shape {
        self.block[value].shape
    }

    /// What is known of a value's bits.
    pub fn known(&self, value: Value) -> KnownBits {
        self.known[value.index()]
    }

    /// A value's bits, if they are known now.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.block.constant(value)
    }

    /// Ends the block. An exit that is known to go one way becomes a jump.
    pub fn finish(self, exit: Exit) -> Block {
        let exit = match exit {
            Exit::Branch { condition, taken, not_taken } => match self.as_constant(condition) {
                Some(known) => Exit::Jump(if known == 0 { not_taken } else { taken }),
                None => exit,
            },
            Exit::Indirect { pc, state } => match (self.as_constant(pc), self.as_constant(state)) {
                (Some(pc), Some(state)) => Exit::Jump(Location { pc, state }),
                _ => exit,
            },
            _ => exit,
        };
        self.finish_unfolded(exit)
    }

    /// Ends the block with just that exit, for a block whose successors are settled.
    pub fn finish_unfolded(mut self, exit: Exit) -> Block {
        self.write_back(|_| true);
        self.block.exit = exit;
        self.block.remove_unused();
        debug_assert_eq!(crate::verify(&self.block), Ok(()), "in\n{}", self.block);
        self.block
    }

    /// Any operation that has no effect and reads no register. The named methods all come here.
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        if let Some(simpler) = self.fold(op, args) {
            return simpler;
        }
        let ty = result_type(&self.block, op, args);
        let shape = fixed_shape(op).unwrap_or_else(|| self.widest_shape(args));
        let value = self.share(op, args, ty, shape);
        self.known(value).constant().map_or(value, |bits| self.constant(ty, bits))
    }

    fn widest_shape(&self, args: &[Value]) -> Shape {
        args.iter().map(|&arg| self.shape(arg)).max().unwrap_or(Shape::Wave)
    }

    fn share(&mut self, op: Op, args: &[Value], ty: Type, shape: Shape) -> Value {
        let mut hasher = FxHasher::default();
        std::mem::discriminant(&op).hash(&mut hasher);
        match op {
            Op::Const(bits) => hasher.write_u64(bits),
            Op::Table(number) => hasher.write_u32(number),
            _ => {}
        }
        args.iter().for_each(|arg| hasher.write_u32(arg.0));
        // The table uses the lowest bits and the highest.
        let (hash, spread) = (hasher.finish() as u32, |hash: u32| u64::from(hash) * 0x1_0000_0001);
        let is_same = |node: &Node| node.ty == ty && node.args[..] == *args && node.op == op;
        if let Some(&(_, known)) =
            self.shared.find(spread(hash), |&(its, value)| its == hash && is_same(&self.block[value]))
        {
            return known;
        }
        if self.shared.capacity() == 0 {
            self.shared = HashTable::with_capacity(USUAL_NODES);
        }
        let value = self.push(op, args, ty, shape);
        self.shared.insert_unique(spread(hash), (hash, value), |&(hash, _)| spread(hash));
        value
    }

    /// A node that is never shared, since it has an effect or reads a register.
    fn effect(&mut self, op: Op, args: &[Value]) -> Value {
        self.push(op, args, result_type(&self.block, op, args), fixed_shape(op).unwrap_or(Shape::Wave))
    }

    fn push(&mut self, op: Op, args: &[Value], ty: Type, shape: Shape) -> Value {
        if self.known.len() == self.known.capacity() {
            let more = self.known.len().max(USUAL_NODES);
            self.block.nodes.reserve(more);
            self.known.reserve(more);
            self.ballot_depths.reserve(more);
        }
        let node = Node { op, args: args.iter().copied().collect(), ty, shape, origin: self.origin };
        self.known.push(KnownBits::of(&self.block, &node, &self.known));
        self.ballot_depths.push(self.ballot_depth(op, args));
        self.block.push(node)
    }
}
