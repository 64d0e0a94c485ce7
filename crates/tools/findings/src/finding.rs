//! A bug as a tool has seen it, and as a finding that has names and source lines in place of addresses.

use serde::{Deserialize, Serialize};
use wavetank_device::tool::{Allocation, Life};
use wavetank_device::{Diagnostic, Running, WaveId};

use crate::name::shown_name;
use crate::{KnownBug, Rank};

/// One bug at one site, with the details of the first time that it happened in a dispatch.
#[derive(Clone, Debug, Default)]
pub struct Bug {
    /// The name of its kind.
    pub kind: String,
    /// One line that says what happened.
    pub summary: String,
    /// The instruction at which it showed, then the earlier one that it conflicts with, if any.
    pub parties: Vec<Party>,
    /// The party that all sites of one mistake share, if the others may differ: where an undefined value came from.
    pub root: Option<usize>,
    /// The global allocation that it concerns, or the nearest one.
    pub allocation: Option<Allocation>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What would fix it, if that is known.
    pub help: String,
    /// How many wave instructions showed it.
    pub count: u64,
}

/// An instruction that a [`Bug`] involves.
#[derive(Clone, Debug, Default)]
pub struct Party {
    /// Its address.
    pub pc: u64,
    /// Its part, such as "4-byte write".
    pub role: String,
    /// Who ran it.
    pub wave: WaveId,
    /// The lane in that wave.
    pub lane: Option<u32>,
    /// Whether that was a wave of an earlier dispatch.
    pub is_of_other_dispatch: bool,
    /// If it has no source line, it takes that of an instruction up to so many bytes further on.
    pub line_reach: u64,
}

/// One entry of the report's `findings`. The details are those of the first time that it happened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    /// The kind's name.
    pub kind: String,
    /// The kernel's mangled name.
    pub kernel: String,
    /// How many wave instructions showed it.
    pub count: u64,
    /// `path:line` of every access, with the callers of inlined code.
    pub source: Vec<String>,
    /// What happened, in one line.
    pub summary: String,
    /// The instructions involved.
    pub accesses: Vec<FindingAccess>,
    /// The whole diagnostic.
    pub message: String,
    /// Equal for the sites of one mistake, in any run.
    #[serde(default)]
    pub cause: String,
    /// The sites that have been folded into it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_sites: Vec<FindingSite>,
    /// The processes that have shown it, in order, if a launcher has numbered them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<Rank>,
    /// Present if it is a known bug of a library, and so doesn't fail the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<KnownBug>,
}

/// An instruction that a [`Finding`] involves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingAccess {
    /// Its part, such as "4-byte write".
    pub role: String,
    /// `function+offset: disassembly`.
    pub instruction: String,
    /// `path:line`, then those of the calls that it was inlined through.
    pub source: Vec<String>,
    /// Who ran it, where that is known.
    pub workgroup: Option<[u32; 3]>,
    /// The wave in that workgroup.
    pub wave: Option<u32>,
    /// The lane in that wave.
    pub lane: Option<u32>,
}

/// A further site of a [`Finding`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingSite {
    /// The kernel's mangled name.
    pub kernel: String,
    /// The instructions involved.
    pub accesses: Vec<FindingAccess>,
}

impl Bug {
    /// One that has not been counted yet.
    pub fn new(kind: &str, summary: impl Into<String>, parties: Vec<Party>, help: impl Into<String>) -> Self {
        Self { kind: kind.into(), summary: summary.into(), parties, help: help.into(), ..Self::default() }
    }

    pub(crate) fn describe(&self, running: &Running) -> Finding {
        let mut diagnostic = Diagnostic { code: Some(self.kind.clone()), ..Diagnostic::new(&self.summary) };
        let (mut accesses, mut source) = (Vec::new(), Vec::new());
        for &Party { pc, ref role, wave, lane, is_of_other_dispatch, line_reach } in &self.parties {
            let who =
                if is_of_other_dispatch { format!("{wave} of another dispatch") } else { running.who(wave, lane) };
            let spot = diagnostic.spots.push_mut(running.spot(pc, line_reach, format!("{role}, by {who}")));
            let lines: Vec<_> = spot.lines.iter().map(|(line, _)| format!("{}:{}", line.file, line.line)).collect();
            for line in &lines {
                if !source.contains(line) {
                    source.push(line.clone());
                }
            }
            let (role, instruction, workgroup) = (role.clone(), spot.instruction.clone(), Some(wave.workgroup));
            accesses.push(FindingAccess { role, instruction, source: lines, workgroup, wave: Some(wave.wave), lane });
        }
        let allocation = self.allocation.as_ref().map(allocation_in_words);
        let times = (self.count > 1).then(|| format!("seen {} times in this dispatch", self.count));
        diagnostic.help.extend((!self.help.is_empty()).then(|| self.help.clone()));
        let diagnostic = diagnostic.notes([format!("in kernel `{}`", shown_name(running.kernel()))]).notes(allocation);
        let message = diagnostic.notes(self.notes.clone()).notes(times).to_string();
        let (kind, kernel, summary) = (self.kind.clone(), running.kernel().into(), self.summary.clone());
        let finding =
            Finding { kind, kernel, count: self.count, source, summary, accesses, message, ..Finding::default() };
        Finding { cause: finding.cause_in_kernel(self.root), ..finding }
    }
}

pub(crate) fn allocation_in_words(Allocation { range, label, life, .. }: &Allocation) -> String {
    let state = if *life == Life::Live { "" } else { ", and has been freed" };
    format!("{label} has {} bytes, at {:#x}..{:#x}{state}", range.end - range.start, range.start, range.end)
}
