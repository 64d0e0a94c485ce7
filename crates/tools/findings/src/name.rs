//! Short names that tell kernels apart, where a library launches everything through one template.
//!
//! ```text
//! void lib::launch<lib::config<256>, lib::sort<float>(float*, int)::{lambda(auto:1)#1}>(...)   lib::launch<sort>
//! void lib::each<lib::tile<4>, app::Scale, complex<float>>(complex<float>*)                    lib::each<Scale, tile>
//! ```

use wavetank_object::{abbreviated_name, demangle, short_name};

const MOST_ARGUMENTS: usize = 3;
/// The words in a type that name no class.
const KEYWORDS: &str =
    "void bool char short int long float double signed unsigned half auto true false decltype nullptr";

/// A kernel's bare name, with those of its template arguments that say what it does: the functions whose lambdas it
/// runs, or else its classes. Numbers and the types of its data are left out, so instances of one template mostly agree.
pub(crate) fn telling_name(kernel: &str) -> String {
    tell(&short_name(kernel), &demangle(kernel))
}

/// The whole name, or the telling one if that is too long.
pub(crate) fn shown_name(kernel: &str) -> String {
    let name = abbreviated_name(kernel);
    if name.ends_with("...") { Some(telling_name(kernel)).filter(|it| it.ends_with('>')).unwrap_or(name) } else { name }
}

fn tell(bare: &str, full: &str) -> String {
    let Some((_, rest)) = full.split_once(&format!("{bare}<")) else { return bare.into() };
    let rest = rest.replace("(anonymous namespace)::", "");
    let Names { lambda_owners, mut classes, pointees } = Names::of(&rest);
    classes.retain(|class| !pointees.contains(class));
    // A class from outside the kernel's library is the caller's, and says the most.
    classes.sort_by_key(|class| class.split("::").next() == bare.split("::").next());
    let mut chosen = Vec::new();
    for name in if lambda_owners.is_empty() { classes } else { lambda_owners } {
        let name = name.rsplit("::").next().unwrap_or(name);
        if chosen.len() < MOST_ARGUMENTS && !chosen.contains(&name) {
            chosen.push(name);
        }
    }
    if chosen.is_empty() { bare.into() } else { format!("{bare}<{}>", chosen.join(", ")) }
}

/// The qualified names in a function's template arguments.
#[derive(Default)]
struct Names<'a> {
    lambda_owners: Vec<&'a str>,
    classes: Vec<&'a str>,
    /// Those that its parameters point to are among them too.
    pointees: Vec<&'a str>,
}

impl<'a> Names<'a> {
    /// `text` follows the bracket that opens the arguments.
    fn of(text: &'a str) -> Self {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_:$".contains(letter);
        // Each open bracket, with the last name inside it.
        let (mut names, mut open) = (Self::default(), vec![('(', ""), ('<', "")]);
        let mut has_ended = false;
        for token in text.split_inclusive(|letter| !is_in_name(letter)) {
            let (word, mark) = token.split_at(token.trim_end_matches(|letter| !is_in_name(letter)).len());
            // A lambda is `OWNER::{lambda(...)#1}` or `OWNER::$_0`, and its owner may have arguments in between.
            let owner = word.split_once("::$_").map(|it| it.0).or(word.strip_suffix("::").filter(|_| mark == "{"));
            let (name, is_argument) = (owner.unwrap_or(word), !has_ended && open[1..].iter().all(|it| it.0 == '<'));
            let Some((_, last)) = open.last_mut() else { break };
            if name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') && name != "const" {
                *last = name;
                let is_built_in = name.starts_with("std::") || name.starts_with('_') && !name.contains("::");
                if is_argument && !is_built_in && !KEYWORDS.split(' ').any(|keyword| keyword == name) {
                    names.classes.push(name);
                }
            }
            names.lambda_owners.extend(owner.filter(|_| is_argument && !last.is_empty()).map(|_| *last));
            match mark.chars().next() {
                Some('*') => names.pointees.push(last),
                Some(bracket @ ('<' | '(' | '{')) => open.push((bracket, "")),
                Some('>' | ')' | '}') if open.len() > 1 => _ = open.pop(),
                _ => {}
            }
            has_ended |= open.len() == 1;
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_what_a_kernel_does_and_drop_its_data() {
        for (bare, full, telling) in [
            ("plain", "plain(int*)", "plain"),
            ("lib::scan", "void lib::scan<float, 256u, true, (lib::fill)2, _Float16>(float*)", "lib::scan"),
            ("lib::scan", "void lib::scan<num<double>, long>(num<double> const*, long)", "lib::scan"),
            (
                "lib::each",
                "void lib::each<lib::tile<4>, app::Scale, std::pair<int, int> >(Other)",
                "lib::each<Scale, tile>",
            ),
            ("go", "void go<main::{lambda(int)#1}>(int)", "go<main>"),
            ("go", "void go<(anonymous namespace)::step(Grid&)::$_0>(int)", "go<step>"),
            (
                "lib::launch",
                "void lib::launch<lib::config<256>, error lib::sort<Key>(Key*, int)::{lambda(auto:1)#1}::operator()<int>(int) const::{lambda()#1}>(int)",
                "lib::launch<sort>",
            ),
            ("odd", "void odd<>>)*::{>", "odd"),
        ] {
            assert_eq!(tell(bare, full), telling);
        }
    }
}
