//! Counting the bytes of the instructions that run as host code: gfx1250's tensor copies.

use wavetank_ir::{Aborted, Probe, Service, ServiceContext, Space, Stop, TOOL_SCALARS, TOOL_VECTOR_WORDS};

use super::stretch::Registers;
use super::tally::Tally;
use crate::{AccessKind, MemoryEvent, WaveId};

/// A service that a wave is about to ask for.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub service: &'static Service,
    pub pc: u64,
}

impl Probe for Request {
    fn run(&self, scalars: &mut [u32; TOOL_SCALARS], vectors: &mut [u32; TOOL_VECTOR_WORDS]) {
        Tally::with(|tally| tally.request = Some((*self, Registers { scalars, vectors }.tag().id)));
    }
}

/// Stands in for every service. The probe just before it says which one is meant.
pub static RECORDED: Service = Service { name: "a profiled tensor copy", run };

fn run(inner: &mut dyn ServiceContext, immediate: u64) -> Result<(), Aborted> {
    let (request, wave) = Tally::with(|tally| tally.request.take()).ok_or(Aborted)?;
    (request.service.run)(&mut Recording { inner, wave, pc: request.pc }, immediate)
}

struct Recording<'a> {
    inner: &'a mut dyn ServiceContext,
    wave: WaveId,
    pc: u64,
}

impl Recording<'_> {
    fn note(&self, kind: AccessKind, space: Space, address: u64, bytes: usize) {
        let Recording { wave, pc, .. } = *self;
        let event = MemoryEvent { wave, pc, kind, space, bytes: bytes as u32, lanes: 1, addresses: &[address] };
        Tally::with(|tally| tally.record_copy(&event));
    }
}

impl ServiceContext for Recording<'_> {
    fn scalar(&self, number: u16) -> u32 {
        self.inner.scalar(number)
    }

    fn read(&mut self, space: Space, address: u64, bytes: &mut [u8]) -> Result<(), Aborted> {
        self.inner.read(space, address, bytes).inspect(|()| self.note(AccessKind::Load, space, address, bytes.len()))
    }

    fn write(&mut self, space: Space, address: u64, bytes: &[u8]) -> Result<(), Aborted> {
        self.inner.write(space, address, bytes).inspect(|()| self.note(AccessKind::Store, space, address, bytes.len()))
    }

    fn stop(&mut self, reason: Stop) -> Aborted {
        self.inner.stop(reason)
    }
}
