//! Assembly text to a code object, by one run of clang with no linker. The results of long texts are kept on disk.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use wavetank_disk_cache::Cache;
use wavetank_isa::Target;

use crate::{CodeObject, Error, Result};

/// Shorter text takes little more than starting clang does.
const LEAST_KEPT_BYTES: usize = 64 << 10;
const MOST_ERROR_LINES: usize = 30;

/// Assembles text that names its own target, with `.amdgcn_target` or in its metadata.
pub fn assemble(text: &str) -> Result<CodeObject> {
    assemble_for(text, None)
}

/// As [`assemble`], with a target for text that names none.
pub fn assemble_for(text: &str, default_target: Option<Target>) -> Result<CodeObject> {
    assemble_file(text.as_bytes(), Path::new("<text>"), default_target)
}

/// The clang to use: `$WAVETANK_CLANG`, else the newest `clang` or `clang-N` on `PATH`.
pub fn clang() -> Result<PathBuf> {
    if let Some(path) = env::var_os("WAVETANK_CLANG").filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let mut found = Vec::new();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            if (name == "clang" || version_in_name(Path::new(&name)).is_some()) && entry.path().is_file() {
                found.push(entry.path());
            }
        }
    }
    if found.len() > 1 {
        found.sort_by_cached_key(|path| std::cmp::Reverse(version_of(path)));
    }
    found.into_iter().next().ok_or_else(|| {
        let advice = "install one (`apt-get install clang-22`) or set WAVETANK_CLANG";
        Error::Assembly(format!("assembly text needs clang, and PATH has none; {advice}"))
    })
}

fn version_in_name(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("clang-")?.parse().ok()
}

/// Running clang takes tens of milliseconds, so names and links are asked first.
fn version_of(path: &Path) -> Option<u32> {
    let from_links = || {
        let real = path.canonicalize().ok()?;
        let folder_version = |folder: &Path| folder.file_name()?.to_str()?.strip_prefix("llvm-")?.parse().ok();
        version_in_name(&real).or_else(|| real.ancestors().find_map(folder_version))
    };
    let from_running = || {
        let output = Command::new(path).arg("-dumpversion").output().ok()?;
        String::from_utf8_lossy(&output.stdout).split('.').next()?.trim().parse().ok()
    };
    version_in_name(path).or_else(from_links).or_else(from_running)
}

pub(crate) fn assemble_file(bytes: &[u8], path: &Path, default_target: Option<Target>) -> Result<CodeObject> {
    let text = String::from_utf8_lossy(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)).replace("\r\n", "\n");
    let settings = Settings::read(&text);
    let Some(target_id) = settings.target_id.or(default_target.map(|target| target.name())) else {
        return Err(Error::WrongKind(if text.contains("__global__") || text.contains("__kernel") {
            "it is source code, which must be compiled first (`hipcc --genco --offload-arch=gfx90a`, for example)"
        } else {
            "it is text, but has no line such as `.amdgcn_target \"amdgcn-amd-amdhsa--gfx90a\"` to name its target"
        }));
    };
    let processor = target_id.split(':').next().unwrap_or_default();
    if Target::from_name(processor).is_none() {
        return Err(Error::Unsupported(format!("wavetank doesn't know its target `{processor}`; see `wavetank gpus`")));
    }
    let version = settings.version.unwrap_or(5).max(if processor.ends_with("generic") { 6 } else { 0 });

    let clang = clang()?;
    let mut command = Command::new(&clang);
    command.args(["--target=amdgcn-amd-amdhsa", "-x", "assembler", "-c", "-", "-o", "-", "-fno-color-diagnostics"]);
    command.arg(format!("-mcpu={target_id}")).arg(format!("-mcode-object-version={version}"));
    command.arg("-I").arg(Path::new(".").join(path).parent().unwrap_or(Path::new(".")));
    command.args(settings.wave64.then_some("-mwavefrontsize64"));
    // Lines of the text itself, for fault messages, unless it carries its compiler's.
    command.args((!settings.has_debug_info).then_some("-g"));
    let name = path.display().to_string();
    let assembled = match recipe(&command, &text) {
        Some(recipe) => {
            let key = [recipe.as_bytes(), text.as_bytes()];
            Cache::for_user("assembly").get_or_build(&key, || output_of(command, &text, &name))?
        }
        None => output_of(command, &text, &name)?,
    };
    let mut object = CodeObject::parse(assembled)?;
    object.text_name = Some(name);
    Ok(object)
}

/// All that the result depends on besides the text, if it is worth keeping and reads no other file.
fn recipe(command: &Command, text: &str) -> Option<String> {
    let includes = |(at, _): (usize, &str)| text.get(at..at + 4).is_some_and(|word| word.eq_ignore_ascii_case(".inc"));
    if text.len() < LEAST_KEPT_BYTES || text.match_indices('.').any(includes) {
        return None;
    }
    let clang = std::fs::metadata(command.get_program()).ok()?;
    Some(format!("{command:?} {} {:?} {:?}", clang.len(), clang.modified().ok()?, env::current_dir().ok()?))
}

fn output_of(mut command: Command, text: &str, name: &str) -> Result<Vec<u8>> {
    let clang = command.get_program().display().to_string();
    let output =
        run(&mut command, text.as_bytes()).map_err(|error| Error::Assembly(format!("cannot run {clang}: {error}")))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr).replace("<stdin>", name);
        let shown: Vec<&str> = errors.lines().take(MOST_ERROR_LINES).collect();
        return Err(Error::Assembly(format!("{clang} cannot assemble it:\n{}", shown.join("\n"))));
    }
    Ok(output.stdout)
}

fn run(command: &mut Command, input: &[u8]) -> std::io::Result<std::process::Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // If clang stops reading, its own message says why.
        scope.spawn(move || stdin.map(|mut pipe| pipe.write_all(input)));
        child.wait_with_output()
    })
}

/// What the text says of itself that clang must be told on its command line.
#[derive(Default)]
struct Settings<'a> {
    /// The processor with its features, such as `gfx90a:xnack-`.
    target_id: Option<&'a str>,
    version: Option<u32>,
    wave64: bool,
    has_debug_info: bool,
}

impl<'a> Settings<'a> {
    fn read(text: &'a str) -> Self {
        let mut settings = Self::default();
        let mut lines = text.lines().map(|line| line.split(';').next().unwrap_or_default().trim());
        while let Some(line) = lines.next() {
            let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            match word {
                ".amdgcn_target" | "amdhsa.target:" if settings.target_id.is_none() => {
                    settings.target_id = rest.find("gfx").and_then(|at| rest[at..].split(['"', '\'', ' ']).next());
                }
                ".amdhsa_code_object_version" => settings.version = numbers(rest).next(),
                // Metadata version 1.1 is code object version 4, and 1.2 is 5 or 6. The list may span lines.
                "amdhsa.version:" if settings.version.is_none() => {
                    let minor = std::iter::once(rest).chain(lines.clone().take(2)).flat_map(numbers).nth(1);
                    settings.version = minor.map(|minor| if minor < 2 { 4 } else { 5 });
                }
                ".amdhsa_wavefront_size32" => settings.wave64 |= numbers(rest).next() == Some(0),
                ".loc" => settings.has_debug_info = true,
                ".file" => settings.has_debug_info |= rest.trim_start().starts_with(|c: char| c.is_ascii_digit()),
                ".section" => settings.has_debug_info |= rest.contains(".debug_"),
                _ => {}
            }
        }
        settings
    }
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}
