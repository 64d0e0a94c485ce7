//! The types of a kernel's parameters: from its metadata, or else from its C++ name, or else from DWARF.

use gimli::{AttributeValue, DebuggingInformationEntry as Entry, Reader, UnitRef};

use crate::lines::Lines;
use crate::{Kernel, demangle};

/// Bounds the chain of qualifiers, typedefs and pointers, which in a damaged file may be a circle.
const MOST_LINKS: u32 = 32;

pub(crate) fn types_of(kernel: &Kernel, lines: &Lines, file: &[u8]) -> Vec<Option<String>> {
    let stated: Vec<_> = kernel.explicit_arguments().map(|argument| argument.type_name.clone()).collect();
    if stated.iter().all(Option::is_some) {
        return stated;
    }
    let fits = |types: &Vec<Option<String>>| types.len() == stated.len();
    let in_name = parameters_in(&demangle(&kernel.name)).into_iter().map(Some).collect();
    let in_dwarf = || lines.with_unit_at(file, kernel.entry(), |unit| described_in(unit, &kernel.name)).filter(fits);
    match Some(in_name).filter(fits).or_else(in_dwarf) {
        Some(found) => stated.into_iter().zip(found).map(|(stated, found)| stated.or(found)).collect(),
        None => stated,
    }
}

/// The types in a demangled name's last pair of parentheses.
fn parameters_in(name: &str) -> Vec<String> {
    let Some(name) = name.strip_suffix(')') else { return Vec::new() };
    let (mut types, mut end, mut depth) = (Vec::new(), name.len(), 0);
    for (index, letter) in name.char_indices().rev() {
        match (letter, depth) {
            (',' | '(', 0) => {
                types.insert(0, name[index + 1..end].trim().to_owned());
                end = index;
                if letter == '(' {
                    break;
                }
            }
            (')' | '>' | ']', _) => depth += 1,
            ('(' | '<' | '[', _) => depth -= 1,
            _ => {}
        }
    }
    types.retain(|it| !it.is_empty());
    types
}

/// The parameters of the function that has this name.
fn described_in<R: Reader>(unit: UnitRef<'_, R>, function: &str) -> Option<Vec<Option<String>>> {
    let mut entries = unit.entries();
    while let Some((_, entry)) = entries.next_dfs().ok()? {
        if entry.tag() == gimli::DW_TAG_subprogram && entry.has_children() && name_of(unit, entry)? == function {
            let mut tree = unit.entries_tree(Some(entry.offset())).ok()?;
            let (mut children, mut types) = (tree.root().ok()?.children(), Vec::new());
            while let Some(child) = children.next().ok()? {
                if child.entry().tag() == gimli::DW_TAG_formal_parameter {
                    types.push(type_of(unit, child.entry(), MOST_LINKS));
                }
            }
            return Some(types);
        }
    }
    None
}

/// Empty if it has none.
fn name_of<R: Reader>(unit: UnitRef<'_, R>, entry: &Entry<'_, '_, R>) -> Option<String> {
    let Some(name) = entry.attr_value(gimli::DW_AT_name).ok()? else { return Some(String::new()) };
    Some(unit.attr_string(name).ok()?.to_string_lossy().ok()?.into_owned())
}

/// Spelled as in a demangled name, without typedefs and qualifiers.
fn type_of<R: Reader>(unit: UnitRef<'_, R>, entry: &Entry<'_, '_, R>, links: u32) -> Option<String> {
    let Some(reference) = entry.attr_value(gimli::DW_AT_type).ok()? else { return Some("void".into()) };
    let AttributeValue::UnitRef(offset) = reference else { return None };
    let (entry, links) = (unit.entry(offset).ok()?, links.checked_sub(1)?);
    match entry.tag() {
        gimli::DW_TAG_pointer_type => Some(type_of(unit, &entry, links)? + "*"),
        gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type => type_of(unit, &entry, links),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => name_of(unit, &entry).filter(|it| !it.is_empty()),
        gimli::DW_TAG_base_type => {
            // Front ends other than clang call an integer of any size `int`.
            let (name, size) = (name_of(unit, &entry)?, entry.attr_value(gimli::DW_AT_byte_size).ok()??.udata_value()?);
            (size == 4 || !matches!(name.as_str(), "int" | "unsigned int" | "float")).then_some(name)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_split_outside_brackets() {
        let name = "void (anonymous namespace)::k<3, 4>(Pair<int, float>*, void (*)(int, int), float)";
        assert_eq!(parameters_in(name), ["Pair<int, float>*", "void (*)(int, int)", "float"]);
        assert!(parameters_in("k()").is_empty() && parameters_in("plain").is_empty());
    }
}
