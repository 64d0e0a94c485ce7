//! A bug that shows in the host's code.

use wavetank_device::tool::Allocation;
use wavetank_device::{Diagnostic, Spot};

use crate::finding::allocation_in_words;
use crate::{Finding, FindingAccess, Party};

/// One bug at one site, with the details of the first time that it happened.
#[derive(Default)]
pub struct HostBug {
    /// One line that says what happened.
    pub summary: String,
    /// The mangled name of the kernel that it involves, or else of the host's function.
    pub subject: String,
    /// The code at which it showed, then the earlier code that it conflicts with, with its party if that is a kernel's.
    pub spots: Vec<(Spot, Option<Party>)>,
    /// The allocation that it concerns, or the nearest one.
    pub allocation: Option<Allocation>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What would fix it.
    pub help: String,
}

impl HostBug {
    pub(crate) fn describe(self, kind: &str) -> Finding {
        let Self { summary, subject, spots, allocation, notes, help } = self;
        let access = |(spot, party): &(Spot, Option<Party>)| FindingAccess {
            role: party.as_ref().map_or(&spot.label, |party| &party.role).clone(),
            instruction: spot.instruction.clone(),
            source: spot.lines.iter().map(|(line, _)| format!("{}:{}", line.file, line.line)).collect(),
            workgroup: party.as_ref().map(|party| party.wave.workgroup),
            wave: party.as_ref().map(|party| party.wave.wave),
            lane: party.as_ref().and_then(|party| party.lane),
        };
        let accesses: Vec<_> = spots.iter().map(access).collect();
        let mut source: Vec<_> = accesses.iter().flat_map(|access| access.source.clone()).collect();
        source.dedup();
        let (code, spots) = (Some(kind.into()), spots.into_iter().map(|(spot, _)| spot).collect());
        let diagnostic = Diagnostic { code, spots, ..Diagnostic::new(&summary) };
        let message =
            diagnostic.notes(allocation.as_ref().map(allocation_in_words)).notes(notes).help(help).to_string();
        let (kind, kernel) = (kind.into(), subject);
        Finding { kind, kernel, count: 1, source, summary, accesses, message, ..Finding::default() }
    }
}
