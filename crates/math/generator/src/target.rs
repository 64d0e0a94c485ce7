//! What a generator knows of a GPU.

/// The GPUs that share their arithmetic instructions and register files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// gfx900 to gfx90c.
    Vega,
    /// gfx908.
    Cdna1,
    /// gfx90a.
    Cdna2,
    /// gfx940 to gfx942.
    Cdna3,
    /// gfx950.
    Cdna4,
    /// gfx101x.
    Rdna1,
    /// gfx103x.
    Rdna2,
    /// gfx110x and gfx115x.
    Rdna3,
    /// gfx120x.
    Rdna4,
    /// gfx125x.
    Cdna5,
    /// Any other. Its kernels use plain arithmetic, and work in either wave size.
    Unknown,
}

use Architecture::*;

/// A GPU to write kernels for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The processor without its features, such as `gfx90a`.
    pub name: String,
    /// Its family.
    pub architecture: Architecture,
    /// The compute units that a launch should fill. It starts as the count of the family's largest product.
    pub compute_units: u32,
}

impl Target {
    /// The target for a name such as `gfx90a:sramecc+:xnack-`. Every name gives one.
    pub fn new(name: &str) -> Self {
        let name = name.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let family = |prefix: &str| name.starts_with(prefix) && name.len() == prefix.len() + 1;
        let (architecture, compute_units) = match name.as_str() {
            "gfx908" => (Cdna1, 120),
            "gfx90a" => (Cdna2, 110),
            "gfx940" | "gfx941" | "gfx942" | "gfx9-4-generic" => (Cdna3, 304),
            "gfx950" => (Cdna4, 256),
            _ if family("gfx90") || name == "gfx9-generic" => (Vega, 64),
            _ if family("gfx101") || name == "gfx10-1-generic" => (Rdna1, 40),
            _ if family("gfx103") || name == "gfx10-3-generic" => (Rdna2, 80),
            _ if family("gfx110") || name == "gfx11-generic" => (Rdna3, 96),
            _ if family("gfx115") => (Rdna3, 40),
            _ if family("gfx120") || name == "gfx12-generic" => (Rdna4, 64),
            _ if family("gfx125") => (Cdna5, 256),
            _ => (Unknown, 64),
        };
        Self { name, architecture, compute_units }
    }

    /// The lanes of a wave as HIP compiles for it, or `None` for an unknown GPU.
    pub fn wave_size(&self) -> Option<u32> {
        match self.architecture {
            Vega | Cdna1 | Cdna2 | Cdna3 | Cdna4 => Some(64),
            Rdna1 | Rdna2 | Rdna3 | Rdna4 | Cdna5 => Some(32),
            Unknown => None,
        }
    }

    /// The LDS that a workgroup may count on, in bytes.
    pub fn lds_bytes(&self) -> u32 {
        64 << 10
    }
}
