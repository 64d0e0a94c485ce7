//! DS: the local data share, and global wave sync.
//!
//! The gfx9 manuals say that M0 limits every address. It does not: see docs/reference/errata.md.

use arrayvec::ArrayVec;
use wavetank_ir::{Address, Atomic, Event, Gws, Shape, Sign, Space, Type, Value, scalar};
use wavetank_isa::{Role, Target};

use super::atomic::Update;
use super::transfer::Transfer;
use super::transpose::Transpose;
use super::{Places, common, only, permute};
use crate::integer::{count_ones, trailing_zeros};
use crate::{Context, Semantic, semantic};

/// `operation` is what follows `ds_`.
pub(super) fn lookup(operation: &str, target: Target) -> Option<Semantic> {
    if let Some(operation) = operation.strip_prefix("gws_") {
        return global_wave_sync(operation);
    }
    let on_lds = permute::lookup(operation, target).or_else(|| access(operation))?;
    semantic(move |c| match c.modifiers().gds {
        true => c.unsupported("compute queues have no global data share"),
        false => on_lds(c),
    })
}

fn access(operation: &str) -> Option<Semantic> {
    match operation {
        "load_addtid_b32" => common("load_b32", by_lane),
        "store_addtid_b32" => common("store_b32", by_lane),
        "append" => semantic(|c| count_lanes(c, 1)),
        "consume" => semantic(|c| count_lanes(c, u64::MAX)),
        "atomic_barrier_arrive_rtn_b64" => common("atomic_barrier_arrive_b64", by_register),
        "atomic_async_barrier_arrive_b64" => {
            let arrive = Update::parse("barrier_arrive_b64")?;
            semantic(move |c| {
                let (places, one) = (by_register(c, 8), c.u64(1));
                arrive.run(c, &places, &[one]);
            })
        }
        _ if let Some(transpose) = Transpose::parse(operation) => semantic(move |c| transpose.load_from_lds(c)),
        _ if let Some((verb, rest)) = operation.split_once("_2addr") => two_addresses(verb, rest),
        _ if operation.contains("_src2") => {
            let update = Update::parse(&operation.replace("_src2", ""))?;
            semantic(move |c| update_from_memory(c, update))
        }
        _ => common(operation, by_register).or_else(|| atomic(&operation.replace("_rtn", ""))),
    }
}

fn at_register(c: &mut Context, displacement: i32) -> Address {
    let (exec, offset) = (c.exec(), c.raw(Role::Addr));
    c.segment(Space::Lds, exec, offset).displaced(displacement)
}

fn by_register(c: &mut Context, _bytes: u8) -> Places {
    only(at_register(c, c.modifiers().offset))
}

fn by_lane(c: &mut Context, _bytes: u8) -> Places {
    only(c.direct_lds_address(4))
}

fn atomic(name: &str) -> Option<Semantic> {
    let update = Update::parse(name)?;
    let (compares_first, aligns) = (name.starts_with("cmpst_"), name.starts_with("condxchg32"));
    semantic(move |c| {
        let mut address = at_register(c, c.modifiers().offset);
        if aligns {
            let sum = c.add(address.offset, address.displacement as u64);
            address = Address { offset: c.and(sum, !7), displacement: 0, ..address };
        }
        let mut data = update.operands(c, Role::Data);
        if c.has(Role::Data1) {
            data.insert(usize::from(!compares_first), c.raw(Role::Data1));
        }
        update.run(c, &[address], &data);
    })
}

/// `rest` is what follows `_2addr`.
fn two_addresses(verb: &str, rest: &str) -> Option<Semantic> {
    let size = rest.rsplit_once('_')?.1;
    let bytes = Transfer::parse(size)?.bytes;
    let unit = i32::from(bytes) * if rest.starts_with("_stride64") { 64 } else { 1 };
    let locate = move |c: &mut Context| {
        [c.modifiers().offset0, c.modifiers().offset1].map(|offset| at_register(c, i32::from(offset) * unit))
    };
    // Engines do one wide access faster than two narrow ones.
    let gap = |[first, second]: [Address; 2]| second.displacement - first.displacement;
    match verb {
        "load" => semantic(move |c| {
            let pair = locate(c);
            let words = match gap(pair) == i32::from(bytes) {
                true => c.load(Shape::Lane, pair[0], 2 * bytes),
                false => pair.into_iter().flat_map(|address| c.load(Shape::Lane, address, bytes)).collect(),
            };
            c.result_words(&words);
        }),
        "store" => semantic(move |c| {
            let (pair, first, second) = (locate(c), c.words(Role::Data), c.words(Role::Data1));
            if gap(pair) == i32::from(bytes) {
                return c.store(Shape::Lane, pair[0], 2 * bytes, &[&first[..], &second[..]].concat());
            }
            c.store(Shape::Lane, pair[0], bytes, &first);
            if gap(pair) != 0 {
                c.store(Shape::Lane, pair[1], bytes, &second);
            }
        }),
        "storexchg" => semantic(move |c| {
            let (pair, first, second) = (locate(c), c.raw(Role::Data), c.raw(Role::Data1));
            let old = c.atomic(Shape::Lane, pair[0], Atomic::Swap, &[first]);
            let other = if gap(pair) == 0 { old } else { c.atomic(Shape::Lane, pair[1], Atomic::Swap, &[second]) };
            let words: ArrayVec<Value, 4> = match c.ty(old) {
                Type::B64 => [c.low(old), c.high(old), c.low(other), c.high(other)].into(),
                _ => [old, other].into_iter().collect(),
            };
            c.result_words(&words);
        }),
        _ => None,
    }
}

/// The `src2` forms fetch their operand a signed 15-bit number of words away. The top bit of the offset says that the
/// number is in the top of the address register, and not in the rest of the offset.
fn update_from_memory(c: &mut Context, update: Update) {
    let (mut target, immediate) = (at_register(c, 0), c.modifiers().offset as u32);
    let mut distance = c.u32(immediate << 17);
    if immediate & 0x8000 != 0 {
        distance = target.offset;
        target.offset = c.field(Sign::Unsigned, target.offset, 0, 17);
    }
    let words = c.sar(distance, 17);
    let bytes = c.shl(words, 2);
    let source = Address { offset: c.add(target.offset, bytes), ..target };
    let operand = c.load(Shape::Lane, source, update.bytes());
    let operand = c.join_words(&operand);
    update.apply(c, target, &[operand]);
}

/// Adds `step` for each active lane to one counter. LLVM passes the counter's address in M0.
fn count_lanes(c: &mut Context, step: u64) {
    let exec = c.mask_bits(scalar::EXEC);
    let count = count_ones(c, exec);
    let (change, any) = (c.mul(count, step), c.not_equal(count, 0));
    let counter = Address { mask: any, ..c.direct_lds_address(0) };
    let old = c.atomic(Shape::Wave, counter, Atomic::Add, &[change]);
    c.result(old);
}

fn global_wave_sync(operation: &str) -> Option<Semantic> {
    let request = match operation {
        "init" => Gws::Init,
        "barrier" => Gws::Barrier,
        "sema_v" => Gws::Release,
        "sema_br" => Gws::ReleaseMany,
        "sema_release_all" => Gws::ReleaseAll,
        "sema_p" => Gws::Acquire,
        _ => return None,
    };
    semantic(move |c| {
        let (m0, offset) = (c.m0(), c.modifiers().offset as u64);
        let first = c.shr(m0, 16);
        let resource = c.add(first, offset);
        let resource = c.and(resource, 63);
        let data = if c.has(Role::Data) { first_active_data(c) } else { c.u32(0) };
        let operand = c.pack(resource, data);
        c.yield_to(Event::Gws(request), operand);
    })
}

/// With no lane active, lane 0 stands in.
fn first_active_data(c: &mut Context) -> Value {
    let exec = c.mask_bits(scalar::EXEC);
    let (lane, data) = (trailing_zeros(c, exec), c.whole_word(Role::Data, 0));
    c.read_lane(data, lane)
}
