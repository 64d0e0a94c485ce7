//! Makes a block's memory faults leave the wave as it was, on any engine.
//!
//! At a precise [`Pace`](wavetank_ir::Pace) only a block's first instruction can fault, and no register has been stored
//! when its accesses run. This pass sees to the rest:
//!
//! ```text
//!                       probe            notes the block's location in the wave
//!                       atomic or 0      faults where the real one would, but changes nothing
//!                       probe            all lanes get past it before any goes on
//! atomic add    ->      atomic add
//!                       probe
//! write v0              write v0
//! ```

use std::sync::Arc;

use wavetank_ir::{Atomic, Block, Builder, Op, ProbeCall, Rewriter, Space, operand};

use crate::Probe;

pub(crate) fn make_restartable(block: &Block, builder: Builder) -> Block {
    let (mut new, location) = (Rewriter::new(block, builder), block.location);
    let call = |probe| ProbeCall { probe, reads: vec![], writes: vec![] };
    new.b.probe(call(Probe::new(move |wave, _, _| wave.restart = location)));
    while let Some((value, node)) = new.next_node() {
        let Some(access) = node.op.access().filter(|access| access.space != Space::Lds) else { continue };
        if let Op::Atomic(..) = node.op {
            let (mut args, zero) = (new.args(value), new.b.u32(0));
            args[operand::DATA] = new.b.apply(Op::Words, &[zero; 2][..access.words()]);
            new.copy_as(value, Op::Atomic(access, Atomic::Or), &args);
            new.b.probe(call(Arc::new(())));
        }
        new.copy_as(value, node.op, &new.args(value));
        new.b.probe(call(Arc::new(())));
    }
    Block { bytes_ahead: block.bytes_ahead, ..new.finish() }
}
