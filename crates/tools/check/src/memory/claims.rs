//! The accesses of fused workgroups to a page that no watched wave has touched.
//!
//! Such a workgroup reads or writes long stretches, which would take a mark for each granule. So it only claims them.
//! Claims become marks when anything takes a closer look at their page.

use std::ops::Range;

use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Granules, Mark, ShortMark, View};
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
    /// At most what one instruction moves.
    pub share: u16,
}

/// One page's part of a [`Stretch`].
pub struct Claim {
    /// That of its own first wave.
    mark: ShortMark,
    offsets: Range<u16>,
    share: u16,
    /// How many bytes of that wave's share lie before it.
    lead: u16,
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
        let (lead, share) = (part.start - self.bytes.start, u64::from(self.share));
        let (waves, lead) = if lead == 0 { (0, 0) } else { (lead / share, (lead % share) as u16) };
        Claim { mark: ShortMark::of(self.mark.after(waves)), offsets: Span::offsets_of(part), share: self.share, lead }
    }
}

impl Claim {
    pub fn wave(&self) -> u64 {
        self.mark.whole().wave()
    }

    /// Visits its marks, each with its granule.
    #[inline(always)]
    fn each_mark(&self, mut visit: impl FnMut(usize, Mark)) {
        let [first, share, lead] = [self.offsets.start, self.share, self.lead].map(u64::from);
        for own in cut(lead..lead + self.offsets.len() as u64, share) {
            let (mark, start) = (self.mark.whole().after(own.start / share), own.start - lead + first);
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
        let (Range { start, end }, mark, mut position) = (this.offsets.clone(), this.mark.whole(), 0);
        let (is_write, mut is_clean) = (mark.class() == Class::Write, true);
        while let Some(claim) = self.claims.get(position) {
            let (earlier, offsets) = (claim.mark.whole(), &claim.offsets);
            if !is_write && earlier.class() == Class::Read && view.agent.waves.contains(&earlier.wave()) {
                break;
            }
            let (meets, is_before) = (start < offsets.end && offsets.start < end, view.follows(earlier, mark));
            is_clean &= !meets || is_before || !earlier.class().conflicts_with(mark.class());
            let is_covered = start <= offsets.start && offsets.end <= end;
            match is_before && is_covered && (is_write || earlier.class() == Class::Read) {
                true => _ = self.claims.remove(position),
                false => position += 1,
            }
        }
        if is_clean {
            // Writes stay ahead of reads, so a read needs no look past the first of its own dispatch.
            self.claims.insert(if is_write { 0 } else { self.claims.len() }, this);
        }
        is_clean
    }
}
