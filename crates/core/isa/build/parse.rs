//! Reads table rows.

use crate::processors::{Family, PROCESSORS};

/// The sections of the tables, in the order of the library's `Table`.
pub const TABLES: [&str; 25] = [
    "sop1",
    "sop2",
    "sopc",
    "sopk",
    "sopp",
    "smem",
    "vop1",
    "vop2",
    "vopc",
    "vop3",
    "vop3p",
    "scaled",
    "vopd",
    "ds",
    "flat",
    "global",
    "scratch",
    "mubuf",
    "mtbuf",
    "image",
    "sample",
    "export",
    "vintrp",
    "vinterp",
    "lds_direct",
];

#[derive(Default)]
pub struct Row {
    /// File and line, for errors.
    pub place: String,
    pub table: usize,
    pub name: String,
    pub mnemonic: String,
    pub numbers: [Option<u16>; Family::ALL.len()],
    /// One bit for each entry of `PROCESSORS`.
    pub processors: u64,
    /// Whether wave32 and wave64 have it.
    pub waves: [bool; 2],
    pub operands: Vec<String>,
    pub flags: Vec<String>,
}

impl Row {
    /// Row 0 stands for a VOPD pair, and for "no row" in the look-up arrays.
    pub fn dual() -> Row {
        let table = table_index("vopd").expect("vopd is a table");
        Row { table, name: "v_dual".into(), mnemonic: "v_dual".into(), ..Row::default() }
    }
}

pub fn table_index(name: &str) -> Option<usize> {
    TABLES.iter().position(|table| *table == name)
}

pub fn rows(file: &str, text: &str) -> Result<Vec<Row>, String> {
    let mut table = None;
    let mut rows = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let place = format!("{file}:{}", index + 1);
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            table = table_index(section);
        } else if !line.is_empty() && !line.starts_with('#') {
            let table = table.ok_or(format!("{place}: the row is in no known [section]"))?;
            let row = row(line).map_err(|error| format!("{place}: {error}"))?;
            rows.push(Row { place, table, ..row });
        }
    }
    Ok(rows)
}

fn row(line: &str) -> Result<Row, String> {
    let cells: Vec<Vec<&str>> = line.split('|').map(|cell| cell.split_whitespace().collect()).collect();
    let [names, numbers, operands, flags] = &cells[..] else { return Err("expected four cells".into()) };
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
