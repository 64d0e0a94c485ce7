//! Running a dispatch.

use std::time::Duration;

use wavetank_device::{Abort, Standing, WaveReport};
use wavetank_machine::{Cause, Fault, WaveId};
use wavetank_ptx::Reason;
use wavetank_ptx::abi::{self, control, input};

use crate::card::{Card, Record};
use crate::paging::Paging;
use crate::windows::Window;
use crate::{Error, Kernel};

/// CUDA's limits on the blocks of one launch.
const MOST_BLOCKS: [u64; 3] = [(1 << 31) - 1, 65535, 65535];
/// Scratch takes at most this part of the card's memory. A grid that needs more runs as several launches.
const SCRATCH_SHARE: u64 = 32;

/// One dispatch of a [`Kernel`].
pub struct Grid<'a> {
    pub workgroups: [u32; 3],
    pub lanes: u32,
    /// How many workgroups the emulated GPU holds at once. A kernel may count on that, and wait for them all.
    pub capacity: u64,
    /// What the start block reads. The engine puts the position of a launch's first workgroup in the first three.
    pub words: [u32; input::WORD_COUNT],
    /// What is at [`abi::ARGUMENTS`], and how many of those bytes may hold pointers.
    pub arguments: Vec<u8>,
    pub declared_bytes: usize,
    /// The guest address of the runtime's queue. Kernels only read constants there.
    pub queue: u64,
    /// Asked again and again while it runs.
    pub should_stop: &'a dyn Fn() -> bool,
}

/// What came of a dispatch that has started.
#[derive(Default)]
pub struct Ran {
    pub wave_instructions: u64,
    /// On the card's clock, without translation and the copies before and after.
    pub kernel_time: Duration,
    /// The workgroups of the launches that ran to their ends.
    pub workgroups_done: u64,
    pub abort: Option<Abort>,
    /// The wave that noticed [`Grid::should_stop`], which counts as a time-out.
    pub unfinished: Option<WaveReport>,
}

/// Every run of 8 bytes that starts at a word.
fn pairs(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.windows(8).step_by(4).map(bytemuck::pod_read_unaligned)
}

/// The size of the launches that a grid is cut into. They run in the order of their workgroups.
fn launch_size(workgroups: [u32; 3], mut most: u64) -> [u32; 3] {
    std::array::from_fn(|axis| {
        let size = u64::from(workgroups[axis]).min(MOST_BLOCKS[axis]).min(most).max(1);
        most = if size < workgroups[axis].into() { 1 } else { most / size };
        size as u32
    })
}

fn volume(size: [u32; 3]) -> u64 {
    size.iter().map(|&length| u64::from(length)).product()
}

impl Grid<'_> {
    /// An error means that nothing has run.
    pub(crate) fn run(
        mut self,
        kernel: &Kernel,
        card: &mut Card,
        mut paging: Paging,
        entry: u64,
    ) -> Result<Ran, Error> {
        let size = self.prepare(kernel, card, &mut paging)?;
        let mut ran = Ran::default();
        let result = self.launch_all(kernel, card, &mut paging, size, entry, &mut ran);
        if let Err(error) = result.and(paging.write_back(card)) {
            let fault = Fault { pc: entry, cause: Cause::Host(format!("on the NVIDIA GPU, {error}")) };
            ran.abort = Some(Abort::Fault(WaveId::default(), Box::new(fault)));
        }
        Ok(ran)
    }

    fn prepare(&self, kernel: &Kernel, card: &mut Card, paging: &mut Paging) -> Result<[u32; 3], Error> {
        let (setup, translation) = (kernel.setup, &kernel.translation);
        if self.arguments.len() > control::DATA_BYTES {
            return Err(Error::Unfit(format!("its arguments take more than {} bytes", control::DATA_BYTES)));
        }
        let scratch = u64::from(setup.scratch_per_lane) * u64::from(self.lanes * setup.waves);
        let size = launch_size(
            self.workgroups,
            (card.driver.memory_bytes / SCRATCH_SHARE).checked_div(scratch).unwrap_or(u64::MAX),
        );
        let in_words = || pairs(bytemuck::cast_slice(&self.words));
        if translation.communicates {
            let (count, resident) = (volume(self.workgroups), kernel.function().resident_blocks.min(volume(size)));
            if resident < count && count <= self.capacity {
                return Err(Error::Unfit(format!(
                    "its {count} workgroups may wait for each other, and only {resident} fit at once"
                )));
            }
            // A lone workgroup that loops can only be waiting for another queue, or for the host.
            if count == 1 && translation.sites.iter().any(|site| site.reason == Reason::Poll) {
                return Err(Error::Unfit("it may wait for another queue".into()));
            }
            let read = translation
                .arguments_read
                .iter()
                .filter_map(|&offset| pairs(self.arguments.get(offset as usize..)?).next());
            if read.chain(in_words()).any(|pointer| pointer != self.queue && paging.is_shared(pointer)) {
                return Err(Error::Unfit("it may exchange data with the host while it runs".into()));
            }
        }
        Card::grow(card.driver, &mut card.scratch, scratch * volume(size))?;
        let pointers: Vec<u64> = pairs(&self.arguments[..self.declared_bytes])
            .skip(abi::KERNARG_OFFSET as usize / 4)
            .chain(in_words())
            .collect();
        let range = abi::ARGUMENTS..abi::ARGUMENTS + (self.arguments.len() as u64).next_multiple_of(crate::PAGE);
        let arguments = Window { range, place: card.control.address() + control::DATA as u64, writable: false };
        paging.prepare(card, &pointers, vec![arguments]).map(|()| size)
    }

    fn launch_all(
        &mut self,
        kernel: &Kernel,
        card: &mut Card,
        paging: &mut Paging,
        size: [u32; 3],
        entry: u64,
        ran: &mut Ran,
    ) -> Result<(), Error> {
        let (workgroups, scratch) = (self.workgroups, card.scratch.as_ref().map_or(0, |scratch| scratch.address()));
        let starts = |axis: usize| (0..workgroups[axis]).step_by(size[axis] as usize);
        for first in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
            if ran.workgroups_done != 0 && (self.should_stop)() {
                ran.give_up(WaveId { workgroup: first, wave: 0 }, entry);
                break;
            }
            self.words[..3].copy_from_slice(&first);
            let blocks = std::array::from_fn(|axis| size[axis].min(workgroups[axis] - first[axis]));
            card.launch(
                kernel.function(),
                blocks,
                &kernel.inputs(&self.words, &self.arguments),
                scratch,
                &self.arguments,
            )?;
            let finished =
                card.wait(self.should_stop, |card, address, write| Ok(paging.serve(card, address, write)?.is_some()))?;
            ran.kernel_time += finished.time;
            let waves = volume(blocks) * u64::from(kernel.setup.waves);
            ran.wave_instructions +=
                finished.wave_instructions.wrapping_add(waves * u64::from(kernel.translation.usual_count));
            if let Some(record) = finished.record {
                let workgroup = std::array::from_fn(|axis| first[axis] + record.block[axis]);
                ran.note(WaveId { workgroup, wave: record.wave }, kernel, record, paging);
                break;
            }
            ran.workgroups_done += volume(blocks);
        }
        Ok(())
    }
}

impl Ran {
    /// Notes why the first wave could not go on.
    fn note(&mut self, wave: WaveId, kernel: &Kernel, record: Record, paging: &Paging) {
        let site = &kernel.translation.sites[record.site];
        self.abort = Some(match (kernel.fault(record, paging), &site.reason) {
            (Some(fault), _) => Abort::Fault(wave, Box::new(fault)),
            (None, Reason::Trap) => Abort::Trap { wave, pc: site.pc, exec: 0 },
            (None, Reason::Poll) => return self.give_up(wave, site.pc),
            (None, _) => {
                let problem = format!(
                    "it jumps to {:#x}, which is no function of its code object; use --engine jit",
                    record.detail
                );
                Abort::Fault(wave, Box::new(Fault { pc: site.pc, cause: Cause::Host(problem) }))
            }
        });
    }

    fn give_up(&mut self, id: WaveId, pc: u64) {
        (self.abort, self.unfinished) =
            (Some(Abort::Timeout), Some(WaveReport { id, pc, standing: Standing::Running }));
    }
}

#[cfg(test)]
mod tests {
    use super::launch_size;

    #[test]
    fn launches_keep_the_order_of_workgroups() {
        assert_eq!(launch_size([32, 32, 2], u64::MAX), [32, 32, 2]);
        assert_eq!(launch_size([32, 32, 2], 100), [32, 3, 1]);
        assert_eq!(launch_size([32, 32, 2], 0), [1, 1, 1]);
        assert_eq!(launch_size([u32::MAX, 2, 1], u64::MAX), [i32::MAX as u32, 1, 1]);
        assert_eq!(launch_size([1, 70_000, 3], u64::MAX), [1, 65535, 1]);
    }
}
