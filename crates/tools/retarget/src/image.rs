//! The original's loaded image, as data in the output.
//!
//! Code finds its constants and variables at fixed distances from itself, and tables hold the addresses of its
//! functions. So the whole image is kept as it was, and the addresses that the guest computes stay valid.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use object::{Object, ObjectSymbol};
use wavetank_object::{Symbol, SymbolKind};

use crate::Error;
use crate::source::Source;

/// Loading at an address with no zero byte shows which bytes depend on it.
const OTHER_BASE: u64 = 0x0101_0101_0101_0101;

pub fn has_variables(source: &Source) -> bool {
    variables(source).next().is_some()
}

/// Assembly text for the image. `defined` holds the names that earlier images took.
pub fn assembly(source: &Source, defined: &mut HashSet<String>) -> Result<String, Error> {
    let (image, start) = (&source.image, &source.image_symbol);
    let mut text = format!(".data\n.p2align 12\n.globl {start}\n.hidden {start}\n{start}:\n");
    let mut done = 0;
    for (at, address) in pointers(source)? {
        _ = writeln!(text, "{}.quad {start} + {}", byte_directives(&image[done..at]), address as i64);
        done = at + 8;
    }
    text += &byte_directives(&image[done..]);
    let file = object::File::parse(source.object.bytes())?;
    let exported = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.is_global());
    let exported: HashSet<&str> = exported.filter_map(|symbol| symbol.name().ok()).collect();
    for Symbol { name, address, size, .. } in variables(source).filter(|symbol| exported.contains(symbol.name.as_str()))
    {
        if name.contains(['"', '\\']) || name.contains(char::is_control) {
            return Err(Error::Failed(format!("the name of its variable {name:?} cannot be written in assembly")));
        }
        // Each translation unit has its own copy of a template's variable, and a runtime sets only the first.
        if defined.insert(name.clone()) {
            let name = format!("\"{name}\"");
            _ = writeln!(text, ".globl {name}\n.protected {name}\n.type {name}, @object");
            _ = writeln!(text, ".set {name}, {start} + {address}\n.size {name}, {size}");
        }
    }
    Ok(text)
}

/// Assembly text for some bytes.
pub fn byte_directives(bytes: &[u8]) -> String {
    const LINE: usize = 64;
    let (mut text, mut zeros) = (String::new(), 0);
    for line in bytes.chunks(LINE) {
        if line.iter().all(|&byte| byte == 0) {
            zeros += line.len();
            continue;
        }
        _ = write!(text, ".zero {}\n.byte {}", std::mem::take(&mut zeros), line[0]);
        for byte in &line[1..] {
            _ = write!(text, ",{byte}");
        }
        text.push('\n');
    }
    text + &format!(".zero {zeros}\n")
}

fn variables<'a>(source: &'a Source) -> impl Iterator<Item = &'a Symbol> {
    source.object.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Data && !symbol.name.ends_with(".kd"))
}

/// Where the loader writes addresses in the image, and what they are from its start.
pub fn pointers(source: &Source) -> Result<BTreeMap<usize, u64>, Error> {
    let mut moved = vec![0; source.image.len()];
    source.object.load(OTHER_BASE, &mut moved)?;
    let (mut pointers, mut at) = (BTreeMap::new(), 0);
    while let Some(distance) = source.image[at..].iter().zip(&moved[at..]).position(|(here, there)| here != there) {
        at += distance;
        let read = |image: &[u8]| image[at..].first_chunk().map(|&bytes| u64::from_le_bytes(bytes));
        match read(&source.image).zip(read(&moved)) {
            Some((here, there)) if there.wrapping_sub(here) == OTHER_BASE => pointers.insert(at, here),
            _ => return Err(Error::Failed(format!("it has a 32-bit absolute address at {at:#x}; link it first"))),
        };
        at += 8;
    }
    Ok(pointers)
}
