//! From a case's text to each family's assembly.

use std::collections::HashMap;

use wavetank_isa::{Encoding, Generation, Opcode};

use crate::{Setting, Settings};

/// The lines of a program, each with the settings that get it.
pub type Lines = Vec<(Settings, String)>;

/// The programs that come of choosing one from each `{a|b}`.
pub fn choices(lines: Lines) -> Vec<Lines> {
    let braces = lines.iter().enumerate().find_map(|(index, (_, line))| {
        let (before, rest) = line.split_once('{')?;
        Some((index, before, rest.split_once('}')?))
    });
    let Some((index, before, (options, after))) = braces else { return vec![lines] };
    let choose = |option| {
        let mut chosen = lines.clone();
        chosen[index].1 = format!("{before}{option}{after}");
        choices(chosen)
    };
    options.split('|').flat_map(choose).collect()
}

/// Spells programs for one setting.
pub struct Speller {
    setting: Setting,
    /// By canonical name; `None` where the setting lacks the operation.
    mnemonics: HashMap<String, Option<&'static str>>,
}

impl Speller {
    pub fn new(setting: Setting) -> Speller {
        let mut mnemonics = HashMap::new();
        // Loads straight to LDS share the names of ordinary loads, and are written with their own mnemonics.
        for opcode in
            Opcode::all().filter(|it| it.mnemonic().contains("_load_lds_") == it.name().contains("_load_lds_"))
        {
            let name = match opcode.encoding() {
                Encoding::Vopd => opcode.name().replacen("v_", "v_dual_", 1),
                _ => opcode.name().into(),
            };
            let known: &mut Option<_> = mnemonics.entry(name).or_default();
            // Where a family has two mnemonics for an operation, the canonical one keeps its meaning.
            if opcode.exists_on(setting.target(), setting.wave_size) && *known != Some(opcode.name()) {
                *known = Some(opcode.mnemonic());
            }
        }
        Speller { setting, mnemonics }
    }

    /// The program as LLVM takes it, or `None` if the setting lacks one of its operations or gets none of its lines.
    pub fn spell(&self, lines: &Lines) -> Option<String> {
        let mut spelled = Vec::new();
        for (_, line) in lines.iter().filter(|(settings, _)| settings.contains(self.setting)) {
            for statement in self.fill_in(line).split(';') {
                let words = statement.split_whitespace().map(|word| self.word(word));
                spelled.push(words.collect::<Option<Vec<_>>>()?.join(" "));
            }
        }
        (!spelled.is_empty()).then(|| spelled.join("\n"))
    }

    fn word(&self, word: &str) -> Option<String> {
        let stem =
            ["_dpp", "_sdwa", "_e64", "_e32"].iter().fold(word, |stem, end| stem.strip_suffix(end).unwrap_or(stem));
        match self.mnemonics.get(stem) {
            Some(mnemonic) => Some(format!("{}{}", (*mnemonic)?, &word[stem.len()..])),
            None if self.setting.target().has_true16() || word.starts_with('.') => Some(word.into()),
            None => Some(word.replace(".l", "")),
        }
    }

    fn fill_in(&self, line: &str) -> String {
        let (target, wave32) = (self.setting.target(), self.setting.lanes() == 32);
        let returns = match target.generation() {
            Generation::Gfx12 => "th:TH_ATOMIC_RETURN",
            _ if target.is_gfx94x() => "sc0",
            _ => "glc",
        };
        let line = line
            .replace("%lanes", &self.setting.lanes().to_string())
            .replace("%ret", returns)
            .replace("%vcc", if wave32 { "vcc_lo" } else { "vcc" })
            .replace("%exec", if wave32 { "exec_lo" } else { "exec" });
        let mut pieces = line.split("%s");
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (digits, rest) = piece.split_at(piece.chars().take_while(char::is_ascii_digit).count());
            filled += &match digits.parse::<u32>() {
                Ok(number) if !wave32 => format!("s[{number}:{}]{rest}", number + 1),
                _ => format!("s{piece}"),
            };
        }
        filled
    }
}
