//! Checks a whole workgroup at once, so that it can run fused.
//!
//! Workgroups that share an outline run the same instructions with the same lanes and the same LDS addresses. Once one
//! of them has run watched and shown nothing, the others can differ only in what they meet in global memory. If that is
//! anything at all, they run watched too.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;
use wavetank_ir::Space;
use wavetank_machine::{Outline, Touch, lock};

use super::claims::Stretch;
use super::marks::{Mark, View};
use super::shadow::Span;
use crate::dispatch::CheckedDispatch;
use crate::order::{Clock, Queue};
use crate::sites::{Action, Class, Site};
use crate::watch::ThreadWatch;

/// The stretches of one range, in order, from its start and from the first wave. Where several instructions reach the
/// same bytes, the first stands for all.
struct Stream {
    range: usize,
    class: Class,
    stretches: Vec<Stretch>,
}

/// The ranges that overlap one that is written, and by what distance.
type Overlaps = Vec<(usize, usize, u64)>;

struct Template {
    outline: Arc<Outline>,
    /// Those that are read come first.
    streams: Vec<Stream>,
    /// The ways of overlapping with which a watched workgroup has shown nothing.
    proven: Vec<Overlaps>,
}

/// A workgroup that runs watched, to prove a template.
struct Rehearsal {
    position: [u32; 3],
    template: usize,
    overlaps: Overlaps,
    /// The thread's count of shadowed blocks before it.
    shadowed: u64,
}

/// What one thread knows of a dispatch's outlines.
#[derive(Default)]
pub struct Templates {
    known: Vec<Template>,
    rehearsal: Option<Rehearsal>,
}

impl Template {
    fn new(outline: &Arc<Outline>, dispatch: &CheckedDispatch) -> Template {
        let stream = |range| (Stream { range, class: Class::Read, stretches: vec![] }, RangeSet::new());
        let mut streams: Vec<_> = (0..outline.ranges.len()).map(stream).collect();
        // One instruction's waves go together, so that neighbouring instructions don't cut its stretch to pieces.
        let mut touches: Vec<&Touch> = outline.touches.iter().collect();
        touches.sort_by_key(|touch| touch.pc);
        for touch in touches {
            let (stream, reached) = &mut streams[touch.range];
            let (site, wave) = (lock(&dispatch.checker.sites).number(site_of(touch, dispatch)), touch.wave.into());
            let own: RangeSet<u64> = touch.offsets.iter().map(|&at| at..at + u64::from(touch.access.bytes)).collect();
            let new = own.iter().flat_map(|bytes| reached.gaps(bytes));
            stream.class = if touch.is_store { Class::Write } else { Class::Read };
            let mark = Mark::of_whole_workgroup(wave, site, stream.class);
            stream.stretches.extend(new.map(|bytes| Stretch { share: (bytes.end - bytes.start) as u16, bytes, mark }));
            reached.extend(own);
        }
        let mut streams: Vec<Stream> = streams.into_iter().map(|(stream, _)| stream).collect();
        for Stream { stretches, .. } in &mut streams {
            stretches.sort_by_key(|stretch| stretch.bytes.start);
            stretches.dedup_by(|next, kept| kept.extend(next));
        }
        streams.sort_by_key(|stream| stream.class.writes());
        Template { outline: outline.clone(), streams, proven: vec![] }
    }

    fn overlaps(&self, starts: &[u64]) -> Overlaps {
        let (sizes, mut overlaps) = (&self.outline.ranges, vec![]);
        for written in self.streams.iter().filter(|stream| stream.class.writes()).map(|stream| stream.range) {
            for other in (0..starts.len()).filter(|&other| other != written) {
                let distance = starts[other].wrapping_sub(starts[written]);
                if distance < sizes[written] || distance.wrapping_neg() < sizes[other] {
                    overlaps.push((written, other, distance));
                }
            }
        }
        overlaps
    }
}

fn site_of(touch: &Touch, dispatch: &CheckedDispatch) -> Site {
    let (action, queue) = if touch.is_store { (Action::Write, Queue::Store) } else { (Action::Read, Queue::Load) };
    let (target, access) = (dispatch.caches.target, touch.access);
    Site {
        pc: touch.pc,
        mode: dispatch.running.planned().entry.mode(),
        bytes: access.bytes,
        action,
        space: Space::Global,
        queue: Some(queue.on(target)),
        scope: wavetank_lift::ordering::program_scope(access.scope, target),
        ordering: access.ordering,
    }
}

impl Templates {
    /// Tells whether the workgroup has nothing to show. It has then been recorded.
    pub fn admit(
        &mut self,
        dispatch: &CheckedDispatch,
        thread: &mut ThreadWatch,
        position: [u32; 3],
        outline: &Arc<Outline>,
        starts: &[u64],
    ) -> bool {
        let number = self.known.iter().position(|known| Arc::ptr_eq(&known.outline, outline)).unwrap_or_else(|| {
            self.known.push(Template::new(outline, dispatch));
            self.known.len() - 1
        });
        let (template, overlaps) = (&self.known[number], self.known[number].overlaps(starts));
        if !template.proven.contains(&overlaps) {
            self.rehearsal = Some(Rehearsal { position, template: number, overlaps, shadowed: thread.shadowed_blocks });
            return false;
        }
        let range_of = |stream: &Stream| starts[stream.range]..starts[stream.range] + outline.ranges[stream.range];
        let is_constant = |stream: &&Stream| stream.class == Class::Read && dispatch.is_constant(&range_of(stream));
        let mut streams = template.streams.iter().filter(|stream| !is_constant(stream));
        let workgroup = dispatch.agent.waves_at(position);
        thread.running.set(workgroup.start);
        dispatch.releases.ticket_to_release() == 0
            && streams.clone().all(|it| thread.bounds.is_in_one_allocation(dispatch.toolbox(), it.range, &range_of(it)))
            && streams.all(|stream| stream.record(dispatch, thread, &workgroup, starts[stream.range]))
    }

    /// A workgroup that ran watched has ended.
    pub fn end_workgroup(&mut self, dispatch: &CheckedDispatch, thread: &ThreadWatch, position: [u32; 3]) {
        if let Some(rehearsal) = self.rehearsal.take_if(|rehearsal| rehearsal.position == position)
            && rehearsal.shadowed == thread.shadowed_blocks
            && !dispatch.has_bugs()
        {
            let proven = &mut self.known[rehearsal.template].proven;
            // A kernel whose ranges overlap differently in each workgroup gains nothing.
            proven.truncate(3);
            proven.push(rehearsal.overlaps);
        }
    }
}

impl Stream {
    /// Stops at anything that needs a closer look, and gives false. What it has recorded by then, the watched run
    /// records again.
    fn record(&self, dispatch: &CheckedDispatch, thread: &mut ThreadWatch, workgroup: &Range<u64>, start: u64) -> bool {
        let (is_store, mut is_clean) = (self.class.writes(), true);
        let view = View {
            agent: &dispatch.agent,
            workgroup: workgroup.clone(),
            seen: &Clock::default(),
            followed: thread.followed_waves.clone(),
            doubts_barriers: false,
            doubts_atomics: false,
            overwrites: is_store,
            ended: &dispatch.ended,
        };
        let bytes_of = |stretch: &Stretch| start + stretch.bytes.start..start + stretch.bytes.end;
        let stretches = self.stretches.iter().map(|stretch| (bytes_of(stretch), stretch));
        thread.regions.each_page_with(&dispatch.checker.shadow, stretches, |page, part, stretch| {
            let is_unordered = |span: &Span| {
                (span.is_write || is_store) && span.first_in(&part).is_some() && !dispatch.follows(&span.agent)
            };
            is_clean &= is_store || !dispatch.follows_bits || page.undefined.first_in(&part).is_none();
            is_clean &= !dispatch.records_global || !page.spans.iter().any(is_unordered);
            if is_clean && dispatch.records_global {
                let own = Stretch { bytes: bytes_of(stretch), mark: stretch.mark.after(workgroup.start), ..*stretch };
                is_clean = page.claim(&own, &part, &view);
            }
            if is_clean && is_store {
                page.undefined.set(&part, false);
            }
        });
        is_clean
    }
}
