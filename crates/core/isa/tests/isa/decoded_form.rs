//! What the lifter sees: names, roles, numbering and modifiers, for instructions that LLVM assembled.

use wavetank_isa::Role::*;
use wavetank_isa::Value::{Agpr, FlatScratch, Literal, Sgpr, Vgpr};
use wavetank_isa::{Class, Counter, Instruction, Role, Target, Value, ValueType, decode, sgpr};

use crate::llvm_mc::LlvmMc;

fn assembled(target: &str, text: &str) -> Instruction {
    let target = Target::from_name(target).unwrap();
    let llvm = LlvmMc { real_true16: target.has_true16(), ..LlvmMc::new(target, target.default_wave_size()) };
    let words = llvm.assemble(&[text]).remove(0).unwrap_or_else(|| panic!("LLVM refuses {text}"));
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    decode(target, llvm.wave_size, &bytes).unwrap()
}

#[track_caller]
fn expect(instruction: &Instruction, name: &str, operands: &[(Role, Value, u8)]) {
    assert_eq!(instruction.name(), name);
    let found: Vec<_> = instruction.operands().iter().map(|it| (it.role, it.value, it.dwords)).collect();
    assert_eq!(found, operands);
}

#[test]
fn generations_share_names() {
    for (target, text, name) in [
        ("gfx908", "v_add_u32 v0, v1, v2", "v_add_nc_u32"),
        ("gfx1030", "s_andn2_b32 s0, s1, s2", "s_and_not1_b32"),
        ("gfx1200", "s_add_co_ci_u32 s0, s1, s2", "s_addc_u32"),
        ("gfx1200", "v_max_num_f32 v0, v1, v2", "v_max_num_f32"),
        ("gfx90a", "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, 0", "v_mfma_f32_4x4x1_16b_f32"),
        ("gfx900", "ds_cmpst_b32 v0, v1, v2", "ds_cmpst_b32"),
    ] {
        assert_eq!(assembled(target, text).name(), name);
    }
}

#[test]
fn a_scale_prefix_may_have_an_inline_zero_for_its_unused_source() {
    let text = "v_wmma_scale_f32_16x16x128_f8f6f4 v[24:31], v[70:77], v[54:61], v[24:31], v87, v86 \
                matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4";
    let expected = assembled("gfx1250", text);
    // As Triton 3.9's LLVM encodes it.
    let bytes = [0xcc35_0000_u32, 0x0202_ad57, 0xcc33_6018, 0x0462_6d46].map(u32::to_le_bytes);
    let found = decode(expected.target, expected.wave_size, bytes.as_flattened()).unwrap();
    assert_eq!(found.to_string(), expected.to_string());
}

#[test]
fn special_registers_have_one_numbering() {
    for target in ["gfx1030", "gfx1100"] {
        let operands = [(Dst, Sgpr(sgpr::M0), 1), (Src0, Sgpr(sgpr::NULL), 1), (Src1, Sgpr(102), 1)];
        expect(&assembled(target, "s_add_u32 m0, null, s102"), "s_add_u32", &operands);
    }
    let operands = [(Dst, FlatScratch(1), 1), (Src0, Sgpr(sgpr::TTMP0 + 3), 1)];
    expect(&assembled("gfx900", "s_mov_b32 flat_scratch_hi, ttmp3"), "s_mov_b32", &operands);
}

#[test]
fn implied_operands_are_explicit() {
    let vcc = Sgpr(sgpr::VCC_LO);
    let operands = [(Dst, Vgpr(0), 1), (Sdst, vcc, 2), (Src0, Vgpr(1), 1), (Src1, Vgpr(2), 1), (Src2, vcc, 2)];
    expect(&assembled("gfx906", "v_addc_co_u32_e32 v0, vcc, v1, v2, vcc"), "v_add_co_ci_u32", &operands);
    let operands = [(Dst, Vgpr(0), 1), (Src0, Vgpr(1), 1), (Src1, Vgpr(2), 1), (Src2, Vgpr(0), 1)];
    expect(&assembled("gfx1100", "v_fmac_f32 v0, v1, v2"), "v_fmac_f32", &operands);
    let operands = [(Dst, Vgpr(0), 1), (Src0, Vgpr(1), 1), (Src1, Literal(0x4120_0000), 1), (Src2, Vgpr(2), 1)];
    expect(&assembled("gfx1100", "v_fmamk_f32 v0, v1, 10.0, v2"), "v_fmamk_f32", &operands);
    let operands = [(Dst, Vgpr(4), 1), (Data, Vgpr(4), 2), (Srsrc, Sgpr(8), 4), (Soffset, Sgpr(3), 1)];
    let swap = assembled("gfx908", "buffer_atomic_cmpswap v[4:5], off, s[8:11], s3 glc");
    expect(&swap, "buffer_atomic_cmpswap_b32", &operands);
}

#[test]
fn memory_operands_follow_the_addressing_mode() {
    let load = assembled("gfx90a", "global_load_dwordx2 a[2:3], v1, s[4:5] offset:-4096");
    expect(&load, "global_load_b64", &[(Dst, Agpr(2), 2), (Addr, Vgpr(1), 1), (Saddr, Sgpr(4), 2)]);
    assert_eq!(load.modifiers.offset, -4096);
    let add = assembled("gfx1200", "global_atomic_add_u32 v[0:1], v2, off scope:SCOPE_DEV");
    expect(&add, "global_atomic_add_u32", &[(Addr, Vgpr(0), 2), (Data, Vgpr(2), 1)]);
    for (target, text) in
        [("gfx90a", "global_load_dword v[2:3], off lds"), ("gfx942", "global_load_lds_dword v[2:3], off")]
    {
        let load = assembled(target, text);
        expect(&load, "global_load_b32", &[(Addr, Vgpr(2), 2)]);
        assert!(load.modifiers.lds);
    }
}

#[test]
fn halves_are_the_same_in_every_form() {
    for target in ["gfx1100", "gfx1200", "gfx1250"] {
        for form in ["e32", "e64"] {
            let add = assembled(target, &format!("v_add_f16_{form} v1.h, v2.l, v3.h"));
            expect(&add, "v_add_f16", &[(Dst, Vgpr(1), 1), (Src0, Vgpr(2), 1), (Src1, Vgpr(3), 1)]);
            assert_eq!(add.operands().iter().map(|it| it.op_sel).collect::<Vec<_>>(), [true, false, true]);
        }
    }
}

#[test]
fn types_decide_what_constants_mean() {
    let source_type = |text, index| assembled("gfx1100", text).source(index).unwrap().ty;
    assert_eq!(source_type("v_cmp_lt_i64 vcc_lo, 0x1234, v[0:1]", 0), ValueType::I64);
    assert_eq!(source_type("v_cmp_lt_u64 vcc_lo, 0x1234, v[0:1]", 0), ValueType::B64);
    assert_eq!(source_type("v_fma_mix_f32 v0, v1, v2, 1.0 op_sel_hi:[1,0,0]", 0), ValueType::F16);
    assert_eq!(source_type("v_fma_mix_f32 v0, v1, v2, 1.0 op_sel_hi:[1,0,0]", 2), ValueType::F32);
}

#[test]
fn a_pair_splits_into_ordinary_instructions() {
    let pair = assembled("gfx1100", "v_dual_mov_b32 v0, 0x1234 :: v_dual_cndmask_b32 v3, v1, v2");
    let [x, y] = pair.components().unwrap();
    assert_eq!((pair.name(), pair.size), ("v_dual", 12));
    expect(&x, "v_mov_b32", &[(Dst, Vgpr(0), 1), (Src0, Literal(0x1234), 1)]);
    let operands = [(Dst, Vgpr(3), 1), (Src0, Vgpr(1), 1), (Src1, Vgpr(2), 1), (Src2, Sgpr(sgpr::VCC_LO), 1)];
    expect(&y, "v_cndmask_b32", &operands);
}

/// clang 22 emits these, though its assembler refuses or never produces them.
#[test]
fn encodings_that_only_the_compiler_makes_decode() {
    let add = "v_add3_u32_e64_dpp v6, v5, s8, v13 row_ror:6 row_mask:0xf bank_mask:0xf bound_ctrl:1";
    for (target, words, text) in [
        ("gfx90a", &[0xe0a0_c000_u32, 0][..], "buffer_wbl2"),
        ("gfx1100", &[0xd655_0006, 0x0434_10fa, 0xff09_2605], add),
    ] {
        let target = Target::from_name(target).unwrap();
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(decode(target, target.default_wave_size(), &bytes).unwrap().to_string(), text);
    }
}

/// The counters are those of the CDNA5 manual's table of dependency counters.
#[test]
fn instructions_have_their_class_and_counters() {
    use Counter::*;
    for (text, class, can_fault, raised) in [
        ("global_load_b32 v0, v[2:3], off", Class::VectorMemory, true, &[Load][..]),
        ("global_atomic_add_u32 v[2:3], v1, off", Class::VectorMemory, true, &[Store]),
        ("global_atomic_add_u32 v0, v[2:3], v1, off th:TH_ATOMIC_RETURN", Class::VectorMemory, true, &[Load]),
        ("flat_store_b32 v[2:3], v1", Class::VectorMemory, true, &[Store, Ds]),
        ("global_inv", Class::VectorMemory, false, &[Load]),
        ("global_wb", Class::VectorMemory, false, &[Store]),
        ("global_load_async_to_lds_b32 v0, v[2:3], off", Class::VectorMemory, true, &[Async]),
        ("ds_add_u32 v0, v1", Class::Lds, false, &[Ds]),
        ("s_load_b32 s0, s[2:3], 0", Class::ScalarMemory, true, &[Km]),
        ("s_prefetch_data s[2:3], 0, null, 1", Class::ScalarMemory, false, &[]),
        ("s_wait_loadcnt 1", Class::Wait, false, &[]),
        ("s_set_pc_i64 s[2:3]", Class::Branch, false, &[]),
    ] {
        let it = assembled("gfx1250", text);
        let found: Vec<_> = [Load, Store, Ds, Km, Async, Tensor].into_iter().filter(|&on| it.raises(on)).collect();
        assert_eq!((it.class(), it.can_fault(), &found[..]), (class, can_fault, raised), "{text}");
    }
}

#[test]
fn waits_give_the_counts_that_were_assembled() {
    for (target, text, counts) in [
        ("gfx90a", "s_waitcnt vmcnt(37) lgkmcnt(5)", [Some(37), Some(37), Some(5), Some(5)]),
        ("gfx1030", "s_waitcnt vmcnt(37) lgkmcnt(21)", [Some(37), None, Some(21), Some(21)]),
        ("gfx1100", "s_waitcnt vmcnt(37) lgkmcnt(21)", [Some(37), None, Some(21), Some(21)]),
        ("gfx1100", "s_waitcnt_vscnt null, 3", [None, Some(3), None, None]),
        ("gfx1200", "s_wait_storecnt_dscnt 0x0203", [None, Some(2), Some(3), None]),
    ] {
        let wait = assembled(target, text);
        let found = [Counter::Load, Counter::Store, Counter::Ds, Counter::Km].map(|counter| wait.count_left(counter));
        assert_eq!(found, counts, "{text} on {target}");
    }
}
