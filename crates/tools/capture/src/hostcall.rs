//! Stands in for the runtime's listener, which a kernel waits for in `printf` and in a failing `assert`.
//!
//! The layout is that of the device library's `hostcall_impl.cl`: a wave pushes a packet on the buffer's ready stack,
//! sends an interrupt, and spins until the packet's ready flag is cleared.

use wavetank_machine::{Denial, Pinned};

const HEADERS: u64 = 0;
const READY_STACK: u64 = 32;
const INDEX_MASK: u64 = 40;
/// A header has the next packet, the active lanes, the service and the control word.
const HEADER_BYTES: u64 = 24;
const SERVICE: u64 = 16;
const CONTROL: u64 = 20;
const READY: u64 = 1;
const PRINTF: u32 = 2;
/// More than any GPU has waves. It ends the walk of a damaged list.
const MOST_PACKETS: usize = 1 << 20;

/// Acknowledges the waiting `printf` packets, dropping their text. Counts them, unless another service is wanted.
pub(super) fn serve(memory: &Pinned, buffer: u64) -> Result<Option<usize>, Denial> {
    let word = |address: u64| {
        let mut bytes = [0; 8];
        memory.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    };
    let (headers, mask) = (word(buffer.wrapping_add(HEADERS))?, word(buffer.wrapping_add(INDEX_MASK))?);
    let mut packet = memory.update(buffer.wrapping_add(READY_STACK), 8, |_| 0)?;
    for served in 0..MOST_PACKETS {
        if packet == 0 {
            return Ok(Some(served));
        }
        let header = headers.wrapping_add((packet & mask).wrapping_mul(HEADER_BYTES));
        if word(header.wrapping_add(SERVICE))? as u32 != PRINTF {
            break;
        }
        // Read first: the wave reuses the packet as soon as it has its answer.
        packet = word(header)?;
        memory.update(header.wrapping_add(CONTROL), 4, |control| control & !READY)?;
    }
    Ok(None)
}
