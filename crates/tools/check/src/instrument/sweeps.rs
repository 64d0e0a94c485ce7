//! Finds the [`Sweep`]s among a probe's steps.

use wavetank_ir::Space;

use super::survey::{AccessStep, Step};
use crate::memory::{Member, Sweep};
use crate::order::{Queue, Time};
use crate::sites::Class;

/// Fewer reads gain nothing from being checked as one.
const LEAST_SWEEP: usize = 6;

/// Joins the like reads between a batch's other accesses to LDS.
pub fn find_sweeps(steps: &mut [Step]) {
    let is_read = |it: &AccessStep| it.access.class == Class::Read && it.access.site.queue == Some(Queue::Lds);
    let divides = |step: &Step| match step {
        Step::Access(step) => step.access.site.space == Space::Lds && !is_read(step),
        Step::Tensor(_) => true,
        _ => false,
    };
    let mut bits = (0..u64::BITS).map(|position| 1 << position);
    for steps in steps.split_mut(divides) {
        let (mut time, mut groups) = (0, Vec::<Vec<(Time, &mut AccessStep)>>::new());
        for step in steps {
            time += Time::from(matches!(step, Step::Issue(_)));
            let Step::Access(step) = step else { continue };
            time += Time::from(step.issues.is_some());
            if step.access.site.space == Space::Lds {
                let is_like = |first: &AccessStep| {
                    first.access.site.bytes == step.access.site.bytes && first.place.distance_to(&step.place).is_some()
                };
                match groups.iter_mut().find(|group| is_like(group[0].1)) {
                    Some(group) => group.push((time, step)),
                    None => groups.push(vec![(time, step)]),
                }
            }
        }
        for (mut group, bit) in groups.into_iter().filter(|group| group.len() >= LEAST_SWEEP).zip(&mut bits) {
            let (start, first) = &group[0];
            let member = |(time, step): &(Time, &mut AccessStep)| {
                let distance = first.place.distance_to(&step.place).expect("they are alike");
                Member { site: step.access.number, distance, delay: time - start }
            };
            group[0].1.sweep.1 = Some(Sweep::new(group.iter().map(member).collect()));
            group.iter_mut().for_each(|(_, step)| step.sweep.0 = bit);
        }
    }
}
