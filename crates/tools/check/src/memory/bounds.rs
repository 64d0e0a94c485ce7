//! Accesses outside their segment or allocation, and to freed memory.

use std::ops::Range;

use wavetank_device::tool::Life;
use wavetank_findings::Bug;
use wavetank_ir::Shape;
use wavetank_machine::each_lane;

use super::{Action, Visit};
use crate::Kind;
use crate::host::{Validity, validity};
use crate::watch::Watch;

impl Visit<'_> {
    /// The bytes from a lane's first to its last, if it touches any.
    #[inline]
    fn extent(&self, lane: usize) -> Option<(u64, u64)> {
        let (start, last_word) = (self.address(lane), self.words(lane).checked_sub(1)? as u64);
        Some((start, start.saturating_add(last_word * self.step + u64::from(self.probe.access.bytes.min(4)))))
    }

    pub(super) fn check_segment(&self, watch: &Watch<'_>, name: &str, size: u64) {
        let outside = |lane| Some((lane, self.extent(lane).filter(|&(_, end)| end > size)?.0));
        let Some((lane, offset)) = each_lane(self.mask).find_map(outside) else { return };
        watch.wave.dispatch.report(Kind::OutOfBounds, [self.probe.site.pc, 0], || {
            let summary =
                format!("{} at byte {} of {name}, which has {size} bytes", self.probe.site.role(), offset as i32);
            let help = format!("check the index, or give the kernel more {name}");
            Kind::OutOfBounds.bug(summary, vec![self.party(watch, lane)], help)
        });
    }

    pub(super) fn check_allocations(&self, watch: &mut Watch<'_>, contiguous: Option<&Range<u64>>) {
        let toolbox = watch.wave.dispatch.toolbox();
        let valid = watch.lookups.valid_range(self.probe.number, toolbox.allocations().generation());
        let span = (self.probe.access.words() as u64 - 1) * self.step + u64::from(self.probe.access.bytes.min(4));
        let starts = (valid.end - valid.start).saturating_sub(span - 1);
        let is_whole_valid = contiguous.is_some_and(|whole| valid.start <= whole.start && whole.end <= valid.end);
        if is_whole_valid || each_lane(self.mask).all(|lane| self.address(lane).wrapping_sub(valid.start) < starts) {
            return;
        }
        for (lane, (start, end)) in each_lane(self.mask).filter_map(|lane| Some((lane, self.extent(lane)?))) {
            // Compilers widen aligned scalar loads, since those cannot reach another page.
            let may_be_widened = self.probe.shape == Shape::Wave
                && self.probe.site.action == Action::Read
                && start.is_multiple_of(end - start);
            let (mut next, end) = (start, if may_be_widened { start + 1 } else { end });
            while next < end {
                if !valid.contains(&next) {
                    match validity(toolbox, next) {
                        Validity::Valid(range) => *valid = range,
                        invalid => return self.report_invalid(watch, lane, start, invalid),
                    }
                }
                next = valid.end;
            }
        }
    }

    fn report_invalid(&self, watch: &Watch<'_>, lane: usize, address: u64, invalid: Validity) {
        let (kind, allocation, help) = match invalid {
            Validity::Freed(freed) => {
                (Kind::UseAfterFree, Some(freed), "free the memory only after the last dispatch that uses it")
            }
            Validity::Outside(nearest) => {
                (Kind::OutOfBounds, nearest, "check the index against the size, or allocate more")
            }
            Validity::Valid(_) => return,
        };
        watch.wave.dispatch.report(kind, [self.probe.site.pc, 0], || {
            let place = match allocation.as_ref().map(|near| (&near.range, &near.label, near.life != Life::Live)) {
                Some((range, label, true)) => {
                    format!("is at offset {} of {label}, which was freed", address.saturating_sub(range.start))
                }
                Some((range, label, _)) if address < range.start => {
                    format!("starts {} bytes before {label}", range.start - address)
                }
                Some((range, label, _)) if address < range.end => format!("runs over the end of {label}"),
                Some((range, label, _)) => format!("starts {} bytes past the end of {label}", address - range.end),
                None => "is in no allocation".into(),
            };
            let summary = format!("{} at {address:#x} {place}", self.probe.site.role());
            Bug { allocation, ..kind.bug(summary, vec![self.party(watch, lane)], help) }
        });
    }
}
