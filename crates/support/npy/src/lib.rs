//! The headers of numpy's `.npy` files. The data that follows a header is the caller's to move.

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

/// The most bytes before the data. numpy itself refuses headers a tenth of this size.
pub const LARGEST_HEADER: usize = 100_000;
/// numpy's limit.
pub const MOST_DIMENSIONS: usize = 64;
/// The parser backtracks, so each level of brackets can double its time. This allows records three deep.
const DEEPEST_NESTING: usize = 8;
const MAGIC: &[u8] = b"\x93NUMPY";
const NOT_NPY: &str = "it isn't an .npy file of numbers; write one with numpy.save";

/// Where the parts of a file lie.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The bytes before the data.
    pub header_size: usize,
    /// The bytes of data that the header promises.
    pub data_size: u64,
    dtype: DType,
}

impl Layout {
    /// numpy's letter for the kind of the elements, and their size, unless they are records.
    pub fn number_type(&self) -> Option<(char, usize)> {
        let DType::Plain(plain) = &self.dtype else { return None };
        Some((plain.type_char().to_str().chars().next()?, plain.num_bytes()?))
    }

    /// Turns the big-endian numbers in the array's data into little-endian ones, or back.
    pub fn swap_big_endian(&self, data: &mut [u8]) {
        swap(&self.dtype, data);
    }
}

/// `data` holds any number of values.
fn swap(dtype: &DType, data: &mut [u8]) {
    let size_of = |dtype: &DType| dtype.num_bytes().unwrap_or(0);
    match dtype {
        _ if data.is_empty() || !has_big_endian(dtype) => {}
        DType::Plain(plain) => {
            let width = match plain.type_char() {
                TypeChar::Complex => size_of(dtype) / 2,
                TypeChar::UnicodeStr => 4,
                TypeChar::ByteStr | TypeChar::RawData => 1,
                _ => size_of(dtype),
            };
            data.chunks_exact_mut(width.max(1)).for_each(<[u8]>::reverse);
        }
        DType::Array(_, element) => swap(element, data),
        DType::Record(fields) => {
            for mut record in data.chunks_exact_mut(size_of(dtype).max(1)) {
                for field in fields {
                    swap(&field.dtype, record.split_off_mut(..size_of(&field.dtype)).unwrap_or_default());
                }
            }
        }
    }
}

/// Reads the header in a file's first [`LARGEST_HEADER`] bytes. The array must be in C order.
pub fn parse(start: &[u8]) -> Result<Layout> {
    ensure!(!start.starts_with(b"PK"), "it is an .npz archive; write one array with numpy.save");
    check_nesting(header_text(start)?)?;
    let mut data = start;
    let header = NpyHeader::from_reader(&mut data).context(NOT_NPY)?;
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&size| size > 1).count() > 1 {
        bail!(
            "the array is in Fortran order, so it's unclear which layout the kernel should see; \
             save numpy.ascontiguousarray(a) for rows, or a.T for columns"
        );
    }
    let data_size = size(header.dtype().num_bytes().unwrap_or(usize::MAX), header.shape())?;
    Ok(Layout { header_size: start.len() - data.len(), data_size, dtype: header.dtype() })
}

/// The library allocates whatever length a file claims, so that is checked first.
fn header_text(start: &[u8]) -> Result<&[u8]> {
    const TRUNCATED: &str = "the file is truncated: it ends within its header";
    let (length, rest) = match *start.strip_prefix(MAGIC).context(NOT_NPY)? {
        [1, _, a, b, ref rest @ ..] => (usize::from(u16::from_le_bytes([a, b])), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => bail!(TRUNCATED),
    };
    let size = start.len() - rest.len() + length;
    ensure!(size <= LARGEST_HEADER, "its header claims {size} bytes, and the limit is {LARGEST_HEADER}");
    rest.get(..length).context(TRUNCATED)
}

fn check_nesting(text: &[u8]) -> Result<()> {
    let (mut depth, mut commas, mut quote, mut bytes) = (0usize, 0, None, text.iter().copied());
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(open), _) => quote = (byte != open).then_some(open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') => depth = depth.saturating_sub(1),
            (None, b',') => commas += 1,
            _ => {}
        }
        // Only a shape is a long list of things without quotes. In a field, each dimension is a level of recursion.
        commas = if quote.is_some() { 0 } else { commas };
        ensure!(depth <= DEEPEST_NESTING, "its header nests brackets over {DEEPEST_NESTING} deep, which is the limit");
        ensure!(commas <= MOST_DIMENSIONS + DEEPEST_NESTING, "a shape has at most {MOST_DIMENSIONS} dimensions");
    }
    Ok(())
}

fn has_big_endian(dtype: &DType) -> bool {
    match dtype {
        DType::Plain(plain) => plain.endianness() == Endianness::Big,
        DType::Array(_, element) => has_big_endian(element),
        DType::Record(fields) => fields.iter().any(|field| has_big_endian(&field.dtype)),
    }
}

/// An array's size in bytes.
pub fn size(element_size: usize, shape: &[u64]) -> Result<u64> {
    let size = shape.iter().try_fold(element_size as u64, |size, &length| size.checked_mul(length));
    size.context("the array is larger than any memory")
}

/// The header of a file in C order, padded to 64 bytes as the format asks.
pub fn header(npy_type: &str, shape: &[u64]) -> Vec<u8> {
    const PREFIX: usize = MAGIC.len() + 4;
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let text = format!("{{'descr': '{npy_type}', 'fortran_order': False, 'shape': ({shape}), }}");
    let width = (PREFIX + text.len() + 1).next_multiple_of(64) - PREFIX - 1;
    [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}
