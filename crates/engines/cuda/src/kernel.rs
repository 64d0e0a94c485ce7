//! From guest code to a loaded kernel, by way of the cache on disk.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;
use wavetank_device::Device;
use wavetank_disk_cache::Cache;
use wavetank_ir::{Block, Builder, Frontend, Location, Space, Stop};
use wavetank_machine::{Cause, Denial, Fault, lock};
use wavetank_object::SymbolKind;
use wavetank_ptx::abi::{self, input};
use wavetank_ptx::{Assumption, Build, Reason, Setup, Source, Start, Translation};

use crate::Error;
use crate::card::{Card, Record};
use crate::driver::{Driver, Function};
use crate::paging::Paging;
use crate::start_block::StartForm;

/// With more blocks than this on a multiprocessor, another gains little.
const FEW_BLOCKS: u32 = 3;
/// The bytes that each thread may spill for it. So few are mostly around the slow path's calls.
const FEW_SPILLS: u32 = 64;

/// How a kernel's waves start: as those of a dispatch do, or from saved registers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Grid(StartForm),
    Saved(Location),
}

/// Notes how many bytes it has lifted at each address.
struct Noting<'a>(&'a dyn Frontend, Mutex<BTreeMap<u64, usize>>);

impl Frontend for Noting<'_> {
    fn lift(&self, code: &[u8], builder: Builder) -> Block {
        let block = self.0.lift(code, builder);
        let bytes = wavetank_machine::bytes_behind(&block).min(code.len());
        lock(&self.1).entry(block.location.pc).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        block
    }
}

/// Makes the PTX, which needs no driver. `depend_on` gets each piece of code that it looked at. The caller holds no pin.
pub(crate) fn translate(
    device: &Device,
    frontend: &dyn Frontend,
    (entry, setup): &(Entry, Setup),
    assumptions: &[Assumption],
    depend_on: impl Fn(u64, &[u8]),
) -> Result<Translation, Error> {
    let (pc, start) = match *entry {
        Entry::Grid(ref form) => (form.entry.pc, Start::Grid(form.block())),
        Entry::Saved(location) => (location.pc, Start::Saved(location)),
    };
    let (functions, image) = (callable_functions(device, pc), device.image_range(pc));
    let memory = device.memory().pin();
    let image = image.or_else(|| Some(memory.look_up(pc)?.range.clone())).unwrap_or_default();
    // The image, and any other mapping, is copied when code in it is first wanted.
    let ranges = [image.clone()].into_iter().chain(memory.mappings().map(|mapping| mapping.range.clone()));
    let copies: Vec<_> = ranges.map(|range| (range, OnceCell::new())).collect();
    let code = |pc: u64| {
        copies.iter().filter(|(range, _)| range.contains(&pc)).find_map(|(range, copy)| {
            let copy = copy.get_or_init(|| memory.code(range.start, (range.end - range.start) as usize));
            copy.as_ref()?.get((pc - range.start) as usize..).filter(|rest| !rest.is_empty())
        })
    };
    let frontend = Noting(frontend, Mutex::default());
    let source = Source { frontend: &frontend, code: &code, functions: &functions, image, assumptions };
    let translation = wavetank_ptx::translate(&source, start, *setup);
    for (&pc, &bytes) in lock(&frontend.1).iter() {
        depend_on(pc, &memory.code(pc, bytes).unwrap_or_default());
    }
    translation.map_err(|refusal| Error::Unfit(refusal.reason))
}

/// The addresses of the functions in the code object at `pc`, without its kernels.
fn callable_functions(device: &Device, pc: u64) -> Vec<u64> {
    let Some((base, object)) = device.code_at(pc) else { return Vec::new() };
    let kernels: HashSet<&str> = object.symbols().iter().filter_map(|it| it.name.strip_suffix(".kd")).collect();
    let callable = object.symbols().iter().filter(|it| it.kind == SymbolKind::Function && !kernels.contains(&*it.name));
    callable.map(|symbol| base + symbol.address).collect()
}

/// A kernel that is ready to run.
pub struct Kernel {
    pub(crate) translation: Translation,
    pub(crate) setup: Setup,
    pub(crate) assumptions: Vec<Assumption>,
    pub(crate) text_hash: u64,
    function: Option<Function>,
}

impl Kernel {
    pub(crate) fn build(
        driver: &'static Driver,
        mut translation: Translation,
        setup: Setup,
        assumptions: Vec<Assumption>,
    ) -> Result<Kernel, Error> {
        let (needed, most) = (translation.shared_bytes, driver.most_shared_bytes);
        if needed > most {
            return Err(Error::Unfit(format!(
                "it needs {needed} bytes of shared memory, and the {} has {most}",
                driver.name
            )));
        }
        let text = std::mem::take(&mut translation.text);
        let text_hash = FxBuildHasher.hash_one(&text);
        let mut kernel = Kernel { translation, setup, assumptions, text_hash, function: None };
        kernel.function = Some(kernel.compile(driver, &text)?);
        if let Some(registers) = kernel.tighter_limit(driver) {
            let tight = kernel.compile(driver, &wavetank_ptx::limit_registers(&text, setup, registers))?;
            let (loose, _card) = (kernel.function(), Card::lock()?);
            let is_better = tight.resident_blocks > loose.resident_blocks
                && tight.spilled_bytes <= loose.spilled_bytes + FEW_SPILLS;
            // The other is unloaded here, while the card is locked.
            drop(if is_better { kernel.function.replace(tight) } else { Some(tight) });
        }
        Ok(kernel)
    }

    fn compile(&self, driver: &'static Driver, text: &str) -> Result<Function, Error> {
        let level = match self.translation.build {
            Build::Quick => 0,
            Build::Light => 1,
            Build::Ordinary | Build::Whole => 4,
        };
        let compiler = format!("sm_{} {} O{level}", driver.capability, driver.version);
        let image = match self.translation.build {
            // The driver compiles a whole program only as it loads one, and keeps the result in its own cache.
            Build::Whole => [text.as_bytes(), &[0]].concat(),
            _ => Cache::for_user("cuda")
                .get_or_build(&[compiler.as_bytes(), text.as_bytes()], || driver.compile(text, level))?,
        };
        let _card = Card::lock()?;
        driver.load(&image, 32 * self.setup.waves, self.translation.shared_bytes)
    }

    /// A limit on registers that is worth another compilation: it is near, and lets one more of few blocks fit.
    fn tighter_limit(&self, driver: &Driver) -> Option<u32> {
        let (function, translation) = (self.function(), &self.translation);
        let blocks = (function.resident_blocks / u64::from(driver.processors)) as u32 + 1;
        let limit = abi::most_registers(blocks * self.setup.waves);
        let is_near = (limit + 1..=limit + limit / 4).contains(&function.registers);
        let has_room = blocks <= FEW_BLOCKS && blocks * translation.shared_bytes <= driver.most_shared_bytes;
        (is_near && has_room && translation.build == Build::Whole).then_some(limit)
    }

    pub(crate) fn function(&self) -> &Function {
        self.function.as_ref().expect("it is taken only to be dropped")
    }

    /// The `inputs` parameter.
    pub(crate) fn inputs(&self, words: &[u32], windows: &[[u64; 3]], arguments: &[u8]) -> [u8; input::MOST_BYTES] {
        let (mut inputs, literals) = ([0; input::MOST_BYTES], bytemuck::cast_slice(&self.translation.literals));
        let arguments = &arguments[..arguments.len().min(input::MOST_BYTES - input::ARGUMENTS)];
        for (offset, bytes) in [
            (0, bytemuck::cast_slice(words)),
            (input::LITERALS, literals),
            (input::WINDOWS, bytemuck::cast_slice(windows)),
            (input::ARGUMENTS, arguments),
        ] {
            inputs[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        inputs
    }

    /// The fault that a record stands for, if it is one.
    pub(crate) fn fault(&self, record: Record, paging: &Paging) -> Option<Fault> {
        let (site, address) = (&self.translation.sites[record.site], record.detail);
        let cause = match site.reason {
            Reason::Access { space: Space::Lds, .. } => {
                Cause::Instruction(Stop::Unsupported("a misaligned LDS atomic, which only the CPU engines run".into()))
            }
            Reason::Access { space, bytes, write, atomic, has_lanes } => {
                let denial = match paging.denial(address, write) {
                    _ if space == Space::Scratch => Denial::PastScratch,
                    None if atomic => Denial::MisalignedAtomic,
                    _ if write
                        && (abi::ARGUMENTS..abi::ARGUMENTS + abi::control::DATA_BYTES as u64).contains(&address) =>
                    {
                        Denial::ReadOnly
                    }
                    denial => denial.unwrap_or(Denial::Unmapped),
                };
                Cause::Memory { denial, address, bytes: bytes.into(), write, lane: has_lanes.then_some(record.lane) }
            }
            Reason::Instruction(ref stop) => Cause::Instruction(stop.clone()),
            Reason::Fetch => Cause::Fetch,
            Reason::Jump { .. } if paging.denial(address, false).is_some() => {
                return Some(Fault { pc: address, cause: Cause::Fetch });
            }
            Reason::Jump { .. } | Reason::Trap | Reason::Poll | Reason::Event { .. } => return None,
        };
        Some(Fault { pc: site.pc, cause })
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let _card = Card::lock();
        self.function = None;
    }
}
