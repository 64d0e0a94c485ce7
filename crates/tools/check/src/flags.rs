//! The checker on the command line.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavetank_cli::ToolFlags;
use wavetank_device::tool::Toolbox;

use crate::{Checker, Kind, Settings};

/// Not a kind of its own: it widens the two kinds of race.
const SAME_VALUE_RACE: &str = "same-value-race";

/// `--check`.
#[derive(clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Flags {
    /// Look for memory errors, races, missing waits and deadlocks; exit with 66 if there are any [default: all]
    #[arg(long, value_name = "KIND", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(default_missing_value = "all", value_parser = kind, group = "finder")]
    check: Vec<String>,
}

impl ToolFlags for Flags {
    fn kinds(&self) -> Vec<String> {
        Kind::NAMED.map(|(_, name)| name.into()).into()
    }

    fn is_given(&self) -> bool {
        !self.check.is_empty()
    }

    fn environment(&self) -> &'static [(&'static str, &'static str)] {
        crate::host::VARIABLES
    }

    fn equip(&self, toolbox: &mut Toolbox) -> Result<()> {
        let has = |name: &str| self.check.iter().any(|kind| kind == name);
        let is_race = |kind| matches!(kind, Kind::LdsRace | Kind::GlobalRace);
        let has_race = Kind::NAMED.iter().any(|&(kind, name)| is_race(kind) && has(name));
        let implies_races = has(SAME_VALUE_RACE) && !has_race;
        let implies =
            |kind| is_race(kind) && implies_races || kind == Kind::Uninitialized && has(Kind::UninitializedCopy.name());
        let wanted = Kind::NAMED
            .iter()
            .filter(|&&(kind, name)| has("all") && !kind.is_on_request() || has(name) || implies(kind));
        let settings =
            Settings { kinds: wanted.map(|&(kind, _)| kind).collect(), same_value_races: has(SAME_VALUE_RACE) };
        let journal = toolbox.find().context("the checker has no journal")?;
        let checker = Checker::new(settings, journal);
        toolbox.add(checker.host.pace.clone())?;
        Ok(toolbox.add(Arc::new(checker))?)
    }
}

fn kind(text: &str) -> Result<String, String> {
    let names: Vec<&str> = Kind::NAMED.iter().map(|&(_, name)| name).chain([SAME_VALUE_RACE, "all"]).collect();
    names.contains(&text).then(|| text.to_owned()).ok_or_else(|| format!("the kinds are {}", names.join(", ")))
}
