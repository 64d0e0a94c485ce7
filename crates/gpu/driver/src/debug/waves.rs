//! A tool that stands in for hardware and the trap handler: it halts waves that trap, step or touch what is watched,
//! and saves them while their queue is suspended.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wavetank_device::tool::{
    AccessKind, Accessed, Accesses, Annotator, DispatchTool, EveryAccess, Lifting, Needs, Paused, Probed, Resume, Tool,
    ToolContext, ToolRegisters,
};
use wavetank_device::{Abort, Buffer, Ending, Program, Running, Standing, Standstill, WaveId, say_once};
use wavetank_ir::{Event, Location, Pace, Space};
use wavetank_isa::{LONGEST_INSTRUCTION, decode};
use wavetank_machine::{Outcome, Pinned, Wave, lock};
use zerocopy::IntoBytes;

use super::board::{Board, Slot, WATCHES, Watch, exception};
use super::save_area::{Cause, Hardware, Layout};
use crate::memory::Guest;
use crate::node::{MOST_GPUS, Node};

/// A wave's place in its shader engine's scratch has 9 bits. The debugger can't read the scratch of any further ones.
const SCRATCH_PLACES: u64 = 512;
/// On hardware, the waves that fit reach a breakpoint at about the same time. So many are let in before the debugger
/// hears of one, if that takes no longer than this.
const EAGER_WAVES: usize = 256;
const LONGEST_DELAY: Duration = Duration::from_millis(200);
/// Offsets in `amd_queue_t` of COMPUTE_TMPRING_SIZE, and of the address and size of the scratch.
const QUEUE_TMPRING: u64 = 140;
const QUEUE_SCRATCH: u64 = 160;
const LAUNCH_HALTED: u32 = 1;
/// With this flag a debugger expects a wave just after the instruction that has faulted. Without it, hardware's place
/// is anywhere after that, and ours is the instruction itself.
const PRECISE_MEMORY: u32 = 1;
const TRAP_ON_WATCH: u32 = 128;

pub struct TrapHandler(pub &'static Board);

impl Tool for TrapHandler {
    fn needs(&self) -> Needs {
        Needs { scalars: Accesses::SCALARS, vector_words: Accesses::VECTOR_WORDS, ..Needs::default() }
    }

    fn annotator(&self, lifting: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        let is_stepping = lifting.builder.location().pace() == Pace::Stepping;
        is_stepping.then(|| Box::new(EveryAccess(Accesses(lifting.registers), note_access)) as _)
    }

    /// The runtime's own kernels are short, and a suspension waits for their end.
    fn begin(self: Arc<Self>, running: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        // Breakpoints are written to the code, and taken out again, unseen.
        running.device.revalidate_code();
        let Program::Descriptor(call) = running.dispatch.program else { return None };
        let is_own = |slot: &&Slot| slot.is(Slot::BUSY) && Some(slot.read_pointer()) == running.dispatch.queue;
        let (board, slot, plan) = (self.0, self.0.queues.iter().find(is_own)?, running.plan.as_ref()?);
        (board.keep_debugger() && (running.is_the_programs() || running.is_constructor())).then_some(())?;
        let layout = Layout::new(running.device.gpu(), plan);
        let capacity = layout.capacity(plan.waves_per_workgroup() as usize, slot.save_area_sizes()) as u64;
        if capacity == 0 {
            say_once("warning: a queue's save area can't hold a workgroup, so its waves can't be debugged".into());
            return None;
        }
        Some(Arc::new(Debugged {
            scratch: Scratch::new(running, &layout, call.queue),
            packet: (call.dispatch_id % u64::from(slot.ring_size() / 64).max(1)) as u32,
            watches: &board.watches[Node::from_gpu_id(slot.gpu_id(), MOST_GPUS).ok()?.0],
            running: running.clone(),
            waves: Mutex::default(),
            board,
            slot,
            layout,
            capacity,
        }))
    }
}

/// The debugger looks for a wave's scratch where hardware would have it, by its queue and its place.
struct Scratch {
    buffer: Buffer,
    stride: u64,
    free: Mutex<Vec<u32>>,
}

impl Scratch {
    fn new(running: &Running, layout: &Layout, queue: u64) -> Option<Self> {
        let (plan, guest, granule) = (running.planned(), Guest(&running.device), layout.scratch_granule());
        let stride = (u64::from(plan.scratch_per_lane) * plan.entry.lanes() as u64).next_multiple_of(granule);
        let (places, engines) = (plan.wave_count().min(SCRATCH_PLACES), running.device.gpu().shader_engines);
        let buffer = (stride != 0).then(|| Buffer::for_scratch(&running.device, places * stride).ok())??;
        guest.write(queue + QUEUE_TMPRING, (0xfff / engines * engines) | ((stride / granule) as u32) << 12).ok()?;
        guest.write(queue + QUEUE_SCRATCH, [buffer.address(), buffer.size()]).ok()?;
        Some(Self { buffer, stride, free: Mutex::new((0..places as u32).rev().collect()) })
    }
}

#[derive(Default)]
struct Record {
    hardware: Hardware,
    /// The watches that its last instruction has touched.
    touched: u32,
    /// What it ends its dispatch with, if the debugger passes its exception on.
    abort: Option<Abort>,
}

/// One dispatch.
struct Debugged {
    board: &'static Board,
    slot: &'static Slot,
    watches: &'static [Watch; WATCHES],
    running: Arc<Running>,
    layout: Layout,
    packet: u32,
    /// In workgroups.
    capacity: u64,
    scratch: Option<Scratch>,
    waves: Mutex<HashMap<WaveId, Record>>,
}

impl DispatchTool for Debugged {
    fn pauses(&self) -> bool {
        self.board.keep_debugger()
    }

    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        let seen = self.board.changed.count().wrapping_sub(1);
        self.pauses().then(|| Box::new(Handler { of: self, seen, touched: 0, unraised: None, lent: None }) as _)
    }

    fn most_clusters(&self) -> u64 {
        self.capacity
    }

    fn tick(&self, running: &Running, _: Duration, _: u64) {
        running.device.revalidate_code();
    }

    fn end(&self, running: &Running, _: &mut Ending) {
        _ = Guest(&running.device).write(self.slot.save_area(), [0u32; 4]);
    }
}

impl Debugged {
    fn pace_of(&self, hardware: &Hardware) -> Pace {
        let is_watched = hardware.watches && self.watches.iter().any(|watch| watch.size.load(SeqCst) != 0);
        if hardware.is_halted || hardware.steps || is_watched { Pace::Stepping } else { Pace::Precise }
    }

    /// Saves the waves until the queue is resumed, and then reads them again.
    fn suspend(&self, standstill: &mut Standstill) -> Option<()> {
        let wait = || self.board.changed.wait_until(|| !self.slot.is(Slot::SAVED) || !self.board.keep_debugger());
        if !self.slot.change_if(Slot::SAVED, 0, |state| state | Slot::SHOWN) {
            wait();
            return Some(());
        }
        let (layout, memory, mut records) = (&self.layout, self.running.device.memory(), lock(&self.waves));
        let (all, mut stack) = (Vec::from_iter(standstill.waves()), layout.stack_start());
        let is_edge = |one: usize, other: usize| {
            all.get(other).is_none_or(|it| it.wave.id.workgroup != all[one].wave.id.workgroup)
        };
        let sizes = Vec::from_iter(
            (0..all.len()).map(|index| is_edge(index, index.wrapping_sub(1))).map(|it| (it, layout.record_words(it))),
        );
        let mut words = vec![0u32; sizes.iter().map(|(_, size)| size).sum()];
        let mut top = words.len();
        for (index, (it, &(is_first, size))) in all.iter().zip(&sizes).enumerate() {
            let hardware = &records[&it.wave.id].hardware;
            stack.push(layout.entry(hardware, is_first, is_edge(index, index + 1)));
            top -= size;
            layout.write(&mut words[top..][..size], it.wave, hardware, is_first.then_some(it.lds));
        }
        let (area, middle) = (self.slot.save_area(), self.slot.save_area_sizes().1);
        let [stack_bytes, wave_bytes] = [&stack, &words].map(|words| 4 * words.len() as u32);
        let header = [middle - stack_bytes, stack_bytes, middle + wave_bytes, wave_bytes];
        for (offset, part) in [(0, &header[..]), (header[0], &stack), (middle, &words)] {
            memory.pin().write(area + u64::from(offset), part.as_bytes()).ok()?;
        }
        if self.slot.change_if(Slot::SUSPENDED, Slot::SUSPENDED, |state| state | Slot::SAVED) {
            self.board.changed.ring();
            wait();
        }
        memory.pin().read(area + u64::from(middle), words.as_mut_bytes()).ok()?;
        let (mut top, mut sizes) = (words.len(), sizes.into_iter());
        standstill.update(|wave, lds, _| {
            let (Some((is_first, size)), Some(Record { hardware, .. })) = (sizes.next(), records.get_mut(&wave.id))
            else {
                return;
            };
            let was_halted = hardware.is_halted;
            top -= size;
            layout.read(&words[top..][..size], wave, hardware, is_first.then_some(lds));
            // A step begins with the next instruction.
            if was_halted && !hardware.is_halted {
                wave.location.state |= Location::RESUMING;
            }
        });
        Some(())
    }
}

struct Handler {
    of: Arc<Debugged>,
    /// The board's count of changes at the last standstill.
    seen: u32,
    /// The watches touched since the last pause.
    touched: u32,
    /// Exceptions, and when they must be raised.
    unraised: Option<(u64, Instant)>,
    /// The place in scratch of the wave that is starting.
    lent: Option<u32>,
}

impl Handler {
    fn raise(&mut self) {
        if let Some((exceptions, _)) = self.unraised.take() {
            self.of.board.raise(&self.of.slot.exceptions, exceptions);
        }
    }
}

/// Waves that regroup stay halted, and their next context has no exceptions.
impl Drop for Handler {
    fn drop(&mut self) {
        self.raise();
    }
}

impl ToolContext for Handler {
    fn lend_scratch(&mut self, _: WaveId) -> Option<u64> {
        let scratch = self.of.scratch.as_ref()?;
        self.lent = lock(&scratch.free).pop();
        Some(scratch.buffer.address() + u64::from(self.lent?) * scratch.stride)
    }

    fn start_wave(&mut self, wave: &mut Wave, memory: &Pinned) {
        let mut hardware = self.of.layout.launch(wave, self.of.packet);
        hardware.is_halted = self.of.board.launch_mode.load(SeqCst) == LAUNCH_HALTED;
        hardware.watches = self.of.board.trap_mask.load(SeqCst) & TRAP_ON_WATCH != 0;
        hardware.scratch = self.lent.take();
        lock(&self.of.waves).insert(wave.id, Record { hardware, ..Record::default() });
        self.resume_wave(wave, memory);
    }

    fn resume_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        let mut records = lock(&self.of.waves);
        let new = || Record { hardware: self.of.layout.launch(wave, self.of.packet), ..Record::default() };
        let pace = self.of.pace_of(&records.entry(wave.id).or_insert_with(new).hardware);
        wave.location = wave.location.at_pace(wave.location.pace().max(pace));
    }

    fn pause(&mut self, paused: &mut Paused) -> Resume {
        let (wave, mut records) = (&mut *paused.wave, lock(&self.of.waves));
        let Some(record) = records.get_mut(&wave.id) else { return Resume::Go };
        record.touched |= std::mem::take(&mut self.touched) * u32::from(record.hardware.watches);
        let (cause, exception) = match paused.outcome {
            Outcome::Ended => {
                let place = records.remove(&wave.id).and_then(|record| record.hardware.scratch);
                self.of.scratch.iter().for_each(|scratch| lock(&scratch.free).extend(place));
                return Resume::Go;
            }
            Outcome::Event { event: Event::Break, .. } if record.hardware.is_halted => return Resume::Hold,
            Outcome::Event { event: Event::Break, .. } if record.touched != 0 => {
                (Cause::Watches(record.touched), exception::WAVE_TRAP)
            }
            Outcome::Event { event: Event::Break, .. } if record.hardware.steps => (Cause::Step, exception::WAVE_TRAP),
            &Outcome::Event { event: Event::Trap, operand, pc } => {
                wave.location.pc = pc + 4;
                (Cause::Trap(operand as u32), exception::WAVE_TRAP)
            }
            Outcome::Fault(fault) => match fault.cause {
                wavetank_machine::Cause::Instruction(_) => (Cause::Illegal, exception::ILLEGAL_INSTRUCTION),
                wavetank_machine::Cause::Host(_) => return Resume::Go,
                wavetank_machine::Cause::Memory { .. } if self.of.board.flags.load(SeqCst) & PRECISE_MEMORY != 0 => {
                    wave.location.pc += size_of_next(paused.running, wave);
                    (Cause::Memory, exception::MEMORY_VIOLATION)
                }
                _ => (Cause::Memory, exception::MEMORY_VIOLATION),
            },
            _ => return Resume::Go,
        };
        let due = Instant::now() + if record.hardware.steps { Duration::ZERO } else { LONGEST_DELAY };
        self.of.layout.trap(&mut record.hardware, cause, wave.location.pc);
        (record.touched, record.abort) = (0, paused.abort.cloned().filter(|_| !matches!(cause, Cause::Trap(1))));
        let (earlier, earlier_due) = self.unraised.unwrap_or((0, due));
        self.unraised = Some((earlier | exception, due.min(earlier_due)));
        Resume::Hold
    }

    fn wants_standstill(&self) -> bool {
        self.seen != self.of.board.changed.count() || self.unraised.is_some_and(|(_, due)| due <= Instant::now())
    }

    fn stand_still(&mut self, mut standstill: Standstill) -> Standstill {
        let of = self.of.clone();
        let count = standstill.waves().count();
        let room =
            of.capacity.min(of.running.planned().capacity) * u64::from(of.running.planned().waves_per_workgroup());
        standstill.admits = count < EAGER_WAVES.min(room as usize) && !standstill.unstarted.is_empty();
        let is_idle = standstill.is_stuck && !standstill.admits;
        if is_idle || self.unraised.is_some_and(|(_, due)| due <= Instant::now()) {
            self.raise();
        }
        if is_idle {
            let spins = standstill.waves().any(|it| !it.is_held && it.standing < Standing::AtBarrier);
            of.board.changed.wait(self.seen, Duration::from_millis(if spins { 1 } else { 100 }));
        }
        let before = std::mem::replace(&mut self.seen, of.board.changed.count());
        while of.slot.is(Slot::SUSPENDED) {
            // The debugger will see for itself which waves have stopped.
            self.raise();
            if of.suspend(&mut standstill).is_none() {
                say_once("error: a queue's save area isn't in its GPU's memory, so the debugger is let go".into());
                of.board.forget_debugger();
            }
            // Waves that it has let go must run before any more are let in.
            (self.seen, standstill.admits) = (of.board.changed.count(), false);
        }
        if self.seen != before {
            of.running.device.revalidate_code();
        }
        let (is_debugged, records) = (of.board.keep_debugger(), lock(&of.waves));
        standstill.update(|wave, _, is_held| {
            let hardware = &records[&wave.id].hardware;
            (wave.location, *is_held) =
                (wave.location.at_pace(of.pace_of(hardware)), hardware.is_halted && is_debugged);
        });
        if of.slot.sent.swap(0, SeqCst) != 0 || !is_debugged {
            let halted =
                Vec::from_iter(standstill.waves().map(|it| it.wave).filter(|it| records[&it.id].hardware.is_halted));
            let trap = halted.first().map(|it| Abort::Trap { wave: it.id, pc: it.location.pc, exec: it.exec() });
            standstill.abort =
                halted.iter().find_map(|it| records[&it.id].abort.clone()).or(trap.filter(|_| is_debugged));
        }
        if !is_debugged {
            of.running.regroup();
        }
        standstill
    }
}

fn size_of_next(running: &Running, wave: &Wave) -> u64 {
    let code = running.device.memory().pin().code(wave.location.pc, LONGEST_INSTRUCTION).unwrap_or_default();
    decode(running.device.gpu().target, running.planned().wave_size, &code).map_or(0, |it| it.size.into())
}

fn note_access(probed: &mut Probed, access: &Accessed) {
    let Some(handler) = probed.context.get::<Handler>().filter(|_| access.space == Space::Global) else { return };
    for (number, watch) in handler.of.watches.iter().enumerate() {
        let (start, size) = (watch.start.load(SeqCst), watch.size.load(SeqCst));
        let is_wanted = match watch.mode.load(SeqCst) {
            0 => access.kind == AccessKind::Load,
            1 => access.kind != AccessKind::Load,
            2 => access.kind == AccessKind::Atomic,
            _ => true,
        };
        let overlaps =
            |(&address, &bytes): (&u64, &u32)| address < start + size && start < address.saturating_add(bytes.into());
        handler.touched |=
            u32::from(size != 0 && is_wanted && access.addresses.iter().zip(access.fitting).any(overlaps)) << number;
    }
}
