//! Writes the exported functions. Each only widens its arguments to words, and passes them on with its `Entry`.

use crate::mangle;
use crate::table::{Batching, Kind, Parameter, Pointee, Row, element_type};

/// Rust source for `src/entries.rs` to include. It exports the rows of one major release.
pub fn write(rows: &[Row], release: u32) -> String {
    let mut text = String::new();
    for (number, row) in rows.iter().enumerate() {
        let handler = row.role;
        for &batching in &row.batchings {
            let parameters = row.parameters(batching);
            let form = format!("FORM_{number}_{}", batching as usize);
            let described = Vec::from_iter(parameters.iter().map(|p| describe(p, &parameters, batching))).join(", ");
            text += &format!(
                "#[allow(dead_code, reason = \"the other release may be the one that exports it\")] \
                 static {form}: Form = Form {{ handler: Handler::{handler}(crate::{}), batching: Batching::{batching:?}, \
                 is_internal: {}, parameters: &[{described}] }};\n",
                row.handler, row.is_internal
            );
            if row.release.is_some_and(|only| only != release) {
                continue;
            }
            for precision in &row.precisions {
                for &wide in &row.widths {
                    let name = row.name(precision, batching, wide);
                    let [first, second] = [&precision.first, &precision.second].map(|letter| element_type(letter).1);
                    let entry = format!(
                        "Entry {{ name: {name:?}, form: &{form}, types: [Type::{first}, Type::{second}], wide: {wide} }}"
                    );
                    let symbol = match row.is_internal {
                        true => mangle::symbol(&name, precision, row.takes_handle, &parameters, batching, wide),
                        false => name,
                    };
                    text += &function(&symbol, &entry, row.takes_handle, &parameters, wide);
                }
            }
        }
    }
    text
}

fn function(name: &str, entry: &str, takes_handle: bool, parameters: &[Parameter], wide: bool) -> String {
    let (mut declared, mut words) = (String::new(), String::new());
    for (at, parameter) in parameters.iter().enumerate() {
        let is_narrow = match &parameter.kind {
            Kind::Int => !wide,
            Kind::Value(ty) => !matches!(ty.as_str(), "rocblas_stride" | "size_t") && !ty.starts_with("hip"),
            Kind::Pointer(_) | Kind::Array(..) => false,
        };
        declared += &format!("a{at}: {}, ", if is_narrow { "i32" } else { "i64" });
        words += &format!("a{at}{}, ", if is_narrow { " as i64" } else { "" });
    }
    let (handle_parameter, handle) = if takes_handle { ("handle: Option<&Handle>, ", "handle") } else { ("", "None") };
    format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}({handle_parameter}{declared}) -> Status {{ \
         static ENTRY: Entry = {entry}; enter(&ENTRY, {handle}, &[{words}]) }}\n"
    )
}

/// The `Parameter` that describes one at run time.
fn describe(Parameter { name, kind }: &Parameter, all: &[Parameter], batching: Batching) -> String {
    let find = |name: &str| all.iter().position(|other| other.name == name);
    let position = |name: &str| find(name).expect("the row declares it");
    let element = |pointee: &Pointee| match (pointee.element.as_str(), &pointee.datatype) {
        (_, Some(datatype)) => format!("Element::Given({})", position(datatype)),
        ("T", _) => "Element::First".into(),
        ("U", _) => "Element::Second".into(),
        ("R", _) => "Element::Real".into(),
        ("float", _) => "Element::Float".into(),
        ("index", _) => "Element::Index".into(),
        _ => "Element::Untyped".into(),
    };
    let (offset, stride) = (find(&format!("offset_{name}")), find(&format!("stride_{name}")));
    let (element, step, stride) = match kind {
        Kind::Int | Kind::Value(_) => ("Element::Untyped".into(), None, None),
        Kind::Pointer(pointee) => (element(pointee), None, stride),
        // An internal function takes a stride even beside an array of pointers, where it means nothing.
        Kind::Array(pointee, step) => {
            (element(pointee), step.as_deref().map(position), stride.filter(|_| batching == Batching::Strided))
        }
    };
    format!(
        "Parameter {{ name: {name:?}, element: {element}, offset: {offset:?}, step: {step:?}, stride: {stride:?} }}"
    )
}
