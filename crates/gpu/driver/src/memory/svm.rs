//! KFD's shared virtual memory: ordinary host ranges with attributes, behind managed and registered memory.
//!
//! Only access has an effect. There is one copy of every page, so hints about placement are just remembered.

use crate::host::client::Request;
use crate::host::pages::{self, PAGE};
use crate::kfd::abi::{Svm, SvmAttribute};
use crate::node::{Node, Nodes};
use crate::process::Process;
use crate::{Errno, Result, refuse, runtime};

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
pub(super) struct Attributes {
    /// The preferred location, and that of the last prefetch.
    locations: [u32; 2],
    access: Nodes,
    in_place: Nodes,
    flags: u32,
    granularity: u32,
}

impl Default for Attributes {
    fn default() -> Self {
        let (access, in_place) = Default::default();
        Self { locations: [NO_LOCATION; 2], access, in_place, flags: HOST_ACCESS | COHERENT, granularity: 9 }
    }
}

impl Attributes {
    /// `None` if the GPU has no access at all.
    pub fn writable_by(&self, node: Node) -> Option<bool> {
        (self.access.has(node) || self.in_place.has(node)).then_some(self.flags & GPU_READ_ONLY == 0)
    }

    fn set(&mut self, SvmAttribute { kind, value }: SvmAttribute, node: Option<Node>) {
        match (kind, node) {
            (_, Some(node)) => {
                self.access = self.access.with(node, kind == ACCESS);
                self.in_place = self.in_place.with(node, kind == ACCESS_IN_PLACE);
            }
            (PREFERRED_LOCATION | PREFETCH_LOCATION, _) => self.locations[kind as usize] = value,
            (SET_FLAGS, _) => self.flags |= value,
            (CLEAR_FLAGS, _) => self.flags &= !value,
            _ => self.granularity = value.min(63),
        }
    }
}

/// What holds for all parts of a range.
fn get(parts: &[Attributes], attribute: &mut SvmAttribute, node: Option<Node>) {
    match (attribute.kind, node) {
        (_, Some(node)) if parts.iter().all(|part| part.access.has(node)) => attribute.kind = ACCESS,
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

pub(crate) fn answer(process: &Process, mut request: Request) -> Result<()> {
    const SET: u32 = 0;
    const GET: u32 = 1;
    let list = request.argument.offset(size_of::<Svm>());
    // Some clients count the attributes into the request's size.
    request.size = size_of::<Svm>();
    request.handle(|&mut Svm { start, size, operation, count }| {
        let range = start..start.checked_add(size).ok_or(Errno::INVALID)?;
        if start == 0 || size == 0 || (start | size) % PAGE != 0 {
            return Err(Errno::INVALID);
        }
        if !pages::are_mapped(&range) {
            return Err(Errno(libc::EFAULT));
        }
        let mut attributes = list.read_array::<SvmAttribute>(count)?;
        let nodes = attributes.iter().map(|attribute| match attribute.kind {
            ACCESS..=NO_ACCESS => process.node(attribute.value).map(Some),
            SET_FLAGS if operation == SET && attribute.value & !KNOWN_FLAGS != 0 => {
                Err(refuse(format_args!("the SVM flag {:#x}", attribute.value & !KNOWN_FLAGS)))
            }
            ..=GRANULARITY => Ok(None),
            other => Err(refuse(format_args!("the SVM attribute {other}"))),
        });
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        match operation {
            // The thunk never takes these back, which would leave freed heap memory open to wild stores.
            SET if runtime::is_locking() => Ok(()),
            SET => {
                process.space.update(&range, |pages| {
                    attributes.iter().zip(&nodes).for_each(|(attribute, node)| pages.svm.set(*attribute, *node));
                });
                Ok(())
            }
            GET => {
                let mut parts = Vec::new();
                process.space.inspect(&range, |pages| parts.push(pages.svm));
                attributes.iter_mut().zip(nodes).for_each(|(attribute, node)| get(&parts, attribute, node));
                list.write_array(&attributes)
            }
            other => Err(refuse(format_args!("the SVM operation {other}"))),
        }
    })
}
