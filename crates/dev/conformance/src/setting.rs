//! The families and wave sizes that tests run on.

use std::fmt;

use anyhow::{Context, Result};
use wavetank_isa::{Family, Target, WaveSize};

/// A family at one of its wave sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Setting {
    pub family: Family,
    pub wave_size: WaveSize,
}

impl Setting {
    /// Every one, by family.
    pub fn all() -> impl Iterator<Item = Setting> {
        Family::ALL.into_iter().flat_map(|family| {
            family.representative().wave_sizes().iter().map(move |&wave_size| Setting { family, wave_size })
        })
    }

    /// The processor that stands for the family. gfx1010 lacks the dot products that the rest of its family has.
    pub fn target(self) -> Target {
        let fuller = Target::from_name("gfx1012").filter(|target| target.family() == self.family);
        fuller.unwrap_or(self.family.representative())
    }

    /// 32 or 64.
    pub fn lanes(self) -> usize {
        self.wave_size.lanes() as usize
    }

    /// 9 to 12.
    pub fn generation(self) -> u32 {
        9 + self.family.generation() as u32
    }

    fn bit(self) -> u32 {
        1 << (self.family as u32 * 2 + self.wave_size as u32)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target().wave_sizes() {
            [_] => write!(f, "{}", self.family),
            _ => write!(f, "{}/{}", self.family, self.lanes()),
        }
    }
}

/// A set of [`Setting`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings(u32);

impl Settings {
    /// Every setting.
    pub fn all() -> Settings {
        Settings::such_that(|_| true)
    }

    /// Reads a list such as `gfx908..gfx950 gfx11 !gfx115x wave64`.
    pub fn parse(text: &str) -> Result<Settings> {
        let (mut named, mut allowed) = (None, Settings::all());
        for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
            match word.strip_prefix('!') {
                Some(word) => allowed.0 &= !Settings::parse_word(word)?.0,
                None if word.starts_with("wave") => allowed.0 &= Settings::parse_word(word)?.0,
                None => *named.get_or_insert(0) |= Settings::parse_word(word)?.0,
            }
        }
        Ok(named.map_or(allowed, |named| allowed.and(Settings(named))))
    }

    fn parse_word(word: &str) -> Result<Settings> {
        if let Some(lanes @ ("32" | "64")) = word.strip_prefix("wave") {
            return Ok(Settings::such_that(|setting| setting.lanes().to_string() == lanes));
        }
        let named = |name: &str| {
            let names =
                |it: &Setting| name.is_empty() || name == it.family.name() || name == format!("gfx{}", it.generation());
            Setting::all().filter(names).map(|setting| setting.family).collect::<Vec<_>>()
        };
        let (from, to) = word.split_once("..").unwrap_or((word, word));
        let (from, to) = (named(from), named(to));
        let (first, last) = from.first().zip(to.last()).with_context(|| {
            format!("`{word}` names no family; the families are {}", Family::ALL.map(Family::name).join(" "))
        })?;
        Ok(Settings::such_that(|setting| (first..=last).contains(&&setting.family)))
    }

    fn such_that(holds: impl Fn(Setting) -> bool) -> Settings {
        Settings(Setting::all().filter(|&setting| holds(setting)).map(Setting::bit).sum())
    }

    /// Those in both.
    pub fn and(self, other: Settings) -> Settings {
        Settings(self.0 & other.0)
    }

    /// Adds one.
    pub fn insert(&mut self, setting: Setting) {
        self.0 |= setting.bit();
    }

    /// Whether it has that one.
    pub fn contains(self, setting: Setting) -> bool {
        self.0 & setting.bit() != 0
    }

    /// Its members, by family.
    pub fn iter(self) -> impl Iterator<Item = Setting> {
        Setting::all().filter(move |&setting| self.contains(setting))
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Settings::all() {
            return f.write_str("all families");
        }
        f.write_str(&self.iter().map(|setting| setting.to_string()).collect::<Vec<_>>().join(" "))
    }
}
