//! Carries undefined bits through one access of a block that has shadows, and reports those that reach global memory.

use std::ops::Range;

use arrayvec::ArrayVec;
use wavetank_ir::Space;
use wavetank_machine::{each_lane, lock};

use super::{Origin, Sources};
use crate::Kind;
use crate::host::is_device_only_at;
use crate::instrument::{Files, Operand, Place, slot};
use crate::memory::{Access, Stores, cut};
use crate::order::{DISPATCH, Habit};
use crate::sites::Action;
use crate::watch::Watch;

/// A struct's padding never starts at a multiple of this, short of wider alignments.
const PADDING_ALIGNMENT: u64 = 8;

/// One word of what an access stores.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub value: Operand,
    pub undefined: Operand,
    pub sources: Sources,
    /// What LDS holds there.
    pub old: Operand,
}

#[derive(Debug)]
pub struct Transfer {
    pub access: Access,
    pub place: Place,
    pub stored: ArrayVec<Stored, 4>,
    /// The lanes whose address, or whether they take part, is undefined.
    pub lost: ([Operand; 2], Sources),
    /// The bit of what it loads among the block's sources.
    pub source: usize,
    /// Whether the block also stores to the bytes around it, as it does to a struct's other members.
    pub has_neighbour: bool,
    /// Whether it stores registers just as the block found them.
    pub may_save: bool,
    /// Whether the block goes on to an atomic store or a fence. Its survey meets those before this store has its bits.
    pub is_announced: bool,
}

/// Where some bytes of one aligned word are.
enum Home {
    Lds(Range<u64>),
    Scratch(Range<u64>),
    Global(Range<u64>),
}

/// A bit for each byte of `bits` that is not 0.
fn bytes_of(bits: u32) -> u8 {
    bits.to_be_bytes().into_iter().fold(0, |bytes, byte| bytes << 1 | u8::from(byte != 0))
}

impl Transfer {
    pub fn run(&self, watch: &mut Watch, files: &mut Files) {
        let (site, width) = (&self.access.site, self.place.width(watch.wave.lanes));
        if !watch.thread.questions.is_empty() && site.action == Action::Write {
            watch.answer(
                &self.access,
                &Stores { bytes_of: &|lane| self.bytes_of(files, lane), mask: self.place.mask(files) },
            );
        }
        let mut loaded = [0; 4 * 64];
        let loaded = &mut loaded[..if site.action == Action::Write { 0 } else { self.words() * width }];
        if self.access.position >= watch.thread.first_undefined && watch.dispatch.follows_bits {
            self.check_address(watch, files);
            if !self.is_all_defined(watch, files) {
                self.follow_words(watch, files, loaded, width);
            }
        }
        slot::results(files, self.access.has_lanes, watch.wave.lanes)[..loaded.len()].copy_from_slice(loaded);
    }

    fn words(&self) -> usize {
        usize::from(self.access.site.bytes).div_ceil(4)
    }

    /// The bytes of a lane's word, if it passes the range check.
    fn word_at(&self, files: &Files, lane: usize, word: usize) -> Option<Range<u64>> {
        let start = self.place.address(files, lane, word, &self.access.site)?;
        Some(start..start.checked_add(self.access.site.bytes.min(4).into())?)
    }

    fn bytes_of(&self, files: &Files, lane: usize) -> ArrayVec<(u64, u8, u8), 16> {
        let of_word = |(word, stored): (usize, &Stored)| {
            let [new, old, undefined] =
                [stored.value, stored.old, stored.undefined].map(|it| it.at(files, lane).to_le_bytes());
            let bytes = self.word_at(files, lane, word).unwrap_or_default().zip(0..4);
            // Padding holds anything.
            bytes.filter(move |&(_, at)| undefined[at] == 0).map(move |(address, at)| (address, new[at], old[at]))
        };
        self.stored.iter().enumerate().flat_map(of_word).collect()
    }

    fn check_address(&self, watch: &Watch, files: &Files) {
        // A lane that fails a buffer's range check goes nowhere, whatever its address.
        let goes = |&lane: &usize| self.place.address(files, lane, 0, &self.access.site).is_some();
        if let Some(lane) = each_lane(Operand::pair(self.lost.0, files)).find(goes) {
            watch.dispatch.report(Kind::Uninitialized, [self.access.site.pc, 0], || {
                let what = format!("the address or condition of a {} depends on", self.access.site.role());
                watch.undefined_bug(watch.party(&self.access, Some(lane)), &what, watch.thread.origins.of(self.lost.1))
            });
        }
    }

    /// Follows the access at once if it meets no undefined bit, and says so.
    fn is_all_defined(&self, watch: &mut Watch, files: &Files) -> bool {
        let (site, mask) = (&self.access.site, self.place.mask(files));
        let mut is_defined =
            self.stored.iter().all(|word| each_lane(mask).all(|lane| word.undefined.at(files, lane) == 0));
        self.place.each_part(files, site, &mut Default::default(), |lanes, _| {
            let hull = lanes.hull();
            is_defined = is_defined
                && match site.space {
                    Space::Lds => {
                        hull.start < hull.end
                            && hull.end <= watch.lds.bytes
                            && watch.lds_bits.follow(site.action, lanes)
                    }
                    Space::Global => {
                        !watch.wave.scratch_range.contains(&hull.start) && watch.follow_global(site.action, lanes)
                    }
                    Space::Scratch => false,
                };
        });
        is_defined
    }

    fn home(&self, watch: &mut Watch, lane: usize, part: Range<u64>) -> Option<Home> {
        let (scratch, lanes) = (watch.wave.scratch_range.clone(), watch.wave.lanes as u64);
        let in_scratch = match self.access.site.space {
            Space::Lds => return (part.end <= watch.lds_bits.bytes()).then_some(Home::Lds(part)),
            Space::Scratch => (part.start / 4 * lanes + lane as u64) * 4 + part.start % 4,
            Space::Global if scratch.contains(&part.start) => part.start - scratch.start,
            Space::Global => return Some(Home::Global(part)),
        };
        (in_scratch < scratch.end - scratch.start)
            .then(|| Home::Scratch(in_scratch..in_scratch + (part.end - part.start)))
    }

    fn get(&self, watch: &mut Watch, home: &Home) -> (u32, Origin) {
        let (bits, origin) = match home {
            Home::Lds(part) => watch.lds_bits.get(part),
            Home::Scratch(part) => watch.wave.scratch_bits().get(part),
            Home::Global(part) => self.get_global(watch, part),
        };
        (bits, if origin == Origin::default() { Origin::of_site(self.access.number) } else { origin })
    }

    fn get_global(&self, watch: &mut Watch, part: &Range<u64>) -> (u32, Origin) {
        let ((bytes, writer), mut origin) = (watch.undefined_bytes(part.clone()), Origin::default());
        if let Some((site, wave)) = writer.and_then(|(site, wave)| Some((watch.site(site)?, wave))) {
            if wave == watch.wave.number() {
                let habits = &watch.dispatch.habits;
                habits.note(site.pc, Habit::SavesRegister);
                if habits.has(site.pc, Habit::StoresBlank) {
                    habits.note(DISPATCH, Habit::KeepsStack);
                    origin = Origin::REGISTER;
                }
            } else if watch.dispatch.has_blamed(site.pc) {
                // One mistake gives one finding.
                return (0, origin);
            }
        }
        if bytes != 0 && watch.thread.undefined_reader != self.access.number {
            watch.thread.undefined_reader = self.access.number;
            lock(&watch.dispatch.undefined_reads).entry(self.access.number).or_insert(part.start);
        }
        (u32::from_le_bytes(std::array::from_fn(|byte| 0u8.wrapping_sub(bytes >> byte & 1))), origin)
    }

    fn follow_words(&self, watch: &mut Watch, files: &Files, loaded: &mut [u32], width: usize) {
        let (action, mask) = (self.access.site.action, self.place.mask(files));
        let origins: ArrayVec<Origin, 4> =
            self.stored.iter().map(|word| watch.thread.origins.of(word.sources)).collect();
        // What it leaves undefined in global memory, by lane and word.
        let mut left = vec![];
        for (lane, word) in each_lane(mask).flat_map(|lane| (0..self.words()).map(move |word| (lane, word))) {
            let Some(bytes) = self.word_at(files, lane, word) else { continue };
            for part in cut(bytes.clone(), 4) {
                let (shift, all) = (8 * (part.start - bytes.start), u32::MAX >> (32 - 8 * (part.end - part.start)));
                let Some(home) = self.home(watch, lane, part) else { continue };
                let (before, origin) =
                    if action == Action::Write { (0, Origin::default()) } else { self.get(watch, &home) };
                if before != 0 {
                    loaded[word * width + lane] |= before << shift;
                    watch.thread.origins.add(self.source, origin);
                }
                let Some(stored) = self.stored.get(word) else { continue };
                let operand = stored.undefined.at(files, lane) >> shift & all;
                let (after, origin) = match action {
                    Action::Write | Action::Swap => (operand, origins[word]),
                    Action::CompareSwap if before != all => (operand, origins[word]),
                    _ => (before | operand, if before == 0 { origins[word] } else { origin }),
                };
                match home {
                    Home::Lds(part) => watch.lds_bits.set(&part, after, origin),
                    Home::Scratch(part) => watch.wave.scratch_bits().set(&part, after, origin),
                    Home::Global(part) => {
                        watch.set_undefined_bytes(part.clone(), 0);
                        left.extend((after != 0).then(|| Left {
                            lane,
                            bytes: part,
                            undefined: bytes_of(after),
                            origin,
                        }));
                    }
                }
            }
        }
        if !left.is_empty() {
            self.judge(watch, mask, &left, loaded);
        }
    }

    /// Reports undefined bits that are stored to global memory, or else leaves them undefined there.
    fn judge(&self, watch: &mut Watch, mask: u64, left: &[Left], loaded: &mut [u32]) {
        let site = &self.access.site;
        let is_update = !matches!(site.action, Action::Write | Action::Swap);
        let is_whole =
            |lane: &[Left]| lane.iter().map(|it| it.undefined.count_ones()).sum::<u32>() == u32::from(site.bytes);
        let is_out_of_line = |it: &Left| !it.bytes.start.is_multiple_of(PADDING_ALIGNMENT);
        let lanes = || left.chunk_by(|a, b| a.lane == b.lane);
        // An array of structs that is copied word by word has padding in some lanes, and a struct in one of its stores.
        let is_periodic = lanes().count() > 1 && lanes().count() < mask.count_ones() as usize;
        let may_be_padding = (self.has_neighbour || is_periodic) && lanes().all(|lane| is_out_of_line(&lane[0]));
        let culprit = lanes().find_map(|lane| {
            let computed = lane.iter().find(|it| it.origin.is_computed() && it.undefined & 1 != 0);
            computed.or((is_whole(lane) && !may_be_padding).then(|| &lane[0]))
        });
        // The host may overwrite any other memory unseen.
        let stays_undefined = is_device_only_at(watch.dispatch.toolbox(), left[0].bytes.start);
        if left.iter().all(|it| it.origin == Origin::REGISTER) {
            watch.dispatch.habits.note(site.pc, Habit::StoresBlank);
        }
        if let Some(culprit) = culprit {
            let may_be_message = stays_undefined && mask.count_ones() == 1 && site.action == Action::Write;
            if may_be_message {
                // Where atomic stores look like any other, a defined word beside the value may be its flag.
                let has_flag = left.len() < self.words() && watch.dispatch.caches.may_be_atomic(site, false);
                self.offer(watch, has_flag);
            }
            let is_blank = culprit.origin == Origin::REGISTER && site.action == Action::Write;
            let all = [
                (self.may_save, site.pc, Habit::SavesRegister),
                (is_blank, DISPATCH, Habit::KeepsStack),
                (may_be_message, site.pc, Habit::Announces),
            ];
            let excuses: ArrayVec<_, 3> = all.into_iter().filter(|it| it.0).map(|(_, pc, habit)| (pc, habit)).collect();
            watch.dispatch.report_unless(&excuses, Kind::Uninitialized, [site.pc, 0], || {
                let what = format!("{} {}", site.role(), if is_update { "works on" } else { "stores" });
                watch.undefined_bug(watch.party(&self.access, Some(culprit.lane)), &what, culprit.origin)
            });
            // Once it is reported, the value counts as defined, so that one mistake gives one finding.
            if excuses.is_empty() && !watch.dispatch.is_quiet {
                return loaded.fill(0);
            }
        }
        if stays_undefined {
            left.iter().for_each(|it| watch.set_undefined_bytes(it.bytes.clone(), it.undefined));
        }
    }

    /// One lane has stored undefined bits, which may be a message that nobody reads, such as a scan's last sum.
    fn offer(&self, watch: &mut Watch, has_flag: bool) {
        let site = &self.access.site;
        if has_flag || site.class().is_atomic() || self.is_announced {
            watch.dispatch.habits.note(site.pc, Habit::Announces);
        } else if !watch.wave.unannounced.contains(&site.pc) {
            _ = watch.wave.unannounced.try_push(site.pc);
        }
    }
}

/// Undefined bytes that a store leaves in part of a word of global memory.
struct Left {
    lane: usize,
    bytes: Range<u64>,
    undefined: u8,
    origin: Origin,
}
