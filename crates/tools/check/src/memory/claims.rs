//! The accesses of fused workgroups to a page that no watched wave has touched.
//!
//! Such a workgroup reads or writes long stretches, which would take a mark for each granule. So it only claims them.
//! Claims become marks when anything takes a closer look at their page.

use std::ops::Range;

use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Granules, Mark, View};
use super::shadow::{Page, Span};
use crate::sites::Class;

/// In one page. More take longer to search than marks do.
const MOST_CLAIMS: usize = 48;

/// A stretch of bytes of which successive waves reach equal shares, by one instruction.
#[derive(Clone)]
pub struct Stretch {
    pub bytes: Range<u64>,
    /// That of the first wave.
    pub mark: Mark,
    pub share: u32,
}

/// One page's part of a [`Stretch`].
pub struct Claim {
    mark: Mark,
    offsets: Range<u16>,
    share: u32,
    /// How many bytes of the stretch lie before it.
    lead: u64,
}

impl Stretch {
    /// Takes in the next wave's bytes, if they continue it.
    pub fn extend(&mut self, next: &Stretch) -> bool {
        let waves = (self.bytes.end - self.bytes.start) / u64::from(self.share);
        let continues =
            (next.bytes.start, next.share, next.mark) == (self.bytes.end, self.share, self.mark.after(waves));
        self.bytes.end = if continues { next.bytes.end } else { self.bytes.end };
        continues
    }

    fn within(&self, part: &Range<u64>) -> Claim {
        Claim {
            mark: self.mark,
            offsets: Span::offsets_of(part),
            share: self.share,
            lead: part.start - self.bytes.start,
        }
    }
}

impl Claim {
    pub fn wave(&self) -> u64 {
        self.mark.wave()
    }

    /// Visits its marks, each with its granule.
    #[inline(always)]
    fn each_mark(&self, mut visit: impl FnMut(usize, Mark)) {
        let (first, share) = (u64::from(self.offsets.start), u64::from(self.share));
        for own in cut(self.lead..self.lead + self.offsets.len() as u64, share) {
            let (mark, start) = (self.mark.after(own.start / share), own.start - self.lead + first);
            for part in cut(start..start + (own.end - own.start), GRANULE_BYTES) {
                mark.cover(&part, |mark| visit(Page::granule(part.start), mark));
            }
        }
    }

    pub fn add_to(&self, granules: &mut Granules) {
        self.each_mark(|granule, mark| granules.add(granule, mark));
    }
}

impl Page {
    /// Records this page's part of a stretch only if it can race with nothing, and says so.
    #[inline(always)]
    pub fn claim(&mut self, stretch: &Stretch, part: &Range<u64>, view: &View) -> bool {
        let this = stretch.within(part);
        if self.has_marks() || self.claims.len() == MOST_CLAIMS {
            let (granules, mut is_clean) = (self.granules_to_enter(), true);
            this.each_mark(|granule, mark| is_clean = is_clean && granules.enter_unless_suspect(granule, mark, view));
            return is_clean;
        }
        let (Range { start, end }, class, mut is_clean) = (this.offsets, this.mark.class(), true);
        self.claims.retain(|earlier| {
            if earlier.offsets.end <= start || end <= earlier.offsets.start {
                return true;
            }
            let is_before = view.follows(earlier.mark, this.mark);
            is_clean &= is_before || !earlier.mark.class().conflicts_with(class);
            let is_covered = start <= earlier.offsets.start && earlier.offsets.end <= end;
            !(is_before && is_covered && (class == Class::Write || earlier.mark.class() == class))
        });
        if is_clean {
            self.claims.push(Claim { offsets: start..end, ..this });
        }
        is_clean
    }
}
