//! LDS: its undefined bits, and races between a workgroup's waves.
//!
//! Most accesses are reads of a part that no other wave writes between the same barriers. Those are only logged,
//! with a coarse footprint. The log is entered word by word if a write does come near.

use wavetank_machine::{MOST_WAVES, WaveId, each_lane};

use super::{Action, Conflict, Piece, Visit, after};
use crate::Kind;
use crate::instrument::slot;
use crate::watch::{GroupWatch, Watch};

/// A longer log is entered, so that a loop without barriers needs no more memory.
const MOST_LOGGED_OFFSETS: usize = 1 << 16;

/// An earlier access to a word. With no bytes, it stands for none.
#[derive(Clone, Copy, Default)]
struct Mark {
    /// How often its wave had signalled the barrier. Waves that have got past it more often come after.
    signals: u32,
    site: u16,
    wave: u8,
    /// A bit for each byte.
    bytes: u8,
    /// How many atomics its wave had made.
    releases: u8,
    is_atomic: bool,
}

#[derive(Clone, Copy, Default)]
struct Word {
    value: u32,
    writer: Mark,
    /// From two waves at most: a later writer differs from at least one of them.
    readers: [Mark; 2],
}

/// A bit for each 128th of LDS.
type Footprint = u128;

/// Where a wave has been since it last signalled the barrier.
#[derive(Clone, Copy, Default)]
struct Tracks {
    signals: u32,
    logged_reads: Footprint,
    writes: Footprint,
}

#[derive(Default)]
pub struct LdsShadow {
    bytes: usize,
    words: Vec<Word>,
    undefined: Vec<u32>,
    tracks: [Tracks; MOST_WAVES],
    /// Those of the other waves that are concurrent with the running one.
    others: Tracks,
    running: Option<(usize, u32, u32)>,
    /// Each read's mark, its words in a lane, and the end of its lanes' offsets in `logged_offsets`.
    log: Vec<(Mark, usize, usize)>,
    logged_offsets: Vec<u32>,
}

impl Word {
    /// `waits` is how often the reader has got past the barrier.
    #[inline]
    fn add_reader(&mut self, mark: Mark, waits: u32) {
        let first = self.readers[0];
        self.readers[usize::from(first.bytes != 0 && first.wave != mark.wave && first.signals >= waits)] = mark;
    }
}

impl LdsShadow {
    pub fn reset(&mut self, bytes: usize) {
        (self.bytes, self.tracks, self.running) = (bytes, Default::default(), None);
        self.words.clear();
        self.words.resize(bytes.div_ceil(4), Word::default());
        self.undefined.clear();
        self.undefined.resize(bytes.div_ceil(4), !0);
        self.log.clear();
        self.logged_offsets.clear();
    }

    pub fn define_all(&mut self) {
        self.undefined.fill(0);
    }

    /// Follows the wave that makes the next access, which may be another, or have met a barrier since its last.
    #[inline]
    fn switch_to(&mut self, wave: usize, signals: u32, waits: u32) {
        if self.running.replace((wave, signals, waits)) == Some((wave, signals, waits)) {
            return;
        }
        if self.log.iter().rev().all(|(mark, ..)| mark.signals < waits) {
            self.log.clear();
            self.logged_offsets.clear();
        }
        // Between a split barrier's signal and its wait, the older tracks still matter.
        let own = &mut self.tracks[wave];
        *own = Tracks { signals, ..if own.signals < waits { Tracks::default() } else { *own } };
        let concurrent =
            self.tracks.iter().enumerate().filter(|&(other, tracks)| other != wave && tracks.signals >= waits);
        self.others = concurrent.fold(Tracks::default(), |all, (_, tracks)| Tracks {
            logged_reads: all.logged_reads | tracks.logged_reads,
            writes: all.writes | tracks.writes,
            ..all
        });
    }

    fn footprint(&self, first: u32, last: u32) -> Footprint {
        let shift = self.bytes.next_power_of_two().ilog2().saturating_sub(Footprint::BITS.ilog2());
        let [first, last] = [first, last].map(|byte| (byte >> shift).min(Footprint::BITS - 1));
        Footprint::MAX << first & Footprint::MAX >> (Footprint::BITS - 1 - last)
    }

    fn enter_log(&mut self) {
        let mut start = 0;
        for (mark, words, end) in self.log.drain(..) {
            for &offset in &self.logged_offsets[std::mem::replace(&mut start, end)..end] {
                for word in &mut self.words[offset as usize / 4..][..words] {
                    word.add_reader(mark, mark.signals);
                }
            }
        }
        self.logged_offsets.clear();
        for tracks in self.tracks.iter_mut().chain([&mut self.others]) {
            tracks.logged_reads = 0;
        }
    }
}

impl Visit<'_> {
    pub(super) fn lds(&mut self, watch: &mut Watch<'_>) {
        let (probe, wave, lds) = (self.probe, &*watch.wave, &mut watch.group.lds);
        let (index, is_atomic) = (wave.id.wave as usize, probe.site.is_atomic());
        lds.switch_to(index, wave.signals, wave.waits);
        let releases = watch.group.releases[index];
        let mark =
            Mark { signals: wave.signals, site: probe.number, wave: index as u8, bytes: 15, releases, is_atomic };

        let start = lds.logged_offsets.len();
        let (addresses, displacement) =
            (&self.slots[slot::ADDRESS * self.stride..][..self.stride], probe.access.displacement);
        if self.is_full() {
            lds.logged_offsets.extend(addresses.iter().map(|address| address.wrapping_add_signed(displacement)));
        } else {
            lds.logged_offsets
                .extend(each_lane(self.mask).map(|lane| addresses[lane].wrapping_add_signed(displacement)));
        }
        let offsets = &lds.logged_offsets[start..];
        let (first, last, any_bits) =
            offsets.iter().fold((!0, 0, 0), |(first, last, bits), &at| (at.min(first), at.max(last), at | bits));
        let last = last.saturating_add(u32::from(probe.access.bytes) - 1);
        let (footprint, fits) = (lds.footprint(first, last), (last as usize) < lds.bytes);

        let is_plain_read = probe.site.action == Action::Read && (any_bits | u32::from(probe.access.bytes)) % 4 == 0;
        if is_plain_read && fits && footprint & lds.others.writes == 0 {
            self.read_shadows(lds, start);
            lds.log.push((mark, probe.access.words(), lds.logged_offsets.len()));
            lds.tracks[index].logged_reads |= footprint;
            if lds.logged_offsets.len() > MOST_LOGGED_OFFSETS {
                lds.enter_log();
            }
            return;
        }
        lds.logged_offsets.truncate(start);
        if probe.site.action != Action::Read {
            lds.tracks[index].writes |= footprint;
            if footprint & lds.others.logged_reads != 0 {
                lds.enter_log();
            }
            watch.wave.check_absent(self.mask, probe.site.pc, "store");
        }
        if !fits {
            self.check_segment(watch, "LDS", watch.group.lds.bytes as u64);
        }
        if let Some(conflict) = self.compare_words(watch, mark).filter(|_| !watch.group.is_opaque) {
            self.report_race(watch, Kind::LdsRace, conflict);
        }
        if is_atomic {
            watch.wave.release(watch.group, false);
            if probe.is_used {
                watch.wave.acquire(watch.group, false);
            }
        }
    }

    /// Takes on the undefined bits of a read whose offsets are in the log, from `start` on.
    fn read_shadows(&mut self, lds: &LdsShadow, start: usize) {
        let (offsets, words) = (&lds.logged_offsets[start..], self.probe.access.words());
        let undefined_in =
            |word: usize| offsets.iter().fold(0, |bits, &offset| bits | lds.undefined[offset as usize / 4 + word]);
        for word in (0..words).filter(|&word| undefined_in(word) != 0) {
            for (lane, &offset) in each_lane(self.mask).zip(offsets) {
                self.slots[(slot::SHADOW + word) * self.stride + lane] = lds.undefined[offset as usize / 4 + word];
            }
        }
    }

    /// Records the access word by word, and gives the first earlier one that it races with.
    fn compare_words(&mut self, watch: &mut Watch<'_>, this: Mark) -> Option<Conflict> {
        let (wave, GroupWatch { lds, releases, .. }) = (&*watch.wave, &mut *watch.group);
        let (action, same_value_races) = (self.probe.site.action, wave.dispatch.checker.settings.same_value_races);
        let (waits, mut conflict) = (wave.waits, None);
        self.for_each_piece(
            #[inline(always)]
            |piece: Piece| {
                let index = piece.address as usize / 4;
                let (Some(word), Some(undefined)) = (lds.words.get_mut(index), lds.undefined.get_mut(index)) else {
                    return 0;
                };
                let (before, mut mark) = (*undefined, Mark { bytes: piece.bytes(), ..this });
                let mut compare = |earlier: Mark| {
                    let passed_on = || {
                        wave.has_acquired
                            && (earlier.releases == u8::MAX || releases[usize::from(earlier.wave)] > earlier.releases)
                    };
                    if earlier.signals >= waits
                        && earlier.wave != this.wave
                        && earlier.bytes & mark.bytes != 0
                        && !passed_on()
                    {
                        let other = WaveId { wave: earlier.wave.into(), ..wave.id };
                        conflict.get_or_insert(Conflict {
                            piece,
                            site: earlier.site,
                            wave: other,
                            is_of_other_dispatch: false,
                        });
                    }
                };
                let is_harmless = match action {
                    Action::Write => {
                        !word.writer.is_atomic && !same_value_races && word.value & piece.bits == piece.data
                    }
                    _ => word.writer.is_atomic,
                };
                if !is_harmless {
                    compare(word.writer);
                }
                match action {
                    Action::Read => {
                        word.add_reader(mark, waits);
                        return before;
                    }
                    Action::Write => word.readers.into_iter().for_each(compare),
                    Action::Swap | Action::Update => {}
                }
                if mark.bytes != 15 && (word.writer.wave, word.writer.signals) == (this.wave, this.signals) {
                    mark.bytes |= word.writer.bytes;
                }
                (word.writer, word.value, *undefined) =
                    (mark, word.value & !piece.bits | piece.data, after(action, before, piece));
                before
            },
        );
        conflict
    }
}
