//! Reports two accesses that conflict. Where both write, that waits until the values are known.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

use wavetank_device::WaveId;
use wavetank_findings::{Bug, Party};
use wavetank_ir::Space;
use wavetank_machine::{MOST_WAVES, each_lane, lock};

use super::{Access, Lanes};
use crate::Kind;
use crate::agents::{Agent, WAVE_BITS};
use crate::host::holder;
use crate::order::{Habit, Lack, Queue};
use crate::sites::{Action, Class, Site};
use crate::watch::Watch;

/// How long another thread may take to get from its probe to its store, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    Unordered,
    /// The earlier access is ordered before the later one, but no wait covers it.
    InFlight,
    Fence(Lack),
    /// They synchronise, but one doesn't reach beyond its workgroup.
    NarrowScope,
    /// A loop waits for a write with a load that its cache can answer.
    StalePoll,
    Misaligned,
}

/// How far away the earlier access was made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whose {
    Wave,
    Workgroup,
    /// One that has ended, and is no longer known by name.
    SomeWorkgroup,
    Dispatch,
}

/// The earlier access.
#[derive(Clone, Copy)]
pub struct Other {
    pub site: Site,
    pub wave: WaveId,
    pub whose: Whose,
    /// Its wave's, in global memory.
    pub number: u64,
}

/// What a store of the running block is to be asked, once it has its values.
#[derive(Clone, Copy)]
pub struct Question {
    pub position: u32,
    /// A word, a bit for each of its bytes, and what it means if the store changes those. With none: whether lanes
    /// write different values to the same bytes.
    conflict: Option<(u64, u8, Problem, Other)>,
}

/// What a thread is running. Its marks are ahead of its stores.
#[derive(Default)]
#[repr(align(64))]
pub struct Running {
    /// The wave, and a count of blocks above that.
    block: AtomicU64,
    /// Whether it is waiting for another thread's stores.
    is_waiting: AtomicBool,
}

impl Running {
    #[inline]
    pub fn set(&self, wave: u64) {
        self.block.store(((self.block.load(Relaxed) >> WAVE_BITS) + 1) << WAVE_BITS | wave, Release);
    }

    /// Waits until another thread is past the block that it is running for a wave's workgroup, and tells whether it got
    /// there. Of threads that wait for each other, one gives way.
    fn outwait(&self, other: &Running, wave: u64) -> bool {
        let (first, start) = (other.block.load(Acquire), Instant::now());
        let is_there =
            || (first % (1 << WAVE_BITS)).abs_diff(wave) < MOST_WAVES as u64 && other.block.load(Acquire) == first;
        let gives_way = || other.is_waiting.load(Relaxed) && std::ptr::from_ref(self) < other;
        self.is_waiting.store(true, Relaxed);
        while is_there() && !gives_way() && start.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        self.is_waiting.store(false, Relaxed);
        !is_there()
    }
}

/// What a store is about to do.
pub struct Stores<'a> {
    /// Each lane's bytes: where one goes, its value, and the value that LDS has there.
    pub bytes_of: &'a dyn Fn(usize) -> arrayvec::ArrayVec<(u64, u8, u8), 16>,
    pub mask: u64,
}

impl Watch<'_> {
    /// Looks at what any store or atomic shows by itself.
    #[inline(always)]
    pub(super) fn check_store(&mut self, access: &Access, lanes: &Lanes) {
        (self.wave.last_write, self.wave.spare.matters) = (self.order.now, true);
        if access.site.space == Space::Global {
            self.wave.last_store = Some(access.site.pc);
        }
        if access.has_lanes {
            self.check_absent(lanes.mask, access.site.pc, "store");
        }
        if access.varies && lanes.spread.stride().is_none_or(|stride| stride < lanes.bytes) && lanes.may_collide() {
            self.thread.questions.push(Question { position: access.position, conflict: None });
        } else if access.site.is_update() && access.site.space == Space::Lds && super::global::is_misaligned(lanes) {
            self.dispatch.report(Kind::MisalignedAtomic, [access.site.pc, 0], || {
                let summary = format!("{} of LDS at an address that is no multiple of its size", access.site.role());
                Kind::MisalignedAtomic.bug(summary, vec![self.party(access, None)], "align the variable to its size")
            });
        }
    }

    pub(super) fn may_be_same_value(&self, access: &Access, other: &Other) -> bool {
        let both_store = access.site.action == Action::Write && other.site.action == Action::Write;
        both_store && access.site.bytes != 0 && !self.dispatch.checker.settings.same_value_races
    }

    /// A store that changes nothing can't disturb a read. Only one lane's store gets that credit, as when every
    /// workgroup sets the same variable, since whole arrays are often constant in tests.
    pub(super) fn may_rewrite(&self, access: &Access, lanes: &Lanes, other: &Other) -> bool {
        access.class == Class::Write
            && other.site.class() == Class::Read
            && other.whose != Whose::Dispatch
            && lanes.mask.count_ones() == 1
            && !self.dispatch.checker.settings.same_value_races
    }

    pub(super) fn ask(&mut self, access: &Access, word: u64, bytes: u8, problem: Problem, other: Other) {
        self.thread
            .questions
            .push(Question { position: access.position, conflict: Some((word, bytes, problem, other)) });
    }

    /// Answers the questions about a store.
    pub fn answer(&mut self, access: &Access, stores: &Stores) {
        let questions = std::mem::take(&mut self.thread.questions);
        let mut own = questions.iter().filter(|question| question.position == access.position).peekable();
        if own.peek().is_some() {
            let of_lane = |lane| (stores.bytes_of)(lane).into_iter().map(move |(at, new, old)| (at, lane, new, old));
            let mut bytes: Vec<_> = each_lane(stores.mask).flat_map(of_lane).collect();
            bytes.sort_unstable();
            let mut has_raced = false;
            for question in own {
                match question.conflict {
                    None => self.compare_lanes(access, &bytes),
                    Some(conflict) => has_raced = has_raced || self.compare_values(access, &bytes, conflict),
                }
            }
        }
        self.thread.questions = questions;
    }

    fn compare_values(
        &self,
        access: &Access,
        stored: &[(u64, usize, u8, u8)],
        (word, bytes, problem, other): (u64, u8, Problem, Other),
    ) -> bool {
        let changes = |&&(address, _, new, in_lds): &&(u64, usize, u8, u8)| {
            let mut old = [in_lds];
            (access.site.space == Space::Lds || self.memory.read(address, &mut old).is_ok()) && old[0] != new
        };
        let in_word = stored[stored.partition_point(|it| it.0 < word)..].iter().take_while(|it| it.0 < word + 4);
        let first_change = || in_word.clone().filter(|it| bytes >> (it.0 - word) & 1 != 0).find(changes);
        let has_landed = || {
            let threads = lock(&self.dispatch.checker.threads).clone();
            let mut others = threads.iter().filter(|thread| !std::sync::Arc::ptr_eq(thread, &self.thread.running));
            others.all(|thread| self.thread.running.outwait(thread, other.number))
        };
        let may_be_underway = other.whose != Whose::Wave && other.site.class().writes();
        if may_be_underway && first_change().is_some() && !has_landed() {
            return false;
        }
        let change = first_change();
        if access.site.space == Space::Global && stored.iter().all(|it| it.1 == stored[0].1) {
            self.dispatch.habits.note(access.site.pc, if change.is_some() { Habit::Changes } else { Habit::Rewrites });
        }
        change.inspect(|&&(address, lane, ..)| self.report_race(access, Some(lane), address, problem, &other)).is_some()
    }

    fn compare_lanes(&self, access: &Access, stored: &[(u64, usize, u8, u8)]) {
        let differs = |a: u8, b: u8| a != b || self.dispatch.checker.settings.same_value_races;
        let mut pairs = stored.array_windows();
        let Some(&[(address, first, ..), (_, second, ..)]) = pairs.find(|[a, b]| a.0 == b.0 && differs(a.2, b.2))
        else {
            return;
        };
        let kind = race_in(access.site.space);
        self.dispatch.report(kind, [access.site.pc; 2], || {
            let summary = format!("two lanes of one store write to {}, and either may win", place(access, address));
            let parties = vec![self.party(access, Some(second)), self.party(access, Some(first))];
            let help = "make the update atomic, or let only one work-item write";
            self.in_allocation(access, address, kind.bug(summary, parties, help))
        });
    }

    fn in_allocation(&self, access: &Access, address: u64, bug: Bug) -> Bug {
        let is_global = access.site.space == Space::Global;
        Bug { allocation: is_global.then(|| holder(self.dispatch.toolbox(), address)).flatten(), ..bug }
    }

    pub(super) fn report_race(
        &self,
        access: &Access,
        lane: Option<usize>,
        address: u64,
        problem: Problem,
        other: &Other,
    ) {
        let (this, earlier) = (&access.site, &other.site);
        let kind = match problem {
            Problem::Unordered => race_in(this.space),
            Problem::InFlight => Kind::MissingWait,
            Problem::Misaligned => Kind::MisalignedAtomic,
            _ => Kind::MissingFence,
        };
        let excuses = &self.excuses(this, problem, other);
        self.dispatch.report_unless(excuses, kind, [this.pc.min(earlier.pc), this.pc.max(earlier.pc)], || {
            let (summary, help) = self.explain(access, &place(access, address), problem, other);
            let party = Party {
                pc: earlier.pc,
                role: earlier.role(),
                wave: other.wave,
                is_of_other_dispatch: other.whose == Whose::Dispatch,
                ..Party::default()
            };
            let mut bug = kind.bug(summary, vec![self.party(access, lane), party], help);
            let note = "the earlier access may be that of another workgroup, which ran the same instruction";
            bug.notes.extend((other.whose == Whose::SomeWorkgroup).then(|| note.into()));
            self.in_allocation(access, address, bug)
        });
    }

    /// What the dispatch may yet show of two accesses, which would make them no bug.
    fn excuses(&self, this: &Site, problem: Problem, other: &Other) -> arrayvec::ArrayVec<(u64, Habit), 5> {
        let (read, write) = if this.class().writes() { (&other.site, this) } else { (this, &other.site) };
        let (is_plain_read, is_plain_write) = (read.class() == Class::Read, write.class() == Class::Write);
        let is_held_back = problem == Problem::NarrowScope && self.dispatch.caches.holds_back(write);
        let may_be_stale = matches!(problem, Problem::Unordered | Problem::Fence(_) | Problem::StalePoll);
        let is_own_race = may_be_stale && other.whose != Whose::Dispatch;
        let may_be_spare = is_plain_write && is_plain_read && this.space == Space::Global;
        if may_be_spare {
            self.note_reader(this, problem, other);
        }
        let all = [
            (may_be_spare, write.pc, Habit::MeetsSpareWave),
            (is_plain_read, read.pc, Habit::Repeats),
            (is_plain_read && write.is_update(), read.pc, Habit::StartsUpdate),
            (is_plain_write && is_held_back, write.pc, Habit::WritesBack),
            (is_plain_write && is_plain_read && is_own_race, write.pc, Habit::Rewrites),
        ];
        all.into_iter().filter(|it| it.0).map(|(_, pc, habit)| (pc, habit)).collect()
    }

    fn explain(&self, access: &Access, place: &str, problem: Problem, other: &Other) -> (String, String) {
        let (caches, is_near) = (self.dispatch.caches, other.whose == Whose::Wave);
        let (who, remedy) = match other.whose {
            Whose::Wave => ("waves", "put a barrier (__syncthreads) between the two, or make both atomic"),
            Whose::Dispatch => {
                ("dispatches", "put both on one stream, or order them with an event or a synchronisation")
            }
            _ => ("workgroups", "make both atomic, or give each workgroup its own elements"),
        };
        match problem {
            Problem::Unordered => {
                (format!("two {who} access {place} in no fixed order, and at least one writes"), remedy.into())
            }
            Problem::InFlight => {
                let wait = other.site.queue.unwrap_or(Queue::Lds).wait(caches.target);
                let verb = if access.class.writes() { "overwritten" } else { "read" };
                let what = if other.site.class().writes() { "a write to it" } else { "a read of it" };
                let before = match other.wave == self.wave.id {
                    true => "this instruction",
                    false => "the barrier or flag that lets the other wave go on",
                };
                let help = format!("put `{wait}` before {before}, with a count low enough to cover the earlier access");
                (format!("{place} is {verb} while {what} is still in flight"), help)
            }
            Problem::Fence(Lack { release, acquire }) => {
                let fence = if is_near { "__threadfence_block()" } else { "__threadfence()" };
                let [before, after] =
                    if is_near { ["the barrier"; 2] } else { ["it sets the flag", "it has seen the flag"] };
                let writer = format!("the writer needs {} before {before}", caches.release(&other.site, is_near));
                let reader = format!("the reader needs {} after {after}", caches.acquire(is_near));
                let (lacking, help) = match (release, acquire) {
                    (true, true) => (
                        "the writer lacks a release fence, and the reader an acquire fence",
                        format!("{writer}, and {reader}"),
                    ),
                    (true, false) => ("the writer lacks a release fence", writer),
                    _ => ("the reader lacks an acquire fence", reader),
                };
                (format!("{place} passes between two {who}, but {lacking}"), format!("{help}; {fence} does that"))
            }
            Problem::NarrowScope => (
                format!("two {who} synchronise through {place}, but the scope of an access ends at its workgroup"),
                "make both accesses atomic at device scope (__HIP_MEMORY_SCOPE_AGENT)".into(),
            ),
            Problem::StalePoll => (
                format!("a loop waits for a write to {place} with a load that its own cache can answer"),
                "make the load atomic, at a scope that includes the writer".into(),
            ),
            Problem::Misaligned => (
                format!("two {who} synchronise through {place}, which is not aligned to its size, so a value may tear"),
                "align the variable to its size".into(),
            ),
        }
    }

    pub(super) fn report_outsider(&self, access: &Access, lanes: &Lanes, address: u64, agent: &Agent, is_write: bool) {
        if self.dispatch.follows_host() {
            return;
        }
        self.dispatch.report(Kind::GlobalRace, [access.site.pc, 0], || {
            let (label, verb) = (agent.label.as_deref().unwrap_or_default(), if is_write { "writes" } else { "reads" });
            let summary = format!("a kernel accesses {address:#x} in no fixed order with {label}, which {verb} it");
            let help = "put both on one stream, or order them with an event or a synchronisation";
            let parties = vec![self.party(access, lanes.lane_at(address))];
            self.in_allocation(access, address, Kind::GlobalRace.bug(summary, parties, help))
        });
    }
}

fn race_in(space: Space) -> Kind {
    if space == Space::Lds { Kind::LdsRace } else { Kind::GlobalRace }
}

fn place(access: &Access, address: u64) -> String {
    if access.site.space == Space::Lds { format!("LDS byte {address}") } else { format!("{address:#x}") }
}
