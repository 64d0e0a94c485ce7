//! Buffer loads and stores that convert between a format in memory and 32-bit or 16-bit numbers.

use std::cell::RefCell;

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Routine, Sign, Type, Value};
use wavetank_isa::{Encoding, Generation, split_buffer_format};

use super::buffer::Addressing;
use super::format::{self, Format, Holder};
use super::transfer::Part;
use crate::term::{Bits, SharedBuilder};
use crate::{Context, Semantic, semantic};

/// Each register gets the component of its own number.
const IDENTITY: u32 = 0o7654;

/// Takes a format's number and the generation.
static DESCRIBE: Routine = Routine {
    name: "buffer_format",
    result: Type::B64,
    eval: |[number, generation, ..]| {
        let split = split_buffer_format(Generation::ALL[generation as usize % 4], number as u8);
        format::describe(split.unwrap_or_default())
    },
};

/// From `load_format_xy`, `store_d16_hi_format_x` and the like.
pub(super) fn lookup(operation: &str) -> Option<Semantic> {
    let (head, channels) = operation.split_once("_format_")?;
    let (channels, part) = (channels.len() as u32, Part::named_in(head));
    match head.starts_with("load") {
        true => semantic(move |c| load(c, channels, part)),
        false => semantic(move |c| store(c, channels, part)),
    }
}

/// One element in each lane.
struct Elements {
    description: Value,
    selectors: Value,
    address: Address,
}

impl Elements {
    fn locate(c: &mut Context) -> Elements {
        let (addressing, own_format) = (Addressing::read(c, true), c.modifiers().format);
        let (number, selectors) = match c.instruction.encoding {
            Encoding::Mtbuf => (c.u32(own_format.into()), c.u32(IDENTITY)),
            _ => (addressing.descriptor.format(c), addressing.descriptor.selectors(c)),
        };
        let generation = c.generation() as u32;
        let generation = c.u32(generation);
        let description = c.routine(&DESCRIBE, &[number, generation]);
        let bytes = {
            let builder = &RefCell::new(&mut **c);
            format_of(builder, description, selectors).bytes().value
        };
        let address = addressing.address(c, bytes);
        // An element is in range as a whole or not at all.
        let overhangs = c.less(Sign::Unsigned, address.room, bytes);
        let address = Address { mask: c.and_not(address.mask, overhangs), room: c.u32(!0), ..address };
        Elements { description, selectors, address }
    }
}

fn format_of(builder: SharedBuilder, description: Value, selectors: Value) -> Format {
    Format::new(Bits { builder, value: description }, Bits { builder, value: selectors }, Holder::Buffer)
}

fn load(c: &mut Context, channels: u32, part: Part) {
    let Elements { description, selectors, address } = Elements::locate(c);
    let builder = &RefCell::new(&mut **c);
    let format = format_of(builder, description, selectors);
    let element = format.load(address);
    let values = (0..channels).map(|channel| format.channel(element, channel));
    let values: ArrayVec<Value, 4> =
        values.map(|value| if part == Part::Whole { value } else { format.narrowed(value) }.value).collect();
    c.deliver_channels(&values, part);
}

fn store(c: &mut Context, channels: u32, part: Part) {
    let Elements { description, selectors, address } = Elements::locate(c);
    let values = c.stored_channels((1 << channels) - 1, part);
    let builder = &RefCell::new(&mut **c);
    let (format, values) = (format_of(builder, description, selectors), values.map(|value| Bits { builder, value }));
    format.store(address, format.pack(if part == Part::Whole { values } else { values.map(|it| format.widened(it)) }));
}
