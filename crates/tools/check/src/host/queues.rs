//! Which dispatches happen before which, by HSA's queues and signals. This counts where no call of HIP promises less.
//!
//! A packet follows the earlier ones of its queue, what the signals that it waits for stand for, and what the host had
//! seen complete when it submitted the packet. The host counts as one thread. Where a link can't be observed it is
//! assumed, which may hide a race but never invents one.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wavetank_device::tool::{HostEvent, QueueEvent, Toolbox};

use super::clock::{Clock, Lines, Point};

#[derive(Default)]
pub struct Queues {
    /// Without an HSA runtime, each dispatch follows all that have begun.
    pub has_runtime: bool,
    lines: FxHashMap<u64, usize>,
    /// Every dispatch that has begun.
    begun: Clock,
    /// What the host has seen complete.
    host: Clock,
    /// What any signal has announced.
    signalled: Clock,
    signals: FxHashMap<u64, Signal>,
    queues: FxHashMap<u64, Queue>,
}

#[derive(Default)]
struct Signal {
    /// It only grows: whatever a signal stood for before it was reused has long been waited for.
    clock: Clock,
    is_completed_by_packets: bool,
    /// Whether the host hasn't looked since the clock last grew.
    is_news: bool,
    /// Whether the runtime's own thread waits for it, to call a handler.
    has_handler: bool,
}

#[derive(Default)]
struct Queue {
    /// What the running packet follows.
    clock: Clock,
    /// What the host had seen when it submitted the packets up to each index, for those that it has seen more since.
    submissions: VecDeque<(u64, Clock)>,
}

impl Queues {
    pub fn host_event(&mut self, event: HostEvent, toolbox: &Toolbox) {
        match event {
            HostEvent::HasRuntime => self.has_runtime = true,
            HostEvent::Saw(signal) => self.host_sees(signal, toolbox),
            HostEvent::SawSeveral => self.host_learns(&self.signalled.clone(), toolbox),
            HostEvent::Changing(signal) => self.signals.entry(signal).or_default().clock.join(&self.host),
            HostEvent::Handles(signal, has_handler) => {
                self.signals.entry(signal).or_default().has_handler = has_handler;
                if has_handler {
                    self.host_sees(signal, toolbox);
                }
            }
        }
    }

    pub fn queue_event(&mut self, queue: u64, event: QueueEvent, toolbox: &Toolbox) {
        let Queue { clock, submissions } = self.queues.entry(queue).or_default();
        match event {
            QueueEvent::Opened => _ = self.queues.remove(&queue),
            QueueEvent::Reserved { .. } => {}
            QueueEvent::Packet(index) => {
                while submissions.pop_front_if(|(last, _)| *last < index).is_some() {}
                clock.join(submissions.front().map_or(&self.host, |(_, seen)| seen));
            }
            QueueEvent::Acquired(signal) => {
                // It may have been any kernel that changed a signal which no packet completes.
                let signal = self.signals.get(&signal).filter(|signal| signal.is_completed_by_packets);
                clock.join(signal.map_or(&self.begun, |signal| &signal.clock));
            }
            QueueEvent::Releasing(signal) => {
                let clock = clock.clone();
                self.complete(signal, &clock, toolbox);
            }
            QueueEvent::CopyReleasing(signal) => self.complete(signal, &self.signalled.clone(), toolbox),
        }
    }

    /// Adds a dispatch to its queue, and gives those that it follows.
    pub fn begin(&mut self, queue: u64, lines: &mut Lines) -> (Point, Clock) {
        let line = *self.lines.entry(queue).or_insert_with(|| lines.add());
        let point = lines.next_on(line);
        let clock = &mut self.queues.entry(queue).or_default().clock;
        let earlier = clock.clone();
        clock.add(point.into());
        self.begun.join(clock);
        (point, earlier)
    }

    /// For a dispatch that may wait or signal through plain memory: its queue follows all that have begun, and the host
    /// may know of whatever the queue had followed.
    pub fn meet_all(&mut self, queue: u64, toolbox: &Toolbox) {
        let known = self.queues.entry(queue).or_default().clock.clone();
        self.follow_all(queue);
        self.host_learns(&known, toolbox);
    }

    pub fn follow_all(&mut self, queue: u64) {
        self.queues.entry(queue).or_default().clock.join(&self.begun);
    }

    fn complete(&mut self, address: u64, clock: &Clock, toolbox: &Toolbox) {
        self.signalled.join(clock);
        let signal = self.signals.entry(address).or_default();
        signal.clock.join(clock);
        (signal.is_completed_by_packets, signal.is_news) = (true, true);
        if signal.has_handler {
            self.host_sees(address, toolbox);
        }
    }

    fn host_sees(&mut self, address: u64, toolbox: &Toolbox) {
        if let Some(signal) = self.signals.get_mut(&address).filter(|signal| signal.is_news) {
            signal.is_news = false;
            let clock = signal.clock.clone();
            self.host_learns(&clock, toolbox);
        }
    }

    /// The packets that are already submitted don't follow what the host learns now.
    fn host_learns(&mut self, clock: &Clock, toolbox: &Toolbox) {
        for (queue, last) in toolbox.host().map(|host| host.submitted()).unwrap_or_default() {
            let submissions = &mut self.queues.entry(queue).or_default().submissions;
            if submissions.back().is_none_or(|(known, _)| *known < last) {
                submissions.push_back((last, self.host.clone()));
            }
        }
        self.host.join(clock);
    }
}
