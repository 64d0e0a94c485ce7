//! LDS: its undefined bits, and races between a workgroup's waves.

use super::{Action, Conflict, Piece, Visit, after};
use crate::watch::{GroupWatch, Watch};
use crate::{Kind, WaveName};

/// An earlier access to a word. With no bytes, it stands for none.
#[derive(Clone, Copy, Default)]
struct Mark {
    /// How often its wave had signalled the barrier. Waves that have got past it more often come after.
    signals: u32,
    site: u16,
    wave: u8,
    /// A bit for each byte.
    bytes: u8,
}

#[derive(Clone, Copy, Default)]
struct Word {
    defined: u32,
    value: u32,
    writer: Mark,
    /// From two waves at most: a later writer differs from at least one of them.
    readers: [Mark; 2],
    /// How many atomics the waves of those three had made.
    releases: [u8; 3],
    written_atomically: bool,
}

#[derive(Default)]
pub struct LdsShadow {
    words: Vec<Word>,
    bytes: usize,
}

impl LdsShadow {
    pub fn reset(&mut self, bytes: usize) {
        self.bytes = bytes;
        self.words.clear();
        self.words.resize(bytes.div_ceil(4), Word::default());
    }

    pub fn define_all(&mut self) {
        self.words.iter_mut().for_each(|word| word.defined = !0);
    }
}

impl Visit<'_> {
    pub(super) fn lds(&mut self, watch: &mut Watch<'_>) {
        self.check_segment(watch, "LDS", watch.group.lds.bytes as u64);
        let (probe, wave) = (self.probe, &*watch.wave);
        let (action, is_atomic, same_value_races) =
            (probe.site.action, probe.site.is_atomic(), wave.dispatch.checker.settings.same_value_races);
        let GroupWatch { lds, releases, is_opaque, .. } = &mut *watch.group;
        let this = Mark { signals: wave.signals, site: probe.number, wave: wave.name.wave as u8, bytes: 0 };
        let is_concurrent = |mark: Mark| mark.signals >= wave.waits && mark.wave != this.wave && mark.bytes != 0;
        let races = |mark: Mark, released: u8, piece: Piece| {
            let passed_on =
                || wave.has_acquired && (released == u8::MAX || releases[usize::from(mark.wave)] > released);
            is_concurrent(mark) && mark.bytes & piece.bytes() != 0 && !passed_on()
        };
        let (mut conflict, own_releases) = (None, releases[usize::from(this.wave)]);
        self.for_each_piece(|piece| {
            let Some(word) = lds.words.get_mut(piece.address as usize / 4) else { return 0 };
            let (before, mut mark) = (!word.defined, Mark { bytes: piece.bytes(), ..this });
            let mut note = |earlier: Mark| {
                conflict = conflict.or(Some(Conflict {
                    piece,
                    site: earlier.site,
                    wave: WaveName { wave: earlier.wave.into(), ..wave.name },
                }));
            };
            if races(word.writer, word.releases[0], piece) {
                let is_harmless = match action {
                    Action::Write => {
                        !word.written_atomically && !same_value_races && word.value & piece.bits == piece.data
                    }
                    _ => word.written_atomically,
                };
                if !is_harmless {
                    note(word.writer);
                }
            }
            if action == Action::Read {
                let slot = usize::from(is_concurrent(word.readers[0]));
                (word.readers[slot], word.releases[1 + slot]) = (mark, own_releases);
                return before;
            }
            if !is_atomic {
                (0..2)
                    .filter(|&slot| races(word.readers[slot], word.releases[1 + slot], piece))
                    .for_each(|slot| note(word.readers[slot]));
            }
            if (word.writer.wave, word.writer.signals, word.written_atomically) == (this.wave, this.signals, is_atomic)
            {
                mark.bytes |= word.writer.bytes;
            }
            (word.writer, word.releases[0], word.written_atomically) = (mark, own_releases, is_atomic);
            (word.value, word.defined) = (word.value & !piece.bits | piece.data, !after(action, before, piece));
            before
        });
        if let Some(conflict) = conflict.filter(|_| !*is_opaque) {
            self.report_race(watch, Kind::LdsRace, conflict);
        }
        if action != Action::Read {
            watch.check_absent(self.mask, probe.site.pc, "store");
        }
        if is_atomic {
            watch.release(false);
            if probe.is_used {
                watch.acquire(false);
            }
        }
    }
}
