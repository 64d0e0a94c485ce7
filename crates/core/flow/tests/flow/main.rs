//! Control flow and masks of small gfx1100 programs, whose shape can be seen by eye.

use wavetank_flow::{FlowGraph, LaneStart, Lanes, Program, Refusal};
use wavetank_ir::{Exit, Location, Op, Reg, operand};
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_object::SymbolKind;

fn discover(lines: &str) -> Result<FlowGraph, Refusal> {
    let text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"\n{}", lines.replace(';', "\n"));
    let object = wavetank_object::assemble(&text).unwrap();
    let section = object.code_sections().next().unwrap();
    let functions = object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
    FlowGraph::discover(&Program {
        frontend: &Lifter::new(Target::from_name("gfx1100").unwrap()),
        code: &|address| section.bytes.get((address - section.address) as usize..),
        entry: Location::entry(section.address, 32, 0x3f0),
        functions: &Vec::from_iter(functions.map(|symbol| symbol.address)),
        constants: &[],
        load_address: None,
    })
}

fn successors(kernel: &FlowGraph) -> Vec<&[usize]> {
    kernel.blocks.iter().map(|block| &block.successors[..]).collect()
}

fn count(kernel: &FlowGraph, op: Op) -> usize {
    kernel.blocks.iter().flat_map(|block| &block.code.nodes).filter(|node| node.op == op).count()
}

#[test]
fn a_loop_starts_a_block_and_constants_cross_it() {
    let lines = "s_mov_b32 s0, 0; s_mov_b32 s1, 9; s_mov_b32 s2, s7; again: s_add_u32 s0, s0, 1; s_cmp_lt_u32 s0, s1; \
                 s_cbranch_scc1 again; s_endpgm";
    let kernel = discover(lines).unwrap();
    assert_eq!(successors(&kernel), [&[1][..], &[1, 2], &[]]);
    assert_eq!(Vec::from_iter(kernel.blocks[1].live_in.iter()), [Reg::Scalar(0)]);
    assert_eq!(kernel.blocks[0].live_in.iter().count(), 0);
}

#[test]
fn a_loop_with_two_ways_out_gets_one() {
    let lines = "again: s_cmp_eq_u32 s0, 0; s_cbranch_scc1 other; s_sub_u32 s0, s0, s1; s_cbranch_scc0 again; s_endpgm; other: s_endpgm";
    let mut kernel = discover(lines).unwrap();
    kernel.funnel_loop_exits(0);
    assert_eq!(successors(&kernel), [&[2, 1][..], &[0, 2], &[4, 3], &[], &[]]);
}

#[test]
fn each_call_gets_a_copy_and_returns_to_its_own_site() {
    let kernel = discover("s_call_b64 s[30:31], f; s_call_b64 s[30:31], f; s_endpgm; f: s_setpc_b64 s[30:31]").unwrap();
    assert_eq!(successors(&kernel), [&[1][..], &[2], &[3], &[4], &[]]);
    assert_eq!(kernel.blocks[1].code.location, kernel.blocks[3].code.location);
}

#[test]
fn a_call_through_a_pointer_may_reach_every_function() {
    let lines = "s_swappc_b64 s[30:31], s[0:1]; s_endpgm; .type f, @function; f: s_setpc_b64 s[30:31]; \
                 .type g, @function; g: s_setpc_b64 s[30:31]";
    let kernel = discover(lines).unwrap();
    assert!(matches!(kernel.blocks[0].code.exit, Exit::Indirect { .. }));
    assert_eq!(successors(&kernel), [&[2, 1][..], &[3], &[3], &[]]);
}

#[test]
fn a_mode_that_is_not_known_is_refused_at_its_instruction() {
    let refusal = discover("s_nop 0; s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0; s_endpgm").unwrap_err();
    assert_eq!((refusal.pc % 256, refusal.reason.contains("MODE")), (4, true));
}

/// Lanes leave one by one, and store inside the loop and after it. v2 is used only inside, and v1 after it too.
const DIVERGENT_LOOP: &str = "s_mov_b32 s0, 0; again: v_add_nc_u32 v1, 1, v1; v_mul_lo_u32 v2, v1, v1; s_barrier; \
    ds_store_b32 v0, v2; v_cmp_eq_u32 vcc_lo, v1, v0; s_or_b32 s0, vcc_lo, s0; s_and_not1_b32 exec_lo, exec_lo, s0; \
    s_cbranch_execnz again; s_or_b32 exec_lo, exec_lo, s0; ds_store_b32 v0, v1; s_endpgm";

#[test]
fn exec_is_full_again_after_a_divergent_loop() {
    let kernel = discover(DIVERGENT_LOOP).unwrap();
    for (start, expected) in [(LaneStart::Active, [false, true]), (LaneStart::Either, [false; 2])] {
        let (mut lanes, mut are_full) = (Lanes::new(&kernel, start), vec![]);
        for (number, block) in kernel.blocks.iter().enumerate() {
            let stores = block.code.nodes.iter().filter(|node| matches!(node.op, Op::Store(_)));
            are_full.extend(stores.map(|store| lanes.is_always(number, store.args[operand::MASK], true)));
        }
        assert_eq!(are_full, expected);
    }
}

#[test]
fn only_the_merges_whose_old_lanes_matter_stay() {
    let mut kernel = discover(DIVERGENT_LOOP).unwrap();
    assert_eq!(count(&kernel, Op::Select), 2);
    kernel.simplify_merges(LaneStart::Active);
    assert_eq!(count(&kernel, Op::Select), 1);
    assert!(kernel.blocks[1].live_in.contains(Reg::Vector(1)) && !kernel.blocks[1].live_in.contains(Reg::Vector(2)));
}

#[test]
fn an_index_reads_only_the_registers_that_it_can_name() {
    let mut kernel = discover("s_and_b32 m0, s0, 3; v_movrels_b32 v1, v8; ds_store_b32 v0, v1; s_endpgm").unwrap();
    kernel.expand_indexing(64);
    let vectors = kernel.blocks[0].live_in.iter().filter(|reg| matches!(reg, Reg::Vector(1..)));
    assert_eq!(Vec::from_iter(vectors), [8, 9, 10, 11].map(Reg::Vector));
}
