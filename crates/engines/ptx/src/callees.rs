//! Which functions a kernel may call through a register.
//!
//! Unoptimised code parks a callee's address in lanes of a vector register, so its plain calls look like calls through
//! pointers. Taking those to reach every function of the code object would translate them all, for each kernel.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_ir::{Block, Builder, Exit, Location, Op, Value};

use crate::Source;

/// If parked addresses are the only computed ones that it calls: the functions whose addresses its own code or the
/// code object's data has. Otherwise all of them.
pub(crate) fn of(source: &Source, entry: Location) -> Vec<u64> {
    let by_low_word: FxHashMap<u32, u64> = source.functions.iter().map(|&address| (address as u32, address)).collect();
    let (mut named, mut seen, mut pending) = (FxHashSet::default(), FxHashSet::default(), vec![entry.pc]);
    let mut has_parked_call = false;
    while let Some(pc) = pending.pop().filter(|_| !by_low_word.is_empty()) {
        let Some(code) = (source.code)(pc).filter(|_| seen.insert(pc)) else { continue };
        let block = source.frontend.lift(code, Builder::for_cut_code(Location { pc, ..entry }));
        let end = pc.wrapping_add(block.code_bytes() as u64);
        let constants = || block.values().filter_map(|(value, _)| block.constant(value)).map(|bits| bits as u32);
        let is_call = constants().any(|word| word == end as u32);
        pending.extend(is_call.then_some(end));
        let functions = constants().filter_map(|word| by_low_word.get(&word).copied());
        pending.extend(functions.filter(|&address| named.insert(address)));
        pending.extend(block.exit.targets().into_iter().flatten().map(|target| target.pc));
        match block.exit {
            Exit::Indirect { pc, .. } if is_call && !is_parked(&block, pc) => return source.functions.to_vec(),
            Exit::Indirect { .. } => has_parked_call |= is_call,
            _ => {}
        }
    }
    if !has_parked_call {
        return source.functions.to_vec();
    }
    let image = (source.code)(source.image.start).unwrap_or_default();
    let image = &image[..image.len().min((source.image.end - source.image.start) as usize)];
    let pointers = image.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    named.extend(pointers.filter(|&pointer| by_low_word.get(&(pointer as u32)) == Some(&pointer)));
    source.functions.iter().copied().filter(|address| named.contains(address)).collect()
}

/// Whether an address comes from fixed lanes. A pointer that differs between lanes comes from the first active one.
fn is_parked(block: &Block, address: Value) -> bool {
    let node = &block[address];
    match node.op {
        Op::And | Op::Pack => is_parked(block, node.args[0]),
        Op::ReadLane => block.constant(node.args[1]).is_some(),
        _ => false,
    }
}
