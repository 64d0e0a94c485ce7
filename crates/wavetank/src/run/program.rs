//! Finding the program, and saying what is wrong with a file that isn't one.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use object::elf::{DT_NEEDED, EM_RISCV, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{LittleEndian as LE, ReadCache};
use wavetank_device::say;
use wavetank_isa::Target;
use wavetank_object::{Build, SPIRV};

const LAUNCH: &str = "help: `wavetank launch` runs a kernel from a code object, an offload bundle or assembly text";

/// The file that a shell would run for `name`.
pub fn find(name: &OsStr) -> Result<PathBuf> {
    let shown = name.display();
    if !name.as_bytes().contains(&b'/') {
        let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut candidates = std::env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(name));
        return match candidates.find(|path| is_executable(path)) {
            Some(path) => Ok(path),
            None if Path::new(name).is_file() => {
                check(name.as_ref())?;
                bail!("there is no program `{shown}` on PATH\nhelp: for the one in this folder, write `./{shown}`")
            }
            None => bail!("there is no program `{shown}` on PATH"),
        };
    }
    check(name.as_ref())?;
    Ok(name.into())
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn check(path: &Path) -> Result<()> {
    const ELF_MACHINE: usize = 18;
    const AMDGPU: u8 = 224;
    let shown = path.display();
    let metadata = path.metadata().with_context(|| format!("cannot run {shown}"))?;
    ensure!(
        metadata.is_file(),
        "cannot run {shown}: it is {}",
        if metadata.is_dir() { "a folder" } else { "not a regular file" }
    );

    // A program may be executable without being readable.
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(64).read_to_end(&mut head));
    let is_elf = head.starts_with(b"\x7fELF");
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    if is_elf && head.get(ELF_MACHINE) == Some(&AMDGPU)
        || head.starts_with(b"__CLANG_OFFLOAD")
        || head.starts_with(b"CCOB")
        || head.starts_with(b"KPAK")
    {
        bail!("{shown} is GPU code with no host program\n{LAUNCH}");
    }
    let is_riscv = is_elf && head.get(ELF_MACHINE..ELF_MACHINE + 2) == Some(&EM_RISCV.to_le_bytes());
    ensure!(!is_riscv, "{shown} is a RISC-V program\nhelp: `wavetank riscv` runs it");
    if is_executable(path) {
        // The C library would hand anything else to the shell as a script.
        ensure!(is_elf || !head.contains(&0), "{shown} is not a Linux program or a script");
        return Ok(());
    }
    match extension {
        "hip" | "cpp" | "cc" | "cu" => {
            bail!("{shown} is source code\nhelp: build it with `hipcc --offload-arch=gfx90a`, and run the result")
        }
        "s" | "S" | "asm" => bail!("{shown} is assembly text, with no host program\n{LAUNCH}"),
        _ => bail!("{shown} is not executable\nhelp: name the program that runs it first, or use `chmod +x`"),
    }
}

/// Whether the program links a ROCm library that brings kernels of its own, such as rocBLAS.
pub fn links_gpu_library(program: &Path) -> bool {
    let search = || -> Option<bool> {
        let data = &ReadCache::new(File::open(program).ok()?);
        let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
        let (entries, strings) = sections.dynamic(LE, data).ok()??;
        let strings = sections.strings(LE, data, strings).ok()?;
        let needed = entries.iter().filter(|entry| entry.tag32(LE) == Some(DT_NEEDED));
        let mut names = needed.filter_map(|entry| strings.get(entry.val32(LE)?).ok());
        Some(names.any(|name| {
            ["libroc", "libhip", "librccl", "libMIOpen"].iter().any(|start| name.starts_with(start.as_bytes()))
        }))
    };
    search().unwrap_or(false)
}

/// HIP goes on to crash if it can't compile a program's SPIR-V, and says nothing.
pub fn explain_crash(program: &Path, status: ExitStatus, gpu: Target) {
    let builds = || wavetank_object::builds_in(program, 1).unwrap_or_default();
    let is_native = |build: &Build| Target::from_name(&build.processor).is_some_and(|target| target.runs_on(gpu));
    if status.signal() == Some(libc::SIGSEGV)
        && builds().iter().any(|build| build.processor == SPIRV)
        && !builds().iter().any(is_native)
    {
        say(format_args!(
            "note: {} has only SPIR-V for {gpu}, and HIP crashes if its comgr library was built without SPIR-V, as \
             Debian's is\nhelp: with AMD_LOG_LEVEL=1, HIP says whether that is so; if so, build with `--offload-arch={gpu}`",
            program.display()
        ));
    }
}

/// Words the failure to start a file that [`find`] has accepted.
pub fn explain(program: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => anyhow!(
            "cannot run {}: the interpreter that it names doesn't exist\nhelp: if it is a script, check its first line, \
             which must not end in a carriage return",
            program.display()
        ),
        _ => anyhow!("cannot run {}: {error}", program.display()),
    }
}
