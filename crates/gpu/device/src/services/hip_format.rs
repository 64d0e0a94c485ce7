//! HIP's `printf`: each argument takes 8 bytes, and a string lies in place, padded to a multiple of 8.

use super::conversion::{Conversion, c_string, expand};

/// Prints a format that its arguments follow.
pub(super) fn render_message(mut message: &[u8]) -> Vec<u8> {
    render(take_string(&mut message).unwrap_or_default(), message)
}

/// As in ROCm's runtime, the text ends at a conversion that lacks its argument, and `%n` only skips one.
pub(super) fn render(format: &[u8], mut arguments: &[u8]) -> Vec<u8> {
    expand(format, usize::MAX, |text| {
        let conversion = Conversion::parse(text, || take_word(&mut arguments).map(|word| word as i32));
        match conversion.filter(|it| it.elements == 1) {
            Some(string) if string.letter == b's' => {
                let printed = string.string(take_string(&mut { arguments })?);
                // ROCm's runtime goes on by the length that it has printed, so a width can make it lose its place.
                arguments = arguments.get((printed.len() + 1).next_multiple_of(8)..).unwrap_or_default();
                Some(printed)
            }
            Some(number) => Some(number.word(take_word(&mut arguments)?)),
            None => {
                if text.ends_with(b"s") {
                    _ = take_string(&mut arguments)?
                } else {
                    _ = take_word(&mut arguments)?
                }
                Some([b"%", text].concat())
            }
        }
    })
}

fn take_word(arguments: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(arguments.split_off(..8)?.try_into().ok()?))
}

fn take_string<'a>(arguments: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = c_string(arguments);
    arguments.split_off(..(text.len() + 1).next_multiple_of(8)).map(|_| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(format: &str, words: &[u64]) -> String {
        let arguments: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        String::from_utf8(render(format.as_bytes(), &arguments)).unwrap()
    }

    /// ROCm 7.2 prints this too.
    #[test]
    fn a_wide_string_skips_the_next_argument() {
        let [odd, left, last] = [b"odd\0\0\0\0\0", b"left\0\0\0\0", b"last\0\0\0\0"].map(|it| u64::from_le_bytes(*it));
        assert_eq!(printed("%10s|%s|%s", &[odd, left, last]), "       odd|last|");
    }

    #[test]
    fn bad_formats_do_no_harm() {
        assert_eq!(printed("a %d b %d c", &[1]), "a 1 b ");
        assert_eq!(printed("a%nb %d", &[8, 2]), "ab 2");
        assert_eq!(printed("%2$s %Lf %d", &[0, 0, 3]), "%2$s %Lf 3");
        assert_eq!(printed("%s", &[u64::MAX]), "");
        assert_eq!(printed("100%", &[1]), "100");
        assert_eq!(printed("%*d", &[i32::MIN as u64, 1]).len(), 1 << 20);
        assert_eq!(printed("%99999999999999d", &[1]).len(), 1 << 20);
    }
}
