//! What a table row says about its operands and modifiers. The names here are the tables' words.

use crate::{Role, ValueType};

/// A word of a row's cell of flags.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    // Forms of vector instructions.
    /// The short form, printed with `_e32`.
    E32,
    /// The short form, printed with no suffix.
    Short,
    /// The long form, printed with `_e64`.
    E64,
    /// The long form, printed with no suffix.
    Long,
    Sdwa,
    /// The SDWA form has no `omod`, though the long form does.
    NoSdwaOmod,
    /// The SDWA form always writes the whole destination.
    NoDstSel,
    /// DPP on the short form.
    Dpp,
    /// DPP on the long form.
    E64Dpp,
    NoDpp8,
    /// Register halves are printed even where LLVM's default syntax has none.
    Halves,
    /// The slots of VOPD and VOPD3 that it can take.
    X,
    Y,
    X3,
    Y3,

    // Vector modifiers.
    Clamp,
    Omod,
    Bitop3,
    ScaleSel,
    /// `op_sel` holds `fi` and `bound_ctrl`, and is printed as `op_sel`.
    Permlane,
    /// `op_sel` holds `fi` and `bound_ctrl`, which are printed by name.
    SwapControls,
    /// `op_sel` and `op_sel_hi`, as packed operations have them.
    OpSelHi,

    // Matrix modifiers.
    Cbsz,
    Abid,
    Blgp,
    /// `blgp` is printed as `neg`.
    BlgpNeg,
    /// The formats of A and B, which decide their widths.
    Formats,
    Reuse,
    ScaleControls,
    /// LLVM prints the accumulator's inline 1 / (2 pi) with a double's digits.
    LongPi,

    // Memory.
    /// An atomic that exists only in the form that returns the old value.
    MustReturn,
    Cache,
    /// gfx90a refuses `scc` on it.
    NoScc,
    /// gfx942 and gfx950 cannot return its old value in AGPRs.
    NoAgprResult,
    Offset,
    Offset01,
    Swizzle,
    Gds,
    GdsOnly,
    /// `data` sits in the address field.
    DataInAddr,
    /// The `lds` bit may be set.
    Lds,
    /// It always moves data between memory and LDS.
    ToLds,
    Tfe,
    Prefetch,
    Tensor,

    // Graphics.
    Graphics,
    Attr,
    Param,
    High,
    A16,
    D16,
    G16,
    Coords,
    Lod,
    Gradients,
    Gather4,
}

/// A word after an operand's type.
#[derive(Clone, Copy)]
pub(crate) enum Trait {
    /// Only a VGPR.
    V,
    /// A VGPR or an inline constant.
    Vi,
    /// No VGPR.
    S,
    /// An AGPR.
    A,
    /// A VGPR or an AGPR, by the source's own bit.
    Av,
    /// A VGPR or an AGPR, by the accumulator's bit.
    Acc,
    /// Always the literal.
    K,
    /// No inline float.
    Noinline,
    /// No literal.
    Noliteral,
    /// Not encoded: the destination's old value, or VCC for a lane mask.
    Tied,
    /// Takes `abs` and `neg`.
    Mod,
    /// Takes `neg_lo`.
    Lo,
    /// Takes `neg_hi`.
    Hi,
    /// Names a register half, from gfx11.
    Half,
}

/// How a scalar instruction's immediate is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Immediate {
    Branch,
    Delay,
    Depctr,
    GprIdx,
    Hex,
    Hwreg,
    Int,
    Optional,
    Sendmsg,
    Version,
    Waitcnt,
}

/// One operand of a row.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub role: Role,
    pub ty: ValueType,
    pub dwords: u8,
    /// A bit for each [`Trait`].
    pub traits: u16,
}

impl Slot {
    pub const fn words(role: Role, dwords: u8) -> Slot {
        Slot { role, ty: ValueType::B32, dwords, traits: 0 }
    }

    pub const fn is(self, wanted: Trait) -> bool {
        self.traits >> wanted as u16 & 1 == 1
    }

    pub const fn with_dwords(self, dwords: u8) -> Slot {
        Slot { dwords, ..self }
    }

    /// 0 to 2 for the three encoded sources.
    pub const fn source_index(self) -> Option<u32> {
        match self.role {
            Role::Src0 => Some(0),
            Role::Src1 => Some(1),
            Role::Src2 => Some(2),
            _ => None,
        }
    }
}

/// An entry of [`Shape::op_sel`] that is always printed as 0.
pub(crate) const NO_BIT: u8 = 4;

/// The operands, in printing order, and the modifiers of a row.
pub(crate) struct Shape {
    pub slots: &'static [Slot],
    pub flags: u64,
    pub immediate: Option<Immediate>,
    /// The bits of the `op_sel` field that are printed.
    pub op_sel: &'static [u8],
    /// The bits of the `op_sel` field that hold `byte_sel`, low bit first.
    pub byte_sel: &'static [u8],
    /// The width of `index_key`.
    pub index_key: u32,
    /// The numbers of data registers that an image instruction can have.
    pub sizes: &'static [u8],
    /// Address registers of an image instruction before its gradients and coordinates.
    pub extra: u8,
    /// The widths of a ray's five address parts.
    pub ray: &'static [u8],
}

impl Shape {
    pub const EMPTY: Shape = Shape {
        slots: &[],
        flags: 0,
        immediate: None,
        op_sel: &[],
        byte_sel: &[],
        index_key: 0,
        sizes: &[],
        extra: 0,
        ray: &[],
    };

    pub const fn has(&self, flag: Flag) -> bool {
        self.flags >> flag as u64 & 1 == 1
    }

    pub fn slot(&self, role: Role) -> Option<Slot> {
        self.slots.iter().copied().find(|slot| slot.role == role)
    }
}
