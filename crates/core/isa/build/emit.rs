//! Writes the static data. Words of the tables become Rust names, so the compiler refuses an unknown one.

use std::collections::BTreeSet;

use crate::lookup::Lookup;
use crate::parse::Row;

/// A value's position in a list of distinct ones, which it joins if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, value: T) -> usize {
    list.iter().position(|known| *known == value).unwrap_or_else(|| {
        list.push(value);
        list.len() - 1
    })
}

pub fn source(rows: &[Row], lookups: &[Lookup]) -> String {
    let names: Vec<&String> = rows.iter().map(|row| &row.name).collect::<BTreeSet<_>>().into_iter().collect();
    let (mut shapes, mut behaviours) = (vec![], vec![]);
    let rows = rows.iter().map(|row| {
        format!(
            "Row {{ mnemonic: {:?}, operation: {}, table: Table::{}, shape: {}, behaviour: {}, numbers: {:?}, \
             processors: {} }}",
            row.mnemonic,
            names.binary_search(&&row.name).expect("every name was collected"),
            camel_case(&row.table),
            intern(&mut shapes, shape(row)),
            intern(&mut behaviours, behaviour(row)),
            row.numbers.map(|number| number.unwrap_or(0)),
            row.processors,
        )
    });
    let rows: Vec<String> = rows.collect();

    let (mut sets, mut arrays) = (vec![], vec![]);
    let set_numbers: Vec<String> = lookups.iter().map(|lookup| intern(&mut sets, lookup).to_string()).collect();
    let sets = sets.into_iter().map(|lookup| {
        let members: Vec<String> =
            lookup.values().map(|array| format!("&NUMBERS_{}", intern(&mut arrays, array))).collect();
        format!("[{}]", members.join(", "))
    });
    let sets: Vec<String> = sets.collect();

    let tables: Vec<String> = lookups[0].keys().map(|table| camel_case(table)).collect();
    let mut source =
        format!("#[derive(Clone, Copy, PartialEq, Eq)]\npub(crate) enum Table {{ {} }}\n", tables.join(", "));
    // A scaled matrix product is a VOP3P instruction behind a prefix.
    let encodings = tables.iter().map(|table| format!("Encoding::{}", table.replace("Scaled", "Vop3p")));
    source += &array("ENCODINGS", "Encoding", encodings.collect());
    source += &array("OPERATIONS", "&str", names.iter().map(|name| format!("{name:?}")).collect());
    source += &array("ROWS", "Row", rows);
    source += &array("SHAPES", "Shape", shapes);
    source += &array("BEHAVIOURS", "Behaviour", behaviours);
    source += &array("SET_OF_TARGET", "u8", set_numbers);
    source += &array("SETS", &format!("[&[u16]; {}]", tables.len()), sets);
    for (index, numbers) in arrays.into_iter().enumerate() {
        source += &format!("static NUMBERS_{index}: [u16; {}] = {numbers:?};\n", numbers.len());
    }
    source
}

fn array(name: &str, ty: &str, items: Vec<String>) -> String {
    format!("static {name}: [{ty}; {}] = [\n{}\n];\n", items.len(), items.join(",\n"))
}

fn shape(row: &Row) -> String {
    let operands: Vec<String> = row.operands.iter().map(|text| operand(text)).collect();
    let (mut flags, mut fields) = (Vec::new(), String::new());
    for flag in row.flags.iter().collect::<BTreeSet<_>>() {
        match flag.split_once('=') {
            None => flags.push(flag.as_str()),
            Some(("imm", style)) => fields += &format!("immediate: Some(Immediate::{}), ", camel_case(style)),
            Some((field @ ("index_key" | "extra"), count)) => fields += &format!("{field}: {count}, "),
            Some((field, digits)) => {
                let digits = digits.chars().map(|digit| digit.to_digit(10).map_or("NO_BIT".into(), |_| digit.into()));
                fields += &format!("{field}: &[{}], ", digits.collect::<Vec<String>>().join(", "));
            }
        }
    }
    format!("Shape {{ slots: &[{}], flags: {}, {fields}..Shape::EMPTY }}", operands.join(", "), set("Flag", flags))
}

fn behaviour(row: &Row) -> String {
    let mut words = row.behaviour.clone();
    let mut take = |key: &str| words.remove(key).flatten();
    let class = camel_case(&take("class").unwrap_or_default());
    let counters =
        set("Counter", take("counters").filter(|names| names != "none").iter().flat_map(|names| names.split(',')));
    let [f16, f32, f64, passes] = ["f16", "f32", "f64", "passes"].map(|key| take(key).unwrap_or("0".into()));
    let properties = set("Property", words.keys().map(String::as_str));
    let numbers = format!("flops: [{f16}, {f32}, {f64}], passes: {passes}");
    format!("Behaviour {{ class: Class::{class}, counters: {counters}, properties: {properties}, {numbers} }}")
}

/// A number with a bit for each of the named variants of an enum.
fn set<'a>(ty: &str, words: impl IntoIterator<Item = &'a str>) -> String {
    let bits: Vec<String> = words.into_iter().map(|word| format!("1 << {ty}::{} as u8", camel_case(word))).collect();
    if bits.is_empty() { "0".into() } else { bits.join(" | ") }
}

/// `src0:pkf16x4.v.lo`
fn operand(text: &str) -> String {
    let mut words = text.split([':', '.']);
    let (role, ty) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (ty, dwords) = match ty.split_once('x') {
        Some(counted) => counted,
        None if matches!(ty, "b64" | "i64" | "f64" | "pkb32" | "pkf32") => (ty, "2"),
        None => (ty, "1"),
    };
    let ty = if ty == "mask" { "LaneMask".into() } else { camel_case(&ty.replace("pk", "packed_")) };
    let (role, traits) = (camel_case(role), set("Trait", words));
    format!("Slot {{ role: Role::{role}, ty: ValueType::{ty}, dwords: {dwords}, traits: {traits} }}")
}

fn camel_case(word: &str) -> String {
    word.split('_').filter(|part| !part.is_empty()).map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}
