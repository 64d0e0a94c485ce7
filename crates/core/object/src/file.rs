//! Telling the kinds of input file apart.

use std::collections::HashSet;
use std::fs;
use std::io::{BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};
use wavetank_isa::Target;

use crate::assemble::assemble_file;
use crate::bundle::{self, Bundle, Entries, Packing};
use crate::code_object::{processor_name, target_id};
use crate::image::Header;
use crate::{CodeObject, Error, LARGEST_CODE_OBJECT, Result, SPIRV, embedded, kpack};

const LARGEST_TEXT: u64 = 1 << 30;

/// A code object, offload bundle, kpack archive, HIP or OpenMP executable or library, or assembly text.
pub struct File(Contents);

enum Contents {
    Single(CodeObject),
    /// Libraries hold gigabytes, so entries are read only on request.
    Bundles(Vec<Bundle>),
}

enum Kind {
    CodeObject,
    Text,
    Container(Container),
}

/// Where a file that isn't itself GPU code has some. The ranges are of the file.
enum Container {
    Bundles(Range<u64>),
    /// Code objects among other data.
    OpenMp(Vec<Range<u64>>),
    Kpack,
    KpackReference(Vec<u8>),
}

impl Container {
    /// Its bundles, of which more than `most` may be left out.
    fn read(self, file: fs::File, path: &Path, most: usize) -> Result<Vec<Bundle>> {
        match self {
            Container::Bundles(range) => Bundle::read_all(file, range.start, range.end, most),
            Container::OpenMp(ranges) => {
                let (mut entries, mut reader) = (Entries::default(), BufReader::new(&file));
                ranges.into_iter().try_for_each(|range| embedded::find(&mut reader, range, &mut entries))?;
                let bundle = Bundle::of(file.into(), entries, Packing::Plain);
                let problem = "its offload code is for no AMD GPU, or has yet to be linked";
                if bundle.entries().is_empty() { Err(Error::WrongKind(problem)) } else { Ok(vec![bundle]) }
            }
            Container::Kpack => kpack::read(file, None),
            Container::KpackReference(reference) => kpack::follow(&reference, path),
        }
    }
}

impl File {
    /// Opens a file, assembling it if it is text.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_for(path, None)
    }

    /// As [`Self::open`], with a target for assembly text that names none.
    pub fn open_for(path: &Path, default_target: Option<Target>) -> Result<Self> {
        let (mut file, kind) = identify(path)?;
        let mut read_all = || {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        Ok(Self(match kind {
            Kind::CodeObject => Contents::Single(CodeObject::parse(read_all()?)?),
            Kind::Text => Contents::Single(assemble_file(&read_all()?, path, default_target)?),
            Kind::Container(container) => Contents::Bundles(container.read(file, path, usize::MAX)?),
        }))
    }

    /// The names of the targets that the file has code for, in its own order. wavetank may not know them all.
    pub fn target_names(&self) -> Vec<String> {
        match &self.0 {
            Contents::Single(object) => vec![object.target().name().to_owned()],
            Contents::Bundles(bundles) => names(bundles),
        }
    }

    /// The targets that the file has code for and wavetank knows.
    pub fn targets(&self) -> Vec<Target> {
        self.target_names().iter().filter_map(|name| Target::from_name(name)).collect()
    }

    /// Its SPIR-V modules, which a runtime compiles for the GPU at hand.
    pub fn spirv(&self) -> Result<Vec<Vec<u8>>> {
        let Contents::Bundles(bundles) = &self.0 else { return Ok(vec![]) };
        let modules = bundles.iter().map(|bundle| bundle.extract(|name| name == SPIRV));
        Ok(modules.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The code objects for exactly one target, or for all that wavetank knows. It is an error if there are none.
    pub fn code_objects(self, target: Option<Target>) -> Result<Vec<CodeObject>> {
        self.into_code_objects(target)?.collect()
    }

    /// As [`Self::code_objects`], with only one bundle in memory at a time.
    pub fn into_code_objects(self, target: Option<Target>) -> Result<impl Iterator<Item = Result<CodeObject>> + Send> {
        let wanted = move |found: Target| target.is_none_or(|target| target == found);
        if !self.targets().into_iter().any(wanted) {
            let list = self.target_names().join(", ");
            return Err(match target {
                _ if list.is_empty() => Error::WrongKind("its offload bundles hold no AMD GPU code"),
                _ if list == SPIRV => Error::Unsupported(
                    "it holds only SPIR-V, which has no machine code until a runtime compiles it\n\
                     help: add a GPU's target to its build, such as `--offload-arch=gfx942`"
                        .into(),
                ),
                Some(target) => Error::Unsupported(format!("it has code for {list}, but none for {}", target.name())),
                None => Error::Unsupported(format!("it has code only for {list}; build it for one of `wavetank gpus`")),
            });
        }
        let (single, bundles) = match self.0 {
            Contents::Single(object) => (Some(Ok(object)), vec![]),
            Contents::Bundles(bundles) => (None, bundles),
        };
        let bundled = bundles.into_iter().flat_map(move |bundle| {
            match bundle.extract(|name| Target::from_name(name).is_some_and(wanted)) {
                Ok(entries) => entries.into_iter().map(CodeObject::parse).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        Ok(single.into_iter().chain(bundled))
    }
}

/// The names of the targets that a file has code for, without parsing or assembling it. Text has one only if it says so.
pub fn target_names_in(path: &Path) -> Result<Vec<String>> {
    let (mut file, kind) = identify(path)?;
    let mut bytes = Vec::new();
    match kind {
        Kind::Container(container) => Ok(names(&container.read(file, path, usize::MAX)?)),
        Kind::CodeObject => Ok(vec![processor_name(Header::parse(&ReadCache::new(&file))?.e_flags(LE))]),
        Kind::Text if path.extension().is_some_and(|it| it == "s" || it == "S" || it == "asm") => {
            file.read_to_end(&mut bytes)?;
            Ok(Vec::from_iter(named_target(&bytes)))
        }
        Kind::Text => Ok(Vec::new()),
    }
}

/// The first processor that follows the target triple, as in `.amdgcn_target` and in metadata.
fn named_target(bytes: &[u8]) -> Option<String> {
    const TRIPLE: &[u8] = b"amdgcn-amd-amdhsa--";
    let name = &bytes[bytes.windows(TRIPLE.len()).position(|window| window == TRIPLE)? + TRIPLE.len()..];
    Some(
        name.iter()
            .take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'-')
            .map(|&byte| char::from(byte))
            .collect(),
    )
}

/// What an entry of an offload bundle was built for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Build {
    /// Such as `gfx90a` or `amdgcnspirv`.
    pub processor: String,
    /// A feature that it asks for and no emulated GPU has: `sramecc-`.
    pub unmet: Option<&'static str>,
    /// Whether XNACK must be on or off, unless there is code for both.
    pub xnack: Option<bool>,
}

impl Build {
    /// `id` is a target with its features, such as `gfx90a:xnack-`.
    pub(crate) fn from_id(id: &str) -> Self {
        let has = |feature: &str| id.split(':').any(|part| part == feature);
        let processor = id.split(':').next().unwrap_or_default().to_owned();
        let xnack = (has("xnack+") || has("xnack-")).then(|| has("xnack+"));
        Self { processor, unmet: has("sramecc-").then_some("sramecc-"), xnack }
    }

    /// What the code object that starts with these bytes was built for, if one does.
    pub fn of_code_object(bytes: &[u8]) -> Option<Self> {
        let header = Header::parse(bytes).ok().filter(|header| header.e_machine(LE) == elf::EM_AMDGPU)?;
        Some(Self::from_id(&target_id(header)))
    }
}

/// What the first few bundles of a HIP or OpenMP program were built for, or more of them. Only their tables are read.
/// Any other kind of file gives an error or an empty list.
pub fn builds_in(path: &Path, bundles: usize) -> Result<Vec<Build>> {
    let (file, Kind::Container(container)) = identify(path)? else { return Ok(Vec::new()) };
    let (bundles, mut seen) = (container.read(file, path, bundles)?, HashSet::new());
    let builds = bundles.iter().flat_map(Bundle::entries).map(|entry| &entry.build);
    Ok(builds.filter(|&build| seen.insert(build)).cloned().collect())
}

/// Whether a file has its GPU code in offload bundles of its own, as HIP's do unless they use kpack.
pub fn has_offload_bundles(path: &Path) -> bool {
    matches!(identify(path), Ok((_, Kind::Container(Container::Bundles(_)))))
}

fn names(bundles: &[Bundle]) -> Vec<String> {
    let mut seen = HashSet::new();
    let targets = bundles.iter().flat_map(Bundle::entries).map(|entry| &entry.build.processor);
    targets.filter(|&target| seen.insert(target)).cloned().collect()
}

fn identify(path: &Path) -> Result<(fs::File, Kind)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Error::WrongKind(if metadata.is_dir() { "it is a folder" } else { "it isn't a regular file" }));
    }
    let mut file = fs::File::open(path)?;
    let mut head = Vec::new();
    (&file).take(512).read_to_end(&mut head)?;
    let kind = match head.as_slice() {
        [] => return Err(Error::WrongKind("it is empty")),
        [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, ..] => return Err(Error::WrongKind("it is a 32-bit ELF file")),
        head if head.starts_with(&elf::ELFMAG) => identify_elf(&file, metadata.len())?,
        head if head.starts_with(bundle::MAGIC) || head.starts_with(bundle::COMPRESSED_MAGIC) => {
            Kind::Container(Container::Bundles(0..metadata.len()))
        }
        head if head.starts_with(kpack::MAGIC) && head.contains(&0) => Kind::Container(Container::Kpack),
        [b'B', b'C', 0xc0, 0xde, ..] => {
            return Err(Error::WrongKind("it is LLVM bitcode, which must be compiled first"));
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(Error::WrongKind("it is UTF-16 text; save it as UTF-8")),
        head if head.contains(&0) => return Err(Error::WrongKind("it is binary data of an unknown kind")),
        _ if metadata.len() > LARGEST_TEXT => return Err(Error::WrongKind("it is over 1 GiB, the limit for text")),
        _ => Kind::Text,
    };
    file.rewind()?;
    Ok((file, kind))
}

fn identify_elf(file: &fs::File, length: u64) -> Result<Kind> {
    let data = &ReadCache::new(file);
    let header = Header::parse(data)?;
    if header.e_machine(LE) == elf::EM_AMDGPU {
        Error::check_size("the code object takes", length, LARGEST_CODE_OBJECT)?;
        return Ok(Kind::CodeObject);
    }
    if header.e_machine(LE) == elf::EM_RISCV {
        return Err(Error::WrongKind("it is RISC-V code, which only `wavetank riscv` and `wavetank disasm` take"));
    }
    let sections = header.sections(LE, data)?;
    let section = |name: &[u8]| sections.section_by_name(LE, name).map(|(_, section)| section);
    let range = |name: &[u8]| match section(name).and_then(|section| section.file_range(LE)) {
        Some((start, size)) if start.saturating_add(size) > length => {
            Err(Error::corrupt("its GPU code lies past its end"))
        }
        range => Ok(range.map(|(start, size)| start..start + size)),
    };
    Ok(Kind::Container(if let Some(reference) = section(kpack::REFERENCE_SECTION) {
        Container::KpackReference(reference.data(LE, data)?.to_vec())
    } else if let Some(range) = range(b".hip_fatbin")? {
        Container::Bundles(range)
    } else if let Some(range) = range(b".llvm.offloading")? {
        Container::OpenMp(vec![range])
    } else if section(b".gnu.offload_funcs").is_some() {
        Container::OpenMp([range(b".data")?, range(b".rodata")?].into_iter().flatten().collect())
    } else {
        return Err(Error::WrongKind("it is a host program or library with no GPU code, of HIP or of OpenMP"));
    }))
}
