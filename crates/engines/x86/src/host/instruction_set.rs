//! The instruction sets that code is made for.

use std::fmt;

/// The most lanes that a slice has.
pub const MOST_LANES: usize = 16;

/// A word for each lane of a slice. Those past a narrower slice's end are unused.
pub type Words = [u32; MOST_LANES];

/// What the JIT compiles to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// 16 registers of 8 lanes. Masks are vectors too.
    Avx2,
    /// 32 registers of 16 lanes, and mask registers.
    Avx512,
}

impl InstructionSet {
    /// All of them, fastest first.
    pub const ALL: [InstructionSet; 2] = [InstructionSet::Avx512, InstructionSet::Avx2];

    /// Whether this CPU runs it.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let scalar = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
            let wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            scalar && has!("avx2") && has!("fma") && has!("f16c") && (wide || !self.is_wide())
        }
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    pub(crate) fn is_wide(self) -> bool {
        self == InstructionSet::Avx512
    }

    /// Whether its code may use AVX-512's dot products on this CPU.
    pub(crate) fn has_vnni(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.is_wide() && std::arch::is_x86_feature_detected!("avx512vnni");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The lanes of a slice: those of one host vector.
    pub(crate) fn lanes(self) -> usize {
        if self.is_wide() { 16 } else { 8 }
    }

    pub(crate) fn vector_registers(self) -> usize {
        if self.is_wide() { 32 } else { 16 }
    }

    pub(crate) fn mask_registers(self) -> usize {
        if self.is_wide() { 8 } else { 0 }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_wide() { "avx512" } else { "avx2" })
    }
}
