//! A decoded instruction.

use crate::{Modifiers, Opcode, Operand, OperationId, Role, Target, Value, ValueType, WaveSize};

/// An encoding class. DPP and SDWA are [modifiers](Modifiers) of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Encoding {
    /// Scalar, one source.
    Sop1,
    /// Scalar, two sources.
    Sop2,
    /// Scalar comparison.
    Sopc,
    /// Scalar, with a 16-bit immediate.
    Sopk,
    /// Program control.
    Sopp,
    /// Scalar memory.
    Smem,
    /// Vector, one source, short form.
    Vop1,
    /// Vector, two sources, short form.
    Vop2,
    /// Vector comparison, short form.
    Vopc,
    /// Vector, long form; also the `_e64` form of the three above.
    Vop3,
    /// Packed, dot and matrix.
    Vop3p,
    /// Two vector operations at once (VOPD, and gfx1250's VOPD3).
    Vopd,
    /// LDS and GDS.
    Ds,
    /// Memory through any aperture.
    Flat,
    /// Global memory.
    Global,
    /// Private memory.
    Scratch,
    /// Buffer.
    Mubuf,
    /// Buffer, with the format in the instruction.
    Mtbuf,
    /// Image (MIMG, VIMAGE), and gfx1250's tensor DMA.
    Image,
    /// gfx12's image sampling (VSAMPLE).
    Sample,
    /// Export.
    Export,
    /// Interpolation on gfx9 and gfx10.
    Vintrp,
    /// Interpolation from gfx11.
    Vinterp,
    /// Parameter and direct LDS loads from gfx11.
    LdsDirect,
}

const MAX_OPERANDS: usize = 6;

/// The longest instruction, in bytes.
pub const LONGEST_INSTRUCTION: usize = 20;

/// One instruction. `Display` prints it as `llvm-objdump` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The target it was decoded for.
    pub target: Target,
    /// The wave size it was decoded for.
    pub wave_size: WaveSize,
    /// Its table row.
    pub opcode: Opcode,
    /// The encoding it really uses: `Vop3` for an `_e64` form.
    pub encoding: Encoding,
    /// Its length in bytes, with any literal.
    pub size: u8,
    /// Its modifiers.
    pub modifiers: Modifiers,
    pub(crate) words: [u32; LONGEST_INSTRUCTION / 4],
    operand_count: u8,
    operands: [Operand; MAX_OPERANDS],
}

impl Instruction {
    /// The canonical name of its operation; see [`Opcode::name`]. A VOPD pair is `v_dual`: see [`Self::components`].
    pub fn name(&self) -> &'static str {
        self.opcode.name()
    }

    /// A dense number for [`Self::name`].
    pub fn operation(&self) -> OperationId {
        self.opcode.operation()
    }

    /// This target's mnemonic for it, with no `_e32`, `_e64`, `_dpp` or `_sdwa`.
    pub fn mnemonic(&self) -> &'static str {
        self.opcode.mnemonic()
    }

    /// All operands, implicit ones included.
    pub fn operands(&self) -> &[Operand] {
        &self.operands[..usize::from(self.operand_count)]
    }

    /// The operand with that role.
    pub fn operand(&self, role: Role) -> Option<&Operand> {
        self.operands().iter().find(|operand| operand.role == role)
    }

    /// Source 0 to 3.
    pub fn source(&self, index: usize) -> Option<&Operand> {
        self.operand(*[Role::Src0, Role::Src1, Role::Src2, Role::Src3].get(index)?)
    }

    /// The two halves of a VOPD pair, X then Y, as ordinary instructions (`v_dual_mul_f32` is named `v_mul_f32`).
    /// Both read their sources before either writes.
    pub fn components(&self) -> Option<[Instruction; 2]> {
        crate::decode::components(self)
    }

    /// Whose bank and register indexing apply to an operand: 0 for the result's, and 1 to 3 for the sources'.
    pub fn control_of(&self, operand: &Operand) -> Option<u8> {
        match operand.role {
            Role::Dst => Some(0),
            // An accumulating instruction's last source is its destination.
            _ if operand.implicit => Some(0),
            Role::Data if matches!(self.encoding, Encoding::Mubuf | Encoding::Mtbuf) => Some(0),
            Role::Src0 | Role::Addr => Some(1),
            Role::Src1 | Role::Data => Some(2),
            Role::Src2 | Role::Data1 => Some(3),
            _ => None,
        }
    }

    /// The first register of an operand's bank on gfx1250. `banks` has two bits for each [control](Self::control_of).
    #[inline]
    pub fn bank_start(&self, operand: &Operand, banks: u8) -> u16 {
        self.control_of(operand).map_or(0, |control| u16::from(banks >> (2 * control) & 3) << 8)
    }

    /// The encoded dwords.
    pub fn words(&self) -> &[u32] {
        &self.words[..usize::from(self.size) / 4]
    }

    /// Where a relative branch or call at `address` goes, if this is one.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        let distance = i64::from(self.modifiers.simm16 as i16) * 4 + 4;
        self.opcode.is_relative_branch().then(|| address.wrapping_add_signed(distance))
    }

    #[inline]
    pub(crate) fn new(target: Target, wave_size: WaveSize, words: [u32; LONGEST_INSTRUCTION / 4]) -> Instruction {
        Instruction {
            target,
            wave_size,
            opcode: Opcode::DUAL,
            encoding: Encoding::Vopd,
            size: 4,
            modifiers: Modifiers::default(),
            words,
            operand_count: 0,
            operands: [Operand::new(Role::Dst, Value::InlineInt(0), ValueType::B32, 1); MAX_OPERANDS],
        }
    }

    /// `width` bits of the encoding from bit `start`. A field never crosses a dword.
    pub(crate) fn bits(&self, start: u32, width: u32) -> u32 {
        self.words[start as usize / 32] >> (start % 32) & (u32::MAX >> (32 - width))
    }

    pub(crate) fn bit(&self, position: u32) -> bool {
        self.bits(position, 1) == 1
    }

    pub(crate) fn push(&mut self, operand: Operand) -> &mut Operand {
        let slot = &mut self.operands[usize::from(self.operand_count)];
        self.operand_count += 1;
        *slot = operand;
        slot
    }
}
