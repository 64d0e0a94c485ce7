//! Einsum notation. The expected outputs are those of numpy's manual.

use wavetank_kernels::Notation;

fn output(text: &str, ranks: &[usize]) -> String {
    let name = |&label: &i32| if label < 0 { (-label).to_string() } else { char::from(label as u8).to_string() };
    Notation::parse(text, ranks).map_or_else(|error| error.to_string(), |it| it.output.iter().map(name).collect())
}

#[test]
fn an_implicit_output_has_the_unnamed_modes_and_then_the_single_letters_in_order() {
    assert_eq!(output("ij,jk", &[2, 2]), "ik");
    assert_eq!(output("ji", &[2]), "ij");
    assert_eq!(output("ii", &[2]), "");
    assert_eq!(output("i..., ...k", &[3, 2]), "21ik");
    assert_eq!(output("i...j -> j...", &[4]), "j21");
    assert_eq!(output(",", &[0, 0]), "");
    assert_eq!(Notation::parse("...a,a...", &[3, 2]).unwrap().inputs, [vec![-2, -1, 97], vec![97, -1]]);
}

#[test]
fn mistakes_are_named() {
    for (text, ranks, words) in [
        ("ij,jk", &[2][..], "2 inputs, but 1"),
        ("ij", &[3], "tensor of 3 modes"),
        ("ijk...", &[2], "tensor of 2 modes"),
        ("i2", &[2], "'2' is neither"),
        ("...i...", &[2], "'.' is neither"),
        ("ij->k", &[2], "k is in no input"),
        ("ij->ii", &[2], "repeats i"),
        ("i...->i", &[2], "needs `...`"),
    ] {
        assert!(output(text, ranks).contains(words), "{}", output(text, ranks));
    }
}
