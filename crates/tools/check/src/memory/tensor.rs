//! gfx1250's tensor copies. Their addresses depend only on scalar registers, so a rehearsal that moves nothing finds
//! them. What they write counts as defined.

use std::ops::Range;

use wavetank_ir::{Aborted, Ordering, Service, ServiceContext, Space, Stop};
use wavetank_machine::Pinned;

use super::{Access, Lanes};
use crate::sites::{Action, Site, Sites};
use crate::watch::Watch;

const ROLES: [(Space, Action); 5] = [
    (Space::Global, Action::Read),
    (Space::Global, Action::Write),
    (Space::Lds, Action::Read),
    (Space::Lds, Action::Write),
    (Space::Lds, Action::Update),
];

#[derive(Debug)]
pub struct TensorCopy {
    service: &'static Service,
    immediate: u64,
    /// For each of the roles.
    accesses: [Access; 5],
}

struct Rehearsal<'a> {
    scalars: &'a [u32],
    memory: &'a Pinned<'a>,
    steps: Vec<(Space, Action, Range<u64>)>,
}

impl TensorCopy {
    pub fn new(service: &'static Service, immediate: u64, like: Site, sites: &mut Sites) -> TensorCopy {
        let access = |(space, action)| {
            let ordering = if action == Action::Update { Ordering::Relaxed } else { Ordering::Plain };
            let site = Site { space, action, ordering, ..like };
            let (number, class, position) = (sites.number(site), site.class(), u32::MAX);
            let (has_lanes, returns, varies, needs_coarse_memory, indexed_from) = Default::default();
            Access { site, number, class, position, has_lanes, returns, varies, needs_coarse_memory, indexed_from }
        };
        TensorCopy { service, immediate, accesses: ROLES.map(access) }
    }

    pub fn check(&self, watch: &mut Watch, scalars: &[u32]) {
        let mut rehearsal = Rehearsal { scalars, memory: watch.memory, steps: vec![] };
        _ = (self.service.run)(&mut rehearsal, self.immediate);
        let before = (watch.thread.is_defined, watch.thread.first_undefined);
        for (space, action, bytes) in rehearsal.steps {
            let access = &self.accesses[ROLES.iter().position(|&role| role == (space, action)).unwrap_or(0)];
            let lanes = Lanes::whole(bytes.start, (bytes.end - bytes.start) as u32);
            watch.thread.is_defined = watch.dispatch.follows_bits;
            match space {
                Space::Lds => watch.access_lds(access, &lanes, &mut None),
                _ => watch.access_global(access, &lanes, &|_| vec![]),
            }
        }
        (watch.thread.is_defined, watch.thread.first_undefined) = before;
    }
}

impl Rehearsal<'_> {
    fn note(&mut self, space: Space, mut action: Action, address: u64, bytes: usize) -> Result<(), Aborted> {
        let range = address..address.saturating_add(bytes as u64);
        // It arrives at a barrier in LDS by reading that and writing it back.
        if self
            .steps
            .pop_if(|last| action == Action::Write && *last == (Space::Lds, Action::Read, range.clone()))
            .is_some()
        {
            action = Action::Update;
        }
        self.steps.extend((bytes != 0).then_some((space, action, range)));
        match space {
            Space::Global => self.memory.check(address, bytes, action == Action::Write).map_err(|_| Aborted),
            _ => Ok(()),
        }
    }
}

impl ServiceContext for Rehearsal<'_> {
    fn scalar(&self, number: u16) -> u32 {
        self.scalars[usize::from(number)]
    }

    fn read(&mut self, space: Space, address: u64, bytes: &mut [u8]) -> Result<(), Aborted> {
        self.note(space, Action::Read, address, bytes.len())
    }

    fn write(&mut self, space: Space, address: u64, bytes: &[u8]) -> Result<(), Aborted> {
        self.note(space, Action::Write, address, bytes.len())
    }

    fn stop(&mut self, _: Stop) -> Aborted {
        Aborted
    }
}
