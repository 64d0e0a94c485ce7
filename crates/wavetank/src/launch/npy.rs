//! numpy's `.npy` files. The data moves straight between the file and guest memory.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use wavetank_api::element::Element;
use wavetank_device::{Buffer, Device};
use wavetank_npy::LARGEST_HEADER;

/// Reads an array into a new buffer. Also returns its element type, and its header for saving one like it.
pub fn load(path: &Path, device: &Device, label: &str) -> Result<(Buffer, Option<Element>, Vec<u8>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let mut start = Vec::new();
    (&file).take(LARGEST_HEADER as u64).read_to_end(&mut start).with_context(unreadable)?;
    let layout = wavetank_npy::parse(&start)?;
    let (header_size, size) = (layout.header_size, layout.data_size);

    let truncated = || format!("the file is truncated: its header promises {size} bytes of data");
    let metadata = file.metadata()?;
    ensure!(!metadata.is_file() || metadata.len().saturating_sub(header_size as u64) >= size, truncated());
    let mut buffer = Buffer::new(device, size, label)?;
    match start[header_size..].chain(&mut file).read_exact(&mut buffer.bytes_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!(truncated()),
        result => result.with_context(unreadable)?,
    }
    layout.swap_big_endian(&mut buffer.bytes_mut());
    let element = layout.number_type().and_then(|(kind, size)| Element::from_numpy(kind, size));
    Ok((buffer, element, start[..header_size].to_vec()))
}

/// Puts a buffer's bytes in the order that a header from [`load`] gives.
pub fn restore_byte_order(header: &[u8], data: &mut [u8]) {
    wavetank_npy::parse(header).expect("it has been parsed or made here").swap_big_endian(data);
}
