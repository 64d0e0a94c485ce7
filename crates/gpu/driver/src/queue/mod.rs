//! Hardware queues. Each has a thread that runs its packets in order, so one that waits holds up no other.
//!
//! A doorbell is a plain store. Where the runtime rings it through a function, a hook wakes the queue at once.
//! For the rest, one more thread polls, less and less often while nothing happens.

mod aql;
mod checked;
mod condition;
mod fields;
mod pm4;
mod ring;
mod sdma;
mod stop;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use wavetank_device::{Cancel, Dispatch};
use wavetank_isa::Generation;

pub(crate) use self::condition::Condition;
use self::ring::Ring;
use self::stop::Stop;
use crate::check::QueueOrder;
use crate::entry::in_driver;
use crate::host::os::Affinity;
use crate::kfd::abi::{CreateQueue, CuMask, QueueGws, UpdateQueue};
use crate::kfd::layout;
use crate::memory::Guest;
use crate::node::Node;
use crate::process::Process;
use crate::waiting::{Beacon, stay_awake};
use crate::{Errno, Result, lock, refuse};

/// A doorbell's value before its first ring, which may well write 0.
const NEVER_RUNG: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Aql,
    Pm4,
    Sdma,
}

struct Queue {
    process: &'static Process,
    node: Node,
    format: Format,
    /// `None` while the client has the queue switched off.
    ring: Mutex<Option<Ring>>,
    /// The guest addresses of the client's write pointer, our read pointer, and the area that waves are saved to.
    write_pointer: u64,
    read_pointer: u64,
    save_area: u64,
    doorbell: &'static AtomicU64,
    /// The doorbell's value when the thread last looked, and when it was last woken.
    seen: AtomicU64,
    announced: AtomicU64,
    /// Whether it took the poller to notice the last ring, and so will the next.
    polled: AtomicBool,
    /// Whether the thread is running packets.
    busy: AtomicBool,
    /// Whether the queue has GWS, which only the one for cooperative launches asks for.
    cooperative: AtomicBool,
    /// The compute units that the client has limited the queue to.
    cu_mask: Mutex<Option<Vec<u32>>>,
    /// Whether the thread has ended, after an error or not.
    stopped: AtomicBool,
    destroyed: AtomicBool,
    /// Ends the running dispatch when the queue is destroyed.
    cancel: Cancel,
    wake: Beacon,
    order: QueueOrder,
}

impl Queue {
    fn guest(&self) -> Guest<'static> {
        Guest(&self.process.devices[self.node.0])
    }

    fn is_rung(&self) -> bool {
        self.doorbell.load(Ordering::Acquire) != self.seen.load(Ordering::Relaxed)
    }

    /// The ring, once the queue is switched on.
    fn ring(&self) -> std::result::Result<Ring, Stop> {
        let mut ring = None;
        self.wait_until(|| {
            ring = *lock(&self.ring);
            Ok(ring.is_some())
        })?;
        Ok(ring.expect("the wait has ended"))
    }

    /// Holds the queue until `done`, which reads memory.
    fn wait_until(&self, mut done: impl FnMut() -> std::result::Result<bool, Stop>) -> std::result::Result<(), Stop> {
        let mut outcome = Ok(false);
        self.process.progress.wait_until(Duration::MAX, || {
            outcome = if self.destroyed.load(Ordering::Relaxed) { Err(Stop::Destroyed) } else { done() };
            !matches!(outcome, Ok(false))
        });
        outcome.map(drop)
    }

    fn dispatch(&self, mut dispatch: Dispatch) -> std::result::Result<(), Stop> {
        dispatch.cooperative = self.cooperative.load(Ordering::Relaxed);
        dispatch.cu_mask = lock(&self.cu_mask).clone();
        let _pins = self.process.locks.for_work(|| self.name_in_runtime(&dispatch).is_some());
        self.run(&dispatch).map(drop).map_err(Stop::Kernel)
    }

    /// Runs packets until the queue is destroyed or stops for good.
    fn serve(&self) -> std::result::Result<(), Stop> {
        let mut position = 0;
        let mut pm4 = pm4::Processor::new(self);
        while let Some(doorbell) = self.next_ring() {
            match self.format {
                Format::Aql => aql::run(self, &mut pm4, &mut position, doorbell)?,
                Format::Pm4 => pm4.run_ring(&mut position, doorbell)?,
                Format::Sdma => sdma::run(self, &mut position, doorbell)?,
            }
            self.busy.store(false, Ordering::Relaxed);
            if self.polled.swap(false, Ordering::Relaxed) {
                self.process.queues.expect_work();
            }
        }
        Ok(())
    }

    /// Waits for the doorbell, and returns its value; `None` once the queue is destroyed.
    fn next_ring(&self) -> Option<u64> {
        let start = Instant::now();
        loop {
            let epoch = self.wake.epoch();
            if self.destroyed.load(Ordering::Relaxed) {
                return None;
            } else if self.is_rung() {
                self.busy.store(true, Ordering::Relaxed);
                let doorbell = self.doorbell.load(Ordering::Acquire);
                self.seen.store(doorbell, Ordering::Relaxed);
                return Some(doorbell);
            } else if !stay_awake(start.elapsed()) {
                self.wake.sleep(epoch, Duration::from_secs(3600));
            }
        }
    }
}

/// A queue and its thread.
type Served = (Arc<Queue>, JoinHandle<()>);

/// A process's queues.
pub(crate) struct Queues {
    /// By id, which is also the number of the doorbell.
    slots: Mutex<Vec<Option<Served>>>,
    /// Taken at the start, because the runtime lets its own threads run anywhere.
    affinity: Affinity,
    poller: Once,
    /// Whether the poller's naps have grown long, and what ends such a nap.
    poller_dozing: AtomicBool,
    poller_wake: Beacon,
}

impl Queues {
    pub fn new() -> Self {
        let (slots, poller_dozing, poller_wake) = Default::default();
        Self { slots, affinity: Affinity::of_this_thread(), poller: Once::new(), poller_dozing, poller_wake }
    }

    pub fn create(&'static self, process: &'static Process, request: &mut CreateQueue) -> Result<()> {
        let node = process.node(request.gpu_id)?;
        let format = match request.kind {
            0 => Format::Pm4,
            2 => Format::Aql,
            1 | 3 | 4 => Format::Sdma,
            other => return Err(refuse(format_args!("the queue type {other}"))),
        };
        if request.metadata_ring_size != 0 {
            return Err(refuse("a queue's `metadata_ring_size`"));
        }
        let ring = Ring::new(request.ring, request.ring_size, request.percentage)?;

        let mut slots = lock(&self.slots);
        let id = slots.iter().position(Option::is_none).unwrap_or(slots.len());
        if id as u64 == layout::DOORBELLS {
            return Err(Errno::NO_MEMORY);
        }
        let doorbell_offset = layout::doorbells(node) + id as u64 * 8;
        let doorbell = &process.doorbells[node.0][id];
        doorbell.store(NEVER_RUNG, Ordering::Release);
        let queue = Arc::new(Queue {
            process,
            node,
            format,
            ring: Mutex::new(ring),
            write_pointer: request.write_pointer,
            read_pointer: request.read_pointer,
            save_area: request.save_area,
            doorbell,
            seen: AtomicU64::new(NEVER_RUNG),
            announced: AtomicU64::new(NEVER_RUNG),
            polled: AtomicBool::new(false),
            busy: AtomicBool::new(false),
            cooperative: AtomicBool::new(false),
            cu_mask: Mutex::default(),
            stopped: AtomicBool::new(false),
            destroyed: AtomicBool::new(false),
            cancel: Cancel::default(),
            wake: Beacon::default(),
            order: QueueOrder::default(),
        });
        let served = queue.clone();
        let serve = move || {
            in_driver(|| served.serve().unwrap_or_else(|stop| stop.deliver(&served)));
            served.stopped.store(true, Ordering::Relaxed);
        };
        let thread =
            self.affinity.spawn(if format == Format::Sdma { "wavetank copy" } else { "wavetank queue" }, serve)?;
        if id == slots.len() {
            slots.push(None);
        }
        slots[id] = Some((queue, thread));
        drop(slots);

        self.poller.call_once(|| {
            self.affinity.spawn("wavetank poll", || in_driver(|| self.poll())).expect("a thread has just been started");
        });
        self.expect_work();
        (request.queue_id, request.doorbell_offset) = (id as u32, doorbell_offset);
        Ok(())
    }

    /// Ends whatever the queue is running. When this returns, it touches memory no more.
    pub fn destroy(&self, process: &Process, id: u32) -> Result<()> {
        let (queue, thread) = lock(&self.slots).get_mut(id as usize).and_then(Option::take).ok_or(Errno::INVALID)?;
        queue.destroyed.store(true, Ordering::Relaxed);
        queue.cancel.cancel();
        queue.wake.announce();
        process.progress.announce();
        thread.join().map_err(|_| Errno(libc::EIO))
    }

    pub fn update(&self, request: &mut UpdateQueue) -> Result<()> {
        let queue = self.find(request.queue_id)?;
        *lock(&queue.ring) = Ring::new(request.ring, request.ring_size, request.percentage)?;
        queue.process.progress.announce();
        Ok(())
    }

    pub fn give_gws(&self, request: &mut QueueGws) -> Result<()> {
        self.find(request.queue_id)?.cooperative.store(request.count != 0, Ordering::Relaxed);
        request.first = 0;
        Ok(())
    }

    pub fn set_cu_mask(&self, request: &mut CuMask) -> Result<()> {
        const EVEN_BITS: u32 = 0x5555_5555;
        let queue = self.find(request.queue_id)?;
        let gpu = &queue.process.session.gpu;
        let mut mask = request.words.read_array::<u32>(request.bits.min(gpu.compute_units).div_ceil(32))?;
        if let Some(last) = mask.get_mut(gpu.compute_units as usize / 32) {
            *last &= (1 << (gpu.compute_units % 32)) - 1;
        }
        // From gfx10, KFD wants both units of a workgroup processor, or neither.
        let splits_pair = mask.iter().any(|word| (word ^ word >> 1) & EVEN_BITS != 0);
        if request.bits == 0
            || !request.bits.is_multiple_of(32)
            || splits_pair && gpu.target.generation() != Generation::Gfx9
        {
            return Err(Errno::INVALID);
        } else if mask.iter().all(|word| *word == 0) {
            return Err(refuse("a CU mask that leaves no compute unit"));
        }
        let is_whole = mask.iter().map(|word| word.count_ones()).sum::<u32>() == gpu.compute_units;
        *lock(&queue.cu_mask) = (!is_whole).then_some(mask);
        Ok(())
    }

    fn find(&self, id: u32) -> Result<Arc<Queue>> {
        Ok(lock(&self.slots).get(id as usize).and_then(Option::as_ref).ok_or(Errno::INVALID)?.0.clone())
    }

    /// Wakes the queues whose doorbells have rung.
    pub fn nudge(&self) {
        self.wake_rung(false);
    }

    /// Tells whether any doorbell has rung since the last call.
    fn wake_rung(&self, polled: bool) -> bool {
        let is_news = |queue: &&Arc<Queue>| {
            let doorbell = queue.doorbell.load(Ordering::Acquire);
            queue.announced.swap(doorbell, Ordering::Relaxed) != doorbell
        };
        // Waking a thread may hand it this core, so not with the lock held.
        let rung: Vec<_> =
            lock(&self.slots).iter().flatten().map(|(queue, _)| queue).filter(is_news).cloned().collect();
        for queue in &rung {
            queue.polled.store(polled, Ordering::Relaxed);
            queue.wake.announce();
        }
        !rung.is_empty()
    }

    pub fn are_busy(&self) -> bool {
        let slots = lock(&self.slots);
        let mut running = slots.iter().flatten().filter(|(queue, _)| !queue.stopped.load(Ordering::Relaxed));
        running.any(|(queue, _)| queue.is_rung() || queue.busy.load(Ordering::Relaxed))
    }

    /// The client has done something that often comes just before a doorbell that no hook sees.
    pub fn expect_work(&self) {
        if self.poller_dozing.swap(false, Ordering::Relaxed) {
            self.poller_wake.announce();
        }
    }

    fn poll(&self) {
        const SHORTEST_NAP: Duration = Duration::from_micros(50);
        const DOZING_NAP: Duration = Duration::from_micros(300);
        const LONGEST_NAP: Duration = Duration::from_millis(40);
        let mut last_work = Instant::now();
        loop {
            let epoch = self.poller_wake.epoch();
            // Each look costs a running kernel some 25 microseconds of its core.
            let nap = (last_work.elapsed() / if self.are_busy() { 1 } else { 8 }).clamp(SHORTEST_NAP, LONGEST_NAP);
            self.poller_dozing.store(nap > DOZING_NAP, Ordering::Relaxed);
            self.poller_wake.sleep(epoch, nap);
            if self.wake_rung(true) || self.poller_wake.epoch() != epoch {
                last_work = Instant::now();
            }
        }
    }
}
