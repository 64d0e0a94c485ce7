//! Which paths are followed: loops, calls, long jumps, and branches that depend on each other.

use wavetank_lint::{Gap, lint};
use wavetank_object::{CodeObject, assemble};

/// A kernel for gfx900 with 8 vector registers, whose lines are separated by `;`.
fn kernel(body: &str) -> CodeObject {
    let words = [
        ("LOAD", "global_load_dword v1, v[2:3], off"),
        ("WAIT", "s_waitcnt vmcnt(0)"),
        ("USE", "v_mov_b32 v0, v1"),
        (
            "CALL",
            "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, f@rel32@lo+4; s_addc_u32 s5, s5, 0; s_swappc_b64 s[30:31], s[4:5]",
        ),
        ("FUNCTION", "s_endpgm; .type f,@function; f:"),
        ("RETURN", "s_setpc_b64 s[30:31]"),
        (";", "\n"),
    ];
    let body = words.iter().fold(body.to_owned(), |body, (word, text)| body.replace(word, text));
    let descriptor = ".amdhsa_kernel k\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 40\n.end_amdhsa_kernel";
    let head = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n.globl k\n.p2align 8\n.type k,@function\nk:";
    assemble(&format!("{head}\n{body}\ns_endpgm\n.rodata\n.p2align 6\n{descriptor}\n")).unwrap()
}

/// Tensile's jump, which adds or subtracts its offset.
const LONG_JUMP: &str = "s_getpc_b64 s[4:5]; 0: s_add_i32 s6, far - 0b, 0; s_cmp_ge_i32 s6, 0; s_cbranch_scc1 1f; \
    s_abs_i32 s6, s6; s_sub_u32 s4, s4, s6; s_subb_u32 s5, s5, 0; s_setpc_b64 s[4:5]; \
    1: s_add_u32 s4, s4, s6; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]";

/// A loop unrolled twice, whose even exit has a load outstanding. The epilogue tells the exits by a copy of the count.
const TWO_EXITS: &str = "s_mov_b32 s6, s5; \
    top: s_sub_u32 s5, s5, 1; s_cmp_eq_u32 s5, 0; s_cbranch_scc1 out; \
    LOAD; s_sub_u32 s5, s5, 1; s_cmp_eq_u32 s5, 0; s_cbranch_scc1 out; WAIT; s_branch top; \
    out: s_and_b32 s7, s6, 1; s_cbranch_sccX odd; WAIT; odd: USE";

#[test]
fn hazards_are_found_on_every_possible_path_and_on_no_other() {
    let cases = [
        ("LOAD; s_cbranch_execz a; WAIT; a: USE", 1),
        ("LOAD; s_cbranch_execz a; WAIT; a: WAIT; USE", 0),
        ("top: USE; LOAD; s_cbranch_vccnz top", 1),
        ("top: WAIT; USE; LOAD; s_cbranch_vccnz top", 0),
        // A count is enough only if it is on each path.
        ("LOAD; s_cbranch_vccz a; global_load_dword v4, v[2:3], off; a: s_waitcnt vmcnt(1); USE", 1),
        // One load is one cause, however many paths use it.
        ("LOAD; s_cbranch_vccz a; USE; s_endpgm; a: USE", 1),
        ("v_readfirstlane_b32 s0, v0; s_cbranch_vccz a; s_nop 7; a: global_store_dword v0, v0, s[0:1]", 1),
        // The same question twice.
        ("s_cbranch_execz a; LOAD; a: s_cbranch_execz b; WAIT; b: USE", 0),
        ("s_cbranch_execz a; LOAD; a: s_mov_b64 exec, s[0:1]; s_cbranch_execz b; WAIT; b: USE", 1),
        ("s_cmp_eq_u32 s0, s1; s_cbranch_scc1 a; LOAD; a: s_cmp_eq_u32 s0, s1; s_cbranch_scc1 b; WAIT; b: USE", 0),
        ("s_cmp_eq_u32 s0, s1; s_cbranch_scc1 a; LOAD; a: s_cmp_eq_u32 s0, s1; s_cbranch_scc0 b; WAIT; b: USE", 1),
        // Small numbers.
        (
            "s_cmp_le_u32 s0, 2; s_cbranch_scc1 a; LOAD; a: s_sub_u32 s0, s0, 1; s_cmp_eq_u32 s0, 1; s_cbranch_scc1 b; WAIT; b: USE",
            0,
        ),
        (
            "s_cmp_le_u32 s0, 2; s_cbranch_scc1 a; LOAD; a: s_sub_u32 s0, s0, 1; s_cmp_eq_u32 s0, 2; s_cbranch_scc1 b; WAIT; b: USE",
            1,
        ),
        ("s_cmp_le_u32 s0, 2; s_cbranch_scc1 a; LOAD; a: s_cmp_lt_i32 s0, 0; s_cbranch_scc1 b; WAIT; b: USE", 1),
        ("LOAD; s_mov_b32 s0, 100; top: s_sub_u32 s0, s0, 1; s_cmp_eq_u32 s0, 0; s_cbranch_scc0 top; USE", 1),
        (&TWO_EXITS.replace('X', "1"), 0),
        (&TWO_EXITS.replace('X', "0"), 1),
        (&format!("LOAD; {LONG_JUMP}; WAIT; far: USE"), 1),
        (&format!("s_branch a; far: USE; s_endpgm; a: LOAD; {LONG_JUMP}"), 1),
        // Into a function, out of it, and not from one caller to another.
        ("LOAD; CALL; FUNCTION USE; RETURN", 1),
        ("CALL; USE; FUNCTION LOAD; RETURN", 1),
        ("LOAD; CALL; USE; FUNCTION WAIT; RETURN", 0),
        ("CALL; USE; LOAD; CALL; FUNCTION RETURN", 0),
        ("CALL; FUNCTION v_mov_b32 v8, 0; RETURN", 1),
        ("CALL; FUNCTION s_cbranch_scc1 a; CALL; a: RETURN", 0),
        ("LOAD; s_swappc_b64 s[30:31], s[0:1]; USE; LOAD; USE", 1),
        ("FUNCTION LOAD; USE; RETURN", 1),
    ];
    for (body, expected) in cases {
        let object = kernel(body);
        let outcomes = lint(&object, false);
        let found = Vec::from_iter(outcomes.iter().flat_map(|outcome| &outcome.hazards));
        assert_eq!(found.len(), expected, "{body}: {found:#?}");
        assert!(outcomes.iter().all(|outcome| outcome.gaps.is_empty()), "{body}");
    }
}

#[test]
fn what_cannot_be_followed_is_said() {
    let gaps = |body| Vec::from_iter(lint(&kernel(body), false).remove(0).gaps.into_iter().map(|(_, gap)| gap));
    assert!(matches!(gaps("s_setpc_b64 s[0:1]")[..], [Gap::ComputedJump]));
    assert!(matches!(gaps("s_cbranch_scc1 1000")[..], [Gap::OutsideCode]));
    assert!(matches!(gaps(".long 0xffffffff")[..], [Gap::Undecodable(_)]));
    assert!(gaps("s_endpgm; .long 0xffffffff").is_empty());
}

#[test]
fn a_long_run_of_choices_is_no_more_work_than_its_length() {
    let choice = |it| {
        format!("s_cmp_eq_u32 s{}, 1; s_cbranch_scc1 1f; global_load_dword v{}, v[2:3], off; 1:", it % 30, 4 + it % 4)
    };
    let object = kernel(&format!("LOAD; {} USE", String::from_iter((0..1000).map(choice))));
    assert_eq!(lint(&object, false)[0].hazards.len(), 1);
}
