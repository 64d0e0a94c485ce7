//! The core-local interruptor: the timer, and the harts' software interrupts. It has SiFive's layout.

use std::ops::Range;

use wavetank_events::NEVER;

pub const ADDRESSES: Range<u64> = 0x200_0000..0x200_c000;
const COMPARES: u64 = 0x200_4000;
const TIME: u64 = 0x200_bff8;
/// The timer runs at 10 MHz, and the harts at 1 GHz.
const CYCLES_A_TICK: u64 = 100;
/// Over a century, which keeps the count of cycles far from its end.
pub const LAST_CYCLE: u64 = 1 << 62;

pub const SOFTWARE_INTERRUPT: u64 = 1 << 3;
pub const TIMER_INTERRUPT: u64 = 1 << 7;

pub struct Clint {
    /// A bit for each hart.
    software: u64,
    compares: Vec<u64>,
    /// The latest cycle at which a hart has looked. So time never runs back for one that lags in its turn.
    cycle: u64,
    time_at_start: u64,
    /// Whether sleeping harts should look again.
    pub has_changed: bool,
}

impl Clint {
    pub fn new(harts: usize) -> Self {
        Self { software: 0, compares: vec![u64::MAX; harts], cycle: 0, time_at_start: 0, has_changed: false }
    }

    pub fn time(&mut self, cycle: u64) -> u64 {
        self.cycle = self.cycle.max(cycle);
        self.time_at_start.wrapping_add(self.cycle / CYCLES_A_TICK)
    }

    /// A hart's bits of `mip`.
    pub fn pending(&mut self, hart: usize, cycle: u64) -> u64 {
        let is_due = self.time(cycle) >= self.compares[hart];
        (self.software >> hart & 1) * SOFTWARE_INTERRUPT + u64::from(is_due) * TIMER_INTERRUPT
    }

    /// The cycle at which a hart's timer will go off, unless it has, or that is over a century away.
    pub fn alarm(&mut self, hart: usize, cycle: u64) -> u64 {
        let ticks = self.compares[hart].saturating_sub(self.time(cycle));
        let alarm = (self.cycle / CYCLES_A_TICK).saturating_add(ticks).saturating_mul(CYCLES_A_TICK);
        if ticks == 0 || alarm >= LAST_CYCLE { NEVER } else { alarm }
    }

    /// The bytes from an address to the end of its doubleword.
    pub fn read(&mut self, address: u64, cycle: u64) -> u64 {
        let whole = match address & !7 {
            TIME => self.time(cycle),
            start @ COMPARES.. => self.compares.get((start - COMPARES) as usize / 8).copied().unwrap_or(0),
            start => {
                let pair = self.software.unbounded_shr((start - ADDRESSES.start) as u32 / 4);
                pair & 1 | (pair & 2) << 31
            }
        };
        whole >> (address % 8 * 8)
    }

    pub fn write(&mut self, address: u64, size: usize, value: u64, cycle: u64) {
        let mask = u64::MAX >> (64 - 8 * size) << (address % 8 * 8);
        let whole = self.read(address & !7, cycle) & !mask | value << (address % 8 * 8) & mask;
        match address & !7 {
            TIME => self.time_at_start = whole.wrapping_sub(self.cycle / CYCLES_A_TICK),
            start @ COMPARES.. => {
                self.compares.get_mut((start - COMPARES) as usize / 8).into_iter().for_each(|it| *it = whole);
            }
            start => {
                let place = |pair: u64| pair.unbounded_shl((start - ADDRESSES.start) as u32 / 4);
                self.software = self.software & !place(3) | place(whole & 1 | whole >> 31 & 2);
            }
        }
        self.has_changed = true;
    }
}
