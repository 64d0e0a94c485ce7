//! The conversions of `printf`, such as `%-8.3f`. The host's C library prints each, as it does for ROCm's runtime.
#![allow(unsafe_code, reason = "it calls snprintf, with a format of its own making")]

use std::ffi::{CString, c_int};

/// A kernel's bad width shouldn't take the host's memory.
const WIDEST: i32 = 1 << 20;

/// What follows a `%`.
pub(super) struct Conversion {
    flags: Vec<u8>,
    width: i32,
    precision: Option<i32>,
    /// The elements of an OpenCL vector, or else 1.
    pub elements: usize,
    /// The bits of an integer that count.
    pub bits: u32,
    pub letter: u8,
}

/// Prints a format, of which all after the first `count` conversions is plain text. `convert` gets each conversion's
/// text, after the `%`, and ends the printing by giving `None`.
pub(super) fn expand(
    mut format: &[u8],
    mut count: usize,
    mut convert: impl FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' || count == 0 || skip(&mut format, b"%") {
            text.push(byte);
            continue;
        }
        let letter = format.iter().position(|byte| b"diouxXcfFeEgGaAspn".contains(byte));
        let Some(converted) = letter.and_then(|letter| convert(format.split_off(..=letter)?)) else { break };
        text.extend(converted);
        count -= 1;
    }
    text
}

/// The bytes before the first zero.
pub(super) fn c_string(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn skip(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    text.split_off(..text.iter().take_while(|byte| wanted(byte)).count()).unwrap_or_default()
}

fn number(text: &mut &[u8]) -> i32 {
    take_while(text, u8::is_ascii_digit).iter().fold(0, |sum, digit| WIDEST.min(sum * 10 + i32::from(digit - b'0')))
}

impl Conversion {
    /// `star` gives the argument for a `*`. There is no result for what C leaves undefined, or for wide characters.
    pub fn parse(mut text: &[u8], mut star: impl FnMut() -> Option<i32>) -> Option<Self> {
        let flags = take_while(&mut text, |byte| b"-+ #0'".contains(byte)).into();
        let mut count =
            |text: &mut &[u8]| Some(if skip(text, b"*") { star()?.clamp(-WIDEST, WIDEST) } else { number(text) });
        let width = count(&mut text)?;
        let precision = if skip(&mut text, b".") { Some(count(&mut text)?) } else { None };
        let elements = if skip(&mut text, b"v") { number(&mut text) as usize } else { 1 };
        let (&letter, length) = text.split_last()?;
        let bits = match length {
            b"hh" => 8,
            b"h" => 16,
            b"" | b"hl" => 32,
            b"l" | b"ll" | b"j" | b"z" | b"t" if !b"cs".contains(&letter) => 64,
            _ => return None,
        };
        matches!(elements, 1..=4 | 8 | 16).then_some(Self { flags, width, precision, elements, bits, letter })
    }

    pub fn is_for_floats(&self) -> bool {
        b"fFeEgGaA".contains(&self.letter)
    }

    /// Prints an integer, a character, a pointer or the bits of a double.
    pub fn word(&self, word: u64) -> Vec<u8> {
        let unused = 64 - self.bits;
        match self.letter {
            b'd' | b'i' => self.print("ll", Value::Integer(((word << unused) as i64 >> unused) as u64)),
            b'o' | b'u' | b'x' | b'X' => self.print("ll", Value::Integer(word << unused >> unused)),
            b'p' => self.print("", Value::Integer(word)),
            b'c' => self.padded(&[word as u8]),
            _ if self.is_for_floats() => self.print("", Value::Float(f64::from_bits(word))),
            _ => Vec::new(),
        }
    }

    pub fn string(&self, text: &[u8]) -> Vec<u8> {
        let most = self.precision.and_then(|precision| usize::try_from(precision).ok());
        self.padded(&text[..most.unwrap_or(usize::MAX).min(text.len())])
    }

    fn padded(&self, text: &[u8]) -> Vec<u8> {
        let padding = vec![b' '; (self.width.unsigned_abs() as usize).saturating_sub(text.len())];
        if self.width < 0 || self.flags.contains(&b'-') { [text, &padding] } else { [&padding, text] }.concat()
    }

    fn print(&self, length: &str, value: Value) -> Vec<u8> {
        let format = [b"%", &*self.flags, b"*.*", length.as_bytes(), &[self.letter]].concat();
        let format = CString::new(format).expect("no flag or letter is zero");
        // A negative precision counts as none.
        let (width, precision): (c_int, c_int) = (self.width, self.precision.unwrap_or(-1));
        // The longest double has 309 digits before its point, and commas may part them.
        let mut text = vec![0u8; width.unsigned_abs() as usize + precision.max(0) as usize + 1024];
        let (start, size) = (text.as_mut_ptr().cast(), text.len());
        // SAFETY: the format takes two `int`s and then the value, which `word` has chosen by its letter.
        let length = unsafe {
            match value {
                Value::Integer(value) => libc::snprintf(start, size, format.as_ptr(), width, precision, value),
                Value::Float(value) => libc::snprintf(start, size, format.as_ptr(), width, precision, value),
            }
        };
        text[..(length.max(0) as usize).min(size - 1)].into()
    }
}

enum Value {
    Integer(u64),
    Float(f64),
}
