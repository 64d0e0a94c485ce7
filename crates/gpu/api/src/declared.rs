//! What the types that a kernel declares say about the numbers that it takes.

use anyhow::{Result, bail};
use wavetank_object::{Argument as Parameter, CodeObject, Kernel};

use super::element::Element;

/// The type of an explicit argument, as its source spells it.
pub struct Declared(pub String);

/// One for each explicit argument, where it is known.
pub fn types_of(object: &CodeObject, kernel: &Kernel) -> Vec<Option<Declared>> {
    object.parameter_types(kernel).iter().map(|name| name.clone().map(Declared)).collect()
}

/// Refuses an array whose numbers aren't those that the kernel's pointer is declared for.
pub fn check_elements(declared: Option<&Declared>, given: Option<Element>) -> Result<()> {
    if let Some((declared, given)) = declared.zip(given).filter(|(declared, given)| declared.contradicts(*given)) {
        let wanted = declared.pointee().expect("it contradicts").0;
        bail!(
            "the array holds {given}, but the kernel takes `{}`; convert it to {wanted}, or view it as bytes to pass its bits",
            declared.0
        );
    }
    Ok(())
}

/// How an argument is passed, in words.
pub fn kind(parameter: &Parameter) -> String {
    match parameter.kind.as_str() {
        "global_buffer" => "pointer".into(),
        "dynamic_shared_pointer" => "pointer to LDS".into(),
        "by_value" => format!("value of {} byte{}", parameter.size, if parameter.size == 1 { "" } else { "s" }),
        other => other.into(),
    }
}

impl Declared {
    /// Its number type, if it is a plain number.
    pub fn number(&self) -> Option<Element> {
        scalar(&unqualified(&self.0))
    }

    /// Whether it is a pointer to other numbers than an array of `given` holds.
    ///
    /// A pointer to bytes takes anything, and vectors of integers are how kernels move packed floats.
    pub fn contradicts(&self, given: Element) -> bool {
        let Some((wanted, is_vector)) = self.pointee() else { return false };
        let is_packed = is_vector && wanted.is_integer() && !given.is_integer() && given.size() <= wanted.size();
        !(wanted.admits(given) || wanted.size() == 1 || is_packed)
    }

    /// The numbers that it points to, and whether they come as vectors.
    pub fn pointee(&self) -> Option<(Element, bool)> {
        let whole = unqualified(&self.0);
        let name = whole.strip_suffix('*')?.trim_end();
        if let Some(element) = scalar(name) {
            return Some((element, false));
        }
        let templates = ["HIP_vector_type<", "std::complex<", "rocblas_complex_num<"];
        let argument = templates.iter().find_map(|it| name.strip_prefix(it)?.strip_suffix('>')?.split(',').next());
        let extended =
            name.split_once(" __vector(").or(name.split_once(" __attribute__((ext_vector")).map(|(lane, _)| lane);
        let counted = ["2", "3", "4", "8", "16"].iter().find_map(|count| scalar(name.strip_suffix(count)?));
        Some((argument.or(extended).and_then(scalar).or(counted)?, true))
    }
}

fn unqualified(name: &str) -> String {
    let is_qualifier = |word: &str| {
        ["const", "volatile", "restrict", "__restrict"].contains(&word)
            || word.strip_prefix("AS").is_some_and(|it| it.parse::<u8>().is_ok())
    };
    name.replace('*', " * ").split_whitespace().filter(|word| !is_qualifier(word)).collect::<Vec<_>>().join(" ")
}

/// The number types of OpenCL and HIP.
fn scalar(name: &str) -> Option<Element> {
    Some(match name {
        "char" | "signed char" => Element::Signed(1),
        "uchar" | "unsigned char" | "bool" => Element::Unsigned(1),
        "short" => Element::Signed(2),
        "ushort" | "unsigned short" => Element::Unsigned(2),
        "int" => Element::Signed(4),
        "uint" | "unsigned int" => Element::Unsigned(4),
        "long" | "long long" => Element::Signed(8),
        "ulong" | "unsigned long" | "unsigned long long" | "size_t" => Element::Unsigned(8),
        "half" | "_Float16" | "__half" | "c10::Half" => Element::Float(2),
        "float" => Element::Float(4),
        "double" => Element::Float(8),
        "__bf16" | "std::bfloat16_t" | "__hip_bfloat16" | "hip_bfloat16" | "c10::BFloat16" => Element::BrainFloat,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refuses(declared: &str, given: &str) -> bool {
        Declared(declared.into()).contradicts(Element::from_name(given).unwrap())
    }

    #[test]
    fn other_numbers_are_refused() {
        for (declared, given) in [
            ("float*", "f64"),
            ("float const* restrict", "i32"),
            ("int*", "i64"),
            ("half*", "bf16"),
            ("float4*", "f64"),
            ("HIP_vector_type<int, 4u>*", "i64"),
            ("__hip_bfloat16*", "f16"),
            ("__half2*", "f32"),
            ("double AS1*", "f32"),
        ] {
            assert!(refuses(declared, given), "{declared} {given}");
        }
    }

    #[test]
    fn signs_bytes_vectors_and_unknown_types_pass() {
        for (declared, given) in [
            ("uint*", "i32"),
            ("float*", "u8"),
            ("char*", "f64"),
            ("void*", "f64"),
            ("float**", "u64"),
            ("float4*", "f32"),
            ("float __vector(4)*", "f32"),
            ("HIP_vector_type<unsigned int, 4u> const*", "f16"),
            ("__hip_bfloat162*", "u16"),
            ("ushort*", "bf16"),
            ("Particle*", "f32"),
        ] {
            assert!(!refuses(declared, given), "{declared} {given}");
        }
    }
}
