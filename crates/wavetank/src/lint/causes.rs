//! Hazards as findings. A library repeats one mistake in thousands of kernels, so those that look alike become one.

use std::collections::HashMap;
use std::path::Path;

use wavetank_device::{Diagnostic, SourceFiles, Spot};
use wavetank_findings::{Finding, FindingAccess, Journal};
use wavetank_hazards::Hazard;
use wavetank_lint::{Code, Outcome, Routine};
use wavetank_object::{CodeObject, abbreviated_name, short_name};

/// The hazards that look alike, with the first of them as the example.
struct Cause {
    /// The example's object and address.
    order: (usize, u64),
    finding: Finding,
    diagnostic: Diagnostic,
    places: u64,
    routines: u64,
}

pub struct Causes<'a> {
    journal: &'a Journal,
    sources: SourceFiles,
    by_look: HashMap<String, Cause>,
}

impl<'a> Causes<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Causes { journal, sources: SourceFiles::default(), by_look: HashMap::new() }
    }

    pub fn add(&mut self, path: &Path, index: usize, object: &CodeObject, outcomes: &[Outcome]) {
        let code = Code::new(object);
        for Outcome { routine, hazards, .. } in outcomes {
            let mut looks = Vec::new();
            for hazard in hazards {
                let (finding, diagnostic) = self.describe(object, &code, routine, hazard);
                if self.journal.suppresses(&finding) {
                    continue;
                }
                let (look, order) = (look_of(object, &finding), (index, hazard.pc));
                let known = self.by_look.remove(&look);
                let (places, routines) = known.as_ref().map_or((0, 0), |cause| (cause.places, cause.routines));
                let example = known.filter(|cause| cause.order <= order).unwrap_or_else(|| {
                    let what = if routine.rsrc.is_some() { "kernel" } else { "function" };
                    let (name, target) = (abbreviated_name(routine.name), object.target());
                    let diagnostic =
                        diagnostic.notes([format!("in {what} `{name}` for {target}, in {}", path.display())]);
                    Cause { order, finding, diagnostic, places, routines }
                });
                let is_new_here = !looks.contains(&look);
                looks.extend(is_new_here.then(|| look.clone()));
                self.by_look
                    .insert(look, Cause { places: places + 1, routines: routines + u64::from(is_new_here), ..example });
            }
        }
    }

    fn describe(&self, object: &CodeObject, code: &Code, routine: &Routine, hazard: &Hazard) -> (Finding, Diagnostic) {
        let kind = hazard.kind.name().to_owned();
        let mut diagnostic =
            Diagnostic { code: Some(kind.clone()), ..Diagnostic::new(&hazard.summary) }.help(&hazard.help);
        let (mut accesses, mut source) = (Vec::new(), Vec::new());
        let parties = [(hazard.pc, &hazard.role), (hazard.earlier_pc, &hazard.earlier_role)];
        for (pc, role) in parties.into_iter().filter(|(_, role)| !role.is_empty()) {
            let text = code.decode(routine.wave_size, pc).map_or_else(|gap| gap.to_string(), |it| it.to_string());
            let instruction = match object.symbols().function_at(pc) {
                Some(function) => format!("{}+{:#x}: {text}", short_name(&function.name), pc - function.address),
                None => format!("{pc:#x}: {text}"),
            };
            let lines = object.source_lines(pc);
            let places: Vec<String> = lines.iter().map(|line| format!("{}:{}", line.file, line.line)).collect();
            source.extend(Vec::from_iter(places.iter().filter(|place| !source.contains(*place)).cloned()));
            let lines = lines.into_iter().map(|line| (line.clone(), self.sources.text_of(&line))).collect();
            diagnostic.spots.push(Spot { label: role.clone(), instruction: instruction.clone(), lines });
            accesses.push(FindingAccess {
                role: role.clone(),
                instruction,
                source: places,
                workgroup: None,
                wave: None,
                lane: None,
            });
        }
        let (kernel, summary) = (routine.name.to_owned(), hazard.summary.clone());
        (Finding { kind, kernel, count: 1, source, summary, accesses, ..Finding::default() }, diagnostic)
    }

    /// Gives the journal a finding for each cause, in the order of the files.
    pub fn hand_over(&mut self) {
        let mut causes: Vec<(String, Cause)> = self.by_look.drain().collect();
        causes.sort_by(|one, other| (one.1.order, &one.0).cmp(&(other.1.order, &other.0)));
        for (_, Cause { finding, diagnostic, places, routines, .. }) in causes {
            let plural = if routines == 1 { "kernel or function" } else { "kernels or functions" };
            let alike = (places > 1).then(|| format!("{places} places look like this, in {routines} {plural}"));
            self.journal.add_described(Finding {
                count: places,
                message: diagnostic.notes(alike).to_string(),
                ..finding
            });
        }
    }
}

/// Equal for findings at the same source lines; or without those, of the same rule, target and mnemonics.
fn look_of(object: &CodeObject, finding: &Finding) -> String {
    let place = |access: &FindingAccess| match access.source.first() {
        Some(line) => line.clone(),
        None => {
            let text = access.instruction.split_once(": ").map_or("", |(_, text)| text);
            format!("{} {}", object.target(), text.split(' ').next().unwrap_or_default())
        }
    };
    let rule: String = finding.summary.chars().filter(|&it| it.is_alphabetic()).collect();
    format!("{rule} {}", Vec::from_iter(finding.accesses.iter().map(place)).join(" "))
}
