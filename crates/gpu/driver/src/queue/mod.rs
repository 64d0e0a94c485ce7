//! Hardware queues. Each has a thread that runs its packets in order, so one that waits holds up no other.
//!
//! A doorbell is a plain store. Where the runtime rings it through a function, a hook wakes the queue at once.
//! For the rest, one more thread polls, less and less often while nothing happens.

mod aql;
mod atomic;
mod condition;
mod errors;
mod fields;
mod halt;
mod pm4;
mod ring;
mod sdma;
mod state;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use wavetank_device::tool::QueueEvent;
use wavetank_device::{Cancel, Device};
use wavetank_isa::Generation;
use wavetank_machine::{Beacon, lock};

pub(crate) use self::aql::QUEUE_READ_INDEX;
pub(crate) use self::condition::Condition;
use self::halt::Halt;
use self::ring::Ring;
pub(crate) use self::state::Services;
use self::state::{Format, Queue};
use crate::abi::{CreateQueue, CuMask, NEVER_RUNG, QueueGws, UpdateQueue, layout};
use crate::debug::Debugging;
use crate::errno::{Errno, Result, refuse};
use crate::host::os::Affinity;
use crate::host::reentry::in_driver;
use crate::node::Node;
use crate::usage::{Counted, Figure};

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
    /// Announces that a queue has run out of work. It lies outside the driver's state, because a thread that sleeps
    /// there counts as waiting for the GPU for good.
    rested: Box<Beacon>,
}

impl Queues {
    pub fn new() -> Self {
        Self {
            slots: Mutex::default(),
            affinity: Affinity::of_this_thread(),
            poller: Once::new(),
            poller_dozing: AtomicBool::new(false),
            poller_wake: Beacon::default(),
            rested: Box::default(),
        }
    }

    /// `doorbells` are those of the GPU `node`.
    pub fn create(
        &'static self,
        services: Services,
        node: Node,
        doorbells: &'static [AtomicU64],
        request: &mut CreateQueue,
    ) -> Result<()> {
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
        let doorbell = &doorbells[id];
        doorbell.store(NEVER_RUNG, Ordering::Release);
        let Services { debugging, devices, .. } = services;
        debugging.open_queue(id, request);
        let queue = Arc::new(Queue {
            services,
            id,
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
            cancel: Cancel::default(),
            wake: Beacon::default(),
            _counted: Counted::new(node, Figure::Queues, 1),
        });
        let served = queue.clone();
        let serve = move || in_driver(|| self.serve(&served).unwrap_or_else(|halt| errors::deliver(halt, &served)));
        let thread =
            self.affinity.spawn(if format == Format::Sdma { "wavetank copy" } else { "wavetank queue" }, serve)?;
        if id == slots.len() {
            slots.push(None);
        }
        slots[id] = Some((queue.clone(), thread));
        drop(slots);
        queue.announce(QueueEvent::Opened);

        self.poller.call_once(|| {
            self.affinity
                .spawn("wavetank poll", move || in_driver(|| self.poll(debugging, devices)))
                .expect("a thread has just been started");
        });
        self.expect_work();
        (request.queue_id, request.doorbell_offset) = (id as u32, doorbell_offset);
        Ok(())
    }

    /// Runs a queue's packets until it is destroyed or halts.
    fn serve(&self, queue: &Queue) -> std::result::Result<(), Halt> {
        let mut position = 0;
        let mut pm4 = pm4::Processor::new(queue);
        while let Some(doorbell) = queue.next_ring() {
            match queue.format {
                Format::Aql => aql::run(queue, &mut pm4, &mut position, doorbell)?,
                Format::Pm4 => pm4.run_ring(&mut position, doorbell)?,
                Format::Sdma => sdma::run(queue, &mut position, doorbell)?,
            }
            queue.busy.store(false, Ordering::Release);
            self.rested.announce();
            if queue.polled.swap(false, Ordering::Relaxed) {
                self.expect_work();
            }
        }
        Ok(())
    }

    /// Ends whatever the queue is running. When this returns, it touches memory no more.
    pub fn destroy(&self, id: u32) -> Result<()> {
        self.find(id)?.services.debugging.close_queue(id as usize);
        let (queue, thread) = lock(&self.slots).get_mut(id as usize).and_then(Option::take).ok_or(Errno::INVALID)?;
        queue.cancel.cancel();
        queue.wake.announce();
        queue.services.events.progress.announce();
        thread.join().map_err(|_| Errno(libc::EIO))
    }

    /// Each AQL queue that has been used, with the index of the last packet submitted to it.
    pub fn submitted(&self) -> Vec<(u64, u64)> {
        let slots = lock(&self.slots);
        let queues = slots.iter().flatten().map(|(queue, _)| queue).filter(|queue| queue.format == Format::Aql);
        let rung = queues.map(|queue| (queue.read_pointer, queue.doorbell.load(Ordering::Acquire)));
        rung.filter(|&(_, last)| last != NEVER_RUNG).collect()
    }

    pub fn update(&self, request: &mut UpdateQueue) -> Result<()> {
        let queue = self.find(request.queue_id)?;
        *lock(&queue.ring) = Ring::new(request.ring, request.ring_size, request.percentage)?;
        queue.services.events.progress.announce();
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
        let gpu = queue.gpu();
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

    pub fn is_empty(&self) -> bool {
        lock(&self.slots).iter().all(Option::is_none)
    }

    /// Whether there has ever been one.
    pub fn were_used(&self) -> bool {
        self.poller.is_completed()
    }

    pub fn are_busy(&self) -> bool {
        let slots = lock(&self.slots);
        let mut running = slots.iter().flatten().filter(|(_, thread)| !thread.is_finished());
        running.any(|(queue, _)| queue.is_rung() || queue.busy.load(Ordering::Acquire))
    }

    /// Waits for all queues to run out of work, but no longer than this. Tells whether they have.
    pub fn wait_until_idle(&self, longest: Duration) -> bool {
        self.nudge();
        self.rested.wait_until(longest, || !self.are_busy());
        !self.are_busy()
    }

    /// The client has done something that often comes just before a doorbell that no hook sees.
    pub fn expect_work(&self) {
        if self.poller_dozing.swap(false, Ordering::Relaxed) {
            self.poller_wake.announce();
        }
    }

    fn poll(&self, debugging: &Debugging, devices: &[Device]) {
        const SHORTEST_NAP: Duration = Duration::from_micros(50);
        const DOZING_NAP: Duration = Duration::from_micros(300);
        const LONGEST_NAP: Duration = Duration::from_millis(40);
        let (mut last_work, mut is_debugged) = (Instant::now(), false);
        loop {
            let epoch = self.poller_wake.epoch();
            // Each look costs a running kernel some 25 microseconds of its core.
            let nap = (last_work.elapsed() / if self.are_busy() { 1 } else { 8 }).clamp(SHORTEST_NAP, LONGEST_NAP);
            self.poller_dozing.store(nap > DOZING_NAP, Ordering::Relaxed);
            self.poller_wake.sleep(epoch, nap);
            let was_debugged = std::mem::replace(&mut is_debugged, debugging.notice(devices));
            if is_debugged && !was_debugged {
                lock(&self.slots).iter().flatten().for_each(|(queue, _)| queue.cancel.regroup());
            }
            if self.wake_rung(true) || self.poller_wake.epoch() != epoch {
                last_work = Instant::now();
            }
        }
    }
}
