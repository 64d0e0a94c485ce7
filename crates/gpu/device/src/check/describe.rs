//! Findings in words, in the style of rustc's errors.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use wavetank_check::{Allocation, Finding, Kind, Party, WaveName};
use wavetank_machine::{Cause, Denial};
use wavetank_object::{SourceLine, abbreviated_name};

use super::{Access, Site};
use crate::diagnostic::{Subject, describe_wave, note};
use crate::schedule::{Standing, Stop, WaveId, WaveReport};

const MOST_WAITING_PLACES: usize = 6;
/// A spinning wave stops at the head of its loop, which compilers often give no line. The body follows it.
const LOOP_REACH: u64 = 64;
const LARGEST_SOURCE_FILE: u64 = 16 << 20;
const LONGEST_SOURCE_LINE: usize = 200;

/// `serial` is that of the dispatch that `subject` is about.
pub(super) fn describe(subject: &Subject, serial: u64, finding: &Finding, sources: &mut Sources) -> Site {
    let (kind, kernel) = (finding.kind.name(), abbreviated_name(subject.kernel));
    let mut lines = vec![format!("error[{kind}]: {}", finding.summary), format!("  in kernel `{kernel}`")];
    let reach = if finding.kind == Kind::Deadlock { LOOP_REACH } else { 0 };
    let accesses: Vec<Access> = finding
        .parties
        .iter()
        .map(|party| describe_party(subject, serial, party, reach, sources, &mut lines))
        .collect();
    if let Some(Allocation { range, label, freed }) = &finding.allocation {
        let (size, state) = (range.end - range.start, if *freed { ", and has been freed" } else { "" });
        lines.push(note("note", &format!("{label} has {size} bytes, at {:#x}..{:#x}{state}", range.start, range.end)));
    }
    lines.extend(finding.notes.iter().map(|text| note("note", text)));
    if finding.count > 1 {
        lines.push(note("note", &format!("seen {} times in this dispatch", finding.count)));
    }
    lines.push(note("help", &finding.help));

    let mut source = Vec::new();
    for line in accesses.iter().flat_map(|access| &access.source) {
        if !source.contains(line) {
            source.push(line.clone());
        }
    }
    let (kernel, summary, message) = (subject.kernel.into(), finding.summary.clone(), lines.join("\n"));
    Site { kind: kind.into(), kernel, count: finding.count, source, summary, accesses, message }
}

fn describe_party(
    subject: &Subject,
    serial: u64,
    party: &Party,
    reach: u64,
    sources: &mut Sources,
    lines: &mut Vec<String>,
) -> Access {
    let place = subject.code.place_within(subject.memory, party.pc, reach);
    let instruction = subject.instruction(party.pc, &place);
    let who = party.wave.map(|WaveName { dispatch, workgroup, wave }| {
        let id = WaveId { workgroup, wave };
        if dispatch == serial {
            let item = party.lane.map(|lane| (lane, subject.plan.work_item(workgroup, wave, lane)));
            format!(", by {}", describe_wave(id, item))
        } else {
            let lane = party.lane.map(|lane| format!(", lane {lane}")).unwrap_or_default();
            format!(", by {}{lane} of another dispatch", describe_wave(id, None))
        }
    });
    lines.extend(["   |".into(), format!("   | {}{}:", party.role, who.unwrap_or_default())]);
    for (depth, line) in place.lines.iter().enumerate() {
        lines.push(format!("  --> {}{line}", if depth == 0 { "" } else { "inlined at " }));
        lines.extend(sources.text_of(line).map(|text| format!("   |     {text}")));
    }
    lines.push(format!("   |     {instruction}"));
    Access {
        role: party.role.clone(),
        instruction,
        source: place.lines.iter().map(|line| format!("{}:{}", line.file, line.line)).collect(),
        workgroup: party.wave.map(|name| name.workgroup),
        wave: party.wave.map(|name| name.wave),
        lane: party.lane,
    }
}

/// The lines of the source files that findings have pointed into.
#[derive(Default)]
pub(super) struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    /// The line itself, if its file is still where it was compiled.
    fn text_of(&mut self, line: &SourceLine) -> Option<String> {
        let read = || {
            fs::metadata(&line.file).ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE_FILE)?;
            let bytes = fs::read(&line.file).ok()?;
            Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(String::from).collect())
        };
        let lines = self.0.entry(line.file.clone()).or_insert_with(|| read().unwrap_or_default());
        let text = lines.get((line.line as usize).checked_sub(1)?)?.trim();
        Some(text.chars().map(|it| if it.is_control() { ' ' } else { it }).take(LONGEST_SOURCE_LINE).collect())
    }
}

/// The finding that the early end of a dispatch amounts to, if any.
pub(crate) fn finding_of_stop(subject: &Subject, serial: u64, stop: &Stop, waves: &[WaveReport]) -> Option<Finding> {
    let name = |id: WaveId| Some(WaveName { dispatch: serial, workgroup: id.workgroup, wave: id.wave });
    let finding = |kind, summary: &str, parties, notes, help: &str| {
        Some(Finding { kind, summary: summary.into(), parties, allocation: None, notes, help: help.into(), count: 1 })
    };
    let (summary, help) = match stop {
        Stop::Fault(wave, fault) => {
            let Cause::Memory { denial, address, bytes, write, lane } = fault.cause else { return None };
            let role = format!("{bytes}-byte {}", if write { "write" } else { "read" });
            let (summary, notes, help) = match denial {
                Denial::Unmapped => (
                    format!("{role} at {address:#x}, which isn't in the GPU's memory"),
                    subject.neighbourhood(address),
                    "check the index, and that the pointer is to live memory that this GPU can reach",
                ),
                Denial::PastScratch => (
                    format!("{role} at offset {address:#x} of the work-item's scratch"),
                    vec![format!("each work-item has {} bytes of scratch", subject.plan.scratch_per_lane)],
                    "look for a bad index into a local array, or for deep recursion",
                ),
                Denial::ReadOnly | Denial::MisalignedAtomic => return None,
            };
            let parties = vec![Party { pc: fault.pc, role, wave: name(*wave), lane }];
            return finding(Kind::OutOfBounds, &summary, parties, notes, help);
        }
        Stop::Deadlock => (
            "all waves of a workgroup wait at barriers that none of them can complete",
            "make every wave signal each barrier that another waits for",
        ),
        Stop::Stalled => (
            "every wave waits, and neither a kernel nor the host can end the wait",
            "make sure that whoever is to write the awaited value runs, and doesn't wait for this kernel first",
        ),
        _ => return None,
    };
    let mut groups: BTreeMap<(Standing, u64), (usize, WaveId)> = BTreeMap::new();
    for wave in waves {
        let (count, first) = groups.entry((wave.standing, wave.pc)).or_insert((0, wave.id));
        (*count, *first) = (*count + 1, wave.id.min(*first));
    }
    let parties = groups.into_iter().take(MOST_WAITING_PLACES).map(|((standing, pc), (count, first))| {
        let role = format!("{} ({count} wave{})", standing.doing(), if count == 1 { "" } else { "s" });
        Party { pc, role, wave: name(first), lane: None }
    });
    let (total, most) = (subject.plan.grid.cluster_count, subject.plan.capacity);
    let crowded = (total > most).then(|| format!("the GPU holds at most {most} of the {total} workgroups at once"));
    finding(Kind::Deadlock, summary, parties.collect(), crowded.into_iter().collect(), help)
}
