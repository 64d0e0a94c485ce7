//! Where a tile's chunks lie in LDS, so that the lanes which it serves together use different banks.

use super::staging::Loader;
use crate::Architecture::*;
use crate::Target;

/// The lanes, of each 32, whose 16-byte accesses share a cycle. The banks hold a chunk for each lane of a group.
pub(super) struct LaneGroups {
    pub stores: &'static [u32],
    pub loads: &'static [u32],
}

impl LaneGroups {
    pub fn of(target: &Target) -> Self {
        const EIGHTS: &[u32] = &[0xff, 0xff00, 0xff_0000, 0xff00_0000];
        const SIXTEENS: &[u32] = &[0xffff, 0xffff_0000];
        match target.architecture {
            Cdna4 => Self { stores: EIGHTS, loads: &[0x0ff0_f00f, 0xf00f_0ff0] },
            Cdna5 => Self { stores: SIXTEENS, loads: SIXTEENS },
            Rdna4 => Self { stores: EIGHTS, loads: EIGHTS },
            _ => Self { stores: EIGHTS, loads: &[0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000] },
        }
    }
}

/// Rows are interleaved: row `r` lies in way `r % ways` of its plane, so that threads which each have a run of
/// rows touch neighbouring chunks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub ways: u32,
    pub way_pitch: u32,
    pub plane_pitch: u32,
    /// Each plane's number times this, modulo 8, is XORed into its rows. That serves where no padding does.
    swizzle: u32,
}

impl Layout {
    /// The simplest layout with no conflicts when threads store their blocks, and when each reads the row and plane that
    /// `read` gives. Their other accesses are at fixed distances from these.
    pub fn without_conflicts(
        loader: &Loader,
        ways: u32,
        groups: &LaneGroups,
        read: impl Fn(u32) -> (u32, u32),
    ) -> Self {
        let slots = groups.loads[0].count_ones();
        let candidate = |pad: u32, swizzle| {
            let way_pitch = loader.rows / ways + pad / slots;
            Self { ways, way_pitch, plane_pitch: ways * way_pitch + pad % slots, swizzle }
        };
        let is_clear = |layout: &Self| {
            are_apart(groups.stores, |thread| layout.position(loader.block(thread % loader.blocks())))
                && are_apart(groups.loads, |thread| layout.position(read(thread)))
        };
        let padded = (0..if ways == 1 { slots } else { slots * slots }).map(|pad| candidate(pad, 0));
        // Lanes read different planes only for a matrix instruction, whose rows are then a multiple of 8 apart.
        let may_swizzle = ways == 1 && !loader.along_rows && read(31).1 > 0;
        let swizzled = may_swizzle.then(|| candidate(0, 8 / loader.planes));
        padded.chain(swizzled).find(is_clear).unwrap_or(candidate(0, 0))
    }

    /// The index of the chunk of a row and a plane.
    pub fn position(&self, (row, plane): (u32, u32)) -> u32 {
        let row = row ^ (plane * self.swizzle % 8);
        plane * self.plane_pitch + row % self.ways * self.way_pitch + row / self.ways
    }

    /// The same, as source.
    pub fn source(&self, row: &str, plane: &str) -> String {
        let within = match self.swizzle {
            0 => self.row_source(row),
            swizzle => format!("({row} ^ ({plane} * {swizzle}))"),
        };
        format!("{plane} * {} + {within}", self.plane_pitch)
    }

    /// The source for how far a chunk is from the one so many rows before it.
    pub fn row_source(&self, rows: &str) -> String {
        let Self { ways, way_pitch, .. } = self;
        if *ways == 1 { rows.to_owned() } else { format!("{rows} % {ways} * {way_pitch} + {rows} / {ways}") }
    }
}

/// Whether the threads of each group avoid each other's banks. Those that read the same chunk share the read.
fn are_apart(groups: &[u32], position: impl Fn(u32) -> u32) -> bool {
    groups.iter().all(|group| {
        let mut taken = [None; 16];
        let mut positions = (0..32).filter(|thread| group >> thread & 1 == 1).map(&position);
        positions.all(|position| *taken[(position % group.count_ones()) as usize].get_or_insert(position) == position)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::{Gemm, Matrix, choice, task::Task};
    use super::LaneGroups;
    use crate::{Buffer, Element, Target};

    /// The most different words that one bank must give in a cycle, when each thread moves the chunk at a position.
    fn conflict_degree(groups: &[u32], threads: u32, position: impl Fn(u32) -> u32) -> usize {
        let cycle = |first: u32, group: u32| {
            let lanes = (0..32).filter(|lane| group >> lane & 1 == 1);
            let mut words: Vec<u32> = lanes.map(|lane| 4 * position(first + lane)).flat_map(|at| at..at + 4).collect();
            words.sort_unstable();
            words.dedup();
            let mut banks = [0; 64];
            for word in &words {
                banks[(word % (4 * group.count_ones())) as usize] += 1;
            }
            banks.into_iter().max().unwrap()
        };
        (0..threads).step_by(32).flat_map(|first| groups.iter().map(move |&group| cycle(first, group))).max().unwrap()
    }

    #[test]
    fn no_tile_has_bank_conflicts() {
        let elements = [Element::I8, Element::F16, Element::F32, Element::F64, Element::C64];
        let (mut seen, mut conflicts) = (0, BTreeSet::new());
        for target in ["gfx900", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"].map(Target::new) {
            let shapes = [(4096, true), (4096, false), (4097, false), (255, false), (254, false), (252, false)];
            for (element, (length, by_rows)) in elements.into_iter().flat_map(|it| shapes.map(|shape| (it, shape))) {
                let matrix = |strides| Matrix::strided(element, Buffer::Direct(0), [1, length, length], strides);
                let [columns, rows] = [[0, 1, 8192], [0, 8192, 1]].map(|strides| matrix(strides).unwrap());
                let [a, b] = if by_rows { [&rows, &columns] } else { [&columns, &rows] };
                let task = Task::new(&Gemm::new(a.clone(), b.clone(), columns.clone()), &target).unwrap();
                for choice::Choice { tiling, .. } in choice::ranked(&task, 0) {
                    let (layouts, groups) = (tiling.layouts(&task), LaneGroups::of(&target));
                    assert!(tiling.lds_bytes(&layouts) <= target.lds_bytes());
                    for (side, (layout, loader)) in layouts.iter().zip(&tiling.loaders).enumerate() {
                        let stored = |thread| layout.position(loader.block(thread % loader.blocks()));
                        let read = |thread| layout.position(tiling.first_read(side, thread));
                        let found = [
                            conflict_degree(groups.stores, tiling.threads, stored),
                            conflict_degree(groups.loads, tiling.threads, read),
                        ];
                        if found != [1, 1] {
                            let (name, instruction) = (&target.name, &tiling.multiplier.name);
                            conflicts.insert(format!("{found:?} {name} {instruction} {loader:?}"));
                        }
                        seen += 1;
                    }
                }
            }
        }
        assert!(seen > 2000 && conflicts.is_empty(), "{conflicts:#?}");
    }
}
