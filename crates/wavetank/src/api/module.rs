//! Loaded code, and its launches.
#![allow(unsafe_code, reason = "it lends the arguments' memory to the device")]

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow, ensure};
use wavetank_device::{CheckOptions, Device, Launch, Loan, Mapping, Options, ProfileOptions};
use wavetank_object::{CodeObject, assemble_for};

use super::{Arg, Cancel, Error, Failure, FailureKind, Gpu, Kernel, Run, Settings, Shape};
use crate::launch::{self, declared, signature};

/// Code on an emulated GPU of its own. Its global variables keep their values from one launch to the next.
///
/// Threads may share a module, and its launches then take turns.
pub struct Module {
    device: Device,
    objects: Vec<CodeObject>,
    /// Each object, once a launch has needed it. A library has thousands.
    loaded: Mutex<Vec<Option<wavetank_device::Module>>>,
    is_profiled: bool,
}

impl Module {
    /// Loads a code object, an offload bundle, a HIP executable or library, or assembly text.
    pub fn open(path: impl AsRef<Path>, settings: &Settings) -> Result<Self, Error> {
        let path = path.as_ref();
        let opened = launch::open(path, gpu_of(settings)?).with_context(|| path.display().to_string());
        Self::new(opened.map_err(Error::input)?, settings)
    }

    /// As [`Self::open`], with the file's contents.
    pub fn from_bytes(bytes: &[u8], settings: &Settings) -> Result<Self, Error> {
        let gpu = gpu_of(settings)?;
        let open = || {
            let mut file =
                tempfile::Builder::new().prefix("wavetank-").tempfile_in(wavetank_files::temporary_folder())?;
            file.write_all(bytes)?;
            launch::open(file.path(), gpu)
        };
        Self::new(open().context("cannot load the code").map_err(Error::input)?, settings)
    }

    /// Assembles text with the newest clang on `PATH`, or `$WAVETANK_CLANG`. If it names no target, the settings must.
    pub fn from_assembly(text: &str, settings: &Settings) -> Result<Self, Error> {
        let gpu = gpu_of(settings)?;
        let object = assemble_for(text, gpu.as_ref().map(|gpu| gpu.target)).map_err(Error::input)?;
        let gpu = gpu.unwrap_or_else(|| Gpu::for_target(object.target()));
        let (code, target) = (object.target(), gpu.target);
        if !code.runs_on(target) {
            return Err(Error::Input(format!("the text is for {code}, but the GPU is a {target}")));
        }
        Self::new((vec![object], gpu), settings)
    }

    fn new((objects, gpu): (Vec<CodeObject>, Gpu), settings: &Settings) -> Result<Self, Error> {
        let Settings { engine, threads, timeout, profile: is_profiled, shuffle, poison, .. } = *settings;
        let kinds: Vec<String> = settings.check.iter().map(|kind| kind.name().into()).collect();
        let check = (!kinds.is_empty()).then(|| CheckOptions { kinds, is_silent: true, ..CheckOptions::default() });
        let observer = settings.observer.clone();
        let profile = (is_profiled || observer.is_some()).then_some(ProfileOptions { log: None, observer });
        let options = Options { engine, threads, timeout, check, shuffle, poison, profile, ..Options::default() };
        let device = Device::new(gpu, &options, Arc::default()).map_err(Error::input)?;
        Ok(Self { device, loaded: Mutex::new(objects.iter().map(|_| None).collect()), objects, is_profiled })
    }

    /// The GPU that it runs on.
    pub fn gpu(&self) -> &Gpu {
        self.device.gpu()
    }

    /// Its kernels, in the order of their indices.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.objects.iter().flat_map(CodeObject::kernels)
    }

    /// Picks a kernel by its mangled, demangled or bare name, or by its index. `None` picks the only one.
    pub fn kernel(&self, choice: Option<&str>) -> Result<&Kernel, Error> {
        Ok(self.choose(choice)?.1)
    }

    /// For each explicit argument of a [kernel](Self::kernel), its type as the source spells it, where that is known.
    pub fn parameter_types(&self, choice: Option<&str>) -> Result<&[Option<String>], Error> {
        self.choose(choice).map(|(index, kernel)| self.objects[index].parameter_types(kernel))
    }

    fn choose(&self, choice: Option<&str>) -> Result<(usize, &Kernel), Error> {
        let reword = |error: wavetank_object::Error| {
            Error::Input(
                error
                    .to_string()
                    .replacen("it has", "the module has", 1)
                    .replace("with --kernel NAME or --kernel INDEX", "by name or index"),
            )
        };
        let (object, kernel) = CodeObject::choose_kernel(&self.objects, choice).map_err(reword)?;
        Ok((self.objects.element_offset(object).expect("it is one of them"), kernel))
    }

    /// Runs a [kernel](Self::kernel) to its end, with one [`Arg`] for each of its explicit arguments.
    ///
    /// The kernel can write no memory of the caller's but what the arguments lend: a store one byte outside is a fault.
    /// Loads may run on to the ends of the lent pages.
    ///
    /// # Panics
    /// With the observer's panic, if it had one.
    pub fn launch(&self, kernel: Option<&str>, shape: &Shape, arguments: &[Arg<'_>]) -> Result<Run, Error> {
        self.launch_until(kernel, shape, arguments, &Cancel::default())
    }

    /// As [`Self::launch`], but another thread can stop it.
    pub fn launch_until(
        &self,
        kernel: Option<&str>,
        shape: &Shape,
        arguments: &[Arg<'_>],
        cancel: &Cancel,
    ) -> Result<Run, Error> {
        let (index, kernel) = self.choose(kernel)?;
        let in_launch = || format!("cannot launch `{}`", kernel.display_name());
        check_arguments(&self.objects[index], kernel, arguments).with_context(in_launch).map_err(Error::input)?;
        let Shape { grid, block, cluster, dynamic_lds } = *shape;
        let values = arguments.iter().map(|argument| argument.bytes.clone()).collect();
        let launch = Launch { grid, block, cluster, dynamic_lds, arguments: values };

        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let module = match &mut loaded[index] {
            Some(module) => module,
            vacant => {
                let module = wavetank_device::Module::load(&self.device, self.objects[index].clone());
                let module = module.map_err(Error::input)?;
                module.initialize().map_err(|failure| self.explain(failure))?;
                vacant.insert(module)
            }
        };
        let lent = arguments.iter().enumerate().filter_map(|(index, argument)| {
            let (range, writable) = argument.memory.clone()?;
            Some(Mapping { range, writable, label: format!("argument {index}") })
        });
        // SAFETY: the arguments borrow their memory for longer than this call, and the lock keeps other loans away.
        let _loan = unsafe { Loan::new(&self.device, lent.collect()) };
        let stats = module.launch_until(kernel, &launch, cancel).map_err(|failure| self.explain(failure))?;
        Ok(Run { stats, findings: self.findings(), counters: self.device.take_counters().filter(|_| self.is_profiled) })
    }

    fn findings(&self) -> Vec<super::Finding> {
        self.device.checking().map(|checking| checking.take_sites()).unwrap_or_default()
    }

    fn explain(&self, failure: Failure) -> Error {
        match failure.kind {
            FailureKind::InvalidDispatch => Error::Input(failure.to_string().trim_start_matches("error: ").into()),
            _ => Error::Fault { failure, findings: self.findings() },
        }
    }
}

fn gpu_of(settings: &Settings) -> Result<Option<Gpu>, Error> {
    settings.gpu.as_deref().map(Gpu::find).transpose().map_err(Error::input)
}

fn check_arguments(object: &CodeObject, kernel: &Kernel, arguments: &[Arg<'_>]) -> anyhow::Result<()> {
    let (wanted, given) = (kernel.explicit_arguments().count(), arguments.len());
    let plural = if wanted == 1 { "" } else { "s" };
    ensure!(!kernel.has_metadata || wanted == given, "it takes {wanted} argument{plural}, but got {given}");
    let types = declared::types_of(object, kernel);
    for (index, (parameter, argument)) in kernel.explicit_arguments().zip(arguments).enumerate() {
        let (is_pointer, size) = (argument.memory.is_some(), argument.bytes.len());
        if size != parameter.size as usize || is_pointer && parameter.kind != "global_buffer" {
            let got = if is_pointer { "an array".into() } else { format!("a value of {size} bytes") };
            return Err(anyhow!("argument {index} is a {}, but got {got}", signature::kind(parameter)));
        }
        signature::check_elements(types[index].as_ref(), argument.element)
            .with_context(|| format!("argument {index}"))?;
    }
    Ok(())
}
