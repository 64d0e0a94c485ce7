//! What HIP's copies and fills touch, and whether the host waits for them.

use wavetank_device::tool::{Allocation, Awaited, Life, Rows, Step, Stream, Transfer, Work};

use super::Request;
use crate::abi::allocation::VRAM;
use crate::host::reentry::in_driver;

/// The first version in which `hipMemset`, and `hipMemcpy` within a GPU's memory, are known to return early.
const EARLY_RETURNS: u32 = 50_700_000;
const HIP_6: u32 = 60_000_000;

/// A transfer's source and destination, where those are plain memory.
type Sides = [Option<Rows>; 2];

fn line(start: u64, bytes: u64) -> Option<Rows> {
    rectangle(start, bytes, bytes, 1)
}

fn rectangle(start: u64, pitch: u64, width: u64, height: u64) -> Option<Rows> {
    cuboid(start, [pitch, height], [0; 3], [width, height, 1])
}

/// `layout` is the bytes of a row and the rows of a slice.
fn cuboid(base: u64, [pitch, rows]: [u64; 2], [x, y, z]: [u64; 3], size: [u64; 3]) -> Option<Rows> {
    let pitch = if pitch == 0 { size[0] } else { pitch };
    let slice = pitch.wrapping_mul(if rows == 0 { size[1] } else { rows });
    let start = base.wrapping_add(x).wrapping_add(y.wrapping_mul(pitch)).wrapping_add(z.wrapping_mul(slice));
    (base != 0).then_some(Rows { start, size, pitches: [pitch, slice] })
}

impl Request<'_> {
    /// What a copy or a fill asks for; `None` for any other call.
    pub(super) fn transfer_steps(&self) -> Option<Vec<Step>> {
        let name = self.name.strip_prefix("hipDrvMem").or(self.name.strip_prefix("hipMem"))?;
        let (shape, is_async) = name.strip_suffix("Async").map_or((name, false), |shape| (shape, true));
        let is_fill = shape.starts_with("set");
        (is_fill || shape.starts_with("cpy")).then_some(())?;
        let (sides, stream) = self.sides(shape);
        let stream = if is_async || shape == "cpyWithStream" { self.stream(stream) } else { self.stream_of(0) };

        let (mut transfers, mut is_awaited, mut steps) = (Vec::new(), false, Vec::new());
        for [from, to] in sides {
            let holder = |rows: Option<Rows>| in_driver(|| self.process.toolbox().allocations().innermost(rows?.start));
            let [source, destination] = [from, to].map(|it| holder(it).filter(|it| it.life != Life::Unmapped));
            let is_on_device = |it: &Option<Allocation>| it.as_ref().is_some_and(|it| it.is_device_memory);
            let is_reachable = |it: &Rows| in_driver(|| self.process.is_lasting_gpu_memory(it.start));
            let (pinned_from, pinned_to) = (from.filter(is_reachable), to.filter(is_reachable));
            // HIP documents a copy of pageable memory as synchronous, whichever function makes it.
            let is_pageable = from.is_some() && pinned_from.is_none() || to.is_some() && pinned_to.is_none();
            let is_whole = || to.zip(destination.as_ref()).is_some_and(|(to, it)| to.start == it.range.start);
            let returns_early = is_on_device(&destination)
                && match shape {
                    "set" | "setD8" | "setD16" | "setD32" => is_whole(),
                    "cpy" | "cpyDtoD" => is_on_device(&source) && self.process.session.gpus == 1,
                    _ => false,
                };
            is_awaited |= is_pageable || !(is_async || returns_early && self.version() >= EARLY_RETURNS);
            let is_in_vram = |to: Rows| in_driver(|| self.process.buffers().flags_at(to.start)) & VRAM != 0;
            let is_to_host = !is_on_device(&destination) && to.is_some_and(|to| !is_in_vram(to));
            transfers.push(Transfer { from: pinned_from, to: pinned_to, is_to_host });
        }
        // HIP moves a copy to the default stream of the GPU that has the memory.
        for device in (0..self.process.session.gpus as u32).filter(|_| self.process.session.gpus > 1 && !is_async) {
            let null = Stream::Null(device);
            steps.extend([Step::Enqueue(null, Work::Marker), Step::Record(null, 0), Step::Follow(stream, 0)]);
        }
        steps.push(Step::Enqueue(stream, Work::Transfer(transfers)));
        steps.extend(is_awaited.then_some(Step::Await(Awaited::Stream(stream))));
        Some(steps)
    }

    /// A function's transfers by the middle of its name, and which argument is the stream if it takes one.
    fn sides(&self, shape: &str) -> (Vec<Sides>, usize) {
        let [a, b, c, d, e, f, g, ..] = self.call.arguments.map(|word| word as u64);
        let element = |bits: &str| bits.parse().unwrap_or(8) / 8;
        let (sides, stream) = match shape {
            "cpy" | "cpyWithStream" => ([line(b, c), line(a, c)], 4),
            "cpyHtoD" | "cpyDtoH" | "cpyDtoD" => ([line(b, c), line(a, c)], 3),
            "cpyPeer" => ([line(c, e), line(a, e)], 5),
            "cpyToSymbol" => ([line(b, c), self.symbol(a).and_then(|it| line(it.wrapping_add(d), c))], 5),
            "cpyFromSymbol" => ([self.symbol(b).and_then(|it| line(it.wrapping_add(d), c)), line(a, c)], 5),
            "cpy2D" => ([rectangle(c, d, e, f), rectangle(a, b, e, f)], 7),
            "cpy2DToArray" => ([rectangle(d, e, f, g), None], 8),
            "cpy2DFromArray" => ([None, rectangle(a, b, f, g)], 8),
            "cpyHtoA" => ([line(c, d), None], 4),
            "cpyAtoH" => ([None, line(a, d)], 4),
            "cpyParam2D" | "cpy2DUnaligned" => (self.pointee(0).map_or([None; 2], |it| self.described_2d(it)), 1),
            // Its fields had 32 bits in older versions.
            "cpy3D" if self.name.starts_with("hipDrv") && self.version() < HIP_6 => ([None; 2], 1),
            "cpy3D" if self.name.starts_with("hipDrv") => {
                (self.pointee(0).map_or([None; 2], |it| self.described_3d(it)), 1)
            }
            "cpy3D" => (self.pointee(0).map_or([None; 2], pitched_3d), 1),
            "cpy3DPeer" => ([None; 2], 1),
            "cpy3DBatch" => ([None; 2], 4),
            "cpyBatch" if a != 0 && b != 0 && c != 0 => {
                // SAFETY: these are three arrays of this length.
                let [to, from, sizes] =
                    [a, b, c].map(|it| unsafe { std::slice::from_raw_parts(it as *const u64, d as usize) });
                let copy = |index: usize| [line(from[index], sizes[index]), line(to[index], sizes[index])];
                return ((0..sizes.len()).map(copy).collect(), 8);
            }
            "cpyBatch" => ([None; 2], 8),
            "set2D" => ([None, rectangle(a, b, d, e)], 5),
            "set3D" => {
                // The two structures are on the stack.
                let [.., base, pitch, _, rows, width, height, depth, _, _, _] = self.call.arguments.map(|it| it as u64);
                ([None, cuboid(base, [pitch, rows], [0; 3], [width, height, depth])], 1)
            }
            // Whether the width counts elements is undocumented, so it is taken for the smaller.
            _ if shape.starts_with("setD2D") => ([None, rectangle(a, b, d, e)], 5),
            _ if shape.starts_with("set") => {
                ([None, line(a, c.saturating_mul(element(shape.trim_start_matches("setD"))))], 3)
            }
            _ => ([None; 2], 0),
        };
        (vec![sides], stream)
    }

    fn symbol(&self, symbol: u64) -> Option<u64> {
        let mut address = 0;
        self.ask(c"hipGetSymbolAddress", &[&raw mut address as usize, symbol as usize]);
        (address != 0).then_some(address)
    }

    /// Of a `hipMemoryType` and the host and device pointers that follow it, the one that counts, or else null.
    fn pointer(&self, kind: u64, host: u64, device: u64) -> u64 {
        match (self.version() >= HIP_6, kind as u32) {
            (false, 0) | (true, 1) => host,
            (false, 1 | 3) | (true, 2 | 11) => device,
            _ => 0,
        }
    }

    /// `hip_Memcpy2D`
    fn described_2d(&self, words: [u64; 16]) -> Sides {
        [0, 7].map(|side| {
            let [x, y, kind, host, device, _, pitch] = std::array::from_fn(|index| words[side + index]);
            cuboid(self.pointer(kind, host, device), [pitch, 0], [x, y, 0], [words[14], words[15], 1])
        })
    }

    /// `HIP_MEMCPY3D`
    fn described_3d(&self, words: [u64; 23]) -> Sides {
        [0, 10].map(|side| {
            let [x, y, z, _, kind, host, device, _, pitch, rows] = std::array::from_fn(|index| words[side + index]);
            cuboid(self.pointer(kind, host, device), [pitch, rows], [x, y, z], [words[20], words[21], words[22]])
        })
    }
}

/// `hipMemcpy3DParms`. With an array on either side the extent counts elements, and so gives only part of each row.
fn pitched_3d(words: [u64; 19]) -> Sides {
    [0, 8].map(|side| {
        let [_, x, y, z, base, pitch, _, rows] = std::array::from_fn(|index| words[side + index]);
        cuboid(base, [pitch, rows], [x, y, z], [words[16], words[17], words[18]])
    })
}
