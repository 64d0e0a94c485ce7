//! Memory that other processes can map: a memory file that plays the part of a dma-buf.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use wavetank_machine::lock;
use zerocopy::{FromZeros, IntoBytes};

use crate::errno::{Errno, Result};
use crate::host::client::structures;
use crate::host::os::{self, FileId};

/// The file's name carries what an importer must learn: `wavetank buffer GPU_ID FLAGS PROCESS TABLE`.
const NAME: &str = "wavetank buffer";
/// A file in which a process keeps the [`Metadata`] of the buffers that it made, each at a place given by its inode.
const TABLE_NAME: &str = "wavetank metadata";

structures! {
    /// What `GEM_METADATA` attaches to a buffer, for every process to see. ROCm 7 keeps an IPC handle's token there.
    struct Metadata { flags: u64, tiling: u64, size: u32, data: [u8; 256], padding: u32 }
}

pub(crate) struct SharedFile {
    pub file: File,
    pub id: FileId,
    pub size: u64,
    /// The GPU and flags of the allocation.
    pub gpu_id: u32,
    pub flags: u32,
    /// The process and descriptor of its maker's table.
    table: [u32; 2],
}

impl SharedFile {
    pub fn new(size: u64, gpu_id: u32, flags: u32) -> Result<Self> {
        static TABLE: Mutex<Option<File>> = Mutex::new(None);
        let table = match &mut *lock(&TABLE) {
            Some(table) => table.as_raw_fd(),
            none => none.insert(os::memory_file(TABLE_NAME)?).as_raw_fd(),
        };
        let file = os::memory_file(&format!("{NAME} {gpu_id} {flags} {} {table}", std::process::id()))?;
        file.set_len(size)?;
        Self::adopt(file)
    }

    /// Takes a file that [`Self::new`] made in any process.
    pub fn adopt(file: File) -> Result<Self> {
        let words = name_after(NAME, &descriptor_path(std::process::id(), file.as_raw_fd() as u32))?;
        let numbers: Vec<u32> = words.split_whitespace().map_while(|word| word.parse().ok()).collect();
        let [gpu_id, flags, process, table] = numbers[..] else { return Err(Errno::INVALID) };
        let id = os::file_id(file.as_raw_fd()).ok_or(Errno::INVALID)?;
        Ok(Self { id, size: file.metadata()?.len(), file, gpu_id, flags, table: [process, table] })
    }

    /// Opens one that another process holds.
    pub fn open(process: u32, fd: u32) -> Result<Self> {
        Self::adopt(open_named(NAME, [process, fd])?)
    }

    /// It lasts as long as the process that made the buffer.
    pub fn metadata(&self) -> Result<Metadata> {
        let mut metadata = Metadata::new_zeroed();
        if let Ok(table) = open_named(TABLE_NAME, self.table) {
            // Past the table's end, there is none.
            _ = table.read_at(metadata.as_mut_bytes(), self.place_in_table())?;
        }
        Ok(metadata)
    }

    pub fn set_metadata(&self, metadata: &Metadata) -> Result<()> {
        if metadata.size as usize > metadata.data.len() {
            return Err(Errno::INVALID);
        }
        match open_named(TABLE_NAME, self.table) {
            Ok(table) => Ok(table.write_all_at(metadata.as_bytes(), self.place_in_table())?),
            Err(_) if metadata.size == 0 => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn place_in_table(&self) -> u64 {
        u64::from(self.id.1 as u32) * size_of::<Metadata>() as u64
    }
}

fn descriptor_path(process: u32, fd: u32) -> String {
    if process == std::process::id() { format!("/proc/self/fd/{fd}") } else { format!("/proc/{process}/fd/{fd}") }
}

/// Opens a process's memory file. It looks at the name first, as a stale descriptor may be any kind of file by now.
fn open_named(name: &str, [process, fd]: [u32; 2]) -> Result<File> {
    let path = descriptor_path(process, fd);
    name_after(name, &path)?;
    Ok(File::options().read(true).write(true).open(path)?)
}

fn name_after(start: &str, descriptor: &str) -> Result<String> {
    let link = fs::read_link(descriptor)?;
    let rest = link.to_str().and_then(|link| link.strip_prefix("/memfd:")?.strip_prefix(start));
    rest.map(String::from).ok_or(Errno::INVALID)
}
