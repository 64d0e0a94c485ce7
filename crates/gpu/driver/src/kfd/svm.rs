//! The request that sets or gets the attributes of shared virtual memory.

use crate::abi::{Svm, SvmAttribute};
use crate::errno::{Errno, Result, refuse};
use crate::host::client::Request;
use crate::host::pages::{self, PAGE};
use crate::memory::{AddressSpace, LOCKING, svm};

const SET: u32 = 0;
const GET: u32 = 1;

pub(super) fn answer(space: &AddressSpace, gpus: usize, mut request: Request) -> Result<()> {
    let list = request.argument.offset(size_of::<Svm>());
    // Some clients count the attributes into the request's size.
    request.size = size_of::<Svm>();
    request.handle("SVM", |&mut Svm { start, size, operation, count }| {
        let range = start..start.checked_add(size).ok_or(Errno::INVALID)?;
        if start == 0 || size == 0 || (start | size) % PAGE != 0 {
            return Err(Errno::INVALID);
        }
        if !pages::are_mapped(&range) {
            return Err(Errno(libc::EFAULT));
        }
        let mut attributes = list.read_array::<SvmAttribute>(count)?;
        let nodes = attributes.iter().map(|attribute| svm::node_of(attribute, gpus, operation == SET));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        match operation {
            // The thunk never takes these back, which would leave freed heap memory open to wild stores.
            SET if LOCKING.get() => {}
            SET => space.update(&range, |pages| {
                for (attribute, node) in attributes.iter().zip(&nodes) {
                    pages.svm.set(*attribute, *node);
                }
            }),
            GET => {
                let parts: Vec<_> = space.parts(&range).map(|pages| pages.svm).collect();
                for (attribute, node) in attributes.iter_mut().zip(nodes) {
                    svm::get(&parts, attribute, node, space.is_unified());
                }
                list.write_array(&attributes)?;
            }
            other => return Err(refuse(format_args!("the SVM operation {other}"))),
        }
        Ok(())
    })
}
