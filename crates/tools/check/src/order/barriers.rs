//! What barriers pass on. A wave publishes its progress when it signals, and takes the others' when it next runs after
//! its wait.

use wavetank_ir::{Event, Gws};

use super::Workgroup;
use super::progress::{Clock, Progress, Time};

const WORKGROUP: i32 = -1;
const CLUSTER: i32 = -3;
const MOST_NAMED: i32 = 16;
/// Waves are at most two rounds apart, and the round before those is still looked at.
const ROUNDS: usize = 4;

/// A place where waves of several workgroups meet.
#[derive(Clone, Copy)]
pub enum Meeting {
    Cluster,
    Grid(u32),
}

#[derive(Clone, Copy)]
enum Awaited {
    Round(u32),
    Named(usize),
    Others(Meeting),
}

/// A wave's part in the barriers.
#[derive(Clone, Default)]
pub(super) struct Member {
    signals: u32,
    waits: u32,
    /// What it knew when it last signalled.
    signalled: Clock,
    joined: Option<usize>,
    awaited: Option<Awaited>,
    has_ended: bool,
}

#[derive(Clone, Default)]
struct Round {
    /// From 1.
    number: u32,
    clock: Clock,
    /// A clock that it holds already.
    base: Clock,
}

#[derive(Clone, Default)]
struct Named {
    members: u32,
    signalled: u32,
    gathering: Clock,
    completed: Clock,
}

#[derive(Default)]
pub(super) struct Barriers {
    rounds: [Round; ROUNDS],
    /// The last round that any wave has got past.
    passed: u32,
    /// Waves that have ended, with the first round that can't complete without that.
    departures: Vec<(usize, u32)>,
    named: Vec<Named>,
}

impl Barriers {
    pub fn reset(&mut self) {
        if self.rounds[1].number != 0 {
            self.rounds = Default::default();
        }
        self.passed = 0;
        self.departures.clear();
        self.named.clear();
    }

    fn named(&mut self, id: i32) -> Option<usize> {
        let index = (1..=MOST_NAMED).contains(&id).then_some(id as usize)?;
        self.named.resize_with(self.named.len().max(index + 1), Named::default);
        Some(index)
    }
}

impl Named {
    fn complete_if_due(&mut self) {
        if self.signalled != 0 && self.signalled >= self.members {
            (self.signalled, self.completed) = (0, self.gathering.clone());
        }
    }
}

impl Workgroup {
    /// Follows what a wave asks of the device. Gives the place where it thereby releases to other workgroups.
    pub fn event(&mut self, wave: usize, event: Event, operand: u64) -> Option<Meeting> {
        let (id, members) = (operand as i32, (operand >> 32) as u32);
        if matches!(event, Event::Barrier | Event::BarrierSignal) && id == WORKGROUP {
            self.signal(wave);
        }
        let (count, progress) = (self.waves.len(), self.local_progress(wave));
        let (own, barriers) = (&mut self.waves[wave], &mut self.barriers);
        match (event, id) {
            (Event::Barrier | Event::BarrierWait, WORKGROUP) => {
                own.member.waits = own.member.signals;
                own.member.awaited = Some(Awaited::Round(own.member.signals));
            }
            (Event::BarrierSignal, CLUSTER) => return Some(Meeting::Cluster),
            (Event::BarrierWait, CLUSTER) => own.member.awaited = Some(Awaited::Others(Meeting::Cluster)),
            (Event::BarrierWait, 1..) => own.member.awaited = own.member.joined.map(Awaited::Named),
            (Event::BarrierJoin, _) => own.member.joined = barriers.named(id),
            (Event::BarrierInit | Event::BarrierSignal, _) => {
                let named = barriers.named(id).map(|index| &mut barriers.named[index])?;
                named.members = if members == 0 { named.members } else { members };
                named.signalled = if event == Event::BarrierInit { 0 } else { named.signalled + 1 };
                if event == Event::BarrierSignal {
                    named.gathering.join(&own.seen);
                    named.gathering.edit(count)[wave].join(&progress);
                    named.complete_if_due();
                }
            }
            (Event::BarrierLeave, _) => {
                let named = &mut barriers.named[own.member.joined.take()?];
                named.members = named.members.saturating_sub(1);
                named.complete_if_due();
            }
            (Event::Gws(operation), _) => {
                let waits = matches!(operation, Gws::Barrier | Gws::Acquire);
                own.member.awaited = waits.then_some(Awaited::Others(Meeting::Grid(id as u32)));
                return Some(Meeting::Grid(id as u32));
            }
            _ => {}
        }
        None
    }

    fn signal(&mut self, wave: usize) {
        let (count, progress) = (self.waves.len(), self.local_progress(wave));
        let own = &mut self.waves[wave];
        own.member.signals += 1;
        own.member.signalled = own.seen.clone();
        let (number, round) = (own.member.signals, &mut self.barriers.rounds[own.member.signals as usize % ROUNDS]);
        if round.number != number {
            *round = Round { number, clock: own.seen.clone(), base: own.seen.clone() };
        } else if !round.base.is_same(&own.seen) {
            round.clock.join(&own.seen);
        }
        round.clock.edit(count)[wave].join(&progress);
    }

    /// A wave that ends has finished all that it began, and no longer holds up the barrier.
    pub fn end(&mut self, wave: usize) {
        let member = &mut self.waves[wave].member;
        member.has_ended = true;
        self.barriers.departures.push((wave, member.signals + 1));
    }

    /// How many rounds of the workgroup's barrier have completed.
    #[inline]
    pub fn rounds(&self) -> u32 {
        self.barriers.passed
    }

    #[inline]
    pub fn signals(&self, wave: usize) -> u32 {
        self.waves[wave].member.signals
    }

    #[inline]
    pub fn is_waiting(&self, wave: usize) -> bool {
        self.waves[wave].member.awaited.is_some()
    }

    /// A wave runs again after its wait. Gives the place where it has thereby acquired from other workgroups.
    pub fn pass(&mut self, wave: usize) -> Option<Meeting> {
        self.version = self.version.wrapping_add(1);
        match self.waves[wave].member.awaited.take()? {
            Awaited::Others(meeting) => return Some(meeting),
            Awaited::Named(index) => self.waves[wave].seen.join(&self.barriers.named[index].completed),
            Awaited::Round(number) => {
                if self.barriers.passed < number {
                    self.complete(number);
                }
                let (own, round) = (&mut self.waves[wave], &self.barriers.rounds[number as usize % ROUNDS]);
                if own.seen.is_same(&own.member.signalled) && round.number == number {
                    own.seen = round.clock.clone();
                } else {
                    own.seen.join(&round.clock);
                }
            }
        }
        None
    }

    fn complete(&mut self, number: u32) {
        let (count, Barriers { rounds, passed, departures, .. }) = (self.waves.len(), &mut self.barriers);
        *passed = number;
        let clock = &mut rounds[number as usize % ROUNDS].clock;
        for (wave, _) in departures.extract_if(.., |&mut (_, first)| first <= number) {
            clock.join(&self.waves[wave].seen);
            clock.edit(count)[wave].join(&Progress::through(Time::MAX));
        }
        // A wave that has signalled a split barrier may go on without knowing of this round.
        let all_wait = self.waves.iter().all(|wave| wave.member.has_ended || wave.member.waits >= number);
        let clock = &rounds[(number - u32::from(!all_wait)) as usize % ROUNDS].clock;
        let unsettled = self.waves.iter().enumerate().map(|(index, wave)| {
            let first = clock.of(index).finished[..4].iter().copied().min().unwrap_or(0);
            if first > wave.latest { self.now + 1 } else { first }
        });
        self.settled = (clock.clone(), unsettled.min().unwrap_or(0).max(self.settled.1));
    }
}
