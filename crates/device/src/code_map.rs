//! Names and source lines for guest code addresses.
//!
//! Code that a [`Module`](crate::Module) loaded is known from the start. Code that a runtime loaded is recognised in
//! memory when first asked about, and its debug information is fetched from wherever the runtime got it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use wavetank_machine::Memory;
use wavetank_object::{CodeObject, LoadedImage, SourceLine, Symbols};

/// A code object in guest memory.
pub(crate) enum Image {
    Own { base: u64, object: Arc<CodeObject> },
    Found(LoadedImage),
}

impl Image {
    pub fn range(&self) -> Range<u64> {
        match self {
            Self::Own { base, object } => *base..base + object.image_size(),
            Self::Found(image) => image.base..image.base.saturating_add(image.size),
        }
    }

    fn symbols(&self) -> &Symbols {
        match self {
            Self::Own { object, .. } => object.symbols(),
            Self::Found(image) => &image.symbols,
        }
    }
}

/// What is known of one instruction's address.
#[derive(Default)]
pub(crate) struct Place {
    /// The mangled name of its function, and its offset in that.
    pub function: Option<(String, u64)>,
    /// Its line, then those of the calls that it was inlined through.
    pub lines: Vec<SourceLine>,
}

#[derive(Default)]
pub(crate) struct CodeMap {
    images: Mutex<BTreeMap<u64, Arc<Image>>>,
    /// The address of the runtime's `r_debug`, or zero.
    loader_list: AtomicU64,
}

impl CodeMap {
    fn images(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Image>>> {
        crate::lock(&self.images)
    }

    pub fn add(&self, image: Image) -> Arc<Image> {
        let image = Arc::new(image);
        self.images().insert(image.range().start, image.clone());
        image
    }

    pub fn remove(&self, base: u64) {
        self.images().remove(&base);
    }

    /// Forgets the images that were recognised in a range of memory, which is being freed or rewritten.
    pub fn forget_found(&self, range: &Range<u64>) {
        let overlaps = |other: Range<u64>| other.start < range.end && range.start < other.end;
        self.images().retain(|_, image| matches!(**image, Image::Own { .. }) || !overlaps(image.range()));
    }

    pub fn set_loader_list(&self, address: u64) {
        self.loader_list.store(address, Relaxed);
    }

    pub fn image_at(&self, memory: &Memory, address: u64) -> Option<Arc<Image>> {
        let known = self.images().range(..=address).next_back().map(|(_, image)| image.clone());
        known.filter(|image| image.range().contains(&address)).or_else(|| {
            let memory = memory.pin();
            let lowest = memory.look_up(address)?.range.start;
            // The search looks at pages that no kernel touches. The C library may have unmapped those unnoticed, and
            // reading through /proc turns that into an error. No image spans such a hole.
            let (process, has_met_hole) = (File::open("/proc/self/mem").ok(), Cell::new(false));
            let read = |at: u64, bytes: &mut [u8]| match &process {
                _ if has_met_hole.get() || memory.check(at, bytes.len(), false).is_err() => false,
                Some(process) => process.read_exact_at(bytes, at).inspect_err(|_| has_met_hole.set(true)).is_ok(),
                None => memory.read(at, bytes).is_ok(),
            };
            let image = LoadedImage::find(address, lowest, &read)?;
            Some(self.add(Image::Found(image)))
        })
    }

    /// The mangled name of the kernel that has this descriptor.
    pub fn kernel_name(&self, memory: &Memory, descriptor: u64) -> Option<String> {
        let image = self.image_at(memory, descriptor)?;
        image.symbols().kernel_with_descriptor(descriptor - image.range().start).map(str::to_owned)
    }

    /// The mangled name of the function that holds an instruction.
    pub fn function_name(&self, memory: &Memory, address: u64) -> Option<String> {
        let image = self.image_at(memory, address)?;
        image.symbols().function_at(address - image.range().start).map(|symbol| symbol.name.clone())
    }

    /// Whether a runtime keeps a list of the code that it has loaded.
    pub fn has_loader(&self) -> bool {
        self.loader_list.load(Relaxed) != 0
    }

    pub fn image_range(&self, memory: &Memory, address: u64) -> Option<Range<u64>> {
        Some(self.image_at(memory, address)?.range())
    }

    /// The load address and the file of the image around an address.
    pub fn code_at(&self, memory: &Memory, address: u64) -> Option<(u64, Arc<CodeObject>)> {
        let image = self.image_at(memory, address)?;
        Some((image.range().start, self.file_of(&image)?))
    }

    pub fn file_of(&self, image: &Image) -> Option<Arc<CodeObject>> {
        match image {
            Image::Own { object, .. } => Some(object.clone()),
            Image::Found(found) => original(self.loader_list.load(Relaxed), found.base)
                .filter(|object| object.image_size() == found.size)
                .map(Arc::new),
        }
    }

    pub fn place(&self, memory: &Memory, address: u64) -> Place {
        self.place_within(memory, address, 0)
    }

    /// As [`Self::place`], but an instruction that has no line takes that of one up to `reach` bytes further on.
    pub fn place_within(&self, memory: &Memory, address: u64, reach: u64) -> Place {
        let Some(image) = self.image_at(memory, address) else { return Place::default() };
        let base = image.range().start;
        let object = self.file_of(&image);
        let (offset, symbols) = (address - base, object.as_ref().map_or(image.symbols(), |object| object.symbols()));
        let lines_at = |offset| Some(object.as_ref()?.source_lines(offset)).filter(|lines| !lines.is_empty());
        Place {
            function: symbols.function_at(offset).map(|symbol| (symbol.name.clone(), offset - symbol.address)),
            lines: (offset..=offset + reach).step_by(4).find_map(lines_at).unwrap_or_default(),
        }
    }
}

/// The file of the image at `base`, through the list that the runtime keeps for debuggers: an `r_debug` whose
/// `link_map`s have URIs for names (`AMDGPUUsage`, "Loaded Code Object Path Uniform Resource Identifier").
fn original(r_debug: u64, base: u64) -> Option<CodeObject> {
    const MOST_LINKS: usize = 100_000;
    const LARGEST_FILE: u64 = 1 << 32;
    // The list may be stale or changing, and reading through /proc turns a bad pointer into an error.
    let process = File::open("/proc/self/mem").ok()?;
    let word = |address: u64| {
        let mut bytes = [0; 8];
        process.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
    };
    let links = std::iter::successors(word(r_debug.wrapping_add(8)), |link| word(link.wrapping_add(24)));
    let link = links.take(MOST_LINKS).find(|&link| word(link) == Some(base))?;
    let mut text = [0; 3 * 4096];
    let length = process.read_at(&mut text, word(link.wrapping_add(8))?).ok()?;
    let uri = std::ffi::CStr::from_bytes_until_nul(&text[..length]).ok()?.to_str().ok()?;

    let (location, range) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
    let file = match location.strip_prefix("file://") {
        Some(path) => File::open(percent_decode(path)?).ok()?,
        None => process,
    };
    let (offset, size) = match range.strip_prefix("offset=").and_then(|range| range.split_once("&size=")) {
        Some((offset, size)) => (number(offset)?, number(size)?),
        None => (0, file.metadata().ok()?.len()),
    };
    let mut bytes = vec![0; (size <= LARGEST_FILE).then_some(size)? as usize];
    file.read_exact_at(&mut bytes, offset).ok()?;
    CodeObject::parse(bytes).ok()
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

fn percent_decode(text: &str) -> Option<OsString> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Some(OsString::from_vec(bytes))
}
