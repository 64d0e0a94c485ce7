//! Builds the arrays from opcode number to row, and refuses rows that overlap.

use std::collections::BTreeMap;

use crate::parse::Row;
use crate::processors::{Family, PROCESSORS};

/// For each table, the row of each opcode number; 0 where there is none.
pub type Lookup<'a> = BTreeMap<&'a str, Vec<u16>>;

/// One `Lookup` for each processor and wave size.
pub fn build(rows: &[Row]) -> Result<Vec<Lookup<'_>>, String> {
    let empty: Lookup = rows.iter().map(|row| (row.table.as_str(), vec![])).collect();
    let mut lookups = Vec::new();
    for (processor, &(name, family, ..)) in PROCESSORS.iter().enumerate() {
        for wave in 0..2 {
            let mut lookup = empty.clone();
            for (index, row) in rows.iter().enumerate() {
                let present = row.processors >> processor & 1 == 1 && row.waves[wave];
                let Some(number) = row.numbers[family as usize].filter(|_| present) else { continue };
                let long_form = long_form_base(row, family).map(|base| ("vop3", base + number));
                for (table, number) in [(row.table.as_str(), number)].into_iter().chain(long_form) {
                    let (slots, number) = (lookup.entry(table).or_default(), usize::from(number));
                    slots.resize(slots.len().max(number + 1), 0);
                    if slots[number] != 0 {
                        let other = &rows[usize::from(slots[number])].place;
                        return Err(format!("{} overlaps {other} on {name}", row.place));
                    }
                    slots[number] = index as u16;
                }
            }
            lookups.push(lookup);
        }
    }
    Ok(lookups)
}

/// Where a short encoding's opcodes sit among VOP3's, if the row has a long form.
fn long_form_base(row: &Row, family: Family) -> Option<u16> {
    let base = match row.table.as_str() {
        "vopc" => 0,
        "vop2" => 0x100,
        "vop1" if family < Family::Gfx101x => 0x140,
        "vop1" => 0x180,
        _ => return None,
    };
    row.flags.iter().any(|flag| flag == "e64" || flag == "long").then_some(base)
}
