//! Joins a block with the short branches that follow it, so that their masks and values stay in host registers.
//!
//! A compiler jumps over a branch's body if no lane takes it. The body would then do nothing to any lane, so it may as
//! well run. Only its scalar writes, and the count of instructions, must follow the jump:
//!
//! ```text
//! before:  A;  if EXEC == 0 goto C;  B;  C
//! after:   A;  B, whose scalars keep their values if EXEC == 0;  C
//! ```

use std::sync::Arc;

use wavetank_ir::{Block, Builder, Exit, Location, Node, Op, Pace, Reg, Rewriter, Shape, Value, scalar};

use super::Variant;
use super::idle::is_idle_outside;

/// A longer body gains little, and loses the chance to skip its idle slices.
const LONGEST_BODY: usize = 16;
/// A region stops growing at this many instructions.
const LONGEST_REGION: usize = 200;

/// Where blocks come from.
pub trait Code {
    fn block(&mut self, variant: Variant) -> Option<Arc<Block>>;
    /// The start of a block, up to the instruction at `end`.
    fn until(&mut self, start: Location, end: u64) -> Option<Block>;
}

/// A jump over a body, and the block where both ways meet.
struct Branch {
    body: Arc<Block>,
    join: Arc<Block>,
}

/// The region that starts with `first` and the last of its blocks, if it has more than one.
pub fn grow(first: Variant, code: &mut impl Code) -> Option<(Block, Variant)> {
    let mut last = code.block(first).filter(|block| block.location.pace() == Pace::Full)?;
    let mut branch = branch_after(&last, code)?;
    let mut b = Builder::new(first.location);
    if first.full_exec {
        b.assume_full_exec();
    }
    let (mut b, _) = append(b, &last);
    let (mut starts, mut length) = (vec![first.location.pc], last.instructions.len());
    let mut skipped = b.u32(0);
    loop {
        let Branch { body, join } = branch;
        let is_skipped = has_no_lanes(&mut b);
        let count = b.u32(body.instructions.len() as u32);
        let count = b.select(is_skipped, count, 0);
        skipped = b.add(skipped, count);
        let exit;
        (b, exit) = append(append_unless(b, &body, is_skipped), &join);
        length += body.instructions.len() + join.instructions.len();
        starts.push(join.location.pc);
        last = join;
        let next = (length < LONGEST_REGION).then(|| branch_after(&last, code)).flatten();
        match next.filter(|next| ![&next.body, &next.join].iter().any(|part| starts.contains(&part.location.pc))) {
            Some(next) => branch = next,
            None => {
                b.skipped(skipped);
                return Some((b.finish(exit), partial(last.location)));
            }
        }
    }
}

fn partial(location: Location) -> Variant {
    Variant { location, full_exec: false }
}

fn append(b: Builder, block: &Block) -> (Builder, Exit) {
    let mut code = Rewriter::new(block, b);
    let exit = code.exit();
    (code.b, exit)
}

fn append_unless(b: Builder, body: &Block, is_skipped: Value) -> Builder {
    let mut code = Rewriter::new(body, b);
    while let Some((value, node)) = code.next_node() {
        if let Op::Write(reg @ Reg::Scalar(_)) = node.op {
            let (old, new) = (code.b.read(reg), code.get(node.args[0]));
            let chosen = code.b.select(is_skipped, old, new);
            code.copy_as(value, node.op, &[chosen]);
        }
    }
    code.b
}

fn has_no_lanes(b: &mut Builder) -> Value {
    let bits = if b.lanes() == 64 { b.read_scalar_pair(scalar::EXEC) } else { b.read(Reg::Scalar(scalar::EXEC)) };
    b.equal(bits, 0)
}

/// The branch that ends a block, if it can be taken in.
fn branch_after(block: &Block, code: &mut impl Code) -> Option<Branch> {
    let (start, end) = ways_by_exec(block).filter(|_| !is_watched(block))?;
    let whole = code.block(partial(start)).filter(|whole| !is_watched(whole))?;
    let length = whole.instructions.iter().take_while(|instruction| instruction.pc != end.pc).count();
    if length == 0 || length > LONGEST_BODY {
        return None;
    }
    let runs_on = length < whole.instructions.len();
    let body = if runs_on { Arc::new(code.until(start, end.pc)?) } else { whole.clone() };
    if !matches!(body.exit, Exit::Jump(next) if next == end) || !is_idle_without_lanes(&body) {
        return None;
    }
    let join = code.block(partial(end)).filter(|join| !is_watched(join))?;
    // Where a block ends and waves take turns depends on where it starts.
    let ends_alike =
        || whole.instructions[length..] == join.instructions && whole.exit.targets() == join.exit.targets();
    (!runs_on || ends_alike()).then_some(Branch { body, join })
}

/// Where a wave goes on with some lane active, and with none, if that is what its branch tests.
fn ways_by_exec(block: &Block) -> Option<(Location, Location)> {
    let Exit::Branch { condition, taken, not_taken } = block.exit else { return None };
    let (test, ways) = match block[condition].op {
        Op::Not => (&block[block[condition].args[0]], (taken, not_taken)),
        _ => (&block[condition], (not_taken, taken)),
    };
    let bits = (test.op == Op::Equal && block.constant(test.args[1]) == Some(0)).then(|| test.args[0])?;
    let writes = |number: u16, half: Op| {
        let write = block.nodes.iter().rfind(|node| node.op == Op::Write(Reg::Scalar(number)));
        write.is_some_and(|write| block[write.args[0]].op == half && block[write.args[0]].args[0] == bits)
    };
    let is_exec = match block.location.lanes() {
        64 => writes(scalar::EXEC, Op::Low) && writes(scalar::EXEC + 1, Op::High),
        _ => block.nodes.iter().rfind(|node| node.op == Op::Write(Reg::Scalar(scalar::EXEC)))?.args[0] == bits,
    };
    is_exec.then_some(ways)
}

/// Tools know blocks as they were lifted.
fn is_watched(block: &Block) -> bool {
    !block.probes.is_empty()
}

fn is_idle_without_lanes(body: &Block) -> bool {
    let is_harmless = |node: &Node| {
        !node.op.has_effect()
            || matches!(node.op, Op::Write(_))
            || node.op.access().is_some() && node.shape == Shape::Lane
    };
    let is_read = |value: Value, number: u16| body[value].op == Op::Read(Reg::Scalar(number));
    let is_exec = |&(value, node): &(Value, &Node)| match body.location.lanes() {
        64 => node.op == Op::Pack && is_read(node.args[0], scalar::EXEC) && is_read(node.args[1], scalar::EXEC + 1),
        _ => is_read(value, scalar::EXEC),
    };
    body.nodes.iter().all(is_harmless)
        && body.values().find(is_exec).is_some_and(|(bits, _)| is_idle_outside(body, bits, 0))
}
