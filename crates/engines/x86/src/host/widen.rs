//! The AVX-512 twin of each AVX2 instruction, so that one lowering serves both.
//!
//! Code names a whole vector by its `ymm` register and a part of one by its `xmm` register, whatever their real sizes.

use std::sync::LazyLock;

use arrayvec::ArrayVec;
use iced_x86::Code::{self, *};
use iced_x86::Register::{self, XMM0, YMM0, ZMM0};

use super::{Arg, Mem, Views};

/// By code: the twin, and the first registers that a part and a whole vector become.
static TWINS: LazyLock<Vec<(Code, Register, Register)>> = LazyLock::new(|| {
    let twin = |code| match (with_halves(code), of_fixed_size(code)) {
        (Some(twin), _) => (twin, YMM0, ZMM0),
        (_, Some(twin)) => (twin, XMM0, YMM0),
        _ => (doubled(code), XMM0, ZMM0),
    };
    Code::values().map(twin).collect()
});

/// The instruction for AVX-512, with its registers at their real sizes.
pub fn widen(code: Code, args: &[Arg]) -> (Code, ArrayVec<Arg, 6>) {
    let (code, part, whole) = TWINS[code as usize];
    let resize = |register: Register| match register {
        _ if (XMM0..YMM0).contains(&register) => part + register.number() as u32,
        _ if (YMM0..ZMM0).contains(&register) => whole + register.number() as u32,
        _ => register,
    };
    let resized = |&arg: &Arg| match arg {
        Arg::Reg(register) => Arg::Reg(resize(register)),
        Arg::Mem(mem) => Arg::Mem(Mem { index: resize(mem.index), ..mem }),
        other => other,
    };
    (code, args.iter().map(resized).collect())
}

/// Instructions whose smaller operand is half a vector.
fn with_halves(code: Code) -> Option<Code> {
    Some(match code {
        VEX_Vcvtdq2pd_ymm_xmmm128 => EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er,
        VEX_Vcvtpd2ps_xmm_ymmm256 => EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
        VEX_Vcvtph2ps_ymm_xmmm128 => EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
        VEX_Vcvtps2pd_ymm_xmmm128 => EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
        VEX_Vcvtps2ph_xmmm128_ymm_imm8 => EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
        VEX_Vcvttpd2dq_xmm_ymmm256 => EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae,
        VEX_Vextracti128_xmmm128_ymm_imm8 => EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8,
        VEX_Vinserti128_ymm_ymm_xmmm128_imm8 => EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8,
        VEX_Vpmovzxwd_ymm_xmmm128 => EVEX_Vpmovzxwd_zmm_k1z_ymmm256,
        EVEX_Vpgatherdq_zmm_k1_vm32y | EVEX_Vpmovdw_ymmm256_k1z_zmm => code,
        _ => return None,
    })
}

/// Instructions that keep their size, and only need to reach all 32 registers.
fn of_fixed_size(code: Code) -> Option<Code> {
    Some(match code {
        VEX_Vaddsd_xmm_xmm_xmmm64 => EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vaddss_xmm_xmm_xmmm32 => EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er,
        VEX_Vextractps_rm32_xmm_imm8 => EVEX_Vextractps_rm32_xmm_imm8,
        VEX_Vmovd_rm32_xmm => EVEX_Vmovd_rm32_xmm,
        VEX_Vmovd_xmm_rm32 => EVEX_Vmovd_xmm_rm32,
        VEX_Vmovdqu_ymm_ymmm256 => EVEX_Vmovdqu32_ymm_k1z_ymmm256,
        VEX_Vmovdqu_ymmm256_ymm => EVEX_Vmovdqu32_ymmm256_k1z_ymm,
        VEX_Vmovhps_m64_xmm => EVEX_Vmovhps_m64_xmm,
        VEX_Vmovq_rm64_xmm => EVEX_Vmovq_rm64_xmm,
        VEX_Vmovq_xmm_rm64 => EVEX_Vmovq_xmm_rm64,
        VEX_Vmovq_xmmm64_xmm => EVEX_Vmovq_xmmm64_xmm,
        VEX_Vmovups_xmm_xmmm128 => EVEX_Vmovups_xmm_k1z_xmmm128,
        VEX_Vmovups_xmmm128_xmm => EVEX_Vmovups_xmmm128_k1z_xmm,
        VEX_Vpinsrd_xmm_xmm_rm32_imm8 => EVEX_Vpinsrd_xmm_xmm_rm32_imm8,
        _ => return None,
    })
}

/// The rest. One that has no twin stays, and fails to encode if it has a vector operand.
fn doubled(code: Code) -> Code {
    match code {
        VEX_Vaddpd_ymm_ymm_ymmm256 => EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vaddps_ymm_ymm_ymmm256 => EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vbroadcastsd_ymm_m64 => EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
        VEX_Vbroadcastss_ymm_m32 => EVEX_Vbroadcastss_zmm_k1z_xmmm32,
        VEX_Vcvtdq2ps_ymm_ymmm256 => EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
        VEX_Vcvttps2dq_ymm_ymmm256 => EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
        VEX_Vdivpd_ymm_ymm_ymmm256 => EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vdivps_ymm_ymm_ymmm256 => EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vextractf128_xmmm128_ymm_imm8 => EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8,
        VEX_Vfmadd213pd_ymm_ymm_ymmm256 => EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 => EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd231pd_ymm_ymm_ymmm256 => EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 => EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmsub213pd_ymm_ymm_ymmm256 => EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmsub213ps_ymm_ymm_ymmm256 => EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmsub231pd_ymm_ymm_ymmm256 => EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmsub231ps_ymm_ymm_ymmm256 => EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfnmadd213pd_ymm_ymm_ymmm256 => EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfnmadd213ps_ymm_ymm_ymmm256 => EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfnmadd231pd_ymm_ymm_ymmm256 => EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfnmadd231ps_ymm_ymm_ymmm256 => EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfnmsub213pd_ymm_ymm_ymmm256 => EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfnmsub213ps_ymm_ymm_ymmm256 => EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfnmsub231pd_ymm_ymm_ymmm256 => EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfnmsub231ps_ymm_ymm_ymmm256 => EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vinsertf128_ymm_ymm_xmmm128_imm8 => EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8,
        VEX_Vmaxpd_ymm_ymm_ymmm256 => EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vmaxps_ymm_ymm_ymmm256 => EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vminpd_ymm_ymm_ymmm256 => EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vminps_ymm_ymm_ymmm256 => EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vmovups_ymm_ymmm256 => EVEX_Vmovups_zmm_k1z_zmmm512,
        VEX_Vmovups_ymmm256_ymm => EVEX_Vmovups_zmmm512_k1z_zmm,
        VEX_Vmulpd_ymm_ymm_ymmm256 => EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vmulps_ymm_ymm_ymmm256 => EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vpaddd_ymm_ymm_ymmm256 => EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpand_ymm_ymm_ymmm256 => EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpandn_ymm_ymm_ymmm256 => EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpbroadcastd_ymm_xmmm32 => EVEX_Vpbroadcastd_zmm_k1z_xmmm32,
        VEX_Vpbroadcastq_ymm_xmmm64 => EVEX_Vpbroadcastq_zmm_k1z_xmmm64,
        VEX_Vpermd_ymm_ymm_ymmm256 => EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaddwd_ymm_ymm_ymmm256 => EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512,
        VEX_Vpmaxsd_ymm_ymm_ymmm256 => EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxud_ymm_ymm_ymmm256 => EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpminsd_ymm_ymm_ymmm256 => EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpminud_ymm_ymm_ymmm256 => EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmovzxbd_ymm_xmmm64 => EVEX_Vpmovzxbd_zmm_k1z_xmmm128,
        VEX_Vpmuldq_ymm_ymm_ymmm256 => EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpmulld_ymm_ymm_ymmm256 => EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmuludq_ymm_ymm_ymmm256 => EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpor_ymm_ymm_ymmm256 => EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpshufb_ymm_ymm_ymmm256 => EVEX_Vpshufb_zmm_k1z_zmm_zmmm512,
        VEX_Vpshufd_ymm_ymmm256_imm8 => EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpslld_ymm_ymm_imm8 => EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsllvd_ymm_ymm_ymmm256 => EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsllvq_ymm_ymm_ymmm256 => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsllw_ymm_ymm_imm8 => EVEX_Vpsllw_zmm_k1z_zmmm512_imm8,
        VEX_Vpsrad_ymm_ymm_imm8 => EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsravd_ymm_ymm_ymmm256 => EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsraw_ymm_ymm_imm8 => EVEX_Vpsraw_zmm_k1z_zmmm512_imm8,
        VEX_Vpsrld_ymm_ymm_imm8 => EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsrlvd_ymm_ymm_ymmm256 => EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsrlvq_ymm_ymm_ymmm256 => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsrlw_ymm_ymm_imm8 => EVEX_Vpsrlw_zmm_k1z_zmmm512_imm8,
        VEX_Vpsubd_ymm_ymm_ymmm256 => EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsubusw_ymm_ymm_ymmm256 => EVEX_Vpsubusw_zmm_k1z_zmm_zmmm512,
        VEX_Vpunpckhdq_ymm_ymm_ymmm256 => EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpunpckldq_ymm_ymm_ymmm256 => EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpxor_ymm_ymm_ymmm256 => EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vroundpd_ymm_ymmm256_imm8 => EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        VEX_Vroundps_ymm_ymmm256_imm8 => EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
        VEX_Vshufps_ymm_ymm_ymmm256_imm8 => EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8,
        VEX_Vsqrtpd_ymm_ymmm256 => EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        VEX_Vsqrtps_ymm_ymmm256 => EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
        VEX_Vsubpd_ymm_ymm_ymmm256 => EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vsubps_ymm_ymm_ymmm256 => EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vunpckhpd_ymm_ymm_ymmm256 => EVEX_Vunpckhpd_zmm_k1z_zmm_zmmm512b64,
        VEX_Vunpckhps_ymm_ymm_ymmm256 => EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32,
        VEX_Vunpcklpd_ymm_ymm_ymmm256 => EVEX_Vunpcklpd_zmm_k1z_zmm_zmmm512b64,
        VEX_Vunpcklps_ymm_ymm_ymmm256 => EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32,
        _ => code,
    }
}
