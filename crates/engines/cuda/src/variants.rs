//! The variants of a kernel, which differ in what they assume of its arguments.
//!
//! The first assumes all that holds in the first dispatch. A dispatch that fits none gets one that assumes less.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use wavetank_ptx::Assumption;
use wavetank_ptx::abi::input;

use crate::kernel::Kernel;
use crate::{Error, PAGE};

/// After so many compilations, only pointers are specialised for. After one more, nothing is.
const EAGER_COMPILATIONS: usize = 2;

/// Where a pointer leads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pointee {
    /// Memory that stays on the card, and can be a window.
    Resident,
    Shared,
}

/// One word of a dispatch's arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct Word {
    bits: u32,
    is_in_pointer: bool,
    /// If it is a pointer's high word.
    pointee: Option<Pointee>,
}

/// Whether some memory can be one of the [`input::WINDOWS`].
pub(crate) fn can_be_window(range: &Range<u64>) -> bool {
    (range.start | range.end).is_multiple_of(PAGE)
        && (input::LEAST_WINDOW..1 << 32).contains(&(range.end - range.start))
}

/// The words of some arguments. `look_up` says whether an address is mapped.
pub(crate) fn words(bytes: &[u8], look_up: impl Fn(u64) -> Option<Pointee>) -> Vec<Word> {
    let word = |&bytes| Word { bits: u32::from_le_bytes(bytes), ..Word::default() };
    let mut words: Vec<Word> = bytes.as_chunks().0.iter().map(word).collect();
    for [low, high] in words.as_chunks_mut().0 {
        high.pointee = look_up(u64::from(high.bits) << 32 | u64::from(low.bits));
        (low.is_in_pointer, high.is_in_pointer) = (high.pointee.is_some(), high.pointee.is_some());
    }
    words
}

impl Word {
    /// As much of an assumption as holds.
    fn narrow(self, assumption: Assumption) -> Assumption {
        Assumption {
            is_round: assumption.is_round && self.bits.is_multiple_of(Assumption::ROUND),
            is_small: assumption.is_small && self.bits <= Assumption::SMALL,
            window: assumption.window.filter(|_| self.pointee == Some(Pointee::Resident)),
        }
    }
}

/// What is worth assuming of words, from the one at `first` on. A pointer's high word is round only by chance.
pub(crate) fn boldest(words: &[Word], first: usize) -> Vec<Assumption> {
    let mut windows = 0..input::WINDOW_COUNT as u8;
    let assume = |word: &Word| {
        let window = if word.pointee == Some(Pointee::Resident) { windows.next() } else { None };
        word.narrow(Assumption { is_round: word.pointee.is_none(), is_small: word.pointee.is_some(), window })
    };
    std::iter::repeat_n(Assumption::default(), first).chain(words.iter().skip(first).map(assume)).collect()
}

/// What the next variant assumes, given the last one's assumptions.
fn weakened(earlier: &[Assumption], words: &[Word], compilations: usize) -> Vec<Assumption> {
    let weaken = |(&assumption, word): (&Assumption, &Word)| {
        let is_kept = compilations < EAGER_COMPILATIONS + usize::from(word.is_in_pointer);
        if is_kept { word.narrow(assumption) } else { Assumption::default() }
    };
    earlier.iter().zip(words).map(weaken).collect()
}

/// Whether the assumptions hold at some offsets.
fn fits(assumptions: &[Assumption], offsets: &[u32], words: &[Word]) -> bool {
    offsets.iter().map(|&offset| offset as usize / 4).all(|position| {
        let assumption = assumptions.get(position).copied().unwrap_or_default();
        words.get(position).map_or(Assumption::default(), |word| word.narrow(assumption)) == assumption
    })
}

#[derive(Default)]
pub(crate) struct Variants {
    kernels: Vec<Arc<Kernel>>,
    refusal: Option<Error>,
}

impl Variants {
    /// A kernel that is right for these arguments. Those before `first` are not the kernel's own.
    pub fn get_or_build(
        &mut self,
        words: &[Word],
        first: usize,
        build: impl FnOnce(Vec<Assumption>) -> Result<Kernel, Error>,
    ) -> Result<Arc<Kernel>, Error> {
        if let Some(kernel) =
            self.kernels.iter().find(|it| fits(&it.assumptions, &it.translation.arguments_read, words))
        {
            return Ok(kernel.clone());
        }
        self.refusal.clone().map_or(Ok(()), Err)?;
        // Most assumptions leave no trace in the text, and then the cache on disk has the kernel.
        let compilations = HashSet::<u64>::from_iter(self.kernels.iter().map(|kernel| kernel.text_hash)).len();
        let assumptions = match self.kernels.last() {
            Some(last) => weakened(&last.assumptions, words, compilations),
            None => boldest(words, first),
        };
        let kernel = Arc::new(build(assumptions).inspect_err(|error| self.refusal = Some(error.clone()))?);
        self.kernels.push(kernel.clone());
        Ok(kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESIDENT: u64 = 0x7f10_0000_0000;
    const SHARED: u64 = 0x7f20_0000_0000;

    /// A pointer, a length, and a word that the kernel doesn't read.
    fn arguments(pointer: u64, length: u32, padding: u32) -> Vec<Word> {
        let look_up = |address: u64| match address & !0xfff {
            RESIDENT => Some(Pointee::Resident),
            SHARED => Some(Pointee::Shared),
            _ => None,
        };
        words(bytemuck::cast_slice(&[pointer as u32, (pointer >> 32) as u32, length, padding]), look_up)
    }

    #[test]
    fn a_variant_serves_only_arguments_like_its_own() {
        let assumptions = boldest(&arguments(RESIDENT, 64, 0), 0);
        let round = Assumption { is_round: true, ..Assumption::default() };
        assert_eq!(assumptions[..3], [round, Assumption { is_round: false, is_small: true, window: Some(0) }, round]);
        let serves = |words: Vec<Word>| fits(&assumptions, &[0, 4, 8], &words);
        assert!(serves(arguments(RESIDENT + 32, 1 << 20, 7)) && !serves(arguments(0, 0, 0)));
        assert!(!serves(arguments(RESIDENT + 4, 64, 0)) && !serves(arguments(RESIDENT, 65, 0)));
        assert!(!serves(arguments(SHARED, 64, 0)) && !serves(arguments(1 << 48, 64, 0)) && !serves(vec![]));
    }

    #[test]
    fn variants_assume_less_and_less() {
        let (first, words) = (boldest(&arguments(RESIDENT, 64, 16), 0), arguments(SHARED, 64, 1));
        let kept = |compilations| {
            let assumptions = weakened(&first, &words, compilations);
            assert!(fits(&assumptions, &[0, 4, 8, 12], &words));
            assumptions.iter().map(|&it| it != Assumption::default()).collect::<Vec<_>>()
        };
        assert_eq!([1, 2, 3].map(kept), [[true, true, true, false], [true, true, false, false], [false; 4]]);
    }
}
