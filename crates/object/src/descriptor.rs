//! The kernel descriptor, as laid out in LLVM's `AMDGPUUsage`, "Kernel Descriptor".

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

    /// Whether the kernel needs more stack than `private_segment_size`, for recursion, indirect calls or `alloca`.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
