//! The side of the process that is debugged: what its runtime and its queues put on the board.

use std::fs::File;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use wavetank_device::{Device, say};
use wavetank_ir::{LDS_APERTURE, SCRATCH_APERTURE};
use zerocopy::transmute;

use super::board::{Board, DEVICE_WORDS, Slot, exception, properties};
use super::waves::TrapHandler;
use crate::abi::debug::{DeviceEntry, QueueEntry};
use crate::abi::{CreateQueue, GPU_ADDRESSES};
use crate::host::{os, untraced};
use crate::node::Node;
use crate::session::{Session, capability};

/// There is no board until a runtime has said that it can be debugged.
#[derive(Default)]
pub struct Debugging {
    board: OnceLock<Option<(File, &'static Board)>>,
    /// Whether the GPUs have taken the tool that debugs them.
    is_equipped: OnceLock<bool>,
}

/// A queue runs a dispatch until this is dropped.
pub struct Busy(&'static Board, &'static Slot);

impl Debugging {
    fn board(&self) -> Option<&'static Board> {
        Some(self.board.get()?.as_ref()?.1)
    }

    /// A debugger that has started this process has made the board already. It must see the runtime before that goes on.
    pub fn set_runtime(&self, session: &Session, devices: &[Device], loader_list: Option<u64>, saves_ttmps: bool) {
        let id = std::process::id();
        // Its own comes first, for a debugger that attaches meanwhile.
        let own = || Board::find(id, id).or_else(|| Board::new(id).ok());
        self.board.get_or_init(|| own().map(|own| os::tracer_of(id).and_then(|it| Board::find(it, id)).unwrap_or(own)));
        let Some(board) = self.board() else { return };
        for (words, entry) in board.devices.iter().zip(describe_devices(session)) {
            words.iter().zip(entry).for_each(|(word, value)| word.store(value, SeqCst));
        }
        let state = loader_list.map_or(0, |_| 1 | u64::from(saves_ttmps) << 32);
        board.runtime[0].store(loader_list.unwrap_or(0), SeqCst);
        if (board.runtime[1].swap(state, SeqCst) == 0) != (state == 0) && board.has_debugger() {
            self.notice(devices);
            board.runtime_waits.store(1, SeqCst);
            board.raise(&board.exceptions, exception::RUNTIME);
            board.changed.wait_until(|| board.runtime_waits.load(SeqCst) == 0 || !board.has_debugger());
        }
    }

    /// Tells whether a debugger has come. Dispatches that began before that must regroup.
    pub fn notice(&self, devices: &[Device]) -> bool {
        let Some(board) = self.board().filter(|board| board.debugger.load(SeqCst) != 0) else { return false };
        *self.is_equipped.get_or_init(|| {
            untraced::begin();
            let added = devices[0].toolbox().add_late(Arc::new(TrapHandler(board)));
            added.inspect_err(|error| say(format_args!("error: cannot debug the GPU: {error}"))).is_ok()
        })
    }

    pub fn open_queue(&self, id: usize, request: &CreateQueue) {
        let Some(board) = self.board() else { return };
        let CreateQueue { ring, write_pointer, read_pointer, save_area, gpu_id, ring_size, kind, .. } = *request;
        let sizes = [request.save_area_size, request.control_stack_size];
        let entry =
            QueueEntry { ring, write_pointer, read_pointer, save_area, id: id as u32, gpu_id, ring_size, kind, sizes };
        let (slot, words): (_, [u64; 7]) = (&board.queues[id], transmute!(entry));
        slot.entry.iter().zip(words).for_each(|(word, value)| word.store(value, SeqCst));
        slot.exceptions.store(exception::QUEUE_NEW, SeqCst);
        slot.sent.store(0, SeqCst);
        slot.state.store(Slot::EXISTS, SeqCst);
        board.raise(&slot.exceptions, exception::QUEUE_NEW);
    }

    /// This and the next wait while the queue is suspended.
    pub fn close_queue(&self, id: usize) {
        self.board().inspect(|board| board.when_resumed(&board.queues[id], |_| 0));
    }

    pub fn begin_dispatch(&self, id: usize, devices: &[Device]) -> Option<Busy> {
        let board = self.board()?;
        board.when_resumed(&board.queues[id], |state| state | Slot::BUSY);
        self.notice(devices);
        Some(Busy(board, &board.queues[id]))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.1.state.fetch_and(!(Slot::BUSY | Slot::SHOWN), SeqCst) & Slot::SUSPENDED != 0 {
            self.0.changed.ring();
        }
    }
}

impl Board {
    fn when_resumed(&self, slot: &Slot, change: impl Fn(u64) -> u64) {
        while !slot.change_if(Slot::SUSPENDED, 0, &change) {
            self.changed.wait_until(|| !slot.is(Slot::SUSPENDED) || !self.keep_debugger());
        }
    }

    /// Tells whether there is one, and lets go of one that has died.
    pub fn keep_debugger(&self) -> bool {
        let is_there = self.has_debugger();
        if !is_there && self.debugger.load(SeqCst) != 0 {
            self.forget_debugger();
        }
        is_there
    }

    pub fn forget_debugger(&self) {
        for word in [&self.debugger, &self.launch_mode, &self.trap_mask, &self.flags] {
            word.store(0, SeqCst);
        }
        let sizes = self.watches.iter().flatten().map(|watch| &watch.size);
        sizes.chain([&self.reported, &self.exceptions, &self.runtime_waits]).for_each(|word| word.store(0, SeqCst));
        for slot in self.queues.iter().filter(|slot| slot.is(Slot::EXISTS)) {
            slot.state.fetch_and(!(Slot::SUSPENDED | Slot::SAVED), SeqCst);
        }
        self.changed.ring();
    }
}

pub fn describe_devices(session: &Session) -> Vec<[u64; DEVICE_WORDS]> {
    let (gpu, aperture) = (&session.gpu, |base: u64| [base, base + u64::from(u32::MAX)]);
    let ((major, minor, stepping), pci_ids) = (gpu.target.version(), [0x1002, gpu.pci_id.into()]);
    let entry = |node: Node| DeviceEntry {
        exceptions: 0,
        apertures: [aperture(LDS_APERTURE), aperture(SCRATCH_APERTURE), GPU_ADDRESSES],
        gpu_id: node.gpu_id(),
        location: node.pci_bus() << 8,
        pci_ids,
        revision: gpu.pci_revision.into(),
        subsystem_ids: pci_ids,
        firmware: 100,
        target: major * 10_000 + minor * 100 + stepping,
        simds: gpu.compute_units * gpu.simds_per_cu,
        waves_per_simd: gpu.waves_per_simd,
        arrays_per_die: gpu.shader_engines * gpu.arrays_per_engine,
        arrays_per_engine: gpu.arrays_per_engine,
        dies: gpu.dies,
        capability: capability(gpu) as u32,
        properties: properties() as u32,
        reserved: [0; 2],
    };
    Node::all(session.gpus).map(|node| transmute!(entry(node))).collect()
}
