//! Probes that hand a tool each memory access of an instruction, with the address in every lane.

use std::ops::Range;

use wavetank_ir::{Aborted, Builder, Exit, Node, Op, Reg, SCALAR_REGISTERS, ServiceContext, Shape, Space, Stop};
use wavetank_ir::{Location, Value, operand};
use wavetank_isa::Instruction;
use wavetank_lift::Annotator;
use wavetank_machine::{Probed, ToolRegisters, each_lane};

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// It does both at once.
    Atomic,
}

impl AccessKind {
    /// That of a memory operation.
    pub fn of(op: Op) -> Option<Self> {
        match op {
            Op::Load(_) => Some(Self::Load),
            Op::Store(_) => Some(Self::Store),
            Op::Atomic(..) => Some(Self::Atomic),
            _ => None,
        }
    }

    /// How many of a lane's bytes pass a buffer's range check.
    #[inline]
    pub fn fitting(self, bytes: u32, room: u32) -> u32 {
        match self {
            _ if room >= bytes => bytes,
            Self::Atomic => 0,
            _ => room & !3,
        }
    }
}

/// One access of one wave, in which at least one lane takes part.
#[derive(Clone, Copy)]
pub struct Accessed<'a> {
    /// What it does.
    pub kind: AccessKind,
    /// Global addresses are host addresses. The others count from the start of the segment.
    pub space: Space,
    /// The bytes at each address.
    pub bytes: u32,
    /// The lanes that take part, a bit each; none if it is made once for the whole wave.
    pub lanes: Option<u64>,
    /// Their addresses, in the order of the lanes.
    pub addresses: &'a [u64],
    /// How many of each one's bytes pass a buffer's range check.
    pub fitting: &'a [u32],
}

/// Adds such probes to a block. They use the first of their tool's registers, and only until they have run.
pub struct Accesses(pub ToolRegisters);

/// The vector registers hold a base's two words, an offset and a room.
const OPERANDS: usize = 4;

impl Accesses {
    /// The scalars that it takes: a mask.
    pub const SCALARS: usize = 2;
    /// The vector words that it takes.
    pub const VECTOR_WORDS: usize = OPERANDS * 64;

    /// Follows the instruction that has just been lifted to these nodes.
    pub fn after<F>(&self, b: &mut Builder, instruction: &Instruction, nodes: Range<usize>, hear: F)
    where
        F: Fn(&mut Probed, &Accessed) + Clone + Send + Sync + 'static,
    {
        self.after_if(b, None, instruction, nodes, hear);
    }

    /// The same, where a condition holds.
    pub fn after_if<F>(
        &self,
        b: &mut Builder,
        when: Option<Value>,
        instruction: &Instruction,
        nodes: Range<usize>,
        hear: F,
    ) where
        F: Fn(&mut Probed, &Accessed) + Clone + Send + Sync + 'static,
    {
        for node in nodes.map(|index| Value(index as u32)) {
            if let Some(kind) = AccessKind::of(b.node(node).op) {
                // The builder makes one load of those that all lanes make from the same address.
                let is_shared = kind == AccessKind::Load && instruction.class().has_lanes();
                let node = b.node(node).clone();
                self.follow(b, when, &node, kind, is_shared || node.shape == Shape::Lane, hear.clone());
            }
        }
    }

    fn follow<F>(&self, b: &mut Builder, when: Option<Value>, node: &Node, kind: AccessKind, has_lanes: bool, hear: F)
    where
        F: Fn(&mut Probed, &Accessed) + Send + Sync + 'static,
    {
        let access = node.op.access().expect("it has a kind");
        let [mask, base, offset, room] =
            [operand::MASK, operand::BASE, operand::OFFSET, operand::ROOM].map(|position| node.args[position]);
        let bits = if has_lanes { b.ballot(mask) } else { b.bool_to_word(mask) };
        let values = b.halves(bits).into_iter().chain(b.halves(base)).chain([offset, room]);
        let vectors = (0..OPERANDS).map(|number| self.0.vector(number, b.lanes()));
        let reads: Vec<Reg> = (0..Self::SCALARS).map(|position| self.0.scalar(position)).chain(vectors).collect();
        for (&register, value) in reads.iter().zip(values) {
            b.write(register, value);
        }
        b.probe_if(
            when,
            self.0.probe(reads, vec![], move |mut probed| {
                let (mut addresses, mut fitting, width) = ([0; 64], [0; 64], probed.lanes);
                let mut lanes = u64::from(probed.scalars[1]) << 32 | u64::from(probed.scalars[0]);
                let [lows, highs, offsets, rooms] = std::array::from_fn(|at| &probed.vectors[at * width..][..width]);
                let kept = if access.space == Space::Global { u64::MAX } else { 0xffff_ffff };
                // All lanes at once, so that these loops are vectorised.
                for (((address, &low), &high), &offset) in addresses.iter_mut().zip(lows).zip(highs).zip(offsets) {
                    let start = (u64::from(high) << 32 | u64::from(low)).wrapping_add(offset.into());
                    *address = start.wrapping_add_signed(access.displacement.into()) & kept;
                }
                let mut all_fit = true;
                for (fitting, &room) in fitting.iter_mut().zip(rooms) {
                    *fitting = kind.fitting(access.bytes.into(), room);
                    all_fit &= *fitting != 0;
                }
                if !all_fit || lanes & lanes.wrapping_add(1) != 0 {
                    let mut next = 0;
                    for lane in each_lane(lanes) {
                        let fits = fitting[lane] != 0;
                        (addresses[next], fitting[next]) = (addresses[lane], fitting[lane]);
                        (next, lanes) = (next + usize::from(fits), lanes & !(u64::from(!fits) << lane));
                    }
                }
                if let count @ 1.. = lanes.count_ones() as usize {
                    let (addresses, fitting) = (&addresses[..count], &fitting[..count]);
                    let (space, bytes, lanes) = (access.space, access.bytes.into(), has_lanes.then_some(lanes));
                    hear(&mut probed, &Accessed { kind, space, bytes, lanes, addresses, fitting });
                }
            }),
        );
    }

    /// Follows a block's last instruction, if that runs as host code as gfx1250's tensor copies do. Their addresses
    /// depend only on scalar registers, so a rehearsal that moves nothing finds them.
    pub fn at_exit(&self, b: &mut Builder, exit: &Exit, hear: impl Fn(&mut Probed, &Accessed) + Send + Sync + 'static) {
        let &Exit::Service { service, immediate, .. } = exit else { return };
        let reads = (0..SCALAR_REGISTERS as u16).map(Reg::Scalar).collect();
        b.probe(self.0.probe(reads, vec![], move |probed| {
            _ = (service.run)(&mut Rehearsal { probed, hear: &hear }, immediate);
        }));
    }
}

/// Has a function hear of every access in a block.
pub struct EveryAccess<F>(pub Accesses, pub F);

impl<F: Fn(&mut Probed, &Accessed) + Copy + Send + Sync + 'static> Annotator for EveryAccess<F> {
    fn after(&mut self, b: &mut Builder, instruction: &Instruction, _: Location, nodes: Range<usize>) {
        self.0.after(b, instruction, nodes, self.1);
    }

    fn end(&mut self, b: &mut Builder, exit: &Exit) {
        self.0.at_exit(b, exit, self.1);
    }
}

struct Rehearsal<'a, 'p> {
    probed: Probed<'p>,
    hear: &'a dyn Fn(&mut Probed, &Accessed),
}

impl Rehearsal<'_, '_> {
    fn note(&mut self, kind: AccessKind, space: Space, address: u64, bytes: usize) -> Result<(), Aborted> {
        if space == Space::Global {
            self.probed.memory.check(address, bytes, kind == AccessKind::Store).map_err(|_| Aborted)?;
        }
        let bytes = bytes as u32;
        let accessed = Accessed { kind, space, bytes, lanes: None, addresses: &[address], fitting: &[bytes] };
        (self.hear)(&mut self.probed, &accessed);
        Ok(())
    }
}

impl ServiceContext for Rehearsal<'_, '_> {
    fn scalar(&self, number: u16) -> u32 {
        self.probed.guest_scalars[usize::from(number)]
    }

    fn read(&mut self, space: Space, address: u64, bytes: &mut [u8]) -> Result<(), Aborted> {
        self.note(AccessKind::Load, space, address, bytes.len())
    }

    fn write(&mut self, space: Space, address: u64, bytes: &[u8]) -> Result<(), Aborted> {
        self.note(AccessKind::Store, space, address, bytes.len())
    }

    fn stop(&mut self, _: Stop) -> Aborted {
        Aborted
    }
}
