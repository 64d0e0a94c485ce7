//! The figures of a GPU that the models use. Rates are AMD's published peaks, and nominal for gfx1250.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use wavetank_device::Gpu;
use wavetank_ir::matrix::Element;
use wavetank_isa::{Class, Family, Generation};

use crate::work::Work;

/// A GPU, with the rates of its family.
pub(crate) struct Hardware(pub Gpu);

impl Deref for Hardware {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.0
    }
}

/// The ceilings of a roofline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Peaks {
    /// The marketing name.
    pub product: String,
    /// Of device memory.
    pub bytes_per_second: f64,
    /// Operations a second, by the name of what does them.
    pub flops_per_second: Vec<(String, f64)>,
}

impl Hardware {
    pub fn hertz(&self) -> f64 {
        f64::from(self.clock_mhz) * 1e6
    }

    pub fn is_gfx9(&self) -> bool {
        self.target.generation() == Generation::Gfx9
    }

    /// L1's line. The model gives L2 the same.
    pub fn line_bytes(&self) -> u32 {
        if self.target.family() <= Family::Gfx90a { 64 } else { 128 }
    }

    /// The vector cache of a compute unit, which RDNA calls L0.
    pub fn l1_bytes(&self) -> u64 {
        match self.target.family() {
            Family::Gfx1250 => 64 << 10,
            _ if self.target.is_gfx94x() || self.target.generation() >= Generation::Gfx11 => 32 << 10,
            _ => 16 << 10,
        }
    }

    /// What the L2 of one die delivers in a cycle.
    pub fn l2_bytes_a_cycle(&self) -> f64 {
        match self.target.family() {
            Family::Gfx900 | Family::Gfx906 => 1024.0,
            Family::Gfx90a | Family::Gfx1250 => 4096.0,
            _ if self.is_gfx9() => 2048.0,
            _ => f64::from(self.l2_kib.max(2)) / 2.0,
        }
    }

    /// How many times as long as an f32 instruction an f64 one takes.
    fn f64_slowness(&self) -> u64 {
        match self.target.family() {
            Family::Gfx90a | Family::Gfx942 | Family::Gfx950 => 1,
            Family::Gfx906 | Family::Gfx908 => 2,
            Family::Gfx900 | Family::Gfx101x | Family::Gfx103x => 16,
            _ => 32,
        }
    }

    /// The cycles for which an instruction keeps a SIMD's vector ALU busy.
    pub fn vector_cycles(&self, work: Work, lanes: usize) -> u64 {
        let passes = lanes as u64 / if self.is_gfx9() { 16 } else { 32 };
        passes
            * match work.precision() {
                _ if work.class != Class::VectorAlu => 0,
                Some(2) if work.is_transcendental => self.f64_slowness().max(4),
                _ if work.is_transcendental => 4,
                Some(2) => self.f64_slowness(),
                _ => 1,
            }
    }

    /// The operations of dense matrix products that a compute unit does in a cycle. 0 if it has none.
    pub fn matrix_flops_a_cycle(&self, element: Element) -> u64 {
        // For factors of 64, 32, 16, 8, and fewer bits.
        let rates = match self.target.family() {
            Family::Gfx908 => [0, 256, if element == Element::Bf16 { 512 } else { 1024 }, 1024, 0],
            Family::Gfx90a => [256, 256, 1024, 1024, 0],
            Family::Gfx942 => [256, if element == Element::Xf32 { 1024 } else { 256 }, 2048, 4096, 0],
            Family::Gfx950 => [128, 256, 4096, 8192, 16384],
            Family::Gfx110x | Family::Gfx115x => [0, 0, 512, 512, 1024],
            Family::Gfx120x => [0, 0, 1024, 2048, 4096],
            Family::Gfx1250 => [128, 512, 8192, 32768, 65536],
            _ => [0; 5],
        };
        rates[[64, 32, 16, 8].iter().position(|&bits| bits == element.bits()).unwrap_or(4)]
    }

    /// Its roofline. The f32 ceiling counts on packed or dual-issued instructions, where it has them.
    pub fn peaks(&self) -> Peaks {
        let plain = 2 * u64::from(self.simds_per_cu) * if self.is_gfx9() { 16 } else { 32 };
        let is_doubled = self.target.has_unified_vgprs() || self.target.generation() >= Generation::Gfx11;
        let rates = [
            ("matrix 8-bit", self.matrix_flops_a_cycle(Element::I8)),
            ("matrix f16", self.matrix_flops_a_cycle(Element::F16)),
            ("vector f32", plain << u8::from(is_doubled)),
            ("vector f64", plain / self.f64_slowness()),
        ];
        let whole = |rate: u64| rate as f64 * f64::from(self.compute_units) * self.hertz();
        let present = rates.into_iter().filter(|&(_, rate)| rate != 0);
        Peaks {
            product: self.product.clone(),
            bytes_per_second: f64::from(self.memory_gb_per_s) * 1e9,
            flops_per_second: present.map(|(name, rate)| (name.into(), whole(rate))).collect(),
        }
    }
}
