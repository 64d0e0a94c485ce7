//! A handle's temporary device memory.

use std::cell::Cell;
use std::thread::{self, ThreadId};

use wavetank_hip_client::{Buffer, Stream};

use crate::status::{Result, Status};

/// Every part of the workspace starts at a multiple of this many bytes.
pub const ALIGNMENT: usize = 64;
/// The least that is allocated, so that small calls don't each grow it.
const SMALLEST: usize = 1 << 20;
/// How many other streams keep their buffers. Freeing one waits for the device.
const MOST_PARKED: usize = 16;
/// `hipStreamPerThread`
const PER_THREAD: usize = 2;

/// Work that runs in order: a `hipStream_t`, with the thread if that stands for a stream of each thread's own.
type Order = (Stream, Option<ThreadId>);

thread_local! {
    /// A fixed size for the workspace of this thread's next handle, or 0.
    pub static NEXT_SIZE: Cell<usize> = const { Cell::new(0) };
}

/// Who decides the size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// It grows on demand.
    #[default]
    Library,
    /// The library allocated it, at a size that the caller fixed.
    FixedSize,
    /// It is the caller's memory.
    Caller,
}

#[derive(Default)]
pub struct Workspace {
    pub owner: Owner,
    pub size: usize,
    /// The bytes at its start that `rocblas_device_malloc_alloc` has lent out.
    pub lent: usize,
    /// During a size query, the largest need so far.
    pub query: Option<usize>,
    address: u64,
    buffer: Option<Buffer>,
    /// Whether a graph refers to `buffer`, and may be replayed at any time.
    captured: bool,
    /// Outgrown buffers that graphs or borrowers still refer to.
    retired: Vec<Buffer>,
    /// Whose work used `buffer` last, and the buffers and sizes of other streams, whose work may still be running.
    order: Order,
    parked: Vec<(Order, Buffer, usize)>,
}

impl Workspace {
    /// A workspace of `size` bytes; one that grows if that is 0.
    pub fn new(size: usize) -> Result<Workspace> {
        let mut workspace = Workspace::default();
        let next = NEXT_SIZE.take();
        workspace.fix_size(if size > 0 { size } else { next })?;
        Ok(workspace)
    }

    /// The address of `bytes` bytes for work on `stream`, which the next call will reuse.
    pub fn reserve(&mut self, bytes: usize, stream: Stream) -> Result<u64> {
        let is_capturing = stream != Stream::DEFAULT && stream.is_capturing()?;
        // A capture allows no allocation, so it takes the buffer that is there.
        if self.owner == Owner::Library && self.lent == 0 && !is_capturing {
            self.change_to((stream, (stream.as_raw().addr() == PER_THREAD).then(|| thread::current().id())));
        }
        let end = self.lent.checked_add(bytes).filter(|end| *end < 1 << 60).ok_or(Status::MemoryError)?;
        if end > self.size {
            Status::MemoryError.when(self.owner != Owner::Library)?;
            self.allocate(end.max(SMALLEST).next_multiple_of(1 << end.ilog2().saturating_sub(2)))?;
        }
        self.captured |= is_capturing;
        Ok(self.address + self.lent as u64)
    }

    /// The most that `reserve` can give.
    pub fn available(&self) -> usize {
        if self.owner == Owner::Library { usize::MAX } else { self.size - self.lent }
    }

    /// Notes a need during a size query, and gives the status that reports it.
    pub fn note(&mut self, bytes: usize) -> Status {
        match (&mut self.query, bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)) {
            (None, _) => Status::SizeQueryMismatch,
            (Some(largest), bytes) if bytes <= *largest => Status::SizeUnchanged,
            (Some(largest), bytes) => {
                *largest = bytes;
                Status::SizeIncreased
            }
        }
    }

    /// Allocates `size` bytes that never grow; with 0, goes back to growing.
    pub fn fix_size(&mut self, size: usize) -> Result<()> {
        self.adopt(0, 0)?;
        if size > 0 {
            self.allocate(size.checked_next_multiple_of(ALIGNMENT).ok_or(Status::MemoryError)?)?;
            self.owner = Owner::FixedSize;
        }
        Ok(())
    }

    /// Uses the caller's memory; with none, goes back to growing.
    pub fn adopt(&mut self, address: u64, size: usize) -> Result<()> {
        if self.lent > 0 {
            return Err(Status::InternalError.because("the workspace can't be replaced while part of it is lent out"));
        }
        self.release();
        self.owner = Owner::Library;
        if address != 0 && size > 0 {
            (self.owner, self.address, self.size) = (Owner::Caller, address, size);
        }
        Ok(())
    }

    /// Gives each stream a buffer of its own.
    fn change_to(&mut self, order: Order) {
        let last = std::mem::replace(&mut self.order, order);
        if last == order {
            return;
        }
        if let Some(buffer) = self.buffer.take_if(|_| !self.captured) {
            self.parked.push((last, buffer, self.size));
        }
        self.release();
        if let Some(index) = self.parked.iter().position(|(other, ..)| *other == order) {
            let (_, buffer, size) = self.parked.remove(index);
            (self.address, self.size, self.buffer) = (buffer.address(), size, Some(buffer));
        } else if self.parked.len() > MOST_PARKED {
            self.parked.remove(0);
        }
    }

    fn allocate(&mut self, size: usize) -> Result<()> {
        self.release();
        let buffer = Buffer::new(size)?;
        (self.address, self.size, self.buffer) = (buffer.address(), size, Some(buffer));
        Ok(())
    }

    fn release(&mut self) {
        self.retired.extend(self.buffer.take().filter(|_| self.captured || self.lent > 0));
        (self.address, self.size, self.captured) = (0, 0, false);
    }
}
