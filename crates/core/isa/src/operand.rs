//! Operands, numbered the same way on every generation.

/// Numbers of the special registers in [`Value::Sgpr`], whatever a generation's own encoding is.
pub mod sgpr {
    /// The low half of VCC. The high half follows it.
    pub const VCC_LO: u8 = 106;
    /// The first of 16 trap temporaries.
    pub const TTMP0: u8 = 108;
    /// M0.
    pub const M0: u8 = 124;
    /// Reads as zero at any width, and drops writes.
    pub const NULL: u8 = 125;
    /// The low half of EXEC.
    pub const EXEC_LO: u8 = 126;
    /// The high half of EXEC.
    pub const EXEC_HI: u8 = 127;
}

/// What an operand is for. An instruction has at most one operand of each role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The result, scalar or vector: of arithmetic, of `v_readlane`, of any load, of an atomic that returns a value.
    Dst,
    /// A lane mask result: of a comparison, a carry out, `v_div_scale`'s flag. gfx10+ `v_cmpx` has none.
    Sdst,
    /// The first source. Also the register that a SOPK instruction reads, and `s_setreg_imm32_b32`'s literal.
    Src0,
    /// The second source. Also `v_fmamk`'s constant.
    Src1,
    /// The third source. Also `v_cndmask`'s mask, a carry in, `v_fmaak`'s constant, the old value of the destination
    /// for `v_fmac` and its like, and the index of a sparse matrix product (whose accumulator is `Dst`).
    Src2,
    /// A fourth source: `v_div_fmas`'s VCC, or the fourth value of an export.
    Src3,
    /// The scale of matrix A.
    Scale0,
    /// The scale of matrix B.
    Scale1,
    /// The vector address, offset or index. Absent when it is `off`. With `idxen` and `offen`, index then offset.
    Addr,
    /// What a store or atomic writes (`data0`, `vdata`, `sdata`). The LDS address of gfx1250's loads to LDS is `Dst`.
    Data,
    /// A DS instruction's second value.
    Data1,
    /// The scalar base: `saddr`, or SMEM's `sbase` (a descriptor for `s_buffer_*`). Absent when it is `off`.
    Saddr,
    /// A buffer or image descriptor.
    Srsrc,
    /// A sampler descriptor.
    Ssamp,
    /// The scalar offset of a buffer or SMEM access. It may be a constant or `null`.
    Soffset,
}

/// How an instruction reads an operand's bits. It decides what constants and modifiers mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    /// 16 bits, integer or untyped.
    B16,
    /// A half-precision float.
    F16,
    /// A bfloat16.
    Bf16,
    /// Two 16-bit integers.
    PackedB16,
    /// Two half-precision floats. In a wider operand, a vector of them.
    PackedF16,
    /// Two bfloat16 values. In a wider operand, a vector of them.
    PackedBf16,
    /// 32 bits, integer or untyped. In a wider operand, a run of dwords.
    B32,
    /// A single-precision float. In a wider operand, a vector of them.
    F32,
    /// Two 32-bit integers.
    PackedB32,
    /// Two single-precision floats.
    PackedF32,
    /// 64 bits, unsigned or untyped: a 32-bit literal is zero-extended.
    B64,
    /// A signed 64-bit integer: a 32-bit literal is sign-extended.
    I64,
    /// A double-precision float: a 32-bit literal is its high half. In a wider operand, a vector of them.
    F64,
    /// One bit a lane: 32 or 64 bits, by wave size.
    LaneMask,
}

/// The floating-point inline constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InlineFloat {
    /// 0.5
    Half,
    /// -0.5
    MinusHalf,
    /// 1.0
    One,
    /// -1.0
    MinusOne,
    /// 2.0
    Two,
    /// -2.0
    MinusTwo,
    /// 4.0
    Four,
    /// -4.0
    MinusFour,
    /// 1 / (2 pi)
    InverseTwoPi,
}

impl InlineFloat {
    /// In encoding order, from 240.
    pub const ALL: [InlineFloat; 9] = {
        use InlineFloat::*;
        [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InverseTwoPi]
    };

    /// Its bits as a half-precision float.
    pub const fn f16_bits(self) -> u16 {
        [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118][self as usize]
    }

    /// Its bits as a bfloat16.
    pub const fn bf16_bits(self) -> u16 {
        (self.f32_bits() >> 16) as u16
    }

    /// Its bits as a single-precision float.
    pub const fn f32_bits(self) -> u32 {
        match self {
            InlineFloat::InverseTwoPi => 0x3e22_f983,
            _ => (0x3f00_0000 + (self as u32 / 2) * 0x0080_0000) | ((self as u32 & 1) << 31),
        }
    }

    /// Its bits as a double-precision float.
    pub const fn f64_bits(self) -> u64 {
        match self {
            InlineFloat::InverseTwoPi => 0x3fc4_5f30_6dc9_c882,
            _ => (f32::from_bits(self.f32_bits()) as f64).to_bits(),
        }
    }
}

/// Read-only sources that aren't registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The start of the LDS aperture.
    SharedBase,
    /// The end of the LDS aperture.
    SharedLimit,
    /// The start of the scratch aperture.
    PrivateBase,
    /// The end of the scratch aperture.
    PrivateLimit,
    /// The low half of the wave's scratch base, on gfx1250.
    FlatScratchBaseLo,
    /// The high half of the wave's scratch base, on gfx1250.
    FlatScratchBaseHi,
    /// Ordered pixel shading's wave id.
    PopsExitingWaveId,
    /// 1 when VCC is zero.
    Vccz,
    /// 1 when EXEC is zero.
    Execz,
    /// The scalar condition code.
    Scc,
    /// The LDS dword that M0 points to.
    LdsDirect,
}

/// Where an operand is. Registers are named by the first of [`Operand::dwords`] consecutive ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// s0 to s105, or one of the numbers in [`sgpr`].
    Sgpr(u8),
    /// A vector register. gfx1250's bank bits are wave state, and are not included.
    Vgpr(u8),
    /// An accumulation register.
    Agpr(u8),
    /// gfx9's FLAT_SCRATCH: 0 is the low half, 1 the high.
    FlatScratch(u8),
    /// gfx9's XNACK_MASK: 0 is the low half, 1 the high.
    XnackMask(u8),
    /// An inline integer, -16 to 64.
    InlineInt(i8),
    /// An inline float.
    InlineFloat(InlineFloat),
    /// A 32-bit literal, as encoded.
    Literal(u32),
    /// gfx1250's 64-bit literal.
    Literal64(u64),
    /// An aperture or a status bit.
    Special(Special),
}

/// One operand, with the modifiers that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// What it is for.
    pub role: Role,
    /// Where it is.
    pub value: Value,
    /// How its bits are read.
    pub ty: ValueType,
    /// How many registers it spans. 1 for a 16-bit operand.
    pub dwords: u8,
    /// Take the absolute value, before `neg`. For `v_fma_mix` and `v_mad_mix` too, where `neg_hi` encodes it.
    pub abs: bool,
    /// Negate; for a packed operation, the input of the low result (`neg_lo`).
    pub neg: bool,
    /// Negate the input of a packed operation's high result.
    pub neg_hi: bool,
    /// Sign-extend the part that SDWA selects.
    pub sext: bool,
    /// Use the high half, whether `op_sel` or a true16 `.h` says so; for a packed operation, for the low result.
    pub op_sel: bool,
    /// Use the high half for a packed operation's high result. For `v_fma_mix`, the source is 16 bits wide.
    pub op_sel_hi: bool,
    /// The encoding implies it, and the syntax leaves it out (`v_fmac`'s third source, a buffer atomic's result).
    pub implicit: bool,
}

impl Operand {
    /// An operand with no modifiers.
    pub const fn new(role: Role, value: Value, ty: ValueType, dwords: u8) -> Operand {
        Operand {
            role,
            value,
            ty,
            dwords,
            abs: false,
            neg: false,
            neg_hi: false,
            sext: false,
            op_sel: false,
            op_sel_hi: false,
            implicit: false,
        }
    }

    /// Whether it is half a register wide.
    pub const fn is_16_bit(&self) -> bool {
        self.ty.is_16_bit()
    }

    /// Its width in bits.
    pub const fn bits(&self) -> u32 {
        if self.is_16_bit() { 16 } else { 32 * self.dwords as u32 }
    }
}

impl ValueType {
    pub(crate) const fn is_16_bit(self) -> bool {
        matches!(self, ValueType::B16 | ValueType::F16 | ValueType::Bf16)
    }
}
