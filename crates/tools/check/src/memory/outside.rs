//! Accesses to global memory by work that is no kernel: copies, fills and the host.

use std::ops::Range;
use std::sync::Arc;

use wavetank_findings::Party;
use wavetank_machine::lock;

use super::lanes::cut;
use super::marks::{GRANULE_BYTES, Mark, Suspect};
use super::shadow::{Page, Span};
use crate::Checker;
use crate::agents::Agent;
use crate::host::{Clock, Stamp};
use crate::sites::Class;

/// In one page. The oldest makes room for another.
const MOST_SPANS: usize = 16;

/// An access that the present one doesn't follow.
pub struct Earlier {
    pub address: u64,
    pub agent: Arc<Agent>,
    pub is_write: bool,
    /// Its instruction, if a kernel made it.
    pub party: Option<Party>,
}

impl Checker {
    pub(crate) fn agent(&self, label: Arc<str>, stamp: Stamp, after: Clock) -> Arc<Agent> {
        Arc::new(Agent::outside_kernels(label, stamp, after))
    }

    /// Records an access, and gives the first that it races with.
    pub(crate) fn touch(&self, agent: &Arc<Agent>, range: Range<u64>, is_write: bool) -> Option<Earlier> {
        let (mut first, mut followed) = (None, 0..0);
        let follows = |other: &Arc<Agent>| Arc::ptr_eq(other, agent) || agent.after.has(other.stamp);
        self.shadow.each_page(range, |page, part| {
            let races = |span: &&Span| (is_write || span.is_write) && !follows(&span.agent);
            first = first.take().or_else(|| {
                let (span, address) = page.spans.iter().filter(races).find_map(|it| Some((it, it.first_in(&part)?)))?;
                Some(Earlier { address, agent: span.agent.clone(), is_write: span.is_write, party: None })
            });
            first = first.take().or_else(|| self.racing_kernel(agent, page, &part, is_write, &mut followed));
            if is_write {
                page.forget_marks(&part);
            }
            let mut offsets = Span::offsets_of(&part);
            page.spans.retain(|span| {
                let Range { start, end } = span.offsets;
                if Arc::ptr_eq(&span.agent, agent)
                    && span.is_write == is_write
                    && start <= offsets.end
                    && offsets.start <= end
                {
                    offsets = start.min(offsets.start)..end.max(offsets.end);
                    return false;
                }
                let is_covered = offsets.start <= start && end <= offsets.end;
                !(is_covered && (is_write || !span.is_write && follows(&span.agent)))
            });
            if page.spans.len() >= MOST_SPANS {
                page.spans.remove(0);
            }
            page.add_span(Span { agent: agent.clone(), offsets, is_write });
        });
        first
    }

    /// `followed` has the waves of the last dispatch that the agent was found to follow.
    fn racing_kernel(
        &self,
        agent: &Agent,
        page: &mut Page,
        range: &Range<u64>,
        is_write: bool,
        followed: &mut Range<u64>,
    ) -> Option<Earlier> {
        if !page.has_marks() && page.claims.iter().all(|claim| followed.contains(&claim.wave())) {
            return None;
        }
        let (granules, mut first) = (page.granules()?, None);
        let class = if is_write { Class::Write } else { Class::Read };
        for part in cut(range.clone(), GRANULE_BYTES) {
            Mark::new(0, 0, class, false, 0, 0).cover(&part, |this| {
                for mark in granules[Page::granule(part.start)].iter().filter_map(|mark| mark.meet(this)) {
                    let races = !mark.class().is_atomic() && mark.class().conflicts_with(class);
                    if first.is_some() || !races || followed.contains(&mark.wave()) {
                        continue;
                    }
                    let other = lock(&self.history).of_wave(mark.wave());
                    if agent.after.has(other.stamp) {
                        *followed = other.follows_from..other.waves.end;
                        continue;
                    }
                    let site = mark.site().checked_sub(1).map(|index| lock(&self.sites).all()[index as usize]);
                    let wave = other.id_of(mark.wave());
                    let party = |site: crate::sites::Site| Party {
                        pc: site.pc,
                        role: site.role(),
                        wave,
                        is_of_other_dispatch: true,
                        ..Party::default()
                    };
                    let address = Suspect { granule: part.start / GRANULE_BYTES * GRANULE_BYTES, mark }.address();
                    first = Some(Earlier {
                        address,
                        agent: other,
                        is_write: mark.class().writes(),
                        party: site.map(party),
                    });
                }
            });
        }
        first
    }
}
