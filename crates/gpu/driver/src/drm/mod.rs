//! The requests of a render node, as in the kernel's `drm.h` and `amdgpu_drm.h`: what libdrm asks when it opens a
//! GPU, and the buffer objects behind HIP's virtual memory.

mod sync;

use zerocopy::{FromZeros, IntoBytes};

use crate::abi::allocation;
use crate::clock::{GPU_CLOCK_HZ, gpu_clock};
use crate::errno::{Errno, Result, refuse};
use crate::host::client::{Pointer, Request, structures};
use crate::host::os;
use crate::memory::{Metadata, SharedFile};
use crate::node::{Chip, Node};
use crate::process::Process;
use crate::usage::{self, Figure};

/// The letter in the code of every DRM request.
pub(crate) const KIND: u8 = b'd';

structures! {
    struct Text { length: u64, bytes: Pointer }
    struct Version { number: [u32; 3], padding: u32, texts: [Text; 3] }
    struct Client { index: u32, authenticated: u32, about: [u64; 4] }
    struct Handle { handle: u32, padding: u32 }
    struct Prime { handle: u32, flags: i32, fd: i32 }
    struct GemVa {
        handle: u32, padding: u32, operation: u32, flags: u32, address: u64, offset: u64, size: u64,
        timeline_point: u64, timeline: u32, fence_count: u32, fences: Pointer,
    }
    struct GemMetadata { handle: u32, operation: u32, metadata: Metadata }
    struct GemOperation { handle: u32, operation: u32, value: Pointer, entries: u32, padding: u32 }
    struct Info { result: Pointer, result_size: u32, query: u32, first: u32, count: u32, instance: u32, flags: u32 }
    /// The start of `drm_amdgpu_info_device`. The rest is for graphics, and reads as zero.
    struct DeviceInfo {
        pci_id: u32, chip_revision: u32, external_revision: u32, pci_revision: u32, family: u32,
        shader_engines: u32, arrays_per_engine: u32, counter_khz: u32, engine_khz: u64, memory_khz: u64,
        compute_units: u32, graphics: [u32; 21], flags: u64,
        first_address: u64, last_address: u64, address_alignment: u32, fragment_size: u32, gart_page_size: u32, ce_ram: u32,
    }
}

pub(crate) fn answer(process: &Process, node: Node, request: Request) -> Result<()> {
    match request.number() {
        0x00 => request.handle("VERSION", version),
        0x05 => request.fill("GET_CLIENT", |client: &mut Client| client.authenticated = 1),
        0x09 => request.handle("GEM_CLOSE", |&mut Handle { handle, .. }| process.buffers().close_object(node, handle)),
        0x0c => request.fill("GET_CAP", |[which, value]: &mut [u64; 2]| *value = capability(*which)),
        0x2d => request.handle("PRIME_HANDLE_TO_FD", |prime: &mut Prime| {
            prime.fd = os::hand_over(&process.buffers().object(node, prime.handle)?.1.file, prime.flags)?;
            Ok(())
        }),
        0x2e => request.handle("PRIME_FD_TO_HANDLE", |prime: &mut Prime| {
            prime.handle = process.buffers().open_object(node, SharedFile::adopt(os::duplicate(prime.fd)?)?);
            Ok(())
        }),
        // A handle goes in, and an offset comes out.
        0x41 => request.handle("GEM_MMAP", |word: &mut u64| {
            process.buffers().object(node, *word as u32).map(|(offset, _)| *word = offset)
        }),
        0x45 => request.handle("INFO", |arguments| info(process, node, arguments)),
        0x46 => request.handle("GEM_METADATA", |arguments| gem_metadata(process, node, arguments)),
        0x48 => request.handle("GEM_VA", |arguments| gem_va(process, node, arguments)),
        0x50 => request.handle("GEM_OP", |arguments| gem_operation(process, node, arguments)),
        0xbf..=0xc5 | 0xca..=0xcd | 0xcf => sync::answer(&process.sync_objects, node, request),
        number => request.reject(refuse(format_args!("the GPU is for compute only, so the DRM request {number:#04x}"))),
    }
}

fn capability(which: u64) -> u64 {
    match which {
        // PRIME: both import and export.
        0x05 => 3,
        // SYNCOBJ and SYNCOBJ_TIMELINE
        0x13 | 0x14 => 1,
        _ => 0,
    }
}

fn version(version: &mut Version) -> Result<()> {
    version.number = [3, 57, 0];
    for (text, value) in version.texts.iter_mut().zip(["amdgpu", "0", "AMD GPU, emulated by wavetank"]) {
        text.bytes.write_array(&value.as_bytes()[..value.len().min(text.length as usize)])?;
        text.length = value.len() as u64;
    }
    Ok(())
}

fn info(process: &Process, node: Node, info: &mut Info) -> Result<()> {
    const GB_ADDR_CONFIG: u32 = 0x263e;
    let total = process.session.gpu.memory_mib << 20;
    let all = usage::of_all();
    let [used, used_of_host] = [Figure::DeviceBytes, Figure::HostBytes].map(|it| usage::total(&all, node, it));
    let (visible, used_of_visible) = if process.session.gpu.integrated { (total, used) } else { (0, 0) };
    let host = os::host_memory();
    let mut answer = match info.query {
        // ACCEL_WORKING
        0x00 => 1u32.as_bytes().to_vec(),
        // TIMESTAMP
        0x05 => gpu_clock().as_bytes().to_vec(),
        // VRAM_USAGE
        0x10 => used.as_bytes().to_vec(),
        // GTT_USAGE
        0x11 => used_of_host.as_bytes().to_vec(),
        // VRAM_GTT: the sizes of device memory, its part that the CPU sees, and host memory.
        0x14 => [total, visible, host].as_bytes().to_vec(),
        // READ_MMR_REG
        0x15 if info.first == GB_ADDR_CONFIG => Chip::ADDRESS_CONFIG.as_bytes().to_vec(),
        0x15 => return Err(refuse(format_args!("reading the register {:#x}", info.first))),
        0x16 => device_info(process).as_bytes().to_vec(),
        // VIS_VRAM_USAGE
        0x17 => used_of_visible.as_bytes().to_vec(),
        // MEMORY: size, usable size, usage and largest allocation of the same three heaps.
        0x19 => [(total, used), (visible, used_of_visible), (host, used_of_host)]
            .map(|(size, used)| [size, size, used, size])
            .as_bytes()
            .to_vec(),
        // Callers do without sensors, firmware and video blocks on real GPUs too.
        _ => return Err(Errno::INVALID),
    };
    answer.resize(info.result_size as usize, 0);
    info.result.write_array(&answer)
}

fn device_info(process: &Process) -> DeviceInfo {
    let gpu = &process.session.gpu;
    let chip = Chip::of(gpu);
    DeviceInfo {
        pci_id: gpu.pci_id.into(),
        external_revision: chip.revision,
        pci_revision: gpu.pci_revision.into(),
        family: chip.family,
        shader_engines: gpu.shader_engines,
        arrays_per_engine: gpu.arrays_per_engine,
        counter_khz: (GPU_CLOCK_HZ / 1000) as u32,
        engine_khz: u64::from(gpu.clock_mhz) * 1000,
        compute_units: gpu.compute_units,
        // `AMDGPU_IDS_FLAGS_FUSION`
        flags: gpu.integrated.into(),
        first_address: 0x20_0000,
        last_address: 1 << 47,
        address_alignment: 4096,
        fragment_size: 2 << 20,
        gart_page_size: 4096,
        ..DeviceInfo::new_zeroed()
    }
}

fn gem_va(process: &Process, node: Node, arguments: &mut GemVa) -> Result<()> {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    const READABLE: u32 = 1 << 1;
    const WRITABLE: u32 = 1 << 2;
    const PARTLY_RESIDENT: u32 = 1 << 4;
    /// The others below bit 10 are about timing, code and caches.
    const KNOWN: u32 = 0x3ff;
    let GemVa { handle, operation, flags, address, offset, size, .. } = *arguments;
    let objects = &process.sync_objects;
    for handle in arguments.fences.read_array(arguments.fence_count)? {
        objects.find(node, handle)?.point().ok_or(Errno::INVALID)?;
    }
    let timeline = (arguments.timeline != 0).then(|| objects.find(node, arguments.timeline)).transpose()?;
    match operation {
        _ if flags & PARTLY_RESIDENT != 0 => Err(refuse("`GEM_VA` with `AMDGPU_VM_PAGE_PRT`")),
        _ if flags & !KNOWN != 0 => Err(refuse(format_args!("the `GEM_VA` flag {:#x}", flags & !KNOWN))),
        MAP => {
            let writable = (flags & (READABLE | WRITABLE) != 0).then_some(flags & WRITABLE != 0);
            process.buffers().open_window(node, handle, address, size, offset, writable)
        }
        UNMAP => process.buffers().close_window(node, address),
        other => Err(refuse(format_args!("the `GEM_VA` operation {other}"))),
    }?;
    if let Some(timeline) = timeline {
        objects.signal(&timeline, Some(arguments.timeline_point).filter(|&point| point != 0));
    }
    Ok(())
}

fn gem_metadata(process: &Process, node: Node, arguments: &mut GemMetadata) -> Result<()> {
    const SET: u32 = 1;
    const GET: u32 = 2;
    let buffers = process.buffers();
    let (_, shared) = buffers.object(node, arguments.handle)?;
    match arguments.operation {
        SET => shared.set_metadata(&arguments.metadata),
        GET => shared.metadata().map(|metadata| arguments.metadata = metadata),
        other => Err(refuse(format_args!("the `GEM_METADATA` operation {other}"))),
    }
}

fn gem_operation(process: &Process, node: Node, arguments: &mut GemOperation) -> Result<()> {
    const GET_CREATE_INFO: u32 = 0;
    const DOMAIN_GTT: u64 = 2;
    const DOMAIN_VRAM: u64 = 4;
    if arguments.operation != GET_CREATE_INFO {
        return Err(refuse(format_args!("the `GEM_OP` operation {}", arguments.operation)));
    }
    let buffers = process.buffers();
    let (_, shared) = buffers.object(node, arguments.handle)?;
    let domain = if shared.flags & allocation::VRAM != 0 { DOMAIN_VRAM } else { DOMAIN_GTT };
    // Its size, alignment, domains and flags.
    arguments.value.write_array(&[shared.size, 4096, domain, 0])
}
