//! Where blocks end, and how little they hold. The encodings are gfx1100's, from `llvm-mc`.

use wavetank_ir::{Block, Exit, Op, Stop};
use wavetank_isa::Target;
use wavetank_lift::Lifter;

use crate::ADDRESS;

const S_NOP: u32 = 0xbf80_0000;
const S_WAITCNT: u32 = 0xbf89_0000;
const S_ENDPGM: u32 = 0xbfb0_0000;
const S_CBRANCH_SCC1_BACK_2: u32 = 0xbfa2_fffe;
const S_DENORM_MODE_15: u32 = 0xbf92_000f;
const V_ADD_NC_U32_V0_V1_V2: u32 = 0x4a00_0501;

fn lift(words: &[u32]) -> Block {
    crate::lift(&Lifter::new(Target::from_name("gfx1100").unwrap()), 32, 0, true, words)
}

#[test]
fn hints_emit_nothing() {
    let block = lift(&[S_NOP, S_WAITCNT, S_ENDPGM, S_NOP]);
    assert_eq!((block.instructions.len(), block.nodes.len()), (3, 0));
}

#[test]
fn a_branch_ends_the_block_in_the_mode_that_it_set() {
    let Exit::Branch { taken, not_taken, .. } = lift(&[S_DENORM_MODE_15, S_CBRANCH_SCC1_BACK_2, S_NOP]).exit else {
        panic!("not a branch")
    };
    assert_eq!((taken.pc, not_taken.pc, taken.mode(), not_taken.mode()), (ADDRESS, ADDRESS + 8, 0xf0, 0xf0));
}

#[test]
fn long_code_is_cut() {
    assert!(matches!(lift(&[S_NOP; 5000]).exit, Exit::Jump(next) if next.pc == ADDRESS + 4 * 4000));
}

#[test]
fn code_that_runs_out_stops_after_what_came_before() {
    let block = lift(&[V_ADD_NC_U32_V0_V1_V2]);
    assert!(matches!(block.exit, Exit::Stop(Stop::Illegal(_))));
    assert_eq!(block.last_pc(), ADDRESS + 4);
    assert!(matches!(
        block.nodes.iter().map(|node| node.op).collect::<Vec<_>>()[..],
        [Op::Read(_), Op::Read(_), Op::Add, Op::Write(_)]
    ));
}
