//! What Linux shows of any PCI device.

use std::io;

use wavetank_device::Gpu;

use super::tree::Tree;
use crate::node::Node;

pub(super) const LINK_WIDTH: u16 = 16;
pub(super) const LINK_GIGATRANSFERS: u16 = 16;
const VENDOR: u16 = 0x1002;
/// A display controller that isn't VGA.
const CLASS: u32 = 0x03_8000;

pub(super) fn write(tree: &Tree, gpu: &Gpu, node: Node) -> io::Result<()> {
    let (id, address) = (gpu.pci_id, node.pci_address());
    let alias = format!(
        "pci:v{VENDOR:08X}d{id:08X}sv{VENDOR:08X}sd{id:08X}bc{:02X}sc{:02X}i00",
        CLASS >> 16,
        CLASS >> 8 & 0xff
    );
    let uevent = format!(
        "DRIVER=amdgpu\nPCI_CLASS={CLASS:X}\nPCI_ID={VENDOR:04X}:{id:04X}\nPCI_SUBSYS_ID={VENDOR:04X}:{id:04X}\n\
         PCI_SLOT_NAME={address}\nMODALIAS={alias}"
    );
    let speed = format!("{LINK_GIGATRANSFERS}.0 GT/s PCIe");
    let files = [
        ("vendor", format!("{VENDOR:#06x}")),
        ("device", format!("{id:#06x}")),
        ("subsystem_vendor", format!("{VENDOR:#06x}")),
        ("subsystem_device", format!("{id:#06x}")),
        ("revision", format!("{:#04x}", gpu.pci_revision)),
        ("class", format!("{CLASS:#08x}")),
        ("uevent", uevent),
        ("modalias", alias),
        ("enable", "1".into()),
        ("irq", "0".into()),
        // It takes none of the bus's addresses.
        ("resource", vec![format!("{0:#018x} {0:#018x} {0:#018x}", 0); 13].join("\n")),
        ("numa_node", "0".into()),
        ("max_link_speed", speed.clone()),
        ("current_link_speed", speed),
        ("max_link_width", LINK_WIDTH.to_string()),
        ("current_link_width", LINK_WIDTH.to_string()),
    ];
    files.into_iter().try_for_each(|(name, line)| tree.file(name, line))?;
    for (name, of_node) in [("local_cpus", "cpumap"), ("local_cpulist", "cpulist")] {
        // A kernel without NUMA has no nodes.
        if let Ok(processors) = std::fs::read(format!("/sys/devices/system/node/node0/{of_node}")) {
            tree.bytes(name, &processors)?;
        }
    }
    tree.bytes("config", &configuration(gpu))?;
    tree.link("subsystem", "../../../bus/pci")?;
    tree.link("driver", "../../../bus/pci/drivers/amdgpu")
}

/// The configuration space: a header of type 0, and the capability of a PCI Express endpoint.
fn configuration(gpu: &Gpu) -> [u8; 256] {
    const EXPRESS: usize = 0x40;
    const FOURTH_GENERATION: u32 = 4;
    let (ids, link) = (u32::from(gpu.pci_id) << 16 | u32::from(VENDOR), u32::from(LINK_WIDTH) << 4 | FOURTH_GENERATION);
    let words = [
        (0x00, ids),
        // It has capabilities, and masters the bus.
        (0x04, 0x0010_0006),
        (0x08, CLASS << 8 | u32::from(gpu.pci_revision)),
        (0x2c, ids),
        (0x34, EXPRESS as u32),
        (EXPRESS, 0x0002_0010),
        // The link's limits, and its state.
        (EXPRESS + 0x0c, link),
        (EXPRESS + 0x10, link << 16),
    ];
    let mut space = [0; _];
    for (offset, word) in words {
        space[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
    }
    space
}
