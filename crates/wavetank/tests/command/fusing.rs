//! Kernels that are hard to fuse.

use wavetank::{Arg, Module, Settings, Shape};

use crate::counters::kernel;

/// Each mask is made of both earlier ones, so there are 2^60 ways from the last to the first.
#[test]
fn masks_that_share_their_operands_are_given_up_on() {
    let round = |limit| {
        format!(
            "v_cmp_gt_u32 s12, {limit}, v1 | s_or_b32 s13, s10, s11 | s_and_b32 s11, s11, s10 | s_and_b32 s10, s13, s12"
        )
    };
    let rounds: Vec<String> = (4..64).rev().map(round).collect();
    let body = format!(
        "v_lshlrev_b32 v0, 2, v0 | global_load_b32 v1, v0, s[4:5] | s_waitcnt vmcnt(0) | v_cmp_lt_u32 s10, 1, v1 | \
         v_cmp_lt_u32 s11, 2, v1 | {} | s_mov_b32 exec_lo, s10 | s_cbranch_execz done | \
         global_store_b32 v0, v1, s[6:7] | done:",
        rounds.join(" | ")
    );
    let module = Module::from_assembly(&kernel("gfx1100", &body), &Settings::default()).unwrap();
    let (input, mut output) = (Vec::from_iter(0..32u32), vec![0u32; 32]);
    module.launch(None, &Shape::linear(10_000, 32), &[Arg::input(&input), Arg::output(&mut output)]).unwrap();
    assert_eq!(output, Vec::from_iter(input.iter().map(|&word| if (2..4).contains(&word) { word } else { 0 })));
}
