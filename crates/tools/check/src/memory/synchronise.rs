//! A wave's releases and acquires in global memory, and what it knows by them.

use std::ops::Range;
use std::sync::Arc;

use wavetank_machine::lock;

use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Mark};
use super::shadow::Page;
use super::{Access, Lanes};
use crate::agents::Agent;
use crate::host::{holder_or_pages, is_device_only_at, is_runtimes};
use crate::order::{Acquire, Clock, Habit, Knowledge, Meeting, Polling, Progress, Release, Time};
use crate::sites::{Action, Class, Site};
use crate::watch::Watch;

/// Barriers between workgroups count as addresses from here, which no memory has.
const MEETINGS: u64 = 1 << 62;

/// A read of some bytes.
#[derive(Clone, Default)]
pub struct Reading {
    pub bytes: Range<u64>,
    pub site: u32,
    pub time: Time,
}

/// A wave's last plain reads.
#[derive(Default)]
pub struct Reads {
    pub(super) ring: [Reading; 4],
    count: usize,
}

impl Reads {
    #[inline(always)]
    fn push(&mut self, read: Reading) {
        (self.ring[self.count % 4], self.count) = (read, self.count + 1);
    }
}

/// What the running wave has acquired: all of it, and what its caches have been invalidated for since.
#[derive(Default)]
pub struct Searches {
    /// The wave, and its workgroup's version.
    key: (u64, u32),
    /// Each with whether it holds what was passed on through third workgroups.
    found: [Option<(Knowledge, bool)>; 2],
}

impl Watch<'_> {
    fn workgroup(&self) -> u64 {
        self.dispatch.agent.workgroup_of(self.wave.number())
    }

    /// Follows an atomic or coherent access.
    pub(super) fn synchronise(&mut self, access: &Access, lanes: &Lanes) {
        if access.class.writes() {
            if access.site.action == Action::Write {
                self.announce();
            }
            self.release(lanes.hull());
        }
        if access.returns {
            self.acquire_after(access, lanes);
        }
    }

    /// An atomic store or a fence offers what the wave has stored to others. Undefined bits there are judged at their use.
    pub fn announce(&mut self) {
        self.wave.unannounced.drain(..).for_each(|pc| self.dispatch.habits.note(pc, Habit::Announces));
    }

    /// The instruction just issued writes the L2 cache back.
    pub fn write_back(&mut self) {
        self.order.write_back(self.wave.index());
        if let Some(pc) = self.wave.last_store.take() {
            self.dispatch.habits.note(pc, Habit::WritesBack);
        }
    }

    fn release(&mut self, addresses: Range<u64>) {
        let (wave, releases) = (self.wave.index(), &self.dispatch.releases);
        let (own, seen) = (self.order.progress(wave), self.order.seen(wave).clone());
        let release = Release { addresses, ticket: releases.ticket_to_release(), wave, own, seen };
        let is_repeat = !std::mem::take(&mut self.wave.has_worked);
        releases.release(self.workgroup(), release, is_repeat);
        if !is_repeat {
            self.wave.last_fence = self.order.now;
        }
    }

    /// The access acquires once it has read memory, which is after its block's probe.
    pub(super) fn acquire_after(&mut self, access: &Access, lanes: &Lanes) {
        let time = self.order.now;
        if self.wave.acquiring.last().is_none_or(|last| last.time != time) {
            self.wave.acquiring.extend(lanes.runs().map(|bytes| Reading { bytes, site: access.number, time }));
        }
    }

    /// A plain load may have read a flag that another thread stored just after its probe. A fence follows it then.
    pub fn acquire_before_fence(&mut self) {
        self.announce();
        self.wave.last_fence = self.order.now;
        for read in std::mem::take(&mut self.wave.reads).ring {
            let site = self.site(read.site).filter(|site| site.space == wavetank_ir::Space::Global);
            if site.is_some_and(|site| self.polling(&site).is_some()) {
                self.wave.acquiring.push(read);
            }
        }
    }

    /// Completes the acquires of the wave's last block.
    #[inline(never)]
    pub fn finish_acquires(&mut self) {
        let mut all = std::mem::take(&mut self.wave.acquiring);
        for readings in all.chunk_by(|a, b| a.time == b.time) {
            self.find_writers(readings);
            let (start, end) =
                readings.iter().fold((!0, 0), |all, it| (it.bytes.start.min(all.0), it.bytes.end.max(all.1)));
            self.acquire(start..end, readings[0].time);
        }
        all.clear();
        self.wave.acquiring = all;
    }

    fn acquire(&mut self, addresses: Range<u64>, time: Time) {
        let releases = &self.dispatch.releases;
        let (ticket, has_clean_caches) = (releases.ticket_to_acquire(), self.order.has_clean_caches);
        let acquire = Acquire { addresses, ticket, wave: self.wave.index(), time, has_clean_caches };
        releases.acquire(self.workgroup(), acquire, self.wave.last_fence);
        self.order.version = self.order.version.wrapping_add(1);
    }

    /// Looks for the releases that no log has: other work's, and plain stores that turn out to be flags.
    fn find_writers(&mut self, readings: &[Reading]) {
        let Watch { thread, dispatch, wave, .. } = self;
        let (own, mut marks, mut agents) = (&dispatch.agent, vec![], Vec::<Arc<Agent>>::new());
        let runs = readings.iter().map(|reading| reading.bytes.clone());
        thread.regions.each_page(&dispatch.checker.shadow, runs, |page, part| {
            let spans = page.spans.iter().filter(|span| span.is_write && span.first_in(&part).is_some());
            agents.extend(spans.filter(|span| !dispatch.follows(&span.agent)).map(|span| span.agent.clone()));
            let Some(granules) = page.granules() else { return };
            for part in cut(part, GRANULE_BYTES) {
                Mark::new(0, 0, Class::Read, false, 0, 0).cover(&part, |this| {
                    let is_news = |mark: &Mark| match own.waves.contains(&mark.wave()) {
                        true => mark.class() == Class::Write && mark.wave() != wave.number(),
                        false => mark.class().writes() && !(own.follows_from..own.waves.start).contains(&mark.wave()),
                    };
                    let shared = granules[Page::granule(part.start)].iter().filter_map(|mark| mark.meet(this));
                    marks.extend(shared.filter(is_news).map(|mark| (part.start / GRANULE_BYTES * GRANULE_BYTES, mark)));
                });
            }
        });
        for (granule, mark) in marks {
            if !self.dispatch.agent.waves.contains(&mark.wave()) {
                agents.push(self.agent_of(mark.wave()));
            } else if mark.is_merged() {
                self.acquire(0..MEETINGS, readings[0].time);
            } else {
                self.release_for(granule, mark);
            }
        }
        agents.into_iter().for_each(|agent| self.dispatch.follow(agent));
        let address = readings[0].bytes.start;
        if !self.dispatch.follows_host() && !self.thread.bounds.knows_device_only(address) {
            // The host's own stores may go unseen, so any that could have been there counts.
            let is_host_memory =
                holder_or_pages(self.dispatch.toolbox(), self.memory, address).is_some_and(|it| it.is_claimed);
            if is_host_memory && !is_device_only_at(self.dispatch.toolbox(), address) {
                self.dispatch.follow_host();
            }
        }
    }

    /// Logs a plain store as the release that it has turned out to be. Its mark tells which of its wave's stores had
    /// finished. Of its workgroup's other waves, all that they had done by then is taken to be released too.
    fn release_for(&mut self, granule: u64, mark: Mark) {
        let (agent, releases) = (&self.dispatch.agent, &self.dispatch.releases);
        let (workgroup, wave) = (agent.workgroup_of(mark.wave()), agent.member_of(mark.wave()));
        let [first, end] = [mark.words.trailing_zeros(), 32 - mark.words.leading_zeros()].map(u64::from);
        let addresses = granule + 4 * first..granule + 4 * end;
        let is_logged = |it: &Release| it.wave == wave && it.own.issued == mark.time + 1 && it.overlaps(&addresses);
        if !releases.has(workgroup, None, is_logged) {
            let through = |time| Progress { written_back: mark.time, issued: mark.time + 1, ..Progress::through(time) };
            let mut seen = Clock::default();
            seen.edit(self.dispatch.running.planned().waves_per_workgroup() as usize).fill(through(mark.time));
            let (own, ticket) = (through(mark.stored()), releases.ticket_to_release());
            releases.release(workgroup, Release { addresses, ticket, wave, own, seen }, false);
        }
    }

    /// The wave has signalled a barrier between workgroups, or has got past one.
    pub fn meet(&mut self, meeting: Meeting, has_passed: bool) {
        if !self.dispatch.records_global {
            return;
        }
        let (cluster, position) = (self.dispatch.running.planned().grid.cluster, self.wave.id.workgroup);
        let first = self.dispatch.agent.waves_at(std::array::from_fn(|at| position[at] / cluster[at] * cluster[at]));
        let address = match meeting {
            Meeting::Cluster => MEETINGS + first.start,
            Meeting::Grid(resource) => 2 * MEETINGS + u64::from(resource),
        };
        self.wave.has_worked = true;
        if has_passed {
            self.order.issue(self.wave.index(), 0);
            self.acquire(address..address + 1, self.order.now);
        } else {
            self.release(address..address + 1);
        }
    }

    fn knowledge(&mut self, is_fresh: bool) -> &mut (Knowledge, bool) {
        let (key, index, workgroup) = ((self.wave.number(), self.order.version), self.wave.index(), self.workgroup());
        let (searches, seen) = (&mut self.thread.searches, self.order.seen(index));
        if searches.key != key {
            *searches = Searches { key, ..Searches::default() };
        }
        let counts = |acquire: &Acquire| match is_fresh && !acquire.has_clean_caches {
            true => acquire.time < seen.of(acquire.wave).invalidated,
            false => acquire.wave == index || acquire.time < seen.of(acquire.wave).issued,
        };
        searches.found[usize::from(is_fresh)]
            .get_or_insert_with(|| (self.dispatch.releases.knowledge(workgroup, counts), false))
    }

    pub(super) fn knows_nothing(&mut self) -> bool {
        self.knowledge(false).0.is_empty()
    }

    /// Whether the wave has itself acquired from a release of a workgroup's that `suits`. If `is_fresh`, its caches
    /// must have been invalidated since.
    pub(super) fn follows_release(&mut self, workgroup: u64, is_fresh: bool, suits: impl Fn(&Release) -> bool) -> bool {
        let releases = &self.dispatch.releases;
        let (knowledge, _) = self.knowledge(is_fresh);
        !knowledge.is_empty() && releases.has(workgroup, Some(knowledge), suits)
    }

    /// The same, through any chain of workgroups.
    pub(super) fn follows_at_all(&mut self, workgroup: u64, is_fresh: bool, suits: impl Fn(&Release) -> bool) -> bool {
        if self.follows_release(workgroup, is_fresh, &suits) {
            return true;
        }
        let (dispatch, (knowledge, is_closed)) = (self.dispatch, self.knowledge(is_fresh));
        if *is_closed || knowledge.is_empty() || !dispatch.releases.has(workgroup, None, &suits) {
            return false;
        }
        *is_closed = dispatch.releases.close(knowledge);
        if !*is_closed {
            dispatch.note_limit("passes data through such long chains of workgroups");
        }
        !*is_closed || dispatch.releases.has(workgroup, Some(knowledge), suits)
    }

    /// Whether data needs fences at an address. Fine-grained memory bypasses the caches that aren't coherent, and how
    /// the runtime manages its own heap is not the program's doing.
    pub(super) fn needs_fences(&self, address: u64) -> bool {
        !holder_or_pages(self.dispatch.toolbox(), self.memory, address)
            .is_some_and(|it| it.is_fine_grained || is_runtimes(&it))
    }

    /// Whether the host may have passed a workgroup's release on to this wave. In the runtime's own buffers, such as
    /// that of `printf`, it keeps all the order that is needed.
    pub(super) fn may_follow_through_host(
        &mut self,
        workgroup: u64,
        address: u64,
        suits: impl Fn(&Release) -> bool,
    ) -> bool {
        let Some(shared) =
            holder_or_pages(self.dispatch.toolbox(), self.memory, address).filter(|it| !it.is_device_memory)
        else {
            return false;
        };
        if is_runtimes(&shared) || !shared.is_fine_grained {
            return is_runtimes(&shared);
        }
        let (releases, (knowledge, ..)) = (&self.dispatch.releases, self.knowledge(false));
        // What both workgroups update, such as a counter, is no word from the host.
        knowledge.reaches(&shared.range)
            && !releases.has(workgroup, None, |release| knowledge.reaches(&release.addresses))
            && releases.has(workgroup, None, |release| release.overlaps(&shared.range) && suits(release))
    }

    pub(super) fn agent_of(&mut self, wave: u64) -> Arc<Agent> {
        if self.dispatch.agent.waves.contains(&wave) {
            return self.dispatch.agent.clone();
        }
        lock(&self.dispatch.checker.history).of_wave(wave)
    }

    /// Remembers plain reads, for the atomics that may follow them.
    #[inline(always)]
    pub(super) fn note_habits(&mut self, access: &Access, lanes: &Lanes) {
        if access.class == Class::Read {
            return self.wave.reads.push(Reading { bytes: lanes.hull(), site: access.number, time: self.order.now });
        }
        if matches!(access.site.action, Action::CompareSwap | Action::Extreme) {
            self.note_update(access, lanes.hull());
        }
    }

    fn note_update(&mut self, access: &Access, bytes: Range<u64>) {
        for read in self.wave.reads.ring.clone() {
            if read.bytes.start < bytes.end
                && bytes.start < read.bytes.end
                && self.thread.update_starter != read.site
                && let Some(site) = self.site(read.site).filter(|site| site.space == access.site.space)
            {
                self.dispatch.habits.note(site.pc, Habit::StartsUpdate);
                self.thread.update_starter = read.site;
            }
        }
    }

    pub(super) fn starts_update(&self, read: &Site) -> bool {
        self.dispatch.habits.has(read.pc, Habit::StartsUpdate)
    }

    pub(super) fn polling(&self, site: &Site) -> Option<Polling> {
        let examine = || Polling::of(site, self.dispatch.caches.target, self.wave.lanes, self.memory);
        self.dispatch.habits.polling(site.pc, examine)
    }

    /// The same for a read that meets a write. If it is the present access, its wave may be seen repeating it.
    pub(super) fn polling_now(&self, access: &Access, read: &Site) -> Option<Polling> {
        let [this, before] = [1, 2].map(|age| &self.wave.reads.ring[self.wave.reads.count.wrapping_sub(age) % 4]);
        let is_repeat = self.wave.last_write < before.time && (&this.bytes, this.site) == (&before.bytes, before.site);
        let polling = self.polling(read);
        if polling.is_none() && *read == access.site && access.class == Class::Read && is_repeat {
            self.dispatch.habits.note(read.pc, Habit::Repeats);
            return self.polling(read);
        }
        polling
    }
}
