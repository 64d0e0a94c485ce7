//! Branches, calls and the end of a program.

use wavetank_ir::Sign::Unsigned;
use wavetank_ir::{Exit, Location, Reg, Value, scalar};
use wavetank_isa::Role;

use crate::integer::count_ones;
use crate::{Context, Semantic, semantic};

/// Where gfx9's MODE keeps the depth of the branch stack, which lies in the first scalar registers.
const STACK_DEPTH_SHIFT: u32 = 29;

pub(super) fn lookup(name: &str) -> Option<Semantic> {
    match name {
        "s_endpgm" | "s_endpgm_saved" | "s_endpgm_ordered_ps_done" => semantic(|c| c.end_block(Exit::End)),
        "s_branch" => semantic(|c| c.end_block(Exit::Jump(target(c)))),
        "s_cbranch_scc1" => branch_on(|c| c.scc(), true),
        "s_cbranch_scc0" => branch_on(|c| c.scc(), false),
        "s_cbranch_vccz" => branch_on(|c| is_empty(c, scalar::VCC), true),
        "s_cbranch_vccnz" => branch_on(|c| is_empty(c, scalar::VCC), false),
        "s_cbranch_execz" => branch_on(|c| is_empty(c, scalar::EXEC), true),
        "s_cbranch_execnz" => branch_on(|c| is_empty(c, scalar::EXEC), false),
        // No debugger has set the bits that these test.
        _ if name.starts_with("s_cbranch_cdbg") => semantic(|_| {}),
        "s_getpc_b64" => semantic(link),
        "s_call_b64" => semantic(|c| {
            link(c);
            c.end_block(Exit::Jump(target(c)));
        }),
        "s_setpc_b64" | "s_rfe_b64" | "s_rfe_restore_b64" => semantic(|c| {
            let address = c.source(0);
            jump(c, address);
        }),
        "s_swappc_b64" => semantic(|c| {
            let address = c.source(0);
            link(c);
            jump(c, address);
        }),
        "s_add_pc_i64" => semantic(|c| {
            let (distance, next) = (c.source(0), c.next.pc);
            let next = c.code_address(next);
            let address = c.add(distance, next);
            jump(c, address);
        }),
        "s_cbranch_i_fork" | "s_cbranch_g_fork" => semantic(fork),
        "s_cbranch_join" => semantic(join),
        "s_subvector_loop_begin" => semantic(begin_subvector_loop),
        "s_subvector_loop_end" => semantic(end_subvector_loop),
        _ => None,
    }
}

fn target(c: &Context) -> Location {
    Location { pc: c.next.pc.wrapping_add_signed(i64::from(c.modifiers().simm16 as i16) * 4), ..c.next }
}

fn branch_on(condition: fn(&mut Context) -> Value, taken_if: bool) -> Option<Semantic> {
    semantic(move |c| {
        let truth = condition(c);
        let condition = if taken_if { truth } else { c.not(truth) };
        branch(c, condition);
    })
}

fn branch(c: &mut Context, condition: Value) {
    c.end_block(Exit::Branch { condition, taken: target(c), not_taken: c.next });
}

fn is_empty(c: &mut Context, mask: u16) -> Value {
    let bits = c.mask_bits(mask);
    c.equal(bits, 0)
}

/// Writes the address of the next instruction.
fn link(c: &mut Context) {
    let next = c.next.pc;
    let address = c.code_address(next);
    c.result(address);
}

fn jump(c: &mut Context, address: Value) {
    let state = c.next.state;
    // The program counter has no low two bits.
    let (pc, state) = (c.and(address, !3), c.u64(state));
    c.end_block(Exit::Indirect { pc, state });
}

fn stack_depth(c: &Context) -> u32 {
    c.mode() >> STACK_DEPTH_SHIFT
}

/// Goes to `pc`, and changes the stack's depth if `condition` holds.
fn jump_with_depth(c: &mut Context, pc: Value, condition: Value, depth: u32) {
    let unchanged = c.next.state;
    c.update_mode(7 << STACK_DEPTH_SHIFT, depth << STACK_DEPTH_SHIFT);
    let changed = c.next.state;
    let changed = c.u64(changed);
    let state = c.select(condition, changed, unchanged);
    c.end_block(Exit::Indirect { pc, state });
}

/// If the lanes disagree, the smaller side runs first, and the other's mask and address go on the stack.
fn fork(c: &mut Context) {
    let (mask, exec, next, near) = (c.source(0), c.mask_bits(scalar::EXEC), c.next.pc, target(c).pc);
    let (next, taken) = (c.u64(next), if c.has(Role::Src1) { c.source(1) } else { c.u64(near) });
    let (passing, failing) = (c.and(exec, mask), c.and_not(exec, mask));
    let (some_pass, some_fail) = (c.not_equal(passing, 0), c.not_equal(failing, 0));
    let (passes, failures) = (count_ones(c, passing), count_ones(c, failing));
    let fewer_fail = c.less(Unsigned, failures, passes);
    let (splits, failing_first) = (c.and(some_pass, some_fail), c.select(some_pass, fewer_fail, 1));
    let failing_first = c.and(some_fail, failing_first);

    let mut ordered = |first, second| (c.select(failing_first, first, second), c.select(failing_first, second, first));
    let ((lanes, later_lanes), (pc, later_pc)) = (ordered(failing, passing), ordered(next, taken));
    let top = 4 * stack_depth(c) as u16;
    for (slot, value) in [(top, later_lanes), (top + 2, later_pc)] {
        let old = c.read_scalar_pair(slot);
        let new = c.select(splits, value, old);
        c.set_scalars(slot, new);
    }
    c.set_scalars(scalar::EXEC, lanes);
    jump_with_depth(c, pc, splits, stack_depth(c) + 1);
}

fn join(c: &mut Context) {
    let (saved_depth, depth, next) = (c.source(0), stack_depth(c), c.next.pc);
    let (pops, below) = (c.not_equal(saved_depth, u64::from(depth)), (depth + 7) % 8);
    let [lanes, pc, exec] = [4 * below as u16, 4 * below as u16 + 2, scalar::EXEC].map(|slot| c.read_scalar_pair(slot));
    let (lanes, pc) = (c.select(pops, lanes, exec), c.select(pops, pc, next));
    c.set_scalars(scalar::EXEC, lanes);
    jump_with_depth(c, pc, pops, below);
}

/// EXEC's two halves and the register that holds the one which is resting.
fn subvector_registers(c: &mut Context) -> [Value; 3] {
    [c.read(Reg::Scalar(scalar::EXEC)), c.read(Reg::Scalar(scalar::EXEC + 1)), c.source(0)]
}

fn set_subvector_registers(c: &mut Context, [low, high, saved]: [Value; 3]) {
    if let Some(place) = c.place(&c.source_operand(0), 0) {
        c.set(place, saved);
    }
    c.set_scalars(scalar::EXEC, low);
    c.set_scalars(scalar::EXEC + 1, high);
}

fn begin_subvector_loop(c: &mut Context) {
    let [low, high, saved] = subvector_registers(c);
    let (lanes, has_low) = (c.or(low, high), c.not_equal(low, 0));
    let (skips, zero) = (c.equal(lanes, 0), c.u32(0));
    let resting = c.select(has_low, high, low);
    let (high, saved) = (c.select(has_low, zero, high), c.select(skips, saved, resting));
    set_subvector_registers(c, [low, high, saved]);
    branch(c, skips);
}

fn end_subvector_loop(c: &mut Context) {
    let [low, high, saved] = subvector_registers(c);
    let (ran_high, some_rest, zero) = (c.not_equal(high, 0), c.not_equal(saved, 0), c.u32(0));
    let (repeats, restored) = (c.and_not(some_rest, ran_high), c.select(ran_high, saved, low));
    let new = [(zero, restored), (saved, high), (low, saved)].map(|(again, done)| c.select(repeats, again, done));
    set_subvector_registers(c, new);
    branch(c, repeats);
}
