//! `--engine cuda`: hands whole dispatches to an NVIDIA GPU, and says so when one must run on the CPU instead.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use wavetank_cuda::{Driver, Engine, Error, Grid, Request, Stopped, Why};
use wavetank_ir::Location;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::{Memory, Outcome, Pinned, TimeLimit, Wave};
use wavetank_object::{KernelDescriptor, SymbolKind, abbreviated_name};
use wavetank_ptx::{Setup, Start, abi};

use crate::diagnostic::Subject;
use crate::plan::{Plan, StartForm};
use crate::schedule::{Standing, Stop, WaveId, WaveReport};
use crate::{Cancel, Device, DeviceError, Dispatch, EngineKind, Failure, Options, Program, Stats, lock};

const PACKET_BYTES: usize = 64;
/// Some kernels don't declare the size of their arguments, and compilers round their last load up.
const SPARE_ARGUMENT_BYTES: usize = 3840;
/// Set it to sum float matrix products in the CPU engines' order, with no tensor cores.
const EXACT_VARIABLE: &str = "WAVETANK_CUDA_EXACT";

pub(crate) struct Nvidia {
    engine: Engine<(StartForm, Setup)>,
    /// The notices that have been given.
    told: Mutex<HashSet<String>>,
}

impl Options {
    /// Checks what can be known of the engine before a device is made.
    pub fn check_engine(&self) -> Result<(), DeviceError> {
        if self.engine != Some(EngineKind::Cuda) {
            return Ok(());
        }
        let tools = [
            ("--check", self.check.is_some()),
            ("--profile", self.profile.is_some()),
            ("--debug", self.debug),
            ("--shuffle", self.shuffle.is_some()),
            ("--poison", self.poison),
        ];
        match tools.into_iter().find(|(_, is_on)| *is_on) {
            Some((flag, _)) => Err(DeviceError::NeedsCpu(flag)),
            None => Ok(Driver::probe()?),
        }
    }
}

/// A dispatch as the engine takes it.
struct Prepared {
    form: StartForm,
    words: [u32; abi::input::WORD_COUNT],
    arguments: Vec<u8>,
    declared_bytes: usize,
}

impl Prepared {
    fn new(device: &Device, dispatch: &Dispatch, plan: &Plan) -> Prepared {
        let (mut arguments, mut moved, mut declared_bytes) = (vec![0; abi::KERNARG_OFFSET as usize], vec![], 0);
        if let Program::Descriptor(call) = &dispatch.program {
            let (memory, mut descriptor) = (device.memory().pin(), [0; KernelDescriptor::SIZE]);
            if memory.read(call.packet, &mut arguments[..PACKET_BYTES]).is_ok() {
                moved.push((call.packet, abi::ARGUMENTS));
            }
            memory.read(call.descriptor, &mut descriptor).expect("the plan was made from it");
            let (declared, start) = (KernelDescriptor::parse(&descriptor).kernarg_size as usize, arguments.len());
            let room = memory.look_up(call.kernarg);
            if let Some(room) = room.map(|mapping| (mapping.range.end - call.kernarg) as usize) {
                arguments.resize(start + room.min(declared + SPARE_ARGUMENT_BYTES), 0);
                memory.read(call.kernarg, &mut arguments[start..]).expect("it is within one mapping");
                moved.push((call.kernarg, abi::ARGUMENTS + abi::KERNARG_OFFSET));
                declared_bytes = arguments.len().min(start + if declared == 0 { start } else { declared });
            }
        }
        let (form, words) = plan.start_form(device.gpu().target, &moved);
        Prepared { form, words, arguments, declared_bytes }
    }
}

fn setup(plan: &Plan, float_tensor_cores: bool) -> Setup {
    let (lds_bytes, vector_registers) = (plan.lds_bytes as u32, plan.vgprs as u16);
    Setup {
        waves: plan.waves_per_workgroup(),
        lds_bytes,
        scratch_per_lane: plan.scratch_per_lane,
        vector_registers,
        float_tensor_cores,
    }
}

fn uses_float_tensor_cores<K: Eq + std::hash::Hash>(engine: &Engine<K>) -> bool {
    engine.has_accurate_tensor_cores() && std::env::var_os(EXACT_VARIABLE).is_none_or(|value| value.is_empty())
}

fn request(device: &Device, entry: u64, start: Start, setup: Setup) -> Request {
    let mut functions = vec![];
    if let Some((base, object)) = device.code_at(entry) {
        let kernels: HashSet<&str> =
            object.symbols().iter().filter_map(|symbol| symbol.name.strip_suffix(".kd")).collect();
        let callable =
            object.symbols().iter().filter(|it| it.kind == SymbolKind::Function && !kernels.contains(&*it.name));
        functions.extend(callable.map(|symbol| base + symbol.address));
    }
    let image = device.code_map().image_range(device.memory(), entry);
    let image = image.or_else(|| Some(device.memory().pin().look_up(entry)?.range.clone())).unwrap_or_default();
    Request { start, setup, image, functions }
}

impl Nvidia {
    /// There is none unless the options ask for it.
    pub fn new(target: Target, options: &Options, memory: &Arc<Memory>) -> Result<Option<Nvidia>, DeviceError> {
        if options.engine != Some(EngineKind::Cuda) {
            return Ok(None);
        }
        options.check_engine()?;
        // A capture looks at the host's pages directly.
        let engine = Engine::new(Arc::new(Lifter::new(target)), memory.clone(), options.capture.is_none())?;
        Ok(Some(Nvidia { engine, told: Mutex::default() }))
    }

    pub fn revalidate(&self, memory: &Pinned) {
        self.engine.revalidate(memory);
    }

    /// Gives `None`, after a notice, if the CPU must run the dispatch.
    pub fn run(
        &self,
        device: &Device,
        dispatch: &Dispatch,
        plan: &Plan,
        cancel: Option<&Cancel>,
    ) -> Option<(Stats, Option<Failure>)> {
        let tell = |error: Error| {
            let kernel = abbreviated_name(&device.kernel_name(dispatch));
            let notice = format!("note: kernel `{kernel}` runs on the CPU: {error}");
            if lock(&self.told).insert(notice.clone()) {
                eprintln!("{notice}");
            }
        };
        self.try_to_run(device, dispatch, plan, cancel).map_err(tell).ok()
    }

    fn try_to_run(
        &self,
        device: &Device,
        dispatch: &Dispatch,
        plan: &Plan,
        cancel: Option<&Cancel>,
    ) -> Result<(Stats, Option<Failure>), Error> {
        if plan.grid.cluster_count == 0 {
            return Ok((Stats { kernel_time: Some(Default::default()), ..Stats::default() }, None));
        } else if plan.grid.cluster_size() > 1 {
            return Err(Error::Unfit("it is launched in clusters".into()));
        }
        let (began, target, timeout) = (Instant::now(), device.gpu().target, device.options().timeout);
        let Prepared { form, words, arguments, declared_bytes } = Prepared::new(device, dispatch, plan);
        let (entry, setup) = (form.entry, setup(plan, uses_float_tensor_cores(&self.engine)));
        let request = || request(device, entry.pc, Start::Grid(form.block()), setup);
        let kernel = self.engine.kernel((form.clone(), setup), request)?;

        // The limit is on the kernel, so the clock starts when the engine first asks.
        let (started, is_cancelled) = (std::cell::OnceCell::new(), || cancel.is_some_and(Cancel::is_set));
        let should_stop = &|| {
            is_cancelled() || timeout.is_some_and(|limit| started.get_or_init(|| TimeLimit::new(limit)).has_passed())
        };
        let (workgroups, lanes, capacity) = (plan.grid.workgroups, entry.lanes() as u32, plan.capacity);
        let queue = if let Program::Descriptor(call) = &dispatch.program { call.queue } else { 0 };
        let grid = Grid { workgroups, lanes, capacity, words, arguments, declared_bytes, queue, should_stop };
        let ending = self.engine.run(&kernel, entry.pc, grid)?;
        let stats = Stats {
            wave_instructions: ending.wave_instructions,
            fallback_instructions: 0,
            waves: if ending.stop.is_none() {
                plan.wave_count()
            } else {
                ending.workgroups_done * u64::from(setup.waves)
            },
            time: began.elapsed(),
            kernel_time: Some(ending.kernel_time),
        };
        let explain = |Stopped { workgroup, wave, why }| {
            let id = WaveId { workgroup, wave };
            let (stop, waves) = match why {
                Why::Fault(fault) => (Stop::Fault(id, Box::new(fault)), vec![]),
                Why::Trap(pc) => (Stop::Trap { wave: id, pc, exec: 0 }, vec![]),
                Why::Asked(_) if is_cancelled() => (Stop::Cancelled, vec![]),
                Why::Asked(pc) => (Stop::Timeout, vec![WaveReport { id, pc, standing: Standing::Running }]),
            };
            let kernel = &device.kernel_name(dispatch);
            let subject = Subject { kernel, target, plan, memory: device.memory(), code: device.code_map(), timeout };
            let mut failure = subject.explain(stop, &waves, ending.workgroups_done);
            if !waves.is_empty() {
                // The census ends with a count of workgroups, which the card doesn't keep.
                failure.message.truncate(failure.message.rfind('\n').unwrap_or(failure.message.len()));
                failure.message.push_str("\n   = note: --engine cuda names only one of the waves that were running");
            }
            failure
        };
        Ok((stats, ending.stop.map(explain)))
    }
}

impl Device {
    /// The PTX that `--engine cuda` makes of a dispatch for a Hopper GPU, or why it makes none. It needs no driver.
    pub fn ptx(&self, dispatch: &Dispatch) -> Result<String, String> {
        let plan = self.plan(dispatch)?;
        let form = Prepared::new(self, dispatch, &plan).form;
        translate(self, form.entry, Start::Grid(form.block()), setup(&plan, true))
    }
}

fn translate(device: &Device, entry: Location, start: Start, setup: Setup) -> Result<String, String> {
    let request = request(device, entry.pc, start, setup);
    let (translation, _) = request.translate(&Lifter::new(device.gpu().target), &device.memory().pin());
    translation.map(|translation| translation.text).map_err(|error| error.to_string())
}

/// Runs single waves from given registers on the NVIDIA GPU, for tests of the translation.
pub struct NvidiaWaves {
    device: Device,
    engine: Engine<(Location, Setup)>,
}

impl NvidiaWaves {
    /// For waves in a device's memory. The device itself must have a CPU engine.
    pub fn new(device: &Device) -> Result<NvidiaWaves, DeviceError> {
        let engine = Engine::new(Arc::new(Lifter::new(device.gpu().target)), device.memory().clone(), false)?;
        Ok(NvidiaWaves { device: device.clone(), engine })
    }

    fn setup(wave: &Wave, lds: &[u8], float_tensor_cores: bool) -> Setup {
        let vector_registers = (wave.vectors().len() / wave.lanes()) as u16;
        let (lds_bytes, scratch_per_lane) = (lds.len() as u32, wave.scratch.bytes_per_lane);
        Setup { waves: 1, lds_bytes, scratch_per_lane, vector_registers, float_tensor_cores }
    }

    /// The PTX that [`Self::run`] would use on a Hopper GPU. It needs no driver.
    pub fn ptx(device: &Device, wave: &Wave, lds: &[u8]) -> Result<String, String> {
        translate(device, wave.location, Start::Saved(wave.location), Self::setup(wave, lds, true))
    }

    /// Runs a wave up to its next event. The error says why its code would run on the CPU. The caller holds no pin.
    pub fn run(&self, wave: &mut Wave, lds: &mut [u8]) -> Result<Outcome, String> {
        loop {
            let (location, setup) = (wave.location, Self::setup(wave, lds, uses_float_tensor_cores(&self.engine)));
            let request = || request(&self.device, location.pc, Start::Saved(location), setup);
            let outcome = self
                .engine
                .kernel((location, setup), request)
                .and_then(|kernel| self.engine.run_wave(&kernel, wave, lds));
            if let Some(outcome) = outcome.map_err(|error| error.to_string())? {
                return Ok(outcome);
            }
        }
    }
}
