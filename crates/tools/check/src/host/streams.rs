//! Which work happens before which, by what HIP's calls promise.
//!
//! The host counts as one thread. A link that can't be observed, as through a callback or a value in memory, is
//! assumed: everything that starts later then follows it. That may hide a race but never invents one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_device::tool::{Awaited, Call, Frame, Status, Step, Stream, Transfer, Work};

use super::clock::{Clock, Lines, Point, Stamp};

/// What one call has given a stream to do.
pub(super) struct Operation {
    pub stamp: Stamp,
    /// What HIP promises that it follows.
    after: Clock,
    lane: Lane,
    pub work: Work,
    serial: u64,
    /// The function that was called, and from where.
    pub name: &'static str,
    pub stack: Vec<Frame>,
    /// Whether the host waits for it in the same call.
    pub is_awaited: bool,
}

impl Operation {
    pub fn transfers(&self) -> &[Transfer] {
        if let Work::Transfer(transfers) = &self.work { transfers } else { &[] }
    }

    fn clock(&self) -> Clock {
        let mut clock = self.after.clone();
        clock.add(self.stamp);
        clock
    }
}

/// Copies, fills and frees that are known to have their turn, in order, each with all that it follows.
pub(super) type Due = Vec<(Arc<Operation>, Clock)>;

/// A stream's place in the order.
#[derive(Clone, Copy)]
struct Lane {
    line: usize,
    device: u32,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Null,
    Blocking,
    NonBlocking,
}

/// How far each stream has got.
#[derive(Default)]
struct Frontier {
    by_line: FxHashMap<usize, Clock>,
    /// For each GPU, the same for its null stream, its blocking streams together, and the others together.
    by_device: FxHashMap<u32, [Clock; 3]>,
}

impl Frontier {
    /// What a stream's next work comes after.
    fn before(&self, lane: Lane) -> Clock {
        let mut clock = self.by_line.get(&lane.line).cloned().unwrap_or_default();
        match (self.by_device.get(&lane.device), lane.role) {
            (Some([_, blocking, _]), Role::Null) => clock.join(blocking),
            (Some([null, ..]), Role::Blocking) => clock.join(null),
            _ => {}
        }
        clock
    }

    fn advance(&mut self, lane: Lane, clock: &Clock) {
        self.by_line.entry(lane.line).or_default().join(clock);
        self.by_device.entry(lane.device).or_default()[lane.role as usize].join(clock);
    }

    /// The work of one GPU, or of all.
    fn all(&self, device: Option<u32>) -> Clock {
        let mut all = Clock::default();
        for (_, clocks) in self.by_device.iter().filter(|(it, _)| device.is_none_or(|device| device == **it)) {
            clocks.iter().for_each(|clock| all.join(clock));
        }
        all
    }
}

/// A call that hasn't returned.
#[derive(Default)]
struct OpenCall {
    operation: Option<Arc<Operation>>,
    /// If that launches a graph, one that stands for the graph's copies and fills, as if they came last.
    transfers: Option<Arc<Operation>>,
    has_packets: bool,
    awaited: Clock,
}

#[derive(Default)]
pub(super) struct Streams {
    pub lines: Lines,
    lanes: FxHashMap<Stream, Lane>,
    /// Those of destroyed streams, whose work the host has waited for.
    spare_lines: Vec<usize>,
    submitted: Frontier,
    /// Two threads' calls may reach a stream in another order than they were seen in, so what has begun counts too.
    begun: Frontier,
    events: FxHashMap<u64, Clock>,
    shared_events: FxHashSet<u64>,
    /// What the host has waited for.
    host: Clock,
    assumed: Clock,
    /// The same for dispatches that no call accounts for, which keep their queues' order among themselves.
    strangers: Clock,
    /// Whether they can no longer be told apart even so.
    strangers_are_linked: bool,
    /// The streams and events that belong to a capture, with the stream that began it.
    captured_streams: FxHashMap<Stream, Stream>,
    captured_events: FxHashMap<u64, Stream>,
    /// The copies and fills of each capture by its stream, and of each graph or executable by its handle.
    captured_transfers: FxHashMap<Stream, Vec<Transfer>>,
    graph_transfers: FxHashMap<u64, Vec<Transfer>>,
    graphs_are_linked: bool,
    /// For each stream's line, the graph that it runs and what that follows, and a line for each queue's part in it.
    graphs: FxHashMap<usize, (Stamp, Clock)>,
    graph_lines: FxHashMap<usize, FxHashMap<usize, usize>>,
    calls: FxHashMap<u64, OpenCall>,
    /// By queue and index.
    packets: FxHashMap<u64, BTreeMap<u64, Arc<Operation>>>,
    /// The operations that no dispatch stands for. They take effect once their turn is known to have come.
    pending: VecDeque<Arc<Operation>>,
    /// Whether a launch has returned with its packets unwritten, so that idle queues prove nothing.
    pub submits_later: bool,
}

impl Streams {
    fn lane(&mut self, stream: Stream) -> Lane {
        match stream {
            _ if let Some(&lane) = self.lanes.get(&stream) => lane,
            Stream::Null(device) => self.add_lane(stream, device, Role::Null),
            Stream::PerThread(device, _) => self.add_lane(stream, device, Role::Blocking),
            Stream::Created(_) => self.add_lane(stream, 0, Role::Blocking),
        }
    }

    fn add_lane(&mut self, stream: Stream, device: u32, role: Role) -> Lane {
        let line = self.spare_lines.pop().unwrap_or_else(|| self.lines.add());
        *self.lanes.entry(stream).insert_entry(Lane { line, device, role }).get()
    }

    pub fn is_capturing(&self, stream: Stream) -> bool {
        self.captured_streams.contains_key(&stream)
    }

    pub fn known_to_host(&self) -> Clock {
        let mut known = self.host.clone();
        known.join(&self.assumed);
        known.join(&self.strangers);
        known
    }

    pub fn calling(&mut self, call: &Call, stack: &[Frame]) {
        let mut open = OpenCall::default();
        for step in &call.steps {
            match *step {
                Step::Enqueue(stream, ref work) if let Some(&origin) = self.captured_streams.get(&stream) => {
                    if let Work::Transfer(transfers) = work {
                        self.captured_transfers.entry(origin).or_default().extend_from_slice(transfers);
                    }
                    self.graphs_are_linked |= matches!(work, Work::Announce | Work::AwaitValue(_));
                }
                Step::Enqueue(stream, ref work) => {
                    let operation = self.enqueue(stream, work.clone(), call, stack);
                    open.operation = Some(operation).filter(|_| !matches!(work, Work::Marker)).or(open.operation);
                    if let Work::Graph(graph) = work
                        && let Some(transfers) = self.graph_transfers.get(graph).filter(|_| !self.graphs_are_linked)
                    {
                        open.transfers = Some(self.enqueue(stream, Work::Transfer(transfers.clone()), call, stack));
                    }
                }
                Step::Record(stream, event) if let Some(&origin) = self.captured_streams.get(&stream) => {
                    self.captured_events.insert(event, origin);
                }
                Step::Record(stream, event) => {
                    let clock = self.clock_of(stream);
                    if self.shared_events.contains(&event) {
                        self.assume(&clock);
                    }
                    self.captured_events.remove(&event);
                    self.events.insert(event, clock);
                }
                Step::Follow(stream, event) if let Some(&origin) = self.captured_events.get(&event) => {
                    self.captured_streams.entry(stream).or_insert(origin);
                }
                // A graph that follows work from outside its capture may keep that link.
                Step::Follow(stream, event) if self.is_capturing(stream) => {
                    self.assume(&self.events.get(&event).cloned().unwrap_or_default());
                }
                Step::Follow(stream, event) => {
                    let (lane, clock) = (self.lane(stream), self.events.get(&event).cloned().unwrap_or_default());
                    self.submitted.advance(lane, &clock);
                }
                Step::Await(awaited) => open.awaited.join(&match awaited {
                    Awaited::Stream(stream) => self.clock_of(stream),
                    Awaited::Event(event) => self.events.get(&event).cloned().unwrap_or_default(),
                    Awaited::Device(device) => self.submitted.all(Some(device)),
                    Awaited::Everything => self.submitted.all(None),
                }),
                Step::EndCapture(origin) => {
                    self.captured_streams.retain(|_, it| *it != origin);
                    self.captured_events.retain(|_, it| *it != origin);
                }
                Step::LinkGraph => self.graphs_are_linked = true,
                _ => {}
            }
        }
        self.calls.insert(call.serial, open);
    }

    fn clock_of(&mut self, stream: Stream) -> Clock {
        let line = self.lane(stream).line;
        self.submitted.by_line.get(&line).cloned().unwrap_or_default()
    }

    fn enqueue(&mut self, stream: Stream, work: Work, call: &Call, stack: &[Frame]) -> Arc<Operation> {
        let lane = self.lane(stream);
        let (stamp, mut after) = (self.lines.next_on(lane.line).into(), self.submitted.before(lane));
        after.join(&self.host);
        let (name, serial, stack) = (call.name, call.serial, stack.to_vec());
        let is_awaited = call.steps.iter().any(|step| matches!(step, Step::Await(_)));
        let operation = Arc::new(Operation { stamp, after, lane, work, serial, name, stack, is_awaited });
        self.submitted.advance(lane, &operation.clock());
        match operation.work {
            Work::Transfer(_) | Work::Free(_) | Work::AwaitValue(_) => self.pending.push_back(operation.clone()),
            // The strangers before it are on no stream's line, and may not even have begun.
            Work::Announce => {
                self.strangers_are_linked |= self.submits_later;
                self.assume(&operation.clock());
            }
            Work::Graph(_) if self.graphs_are_linked => self.assume(&self.submitted.all(None)),
            Work::Marker | Work::Kernel | Work::Graph(_) => {}
        }
        operation
    }

    /// Gives the call's operation, if it has succeeded in submitting one.
    pub fn called(&mut self, call: &Call, status: Status) -> (Option<Arc<Operation>>, Due) {
        let OpenCall { operation, transfers, has_packets, awaited } =
            self.calls.remove(&call.serial).unwrap_or_default();
        match status {
            Status::Success => self.host.join(&awaited),
            Status::NotReady => return (None, Vec::new()),
            Status::Error(_) => {
                self.pending.retain(|it| it.serial != call.serial);
                self.assume(&awaited);
                return (None, Vec::new());
            }
        }
        self.submits_later |= !has_packets && operation.as_ref().is_some_and(|it| matches!(it.work, Work::Kernel));
        for step in &call.steps {
            match *step {
                Step::Create { stream, device, is_blocking } => {
                    self.add_lane(
                        Stream::Created(stream),
                        device,
                        if is_blocking { Role::Blocking } else { Role::NonBlocking },
                    );
                }
                Step::Destroy(stream) => {
                    self.captured_streams.remove(&Stream::Created(stream));
                    self.spare_lines.extend(self.lanes.remove(&Stream::Created(stream)).map(|lane| lane.line));
                }
                Step::DestroyEvent(event) => {
                    self.events.remove(&event);
                    self.captured_events.remove(&event);
                    self.shared_events.remove(&event);
                }
                Step::ShareEvent(event) => {
                    self.shared_events.insert(event);
                    self.assume(&self.events.get(&event).cloned().unwrap_or_default());
                }
                Step::BeginCapture(stream) => {
                    self.captured_streams.insert(stream, stream);
                    self.captured_transfers.remove(&stream);
                }
                Step::Captured(stream, graph) => {
                    self.graph_transfers.remove(&graph);
                    self.graph_transfers.extend(self.captured_transfers.remove(&stream).map(|it| (graph, it)));
                }
                Step::CopyGraph(from, to) => {
                    self.graph_transfers.remove(&to);
                    self.graph_transfers.extend(self.graph_transfers.get(&from).cloned().map(|it| (to, it)));
                }
                Step::ForgetGraph(Some(graph)) => _ = self.graph_transfers.remove(&graph),
                Step::ForgetGraph(None) => self.graph_transfers.clear(),
                _ => {}
            }
        }
        (transfers.or(operation), self.due_before(&awaited))
    }

    /// HIP gives a stream a block that another has freed only once it has ordered the two.
    pub fn follow_free(&mut self, stream: Stream, is_reused: impl Fn(u64) -> bool) {
        let lane = self.lane(stream);
        for free in self.pending.iter().filter(|it| matches!(it.work, Work::Free(start) if is_reused(start))) {
            self.submitted.advance(lane, &free.clock());
        }
    }

    /// The host may have seen a dispatch set a flag.
    pub fn assume_dispatch(&mut self, stamp: Stamp, after: &Clock) {
        let mut clock = after.clone();
        clock.add(stamp);
        self.assume(&clock);
    }

    fn assume(&mut self, clock: &Clock) {
        self.assumed.join(clock);
        // What follows them could begin before they are recorded, and would seem to race.
        self.pending.retain(|it| !clock.has(it.stamp) || matches!(it.work, Work::AwaitValue(_)));
    }

    fn due_before(&mut self, clock: &Clock) -> Due {
        self.take_due(|it| clock.has(it.stamp))
    }

    /// The calls that have returned, and whose operations are pending.
    pub fn returned(&self) -> Vec<u64> {
        self.pending.iter().map(|it| it.serial).filter(|serial| !self.calls.contains_key(serial)).collect()
    }

    /// The queues have been idle since these calls had returned.
    pub fn due_when_idle(&mut self, returned: &[u64]) -> Due {
        self.take_due(|it| returned.contains(&it.serial))
    }

    fn take_due(&mut self, is_due: impl Fn(&Operation) -> bool) -> Due {
        let mut due = Vec::new();
        let mut index = 0;
        while let Some(operation) = self.pending.get(index).cloned() {
            if !is_due(&operation) {
                index += 1;
                continue;
            }
            self.pending.remove(index);
            if let Work::AwaitValue(address) = operation.work {
                self.assume_writers(address);
                index = 0;
            } else {
                due.push((operation.clone(), self.begin(&operation)));
            }
        }
        due
    }

    /// A wait for a value has ended. The host may have written it, or any kernel so far, or a copy.
    fn assume_writers(&mut self, address: Option<u64>) {
        let mut writers = self.begun.all(None);
        writers.join(&self.host);
        let writes = |it: &Transfer| {
            address.is_none_or(|at| it.to.is_some_and(|to| to.ranges().any(|it| it.start < at + 8 && at < it.end)))
        };
        for copy in self.pending.iter().filter(|it| it.transfers().iter().any(writes)) {
            writers.join(&copy.clock());
        }
        self.assume(&writers);
    }

    /// Gives all that an operation follows.
    fn begin(&mut self, operation: &Operation) -> Clock {
        let mut after = self.begun.before(operation.lane);
        after.join(&operation.after);
        self.begun.advance(operation.lane, &operation.clock());
        after.join(&self.assumed);
        after.join(&self.strangers);
        after.without(operation.stamp)
    }

    pub fn reserved(&mut self, serial: u64, queue: u64, indices: std::ops::Range<u64>) {
        if let Some(OpenCall { operation: Some(operation), has_packets, .. }) = self.calls.get_mut(&serial) {
            *has_packets = true;
            self.packets.entry(queue).or_default().extend(indices.map(|index| (index, operation.clone())));
        }
    }

    /// A queue is done with the packets before this one.
    pub fn reached(&mut self, queue: u64, index: u64) {
        if let Some(packets) = self.packets.get_mut(&queue) {
            packets.extract_if(..index, |_, _| true).for_each(drop);
        }
    }

    pub fn operation_of(&self, queue: u64, index: u64) -> Option<Arc<Operation>> {
        self.packets.get(&queue)?.get(&index).cloned()
    }

    /// A dispatch begins for an operation. By its queue, it is at `point` and follows `queued`.
    pub fn begin_dispatch(&mut self, operation: &Operation, point: Point, queued: &Clock) -> (Stamp, Clock, Due) {
        let due = self.due_before(&operation.after);
        if !matches!(operation.work, Work::Graph(_)) {
            return (operation.stamp, self.begin(operation), due);
        }
        // Among themselves, a graph's kernels have the order that HIP has given their packets.
        let stream = operation.lane.line;
        if self.graphs.get(&stream).is_none_or(|(stamp, _)| *stamp != operation.stamp) {
            let after = self.begin(operation);
            self.graphs.insert(stream, (operation.stamp, after));
        }
        let (mut after, lines) = (self.graphs[&stream].1.clone(), self.graph_lines.entry(stream).or_default());
        let line = *lines.entry(point.line).or_insert_with(|| self.lines.add());
        for (&queue, &line) in &*lines {
            after.extend(line, queued.end(queue));
        }
        after.join(&self.assumed);
        after.join(&self.strangers);
        let stamp = Stamp { own: Point { line, ..point }, whole: operation.stamp.own };
        (stamp, after.without(stamp), due)
    }

    /// One of the program's kernels begins that no call has accounted for. It may follow, or precede, anything.
    pub fn begin_stranger(&mut self, stamp: Stamp, mut queued: Clock) -> Clock {
        let mut clock = self.begun.all(None);
        queued.join(&clock);
        queued.join(&self.assumed);
        if self.strangers_are_linked {
            queued.join(&self.strangers);
        }
        clock.add(stamp);
        self.strangers.join(&clock);
        queued
    }
}
