//! OpenCL's `printf`: each argument has a size of its own, and may be a vector.

use half::f16;

use super::conversion::{Conversion, c_string, expand};

/// Undoes the escapes in a format of the metadata. ROCm's runtime also ends each with a new line.
pub(super) fn unescape(mut format: &[u8]) -> Vec<u8> {
    const ESCAPES: [(&[u8], u8); 7] =
        [(br"\a", 7), (br"\b", 8), (br"\f", 12), (br"\n", b'\n'), (br"\r", b'\r'), (br"\v", 11), (br"\72", b':')];
    let mut plain = Vec::new();
    while let Some(&first) = format.first() {
        let escape = ESCAPES.iter().find(|(escape, _)| format.starts_with(escape));
        let (length, byte) = escape.map_or((1, first), |&(escape, byte)| (escape.len(), byte));
        plain.push(byte);
        format = &format[length..];
    }
    plain.extend((!plain.ends_with(b"\n")).then_some(b'\n'));
    plain
}

/// ROCm's runtime drops the space flag, and leaves a `%%` after the last argument as it is.
pub(super) fn render(format: &[u8], arguments: &[&[u8]]) -> Vec<u8> {
    let mut arguments = arguments.iter();
    expand(format, arguments.len(), |text| {
        let argument = *arguments.next()?;
        let converted =
            Conversion::parse(text.trim_ascii_start(), || None).and_then(|conversion| convert(conversion, argument));
        Some(converted.unwrap_or_else(|| [b"%", text].concat()))
    })
}

fn convert(mut conversion: Conversion, argument: &[u8]) -> Option<Vec<u8>> {
    if conversion.letter == b's' {
        return Some(conversion.string(c_string(argument)));
    }
    // A vector of three has the room of four.
    let size = Some(argument.len() / conversion.elements.next_power_of_two()).filter(|size| (1..=8).contains(size))?;
    // ROCm's runtime takes a `char` that has been widened for an unsigned one.
    let mask = if conversion.bits == 8 && matches!(size, 2 | 4) { 0xff } else { u64::MAX };
    conversion.bits = if size == 8 || mask == 0xff { 64 } else { conversion.bits };
    let element = |bytes: &[u8]| {
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        match size {
            2 if conversion.is_for_floats() => narrow_float(&conversion, f16::from_bits(word as u16).into()),
            4 if conversion.is_for_floats() => narrow_float(&conversion, f32::from_bits(word as u32)),
            _ => conversion.word(word & mask),
        }
    };
    Some(argument.chunks(size).take(conversion.elements).map(element).collect::<Vec<_>>().join(&b','))
}

/// ROCm's runtime spells these out, with no padding.
fn narrow_float(conversion: &Conversion, value: f32) -> Vec<u8> {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match value {
        _ if value.is_nan() => format!("{sign}nan").into(),
        _ if value.is_infinite() => format!("{sign}infinity").into(),
        _ => conversion.word(f64::from(value).to_bits()),
    }
}
