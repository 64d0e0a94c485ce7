//! What a dispatch has done to memory that the host can reach, by the marks that it has left in the shadow.

use std::ops::Range;

use rustc_hash::FxHashSet;
use wavetank_device::tool::Watch;
use wavetank_device::{Program, Running};
use wavetank_ir::Scope;
use wavetank_isa::{Generation, Instruction, LONGEST_INSTRUCTION, decode};
use wavetank_lift::ordering::{completes_stores, releases};
use wavetank_machine::lock;

use super::Underway;
use crate::Checker;
use crate::memory::Regions;

/// The offset of `kernarg_size` in a kernel descriptor.
const KERNARG_SIZE: u64 = 8;
const MOST_ARGUMENT_BYTES: u32 = 4096;
/// How much is searched, smallest first, of the allocations that no argument points to.
const MOST_UNNAMED_BYTES: u64 = 4 << 20;
const MOST_FLAG_WORDS: u32 = 2;
/// How many bytes of code may lie between a release and the store of its flag.
const RELEASE_REACH: u64 = 96;

#[derive(Default)]
pub(super) struct Usage {
    /// Each run of pages, with the accesses of the host's that could conflict there.
    pub pages: Vec<(Range<u64>, Watch)>,
    /// Whether it has made a write that the host may poll for.
    pub has_signalled: bool,
}

/// A kernel's arguments, cut into words that may be pointers.
pub(super) fn argument_words(running: &Running) -> Option<Vec<u64>> {
    let Program::Descriptor(call) = &running.dispatch.program else { return None };
    let (memory, mut size) = (running.device.memory().pin(), [0; 4]);
    memory.read(call.descriptor + KERNARG_SIZE, &mut size).ok()?;
    let mut bytes = vec![0; u32::from_le_bytes(size).min(MOST_ARGUMENT_BYTES) as usize];
    memory.read(call.kernarg, &mut bytes).ok()?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
}

/// The allocations that are worth searching after a kernel with these arguments.
pub(super) fn candidates(mut all: Vec<Range<u64>>, arguments: &[u64]) -> Vec<Range<u64>> {
    let mut left = MOST_UNNAMED_BYTES;
    all.sort_unstable_by_key(|it| it.end - it.start);
    all.retain(|it| {
        arguments.iter().any(|word| (it.start..=it.end).contains(word))
            || left
                .checked_sub((it.end - it.start).next_multiple_of(super::PAGE))
                .inspect(|&rest| left = rest)
                .is_some()
    });
    all
}

impl Checker {
    pub(super) fn usage(&self, &Underway { stamp, ref ranges, ref running, .. }: &Underway) -> Usage {
        let mut small_stores = FxHashSet::default();
        let (mut usage, mut own, mut other) = (Usage::default(), 0..0, 0..0);
        let mut is_own = |wave: u64| {
            if !own.contains(&wave) && own.is_empty() && !other.contains(&wave) {
                let agent = lock(&self.history).of_wave(wave);
                *if agent.stamp == stamp { &mut own } else { &mut other } = agent.waves.clone();
            }
            own.contains(&wave)
        };
        Regions::default().each_page(&self.shadow, ranges.iter().cloned(), |page, part| {
            let marks = page.granules.iter().flat_map(|granules| granules.marks());
            let mut watch = Watch::Nothing;
            for mark in marks.filter(|mark| is_own(mark.wave())) {
                let class = mark.class();
                if class.writes() && mark.words.count_ones() <= MOST_FLAG_WORDS {
                    small_stores.extend(mark.site().checked_sub(1));
                }
                match (class.is_atomic(), class.writes()) {
                    (true, writes) => usage.has_signalled |= writes,
                    (false, writes) => watch = watch.max(if writes { Watch::Everything } else { Watch::Writes }),
                }
            }
            match usage.pages.last_mut() {
                Some((last, same)) if last.end == part.start && *same == watch => last.end = part.end,
                _ => usage.pages.extend((watch != Watch::Nothing).then_some((part, watch))),
            }
        });
        let sites = Vec::from_iter(small_stores.into_iter().map(|site| lock(&self.sites).all()[site as usize]));
        usage.has_signalled |= sites.iter().any(|site| may_set_flag(site.pc, running));
        usage
    }
}

/// Before gfx940 an atomic or volatile store has no bits of its own. What tells is a release shortly before it, or a
/// wait for it straight after.
fn may_set_flag(pc: u64, running: &Running) -> bool {
    let (target, memory) = (running.device.gpu().target, running.device.memory().pin());
    let decode = |at| decode(target, running.planned().wave_size, &memory.code(at, LONGEST_INSTRUCTION)?).ok();
    let marks_scopes = target.is_gfx94x() || target.generation() == Generation::Gfx12;
    let waits = |it: &Instruction| !marks_scopes && completes_stores(it) >= Some(Scope::Device);
    // gfx90a, which came with unified registers, has a write-back in every release to the host.
    let only_waits = !target.has_unified_vgprs();
    let mut before = (pc.saturating_sub(RELEASE_REACH)..pc).step_by(4).filter_map(decode);
    before.any(|it| releases(&it).is_some() || only_waits && waits(&it))
        || decode(pc).and_then(|store| decode(pc + u64::from(store.size))).is_some_and(|it| waits(&it))
}
