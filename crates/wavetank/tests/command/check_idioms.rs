//! `--check` is quiet on compilers' idioms that look like bugs, and not on their faulty twins.

use wavetank::{Arg, Module, Settings, Shape};

use crate::counters::kernel;

/// The kinds that a workgroup's run shows, with `s[4:5]` pointing to so many bytes.
fn kinds(target: &str, body: &str, block: u32, bytes: usize) -> Vec<String> {
    let module = Module::from_assembly(&kernel(target, body), &Settings::checked()).unwrap();
    let mut words = vec![0u32; bytes.div_ceil(4)];
    #[allow(unsafe_code, reason = "only a raw argument can have padding")]
    // SAFETY: the words cover the bytes and their padding, and outlive the launch.
    let memory = unsafe { Arg::raw(words.as_mut_ptr().cast(), bytes, true).padded() };
    let run = module.launch(None, &Shape::linear(1, block), &[memory, Arg::value(0u64)]).unwrap();
    run.findings.into_iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_wave_that_only_repeats_anothers_load_is_no_race() {
    // Both waves load the 64 words. The second stores to the offset `spare`, and then does `more`.
    let in_place = |spare: &str, more: &str| {
        let body = format!(
            "s_mov_b32 s6, 0x7ffffffe | s_mov_b32 s7, 0x27000 | v_and_b32 v1, 63, v0 | v_lshlrev_b32 v1, 2, v1 | \
             buffer_load_dword v2, v1, s[4:7], 0 offen | v_cmp_gt_u32 vcc, 64, v0 | v_add_u32 v4, {spare}, v1 | \
             s_nop 1 | v_cndmask_b32 v3, v4, v1, vcc | s_waitcnt vmcnt(0) | v_add_u32 v2, 1, v2 | \
             buffer_store_dword v2, v3, s[4:7], 0 offen | s_cbranch_vccnz done | {more} | done:"
        );
        kinds("gfx942", &body, 128, 512)
    };
    assert!(in_place("0x80000000", "").is_empty());
    assert_eq!(in_place("256", ""), ["global-race"]);
    assert_eq!(in_place("0x80000000", "buffer_store_dword v2, v1, s[4:7], 0 offen offset:256"), ["global-race"]);
    // It would have stored, had it read the first wave's result.
    let if_changed = "v_cmpx_eq_u32 vcc, 2, v2 | buffer_store_dword v2, v1, s[4:7], 0 offen offset:256";
    assert_eq!(in_place("0x80000000", if_changed), ["global-race"]);

    // Both waves use a word as an index, and so read it again. The first then changes it.
    let indexed = "s_load_dword s8, s[4:5], 0 | s_waitcnt lgkmcnt(0) | s_load_dword s8, s[4:5], s8 | \
                   s_waitcnt lgkmcnt(0) | v_add_u32 v2, s8, v0 | v_add_u32 v2, 4, v2 | v_cmpx_eq_u32 vcc, 0, v0 | \
                   global_store_dword v0, v2, s[4:5]";
    assert_eq!(kinds("gfx942", indexed, 128, 8), ["global-race"]);
}

#[test]
fn an_atomic_on_a_last_half_may_take_its_whole_word() {
    let on_word = |offset: u32, then: &str| {
        let read = format!("v_mov_b32 v1, {offset} | global_load_dword v3, v1, s[4:5] | s_waitcnt vmcnt(0)");
        kinds("gfx942", &format!("{read} | v_add_u32 v2, 1, v3 | {then}"), 1, 6)
    };
    assert!(on_word(4, "global_atomic_cmpswap v1, v[2:3], s[4:5]").is_empty());
    assert_eq!(on_word(4, ""), ["out-of-bounds"]);
    assert_eq!(on_word(0, "global_store_short v1, v2, s[4:5] offset:6"), ["out-of-bounds"]);
}

#[test]
fn a_call_on_rdna4_may_overwrite_a_saved_return_address() {
    let calling = |callee: &str| {
        let caller = "s_mov_b64 s[30:31], 0 | v_writelane_b32 v5, s30, 0 | s_call_b64 s[30:31], callee | s_endpgm";
        kinds("gfx1201", &format!("{caller} | callee: {callee} | s_setpc_b64 s[30:31]"), 32, 4)
    };
    assert!(calling("").is_empty());
    assert_eq!(calling("s_add_co_u32 s30, s30, 0"), ["missing-wait"]);
}
