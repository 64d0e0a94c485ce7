//! Overruns from one array in LDS or scratch into the next, where debug information says how those lie.
//!
//! Machine code doesn't say which array an access is meant for. That shows in one of two ways: its addresses rise evenly
//! through an array and on past its end, over the lanes or over the turns of a loop; or it adds an index to the start
//! of an array that its source line names.

use std::ops::Range;
use std::sync::Arc;

use wavetank_device::Running;
use wavetank_findings::Bug;
use wavetank_ir::Space;
use wavetank_machine::{each_lane, lock};
use wavetank_object::{Array, Arrays};

use super::{Access, Lanes};
use crate::Kind;
use crate::watch::Watch;

const WAYS: usize = 16;

/// Where a wave's recent sites last went, and by what step.
#[derive(Clone, Copy, Default)]
pub struct Strides([(u32, u64, u64); WAYS]);

/// A bug, if its source line names the first array and not the second.
pub struct Doubt {
    pc: u64,
    names: (String, Option<String>),
    bug: Bug,
}

impl Doubt {
    /// No pin may be held.
    pub fn confirm(self, running: &Running) -> Option<Bug> {
        let spot = running.spot(self.pc, 0, String::new());
        let text = spot.lines.first()?.1.as_ref()?;
        let has = |name: &String| text.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == name);
        (has(&self.names.0) && !self.names.1.as_ref().is_some_and(has)).then_some(self.bug)
    }
}

fn holding(arrays: &[Array], address: u64) -> impl Iterator<Item = &Array> {
    arrays.iter().filter(move |array| array.bytes.contains(&address))
}

/// The array that holds `inside`, if no variable holds both that and `next`.
fn left_behind(arrays: &[Array], inside: u64, next: u64) -> Option<&Array> {
    holding(arrays, inside).next().filter(|_| holding(arrays, inside).all(|array| !array.bytes.contains(&next)))
}

impl Watch<'_> {
    /// `lanes` are within the segment.
    #[inline(never)]
    pub(super) fn check_arrays(&mut self, all: &Arc<Arrays>, access: &Access, lanes: &Lanes) {
        let arrays = if access.site.space == Space::Lds { &all.shared } else { &all.private };
        let Range { start, end } = lanes.hull();
        let step = lanes.spread.stride().filter(|&stride| stride != 0).map(u64::from);
        let (site, last, last_step) = &mut self.wave.strides.0[access.number as usize % WAYS];
        let moved = if *site == access.number { start.wrapping_sub(*last) } else { 0 };
        let (before, is_steady) = (*last, moved != 0 && moved == *last_step);
        (*site, *last, *last_step) = (access.number, start, moved);

        let last_lane = end - u64::from(lanes.bytes);
        let across_lanes = step.and_then(|step| {
            let array = left_behind(arrays, start, last_lane).filter(|array| array.bytes.contains(&(start + step)))?;
            Some((array, array.bytes.end))
        });
        let across_turns = || {
            let array = left_behind(arrays, before, start).filter(|_| is_steady)?;
            array.bytes.contains(&before.wrapping_sub(moved)).then_some((array, 0))
        };
        if let Some((array, from)) = across_lanes.or_else(across_turns) {
            let lane = each_lane(lanes.mask).find(|&lane| lanes.of(lane).start >= from);
            self.dispatch.report(Kind::OutOfBounds, [access.site.pc, 0], || self.overrun(access, lanes, lane, array));
        } else if let Some(array) =
            arrays.iter().find(|array| Some(array.bytes.start) == access.indexed_from.map(u64::from))
            && let Some(lane) = each_lane(lanes.mask).find(|&lane| !array.bytes.contains(&lanes.of(lane).start))
        {
            let mut doubts = lock(&self.dispatch.doubts);
            if doubts.iter().all(|doubt| doubt.pc != access.site.pc) {
                let hit = holding(arrays, lanes.of(lane).start).next().map(|hit| hit.name.clone());
                let bug = self.overrun(access, lanes, Some(lane), array);
                doubts.push(Doubt { pc: access.site.pc, names: (array.name.clone(), hit), bug });
            }
        }
    }

    fn overrun(&self, access: &Access, lanes: &Lanes, lane: Option<usize>, array: &Array) -> Bug {
        let (Array { name, bytes }, address) = (array, lane.map_or(lanes.hull(), |lane| lanes.of(lane)).start);
        let (offset, size) = (address.wrapping_sub(bytes.start) as i64, bytes.end - bytes.start);
        let segment = if access.site.space == Space::Lds { "LDS" } else { "scratch" };
        let summary =
            format!("{} at byte {offset} of `{name}` in {segment}, which has {size} bytes", access.site.role());
        Kind::OutOfBounds.bug(summary, vec![self.party(access, lane)], "check the index against the array's size")
    }
}
