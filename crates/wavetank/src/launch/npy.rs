//! numpy's `.npy` files. The data moves straight between the file and guest memory.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use wavetank_device::{Buffer, Device};
use wavetank_npy::{LARGEST_HEADER, Layout};

/// Reads an array into a new buffer. Also returns the file's header, for saving an array of the same kind.
pub fn load(path: &Path, device: &Device, label: &str) -> Result<(Buffer, Vec<u8>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let mut start = Vec::new();
    (&file).take(LARGEST_HEADER as u64).read_to_end(&mut start).with_context(unreadable)?;
    let Layout { header_size, data_size: size } = wavetank_npy::parse(&start)?;

    let truncated = || format!("the file is truncated: its header promises {size} bytes of data");
    let metadata = file.metadata()?;
    ensure!(!metadata.is_file() || metadata.len().saturating_sub(header_size as u64) >= size, truncated());
    let mut buffer = Buffer::new(device, size, label)?;
    match start[header_size..].chain(&mut file).read_exact(buffer.bytes_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!(truncated()),
        result => result.with_context(unreadable)?,
    }
    Ok((buffer, start[..header_size].to_vec()))
}
