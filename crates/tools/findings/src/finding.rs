//! A bug as a tool has seen it, and as a finding that has names and source lines in place of addresses.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use wavetank_device::tool::{Allocation, Life};
use wavetank_device::{Diagnostic, Running, WaveId};

/// One bug at one site, with the details of the first time that it happened in a dispatch.
#[derive(Clone, Debug, Default)]
pub struct Bug {
    /// The name of its kind.
    pub kind: String,
    /// One line that says what happened.
    pub summary: String,
    /// The instruction at which it showed, then the earlier one that it conflicts with, if any.
    pub parties: Vec<Party>,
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl Finding {
    /// Equal for findings at the same source lines, or without those, at the same instructions.
    pub fn key(&self) -> String {
        let place = |access: &FindingAccess| match &access.source[..] {
            [] => access.instruction.clone(),
            lines => lines.join("\n"),
        };
        let mut places: Vec<String> = self.accesses.iter().map(place).collect();
        places.sort();
        format!("{}\n{}\n{}", self.kind, self.kernel, places.join("\n\n"))
    }

    /// Adds up the counts of equal findings, and keeps the order in which they first came.
    pub fn merge(findings: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut merged, mut indices) = (Vec::<Self>::new(), HashMap::new());
        for finding in findings {
            let index = *indices.entry(finding.key()).or_insert(merged.len());
            match merged.get_mut(index) {
                Some(first) => first.count += finding.count,
                None => merged.push(finding),
            }
        }
        merged
    }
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
        let diagnostic = diagnostic.notes([format!("in {}", running.kernel_in_words())]).notes(allocation);
        let message = diagnostic.notes(self.notes.clone()).notes(times).to_string();
        let (kind, kernel, summary) = (self.kind.clone(), running.kernel().into(), self.summary.clone());
        Finding { kind, kernel, count: self.count, source, summary, accesses, message }
    }
}

pub(crate) fn allocation_in_words(Allocation { range, label, life, .. }: &Allocation) -> String {
    let state = if *life == Life::Live { "" } else { ", and has been freed" };
    format!("{label} has {} bytes, at {:#x}..{:#x}{state}", range.end - range.start, range.start, range.end)
}
