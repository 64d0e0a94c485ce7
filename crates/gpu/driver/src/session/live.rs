//! The files that tell of the GPUs' use. A process has them written anew before it reads one.

use std::io;

use wavetank_device::Gpu;

use super::sensors;
use super::tree::Tree;
use crate::node::Node;
use crate::usage::{Figure, Usage, total};

/// Linux's first address space id for a process of KFD.
const FIRST_PASID: u32 = 0x8000;

fn line(number: u64) -> String {
    format!("{number}\n")
}

pub(super) fn write(root: &Tree, gpu: &Gpu, gpus: usize, all: &[Usage]) -> io::Result<()> {
    for node in Node::all(gpus) {
        let device = root.open_folder(format!("sys/{}", node.pci_folder()))?;
        let used = total(all, node, Figure::DeviceBytes);
        device.update("mem_info_vram_used", line(used))?;
        device.update("mem_info_vis_vram_used", line(if gpu.integrated { used } else { 0 }))?;
        device.update("mem_info_gtt_used", line(total(all, node, Figure::HostBytes)))?;
        let busy_percent = if total(all, node, Figure::RunningKernels) == 0 { 0 } else { 100 };
        device.update("gpu_busy_percent", line(busy_percent.into()))?;
        device.update("gpu_metrics", sensors::metrics(gpu, busy_percent))?;
    }
    let (of_kfd, of_drm) = (root.open_folder("sys/devices/virtual/kfd/kfd/proc")?, root.open_folder("proc")?);
    let visible = || all.iter().filter(|usage| usage.process != 0);
    for folder in [&of_kfd, &of_drm] {
        folder.keep_numbered(|number| visible().any(|usage| number == u64::from(usage.process)))?;
    }
    for usage in visible() {
        let name = usage.process.to_string();
        write_process(&of_kfd.open_folder(&name)?, gpu, gpus, usage)?;
        write_descriptors(&of_drm.open_folder(&name)?.open_folder("fdinfo")?, gpus, usage)?;
    }
    Ok(())
}

fn pasid(usage: &Usage) -> u32 {
    FIRST_PASID + usage.process % FIRST_PASID
}

fn write_process(tree: &Tree, gpu: &Gpu, gpus: usize, usage: &Usage) -> io::Result<()> {
    tree.update("pasid", line(pasid(usage).into()))?;
    let (queues, mut count) = (tree.open_folder("queues")?, 0);
    for node in Node::all(gpus) {
        let id = node.gpu_id();
        tree.update(&format!("vram_{id}"), line(usage.of(node, Figure::DeviceBytes)))?;
        let stats = tree.open_folder(format!("stats_{id}"))?;
        let occupied = if usage.of(node, Figure::RunningKernels) == 0 { 0 } else { gpu.compute_units };
        stats.update("cu_occupancy", line(occupied.into()))?;
        // Queues are never evicted here.
        stats.update("evicted_ms", line(0))?;
        for _ in 0..usage.of(node, Figure::Queues).min(crate::abi::layout::DOORBELLS) {
            queues.open_folder(count.to_string())?.update("gpuid", id.to_string())?;
            count += 1;
        }
    }
    queues.keep_numbered(|number| number < count)
}

/// What DRM adds to `/proc/PID/fdinfo` for each render node, as in Linux's `drm-usage-stats`.
fn write_descriptors(tree: &Tree, gpus: usize, usage: &Usage) -> io::Result<()> {
    for node in Node::all(gpus) {
        let Some(fd) = usage.of(node, Figure::RenderNode).checked_sub(1) else { continue };
        let [device, host] = [Figure::DeviceBytes, Figure::HostBytes].map(|figure| usage.of(node, figure) >> 10);
        let (client, address, pasid) = (u64::from(usage.process) * 8 + node.0 as u64, node.pci_address(), pasid(usage));
        let text = format!(
            "pos:\t0\nflags:\t02100002\ndrm-driver:\tamdgpu\ndrm-client-id:\t{client}\ndrm-pdev:\t{address}\n\
             pasid:\t{pasid}\ndrm-memory-vram:\t{device} KiB\ndrm-memory-gtt: \t{host} KiB\ndrm-memory-cpu: \t0 KiB\n"
        );
        tree.update(&fd.to_string(), text)?;
    }
    Ok(())
}
