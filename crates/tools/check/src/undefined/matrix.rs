//! Matrix products: which elements of a result are undefined, and whether the copies of an operand agree.

use std::sync::OnceLock;

use wavetank_device::tool::Probed;
use wavetank_ir::Reg;
use wavetank_ir::matrix::{Array, Element, Matrix, Place, Source};

use crate::Kind;
use crate::context::Context;

/// An element of a result is undefined if any is that is summed into it. Where integers are multiplied, a defined 0
/// cancels an undefined factor. It doesn't for floats, since that factor may be a NaN.
pub struct ProductShadow {
    matrix: Matrix,
    inputs: Vec<u16>,
    /// Those of A, B and D.
    places: OnceLock<[Vec<Place>; 3]>,
}

/// Where an element's bits are: the first of its words in a lane's registers, its first bit there, and its width.
fn bits_at(array: &Array, place: Place) -> (usize, usize, usize) {
    let (bits, start) = (array.element.bits(), place.item * array.element.bits());
    (usize::from(array.register) + start / 32, start % 32, bits)
}

fn has_any_bit(file: &[u32], lanes: usize, array: &Array, place: Place) -> bool {
    let (register, shift, bits) = bits_at(array, place);
    let word = |register: usize| u64::from(file[register * lanes + place.lane]);
    let both = word(register) | if shift + bits > 32 { word(register + 1) << 32 } else { 0 };
    both >> shift << (64 - bits) != 0
}

impl ProductShadow {
    pub fn new(matrix: &Matrix) -> ProductShadow {
        ProductShadow { matrix: matrix.clone(), inputs: matrix.reads().collect(), places: OnceLock::new() }
    }

    /// Runs before the product.
    pub fn run(&self, Probed { lanes, guest_vectors: values, vectors: shadows, .. }: Probed) {
        let rows =
            |registers: std::ops::Range<u16>| usize::from(registers.start) * lanes..usize::from(registers.end) * lanes;
        let is_defined =
            |&register: &u16| shadows[rows(register..register + 1)].iter().fold(0, |all, bits| all | bits) == 0;
        if self.inputs.iter().all(is_defined) {
            return shadows[rows(self.matrix.writes())].fill(0);
        }
        let (d, undefined) = (&self.matrix.d, self.undefined_elements(values, shadows, lanes));
        for (&place, is_undefined) in self.places()[2].iter().zip(undefined) {
            let (register, shift, bits) = bits_at(d, place);
            for register in register..register + bits.div_ceil(32) {
                let (word, own) =
                    (&mut shadows[register * lanes + place.lane], u32::MAX >> (32 - bits.min(32)) << shift);
                *word = *word & !own | if is_undefined { own } else { 0 };
            }
        }
    }

    fn places(&self) -> &[Vec<Place>; 3] {
        self.places
            .get_or_init(|| [self.matrix.a.array, self.matrix.b.array, self.matrix.d].map(|it| it.layout.places()))
    }

    fn undefined_elements(&self, values: &[u32], shadows: &[u32], lanes: usize) -> Vec<bool> {
        let (matrix, [a_places, b_places, _]) = (&self.matrix, self.places());
        let flags = |array: &Array, places: &[Place], file| -> Vec<bool> {
            places.iter().map(|&place| has_any_bit(file, lanes, array, place)).collect()
        };
        // For each row or column, its undefined values of `k`, and those that can't be 0. Sparse rows don't match `k`s.
        let cancels = matrix.d.element == Element::I32 && matrix.sparsity.is_none();
        let lines = |array: &Array, places: &[Place], others: &[Option<Array>]| -> Vec<(u128, u128)> {
            let depth = array.layout.extents()[2];
            let sets = |flags: Vec<bool>| -> Vec<u128> {
                flags.chunks(depth).map(|line| line.iter().fold(0, |set, &flag| set << 1 | u128::from(flag))).collect()
            };
            let mut undefined = sets(flags(array, places, shadows));
            for other in others.iter().flatten() {
                let each = flags(other, &other.layout.places(), shadows);
                let each = each.chunks(other.layout.extents()[2]);
                undefined.iter_mut().zip(each).filter(|(_, line)| line.contains(&true)).for_each(|(set, _)| *set = !0);
            }
            let open = if cancels { sets(flags(array, places, values)) } else { vec![!0; undefined.len()] };
            undefined.into_iter().zip(open).map(|(undefined, open)| (undefined, undefined | open)).collect()
        };
        let rows = lines(&matrix.a.array, a_places, &[matrix.a.scale, matrix.sparsity]);
        let columns = lines(&matrix.b.array, b_places, &[matrix.b.scale]);
        let [_, down, across] = matrix.d.layout.extents();
        let mut undefined = match &matrix.c.source {
            Source::Registers(c) => flags(c, &c.layout.places(), shadows),
            Source::Constant(..) => vec![false; rows.len() * across],
        };
        for (index, element) in undefined.iter_mut().enumerate() {
            let (row, column) = (rows[index / across], columns[index / across / down * across + index % across]);
            *element |= row.0 & column.1 | row.1 & column.0 != 0;
        }
        undefined
    }
}

/// On gfx11, each 16 lanes of A and B must repeat the first 16.
pub struct Replicas {
    pub pc: u64,
    pub factors: [Array; 2],
    /// Whether the shadows are current, so that undefined lanes can be left out.
    pub has_shadows: bool,
}

impl Replicas {
    pub fn registers(&self) -> Vec<Reg> {
        self.factors.iter().flat_map(Array::registers).map(Reg::Vector).collect()
    }

    pub fn run(&self, probed: Probed) {
        let (lanes, values, shadows) = (probed.lanes, probed.guest_vectors, &*probed.vectors);
        let first_difference = |register: u16| {
            let start = usize::from(register) * lanes;
            let own = &values[start..][..lanes];
            let undefined =
                |lane: usize| if self.has_shadows { shadows[start + lane] | shadows[start + lane % 16] } else { 0 };
            let differs = |&lane: &usize| (own[lane] ^ own[lane % 16]) & !undefined(lane) != 0;
            (own[16..] != own[..lanes - 16]).then(|| Some((register, (16..lanes).find(differs)?)))?
        };
        let mut factors = ["A", "B"].into_iter().zip(&self.factors);
        let Some((name, (register, lane))) =
            factors.find_map(|(name, it)| Some((name, it.registers().find_map(first_difference)?)))
        else {
            return;
        };
        Context::probe(probed, |watch, _| {
            watch.dispatch.report(Kind::MatrixOperand, [self.pc, 0], || {
                let summary = format!("lane {lane} of {name}, in v{register}, doesn't repeat lane {}", lane % 16);
                let party = watch.wave.party(self.pc, "matrix product", Some(lane as u32));
                Kind::MatrixOperand.bug(
                    summary,
                    vec![party],
                    "load A and B by `lane % 16`: this GPU needs them in each 16 lanes",
                )
            });
        });
    }
}
