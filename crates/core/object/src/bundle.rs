//! Clang's offload bundles, plain and compressed. An executable has one for each translation unit, back to back.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::{Build, Error, LARGEST_CODE_OBJECT, Result, SPIRV};

pub(crate) const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";

pub(crate) const ZLIB: u16 = 0;
pub(crate) const ZSTD: u16 = 1;

const MOST_ENTRIES: u64 = 4096;
const LONGEST_ID: u64 = 4096;
const LARGEST_PADDING: u64 = 1 << 20;
/// What a compressed bundle may unpack to. Only the entries that are asked for are kept in memory.
const LARGEST_UNPACKED: u64 = 1 << 36;

/// One translation unit's table of contents, and the means to get at its entries.
pub(crate) struct Bundle {
    file: Arc<fs::File>,
    entries: Entries,
    packing: Packing,
}

/// The entries for GPUs, one a target.
#[derive(Default)]
pub(crate) struct Entries(Vec<Entry>);

pub(crate) struct Entry {
    /// Of several for one processor, it is one whose needs are met, and that runs without XNACK.
    pub build: Build,
    /// In the file, or in what that unpacks to.
    offset: u64,
    size: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Packing {
    Plain,
    /// All entries are in one stream, which starts at `payload`.
    Whole {
        method: u16,
        payload: u64,
    },
    EachByZstd,
}

/// One line of a bundle's table.
pub(crate) struct Row {
    /// For example `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: String,
    pub offset: u64,
    pub size: u64,
}

impl Row {
    /// The target with its features, if the entry is for a GPU.
    pub fn target_id(&self) -> Option<&str> {
        let at = self.id.find("-gfx").or(self.id.find(&format!("-{SPIRV}"))).filter(|_| self.size != 0)?;
        Some(&self.id[at + 1..])
    }
}

/// The header of a compressed bundle.
pub(crate) struct Compression {
    pub method: u16,
    pub total_size: Option<u64>,
    pub plain_size: u64,
}

impl Compression {
    /// Reads what follows the magic.
    pub fn read(file: &mut impl Read) -> Result<Self> {
        let (version, method) = (integer::<2>(file)?, integer::<2>(file)? as u16);
        let (total_size, plain_size) = match version {
            1 => (None, integer::<4>(file)?),
            2 => (Some(integer::<4>(file)?), integer::<4>(file)?),
            3 => (Some(integer::<8>(file)?), integer::<8>(file)?),
            _ => return Err(Error::Unsupported(format!("its compressed bundle has the unknown version {version}"))),
        };
        Error::check_size("a compressed bundle unpacks to", plain_size, LARGEST_UNPACKED)?;
        let _hash = integer::<8>(file)?;
        Ok(Self { method, total_size, plain_size })
    }
}

impl Entries {
    /// `id` is a target with its features, such as `gfx90a:xnack-`.
    pub fn add(&mut self, id: &str, offset: u64, size: u64) {
        let mut entry = Entry { build: Build::from_id(id), offset, size };
        let Build { unmet, xnack, .. } = entry.build;
        match self.0.iter_mut().find(|other| other.build.processor == entry.build.processor) {
            Some(other) if other.build.unmet.is_some() => *other = entry,
            Some(other) if unmet.is_some() || other.build.xnack == xnack => {}
            Some(other) if other.build.xnack == Some(true) => {
                entry.build.xnack = None;
                *other = entry;
            }
            Some(other) => other.build.xnack = None,
            None => self.0.push(entry),
        }
    }
}

impl Bundle {
    pub fn of(file: Arc<fs::File>, entries: Entries, packing: Packing) -> Self {
        Self { file, entries, packing }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries.0
    }

    pub fn without(mut self, builds: &[Build]) -> Self {
        self.entries.0.retain(|entry| !builds.contains(&entry.build));
        self
    }

    /// Reads the tables of up to `most` bundles in the file range `start..end`, which has zeros between them.
    pub fn read_all(whole: fs::File, mut start: u64, end: u64, most: usize) -> Result<Vec<Self>> {
        let (whole, mut bundles) = (Arc::new(whole), Vec::new());
        let file = &mut BufReader::new(&*whole);
        while bundles.len() < most {
            file.seek(SeekFrom::Start(start))?;
            let rest = file.take(end - start).bytes();
            let Some((gap, _)) = rest.enumerate().find(|(_, byte)| !matches!(byte, Ok(0))) else { break };
            let (entries, packing, bundle_end) = Self::read(file, start + gap as u64)?;
            if bundle_end > end {
                return Err(Error::corrupt("an offload bundle reaches past its end"));
            }
            start = bundle_end;
            bundles.push(Self::of(whole.clone(), entries, packing));
        }
        Ok(bundles)
    }

    /// Also gives the file offset just past the bundle.
    fn read(file: &mut (impl BufRead + Seek), start: u64) -> Result<(Entries, Packing, u64)> {
        file.seek(SeekFrom::Start(start))?;
        if array(file)? != *COMPRESSED_MAGIC {
            file.seek(SeekFrom::Start(start))?;
            let (entries, size) = read_table(file, start)?;
            return Ok((entries, Packing::Plain, start.saturating_add(size)));
        }
        let Compression { method, total_size, plain_size } = Compression::read(file)?;
        let payload = file.stream_position()?;
        let mut plain = decompress(method, file)?;
        let (entries, size) = read_table(&mut plain, 0)?;
        if size > plain_size {
            return Err(Error::corrupt("an offload bundle reaches past its end"));
        }
        if total_size.is_none() {
            // The first version doesn't say where it ends; only the decompressor can tell.
            skip(&mut plain, plain_size)?;
        }
        drop(plain);
        let end = match total_size {
            Some(size) => start.saturating_add(size).max(payload),
            None => file.stream_position()?,
        };
        Ok((entries, Packing::Whole { method, payload }, end))
    }

    /// The contents of the entries whose target passes a test.
    pub fn extract(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Vec<u8>>> {
        let entries: Vec<&Entry> = self.entries().iter().filter(|entry| wanted(&entry.build.processor)).collect();
        for entry in &entries {
            Error::check_size("a code object in it takes", entry.size, LARGEST_CODE_OBJECT)?;
        }
        let file = &mut BufReader::new(&*self.file);
        if let Packing::Whole { method, payload } = self.packing
            && !entries.is_empty()
        {
            file.seek(SeekFrom::Start(payload))?;
            return unpack(&mut decompress(method, file)?, &entries);
        }
        let read = |entry: &&Entry| {
            file.seek(SeekFrom::Start(entry.offset))?;
            if let Packing::Plain = self.packing {
                return bytes(file, entry.size);
            }
            let (mut frame, mut plain) = (file.take(entry.size), Vec::new());
            decompress(ZSTD, &mut frame)?
                .take(LARGEST_CODE_OBJECT + 1)
                .read_to_end(&mut plain)
                .map_err(Error::corrupt)?;
            Error::check_size("a code object in it takes at least", plain.len() as u64, LARGEST_CODE_OBJECT)
                .map(|()| plain)
        };
        entries.iter().map(read).collect()
    }
}

/// Cuts entries out of a stream in one pass.
fn unpack(plain: &mut impl Read, entries: &[&Entry]) -> Result<Vec<Vec<u8>>> {
    let mut order: Vec<usize> = (0..entries.len()).collect();
    order.sort_by_key(|&index| entries[index].offset);
    let (mut contents, mut position) = (vec![Vec::new(); entries.len()], 0);
    for index in order {
        let Entry { offset, size, .. } = *entries[index];
        skip(plain, offset.checked_sub(position).ok_or_else(|| Error::corrupt("a bundle's entries overlap"))?)?;
        (contents[index], position) = (bytes(plain, size)?, offset + size);
    }
    // After the last entry, this brings zlib to its checksum.
    skip(plain, LARGEST_PADDING)?;
    Ok(contents)
}

fn skip(reader: &mut impl Read, most: u64) -> Result<()> {
    io::copy(&mut reader.take(most), &mut io::sink()).map(drop).map_err(Error::corrupt)
}

/// Reads a plain bundle's header. Returns its entries for GPUs, as if it lay at `start`, and its size.
fn read_table(reader: &mut impl Read, start: u64) -> Result<(Entries, u64)> {
    let ((rows, size), mut entries) = (read_rows(reader)?, Entries::default());
    for row in &rows {
        if let Some(id) = row.target_id() {
            entries.add(id, start.saturating_add(row.offset), row.size);
        }
    }
    Ok((entries, size))
}

/// The whole table of a plain bundle, and its size.
pub(crate) fn read_rows(reader: &mut impl Read) -> Result<(Vec<Row>, u64)> {
    let bad_header = || Error::corrupt("an offload bundle's header is damaged");
    if array(reader)? != *MAGIC {
        return Err(bad_header());
    }
    let count = Some(integer::<8>(reader)?).filter(|&count| count <= MOST_ENTRIES).ok_or_else(bad_header)?;
    let (mut rows, mut header_size, mut end) = (Vec::new(), MAGIC.len() as u64 + 8, 0);
    for _ in 0..count {
        let (offset, size, id_length) = (integer::<8>(reader)?, integer::<8>(reader)?, integer::<8>(reader)?);
        if id_length > LONGEST_ID {
            return Err(bad_header());
        }
        let id = String::from_utf8_lossy(&bytes(reader, id_length)?).into_owned();
        header_size += 24 + id_length;
        end = offset.saturating_add(size).max(end);
        rows.push(Row { id, offset, size });
    }
    Ok((rows, end.max(header_size)))
}

pub(crate) fn decompress<'a>(method: u16, payload: &'a mut impl BufRead) -> Result<Box<dyn Read + 'a>> {
    match method {
        ZLIB => Ok(Box::new(flate2::bufread::ZlibDecoder::new(payload))),
        ZSTD => Ok(Box::new(ruzstd::decoding::StreamingDecoder::new(payload).map_err(Error::corrupt)?)),
        _ => Err(Error::Unsupported(format!("its bundle is compressed by the unknown method {method}"))),
    }
}

/// Reads exactly `size` bytes, allocating only as they arrive, since the size may be damaged.
pub(crate) fn bytes(reader: &mut impl Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(size).read_to_end(&mut bytes).map_err(Error::corrupt)?;
    if (bytes.len() as u64) < size {
        return Err(Error::corrupt("an offload bundle ends too early"));
    }
    Ok(bytes)
}

pub(crate) fn array<const N: usize>(reader: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map_err(|error| Error::corrupt(format!("in a header: {error}")))?;
    Ok(bytes)
}

pub(crate) fn integer<const N: usize>(reader: &mut impl Read) -> Result<u64> {
    Ok(array::<N>(reader)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
