//! The program's calls of HIP, reduced to what HIP promises of each.

use std::ops::Range;

use super::Allocation;

/// One call.
pub struct Call {
    /// The function's name.
    pub name: &'static str,
    /// Tells it from the process's other calls.
    pub serial: u64,
    /// Before the call, what it asks for. Afterwards, what has come of it.
    pub steps: Vec<Step>,
}

/// How a call has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status<'a> {
    /// It has done its work.
    Success,
    /// A query has found work unfinished.
    NotReady,
    /// It has failed with the error of this name.
    Error(&'a str),
}

/// A sequence of work. GPUs are numbered as HIP does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    /// A GPU's default stream, which takes turns with all of its blocking streams.
    Null(u32),
    /// A GPU's blocking stream for the thread with this number.
    PerThread(u32, u64),
    /// One with a handle.
    Created(u64),
}

/// Part of a call. Events are named by their handles.
pub enum Step {
    /// A stream gets work.
    Enqueue(Stream, Work),
    /// An event now stands for a stream's work so far.
    Record(Stream, u64),
    /// A stream's later work follows an event.
    Follow(Stream, u64),
    /// The call returns only when this has happened, or says that it hasn't.
    Await(Awaited),
    /// A stream's work goes to a graph from now on, as does that of streams which follow its events.
    BeginCapture(Stream),
    /// That ends.
    EndCapture(Stream),
    /// A stream with this handle has been made on this GPU.
    Create {
        /// Its handle.
        stream: u64,
        /// Its GPU.
        device: u32,
        /// Whether it takes turns with the default stream.
        is_blocking: bool,
    },
    /// A stream is gone.
    Destroy(u64),
    /// An event is gone.
    DestroyEvent(u64),
    /// Another process may record an event.
    ShareEvent(u64),
    /// The capture that a stream began has given the graph with this handle.
    Captured(Stream, u64),
    /// The second graph, or executable, is a copy of the first.
    CopyGraph(u64, u64),
    /// This graph or executable is new or gone, or else any may have changed.
    ForgetGraph(Option<u64>),
    /// A graph has got a node that the host or other streams can wait for, or that waits for them.
    LinkGraph,
    /// The allocation at this address is the program's to free.
    Own(u64),
    /// It has freed that.
    Disown(u64),
    /// A GPU has been reset, which frees its memory.
    Reset,
    /// A code object is gone.
    Unload,
    /// A block has been cut from a pool, in a stream's order or else in the host's.
    Carve(Option<Stream>, Allocation),
    /// The block at this address has gone back to its pool, in the same way.
    Return(Option<Stream>, u64),
}

/// What the host waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// A stream's work so far.
    Stream(Stream),
    /// What an event stands for.
    Event(u64),
    /// The work of a GPU's streams.
    Device(u32),
    /// The work of all streams.
    Everything,
}

/// What a stream does.
#[derive(Clone)]
pub enum Work {
    /// Nothing that touches the program's memory.
    Marker,
    /// A kernel.
    Kernel,
    /// The nodes of the executable graph with this handle.
    Graph(u64),
    /// Copies or fills.
    Transfer(Vec<Transfer>),
    /// It frees the block at this address.
    Free(u64),
    /// It calls the program or writes a value, which anyone may be waiting for.
    Announce,
    /// It waits for a value at this address, or for something outside the process.
    AwaitValue(Option<u64>),
}

/// One copy or fill. A side is missing if it is a pattern, an image or pageable memory.
#[derive(Clone, Default)]
pub struct Transfer {
    /// What it reads.
    pub from: Option<Rows>,
    /// What it writes.
    pub to: Option<Rows>,
    /// Whether it copies to memory that isn't a GPU's own.
    pub is_to_host: bool,
}

/// A box in a pitched array.
#[derive(Clone, Copy)]
pub struct Rows {
    /// Its first byte.
    pub start: u64,
    /// The bytes of a row, the rows of a slice, and the slices.
    pub size: [u64; 3],
    /// The bytes from one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
}

impl Rows {
    /// Its bytes, in order.
    pub fn ranges(self) -> impl Iterator<Item = Range<u64>> {
        let Self { start, size: [mut width, mut height, depth], pitches: [row, slice] } = self;
        if width == row {
            (width, height) = (width.saturating_mul(height), 1);
        }
        let places = (0..if width == 0 { 0 } else { depth }).flat_map(move |z| (0..height).map(move |y| (y, z)));
        let starts =
            places.map(move |(y, z)| start.wrapping_add(y.wrapping_mul(row)).wrapping_add(z.wrapping_mul(slice)));
        starts.map(move |start| start..start.saturating_add(width))
    }
}
