//! From guest code to a loaded kernel, by way of the cache on disk.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use wavetank_disk_cache::Cache;
use wavetank_ir::{Block, Builder, Frontend, Space, Stop};
use wavetank_machine::{Cause, Denial, Fault, Pinned};
use wavetank_ptx::abi::{self, input};
use wavetank_ptx::{Reason, Setup, Source, Start, Translation};

use crate::card::{Card, Record};
use crate::driver::{Driver, Function};
use crate::paging::Paging;
use crate::{Error, lock};

/// What a translation is made from, besides the code in memory.
pub struct Request {
    pub start: Start,
    pub setup: Setup,
    /// The code object's addresses, and those of its functions.
    pub image: Range<u64>,
    pub functions: Vec<u64>,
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

impl Request {
    /// Makes the PTX, which needs no driver. Also gives the address and size of each piece of code that it looked at.
    pub fn translate(
        self,
        frontend: &dyn Frontend,
        memory: &Pinned,
    ) -> (Result<Translation, Error>, BTreeMap<u64, usize>) {
        let frontend = Noting(frontend, Mutex::default());
        // The image, and any other mapping, is copied when code in it is first wanted.
        let ranges = [self.image.clone()].into_iter().chain(memory.mappings().map(|mapping| mapping.range.clone()));
        let copies: Vec<_> = ranges.map(|range| (range, OnceCell::new())).collect();
        let code = |pc: u64| {
            copies.iter().filter(|(range, _)| range.contains(&pc)).find_map(|(range, copy)| {
                let copy = copy.get_or_init(|| memory.code(range.start, (range.end - range.start) as usize));
                copy.as_ref()?.get((pc - range.start) as usize..).filter(|rest| !rest.is_empty())
            })
        };
        let source = Source { frontend: &frontend, code: &code, functions: &self.functions, image: self.image };
        let translation = wavetank_ptx::translate(&source, self.start, self.setup);
        (translation.map_err(|refusal| Error::Unfit(refusal.reason)), std::mem::take(&mut lock(&frontend.1)))
    }
}

/// A kernel that is ready to run.
pub struct Kernel {
    pub(crate) translation: Translation,
    pub(crate) setup: Setup,
    function: Option<Function>,
}

impl Kernel {
    pub(crate) fn build(driver: &'static Driver, mut translation: Translation, setup: Setup) -> Result<Kernel, Error> {
        let (needed, most) = (translation.shared_bytes, driver.most_shared_bytes);
        if needed > most {
            return Err(Error::Unfit(format!(
                "it needs {needed} bytes of shared memory, and the {} has {most}",
                driver.name
            )));
        }
        let level = if translation.is_sprawling { 0 } else { 4 };
        let (text, compiler) =
            (std::mem::take(&mut translation.text), format!("sm_{} {} O{level}", driver.capability, driver.version));
        let image = Cache::for_user("cuda")
            .get_or_build(&[compiler.as_bytes(), text.as_bytes()], || driver.compile(&text, level))?;
        let _card = Card::lock()?;
        Ok(Kernel { function: Some(driver.load(&image, 32 * setup.waves, needed)?), translation, setup })
    }

    pub(crate) fn function(&self) -> &Function {
        self.function.as_ref().expect("it is taken only to be dropped")
    }

    /// The `inputs` parameter.
    pub(crate) fn inputs(&self, words: &[u32], arguments: &[u8]) -> [u8; input::MOST_BYTES] {
        let (mut inputs, literals) = ([0; input::MOST_BYTES], bytemuck::cast_slice(&self.translation.literals));
        let arguments = &arguments[..arguments.len().min(input::MOST_BYTES - input::ARGUMENTS)];
        for (offset, bytes) in
            [(0, bytemuck::cast_slice(words)), (input::LITERALS, literals), (input::ARGUMENTS, arguments)]
        {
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
