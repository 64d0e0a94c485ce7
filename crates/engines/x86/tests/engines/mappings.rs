//! Both engines keep to the mappings: at their edges, after they change, and where addresses carry past 32 bits.
#![allow(unsafe_code, reason = "the tests provide guest memory")]

use std::ops::Range;
use std::sync::{Arc, Mutex};

use wavetank_interp::Interpreter;
use wavetank_ir::{Block, Builder, Exit, Frontend, GuestInstruction, Location, Reg, Shape, scalar};
use wavetank_machine::{Backend, Cause, Denial, Mapping, Memory, Outcome, Reach, Runner, Wave};
use wavetank_x86::Jit;

const GIB: u64 = 1 << 30;
const MARK: u32 = 0x600d_f00d;

/// Each active lane stores [`MARK`] at the address in `v[0:1]`.
struct Store;

impl Frontend for Store {
    fn lift(&self, _: &[u8], mut b: Builder) -> Block {
        b.begin_instruction(GuestInstruction { pc: b.location().pc, bytes: 4 });
        let (low, high, exec, zero, mark) =
            (b.read(Reg::Vector(0)), b.read(Reg::Vector(1)), b.exec(), b.u32(0), b.u32(MARK));
        let base = b.pack(low, high);
        let address = b.global(exec, base, zero);
        b.store(Shape::Lane, address, 4, &[mark]);
        b.finish(Exit::End)
    }
}

/// An engine, and 12 GiB of untouched host memory. Offsets count from a multiple of 4 GiB within it.
struct Bench {
    runner: Box<dyn Runner>,
    memory: Memory,
    reserved: *mut libc::c_void,
    origin: u64,
}

impl Bench {
    /// Runs `test` on each engine, and on the JIT both with and without a learnt pattern.
    fn each(test: impl Fn(&mut Bench)) {
        let jit = || Jit::new(Arc::new(Store)).map(|jit| jit.runner());
        for (runner, spread) in [(Some(Interpreter::new(Arc::new(Store)).runner()), 1), (jit(), 1), (jit(), 2)] {
            let Some(runner) = runner else { continue };
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
            // SAFETY: a new mapping overlaps nothing.
            let reserved = unsafe { libc::mmap(std::ptr::null_mut(), 12 << 30, protection, flags, -1, 0) };
            assert_ne!(reserved, libc::MAP_FAILED);
            let origin = (reserved as u64).next_multiple_of(4 * GIB);
            let mut bench = Bench { runner, memory: Memory::default(), reserved, origin };
            bench.map(0..4096, true);
            for exec in [!0, !1] {
                assert_eq!(bench.store(exec, |lane| 4 + 4 * lane.pow(spread)), Ok(()));
            }
            test(&mut bench);
        }
    }

    fn map(&self, Range { start, end }: Range<u64>, writable: bool) {
        // SAFETY: the range lies in the reservation, which outlives the mappings.
        unsafe {
            self.memory.map(Mapping { range: self.origin + start..self.origin + end, writable, label: String::new() })
        };
    }

    /// Gives the denial and the lane of a fault.
    fn store(&mut self, exec: u32, offset: impl Fn(u64) -> u64) -> Result<(), (Denial, u32)> {
        let mut wave = Wave::default();
        wave.location = Location::entry(self.origin, 32, 0);
        wave.scalars[usize::from(scalar::EXEC)] = exec;
        for lane in 0..32 {
            let address = self.origin.wrapping_add(offset(lane as u64));
            (wave.vector_mut(0)[lane], wave.vector_mut(1)[lane]) = (address as u32, (address >> 32) as u32);
        }
        match self.runner.run(&mut wave, &mut Reach::plain(&mut [], &self.memory.pin()), &mut 1) {
            Outcome::Ended => Ok(()),
            Outcome::Fault(fault) if let Cause::Memory { denial, lane: Some(lane), .. } = fault.cause => {
                Err((denial, lane))
            }
            other => panic!("{other:?}"),
        }
    }

    /// The host's view, whatever is mapped.
    fn word(&self, offset: u64) -> u32 {
        // SAFETY: the word lies in the reservation.
        unsafe { ((self.origin + offset) as *const u32).read_unaligned() }
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // SAFETY: the reservation is ours, and nothing runs any more.
        unsafe { libc::munmap(self.reserved, 12 << 30) };
    }
}

#[test]
fn a_store_stops_at_the_last_byte_of_its_mapping() {
    Bench::each(|bench| {
        assert_eq!(bench.store(!0, |lane| 4096 - 128 + 4 * lane), Ok(()));
        assert_eq!(bench.store(!0, |lane| 4096 - 127 + 4 * lane), Err((Denial::Unmapped, 31)));
        assert_eq!(bench.word(4096), 0);
    });
}

#[test]
fn inactive_lanes_touch_nothing() {
    Bench::each(|bench| {
        assert_eq!(bench.store(0b101, |lane| 4084 + 4 * lane), Ok(()));
        assert_eq!([4084, 4088, 4092, 4096].map(|offset| bench.word(offset)), [MARK, 0, MARK, 0]);
    });
}

#[test]
fn a_change_of_mappings_holds_at_once() {
    Bench::each(|bench| {
        bench.map(8192..12288, true);
        assert_eq!(bench.store(!0, |lane| 8192 + 4 * lane), Ok(()));
        bench.memory.unmap(bench.origin + 9020..bench.origin + 9024);
        assert_eq!(bench.store(!0, |lane| 9000 + 4 * lane), Err((Denial::Unmapped, 5)));
        assert_eq!(bench.store(!0, |lane| 9024 + 4 * lane), Ok(()));
        bench.map(8192..12288, false);
        assert_eq!(bench.store(!0, |lane| 10000 + 4 * lane), Err((Denial::ReadOnly, 0)));
        assert_eq!([9020, 10000].map(|offset| bench.word(offset)), [0, 0]);
    });
}

#[test]
fn a_store_may_span_two_mappings() {
    Bench::each(|bench| {
        bench.map(4096..8192, true);
        assert_eq!(bench.store(!0, |lane| 4082 + 4 * lane), Ok(()));
        assert_eq!(bench.word(4094), MARK);
    });
}

#[test]
fn addresses_are_64_bits_wide() {
    Bench::each(|bench| {
        assert_eq!(
            bench.store(!0, |lane| 2048 + 4 * lane + u64::from(lane == 9) * 4 * GIB),
            Err((Denial::Unmapped, 9))
        );
        bench.map(4096..7 * GIB, true);
        // The low words run on evenly in both, but only here do the high words follow.
        assert_eq!(bench.store(!0, |lane| 4 * GIB - 12 + 4 * lane), Ok(()));
        assert_eq!(bench.word(4 * GIB + 4), MARK);
        assert_eq!(bench.store(!0, |lane| (4 * GIB - 1 + 4 * lane) % (4 * GIB)), Ok(()));
        assert_eq!((bench.word(3), bench.word(4 * GIB + 4)), (MARK, MARK));
    });
    Bench::each(|bench| {
        bench.map(4096..7 * GIB, true);
        assert_eq!(bench.store(!0, |lane| 8192 + lane * (GIB / 5)), Ok(()));
        assert!((0..32).all(|lane| bench.word(8192 + lane * (GIB / 5)) == MARK));
    });
}

#[test]
fn no_page_is_writable_and_executable() {
    Bench::each(|_| {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert_eq!(maps.lines().find(|line| line.contains(" rwx")), None);
    });
}

/// As [`Store`], and notes where it has lifted.
#[derive(Default)]
struct Logged(Mutex<Vec<u64>>);

impl Frontend for Logged {
    fn lift(&self, code: &[u8], b: Builder) -> Block {
        self.0.lock().unwrap().push(b.location().pc);
        Store.lift(code, b)
    }
}

#[test]
fn only_changed_code_is_translated_anew() {
    let (frontend, memory, mut code) = (Arc::new(Logged::default()), Memory::default(), [0u32; 64]);
    let (start, jit) = (code.as_mut_ptr() as u64, Jit::new(frontend.clone()).expect("a CPU that runs the JIT"));
    // SAFETY: the array outlives the mapping, and is reached only through that.
    unsafe { memory.map(Mapping { range: start..start + 256, writable: true, label: String::new() }) };
    let (mut runner, memory) = (jit.runner(), memory.pin());
    for word in [1u32, 2] {
        memory.write(start + 128, &word.to_le_bytes()).unwrap();
        jit.revalidate(&memory);
        for pc in [start, start + 128] {
            let mut wave = Wave::default();
            wave.location = Location::entry(pc, 32, 0);
            assert_eq!(runner.run(&mut wave, &mut Reach::plain(&mut [], &memory), &mut 1), Outcome::Ended);
        }
    }
    assert_eq!(*frontend.0.lock().unwrap(), [start, start + 128, start + 128]);
}
