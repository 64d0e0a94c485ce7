//! The buffers of KFD, and the objects of DRM.
//!
//! A buffer starts as private memory at the address that its client chose. It moves into a [`SharedFile`] only when
//! something needs a second mapping of it: another process, or HIP's virtual memory.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use wavetank_device::tool::Watch;
use wavetank_machine::Intent;

use super::address_space::{AddressSpace, Grant, Holder};
use super::locks::LOCKING;
use super::shared::SharedFile;
use crate::abi::{Allocate, allocation, layout};
use crate::errno::{Errno, Result};
use crate::host::os;
use crate::host::pages::{self, PAGE};
use crate::node::{Node, Nodes};
use crate::usage::{self, Counted, Figure};
use crate::watch;

struct Buffer {
    node: Node,
    flags: u32,
    /// Where GPUs see it. It starts at 0 if the buffer has no address.
    range: Range<u64>,
    mapped: Nodes,
    /// Its place in the render node's file, or 0.
    offset: u64,
    /// Its share of a heap.
    _counted: Option<Counted>,
    shared: Option<Arc<SharedFile>>,
}

impl Buffer {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// A shared file that a render node has a handle for.
struct Object {
    node: Node,
    offset: u64,
    shared: Arc<SharedFile>,
}

pub(crate) struct Buffers {
    space: Arc<AddressSpace>,
    render_files: Vec<File>,
    buffers: FxHashMap<u64, Buffer>,
    /// The handle of the buffer at each offset.
    offsets: FxHashMap<u64, u64>,
    objects: FxHashMap<u32, Object>,
    /// The end and the flags of each mapping of an object, by its GPU and start.
    windows: FxHashMap<(Node, u64), (u64, u32)>,
    /// The bytes that each GPU has.
    device_memory: u64,
    handles_made: u64,
    next_offset: u64,
}

impl Buffers {
    /// The size of a render node's file. It is sparse, and so large that no offset is used twice.
    pub const OFFSETS: u64 = 1 << 62;

    pub fn new(space: Arc<AddressSpace>, render_files: Vec<File>, device_memory: u64) -> Self {
        Self {
            space,
            render_files,
            buffers: FxHashMap::default(),
            offsets: FxHashMap::default(),
            objects: FxHashMap::default(),
            windows: FxHashMap::default(),
            device_memory,
            handles_made: 0,
            next_offset: 1 << 32,
        }
    }

    /// What all processes together have left of a GPU's memory.
    pub fn available(&self, node: Node) -> u64 {
        self.device_memory.saturating_sub(usage::total(&usage::of_all(), node, Figure::DeviceBytes))
    }

    fn available_on_host(&self) -> u64 {
        let used = Node::all(self.render_files.len()).map(|node| usage::own(node, Figure::HostBytes).load(Relaxed));
        os::host_memory().saturating_sub(used.sum())
    }

    pub fn range(&self, handle: u64) -> Result<Range<u64>> {
        Ok(self.buffers.get(&handle).ok_or(Errno::INVALID)?.range.clone())
    }

    pub fn contain(&self, address: u64) -> bool {
        self.buffers.values().any(|buffer| buffer.range.start != 0 && buffer.range.contains(&address))
    }

    /// The [`allocation`] flags of the buffers and windows that hold an address.
    pub fn flags_at(&self, address: u64) -> u32 {
        let buffers = self.buffers.values().map(|buffer| (buffer.range.clone(), buffer.flags));
        let windows = self.windows.iter().map(|(&(_, start), &(end, flags))| (start..end, flags));
        let holders = buffers.chain(windows).filter(|(range, _)| range.start != 0 && range.contains(&address));
        holders.fold(0, |all, (_, flags)| all | flags)
    }

    pub fn allocate(&mut self, node: Node, request: &mut Allocate) -> Result<()> {
        let Allocate { address, size, flags, .. } = *request;
        let is = |kind| flags & kind != 0;
        let is_ours = is(allocation::VRAM | allocation::GTT);
        // The GPU uses host memory at the host's address, whichever one the client has reserved for it.
        let range = page_range(if is(allocation::USERPTR) { request.offset } else { address }, size)?;
        let heap = match () {
            () if is(allocation::VRAM) => Some((Figure::DeviceBytes, self.available(node))),
            () if is(allocation::GTT | allocation::USERPTR) => Some((Figure::HostBytes, self.available_on_host())),
            () if is(allocation::DOORBELL | allocation::MMIO_REMAP) => None,
            () => return Err(Errno::INVALID),
        };
        let bytes = range.end - range.start;
        if heap.is_some_and(|(_, left)| bytes > left) {
            return Err(Errno::NO_MEMORY);
        }
        let _counted = heap.map(|(figure, _)| Counted::new(node, figure, bytes));
        let mut buffer = Buffer { node, flags, range, mapped: Nodes::NONE, offset: 0, _counted, shared: None };
        if is(allocation::USERPTR) && !pages::are_mapped(&buffer.range) {
            return Err(Errno(libc::EFAULT));
        } else if is(allocation::DOORBELL) {
            request.offset = layout::doorbells(node);
        } else if is(allocation::MMIO_REMAP) {
            request.offset = layout::registers(node);
        } else if is_ours {
            if address == 0 {
                buffer.shared = Some(Arc::new(SharedFile::new(buffer.size(), node.gpu_id(), flags)?));
            } else {
                // The C library frees memory without a hook noticing, so its old attributes may still be there.
                self.space.host_unmapping(buffer.range.clone());
                self.space.update(&buffer.range, |pages| pages.is_buffer = true);
                pages::back(&buffer.range).inspect_err(|_| self.release(&buffer.range))?;
                let is_hidden = is(allocation::VRAM) && !is(allocation::PUBLIC);
                if let Some(gpu) = self.space.lone_gpu().filter(|gpu| is_hidden && !gpu.0.gpu().integrated) {
                    gpu.entrust(buffer.range.clone());
                }
            }
            buffer.offset = self.new_offset(buffer.size());
            request.offset = buffer.offset;
        }
        // Where freed host memory is still pinned, ROCm 5.2 may map that old buffer and never this one.
        let mut heirs = Vec::new();
        if address != 0 && address == buffer.range.start {
            for pages in self.space.parts(&buffer.range) {
                let is_pinned = |node: &Node| pages.grants.iter().any(|grant| grant.nodes.has(*node));
                heirs.extend(Node::all(self.render_files.len()).filter(is_pinned));
            }
        }
        request.handle = self.insert(buffer);
        if heirs.is_empty() { Ok(()) } else { self.set_mapped(request.handle, &heirs, true) }
    }

    /// The client removes the host's mapping, before or after this.
    pub fn free(&mut self, handle: u64) -> Result<()> {
        let buffer = self.buffers.remove(&handle).ok_or(Errno::INVALID)?;
        if buffer.flags & (allocation::VRAM | allocation::GTT) != 0 {
            watch::set(buffer.range.clone(), Watch::Nothing);
            self.release(&buffer.range);
        }
        if !buffer.mapped.is_empty() {
            self.space.revoke(&buffer.range, Holder::Buffer(handle));
        }
        if let Some(gpu) = self.space.lone_gpu().filter(|_| buffer.flags & allocation::VRAM != 0) {
            gpu.0.memory().take_back(buffer.range.start);
        }
        // A client that went around the `mmap` hook has used the file itself.
        if self.offsets.remove(&buffer.offset).is_some() {
            os::discard(&self.render_files[buffer.node.0], buffer.offset, buffer.size());
        }
        Ok(())
    }

    pub fn set_mapped(&mut self, handle: u64, nodes: &[Node], mapped: bool) -> Result<()> {
        let buffer = self.buffers.get_mut(&handle).ok_or(Errno::INVALID)?;
        if buffer.range.start == 0 {
            return Err(Errno::INVALID);
        }
        buffer.mapped = nodes.iter().fold(buffer.mapped, |set, node| set.with(*node, mapped));
        let label = match buffer.flags {
            flags if flags & allocation::VRAM != 0 => "device memory",
            flags if flags & (allocation::GTT | allocation::USERPTR) != 0 => "pinned host memory",
            _ => "device registers",
        };
        let writable = buffer.flags & allocation::WRITABLE != 0;
        let defers_to_lock = buffer.flags & allocation::USERPTR != 0 && LOCKING.get();
        self.space.grant(
            &buffer.range,
            Grant { holder: Holder::Buffer(handle), nodes: buffer.mapped, writable, defers_to_lock, label },
        );
        Ok(())
    }

    /// The client's `mmap` of a render node. Returns 0 if nothing starts at that offset.
    ///
    /// The client's protection is ignored: the GPU reaches the pages through this same mapping.
    pub fn map_for_host(&mut self, range: Range<u64>, flags: c_int, offset: u64) -> Result<u64> {
        let shared = match self.offsets.get(&offset) {
            Some(handle) if flags & libc::MAP_FIXED != 0 && self.buffers[handle].range.start == range.start => {
                return Ok(range.start);
            }
            Some(&handle) => self.share(handle)?,
            None => match self.objects.values().find(|object| object.offset == offset) {
                Some(object) => object.shared.clone(),
                None => return Ok(0),
            },
        };
        Ok(pages::map_file(&range, flags, &shared.file, 0)?)
    }

    pub fn share(&mut self, handle: u64) -> Result<Arc<SharedFile>> {
        let buffer = self.buffers.get_mut(&handle).ok_or(Errno::INVALID)?;
        if let Some(shared) = &buffer.shared {
            return Ok(shared.clone());
        }
        if buffer.flags & (allocation::VRAM | allocation::GTT) == 0 {
            return Err(Errno(libc::EPERM));
        }
        let shared = SharedFile::new(buffer.size(), buffer.node.gpu_id(), buffer.flags)?;
        watch::set(buffer.range.clone(), Watch::Nothing);
        self.space.paused(|| {
            if let Some(gpu) = self.space.lone_gpu() {
                gpu.0.memory().fetch(buffer.range.clone(), Intent::Update);
                gpu.0.memory().take_back(buffer.range.start);
            }
            pages::move_to_file(&buffer.range, &shared.file)
        })?;
        Ok(buffer.shared.insert(Arc::new(shared)).clone())
    }

    /// Makes a buffer of another's memory, and returns its handle and offset.
    pub fn import(&mut self, node: Node, shared: SharedFile, address: u64) -> Result<(u64, u64)> {
        let range = page_range(address, shared.size)?;
        if address != 0 {
            self.space.host_unmapping(range.clone());
            pages::back_with_file(&range, &shared.file, 0)?;
        }
        let (flags, offset, shared) = (shared.flags, self.new_offset(shared.size), Some(Arc::new(shared)));
        Ok((self.insert(Buffer { node, flags, range, mapped: Nodes::NONE, offset, _counted: None, shared }), offset))
    }

    /// A render node's handle for a file: the same one each time, until it is closed.
    pub fn open_object(&mut self, node: Node, shared: SharedFile) -> u32 {
        let known = self.objects.iter().find(|(_, object)| object.node == node && object.shared.id == shared.id);
        known.map(|(handle, _)| *handle).unwrap_or_else(|| {
            let handle = (1..).find(|handle| !self.objects.contains_key(handle)).expect("handles outnumber files");
            let offset = self.new_offset(shared.size);
            self.objects.insert(handle, Object { node, offset, shared: Arc::new(shared) });
            handle
        })
    }

    /// An object's offset and file.
    pub fn object(&self, node: Node, handle: u32) -> Result<(u64, &SharedFile)> {
        let object = self.objects.get(&handle).filter(|object| object.node == node).ok_or(Errno(libc::ENOENT))?;
        Ok((object.offset, &object.shared))
    }

    pub fn close_object(&mut self, node: Node, handle: u32) -> Result<()> {
        self.object(node, handle)?;
        self.objects.remove(&handle);
        Ok(())
    }

    /// Maps part of an object for one GPU, at an address that the client has reserved. Without `writable`, the
    /// GPU can't even read it.
    pub fn open_window(
        &mut self,
        node: Node,
        handle: u32,
        address: u64,
        size: u64,
        offset: u64,
        writable: Option<bool>,
    ) -> Result<()> {
        let range = page_range(address, size)?;
        let (_, shared) = self.object(node, handle)?;
        if address == 0 || !offset.is_multiple_of(PAGE) || offset.saturating_add(size) > shared.size {
            return Err(Errno::INVALID);
        }
        pages::back_with_file(&range, &shared.file, offset)?;
        let flags = shared.flags;
        let (nodes, writable) = (Nodes::NONE.with(node, writable.is_some()), writable == Some(true));
        self.space.grant(
            &range,
            Grant {
                holder: Holder::Window(node, address),
                nodes,
                writable,
                defers_to_lock: false,
                label: "mapped memory",
            },
        );
        self.windows.insert((node, address), (range.end, flags));
        Ok(())
    }

    pub fn close_window(&mut self, node: Node, address: u64) -> Result<()> {
        let range = address..self.windows.remove(&(node, address)).ok_or(Errno(libc::ENOENT))?.0;
        watch::set(range.clone(), Watch::Nothing);
        let holder = Holder::Window(node, address);
        // If the host has unmapped the range, the grant is gone and the addresses may be someone else's.
        let is_last_use =
            self.space.parts(&range).all(|pages| matches!(pages.grants[..], [grant] if grant.holder == holder));
        self.space.revoke(&range, holder);
        if is_last_use {
            pages::reserve(&range)?;
        }
        Ok(())
    }

    /// A buffer's addresses are the host's again. One that has none starts at 0.
    fn release(&self, range: &Range<u64>) {
        if range.start != 0 {
            self.space.update(range, |pages| pages.is_buffer = false);
        }
    }

    fn new_offset(&mut self, size: u64) -> u64 {
        self.next_offset += size;
        self.next_offset - size
    }

    fn insert(&mut self, buffer: Buffer) -> u64 {
        self.handles_made += 1;
        if buffer.offset != 0 {
            self.offsets.insert(buffer.offset, self.handles_made);
        }
        self.buffers.insert(self.handles_made, buffer);
        self.handles_made
    }
}

/// The whole pages of `size` bytes from an aligned address.
fn page_range(start: u64, size: u64) -> Result<Range<u64>> {
    let end = size.checked_next_multiple_of(PAGE).and_then(|size| start.checked_add(size));
    end.filter(|_| size != 0 && start.is_multiple_of(PAGE)).map(|end| start..end).ok_or(Errno::INVALID)
}
