//! Writes the C declarations of the table's functions.

use crate::table::{Batching, Kind, Parameter, Pointee, Precision, Row, element_type};

/// The text of `rocblas-functions.h`.
pub fn write(rows: &[Row]) -> String {
    let mut text =
        String::from("/* Generated from wavetank's table of routines. Include <rocblas/rocblas.h> instead. */\n");
    for row in rows.iter().filter(|row| !row.is_internal) {
        text.push('\n');
        text.extend(row.release.map(|release| format!("#if ROCBLAS_VERSION_MAJOR == {release}\n")));
        for precision in &row.precisions {
            for &batching in &row.batchings {
                for &wide in &row.widths {
                    let handle = row.takes_handle.then(|| "rocblas_handle handle".to_owned());
                    let rest = row.parameters(batching).into_iter().map(|p| declare(&p, precision, batching, wide));
                    let parameters = Vec::from_iter(handle.into_iter().chain(rest)).join(", ");
                    text += &format!("rocblas_status {}({parameters});\n", row.name(precision, batching, wide));
                }
            }
        }
        text.extend(row.release.map(|_| "#endif\n"));
    }
    text
}

fn declare(Parameter { name, kind }: &Parameter, precision: &Precision, batching: Batching, wide: bool) -> String {
    let int = if wide { "int64_t" } else { "rocblas_int" };
    let pointer = |Pointee { constant, element, .. }: &Pointee| {
        let element = match element.as_str() {
            "T" => element_type(&precision.first).0,
            "U" => element_type(&precision.second).0,
            "R" => element_type(&precision.first.replace('c', "s").replace('z', "d")).0,
            "index" => int,
            other => other,
        };
        format!("{}{element}*", if *constant { "const " } else { "" })
    };
    match kind {
        Kind::Int => format!("{int} {name}"),
        Kind::Value(ty) => format!("{ty} {name}"),
        Kind::Array(pointee, _) if batching == Batching::Pointers && pointee.element != "void" => {
            format!("{} const {name}[]", pointer(pointee))
        }
        Kind::Array(pointee, _) | Kind::Pointer(pointee) => format!("{} {name}", pointer(pointee)),
    }
}
