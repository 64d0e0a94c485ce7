//! Precise stops: a tool stops a wave, reads, changes and saves it, and has it go on, on both CPU engines.

use std::sync::{Arc, Mutex};

use wavetank_api::setup::{EngineKind, Engines};
use wavetank_device::tool::{
    Annotator, DispatchTool, Lifting, Needs, Paused, Resume, Tool, ToolContext, ToolRegisters, Toolbox,
};
use wavetank_device::{Buffer, ComputeRegisters, Device, Dispatch, Gpu, Loan, Mapping, Module, Program, Running};
use wavetank_ir::{Event, Pace};
use wavetank_machine::{Outcome, Pinned, Wave};
use wavetank_object::assemble;

use crate::words;

type OnPause = dyn FnMut(&mut Paused) -> Resume + Send;

#[derive(Clone)]
struct Stopper {
    pace: Pace,
    /// An offset in the code, which starts at a page.
    breakpoint: Option<u64>,
    on_pause: Arc<Mutex<OnPause>>,
}

impl Tool for Stopper {
    fn needs(&self) -> Needs {
        Needs { waves: Some("the test"), pauses: true, ..Needs::default() }
    }

    fn annotator(&self, _: &Lifting) -> Option<Box<dyn Annotator + '_>> {
        Some(Box::new(self.clone()))
    }

    fn begin(self: Arc<Self>, _: &Arc<Running>, _: ToolRegisters) -> Option<Arc<dyn DispatchTool>> {
        Some(self)
    }
}

impl Annotator for Stopper {
    fn breaks_at(&self, pc: u64) -> bool {
        self.breakpoint == Some(pc % 4096)
    }
}

impl DispatchTool for Stopper {
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        Some(Box::new((*self).clone()))
    }

    fn pauses(&self) -> bool {
        true
    }
}

impl ToolContext for Stopper {
    fn start_wave(&mut self, wave: &mut Wave, _: &Pinned) {
        wave.location = wave.location.at_pace(self.pace);
    }

    fn pause(&mut self, paused: &mut Paused) -> Resume {
        self.on_pause.lock().unwrap()(paused)
    }
}

const ENGINES: [EngineKind; 2] = [EngineKind::Jit, EngineKind::Interp];

fn device(engine: EngineKind, stopper: Stopper) -> Device {
    let mut toolbox = Toolbox::default();
    toolbox.add(Arc::new(stopper)).unwrap();
    let engines = Engines { engine: Some(engine), ..Engines::default() };
    engines.device(Gpu::find("gfx90a").unwrap(), Arc::default(), Arc::new(toolbox)).unwrap()
}

/// Runs one wave of 64 lanes, with a pointer in `s[0:1]`.
fn run(device: &Device, code: &str, pointer: u64) {
    let object = assemble(&format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx90a\"\n{code}\ns_endpgm")).unwrap();
    let (module, mut user_data) = (Module::load(device, object).unwrap(), [0; 32]);
    user_data[..2].copy_from_slice(&[pointer as u32, (pointer >> 32) as u32]);
    let registers = ComputeRegisters { entry: module.base(), rsrc: [0, 2 << 1, 0], user_data, wave32: false };
    device.run(&Dispatch::new(Program::Registers(registers), [64, 1, 1], [64, 1, 1])).unwrap();
}

fn is_break(paused: &Paused) -> bool {
    matches!(paused.outcome, Outcome::Event { event: Event::Break, .. })
}

/// Each instruction but the store takes 4 bytes. Nothing in the code reads `v2`.
const SUM: &str = "v_lshlrev_b32 v1, 2, v0
    v_add_u32 v2, 7, v0
    v_mov_b32 v3, 1
    v_add_u32 v3, v3, v0
    global_store_dword v1, v3, s[0:1]";

#[test]
fn a_breakpoint_shows_even_dead_registers_and_takes_changes() {
    for engine in ENGINES {
        let on_pause = |paused: &mut Paused| {
            if is_break(paused) {
                assert!(paused.wave.vector(2).iter().copied().eq(7..71));
                assert_eq!(paused.wave.vector(3), [1; 64]);
                paused.wave.vector_mut(3).fill(100);
            }
            Resume::Go
        };
        let on_pause = Arc::new(Mutex::new(on_pause));
        let device = device(engine, Stopper { pace: Pace::Full, breakpoint: Some(12), on_pause });
        let out = Buffer::new(&device, 256, "out").unwrap();
        run(&device, SUM, out.address());
        assert!(words(&out).into_iter().eq(100..164), "{engine}");
    }
}

#[test]
fn a_stepping_wave_goes_on_from_a_saved_copy() {
    for engine in ENGINES {
        let (visited, mut saved) = (Arc::new(Mutex::new(Vec::new())), None::<Wave>);
        let log = visited.clone();
        let on_pause = move |paused: &mut Paused| {
            let offset = paused.wave.location.pc % 4096;
            if is_break(paused) {
                let mut log = log.lock().unwrap();
                log.push(offset);
                match (offset, log.len()) {
                    (12, 4) => saved = Some(paused.wave.clone()),
                    (16, 5) => *paused.wave = saved.take().unwrap(),
                    _ => {}
                }
            }
            Resume::Go
        };
        let on_pause = Arc::new(Mutex::new(on_pause));
        let device = device(engine, Stopper { pace: Pace::Stepping, breakpoint: None, on_pause });
        let out = Buffer::new(&device, 256, "out").unwrap();
        run(&device, SUM, out.address());
        assert_eq!(*visited.lock().unwrap(), [0, 4, 8, 12, 16, 16, 24], "{engine}");
        // The addition has run twice, but from the same registers.
        assert!(words(&out).into_iter().eq(1..65), "{engine}");
    }
}

#[test]
fn a_wave_that_regroups_at_a_break_does_not_stop_there_again() {
    for engine in ENGINES {
        let visited = Arc::new(Mutex::new(Vec::new()));
        let log = visited.clone();
        let on_pause = move |paused: &mut Paused| {
            if !is_break(paused) {
                return Resume::Go;
            }
            let mut log = log.lock().unwrap();
            log.push(paused.wave.location.pc % 4096);
            if log.len() != 2 {
                return Resume::Go;
            }
            // Regrouping lets go of it.
            paused.running.regroup();
            Resume::Hold
        };
        let on_pause = Arc::new(Mutex::new(on_pause));
        let device = device(engine, Stopper { pace: Pace::Stepping, breakpoint: None, on_pause });
        let out = Buffer::new(&device, 256, "out").unwrap();
        run(&device, SUM, out.address());
        assert_eq!(*visited.lock().unwrap(), [0, 4, 8, 12, 16, 24], "{engine}");
    }
}

/// The first 40 lanes reach mapped memory and the others don't, until the tool lends it at the fault.
#[test]
#[allow(unsafe_code, reason = "it lends host memory")]
fn a_faulting_instruction_runs_again_as_if_for_the_first_time() {
    #[repr(align(4096))]
    struct Pages([u32; 2048]);
    const FIRST: usize = 1024 - 40;
    let accesses = [
        // It overwrites its own address.
        ("global_load_dword v1, v1, s[0:1]", 0),
        ("global_atomic_add v1, v1, v2, s[0:1] glc", 7),
        ("v_mov_b32 v5, s1\nv_add_co_u32 v4, vcc, s0, v1\nflat_atomic_add v1, v[4:5], v2 glc", 7),
    ];
    for (engine, (access, added)) in ENGINES.into_iter().flat_map(|engine| accesses.map(|access| (engine, access))) {
        let mut pages = Box::new(Pages(std::array::from_fn(|index| index as u32)));
        let start = pages.0.as_mut_ptr() as u64;
        // SAFETY: the pages outlive the device, and aren't looked at until the dispatch has ended.
        let lend = move |device: &Device, bytes| unsafe {
            Loan::new(
                device,
                vec![Mapping { range: start..start + bytes, writable: true, label: "pages".into() }],
                vec![],
            )
        };
        let loans = Arc::new(Mutex::new(Vec::new()));
        let held = loans.clone();
        let on_pause = move |paused: &mut Paused| {
            if paused.failure.is_none() {
                return Resume::Go;
            }
            let Outcome::Fault(fault) = paused.outcome else { panic!("{:?}", paused.outcome) };
            assert_eq!(paused.wave.location.pc, fault.pc);
            assert!(paused.wave.vector(1).iter().copied().eq((0..256).step_by(4)));
            assert_eq!((paused.wave.vector(2), paused.wave.scalars[8]), (&[7; 64][..], 5));
            let mut loans = held.lock().unwrap();
            loans.clear();
            loans.push(lend(&paused.running.device, 8192));
            Resume::Retry
        };
        let on_pause = Arc::new(Mutex::new(on_pause));
        let device = device(engine, Stopper { pace: Pace::Precise, breakpoint: None, on_pause });
        loans.lock().unwrap().push(lend(&device, 4096));
        let code = format!(
            "v_lshlrev_b32 v1, 2, v0\nv_mov_b32 v2, 7\ns_mov_b32 s8, 5\n{access}\ns_mov_b32 s8, 6\ns_waitcnt 0
            v_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v1, s[0:1] offset:1024"
        );
        run(&device, &code, start + 4 * FIRST as u64);
        loans.lock().unwrap().clear();
        let before = FIRST as u32..FIRST as u32 + 64;
        assert!(pages.0[FIRST + 256..][..64].iter().copied().eq(before.clone()), "{engine}: {access}");
        assert!(pages.0[FIRST..][..64].iter().copied().eq(before.map(|old| old + added)), "{engine}: {access}");
    }
}
