//! The figures are those measured on an MI250 in "LDS examples", in the tutorial of AMD's ROCm Compute Profiler.

use wavetank_api::{Counters, Module, Settings, Shape};

/// One workgroup, in which each work-item reads a word that is `stride` words after its neighbour's.
fn read_lds(stride: u32, work_items: u32) -> Counters {
    let text = format!(
        r#".amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
        .text
        .type k,@function
        k:
            v_mul_u32_u24 v1, 4 * {stride}, v0
            ds_read_b32 v1, v1
            s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel k
            .amdhsa_group_segment_fixed_size 32768
            .amdhsa_next_free_vgpr 8
            .amdhsa_next_free_sgpr 8
            .amdhsa_accum_offset 8
        .end_amdhsa_kernel"#
    );
    let module = Module::from_assembly(&text, &Settings { profile: true, ..Settings::default() }).unwrap();
    module.launch(None, &Shape::linear(1, work_items), &[]).unwrap().counters.unwrap()
}

#[test]
fn a_wave_of_neighbouring_words_takes_two_cycles() {
    let counters = read_lds(1, 64);
    assert_eq!((counters.lds_cycles, counters.lds_conflict_cycles), (2, 0));
}

#[test]
fn each_further_work_item_on_one_bank_is_a_conflict() {
    assert_eq!([1, 2, 20].map(|work_items| read_lds(32, work_items).lds_conflict_cycles), [0, 1, 19]);
}
