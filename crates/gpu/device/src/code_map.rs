//! Names and source lines for guest code addresses.
//!
//! Code that a [`Module`](crate::Module) loaded is known from the start. Code that a runtime loaded is recognised in
//! memory when first asked about, and its debug information is fetched from wherever the runtime got it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use wavetank_machine::Memory;
use wavetank_object::{CodeObject, LoadedImage, SourceLine, SymbolKind, Symbols};

use crate::loader_list::LoaderList;
use crate::{SourceFiles, lock};

const LARGEST_IMAGE_READ_FOR_VARIABLES: u64 = 8 << 20;

/// A code object in guest memory.
pub(crate) enum Image {
    Own {
        base: u64,
        object: Arc<CodeObject>,
    },
    /// With its file, once that has been asked for.
    Found(LoadedImage, OnceLock<Option<Arc<CodeObject>>>),
}

impl Image {
    pub fn range(&self) -> Range<u64> {
        match self {
            Self::Own { base, object } => *base..base + object.image_size(),
            Self::Found(image, _) => image.base..image.base.saturating_add(image.size),
        }
    }

    fn symbols(&self) -> &Symbols {
        match self {
            Self::Own { object, .. } => object.symbols(),
            Self::Found(image, _) => &image.symbols,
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
    loader_list: Mutex<LoaderList>,
    pub sources: SourceFiles,
}

impl CodeMap {
    fn images(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Image>>> {
        lock(&self.images)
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
        let mut images = self.images();
        let overlapping = images.range(..range.end).rev().take_while(|(_, image)| image.range().end > range.start);
        let first = overlapping.last().map_or(range.end, |(&base, _)| base);
        images.extract_if(first..range.end, |_, image| matches!(**image, Image::Found(..))).for_each(drop);
    }

    pub fn set_loader_list(&self, address: u64) {
        lock(&self.loader_list).address = address;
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
            Some(self.add(Image::Found(image, OnceLock::new())))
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

    /// The names and bytes of the variables in the image that holds an address, in order.
    pub fn variables(&self, memory: &Memory, address: u64) -> Vec<(String, Range<u64>)> {
        let Some(image) = self.image_at(memory, address) else { return Vec::new() };
        // Only its file names static variables.
        let Range { start: base, end } = image.range();
        let object = (end - base <= LARGEST_IMAGE_READ_FOR_VARIABLES).then(|| self.file_of(&image)).flatten();
        let symbols = object.as_ref().map_or(image.symbols(), |object| object.symbols()).iter();
        let variables = symbols.filter(|it| it.kind == SymbolKind::Data && it.size != 0 && !it.name.ends_with(".kd"));
        let start = |offset| base.saturating_add(offset);
        variables.map(|it| (it.name.clone(), start(it.address)..start(it.address.saturating_add(it.size)))).collect()
    }

    /// Whether a runtime keeps a list of the code that it has loaded.
    pub fn has_loader(&self) -> bool {
        lock(&self.loader_list).address != 0
    }

    pub fn file_of(&self, image: &Image) -> Option<Arc<CodeObject>> {
        match image {
            Image::Own { object, .. } => Some(object.clone()),
            Image::Found(found, file) => {
                let read = || lock(&self.loader_list).file_at(found.base).filter(|it| it.image_size() == found.size);
                file.get_or_init(|| read().map(Arc::new)).clone()
            }
        }
    }

    /// An instruction that has no line takes that of one up to `reach` bytes further on.
    pub fn place(&self, memory: &Memory, address: u64, reach: u64) -> Place {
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
