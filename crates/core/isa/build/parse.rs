//! Reads table rows.

use std::collections::BTreeMap;

use crate::processors::{Family, PROCESSORS};

#[derive(Default)]
pub struct Row {
    /// File and line, for errors.
    pub place: String,
    /// Its `[section]`: a space of opcode numbers.
    pub table: String,
    pub name: String,
    pub mnemonic: String,
    pub numbers: [Option<u16>; Family::ALL.len()],
    /// One bit for each entry of `PROCESSORS`.
    pub processors: u64,
    /// Whether wave32 and wave64 have it.
    pub waves: [bool; 2],
    pub operands: Vec<String>,
    pub flags: Vec<String>,
    /// Each `key=value`, and each property with no value.
    pub behaviour: BTreeMap<String, Option<String>>,
}

impl Row {
    /// Row 0 stands for a VOPD pair, and for "no row" in the look-up arrays.
    pub fn dual() -> Row {
        let (name, behaviour) = (String::from("v_dual"), behaviour(["class=vector_alu"]));
        Row { table: "vopd".into(), mnemonic: name.clone(), name, behaviour, ..Row::default() }
    }
}

pub fn rows(file: &str, text: &str) -> Result<Vec<Row>, String> {
    let mut section = None;
    let mut rows = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let place = format!("{file}:{}", index + 1);
        if let Some(heading) = line.strip_prefix('[') {
            section = heading.split_once(']');
        } else if !line.is_empty() && !line.starts_with('#') {
            let (table, defaults) = section.ok_or(format!("{place}: the row is in no [section]"))?;
            let row = row(line, defaults).map_err(|error| format!("{place}: {error}"))?;
            rows.push(Row { place, table: table.into(), ..row });
        }
    }
    Ok(rows)
}

/// A later word overrides an earlier one with the same key.
fn behaviour<'a>(words: impl IntoIterator<Item = &'a str>) -> BTreeMap<String, Option<String>> {
    let entry =
        |word: &str| word.split_once('=').map_or((word.into(), None), |(key, to)| (key.into(), Some(to.into())));
    words.into_iter().map(entry).collect()
}

fn row(line: &str, defaults: &str) -> Result<Row, String> {
    let cells: Vec<Vec<&str>> = line.split('|').map(|cell| cell.split_whitespace().collect()).collect();
    let [names, numbers, operands, flags, own @ ..] = &cells[..] else { return Err("expected four cells".into()) };
    let ([name @ mnemonic] | [name, mnemonic]) = &names[..] else { return Err("expected one or two names".into()) };
    let mut row = Row { name: name.to_string(), mnemonic: mnemonic.to_string(), waves: [true; 2], ..Row::default() };
    if numbers.len() != row.numbers.len() {
        return Err("expected one opcode for each family".into());
    }
    for (slot, text) in row.numbers.iter_mut().zip(numbers).filter(|(_, text)| **text != "-") {
        *slot = Some(u16::from_str_radix(text, 16).map_err(|_| format!("{text} is not a hexadecimal opcode"))?);
    }
    for (index, processor) in PROCESSORS.iter().enumerate() {
        row.processors |= u64::from(row.numbers[processor.1 as usize].is_some()) << index;
    }
    row.operands = operands.iter().map(|operand| operand.to_string()).collect();
    row.behaviour = behaviour(defaults.split_whitespace().chain(own.concat()));
    for flag in flags {
        match (*flag, flag.strip_prefix("except=")) {
            ("wave32", _) => row.waves[1] = false,
            ("wave64", _) => row.waves[0] = false,
            (_, Some(names)) => {
                for name in names.split(',') {
                    let index = PROCESSORS.iter().position(|processor| processor.0 == name);
                    row.processors &= !(1 << index.ok_or(format!("{name} is not a processor"))?);
                }
            }
            _ => row.flags.push(flag.to_string()),
        }
    }
    Ok(row)
}
