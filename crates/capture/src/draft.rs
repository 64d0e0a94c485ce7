//! Writing a capture, which has no name in its folder until it is whole.

use std::ffi::CString;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::chunk::{Kind, LARGEST_PIECE, MAGIC, Writer};
use crate::{Description, EXTENSION, Result, VERSION, pieces};

/// A capture that is written but not yet named. Dropping it, or a crash, leaves nothing.
pub struct Draft {
    file: File,
    folder: PathBuf,
    /// A hidden name, on file systems that have no nameless files.
    stand_in: Option<TempPath>,
}

impl Draft {
    /// Writes a description, the code objects with their load addresses, and the mappings, which `read` fetches.
    pub fn new(
        folder: &Path,
        description: &Description,
        code: &[(u64, &[u8])],
        mut read: impl FnMut(u64, &mut [u8]),
    ) -> Result<Self> {
        description.check()?;
        let (file, stand_in) = nameless_file(folder)?;
        let mut writer = Writer(BufWriter::new(file));
        writer.0.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &[0; 12]].concat())?;
        writer.put_json(Kind::Description, description)?;
        code.iter().try_for_each(|&(base, bytes)| writer.put(Kind::Code, base, bytes))?;
        let (zeros, mut bytes) = (vec![0; LARGEST_PIECE], vec![0; LARGEST_PIECE]);
        for (address, size) in description.extents().into_iter().flat_map(pieces) {
            read(address, &mut bytes[..size]);
            writer.put_changes(Kind::Before, address, &zeros[..size], &bytes[..size])?;
        }
        let file = writer.commit()?;
        file.sync_data()?;
        Ok(Self { file, folder: folder.into(), stand_in })
    }

    /// Names it `STEM.capture`, or `STEM.2.capture` and so on, since no file is ever replaced.
    pub fn publish(mut self, stem: &str) -> Result<PathBuf> {
        let mut path = self.folder.join(format!("{stem}.{EXTENSION}"));
        for copy in 2u64.. {
            match self.link(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    path.set_file_name(format!("{stem}.{copy}.{EXTENSION}"));
                }
                result => {
                    result?;
                    break;
                }
            }
        }
        Ok(path)
    }

    #[allow(unsafe_code, reason = "the standard library can't give a nameless file a name")]
    fn link(&mut self, path: &Path) -> io::Result<()> {
        if let Some(stand_in) = self.stand_in.take() {
            return stand_in.persist_noclobber(path).map_err(|failure| {
                self.stand_in = Some(failure.path);
                failure.error
            });
        }
        let from = CString::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        let to = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: both are C strings that outlive the call.
        match unsafe {
            libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn nameless_file(folder: &Path) -> io::Result<(File, Option<TempPath>)> {
    if let Ok(file) = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder) {
        return Ok((file, None));
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(".wavetank-").permissions(Permissions::from_mode(0o666));
    let (file, path) = builder.tempfile_in(folder)?.into_parts();
    Ok((file, Some(path)))
}
