//! Hands whole dispatches to the card, and says so when one must run on the CPU instead.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavetank_device::tool::DispatchTools;
use wavetank_device::{Abort, Device, Dispatch, Ending, Engine, Plan, Program, Running, Stats, say_once};
use wavetank_ir::Location;
use wavetank_isa::Target;
use wavetank_lift::Lifter;
use wavetank_machine::{Memory, Outcome, Pinned, TimeLimit, Wave};
use wavetank_object::{KernelDescriptor, SymbolKind};
use wavetank_ptx::{Setup, Start, abi};

use crate::start_block::StartForm;
use crate::{Error, Grid, Request, Runtime};

const PACKET_BYTES: usize = 64;
/// Some kernels don't declare the size of their arguments, and compilers round their last load up.
const SPARE_ARGUMENT_BYTES: usize = 3840;
/// Set it to sum float matrix products in the CPU engines' order, with no tensor cores.
const EXACT_VARIABLE: &str = "WAVETANK_CUDA_EXACT";

/// The engine.
pub struct Cuda(Runtime<(StartForm, Setup)>);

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
        let (form, words) = StartForm::of(plan, device.gpu().target, &moved);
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

fn uses_float_tensor_cores<K: Eq + std::hash::Hash>(engine: &Runtime<K>) -> bool {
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
    let image = device.image_range(entry);
    let image = image.or_else(|| Some(device.memory().pin().look_up(entry)?.range.clone())).unwrap_or_default();
    Request { start, setup, image, functions }
}

impl Cuda {
    /// Opens the card. With `keeps_memory`, buffers stay there between dispatches.
    pub fn new(target: Target, memory: Arc<Memory>, keeps_memory: bool) -> Result<Self, Error> {
        Runtime::new(Arc::new(Lifter::new(target)), memory, keeps_memory).map(Self)
    }

    fn try_to_run(&self, running: &Running) -> Result<Ending, Error> {
        let (device, dispatch, plan) = (&running.device, &running.dispatch, running.planned());
        let mut ending = Ending { engine: self.name(), ..Ending::default() };
        if plan.grid.cluster_count == 0 {
            ending.stats.kernel_time = Some(Duration::ZERO);
            return Ok(ending);
        } else if plan.grid.cluster_size() > 1 {
            return Err(Error::Unfit("it is launched in clusters".into()));
        }
        let began = Instant::now();
        let Prepared { form, words, arguments, declared_bytes } = Prepared::new(device, dispatch, plan);
        let (entry, setup) = (form.entry, setup(plan, uses_float_tensor_cores(&self.0)));
        let request = || request(device, entry.pc, Start::Grid(form.block()), setup);
        let kernel = self.0.kernel((form.clone(), setup), request)?;

        // The limit is on the kernel, so the clock starts when the engine first asks.
        let started = OnceCell::new();
        let has_passed = |limit| started.get_or_init(|| TimeLimit::new(limit)).has_passed();
        let should_stop = &|| running.is_cancelled() || device.timeout().is_some_and(has_passed);
        let (workgroups, lanes, capacity) = (plan.grid.workgroups, entry.lanes() as u32, plan.capacity);
        let queue = if let Program::Descriptor(call) = &dispatch.program { call.queue } else { 0 };
        let grid = Grid { workgroups, lanes, capacity, words, arguments, declared_bytes, queue, should_stop };
        let ran = self.0.run(&kernel, entry.pc, grid)?;
        ending.stats = Stats {
            wave_instructions: ran.wave_instructions,
            fallback_instructions: 0,
            waves: if ran.abort.is_none() { plan.wave_count() } else { ran.workgroups_done * u64::from(setup.waves) },
            time: began.elapsed(),
            kernel_time: Some(ran.kernel_time),
        };
        ending.abort =
            if ran.unfinished.is_some() && running.is_cancelled() { Some(Abort::Cancelled) } else { ran.abort };
        ending.note = ran.unfinished.map(|_| "--engine cuda names only one of the waves that were running".into());
        ending.unfinished.extend(ran.unfinished);
        Ok(ending)
    }
}

impl Engine for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn revalidate(&self, memory: &Pinned) {
        self.0.revalidate(memory);
    }

    fn run(&self, running: &Arc<Running>, _: &DispatchTools) -> Option<Ending> {
        let decline = |error| say_once(format!("note: {} runs on the CPU: {error}", running.kernel_in_words()));
        self.try_to_run(running).map_err(decline).ok()
    }
}

/// The PTX that the engine makes of a dispatch for a Hopper GPU, or why it makes none. It needs no driver.
pub fn ptx_of(device: &Device, dispatch: &Dispatch) -> Result<String, String> {
    let plan = device.plan(dispatch)?;
    let form = Prepared::new(device, dispatch, &plan).form;
    translate(device, form.entry, Start::Grid(form.block()), setup(&plan, true))
}

fn translate(device: &Device, entry: Location, start: Start, setup: Setup) -> Result<String, String> {
    let request = request(device, entry.pc, start, setup);
    let (translation, _) = request.translate(&Lifter::new(device.gpu().target), &device.memory().pin());
    translation.map(|translation| translation.text).map_err(|error| error.to_string())
}

/// Runs single waves from given registers on the NVIDIA GPU, for tests of the translation.
pub struct SingleWaves {
    device: Device,
    engine: Runtime<(Location, Setup)>,
}

impl SingleWaves {
    /// For waves in a device's memory. The device itself must have a CPU engine.
    pub fn new(device: &Device) -> Result<SingleWaves, Error> {
        let engine = Runtime::new(Arc::new(Lifter::new(device.gpu().target)), device.memory().clone(), false)?;
        Ok(SingleWaves { device: device.clone(), engine })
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
