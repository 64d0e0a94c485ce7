//! Processors and what each of them has.

use std::fmt;

use crate::opcode::Opcode;
use crate::processors::{Family, PROCESSORS};

/// The major version of the instruction set. gfx1250 is `Gfx12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    /// Vega and CDNA 1 to 4.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4 and CDNA 5.
    Gfx12,
}

impl Generation {
    /// Oldest first.
    pub const ALL: [Generation; 4] = [Generation::Gfx9, Generation::Gfx10, Generation::Gfx11, Generation::Gfx12];
}

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaveSize {
    /// 32 lanes.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// 32 or 64.
    pub const fn lanes(self) -> u32 {
        match self {
            WaveSize::Wave32 => 32,
            WaveSize::Wave64 => 64,
        }
    }

    /// The size with that many lanes.
    pub const fn from_lanes(lanes: u32) -> Option<WaveSize> {
        match lanes {
            32 => Some(WaveSize::Wave32),
            64 => Some(WaveSize::Wave64),
            _ => None,
        }
    }
}

impl Family {
    /// `gfx90a`, `gfx110x` and so on.
    pub const fn name(self) -> &'static str {
        [
            "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx101x", "gfx103x", "gfx110x", "gfx115x",
            "gfx120x", "gfx1250",
        ][self as usize]
    }

    /// The major version of the family's instruction set.
    pub const fn generation(self) -> Generation {
        match self {
            Family::Gfx101x | Family::Gfx103x => Generation::Gfx10,
            Family::Gfx110x | Family::Gfx115x => Generation::Gfx11,
            Family::Gfx120x | Family::Gfx1250 => Generation::Gfx12,
            _ => Generation::Gfx9,
        }
    }

    /// The family's processors and generic targets.
    pub fn targets(self) -> impl Iterator<Item = Target> {
        Target::all().filter(move |target| target.family() == self)
    }

    /// The processor that stands for the family: gfx1010 for gfx101x.
    pub fn representative(self) -> Target {
        self.targets().next().expect("every family has a processor")
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A processor such as gfx1100, or a generic target such as gfx11-generic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    index: u8,
    family: Family,
}

impl Target {
    /// Every target, by family.
    pub fn all() -> impl Iterator<Item = Target> {
        PROCESSORS.iter().enumerate().map(|(index, processor)| Target { index: index as u8, family: processor.1 })
    }

    /// Looks up `gfx90a` in any letter case. Features after a colon (`gfx90a:xnack-`) are ignored.
    pub fn from_name(name: &str) -> Option<Target> {
        let name = name.split_once(':').map_or(name, |(processor, _)| processor);
        Target::all().find(|target| target.name().eq_ignore_ascii_case(name))
    }

    /// The target that an ELF header's `e_flags` names. Only the machine byte counts.
    pub fn from_elf_flags(e_flags: u32) -> Option<Target> {
        Target::all().find(|target| target.elf_machine() == e_flags & 0xff)
    }

    /// LLVM's name for it.
    pub const fn name(self) -> &'static str {
        PROCESSORS[self.index()].0
    }

    /// Its `EF_AMDGPU_MACH` number.
    pub const fn elf_machine(self) -> u32 {
        PROCESSORS[self.index()].2 as u32
    }

    /// Its family. A generic target belongs to the oldest family that it runs on.
    pub const fn family(self) -> Family {
        self.family
    }

    /// The major version of its instruction set.
    pub const fn generation(self) -> Generation {
        self.family.generation()
    }

    /// Major, minor and stepping: (9, 0, 10) for gfx90a. A generic target gives its family's first processor's.
    pub fn version(self) -> (u32, u32, u32) {
        let processor = if self.is_generic() { self.family.representative() } else { self };
        let digits = &processor.name()["gfx".len()..];
        let (major, rest) = digits.split_at(digits.len() - 2);
        let number = |text, radix| u32::from_str_radix(text, radix).expect("processor names are numeric");
        (number(major, 10), number(&rest[..1], 16), number(&rest[1..], 16))
    }

    /// Whether it is a generic target and not a processor.
    pub fn is_generic(self) -> bool {
        self.name() == PROCESSORS[self.index()].3
    }

    /// The generic target whose code this processor runs.
    pub fn generic(self) -> Option<Target> {
        Target::from_name(PROCESSORS[self.index()].3)
    }

    /// Whether code built for `self` runs on `processor`.
    pub fn runs_on(self, processor: Target) -> bool {
        self == processor || processor.generic() == Some(self)
    }

    /// The wave sizes it has, the default first.
    pub const fn wave_sizes(self) -> &'static [WaveSize] {
        match (self.generation(), self.family) {
            (Generation::Gfx9, _) => &[WaveSize::Wave64],
            (_, Family::Gfx1250) => &[WaveSize::Wave32],
            _ => &[WaveSize::Wave32, WaveSize::Wave64],
        }
    }

    /// The wave size that LLVM assumes when nothing names one.
    pub const fn default_wave_size(self) -> WaveSize {
        self.wave_sizes()[0]
    }

    /// Whether the hardware sets up FLAT_SCRATCH itself, with no initial SGPRs for it.
    pub fn has_architected_flat_scratch(self) -> bool {
        self.is_gfx94x() || self.generation() >= Generation::Gfx11
    }

    /// Whether workgroup ids arrive in ttmp7 and ttmp9.
    pub fn has_architected_sgprs(self) -> bool {
        self.generation() == Generation::Gfx12
    }

    /// Whether the three work-item ids arrive packed in v0, 10 bits each.
    pub fn has_packed_workitem_ids(self) -> bool {
        self.has_unified_vgprs() || self.generation() >= Generation::Gfx11
    }

    /// Whether it has accumulation registers and MFMA.
    pub fn has_agprs(self) -> bool {
        self.family == Family::Gfx908 || self.has_unified_vgprs()
    }

    /// Whether VGPRs and AGPRs share one file, split at the descriptor's `accum_offset` (gfx90a, gfx942, gfx950).
    pub fn has_unified_vgprs(self) -> bool {
        matches!(self.family, Family::Gfx90a | Family::Gfx942 | Family::Gfx950)
    }

    /// gfx942 or gfx950.
    pub fn is_gfx94x(self) -> bool {
        matches!(self.family, Family::Gfx942 | Family::Gfx950)
    }

    /// Whether kernel arguments can be preloaded into user SGPRs.
    pub fn has_kernarg_preload(self) -> bool {
        self.has_unified_vgprs() || self.family == Family::Gfx1250
    }

    /// Whether 16-bit operands name register halves.
    pub fn has_true16(self) -> bool {
        self.generation() >= Generation::Gfx11
    }

    /// Whether 8-bit floats are the FNUZ formats and not the OCP ones.
    pub fn has_fnuz_fp8(self) -> bool {
        self.family == Family::Gfx942
    }

    /// Whether workgroups can form clusters.
    pub fn has_clusters(self) -> bool {
        self.family == Family::Gfx1250
    }

    /// Whether a target id may carry the `sramecc` feature.
    pub fn supports_sramecc(self) -> bool {
        self.has_agprs() || matches!(self.family, Family::Gfx906 | Family::Gfx1250)
    }

    /// The most LDS that one workgroup can have, in bytes.
    pub const fn lds_bytes(self) -> u32 {
        match self.family {
            Family::Gfx950 => 160 << 10,
            Family::Gfx1250 => 320 << 10,
            _ => 64 << 10,
        }
    }

    /// Every table row that this target has.
    pub fn opcodes(self) -> impl Iterator<Item = Opcode> {
        Opcode::all().filter(move |opcode| opcode.number(self).is_some())
    }

    pub(crate) const fn index(self) -> usize {
        self.index as usize
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
