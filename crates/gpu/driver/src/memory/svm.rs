//! KFD's shared virtual memory: ordinary host ranges with attributes, behind managed and registered memory.
//!
//! Only access has an effect. There is one copy of every page, so hints about placement are just remembered.

use crate::abi::SvmAttribute;
use crate::errno::{Result, refuse};
use crate::node::{Node, Nodes};

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

const NO_LOCATION: u32 = u32::MAX;
const HOST_ACCESS: u32 = 1 << 0;
const COHERENT: u32 = 1 << 1;
const GPU_READ_ONLY: u32 = 1 << 3;
/// The other flags up to here are hints.
const KNOWN_FLAGS: u32 = 0xff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attributes {
    /// The preferred location, and that of the last prefetch.
    locations: [u32; 2],
    access: Nodes,
    in_place: Nodes,
    /// The GPUs that have been told `NO_ACCESS`, which is not the default with XNACK on.
    denied: Nodes,
    flags: u32,
    granularity: u32,
}

impl Default for Attributes {
    fn default() -> Self {
        let [access, in_place, denied] = [Nodes::NONE; 3];
        Self { locations: [NO_LOCATION; 2], access, in_place, denied, flags: HOST_ACCESS | COHERENT, granularity: 9 }
    }
}

impl Attributes {
    /// `None` if the GPU has no access at all.
    pub fn writable_by(&self, node: Node) -> Option<bool> {
        (self.access.has(node) || self.in_place.has(node)).then_some(self.flags & GPU_READ_ONLY == 0)
    }

    /// The same for a page fault under XNACK, which Linux serves wherever the pages prefer to be.
    pub fn writable_on_demand(&self, node: Node) -> Option<bool> {
        let is_welcome = !self.denied.has(node) || [0, node.gpu_id()].contains(&self.locations[0]);
        is_welcome.then_some(self.flags & GPU_READ_ONLY == 0)
    }

    pub fn is_coherent(&self) -> bool {
        self.flags & COHERENT != 0
    }

    pub fn set(&mut self, SvmAttribute { kind, value }: SvmAttribute, node: Option<Node>) {
        match (kind, node) {
            (_, Some(node)) => {
                self.access = self.access.with(node, kind == ACCESS);
                self.in_place = self.in_place.with(node, kind == ACCESS_IN_PLACE);
                self.denied = self.denied.with(node, kind == NO_ACCESS);
            }
            (PREFERRED_LOCATION | PREFETCH_LOCATION, _) => self.locations[kind as usize] = value,
            (SET_FLAGS, _) => self.flags |= value,
            (CLEAR_FLAGS, _) => self.flags &= !value,
            _ => self.granularity = value.min(63),
        }
    }
}

/// What holds for all parts of a range.
pub(crate) fn get(parts: &[Attributes], attribute: &mut SvmAttribute, node: Option<Node>, xnack: bool) {
    let has_access =
        |part: &Attributes, node| part.access.has(node) || xnack && !part.in_place.has(node) && !part.denied.has(node);
    match (attribute.kind, node) {
        (_, Some(node)) if parts.iter().all(|part| has_access(part, node)) => attribute.kind = ACCESS,
        (_, Some(node)) if parts.iter().all(|part| part.in_place.has(node)) => attribute.kind = ACCESS_IN_PLACE,
        (_, Some(_)) => attribute.kind = NO_ACCESS,
        (kind @ (PREFERRED_LOCATION | PREFETCH_LOCATION), _) => {
            let locations = parts.iter().map(|part| part.locations[kind as usize]);
            attribute.value = locations.reduce(|a, b| if a == b { a } else { NO_LOCATION }).unwrap_or(NO_LOCATION);
        }
        (SET_FLAGS, _) => attribute.value = parts.iter().fold(!0, |all, part| all & part.flags),
        (CLEAR_FLAGS, _) => attribute.value = parts.iter().fold(!0, |none, part| none & !part.flags),
        _ => attribute.value = parts.iter().map(|part| part.granularity).min().unwrap_or(0),
    }
}

/// The GPU that an attribute is about, if it is about one. What isn't implemented is refused.
pub(crate) fn node_of(attribute: &SvmAttribute, gpus: usize, is_being_set: bool) -> Result<Option<Node>> {
    match attribute.kind {
        ACCESS..=NO_ACCESS => Node::from_gpu_id(attribute.value, gpus).map(Some),
        SET_FLAGS if is_being_set && attribute.value & !KNOWN_FLAGS != 0 => {
            Err(refuse(format_args!("the SVM flag {:#x}", attribute.value & !KNOWN_FLAGS)))
        }
        ..=GRANULARITY => Ok(None),
        other => Err(refuse(format_args!("the SVM attribute {other}"))),
    }
}
