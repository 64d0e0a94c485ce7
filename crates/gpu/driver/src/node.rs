//! The numbers by which clients know each GPU.

use wavetank_device::Gpu;
use wavetank_isa::Family;
use wavetank_preload::{DRM_MAJOR, PCI_DOMAIN, device_number};

use crate::errno::{Errno, Result};

/// The most GPUs that a session can have.
pub const MOST_GPUS: usize = 8;

const FIRST_GPU_ID: u32 = 0x7a01;
const FIRST_RENDER_MINOR: u32 = 128;

/// One of the session's GPUs, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node(pub usize);

impl Node {
    pub fn all(count: usize) -> impl Iterator<Item = Node> {
        (0..count).map(Node)
    }

    /// The GPU with this KFD id, among `count`.
    pub fn from_gpu_id(gpu_id: u32, count: usize) -> Result<Node> {
        Node::all(count).find(|node| node.gpu_id() == gpu_id).ok_or(Errno::INVALID)
    }

    pub fn gpu_id(self) -> u32 {
        FIRST_GPU_ID + self.0 as u32
    }

    /// Its number in the topology, where 0 is the CPU.
    pub fn number(self) -> u64 {
        self.0 as u64 + 1
    }

    pub fn card_minor(self) -> u32 {
        self.0 as u32
    }

    pub fn render_minor(self) -> u32 {
        FIRST_RENDER_MINOR + self.0 as u32
    }

    pub fn render_device(self) -> u64 {
        device_number(DRM_MAJOR, self.render_minor())
    }

    pub fn card_device(self) -> u64 {
        device_number(DRM_MAJOR, self.card_minor())
    }

    pub fn pci_bus(self) -> u32 {
        self.0 as u32 + 1
    }

    pub fn pci_address(self) -> String {
        format!("{PCI_DOMAIN:04x}:{:02x}:00.0", self.pci_bus())
    }

    /// Its folder in `/sys`.
    pub fn pci_folder(self) -> String {
        format!("devices/pci{PCI_DOMAIN:04x}:{:02x}/{}", self.pci_bus(), self.pci_address())
    }

    pub fn unique_id(self) -> u64 {
        u64::from_be_bytes(*b"wavetan0") + self.0 as u64
    }
}

/// A set of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Nodes(u8);

impl Nodes {
    pub const NONE: Nodes = Nodes(0);
    pub const ALL: Nodes = Nodes(u8::MAX);

    pub fn has(self, node: Node) -> bool {
        self.0 >> node.0 & 1 != 0
    }

    pub fn with(self, node: Node, present: bool) -> Nodes {
        Nodes(self.0 & !(1 << node.0) | u8::from(present) << node.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// What the kernel driver would say of a chip, beyond its description.
pub(crate) struct Chip {
    /// `AMDGPU_FAMILY_*`, from which the runtime's image library picks its address arithmetic.
    pub family: u32,
    /// The external revision, which names the chip within that family.
    pub revision: u32,
    /// The versions of the graphics, SDMA and bus interface blocks.
    pub blocks: [[u32; 3]; 3],
}

impl Chip {
    /// `GB_ADDR_CONFIG`: 16 pipes, interleaved every 256 bytes, which the image library accepts for every family.
    pub const ADDRESS_CONFIG: u32 = 0x444;

    pub fn of(gpu: &Gpu) -> Chip {
        let (family, revision, blocks) = match gpu.target.family() {
            Family::Gfx900 => (141, 0x01, [[9, 0, 1], [4, 0, 0], [6, 1, 0]]),
            Family::Gfx906 => (141, 0x28, [[9, 4, 0], [4, 2, 0], [7, 4, 0]]),
            Family::Gfx908 => (141, 0x32, [[9, 4, 1], [4, 2, 2], [7, 4, 1]]),
            Family::Gfx90a => (141, 0x3c, [[9, 4, 2], [4, 4, 0], [7, 4, 4]]),
            Family::Gfx942 => (141, 0x46, [[9, 4, 3], [4, 4, 2], [7, 9, 0]]),
            Family::Gfx950 => (141, 0x46, [[9, 5, 0], [4, 4, 4], [7, 9, 1]]),
            Family::Gfx101x => (143, 0x01, [[10, 1, 10], [5, 0, 0], [2, 3, 0]]),
            Family::Gfx103x => (143, 0x28, [[10, 3, 0], [5, 2, 0], [3, 3, 0]]),
            Family::Gfx110x => (145, 0x01, [[11, 0, 0], [6, 0, 0], [4, 3, 0]]),
            Family::Gfx115x => (150, 0x01, [[11, 5, 0], [6, 1, 0], [7, 11, 0]]),
            Family::Gfx120x => (152, 0x50, [[12, 0, 1], [7, 0, 1], [6, 3, 1]]),
            Family::Gfx1250 => (152, 0x50, [[12, 1, 0], [7, 1, 0], [6, 3, 1]]),
        };
        Chip { family, revision, blocks }
    }
}
