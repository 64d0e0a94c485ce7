//! What each of a session's processes uses of the GPUs, for the others to see.
//!
//! A process keeps its figures in a page of one shared file, and holds a lock on that page. Linux takes the lock away
//! however the process ends, and names its holder in the asker's own PID namespace.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetank_device::say;
use zerocopy::IntoBytes;

use crate::host::os;
use crate::host::pages::{self, PAGE};
use crate::node::{MOST_GPUS, Node};
use crate::session;

/// The file's name in a session's folder.
pub(crate) const LEDGER: &str = "wavetank-usage";

/// The bytes of a page that are locked: the first to claim it, and the second when it has been cleared.
const CLAIMED: u64 = 0;
const READY: u64 = 1;

/// What is kept for each GPU.
#[derive(Clone, Copy)]
pub(crate) enum Figure {
    DeviceBytes,
    HostBytes,
    Queues,
    RunningKernels,
    /// One more than the descriptor of the render node whose address space the process has taken.
    RenderNode,
}

const FIGURES: usize = Figure::RenderNode as usize + 1;

/// The figures of one living process.
pub(crate) struct Usage {
    /// 0 if this process can't see it.
    pub process: u32,
    figures: [[u64; FIGURES]; MOST_GPUS],
}

impl Usage {
    pub fn of(&self, node: Node, figure: Figure) -> u64 {
        self.figures[node.0][figure as usize]
    }
}

/// It is never closed, since that would end this process's lock.
fn ledger() -> Option<&'static File> {
    static FILE: OnceLock<Option<File>> = OnceLock::new();
    FILE.get_or_init(|| File::options().read(true).write(true).open(session::folder()?.join(LEDGER)).ok()).as_ref()
}

fn claim_page(ledger: &File) -> io::Result<&'static [AtomicU64]> {
    let mut page = 0;
    while !os::try_lock_byte(ledger, page + CLAIMED)? {
        page += PAGE;
    }
    ledger.write_all_at(&[0; PAGE as usize], page)?;
    os::try_lock_byte(ledger, page + READY)?;
    pages::words_of(ledger, page, PAGE)
}

/// One of this process's figures. A child that is forked after this has no GPU, and so changes none.
pub(crate) fn own(node: Node, figure: Figure) -> &'static AtomicU64 {
    static WORDS: OnceLock<&'static [AtomicU64]> = OnceLock::new();
    static UNSEEN: [AtomicU64; FIGURES * MOST_GPUS] = [const { AtomicU64::new(0) }; _];
    let claim = || {
        ledger().ok_or(io::ErrorKind::NotFound.into()).and_then(claim_page).unwrap_or_else(|error| {
            say(format_args!("warning: other processes can't see what this one uses of the GPU: {error}"));
            &UNSEEN
        })
    };
    &WORDS.get_or_init(claim)[node.0 * FIGURES + figure as usize]
}

/// While it lives, one of this process's figures is that much higher.
pub(crate) struct Counted(&'static AtomicU64, u64);

impl Counted {
    pub fn new(node: Node, figure: Figure, amount: u64) -> Self {
        let count = own(node, figure);
        count.fetch_add(amount, Relaxed);
        Self(count, amount)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// Of every process that uses the GPUs, this one included.
pub(crate) fn of_all() -> Vec<Usage> {
    let Some(ledger) = ledger() else { return Vec::new() };
    let pages = (0..ledger.metadata().map_or(0, |it| it.len())).step_by(PAGE as usize);
    let read = |page| {
        let mut usage = Usage { process: os::holder_of_byte(ledger, page + READY)?, figures: Default::default() };
        ledger.read_exact_at(usage.figures.as_mut_bytes(), page).ok().map(|()| usage)
    };
    pages.filter_map(read).collect()
}

pub(crate) fn total(all: &[Usage], node: Node, figure: Figure) -> u64 {
    all.iter().fold(0, |sum, usage| sum.saturating_add(usage.of(node, figure)))
}
