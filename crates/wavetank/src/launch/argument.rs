//! The forms of `--arg`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use wavetank_api::element::Element;
use wavetank_device::{Buffer, Device};
use wavetank_npy::MOST_DIMENSIONS;

use super::npy;

/// The help text for `--arg`.
pub const FORMS: &str = "\
Forms of ARG:
  i32:7                       a number: i8 to i64, u8 to u64, f16, bf16, f32 or f64
  bytes:0100ff00              raw bytes in memory order, for a struct or vector
  in:A.npy                    a buffer filled from a file
  in:A.npy:f16                the same, if the file holds that type
  out:C.npy:f32:128x4096      a zero-filled buffer, saved afterwards
  inout:BEFORE.npy:AFTER.npy  a buffer filled from one file and saved to another, or to the same";

/// One `--arg`.
pub enum Argument {
    /// A number, as its bytes.
    Number(Element, Vec<u8>),
    /// Bytes of no particular type.
    Bytes(Vec<u8>),
    /// A pointer to a buffer.
    Array(Array),
}

/// Where a buffer's contents come from and go to.
pub enum Array {
    /// `in:`, with the element type that the file must have.
    In(PathBuf, Option<Element>),
    /// `out:`, with the element type and shape.
    Out(PathBuf, Element, Vec<u64>),
    /// `inout:`
    InOut(PathBuf, PathBuf),
}

/// An array in guest memory.
pub struct Loaded {
    pub buffer: Buffer,
    /// The type of its elements, if they are plain numbers.
    pub element: Option<Element>,
    /// The file that it is saved to, and that file's header.
    pub output: Option<(PathBuf, Vec<u8>)>,
}

impl Argument {
    /// The file that the argument is read from.
    pub fn source(&self) -> Option<&Path> {
        match self {
            Self::Array(Array::In(path, _) | Array::InOut(path, _)) => Some(path),
            _ => None,
        }
    }

    /// The file that the argument is saved to.
    pub fn destination(&self) -> Option<&Path> {
        match self {
            Self::Array(Array::Out(path, ..) | Array::InOut(_, path)) => Some(path),
            _ => None,
        }
    }
}

impl Array {
    /// Makes the buffer and fills it.
    pub fn allocate(self, device: &Device, label: &str) -> Result<Loaded> {
        Ok(match self {
            Self::In(path, wanted) => {
                let (buffer, element, _) = npy::load(&path, device, label)?;
                if let Some((wanted, given)) = wanted.zip(element).filter(|(wanted, given)| !wanted.admits(*given)) {
                    bail!("the array holds {given}, not {wanted}; convert it with numpy's `astype`");
                }
                Loaded { buffer, element, output: None }
            }
            Self::InOut(before, path) => {
                let (buffer, element, header) = npy::load(&before, device, label)?;
                Loaded { buffer, element, output: Some((path, header)) }
            }
            Self::Out(path, element, shape) => {
                let buffer = Buffer::new(device, wavetank_npy::size(element.size(), &shape)?, label)?;
                let header = wavetank_npy::header(&element.npy_type(), &shape);
                Loaded { buffer, element: Some(element), output: Some((path, header)) }
            }
        })
    }
}

impl FromStr for Argument {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (form, rest) = text.split_once(':').unwrap_or_default();
        Ok(match form {
            "bytes" => Self::Bytes(hex(rest).context("give two hexadecimal digits for each byte")?),
            "in" => {
                Self::Array(match rest.rsplit_once(':').and_then(|(file, it)| Some((file, Element::from_name(it)?))) {
                    Some((file, element)) if !Path::new(rest).exists() => Array::In(path(file)?, Some(element)),
                    _ => Array::In(path(rest)?, None),
                })
            }
            "out" => Self::Array(out(rest)?),
            "inout" => Self::Array(in_out(rest)?),
            _ => match Element::from_name(form) {
                Some(element) => Self::Number(element, element.parse(rest)?),
                None => bail!("that is no form of argument\n\n{FORMS}"),
            },
        })
    }
}

fn path(text: &str) -> Result<PathBuf> {
    ensure!(!text.is_empty(), "the file name is missing");
    Ok(text.into())
}

/// Splits from the right, so that the path may have colons.
fn out(text: &str) -> Result<Array> {
    let [shape, element, file] = text.rsplitn(3, ':').collect::<Vec<_>>()[..] else {
        bail!("give a file, an element type and a shape, as in out:C.npy:f32:128x4096");
    };
    let element = Element::from_name(element)
        .with_context(|| format!("`{element}` is none of i8 to i64, u8 to u64, f16, bf16, f32 and f64"))?;
    Ok(Array::Out(path(file)?, element, parse_shape(shape)?))
}

/// Reads a shape such as `128x4096`.
pub fn parse_shape(shape: &str) -> Result<Vec<u64>> {
    let sizes: Option<Vec<u64>> = shape.split('x').map(|size| size.parse().ok()).collect();
    let sizes = sizes.with_context(|| format!("`{shape}` isn't a shape such as 1000 or 128x4096"))?;
    ensure!(sizes.len() <= MOST_DIMENSIONS, "a shape has at most {MOST_DIMENSIONS} dimensions");
    Ok(sizes)
}

fn in_out(text: &str) -> Result<Array> {
    let colon = text.find(".npy:").map(|at| at + ".npy".len()).or_else(|| text.find(':'));
    let colon = colon.context("give two files, as in inout:BEFORE.npy:AFTER.npy; they may be the same")?;
    Ok(Array::InOut(path(&text[..colon])?, path(&text[colon + 1..])?))
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    Some(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}
