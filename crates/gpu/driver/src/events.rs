//! KFD's events: what threads sleep on, and how faults reach the runtime.

use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use wavetank_device::Device;
use wavetank_machine::{Beacon, lock};

use crate::abi::EventData;
use crate::errno::{Errno, Result};
use crate::memory::Guest;

/// `KFD_SIGNAL_EVENT_LIMIT`: the mailboxes in the event page. Signal events have ids below it.
pub(crate) const MAILBOXES: u32 = 4096;
const EMPTY_MAILBOX: u64 = u64::MAX;
/// How long a wait is held up that would only repeat what its thread has been told. The event thread of ROCm 6.4 and
/// later forgets the ages that it gets, so with an answer at once it would spin for as long as a stream is busy.
const REPEAT_DELAY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventKind {
    Signal,
    MemoryFault,
    HardwareException,
    /// A kind that never happens here, such as a change of topology.
    Other,
}

struct Event {
    kind: EventKind,
    auto_reset: bool,
    signaled: bool,
    /// Counts the times it was set, from 1.
    age: u64,
    /// Tells it from an earlier event with the same id.
    serial: u64,
    waiters: u32,
    /// The last thread that was given its age, and that age.
    told: Option<(ThreadId, u64)>,
    /// What a fault tells the waiter.
    details: [u32; 8],
}

/// An event as a wait first saw it.
struct Mark {
    serial: u64,
    /// The age that doesn't count as having come, and the one that is no news to the thread.
    age: u64,
    known_age: u64,
}

#[derive(Default)]
struct Table {
    events: rustc_hash::FxHashMap<u32, Event>,
    /// Ids of destroyed signal events.
    free: Vec<u32>,
    signal_ids: u32,
    created: u64,
    /// The guest address of the mailboxes.
    page: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Events {
    table: Mutex<Table>,
    changed: Condvar,
    /// Announces that a signal may have changed, to those who watch its value and not its event.
    pub progress: Beacon,
}

impl Events {
    pub fn set_page(&self, address: u64) {
        lock(&self.table).page = Some(address);
    }

    pub fn create(&self, kind: EventKind, auto_reset: bool) -> Result<u32> {
        let mut table = lock(&self.table);
        table.created += 1;
        let id = match kind {
            EventKind::Signal => match table.free.pop() {
                Some(id) => id,
                // Id 0 is left out, since a mailbox or an interrupt can't tell it from none.
                None if table.signal_ids + 1 == MAILBOXES => return Err(Errno(libc::ENOSPC)),
                None => {
                    table.signal_ids += 1;
                    table.signal_ids
                }
            },
            _ => 1 << 30 | table.created as u32,
        };
        let serial = table.created;
        let event =
            Event { kind, auto_reset, signaled: false, age: 1, serial, waiters: 0, told: None, details: [0; 8] };
        table.events.insert(id, event);
        Ok(id)
    }

    pub fn destroy(&self, id: u32) -> Result<()> {
        let mut table = lock(&self.table);
        let event = table.events.remove(&id).ok_or(Errno::INVALID)?;
        if event.kind == EventKind::Signal {
            table.free.push(id);
        }
        if event.waiters != 0 {
            self.changed.notify_all();
        }
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<()> {
        let mut table = lock(&self.table);
        let event = table.events.get_mut(&id).filter(|event| event.kind == EventKind::Signal).ok_or(Errno::INVALID)?;
        let has_waiters = event.set();
        drop(table);
        if has_waiters {
            self.changed.notify_all();
        }
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Result<()> {
        lock(&self.table).events.get_mut(&id).ok_or(Errno::INVALID)?.signaled = false;
        Ok(())
    }

    /// Sets the event that an interrupt names. Some senders give only part of the id, or none, so if its mailbox is
    /// empty the others are searched.
    pub fn interrupt(&self, devices: &[Device], id: u32) {
        let guest = Guest(&devices[0]);
        let (page, count) = {
            let table = lock(&self.table);
            (table.page, table.signal_ids)
        };
        let take_mail = |id: u32| {
            let mailbox = page.filter(|_| id <= count).map(|page| page + u64::from(id) * 8);
            mailbox.is_some_and(|mailbox| {
                guest.update(mailbox, 8, |_| EMPTY_MAILBOX).is_ok_and(|mail| mail as u32 == id && id != 0)
            })
        };
        if !take_mail(id) {
            for other in (1..=count).filter(|other| take_mail(*other)) {
                let _ = self.set(other);
            }
        }
        let _ = self.set(id);
        self.progress.announce();
    }

    /// Sets every event of a kind, and tells whether there was one.
    pub fn raise(&self, kind: EventKind, details: [u32; 8]) -> bool {
        let mut table = lock(&self.table);
        let mut heard = false;
        for event in table.events.values_mut().filter(|event| event.kind == kind) {
            event.details = details;
            event.set();
            heard = true;
        }
        self.changed.notify_all();
        heard
    }

    /// Waits for one or all of the events, and tells whether they came. Those that did get their results.
    pub fn wait(&self, awaited: &mut [EventData], all: bool, timeout: Option<Duration>) -> Result<bool> {
        let (began, thread) = (Instant::now(), thread::current().id());
        let mut table = lock(&self.table);
        if !awaited.iter().all(|data| table.events.contains_key(&data.event_id)) {
            return Err(Errno::INVALID);
        }
        let mut marks = Vec::with_capacity(awaited.len());
        for data in awaited.iter() {
            let event = table.events.get_mut(&data.event_id).expect("checked above");
            let missed = event.kind == EventKind::Signal && ![0, event.age].contains(&data.last_age());
            let is_repeat = missed && !event.signaled && event.told == Some((thread, event.age));
            let age = if event.signaled || missed { 0 } else { event.age };
            marks.push(Mark { serial: event.serial, age, known_age: if is_repeat { event.age } else { age } });
            event.signaled &= !event.auto_reset;
            event.waiters += 1;
        }
        let outcome = loop {
            let have_come = |age_of: fn(&Mark) -> u64| {
                let came = awaited.iter().zip(&marks).try_fold(0, |came, (data, mark)| {
                    let event = table.events.get(&data.event_id).filter(|event| event.serial == mark.serial)?;
                    Some(came + usize::from(event.age != age_of(mark)))
                })?;
                Some(came == awaited.len() || came != 0 && !all)
            };
            let (Some(came), Some(is_news)) = (have_come(|mark| mark.age), have_come(|mark| mark.known_age)) else {
                break Err(Errno(libc::EIO));
            };
            let longest = timeout.into_iter().chain(came.then_some(REPEAT_DELAY)).min();
            table = match longest.map(|longest| longest.saturating_sub(began.elapsed())) {
                _ if is_news => break Ok(true),
                Some(Duration::ZERO) => break Ok(came),
                Some(left) => self.changed.wait_timeout(table, left).expect("never poisoned").0,
                None => self.changed.wait(table).expect("never poisoned"),
            };
        };
        for (data, Mark { serial, age, .. }) in awaited.iter_mut().zip(marks) {
            let Some(event) = table.events.get_mut(&data.event_id).filter(|event| event.serial == serial) else {
                continue;
            };
            event.waiters -= 1;
            match event.kind {
                _ if event.age == age || outcome != Ok(true) => {}
                EventKind::Signal if data.last_age() != 0 => {
                    data.set_last_age(event.age);
                    event.told = Some((thread, event.age));
                }
                EventKind::Signal => {}
                _ => data.details = event.details,
            }
        }
        outcome
    }
}

impl Event {
    /// Returns whether anyone is waiting. An event that resets itself stays set only if nobody is.
    fn set(&mut self) -> bool {
        self.signaled = !self.auto_reset || self.waiters == 0;
        self.age += 1;
        self.waiters != 0
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    fn poll(events: &Events, event_id: u32, last_age: u64) -> (bool, u64) {
        let mut data = [EventData { event_id, ..EventData::new_zeroed() }];
        data[0].set_last_age(last_age);
        (events.wait(&mut data, false, Some(Duration::ZERO)).unwrap(), data[0].last_age())
    }

    #[test]
    fn an_event_that_resets_itself_is_seen_once() {
        let events = Events::default();
        let id = events.create(EventKind::Signal, true).unwrap();
        assert!(!poll(&events, id, 0).0);
        events.set(id).unwrap();
        assert!(poll(&events, id, 0).0);
        assert!(!poll(&events, id, 0).0);
    }

    #[test]
    fn an_age_shows_what_another_waiter_has_taken() {
        let events = Events::default();
        let id = events.create(EventKind::Signal, true).unwrap();
        events.set(id).unwrap();
        assert_eq!(poll(&events, id, 1), (true, 2));
        assert_eq!(poll(&events, id, 1), (true, 2));
        assert_eq!(poll(&events, id, 2), (false, 2));
    }

    #[test]
    fn a_thread_that_forgets_an_age_sleeps_and_gets_it_again() {
        let events = Events::default();
        let event_id = events.create(EventKind::Signal, true).unwrap();
        events.set(event_id).unwrap();
        assert_eq!(poll(&events, event_id, 1), (true, 2));
        let mut data = [EventData { event_id, ..EventData::new_zeroed() }];
        data[0].set_last_age(1);
        let began = Instant::now();
        assert_eq!((events.wait(&mut data, false, None), data[0].last_age()), (Ok(true), 2));
        assert!(began.elapsed() >= REPEAT_DELAY);
    }

    #[test]
    fn destroying_an_event_fails_its_waiter() {
        let events = Events::default();
        let event_id = events.create(EventKind::Signal, true).unwrap();
        std::thread::scope(|scope| {
            let waiter =
                scope.spawn(|| events.wait(&mut [EventData { event_id, ..EventData::new_zeroed() }], true, None));
            while lock(&events.table).events[&event_id].waiters == 0 {
                std::thread::yield_now();
            }
            events.destroy(event_id).unwrap();
            assert_eq!(waiter.join().unwrap(), Err(Errno(libc::EIO)));
        });
    }

    #[test]
    fn ids_run_out_and_come_back() {
        let events = Events::default();
        let ids: Vec<_> = std::iter::from_fn(|| events.create(EventKind::Signal, true).ok()).collect();
        assert_eq!(ids, Vec::from_iter(1..MAILBOXES));
        events.destroy(7).unwrap();
        assert_eq!(events.create(EventKind::Signal, true), Ok(7));
    }
}
