//! The host's side of the device library's hostcall (`hostcall_impl.cl`, `services.cl`).
//!
//! A wave takes a packet from the buffer's free stack, fills a slot for each lane, pushes it on the ready stack and rings
//! the doorbell, which sends an interrupt. Then it spins until the packet's ready flag is cleared.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use wavetank_machine::{Denial, Pinned};

use super::{Printed, hip_format};
use crate::Stream;

// The fields of the buffer.
const HEADERS: u64 = 0;
const PAYLOADS: u64 = 8;
const DOORBELL: u64 = 16;
const FREE_STACK: u64 = 24;
const READY_STACK: u64 = 32;
const INDEX_MASK: u64 = 40;

// The fields of a packet's header, which starts with the next packet in its stack.
const LANES: u64 = 8;
const SERVICE: u64 = 16;
const CONTROL: u64 = 20;
const HEADER_BYTES: u64 = 24;
const READY: u64 = 1;
const PRINTF: u32 = 2;

const SLOT_WORDS: usize = 8;
const SLOT_BYTES: u64 = 8 * SLOT_WORDS as u64;
const PAYLOAD_BYTES: u64 = 64 * SLOT_BYTES;

// A slot's first word describes the piece of a message that follows it.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const MESSAGE_SHIFT: u32 = 8;

/// More than any GPU has waves. It ends the walk of a damaged stack.
const MOST_PACKETS: usize = 1 << 20;

/// Where the parts of a new buffer lie.
pub(super) struct Layout {
    packets: u64,
}

impl Layout {
    /// An `amd_signal_t`, and the word that its `event_mailbox_ptr` points to. Without one it sends no interrupt.
    const SIGNAL: u64 = 64;
    const MAILBOX: u64 = 128;
    const FIRST_HEADER: u64 = 192;

    /// A wave holds one packet at most.
    pub fn new(waves: u64) -> Self {
        Self { packets: waves.max(2).next_power_of_two() }
    }

    fn first_payload(&self) -> u64 {
        (Self::FIRST_HEADER + self.packets * HEADER_BYTES).next_multiple_of(SLOT_BYTES)
    }

    pub fn size(&self) -> u64 {
        self.first_payload() + self.packets * PAYLOAD_BYTES
    }

    pub fn initialize(&self, address: u64, zeros: &mut [u8]) {
        const USER_SIGNAL: u64 = 1;
        let mut put = |offset: u64, value: u64| zeros[offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        put(HEADERS, address + Self::FIRST_HEADER);
        put(PAYLOADS, address + self.first_payload());
        put(DOORBELL, address + Self::SIGNAL);
        put(INDEX_MASK, self.packets - 1);
        put(Self::SIGNAL, USER_SIGNAL);
        put(Self::SIGNAL + 16, address + Self::MAILBOX);
        // The bits above a packet's index are a tag, which keeps the first packet from looking like the stack's end.
        let tagged = |index| self.packets + index;
        put(FREE_STACK, tagged(0));
        for index in 1..self.packets {
            put(Self::FIRST_HEADER + (index - 1) * HEADER_BYTES, tagged(index));
        }
    }
}

/// The messages that lanes have begun and not yet ended.
#[derive(Default)]
pub(super) struct Listener {
    messages: HashMap<u64, Vec<u8>>,
    begun: u64,
}

impl Listener {
    /// Answers the packets on the ready stack.
    pub fn answer(&mut self, memory: &Pinned, buffer: u64, printed: &mut Vec<Printed>) -> Result<()> {
        let word = |base: u64, offset| {
            let mut bytes = [0; 8];
            memory.read(base.wrapping_add(offset), &mut bytes).map(|()| u64::from_le_bytes(bytes)).map_err(damaged)
        };
        let (headers, payloads, mask) = (word(buffer, HEADERS)?, word(buffer, PAYLOADS)?, word(buffer, INDEX_MASK)?);
        let mut packet = memory.update(buffer.wrapping_add(READY_STACK), 8, |_| 0).map_err(damaged)?;
        for _ in 0..MOST_PACKETS {
            if packet == 0 {
                return Ok(());
            }
            let header = headers.wrapping_add((packet & mask).wrapping_mul(HEADER_BYTES));
            let payload = payloads.wrapping_add((packet & mask).wrapping_mul(PAYLOAD_BYTES));
            let (service, lanes) = (word(header, SERVICE)? as u32, word(header, LANES)?);
            if service != PRINTF {
                bail!("it asks its runtime for {}, which only `wavetank run` provides", name_of(service));
            }
            for lane in (0..64).filter(|lane| lanes >> lane & 1 == 1) {
                let (address, mut slot) = (payload.wrapping_add(lane * SLOT_BYTES), [[0; 8]; SLOT_WORDS]);
                memory.read(address, slot.as_flattened_mut()).map_err(damaged)?;
                memory.write(address, &self.take(&slot, printed)?.to_le_bytes()).map_err(damaged)?;
            }
            // Read first: the wave reuses the packet as soon as it has its answer.
            packet = word(header, 0)?;
            memory.update(header.wrapping_add(CONTROL), 4, |control| control & !READY).map_err(damaged)?;
        }
        bail!("its hostcall buffer is damaged: the stack of packets has no end")
    }

    /// Takes a piece of a message. Gives the descriptor for the next, or after the last what `printf` returns.
    fn take(&mut self, slot: &[[u8; 8]; SLOT_WORDS], printed: &mut Vec<Printed>) -> Result<u64> {
        let mut descriptor = u64::from_le_bytes(slot[0]);
        if descriptor & BEGINS != 0 {
            self.begun += 1;
            self.messages.insert(self.begun, Vec::new());
            descriptor = self.begun << MESSAGE_SHIFT | descriptor & ((1 << MESSAGE_SHIFT) - 1) & !BEGINS;
        }
        let id = descriptor >> MESSAGE_SHIFT;
        let Some(mut message) = self.messages.remove(&id) else { bail!("it adds to a printf that it hasn't begun") };
        message.extend(slot[1..=(descriptor >> LENGTH_SHIFT & 7) as usize].as_flattened());
        if descriptor & ENDS == 0 {
            self.messages.insert(id, message);
            return Ok(descriptor);
        }
        let (stream, rest) = match message.split_first_chunk().map(|(word, rest)| (u64::from_le_bytes(*word), rest)) {
            Some((0, rest)) => (Stream::Output, rest),
            Some((1, rest)) => (Stream::Error, rest),
            _ => return Ok(u64::MAX),
        };
        Ok(printed.push_mut((stream, hip_format::render_message(rest))).1.len() as u64)
    }
}

fn damaged(_: Denial) -> anyhow::Error {
    anyhow!("its hostcall buffer is damaged: it points outside the GPU's memory")
}

fn name_of(service: u32) -> String {
    match service {
        1 => "a call of a host function".into(),
        3 => "memory, as malloc may".into(),
        4 => "a sanitizer's report".into(),
        other => format!("service {other}"),
    }
}
