//! Buffer loads and stores that convert between a format in memory and 32-bit or 16-bit numbers.
//!
//! The format is usually in the descriptor, and so unknown until the code runs. These instructions are rare in
//! compute code, so routines do the conversions.

mod convert;

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Shape, Sign, Value};
use wavetank_isa::{Encoding, Role};

use self::convert::key;
use super::buffer::Addressing;
use super::transfer::Part;
use crate::{Context, Semantic, semantic};

/// Each register gets the component of its own number.
const IDENTITY: u32 = 0o7654;

/// From `load_format_xy`, `store_d16_hi_format_x` and the like.
pub(super) fn lookup(operation: &str) -> Option<Semantic> {
    let (head, components) = operation.split_once("_format_")?;
    let (components, part) = (components.len(), Part::named_in(head));
    match head.starts_with("load") {
        true => semantic(move |c| load(c, components, part)),
        false => semantic(move |c| store(c, components, part)),
    }
}

/// One element in each lane.
struct Elements {
    /// What the routines need to know; see [`key`].
    key: Value,
    /// An access of each size that the IR tells apart. Only the one that suits the format has any lanes.
    accesses: [(Address, u8); 3],
}

impl Elements {
    fn locate(c: &mut Context, components: usize, part: Part) -> Elements {
        let (addressing, own_format) = (Addressing::read(c, true), c.modifiers().format);
        let (format, selectors) = match c.instruction.encoding {
            Encoding::Mtbuf => (c.u32(own_format.into()), c.u32(IDENTITY)),
            _ => (addressing.descriptor.format(c), addressing.descriptor.selectors(c)),
        };
        let fixed = key::fixed_part(c.generation(), components, part != Part::Whole);
        let selectors = c.shl(selectors, u64::from(key::SELECTORS));
        let key = c.or(format, selectors);
        let key = c.or(key, fixed);

        let bytes = c.routine(&convert::ELEMENT_BYTES, &[key]);
        let address = addressing.address(c, bytes);
        // An element is in range as a whole or not at all.
        let overhangs = c.less(Sign::Unsigned, address.room, bytes);
        let fitting = c.and_not(address.mask, overhangs);
        let suits = [(c.equal(bytes, 1), 1), (c.equal(bytes, 2), 2), (c.greater(Sign::Unsigned, bytes, 2), 16)];
        let accesses =
            suits.map(|(suits, most)| (Address { mask: c.and(fitting, suits), room: bytes, ..address }, most));
        Elements { key, accesses }
    }
}

fn load(c: &mut Context, components: usize, part: Part) {
    let Elements { key, accesses } = Elements::locate(c, components, part);
    let mut words = [c.u32(0); 4];
    for (address, bytes) in accesses {
        for (word, loaded) in words.iter_mut().zip(c.load(Shape::Lane, address, bytes)) {
            *word = c.or(*word, loaded);
        }
    }
    let values = each_converted(c, &convert::UNPACK, key, words, components);
    if part == Part::Whole {
        return c.deliver(&values, part);
    }
    let pairs: ArrayVec<Value, 2> =
        values.chunks(2).map(|pair| if let [low, high] = *pair { c.join_halves(low, high) } else { pair[0] }).collect();
    c.deliver(&pairs, if components % 2 == 1 { part } else { Part::Whole });
}

fn store(c: &mut Context, components: usize, part: Part) {
    let (Elements { key, accesses }, registers) = (Elements::locate(c, components, part), c.words(Role::Data));
    let values = std::array::from_fn(|index| match part {
        _ if index >= components => c.u32(0),
        Part::Whole => registers[index],
        _ => c.half_of(registers[index / 2], part == Part::HighHalf || index % 2 == 1),
    });
    let words = each_converted(c, &convert::PACK, key, values, 4);
    for (address, bytes) in accesses {
        c.store(Shape::Lane, address, bytes, &words[..usize::from(bytes).div_ceil(4)]);
    }
}

/// The first `count` words that a conversion makes of four.
fn each_converted(
    c: &mut Context,
    conversion: &'static wavetank_ir::Routine,
    key: Value,
    words: [Value; 4],
    count: usize,
) -> ArrayVec<Value, 4> {
    let (low, high) = (c.pack(words[0], words[1]), c.pack(words[2], words[3]));
    (0..count as u32)
        .map(|index| {
            let index = c.u32(index);
            c.routine(conversion, &[key, low, high, index])
        })
        .collect()
}
