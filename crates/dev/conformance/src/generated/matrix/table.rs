//! Reads the tables of layouts.
//!
//! A paragraph lists instructions as `MNEMONIC A B D [MODIFIERS] on FAMILIES`, with the operands' formats, and then
//! the layouts that they share as `OPERAND ORIGIN / BLOCK / ROW / K`. Each bit of an index, from the lowest, moves an
//! element by a number of lanes, or with `b` by bits along a lane's registers. B's rows are its columns, and D's `k`
//! is its column. `I` holds the indexes of a sparse A, `SA` and `SB` the scales, and `C` an f32 C that differs from D.
//! `with MODIFIERS: LAYOUT` replaces one layout.

use std::collections::BTreeMap;

/// A lane, and a bit of its registers.
pub type Position = (usize, usize);

#[derive(Clone)]
pub struct Layout {
    origin: Position,
    steps: [Vec<Position>; 3],
}

impl Layout {
    fn parse(text: &str) -> (&str, Layout) {
        let step = |word: &str| match word.strip_suffix('b') {
            Some(bits) => (0, bits.parse().expect("a number of bits")),
            None => (word.parse().expect("a number of lanes"), 0),
        };
        let (operand, text) = text.split_once(' ').expect("an operand's name");
        let mut parts = text.split('/').map(|part| part.split_whitespace().map(step).collect::<Vec<Position>>());
        let mut next = || parts.next().expect("an origin and three indexes");
        (operand, Layout { origin: next()[0], steps: [next(), next(), next()] })
    }

    pub fn extents(&self) -> [usize; 3] {
        self.steps.each_ref().map(|steps| 1 << steps.len())
    }

    pub fn position(&self, index: [usize; 3]) -> Position {
        let (mut lane, mut bit) = self.origin;
        for (steps, index) in self.steps.iter().zip(index) {
            for (_, step) in steps.iter().enumerate().filter(|(power, _)| index >> power & 1 == 1) {
                (lane, bit) = (lane + step.0, bit + step.1);
            }
        }
        (lane % 64, bit)
    }

    /// How many registers it reaches.
    pub fn registers(&self, element_bits: usize) -> usize {
        (self.position(self.extents().map(|extent| extent - 1)).1 + element_bits).div_ceil(32)
    }
}

/// One instruction with one choice of modifiers.
#[derive(Clone)]
pub struct Entry {
    pub mnemonic: &'static str,
    /// Of A, B and D.
    pub formats: [&'static str; 3],
    pub modifiers: String,
    pub families: &'static str,
    pub layouts: BTreeMap<&'static str, Layout>,
}

pub fn entries(table: &'static str) -> Vec<Entry> {
    let (mut entries, lines) = (vec![], table.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>());
    for paragraph in lines.split(|line| line.is_empty()) {
        let starting = |start: fn(char) -> bool| paragraph.iter().copied().filter(move |line| line.starts_with(start));
        let layouts: BTreeMap<_, _> = starting(char::is_uppercase).map(Layout::parse).collect();
        for line in starting(|first| first == 'v') {
            let (words, families) = line.split_once(" on ").expect("the families");
            let words: Vec<&str> = words.split(' ').collect();
            let (formats, modifiers) = ([words[1], words[2], words[3]], words[4..].join(" "));
            let plain = Entry { mnemonic: words[0], formats, modifiers, families, layouts: layouts.clone() };
            for line in starting(|first| first == 'w') {
                let (modifiers, layout) = line["with ".len()..].split_once(": ").expect("modifiers and a layout");
                let mut entry = Entry { modifiers: modifiers.into(), ..plain.clone() };
                entry.layouts.extend([Layout::parse(layout)]);
                entries.push(entry);
            }
            entries.push(plain);
        }
    }
    entries
}
