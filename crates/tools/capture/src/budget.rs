//! The room that is left for captures. All processes of a command share it, and the folder itself is their account.

use std::fs;
use std::path::Path;

use crate::format::EXTENSION;

/// The bytes that a folder's captures take, and how many files it has.
pub fn captured_bytes(folder: &Path) -> (u64, u64) {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.fold((0, 0), |(bytes, count), file| {
        let is_capture = file.path().extension().is_some_and(|extension| extension == EXTENSION);
        (bytes + file.metadata().ok().filter(|_| is_capture).map_or(0, |about| about.len()), count + 1)
    })
}

#[derive(Default)]
pub(super) struct Budget {
    used: u64,
    /// The folder is counted again when `used` gets here, so that counting costs little beside writing.
    next_count: u64,
    /// Set once a capture hasn't fitted. Each further attempt would take as long, and fail too.
    pub is_spent: bool,
}

impl Budget {
    pub fn room(&mut self, folder: &Path, limit: u64) -> u64 {
        const BYTES_A_FILE_COUNTED: u64 = 4096;
        if self.used >= self.next_count {
            let (bytes, files) = captured_bytes(folder);
            (self.used, self.next_count) = (bytes, bytes + files * BYTES_A_FILE_COUNTED);
        }
        limit.saturating_sub(self.used)
    }

    pub fn spend(&mut self, bytes: u64) {
        self.used += bytes;
    }
}
