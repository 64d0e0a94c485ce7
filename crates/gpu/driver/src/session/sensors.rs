//! A GPU's clocks and sensors. It always runs at its highest clock. It has no temperature, power or fan, so those
//! are left out or marked as unsupported, and tools show "N/A".

use std::io;

use wavetank_device::Gpu;

use super::pci::{LINK_GIGATRANSFERS, LINK_WIDTH};
use super::topology::MEMORY_MHZ;
use super::tree::Tree;
use crate::clock::gpu_clock;
use crate::host::os;
use crate::node::Node;

/// `device` is the GPU's PCI folder.
pub(super) fn write(device: &Tree, gpu: &Gpu, node: Node) -> io::Result<()> {
    let monitor = device.at(format!("hwmon/hwmon{}", node.0));
    monitor.file("name", "amdgpu")?;
    for (number, name, megahertz) in [(1, "sclk", gpu.clock_mhz), (2, "mclk", MEMORY_MHZ)] {
        monitor.file(format!("freq{number}_label"), name)?;
        monitor.file(format!("freq{number}_input"), u64::from(megahertz) * 1_000_000)?;
        device.file(format!("pp_dpm_{name}"), format!("0: {megahertz}Mhz *"))?;
    }
    device.file("power_dpm_force_performance_level", "auto")
}

/// A `gpu_metrics_v1_3`, in which a field of ones is unsupported.
pub(super) fn metrics(gpu: &Gpu, busy_percent: u16) -> [u8; 120] {
    let mut table = [0xff; _];
    let (engine, memory) = (gpu.clock_mhz.min(u32::from(u16::MAX) - 1) as u16, MEMORY_MHZ as u16);
    let fields = [
        // The header: the size, then the format and its revision.
        (0, table.len() as u16),
        (2, u16::from_le_bytes([1, 3])),
        (16, busy_percent),
        // The average clocks, then the current ones.
        (40, engine),
        (44, memory),
        (54, engine),
        (58, memory),
        (74, LINK_WIDTH),
        (76, 10 * LINK_GIGATRANSFERS),
    ];
    for (offset, value) in fields {
        table[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
    }
    // The system's time in nanoseconds, and the firmware's in tens of them.
    for (offset, time) in [(32, os::monotonic_nanoseconds()), (96, gpu_clock())] {
        table[offset..offset + 8].copy_from_slice(&time.to_le_bytes());
    }
    table
}
