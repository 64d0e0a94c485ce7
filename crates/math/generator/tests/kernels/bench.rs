//! An emulated GPU with its checker on, and clang to compile for it.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::sync::Arc;

use wavetank_api::setup::{Engines, add_checker};
use wavetank_device::tool::Toolbox;
use wavetank_device::{Buffer, Device, Gpu, Launch, Module};
use wavetank_findings::Journal;
use wavetank_kernels::gemm::{Gemm, Workspace};
use wavetank_kernels::{Element, Kernel, Target};

use crate::numbers::{Number, decode, encode, round, same};

pub struct Bench {
    pub target: Target,
    device: Device,
    /// Compiled sources, with their assembly.
    modules: HashMap<String, (Module, String)>,
}

/// Elements in device memory.
pub struct Array {
    pub element: Element,
    pub buffer: Buffer,
}

impl Array {
    pub fn tensor(&self) -> (Element, u64) {
        (self.element, self.buffer.address())
    }

    /// Asserts that it holds `wanted`, rounded to its type.
    pub fn assert_holds(&self, wanted: &[Number], case: &str) {
        for (index, (bytes, &wanted)) in self.buffer.bytes().chunks(self.element.size()).zip(wanted).enumerate() {
            let (found, wanted) = (decode(self.element, bytes), round(self.element, wanted));
            assert!(same(found, wanted), "element {index} is {found:?}, not {wanted:?}, in {case}");
        }
    }
}

impl Bench {
    pub fn new(name: &str) -> Self {
        Self::with_check(name, true)
    }

    pub fn with_check(name: &str, check: bool) -> Self {
        let mut toolbox = Toolbox::default();
        if check {
            add_checker(&mut toolbox, &wavetank_api::Settings::checked().check).unwrap();
        }
        let engines = Engines { threads: NonZeroUsize::new(1), ..Engines::default() };
        let device = engines.device(Gpu::find(name).unwrap(), Arc::default(), Arc::new(toolbox)).unwrap();
        Self { target: Target::new(name), device, modules: HashMap::new() }
    }

    pub fn zeros(&self, bytes: u64) -> Buffer {
        Buffer::new(&self.device, bytes.max(1), "a test's buffer").unwrap()
    }

    pub fn upload(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.zeros(bytes.len() as u64);
        buffer.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        buffer
    }

    pub fn array(&self, element: Element, numbers: &[Number]) -> Array {
        let mut known = HashMap::new();
        let mut bytes = Vec::new();
        for &number in numbers {
            bytes.extend(&*known.entry(number.map(f64::to_bits)).or_insert_with(|| encode(element, number)));
        }
        Array { element, buffer: self.upload(&bytes) }
    }

    /// How many different kernels it has compiled.
    pub fn compiled(&self) -> usize {
        self.modules.len()
    }

    /// Runs a kernel, which must not spill and must be clean. Gives its assembly.
    pub fn launch(&mut self, kernel: &Kernel, case: &str) -> &str {
        let (module, assembly) = self.modules.entry(kernel.source.clone()).or_insert_with(|| {
            let assembly = compile(&kernel.source, &self.target.name);
            (Module::load(&self.device, wavetank_object::assemble(&assembly).unwrap()).unwrap(), assembly)
        });
        // Older compilers leave unused stack slots behind, so the test is for accesses, not for the segment's size.
        let uses_scratch = ["\tscratch_", "\tbuffer_store", "\tbuffer_load"].iter().any(|it| assembly.contains(it));
        assert!(figure(assembly, ".vgpr_spill_count:") == 0 && !uses_scratch, "registers spill in {case}");
        let (compiled, packed) = (&module.object().kernels()[0], kernel.argument_bytes());
        let values = compiled.explicit_arguments().map(|it| packed[it.offset as usize..][..it.size as usize].to_vec());
        if let Err(failure) = module.launch(compiled, &Launch::new(kernel.grid, kernel.block, values.collect())) {
            panic!("{failure}\nin {case}");
        }
        if let Some(site) = self.device.toolbox().find::<Journal>().and_then(|journal| journal.take().pop()) {
            panic!("{}\nin {case}", site.message);
        }
        assembly
    }

    /// Runs a GEMM with the workspace that it wants, and holds its plan against the compiler's figures.
    pub fn multiply(&mut self, mut gemm: Gemm, case: &str) {
        let bytes = gemm.workspace_wanted(&self.target).unwrap();
        let workspace = self.zeros(bytes);
        gemm.workspace = Workspace { address: workspace.address(), bytes };
        let plan = gemm.plan(&self.target).unwrap();
        let case = format!("{case} on {} by {plan:?}", self.target.name);
        for (index, kernel) in gemm.generate(&self.target).unwrap().iter().enumerate() {
            let assembly = self.launch(kernel, &case);
            if index == 0 {
                let occupancy = figure(assembly, "; Occupancy:");
                assert!(occupancy >= plan.occupancy, "the occupancy is {occupancy} in {case}");
                assert!(figure(assembly, ".group_segment_fixed_size:") <= plan.lds_bytes, "{case}");
                let is_planned = plan.instruction.contains("mfma_") || plan.instruction.contains("wmma_");
                assert_eq!(assembly.contains("v_mfma_") || assembly.contains("v_wmma_"), is_planned, "{case}");
            }
        }
    }
}

/// The number after a label.
fn figure(assembly: &str, label: &str) -> u32 {
    assembly.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()).expect(label)
}

fn compile(source: &str, target: &str) -> String {
    let mut clang = Command::new(wavetank_object::clang().unwrap());
    clang.args([
        "-x",
        "hip",
        "-std=c++11",
        "--cuda-device-only",
        "-nogpulib",
        "-nogpuinc",
        "-O3",
        "-S",
        "-o",
        "-",
        "-",
    ]);
    clang.args(["-Werror", &format!("--offload-arch={target}")]);
    let mut child = clang.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{source}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
