//! A kernel's explicit arguments: printing them, and checking `--arg` against them.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use wavetank_object::{Argument as Parameter, Kernel};

use super::argument::Argument;

/// Lists what the kernel takes, and how to pass each.
pub fn describe(kernel: &Kernel) -> String {
    let mut text = format!("kernel {}", kernel.display_name());
    if !kernel.has_metadata {
        _ = write!(text, "\n  has no metadata; its descriptor asks for {} bytes of arguments", kernel.kernarg_size);
    } else if kernel.explicit_arguments().next().is_none() {
        text.push_str("\n  takes no arguments");
    }
    for (index, parameter) in kernel.explicit_arguments().enumerate() {
        let declared = [&parameter.type_name, &parameter.name].into_iter().flatten().cloned().collect::<Vec<_>>();
        let line = format!("\n{index:>3}  {:<20} {:<34} {}", kind(parameter), forms(parameter), declared.join(" "));
        text.push_str(line.trim_end());
    }
    text
}

/// Checks the number, kinds and sizes of the arguments. `texts` are the arguments as they were typed.
pub fn check(kernel: &Kernel, arguments: &[Argument], texts: &[String]) -> Result<()> {
    if !kernel.has_metadata {
        return Ok(());
    }
    let (wanted, given) = (kernel.explicit_arguments().count(), arguments.len());
    let plural = if wanted == 1 { "" } else { "s" };
    ensure!(wanted == given, "the kernel takes {wanted} argument{plural}, one --arg each, but got {given}");
    for (index, (parameter, argument)) in kernel.explicit_arguments().zip(arguments).enumerate() {
        let size = parameter.size as usize;
        let fits = match (parameter.kind.as_str(), argument) {
            ("by_value" | "global_buffer" | "dynamic_shared_pointer", Argument::Bytes(bytes)) => bytes.len() == size,
            ("by_value", Argument::Number(element, _)) => {
                element.size() == size && is_integer(parameter).is_none_or(|wanted| wanted == element.is_integer())
            }
            ("global_buffer" | "dynamic_shared_pointer", Argument::Number(element, _)) => {
                element.size() == size && element.is_integer()
            }
            ("global_buffer", Argument::Array(_)) => true,
            ("by_value" | "dynamic_shared_pointer", Argument::Array(_)) => false,
            (other, _) => bail!("argument {index} is of the kind `{other}`, which `launch` can't pass"),
        };
        let (text, kind, forms) = (&texts[index], kind(parameter), forms(parameter));
        ensure!(fits, "--arg {text} doesn't fit argument {index}, which is a {kind}; use {forms}");
    }
    Ok(())
}

/// Whether a value is an integer or a float, where the metadata names a plain type.
fn is_integer(parameter: &Parameter) -> Option<bool> {
    match parameter.type_name.as_deref()? {
        "half" | "float" | "double" => Some(false),
        "char" | "uchar" | "short" | "ushort" | "int" | "uint" | "long" | "ulong" => Some(true),
        _ => None,
    }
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

fn forms(parameter: &Parameter) -> String {
    let bits = 8 * u64::from(parameter.size);
    match (parameter.kind.as_str(), bits, is_integer(parameter)) {
        ("global_buffer", ..) => "in:, out: or inout:".into(),
        ("dynamic_shared_pointer", ..) => "u32:BYTES".into(),
        (_, 8, _) | (_, 16 | 32 | 64, Some(true)) => format!("i{bits}: or u{bits}:"),
        (_, 16 | 32 | 64, Some(false)) => format!("f{bits}:"),
        (_, 16, None) => "i16:, u16:, f16:, bf16: or bytes:".into(),
        (_, 32 | 64, None) => format!("i{bits}:, u{bits}:, f{bits}: or bytes:"),
        _ => format!("bytes: with {} hex digits", bits / 4),
    }
}
