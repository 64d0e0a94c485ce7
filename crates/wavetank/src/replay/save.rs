//! `--save`: a replay's memory as `.npy` files.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use wavetank_api::element::Element;
use wavetank_capture::format::Description;
use wavetank_device::Device;

use super::listing::buffer_at;
use crate::launch::argument::parse_shape;
use crate::outputs;

/// One `--save`.
pub struct Request {
    source: Source,
    pub path: PathBuf,
    element: Element,
    shape: Option<Vec<u64>>,
}

enum Source {
    /// From where an argument points.
    Argument(usize),
    Buffer(usize),
}

/// The memory that a request stands for.
pub struct Selection {
    start: u64,
    size: u64,
    path: PathBuf,
    header: Vec<u8>,
}

impl FromStr for Request {
    type Err = Error;

    /// Splits from the right, so that the path may have colons.
    fn from_str(text: &str) -> Result<Self> {
        let (what, rest) = text.split_once(':').unwrap_or_default();
        let number = |prefix: &str| what.strip_prefix(prefix)?.parse().ok();
        let source = number("arg").map(Source::Argument).or(number("buffer").map(Source::Buffer));
        let source = source.context("give an argument or a buffer, then a file, as in arg2:C.npy:f32:128x4096")?;
        let typed = |text: &str| {
            let (path, element) = text.rsplit_once(':')?;
            Some((PathBuf::from(path), Element::from_name(element)?))
        };
        let shaped = rest.rsplit_once(':').and_then(|(front, shape)| Some((typed(front)?, shape)));
        let ((path, element), shape) = match (shaped, typed(rest)) {
            (Some((front, shape)), _) => (front, Some(parse_shape(shape)?)),
            (None, Some(front)) => (front, None),
            _ if rest.contains(".npy:") => bail!("the types are i8 to i64, u8 to u64, f16, bf16, f32 and f64"),
            _ => ((rest.into(), Element::Unsigned(1)), None),
        };
        ensure!(!path.as_os_str().is_empty(), "the file name is missing");
        Ok(Self { source, path, element, shape })
    }
}

impl Request {
    /// Finds its memory in a capture.
    pub fn select(&self, description: &Description) -> Result<Selection> {
        const HINT: &str = "`wavetank replay --list` shows what there is";
        let (start, buffer) = match self.source {
            Source::Buffer(index) => {
                let buffer =
                    description.buffers.get(index).with_context(|| format!("it has no buffer{index}; {HINT}"))?;
                (buffer.start, buffer)
            }
            Source::Argument(index) => {
                let pointer = description.arguments.get(index).and_then(|argument| argument.pointer());
                let found = pointer.and_then(|it| Some((it, &description.buffers[buffer_at(description, it)?])));
                found.with_context(|| format!("it has no arg{index} that points into a buffer; {HINT}"))?
            }
        };
        let room = buffer.range().end - start;
        let shape = self.shape.clone().unwrap_or_else(|| vec![room / self.element.size() as u64]);
        let size = wavetank_npy::size(self.element.size(), &shape)?;
        ensure!(size <= room, "{} would take {size} bytes, and its buffer has {room}", self.path.display());
        let header = wavetank_npy::header(&self.element.npy_type(), &shape);
        Ok(Selection { start, size, path: self.path.clone(), header })
    }
}

/// Writes all the files, or none.
pub fn save_all(device: &Device, selections: &[Selection]) -> Result<()> {
    let fetch = |&Selection { start, size, .. }: &Selection| {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|_| anyhow!("the host can't spare {size} bytes"))?;
        bytes.resize(size as usize, 0);
        device.memory().pin().read(start, &mut bytes).expect("buffers lie in the mappings");
        Ok(bytes)
    };
    let contents: Vec<Vec<u8>> = selections.iter().map(fetch).collect::<Result<_>>()?;
    outputs::save_all(selections.iter().zip(&contents).map(|(it, bytes)| (&*it.path, [&*it.header, &**bytes])))
}
