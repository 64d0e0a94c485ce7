//! The kernel descriptor, as laid out in LLVM's `AMDGPUUsage`, "Kernel Descriptor".

use wavetank_isa::{Family, Target, WaveSize};

/// The 64 bytes from which the command processor learns how to start a kernel's waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor {
    /// Static LDS bytes a workgroup.
    pub group_segment_size: u32,
    /// Static scratch bytes a work-item.
    pub private_segment_size: u32,
    /// The size of the arguments, or zero if it isn't given.
    pub kernarg_size: u32,
    /// The distance from the descriptor to the first instruction.
    pub entry_offset: i64,
    /// `COMPUTE_PGM_RSRC1`, `2` and `3`.
    pub rsrc: [u32; 3],
    /// Bits 0 to 6 ask for user SGPRs, in register order; the accessors give the rest.
    pub properties: u16,
    /// How many dwords of the arguments are preloaded into SGPRs.
    pub preload_length: u16,
    /// The first of those dwords.
    pub preload_offset: u16,
}

impl KernelDescriptor {
    /// A descriptor's size in bytes.
    pub const SIZE: usize = 64;

    /// Reads a descriptor.
    pub fn parse(bytes: &[u8; Self::SIZE]) -> Self {
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let preload = (word(56) >> 16) as u16;
        Self {
            group_segment_size: word(0),
            private_segment_size: word(4),
            kernarg_size: word(8),
            entry_offset: (u64::from(word(20)) << 32 | u64::from(word(16))) as i64,
            rsrc: [word(48), word(52), word(44)],
            properties: word(56) as u16,
            preload_length: preload & 0x7f,
            preload_offset: preload >> 7,
        }
    }

    /// Whether the kernel asks for waves of 32 lanes.
    pub fn wave32(&self) -> bool {
        self.properties & 1 << 10 != 0
    }

    /// The size of its waves on a target.
    pub fn wave_size(&self, target: Target) -> WaveSize {
        match target.wave_sizes() {
            &[only] => only,
            _ if self.wave32() => WaveSize::Wave32,
            _ => WaveSize::Wave64,
        }
    }

    /// The unit in which descriptors count VGPRs.
    pub fn vgpr_granule(target: Target, wave_size: WaveSize) -> u32 {
        match wave_size {
            _ if target.family() == Family::Gfx1250 => 16,
            WaveSize::Wave64 if !target.has_unified_vgprs() => 4,
            _ => 8,
        }
    }

    /// The VGPRs that it reserves for each lane.
    pub fn vgprs(&self, target: Target, wave_size: WaveSize) -> u32 {
        ((self.rsrc[0] & 0x3f) + 1) * Self::vgpr_granule(target, wave_size)
    }

    /// The SGPRs that it reserves on gfx9, a multiple of 8. Later generations give every wave all of them.
    pub fn sgprs(&self) -> u32 {
        ((self.rsrc[0] >> 6 & 0xf) + 1) * 8
    }

    /// On RDNA, whether a workgroup may spread over the two compute units of a workgroup processor.
    pub fn is_in_wgp_mode(&self) -> bool {
        self.rsrc[0] & 1 << 29 != 0
    }

    /// Whether the kernel needs more stack than `private_segment_size`, for recursion, indirect calls or `alloca`.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
