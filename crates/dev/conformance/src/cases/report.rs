//! The results of all settings, put together.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use anyhow::{Result, ensure};
use wavetank_isa::{Family, Opcode};

use super::Program;
use super::run::Verdict;
use crate::{Setting, Settings};

/// How many failures an error spells out.
const MOST_SHOWN: usize = 40;

/// What came of a run of cases. It displays as a line of totals.
#[derive(Default)]
pub struct Report {
    /// One message for each row and program that failed anywhere, or ran nowhere.
    pub failures: Vec<String>,
    /// For each program, where it ran and where LLVM refused it.
    pub listing: Vec<String>,
    /// The opcodes that were executed by a program that passed on that family.
    pub tested: BTreeSet<(Family, Opcode)>,
    /// How many programs ran, counted once for each setting.
    pub programs_run: usize,
    /// Those of them that `cuda` left to the CPU, by reason.
    pub fallbacks: BTreeMap<String, usize>,
    rows: usize,
    runs: usize,
}

impl Report {
    /// `verdicts` has, for each setting, a verdict for each program.
    pub(super) fn new(programs: &[Program], settings: &[Setting], verdicts: &[Vec<Verdict>]) -> Report {
        let mut report = Report::default();
        let everywhere = settings.len() == Setting::all().count();
        let mut rows = BTreeMap::new();
        for (index, program) in programs.iter().enumerate() {
            let verdicts = || settings.iter().zip(verdicts).map(|(&setting, verdicts)| (setting, &verdicts[index]));
            let ran = report.add(program, verdicts(), everywhere);
            for row in program.rows.iter().filter(|_| ran != Settings::default()) {
                *rows.entry((program.file, row.line)).or_default() |= row.settings.and(ran) != Settings::default();
            }
        }
        report.rows = rows.values().filter(|&&ran: &&bool| ran).count();
        for ((file, line), _) in rows.into_iter().filter(|&(_, ran)| everywhere && !ran) {
            report.failures.push(format!("{file}:{line}: the row is for no family that has its program"));
        }
        report
    }

    /// Takes in one program, and gives where it ran.
    fn add<'a>(
        &mut self,
        program: &Program,
        verdicts: impl Iterator<Item = (Setting, &'a Verdict)>,
        everywhere: bool,
    ) -> Settings {
        let mut ran = Settings::default();
        let mut refusals: BTreeMap<&str, Settings> = BTreeMap::new();
        let mut failures: BTreeMap<usize, (Settings, BTreeSet<&str>, String)> = BTreeMap::new();
        for (setting, verdict) in verdicts {
            match verdict {
                Verdict::Absent => {}
                Verdict::Refused(reason) => refusals.entry(reason).or_default().insert(setting),
                Verdict::Ran(results) => {
                    ran.insert(setting);
                    self.runs += results.runs;
                    self.programs_run += 1;
                    if let Some(reason) = &results.fallback {
                        *self.fallbacks.entry(reason.clone()).or_default() += 1;
                    }
                    for (line, how, what) in &results.failures {
                        let first = || (Settings::default(), BTreeSet::new(), format!("{what} ({setting}, {how})"));
                        let (settings, engines, _) = failures.entry(*line).or_insert_with(first);
                        settings.insert(setting);
                        engines.extend(how.split([',', ' ']).next());
                    }
                    if results.failures.is_empty() {
                        self.tested.extend(results.tested.iter().map(|&opcode| (setting.family, opcode)));
                    }
                }
            }
        }
        let (file, text) = (program.file, program.text());
        for (line, (settings, engines, what)) in failures {
            let row = program.rows.iter().find(|row| row.line == line).map_or("", |row| &row.text);
            let engines = Vec::from_iter(engines).join(" and ");
            self.failures.push(format!(
                "{file}:{line}: {what}\n  > {text:.300}\n  {row:.200}\n  fails on {settings}: {engines}"
            ));
        }
        let mut listing = format!("{file}:{}: {text:.300}\n  ", program.case.line);
        listing += &if ran == Settings::default() { "runs nowhere".into() } else { format!("runs on {ran}") };
        for (reason, settings) in refusals {
            _ = write!(listing, "\n  LLVM refuses it on {settings}: {reason}");
        }
        if everywhere && ran == Settings::default() {
            self.failures.push(listing.clone());
        }
        self.listing.push(listing);
        ran
    }

    /// An error that lists the first failures, if there are any.
    pub fn verdict(&self) -> Result<()> {
        ensure!(
            self.failures.is_empty(),
            "{}\n\n{self}",
            self.failures[..self.failures.len().min(MOST_SHOWN)].join("\n\n")
        );
        ensure!(self.runs > 0, "no case matches");
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (programs, failures) = (self.listing.len(), self.failures.len());
        write!(f, "{programs} programs, {} rows, {} runs: {failures} failed", self.rows, self.runs)
    }
}
