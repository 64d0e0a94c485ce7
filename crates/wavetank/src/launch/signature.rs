//! A kernel's explicit arguments: printing them, and checking `--arg` against them.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use wavetank_api::declared::{Declared, kind};
use wavetank_api::element::Element;
use wavetank_object::{Argument as Parameter, Kernel};

use super::argument::Argument;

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
