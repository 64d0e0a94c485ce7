//! The copy engines' packets, in the layouts of SDMA 4 to 7.

use wavetank_device::tool::{Notice, QueueEvent};
use wavetank_isa::Generation;
use wavetank_machine::clock_nanoseconds;

use super::condition::Condition;
use super::fields::{Word, bit, operations, span};
use super::halt::Halt;
use super::ring::{Ring, bits, pair};
use super::state::Queue;
use crate::clock::gpu_clock;

// Operation, then sub-operation.
operations! {
    "SDMA", (u32, u32);
    NOP = (0, 0),
    COPY_LINEAR = (1, 0),
    COPY_RECTANGLE = (1, 4),
    WRITE = (2, 0),
    FENCE = (5, 0),
    TRAP = (6, 0),
    POLL = (8, 0),
    ATOMIC = (10, 0),
    FILL = (11, 0),
    GLOBAL_TIMESTAMP = (13, 2),
    CACHE_CONTROL = (17, 1),
}

const ATOMIC_ADD_64: u32 = 47;
/// A linear copy with this bit has a second destination.
const BROADCAST: u32 = bit(27);
/// A poll with this many retries goes on for ever.
const ENDLESS: u32 = 0xfff;
/// How the HSA runtime flushes the host data path: the words of a register poll, after its header.
const HOST_PATH_FLUSH: [u32; 5] = [0, bit(31), 0, 0, 0];

/// Runs the ring from `position` up to the doorbell. Both count bytes.
pub(super) fn run(queue: &Queue, position: &mut u64, doorbell: u64) -> Result<(), Halt> {
    while *position < doorbell {
        *position += 4 * step(queue, queue.ring()?, *position)?;
        queue.guest().write(queue.read_pointer, *position)?;
    }
    Ok(())
}

/// Runs one packet, and returns its length in words.
fn step(queue: &Queue, ring: Ring, position: u64) -> Result<u64, Halt> {
    let (guest, address) = (queue.guest(), ring.address(position));
    let header: u32 = guest.read(address)?;
    let operation = (bits(header, 0, 8), bits(header, 8, 8));
    let mut length = match operation {
        NOP => 1,
        TRAP => 2,
        GLOBAL_TIMESTAMP => 3,
        WRITE | FENCE => 4,
        FILL | CACHE_CONTROL => 5,
        POLL => 6,
        COPY_LINEAR if header & BROADCAST != 0 => 9,
        COPY_LINEAR => 7,
        ATOMIC if header >> 25 == ATOMIC_ADD_64 => 8,
        COPY_RECTANGLE => 13,
        _ => return Err(Halt::unknown("SDMA packet", header, address)),
    };
    let mut words = [0; 13];
    ring.read(guest, position, &mut words[..length as usize])?;
    queue.log(name_of(operation), address, &words[..length as usize]);
    if operation == NOP {
        return Ok(1 + u64::from(bits(header, 16, 14)));
    }
    let generation = queue.gpu().target.generation();
    check_fields(operation, &words, generation, address)?;
    let quad = |index: usize| pair(words[index], words[index + 1]);
    // Older engines have 22 bits of count, and zeros above them.
    let count = |word: u32| u64::from(bits(word, 0, 30)) + 1;

    if [FENCE, ATOMIC].contains(&operation) {
        queue.announce(QueueEvent::CopyReleasing(quad(1) & !7));
    }
    let _pins = [COPY_LINEAR, COPY_RECTANGLE].contains(&operation).then(|| queue.services.locks.for_work(|| true));
    let began = clock_nanoseconds();
    let transferred = |name, bytes| guest.0.toolbox().announce(Notice::Transferred { name, bytes, began });
    match operation {
        COPY_LINEAR => {
            for destination in (5..length as usize).step_by(2) {
                guest.copy(quad(destination), quad(3), count(words[1]))?;
            }
            transferred("copy", count(words[1]));
        }
        COPY_RECTANGLE => {
            let rectangle = Rectangle::parse(&words, generation);
            rectangle.rows().try_for_each(|(to, from)| guest.copy(to, from, rectangle.row_bytes()))?;
            transferred("copy of a rectangle", rectangle.row_bytes() * rectangle.size[1] * rectangle.size[2]);
        }
        FILL => {
            let (pattern, bytes) = match header >> 30 {
                0 => ([words[3] as u8; 4], count(words[4])),
                2 => (words[3].to_le_bytes(), count(words[4]).next_multiple_of(4)),
                _ => return Err(Halt::unknown("SDMA fill", header, address)),
            };
            guest.fill(quad(1), pattern, bytes)?;
            transferred("fill", count(words[4]));
            guest.define(quad(1), bytes);
        }
        WRITE => {
            for index in 0..=u64::from(bits(words[3], 0, 20)) {
                let word: u32 = guest.read(ring.address(position + 4 * length))?;
                guest.write(quad(1).wrapping_add(4 * index), word)?;
                length += 1;
            }
            guest.define(quad(1), 4 * (length - 4));
        }
        FENCE => guest.write(quad(1), words[3])?,
        ATOMIC => _ = guest.update(quad(1), |value| value.wrapping_add(quad(3)))?,
        GLOBAL_TIMESTAMP => guest.write(quad(1), gpu_clock())?,
        TRAP => queue.services.events.interrupt(queue.services.devices, bits(words[1], 0, 28)),
        POLL if header >> 31 != 0 => {
            let condition =
                Condition::of_poll(bits(header, 28, 3)).ok_or_else(|| Halt::unknown("SDMA poll", header, address))?;
            let holds = || Ok(condition.holds(guest.read::<u32>(quad(1))? & words[4], words[3]));
            // Whether hardware would give up in time depends on its speed.
            if let retries @ ..ENDLESS = bits(words[5], 16, 12)
                && !holds()?
            {
                return Err(Halt::unknown("an SDMA poll that gives up, with `retry_count`", retries, address));
            }
            queue.wait_until(holds)?;
        }
        POLL if header & bit(26) != 0 || words[1..6] == HOST_PATH_FLUSH => {}
        POLL => return Err(Halt::unknown("an SDMA poll of the register", words[1], address)),
        // A cache control's `GLI_INV`. No other cache exists here.
        _ if bits(words[2], 16, 2) != 0 => guest.code_may_have_changed(),
        _ => {}
    }
    if [WRITE, FENCE, ATOMIC].contains(&operation) {
        queue.services.events.progress.announce();
    }
    Ok(length)
}

/// Refuses what would change a packet's effect, by the names of the HSA runtime's `sdma_registers.h`.
fn check_fields(operation: (u32, u32), words: &[u32; 13], generation: Generation, address: u64) -> Result<(), Halt> {
    const ENCRYPT: (u32, &str) = (bit(16), "encrypt");
    const TMZ: (u32, &str) = (bit(18), "tmz");
    const INDIRECT: (u32, &str) = (span(20, 21), "indirect");
    const BACKWARDS: (u32, &str) = (bit(25), "backwards");
    const LOOP: (u32, &str) = (bit(16), "loop");
    const FILL_SWAP: (u32, &str) = (span(16, 17), "swap");
    const PHYSICAL: (u32, &str) = (bit(23), "gpa");
    const SWAP: &[(u32, &str)] = &[(u32::MAX, "swap")];
    // From gfx12, bits that used to swap bytes choose a scope or a memory type.
    let since_gfx12 = |mask| if generation == Generation::Gfx12 { mask } else { 0 };
    let caching = bit(20) | bit(22) | span(24, 28);
    let (name, understood, lacking): (_, _, &[_]) = match operation {
        COPY_LINEAR => ("SDMA copy header", bit(19) | BROADCAST | bit(28), &[ENCRYPT, TMZ, INDIRECT, BACKWARDS]),
        COPY_RECTANGLE => ("SDMA rectangle header", bit(19) | span(28, 31), &[TMZ]),
        WRITE => ("SDMA write header", bit(28), &[ENCRYPT, TMZ]),
        FENCE => ("SDMA fence header", span(16, 19) | caching, &[PHYSICAL]),
        POLL => ("SDMA poll header", span(20, 24) | bit(26) | span(28, 31) | since_gfx12(span(16, 17)), &[]),
        ATOMIC => ("SDMA atomic header", span(20, 31), &[LOOP, TMZ]),
        FILL => ("SDMA fill header", caching | span(29, 31) | since_gfx12(span(16, 17)), &[FILL_SWAP, PHYSICAL]),
        GLOBAL_TIMESTAMP => ("SDMA timestamp header", caching | since_gfx12(span(16, 17)), &[PHYSICAL]),
        _ => ("SDMA header", 0, &[]),
    };
    Word { name, understood: span(0, 15) | understood, lacking }.check(words[0], address)?;
    let (index, swaps) = match operation {
        COPY_LINEAR => (2, span(8, 9) | span(16, 17) | span(24, 25)),
        COPY_RECTANGLE => (12, span(16, 17) | span(24, 25)),
        WRITE => (3, span(24, 25)),
        _ => return Ok(()),
    };
    Word { name: "SDMA parameters", understood: !swaps | since_gfx12(swaps), lacking: SWAP }
        .check(words[index], address)
}

/// A copy between two three-dimensional arrays. Sizes and pitches count elements.
struct Rectangle {
    element_bytes: u64,
    size: [u64; 3],
    /// For the source, then the destination: the address of the first element, the row pitch and the slice pitch.
    sides: [[u64; 3]; 2],
}

impl Rectangle {
    fn parse(words: &[u32; 13], generation: Generation) -> Self {
        let [xy, z, pitch, slice] = if generation == Generation::Gfx12 { [16, 14, 16, 32] } else { [14, 13, 19, 28] };
        let field = |word: u32, low, width| u64::from(bits(word, low, width));
        let element_bytes = 1 << (words[0] >> 29);
        let side = |words: &[u32]| {
            let (row, plane) = (field(words[3], 32 - pitch, pitch) + 1, field(words[4], 0, slice) + 1);
            let first = field(words[2], 0, xy) + field(words[2], 16, xy) * row + field(words[3], 0, z) * plane;
            [pair(words[0], words[1]).wrapping_add(first * element_bytes), row, plane]
        };
        let size = [field(words[11], 0, xy) + 1, field(words[11], 16, xy) + 1, field(words[12], 0, z) + 1];
        Self { element_bytes, size, sides: [side(&words[1..6]), side(&words[6..11])] }
    }

    fn row_bytes(&self) -> u64 {
        self.size[0] * self.element_bytes
    }

    /// The destination and source of each row.
    fn rows(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.size[2]).flat_map(|z| (0..self.size[1]).map(move |y| (y, z))).map(|(y, z)| {
            let [from, to] =
                self.sides.map(|[first, row, plane]| first.wrapping_add((y * row + z * plane) * self.element_bytes));
            (to, from)
        })
    }
}
