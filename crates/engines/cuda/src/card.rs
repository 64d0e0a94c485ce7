//! The card's control block and working memory, which one dispatch at a time has.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use wavetank_machine::lock;
use wavetank_ptx::abi::{control, input, mailbox, record};

use crate::Error;
use crate::driver::{Allocation, Driver, Function};
use crate::windows::{Tables, Window};

/// After this long without news, the thread that waits for a kernel starts to nap.
const EAGER: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(50);
const HEADER_BYTES: usize = control::COUNTS + control::COUNTERS * control::COUNT_STRIDE;

/// Whoever allocates, frees, loads or copies must hold it. The driver may make those calls wait for a running kernel,
/// which may itself be waiting for a copy.
pub(crate) struct Card {
    pub driver: &'static Driver,
    pub control: Allocation,
    tables: Tables,
    pub scratch: Option<Allocation>,
    /// For copies of memory that the host shares.
    pub arena: Option<Allocation>,
}

/// Why a kernel stopped, as it has recorded.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub site: usize,
    pub lane: u32,
    pub detail: u64,
    pub block: [u32; 3],
    pub wave: u32,
}

/// What a launch has left in the control block.
pub(crate) struct Finished {
    pub time: Duration,
    /// The sum of the counts, which may wrap around.
    pub wave_instructions: u64,
    pub record: Option<Record>,
}

impl Card {
    pub fn lock() -> Result<MutexGuard<'static, Card>, Error> {
        static CARD: OnceLock<Result<Mutex<Card>, Error>> = OnceLock::new();
        let open = || {
            let driver = &*Box::leak(Box::new(Driver::open()?));
            let control = driver.allocate(control::BYTES as u64)?;
            Ok(Mutex::new(Card { driver, tables: Tables::new(control.address()), control, scratch: None, arena: None }))
        };
        CARD.get_or_init(open).as_ref().map(lock).map_err(Error::clone)
    }

    /// Makes `memory` at least so large.
    pub fn grow(driver: &'static Driver, memory: &mut Option<Allocation>, bytes: u64) -> Result<(), Error> {
        if memory.as_ref().is_none_or(|memory| memory.bytes < bytes) {
            *memory = None;
            *memory = Some(driver.allocate(bytes)?);
        }
        Ok(())
    }

    pub fn set_windows(&mut self, windows: Vec<Window>) -> Result<(), Error> {
        if windows.len() > control::MOST_WINDOWS / 2 {
            return Err(Error::Unfit(format!("there are more than {} allocations", control::MOST_WINDOWS / 2)));
        }
        self.tables.replace(windows);
        self.tables.send(|offset, bytes| self.control.write(offset as u64, bytes))
    }

    pub fn add_window(&mut self, window: Window) -> Result<(), Error> {
        if self.tables.count() == control::MOST_WINDOWS {
            return Err(Error::Unfit(format!("it touches more than {} ranges of memory", control::MOST_WINDOWS)));
        }
        self.tables.add(window);
        self.tables.send(|offset, bytes| self.control.write(offset as u64, bytes))?;
        self.control.write(control::WINDOW_COUNT as u64, &(self.tables.count() as u32).to_le_bytes())
    }

    /// Starts a kernel, with `data` at [`control::DATA`].
    pub fn launch(
        &self,
        function: &Function,
        blocks: [u32; 3],
        inputs: &[u8; input::MOST_BYTES],
        scratch: u64,
        data: &[u8],
    ) -> Result<(), Error> {
        // The card's clock follows the time of day.
        let time_of_day = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        static CLOCK_OFFSET: OnceLock<u64> = OnceLock::new();
        let clock_offset =
            *CLOCK_OFFSET.get_or_init(|| wavetank_machine::clock_nanoseconds().wrapping_sub(time_of_day));
        let mut bytes = [&[0; control::DATA][..], data].concat();
        for (offset, value) in [
            (control::MAILBOX, self.driver.mailbox.1),
            (control::SCRATCH, scratch),
            (control::CLOCK_OFFSET, clock_offset),
        ] {
            bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
        }
        bytes[control::WINDOW_COUNT..][..4].copy_from_slice(&(self.tables.count() as u32).to_le_bytes());
        self.control.write(0, &bytes)?;
        function.launch(blocks, &self.control, inputs)
    }

    /// Waits for the kernel. `serve` adds a window for an address and says whether the access is allowed.
    pub fn wait(
        &mut self,
        should_stop: &dyn Fn() -> bool,
        mut serve: impl FnMut(&mut Card, u64, bool) -> Result<bool, Error>,
    ) -> Result<Finished, Error> {
        let words = self.driver.mailbox.0;
        let (word, mut last_news, mut failure) = (|offset: usize| &words[offset / 4], Instant::now(), None);
        let mut has_asked = false;
        let time = loop {
            if let state @ (mailbox::WANTS_TO_READ | mailbox::WANTS_TO_WRITE) = word(mailbox::STATE).load(Acquire) {
                let [low, high] = [0, 4].map(|half| u64::from(word(mailbox::ADDRESS + half).load(Acquire)));
                let answer = serve(self, low | high << 32, state == mailbox::WANTS_TO_WRITE);
                word(mailbox::STATE)
                    .store(if answer == Ok(true) { mailbox::GRANTED } else { mailbox::REFUSED }, Release);
                (last_news, failure) = (Instant::now(), failure.or(answer.err()));
            } else if let Some(time) = self.driver.kernel_time()? {
                break time;
            } else if last_news.elapsed() > EAGER {
                std::thread::sleep(NAP);
            }
            if !has_asked && should_stop() {
                has_asked = true;
                self.control.write(control::STOP as u64, &1_u32.to_le_bytes())?;
            }
        };
        failure.map_or_else(|| self.finished(time), Err)
    }

    fn finished(&self, time: Duration) -> Result<Finished, Error> {
        let mut bytes = [0; HEADER_BYTES];
        self.control.read(0, &mut bytes)?;
        let pair = |offset: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[offset..][..8]);
        let field = |offset: usize| pair(control::RECORD + offset) as u32;
        let record = field(record::SITE).checked_sub(1).map(|site| Record {
            site: site as usize,
            lane: field(record::LANE),
            detail: pair(control::RECORD + record::DETAIL),
            block: [0, 4, 8].map(|axis| field(record::BLOCK + axis)),
            wave: field(record::WAVE),
        });
        let wave_instructions =
            (control::COUNTS..HEADER_BYTES).step_by(control::COUNT_STRIDE).map(pair).fold(0, u64::wrapping_add);
        Ok(Finished { time, wave_instructions, record })
    }
}
