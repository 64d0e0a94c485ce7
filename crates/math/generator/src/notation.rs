//! Einsum notation, as numpy has it.

use crate::{Error, Result};

/// The labels of each input and of the output. A letter's label is its code, and the modes that `...` stands for have
/// negative labels, with -1 for the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notation {
    /// For each input.
    pub inputs: Vec<Vec<i32>>,
    /// For the output.
    pub output: Vec<i32>,
}

impl Notation {
    /// Reads text such as `bij,bjk->bik` for inputs of these ranks. Without `->`, the output has the modes of `...` and
    /// then the letters that occur once, in order.
    pub fn parse(text: &str, ranks: &[usize]) -> Result<Self> {
        Self::parse_compact(&text.split_whitespace().collect::<String>(), ranks)
            .map_err(|why| Error::Invalid(format!("in {text:?}, {why}")))
    }

    fn parse_compact(text: &str, ranks: &[usize]) -> std::result::Result<Self, String> {
        let (left, right) = text.split_once("->").map_or((text, None), |(left, right)| (left, Some(right)));
        let terms: Vec<&str> = left.split(',').collect();
        if terms.len() != ranks.len() {
            return Err(format!("there are {} inputs, but {} tensors are given", terms.len(), ranks.len()));
        }
        let mut inputs = Vec::new();
        for (term, &rank) in terms.iter().zip(ranks) {
            let labels = labels(term, rank.saturating_sub(labels(term, 0)?.len()))?;
            if labels.len() != rank {
                return Err(format!("{term:?} doesn't suit a tensor of {rank} modes"));
            }
            inputs.push(labels);
        }

        let all = inputs.concat();
        let unnamed = all.iter().copied().min().map_or(0, |least| least.min(0).unsigned_abs() as usize);
        let count = |among: &[i32], label: i32| among.iter().filter(|&&other| other == label).count();
        let Some(right) = right else {
            let mut output: Vec<i32> = all.iter().copied().filter(|&it| it < 0 || count(&all, it) == 1).collect();
            output.sort_unstable();
            output.dedup();
            return Ok(Self { inputs, output });
        };
        if unnamed > 0 && !right.contains("...") {
            return Err("the output needs `...` too".into());
        }
        let output = labels(right, unnamed)?;
        for letter in right.chars().filter(|&letter| letter != '.') {
            match (count(&all, letter as i32), count(&output, letter as i32)) {
                (0, _) => return Err(format!("the output's {letter} is in no input")),
                (_, 2..) => return Err(format!("the output repeats {letter}")),
                _ => {}
            }
        }
        Ok(Self { inputs, output })
    }
}

/// The labels of one term, in which `...` stands for `unnamed` modes.
fn labels(term: &str, unnamed: usize) -> std::result::Result<Vec<i32>, String> {
    let (before, after, unnamed) =
        term.split_once("...").map_or((term, "", 0), |(before, after)| (before, after, unnamed));
    if let Some(other) = before.chars().chain(after.chars()).find(|letter| !letter.is_alphabetic()) {
        return Err(format!("{other:?} is neither a letter nor part of one `...`"));
    }
    let code = |letter| letter as i32;
    Ok(before.chars().map(code).chain(-(unnamed as i32)..0).chain(after.chars().map(code)).collect())
}
