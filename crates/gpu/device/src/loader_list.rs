//! The list of loaded code objects that a runtime keeps for debuggers: an `r_debug` whose `link_map`s have URIs for
//! names (`AMDGPUUsage`, "Loaded Code Object Path Uniform Resource Identifier").

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

use wavetank_object::CodeObject;

const MOST_LINKS: usize = 1_000_000;
const LARGEST_FILE: u64 = 1 << 32;

/// The offset in `r_debug` of the first link, and those in a link of its name and neighbours. It starts with its base.
const FIRST: u64 = 8;
const NAME: u64 = 8;
const NEXT: u64 = 24;
const PREVIOUS: u64 = 32;

/// It remembers the links that it has seen, so that a program with many modules doesn't have them walked each time.
#[derive(Default)]
pub(crate) struct LoaderList {
    /// The address of the `r_debug`, or zero.
    pub address: u64,
    /// In the list's order. Any of them may have been freed since.
    links: Vec<u64>,
    by_base: HashMap<u64, u64>,
}

impl LoaderList {
    /// The file of the image that is loaded at `base`.
    pub fn file_at(&mut self, base: u64) -> Option<CodeObject> {
        // The list may be stale or changing, and reading through /proc turns a bad pointer into an error.
        let process = File::open("/proc/self/mem").ok()?;
        let link = self.find(&process, base).or_else(|| {
            self.links.clear();
            self.by_base.clear();
            self.find(&process, base)
        })?;
        read_file(process, link)
    }

    fn find(&mut self, process: &File, base: u64) -> Option<u64> {
        let first = self.address.wrapping_add(FIRST);
        let is_listed = |link: u64| {
            let pointer = |previous: u64| if previous == 0 { first } else { previous.wrapping_add(NEXT) };
            word(process, link.wrapping_add(PREVIOUS)).and_then(|it| word(process, pointer(it))) == Some(link)
        };
        // New links go at the end. The last one seen is read again, as its memory may hold another by now.
        while self.links.pop_if(|link| !is_listed(*link)).is_some() {}
        let mut next = self.links.pop().or_else(|| word(process, first));
        while let Some(link @ 1..) = next.filter(|_| self.links.len() < MOST_LINKS) {
            self.by_base.insert(word(process, link)?, link);
            self.links.push(link);
            next = word(process, link.wrapping_add(NEXT));
        }
        self.by_base.get(&base).copied().filter(|&link| word(process, link) == Some(base) && is_listed(link))
    }
}

fn word(process: &File, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    process.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
}

fn read_file(process: File, link: u64) -> Option<CodeObject> {
    let mut text = [0; 3 * 4096];
    let length = process.read_at(&mut text, word(&process, link.wrapping_add(NAME))?).ok()?;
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
