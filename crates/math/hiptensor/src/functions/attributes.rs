//! The attributes of an operation's descriptor.

use wavetank_tensor::{Element, Operation};

use super::descriptors::Descriptor;
use super::handle::Handle;
use super::{no_such_attribute, payload, word};
use crate::boundary::{Array, Payload, needed, wrong_payload};
use crate::codes::{data_type, data_type_code};
use crate::status::{Result, Status};

const TAG: i32 = 0;
const SCALAR_TYPE: i32 = 1;
const FLOPS: i32 = 2;
const MOVED_BYTES: i32 = 3;
const PADDING_LEFT: i32 = 4;
const PADDING_RIGHT: i32 = 5;
const PADDING_VALUE: i32 = 6;

pub struct Attributes {
    pub tag: u32,
    pub scalar_type: Element,
    /// The attributes from `FLOPS` on, as they were set. Empty means zero.
    stored: [Vec<u8>; 5],
}

impl Attributes {
    pub fn new(operation: &Operation) -> Self {
        Self { tag: 0, scalar_type: operation.compute(), stored: Default::default() }
    }

    pub fn has_padding(&self) -> bool {
        [PADDING_LEFT, PADDING_RIGHT]
            .iter()
            .flat_map(|code| &self.stored[(code - FLOPS) as usize])
            .any(|&byte| byte != 0)
    }
}

/// The sizes that a stored attribute may have. Releases of hipTensor disagree on those of padding.
fn sizes(operation: &Operation, code: i32) -> Result<Vec<usize>> {
    let output = &operation.output().layout;
    let mut sizes = match code {
        FLOPS | MOVED_BYTES => vec![4],
        PADDING_LEFT | PADDING_RIGHT => vec![4, 4 * output.extents().len()],
        PADDING_VALUE => vec![size_of::<usize>(), output.element().size()],
        _ => return Err(no_such_attribute(code)),
    };
    sizes.dedup();
    Ok(sizes)
}

entries! {
    fn hiptensorOperationDescriptorSetAttribute(
        handle: Option<&Handle>, desc: Option<&mut Descriptor>, attr: i32, buf: Array<u8>, sizeInBytes: usize,
    ) {
        needed(handle, "handle")?;
        let Descriptor { operation, attributes } = needed(desc, "desc")?;
        match attr {
            TAG => attributes.tag = word(buf, sizeInBytes)? as u32,
            SCALAR_TYPE => {
                let element = data_type(word(buf, sizeInBytes)?)?;
                if element.is_complex() && !operation.compute().is_complex() {
                    return Err(Status::InvalidValue.because("an operation on real numbers has real scalars"));
                }
                attributes.scalar_type = element;
            }
            _ => {
                let value = payload(buf, sizeInBytes, &sizes(operation, attr)?)?;
                attributes.stored[(attr - FLOPS) as usize] = value;
            }
        }
        Ok(())
    }

    fn hiptensorOperationDescriptorGetAttribute(
        handle: Option<&Handle>, desc: Option<&Descriptor>, attr: i32, buf: Payload, sizeInBytes: usize,
    ) {
        needed(handle, "handle")?;
        let Descriptor { operation, attributes } = needed(desc, "desc")?;
        match attr {
            TAG => buf.set(sizeInBytes, &attributes.tag.to_ne_bytes()),
            SCALAR_TYPE => buf.set(sizeInBytes, &data_type_code(attributes.scalar_type).to_ne_bytes()),
            _ => {
                let sizes = sizes(operation, attr)?;
                if !sizes.contains(&sizeInBytes) {
                    return Err(wrong_payload(false, sizeInBytes, &sizes));
                }
                let mut value = attributes.stored[(attr - FLOPS) as usize].clone();
                value.resize(sizeInBytes, 0);
                buf.set(sizeInBytes, &value)
            }
        }
    }
}
