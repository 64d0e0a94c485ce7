//! The GPUs as DRM and PCI devices, in `/dev` and sysfs.

use std::io;

use wavetank_device::Gpu;
use wavetank_preload::{DRM_MAJOR, PCI_DOMAIN};

use super::tree::Tree;
use super::{pci, sensors};
use crate::host::os;
use crate::node::{Chip, Node};

/// The hardware ids of the blocks in [`Chip::blocks`].
const BLOCK_IDS: [u32; 3] = [11, 42, 108];
/// The Linux whose interface KFD has here.
const MODULE_VERSION: &str = "6.10.0";
/// Those that compute clients read, with Linux's defaults.
const PARAMETERS: [(&str, i32); 6] = [
    ("noretry", -1),
    ("cwsr_enable", 1),
    ("sched_policy", 0),
    ("hws_max_conc_proc", -1),
    ("gttsize", -1),
    ("vm_size", -1),
];

pub(super) fn write(root: &Tree, gpu: &Gpu, gpus: usize) -> io::Result<()> {
    root.file("dev/kfd", "")?;
    let sys = root.at("sys");
    sys.file("module/amdgpu/initstate", "live")?;
    sys.file("module/amdgpu/coresize", 0)?;
    sys.file("module/amdgpu/refcnt", 0)?;
    sys.folder("module/amdgpu/holders")?;
    sys.file("module/amdgpu/version", MODULE_VERSION)?;
    for (name, value) in PARAMETERS {
        sys.file(format!("module/amdgpu/parameters/{name}"), value)?;
    }
    // The `rocminfo` of ROCm 5.2 asks `lsmod`. A kernel built without modules has no list.
    let modules = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let others = modules.lines().filter(|line| !line.starts_with("amdgpu "));
    root.file("proc/modules", others.chain(["amdgpu 0 0 - Live 0x0"]).collect::<Vec<_>>().join("\n"))?;
    sys.link("bus/pci/drivers/amdgpu/module", "../../../../module/amdgpu")?;
    for node in Node::all(gpus) {
        let address = node.pci_address();
        let bus = format!("{PCI_DOMAIN:04x}:{:02x}", node.pci_bus());
        let host_bridge = format!("devices/pci{bus}");
        let device = node.pci_folder();
        for write in [pci::write, write_gpu, sensors::write] {
            write(&sys.at(&device), gpu, node)?;
        }
        sys.link(format!("bus/pci/drivers/amdgpu/{address}"), format!("../../../../{device}"))?;
        sys.link(format!("bus/pci/devices/{address}"), format!("../../../{device}"))?;
        sys.folder(&format!("{host_bridge}/pci_bus/{bus}"))?;
        sys.link(format!("class/pci_bus/{bus}"), format!("../../{host_bridge}/pci_bus/{bus}"))?;
        for (kind, minor) in [("card", node.card_minor()), ("renderD", node.render_minor())] {
            let name = format!("{kind}{minor}");
            let folder = format!("{device}/drm/{name}");
            root.file(format!("dev/dri/{name}"), "")?;
            sys.link(format!("class/drm/{name}"), format!("../../{folder}"))?;
            sys.link(format!("dev/char/{DRM_MAJOR}:{minor}"), format!("../../{folder}"))?;
            let drm = sys.at(folder);
            drm.link("device", format!("../../../{address}"))?;
            drm.file("dev", format!("{DRM_MAJOR}:{minor}"))?;
            drm.file("uevent", format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor"))?;
        }
    }
    Ok(())
}

/// What amdgpu adds to a PCI device's folder.
fn write_gpu(tree: &Tree, gpu: &Gpu, node: Node) -> io::Result<()> {
    let memory = gpu.memory_mib << 20;
    let files = [
        ("product_name", gpu.product.clone()),
        ("unique_id", format!("{:016x}", node.unique_id())),
        // RCCL on ROCm 7 refuses to start on older firmware. The runtimes go by the topology's version instead.
        ("fw_version/mec_fw_version", format!("{:#010x}", 177)),
        ("mem_info_vram_total", memory.to_string()),
        ("mem_info_vis_vram_total", if gpu.integrated { memory } else { 0 }.to_string()),
        ("mem_info_gtt_total", os::host_memory().to_string()),
    ];
    files.into_iter().try_for_each(|(name, line)| tree.file(name, line))?;
    for (id, version) in BLOCK_IDS.into_iter().zip(Chip::of(gpu).blocks) {
        for (part, number) in ["major", "minor", "revision"].into_iter().zip(version) {
            tree.file(format!("ip_discovery/die/0/{id}/0/{part}"), number)?;
        }
    }
    Ok(())
}
