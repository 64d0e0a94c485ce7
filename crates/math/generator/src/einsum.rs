//! Contractions of two packed tensors in einsum notation, as GEMMs over merged views.

use crate::gemm::Gemm;
use crate::{Element, Error, Notation, Result, View};

/// A contraction such as `bij,bjk->bik`, with the meaning that it has in numpy. Tensors are row-major.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Einsum {
    /// The letters of A, B and D.
    modes: [Vec<char>; 3],
    lengths: Vec<(char, u64)>,
}

impl Einsum {
    /// Parses the notation. `lengths` has the length of each letter.
    pub fn new(notation: &str, lengths: &[(char, u64)]) -> Result<Self> {
        let invalid = |problem: String| Err(Error::Invalid(format!("`{notation}` {problem}")));
        let inputs = notation.split_once("->").map_or(notation, |(inputs, _)| inputs);
        let ranks: Vec<usize> = inputs.split(',').map(|term| term.matches(char::is_alphabetic).count()).collect();
        let Notation { inputs, output } = Notation::parse(notation, &ranks)?;
        let letters =
            |labels: &[i32]| -> Vec<char> { labels.iter().filter_map(|&it| char::from_u32(it as u32)).collect() };
        let [a, b] = &inputs[..] else { return invalid("must have two inputs, as in `ik,kj->ij`".into()) };
        let (given, named) = (letters(&inputs.concat()), Vec::from_iter(lengths.iter().map(|&(letter, _)| letter)));
        let has_one_length = |letter: char| named.iter().filter(|&&other| other == letter).count() == 1;
        if let Some(letter) = given.iter().find(|&&letter| !has_one_length(letter)) {
            invalid(format!("needs one length for `{letter}`"))
        } else if let Some(letter) = named.iter().find(|letter| !given.contains(letter)) {
            invalid(format!("has no mode `{letter}`"))
        } else {
            Ok(Self { modes: [letters(a), letters(b), letters(&output)], lengths: lengths.to_vec() })
        }
    }

    /// The lengths of A, B and D.
    pub fn shapes(&self) -> [Vec<u64>; 3] {
        self.modes.each_ref().map(|modes| self.lengths_of(modes))
    }

    /// The GEMM, given the type and address of A, B and D.
    pub fn gemm(&self, tensors: [(Element, u64); 3]) -> Result<Gemm> {
        let [a, b, d] = &self.modes;
        let kept = |in_a, in_b| -> Vec<char> {
            d.iter().copied().filter(|letter| a.contains(letter) == in_a && b.contains(letter) == in_b).collect()
        };
        let (batch, m, n) = (kept(true, true), kept(true, false), kept(false, true));
        let mut k = Vec::new();
        for letter in a.iter().chain(b).filter(|letter| !d.contains(letter)) {
            if !k.contains(letter) {
                k.push(*letter);
            }
        }
        let views = [self.view(a, [&batch, &m, &k])?, self.view(b, [&batch, &k, &n])?, self.view(d, [&batch, &m, &n])?];
        Ok(Gemm::of_views(views, tensors))
    }

    fn lengths_of(&self, modes: &[char]) -> Vec<u64> {
        modes
            .iter()
            .filter_map(|mode| self.lengths.iter().find(|(letter, _)| letter == mode))
            .map(|known| known.1)
            .collect()
    }

    /// A letter that the tensor lacks has stride 0, and one that it repeats walks the diagonal.
    fn view(&self, modes: &[char], groups: [&[char]; 3]) -> Result<View> {
        let (memory, letters) = (View::packed(&self.lengths_of(modes))?, groups.concat());
        let stride =
            |letter: &char| (0..modes.len()).filter(|&at| modes[at] == *letter).map(|at| memory.inner_stride(at)).sum();
        let view = View::strided(&self.lengths_of(&letters), &letters.iter().map(stride).collect::<Vec<i64>>())?;
        let dimensions: Vec<usize> = (0..letters.len()).collect();
        let (batch, rest) = dimensions.split_at(groups[0].len());
        let (rows, columns) = rest.split_at(groups[1].len());
        view.merge(&[batch, rows, columns])
    }
}
