//! The bounds of `__device__` and `__constant__` variables, from their code objects' symbols.

use std::ops::Range;

use rangemap::RangeMap;
use wavetank_device::Running;
use wavetank_device::tool::{Allocation, Toolbox};
use wavetank_machine::lock;
use wavetank_object::demangle;

use super::{PAGE, holder};
use crate::Checker;

/// The compiler adds a byte by this name to tell translation units apart. No kernel touches it.
const UNIT_MARK: &str = "__hip_cuid_";
/// So much of what follows a variable counts as its neighbour, though it has no symbol.
const MOST_UNNAMED_BYTES: u64 = 256;

/// The code objects whose variables are in the registry, each with those.
pub(super) type Images = RangeMap<u64, (u64, Vec<(String, Range<u64>)>)>;

impl Checker {
    /// `hears_of_unloads` says that [`Self::forget_variables`] is called whenever a code object goes.
    pub(super) fn learn_variables(&self, running: &Running, hears_of_unloads: bool) {
        let (device, address) = (&running.device, running.dispatch.program.code_address());
        let (mut images, allocations) = (lock(&self.host.images), device.toolbox().allocations());
        if hears_of_unloads && images.contains_key(&address) {
            return;
        }
        let Some(image) = device.image_around(address) else { return };
        let entry = (image.start, device.variables_around(address));
        if images.get(&address) == Some(&entry) {
            return;
        }
        allocations.forget_parts(&image);
        let (marks, variables): (Vec<_>, Vec<_>) = entry.1.iter().partition(|(name, _)| name.starts_with(UNIT_MARK));
        let add = |range: Range<u64>, end, label: &str| {
            let part = Allocation::new(range.clone(), range.start..end, label);
            allocations.add_part(Allocation { is_variable: true, is_device_memory: true, ..part });
        };
        for (index, (name, range)) in variables.iter().enumerate() {
            let (next, label) = (variables.get(index + 1), format!("variable `{}`", demangle(name)));
            // Data without a symbol can lie between variables, but nothing lies behind the last.
            if hears_of_unloads && next.is_none() && range.end + marks.len() as u64 >= image.end {
                add(range.clone(), image.end.next_multiple_of(PAGE), &label);
            } else {
                let end = next.map_or(image.end, |(_, next)| next.start).min(range.end + MOST_UNNAMED_BYTES);
                add(range.clone(), range.end, &label);
                add(range.end..end, end, &format!("what follows {label}"));
            }
        }
        images.insert(image, entry);
    }

    /// Whether the code object that holds some code has any of the program's.
    pub(crate) fn has_variables_beside(&self, pc: u64) -> bool {
        let images = lock(&self.host.images);
        images.get(&pc).is_some_and(|(_, variables)| variables.iter().any(|(name, _)| !name.starts_with(UNIT_MARK)))
    }

    pub(super) fn forget_variables(&self, toolbox: &Toolbox) {
        for (image, (_, variables)) in std::mem::take(&mut *lock(&self.host.images)) {
            toolbox.allocations().forget_parts(&image);
            variables.into_iter().for_each(|(_, range)| self.shadow.forget(range));
        }
    }
}

/// The variable that holds an address, or the unnamed bytes behind one.
pub fn variable_at(toolbox: &Toolbox, address: u64) -> Option<Allocation> {
    holder(toolbox, address).filter(|it| it.is_variable)
}
