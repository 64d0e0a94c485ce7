//! Findings on the command line: the flags, and what becomes of the findings at the end.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use wavetank_cli::outputs::Start;
use wavetank_cli::{Invocation, OutputKind, ToolFlags, Writing};
use wavetank_device::say;
use wavetank_device::tool::Toolbox;
use wavetank_machine::lock;
use wavetank_shared_file::log;

use crate::sarif::Sarif;
use crate::summary::summary;
use crate::{Finding, Journal, Settings, Suppression};

/// `--suppress`, `--library-bugs` and `--sarif`. The flags of the tools that have findings are in the group `finder`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("finder").multiple(true)))]
pub struct Flags {
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE", requires = "finder")]
    #[serde(skip)]
    suppress: Vec<PathBuf>,
    /// Treat the known bugs of libraries as any others: print them in full, and exit with 66
    #[arg(long, requires = "finder")]
    #[serde(skip)]
    library_bugs: bool,
    /// Write the findings as SARIF, for annotations in CI
    #[arg(long, value_name = "FILE", requires = "finder")]
    #[serde(skip)]
    sarif: Option<PathBuf>,
    #[arg(skip)]
    settings: Settings,
    /// Those of this process.
    #[arg(skip)]
    #[serde(skip)]
    journals: Mutex<Vec<Arc<Journal>>>,
    #[arg(skip)]
    #[serde(skip)]
    found: OnceLock<Vec<Finding>>,
}

impl ToolFlags for Flags {
    fn prepare(&mut self, invocation: &Invocation) -> Result<()> {
        let settings = &mut self.settings;
        (settings.kinds, settings.prints) = (invocation.kinds.clone(), invocation.seeks_findings);
        settings.marks_known_bugs = !self.library_bugs;
        // Random, since commands in different containers can have the same process number.
        settings.command = RandomState::new().hash_one(()) as u32;
        for path in &self.suppress {
            let text = fs::read(path).with_context(|| format!("cannot read the suppressions {}", path.display()))?;
            let rules = Suppression::parse_all(&String::from_utf8_lossy(&text), &settings.kinds).map_err(Error::msg);
            settings.suppressions.extend(rules.with_context(|| path.display().to_string())?);
        }
        Ok(())
    }

    fn is_given(&self) -> bool {
        self.settings.prints
    }

    fn output(&self) -> Option<(OutputKind, &Path)> {
        let recognises = |start: &Start| {
            start.has_member(r#""runs":["#)
                && ["2.1.0", r#""tool":"#, r#""results":"#].iter().any(|it| start.has_member(it))
        };
        Some((OutputKind { name: "a SARIF file", recognises, writing: Writing::InPlace }, self.sarif.as_ref()?))
    }

    fn inputs(&self) -> Vec<&Path> {
        self.suppress.iter().map(PathBuf::as_path).collect()
    }

    fn begin(&mut self, invocation: &Invocation) -> Result<()> {
        if let Some(path) = &self.sarif {
            let begun = Sarif::begin(path, invocation.subject, &invocation.kinds);
            self.settings.sarif =
                Some(begun.with_context(|| format!("cannot write the SARIF file {}", path.display()))?);
        }
        if let Some(folder) = invocation.folder {
            // A child may have become another user.
            let log = File::create(self.settings.log.insert(folder.join("findings")))?;
            log.set_permissions(Permissions::from_mode(0o666))?;
        }
        Ok(())
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        let journal = Arc::new(Journal::new(self.settings.clone(), toolbox.find()));
        lock(&self.journals).push(journal.clone());
        Ok(toolbox.add(journal)?)
    }

    fn conclude(&self) -> Result<()> {
        let journals = lock(&self.journals);
        let mut findings: Vec<Finding> = journals.iter().flat_map(|journal| journal.take()).collect();
        if let Some(path) = &self.settings.log {
            log::read(path, |finding| findings.push(finding)).context("cannot read the findings")?;
        }
        let findings = self.found.get_or_init(|| Finding::merge(findings));
        if !findings.is_empty() {
            say(summary(findings));
        }
        let reported = journals.last().map_or(Ok(()), |it| it.settle(findings).context("cannot add to the report"));
        if let Some(sarif) = &self.settings.sarif {
            let settled = sarif.settle(self.settings.command, findings);
            settled.with_context(|| format!("cannot write the SARIF file {}", sarif.path.display()))?;
        }
        reported
    }

    fn has_findings(&self) -> bool {
        self.found.get().is_some_and(|findings| findings.iter().any(|finding| finding.known.is_none()))
    }
}
