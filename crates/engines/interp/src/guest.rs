//! The exact meaning of one lane's memory access.

use wavetank_ir::eval::atomic_update;
use wavetank_ir::{Aborted, Access, Atomic, Op, Service, ServiceContext, Space, Stop, Type, operand};
use wavetank_machine::{Cause, Denial, Pinned, Scratch, Wave};

/// The memory that a wave can reach.
pub struct Guest<'a> {
    pub(crate) memory: &'a Pinned<'a>,
    lds: &'a mut [u8],
    scratch: Scratch,
    lanes: usize,
}

/// The operands of a memory operation, in one lane.
#[derive(Clone, Copy)]
pub struct LaneAccess {
    /// Absent if the operation is wave-shaped.
    pub lane: Option<u32>,
    /// The operands before the data, at their [`operand`] positions.
    pub address: [u64; operand::DATA],
    pub data: [u32; 4],
}

impl LaneAccess {
    /// The address of a word, in the access's own space.
    pub fn word_address(&self, access: Access, word: usize) -> u64 {
        let start = self.address[operand::BASE].wrapping_add(self.address[operand::OFFSET]);
        let address = start.wrapping_add_signed(access.displacement.into());
        let address = address.wrapping_add(word as u64 * self.address[operand::STEP]);
        if access.space == Space::Global { address } else { address & 0xffff_ffff }
    }

    /// Whether the lane takes part, and the first `bytes` of its access pass the buffer's range check.
    pub fn reaches(&self, bytes: usize) -> bool {
        self.address[operand::MASK] != 0 && bytes as u64 <= self.address[operand::ROOM]
    }
}

impl<'a> Guest<'a> {
    /// What `wave` can reach.
    #[inline]
    pub fn of(wave: &Wave, lds: &'a mut [u8], memory: &'a Pinned<'a>) -> Guest<'a> {
        Guest { memory, lds, scratch: wave.scratch, lanes: wave.lanes() }
    }

    /// Makes one lane's load, store or atomic, and gives the words that it read.
    ///
    /// # Panics
    /// If `op` is no memory operation.
    pub fn access(&mut self, op: Op, operands: &LaneAccess) -> Result<[u32; 16], Cause> {
        let access = op.access().expect("a memory operation");
        let (bytes, write) = (usize::from(access.bytes), !matches!(op, Op::Load(_)));
        let fault =
            |denial, address| Cause::Memory { denial, address, bytes: bytes as u32, write, lane: operands.lane };
        let mut loaded = [0; 16];
        if let Op::Atomic(_, atomic) = op {
            if operands.reaches(bytes) {
                let address = operands.word_address(access, 0);
                let old = self.update(access, atomic, address, operands).map_err(|denial| fault(denial, address))?;
                loaded[..2].copy_from_slice(&[old as u32, (old >> 32) as u32]);
            }
            return Ok(loaded);
        }
        // Global pieces are as long as can be, so that a 64-bit flag is never torn.
        let whole = access.space == Space::Global && operands.address[operand::STEP] == 4 && operands.reaches(bytes);
        let piece_bytes = if whole { bytes } else { bytes.min(4) };
        let mut buffer = [0; 64];
        for (bytes, word) in buffer.chunks_mut(4).zip(operands.data).filter(|_| write) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        for (word, piece) in buffer[..bytes].chunks_mut(piece_bytes).enumerate() {
            if operands.reaches(4 * word + piece_bytes) {
                let address = operands.word_address(access, word);
                let (step, lane) = (operands.address[operand::STEP], operands.lane.unwrap_or(0));
                let in_this_word = if step == 4 { piece_bytes } else { piece_bytes.min(4 - address as usize % 4) };
                let (first, rest) = piece.split_at_mut(in_this_word);
                for (address, part) in [(address, first), ((address & !3).wrapping_add(step), rest)] {
                    if !part.is_empty() {
                        let moved = self.transfer(access.space, address, lane, part, write);
                        moved.map_err(|denial| fault(denial, address))?;
                    }
                }
            }
        }
        for (word, bytes) in loaded.iter_mut().zip(buffer.as_chunks().0).take(access.words()) {
            *word = u32::from_le_bytes(*bytes);
        }
        Ok(loaded)
    }

    fn transfer(&mut self, space: Space, address: u64, lane: u32, bytes: &mut [u8], write: bool) -> Result<(), Denial> {
        match space {
            Space::Global if write => self.memory.write(address, bytes),
            Space::Global => self.memory.read(address, bytes),
            Space::Lds => {
                match self.lds.get_mut(address as usize..).and_then(|rest| rest.get_mut(..bytes.len())) {
                    Some(cell) if write => cell.copy_from_slice(bytes),
                    Some(cell) => bytes.copy_from_slice(cell),
                    None => bytes.fill(0),
                }
                Ok(())
            }
            Space::Scratch if address + bytes.len() as u64 > self.scratch.bytes_per_lane.into() => {
                Err(Denial::PastScratch)
            }
            Space::Scratch => {
                // The next lane's bytes follow each word, so an unaligned access comes in pieces.
                let (first, rest) = bytes.split_at_mut(bytes.len().min(4 - address as usize % 4));
                let place = self.scratch.address(self.lanes, lane as usize, address as u32);
                self.transfer(Space::Global, place, lane, first, write)?;
                if rest.is_empty() { Ok(()) } else { self.transfer(space, (address | 3) + 1, lane, rest, write) }
            }
        }
    }

    fn update(&mut self, access: Access, atomic: Atomic, address: u64, operands: &LaneAccess) -> Result<u64, Denial> {
        let [a, b, c, d] = operands.data.map(u64::from);
        let (ty, data) = if access.bytes == 8 { (Type::B64, [a | b << 32, c | d << 32]) } else { (Type::B32, [a, b]) };
        let (bytes, new) = (usize::from(access.bytes), |old| atomic_update(atomic, ty, old, data));
        if access.space == Space::Global {
            return self.memory.update(address, bytes, new);
        }
        // No other thread reaches LDS or scratch.
        let (lane, mut old) = (operands.lane.unwrap_or(0), [0; 8]);
        self.transfer(access.space, address, lane, &mut old[..bytes], false)?;
        let old = u64::from_le_bytes(old);
        self.transfer(access.space, address, lane, &mut new(old).to_le_bytes()[..bytes], true)?;
        Ok(old)
    }

    /// Runs a service for a wave with these scalar registers.
    pub fn serve(&mut self, service: &Service, immediate: u64, scalars: &[u32]) -> Result<(), Cause> {
        let mut context = Serving { guest: self, scalars, cause: None };
        (service.run)(&mut context, immediate).map_err(|Aborted| {
            context.cause.unwrap_or_else(|| Cause::Instruction(Stop::Unsupported(service.name.into())))
        })
    }
}

struct Serving<'a, 'b> {
    guest: &'a mut Guest<'b>,
    scalars: &'a [u32],
    cause: Option<Cause>,
}

impl Serving<'_, '_> {
    fn transfer(&mut self, space: Space, address: u64, bytes: &mut [u8], write: bool) -> Result<(), Aborted> {
        self.guest.transfer(space, address, 0, bytes, write).map_err(|denial| {
            self.cause = Some(Cause::Memory { denial, address, bytes: bytes.len() as u32, write, lane: None });
            Aborted
        })
    }
}

impl ServiceContext for Serving<'_, '_> {
    fn scalar(&self, number: u16) -> u32 {
        self.scalars[usize::from(number)]
    }

    fn read(&mut self, space: Space, address: u64, bytes: &mut [u8]) -> Result<(), Aborted> {
        self.transfer(space, address, bytes, false)
    }

    fn write(&mut self, space: Space, address: u64, bytes: &[u8]) -> Result<(), Aborted> {
        self.transfer(space, address, &mut bytes.to_vec(), true)
    }

    fn stop(&mut self, reason: Stop) -> Aborted {
        self.cause = Some(Cause::Instruction(reason));
        Aborted
    }
}
