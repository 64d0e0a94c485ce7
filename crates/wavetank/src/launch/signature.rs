//! A kernel's explicit arguments: printing them, and checking `--arg` against them.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use wavetank_object::{Argument as Parameter, Kernel};

use super::argument::Argument;
use super::declared::Declared;
use super::element::Element;

/// Lists what the kernel takes, and how to pass each.
pub fn describe(kernel: &Kernel, types: &[Option<Declared>]) -> String {
    let mut text = format!("kernel {}", kernel.display_name());
    if !kernel.has_metadata {
        _ = write!(text, "\n  has no metadata; its descriptor asks for {} bytes of arguments", kernel.kernarg_size);
    } else if kernel.explicit_arguments().next().is_none() {
        text.push_str("\n  takes no arguments");
    }
    for (index, (parameter, declared)) in kernel.explicit_arguments().zip(types).enumerate() {
        let forms = forms(parameter, declared.as_ref().and_then(Declared::number));
        let declared = [&parameter.type_name, &parameter.name].into_iter().flatten().cloned().collect::<Vec<_>>();
        let line = format!("\n{index:>3}  {:<20} {:<34} {}", kind(parameter), forms, declared.join(" "));
        text.push_str(line.trim_end());
    }
    text
}

/// Checks the number, kinds and sizes of the arguments. `texts` are the arguments as they were typed.
pub fn check(kernel: &Kernel, types: &[Option<Declared>], arguments: &[Argument], texts: &[String]) -> Result<()> {
    if !kernel.has_metadata {
        return Ok(());
    }
    let (wanted, given) = (kernel.explicit_arguments().count(), arguments.len());
    let plural = if wanted == 1 { "" } else { "s" };
    ensure!(wanted == given, "the kernel takes {wanted} argument{plural}, one --arg each, but got {given}");
    for (index, (parameter, argument)) in kernel.explicit_arguments().zip(arguments).enumerate() {
        let (size, number) = (parameter.size as usize, types[index].as_ref().and_then(Declared::number));
        let fits = match (parameter.kind.as_str(), argument) {
            ("by_value" | "global_buffer" | "dynamic_shared_pointer", Argument::Bytes(bytes)) => bytes.len() == size,
            ("by_value", Argument::Number(element, _)) => {
                element.size() == size
                    && number.is_none_or(|it| {
                        it == *element || element.is_integer() && (it.is_integer() || it == Element::BrainFloat)
                    })
            }
            ("global_buffer" | "dynamic_shared_pointer", Argument::Number(element, _)) => {
                element.size() == size && element.is_integer()
            }
            ("global_buffer", Argument::Array(_)) => true,
            ("by_value" | "dynamic_shared_pointer", Argument::Array(_)) => false,
            (other, _) => bail!("argument {index} is of the kind `{other}`, which `launch` can't pass"),
        };
        let (text, kind, forms) = (&texts[index], kind(parameter), forms(parameter, number));
        ensure!(fits, "--arg {text} doesn't fit argument {index}, which is a {kind}; use {forms}");
    }
    Ok(())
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

fn forms(parameter: &Parameter, number: Option<Element>) -> String {
    let bits = 8 * u64::from(parameter.size);
    match (parameter.kind.as_str(), bits, number) {
        ("global_buffer", ..) => "in:, out: or inout:".into(),
        ("dynamic_shared_pointer", ..) => "u32:BYTES".into(),
        (_, 16 | 32 | 64, Some(float)) if !float.is_integer() => format!("{float}:"),
        (_, 8, _) | (_, 16 | 32 | 64, Some(_)) => format!("i{bits}: or u{bits}:"),
        (_, 16, None) => "i16:, u16:, f16:, bf16: or bytes:".into(),
        (_, 32 | 64, None) => format!("i{bits}:, u{bits}:, f{bits}: or bytes:"),
        _ => format!("bytes: with {} hex digits", bits / 4),
    }
}
