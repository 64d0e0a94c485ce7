//! numpy's `.npy` files. The data moves straight between the file and guest memory.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order};
use wavetank_device::{Buffer, Device};

/// numpy itself refuses headers a tenth of this size.
const LARGEST_HEADER: u64 = 100_000;

/// Reads an array into a new buffer. Also returns the file's header, for saving an array of the same kind.
pub fn load(path: &Path, device: &Device, label: &str) -> Result<(Buffer, Vec<u8>)> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let mut start = Vec::new();
    (&file).take(LARGEST_HEADER).read_to_end(&mut start).with_context(unreadable)?;
    ensure!(!start.starts_with(b"PK"), "it is an .npz archive; write one array with numpy.save");

    let mut data = start.as_slice();
    let header =
        NpyHeader::from_reader(&mut data).context("it isn't an .npy file of numbers; write one with numpy.save")?;
    check_type(&header.dtype())?;
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&size| size > 1).count() > 1 {
        bail!(
            "the array is in Fortran order, so it's unclear which layout the kernel should see; \
             save numpy.ascontiguousarray(a) for rows, or a.T for columns"
        );
    }
    let size = size(header.dtype().num_bytes().unwrap_or(usize::MAX), header.shape())?;

    let truncated = || format!("the file is truncated: its header promises {size} bytes of data");
    let header_size = start.len() - data.len();
    let metadata = file.metadata()?;
    ensure!(!metadata.is_file() || metadata.len().saturating_sub(header_size as u64) >= size, truncated());
    let mut buffer = Buffer::new(device, size, label)?;
    match data.chain(&mut file).read_exact(buffer.bytes_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!(truncated()),
        result => result.with_context(unreadable)?,
    }
    Ok((buffer, start[..header_size].to_vec()))
}

fn check_type(dtype: &DType) -> Result<()> {
    match dtype {
        DType::Plain(plain) if plain.endianness() == Endianness::Big => {
            bail!("the array is big-endian, and the GPU little-endian; save a.astype(a.dtype.newbyteorder('<'))")
        }
        DType::Plain(_) => Ok(()),
        DType::Array(_, element) => check_type(element),
        DType::Record(fields) => fields.iter().try_for_each(|field| check_type(&field.dtype)),
    }
}

/// An array's size in bytes.
pub fn size(element_size: usize, shape: &[u64]) -> Result<u64> {
    let size = shape.iter().try_fold(element_size as u64, |size, &length| size.checked_mul(length));
    size.context("the array is larger than any memory")
}

/// The header of a file in C order, padded to 64 bytes as the format asks.
pub fn header(npy_type: &str, shape: &[u64]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    const PREFIX: usize = MAGIC.len() + 2;
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let text = format!("{{'descr': '{npy_type}', 'fortran_order': False, 'shape': ({shape}), }}");
    let width = (PREFIX + text.len() + 1).next_multiple_of(64) - PREFIX - 1;
    [MAGIC, &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}
