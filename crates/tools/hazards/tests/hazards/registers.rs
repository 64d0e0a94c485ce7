//! Registers beyond the descriptor. The units are those of the manuals' sections on allocation.

use anyhow::Result;
use wavetank_hazards::{HazardKind, Pending};
use wavetank_isa::Family::*;

use crate::{code, run};

#[test]
fn a_wave_has_the_registers_that_hardware_rounds_its_descriptor_up_to() -> Result<()> {
    // The descriptor's fields for vector registers, scalar registers and `accum_offset`; the last that fits, and the next.
    let cases = [
        (Gfx900, [1, 0, 0], "v_mov_b32 v7, 0", "v_mov_b32 v0, v8"),
        (Gfx900, [0, 2, 0], "s_mov_b64 s[30:31], vcc", "s_mov_b32 s32, 0"),
        (Gfx908, [1, 0, 0], "v_accvgpr_write_b32 a7, 0", "v_accvgpr_write_b32 a8, 0"),
        (Gfx90a, [1, 0, 2], "v_mov_b32 v11, 0", "v_mov_b32 v12, 0"),
        (Gfx90a, [1, 0, 2], "v_accvgpr_write_b32 a3, 0", "ds_read_b64 a[4:5], v0"),
        (Gfx90a, [0, 0, 1], "v_lshlrev_b64 v[0:1], v6, v[0:1]", "v_lshlrev_b64 v[0:1], v7, v[0:1]"),
        (Gfx101x, [0, 0, 0], "v_mov_b32 v7, s105", "v_mov_b32 v8, 0"),
        (Gfx103x, [0, 0, 0], "v_mov_b32 v15, 0", "v_mov_b32 v16, 0"),
        (Gfx110x, [0, 0, 0], "v_mov_b32 v23, 0", "v_mov_b32 v24, 0"),
        (Gfx120x, [0, 0, 0], "s_alloc_vgpr 64; v_mov_b32 v63, 0", "v_mov_b32 v63, 0; v_mov_b32 v64, 0"),
        (Gfx1250, [15, 0, 0], "v_mov_b32 v255, 0", "s_set_vgpr_msb 0x40; v_mov_b32 v0, 0"),
    ];
    for (family, [vectors, scalars, accum_offset], fits, overruns) in cases {
        let target = family.representative();
        let rsrc = [vectors | scalars << 6, 0, accum_offset];
        let start = Pending::at_entry(target, target.default_wave_size(), rsrc);
        let kinds = |code: &Vec<u8>| Vec::from_iter(run(family, code, &mut start.clone()).iter().map(|it| it.kind));
        let found = Vec::from_iter(code(family, &[fits, overruns])?.iter().map(kinds));
        assert_eq!(found, [vec![], vec![HazardKind::Register]], "{family}: {overruns}");
    }
    Ok(())
}
