//! ROCm's kpack archives, which hold the GPU code of programs and libraries that keep only a reference to it.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use serde::Deserialize;
use wavetank_isa::Target;

use crate::bundle::{Bundle, Entries, Packing, integer};
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8; 4] = b"KPAK";
pub(crate) const REFERENCE_SECTION: &[u8] = b".rocm_kpack_ref";
/// Stands for each target in a reference's paths.
const PLACEHOLDER: &str = "@GFXARCH@";
const LARGEST_TABLE: u64 = 1 << 30;

#[derive(Deserialize)]
struct Table {
    compression_scheme: Option<String>,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: u64,
    /// By host file and by target. The name of a host file may end in `#` and the number of a translation unit.
    toc: BTreeMap<String, BTreeMap<String, Member>>,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

#[derive(Deserialize)]
struct Member {
    ordinal: usize,
}

#[derive(Deserialize)]
struct Reference {
    kernel_name: String,
    kpack_search_paths: Vec<String>,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("in a kpack archive: {error}"))
}

/// A bundle for each translation unit of one host file, or of all.
pub(crate) fn read(file: fs::File, host: Option<&str>) -> Result<Vec<Bundle>> {
    let (file, mut magic) = (Arc::new(file), [0; 4]);
    let (length, reader) = (file.metadata()?.len(), &mut BufReader::new(&*file));
    reader.read_exact(&mut magic)?;
    let (version, table_offset) = (integer::<4>(reader)?, integer::<8>(reader)?);
    if magic != *MAGIC || table_offset >= length {
        return Err(damaged("its header is wrong"));
    } else if version != 1 {
        return Err(Error::Unsupported(format!("its kpack archive has the unknown version {version}")));
    }
    Error::check_size("a kpack archive's table takes", length - table_offset, LARGEST_TABLE)?;
    let mut text = vec![];
    reader.seek(SeekFrom::Start(table_offset)).and_then(|_| reader.read_to_end(&mut text))?;
    let table: Table = rmp_serde::from_slice(&text).map_err(damaged)?;
    let (blobs, packing) = match table.compression_scheme.as_deref() {
        None | Some("none") => (table.blobs, Packing::Plain),
        Some("zstd-per-kernel") => (frames(reader, table.zstd_offset, length)?, Packing::EachByZstd),
        Some(other) => return Err(Error::Unsupported(format!("its kpack archive has the unknown scheme `{other}`"))),
    };
    let is_wanted = |name: &str| host.is_none_or(|host| name.rsplit_once('#').map_or(name, |(name, _)| name) == host);
    let bundle = |members: BTreeMap<String, Member>| {
        let mut entries = Entries::default();
        for (id, Member { ordinal }) in members {
            let blob = blobs.get(ordinal).filter(|blob| blob.offset.saturating_add(blob.size) <= length);
            let Blob { offset, size } = blob.ok_or_else(|| damaged("an entry lies outside it"))?;
            entries.add(&id, *offset, *size);
        }
        Ok(Bundle::of(file.clone(), entries, packing))
    };
    table.toc.into_iter().filter(|(name, _)| is_wanted(name)).map(|(_, members)| bundle(members)).collect()
}

/// A count, and then each frame after its size.
fn frames(reader: &mut BufReader<&fs::File>, start: u64, length: u64) -> Result<Vec<Blob>> {
    reader.seek(SeekFrom::Start(start.min(length)))?;
    let (mut blobs, mut offset) = (vec![], start.saturating_add(4));
    for _ in 0..integer::<4>(reader)? {
        let size = integer::<4>(reader)?;
        reader.seek_relative(size as i64)?;
        blobs.push(Blob { offset: offset + 4, size });
        offset += 4 + size;
    }
    Ok(blobs)
}

/// The code that a host file's reference leads to, in all archives that are there.
pub(crate) fn follow(reference: &[u8], host: &Path) -> Result<Vec<Bundle>> {
    let reference: Reference = rmp_serde::from_slice(reference).map_err(damaged)?;
    let mut bundles: Vec<Bundle> = vec![];
    let mut targets = vec![];
    for path in archives(&reference, &host.canonicalize()?).into_iter().filter(|path| path.is_file()) {
        let in_archive = |error| Error::Archive(format!("cannot read its GPU code in {}: {error}", path.display()));
        let found = fs::File::open(&path).map_err(Error::from).and_then(|it| read(it, Some(&reference.kernel_name)));
        // As for the runtime, the first archive that has a target hides the others.
        let found = found.map_err(in_archive)?.into_iter().map(|bundle| bundle.without(&targets));
        let first = bundles.len();
        bundles.extend(found.collect::<Vec<_>>());
        targets.extend(bundles[first..].iter().flat_map(Bundle::entries).map(|entry| entry.build.clone()));
    }
    if targets.is_empty() {
        return Err(Error::Archive(format!(
            "its GPU code is kept in kpack archives, and none at {} has it\n\
             help: install the package for a GPU, or name its archive in ROCM_KPACK_PATH",
            reference.kpack_search_paths.join(" or ")
        )));
    }
    Ok(bundles)
}

/// Where the runtime would look.
fn archives(reference: &Reference, host: &Path) -> Vec<PathBuf> {
    let listed = |name| env::var_os(name).filter(|list| !list.is_empty()).map(|it| env::split_paths(&it).collect());
    if let Some(paths) = listed("ROCM_KPACK_PATH") {
        return paths;
    }
    let mut paths: Vec<PathBuf> = listed("ROCM_KPACK_PATH_PREFIX").unwrap_or_default();
    let ids = Target::all().flat_map(|target| {
        let with_ecc = [":sramecc+", ""].map(|ecc| format!("{target}{ecc}"));
        with_ecc.into_iter().flat_map(|id| [":xnack-", "", ":xnack+"].map(|xnack| format!("{id}{xnack}")))
    });
    let ids: Vec<String> = ids.collect();
    for path in &reference.kpack_search_paths {
        let count = if path.contains(PLACEHOLDER) { ids.len() } else { 1 };
        paths.extend(ids[..count].iter().map(|id| host.with_file_name("").join(path.replacen(PLACEHOLDER, id, 1))));
    }
    paths
}
