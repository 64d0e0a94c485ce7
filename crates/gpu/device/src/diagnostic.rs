//! Messages for dispatches that end early, in the style of rustc's.

use std::collections::BTreeMap;
use std::time::Duration;

use wavetank_ir::Stop as Refusal;
use wavetank_isa::Target;
use wavetank_machine::{Cause, Denial, Fault, Memory};
use wavetank_object::{abbreviated_name, short_name};

use crate::code_map::{CodeMap, Place};
use crate::plan::Plan;
use crate::schedule::{Standing, Stop, WaveId, WaveReport};
use crate::{Failure, FailureKind};

const MOST_PLACES_LISTED: usize = 12;
/// An address below this is taken for a null pointer plus an offset.
const NULL_REGION: u64 = 1 << 16;

/// The dispatch that a message is about.
pub(crate) struct Subject<'a> {
    pub kernel: &'a str,
    pub target: Target,
    pub plan: &'a Plan,
    pub memory: &'a Memory,
    pub code: &'a CodeMap,
    pub timeout: Option<Duration>,
}

impl Subject<'_> {
    pub fn explain(&self, stop: Stop, waves: &[WaveReport], clusters_done: u64) -> Failure {
        let kernel = format!("kernel `{}`", abbreviated_name(self.kernel));
        let (kind, lines) = match stop {
            Stop::Fault(wave, fault) => self.fault(&kernel, wave, *fault),
            Stop::Trap { wave, pc, exec } => {
                let lane = (exec != 0).then(|| exec.trailing_zeros());
                let mut lines = self.site(format!("{kernel} trapped"), pc, wave, lane);
                lines.push(note("help", "a failed assert, abort() or __builtin_trap() does this"));
                (FailureKind::Trap, lines)
            }
            Stop::Timeout => {
                let seconds = self.timeout.unwrap_or_default().as_secs_f64();
                let headline = format!("{kernel} ran longer than the time limit of {seconds} s");
                (FailureKind::Timeout, self.census(headline, waves, clusters_done))
            }
            Stop::Deadlock => {
                let headline = format!("deadlock in {kernel}: all waves of a workgroup wait at barriers");
                (FailureKind::Deadlock, self.census(headline, waves, clusters_done))
            }
            Stop::Stalled => {
                let headline = format!("deadlock in {kernel}: all waves wait for memory that nothing can change");
                (FailureKind::Deadlock, self.census(headline, waves, clusters_done))
            }
            Stop::Cancelled => (FailureKind::Cancelled, vec![format!("{kernel} was cancelled")]),
            Stop::NoScratch(cause) => (FailureKind::OutOfResources, vec![format!("no scratch for {kernel}: {cause}")]),
            Stop::Bug => (FailureKind::OutOfResources, vec![format!("wavetank itself failed while running {kernel}")]),
        };
        Failure { kind, message: format!("error: {}", lines.join("\n")) }
    }

    fn fault(&self, kernel: &str, wave: WaveId, Fault { pc, cause }: Fault) -> (FailureKind, Vec<String>) {
        let site = |headline: String, lane| self.site(headline, pc, wave, lane);
        match cause {
            Cause::Memory { address, lane, .. } if let Some(doing) = crate::services::wanted_at(self.code, address) => {
                let mut lines =
                    site(format!("{kernel} {doing}, which needs a GPU runtime, and this launch has none"), lane);
                lines.push(note(
                    "help",
                    "run the whole program with `wavetank run`, which also shows a print's or an assert's text",
                ));
                (FailureKind::Trap, lines)
            }
            Cause::Memory { denial, address, bytes, write, lane } => {
                let access = format!("{bytes}-byte {}", if write { "write" } else { "read" });
                let problem = match denial {
                    Denial::Unmapped => format!("at {address:#x}, which isn't in the GPU's memory"),
                    Denial::ReadOnly => format!("at {address:#x}, which is read-only"),
                    Denial::MisalignedAtomic => format!("at {address:#x}, which isn't aligned as an atomic must be"),
                    Denial::PastScratch => format!("at offset {address:#x} of the work-item's scratch"),
                };
                let mut lines = site(format!("memory fault in {kernel}: {access} {problem}"), lane);
                if denial == Denial::PastScratch {
                    let size = self.plan.scratch_per_lane;
                    lines.push(note("note", &format!("each work-item has {size} bytes of scratch")));
                    lines.push(note("help", "look for a bad index into a local array, or for deep recursion"));
                } else {
                    lines.extend(self.surroundings(address));
                }
                (FailureKind::Memory { address, write }, lines)
            }
            Cause::Fetch => {
                let mut lines = vec![format!("{kernel} jumped to {pc:#x}, which isn't in the GPU's memory")];
                lines.push(note("note", &describe_wave(wave, None)));
                lines.extend(self.surroundings(pc));
                (FailureKind::Memory { address: pc, write: false }, lines)
            }
            Cause::Instruction(Refusal::Illegal(what)) => {
                let mut lines = site(format!("illegal instruction in {kernel}: {what}"), None);
                let advice =
                    format!("check that the code was built for {}, and that it ends with s_endpgm", self.target);
                lines.push(note("help", &advice));
                (FailureKind::IllegalInstruction, lines)
            }
            Cause::Instruction(Refusal::Unsupported(what)) => {
                (FailureKind::IllegalInstruction, site(format!("unsupported instruction in {kernel}: {what}"), None))
            }
            Cause::Host(cause) => {
                (FailureKind::OutOfResources, site(format!("cannot go on with {kernel}: {cause}"), None))
            }
        }
    }

    /// A headline, then the source line, the instruction and the wave.
    fn site(&self, headline: String, pc: u64, wave: WaveId, lane: Option<u32>) -> Vec<String> {
        let place = self.code.place(self.memory, pc);
        let mut lines = vec![headline];
        lines.extend(place.lines.first().map(|line| format!("  --> {line}")));
        lines.extend(["   |".into(), format!("   | {}", self.instruction(pc, &place)), "   |".into()]);
        lines.extend(place.lines.iter().skip(1).map(|caller| note("note", &format!("inlined at {caller}"))));
        let item = lane.map(|lane| (lane, self.plan.work_item(wave.workgroup, wave.wave, lane)));
        lines.push(note("note", &describe_wave(wave, item)));
        lines
    }

    /// `function+0x1c: disassembly`.
    pub fn instruction(&self, pc: u64, place: &Place) -> String {
        let memory = self.memory.pin();
        let bytes = &memory.code(pc, wavetank_isa::LONGEST_INSTRUCTION).unwrap_or_default();
        let text = match (wavetank_isa::decode(self.target, self.plan.wave_size, bytes), bytes.first_chunk()) {
            (Ok(instruction), _) => instruction.to_string(),
            (Err(_), Some(&word)) => format!(".long {:#010x}", u32::from_le_bytes(word)),
            (Err(_), None) => "(no code)".into(),
        };
        match &place.function {
            Some((name, offset)) => format!("{}+{offset:#x}: {text}", short_name(name)),
            None => format!("{pc:#x}: {text}"),
        }
    }

    fn surroundings(&self, address: u64) -> Vec<String> {
        let null = (address < NULL_REGION).then(|| note("help", "this looks like a null pointer"));
        self.neighbourhood(address).iter().map(|text| note("note", text)).chain(null).collect()
    }

    /// How an address lies to the nearest allocation.
    pub fn neighbourhood(&self, address: u64) -> Vec<String> {
        let memory = self.memory.pin();
        let nearest = memory.nearest(address).map(|mapping| {
            let (start, end) = (mapping.range.start, mapping.range.end);
            let relation = match address {
                _ if address < start => format!("{} bytes before it", start - address),
                _ if address >= end => format!("at offset {}, past its last page", address - start),
                _ => format!("at offset {}", address - start),
            };
            let allocation = format!("the nearest allocation is {}, at {start:#x}..{end:#x}", mapping.label);
            [allocation, format!("the address is {relation}")]
        });
        nearest.into_iter().flatten().collect()
    }

    /// A headline, then the unfinished waves, grouped by where they stand.
    fn census(&self, headline: String, waves: &[WaveReport], clusters_done: u64) -> Vec<String> {
        let mut groups: BTreeMap<(Standing, u64), (usize, WaveId)> = BTreeMap::new();
        for wave in waves {
            let (count, first) = groups.entry((wave.standing, wave.pc)).or_insert((0, wave.id));
            (*count, *first) = (*count + 1, wave.id.min(*first));
        }
        let mut lines = vec![headline];
        for (&(standing, pc), &(count, first)) in groups.iter().take(MOST_PLACES_LISTED) {
            let doing = standing.doing();
            let (plural, first_is) = if count == 1 { ("", "") } else { ("s", "the first is ") };
            let place = self.code.place(self.memory, pc);
            lines.push("   |".into());
            lines.push(format!("   | {count} wave{plural} {doing} ({first_is}{})", describe_wave(first, None)));
            lines.push(format!("   |     {}", self.instruction(pc, &place)));
            lines.extend(place.lines.iter().map(|line| format!("   |     at {line}")));
        }
        lines.push("   |".into());
        if groups.len() > MOST_PLACES_LISTED {
            lines.push(note("note", &format!("waves stand at {} more places", groups.len() - MOST_PLACES_LISTED)));
        }
        let (size, total) = (u128::from(self.plan.grid.cluster_size()), u128::from(self.plan.grid.cluster_count));
        let done = u128::from(clusters_done);
        lines.push(note("note", &format!("{} of {} workgroups had finished", done * size, total * size)));
        lines
    }
}

pub(crate) fn note(kind: &str, text: &str) -> String {
    format!("   = {kind}: {text}")
}

pub(crate) fn describe_wave(WaveId { workgroup: [x, y, z], wave }: WaveId, lane: Option<(u32, [u32; 3])>) -> String {
    let lane = lane.map(|(lane, [x, y, z])| format!(", lane {lane}, which is work-item ({x}, {y}, {z})"));
    format!("workgroup ({x}, {y}, {z}), wave {wave}{}", lane.unwrap_or_default())
}
