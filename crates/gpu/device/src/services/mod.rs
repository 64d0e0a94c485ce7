//! What a runtime does for a running kernel, where there is no runtime: `printf`, and the message of a failed `assert`.

mod buffered;
mod conversion;
mod hip_format;
mod hostcall;
mod opencl_format;
pub(crate) mod stand_in;

use std::sync::Mutex;

use anyhow::Result;
use wavetank_object::{CodeObject, Kernel};

use self::hostcall::Listener;
use crate::tool::Allocation;
use crate::{Buffer, Device, Stream, lock};

const HOSTCALL_BUFFER: &str = "hidden_hostcall_buffer";
const PRINTF_BUFFER: &str = "hidden_printf_buffer";

/// The text of one `printf`.
type Printed = (Stream, Vec<u8>);

/// The buffers through which one dispatch prints.
#[derive(Default)]
pub struct Services {
    hostcall: Option<u64>,
    printf: Option<(u64, buffered::Formats)>,
    listener: Mutex<Listener>,
    /// The first line on the standard error, which is where a failed assert's goes.
    complaint: Mutex<Option<String>>,
    _memory: Vec<Buffer>,
}

impl Services {
    /// The buffers that a runtime has put in a kernel's arguments, as a capture holds them.
    pub fn found_in(device: &Device, object: &CodeObject, kernel: &Kernel, kernarg: u64) -> Self {
        let pointer = |kind| {
            let (argument, mut bytes) = (kernel.arguments.iter().find(|it| it.kind == kind)?, [0; 8]);
            device.memory().pin().read(kernarg.wrapping_add(argument.offset.into()), &mut bytes).ok()?;
            Some(u64::from_le_bytes(bytes)).filter(|&address| address != 0)
        };
        let printf = pointer(PRINTF_BUFFER).map(|address| (address, buffered::Formats::of(object)));
        Self { hostcall: pointer(HOSTCALL_BUFFER), printf, ..Self::default() }
    }

    /// New buffers for those that a kernel declares, for a dispatch of at most so many waves.
    pub(crate) fn allocate(device: &Device, object: &CodeObject, kernel: &Kernel, waves: u64) -> Result<Self> {
        let declares = |kind| kernel.arguments.iter().any(|it| it.kind == kind);
        let (mut services, mut memory) = (Self::default(), Vec::new());
        if declares(HOSTCALL_BUFFER) {
            let layout = hostcall::Layout::new(waves.min(device.gpu().wave_slots().into()));
            let buffer = memory.push_mut(runtime_buffer(device, layout.size(), "the hostcall buffer")?);
            let address = *services.hostcall.insert(buffer.address());
            layout.initialize(address, &mut buffer.bytes_mut());
        }
        if declares(PRINTF_BUFFER) {
            let buffer = memory.push_mut(runtime_buffer(device, buffered::SIZE, "the buffer of printf")?);
            buffered::initialize(&mut buffer.bytes_mut());
            services.printf = Some((buffer.address(), buffered::Formats::of(object)));
        }
        Ok(Self { _memory: memory, ..services })
    }

    /// The address of the buffer that a kind of hidden argument points to.
    pub(crate) fn argument(&self, kind: &str) -> Option<u64> {
        match kind {
            HOSTCALL_BUFFER => self.hostcall,
            PRINTF_BUFFER => self.printf.as_ref().map(|(address, _)| *address),
            _ => None,
        }
    }

    /// Where each buffer starts.
    pub fn buffers(&self) -> impl Iterator<Item = u64> {
        [HOSTCALL_BUFFER, PRINTF_BUFFER].into_iter().filter_map(|kind| self.argument(kind))
    }

    /// Answers the waves that have called the host. No pin may be held.
    pub(crate) fn answer(&self, device: &Device) -> Result<()> {
        let Some(buffer) = self.hostcall else { return Ok(()) };
        // Held until the text is out, so that nothing that an answered wave goes on to cause is printed first.
        let (mut listener, mut printed) = (lock(&self.listener), Vec::new());
        let result = listener.answer(&device.memory().pin(), buffer, &mut printed);
        self.print(device, printed);
        result
    }

    /// Prints what the dispatch has left in the buffer of `printf`.
    pub(crate) fn finish(&self, device: &Device) -> Result<()> {
        let Some((buffer, formats)) = &self.printf else { return Ok(()) };
        let mut printed = Vec::new();
        let result = buffered::read(&device.memory().pin(), *buffer, formats, &mut printed);
        self.print(device, printed);
        result
    }

    pub(crate) fn complaint(&self) -> Option<String> {
        lock(&self.complaint).clone()
    }

    fn print(&self, device: &Device, printed: Vec<Printed>) {
        for (stream, text) in printed {
            if stream == Stream::Error {
                lock(&self.complaint).get_or_insert_with(|| String::from_utf8_lossy(&text).trim_end().into());
            }
            device.print(stream, &text);
        }
    }
}

fn runtime_buffer(device: &Device, size: u64, label: &str) -> Result<Buffer> {
    let buffer = Buffer::internal(device, size, label)?;
    let range = buffer.address()..buffer.address() + size;
    let allocation = Allocation::new(range.clone(), range, label);
    device.toolbox().allocations().add(Allocation { is_claimed: false, is_runtimes: true, ..allocation });
    Ok(buffer)
}
