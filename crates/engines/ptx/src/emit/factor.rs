//! The fragments of A and B: loaded from LDS where the guest has loaded the factor, or else from its staged registers.

use std::array::from_fn;

use wavetank_ir::matrix::{Element, Factor, Place};
use wavetank_ir::{Shape, Type, Value};

use super::Emitter;
use super::group::Route;
use super::matrix::Staged;
use super::origins::{InLds, Origin};
use super::text::{Operand, number, put};
use super::tiling::per_word;

/// A factor's fragments. Each word has a run of `k` for one line of a band, and four threads share a line.
#[derive(Clone)]
pub(super) struct Words {
    /// By copy, block and band, the words in the order of `k`.
    runs: Vec<Vec<Operand>>,
    extents: [usize; 3],
}

impl Words {
    /// If there is only one copy, it stands for all.
    pub fn of(&self, copy: usize, block: usize, band: usize) -> &[Operand] {
        let [copies, blocks, bands] = self.extents;
        &self.runs[(copy % copies * blocks + block) * bands + band]
    }

    pub fn copies(&self) -> usize {
        self.extents[0]
    }
}

#[derive(Clone, Copy)]
enum Supply<'a> {
    Staged(Staged),
    Lds(&'a InLds),
}

/// What a register has in each thread: a value of some lane, plus some bytes.
#[derive(PartialEq)]
pub(super) struct Borrowed {
    value: Value,
    lanes: [u32; 32],
    bytes: [u32; 32],
}

impl Emitter<'_> {
    /// Loads the factors of which the guest has now loaded the last part.
    pub(super) fn follow_load(&mut self, load: usize) {
        for (position, origin) in self.origins.all.iter().enumerate() {
            if let Some(in_lds) = origin.in_lds.as_ref().filter(|it| it.last_load == load) {
                self.keep_order(&self.block.nodes[load], Route::Lds);
                let words = self.load_words(origin, Supply::Lds(in_lds));
                self.factors.insert(position, words);
            }
        }
    }

    /// The fragments of the factor at a position among the origins.
    pub(super) fn factor_words(&mut self, position: usize) -> Words {
        if !self.factors.contains_key(&position) {
            let origin = &self.origins.all[position];
            self.settle(origin.copies[0].array.registers());
            self.text.sync_warp();
            let staged = self.stage(origin.copies[0].array, &mut 0);
            self.text.sync_warp();
            let words = self.load_words(origin, Supply::Staged(staged));
            self.factors.insert(position, words);
        }
        self.factors[&position].clone()
    }

    fn load_words(&mut self, origin: &Origin, supply: Supply) -> Words {
        let [blocks, lines, depth] = origin.copies[0].array.layout.extents();
        let mut runs = vec![];
        for factor in &origin.copies {
            for (block, band) in (0..blocks).flat_map(|block| (0..lines / 8).map(move |band| (block, band))) {
                let lines = from_fn(|within| origin.bands.line(band, within));
                let ks = (0..depth).step_by(4 * per_word(factor.array.element));
                runs.push(ks.map(|k| self.load_word(factor, supply, block, lines, k)).collect());
            }
        }
        Words { runs, extents: [origin.copies.len(), blocks, lines / 8] }
    }

    /// The word for 8 lines from `k` on.
    fn load_word(&mut self, factor: &Factor, supply: Supply, block: usize, lines: [usize; 8], k: usize) -> Operand {
        let (element, depth) = (factor.array.element, factor.array.layout.extents()[2]);
        let (count, bits) = (per_word(element), element.bits());
        let places = |part: usize| -> [Place; 32] {
            from_fn(|thread| {
                factor.array.layout.place([block, lines[thread / 4], (k + thread % 4 * count + part) % depth])
            })
        };
        let first = places(0);
        let is_in_place = |part: usize| {
            let follows = |(first, own): (&Place, Place)| own.lane == first.lane && own.item == first.item + part;
            first.iter().zip(places(part)).all(follows)
        };
        let mut word = number(0);
        if bits * count == 32 && first.iter().all(|place| place.item % count == 0) && (1..count).all(is_in_place) {
            word = self.load_places(supply, &first, bits, 32);
        } else {
            for part in 0..count {
                let mut loaded = self.load_places(supply, &places(part), bits, bits);
                if bits * count < 32 {
                    let flushed = self.flush_factor(factor, loaded);
                    let single = self.decode(element, flushed);
                    loaded = self.text.word("shr.u32", &[single, number(16)]);
                }
                word = self.text.word("mad.lo.u32", &[loaded, number(1_u32 << (part * 32 / count)), word]);
            }
        }
        if factor.flush {
            word = self.flush_pair(element, word);
        }
        if factor.negate != [false; 2] {
            let signs = u32::from(factor.negate[0]) << 15 | u32::from(factor.negate[1]) << 31;
            word = self.text.word("xor.b32", &[word, number(signs)]);
        }
        if k + 4 * count > depth {
            let place = self.text.word("and.b32", &[Operand::LANE, number(3)]);
            let is_inside = self.text.test("setp.lt.u32", &[place, number((depth - k) / count)]);
            word = self.text.word("selp.b32", &[word, number(0), is_inside]);
        }
        word
    }

    /// Two elements of 16 bits, with +0 for each that is below the normal range.
    fn flush_pair(&mut self, element: Element, pair: Operand) -> Operand {
        const EXPONENTS: Operand = Operand::Number(0x7f80_7f80);
        /// Fills each half with its highest bit.
        const SPREAD_SIGNS: Operand = Operand::Number(0xbb99);
        let text = &mut *self.text;
        match element {
            Element::F16 => {
                let zeros = text.register(Type::B32, number(0));
                text.word("add.rn.ftz.f16x2", &[pair, zeros])
            }
            Element::Bf16 => {
                let exponents = text.word("and.b32", &[pair, EXPONENTS]);
                let carries = text.word("add.u32", &[exponents, EXPONENTS]);
                let kept = text.word("prmt.b32", &[carries, number(0), SPREAD_SIGNS]);
                text.word("and.b32", &[pair, kept])
            }
            _ => pair,
        }
    }

    /// Has each thread load `width` bits from its place among items of `bits`.
    fn load_places(&mut self, supply: Supply, places: &[Place; 32], bits: usize, width: usize) -> Operand {
        let name = format!("ld.shared.u{width}");
        let in_lds = match supply {
            Supply::Lds(in_lds) => in_lds,
            Supply::Staged(staged) => {
                let (address, displacement) = self.staged_address(staged, places);
                return self.text.load(Type::B32, &name, address, displacement);
            }
        };
        let bytes = places.map(|place| {
            let byte = place.item * bits / 8;
            in_lds.displacements[byte / 4].wrapping_add(byte as i32 % 4)
        });
        let (least, most) = bytes.iter().fold((i32::MAX, 0), |(least, most), &it| (least.min(it), most.max(it)));
        let offset = self.borrow(Borrowed {
            value: in_lds.offset,
            lanes: places.map(|place| place.lane as u32),
            bytes: bytes.map(|byte| byte.wrapping_sub(least) as u32),
        });
        let end = self.module.options.setup.lds_bytes & !3;
        if least >= 0 && self.fact(in_lds.offset).most + (most as u64) < end.into() {
            let address = self.text.add(Type::B32, offset, Operand::LDS);
            return self.text.load(Type::B32, &name, address, least as usize);
        }
        let text = &mut *self.text;
        let offset = text.add(Type::B32, offset, number(least as u32));
        let is_inside = text.test("setp.lt.u32", &[offset, number(end)]);
        let (address, loaded) = (text.add(Type::B32, offset, Operand::LDS), text.register(Type::B32, number(0)));
        put!(text, "@{is_inside} {name} {loaded}, [{address}]");
        loaded
    }

    fn borrow(&mut self, wanted: Borrowed) -> Operand {
        if let Some(&(_, known)) = self.borrowed.iter().find(|(known, _)| *known == wanted) {
            return known;
        }
        let (halves, lanes) = (self.values[wanted.value.index()], wanted.lanes);
        let (value, bytes) = match self.facts[wanted.value.index()].distances(&lanes, self.block) {
            Some(distances) => (halves[0], from_fn(|thread| distances[thread].wrapping_add(wanted.bytes[thread]))),
            None => {
                let lane = self.by_thread(number(0), &lanes);
                let value = if lanes.iter().all(|lane| lane / 32 == lanes[0] / 32) {
                    self.text.shuffle(halves[lanes[0] as usize / 32], lane)
                } else {
                    let fetched = self.each_half(Shape::Lane, |this, half| this.text.shuffle(halves[half], lane));
                    self.half_named(fetched, lane)
                };
                (value, wanted.bytes)
            }
        };
        // The constant goes last, where it can join a load's displacement.
        let (value, varying) = (
            self.text.register(Type::B32, value),
            self.by_thread(number(0), &bytes.map(|it| it.wrapping_sub(bytes[0]))),
        );
        let sum = self.text.add(Type::B32, value, varying);
        let sum = self.text.add(Type::B32, sum, number(bytes[0]));
        self.borrowed.push((wanted, sum));
        sum
    }
}
