//! Decides what it means that an access to global memory meets an earlier one: nothing, a race, or a missing fence.

use wavetank_ir::{Ordering, Scope};

use super::global::is_misaligned;
use super::marks::{Mark, Suspect};
use super::races::{Other, Problem, Whose};
use super::{Access, Lanes};
use crate::order::{Lack, Release};
use crate::sites::{Action, Class, Site};
use crate::watch::Watch;

/// An earlier access of the same dispatch, and the present one.
struct Pair<'a> {
    mark: Mark,
    earlier: Site,
    later: &'a Site,
    address: u64,
    workgroup: u64,
    /// The earlier wave's number in its workgroup.
    member: usize,
    is_within_workgroup: bool,
    is_within_cluster: bool,
}

impl Watch<'_> {
    #[inline(never)]
    pub(super) fn judge_suspects(&mut self, access: &Access, lanes: &Lanes) {
        let mut suspects = std::mem::take(&mut self.thread.suspects);
        let mut last: Option<(Mark, Option<(Problem, Other)>)> = None;
        for suspect in suspects.drain(..) {
            let known = last.filter(|(mark, _)| mark.is_from(suspect.mark));
            let verdict = known.map_or_else(|| self.judge(access, lanes, suspect), |(_, verdict)| verdict);
            last = Some((suspect.mark, verdict));
            match verdict {
                Some((problem, other))
                    if self.may_be_same_value(access, &other) || self.may_rewrite(access, lanes, &other) =>
                {
                    let words = wavetank_machine::each_lane(suspect.mark.words.into());
                    for address in words.map(|word| suspect.granule + 4 * word as u64) {
                        self.ask(access, address, suspect.mark.bytes(), problem, other);
                    }
                }
                Some((problem, other)) if known.is_none() => {
                    let address = suspect.address();
                    self.report_race(access, lanes.lane_at(address), address, problem, &other);
                }
                _ => {}
            }
        }
        self.thread.suspects = suspects;
    }

    fn judge(&mut self, access: &Access, lanes: &Lanes, suspect: Suspect) -> Option<(Problem, Other)> {
        let (mark, agent) = (suspect.mark, self.agent_of(suspect.mark.wave()));
        let is_own = agent.waves == self.dispatch.agent.waves;
        if !is_own && self.dispatch.follows(&agent) {
            self.thread.followed_waves = agent.follows_from..agent.waves.end;
            return None;
        }
        let (earlier, id) = (self.site(mark.site())?, agent.id_of(mark.wave()));
        let whose = match (is_own, mark.is_merged()) {
            (false, _) => Whose::Dispatch,
            (true, true) => Whose::SomeWorkgroup,
            (true, false) if self.wave.workgroup.contains(&mark.wave()) => Whose::Wave,
            (true, false) => Whose::Workgroup,
        };
        let other = Other { site: earlier, wave: id, whose, number: mark.wave() };
        let cluster = self.dispatch.running.planned().grid.cluster;
        let pair = Pair {
            mark,
            earlier,
            later: &access.site,
            address: suspect.address(),
            workgroup: agent.workgroup_of(mark.wave()),
            member: id.wave as usize,
            is_within_workgroup: whose == Whose::Wave,
            is_within_cluster: is_own
                && (0..3)
                    .all(|axis| id.workgroup[axis] / cluster[axis] == self.wave.id.workgroup[axis] / cluster[axis]),
        };
        if whose == Whose::Wave && mark.time < self.order.seen(self.wave.index()).of(pair.member).issued {
            return Some((Problem::Fence(self.lack_within_workgroup(&pair)?), other));
        }
        let problem = match self.as_synchronisation(access, lanes, &pair) {
            Some(Some(problem)) if is_own && self.is_ordered(&pair) => self.lack(&pair).map(|_| problem),
            Some(Some(problem)) => Some(problem),
            Some(None) if whose == Whose::Workgroup => self.unfinished_payload(&pair),
            Some(None) => None,
            None if !is_own => {
                if earlier.class() == Class::Read && self.memory.code(earlier.pc, 4).is_none() {
                    wavetank_machine::lock(&self.dispatch.foreign_reads).insert(earlier, agent.stamp);
                }
                Some(Problem::Unordered)
            }
            // Which of the merged workgroups touched these bytes is lost, so any acquire may have been from that one.
            None if mark.is_merged() => self.knows_nothing().then_some(Problem::Unordered),
            None => match self.lack(&pair) {
                Some(lack) if self.is_ordered(&pair) => self.needs_fences(pair.address).then_some(Problem::Fence(lack)),
                Some(_) if self.may_follow_through_host(pair.workgroup, pair.address, |it| pair.is_ordered_by(it)) => {
                    None
                }
                Some(_) => Some(Problem::Unordered),
                None => None,
            },
        };
        Some((problem?, other))
    }

    /// If both accesses are meant to meet in any order: what is wrong with that, if anything.
    fn as_synchronisation(&mut self, access: &Access, lanes: &Lanes, pair: &Pair) -> Option<Option<Problem>> {
        let (caches, is_near) = (self.dispatch.caches, pair.is_within_workgroup);
        let (earlier, later) = (&pair.earlier, pair.later);
        let (plain, atomic) = match (earlier.class().is_atomic(), later.class().is_atomic()) {
            (true, false) => (later, earlier),
            _ => (earlier, later),
        };
        let is_narrow = !is_near && (earlier.is_narrow() || later.is_narrow());
        let is_torn = earlier.bytes == later.bytes && is_misaligned(lanes);
        let as_atomics = if is_narrow { Some(Problem::NarrowScope) } else { is_torn.then_some(Problem::Misaligned) };
        if plain.class().is_atomic() {
            return Some(as_atomics);
        }
        if plain.action == Action::Write && caches.may_be_atomic(plain, is_near) && atomic.class().is_atomic() {
            let awaits = matches!(atomic.action, Action::Read | Action::CompareSwap) || self.polling(atomic).is_some();
            if awaits || atomic.action == Action::Write {
                return Some(as_atomics);
            }
        }
        let (read, write) =
            if later.class().writes() && earlier.action != Action::Write { (earlier, later) } else { (later, earlier) };
        if read.action == Action::Write {
            return None;
        }
        if read.class() == Class::Read && write.is_update() && self.starts_update(read) {
            return Some(None);
        }
        let polling =
            self.polling_now(access, read).filter(|_| read.action == Action::Read || write.action == Action::Write)?;
        if read == later {
            self.acquire_after(access, lanes);
        }
        let is_stale = read.scope < if is_near { Scope::Workgroup } else { Scope::Device } && !polling.invalidates;
        Some(match is_near {
            true => (is_stale && caches.workgroup_invalidates).then_some(Problem::StalePoll),
            false if !self.needs_fences(pair.address) => None,
            false if is_stale => Some(Problem::StalePoll),
            false => caches.holds_back(write).then_some(Problem::NarrowScope),
        })
    }

    /// Data that passes wholly through coherent accesses needs no fence, but its store must finish before the flag's.
    fn unfinished_payload(&mut self, pair: &Pair) -> Option<Problem> {
        let is_payload = pair.earlier.action == Action::Write && pair.later.action == Action::Read;
        if !is_payload || pair.is_within_cluster {
            return None;
        }
        let is_announced = self.follows_release(pair.workgroup, false, |release| pair.is_ordered_by(release));
        let is_finished = |release: &Release| pair.is_released_by(release, false);
        let is_lost = is_announced && !self.follows_release(pair.workgroup, false, is_finished);
        // A flag that is itself awaited may come in any order.
        (is_lost && self.polling(pair.later).is_none())
            .then_some(Problem::Fence(Lack { release: true, acquire: false }))
    }

    fn lack_within_workgroup(&self, pair: &Pair) -> Option<Lack> {
        let (index, time) = (self.wave.index(), pair.mark.time);
        let release = !self.order.seen(index).of(pair.member).has_stored(time, pair.earlier.queue);
        let acquire = self.dispatch.caches.workgroup_invalidates
            && pair.later.action == Action::Read
            && pair.later.ordering == Ordering::Plain
            && !self.order.has_invalidated_since(index, pair.member, time);
        (release || acquire).then_some(Lack { release, acquire })
    }

    fn is_ordered(&mut self, pair: &Pair) -> bool {
        self.follows_at_all(pair.workgroup, false, |release| pair.is_ordered_by(release))
    }

    /// What is missing for the later access to follow the earlier one, and to see what that wrote.
    fn lack(&mut self, pair: &Pair) -> Option<Lack> {
        let caches = self.dispatch.caches;
        let was_write = pair.earlier.class().writes() && (!pair.is_within_workgroup || caches.workgroup_waits);
        let needs_write_back = caches.holds_back(&pair.earlier) && !pair.is_within_cluster;
        let needs_invalidation = was_write
            && !pair.is_within_workgroup
            && pair.later.action == Action::Read
            && pair.later.scope < Scope::Device;
        let is_released = |release: &Release| match was_write {
            true => pair.is_released_by(release, needs_write_back),
            false => pair.is_ordered_by(release),
        };
        if self.follows_at_all(pair.workgroup, needs_invalidation, is_released) {
            return None;
        }
        let release = !self.follows_at_all(pair.workgroup, false, is_released);
        let is_acquired = |this: &mut Self| this.follows_at_all(pair.workgroup, true, |it| pair.is_ordered_by(it));
        Some(Lack { release, acquire: needs_invalidation && (!release || !is_acquired(self)) })
    }
}

impl Pair<'_> {
    fn is_ordered_by(&self, release: &Release) -> bool {
        self.mark.time < release.progress_of(self.member).issued
    }

    fn is_released_by(&self, release: &Release, needs_write_back: bool) -> bool {
        let (progress, time) = (release.progress_of(self.member), self.mark.time);
        // Accesses to one address stay in order, so a release needs no fence for its own.
        let is_same_address = release.overlaps(&(self.address..self.address + 1));
        let is_itself = self.earlier.scope >= Scope::Device && is_same_address;
        // Whoever follows a plain store that has served as a flag has seen it.
        let is_flag =
            self.earlier.class() == Class::Write && release.wave == self.member && progress.issued == time + 1;
        match needs_write_back {
            _ if !self.is_ordered_by(release) => false,
            _ if is_flag && is_same_address => true,
            true => time < progress.written_back,
            false => is_itself || progress.has_stored(time, self.earlier.queue),
        }
    }
}
