//! Global memory: its undefined bytes, and races between waves, workgroups and dispatches.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wavetank_ir::Shape;
use wavetank_machine::{Pinned, each_lane, lock};

use super::shadow::{Mark, REGION_BYTES, Region, bits_of, bytes_of};
use super::{Action, Conflict, Piece, Visit, after};
use crate::dispatch::Record;
use crate::host::is_device_only_at;
use crate::instrument::slot;
use crate::watch::{GroupWatch, Watch, WaveWatch};
use crate::{Checker, Kind};

const WAYS: usize = 32;
const WRITER: usize = 0;
const READER: usize = 1;

/// Regions of the shadow, with their numbers.
type Regions = [Option<(u64, Arc<Region>)>; WAYS];

/// One thread's recent look-ups, by site, to spare it the locks.
#[derive(Default)]
pub struct Lookups {
    /// That of the allocations, for which `valid` and `regions` hold.
    generation: u64,
    valid: [Range<u64>; WAYS],
    regions: Regions,
    dispatch: Option<Arc<Record>>,
}

impl Lookups {
    /// A range that the site may access.
    pub fn valid_range(&mut self, site: u16, generation: u64) -> &mut Range<u64> {
        if self.generation != generation {
            *self = Lookups { generation, ..Lookups::default() };
        }
        &mut self.valid[usize::from(site) % WAYS]
    }
}

#[inline(always)]
fn region<'a>(regions: &'a mut Regions, checker: &Checker, address: u64) -> &'a Region {
    let number = address / REGION_BYTES;
    let way = &mut regions[number as usize % WAYS];
    if way.as_ref().is_none_or(|(known, _)| *known != number) {
        *way = Some((number, checker.shadow.region(address)));
    }
    &way.as_ref().expect("it was just filled").1
}

/// Decides whether earlier accesses happen before the running wave's.
struct HappensBefore<'a> {
    wave: &'a WaveWatch,
    group: &'a GroupWatch,
    number: u32,
    dispatch: &'a mut Option<Arc<Record>>,
    /// The last verdicts on a writer and on a reader. Neighbouring words mostly have the same marks.
    verdicts: [(u64, bool); 2],
}

impl HappensBefore<'_> {
    fn dispatch_of(&mut self, mark: Mark) -> &Record {
        let own = &self.wave.dispatch;
        if own.record.waves.contains(&mark.wave()) {
            return &own.record;
        }
        self.dispatch.take_if(|known| !known.waves.contains(&mark.wave()));
        self.dispatch.get_or_insert_with(|| lock(&own.checker.history).of_wave(mark.wave()))
    }

    #[inline(always)]
    fn is_concurrent(&mut self, mark: Mark, role: usize) -> bool {
        if self.verdicts[role].0 != mark.0 {
            self.verdicts[role] = (mark.0, mark.bytes() != 0 && mark.wave() != self.number && !self.is_ordered(mark));
        }
        self.verdicts[role].1
    }

    fn is_ordered(&mut self, mark: Mark) -> bool {
        let (wave, group, number) = (self.wave, self.group, self.number);
        let earlier = self.dispatch_of(mark);
        if !earlier.waves.contains(&number) {
            if wave.dispatch.follows(earlier) {
                return true;
            }
        } else if (number - wave.id.wave..number - wave.id.wave + earlier.waves_per_workgroup).contains(&mark.wave()) {
            let by_barrier = mark.signals() < wave.waits || mark.signals() == Mark::MOST_SIGNALS;
            let other = (mark.wave() + wave.id.wave - number) as usize;
            return by_barrier || group.is_opaque || wave.has_acquired && group.releases[other] > 0;
        }
        group.has_acquired
            && (mark.releases() == Mark::MOST_RELEASES || earlier.releases(mark.wave()) > mark.releases())
    }
}

impl Visit<'_> {
    fn active_lanes(&self) -> u64 {
        if self.probe.shape == Shape::Lane { self.mask } else { 0 }
    }

    /// Records an access of whole, defined words that races with nothing, a run of adjacent lanes at a time.
    /// Otherwise it gives false. What it has recorded by then is what the full check would record.
    fn record_plainly(
        &self,
        contiguous: Option<Range<u64>>,
        regions: &mut Regions,
        order: &mut HappensBefore<'_>,
        this: Mark,
    ) -> bool {
        let (bytes, is_write) = (u64::from(self.probe.access.bytes), self.probe.site.action == Action::Write);
        let shadows = &self.slots[slot::SHADOW * self.stride..][..self.probe.access.words() * self.stride];
        if bytes < 4 || self.step != 4 || is_write && shadows.iter().fold(0, |all, &bits| all | bits) != 0 {
            return false;
        }
        let checker = &*order.wave.dispatch.checker;
        if contiguous.is_none() {
            // Touching the lanes' cells in a loop that does little else lets their cache misses overlap.
            for address in each_lane(self.mask).filter(|&lane| self.words(lane) != 0).map(|lane| self.address(lane)) {
                region(regions, checker, address).cell(address).reader.load(Relaxed);
            }
        }
        let mut record = |mut run: Range<u64>| {
            while run.start < run.end && run.start.is_multiple_of(4) {
                let cells = region(regions, checker, run.start).cells(run.start);
                let cells = &cells[..cells.len().min((run.end - run.start) as usize / 4)];
                for cell in cells {
                    let ((writer, undefined), reader) = (cell.writer(), Mark(cell.reader.load(Relaxed)));
                    let has_other_reader = order.is_concurrent(reader, READER);
                    if order.is_concurrent(writer, WRITER) || if is_write { has_other_reader } else { undefined != 0 } {
                        return false;
                    }
                    if is_write {
                        cell.write(this, 15, 0);
                    } else if !has_other_reader {
                        cell.reader.store(this.0, Relaxed);
                    }
                }
                run.start += 4 * cells.len() as u64;
            }
            run.is_empty()
        };
        if let Some(whole) = contiguous {
            return record(whole);
        }
        let mut run = 0..0;
        for lane in each_lane(self.mask) {
            let start = self.address(lane);
            if start != run.end && !record(std::mem::replace(&mut run, start..start)) {
                return false;
            }
            run.end = start.saturating_add(4 * self.words(lane) as u64);
        }
        record(run)
    }

    pub(super) fn global(&mut self, watch: &mut Watch<'_>) {
        let contiguous = self.contiguous();
        self.check_allocations(watch, contiguous.as_ref());
        let (probe, wave) = (self.probe, &*watch.wave);
        let (action, is_atomic, dispatch) = (probe.site.action, probe.site.is_atomic(), &*wave.dispatch);
        let number = wave.number.filter(|_| !dispatch.quiet && dispatch.checker.wants(Kind::GlobalRace));
        // A load or store that may be an atomic one races with nothing.
        let is_racing = number.is_some() && (is_atomic || !probe.access.is_coherent());
        let this = number.map_or(Mark::default(), |number| {
            Mark::new(number, probe.number, wave.signals, dispatch.record.releases(number), is_atomic)
        });
        let Lookups { regions, dispatch: recent, .. } = &mut *watch.lookups;
        let mut order = HappensBefore {
            wave,
            group: watch.group,
            number: number.unwrap_or(0),
            dispatch: recent,
            verdicts: Default::default(),
        };
        let is_plain = is_racing && !is_atomic;
        if !(is_plain && self.record_plainly(contiguous, regions, &mut order, this.with_bytes(15))) {
            let (conflict, undefined_store) =
                self.record_pieces(regions, &mut order, watch.memory, is_racing.then_some(this));
            if let Some(piece) = undefined_store {
                let what = if is_atomic {
                    "works on a value that was never written"
                } else {
                    "stores a value that was never written"
                };
                self.report_undefined(watch, piece.lane, what, Some(piece.first_byte()));
            }
            if let Some((conflict, both_write)) = conflict {
                self.report_global_race(watch, conflict, both_write);
            }
        }
        if action != Action::Read {
            watch.wave.check_absent(self.active_lanes(), probe.site.pc, "store");
        }
        if is_atomic || probe.access.is_coherent() && action == Action::Write {
            watch.wave.release(watch.group, true);
        }
        if probe.is_used && (is_atomic || probe.access.is_coherent()) {
            watch.wave.acquire(watch.group, true);
        }
    }

    /// Records any access, word by word, under `mark` if it can race. Gives its first conflict, with whether that is
    /// between plain writes, and the first piece that stores undefined bits.
    fn record_pieces(
        &mut self,
        regions: &mut Regions,
        order: &mut HappensBefore<'_>,
        memory: &Pinned,
        mark: Option<Mark>,
    ) -> (Option<(Conflict, bool)>, Option<Piece>) {
        let (action, is_atomic, dispatch) =
            (self.probe.site.action, self.probe.site.is_atomic(), &*order.wave.dispatch);
        let (is_numbered, is_racing, this) = (order.number != 0, mark.is_some(), mark.unwrap_or_default());
        let (mut conflict, mut undefined_store, mut is_device_only) = (None, None, None);
        self.for_each_piece(
            #[inline(always)]
            |piece: Piece| {
                let (cell, bytes) =
                    (region(regions, &dispatch.checker, piece.address).cell(piece.address), piece.bytes());
                let ((writer, undefined), reader) = (cell.writer(), Mark(cell.reader.load(Relaxed)));
                let before = bits_of(undefined);
                let mut note = |order: &mut HappensBefore<'_>, earlier: Mark, both_write| {
                    let wave = order.dispatch_of(earlier).id_of(earlier.wave());
                    let is_of_other_dispatch = !dispatch.record.waves.contains(&earlier.wave());
                    conflict = conflict
                        .or(Some((Conflict { piece, site: earlier.site(), wave, is_of_other_dispatch }, both_write)));
                };
                if is_numbered
                    && writer.bytes() & bytes != 0
                    && !(writer.is_atomic() && action != Action::Write)
                    && order.is_concurrent(writer, WRITER)
                {
                    let both_write =
                        action == Action::Write && !writer.is_atomic() && !dispatch.checker.settings.same_value_races;
                    match action {
                        // On RDNA an atomic store looks like any other, until an atomic load reads it.
                        Action::Read if !is_racing => order.dispatch_of(writer).release(writer.wave()),
                        _ if is_racing && !(both_write && holds_already(memory, piece)) => {
                            note(order, writer, both_write)
                        }
                        _ => {}
                    }
                }
                if action == Action::Read {
                    // An unordered reader stays, since this wave may well be the next to write.
                    if is_racing && !order.is_concurrent(reader, READER) {
                        cell.reader.store(this.with_bytes(bytes).0, Relaxed);
                    }
                    return before;
                }
                if is_racing && !is_atomic && reader.bytes() & bytes != 0 && order.is_concurrent(reader, READER) {
                    note(order, reader, false);
                }
                let stored = after(action, before, piece) & piece.bits;
                undefined_store = undefined_store.or((stored != 0).then_some(piece));
                let is_carried = dispatch.quiet
                    && stored != 0
                    && *is_device_only.get_or_insert_with(|| is_device_only_at(dispatch.toolbox(), piece.address));
                // Once it is reported, the value counts as defined, so that one mistake gives one finding.
                cell.write(
                    if is_racing { this.with_bytes(bytes) } else { Mark::default() },
                    bytes,
                    if is_carried { bytes_of(stored) } else { 0 },
                );
                if !is_numbered {
                    cell.reader.store(0, Relaxed);
                }
                0
            },
        );
        (conflict, undefined_store)
    }

    fn report_global_race(&self, watch: &Watch<'_>, conflict: Conflict, both_write: bool) {
        // Another thread's store of the same value may lie between its probe and memory.
        let is_first =
            both_write && !watch.wave.dispatch.has_reported(Kind::GlobalRace, self.race_key(watch, conflict).0);
        let arrives = |_| {
            std::thread::sleep(Duration::from_millis(1));
            holds_already(watch.memory, conflict.piece)
        };
        if !(is_first && (0..20).any(arrives)) {
            self.report_race(watch, Kind::GlobalRace, conflict);
        }
    }
}

fn holds_already(memory: &Pinned, piece: Piece) -> bool {
    let mut word = [0; 4];
    memory.read(piece.address, &mut word).is_ok() && u32::from_le_bytes(word) & piece.bits == piece.data
}
