//! Writes the exported functions. Each only widens its arguments to words, and passes them on with its `Entry`.

use crate::table::{Batching, Kind, Parameter, Pointee, Row, element_type};

/// Rust source for `src/entries.rs` to include.
pub fn write(rows: &[Row]) -> String {
    let mut text = String::new();
    for (number, row) in rows.iter().enumerate() {
        let handler = row.role;
        for &batching in &row.batchings {
            let parameters = row.parameters(batching);
            let form = format!("FORM_{number}_{}", batching as usize);
            let described = Vec::from_iter(parameters.iter().map(|p| describe(p, &parameters, batching))).join(", ");
            text += &format!(
                "static {form}: Form = Form {{ handler: Handler::{handler}(crate::{}), batching: Batching::{batching:?}, \
                 parameters: &[{described}] }};\n",
                row.handler
            );
            for precision in &row.precisions {
                for &wide in &row.widths {
                    let name = row.name(precision, batching, wide);
                    let [first, second] = [&precision.first, &precision.second].map(|letter| element_type(letter).1);
                    let entry = format!(
                        "Entry {{ name: {name:?}, form: &{form}, types: [Type::{first}, Type::{second}], wide: {wide} }}"
                    );
                    text += &function(&name, &entry, row.takes_handle, &parameters, wide);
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
    let position = |name: &str| all.iter().position(|other| other.name == name).expect("the row declares it");
    let element = |pointee: &Pointee| match (pointee.element.as_str(), &pointee.datatype) {
        (_, Some(datatype)) => format!("Element::Given({})", position(datatype)),
        ("T", _) => "Element::First".into(),
        ("U", _) => "Element::Second".into(),
        ("R", _) => "Element::Real".into(),
        ("float", _) => "Element::Float".into(),
        ("index", _) => "Element::Index".into(),
        _ => "Element::Untyped".into(),
    };
    let (element, step, stride) = match kind {
        Kind::Int | Kind::Value(_) => ("Element::Untyped".into(), None, None),
        Kind::Pointer(pointee) => (element(pointee), None, None),
        Kind::Array(pointee, step) => {
            let stride = (batching == Batching::Strided).then(|| position(&format!("stride_{name}")));
            (element(pointee), step.as_deref().map(position), stride)
        }
    };
    format!("Parameter {{ name: {name:?}, element: {element}, step: {step:?}, stride: {stride:?} }}")
}
