//! Which dispatches happen before which.
//!
//! A packet follows the earlier ones of its queue, what the signals that it waits for stand for, and what the host had
//! seen complete when it submitted the packet. The host counts as one thread. Where a link can't be observed it is
//! assumed, which may hide a race but never invents one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetank_device::Clock;
use wavetank_machine::lock;

use crate::abi::NEVER_RUNG;

#[derive(Default)]
pub(crate) struct HostOrder {
    state: Mutex<State>,
    /// Whether the client is an HSA runtime. Other clients wait in ways that no hook sees.
    has_runtime: AtomicBool,
}

#[derive(Default)]
struct State {
    /// What the host has seen complete.
    host: Clock,
    /// What any signal has announced.
    signalled: Clock,
    /// By the address of the value.
    signals: FxHashMap<u64, Signal>,
    /// The AQL queues. A doorbell holds the index of the last packet that was submitted.
    queues: Vec<(Arc<QueueOrder>, &'static AtomicU64)>,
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

impl State {
    fn host_learns(&mut self, clock: &Clock) {
        for (order, doorbell) in &self.queues {
            match doorbell.load(Ordering::Acquire) {
                NEVER_RUNG => {}
                last => order.note_submitted(last, &self.host),
            }
        }
        self.host.join(clock);
    }

    fn host_sees(&mut self, value: u64) {
        if let Some(signal) = self.signals.get_mut(&value).filter(|signal| signal.is_news) {
            signal.is_news = false;
            let clock = signal.clock.clone();
            self.host_learns(&clock);
        }
    }
}

impl HostOrder {
    pub fn add_queue(&self, order: &Arc<QueueOrder>, doorbell: &'static AtomicU64) {
        lock(&self.state).queues.push((order.clone(), doorbell));
    }

    pub fn remove_queue(&self, order: &Arc<QueueOrder>) {
        lock(&self.state).queues.retain(|(other, _)| !Arc::ptr_eq(order, other));
    }

    pub fn note_runtime(&self) {
        self.has_runtime.store(true, Ordering::Relaxed);
    }

    pub fn has_runtime(&self) -> bool {
        self.has_runtime.load(Ordering::Relaxed)
    }

    /// The host has loaded a signal's value.
    pub fn host_sees(&self, value: u64) {
        lock(&self.state).host_sees(value);
    }

    /// The host may know of these dispatches, by means that aren't observed.
    pub fn host_learns(&self, clock: &Clock) {
        lock(&self.state).host_learns(clock);
    }

    /// The host is about to change a signal's value.
    pub fn host_changes(&self, value: u64) {
        let state = &mut *lock(&self.state);
        state.signals.entry(value).or_default().clock.join(&state.host);
    }

    pub fn set_handler(&self, value: u64, has_handler: bool) {
        let mut state = lock(&self.state);
        state.signals.entry(value).or_default().has_handler = has_handler;
        if has_handler {
            state.host_sees(value);
        }
    }

    /// A packet that follows `clock` is about to change a signal's value.
    pub fn complete(&self, value: u64, clock: &Clock) {
        let mut state = lock(&self.state);
        state.signalled.join(clock);
        let signal = state.signals.entry(value).or_default();
        signal.clock.join(clock);
        (signal.is_completed_by_packets, signal.is_news) = (true, true);
        if signal.has_handler {
            state.host_sees(value);
        }
    }

    /// What a signal stands for; `None` if it may have been a kernel that changed it.
    pub fn announced_by(&self, value: u64) -> Option<Clock> {
        let state = lock(&self.state);
        state.signals.get(&value).filter(|signal| signal.is_completed_by_packets).map(|signal| signal.clock.clone())
    }

    /// What all signals together stand for.
    pub fn signalled(&self) -> Clock {
        lock(&self.state).signalled.clone()
    }
}

#[derive(Default)]
pub(crate) struct QueueOrder {
    /// What the running packet follows.
    clock: Mutex<Clock>,
    /// What the host had seen when it submitted the packets up to each index, for those that it has seen more since.
    submissions: Mutex<VecDeque<(u64, Clock)>>,
}

impl QueueOrder {
    fn note_submitted(&self, last: u64, host: &Clock) {
        let mut submissions = lock(&self.submissions);
        if submissions.back().is_none_or(|(known, _)| *known < last) {
            submissions.push_back((last, host.clone()));
        }
    }

    pub fn begin_packet(&self, host: &HostOrder, index: u64) {
        let state = lock(&host.state);
        let mut submissions = lock(&self.submissions);
        while submissions.pop_front_if(|(last, _)| *last < index).is_some() {}
        self.follow(submissions.front().map_or(&state.host, |(_, clock)| clock));
    }

    pub fn follow(&self, clock: &Clock) {
        lock(&self.clock).join(clock);
    }

    pub fn clock(&self) -> Clock {
        lock(&self.clock).clone()
    }
}
