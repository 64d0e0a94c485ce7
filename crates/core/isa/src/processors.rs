//! The list of processors. The build script shares this file, to resolve the tables' columns.

/// A group of processors with one instruction encoding, and one opcode column in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// Vega 10 and its APUs.
    Gfx900,
    /// Vega 20.
    Gfx906,
    /// CDNA 1.
    Gfx908,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3.
    Gfx942,
    /// CDNA 4.
    Gfx950,
    /// RDNA 1.
    Gfx101x,
    /// RDNA 2.
    Gfx103x,
    /// RDNA 3.
    Gfx110x,
    /// RDNA 3.5.
    Gfx115x,
    /// RDNA 4.
    Gfx120x,
    /// CDNA 5.
    Gfx1250,
}

impl Family {
    /// Every family, in the order of the tables' columns.
    pub const ALL: [Family; 12] = {
        use Family::*;
        [Gfx900, Gfx906, Gfx908, Gfx90a, Gfx942, Gfx950, Gfx101x, Gfx103x, Gfx110x, Gfx115x, Gfx120x, Gfx1250]
    };
}

/// Name, family, ELF machine number, and the generic target whose code it runs (itself, for a generic target).
pub type Processor = (&'static str, Family, u8, &'static str);

/// The first processor of each family stands for that family.
pub const PROCESSORS: [Processor; 39] = [
    ("gfx900", Family::Gfx900, 0x2c, "gfx9-generic"),
    ("gfx902", Family::Gfx900, 0x2d, "gfx9-generic"),
    ("gfx904", Family::Gfx900, 0x2e, "gfx9-generic"),
    ("gfx909", Family::Gfx900, 0x31, "gfx9-generic"),
    ("gfx90c", Family::Gfx900, 0x32, "gfx9-generic"),
    ("gfx9-generic", Family::Gfx900, 0x51, "gfx9-generic"),
    ("gfx906", Family::Gfx906, 0x2f, "gfx9-generic"),
    ("gfx908", Family::Gfx908, 0x30, ""),
    ("gfx90a", Family::Gfx90a, 0x3f, ""),
    ("gfx942", Family::Gfx942, 0x4c, "gfx9-4-generic"),
    ("gfx9-4-generic", Family::Gfx942, 0x5f, "gfx9-4-generic"),
    ("gfx950", Family::Gfx950, 0x4f, "gfx9-4-generic"),
    ("gfx1010", Family::Gfx101x, 0x33, "gfx10-1-generic"),
    ("gfx1011", Family::Gfx101x, 0x34, "gfx10-1-generic"),
    ("gfx1012", Family::Gfx101x, 0x35, "gfx10-1-generic"),
    ("gfx1013", Family::Gfx101x, 0x42, "gfx10-1-generic"),
    ("gfx10-1-generic", Family::Gfx101x, 0x52, "gfx10-1-generic"),
    ("gfx1030", Family::Gfx103x, 0x36, "gfx10-3-generic"),
    ("gfx1031", Family::Gfx103x, 0x37, "gfx10-3-generic"),
    ("gfx1032", Family::Gfx103x, 0x38, "gfx10-3-generic"),
    ("gfx1033", Family::Gfx103x, 0x39, "gfx10-3-generic"),
    ("gfx1034", Family::Gfx103x, 0x3e, "gfx10-3-generic"),
    ("gfx1035", Family::Gfx103x, 0x3d, "gfx10-3-generic"),
    ("gfx1036", Family::Gfx103x, 0x45, "gfx10-3-generic"),
    ("gfx10-3-generic", Family::Gfx103x, 0x53, "gfx10-3-generic"),
    ("gfx1100", Family::Gfx110x, 0x41, "gfx11-generic"),
    ("gfx1101", Family::Gfx110x, 0x46, "gfx11-generic"),
    ("gfx1102", Family::Gfx110x, 0x47, "gfx11-generic"),
    ("gfx1103", Family::Gfx110x, 0x44, "gfx11-generic"),
    ("gfx11-generic", Family::Gfx110x, 0x54, "gfx11-generic"),
    ("gfx1150", Family::Gfx115x, 0x43, "gfx11-generic"),
    ("gfx1151", Family::Gfx115x, 0x4a, "gfx11-generic"),
    ("gfx1152", Family::Gfx115x, 0x55, "gfx11-generic"),
    ("gfx1153", Family::Gfx115x, 0x58, "gfx11-generic"),
    ("gfx1200", Family::Gfx120x, 0x48, "gfx12-generic"),
    ("gfx1201", Family::Gfx120x, 0x4e, "gfx12-generic"),
    ("gfx12-generic", Family::Gfx120x, 0x59, "gfx12-generic"),
    ("gfx1250", Family::Gfx1250, 0x49, ""),
    ("gfx1251", Family::Gfx1250, 0x5a, ""),
];
